//! One channel of MDMA, with its linked list (RM0433, chapter 14).

use super::{Demand, DmaBus, Fifo, exchange, size_of};
use crate::cpu::{BusError, Size};
use crate::peripherals::{Write, field, is_set};

const ISR: u32 = 0x00;
const IFCR: u32 = 0x04;
const ESR: u32 = 0x08;
const CR: u32 = 0x0C;
// The registers of a node, which lie in this order from `FIRST_OF_NODE`.
const FIRST_OF_NODE: u32 = 0x10;
const TCR: usize = 0;
const BNDTR: usize = 1;
const SAR: usize = 2;
const BRUR: usize = 4;
const LAR: usize = 5;
const TBR: usize = 6;
const MAR: usize = 8;
const MDR: usize = 9;

// In CR.
const ENABLED: u32 = 1;
const SOFTWARE_REQUEST: u32 = 1 << 16;
// In ISR. Each one's interrupt enable lies one bit higher in CR.
const ERROR: u32 = 1 << 0;
const CHANNEL_COMPLETE: u32 = 1 << 1;
const REPEATS_COMPLETE: u32 = 1 << 2;
const BLOCK_COMPLETE: u32 = 1 << 3;
const BUFFER_COMPLETE: u32 = 1 << 4;
// In ESR.
const WRITE_ERROR: u32 = 1 << 7;
const LINK_ERROR: u32 = 1 << 8;
const MASK_ERROR: u32 = 1 << 9;
const ADDRESS_ERROR: u32 = 1 << 10;
const SIZE_ERROR: u32 = 1 << 11;
// In TCR.
const PACKS: u32 = 25;
const BY_SOFTWARE: u32 = 30;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct MasterChannel {
    flags: u32,
    errors: u32,
    control: u32,
    node: [u32; 10],
    /// BNDT as it was written or loaded.
    block_size: u32,
    fifo: Fifo,
    /// The bytes read since the last buffer ended.
    buffered: u32,
    is_serving: bool,
}

impl MasterChannel {
    pub fn read(&self, offset: u32) -> u32 {
        match offset {
            ISR => self.flags | u32::from(self.is_serving) << 16,
            IFCR => 0,
            ESR => self.errors,
            CR => self.control,
            _ => self.node.get((offset - FIRST_OF_NODE) as usize / 4).copied().unwrap_or(0),
        }
    }

    pub fn write(&mut self, offset: u32, data: Write) {
        let (value, was_enabled) = (data.merge(self.read(offset)), self.control & ENABLED != 0);
        match offset {
            IFCR => {
                self.flags &= !value;
                self.errors *= self.flags & ERROR;
            }
            CR => {
                self.control = value & 0x70FF;
                match (was_enabled, value & ENABLED != 0) {
                    (true, false) => self.stop(CHANNEL_COMPLETE),
                    (false, true) => {
                        (self.fifo, self.buffered, self.block_size) = (Fifo::default(), 0, self.remaining())
                    }
                    _ => {}
                }
                self.is_serving |= value & (SOFTWARE_REQUEST | ENABLED) == SOFTWARE_REQUEST | ENABLED;
            }
            FIRST_OF_NODE..0x38 if !was_enabled => self.node[(offset - FIRST_OF_NODE) as usize / 4] = value,
            _ => {}
        }
    }

    fn stop(&mut self, flag: u32) {
        self.flags |= flag;
        self.control &= !ENABLED;
        self.is_serving = false;
    }

    pub fn is_interrupting(&self) -> bool {
        self.flags & self.control >> 1 != 0
    }

    pub fn priority(&self) -> u32 {
        field(self.control, 6, 2)
    }

    pub fn demand(&self) -> Demand {
        match self.control & ENABLED != 0 {
            true if self.is_serving => Demand::Bus,
            true if !is_set(self.node[TCR], BY_SOFTWARE) => Demand::Request(field(self.node[TBR], 0, 6)),
            _ => Demand::Idle,
        }
    }

    fn remaining(&self) -> u32 {
        field(self.node[BNDTR], 0, 17)
    }

    /// A two-bit field of TCR that the source (0) has at `shift`, and the destination (1) next to it.
    fn setting(&self, side: usize, shift: u32) -> u32 {
        field(self.node[TCR], shift + 2 * side as u32, 2)
    }

    fn width(&self, side: usize) -> u32 {
        1 << self.setting(side, 4)
    }

