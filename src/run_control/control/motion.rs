//! Moving the core, and acting on each halt and reset that is seen.

use super::Control;
use crate::chip::cortex_m::CoreRegister;
use crate::cortex_m::Purpose;
use crate::run_control::halts::{self, Halt};
use crate::run_control::state::RunState;
use crate::run_control::step::Stepping;
use crate::run_control::{News, Reason, Reset, State, Stop};
use base::Result;

impl Control<'_> {
    fn explain_halt(&mut self, just_stepped: bool) -> Result<Halt> {
        halts::explain(&mut self.target, self.breakpoints, self.consoles, self.run, just_stepped)
    }

    /// Halts, and publishes a stop only if the core had a reason of its own at that very moment.
    pub(super) fn halt_core(&mut self) -> Result<()> {
        if !self.target.core.is_halted() {
            self.target.core.halt()?;
        }
        match self.explain_halt(false)? {
            Halt::Stop(stop) => self.stop(*stop),
            _ => Ok(()),
        }
    }

    /// What every way of leaving a stop has in common.
    pub(super) fn prepare_to_run(&mut self) -> Result<()> {
        self.target.policy.check_halt("resuming the core")?;
        self.may_start.clone()?;
        let stopped_at_bkpt = self
            .run
            .stop()
            .is_some_and(|stop| stop.reason == Reason::BreakpointHit && stop.breakpoint_number.is_none());
        let pc = self.target.pc()?;
        if stopped_at_bkpt && self.target.is_firmware_bkpt(pc)? {
            let permit = self.target.guard.permit_registers(Purpose::Upkeep)?;
            self.target.core.set_register(permit, CoreRegister::PC, pc.wrapping_add(2))?;
        }
        self.breakpoints.before_run(&mut self.target)?;
        *self.target.hidden_inline_frames = 0;
        self.run.enter(RunState::Running(State::Running), Some(News::Resumed));
        Ok(())
    }

    /// Lets a halted core run, first getting it past a breakpoint that it stands on.
    pub(super) fn go(&mut self) -> Result<()> {
        let pc = self.target.pc()?;
        if self.breakpoints.is_trapped(&self.target, &self.run.step_traps(), pc) {
            self.step_instruction()?;
            let cause = self.target.core.cause()?;
            if cause.watchpoint || cause.vector_catch || cause.breakpoint {
                // The next poll finds it halted, and why.
                return Ok(());
            }
        }
        self.arm()?;
        self.target.core.resume()
    }

    /// Runs one instruction, whether or not a breakpoint is on it.
    fn step_instruction(&mut self) -> Result<()> {
        let pc = self.target.pc()?;
        self.breakpoints.arm_except(&mut self.target, &self.run.step_traps(), Some(pc))?;
        self.target.core.step()?;
        self.arm()
    }

    pub(super) fn begin(&mut self, step: Stepping) -> Result<()> {
        const PROMPT_HALTS: usize = 16;
        self.prepare_to_run()?;
        // Leaving a BKPT instruction has moved the core on already.
        if self.target.pc()? != step.origin && step.is_single_stepping() {
            return self.stop(Stop::new(Reason::Step));
        }
        self.move_on(step)?;
        // Most steps are over by now, and need not wait for the next poll.
        for _ in 0..PROMPT_HALTS {
            if !self.run.is_stepping() || !self.target.core.is_halted() || !self.update()? {
                break;
            }
        }
        Ok(())
    }

    /// Makes the next motion of `step`.
    fn move_on(&mut self, mut step: Stepping) -> Result<()> {
        let is_single = step.is_single_stepping();
        if is_single {
            step.single_steps += 1;
        } else if let Some(number) = self.breakpoints.displaced(&self.target, &step.traps()) {
            step.note = Some(format!("Every comparator was in use, so breakpoint {number} was off during this step."));
        }
        self.run.enter(RunState::Stepping(self.run.shown(), Box::new(step)), None);
        if is_single { self.step_instruction() } else { self.go() }
    }

    /// Carries on, with the step if there is one, from a halt that gave no reason to stop.
    pub(super) fn pass_halt(&mut self) -> Result<()> {
        let Some(mut step) = self.run.stepping().cloned() else { return self.go() };
        let spare = self.breakpoints.spare_comparators(&self.target);
        match step.advance(&mut self.target, spare) {
            Ok(None) => self.move_on(step),
            Ok(Some(stop)) => self.stop(stop),
            Err(error) => self.stop(Stop::new(Reason::Step).noting(format!("The step could not go on: {error}"))),
        }
    }

    /// Acts on the state that was last read. True if that was a halt which we have dealt with.
    pub(super) fn update(&mut self) -> Result<bool> {
        if self.run.shown() == State::NotStarted {
            return self.follow_start();
        }
        if let Some(notice) = self.target.core.take_notice() {
            self.consoles.log.warn(&notice);
        }
        if self.target.core.take_reset() {
            self.after_unexpected_reset()?;
            if self.is_found_unstarted()? {
                return Ok(false);
            }
        }
        if self.target.core.has_run() {
            self.run.is_in_standby = None;
        } else if self.target.core.is_sleeping() && self.run.is_in_standby.is_none() {
            self.run.is_in_standby = Some(halts::is_in_standby(&mut self.target)?);
        }
        let (may_halt, had_stop, core) =
            (self.target.policy.may_halt(), self.run.stop().is_some(), &mut self.target.core);
        if core.is_halted() {
            return if had_stop { Ok(false) } else { self.on_halt() };
        }
        let shown = match (core.is_locked_up(), core.is_sleeping()) {
            (true, _) => State::LockedUp,
            (_, true) => State::Sleeping,
            _ => State::Running,
        };
        if shown == State::LockedUp && may_halt {
            core.halt()?;
            return self.stop_as(State::LockedUp, Stop::new(Reason::Fault)).map(|()| true);
        }
        // With no vector catch, a fault shows only as the handler that the core stays in.
        let faulted = shown == State::LockedUp || !may_halt && self.target.is_handling_fault()?;
        if faulted && !had_stop {
            self.consoles.drain(&mut self.target.core)?;
        }
        if shown != self.run.shown() || faulted != had_stop {
            let next = match self.run.stepping() {
                Some(step) => RunState::Stepping(shown, Box::new(step.clone())),
                None if faulted => RunState::Faulted(shown, Stop::new(Reason::Fault)),
                None => RunState::Running(shown),
            };
            let news = if faulted { News::Stopped } else { News::Resumed };
            self.run.enter(next, (faulted != had_stop).then_some(news));
        }
        Ok(false)
    }

    pub(super) fn after_unexpected_reset(&mut self) -> Result<()> {
        let (chip, core) = (self.target.chip, &mut self.target.core);
        let flags = chip.reset_flags(&mut |address| core.read_word(address))?.unwrap_or_default();
        core.set_debug_bits()?;
        let (repeated, is_held) = (core.is_still_resetting(), core.is_still_resetting() && !core.has_run());
        let from_standby = self.run.is_in_standby.take() == Some(true) || halts::has_standby_flag(&mut self.target)?;
        // A watchdog that ends Standby is a wake-up timer, so its flag is ignored like those left before a reset of ours.
        self.target.core.note_reset(from_standby);
        let ends_ram_image = self.ram_image.is_some();
        let reset = Reset { requested: false, flags, repeated, is_held, from_standby, ends_ram_image };
        self.consoles.after_unexpected_reset(&reset.to_string(), reset.repeated);
        *self.target.hidden_inline_frames = 0;
        self.run.enter(RunState::Running(State::Running), Some(News::Reset(reset)));
        self.breakpoints.after_reset(&mut self.target)
    }

    /// Deals with a halt that nobody has asked for yet.
    fn on_halt(&mut self) -> Result<bool> {
        let just_stepped = self.run.is_single_stepping();
        match self.explain_halt(just_stepped)? {
            Halt::Stop(stop) => self.stop(*stop)?,
            Halt::Waiting => return Ok(false),
            Halt::Unexplained if !just_stepped => {
                self.stop(Stop::new(Reason::Request).noting("Something other than this session halted the core."))?;
            }
            Halt::Passing | Halt::Unexplained => self.pass_halt()?,
        }
        Ok(true)
    }
}
