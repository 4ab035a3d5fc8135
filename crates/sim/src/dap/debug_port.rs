//! The chip's SW-DP (ADIv5): identity, power requests, the sticky error and the way to the access port.

use super::memory_port::MemoryPort;
use super::wire::{Phase, Wire};
use crate::device::Family;
use crate::machine::Machine;

const ID_OR_ABORT: u8 = 0x0;
const CONTROL: u8 = 0x4;
const SELECT_OR_RESEND: u8 = 0x8;
const STICKY_ERROR: u32 = 1 << 5;
const CLEAR_STICKY_ERROR: u32 = 1 << 2;
const DEBUG_POWER_REQUEST: u32 = 1 << 28;
/// Each request's acknowledge is the bit above it.
const POWER_REQUESTS: u32 = DEBUG_POWER_REQUEST | 1 << 30;
const CONTROL_WRITABLE: u32 = POWER_REQUESTS | 0x0400_0F01;
/// What the clones of the F103 report: the port of a later core.
const CLONE_DPIDR: u32 = 0x2BA0_1477;

/// An answer other than OK, numbered as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Wait = 2,
    Fault = 4,
    NoAnswer = 7,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub is_access_port: bool,
    /// 0x0, 0x4, 0x8 or 0xC.
    pub address: u8,
    /// The value to write, or `None` to read.
    pub value: Option<u32>,
}

pub struct DebugPort {
    pub wire: Wire,
    control: u32,
    select: u32,
    last_read: u32,
    memory_port: MemoryPort,
}

impl DebugPort {
    pub fn new(family: Family) -> DebugPort {
        let wire = Wire::new(family != Family::G0);
        DebugPort { wire, control: 0, select: 0, last_read: 0, memory_port: MemoryPort::default() }
    }

    pub fn set_sticky_error(&mut self) {
        self.control |= STICKY_ERROR;
    }

    /// One SWD transfer. A read of the access port gives its own result, as a probe presents it.
    pub fn transfer(&mut self, request: Request, machine: &mut Machine) -> Result<u32, Refusal> {
        self.wire.interrupt();
        let Request { is_access_port, address, value } = request;
        let reads_id = !is_access_port && address == ID_OR_ABORT && value.is_none();
        match self.wire.phase {
            Phase::Active => {}
            Phase::AwaitsIdRead if reads_id => self.wire.phase = Phase::Active,
            _ => return Err(Refusal::NoAnswer),
        }
        let is_always_allowed = !is_access_port && (address == ID_OR_ABORT || address == CONTROL && value.is_none());
        if self.control & STICKY_ERROR != 0 && !is_always_allowed {
            return Err(Refusal::Fault);
        }
        if is_access_port { self.reach_access_port(request, machine) } else { Ok(self.own_register(request, machine)) }
    }

    fn own_register(&mut self, request: Request, machine: &mut Machine) -> u32 {
        match (request.address, request.value) {
            (ID_OR_ABORT, None) => {
                let options = machine.options();
                let usual = if options.clone { CLONE_DPIDR } else { machine.device().family.facts().dpidr };
                return options.dpidr.unwrap_or(usual);
            }
            (ID_OR_ABORT, Some(value)) if value & CLEAR_STICKY_ERROR != 0 => self.control &= !STICKY_ERROR,
            // The other bank holds the wire control register.
            (CONTROL, None) if self.select & 1 == 1 => return 0x40,
            (CONTROL, None) => return self.control | (self.control & POWER_REQUESTS) << 1,
            (CONTROL, Some(value)) if self.select & 1 == 0 => {
                self.control = value & CONTROL_WRITABLE;
                machine.soc.wires.debugger_was_seen |= value & DEBUG_POWER_REQUEST != 0;
            }
            (SELECT_OR_RESEND, Some(value)) => self.select = value,
            (_, None) => return self.last_read,
            (_, Some(_)) => {}
        }
        0
    }

    fn reach_access_port(&mut self, request: Request, machine: &mut Machine) -> Result<u32, Refusal> {
        let register = self.select as u8 & 0xF0 | request.address;
        let result = match self.select >> 24 {
            _ if self.control & DEBUG_POWER_REQUEST == 0 => Err(Refusal::Fault),
            0 => self.memory_port.access(register, request.value, machine),
            _ => Ok(0),
        };
        match (result, request.value) {
            (Ok(value), None) => self.last_read = value,
            (Err(Refusal::Fault), written) => {
                self.set_sticky_error();
                // A write has been acknowledged before it fails: the next transfer gets the FAULT.
                return written.map(|_| 0).ok_or(Refusal::Fault);
            }
            _ => {}
        }
        result
    }
}
