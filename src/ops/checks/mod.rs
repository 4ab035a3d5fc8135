//! Checks for mistakes that do not crash where they happen, which only the simulator can make.

mod program;
mod roles;
mod wording;

use std::cell::Cell;
use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::describe;
use super::verdict::{Outcome, Verdict};
use crate::analysis::unwind::TraceFrame;
use crate::firmware::{Location, Programs};
use crate::probe::checks::{self, Direction, Problem};
use crate::probe::simulator;
use crate::session::{Session, SessionHandle};
use base::{Error, ErrorCode, Job, Result};

/// Later findings are mostly consequences of the first.
const MOST_FINDINGS: usize = 12;
/// A replay that nobody asked for ends after so many steps, each of half a million executed cycles or more.
const MOST_REPLAY_STEPS: u32 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(with = "String")]
pub enum Check {
    UninitialisedRead,
    HeapOverflow,
    UseAfterFree,
    DoubleFree,
    BufferOverflow,
    StackOverflow,
    Race,
    PeripheralMisuse,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Finding {
    pub check: Check,
    pub message: String,
    /// The innermost line that is the project's own.
    pub location: Location,
    pub frames: Vec<TraceFrame>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.message)?;
        if let Some((line, source)) = self.location.line.zip(self.location.source.as_ref()) {
            write!(f, "\n  {line} | {source}")?;
        }
        self.frames.iter().try_for_each(|frame| write!(f, "\n  {frame}"))
    }
}

/// Says whether the firmware that is flashed from now on is to be checked.
pub fn set(handle: &SessionHandle, is_on: bool) -> Result<()> {
    require(handle, is_on).map(|()| handle.set_checked(is_on))
}

/// Fails if the checks are wanted and cannot be had.
pub fn require(handle: &SessionHandle, is_on: bool) -> Result<()> {
    if is_on && handle.simulator().is_none() {
        let error = Error::new(ErrorCode::Unsupported, "the checks need the simulator, which sees every instruction");
        return Err(error.hint(on_the_simulator(handle)));
    }
    if is_on && handle.chip().core_index() != 0 {
        let error = Error::new(ErrorCode::Unsupported, "the checks watch only a chip's first core");
        return Err(error.hint("Run the first core's image, with this one as an extra image."));
    }
    Ok(())
}

/// How to check the same image without the board.
fn on_the_simulator(handle: &SessionHandle) -> String {
    format!("Run the same image with the probe \"sim\" and the device {}.", handle.chip().name())
}

/// Starts the checks, if they are wanted, on a session that has just flashed and stands at the reset vector.
pub(super) fn start(handle: &SessionHandle, session: &Session) -> Option<String> {
    let board = handle.simulator().filter(|_| handle.is_checked())?;
    let Some(program) = program::describe(&session.programs, handle.chip()) else {
        return Some("The checks did not run: they need an ELF file with symbols.".into());
    };
    board.checks().start(program);
    let lacks_types = session.programs.application().is_some_and(|it| !it.has_debug_info());
    lacks_types.then(|| "The ELF file has no debug information, so local arrays were not checked.".into())
}

/// Looks for the first cause of a run that has failed without the checks.
pub(super) fn explain(verdict: &mut Verdict, handle: &SessionHandle, job: &Job) -> Result<()> {
    let has_failed = !verdict.ok && matches!(verdict.outcome, Outcome::Fault | Outcome::Timeout | Outcome::Exited);
    if !has_failed || handle.chip().core_index() != 0 || found(handle).is_some() {
        return Ok(());
    }
    let Some(board) = handle.simulator() else {
        let can_be_simulated = handle.chip().part().is_some_and(|part| simulator::has_device(&format!("STM32{part}")));
        if verdict.outcome == Outcome::Fault && !handle.is_simulated() && can_be_simulated {
            let how = on_the_simulator(handle);
            verdict
                .warnings
                .push(format!("Only the simulator can look for an earlier cause, such as an overrun. {how}"));
        }
        return Ok(());
    };
    let programs = describe::programs(handle, job)?;
    let steps = Cell::new(0);
    let goes_on = || steps.replace(steps.get() + 1) < MOST_REPLAY_STEPS && job.check().is_ok();
    let replayed = program::describe(&programs, handle.chip()).and_then(|it| board.checks().replay(it, &goes_on));
    job.check()?;
    let Some((found, is_whole)) = replayed else { return Ok(()) };
    verdict.add_findings(worded(&found, handle, &programs));
    if !verdict.findings.is_empty() {
        verdict
            .warnings
            .push("The findings come from a replay with the checks. The first may be why the run failed.".into());
    } else if !is_whole {
        verdict
            .warnings
            .push("A replay with the checks covered only the start of this run. Ask for them to check it all.".into());
    }
    Ok(())
}

pub(super) fn has_findings(handle: &SessionHandle) -> bool {
    found(handle).is_some_and(|found| !found.is_empty())
}

/// What the checks have found since the debugger last reset the chip, first cause first.
pub(super) fn findings(handle: &SessionHandle, programs: &Programs) -> Vec<Finding> {
    worded(&found(handle).unwrap_or_default(), handle, programs)
}

fn found(handle: &SessionHandle) -> Option<Vec<checks::Finding>> {
    handle.simulator().filter(|_| handle.chip().core_index() == 0)?.checks().findings()
}

/// One for each cause, and for each check and line.
fn worded(found: &[checks::Finding], handle: &SessionHandle, programs: &Programs) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for (index, one) in found.iter().enumerate() {
        if findings.len() == MOST_FINDINGS || found[..index].iter().any(|it| has_same_cause(it, one)) {
            continue;
        }
        let finding = wording::finding(one, programs, handle.chip());
        let line = |it: &Finding| (it.check, it.location.function.clone(), it.location.file.clone(), it.location.line);
        if findings.iter().all(|earlier| line(earlier) != line(&finding)) {
            findings.push(finding);
        }
    }
    findings
}

/// Whether one fix ends both.
fn has_same_cause(earlier: &checks::Finding, later: &checks::Finding) -> bool {
    use Problem::{ClockOff, OutOfBounds, StackOverflow, Unwritten};
    let is_in_same_call = earlier.calls.get(1..) == later.calls.get(1..);
    match (&earlier.problem, &later.problem) {
        (ClockOff { peripheral: one, .. }, ClockOff { peripheral: other, .. }) => one == other,
        (StackOverflow { limit: one, .. }, StackOverflow { limit: other, .. }) => one == other,
        (Unwritten { origin: one, .. }, Unwritten { origin: other, .. }) => one == other,
        // Text that has overrun its array is then read to its end, or given its terminator.
        (OutOfBounds { object: one, .. }, OutOfBounds { object: other, direction, .. }) => {
            one == other && (*direction == Direction::Read || is_in_same_call)
        }
        _ => false,
    }
}
