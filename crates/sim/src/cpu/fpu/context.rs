//! Whose state the FPU holds, and how exceptions and Non-secure calls save it, at once or lazily.

use super::MODE_BITS;
use crate::cpu::exception::{Exception, Fault, Phase};
use crate::cpu::{Bus, Cpu};

// The bits of the FPCCR.
const LSPACT: u32 = 1 << 0;
const USER: u32 = 1 << 1;
/// The registers hold Secure state.
const S: u32 = 1 << 2;
const THREAD: u32 = 1 << 3;
const HFRDY: u32 = 1 << 4;
const MMRDY: u32 = 1 << 5;
const BFRDY: u32 = 1 << 6;
const SFRDY: u32 = 1 << 7;
const MONRDY: u32 = 1 << 8;
const SPLIMVIOL: u32 = 1 << 9;
const UFRDY: u32 = 1 << 10;
/// Secure frames hold s16 to s31 too.
const TS: u32 = 1 << 26;
const CLRONRETS: u32 = 1 << 27;
const CLRONRET: u32 = 1 << 28;
const LSPENS: u32 = 1 << 29;
const LSPEN: u32 = 1 << 30;
const ASPEN: u32 = 1 << 31;

/// The bits of which each security state has its own.
const BANKED: u32 = LSPACT | USER | THREAD | MMRDY | SPLIMVIOL | UFRDY | ASPEN;
pub const BANKED_AT_RESET: u32 = ASPEN;

/// s0 to s15, the FPSCR and a reserved word.
const FRAME_BYTES: u32 = 0x48;
const CALLEE_SAVED_BYTES: u32 = 0x40;

pub fn shared_at_reset(has_security: bool) -> u32 {
    LSPEN | when(has_security, S)
}

fn when(condition: bool, bits: u32) -> u32 {
    if condition { bits } else { 0 }
}

impl Cpu {
    pub(in crate::cpu) fn read_fpccr(&self, secure: bool) -> u32 {
        (self.fpu.banks[secure].context | self.fpu.shared_context) & self.visible_context(secure)
    }

    pub(in crate::cpu) fn write_fpccr(&mut self, secure: bool, value: u32) {
        let locks = when(!secure, self.fpu.shared_context & (LSPENS | CLRONRETS));
        let writable = self.visible_context(secure) & !(locks << 1);
        self.fpu.banks[secure].context = value & writable & BANKED;
        self.fpu.shared_context = self.fpu.shared_context & !writable | value & writable & !BANKED;
    }

    fn visible_context(&self, secure: bool) -> u32 {
        let common = LSPACT | USER | THREAD | MMRDY | MONRDY | LSPEN | ASPEN;
        common
            | when(secure || self.port.nvic.faults_are_non_secure, HFRDY | BFRDY)
            | when(self.is_v8m(), SPLIMVIOL | UFRDY | CLRONRET)
            | when(secure, S | SFRDY | TS | CLRONRETS | LSPENS)
    }

    pub(in crate::cpu) fn check_float_access(&self, privileged: bool) -> Result<(), Fault> {
        match self.fpu.banks[self.regs.secure].access >> 20 & 3 {
            0 | 2 => Err(Fault::NO_COPROCESSOR),
            1 if !privileged => Err(Fault::NO_COPROCESSOR),
            _ if self.is_denied_the_fpu() => Err(Fault::NO_COPROCESSOR.of_state(true)),
            _ => Ok(()),
        }
    }

    fn is_denied_the_fpu(&self) -> bool {
        self.has_security && !self.regs.secure && self.fpu.non_secure_access & 1 << 10 == 0
    }

    /// Whether a floating-point instruction can run with nothing to check or to set up.
    #[inline(always)]
    pub(in crate::cpu) fn float_is_ready(&self) -> bool {
        let (regs, bank) = (&self.regs, &self.fpu.banks[self.regs.secure]);
        bank.access >> 20 & 3 == 3
            && bank.context & LSPACT == 0
            && regs.float_context
            && (!self.has_security
                || self.float_owner() == regs.secure && regs.secure_float == regs.secure && !self.is_denied_the_fpu())
    }

    /// Saves what an exception left unsaved, and starts a new floating-point context if there is none.
    pub(super) fn claim_float_state(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        let (owner, secure) = (self.float_owner(), self.regs.secure);
        let waiting = self.fpu.banks[owner];
        if waiting.context & LSPACT != 0 {
            if waiting.context & SPLIMVIOL == 0 {
                let (address, privileged) = (waiting.context_address, waiting.context & USER == 0);
                self.as_security(bus, owner, |cpu, bus| cpu.store_float_state(bus, address, privileged))
                    .map_err(|fault| fault.during(Phase::LazyStacking))?;
            }
            self.fpu.banks[owner].context &= !LSPACT;
        }
        self.fpu.shared_context = self.fpu.shared_context & !S | when(secure, S);
        let bank = self.fpu.banks[secure];
        if bank.context & ASPEN != 0 && (!self.regs.float_context || secure && !self.regs.secure_float) {
            let kept = when(!self.is_v8m(), !MODE_BITS);
            self.fpu.status.set_bits(self.fpu.status.bits() & kept | bank.default_modes);
            (self.regs.float_context, self.regs.secure_float) = (true, secure);
        }
        Ok(())
    }

    pub(in crate::cpu) fn float_frame_bytes(&self, secure: bool) -> u32 {
        FRAME_BYTES + when(self.saves_all_registers(secure), CALLEE_SAVED_BYTES)
    }

