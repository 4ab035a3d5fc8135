//! Erasing and programming the flash array, by each version's rules.

use super::Flash;
use super::layout::{ERASE_ALL, ERASE_ONE, Erasing, PROGRAM, Programming};
use crate::cpu::{BusError, Size};
use crate::device::FLASH_BASE;
use crate::options::ReadProtection;
use crate::peripherals::{Context, field};

// Error flags in SR.
const HALF_WORD_NOT_ERASED: u32 = 1 << 2;
const WRONG_PARALLELISM: u32 = 1 << 6;
const DOUBLE_WORD_NOT_ERASED: u32 = 1 << 3;
const MISALIGNED: u32 = 1 << 5;
const WRONG_SIZE: u32 = 1 << 6;
const WRONG_SEQUENCE: u32 = 1 << 7;
/// The errors that block the programming of double words until they are cleared.
const BLOCKING_ERRORS: u32 = 0x3F8;
const FAST_PROGRAM: u32 = 1 << 18;

impl Flash {
    /// A store to flash or to the one-time-programmable area.
    pub fn store(&mut self, address: u32, size: Size, value: u32, cx: &mut Context) -> Result<(), BusError> {
        let is_enabled = self.control & (PROGRAM | FAST_PROGRAM) != 0;
        let bytes = value.to_le_bytes();
        let bytes = &bytes[..size.bytes() as usize];
        match self.layout.programming {
            Programming::HalfWords if size != Size::Half => return Err(BusError),
            Programming::HalfWords if !is_enabled => {}
            Programming::HalfWords if value != 0 && !is_erased(address, 2, cx) => self.status |= HALF_WORD_NOT_ERASED,
            Programming::ByParallelism if !is_enabled => self.status |= WRONG_SEQUENCE,
            Programming::ByParallelism if size.bytes() != 1 << self.parallelism().min(2) => {
                self.status |= WRONG_PARALLELISM
            }
            Programming::HalfWords | Programming::ByParallelism => self.program(address, bytes, cx),
            Programming::DoubleWords if !is_enabled || self.status & BLOCKING_ERRORS != 0 => {
                self.status |= WRONG_SEQUENCE
            }
            Programming::DoubleWords if size != Size::Word => self.status |= WRONG_SIZE,
            Programming::DoubleWords => self.store_half_of_double_word(address, value, cx),
        }
        Ok(())
    }

    fn store_half_of_double_word(&mut self, address: u32, value: u32, cx: &mut Context) {
        match self.first_word.take() {
            None if address.is_multiple_of(8) => self.first_word = Some((address, value)),
            Some((start, low)) if address == start + 4 => {
                let double = u64::from(value) << 32 | u64::from(low);
                // Error correction allows only one write to a double word, or zeros.
                if double == 0 || is_erased(start, 8, cx) {
                    self.program(start, &double.to_le_bytes(), cx);
                } else {
                    self.status |= DOUBLE_WORD_NOT_ERASED;
                }
            }
            _ => self.status |= MISALIGNED,
        }
    }

    fn program(&mut self, address: u32, bytes: &[u8], cx: &mut Context) {
        if self.refuses(address, cx) {
            return;
        }
        let device = cx.chip.device;
        // A clone claims flash that it does not have, and writes to it vanish.
        if (device.flash().contains(&address) || device.otp().contains(&address))
            && cx.memory.change(address, bytes.len() as u32, |cells| {
                cells.iter_mut().zip(bytes).for_each(|(cell, byte)| *cell &= byte)
            })
        {
            cx.logs.bytes_programmed += bytes.len() as u64;
        }
        self.occupy(self.layout.program_time, cx);
    }

    /// Carries out the erase that CR describes.
    pub(super) fn erase(&mut self, cx: &mut Context) {
        if self.control & (ERASE_ONE | ERASE_ALL) == 0 {
            return;
        }
        let device = cx.chip.device;
        let is_chosen = |index: u32, sector: &std::ops::Range<u32>| match self.layout.erasing {
            _ if self.control & ERASE_ALL != 0 => true,
            Erasing::PageAt(_) => {
                sector.contains(&self.erase_address) || sector.contains(&(self.erase_address ^ FLASH_BASE))
            }
            Erasing::SectorNumber => index == field(self.control, 3, 4),
            Erasing::PageNumber => index == field(self.control, 3, 6),
        };
        let chosen: Vec<_> = (0..).zip(device.sectors()).filter(|(index, sector)| is_chosen(*index, sector)).collect();
        if chosen.iter().any(|(_, sector)| self.refuses(sector.start, cx)) {
            return;
        }
        let upper_half = FLASH_BASE + device.flash_kib * 512;
        let mut length = 0;
        for (_, sector) in chosen {
            length += sector.end - sector.start;
            if cx.chip.options.wrong_bank && sector.start >= upper_half {
                continue;
            }
            if cx.memory.change(sector.start, sector.end - sector.start, |cells| cells.fill(0xFF)) {
                cx.logs.sectors_erased += 1;
            }
        }
        if length == 0 && self.layout.erasing == Erasing::SectorNumber {
            self.status |= self.layout.protection_error;
        } else {
            self.occupy(self.layout.erase_time(length, self.parallelism()), cx);
        }
    }

    /// Read-out protection shuts flash to changes once a debugger has connected, and write protection always does.
    fn refuses(&mut self, address: u32, cx: &Context) -> bool {
        let options = &cx.chip.options;
        let is_shut = options.read_protection != ReadProtection::Off && cx.wires.debugger_was_seen
            || (FLASH_BASE..FLASH_BASE + options.write_protected_kib * 1024).contains(&address);
        if is_shut {
            self.status |= self.layout.protection_error;
        }
        is_shut
    }

    fn parallelism(&self) -> u32 {
        field(self.control, 8, 2)
    }
}

fn is_erased(address: u32, length: u32, cx: &Context) -> bool {
    cx.memory.bytes(address, length).is_some_and(|cells| cells.iter().all(|&cell| cell == 0xFF))
}
