//! Halting, resuming, stepping and resetting, and acting on each halt.

use super::breakpoints::{Access, Breakpoints, Comparators, Listed, Request};
use super::halts::{self, Halt};
use super::state::RunState;
use super::step::{StepMode, Stepping};
use super::{Debuggee, News, Reason, Reset, Run, State, Stop};
use crate::analysis::fault::{self, Cause, Diagnosis};
use crate::chip::cortex_m::CoreRegister;
use crate::console::Consoles;
use crate::cortex_m::{Permit, Purpose};
use crate::firmware::SourceLine;
use crate::probe::outcome_unknown;
use base::{Error, ErrorCode, Result};

/// The parts of a session that run control borrows.
pub struct Control<'a> {
    pub target: Debuggee<'a>,
    pub run: &'a mut Run,
    pub breakpoints: &'a mut Breakpoints,
    pub consoles: &'a mut Consoles,
    /// An error if the firmware must not be started, as when flash holds a partial image.
    pub may_start: Result<()>,
    /// Whether another process may be following the console, and so needs each crash explained there.
    pub may_be_followed: bool,
}

/// What callers ask for.
impl Control<'_> {
    /// Whether the core has stopped and stays so. A halt that we will resume by ourselves does not count.
    pub fn is_halted(&self) -> bool {
        self.target.core.is_halted() && self.run.stop().is_some()
    }

    pub fn halt(&mut self) -> Result<()> {
        if self.is_halted() {
            return Ok(());
        }
        self.target.policy.check_halt("halting the core")?;
        self.run.abandon_step();
        self.halt_core()?;
        if self.is_halted() { Ok(()) } else { self.stop(Stop::new(Reason::Request)) }
    }

    pub fn resume(&mut self) -> Result<()> {
        if !self.is_halted() {
            return Ok(());
        }
        self.prepare_to_run()?;
        self.go()
    }

    /// Starts a step. Its end is published like any other stop.
    pub fn step(&mut self, mode: StepMode) -> Result<()> {
        self.target.policy.check_halt("stepping")?;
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
        self.halt()?;
        let origin = self.target.pc()?;
        self.begin(Stepping::running_to(origin, targets))
    }

    pub fn reset(&mut self, halt: bool) -> Result<()> {
        self.target.policy.check_halt("resetting the chip")?;
        if !halt {
            self.may_start.clone()?;
        }
        self.consoles.drain(&mut self.target.core)?;
        self.restart("reset")?;
        if halt { Ok(()) } else { self.resume() }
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

    /// Diagnoses the core as it is, halted or not. A fault is diagnosed once for each stop.
    pub fn diagnose(&mut self) -> Result<Diagnosis> {
        if let Some(known) = &self.run.diagnosis {
            return Ok(known.clone());
        }
        let (programs, chip) = (self.target.programs, self.target.chip);
        let mut diagnosis = fault::diagnose(&mut self.target, programs, chip)?;
        // A panic that ends in a loop has no stop at which the console would have been drained.
        if diagnosis.cause == Some(Cause::Panic) {
            self.consoles.drain(&mut self.target.core)?;
        }
        if let Some(panic) = self.consoles.log.logged_panic() {
            let source =
                panic.file.zip(panic.line).map(|(file, line)| SourceLine { file: file.into(), line: line as u32 });
            diagnosis.take_panic_from_log(&panic.message, source, programs);
        }
        tracing::info!("diagnosed: {}", diagnosis.summary);
        // What a failing link could not read is shown as unknown, and must be read again next time.
        let is_whole = self.is_halted() && !self.target.core.is_link_broken();
        if is_whole && self.run.stop().is_some_and(|stop| stop.reason == Reason::Fault) {
            self.run.diagnosis = Some(diagnosis.clone());
        }
        Ok(diagnosis)
    }

    /// Writes a caller's bytes, and keeps any breakpoint among them armed.
    pub fn write(&mut self, permit: Permit, bytes: &[u8]) -> Result<()> {
        self.run.diagnosis = None;
        let range = permit.range();
        self.target.patches.lift(&mut self.target.core, self.target.guard, range)?;
        self.target.core.write(permit, bytes).map_err(outcome_unknown)?;
        self.arm()
    }

    /// Writes a register of the halted core for a caller. Returns what it reads back as.
    pub fn write_register(&mut self, register: CoreRegister, value: u32) -> Result<u32> {
        let permit = self.target.guard.permit_registers(Purpose::Request)?;
        self.run.diagnosis = None;
        self.target.core.set_register(permit, register, value).map_err(outcome_unknown)?;
        let now = self.target.core.register(register).map_err(outcome_unknown)?;
        if register == CoreRegister::PC {
            *self.target.hidden_inline_frames = 0;
            self.run.amend_stop(|stop| stop.location = Some(self.target.programs.location(now)));
        }
        Ok(now)
    }

    pub fn set_breakpoint(&mut self, request: Request) -> Result<Listed> {
        self.breakpoints.set(&mut self.target, &self.run.step_traps(), request)
    }

    pub fn change_breakpoint(&mut self, number: u32, change: impl FnOnce(&mut Request)) -> Result<Listed> {
        self.breakpoints.change(&mut self.target, &self.run.step_traps(), number, change)
    }

    pub fn clear_breakpoints(&mut self, number: Option<u32>) -> Result<Vec<u32>> {
        self.breakpoints.clear(&mut self.target, &self.run.step_traps(), number)
    }

    /// See [`Breakpoints::set_tripwire`].
    pub fn set_tripwire(&mut self, address: u32, watch: Option<Access>) -> Result<()> {
        self.breakpoints.set_tripwire(&mut self.target, &self.run.step_traps(), address, watch)
    }

    /// Takes the tripwire out, and says whether it had been hit.
    pub fn clear_tripwire(&mut self) -> Result<bool> {
        let was_hit = !self.breakpoints.remove_tripwire();
        self.arm().map(|()| was_hit)
    }

    pub fn list_breakpoints(&self) -> (Vec<Listed>, Comparators) {
        self.breakpoints.list(&self.target)
    }
}

