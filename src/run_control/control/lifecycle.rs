//! What a session does around attaching, flashing and leaving, and between calls.

use super::Control;
use crate::run_control::{Reason, State, Stop, halts};
use base::Result;

impl Control<'_> {
    /// Arms the breakpoints in a core that has just been attached to, and publishes its state.
    pub fn catch_up(&mut self) -> Result<()> {
        self.run.diagnosis = None;
        self.arm()?;
        if self.is_found_unstarted()? {
            return Ok(());
        }
        if !self.target.core.is_halted() {
            self.run.found_running();
            return self.update().map(drop);
        }
        if !self.target.policy.may_halt() || self.run.stop().is_none() {
            let reason = if self.target.has_caught_fault()? { Reason::Fault } else { Reason::Request };
            return self.stop(Stop::new(reason).noting("The core was already halted."));
        }
        Ok(())
    }

    /// Takes the last output and every trap out of the chip, and halts it at its reset vector.
    pub fn prepare_for_flashing(&mut self) -> Result<()> {
        self.consoles.drain_without_search(&mut self.target.core)?;
        self.run.abandon_step();
        self.breakpoints.disarm(&mut self.target)?;
        self.target.core.reset_and_halt()?;
        self.halted_by_reset(Stop::new(Reason::Reset));
        Ok(())
    }

    /// Takes the last output and every trap out of the chip. Each part is tried even if another fails.
    pub fn prepare_to_detach(&mut self, halt: bool) -> Result<()> {
        self.run.abandon_step();
        let drained = self.consoles.if_wanted(&mut self.target.core, |reader, link| reader.detach(link));
        let disarmed = self.breakpoints.disarm(&mut self.target);
        let halted = if halt && self.run.shown() != State::NotStarted { self.target.core.halt() } else { Ok(()) };
        drained.and(disarmed).and(halted)
    }

    pub(super) fn ready_for_first_instruction(&mut self, why: &str) -> Result<()> {
        self.run.abandon_step();
        *self.target.hidden_inline_frames = 0;
        self.target.core.ignore_resets();
        self.target.core.note_reset(true);
        self.breakpoints.after_reset(&mut self.target)?;
        self.consoles.if_wanted(&mut self.target.core, |reader, link| reader.before_release(link, why))?;
        self.start_ram_image()
    }

    /// Makes ready for a run from the reset vector, where the core is halted.
    pub fn after_caught_reset(&mut self, why: &str) -> Result<()> {
        self.ready_for_first_instruction(why)?;
        let pc = self.target.pc()?;
        let reloaded = self.ram_image.map(|_| "The RAM image has been loaded afresh.".into());
        self.halted_by_reset(Stop {
            location: Some(self.target.programs.location(pc)),
            note: reloaded.or_else(|| halts::boot_problem(self.target.chip, pc)),
            ..Stop::new(Reason::Reset)
        });
        Ok(())
    }

    /// Looks at the core and its consoles. True means that something happened, and more may follow at once.
    pub fn poll(&mut self) -> Result<bool> {
        let (was_halted, core) = (self.is_halted(), &mut self.target.core);
        core.clear_cache();
        if self.run.is_stepping() && !core.is_halted() {
            core.observe_until_halted()?;
        }
        if was_halted || !core.is_halted() {
            core.observe()?;
        }
        Ok(self.update()?
            || !self.is_halted()
                && self.run.shown() != State::NotStarted
                && self.consoles.if_wanted(&mut self.target.core, |reader, link| reader.poll(link))?)
    }

    /// Brings the published state up to date before a call.
    pub fn refresh(&mut self) -> Result<()> {
        self.target.core.clear_cache();
        self.target.core.observe()?;
        self.update().map(drop)
    }
}
