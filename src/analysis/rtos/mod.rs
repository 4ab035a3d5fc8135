//! The tasks of a real-time kernel, read from its own data structures.
//!
//! A kernel is one implementation of [`Kernel`] and one entry in `KERNELS`. Stacks, deadlocks and the report are shared.

mod freertos;
mod kernel;
mod report;

pub use kernel::RunningTask;
use kernel::{Kernel, Snapshot, State, Task};
pub use report::{TaskList, tasks};

use super::Target;
use super::unwind::{self, End, Exception, Frame, Machine, Reached, Stack};
use super::value::FrameContext;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::Programs;
use crate::limits::{MAX_FRAMES, MAX_STACK_SEARCH_BYTES};
use base::{Address, Error, ErrorCode, Means, Result, parse_number};

type Detect = fn(&mut Machine) -> Result<Option<Box<dyn Kernel>>>;

const KERNELS: [Detect; 1] = [freertos::detect];

fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    KERNELS.iter().find_map(|detect| detect(machine).transpose()).transpose()
}

/// Like `detect`, but a kernel without debug information counts as none, since a diagnosis can go on without it.
fn detect_if_described(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    match detect(machine) {
        Err(error) if error.code == ErrorCode::NoSymbols => Ok(None),
        other => other,
    }
}

pub fn running_task(machine: &mut Machine) -> Result<Option<RunningTask>> {
    detect_if_described(machine)?.map_or(Ok(None), |kernel| kernel.running_task(machine))
}

/// A task that was switched out with its stack pointer past the end of its stack, and by how many bytes.
pub fn overflowed_task(machine: &mut Machine) -> Result<Option<(String, u32)>> {
    let Some(kernel) = detect_if_described(machine)? else { return Ok(None) };
    let overshoot = |task: Task| {
        let bytes = task.stack_base.checked_sub(task.saved?.lowest)?;
        (1..MAX_STACK_SEARCH_BYTES).contains(&bytes).then_some((task.name, bytes))
    };
    Ok(kernel.snapshot(machine)?.tasks.into_iter().find_map(overshoot))
}

/// The first cycle of tasks that wait for each other for ever, in words.
pub fn describe_deadlock(machine: &mut Machine) -> Result<Option<String>> {
    let Some(kernel) = detect_if_described(machine)? else { return Ok(None) };
    let snapshot = kernel.snapshot(machine)?;
    let is_for_ever = |task: &&Task| task.wait.as_ref().is_some_and(|wait| wait.timeout_ticks.is_none());
    let cycle = snapshot.deadlocks().into_iter().find(|cycle| cycle.iter().all(is_for_ever));
    let describe = |task: &&Task| {
        let wait = task.wait.as_ref()?;
        let mutex = wait.name.as_ref().map_or("a mutex".into(), |name| format!("`{name}`"));
        Some(format!("task \"{}\" waits for {mutex}, which \"{}\" holds", task.name, snapshot.task(wait.holder?)?.name))
    };
    Ok(cycle.map(|cycle| format!("deadlock: {}", cycle.iter().filter_map(describe).collect::<Vec<_>>().join("; "))))
}

/// The stack of the task with this name or handle, or with `None` that of the core.
pub fn stack_of(target: &mut dyn Target, programs: &Programs, task: Option<&str>) -> Result<Stack> {
    let Some(wanted) = task else { return unwind::unwind(target, programs, MAX_FRAMES) };
    programs.require(wanted)?;
    let machine = &mut Machine::new(target, programs);
    let no_kernel = || Error::invalid_argument("this firmware has no FreeRTOS, so no tasks").hint("Leave out `task`.");
    let snapshot = detect(machine)?.ok_or_else(no_kernel)?.snapshot(machine)?;
    let task = find(&snapshot, wanted)?;
    task_stack(machine, &snapshot, task)?.ok_or_else(|| {
        let message = format!("the registers that task \"{}\" saved cannot be found", task.name);
        Error::new(ErrorCode::Unsupported, message)
            .hint_by(Means::ListTasks, "Its stack may be overwritten. See what is known of it.")
    })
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
    let stack =
        if task.is_some() { stack_of(target, programs, task)? } else { unwind::unwind(target, programs, needed)? };
    stack.numbered_context(programs, frame)
}

fn find<'a>(snapshot: &'a Snapshot, wanted: &str) -> Result<&'a Task> {
    let matching = |fits: &dyn Fn(&Task) -> bool| {
        Some(snapshot.tasks.iter().filter(|task| fits(task)).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let found = matching(&|task| task.name == wanted)
        .or_else(|| matching(&|task| task.name.eq_ignore_ascii_case(wanted)))
        .or_else(|| matching(&|task| parse_number(wanted) == Some(task.handle.into())));
    match found.as_deref() {
        Some([task]) => Ok(task),
        Some(several) => {
            let handles: Vec<_> = several.iter().map(|task| Address(task.handle).to_string()).collect();
            Err(Error::invalid_argument(format!("{} tasks are called \"{wanted}\"", several.len()))
                .hint(format!("Pass one's handle instead: {}.", handles.join(", "))))
        }
        None => Err(Error::invalid_argument(format!("there is no task called \"{wanted}\""))
            .hint_by(Means::ListTasks, "List the tasks.")
            .suggest(wanted, snapshot.tasks.iter().map(|task| &task.name))),
    }
}

/// The running task's registers are in the core, or under a handler, except in the middle of a switch.
fn task_stack(machine: &mut Machine, snapshot: &Snapshot, task: &Task) -> Result<Option<Stack>> {
    if task.state == State::Running {
        if machine.is_running() {
            return Ok(Some(Stack::empty(End::Running)));
        }
        let innermost = Frame::halted(machine)?;
        let core = Stack::from_frame(machine, innermost, MAX_FRAMES)?;
        let is_switching = core.frames.iter().any(|frame| frame.exception == Exception::PEND_SV);
        let process_sp = machine.register(CoreRegister::Psp)?;
        let holds_process_stack =
            |task: &Task| task.saved.as_ref().is_some_and(|saved| Some(saved.stacked_at) == process_sp);
        let is_being_restored = is_switching
            && snapshot.tasks.iter().any(|other| other.handle != task.handle && holds_process_stack(other));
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
    task.saved.as_ref().map(|saved| Stack::from_frame(machine, saved.frame.clone(), MAX_FRAMES)).transpose()
}
