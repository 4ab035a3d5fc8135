//! Exception entry and return, and the stack frame (ARMv7-M, sections B1.5.6 to B1.5.8; ARMv8-M, chapter B3).

use super::fault::Phase;
use super::{Exception, Fault};
use crate::cpu::registers::{LR, SECURE_FLOAT, SP, bit, flag};
use crate::cpu::{Bus, Cpu, Schedule, Size, State, TraceKind};
use thumb::ItState;

const BASIC_FRAME_BYTES: u32 = 0x20;
/// A signature, a reserved word and r4 to r11, which go below a Secure frame before a Non-secure handler runs.
const CALLEE_FRAME_BYTES: u32 = 0x28;
const SIGNATURE: u32 = 0xFEFA_125A;
/// In the stacked xPSR: a word of padding lies above the frame.
const PADDED: u32 = 9;

const ENTRY_CYCLES: u64 = 12;
const ENTRY_CYCLES_V6M: u64 = 15;
const RETURN_CYCLES: u64 = 10;
const TAIL_CHAIN_CYCLES: u64 = 6;

/// EXC_RETURN. Before ARMv8-M, the bits that concern security are always set and mean nothing.
#[derive(Clone, Copy)]
struct Code(u32);

impl Code {
    const SECURE_HANDLER: u32 = 0;
    const PROCESS_STACK: u32 = 2;
    const THREAD_MODE: u32 = 3;
    const BASIC_FRAME: u32 = 4;
    /// Clear when a Secure handler runs above a callee frame that was pushed for an earlier, Non-secure one.
    const DEFAULT_CALLEE_RULES: u32 = 5;
    const SECURE_FRAME: u32 = 6;

    fn has(self, position: u32) -> bool {
        bit(self.0, position)
    }

    fn with(self, position: u32, set: bool) -> Code {
        Code(self.0 & !(1 << position) | flag(set, position))
    }

    /// Of a Secure frame.
    fn has_callee_frame(self) -> bool {
        !self.has(Code::SECURE_HANDLER) || !self.has(Code::DEFAULT_CALLEE_RULES)
    }

    fn signature(self) -> u32 {
        SIGNATURE | flag(self.has(Code::BASIC_FRAME), 0)
    }
}

impl Cpu {
    /// Saves the context and starts the most urgent pending exception, which a failure to save may change.
    pub(in crate::cpu) fn enter_exception(&mut self, bus: &mut Bus) {
        self.state = State::Running;
        self.show_schedule(bus, Schedule::interrupt);
        self.port.stall_at_random();
        self.port.cycles += if self.is_v6m() { ENTRY_CYCLES_V6M } else { ENTRY_CYCLES };
        let regs = &self.regs;
        let is_marked_secure = regs.secure || !self.is_v8m();
        let code = Code(!2)
            .with(Code::SECURE_HANDLER, is_marked_secure)
            .with(Code::SECURE_FRAME, is_marked_secure)
            .with(Code::PROCESS_STACK, regs.on_process_stack())
            .with(Code::THREAD_MODE, regs.ipsr == 0)
            .with(Code::BASIC_FRAME, !regs.float_context);
        let old_sp = self.regs.r[SP];
        let pushed = self.push_frame(bus);
        self.tell_checker(bus, |checker, core| checker.suspend(core, old_sp, !code.has(Code::BASIC_FRAME)));
        pushed.unwrap_or_else(|fault| self.pend_fault(fault));
        self.start_handler(bus, code, pushed.is_err());
    }

