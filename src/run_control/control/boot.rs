//! A chip's second core, which another core resets and which may then wait for that core's firmware to start it.

use std::time::Duration;

use super::Control;
use crate::run_control::state::RunState;
use crate::run_control::{News, Reset, State};
use base::Result;

impl Control<'_> {
    /// Before another core resets the chip: takes the last output and every trap out, and catches that reset.
    pub fn expect_reset(&mut self) -> Result<()> {
        self.consoles.drain_without_search(&mut self.target.core)?;
        self.run.abandon_step();
        self.breakpoints.disarm(&mut self.target)?;
        self.await_start(true)
    }

    /// After another core has reset the chip: halts at the reset vector, now or once this core is started.
    pub fn meet_reset(&mut self, why: &str) -> Result<()> {
        // The first look takes the flag that the reset has left.
        let core = &mut self.target.core;
        if core.await_caught_reset(Duration::ZERO)? || core.await_caught_reset(Duration::ZERO)? {
            core.set_debug_bits()?;
            return self.after_caught_reset(why);
        }
        self.await_start(true)
    }

    fn await_start(&mut self, halts: bool) -> Result<()> {
        if self.target.policy.may_halt() {
            self.target.core.catch_next_reset()?;
        }
        let reset = Reset { requested: true, ..Reset::default() };
        self.run.enter(RunState::NotStarted { halts }, halts.then_some(News::Reset(reset)));
        Ok(())
    }

    /// Whether this is a second core that is still held in reset, which is then awaited.
    pub(super) fn is_found_unstarted(&mut self) -> Result<bool> {
        let core = &mut self.target.core;
        if self.target.chip.core_index() == 0 || core.is_halted() {
            return Ok(false);
        }
        core.observe()?;
        if !core.is_still_resetting() || core.has_run() {
            return Ok(false);
        }
        self.await_start(false).map(|()| true)
    }

    /// Notes what a core that has not been started is to do once it is. False for any other core.
    pub(super) fn halts_on_start(&mut self, halts: bool) -> bool {
        let is_unstarted = self.run.shown() == State::NotStarted;
        if is_unstarted {
            self.run.enter(RunState::NotStarted { halts }, None);
        }
        is_unstarted
    }

    /// Looks whether the core has been started. True if it has.
    pub(super) fn follow_start(&mut self) -> Result<bool> {
        let core = &mut self.target.core;
        core.take_reset();
        if !core.is_halted() {
            // Where the policy forbids halting, its start was not caught.
            let has_run = core.has_run();
            if has_run {
                self.consoles.reader.after_reset("started");
                self.run.found_running();
            }
            return Ok(has_run);
        }
        core.set_debug_bits()?;
        if self.run.halts_on_start() || self.may_start.is_err() {
            return self.after_caught_reset("started").map(|()| true);
        }
        self.ready_for_first_instruction("started")?;
        self.run.enter(RunState::Running(State::Running), Some(News::Resumed));
        self.go().map(|()| true)
    }
}