    fn take_address(&mut self, side: usize) -> Result<u32, u32> {
        let (address, stride) = (self.node[SAR + side], 1 << self.setting(side, 8));
        self.node[SAR + side] = match self.setting(side, 0) {
            2 => address.wrapping_add(stride),
            3 => address.wrapping_sub(stride),
            _ => address,
        };
        if address.is_multiple_of(self.width(side)) { Ok(address) } else { Err(ADDRESS_ERROR) }
    }

    /// Reads one item and writes what it completes. An error is the value for ESR.
    fn transfer(&mut self, bus: &mut impl DmaBus) -> Result<(), u32> {
        let (from, to) = (self.width(0), self.width(1));
        if self.remaining() < from {
            return Err(SIZE_ERROR);
        }
        let (address, mut value) = (self.take_address(0)?, 0);
        for word in 0..from.div_ceil(4) {
            let part = bus.read(address + 4 * word, size_of(from.ilog2())).map_err(|BusError| address & 0x7F)?;
            value |= u64::from(part) << (32 * word);
        }
        let unused = 64 - 8 * from;
        let (value, length) = match field(self.node[TCR], 26, 2) {
            _ if is_set(self.node[TCR], PACKS) => (value, from),
            1 => (((value << unused) as i64 >> unused) as u64, to),
            2 => (value << unused >> (64 - 8 * to), to),
            _ => (value, to),
        };
        self.fifo.push(value & u64::MAX >> (64 - 8 * length), length);
        self.node[BNDTR] -= from;
        self.buffered += from;
        while self.fifo.length >= to {
            let swaps = (0..3).filter(|n| is_set(self.control, 12 + n) && to > 1 << n);
            let (value, address) =
                (swaps.fold(self.fifo.pop(to), |value, n| exchange(value, 8 << n)), self.take_address(1)?);
            for word in 0..to.div_ceil(4) {
                bus.write(address + 4 * word, size_of(to.ilog2()), (value >> (32 * word)) as u32)
                    .map_err(|BusError| address & 0x7F | WRITE_ERROR)?;
            }
        }
        Ok(())
    }

    /// Ends the request if TRGM names this level or a lower one, and tells its sender so.
    fn end_unit(&mut self, level: u32, bus: &mut impl DmaBus) -> Result<(), u32> {
        if field(self.node[TCR], 28, 2) <= level && std::mem::take(&mut self.is_serving) && self.node[MAR] != 0 {
            bus.write(self.node[MAR], Size::Word, self.node[MDR]).map_err(|BusError| MASK_ERROR)?;
        }
        Ok(())
    }

    fn try_step(&mut self, bus: &mut impl DmaBus) -> Result<bool, u32> {
        self.is_serving = true;
        self.transfer(bus)?;
        if self.buffered > field(self.node[TCR], 18, 7) || self.remaining() == 0 {
            (self.buffered, self.flags) = (0, self.flags | BUFFER_COMPLETE);
            self.end_unit(0, bus)?;
        }
        if self.remaining() > 0 {
            return Ok(false);
        }
        self.flags |= BLOCK_COMPLETE;
        self.end_unit(1, bus)?;
        if self.node[BNDTR] >> 20 > 0 {
            self.node[BNDTR] = (self.node[BNDTR] - (1 << 20)) | self.block_size;
            for side in 0..2 {
                let (update, is_back) = (field(self.node[BRUR], 16 * side, 16), is_set(self.node[BNDTR], 18 + side));
                let address = &mut self.node[SAR + side as usize];
                *address = address.wrapping_add(if is_back { update.wrapping_neg() } else { update });
            }
            return Ok(true);
        }
        self.flags |= REPEATS_COMPLETE;
        self.end_unit(2, bus)?;
        let next = self.node[LAR];
        if next == 0 {
            self.end_unit(3, bus)?;
            self.stop(CHANNEL_COMPLETE);
            return Ok(true);
        }
        for (offset, register) in (0..).step_by(4).zip(&mut self.node) {
            *register = bus.read(next.wrapping_add(offset), Size::Word).map_err(|BusError| LINK_ERROR)?;
        }
        self.block_size = self.remaining();
        Ok(true)
    }

    pub fn step(&mut self, bus: &mut impl DmaBus) -> bool {
        self.try_step(bus).unwrap_or_else(|errors| {
            self.errors = errors;
            self.stop(ERROR);
            false
        })
    }
}
