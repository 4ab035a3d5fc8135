//! A watchdog's reset, explained from the moment before it.

use super::milliseconds;
use super::moment::{self, Running};
use crate::analysis::fault::{self, Diagnosis};
use crate::analysis::rtos::{self, TaskList};
use crate::analysis::unwind::Exception;
use crate::analysis::{Target, library};
use crate::chip::Chip;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::Programs;
use crate::ops::verdict::Simulated;
use crate::probe::history::{Bite, Past, Position, Replay, Runner, Time};
use crate::session::SessionHandle;
use base::{Job, Result};

const LOOK_BACK: Time = Time::from_micros(100_000);

/// The state before the last reset by a watchdog. Its summary goes on from "The chip was reset by the watchdog".
pub fn explain_bite(handle: &SessionHandle, programs: &Programs, job: &Job) -> Result<Option<Diagnosis>> {
    let board = handle.simulator().filter(|_| handle.chip().core_index() == 0);
    let Some((board, bite)) = board.and_then(|board| Some((board, board.incidents().bite?))) else { return Ok(None) };
    let (past, chip) = (board.past(), handle.chip());
    let examine = |target: &mut dyn Target| {
        fault::diagnose(target, programs, chip).map(|it| (it, rtos::tasks(target, programs).unwrap_or_default()))
    };
    let (mut before, tasks) = match typical_moment(&bite, &past, job) {
        Some(mut replay) => moment::look(&mut replay, examine),
        None => past.view_of(&bite.state, |view| examine(&mut Simulated(view))),
    }?;
    let refresh = last_refresh(&bite, &past, programs, chip, job);
    let since = match bite.refresh.zip(refresh.as_ref()) {
        None => "with no refresh since the chip started".into(),
        Some((moment, running)) => {
            let place = running.own_place().or(running.places.first()).cloned().unwrap_or_default();
            format!("{} ms after its last refresh at {place}", milliseconds(bite.at - moment.at))
        }
    };
    let state = if let Some(refresh) = bite.provocation {
        // The core has gone on to the next instruction, which may be another line's.
        let own = programs.frame_locations(refresh.pc, false).into_iter().find(|place| !library::holds(place));
        before.location = own.or(before.location);
        before.hints = vec!["A window watchdog must be refreshed neither too late nor too early.".into()];
        let place = before.location.as_ref().map_or(String::new(), |place| format!(" at {place}"));
        format!("It was refreshed too early, or so as to ask for a reset,{place}.")
    } else {
        let mut sequel = before.sequel();
        sequel.get_mut(..1).filter(|_| before.cause.is_none()).into_iter().for_each(str::make_ascii_lowercase);
        let feeder = refresh.and_then(|running| running.task).and_then(|task| feeder(&mut before, &tasks, task.handle));
        format!("Just before: {sequel}{}", feeder.unwrap_or_default())
    };
    Ok(Some(Diagnosis { summary: format!("at {} ms, {since}. {state}", milliseconds(bite.at)), ..before }))
}

/// The reset may strike in a handler that is not to blame, and often does where the tick times the refreshes. Or it
/// may strike between the runs of one that is. This is then the last moment of whatever was running the most.
fn typical_moment(bite: &Bite, past: &Past, job: &Job) -> Option<Replay> {
    let goes_on = || !job.is_cancelled();
    let since = bite.refresh.map_or(Time::ZERO, |refresh| refresh.at).max(bite.at - LOOK_BACK).max(past.start().at);
    if bite.provocation.is_some() || since >= bite.at {
        return None;
    }
    let schedule = past.schedule(since, bite.at, &goes_on).ok()?;
    let running = schedule.tallies.iter().filter(|(runner, _)| **runner != Runner::Stopped);
    let (busiest, _) = running.max_by_key(|(_, tally)| tally.time)?;
    let (_, last) = schedule.slices.back()?;
    let has_handler = [busiest, last].iter().any(|runner| matches!(runner, Runner::Handler(_)));
    let (time, _) = schedule.slices.iter().rfind(|(_, runner)| runner == busiest && busiest != last && has_handler)?;
    let mut replay = past.replay();
    replay.go_to(Position::at(time.start + Time((time.end - time.start).0 / 2)), &goes_on).ok()?;
    Some(replay)
}

/// Its callers and its task are known only while the history still reaches back to it.
fn last_refresh(bite: &Bite, past: &Past, programs: &Programs, chip: &Chip, job: &Job) -> Option<Running> {
    let (refresh, mut replay) = (bite.refresh?, past.replay());
    let is_there =
        refresh.at >= past.start().at && replay.go_to(Position::before(refresh.at), &|| !job.is_cancelled()).is_ok();
    let with_callers = |target: &mut dyn Target| {
        let Exception(exception) = Exception::from_xpsr(target.register(CoreRegister::Xpsr)?);
        Running::after(refresh.pc, exception, target, programs, chip)
    };
    let alone = || Running { context: String::new(), task: None, places: programs.frame_locations(refresh.pc, false) };
    Some(is_there.then(|| moment::look(&mut replay, with_callers).ok()).flatten().unwrap_or_else(alone))
}

/// Says what kept the task that refreshes the watchdog from running. If it was waiting, its line is the one to blame.
fn feeder(before: &mut Diagnosis, list: &TaskList, handle: u32) -> Option<String> {
    let task = list.tasks.iter().find(|task| task.handle.0 == handle)?;
    let place = task.frames.iter().find(|frame| frame.frame == Some(task.own_frame)).map(|frame| &frame.location);
    let state = match (task.state, &task.waiting_on) {
        (rtos::State::Running, _) => return None,
        (rtos::State::Ready, _) => "was ready, but did not get to run".into(),
        (rtos::State::Deleted, _) => "had been deleted".into(),
        (rtos::State::Suspended, _) | (_, None) => "was suspended".into(),
        (_, Some(wait)) => {
            let object = wait.name.as_ref().map_or(String::new(), |name| format!(" for `{name}`"));
            let holder = wait.holder.as_ref().map_or(String::new(), |holder| format!(", which \"{holder}\" holds,"));
            format!("was waiting{object}{holder}")
        }
    };
    let is_waiting = !matches!(task.state, rtos::State::Ready | rtos::State::Deleted);
    let place = place.filter(|_| is_waiting);
    if place.is_some() && before.cause.is_none() && before.activity.handlers.is_empty() {
        (before.location, before.task) = (place.cloned(), Some(task.name.clone()));
        (before.frames, before.frames_end) = (task.frames.clone(), task.frames_end.clone());
        before.registers = fault::Registers::default();
    }
    let place = place.map_or(String::new(), |place| format!(" at {place}"));
    Some(format!(" Task \"{}\", which refreshes it, {state}{place}.", task.name))
}
