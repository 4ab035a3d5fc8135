//! The registers that each port saves under the core's exception frame when it switches a task out.
//!
//! That is done in assembler, which DWARF does not describe. So every known arrangement is tried, and the one that makes
//! sense of the most tasks is taken for all.

use crate::analysis::rtos::kernel::Saved;
use crate::analysis::unwind::{ExcReturn, Frame, Machine};
use crate::analysis::value::{FrameRegisters, Slot};
use base::Result;

/// Positions in words. s16 to s31 follow if the task has used the FPU.
struct Port {
    words: u32,
    r4: usize,
    exc_return: Option<usize>,
}

const PORTS: [Port; 8] = [
    // M4F and M7.
    Port { words: 9, r4: 0, exc_return: Some(8) },
    // M0 from release 11.1.
    Port { words: 9, r4: 1, exc_return: Some(0) },
    // On Armv8-M, after PSPLIM; with TrustZone or the MPU, after one more word; with both, after two.
    Port { words: 10, r4: 2, exc_return: Some(1) },
    Port { words: 11, r4: 3, exc_return: Some(2) },
    Port { words: 12, r4: 4, exc_return: Some(3) },
    // M4F with the MPU, after CONTROL.
    Port { words: 10, r4: 1, exc_return: Some(9) },
    // M3, and M0 before release 11.1; then M3 with the MPU.
    Port { words: 8, r4: 0, exc_return: None },
    Port { words: 9, r4: 1, exc_return: None },
];

/// The context saved at each of `tops`. `running` is the index of the task that is running.
///
/// That task has no say in which port this is. It has been overwriting its saved context, and what is left can fit a
/// port with the same frame size but other register positions.
pub fn read_all(machine: &mut Machine, tops: &[u32], running: Option<usize>) -> Result<Vec<Option<Saved>>> {
    let (mut best, mut best_score): (Vec<_>, _) = (tops.iter().map(|_| None).collect(), 0);
    for port in &PORTS {
        let contexts = tops.iter().map(|top| port.read(machine, *top)).collect::<Result<Vec<_>>>()?;
        let has_vote = |index: usize| Some(index) != running || tops.len() == 1;
        let found = contexts.iter().enumerate().filter(|(index, saved)| saved.is_some() && has_vote(*index)).count();
        // A saved EXC_RETURN is hardly ever there by chance, so one damaged task must not outvote it.
        let score = if port.exc_return.is_some() { 2 * found } else { found };
        if score > best_score {
            (best, best_score) = (contexts, score);
        }
    }
    Ok(best)
}

impl Port {
    fn read(&self, machine: &mut Machine, top: u32) -> Result<Option<Saved>> {
        let Some(words) = machine.words(top, self.words)? else { return Ok(None) };
        let exc_return = self.exc_return.map_or(Some(ExcReturn::to_task()), |index| ExcReturn::new(words[index]));
        let Some(exc_return) = exc_return.filter(|it| it.uses_process_stack() && !it.crosses_security_state()) else {
            return Ok(None);
        };
        let slots =
            |from: u32, words: Vec<u32>| (from..).step_by(4).zip(words).map(|(at, word)| Some(Slot::saved(word, at)));
        let mut registers = FrameRegisters::default();
        registers.core[4..12].iter_mut().zip(slots(top, words).skip(self.r4)).for_each(|(slot, saved)| *slot = saved);

        let mut stacked_at = top + self.words * 4;
        if exc_return.has_fpu_state() {
            let singles = slots(stacked_at, machine.words(stacked_at, 16)?.unwrap_or_default());
            registers.fpu[16..].iter_mut().zip(singles).for_each(|(slot, saved)| *slot = saved);
            stacked_at += 16 * 4;
        }
        let frame = Frame::unstacked(machine, stacked_at, exc_return, registers)?;
        let is_task =
            |frame: &Frame| frame.exception.0 == 0 && frame.has_possible_status() && !frame.has_strayed(machine);
        Ok(frame.filter(is_task).map(|frame| Saved { frame, stacked_at, lowest: top }))
    }
}
