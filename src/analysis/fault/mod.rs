//! Why a core stopped making progress: "this line, for this reason".
//!
//! A diagnosis starts from the frame that was interrupted, never from the handler, so it is the same whether the fault
//! was caught at its vector or found later. A line is blamed only when the evidence leads to it and to no other.

mod access;
mod activity;
mod case;
mod control;
mod instruction;
mod kernels;
mod overflow;
mod panic;
mod pointer;
mod polling;
mod quiet;
mod report;
mod running;
mod security;
mod sleep;
mod status;
mod stops;

pub use activity::{Activity, Handler};
pub use report::{Cause, Diagnosis, Registers};
pub use stops::may_be_dead_end;

use self::case::{Case, Finding};
use self::status::FaultRegisters;
use super::Target;
use super::unwind::{End, Exception, Frame, Machine, Reached, Stack, search};
use crate::chip::Chip;
use crate::chip::cortex_m::Security;
use crate::firmware::Programs;
use crate::limits::MAX_FRAMES;
use base::Result;

/// MemManage, BusFault, UsageFault, SecureFault and HardFault can each be active once.
const MAX_NESTED_FAULTS: usize = 5;

/// Explains the state of a core. A running one shows only its fault registers. Nothing is written to the target.
pub fn diagnose<'a>(
    target: &'a mut dyn Target,
    programs: &'a Programs,
    chip: impl Into<Option<&'a Chip>>,
) -> Result<Diagnosis> {
    let mut machine = Machine::new(target, programs);
    let status = FaultRegisters::read(&mut machine)?;
    if machine.is_running() {
        let mut case = Case::new(machine, chip.into(), status, Stack::empty(End::Running))?;
        let (finding, fault) = running::explain(&mut case)?;
        return Ok(Diagnosis::new(case, finding, fault, false));
    }
    let innermost = Frame::halted(&mut machine)?;
    let locked_up = innermost.is_locked_up();
    let whole = Stack::from_frame(&mut machine, innermost, MAX_FRAMES)?;

    // When a fault handler faults in turn, the first fault is the one to explain.
    let (mut stack, mut fault, mut searched) = (whole.clone(), None, false);
    for _ in 0..MAX_NESTED_FAULTS {
        let is_handler = |frame: &Frame| frame.exception.is_fault() || frame.is_locked_up();
        let Some((index, handler)) = stack.frames.iter().enumerate().rfind(|(_, frame)| is_handler(frame)) else {
            break;
        };
        fault = Some(if handler.exception.is_fault() { handler.exception } else { Exception::HARD_FAULT });
        stack = if index + 1 < stack.frames.len() || matches!(stack.end, End::StackingFailed { .. }) {
            stack.outward_from(index + 1)
        } else {
            searched = true;
            search::interrupted_stack(&mut machine, handler)?.unwrap_or(Stack::empty(stack.end))
        };
    }

    // Most faults of Non-secure code are taken by a Secure handler.
    if let (Some(Reached::Interrupted { exc_return, .. }), _) | (None, End::StackingFailed { exc_return, .. }) =
        (stack.frames.first().map(|frame| frame.reached), stack.end)
        && exc_return.frame_state() == Security::NonSecure
    {
        machine.view_non_secure()?;
    }
    let mut case = Case::new(machine, chip.into(), status, stack)?;
    let mut finding = if fault.is_some() { explain_fault(&mut case, &whole)? } else { quiet::explain(&mut case)? };
    finding.inferred |= searched && finding.blame.is_some();
    if locked_up {
        finding.hints.push(
            "The core then locked up, because its fault handler faulted too; only a reset ends that. The flags are \
             those of both faults."
                .into(),
        );
    }
    let activity = if fault.is_none() { Activity::of(&mut case)? } else { Activity::default() };
    Ok(Diagnosis { activity, ..Diagnosis::new(case, finding, fault, locked_up) })
}

fn explain_fault(case: &mut Case, whole: &Stack) -> Result<Finding> {
    let symptom = match overflow::explain(case, whole)? {
        Some(overflow) => overflow,
        None => explain_faulting_code(case)?,
    };
    overflow::explain_by_other_task(case, symptom)
}

fn explain_faulting_code(case: &mut Case) -> Result<Finding> {
    let Some(frame) = case.stack.frames.first().cloned() else {
        let what = format!("the code that faulted cannot be found, as {}", case.stack.end);
        return Ok(Finding::new(Cause::Unknown, what)
            .hint("Stay attached and run it again: the fault is then caught before its handler runs."));
    };
    let finding = instruction::explain(case, &frame).and_then(|finding| sleep::doubt(case, finding))?;
    // Panic handlers and `abort` often end by faulting on purpose.
    if matches!(finding.cause, Some(Cause::Trap | Cause::BreakpointInstruction))
        && let Some(stop) = stops::explain(case)?
    {
        return Ok(stop);
    }
    Ok(finding)
}
