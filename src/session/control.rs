//! Halting, resuming and resetting, and deciding what each halt means.

use std::sync::atomic::Ordering;

use super::session::Session;
use super::status::{Reason, State, Stop};
use crate::chip::cortex_m::CoreRegister;
use crate::console::Semihosted;
use base::Result;

/// The exception numbers of HardFault, MemManage, BusFault, UsageFault and SecureFault.
pub(crate) const FAULTS: std::ops::RangeInclusive<u32> = 3..=7;
const BKPT_OPCODE: u8 = 0xBE;

impl Session {
    pub fn halt(&mut self) -> Result<()> {
        self.core()?;
        if self.is_halted() {
            return Ok(());
        }
        self.settings.policy.check_halt("halting the core")?;
        self.stepping = None;
        self.halt_core()?;
        if self.is_halted() { Ok(()) } else { self.stop(Stop::new(Reason::Request)) }
    }

    /// Halts, and publishes a stop only if the core had a reason of its own at that very moment.
    fn halt_core(&mut self) -> Result<()> {
        let core = self.core()?;
        if !core.is_halted() {
            core.halt()?;
        }
        match self.explain_halt(false)? {
            Halt::Stop(stop) => self.stop(*stop),
            _ => Ok(()),
        }
    }

    pub fn resume(&mut self) -> Result<()> {
        self.core()?;
        if !self.is_halted() {
            return Ok(());
        }
        self.prepare_to_run()?;
        self.go()
    }

    /// Whether the core stands at a stop that nobody has been told of. Running on would hide it.
    pub fn take_unseen_stop(&mut self) -> bool {
        let is_news = self.status().stop.is_some_and(|stop| stop.reason != Reason::Reset);
        let is_unseen = self.published.is_stop_unseen.swap(false, Ordering::Relaxed) && is_news && self.is_halted();
        if is_unseen {
            let note = "It had already stopped here, and was not resumed. Call again to run on.";
            self.publish(|status| status.stop.iter_mut().for_each(|stop| _ = stop.note.get_or_insert(note.into())));
        }
        is_unseen
    }

    /// Whether the core is in a fault's handler. That needs no halt, and shows a crash from before we attached.
    pub fn is_handling_fault(&mut self) -> Result<bool> {
        Ok(FAULTS.contains(&self.core()?.active_exception()?))
    }

    /// What every way of leaving a stop has in common.
    pub(crate) fn prepare_to_run(&mut self) -> Result<()> {
        self.settings.policy.check_halt("resuming the core")?;
        self.check_whole_image()?;
        let stopped_at_bkpt = self
            .status()
            .stop
            .is_some_and(|stop| stop.reason == Reason::BreakpointHit && stop.breakpoint_number.is_none());
        let pc = self.pc()?;
        if stopped_at_bkpt && self.is_firmware_bkpt(pc)? {
            self.core()?.set_register(CoreRegister::PC, pc.wrapping_add(2))?;
        }
        self.breakpoints_before_run()?;
        self.hidden_inline_frames = 0;
        self.publish(|status| (status.state, status.stop, status.reset) = (State::Running, None, None));
        Ok(())
    }

    /// Lets a halted core run, first getting it past a breakpoint that it stands on.
    pub(crate) fn go(&mut self) -> Result<()> {
        let pc = self.pc()?;
        if self.is_trapped(pc) {
            self.step_instruction()?;
            let cause = self.core()?.cause()?;
            if cause.watchpoint || cause.vector_catch || cause.breakpoint {
                // The next poll finds it halted, and why.
                return Ok(());
            }
        }
        self.arm_breakpoints()?;
        self.core()?.resume()
    }

    /// Runs one instruction, whether or not a breakpoint is on it.
    pub(crate) fn step_instruction(&mut self) -> Result<()> {
        let pc = self.pc()?;
        self.arm_breakpoints_except(Some(pc))?;
        self.core()?.step()?;
        self.arm_breakpoints()
    }

