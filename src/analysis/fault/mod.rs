//! Why a core stopped making progress: "this line, for this reason".
//!
//! A diagnosis starts from the frame that was interrupted, never from the handler, so it is the same whether the fault
//! was caught at its vector or found later. A line is blamed only when the evidence leads to it and to no other.

mod access;
mod case;
mod control;
mod instruction;
mod overflow;
mod panic;
mod pointer;
mod quiet;
mod report;
mod status;
mod stops;

pub use report::{Cause, Diagnosis};

use self::case::{Case, Finding};
use self::status::Status;
use super::Target;
use super::unwind::{End, Exception, Frame, Machine, Stack, search};
use crate::chip::Chip;
use crate::firmware::Programs;
use crate::host::Result;
use crate::host::limits::MAX_FRAMES;

/// Explains the state of a halted core. Nothing is written, so the evidence stays.
pub fn diagnose<'a>(
    target: &'a mut dyn Target,
    programs: &'a Programs,
    chip: impl Into<Option<&'a Chip>>,
) -> Result<Diagnosis> {
    let mut machine = Machine::new(target, programs);
    let innermost = Frame::halted(&mut machine)?;
    let locked_up = innermost.is_locked_up();
    let whole = Stack::from_frame(&mut machine, innermost, MAX_FRAMES)?;
    let status = Status::read(&mut machine)?;

    // When a fault handler faults in turn, the first fault is the one to explain.
    let first_fault = whole.frames.iter().enumerate().rfind(|(_, frame)| frame.exception.is_fault());
    let fault = first_fault.map(|(_, frame)| frame.exception).or(locked_up.then_some(Exception::HARD_FAULT));
    let mut searched = false;
    let stack = match (first_fault, whole.end) {
        (None, _) if !locked_up => whole.clone(),
        (Some((index, _)), end) if index + 1 < whole.frames.len() || matches!(end, End::StackingFailed { .. }) => {
            whole.outward_from(index + 1)
        }
        (_, end) => {
            searched = true;
            let found = whole.frames.last().map(|last| search::interrupted_stack(&mut machine, last)).transpose()?;
            found.flatten().unwrap_or(Err(end)).unwrap_or_else(|end| Stack { frames: Vec::new(), end })
        }
    };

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
    Ok(Diagnosis::new(case, finding, fault, locked_up))
}

fn explain_fault(case: &mut Case, whole: &Stack) -> Result<Finding> {
    if let Some(overflow) = overflow::explain(case, whole)? {
        return Ok(overflow);
    }
    let Some(frame) = case.stack.frames.first().cloned() else {
        let what = format!("the code that faulted cannot be found, as {}", case.stack.end);
        return Ok(Finding::new(Cause::Unknown, what)
            .hint("Stay attached and run it again: the fault is then caught before its handler runs."));
    };
    let finding = instruction::explain(case, &frame)?;
    // Panic handlers and `abort` often end by faulting on purpose.
    if matches!(finding.cause, Some(Cause::Trap | Cause::BreakpointInstruction))
        && let Some(stop) = stops::explain(case)?
    {
        return Ok(stop);
    }
    Ok(finding)
}
