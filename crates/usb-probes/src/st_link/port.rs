//! How an ST-Link's firmware reaches the chip: port registers, memory and core registers, as SWD transfers.

use std::collections::BTreeSet;
use std::time::Duration;

use sim::{Refusal, Request, Wires};

use super::{BAD_COMMAND, OK};
use crate::{number, word, words};

pub type Status = u8;
/// The port number that means the debug port itself.
pub const DEBUG_PORT: u16 = 0xFFFF;

const NO_ID: Status = 0x09;
const MISALIGNED: Status = 0x0A;
const AP_WAIT: Status = 0x10;
const AP_FAULT: Status = 0x11;
const DP_WAIT: Status = 0x14;
const DP_FAULT: Status = 0x15;
const DP_ERROR: Status = 0x16;
const PORT_NOT_OPEN: Status = 0x1D;

const ABORT: u8 = 0x0;
const CONTROL: u8 = 0x4;
const SELECT: u8 = 0x8;
const READ_BUFFER: u8 = 0xC;
const CLEAR_ERRORS: u32 = 0x1E;
const POWER_UP: u32 = 0x5000_0000;
const CSW: u8 = 0x00;
const TAR: u8 = 0x04;
const DRW: u8 = 0x0C;
const IDR: u8 = 0xFC;
const INCREMENT: u32 = 0x10;
/// The attributes of a memory command that gives none. ST does not document them, so these are the least helpful that
/// could be: not cacheable, and non-secure.
const DEFAULT_ATTRIBUTES: u32 = 0x6300_0000;

const AIRCR: u32 = 0xE000_ED0C;
const DHCSR: u32 = 0xE000_EDF0;
const DCRSR: u32 = 0xE000_EDF4;
const DCRDR: u32 = 0xE000_EDF8;
const REGISTER_READY: u32 = 1 << 16;

pub struct Port {
    /// Firmware that knows of several access ports wants each but the first opened before use.
    pub must_be_opened: bool,
    open: BTreeSet<u8>,
    select: Option<u32>,
}

/// What a memory command asks for.
#[derive(Clone, Copy)]
pub struct Block {
    pub index: u8,
    pub attributes: u32,
    pub address: u32,
    pub width: usize,
    pub is_read: bool,
}

impl Port {
    pub fn new(must_be_opened: bool) -> Port {
        Port { must_be_opened, open: BTreeSet::new(), select: None }
    }

    pub fn set_open(&mut self, index: u8, is_open: bool) {
        _ = if is_open { self.open.insert(index) } else { self.open.remove(&index) };
    }

    /// Switches the chip to SWD, and powers its debug port up.
    pub fn enter(&mut self, wires: &mut Wires) -> Result<(), Status> {
        let bits = [[0xFF; 7].as_slice(), &[0x9E, 0xE7], &[0xFF; 7], &[0]].concat();
        wires.sequence(&bits, 8 * bits.len());
        self.open.clear();
        self.register(wires, DEBUG_PORT, 0, None).map_err(|_| NO_ID)?;
        for (register, value) in [(ABORT, CLEAR_ERRORS), (SELECT, 0), (CONTROL, POWER_UP)] {
            self.register(wires, DEBUG_PORT, register, Some(value))?;
        }
        Ok(())
    }

    /// One register of a port. A write is posted, and an error stays until the host clears it.
    pub fn register(&mut self, wires: &mut Wires, port: u16, register: u8, value: Option<u32>) -> Result<u32, Status> {
        let is_access_port = port != DEBUG_PORT;
        if is_access_port {
            if self.must_be_opened && port != 0 && register != IDR && !self.open.contains(&(port as u8)) {
                return Err(PORT_NOT_OPEN);
            }
            let select = u32::from(port) << 24 | u32::from(register & 0xF0);
            if self.select != Some(select) {
                self.register(wires, DEBUG_PORT, SELECT, Some(select))?;
            }
        }
        let result = wires.transfer(Request { is_access_port, address: register & 0xC, value });
        if !is_access_port && register == SELECT && value.is_some() {
            self.select = result.ok().and(value);
        }
        result.map_err(|refusal| match (refusal, is_access_port) {
            (Refusal::Wait, true) => AP_WAIT,
            (Refusal::Wait, false) => DP_WAIT,
            (Refusal::Fault, true) => AP_FAULT,
            (Refusal::Fault, false) => DP_FAULT,
            (Refusal::NoAnswer, _) => DP_ERROR,
        })
    }

