//! The chip's SW-DP (ADIv5, "The Debug Port"): its identity, power requests, the sticky error and the way to the access port.
//!
//! It belongs to the chip and speaks only SWD, so any kind of probe can stand before it.

mod memory_port;
mod ports;
mod wire;

use self::memory_port::MemoryPort;
use self::ports::MOST_PORTS;
use self::wire::{Phase, Wire};
use crate::machine::Machine;
use crate::options::ReadProtection;

const ID_OR_ABORT: u8 = 0x0;
const CONTROL: u8 = 0x4;
const SELECT_OR_RESEND: u8 = 0x8;
const STICKY_ERROR: u32 = 1 << 5;
const CLEAR_STICKY_ERROR: u32 = 1 << 2;
const DEBUG_POWER_REQUEST: u32 = 1 << 28;
/// Each request's acknowledge is the bit above it.
const POWER_REQUESTS: u32 = DEBUG_POWER_REQUEST | 1 << 30;
const CONTROL_WRITABLE: u32 = POWER_REQUESTS | 0x0400_0F01;
/// What counterfeit Cortex-M3 parts report: the port of a later core.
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

#[derive(Clone, PartialEq)]
pub struct DebugPort {
    wire: Wire,
    control: u32,
    select: u32,
    last_read: u32,
    /// The registers of the access port that was last used, and those of each as it was left.
    memory_port: MemoryPort,
    last_port: usize,
    ports: [MemoryPort; MOST_PORTS],
}

impl DebugPort {
    pub fn new(has_jtag: bool) -> DebugPort {
        DebugPort {
            wire: Wire::new(has_jtag),
            control: 0,
            select: 0,
            last_read: 0,
            memory_port: MemoryPort::default(),
            last_port: 0,
            ports: Default::default(),
        }
    }

    pub fn set_sticky_error(&mut self) {
        self.control |= STICKY_ERROR;
    }
}

impl Machine {
    /// Whether the debug port is powered, clocked and connected to its pins.
    pub fn answers_swd(&self) -> bool {
        self.is_powered()
            && self.debug_port_off().is_none()
            && self.state.soc.wires.option_bytes.read_protection != ReadProtection::Level2
    }

    /// Clocks `count` bits in on SWDIO, lowest first.
    pub fn swd_sequence(&mut self, bytes: &[u8], count: usize) {
        if self.answers_swd() {
            self.state.debug_port.wire.shift(bytes, count);
        }
    }

    /// One SWD transfer. A read of the access port returns its own result, as a probe presents it.
    pub fn swd_transfer(&mut self, request: Request) -> Result<u32, Refusal> {
        if !self.answers_swd() {
            return Err(Refusal::NoAnswer);
        }
        let (port, Request { is_access_port, address, value }) = (&mut self.state.debug_port, request);
        port.wire.interrupt();
        let reads_id = !is_access_port && address == ID_OR_ABORT && value.is_none();
        match port.wire.phase {
            Phase::Active => {}
            Phase::AwaitsIdRead if reads_id => port.wire.phase = Phase::Active,
            _ => return Err(Refusal::NoAnswer),
        }
        let is_always_allowed = !is_access_port && (address == ID_OR_ABORT || address == CONTROL && value.is_none());
        if port.control & STICKY_ERROR != 0 && !is_always_allowed {
            return Err(Refusal::Fault);
        }
        if is_access_port { self.reach_access_port(request) } else { Ok(self.debug_port_register(request)) }
    }

    fn debug_port_register(&mut self, request: Request) -> u32 {
        let (port, options) = (&mut self.state.debug_port, &self.chip.options);
        match (request.address, request.value) {
            (ID_OR_ABORT, None) => {
                return options.dpidr.unwrap_or(if options.clone {
                    CLONE_DPIDR
                } else {
                    self.chip.device.family.dpidr
                });
            }
            (ID_OR_ABORT, Some(value)) if value & CLEAR_STICKY_ERROR != 0 => port.control &= !STICKY_ERROR,
            // The other bank holds the wire control register.
            (CONTROL, None) if port.select & 1 == 1 => return 0x40,
            (CONTROL, None) => return port.control | (port.control & POWER_REQUESTS) << 1,
            (CONTROL, Some(value)) if port.select & 1 == 0 => {
                port.control = value & CONTROL_WRITABLE;
                self.state.soc.wires.debugger_was_seen |= value & DEBUG_POWER_REQUEST != 0;
            }
            (SELECT_OR_RESEND, Some(value)) => port.select = value,
            (_, None) => return port.last_read,
            (_, Some(_)) => {}
        }
        0
    }

    fn reach_access_port(&mut self, request: Request) -> Result<u32, Refusal> {
        let DebugPort { select, control, .. } = self.state.debug_port;
        let result = match control & DEBUG_POWER_REQUEST {
            0 => Err(Refusal::Fault),
            _ => self.access_port_register((select >> 24) as u8, select as u8 & 0xF0 | request.address, request.value),
        };
        match (result, request.value) {
            (Ok(value), None) => self.state.debug_port.last_read = value,
            (Err(Refusal::Fault), written) => {
                self.state.debug_port.set_sticky_error();
                // A write has been acknowledged before it fails: the next transfer gets the FAULT.
                return written.map(|_| 0).ok_or(Refusal::Fault);
            }
            _ => {}
        }
        result
    }
}
