//! The end of a trace, in terms of the source.

use schemars::JsonSchema;
use serde::Serialize;

use crate::firmware::{Location, Programs};
use crate::probe::simulator::{Step, Trace};
use base::Address;
use thumb::ItState;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Executed {
    /// Only the address, while the line is the same as the last instruction's.
    #[serde(flatten)]
    pub location: Location,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    /// What happened, where it was not simply executed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
}

/// A call, a return or the start of an exception handler.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Transfer {
    pub event: String,
    /// Such as `main (main.c:46)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    pub to: String,
}

/// The last `count` instructions, oldest first.
pub fn instructions(trace: &Trace, programs: &Programs, count: usize) -> Vec<Executed> {
    let mut line_before = None;
    let describe = |&(address, step): &(u32, Step)| {
        let location = programs.location(address);
        let line = Some((location.function.clone(), location.file.clone(), location.line));
        let is_new_line = std::mem::replace(&mut line_before, line.clone()) != line;
        let is_instruction = !matches!(step, Step::Exception { .. } | Step::Reset);
        Executed {
            location: if is_new_line {
                location
            } else {
                Location { address: location.address, ..Location::default() }
            },
            instruction: is_instruction.then(|| disassemble(programs, address)).flatten(),
            event: event(step).filter(|_| !matches!(step, Step::Call { .. } | Step::Return { .. })),
        }
    };
    let newest: Vec<_> = trace.recent.iter().rev().take(count).collect();
    newest.into_iter().rev().map(describe).collect()
}

/// The last `count` transfers, oldest first.
pub fn calls(trace: &Trace, programs: &Programs, count: usize) -> Vec<Transfer> {
    let name = |address: u32| programs.function_at(address).map_or_else(|| Address(address).to_string(), |f| f.name);
    let describe = |&(address, step): &(u32, Step)| {
        let (from, to) = match step {
            Step::Call { target } | Step::Return { target } => (Some(address), target),
            Step::Exception { .. } | Step::Reset => (None, address),
            _ => return None,
        };
        let from = from.map(|address| programs.location(address).to_string());
        Some(Transfer { event: event(step)?, from, to: name(to) })
    };
    let mut transfers: Vec<_> = trace.recent.iter().rev().filter_map(describe).take(count).collect();
    transfers.reverse();
    transfers
}

fn event(step: Step) -> Option<String> {
    Some(match step {
        Step::Plain => return None,
        Step::Skipped => "skipped".into(),
        Step::Call { .. } => "call".into(),
        Step::Return { .. } => "return".into(),
        Step::Faulted => "faulted".into(),
        Step::Exception { number } => format!("exception {number}"),
        Step::Reset => "reset".into(),
    })
}

/// Decodes from the start of the function, since an `it` before the instruction changes how it reads.
fn disassemble(programs: &Programs, address: u32) -> Option<String> {
    const REACH: u32 = 4096;
    let program = programs.program_at(address)?;
    let start = program
        .symbol_at(address)
        .map(|(_, offset)| offset)
        .filter(|offset| *offset < REACH)
        .map_or(address, |offset| address - offset);
    let before = (address - start) as usize;
    let code = program.loaded_bytes(start, before + 4).or_else(|| program.loaded_bytes(start, before + 2))?;
    let in_context = thumb::disassemble(start, code).find(|instruction| instruction.address == address);
    Some(in_context.or_else(|| thumb::decode(address, &code[before..], ItState::OUTSIDE))?.to_string())
}