    /// Reads or writes `data`. The firmware clears the error of an access that fails.
    pub fn block(&mut self, wires: &mut Wires, block: Block, data: &mut [u8]) -> Result<(), Status> {
        if !(block.address as usize | data.len()).is_multiple_of(block.width) {
            return Err(MISALIGNED);
        }
        self.try_block(wires, block, data).map_err(|status| {
            let _ = self.register(wires, DEBUG_PORT, ABORT, Some(CLEAR_ERRORS));
            if status == DP_FAULT { AP_FAULT } else { status }
        })
    }

    fn try_block(&mut self, wires: &mut Wires, block: Block, data: &mut [u8]) -> Result<(), Status> {
        let (port, width) = (u16::from(block.index), block.width);
        let attributes = if block.attributes == 0 { DEFAULT_ATTRIBUTES } else { block.attributes };
        self.register(wires, port, CSW, Some(attributes | INCREMENT | width.ilog2()))?;
        for (index, unit) in data.chunks_mut(width).enumerate() {
            let address = block.address.wrapping_add((index * width) as u32);
            if index == 0 || address.is_multiple_of(1024) {
                self.register(wires, port, TAR, Some(address))?;
            }
            let lane = 8 * (address & 3);
            let written = (!block.is_read).then(|| (number::<4>(unit, 0) as u32) << lane);
            let read = self.register(wires, port, DRW, written)?;
            if block.is_read {
                unit.copy_from_slice(&(read >> lane).to_le_bytes()[..width]);
            }
        }
        self.register(wires, DEBUG_PORT, READ_BUFFER, None).map(drop)
    }

    pub fn word(&mut self, wires: &mut Wires, index: u8, address: u32, value: Option<u32>) -> Result<u32, Status> {
        let mut data = value.unwrap_or(0).to_le_bytes();
        self.block(wires, Block { index, attributes: 0, address, width: 4, is_read: value.is_none() }, &mut data)?;
        Ok(u32::from_le_bytes(data))
    }

    pub fn reset_system(&mut self, wires: &mut Wires) -> Result<(), Status> {
        self.word(wires, 0, AIRCR, Some(0x05FA_0004)).map(drop)
    }

    pub fn core_register(&mut self, wires: &mut Wires, selector: u8, value: Option<u32>) -> Result<u32, Status> {
        if value.is_some() {
            self.word(wires, 0, DCRDR, value)?;
        }
        self.word(wires, 0, DCRSR, Some(u32::from(value.is_some()) << 16 | u32::from(selector)))?;
        for _ in 0..100 {
            if self.word(wires, 0, DHCSR, None)? & REGISTER_READY != 0 {
                break;
            }
            wires.wait(Duration::from_micros(10));
        }
        value.map_or_else(|| self.word(wires, 0, DCRDR, None), Ok)
    }

    /// Runs `count` items, whose kinds come first in `list` and then their arguments. Gives values, then statuses.
    pub fn run_list(&mut self, wires: &mut Wires, count: usize, list: &[u8]) -> Vec<u8> {
        let (mut index, mut address) = (0, 0);
        let (values, statuses): (Vec<u32>, Vec<u32>) = (0..count)
            .map(|item| {
                let argument = word(list, count.next_multiple_of(4) + 4 * item);
                let outcome = match list[item] {
                    1 => Ok(std::mem::replace(&mut address, argument)),
                    2 => self.word(wires, index, address, Some(argument)),
                    3 => self.word(wires, index, argument, None),
                    5 => Ok(std::mem::replace(&mut index, argument as u8).into()),
                    _ => Err(BAD_COMMAND),
                };
                (outcome.unwrap_or(0), u32::from(outcome.err().unwrap_or(OK)))
            })
            .unzip();
        words(&[values, statuses].concat())
    }
}
