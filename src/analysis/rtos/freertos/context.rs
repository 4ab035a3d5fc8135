//! Where each port saves a task's registers: on its stack, or with an MPU from release 10.6, in its control block.

use crate::analysis::rtos::context::{self, Part, Port, R4_TO_R11};
use crate::analysis::rtos::kernel::{Saved, Snapshot};
use crate::analysis::rtos::object::Object;
use crate::analysis::unwind::{ExcReturn, Machine, Reached};
use crate::analysis::value::{FrameRegisters, Slot};
use base::Result;

const ON_THE_STACK: [Port; 8] = [
    // M4F and M7.
    &[R4_TO_R11, Part::ExcReturn, Part::Fpu],
    // M0 from release 11.1.
    &[Part::ExcReturn, R4_TO_R11],
    // On Armv8-M, after PSPLIM; with TrustZone or the MPU, after one more word; with both, after two.
    &[Part::Skipped(1), Part::ExcReturn, R4_TO_R11, Part::Fpu],
    &[Part::Skipped(2), Part::ExcReturn, R4_TO_R11, Part::Fpu],
    &[Part::Skipped(3), Part::ExcReturn, R4_TO_R11, Part::Fpu],
    // M4F with the MPU, after CONTROL.
    &[Part::Skipped(1), R4_TO_R11, Part::ExcReturn, Part::Fpu],
    // M3, and M0 before release 11.1; then M3 with the MPU.
    &[R4_TO_R11],
    &[Part::Skipped(1), R4_TO_R11],
];

/// In words before the end of the saved context. s16 to s31 and 17 more come first if the task has used the FPU.
struct InBlock {
    start: u32,
    r4: u32,
    /// A copy of the basic exception frame, which a new task does not have on its stack.
    frame: u32,
    psp: u32,
    exc_return: u32,
}

const IN_THE_BLOCK: [InBlock; 4] = [
    // Armv7-M, Armv6-M, and Armv8-M without and with TrustZone.
    InBlock { start: 19, r4: 18, frame: 8, psp: 9, exc_return: 10 },
    InBlock { start: 19, r4: 19, frame: 11, psp: 3, exc_return: 1 },
    InBlock { start: 20, r4: 20, frame: 12, psp: 4, exc_return: 1 },
    InBlock { start: 21, r4: 21, frame: 13, psp: 4, exc_return: 1 },
];

/// Each task's `deepest` is its `pxTopOfStack` so far.
pub fn read_all(machine: &mut Machine, block: &Object, snapshot: &mut Snapshot) -> Result<()> {
    let Some(buffer) = block.member("xMPUSettings.ulContext") else {
        return context::read_all(machine, &ON_THE_STACK, snapshot);
    };
    for task in snapshot.tasks.values_mut() {
        let (start, end) = (task.handle.wrapping_add(buffer.address), task.deepest.take().unwrap_or(0));
        for port in &IN_THE_BLOCK {
            let Some(saved) = port.read(machine, start, end)? else { continue };
            let stacked_at = saved.stacked_at;
            let shown = system_call(machine, &block.at(task.handle))?.unwrap_or(saved);
            (task.deepest, task.saved) = (Some(shown.stacked_at), Some(Saved { stacked_at, ..shown }));
            break;
        }
    }
    Ok(())
}

/// An unprivileged task runs the kernel's code on a second stack, so it is shown where it entered the kernel. The frame
/// of that supervisor call is still on its own stack, with or without the FPU's registers.
fn system_call(machine: &mut Machine, block: &Object) -> Result<Option<Saved>> {
    let Some(call) = block.member("xMPUSettings.xSystemCallStackInfo") else { return Ok(None) };
    let Some(end) = call.pointer(machine, "pulTaskStack")? else { return Ok(None) };
    let link = call.word(machine, "ulLinkRegisterAtSystemCallEntry")?;
    for exc_return in [0xFD, 0xED].into_iter().filter_map(context::of_low_byte) {
        let start = end.wrapping_sub(exc_return.frame_bytes());
        let saved = context::unstack(machine, start, exc_return, FrameRegisters::default())?;
        let Some((mut saved, link)) = saved.zip(link).filter(|(saved, link)| saved.frame.lr() == Some(*link)) else {
            continue;
        };
        // The call is the last instruction of a wrapper that has no frame, so its address is already the next function's.
        (saved.frame.pc, saved.frame.reached) = (link & !1, Reached::Call);
        saved.frame.registers.core[..13].fill(None);
        saved.frame.registers.core[14..].copy_from_slice(&[None, Some(Slot::computed(link & !1))]);
        return Ok(Some(saved));
    }
    Ok(None)
}

impl InBlock {
    fn read(&self, machine: &mut Machine, start: u32, end: u32) -> Result<Option<Saved>> {
        let at = |words: u32| end.wrapping_sub(4 * words);
        let exc_return = machine.word(at(self.exc_return))?.and_then(ExcReturn::new);
        let Some((exc_return, psp)) = exc_return.zip(machine.word(at(self.psp))?) else { return Ok(None) };
        if at(self.start + if exc_return.has_fpu_state() { 33 } else { 0 }) != start {
            return Ok(None);
        }
        let mut registers = FrameRegisters::default();
        context::load(machine, at(self.r4), &mut registers.core[4..12])?;
        if exc_return.has_fpu_state() {
            context::load(machine, start, &mut registers.fpu[16..])?;
        }
        let basic = ExcReturn::to_task();
        let Some(mut saved) = context::unstack(machine, at(self.frame), basic, registers)? else { return Ok(None) };
        let padded_size = saved.frame.sp().unwrap_or(0).wrapping_sub(at(self.frame));
        let sp = psp.wrapping_add(padded_size).wrapping_add(exc_return.frame_bytes() - basic.frame_bytes());
        (saved.frame.registers.core[13], saved.stacked_at) = (Some(Slot::computed(sp)), psp);
        Ok(Some(saved))
    }
}
