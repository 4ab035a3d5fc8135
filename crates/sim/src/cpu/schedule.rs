//! What the first core ran when: tasks, handlers and sleep, with each interrupt's latency and each stack's depth.
//!
//! It needs to know no kernel. A task is a process stack, and is known again by the stack pointer that it was left with.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use super::exception::Exception;
use super::registers::SP;
use super::{Cpu, State};
use crate::history::Position;
use crate::time::Time;

/// The newest slices that are kept. The tallies cover all.
const MOST_SLICES: usize = 200_000;
const MOST_TASKS: usize = 4096;
/// A push stores below the stack pointer before it moves it, by at most all the FPU's registers.
const LONGEST_PUSH: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runner {
    /// By its exception's number.
    Handler(u16),
    /// An index into [`Schedule::tasks`].
    Task(usize),
    /// Thread mode on the main stack.
    Main,
    Asleep,
    /// Halted by the debugger, or held in reset.
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Without the time of the handlers that interrupted it.
    pub time: Time,
    /// How often a handler was entered, or a thread took over from another.
    pub runs: u64,
    /// The longest wait from becoming pending to the handler's first instruction, and when it ended.
    pub worst_latency: Option<(Time, Time)>,
}

#[derive(Clone, Copy, Debug)]
pub struct TaskStack {
    /// A moment at which it was running.
    pub seen: Position,
    pub lowest: u32,
}

#[derive(Default)]
pub struct Schedule {
    /// Oldest first.
    pub slices: VecDeque<(Range<Time>, Runner)>,
    pub has_dropped_slices: bool,
    pub tallies: BTreeMap<Runner, Tally>,
    pub tasks: Vec<TaskStack>,
    pub lowest_of_main_stack: Option<u32>,
    running: Option<(Time, Runner)>,
    last_thread: Option<Runner>,
    /// The task that thread mode is in, and those that have been interrupted, by their stack pointers.
    task: Option<usize>,
    interrupted: HashMap<u32, usize>,
    pending_since: Vec<(Exception, Time)>,
}

impl Schedule {
    /// Called whenever the core may have changed what it runs, or an exception may have become pending.
    pub(super) fn look(&mut self, cpu: &Cpu, position: Position) {
        let runner = match cpu.state {
            State::Halted | State::InReset => Runner::Stopped,
            State::Sleeping | State::DeepSleep => Runner::Asleep,
            _ if cpu.regs.ipsr != 0 => Runner::Handler(cpu.regs.ipsr),
            _ => self.thread(cpu, position),
        };
        if self.running.is_none_or(|(_, running)| running != runner) {
            self.hand_over(runner, position.at);
        }
        self.note_depth(cpu, cpu.regs.r[SP]);
        let nvic = &cpu.port.nvic;
        let waiting = nvic.pending() & nvic.enabled;
        // A halt is no latency of the firmware's.
        self.pending_since.retain(|(exception, _)| waiting.contains(*exception) && runner != Runner::Stopped);
        for exception in waiting.members().filter(|_| runner != Runner::Stopped) {
            if self.pending_since.iter().all(|(known, _)| *known != exception) {
                self.pending_since.push((exception, position.at));
            }
        }
    }

    /// Called before an exception's frame is pushed.
    pub(super) fn interrupt(&mut self, cpu: &Cpu, position: Position) {
        self.look(cpu, position);
        if let Some(task) = self.task.filter(|_| cpu.regs.on_process_stack()) {
            self.interrupted.insert(cpu.regs.r[SP], task);
        }
    }

    /// Called as a handler starts.
    pub(super) fn enter(&mut self, cpu: &Cpu, Position { at, .. }: Position) {
        let runner = Runner::Handler(cpu.regs.ipsr);
        self.task = None;
        self.hand_over(runner, at);
        let tally = self.tallies.entry(runner).or_default();
        tally.runs += 1;
        if let Some(index) = self.pending_since.iter().position(|(waiting, _)| waiting.number() == cpu.regs.ipsr) {
            let latency = at - self.pending_since.swap_remove(index).1;
            if tally.worst_latency.is_none_or(|(worst, _)| latency > worst) {
                tally.worst_latency = Some((latency, at));
            }
        }
    }

    pub(super) fn note_store(&mut self, cpu: &Cpu, address: u32) {
        let sp = cpu.regs.r[SP];
        self.note_depth(cpu, if sp.wrapping_sub(address) <= LONGEST_PUSH { address } else { sp });
    }

    /// Whether a store in this line may be a stack's deepest yet, although others in it were not.
    pub(super) fn guards(&self, line: Range<u32>) -> bool {
        let mut marks = self.tasks.iter().map(|task| task.lowest).chain(self.lowest_of_main_stack);
        marks.any(|lowest| line.contains(&lowest) && lowest != line.start)
    }

    pub(crate) fn finish(&mut self, at: Time) {
        self.hand_over(Runner::Stopped, at);
    }

    fn thread(&mut self, cpu: &Cpu, seen: Position) -> Runner {
        if !cpu.regs.on_process_stack() {
            self.task = None;
            return Runner::Main;
        }
        let sp = cpu.regs.r[SP];
        let task = self.task.or_else(|| self.interrupted.remove(&sp)).unwrap_or_else(|| {
            self.tasks.extend((self.tasks.len() < MOST_TASKS).then_some(TaskStack { seen, lowest: sp }));
            self.tasks.len() - 1
        });
        Runner::Task(*self.task.insert(task))
    }

    fn note_depth(&mut self, cpu: &Cpu, depth: u32) {
        let lowest = match self.task {
            _ if cpu.state == State::InReset => return,
            _ if !cpu.regs.on_process_stack() => self.lowest_of_main_stack.get_or_insert(depth),
            Some(task) => &mut self.tasks[task].lowest,
            None => return,
        };
        *lowest = depth.min(*lowest);
    }

    fn hand_over(&mut self, runner: Runner, at: Time) {
        if matches!(runner, Runner::Task(_) | Runner::Main) && self.last_thread.replace(runner) != Some(runner) {
            self.tallies.entry(runner).or_default().runs += 1;
        }
        let Some((since, last)) = self.running.replace((at, runner)).filter(|(since, _)| *since < at) else { return };
        let tally = self.tallies.entry(last).or_default();
        tally.time = tally.time + (at - since);
        if self.slices.len() == MOST_SLICES {
            self.slices.pop_front();
            self.has_dropped_slices = true;
        }
        self.slices.push_back((since..at, last));
    }
}