    /// Also takes the return from a Non-secure function, which is a branch to a similar address.
    pub(in crate::cpu) fn return_from_exception(&mut self, bus: &mut Bus, code: u32) {
        if self.is_function_return(code) {
            return self.return_from_function(bus).unwrap_or_else(|fault| self.pend_fault(fault));
        }
        // Armv6-M leaves a clear bit 0 UNPREDICTABLE. RT-Thread's Cortex-M0 port ends every switch with 0xFFFFFFFC.
        let mut code = Code(code | u32::from(self.is_v6m()));
        self.update_systick();
        let mut outcome = self.leave_handler(&mut code);
        if outcome.is_ok() && self.preempting_exception(true).is_none() {
            outcome = self.pop_frame(bus, code);
            if outcome.is_ok() {
                return self.resume_after_exception(bus);
            }
        }
        outcome.unwrap_or_else(|fault| self.pend_fault(fault));
        // The frame stays where it is, for the next handler to return through.
        self.port.cycles += TAIL_CHAIN_CYCLES;
        self.start_handler(bus, code, false);
    }

    pub(super) fn activate(&mut self, bus: &mut Bus, exception: Exception) {
        let secure = self.port.nvic.is_secure(exception);
        self.port.nvic.set_active(exception, true);
        self.port.nvic.set_pending(exception, false);
        self.port.nvic.event = true;
        let regs = &mut self.regs;
        regs.banks[secure].selects_process_stack = false;
        (regs.ipsr, regs.it) = (exception.number(), ItState::OUTSIDE);
        (regs.float_context, regs.secure_float, regs.exclusive) = (false, false, false);
        self.switch_security(bus, secure);
        self.show_schedule(bus, Schedule::enter);
    }

    /// Ends the running handler, and checks that it may return with this code.
    fn leave_handler(&mut self, code: &mut Code) -> Result<(), Fault> {
        let claims_security = code.has(Code::SECURE_HANDLER) || !code.has(Code::DEFAULT_CALLEE_RULES);
        let is_forged = self.has_security && !self.regs.secure && claims_security;
        if is_forged {
            *code = code.with(Code::SECURE_HANDLER, false);
        }
        let secure = self.has_security && code.has(Code::SECURE_HANDLER);
        let nvic = &mut self.port.nvic;
        let returning = Exception(self.regs.ipsr).of_state(secure);
        let was_active = nvic.is_active(returning) && nvic.is_secure(returning) == secure;
        nvic.set_active(returning, false);
        let is_last = nvic.active.is_empty();
        let valid = if self.is_v8m() {
            !code.has(1) && (self.has_security || !claims_security && !code.has(Code::SECURE_FRAME))
        } else {
            let may_enter_thread_mode = is_last || self.controls().allows_nested_thread_mode();
            code.0 & 15 == 0b0001 || code.0 & 0b1011 == 0b1001 && may_enter_thread_mode
        };
        self.regs.banks[secure].faultmask &= returning == Exception::NMI;
        self.regs.banks[secure].selects_process_stack = code.has(Code::PROCESS_STACK);
        self.clear_float_state_on_return()?;
        if is_forged {
            Err(Fault::INVALID_EXCEPTION_RETURN)
        } else if was_active && valid {
            Ok(())
        } else {
            Err(Fault::INVALID_RETURN)
        }
    }

    /// Once stacking has `failed`, further failures are ignored.
    fn start_handler(&mut self, bus: &mut Bus, mut code: Code, mut failed: bool) {
        while self.state == State::Running {
            let Some(exception) = self.port.nvic.most_urgent(self.debug.masks_interrupts()) else { return };
            let secure = self.port.nvic.is_secure(exception);
            if self.is_v8m() {
                code = code.with(Code::PROCESS_STACK, self.regs.banks[secure].selects_process_stack);
            }
            let hidden = if self.has_security { self.hide_secure_state(bus, &mut code, secure) } else { Ok(()) };
            self.regs.r[LR] = code.0;
            if let Err(fault) = hidden
                && !std::mem::replace(&mut failed, true)
            {
                self.pend_fault(fault);
                continue;
            }
            let entry = self.scb.banks[secure].vector_table.wrapping_add(4 * u32::from(exception.number()));
            let is_forbidden = !secure && self.is_secure_memory(entry);
            let Some(vector) = self.fetch_vector(bus, entry).ok().filter(|_| !is_forbidden) else {
                self.fail_vector(bus, exception);
                continue;
            };
            self.activate(bus, exception);
            self.regs.jump(vector);
            self.tell_checker(bus, |checker, core| checker.start_afresh(core));
            self.record(bus, TraceKind::Exception { number: exception.number() });
            return self.catch_vector(exception);
        }
    }

