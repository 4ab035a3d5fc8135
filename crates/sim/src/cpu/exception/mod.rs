//! The exception model: priorities, faults and their escalation, entry and return (ARMv7-M, section B1.5).

mod fault;
mod nvic;
mod set;
mod stacking;

pub use fault::Fault;
pub use nvic::Nvic;
pub use set::Set;

use super::Cpu;

/// An exception number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception(pub u16);

impl Exception {
    pub const NMI: Exception = Exception(2);
    pub const HARD_FAULT: Exception = Exception(3);
    pub const MEM_MANAGE: Exception = Exception(4);
    pub const BUS_FAULT: Exception = Exception(5);
    pub const USAGE_FAULT: Exception = Exception(6);
    pub const SV_CALL: Exception = Exception(11);
    pub const DEBUG_MONITOR: Exception = Exception(12);
    pub const PEND_SV: Exception = Exception(14);
    pub const SYS_TICK: Exception = Exception(15);
    pub const FIRST_INTERRUPT: u16 = 16;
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
        let (regs, nvic) = (&self.regs, &self.port.nvic);
        if regs.faultmask {
            -1
        } else if regs.primask && with_primask {
            0
        } else if regs.basepri != 0 {
            nvic.group_of(regs.basepri.into())
        } else {
            THREAD_PRIORITY
        }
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