/// What a session does around attaching, flashing and leaving, and between calls.
impl Control<'_> {
    /// Arms the breakpoints in a core that has just been attached to, and publishes its state.
    pub fn catch_up(&mut self) -> Result<()> {
        self.run.diagnosis = None;
        self.arm()?;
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
        self.consoles.drain(&mut self.target.core)?;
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
        let halted = if halt { self.target.core.halt() } else { Ok(()) };
        drained.and(disarmed).and(halted)
    }

    /// Makes ready for a run from the reset vector, where the core is halted.
    pub fn after_caught_reset(&mut self, why: &str) -> Result<()> {
        self.run.abandon_step();
        *self.target.hidden_inline_frames = 0;
        self.target.core.ignore_resets();
        self.target.core.note_reset(true);
        self.breakpoints.after_reset(&mut self.target)?;
        self.consoles.if_wanted(&mut self.target.core, |reader, link| reader.before_release(link, why))?;
        let pc = self.target.pc()?;
        self.halted_by_reset(Stop {
            location: Some(self.target.programs.location(pc)),
            note: halts::boot_problem(self.target.chip, pc),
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
            || !self.is_halted() && self.consoles.if_wanted(&mut self.target.core, |reader, link| reader.poll(link))?)
    }

    /// Brings the published state up to date before a call.
    pub fn refresh(&mut self) -> Result<()> {
        self.target.core.clear_cache();
        self.target.core.observe()?;
        self.update().map(drop)
    }
}

/// Moving the core, and acting on where it halts.
impl Control<'_> {
    fn arm(&mut self) -> Result<()> {
        self.breakpoints.arm(&mut self.target, &self.run.step_traps())
    }

    fn explain_halt(&mut self, just_stepped: bool) -> Result<Halt> {
        halts::explain(&mut self.target, self.breakpoints, self.consoles, self.run, just_stepped)
    }

    /// Halts, and publishes a stop only if the core had a reason of its own at that very moment.
    fn halt_core(&mut self) -> Result<()> {
        if !self.target.core.is_halted() {
            self.target.core.halt()?;
        }
        match self.explain_halt(false)? {
            Halt::Stop(stop) => self.stop(*stop),
            _ => Ok(()),
        }
    }

    /// What every way of leaving a stop has in common.
    fn prepare_to_run(&mut self) -> Result<()> {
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
    fn go(&mut self) -> Result<()> {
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

    fn begin(&mut self, step: Stepping) -> Result<()> {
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
    fn pass_halt(&mut self) -> Result<()> {
        let Some(mut step) = self.run.stepping().cloned() else { return self.go() };
        let spare = self.breakpoints.spare_comparators(&self.target);
        match step.advance(&mut self.target, spare) {
            Ok(None) => self.move_on(step),
            Ok(Some(stop)) => self.stop(stop),
            Err(error) => self.stop(Stop::new(Reason::Step).noting(format!("The step could not go on: {error}"))),
        }
    }

    /// Acts on the state that was last read. True if that was a halt which we have dealt with.
    fn update(&mut self) -> Result<bool> {
        if self.target.core.take_reset() {
            self.after_unexpected_reset()?;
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

    fn after_unexpected_reset(&mut self) -> Result<()> {
        let (chip, core) = (self.target.chip, &mut self.target.core);
        let flags = chip.reset_flags(&mut |address| core.read_word(address))?.unwrap_or_default();
        core.set_debug_bits()?;
        let (repeated, is_held) = (core.is_still_resetting(), core.is_still_resetting() && !core.has_run());
        let from_standby = self.run.is_in_standby.take() == Some(true) || halts::has_standby_flag(&mut self.target)?;
        // A watchdog that ends Standby is a wake-up timer, so its flag is ignored like those left before a reset of ours.
        self.target.core.note_reset(from_standby);
        let reset = Reset { requested: false, flags, repeated, is_held, from_standby };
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

    fn halted_by_reset(&mut self, stop: Stop) {
        let reset = Reset { requested: true, ..Reset::default() };
        self.run.enter(RunState::Halted(State::Halted, stop), Some(News::Reset(reset)));
    }

    fn stop(&mut self, stop: Stop) -> Result<()> {
        self.stop_as(State::Halted, stop)
    }

    fn stop_as(&mut self, shown: State, mut stop: Stop) -> Result<()> {
        stop.note = stop.note.or_else(|| self.run.stepping()?.note.clone());
        self.run.abandon_step();
        self.arm()?;
        // Whoever waits for output must have it all before hearing of the stop.
        self.consoles.drain(&mut self.target.core)?;
        let (pc, is_fault) = (self.target.pc()?, stop.reason == Reason::Fault);
        stop.location =
            self.target.programs.frame_locations(pc, false).into_iter().nth(*self.target.hidden_inline_frames);
        self.run.enter(RunState::Halted(shown, stop), Some(News::Stopped));
        if is_fault
            && self.may_be_followed
            && let Ok(diagnosis) = self.diagnose()
        {
            self.consoles.log.tell_followers_of_crash(&diagnosis.to_string());
        }
        Ok(())
    }
}
