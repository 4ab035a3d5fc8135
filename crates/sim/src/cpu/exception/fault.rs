//! Faults: their status bits, their escalation to HardFault, and lockup (ARMv7-M, sections B1.5.14 and B1.5.15).

use super::Exception;
use crate::cpu::{Cpu, State};

const MMARVALID: u32 = 1 << 7;
const BFARVALID: u32 = 1 << 15;
const MEM_MANAGE_BITS: u32 = 0xFF;
const BUS_FAULT_BITS: u32 = 0xFF00;

const HFSR_VECTTBL: u32 = 1 << 1;
const HFSR_FORCED: u32 = 1 << 30;
const HFSR_DEBUGEVT: u32 = 1 << 31;

/// What the PC reads as in lockup.
const LOCKUP_ADDRESS: u32 = 0xFFFF_FFFE;

/// A configurable fault, as the CFSR and the fault address register will show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub status: u32,
    address: u32,
}

/// An access that the core makes by itself. The discriminant is the position of its error bit in MMFSR and BFSR.
#[derive(Clone, Copy)]
pub enum Phase {
    Unstacking = 3,
    Stacking = 4,
    LazyStacking = 5,
}

impl Fault {
    pub const INSTRUCTION_ACCESS_VIOLATION: Fault = Fault::at_bit(0);
    pub const INSTRUCTION_BUS_ERROR: Fault = Fault::at_bit(8);
    const IMPRECISE_BUS_ERROR: Fault = Fault::at_bit(10);
    pub const UNDEFINED_INSTRUCTION: Fault = Fault::at_bit(16);
    pub const INVALID_STATE: Fault = Fault::at_bit(17);
    pub const INVALID_RETURN: Fault = Fault::at_bit(18);
    pub const NO_COPROCESSOR: Fault = Fault::at_bit(19);
    pub const STACK_OVERFLOW: Fault = Fault::at_bit(20);
    pub const UNALIGNED: Fault = Fault::at_bit(24);
    pub const DIVIDE_BY_ZERO: Fault = Fault::at_bit(25);
    /// The bits that say which fault the address belongs to.
    pub const ADDRESS_VALID: u32 = MMARVALID | BFARVALID;

    const fn at_bit(position: u32) -> Fault {
        Fault { status: 1 << position, address: 0 }
    }

    pub fn data_access_violation(address: u32) -> Fault {
        Fault { status: 1 << 1 | MMARVALID, address }
    }

    pub fn precise_bus_error(address: u32) -> Fault {
        Fault { status: 1 << 9 | BFARVALID, address }
    }

    pub fn address(self) -> Option<u32> {
        (self.status & Fault::ADDRESS_VALID != 0).then_some(self.address)
    }

    pub fn is_bus_error(self) -> bool {
        self.status & BUS_FAULT_BITS != 0
    }

    /// The same error in a stack frame, for which no address is recorded.
    pub(super) fn during(self, phase: Phase) -> Fault {
        Fault::at_bit(phase as u32 + if self.is_bus_error() { 8 } else { 0 })
    }

    fn exception(self) -> Exception {
        if self.status & MEM_MANAGE_BITS != 0 {
            Exception::MEM_MANAGE
        } else if self.is_bus_error() {
            Exception::BUS_FAULT
        } else {
            Exception::USAGE_FAULT
        }
    }
}

impl Cpu {
    pub(in crate::cpu) fn pend_fault(&mut self, fault: Fault) {
        self.scb.record(fault);
        self.pend_synchronous(fault.exception());
    }

    /// Pends an exception that cannot wait, or HardFault in its place.
    pub(in crate::cpu) fn pend_synchronous(&mut self, exception: Exception) {
        if self.would_preempt(exception) { self.port.nvic.pend(exception) } else { self.pend_hard_fault(HFSR_FORCED) }
    }

    /// An imprecise fault can wait for its turn, so it escalates only if BusFault is disabled.
    pub(in crate::cpu) fn pend_imprecise_fault(&mut self) {
        self.scb.record(Fault::IMPRECISE_BUS_ERROR);
        if self.port.nvic.is_enabled(Exception::BUS_FAULT) {
            self.port.nvic.pend(Exception::BUS_FAULT);
        } else {
            self.scb.hard_fault_status |= HFSR_FORCED;
            self.port.nvic.pend(Exception::HARD_FAULT);
        }
    }

    /// A breakpoint that neither a debugger nor the monitor can take.
    pub(in crate::cpu) fn escalate_breakpoint(&mut self) {
        self.pend_hard_fault(HFSR_DEBUGEVT);
    }

    /// The vector of `exception` could not be read.
    pub(super) fn fail_vector(&mut self, exception: Exception) {
        self.scb.hard_fault_status |= HFSR_VECTTBL;
        if matches!(exception, Exception::NMI | Exception::HARD_FAULT) {
            self.activate(exception);
            self.lock_up();
        } else {
            self.pend_hard_fault(HFSR_VECTTBL);
        }
    }

    fn pend_hard_fault(&mut self, cause: u32) {
        if self.is_above_faults() {
            self.lock_up();
        } else {
            self.scb.hard_fault_status |= cause;
            self.port.nvic.pend(Exception::HARD_FAULT);
        }
    }

    fn lock_up(&mut self) {
        self.state = State::LockedUp;
        self.regs.pc = LOCKUP_ADDRESS;
        self.port.end_run();
    }
}
