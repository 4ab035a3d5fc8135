//! TrustZone's two security states: what each has a copy of, and the calls between them (ARMv8-M, chapter B3).

use std::ops::{Index, IndexMut};

use super::exception::Fault;
use super::ppb::Attribution;
use super::registers::{LR, SECURE_FLOAT, SP, bit, flag};
use super::{Bus, Cpu, Size, TraceKind};
use thumb::ItState;

/// What `blxns` leaves in the link register.
const FUNCTION_RETURN: u32 = 0xFEFF_FFFF;
/// Each halfword of `sg`.
const GATEWAY: u32 = 0xE97F;
/// What the IPSR shows to a Non-secure function that a Secure handler has called.
const HIDDEN_EXCEPTION: u16 = 1;

/// A copy for each security state, indexed by whether it is the Secure one. A core with no TrustZone is Non-secure.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Banked<T>([T; 2]);

impl<T: Clone> Banked<T> {
    pub fn new(value: T) -> Banked<T> {
        Banked([value.clone(), value])
    }
}

impl<T> Index<bool> for Banked<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, secure: bool) -> &T {
        &self.0[secure as usize]
    }
}

impl<T> IndexMut<bool> for Banked<T> {
    #[inline(always)]
    fn index_mut(&mut self, secure: bool) -> &mut T {
        &mut self.0[secure as usize]
    }
}

impl Cpu {
    /// Enters a security state, and takes up the stack that goes with it and with the mode.
    pub(super) fn switch_security(&mut self, bus: &mut Bus, secure: bool) {
        if secure != self.regs.secure {
            self.port.attend();
        }
        self.regs.select_stack(secure);
        self.follow_regime(bus.memory.cache);
    }

    /// Reaches memory with the rights of one security state. A fault belongs to that state too.
    pub(super) fn as_security<T>(
        &mut self,
        bus: &mut Bus,
        secure: bool,
        action: impl FnOnce(&mut Cpu, &mut Bus) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let own = self.regs.secure;
        self.switch_security(bus, secure);
        let result = action(self, bus);
        self.switch_security(bus, own);
        result.map_err(|fault| fault.of_state(secure))
    }

    /// Non-secure code may not fetch from Secure memory, except an `sg` where that memory is marked as callable.
    /// So the gateway runs here, in place of the fault that its fetch has raised.
    pub(super) fn pass_gateway_or_pend(&mut self, bus: &mut Bus, fault: Fault) {
        let pc = self.regs.pc;
        let is_gateway = |address| {
            self.attribution(address) == Some(Attribution::Callable)
                && bus.memory.read(address, Size::Half) == Some(GATEWAY)
        };
        if fault != Fault::INVALID_ENTRY || !self.regs.thumb || !is_gateway(pc) || !is_gateway(pc.wrapping_add(2)) {
            return self.pend_fault(fault);
        }
        let breaks = self.breaks_at(pc);
        if let Some(trace) = &mut bus.trace {
            trace.revise_last((!breaks).then_some(TraceKind::Plain), pc);
        }
        if breaks {
            return self.hit_breakpoint();
        }
        self.instructions += 1;
        self.regs.r[LR] &= !1;
        (self.regs.pc, self.regs.it, self.regs.secure_float) = (pc + 4, ItState::OUTSIDE, false);
        self.switch_security(bus, true);
    }

    /// `bxns` and `blxns`.
    pub(super) fn branch_non_secure(&mut self, bus: &mut Bus, target: u32, link: bool) -> Result<(), Fault> {
        let (leaves, next) = (!bit(target, 0), self.regs.pc | 1);
        if !self.regs.secure {
            return Err(Fault::UNDEFINED_INSTRUCTION);
        } else if !link && self.is_special_return(target) {
            self.exchange_to(target);
            return Ok(());
        } else if link && leaves {
            let frame = self.regs.r[SP].wrapping_sub(8);
            let status = u32::from(self.regs.ipsr) | flag(self.regs.secure_float, SECURE_FLOAT);
            self.check_stack(frame)?;
            self.store_words(bus, frame, &[next, status], self.regs.is_privileged())?;
            self.regs.set_sp(frame);
            self.regs.ipsr = self.regs.ipsr.min(HIDDEN_EXCEPTION);
        }
        if link {
            self.regs.r[LR] = if leaves { FUNCTION_RETURN } else { next };
        }
        if leaves {
            self.regs.secure_float = false;
            self.switch_security(bus, false);
        }
        self.exchange_to(target & !1 | 1);
        Ok(())
    }

    /// Whether a branch to this address returns from an exception, or from a call to a Non-secure function.
    pub(super) fn is_special_return(&self, target: u32) -> bool {
        let lowest = if self.is_v8m() { 0xFF00_0000 } else { 0xF000_0000 };
        target >= lowest && self.regs.ipsr != 0 || self.is_function_return(target)
    }

    pub(super) fn is_function_return(&self, target: u32) -> bool {
        self.has_security && target | 1 == FUNCTION_RETURN
    }

    pub(super) fn return_from_function(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        self.regs.pc = FUNCTION_RETURN & !1;
        let [target, status] =
            self.as_security(bus, true, |cpu, bus| cpu.load_words(bus, cpu.regs.r[SP], cpu.regs.is_privileged()))?;
        let ipsr = status as u16 & 0x1FF;
        if self.regs.ipsr != ipsr.min(HIDDEN_EXCEPTION) {
            return Err(Fault::INVALID_RETURN);
        }
        self.switch_security(bus, true);
        self.regs.set_sp(self.regs.r[SP].wrapping_add(8));
        (self.regs.ipsr, self.regs.secure_float) = (ipsr, bit(status, SECURE_FLOAT));
        self.regs.jump(target);
        if let Some(trace) = &mut bus.trace {
            trace.resolve_return(self.regs.pc);
        }
        Ok(())
    }
}
