//! A serial NOR flash. It takes the commands that Winbond's, Micron's and Macronix's parts have between them, on any
//! number of lines.

use std::collections::BTreeMap;

use crate::memory::Cell;
use crate::peripherals::Context;
use crate::time::Time;

pub const BYTES: u32 = 128 << 20;
const PAGE_BYTES: u32 = 256;
const READS: &[u8] =
    b"\x03\x0B\x3B\x6B\xBB\xEB\xE7\x13\x0C\x3C\x6C\xBC\xEC\x0D\x3D\x6D\xBD\xED\x0E\xBE\xEE\x8B\xCB\x7C\xCC\x9D\xFD";
const PROGRAMS: &[u8] = b"\x02\x12\x32\x34\x38\x3E\xA2\xD2\x82\x84\xC2\x8E";
/// The commands, how much they erase, and the milliseconds that this typically takes.
const ERASES: [(&[u8], u32, u64); 4] = [
    (b"\x20\x21", 4 << 10, 45),
    (b"\x52\x5C", 32 << 10, 120),
    (b"\xD8\xDC", 64 << 10, 150),
    (b"\x60\xC7\xC4", BYTES, 40_000),
];
const PROGRAM_TIME: Time = Time::from_micros(400);
/// Each register's command to read it, its command to write it, and its value as delivered.
const REGISTERS: [(u8, u8, u8); 9] = [
    (READ_STATUS, WRITE_STATUS, 0),
    (0x35, 0x31, 0),
    (0x15, 0x11, 0),
    (0x85, 0x81, 0xFB),
    (0x65, 0x61, 0xFF),
    (0xB5, 0xB1, 0xFF),
    (0xC8, 0xC5, 0),
    (0x71, 0x72, 0),
    (0x2B, 0x2F, 0),
];
const READ_STATUS: u8 = 0x05;
const WRITE_STATUS: u8 = 0x01;
const READ_FLAGS: u8 = 0x70;
/// These change the width of lines or addresses, the power mode or error flags, none of which the model has.
const HARMLESS: &[u8] = b"\x00\x35\x38\xF5\xFF\xB7\xE9\xB9\xAB\x66";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Command {
    pub code: u8,
    pub address: u32,
    /// Two chips side by side each take every other byte, which doubles every size.
    pub chips: u32,
}

#[derive(Clone, Default, PartialEq)]
pub struct Nor {
    is_write_enabled: bool,
    busy_until: Time,
    /// By the command that reads it, and its address.
    registers: BTreeMap<(u8, u32), u8>,
}

impl Nor {
    /// When the operation under way ends.
    pub fn busy_until(&self) -> Time {
        self.busy_until
    }

    /// The byte at `index` of the answer to `command`. `cells` are the flash's contents.
    pub fn answer(&self, command: Command, index: u32, cells: Cell, id: u32, cx: &mut Context) -> u8 {
        let (Command { code, address, chips }, is_busy) = (command, cx.now < self.busy_until);
        let register = |delivered| *self.registers.get(&(code, address + index / chips)).unwrap_or(&delivered);
        match code {
            READ_STATUS => {
                let kept = self.registers.get(&(code, 0)).map_or(0, |status| status & !3);
                kept | u8::from(self.is_write_enabled || is_busy) << 1 | u8::from(is_busy)
            }
            READ_FLAGS => u8::from(!is_busy) << 7,
            _ if is_busy => 0xFF,
            _ if READS.contains(&code) => {
                cx.memory.load(cells.offset + address.wrapping_add(index) % BYTES, 1).unwrap_or_default() as u8
            }
            0x9F | 0x9E | 0xAF => {
                if cx.chip.options.nor_id.is_none() {
                    cx.report_unmodelled("the identity of the board's flash chip");
                }
                let id = cx.chip.options.nor_id.unwrap_or(id).to_be_bytes();
                id.get((1 + index / chips) as usize).copied().unwrap_or(0)
            }
            _ if let Some(&(.., delivered)) = REGISTERS.iter().find(|row| row.0 == code) => register(delivered),
            _ => {
                cx.report_unmodelled("a command of the flash chip");
                0xFF
            }
        }
    }

    /// A command that brings `data`, or none.
    pub fn take(&mut self, command: Command, data: &[u8], cells: Cell, cx: &mut Context) {
        let Command { code, address, chips } = command;
        let at = |address: u32| Cell { offset: cells.offset + address % BYTES, ..cells };
        let erase = ERASES.iter().find(|row| row.0.contains(&code));
        let register = REGISTERS.iter().find(|row| row.1 == code);
        match code {
            0x75 | 0xB0 | 0x7A | 0x30 => cx.report_unmodelled("suspending the flash chip"),
            0x99 => {
                (self.is_write_enabled, self.busy_until) = (false, cx.now);
                self.registers.retain(|(read, _), _| ![0x85, 0x65, 0xC8, 0x71].contains(read));
            }
            _ if cx.now < self.busy_until || data.is_empty() && HARMLESS.contains(&code) => {}
            0x06 | 0x50 => self.is_write_enabled = true,
            0x04 => self.is_write_enabled = false,
            _ if erase.is_none() && register.is_none() && !PROGRAMS.contains(&code) => {
                cx.report_unmodelled("a command of the flash chip");
            }
            _ if !std::mem::take(&mut self.is_write_enabled) => {}
            _ if let Some(&(_, bytes, millis)) = erase => {
                let bytes = (bytes * chips).min(BYTES);
                cx.memory.blank(at(address - address % bytes), bytes);
                cx.logs.sectors_erased += 1;
                self.busy_until = cx.now + cx.chip.options.flash_time(Time::from_micros(1000 * millis));
            }
            _ if let Some(&(read, ..)) = register => {
                for (index, byte) in (0..).zip(data.iter().step_by(chips as usize)) {
                    // Bytes after the status go to the next register, which each maker reads in its own way.
                    let places = match (code, index) {
                        (WRITE_STATUS, 1..) => [(0x35, index - 1), (0x15, index - 1)],
                        (WRITE_STATUS, _) => [(read, 0); 2],
                        _ => [(read, address + index); 2],
                    };
                    self.registers.extend(places.map(|place| (place, *byte)));
                }
            }
            _ => {
                // What runs past the end of a page wraps to its start.
                let page = PAGE_BYTES * chips;
                for (index, byte) in (0..).zip(data).skip(data.len().saturating_sub(page as usize)) {
                    let cell = at(address - address % page + address.wrapping_add(index) % page);
                    cx.memory.change_from(cell, 1, |cell| cell[0] &= byte);
                }
                cx.logs.bytes_programmed += data.len() as u64;
                self.busy_until = cx.now + cx.chip.options.flash_time(PROGRAM_TIME);
            }
        }
    }
}
