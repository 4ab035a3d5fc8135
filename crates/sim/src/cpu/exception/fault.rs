//! Faults: their status bits, their escalation to HardFault, and lockup (ARMv7-M, sections B1.5.14 and B1.5.15).

use super::Exception;
use crate::cpu::{Bus, Cpu, State};

const MMARVALID: u32 = 1 << 7;
const BFARVALID: u32 = 1 << 15;
const SFARVALID: u32 = 1 << 6;
const MEM_MANAGE_BITS: u32 = 0xFF;
pub const BUS_FAULT_BITS: u32 = 0xFF00;

const HFSR_VECTTBL: u32 = 1 << 1;
const HFSR_FORCED: u32 = 1 << 30;
const HFSR_DEBUGEVT: u32 = 1 << 31;

/// What the PC reads as in lockup.
const LOCKUP_ADDRESS: u32 = 0xFFFF_FFFE;
const LOCKUP_ADDRESS_V8M: u32 = 0xEFFF_FFFE;

/// A configurable fault, as the status and address registers will show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    status: u32,
    address: u32,
    register: Register,
}

/// Where a fault's status goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Register {
    /// The CFSR of the code that is running.
    Own,
    /// The CFSR of this security state.
    OfState(bool),
    /// The SFSR.
    Security,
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
    pub const INVALID_ENTRY: Fault = Fault::of_security(0);
    pub const INVALID_SIGNATURE: Fault = Fault::of_security(1);
    pub const INVALID_EXCEPTION_RETURN: Fault = Fault::of_security(2);
    pub const INVALID_TRANSITION: Fault = Fault::of_security(4);
    pub const LAZY_STATE_ERROR: Fault = Fault::of_security(7);

    const fn at_bit(position: u32) -> Fault {
        Fault { status: 1 << position, address: 0, register: Register::Own }
    }

    const fn of_security(position: u32) -> Fault {
        Fault { register: Register::Security, ..Fault::at_bit(position) }
    }

    pub fn attribution_violation(address: u32) -> Fault {
        Fault { status: 1 << 3 | SFARVALID, address, register: Register::Security }
    }

    pub fn data_access_violation(address: u32) -> Fault {
        Fault { status: 1 << 1 | MMARVALID, address, register: Register::Own }
    }

    pub fn precise_bus_error(address: u32) -> Fault {
        Fault { status: 1 << 9 | BFARVALID, address, register: Register::Own }
    }

    /// The same fault, to be taken by this security state unless it is bound for one already.
    pub fn of_state(self, secure: bool) -> Fault {
        if self.register == Register::Own { Fault { register: Register::OfState(secure), ..self } } else { self }
    }

    pub fn is_bus_error(self) -> bool {
        self.status & BUS_FAULT_BITS != 0
    }

    /// The same error in a stack frame, for which only a SecureFault records an address.
    pub fn during(self, phase: Phase) -> Fault {
        let status = match (self.exception(), phase) {
            (Exception::MEM_MANAGE, _) => 1 << phase as u32,
            (Exception::BUS_FAULT, _) => 1 << 8 << phase as u32,
            (Exception::SECURE_FAULT, Phase::LazyStacking) => 1 << 5 | SFARVALID,
            _ => self.status,
        };
        Fault { status, ..self }
    }

    fn exception(self) -> Exception {
        if self.register == Register::Security {
            Exception::SECURE_FAULT
        } else if self.status & MEM_MANAGE_BITS != 0 {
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
        let exception = self.record_fault(fault);
        self.pend_or_escalate(exception);
    }

    /// Sets the fault's status and address, and returns its exception.
    pub(in crate::cpu) fn record_fault(&mut self, fault: Fault) -> Exception {
        let secure = match fault.register {
            Register::Security => {
                self.sau.fault_status |= fault.status;
                if fault.status & SFARVALID != 0 {
                    self.sau.fault_address = fault.address;
                }
                return Exception::SECURE_FAULT;
            }
            _ if fault.is_bus_error() => self.has_security,
            Register::Own => self.regs.secure,
            Register::OfState(secure) => secure,
        };
        let bank = &mut self.scb.banks[secure];
        if fault.status & (MMARVALID | BFARVALID) != 0 {
            bank.fault_address = fault.address;
            bank.fault_status &= !(MMARVALID | BFARVALID);
        }
        bank.fault_status |= fault.status;
        fault.exception().of_state(secure)
    }

    /// Pends an exception that the running code cannot wait for, or HardFault in its place.
    pub(in crate::cpu) fn pend_synchronous(&mut self, exception: Exception) {
        self.pend_or_escalate(exception.of_state(self.regs.secure));
    }

    /// An imprecise fault can wait for its turn, so it escalates only if BusFault is disabled.
    pub(in crate::cpu) fn pend_imprecise_fault(&mut self) {
        let exception = self.record_fault(Fault::IMPRECISE_BUS_ERROR);
        if self.port.nvic.is_enabled(exception) {
            self.port.nvic.pend(exception);
        } else {
            self.scb.hard_fault_status |= HFSR_FORCED;
            self.port.nvic.pend(self.hard_fault_for(exception));
        }
    }

    /// A breakpoint that neither a debugger nor the monitor can take.
    pub(in crate::cpu) fn escalate_breakpoint(&mut self) {
        self.escalate(Exception::USAGE_FAULT.of_state(self.regs.secure), HFSR_DEBUGEVT);
    }

    /// The vector of `exception` could not be read.
    pub(super) fn fail_vector(&mut self, bus: &mut Bus, exception: Exception) {
        self.scb.hard_fault_status |= HFSR_VECTTBL;
        if self.port.nvic.group_priority(exception) < 0 {
            self.activate(bus, exception);
            self.lock_up();
        } else {
            self.escalate(exception, HFSR_VECTTBL);
        }
    }

    fn pend_or_escalate(&mut self, exception: Exception) {
        if self.would_preempt(exception) {
            self.port.nvic.pend(exception)
        } else {
            self.escalate(exception, HFSR_FORCED)
        }
    }

    fn escalate(&mut self, exception: Exception, cause: u32) {
        let hard_fault = self.hard_fault_for(exception);
        if self.would_preempt(hard_fault) {
            self.scb.hard_fault_status |= cause;
            self.port.nvic.pend(hard_fault);
        } else {
            self.lock_up();
        }
    }

    fn hard_fault_for(&self, exception: Exception) -> Exception {
        let nvic = &self.port.nvic;
        Exception::HARD_FAULT.of_state(nvic.is_secure(exception) || !nvic.faults_are_non_secure)
    }

    fn lock_up(&mut self) {
        self.state = State::LockedUp;
        self.regs.pc = if self.is_v8m() { LOCKUP_ADDRESS_V8M } else { LOCKUP_ADDRESS };
        self.port.end_run();
    }
}
