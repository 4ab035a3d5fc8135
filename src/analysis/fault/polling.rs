//! What a loop such as `while (!flag) {}` is waiting for.

use super::access::{has_known_address, registers_of};
use super::case::Case;
use crate::analysis::unwind::Frame;
use base::Result;
use thumb::{Destination, Direction, Flow, Instruction, ItState};

/// Enough for an unoptimised test of one bit.
const LONGEST_TURN: usize = 10;

/// The one variable or register that the short loop around `frame` reads, if it calls and writes nothing.
pub fn polled(case: &mut Case, frame: &Frame) -> Result<Option<String>> {
    let Some(turn) = turn(case, frame.pc)? else { return Ok(None) };
    let mut registers = registers_of(frame);
    let mut unknown = turn.iter().fold(0, |all, instruction| all | instruction.written_registers());
    let mut read = Vec::new();
    // The core may stand after the instruction that loads the address, so the first turn only finds the constants.
    for (index, instruction) in turn.iter().chain(&turn).enumerate() {
        let written = instruction.written_registers();
        if let Some(literal) = instruction.literal_address().filter(|_| written.is_power_of_two()) {
            let Some(value) = case.machine.constant(literal)? else { return Ok(None) };
            registers[written.trailing_zeros() as usize] = u32::from_le_bytes(value);
            unknown &= !written;
            continue;
        }
        if let Some(access) = instruction.access(&registers).filter(|_| index >= turn.len()) {
            let is_known = has_known_address(instruction, &registers, unknown);
            read.push((is_known && access.direction == Direction::Load).then_some(access.address));
        }
        unknown |= written;
    }
    let [Some(address)] = read[..] else { return Ok(None) };
    let variable = || case.machine.programs.describe_data(address).map(|name| format!("`{name}`"));
    Ok(case.chip.and_then(|chip| chip.describe_address(address)).or_else(variable))
}

/// The instructions from `pc` round to `pc` again, taking each branch that leads back.
fn turn(case: &mut Case, pc: u32) -> Result<Option<Vec<Instruction>>> {
    let (mut turn, mut address) = (Vec::new(), pc);
    while turn.len() < LONGEST_TURN {
        let Some(instruction) = case.machine.instruction(address, ItState::OUTSIDE)? else { break };
        address = match instruction.flow() {
            Flow::Branch(Destination::Address(to)) if to <= address || !instruction.is_conditional() => to,
            Flow::Branch(Destination::Address(_)) | Flow::Next => instruction.end(),
            _ => break,
        };
        turn.push(instruction);
        if address == pc {
            return Ok(Some(turn));
        }
    }
    Ok(None)
}
