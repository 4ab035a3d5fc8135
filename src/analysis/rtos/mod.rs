//! The tasks of a real-time kernel, read from its own data structures.
//!
//! A kernel is one file or folder, with a [`Profile`] that is listed in [`PROFILES`]. Stacks, deadlocks and the report
//! are shared.

mod context;
mod embassy;
mod freertos;
mod kernel;
mod object;
pub mod profile;
mod report;
mod rt_thread;
mod rtx;
mod rust_heap;
mod stacks;
mod threadx;
mod zephyr;

pub use embassy::polls_task;
use kernel::{Kernel, Snapshot};
pub use kernel::{ReadyMark, State, Task};
use profile::Profile;
pub use report::{TaskEntry, TaskList, tasks};
pub use stacks::Overflow;
use stacks::Stacks;

use super::Target;
use super::unwind::{self, Detail, End, Exception, Frame, Machine, Reached, Stack, Trace};
use super::value::FrameContext;
use crate::chip::Chip;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::Programs;
use crate::limits::MAX_FRAMES;
use base::{Address, Error, ErrorCode, Means, Result, parse_number};

/// Embassy comes after the others, since it may run inside one of their threads.
pub const PROFILES: [&Profile; 8] = [
    &freertos::PROFILE,
    &threadx::PROFILE,
    &zephyr::PROFILE,
    &rtx::PROFILE,
    &rt_thread::PROFILE,
    &embassy::PROFILE,
    &rtx::OLDER_PROFILE,
    &profile::UNLISTED,
];
/// How many tasks of a deadlock a sentence names.
const MAX_DESCRIBED_TASKS: usize = 6;

type Detected = (&'static Profile, Box<dyn Kernel>);

fn detect(machine: &mut Machine) -> Result<Option<Detected>> {
    let detected = |profile: &'static Profile| Some((profile.detect)(machine).transpose()?.map(|it| (profile, it)));
    PROFILES.into_iter().find_map(detected).transpose()
}

/// Like `detect`, but a kernel without debug information counts as none, since a diagnosis can go on without it.
fn detect_if_described(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    match detect(machine) {
        Err(error) if error.code == ErrorCode::NoSymbols => Ok(None),
        other => Ok(other?.map(|(_, kernel)| kernel)),
    }
}

/// Whether the firmware has a kernel that idles inside PendSV.
pub fn idles_in_pend_sv(programs: &Programs) -> bool {
    PROFILES.iter().filter_map(|profile| profile.idles_in_pend_sv).any(|name| programs.symbol(name).is_some())
}

/// Whether `function` is part of an executor, which may run its tasks inside an interrupt handler.
pub fn dispatches_tasks(function: &str) -> bool {
    let mut words = function.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|word| PROFILES.iter().any(|profile| profile.task_dispatchers.contains(&word)))
}

/// The task that thread mode is in. A kernel that gives tasks a stack runs them on the process stack.
pub fn running_task(machine: &mut Machine, is_on_process_stack: bool) -> Result<Option<Task>> {
    let kernel = detect_if_described(machine)?.filter(|kernel| is_on_process_stack || kernel.stack_fill().is_none());
    kernel.map_or(Ok(None), |kernel| kernel.running_task(machine))
}

/// The words that show when each of these tasks becomes ready, with the task's handle.
pub fn ready_marks(machine: &mut Machine, handles: impl Iterator<Item = u32>) -> Result<Vec<(u32, ReadyMark)>> {
    let Some(kernel) = detect_if_described(machine)? else { return Ok(Vec::new()) };
    let marks = |handle| kernel.ready_marks(machine, handle).into_iter().map(move |mark| (handle, mark));
    Ok(handles.flat_map(marks).collect())
}

/// What is wrong among the tasks.
#[derive(Default)]
pub struct Troubles {
    pub overflows: Vec<Overflow>,
    /// The first cycle of tasks that wait for each other for ever, in words.
    pub deadlock: Option<String>,
}

pub fn troubles(machine: &mut Machine) -> Result<Troubles> {
    let Some(kernel) = detect_if_described(machine)? else { return Ok(Troubles::default()) };
    let snapshot = kernel.snapshot(machine)?;
    let is_for_ever = |task: &&Task| task.wait.as_ref().is_some_and(|wait| wait.is_for_ever());
    let cycle = snapshot.deadlocks().into_iter().find(|cycle| cycle.iter().all(is_for_ever));
    let deadlock = cycle.map(|cycle| {
        let described = cycle.iter().take(MAX_DESCRIBED_TASKS).filter_map(|task| describe_wait(&snapshot, task));
        let rest = (cycle.len() > MAX_DESCRIBED_TASKS).then(|| format!("and so on, round {} tasks", cycle.len()));
        format!("deadlock: {}", described.chain(rest).collect::<Vec<_>>().join("; "))
    });
    Ok(Troubles { overflows: Stacks::of(machine, &snapshot, kernel.stack_fill())?.overflows, deadlock })
}

fn describe_wait(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let wait = task.wait.as_ref()?;
    let holder = &snapshot.tasks.get(&wait.holder?)?.name;
    let what = match &wait.name {
        _ if wait.kind == kernel::WaitKind::Join => format!("\"{holder}\" to end"),
        Some(name) => format!("`{name}`, which \"{holder}\" holds"),
        None => format!("a mutex, which \"{holder}\" holds"),
    };
    Some(format!("task \"{}\" waits{} for {what}", task.name, report::place_of_await(task)))
}

/// Where a task is: in frames on a stack, or in a chain of futures.
enum Whereabouts {
    Stack(Stack),
    Futures(Vec<super::value::Suspended>),
}

