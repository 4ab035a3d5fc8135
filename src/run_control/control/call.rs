//! Calling a function of the firmware on a halted core, which is then put back as it was.
//!
//! The function runs on the current stack, with interrupts held off and no breakpoints set. It returns to a comparator.

use std::time::Duration;

use super::Control;
use crate::analysis::fault;
use crate::analysis::unwind::ExcReturn;
use crate::analysis::{Call, Returned, Target};
use crate::chip::cortex_m::{CoreRegister, scs};
use crate::chip::{RegionKind, unless_unreadable};
use crate::clock::Clock;
use crate::cortex_m::Purpose;
use crate::limits::FUNCTION_CALL_TIME;
use base::{Address, Error, ErrorCode, Job, Result};

const THUMB_STATE: u32 = 1 << 24;
const RETURN_INSTRUCTION: [u8; 2] = [0x70, 0x47];
/// Status registers whose bits a fault sets, and writing them clears.
const FAULT_STATUS: [u32; 2] = [scs::CFSR, scs::HFSR];

impl Control<'_> {
    pub fn call(&mut self, call: Call, clock: &Clock, job: &Job) -> Result<Returned> {
        self.target.policy.check_target_write("calling a function")?;
        self.target.policy.check_halt("calling a function")?;
        self.may_start.clone()?;
        if !self.is_halted() {
            return Err(Error::new(ErrorCode::TargetRunning, "a function can be called only on a halted core"));
        }
        let trap = self.return_instruction()?;
        let mut saved = Vec::new();
        for register in CoreRegister::all().filter(|register| *register != CoreRegister::SP) {
            match self.target.core.register(register) {
                Err(error) if error.code == ErrorCode::RegisterUnavailable => {}
                value => saved.push((register, value?)),
            }
        }
        let mut flags = Vec::new();
        for address in FAULT_STATUS {
            flags.push((address, unless_unreadable(self.target.core.read_word(address))?.unwrap_or(u32::MAX)));
        }
        let (exception, sp) = (self.target.exception()?, self.target.sp()?);
        self.run.diagnosis = None;

        let returned = self.run_call(call, trap, sp, clock, job);
        if self.target.core.take_reset() {
            self.target.core.resume()?;
            self.after_unexpected_reset()?;
            return Err(Error::new(ErrorCode::TargetRunning, "the chip reset during the call, and is running"));
        }
        let left = self.leave_exception(exception, trap, sp);
        if left.is_ok() {
            for (register, value) in saved {
                if self.target.core.register(register)? != value {
                    self.set(register, value)?;
                }
            }
            for (address, before) in flags.into_iter().filter(|_| returned.is_err()) {
                let raised = unless_unreadable(self.target.core.read_word(address))?.unwrap_or(0) & !before;
                if raised != 0 {
                    let permit = self.target.guard.permit(address, 4, Purpose::Upkeep)?;
                    self.target.core.write(permit, &raised.to_le_bytes())?;
                }
            }
        }
        self.arm()?;
        left.and(returned)
    }

    fn set(&mut self, register: CoreRegister, value: u32) -> Result<()> {
        self.target.core.set_register(self.target.guard.permit_registers(Purpose::Request)?, register, value)
    }

    /// The address of a `bx lr` in flash. A function is made to return there, and running it ends an exception.
    fn return_instruction(&mut self) -> Result<u32> {
        let (chip, pc) = (self.target.chip, self.target.pc()?);
        let program = self.target.programs.program_at(pc).or(self.target.programs.application());
        let sections = program.iter().flat_map(|program| program.sections());
        let mut addresses = sections
            .filter(|section| chip.is_kind(section.address, RegionKind::Flash))
            .flat_map(|section| (section.address & !1..section.address.saturating_add(section.size)).step_by(2));
        let found = addresses.find(|address| {
            program
                .is_some_and(|it| it.loaded_bytes(*address, 2) == Some(&RETURN_INSTRUCTION[..]) && it.is_code(*address))
                && self.target.core.comparator_reaches(*address)
        });
        match found {
            Some(address) if self.target.code_at(address, 2)? == RETURN_INSTRUCTION => Ok(address),
            _ => Err(Error::new(ErrorCode::Unsupported, "calling a function needs the ELF file's code to be in flash")),
        }
    }

    fn run_call(&mut self, mut call: Call, trap: u32, mut sp: u32, clock: &Clock, job: &Job) -> Result<Returned> {
        let mut memory = vec![0; call.result_bytes];
        if let Some(first) = call.core.first_mut().filter(|_| !memory.is_empty()) {
            sp = self.push(sp, &memory)?;
            *first = sp;
        }
        let entry_sp = self.start_call(call, trap, sp)?;
        self.finish_call(trap, entry_sp, clock, job)?;
        if !memory.is_empty() {
            Target::read(&mut self.target, sp, &mut memory)?;
        }
        let (mut core, mut singles) = ([0; 2], [0; 8]);
        let places = (0..).map(CoreRegister::R).zip(&mut core).chain((0..).map(CoreRegister::S).zip(&mut singles));
        for (register, word) in places {
            match self.target.core.register(register) {
                Err(error) if error.code == ErrorCode::RegisterUnavailable => {}
                value => *word = value?,
            }
        }
        Ok(Returned { core, singles, memory })
    }

    /// Returns the stack pointer that the function starts with, and so must return with.
    fn start_call(&mut self, call: Call, trap: u32, mut sp: u32) -> Result<u32> {
        let Call { entry, mut core, singles, mut stack, texts, .. } = call;
        for (position, text) in texts {
            sp = self.push(sp, &text)?;
            let slot = if position < 4 { core.get_mut(position) } else { stack.get_mut(position - 4) };
            slot.into_iter().for_each(|slot| *slot = sp);
        }
        sp = self.push(sp, &stack.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())?;
        let singles = (0..).zip(singles).filter_map(|(number, word)| Some((CoreRegister::S(number), word?)));
        // The core may be in an IT block, whose conditions must not apply to the function.
        let status = THUMB_STATE | self.target.exception()?;
        let control = [
            (CoreRegister::SP, sp),
            (CoreRegister::LR, trap | 1),
            (CoreRegister::PC, entry),
            (CoreRegister::Xpsr, status),
        ];
        for (register, value) in (0..).map(CoreRegister::R).zip(core).chain(singles).chain(control) {
            self.set(register, value)?;
        }
        self.breakpoints.disarm(&mut self.target)?;
        Ok(sp)
    }

    fn push(&mut self, sp: u32, bytes: &[u8]) -> Result<u32> {
        let sp = sp.wrapping_sub(bytes.len() as u32) & !7;
        if !bytes.is_empty() {
            let permit = self.target.guard.permit(sp, bytes.len(), Purpose::Request)?;
            self.target.core.write(permit, bytes)?;
        }
        Ok(sp)
    }

    /// Runs the function, and leaves the core halted wherever it got to.
    fn finish_call(&mut self, trap: u32, sp: u32, clock: &Clock, job: &Job) -> Result<()> {
        let _runs_while_polled = clock.polled();
        let deadline = clock.unhurried_deadline(FUNCTION_CALL_TIME);
        loop {
            // The function may itself pass through the instruction that it is to return to.
            let is_passing = self.target.pc()? == trap;
            self.target.core.break_at(&if is_passing { vec![] } else { vec![trap] });
            if is_passing {
                self.target.core.step()?;
            } else {
                self.target.core.resume_masked()?;
            }
            while !self.target.core.is_halted() && !self.target.core.is_locked_up() {
                if deadline.has_passed() || job.is_cancelled() {
                    break;
                } else if !clock.is_driven() {
                    std::thread::sleep(Duration::from_millis(1));
                }
                self.target.core.observe_until_halted()?;
            }
            let (has_stopped, is_locked_up) = (self.target.core.is_halted(), self.target.core.is_locked_up());
            self.target.core.halt_and_unmask()?;
            let pc = self.target.pc()?;
            // A function that ends in that very instruction has also finished when it gets there.
            if pc == trap && self.target.sp()? == sp {
                return Ok(());
            }
            let has_faulted = is_locked_up || self.target.has_caught_fault()?;
            if has_stopped && !has_faulted && (pc == trap || is_passing) && !deadline.has_passed() {
                continue;
            }
            job.check()?;
            let (programs, chip) = (self.target.programs, self.target.chip);
            let (code, what) = if has_faulted {
                let summary = fault::diagnose(&mut self.target, programs, chip)?.summary;
                (ErrorCode::InvalidExpression, format!("faulted. {}", summary.trim_end_matches('.')))
            } else if has_stopped {
                (ErrorCode::InvalidExpression, format!("stopped at a BKPT instruction in {}", programs.location(pc)))
            } else {
                let place = programs.location(pc);
                (ErrorCode::Timeout, format!("had not returned after {FUNCTION_CALL_TIME:?}, and was in {place}"))
            };
            return Err(Error::new(code, format!("the function {what}")).hint(
                "The core's registers are as before, but what the function wrote remains. Interrupts are off during a \
                 call, so it cannot wait for one.",
            ));
        }
    }

    /// Returns from a fault that the function raised, to `exception`, through a frame that is made for it below `sp`.
    fn leave_exception(&mut self, exception: u32, trap: u32, sp: u32) -> Result<()> {
        if !self.target.core.is_halted() {
            self.target.core.halt_and_unmask()?;
        }
        if self.target.exception()? != exception
            && let Some(exc_return) = ExcReturn::new(self.target.core.register(CoreRegister::LR)?)
        {
            let mut frame = vec![0; exc_return.frame_bytes() as usize];
            frame[24..32].copy_from_slice(&[trap, THUMB_STATE | exception].map(u32::to_le_bytes).concat());
            let sp = self.push(sp, &frame)?;
            self.set(if exc_return.uses_process_stack() { CoreRegister::Psp } else { CoreRegister::Msp }, sp)?;
            self.set(CoreRegister::PC, trap)?;
            self.target.core.break_at(&[]);
            self.target.core.step()?;
        }
        if self.target.exception()? == exception {
            return Ok(());
        }
        let pc = self.target.pc()?;
        self.run.amend_stop(|stop| stop.location = Some(self.target.programs.location(pc)));
        let message = format!("the function did not return, and the core is left in a handler at {}", Address(pc));
        Err(Error::new(ErrorCode::Unsupported, message).hint("Diagnose it, and then reset the chip."))
    }
}