    /// Notes the security state of the coming handler, and keeps Secure registers from a Non-secure one.
    fn hide_secure_state(&mut self, bus: &mut Bus, code: &mut Code, secure: bool) -> Result<(), Fault> {
        let (interrupts_secure_code, is_saved) = (code.has(Code::SECURE_FRAME), code.has_callee_frame());
        *code = code.with(Code::SECURE_HANDLER, secure);
        if interrupts_secure_code {
            *code = code.with(Code::DEFAULT_CALLEE_RULES, !(secure && is_saved));
        }
        if secure {
            return Ok(());
        }
        let pushed = if interrupts_secure_code && !is_saved { self.push_callee_frame(bus, *code) } else { Ok(()) };
        self.regs.r[..if interrupts_secure_code { 12 } else { 4 }].fill(0);
        self.regs.r[12] = 0;
        self.set_xpsr(self.regs.xpsr() & 1 << 24);
        pushed
    }

    fn resume_after_exception(&mut self, bus: &mut Bus) {
        self.port.cycles += RETURN_CYCLES;
        self.port.nvic.event = true;
        self.regs.exclusive = false;
        if let Some(trace) = &mut bus.trace {
            trace.resolve_return(self.regs.pc);
        }
        if self.regs.ipsr == 0 && self.port.nvic.active.is_empty() && self.controls().sleeps_on_exit() {
            self.sleep(false);
        }
    }

    /// The stack pointer moves even if the frame cannot be written, but not past its limit.
    fn push_frame(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        let (extended, privileged) = (self.regs.float_context, self.regs.is_privileged());
        let padded = (extended || self.controls().aligns_stack()) && self.regs.r[SP] & 4 != 0;
        let float_bytes = if extended { self.float_frame_bytes(self.regs.secure) } else { 0 };
        let frame = self.regs.r[SP].wrapping_sub(BASIC_FRAME_BYTES + float_bytes + flag(padded, 2));
        let room = self.check_stack(frame);
        self.regs.set_sp(if room.is_ok() { frame } else { self.regs.stack_limit });
        let (r, xpsr) = (&self.regs.r, self.regs.xpsr() | flag(self.regs.secure_float, SECURE_FLOAT));
        let words = [r[0], r[1], r[2], r[3], r[12], r[LR], self.regs.pc, xpsr | flag(padded, PADDED)];
        let mut result = room.and_then(|()| self.store_words(bus, frame, &words, privileged));
        if extended {
            result = self.stack_float_state(bus, frame.wrapping_add(BASIC_FRAME_BYTES), result);
        }
        result.map_err(|fault| fault.during(Phase::Stacking))
    }

    fn push_callee_frame(&mut self, bus: &mut Bus, code: Code) -> Result<(), Fault> {
        let (process, privileged) = self.frame_place(code, true);
        let (frame, limit) =
            (self.regs.stack(true, process).wrapping_sub(CALLEE_FRAME_BYTES), self.regs.banks[true].limit(process));
        self.regs.set_stack(true, process, frame.max(limit));
        if frame < limit {
            return Err(Fault::STACK_OVERFLOW.of_state(true));
        }
        let saved: [u32; 8] = std::array::from_fn(|index| self.regs.r[4 + index]);
        let stored = self.as_security(bus, true, |cpu, bus| {
            cpu.store_words(bus, frame, &[code.signature()], privileged)?;
            cpu.store_words(bus, frame.wrapping_add(8), &saved, privileged)
        });
        stored.map_err(|fault| fault.during(Phase::Stacking))
    }

