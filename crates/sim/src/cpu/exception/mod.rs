//! The exception model: priorities, faults and their escalation, entry and return (ARMv7-M, section B1.5).

mod fault;
mod nvic;
mod set;
mod stacking;

pub use fault::{BUS_FAULT_BITS, Fault, Phase};
pub use nvic::Nvic;
pub use set::Set;

use super::Cpu;

/// An exception number, plus 256 for the Secure one where each security state has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception(pub u16);

impl Exception {
    pub const NMI: Exception = Exception(2);
    pub const HARD_FAULT: Exception = Exception(3);
    pub const MEM_MANAGE: Exception = Exception(4);
    pub const BUS_FAULT: Exception = Exception(5);
    pub const USAGE_FAULT: Exception = Exception(6);
    pub const SECURE_FAULT: Exception = Exception(7);
    pub const SV_CALL: Exception = Exception(11);
    pub const DEBUG_MONITOR: Exception = Exception(12);
    pub const PEND_SV: Exception = Exception(14);
    pub const SYS_TICK: Exception = Exception(15);
    pub const FIRST_INTERRUPT: u16 = 16;
    const SECURE_HARD_FAULT: Exception = Exception::HARD_FAULT.of_state(true);

    /// This security state's own exception, if each has one.
    pub const fn of_state(self, secure: bool) -> Exception {
        if secure && matches!(self.0, 3 | 4 | 6 | 11 | 14 | 15) { Exception(self.0 + 256) } else { self }
    }

    pub fn number(self) -> u16 {
        self.0 % 256
    }
}

/// Lower numbers preempt higher ones. NMI and HardFault are negative.
pub type Priority = i16;
const THREAD_PRIORITY: Priority = 256;

impl Cpu {
    /// The priority that an exception must beat.
    fn execution_priority(&self, with_primask: bool) -> Priority {
        self.masking_priority(with_primask).min(self.port.nvic.active_priority())
    }

    /// The part of the execution priority that the mask registers give.
    pub(super) fn masking_priority(&self, with_primask: bool) -> Priority {
        let nvic = &self.port.nvic;
        let of_state = |secure: bool| match &self.regs.banks[secure] {
            bank if bank.faultmask && (secure || nvic.faults_are_non_secure) => {
                nvic.group_priority(Exception::HARD_FAULT.of_state(secure))
            }
            bank if bank.faultmask || bank.primask && with_primask => nvic.group_of(0, secure),
            bank if bank.basepri != 0 => nvic.group_of(bank.basepri.into(), secure),
            _ => THREAD_PRIORITY,
        };
        if self.has_security { of_state(false).min(of_state(true)) } else { of_state(false) }
    }

    pub(super) fn masks_any_interrupt(&self) -> bool {
        self.masking_priority(true) < THREAD_PRIORITY
    }

    /// Whether the running code has a negative priority, where no fault handler of its own can run.
    pub(super) fn is_above_faults(&self) -> bool {
        self.is_urgent(self.regs.secure)
    }

    /// Whether this security state has asked for a negative priority.
    pub(super) fn is_urgent(&self, secure: bool) -> bool {
        let nvic = &self.port.nvic;
        self.regs.banks[secure].faultmask
            || nvic.is_active(Exception::HARD_FAULT.of_state(secure))
            || nvic.is_active(Exception::NMI) && nvic.is_secure(Exception::NMI) == secure
    }

    /// Whether the exception, were it pending, would be taken now.
    pub(super) fn would_preempt(&self, exception: Exception) -> bool {
        let nvic = &self.port.nvic;
        nvic.is_enabled(exception) && nvic.group_priority(exception) < self.execution_priority(true)
    }

    pub(super) fn preempting_exception(&self, with_primask: bool) -> Option<Exception> {
        let exception = self.port.nvic.most_urgent(self.debug.masks_interrupts())?;
        (self.port.nvic.group_priority(exception) < self.execution_priority(with_primask)).then_some(exception)
    }
}
