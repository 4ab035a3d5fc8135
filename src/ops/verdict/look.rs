//! Reading the core: through the probe, or from the simulator itself while firmware has the debug port off.

use std::sync::Arc;

use super::simulator;
use crate::analysis::Target;
use crate::analysis::fault::{self, Diagnosis};
use crate::analysis::unwind::Exception;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::cortex_m::scs::{DAUTHSTATUS, DWT_PCSR, ICSR, SECURE_DEBUG};
use crate::chip::unless_unreadable;
use crate::ops::describe::programs;
use crate::probe::simulator::{Simulator, View};
use crate::session::{Session, SessionHandle};
use base::{Address, Error, ErrorCode, Job, Result};

/// Explains the core's state. A running core is halted for a moment, if the policy allows that.
pub fn diagnose(handle: &SessionHandle, job: &Job) -> Result<Diagnosis> {
    let directly = |board: &dyn Simulator| {
        let programs = programs(handle, job)?;
        board.view(|view| fault::diagnose(&mut Simulated(view), &programs, handle.chip()))
    };
    either_way(handle, || handle.run(job, Session::diagnose), directly)
}

/// A register of the core that can be read while it runs.
pub fn word(handle: &SessionHandle, address: u32, job: &Job) -> Result<Option<u32>> {
    let through_probe = || handle.run_as_is(job, move |session| unless_unreadable(session.target().read_u32(address)));
    either_way(handle, through_probe, |board| Ok(board.view(|view| view.word(address))))
}

/// The exception that the core is handling. This does not halt it.
pub fn active_exception(handle: &SessionHandle, job: &Job) -> Result<Exception> {
    Ok(Exception::from_xpsr(word(handle, ICSR, job)?.unwrap_or(0)))
}

/// Whether a running core seems to have given up. This does not halt it.
pub fn is_suspicious(handle: &SessionHandle, exception: Exception, job: &Job) -> Result<bool> {
    let Some(pc) = word(handle, DWT_PCSR, job)? else { return Ok(exception.is_fault()) };
    Ok(exception.is_fault() || fault::may_be_dead_end(&programs(handle, job)?, pc, exception))
}

fn either_way<T>(
    handle: &SessionHandle,
    through_probe: impl FnOnce() -> Result<T>,
    directly: impl Fn(&dyn Simulator) -> Result<T>,
) -> Result<T> {
    let unreachable_board = || handle.simulator().map(Arc::as_ref).filter(|_| simulator::debug_port_is_off(handle));
    match unreachable_board() {
        Some(board) => directly(board),
        None => through_probe().or_else(|error| unreachable_board().map_or(Err(error), directly)),
    }
}

/// A simulated core at one instant, as analysis reads it.
pub struct Simulated<'a>(pub &'a mut dyn View);

impl Target for Simulated<'_> {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        let unreadable = || Error::new(ErrorCode::MemoryUnreadable, format!("cannot read {}", Address(address)));
        let skipped = address as usize % 4;
        let words = (0..(skipped + buffer.len()).div_ceil(4) as u32)
            .map(|index| self.0.word((address & !3).wrapping_add(4 * index)).map(u32::to_le_bytes));
        let words = words.collect::<Option<Vec<_>>>().ok_or_else(unreadable)?;
        buffer.copy_from_slice(&words.as_flattened()[skipped..][..buffer.len()]);
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        // These are DCRSR's selectors. Number 20 packs four registers, a byte each.
        Ok(match register {
            CoreRegister::R(number) => self.0.register(number.into()),
            CoreRegister::Xpsr => self.0.register(16),
            CoreRegister::Msp => self.0.register(17),
            CoreRegister::Psp => self.0.register(18),
            CoreRegister::Primask => self.0.register(20) & 0xFF,
            CoreRegister::Basepri => self.0.register(20) >> 8 & 0xFF,
            CoreRegister::Control => self.0.register(20) >> 24,
            CoreRegister::Of(state, banked) if self.read_u32(DAUTHSTATUS)? & SECURE_DEBUG == SECURE_DEBUG => {
                let (selector, byte) = banked.place(state);
                self.0.register(selector) >> (8 * byte.unwrap_or(0))
            }
            _ => return Err(Error::new(ErrorCode::RegisterUnavailable, format!("{register} cannot be read"))),
        })
    }

    fn was_reset_by_debugger(&self) -> bool {
        true
    }
}
