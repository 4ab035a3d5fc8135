//! The tasks and interrupts of a stretch of time: load, latency and the depth of each stack.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::moment::{self, MAIN};
use super::readiness::{self, Readiness};
use super::{Span, milliseconds, past_of, perfetto};
use crate::analysis::rtos;
use crate::analysis::unwind::{Exception, Machine};
use crate::firmware::Programs;
use crate::limits::MAX_TIMELINE;
use crate::ops::describe;
use crate::plot::{Plot, Series, Style};
use crate::probe::history::{Past, Position, Runner, Schedule, Time, failure};
use crate::session::SessionHandle;
use base::{Address, Error, ErrorCode, Job, Result};

const DEFAULT_SPAN: Duration = Duration::from_secs(1);
/// The default span is cut short where its replay would take longer than interpreting so many cycles.
const DEFAULT_EFFORT: u64 = 80_000_000;
const LANES_DRAWN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Interrupt,
    Task,
    /// Thread mode on the main stack.
    Thread,
    Sleep,
}

#[derive(Serialize, JsonSchema)]
pub struct Lane {
    pub name: String,
    pub kind: Kind,
    /// Of the time in which the core was not halted, without the interrupts that came on top.
    pub load_percent: f64,
    /// How often an interrupt was entered, or a task switched to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<u64>,
    /// From becoming pending or ready to running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_latency_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_latency_at_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack_low: Option<Address>,
    /// Bytes that were left at the deepest, now or earlier. Negative after an overflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack_free: Option<i64>,
    /// A task's.
    #[serde(skip)]
    handle: Option<u32>,
    #[serde(skip)]
    slices: Vec<Range<Time>>,
}

