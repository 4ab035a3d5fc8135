//! Stacks, tasks and dumps of a core. A running one is halted meanwhile.

use std::path::PathBuf;

use crate::analysis::dump;
use crate::analysis::rtos::{self, TaskList};
use crate::analysis::unwind::{Detail, End, Machine, Trace};
use crate::firmware::Location;
use crate::session::{Session, SessionHandle};
use base::{AddressRange, Job, Result};

/// The frames of `task`, or of the core, and why there are no more, which is unknown for a dump of another
/// architecture. `detail.hidden` is filled in here.
pub fn trace(handle: &SessionHandle, task: Option<String>, detail: Detail, job: &Job) -> Result<(Trace, Option<End>)> {
    let work = move |session: &mut Session| {
        let (programs, chip) = (session.programs.clone(), session.chip.clone());
        if let Some(frames) = session.dump().map(|dump| dump.other_architecture_stack(&programs)).transpose()?.flatten()
        {
            return Ok((Trace { frames: frames.into_iter().skip(detail.start).collect(), next: None }, None));
        }
        let hidden = if task.is_none() { session.hidden_inline_frames() } else { 0 };
        let machine = &mut Machine::new(session.target(), &programs);
        let (trace, end) = rtos::trace(machine, &chip, task.as_deref(), Detail { hidden, ..detail })?;
        Ok((trace, Some(end)))
    };
    handle.run(job, |session| session.paused(work))
}

/// Every frame of the core's stack, inlined ones included.
#[cfg(any(feature = "hil", feature = "internals"))]
pub fn locations(handle: &SessionHandle, job: &Job) -> Result<Vec<Location>> {
    let work = |session: &mut Session| {
        let programs = session.programs.clone();
        let stack = crate::analysis::unwind::unwind(session.target(), &programs, crate::limits::MAX_FRAMES)?;
        // After a fault, the stack that matters is the one that faulted.
        let first = stack.frames.iter().rposition(|frame| frame.exception.is_fault()).map_or(0, |index| index + 1);
        let frames = stack.frames.get(first..).filter(|frames| !frames.is_empty()).unwrap_or(&stack.frames);
        Ok(frames.iter().flat_map(|frame| frame.locations(&programs)).collect())
    };
    handle.run(job, move |session| session.paused(work))
}

/// Without permission to halt, the running task has no frames.
pub fn tasks(handle: &SessionHandle, job: &Job) -> Result<TaskList> {
    let work = |session: &mut Session| {
        let programs = session.programs.clone();
        rtos::tasks(session.target(), &programs)
    };
    let tasks = handle
        .run(job, move |session| if session.settings.policy.may_halt() { session.paused(work) } else { work(session) });
    tasks.inspect(|_| drop(handle.report_status()))
}

pub fn write_dump(handle: &SessionHandle, path: PathBuf, extra: Vec<AddressRange>, job: &Job) -> Result<dump::Written> {
    let worker_job = job.clone();
    handle.run(job, move |session| session.write_dump(&path, &extra, &worker_job))
}
