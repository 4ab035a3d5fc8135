//! The 24C family of I2C EEPROMs, with their page wrap and their silence during a write, and a plain file of
//! registers, which is one without that silence.

use std::sync::Arc;

use super::i2c_target::Target;
use crate::time::Time;

pub const ADDRESS: u8 = 0x50;
/// Each name with its size and its page, in bytes.
pub const KINDS: [(&str, usize, usize); 10] = [
    ("24c01", 128, 8),
    ("24c02", 256, 8),
    ("24c04", 512, 16),
    ("24c08", 1024, 16),
    ("24c16", 2048, 16),
    ("24c32", 4096, 32),
    ("24c64", 8192, 32),
    ("24c128", 16384, 64),
    ("24c256", 32768, 64),
    ("24c512", 65536, 128),
];
/// Data sheets promise at most 5 ms, and firmware that waits exactly so long works.
const WRITE_TIME: Time = Time::from_micros(4000);
/// Up to this size one byte gives the cell, with its upper bits in the bus address.
const MOST_WITH_SHORT_ADDRESS: usize = 2048;

#[derive(Clone, PartialEq)]
pub struct Eeprom {
    pub address: u8,
    /// Copies of the board share them until one writes.
    cells: Arc<Vec<u8>>,
    page: usize,
    pointer: usize,
    /// The bits of the cell's address that have come so far.
    upper: usize,
    /// What a stop would write.
    latched: Vec<(usize, u8)>,
    write_time: Time,
    busy_until: Time,
}

impl Eeprom {
    pub fn new(size: usize, page: usize, address: u8) -> Eeprom {
        let cells = Arc::new(vec![0xFF; size]);
        let (write_time, busy_until) = (WRITE_TIME, Time::ZERO);
        Eeprom { address, cells, page, pointer: 0, upper: 0, latched: Vec::new(), write_time, busy_until }
    }

    pub fn of_registers(values: [u8; 256], address: u8) -> Eeprom {
        Eeprom { cells: Arc::new(values.into()), write_time: Time::ZERO, ..Eeprom::new(0, values.len(), address) }
    }

    fn has_short_addresses(&self) -> bool {
        self.cells.len() <= MOST_WITH_SHORT_ADDRESS
    }
}

impl Target for Eeprom {
    fn select(&mut self, address: u8, now: Time) -> bool {
        let block_bits = if self.has_short_addresses() { ((self.cells.len() - 1) >> 8) as u8 } else { 0 };
        self.upper = usize::from(address & block_bits);
        self.latched.clear();
        (address ^ self.address) & !block_bits == 0 && now >= self.busy_until
    }

    fn write(&mut self, nth: usize, byte: u8) {
        if nth < if self.has_short_addresses() { 1 } else { 2 } {
            self.upper = self.upper << 8 | usize::from(byte);
            self.pointer = self.upper % self.cells.len();
        } else {
            self.latched.retain(|&(cell, _)| cell != self.pointer);
            self.latched.push((self.pointer, byte));
            self.pointer = self.pointer / self.page * self.page + (self.pointer + 1) % self.page;
        }
    }

    fn read(&mut self) -> u8 {
        let byte = self.cells[self.pointer];
        self.pointer = (self.pointer + 1) % self.cells.len();
        byte
    }

    fn stop(&mut self, now: Time) {
        for (cell, byte) in self.latched.drain(..) {
            Arc::make_mut(&mut self.cells)[cell] = byte;
            self.busy_until = now + self.write_time;
        }
    }
}