/// The stack of `main` and of every handler.
#[derive(Serialize, JsonSchema)]
pub struct MainStack {
    pub low: Address,
    /// Bytes below the initial stack pointer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Timeline {
    pub from_ms: f64,
    pub to_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halted_ms: Option<f64>,
    /// The busiest first.
    pub contexts: Vec<Lane>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_stack: Option<MainStack>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// By default, of the last second in which the core ran.
pub fn timeline(handle: &SessionHandle, span: Span, job: &Job) -> Result<Timeline> {
    let past = past_of(handle, "a timeline")?;
    if handle.chip().core_index() != 0 {
        return Err(Error::new(ErrorCode::Unsupported, "a timeline can be made only of the chip's first core"));
    }
    let to = span.to.or(span.from.map(|from| from.saturating_add(DEFAULT_SPAN))).unwrap_or(past.last_ran().into());
    let to = Span { to: Some(to), ..span }.of(&past)?.end.at;
    let wanted = span.from.map_or(to - DEFAULT_SPAN.into(), Time::from).max(past.start().at);
    let from = if span.from.is_some() { wanted } else { wanted.max(past.reach_back(to, DEFAULT_EFFORT)) };
    if Duration::from(to - from) > MAX_TIMELINE {
        let message = format!("a timeline covers at most {} simulated seconds", MAX_TIMELINE.as_secs());
        return Err(Error::new(ErrorCode::LimitExceeded, message).hint("Ask for it in parts."));
    }
    let (programs, goes_on) = (describe::programs(handle, job)?, || !job.is_cancelled());
    let mut replay = past.replay();
    replay.go_to(Position::at(to), &goes_on).map_err(failure)?;
    let (listed, marks, top) = moment::look(&mut replay, |target| {
        let listed = rtos::tasks(target, &programs).map(|list| list.tasks).unwrap_or_default();
        let machine = &mut Machine::new(target, &programs);
        let marks = rtos::ready_marks(machine, listed.iter().map(|task| task.handle.0)).unwrap_or_default();
        (listed, marks, machine.vector(Exception::THREAD).ok().flatten())
    });
    let (schedule, hits) = past.schedule_and_hits(from..to, &readiness::watch(&marks), &goes_on).map_err(failure)?;
    let tasks = tasks_of(&schedule, &past, &programs, job)?;

    let halted = schedule.tallies.get(&Runner::Stopped).map_or(Time::ZERO, |tally| tally.time);
    let (mut lanes, mut lane_of) = (Vec::<Lane>::new(), BTreeMap::new());
    for (&runner, tally) in &schedule.tallies {
        let (name, kind) = match runner {
            Runner::Stopped => continue,
            Runner::Asleep => ("asleep".into(), Kind::Sleep),
            Runner::Main => (MAIN.into(), Kind::Thread),
            Runner::Handler(number) => (Exception(number).name(Some(handle.chip())), Kind::Interrupt),
            Runner::Task(index) => {
                let unnamed = || format!("the task with its stack at {}", Address(schedule.tasks[index].lowest));
                (tasks[index].as_ref().map_or_else(unnamed, |task| task.name.clone()), Kind::Task)
            }
        };
        // One task is met as several after a reset or a debugger's steps.
        let handle_of =
            |runner| if let Runner::Task(at) = runner { tasks[at].as_ref().map(|it| it.handle) } else { None };
        let is_same = |(other, lane): &(&Runner, &usize)| {
            handle_of(runner).is_some() && handle_of(**other) == handle_of(runner) && lanes[**lane].name == name
        };
        let index = lane_of.iter().find(is_same).map_or(lanes.len(), |(_, lane)| *lane);
        lane_of.insert(runner, index);
        lanes.extend((index == lanes.len()).then(|| Lane::new(name, kind)));
        let lane = &mut lanes[index];
        lane.load_percent += 100.0 * tally.time.as_secs_f64() / (to - from - halted).max(Time(1)).as_secs_f64();
        lane.runs = matches!(kind, Kind::Interrupt | Kind::Task).then(|| lane.runs.unwrap_or(0) + tally.runs);
        lane.set_worst_latency(tally.worst_latency);
        lane.handle = handle_of(runner);
        if let Runner::Task(index) = runner {
            let lowest = lane.stack_low.map_or(u32::MAX, |low| low.0).min(schedule.tasks[index].lowest);
            let base = tasks[index].as_ref().and_then(|task| task.stack_base);
            // The kernel's fill also shows earlier depths, and the registers that a switch saves.
            let entry =
                listed.iter().find(|entry| Some(entry.handle.0) == handle_of(runner) && entry.name == lane.name);
            let seen = base.map(|base| i64::from(lowest) - i64::from(base));
            let by_fill = entry.and_then(|entry| entry.stack_free).map(i64::from);
            (lane.stack_low, lane.stack_free) = (Some(Address(lowest)), seen.into_iter().chain(by_fill).min());
        }
    }
    for (time, runner) in &schedule.slices {
        lane_of.get(runner).into_iter().for_each(|&lane| lanes[lane].slices.push(time.clone()));
    }
    let hits = hits.filter(|_| !schedule.has_dropped_slices);
    if let Some(readiness) = hits.as_ref().map(|hits| Readiness::new(&marks, hits, &schedule, to)) {
        for lane in &mut lanes {
            if let Some(handle) = lane.handle {
                lane.set_worst_latency(readiness.worst_wait(handle, &lane.slices));
            }
        }
    }
    lanes.sort_by(|one, other| other.load_percent.total_cmp(&one.load_percent));
    lanes.iter_mut().for_each(|lane| lane.load_percent = rounded(lane.load_percent));

    let drawn_from = schedule.slices.front().map(|(time, _)| time.start).filter(|_| schedule.has_dropped_slices);
    let cut = drawn_from.map(|at| format!("The picture and the file begin at {} ms, for room.", milliseconds(at)));
    let is_too_busy = hits.is_none() && !marks.is_empty();
    let unmeasured = is_too_busy.then(|| "For the tasks' latencies, ask for a shorter time.".into());
    let shortened =
        (from > wanted).then(|| "This firmware is slow to replay. For a longer time, give `from_ms`.".into());
    Ok(Timeline {
        from_ms: milliseconds(from),
        to_ms: milliseconds(to),
        halted_ms: Some(milliseconds(halted)).filter(|ms| *ms > 0.0),
        contexts: lanes,
        main_stack: schedule
            .lowest_of_main_stack
            .map(|low| MainStack { low: Address(low), used: top.and_then(|top| top.checked_sub(low)) }),
        notes: [shortened, cut, unmeasured].into_iter().flatten().collect(),
    })
}

/// Asks the kernel, at a moment when each stack was in use, whose it was.
fn tasks_of(schedule: &Schedule, past: &Past, programs: &Programs, job: &Job) -> Result<Vec<Option<rtos::Task>>> {
    let mut replay = past.replay();
    let task = |seen| {
        replay.go_to(seen, &|| !job.is_cancelled()).map_err(failure)?;
        let task = moment::look(&mut replay, |target| rtos::running_task(&mut Machine::new(target, programs), true))?;
        // Tasks with no stack of their own take turns on one, so whichever ran first does not stand for it.
        Ok(task.filter(|task| task.stack_base.is_some() || task.futures.is_empty()))
    };
    schedule.tasks.iter().map(|stack| stack.seen).map(task).collect()
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}

impl Lane {
    fn new(name: String, kind: Kind) -> Self {
        Self {
            name,
            kind,
            load_percent: 0.0,
            runs: None,
            worst_latency_us: None,
            worst_latency_at_ms: None,
            stack_low: None,
            stack_free: None,
            handle: None,
            slices: Vec::new(),
        }
    }

    /// Takes the wait and the time at which it ended.
    fn set_worst_latency(&mut self, worst: Option<(Time, Time)>) {
        self.worst_latency_us = worst.map(|(latency, _)| rounded(latency.as_secs_f64() * 1e6));
        self.worst_latency_at_ms = worst.map(|(_, at)| milliseconds(at));
    }
}

impl Timeline {
    /// The busiest lanes, each high while it runs.
    pub fn png(&self) -> Result<Vec<u8>> {
        let ms = |time: Time| time.as_secs_f64() * 1e3;
        let start = self.contexts.iter().filter_map(|lane| lane.slices.first()).map(|slice| slice.start).min();
        let series = |lane: &Lane| {
            let edges = lane.slices.iter().flat_map(|slice| [(ms(slice.start), 1.0), (ms(slice.end), 0.0)]);
            let points = start.map(|start| (ms(start), 0.0)).into_iter().chain(edges).collect();
            Series { name: format!("{} {:.1}%", lane.name, lane.load_percent), points }
        };
        let series = self.contexts.iter().take(LANES_DRAWN).map(series).collect();
        let (title, x_label) = ("What the core ran".into(), "simulated ms".into());
        Plot { title, x_label, y_label: String::new(), style: Style::Steps, series }.png()
    }

    pub fn perfetto(&self) -> Vec<u8> {
        perfetto::trace(self.contexts.iter().map(|lane| (lane.name.as_str(), lane.slices.as_slice())))
    }
}
