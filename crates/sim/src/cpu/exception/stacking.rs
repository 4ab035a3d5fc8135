//! Exception entry and return, with the stack frame and lazy saving of the floating-point registers
//! (ARMv7-M, sections B1.5.6 to B1.5.8).

use super::fault::Phase;
use super::{Exception, Fault};
use crate::cpu::fpu::context;
use crate::cpu::registers::{LR, SP, bit, flag};
use crate::cpu::{Bus, Cpu, Size, State, TraceKind};
use thumb::ItState;

const BASIC_FRAME_BYTES: u32 = 0x20;
const EXTENDED_FRAME_BYTES: u32 = 0x68;
/// In the stacked xPSR: a word of padding lies above the frame.
const PADDED: u32 = 9;

/// The bits of EXC_RETURN.
const RETURN_BASE: u32 = 0xFFFF_FFE1;
const PROCESS_STACK: u32 = 2;
const THREAD_MODE: u32 = 3;
const BASIC_FRAME: u32 = 4;

const ENTRY_CYCLES: u64 = 12;
const ENTRY_CYCLES_V6M: u64 = 15;
const RETURN_CYCLES: u64 = 10;
const TAIL_CHAIN_CYCLES: u64 = 6;

impl Cpu {
    /// Saves the context and starts the most urgent pending exception, which a failure to save may change.
    pub(in crate::cpu) fn enter_exception(&mut self, bus: &mut Bus) {
        self.state = State::Running;
        self.port.cycles += if self.is_v6m() { ENTRY_CYCLES_V6M } else { ENTRY_CYCLES };
        let regs = &self.regs;
        let code = RETURN_BASE
            | flag(regs.on_process_stack(), PROCESS_STACK)
            | flag(regs.ipsr == 0, THREAD_MODE)
            | flag(!regs.float_context, BASIC_FRAME);
        if let Err(fault) = self.push_frame(bus) {
            self.pend_fault(fault);
        }
        self.start_handler(bus, code);
    }

    pub(in crate::cpu) fn return_from_exception(&mut self, bus: &mut Bus, code: u32) {
        let returning = Exception(self.regs.ipsr);
        let was_active = self.port.nvic.is_active(returning);
        self.port.nvic.set_active(returning, false);
        self.regs.faultmask &= returning == Exception::NMI;
        let valid = match code & 15 {
            0b0001 => true,
            0b1001 | 0b1101 => self.port.nvic.active.is_empty() || self.scb.allows_nested_thread_mode(),
            _ => false,
        };
        self.update_systick();
        if !was_active || !valid {
            self.pend_fault(Fault::INVALID_RETURN);
        } else if self.preempting_exception(true).is_none() {
            match self.pop_frame(bus, code) {
                Ok(()) => return self.resume_after_exception(bus),
                Err(fault) => self.pend_fault(fault),
            }
        }
        // The frame stays where it is, for the next handler to return through.
        self.port.cycles += TAIL_CHAIN_CYCLES;
        self.start_handler(bus, code);
    }

    /// Fills the space that exception entry reserved, now that the handler uses the FPU.
    pub(in crate::cpu) fn save_lazy_float_state(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        let privileged = self.fpu.context & context::USER == 0;
        let saved = self.store_float_state(bus, self.fpu.context_address, privileged);
        saved.map_err(|fault| fault.during(Phase::LazyStacking))?;
        self.fpu.context &= !context::LSPACT;
        Ok(())
    }

    pub(super) fn activate(&mut self, exception: Exception) {
        self.port.nvic.set_active(exception, true);
        self.port.nvic.set_pending(exception, false);
        self.port.nvic.event = true;
        self.regs.select_stack(false);
        self.regs.ipsr = exception.0;
        self.regs.it = ItState::OUTSIDE;
        self.regs.float_context = false;
        self.regs.exclusive = false;
    }

    fn start_handler(&mut self, bus: &mut Bus, code: u32) {
        self.regs.r[LR] = code;
        while self.state == State::Running {
            let Some(exception) = self.port.nvic.most_urgent(self.debug.masks_interrupts()) else { return };
            let Ok(vector) = self.fetch_vector(bus, self.scb.vector_table.wrapping_add(4 * u32::from(exception.0)))
            else {
                self.fail_vector(exception);
                continue;
            };
            self.activate(exception);
            self.regs.jump(vector);
            self.record(bus, TraceKind::Exception { number: exception.0 });
            return self.catch_vector(exception);
        }
    }

    fn resume_after_exception(&mut self, bus: &mut Bus) {
        self.port.cycles += RETURN_CYCLES;
        self.port.nvic.event = true;
        self.regs.exclusive = false;
        if let Some(trace) = &mut bus.trace {
            trace.resolve_return(self.regs.pc);
        }
        if self.regs.ipsr == 0 && self.port.nvic.active.is_empty() && self.scb.sleeps_on_exit() {
            self.sleep(false);
        }
    }