impl Whereabouts {
    fn trace(&self, machine: &mut Machine, chip: Option<&Chip>, detail: Detail) -> (Trace, End) {
        match self {
            Self::Stack(stack) => (Trace::new(machine, chip, stack, detail), stack.end),
            Self::Futures(futures) => (Trace::of_futures(machine, futures, detail), End::Outermost),
        }
    }
}

/// Finds the task with this name or handle, or with `None` the core.
fn whereabouts(machine: &mut Machine, task: Option<&str>, max_frames: usize) -> Result<Whereabouts> {
    let Some(wanted) = task else {
        return unwind::unwind(machine.target, machine.programs, max_frames).map(Whereabouts::Stack);
    };
    machine.programs.require(wanted)?;
    let no_kernel =
        || Error::invalid_argument("this firmware has no known kernel, so no tasks").hint("Leave out `task`.");
    let (_, kernel) = detect(machine)?.ok_or_else(no_kernel)?;
    let snapshot = kernel.snapshot(machine)?;
    let task = find(&snapshot, wanted)?;
    task_whereabouts(machine, &*kernel, &snapshot, task)?.ok_or_else(|| {
        let message = format!("the registers that task \"{}\" saved cannot be found", task.name);
        Error::new(ErrorCode::Unsupported, message)
            .hint_by(Means::ListTasks, "Its stack may be overwritten. See what is known of it.")
    })
}

/// The frames of a task or of the core, and why there are no more.
pub fn trace(machine: &mut Machine, chip: &Chip, task: Option<&str>, detail: Detail) -> Result<(Trace, End)> {
    Ok(whereabouts(machine, task, MAX_FRAMES)?.trace(machine, Some(chip), detail))
}

/// What an expression needs of a frame, which is numbered as in a stack trace.
pub fn frame_context(
    target: &mut dyn Target,
    programs: &Programs,
    task: Option<&str>,
    frame: usize,
) -> Result<FrameContext> {
    // A few more callers are unwound, since DWARF may recover an argument's entry value from them.
    let needed = frame.saturating_add(8).min(MAX_FRAMES);
    match whereabouts(&mut Machine::new(target, programs), task, needed)? {
        Whereabouts::Stack(stack) => stack.numbered_context(programs, frame),
        Whereabouts::Futures(futures) => futures.get(frame).map(|future| future.context()).ok_or_else(|| {
            Error::invalid_argument(format!("there is no frame {frame}: the task has {}", futures.len()))
                .hint("A stack trace numbers the frames from 0.")
        }),
    }
}

fn find<'a>(snapshot: &'a Snapshot, wanted: &str) -> Result<&'a Task> {
    let matching = |fits: &dyn Fn(&Task) -> bool| {
        Some(snapshot.tasks.values().filter(|task| fits(task)).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let found = matching(&|task| task.name == wanted)
        .or_else(|| matching(&|task| task.name.eq_ignore_ascii_case(wanted)))
        .or_else(|| matching(&|task| parse_number(wanted) == Some(task.handle.into())));
    match found.as_deref() {
        Some([task]) => Ok(task),
        Some(several) => {
            let handles: Vec<_> = several.iter().take(16).map(|task| Address(task.handle).to_string()).collect();
            Err(Error::invalid_argument(format!("{} tasks are called \"{wanted}\"", several.len()))
                .hint(format!("Pass one's handle instead: {}.", handles.join(", "))))
        }
        None => Err(Error::invalid_argument(format!("there is no task called \"{wanted}\""))
            .hint_by(Means::ListTasks, "List the tasks.")
            .suggest(wanted, snapshot.tasks.values().map(|task| &task.name))),
    }
}

fn task_whereabouts(
    machine: &mut Machine,
    kernel: &dyn Kernel,
    snapshot: &Snapshot,
    task: &Task,
) -> Result<Option<Whereabouts>> {
    Ok(match (kernel.stack_fill(), &task.saved) {
        (Some(_), _) => task_stack(machine, snapshot, task)?.map(Whereabouts::Stack),
        // A task without a stack borrows the executor's while it is polled.
        (None, Some(polled)) => Some(Whereabouts::Stack(polled.stack(machine, MAX_FRAMES)?)),
        (None, None) => Some(Whereabouts::Futures(task.futures.clone())),
    })
}

/// The running task's registers are in the core, or under a handler, except in the middle of a switch.
fn task_stack(machine: &mut Machine, snapshot: &Snapshot, task: &Task) -> Result<Option<Stack>> {
    if task.state == State::Running {
        if machine.is_running() {
            return Ok(Some(Stack::empty(End::Running)));
        }
        let innermost = Frame::halted(machine)?;
        let core = Stack::from_frame(machine, innermost, MAX_FRAMES)?;
        let is_switching = core.frames.iter().any(|frame| frame.exception.may_switch_tasks());
        let process_sp = machine.register(CoreRegister::Psp)?;
        let holds_process_stack =
            |task: &Task| task.saved.as_ref().is_some_and(|saved| Some(saved.stacked_at) == process_sp);
        let is_being_restored = is_switching
            && snapshot.tasks.values().any(|other| other.handle != task.handle && holds_process_stack(other));
        let thread = core.frames.iter().position(|frame| frame.exception == Exception::THREAD);
        match thread {
            _ if is_being_restored => {}
            Some(index) if core.thread_uses_process_stack(machine)? => {
                let mut stack = core.outward_from(index);
                stack.frames.iter_mut().take(1).for_each(|frame| frame.reached = Reached::Stopped);
                return Ok(Some(stack));
            }
            // The scheduler is about to start it.
            Some(_) => {}
            None if core.end != End::LockedUp && holds_process_stack(task) => {}
            None => return Ok(Some(Stack::empty(core.end))),
        }
    }
    task.saved.as_ref().map(|saved| saved.stack(machine, MAX_FRAMES)).transpose()
}
