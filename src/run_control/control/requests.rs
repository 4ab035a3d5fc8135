//! Halting, resuming, stepping and resetting when a caller asks.

use super::Control;
use crate::run_control::step::{StepMode, Stepping};
use crate::run_control::{Reason, State, Stop};
use base::{Error, ErrorCode, Result};

impl Control<'_> {
    pub fn halt(&mut self) -> Result<()> {
        if self.is_halted() || self.halts_on_start(true) {
            return Ok(());
        }
        self.target.policy.check_halt("halting the core")?;
        self.run.abandon_step();
        self.halt_core()?;
        if self.is_halted() { Ok(()) } else { self.stop(Stop::new(Reason::Request)) }
    }

    pub fn resume(&mut self) -> Result<()> {
        if self.halts_on_start(false) || !self.is_halted() {
            return Ok(());
        }
        self.prepare_to_run()?;
        self.go()
    }

    /// Starts a step. Its end is published like any other stop.
    pub fn step(&mut self, mode: StepMode) -> Result<()> {
        self.target.policy.check_halt("stepping")?;
        self.check_started()?;
        if !self.is_halted() {
            return Err(Error::new(ErrorCode::TargetRunning, "the core is running"));
        }
        tracing::info!(?mode, "stepping");
        if mode == StepMode::Into && *self.target.hidden_inline_frames > 0 {
            // Entering an inlined call moves nothing.
            *self.target.hidden_inline_frames -= 1;
            return self.stop(Stop::new(Reason::Step));
        }
        let spare = self.breakpoints.spare_comparators(&self.target);
        let step = Stepping::new(&mut self.target, spare, mode)?;
        self.begin(step)
    }

    /// Resumes, to stop at `place` at the latest.
    pub fn run_to(&mut self, place: &str) -> Result<()> {
        self.target.policy.check_halt("running to a place")?;
        let resolved = self.target.programs.resolve_breakpoint(place)?;
        let targets: Vec<_> = resolved.locations.iter().map(|at| at.address.0).zip(resolved.inline_depths).collect();
        let spare = self.breakpoints.spare_comparators(&self.target).max(1);
        if targets.len() > spare {
            return Err(Error::new(
                ErrorCode::NoComparator,
                format!("`{place}` has {} copies, and {spare} comparators are free", targets.len()),
            ));
        }
        self.check_started()?;
        self.halt()?;
        let origin = self.target.pc()?;
        self.begin(Stepping::running_to(origin, targets))
    }

    /// Has a simulated board `go_back` in time, which leaves its core halted, and publishes `stop` there.
    pub fn rewind(&mut self, go_back: impl FnOnce(), mark: &str, hidden_frames: usize, stop: Stop) -> Result<()> {
        self.target.policy.check_halt("going backwards")?;
        self.consoles.drain(&mut self.target.core)?;
        self.breakpoints.disarm(&mut self.target)?;
        self.target.core.flush()?;
        go_back();
        self.consoles.log.mark(mark);
        self.target.core.halt()?;
        *self.target.hidden_inline_frames = hidden_frames;
        self.stop(stop)
    }

    fn check_started(&self) -> Result<()> {
        if self.run.shown() == State::NotStarted {
            let message = format!("the {} has not been started", self.target.chip.core().name);
            return Err(Error::new(ErrorCode::TargetRunning, message)
                .hint("The other core's firmware starts it. Set a breakpoint here, and run that core."));
        }
        Ok(())
    }

    /// What must hold, and be done, before a reset.
    pub fn prepare_to_reset(&mut self, halt: bool) -> Result<()> {
        self.target.policy.check_halt("resetting the chip")?;
        if !halt {
            self.may_start.clone()?;
        }
        self.consoles.drain(&mut self.target.core)
    }

    /// Resets the chip and halts it at its reset vector. `why` marks the place in the console.
    pub fn restart(&mut self, why: &str) -> Result<()> {
        self.target.core.reset_and_halt()?;
        self.after_caught_reset(why)
    }

    /// Halts a running core without publishing a stop. If this returns true, [`Control::unpause`] must follow.
    pub fn pause(&mut self) -> Result<bool> {
        if self.is_halted() || self.run.is_paused() {
            return Ok(false);
        }
        self.target.policy.check_halt("halting the core to read its registers")?;
        self.check_started()?;
        self.halt_core()?;
        if self.is_halted() {
            return Ok(false);
        }
        self.run.pause();
        Ok(true)
    }

    pub fn unpause(&mut self) -> Result<()> {
        if !self.run.unpause() {
            return Ok(());
        }
        // A breakpoint that the core merely stands before has not been dealt with, and must still be hit.
        let is_passing = self.target.core.cause()?.breakpoint || self.run.is_single_stepping();
        if is_passing { self.pass_halt() } else { self.target.core.resume() }
    }
}
