//! Which accesses the core allows, by the security attribution, the MPU and the default memory map.

use super::access::is_executable_by_default;
use super::exception::Fault;
use super::ppb::{self, Attribution, Intent, MemoryType, Mpu};
use super::registers::flag;
use super::{Cpu, Size};

impl Cpu {
    /// Whether anything but the default memory map has a say.
    #[inline(always)]
    pub(super) fn is_protected(&self) -> bool {
        self.has_security || self.mpu[false].is_enabled()
    }

    pub(super) fn check_execute(&self, address: u32) -> Result<(), Fault> {
        match (self.regs.secure, self.attribution(address)) {
            (true, Some(Attribution::NonSecure)) => return Err(Fault::INVALID_TRANSITION),
            (false, Some(Attribution::Callable | Attribution::Secure)) => return Err(Fault::INVALID_ENTRY),
            _ => {}
        }
        let verdict =
            self.mpu_for(address).and_then(|mpu| mpu.permits(address, Intent::Execute, self.regs.is_privileged()));
        let allowed = verdict.unwrap_or(is_executable_by_default(address)) && address < ppb::START;
        if allowed { Ok(()) } else { Err(Fault::INSTRUCTION_ACCESS_VIOLATION) }
    }

    #[inline(always)]
    pub(super) fn check_data(&self, address: u32, intent: Intent, privileged: bool) -> Result<(), Fault> {
        if !self.is_protected() {
            Ok(())
        } else if !self.regs.secure && self.is_secure_memory(address) {
            Err(Fault::attribution_violation(address))
        } else if self.mpu_for(address).is_some_and(|mpu| mpu.permits(address, intent, privileged) == Some(false)) {
            Err(Fault::data_access_violation(address))
        } else {
            Ok(())
        }
    }

    /// Whether an access must be made byte by byte. The Cortex-M7 and M33 refuse to do that to a device.
    #[inline(always)]
    pub(super) fn must_split(&self, address: u32, size: Size) -> Result<bool, Fault> {
        if address & (size.bytes() - 1) == 0 {
            return Ok(false);
        }
        let is_strict = self.config.model.is_m7() || self.is_v8m();
        let is_device = matches!(self.memory_type(address), MemoryType::StronglyOrdered | MemoryType::Device);
        if self.controls().traps_unaligned() || is_strict && is_device { Err(Fault::UNALIGNED) } else { Ok(true) }
    }

    /// Whether the core goes on before a store's error can arrive.
    pub(super) fn is_buffered(&self, address: u32) -> bool {
        if ppb::contains(address) || self.is_v6m() || self.is_v8m() {
            return false;
        }
        self.config.model.is_m7()
            || self.controls().buffers_writes() && self.memory_type(address) != MemoryType::StronglyOrdered
    }

    /// CCR.BFHFNMIGN lets a fault handler probe addresses: the error is then only recorded.
    pub(super) fn precise_bus_fault(&mut self, address: u32) -> Result<(), Fault> {
        let fault = Fault::precise_bus_error(address);
        if self.controls().ignores_bus_faults_in_handlers() && self.is_above_faults() {
            self.record_fault(fault);
            return Ok(());
        }
        Err(fault)
    }

    /// Fails if the stack pointer in use may not take this value.
    #[inline(always)]
    pub(super) fn check_stack(&self, pointer: u32) -> Result<(), Fault> {
        let overflows = pointer < self.regs.stack_limit
            && !(self.controls().ignores_stack_limit_in_handlers() && self.is_above_faults());
        if overflows { Err(Fault::STACK_OVERFLOW) } else { Ok(()) }
    }

    pub(super) fn memory_type(&self, address: u32) -> MemoryType {
        self.mpu_for(address).and_then(|mpu| mpu.memory_type(address)).unwrap_or(MemoryType::by_default(address))
    }

    pub(super) fn is_secure_memory(&self, address: u32) -> bool {
        self.attribution(address) > Some(Attribution::NonSecure)
    }

    /// `None` where both security states are at home.
    pub(super) fn attribution(&self, address: u32) -> Option<Attribution> {
        (self.has_security && !ppb::contains(address)).then(|| self.sau.attribution(address))
    }

    /// What `tt` answers.
    pub(super) fn test_target(&self, address: u32, alternate: bool, unprivileged: bool) -> u32 {
        let (secure, mut answer) = (self.regs.secure && !alternate, 0);
        if alternate || self.regs.is_privileged() {
            let privileged = !unprivileged && (self.regs.ipsr != 0 || !self.regs.banks[secure].unprivileged_thread);
            let mpu = self.mpu_of(secure, address);
            let may = |intent| mpu.is_none_or(|mpu| mpu.permits(address, intent, privileged) != Some(false));
            let region = mpu.and_then(|mpu| mpu.region(address)).map_or(0, |number| 1 << 16 | number as u32);
            answer = region | flag(may(Intent::Read), 18) | flag(may(Intent::Write), 19);
        }
        match self.attribution(address) {
            _ if !self.regs.secure => answer,
            None => answer | 1 << 22,
            Some(attribution) => {
                let region = self.sau.region(address).map_or(0, |number| 1 << 17 | (number as u32) << 8);
                let rights = if attribution == Attribution::NonSecure { (answer & 3 << 18) << 2 } else { 1 << 22 };
                // The chip's own attribution unit numbers its regions by the address's top four bits.
                answer | region | rights | 1 << 23 | address >> 28 << 24
            }
        }
    }

    #[inline(always)]
    fn mpu_for(&self, address: u32) -> Option<&Mpu> {
        self.mpu_of(self.regs.secure, address)
    }

    #[inline(always)]
    fn mpu_of(&self, secure: bool, address: u32) -> Option<&Mpu> {
        let mpu = &self.mpu[secure];
        let applies =
            mpu.is_enabled() && !ppb::contains(address) && (mpu.covers_fault_handlers() || !self.is_urgent(secure));
        applies.then_some(mpu)
    }
}