    /// The floating-point part of an exception's frame, after the integer part has had this outcome.
    pub(in crate::cpu) fn stack_float_state(
        &mut self,
        bus: &mut Bus,
        address: u32,
        integer_part: Result<(), Fault>,
    ) -> Result<(), Fault> {
        if self.has_security && self.is_float_state_unsaved() {
            return integer_part.and(Err(Fault::LAZY_STATE_ERROR));
        } else if self.fpu.shared_context & LSPEN != 0 {
            self.reserve_float_state(address, integer_part == Err(Fault::STACK_OVERFLOW));
            return integer_part;
        }
        let privileged = self.regs.is_privileged();
        integer_part.and(self.check_float_access(privileged))?;
        self.store_float_state(bus, address, privileged)
    }

    pub(in crate::cpu) fn unstack_float_state(
        &mut self,
        bus: &mut Bus,
        address: u32,
        privileged: bool,
    ) -> Result<(), Fault> {
        let secure = self.regs.secure;
        if !secure && self.fpu.banks[true].context & LSPACT != 0 {
            return Err(Fault::LAZY_STATE_ERROR);
        } else if self.fpu.banks[secure].context & LSPACT != 0 {
            // The registers were never saved, and so were never changed.
            self.fpu.banks[secure].context &= !LSPACT;
            return Ok(());
        }
        self.check_float_access(privileged)?;
        let [s @ .., status] = self.load_words::<17>(bus, address, privileged)?;
        if self.saves_all_registers(secure) {
            let rest = self.load_words::<16>(bus, address.wrapping_add(FRAME_BYTES), privileged)?;
            self.fpu.s[16..].copy_from_slice(&rest);
        }
        self.fpu.s[..16].copy_from_slice(&s);
        self.fpu.status.set_bits(status);
        Ok(())
    }

    /// FPCCR.CLRONRET keeps a handler's values from the code that it returns to.
    pub(in crate::cpu) fn clear_float_state_on_return(&mut self) -> Result<(), Fault> {
        if self.fpu.shared_context & CLRONRET != 0 && self.regs.float_context {
            if self.fpu.banks[true].context & LSPACT != 0 {
                return Err(Fault::LAZY_STATE_ERROR);
            }
            self.fpu.s[..16].fill(0);
            self.fpu.status.set_bits(0);
        }
        Ok(())
    }

    /// `vlstm` and `vlldm`.
    pub(in crate::cpu) fn transfer_float_state(
        &mut self,
        bus: &mut Bus,
        load: bool,
        address: u32,
    ) -> Result<(), Fault> {
        let privileged = self.regs.is_privileged();
        if !self.regs.secure {
            return Err(Fault::UNDEFINED_INSTRUCTION);
        } else if !self.regs.secure_float {
            return Ok(());
        }
        self.check_float_access(privileged)?;
        if !load && self.is_float_state_unsaved() {
            return Err(Fault::LAZY_STATE_ERROR);
        } else if address & 7 != 0 {
            return Err(Fault::UNALIGNED);
        } else if load {
            self.unstack_float_state(bus, address, privileged)?;
        } else if self.fpu.shared_context & LSPEN != 0 {
            self.reserve_float_state(address, false);
        } else {
            self.store_float_state(bus, address, privileged)?;
        }
        self.regs.float_context = load;
        Ok(())
    }

    /// Whether the registers hold Secure state.
    #[inline(always)]
    fn float_owner(&self) -> bool {
        self.fpu.shared_context & S != 0
    }

    fn is_float_state_unsaved(&self) -> bool {
        self.fpu.banks[self.float_owner()].context & LSPACT != 0
    }

    fn saves_all_registers(&self, secure: bool) -> bool {
        secure && self.fpu.shared_context & TS != 0
    }

    /// Notes where the registers will go if they are used, and which faults could be taken at that time.
    fn reserve_float_state(&mut self, address: u32, overflowed: bool) {
        let secure = self.regs.secure;
        let is_ready = |exception: Exception| self.would_preempt(exception.of_state(secure));
        let own = LSPACT
            | when(!self.regs.is_privileged(), USER)
            | when(self.regs.ipsr == 0, THREAD)
            | when(is_ready(Exception::MEM_MANAGE), MMRDY)
            | when(is_ready(Exception::USAGE_FAULT), UFRDY)
            | when(overflowed, SPLIMVIOL);
        let shared = when(secure, S)
            | when(!self.is_above_faults(), HFRDY)
            | when(is_ready(Exception::BUS_FAULT), BFRDY)
            | when(is_ready(Exception::SECURE_FAULT), SFRDY)
            | when(self.monitor_is_ready(), MONRDY);
        self.fpu.shared_context = self.fpu.shared_context & !(S | HFRDY | BFRDY | SFRDY | MONRDY) | shared;
        let bank = &mut self.fpu.banks[secure];
        (bank.context, bank.context_address) = (bank.context & ASPEN | own, address & !7);
    }

    fn store_float_state(&mut self, bus: &mut Bus, address: u32, privileged: bool) -> Result<(), Fault> {
        let (s, status) = (self.fpu.s, self.fpu.status.bits());
        self.store_words(bus, address, &s[..16], privileged)?;
        self.store_words(bus, address.wrapping_add(0x40), &[status], privileged)?;
        if self.saves_all_registers(self.regs.secure) {
            self.store_words(bus, address.wrapping_add(FRAME_BYTES), &s[16..], privileged)?;
            self.fpu.s.fill(0);
            self.fpu.status.set_bits(0);
        }
        Ok(())
    }
}