    /// Whether the frame lies on the process stack, and whether the code that it belongs to is privileged.
    fn frame_place(&self, code: Code, secure: bool) -> (bool, bool) {
        let (thread, bank) = (code.has(Code::THREAD_MODE), &self.regs.banks[secure]);
        (thread && bank.selects_process_stack, !(thread && bank.unprivileged_thread))
    }

    /// Changes no register unless the whole frame is good.
    fn pop_frame(&mut self, bus: &mut Bus, code: Code) -> Result<(), Fault> {
        let secure = self.has_security && code.has(Code::SECURE_FRAME);
        let extended = !code.has(Code::BASIC_FRAME) && self.has_fpu();
        let (process, privileged) = self.frame_place(code, secure);
        self.switch_security(bus, secure);
        let (mut frame, mut callee_saved) = (self.regs.stack(secure, process), None);
        if secure && code.has_callee_frame() {
            let [signature, _, saved @ ..] = self.load_words::<10>(bus, frame, privileged)?;
            if signature != code.signature() {
                return Err(Fault::INVALID_SIGNATURE);
            }
            (frame, callee_saved) = (frame.wrapping_add(CALLEE_FRAME_BYTES), Some(saved));
        }
        let [r0, r1, r2, r3, r12, lr, pc, xpsr] = self.load_words(bus, frame, privileged)?;
        let ipsr = (xpsr & if self.is_v6m() { 0x3F } else { 0x1FF }) as u16;
        if code.has(Code::THREAD_MODE) != (ipsr == 0) {
            return Err(Fault::INVALID_RETURN);
        }
        let mut top = frame.wrapping_add(BASIC_FRAME_BYTES);
        if extended {
            self.unstack_float_state(bus, top, privileged)?;
            top = top.wrapping_add(self.float_frame_bytes(secure));
        }
        let padded = bit(xpsr, PADDED) && (extended || self.controls().aligns_stack());
        self.set_xpsr(xpsr);
        let regs = &mut self.regs;
        (regs.r[0], regs.r[1], regs.r[2], regs.r[3], regs.r[12], regs.r[LR]) = (r0, r1, r2, r3, r12, lr);
        if let Some(saved) = callee_saved {
            regs.r[4..12].copy_from_slice(&saved);
        }
        (regs.pc, regs.ipsr, regs.float_context) = (pc & !1, ipsr, extended);
        regs.secure_float = secure && bit(xpsr, SECURE_FLOAT);
        regs.select_stack(secure);
        regs.set_sp(top | flag(padded, 2));
        self.tell_checker(bus, |checker, core| checker.resume(core, frame));
        Ok(())
    }

    pub(in crate::cpu) fn store_words(
        &mut self,
        bus: &mut Bus,
        mut address: u32,
        words: &[u32],
        privileged: bool,
    ) -> Result<(), Fault> {
        for &word in words {
            // The open lines are those of the running code, which may have other rights than the frame's owner.
            if self.is_protected() || !bus.memory.store_directly(address, 4, word) {
                self.store_unbuffered(bus, address, Size::Word, word, privileged)?;
            }
            address = address.wrapping_add(4);
        }
        Ok(())
    }

    pub(in crate::cpu) fn load_words<const N: usize>(
        &mut self,
        bus: &mut Bus,
        mut address: u32,
        privileged: bool,
    ) -> Result<[u32; N], Fault> {
        let mut words = [0; N];
        for word in &mut words {
            *word = match bus.memory.load_directly(address, 4).filter(|_| !self.is_protected()) {
                Some(value) => value,
                None => self
                    .load_as(bus, address, Size::Word, privileged)
                    .map_err(|fault| fault.during(Phase::Unstacking))?,
            };
            address = address.wrapping_add(4);
        }
        Ok(words)
    }
}