    /// Runs `work` on a halted core. One that was running is resumed afterwards.
    pub fn paused<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_halted() || self.is_paused {
            return work(self);
        }
        self.settings.policy.check_halt("halting the core to read its registers")?;
        self.halt_core()?;
        if self.is_halted() {
            return work(self);
        }
        self.is_paused = true;
        let result = work(self);
        self.is_paused = false;
        // A breakpoint that the core merely stands before has not been dealt with, and must still be hit.
        let is_passing =
            self.core()?.cause()?.breakpoint || self.stepping.as_ref().is_some_and(|step| step.is_single_stepping());
        let resumed = if is_passing { self.pass_halt() } else { self.core()?.resume() };
        result.and_then(|value| resumed.map(|()| value))
    }

    pub fn reset(&mut self, halt: bool) -> Result<()> {
        self.core()?;
        self.settings.policy.check_halt("resetting the chip")?;
        if !halt {
            self.check_whole_image()?;
        }
        self.drain_console()?;
        self.core()?.reset_and_halt()?;
        self.after_caught_reset("reset")?;
        if halt { Ok(()) } else { self.resume() }
    }

    /// Makes ready for a run from the reset vector, where the core is halted.
    pub(crate) fn after_caught_reset(&mut self, why: &str) -> Result<()> {
        self.stepping = None;
        self.hidden_inline_frames = 0;
        self.core()?.ignore_resets();
        self.core()?.was_reset_by_us = true;
        self.breakpoints_after_reset()?;
        if self.console_wanted {
            self.with_reader(|reader, link| reader.before_release(link, why))?;
        }
        let pc = self.pc()?;
        let stop = Stop {
            location: Some(self.programs.location(pc)),
            note: self.boot_problem(pc),
            ..Stop::new(Reason::Reset)
        };
        self.publish(|status| (status.state, status.stop, status.reset) = (State::Halted, Some(stop), None));
        Ok(())
    }

    /// Publishes the state of a core that has just been attached to.
    pub(crate) fn catch_up(&mut self) -> Result<()> {
        let was_stopped = self.status().stop.is_some();
        if !self.core()?.is_halted() {
            self.publish(|status| (status.state, status.stop) = (State::Running, None));
            return self.update().map(drop);
        }
        if !self.settings.policy.may_halt() || !was_stopped {
            let reason =
                if self.core()?.cause()?.vector_catch && self.in_fault()? { Reason::Fault } else { Reason::Request };
            return self.stop(Stop::new(reason).noting("The core was already halted."));
        }
        Ok(())
    }

    /// Looks at the core and its consoles. True means that something happened, and more may follow at once.
    pub(crate) fn poll(&mut self) -> Result<bool> {
        let was_halted = self.is_halted();
        let (is_stepping, core) = (self.stepping.is_some(), self.core()?);
        core.clear_cache();
        if is_stepping && !core.is_halted() {
            core.observe_until_halted()?;
        }
        if was_halted || !core.is_halted() {
            core.observe()?;
        }
        let handled = self.update()?;
        let reads_console = self.console_wanted && !handled && !self.is_halted();
        Ok(handled || reads_console && self.with_reader(|reader, link| reader.poll(link))?)
    }

    /// Deals with the halts that follow at once on starting a step.
    pub(crate) fn settle(&mut self) -> Result<()> {
        const PROMPT_HALTS: usize = 16;
        for _ in 0..PROMPT_HALTS {
            if self.stepping.is_none() || !self.core()?.is_halted() || !self.update()? {
                break;
            }
        }
        Ok(())
    }

    /// Brings the published state up to date before a call.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        let Ok(core) = self.core() else { return Ok(()) };
        core.clear_cache();
        core.observe()?;
        self.update().map(drop)
    }

    /// Acts on the state that was last read. True if that was a halt which we have dealt with.
    fn update(&mut self) -> Result<bool> {
        if self.core()?.take_reset() {
            self.after_unexpected_reset()?;
        }
        let (may_halt, status) = (self.settings.policy.may_halt(), self.status());
        let core = self.backend.core()?;
        if core.is_halted() {
            return if status.stop.is_none() { self.on_halt() } else { Ok(false) };
        }
        let state = match (core.is_locked_up(), core.is_sleeping()) {
            (true, _) => State::LockedUp,
            (_, true) => State::Sleeping,
            _ => State::Running,
        };
        if state == State::LockedUp && may_halt {
            core.halt()?;
            return self.stop_as(State::LockedUp, Stop::new(Reason::Fault)).map(|()| true);
        }
        // With no vector catch, a fault shows only as the handler that the core stays in.
        let faulted = state == State::LockedUp || !may_halt && FAULTS.contains(&core.active_exception()?);
        if faulted && status.stop.is_none() {
            self.drain_console()?;
        }
        if state != status.state || faulted != status.stop.is_some() {
            self.publish(|status| (status.state, status.stop) = (state, faulted.then(|| Stop::new(Reason::Fault))));
        }
        Ok(false)
    }

    fn after_unexpected_reset(&mut self) -> Result<()> {
        let (chip, core) = (&self.chip, self.backend.core()?);
        let flags = chip.reset_flags(&mut |address| core.port.read_word(address))?.unwrap_or_default();
        core.set_debug_bits()?;
        core.was_reset_by_us = false;
        let why = if flags.is_empty() {
            "the chip reset".into()
        } else {
            format!("the chip reset (RCC flags: {})", flags.join(", "))
        };
        let is_marked = core.is_still_resetting() && self.end_of_reset_mark == Some(self.console.end());
        self.reader.after_reset(if is_marked { "" } else { &why });
        self.end_of_reset_mark = Some(self.console.end());
        self.stepping = None;
        self.hidden_inline_frames = 0;
        self.breakpoints_after_reset()?;
        self.publish(|status| (status.state, status.stop, status.reset) = (State::Running, None, Some(why)));
        Ok(())
    }

    /// Deals with a halt that nobody has asked for yet.
    fn on_halt(&mut self) -> Result<bool> {
        let just_stepped = self.stepping.as_ref().is_some_and(|stepping| stepping.is_single_stepping());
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

    fn pass_halt(&mut self) -> Result<()> {
        if self.stepping.is_some() { self.advance_step() } else { self.go() }
    }

    fn explain_halt(&mut self, just_stepped: bool) -> Result<Halt> {
        let stopping = |stop: Stop| Ok(Halt::Stop(Box::new(stop)));
        let (cause, pc) = (self.core()?.cause()?, self.pc()?);
        if cause.vector_catch && self.in_fault()? {
            return stopping(Stop::new(Reason::Fault));
        }
        if cause.watchpoint
            && let Some(stop) = self.on_watchpoint(pc)?
        {
            return stopping(stop);
        }
        // Going on steps over a breakpoint at this place, so it is dealt with now whatever halted the core.
        if (cause.breakpoint || cause.watchpoint || just_stepped)
            && let Some(stop) = self.on_breakpoint(pc)?
        {
            return stopping(stop);
        }
        if cause.breakpoint && (just_stepped || !self.is_trapped(pc)) && self.is_firmware_bkpt(pc)? {
            return match self.with_console(|reader, link| reader.semihost(link))? {
                Semihosted::Resume => {
                    let next = self.pc()?;
                    self.on_breakpoint(next)?.map_or(Ok(Halt::Passing), stopping)
                }
                Semihosted::WaitingForInput => Ok(Halt::Waiting),
                Semihosted::Exited(code) => stopping(Stop { exit_code: Some(code), ..Stop::new(Reason::Exit) }),
                Semihosted::NotACall => {
                    stopping(Stop::new(Reason::BreakpointHit).noting("This is a BKPT instruction in the firmware."))
                }
            };
        }
        Ok(if cause.breakpoint || cause.watchpoint { Halt::Passing } else { Halt::Unexplained })
    }

    pub(crate) fn stop(&mut self, stop: Stop) -> Result<()> {
        self.stop_as(State::Halted, stop)
    }

    fn stop_as(&mut self, state: State, mut stop: Stop) -> Result<()> {
        if let Some(note) = self.stepping.take().and_then(|stepping| stepping.note) {
            stop.note.get_or_insert(note);
        }
        if self.settings.policy.may_halt() {
            self.arm_breakpoints()?;
        }
        // Whoever waits for output must have it all before hearing of the stop.
        self.drain_console()?;
        let pc = self.pc()?;
        stop.location = self.programs.frame_locations(pc, false).into_iter().nth(self.hidden_inline_frames);
        self.published.is_stop_unseen.store(stop.reason != Reason::Request, Ordering::Relaxed);
        // Another process can follow any probe but a simulated board that lives in this one.
        let may_be_followed = stop.reason == Reason::Fault && self.backend.live()?.claim.board().is_none();
        self.publish(|status| (status.state, status.stop) = (state, Some(stop)));
        if may_be_followed && let Ok(diagnosis) = self.diagnose() {
            self.console.tell_followers_of_crash(&diagnosis.to_string());
        }
        Ok(())
    }

    pub(crate) fn pc(&mut self) -> Result<u32> {
        self.core()?.register(CoreRegister::PC)
    }

    pub(crate) fn exception(&mut self) -> Result<u32> {
        Ok(self.core()?.register(CoreRegister::Xpsr)? & crate::cortex_m::scs::EXCEPTION_NUMBER)
    }

    fn in_fault(&mut self) -> Result<bool> {
        Ok(FAULTS.contains(&self.exception()?))
    }

    fn is_firmware_bkpt(&mut self, pc: u32) -> Result<bool> {
        Ok(self.code_at(pc, 2)?.get(1) == Some(&BKPT_OPCODE))
    }
}

enum Halt {
    Stop(Box<Stop>),
    /// A log point, a false condition, a served semihosting call or a step's own breakpoint.
    Passing,
    /// Semihosting wants input that has not come.
    Waiting,
    Unexplained,
}
