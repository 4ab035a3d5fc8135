//! Resetting the chip, and catching the core before its first instruction with DEMCR's vector catch (C1.6.5).

use std::time::{Duration, Instant};

use probe_rs::CoreType;

use super::Core;
use crate::chip::cortex_m::scs::{AIRCR, DEMCR, DFSR, DHCSR, SYSTEM_RESET, demcr, dfsr};
use crate::probe::Op;
use base::{Address, Error, ErrorCode, Result};

impl Core<'_> {
    /// Resets the chip and leaves the core halted at its reset vector. Later resets halt it too, until
    /// [`Core::ignore_resets`].
    pub fn reset_and_halt(&mut self) -> Result<()> {
        tracing::info!(own_sequence = self.state.route.sequence.is_some(), "resetting the chip");
        self.catch_next_reset()?;
        let (sequence, kind) = (self.state.route.sequence.clone(), self.state.route.kind);
        // The reset may cut off the answer to its own request. Whether it happened is checked below.
        let _ = match &sequence {
            None => self.port.write_word(AIRCR, SYSTEM_RESET),
            Some(sequence) => self.port.with_memory(|memory| {
                sequence.reset_catch_set(memory, kind, None)?;
                sequence.reset_system(memory, kind, None)
            }),
        };
        if !self.await_caught_reset(Duration::from_secs(2))? {
            tracing::info!(dhcsr = %Address(self.state.dhcsr), "the reset was not caught");
            return Err(Error::new(ErrorCode::VerifyFailed, "the chip did not come back halted from its reset")
                .hint("Check that nothing holds NRST low, or connect with under_reset: true."));
        }
        if let Some(sequence) = sequence {
            // Before the halt has been seen, this would let a slow reset run on into the firmware.
            self.port.with_memory(|memory| sequence.reset_catch_clear(memory, kind, None))?;
            self.state.registers.clear();
        }
        self.keep_bus_awake()?;
        self.set_debug_bits()
    }

    pub fn ignore_resets(&mut self) {
        self.state.deferred.push(Op::Write(DEMCR, self.catching()));
    }

    /// What DEMCR holds while we are attached.
    fn catching(&self) -> u32 {
        let is_v8 = self.state.route.kind == CoreType::Armv8m;
        demcr::TRCENA | demcr::CATCH_FAULTS | if is_v8 { demcr::CATCH_SECURE_FAULT } else { 0 }
    }

    pub fn catch_next_reset(&mut self) -> Result<()> {
        self.forget();
        self.state.dhcsr = 0;
        // Reading DHCSR clears its record of an earlier reset.
        let ops = [Op::Write(DFSR, dfsr::ALL), Op::Write(DEMCR, self.catching() | demcr::CATCH_RESET), Op::Read(DHCSR)];
        self.control(&ops).map(drop)
    }

    pub fn await_caught_reset(&mut self, patience: Duration) -> Result<bool> {
        let (started, mut was_reset) = (Instant::now(), false);
        loop {
            let overdue = started.elapsed() > patience;
            self.port.forgive();
            match self.observe() {
                Err(error) if overdue || error.code == ErrorCode::ProbeLost => return Err(error),
                Err(_) => {}
                Ok(()) => {
                    // The flag stays set for as long as the reset lasts.
                    let in_reset = self.take_reset();
                    was_reset |= in_reset;
                    if !in_reset && self.is_halted() && (was_reset || self.cause()?.vector_catch) {
                        return Ok(true);
                    }
                    self.forget();
                    if overdue {
                        return Ok(false);
                    }
                }
            }
            std::thread::sleep(started.elapsed() / 4);
        }
    }
}