    /// The stack pointer moves even if the frame cannot be written.
    fn push_frame(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        let (extended, privileged) = (self.regs.float_context, self.regs.is_privileged());
        let padded = (extended || self.scb.aligns_stack()) && self.regs.r[SP] & 4 != 0;
        let frame = self.regs.r[SP].wrapping_sub(frame_bytes(extended, padded));
        self.regs.set_sp(frame);
        let r = &self.regs.r;
        let words = [r[0], r[1], r[2], r[3], r[12], r[LR], self.regs.pc, self.regs.xpsr() | flag(padded, PADDED)];
        let mut result = self.store_words(bus, frame, &words, privileged);
        let float_area = frame.wrapping_add(BASIC_FRAME_BYTES);
        if extended && self.fpu.context & context::LSPEN != 0 {
            self.reserve_float_state(float_area);
        } else if extended && result.is_ok() {
            self.check_float_access(privileged)?;
            result = self.store_float_state(bus, float_area, privileged);
        }
        result.map_err(|fault| fault.during(Phase::Stacking))
    }

    fn reserve_float_state(&mut self, address: u32) {
        let when = |condition, bits| if condition { bits } else { 0 };
        self.fpu.context_address = address & !7;
        self.fpu.context = self.fpu.context & (context::ASPEN | context::LSPEN)
            | context::LSPACT
            | when(!self.regs.is_privileged(), context::USER)
            | when(self.regs.ipsr == 0, context::THREAD)
            | when(!self.is_above_faults(), context::HFRDY)
            | when(self.would_preempt(Exception::MEM_MANAGE), context::MMRDY)
            | when(self.would_preempt(Exception::BUS_FAULT), context::BFRDY)
            | when(self.monitor_is_ready(), context::MONRDY);
    }

    /// Changes nothing unless the whole frame is good.
    fn pop_frame(&mut self, bus: &mut Bus, code: u32) -> Result<(), Fault> {
        let (process, thread) = (bit(code, PROCESS_STACK), bit(code, THREAD_MODE));
        let extended = !bit(code, BASIC_FRAME) && self.has_fpu();
        let privileged = !(thread && self.regs.unprivileged_thread);
        let frame = self.regs.stack(process);
        let [r0, r1, r2, r3, r12, lr, pc, xpsr] = self.load_words(bus, frame, privileged)?;
        let ipsr = (xpsr & if self.is_v6m() { 0x3F } else { 0x1FF }) as u16;
        if thread != (ipsr == 0) {
            return Err(Fault::INVALID_RETURN);
        }
        if extended && self.fpu.context & context::LSPACT != 0 {
            self.fpu.context &= !context::LSPACT;
        } else if extended {
            self.check_float_access(privileged)?;
            let [s @ .., status] = self.load_words::<17>(bus, frame.wrapping_add(BASIC_FRAME_BYTES), privileged)?;
            self.fpu.s[..16].copy_from_slice(&s);
            self.fpu.status.set_bits(status);
        }
        let padded = bit(xpsr, PADDED) && (extended || self.scb.aligns_stack());
        self.set_xpsr(xpsr);
        let regs = &mut self.regs;
        regs.select_stack(process);
        regs.set_sp(frame.wrapping_add(frame_bytes(extended, false)) | flag(padded, 2));
        (regs.r[0], regs.r[1], regs.r[2], regs.r[3], regs.r[12], regs.r[LR]) = (r0, r1, r2, r3, r12, lr);
        (regs.pc, regs.ipsr, regs.float_context) = (pc & !1, ipsr, extended);
        Ok(())
    }

    fn store_float_state(&mut self, bus: &mut Bus, address: u32, privileged: bool) -> Result<(), Fault> {
        let mut words = [self.fpu.status.bits(); 17];
        words[..16].copy_from_slice(&self.fpu.s[..16]);
        self.store_words(bus, address, &words, privileged)
    }

    fn store_words(&mut self, bus: &mut Bus, mut address: u32, words: &[u32], privileged: bool) -> Result<(), Fault> {
        for &word in words {
            // The open lines are those of the running code, which may have other rights than the frame's owner.
            if self.is_protected() || !bus.memory.store_directly(address, 4, word) {
                self.store_unbuffered(bus, address, Size::Word, word, privileged)?;
            }
            address = address.wrapping_add(4);
        }
        Ok(())
    }

    fn load_words<const N: usize>(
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

fn frame_bytes(extended: bool, padded: bool) -> u32 {
    flag(padded, 2) + if extended { EXTENDED_FRAME_BYTES } else { BASIC_FRAME_BYTES }
}
