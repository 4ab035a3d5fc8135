//! The registers that a kernel saves under the core's exception frame when it switches a task out.
//!
//! That is done in assembler, which DWARF does not describe. So each kernel lists how its ports arrange them.

use super::kernel::{Saved, Snapshot, State};
use crate::analysis::unwind::{Banks, ExcReturn, Frame, Machine};
use crate::analysis::value::{FrameRegisters, Slot};
use base::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// This many words that do not matter here, such as PSPLIM.
    Skipped(u32),
    /// The first register, and how many.
    Core(usize, u32),
    ExcReturn,
    /// 1 if the task has used the FPU, and otherwise 0.
    FpuFlag,
    /// s16 to s31, if the task has used the FPU.
    Fpu,
}

pub const R4_TO_R11: Part = Part::Core(4, 8);

/// From the saved stack pointer upwards.
pub type Port = &'static [Part];

/// Reads the context at each task's `deepest`, in the arrangement that makes sense of the most tasks.
///
/// The running task has no say. It has been overwriting its saved context, and what is left can fit a port with the same
/// frame size but other register positions.
pub fn read_all(machine: &mut Machine, ports: &[Port], snapshot: &mut Snapshot) -> Result<()> {
    let (mut best, mut best_score) = (Vec::new(), 0);
    for port in ports {
        let (mut contexts, mut votes) = (Vec::new(), 0);
        for task in snapshot.tasks.values() {
            let saved = read(machine, port, task.deepest.unwrap_or(0), ExcReturn::to_task())?;
            votes += usize::from(saved.is_some() && (task.state != State::Running || snapshot.tasks.len() == 1));
            contexts.push(saved);
        }
        // A saved EXC_RETURN is hardly ever there by chance, so one damaged task must not outvote it.
        let score = if port.contains(&Part::ExcReturn) { 2 * votes } else { votes };
        if score > best_score {
            (best, best_score) = (contexts, score);
        }
    }
    snapshot.tasks.values_mut().zip(best).for_each(|(task, saved)| task.saved = saved);
    Ok(())
}

/// `exc_return` holds unless the port saves one.
pub fn read(machine: &mut Machine, port: Port, top: u32, mut exc_return: ExcReturn) -> Result<Option<Saved>> {
    let (mut registers, mut address) = (FrameRegisters::default(), top);
    for part in port {
        let words = match *part {
            Part::Skipped(words) => words,
            Part::Core(first, count) => load(machine, address, &mut registers.core[first..][..count as usize])?,
            Part::Fpu if exc_return.has_fpu_state() => load(machine, address, &mut registers.fpu[16..])?,
            Part::Fpu => 0,
            Part::ExcReturn | Part::FpuFlag => {
                let saved = match (part, machine.word(address)?) {
                    (Part::ExcReturn, word) => word.and_then(ExcReturn::new),
                    (_, Some(0)) => Some(ExcReturn::to_task()),
                    (_, Some(1)) => of_low_byte(0xED),
                    _ => None,
                };
                let Some(saved) = saved else { return Ok(None) };
                exc_return = saved;
                1
            }
        };
        address = address.wrapping_add(4 * words);
    }
    unstack(machine, address, exc_return, registers)
}

/// Fills `slots` from the words at `address`, and returns their number.
pub fn load(machine: &mut Machine, address: u32, slots: &mut [Option<Slot>]) -> Result<u32> {
    let words = machine.words(address, slots.len() as u32)?.unwrap_or_default();
    for (index, (slot, word)) in (0..).zip(slots.iter_mut().zip(words)) {
        *slot = Some(Slot::saved(word, address + 4 * index));
    }
    Ok(slots.len() as u32)
}

/// For kernels that keep only the part of EXC_RETURN that varies.
pub fn of_low_byte(byte: u32) -> Option<ExcReturn> {
    ExcReturn::new(0xFFFF_FF00 | byte)
}

/// The exception frame at `stacked_at`, if it can be a task's.
pub fn unstack(
    machine: &mut Machine,
    stacked_at: u32,
    exc_return: ExcReturn,
    registers: FrameRegisters,
) -> Result<Option<Saved>> {
    if !exc_return.uses_process_stack() || exc_return.crosses_security_state() {
        return Ok(None);
    }
    task_frame(machine, stacked_at, exc_return, registers)
}

/// The same for a frame that is known to be on a process stack, in either security state.
pub fn task_frame(
    machine: &mut Machine,
    stacked_at: u32,
    exc_return: ExcReturn,
    registers: FrameRegisters,
) -> Result<Option<Saved>> {
    let frame = Frame::unstacked(machine, stacked_at, exc_return, registers)?;
    let is_task = |frame: &Frame| frame.exception.0 == 0 && frame.has_possible_status() && !frame.has_strayed(machine);
    Ok(frame.filter(is_task).map(|frame| Saved { frame, stacked_at, banks: Banks::of_task() }))
}
