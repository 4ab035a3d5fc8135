//! How the program counter came to be somewhere that it should not.

use super::{ExcReturn, Frame, Machine, prologue};
use base::Result;
use thumb::{Destination, Flow, Instruction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// By this call, to `target`. The core may have run on through data from there.
    Call { call: Instruction, target: u32 },
    /// By this tail call, which left the link register naming an older call.
    Jump(Instruction),
    /// From the vector table.
    Vector,
    /// Perhaps by a return. The link register then names the last call before it.
    Unknown { last_call: Option<Instruction> },
}

impl Arrival {
    /// Follows the link register of `frame` to a call, and believes that only if the other registers agree with it.
    pub fn of(machine: &mut Machine, frame: &Frame) -> Result<Self> {
        let frame = &frame.with_all_registers(machine)?;
        let link = frame.lr().unwrap_or(0);
        let last_call = machine.call_before(link)?;
        let entered = match last_call {
            Some(call) => destination(&call, frame),
            None if ExcReturn::new(link).is_some() => machine.vector(frame.exception)?,
            None => None,
        };
        let Some(target) = entered.map(|address| address & !1) else { return Ok(Self::Unknown { last_call }) };
        let ran_on = !machine.is_code(target)
            && target < frame.pc
            && prologue::recipe(machine, target, frame.pc, false)?.is_some();
        if target == frame.pc || ran_on {
            return Ok(last_call.map_or(Self::Vector, |call| Self::Call { call, target }));
        }

        let mut jumps = Vec::new();
        if machine.is_code(target) {
            prologue::follow::<()>(machine, target, |instruction, progress| {
                let is_tail_call = matches!(instruction.flow(), Flow::Branch(_)) && progress.has_left_frame();
                if is_tail_call && destination(instruction, frame).is_some_and(|to| to & !1 == frame.pc) {
                    jumps.push(*instruction);
                }
                None
            })?;
        }
        Ok(if let [jump] = jumps[..] { Self::Jump(jump) } else { Self::Unknown { last_call } })
    }

    pub fn is_explained(self) -> bool {
        !matches!(self, Self::Unknown { .. })
    }
}

/// Where a call or branch goes with the registers of `frame`.
fn destination(instruction: &Instruction, frame: &Frame) -> Option<u32> {
    match instruction.flow() {
        Flow::Call(Destination::Address(target)) | Flow::Branch(Destination::Address(target)) => Some(target),
        Flow::Call(Destination::Register(register)) | Flow::Branch(Destination::Register(register)) => {
            frame.register(register.index())
        }
        _ => None,
    }
}
