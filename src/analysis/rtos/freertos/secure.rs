//! Tasks that call Secure code. Each has a second stack there, which the Secure image's half of the port keeps.

use crate::analysis::rtos::context;
use crate::analysis::rtos::kernel::{Saved, Snapshot};
use crate::analysis::rtos::object::Object;
use crate::analysis::unwind::{Banks, ExcReturn, Machine};
use crate::analysis::value::FrameRegisters;
use crate::chip::cortex_m::Security;
use crate::limits::MAX_TASKS;
use base::Result;

/// Lets each task's trace cross to its Secure stack, and finds those that were switched out in Secure code.
pub fn add_stacks(machine: &mut Machine, block: &Object, snapshot: &mut Snapshot) -> Result<()> {
    let Some(contexts) = Object::global(machine, "xSecureContexts") else { return Ok(()) };
    // With an MPU, the Secure CONTROL register is pushed last.
    let skipped = if block.member("xMPUSettings").is_some() { 4 } else { 0 };
    for context in contexts.elements().take(MAX_TASKS) {
        let task = context.pointer(machine, "pvTaskHandle")?.and_then(|handle| snapshot.tasks.get_mut(&handle));
        let Some((task, top)) = task.zip(context.pointer(machine, "pucCurrentStackPointer")?) else { continue };
        let secure_sp = top.wrapping_add(skipped);
        if let Some((exc_return, sp)) = interrupted_in_secure_code(machine, &block.at(task.handle))? {
            let saved = context::task_frame(machine, secure_sp, exc_return, FrameRegisters::default())?;
            let banks = Banks::of_task_in(Security::Secure, sp);
            (task.saved, task.deepest) = (saved.map(|saved| Saved { stacked_at: sp, banks, ..saved }), Some(sp));
        } else if let Some(saved) = &mut task.saved {
            saved.banks = Banks::of_task_in(Security::NonSecure, secure_sp);
        }
    }
    Ok(())
}

/// Such a task's EXC_RETURN and Non-secure stack pointer. The core has put its other registers on the Secure stack.
fn interrupted_in_secure_code(machine: &mut Machine, task: &Object) -> Result<Option<(ExcReturn, u32)>> {
    let Some(top) = task.pointer(machine, "pxTopOfStack")? else { return Ok(None) };
    let word = |machine: &mut Machine, index: i32| machine.word(top.wrapping_add_signed(4 * index));
    let (link, sp) = if task.member("xMPUSettings.ulContext").is_some() {
        (word(machine, -1)?, word(machine, -4)?)
    } else {
        // The context's handle and PSPLIM come first, and with an MPU before release 10.6 also CONTROL.
        let before = if task.member("xMPUSettings").is_some() { 3 } else { 2 };
        (word(machine, before)?, Some(top.wrapping_add_signed(4 * (before + 1))))
    };
    Ok(link.and_then(ExcReturn::new).filter(|link| link.crosses_security_state()).zip(sp))
}
