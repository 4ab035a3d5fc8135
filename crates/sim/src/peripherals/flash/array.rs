//! Erasing and programming the flash array, by each family's rules.

use super::Flash;
use super::layout::{ERASE_ALL, ERASE_ONE, PROGRAM, erase_time};
use crate::cpu::{BusError, Size};
use crate::device::{FLASH_BASE, Family};
use crate::options::ReadProtection;
use crate::peripherals::{Context, field};

const F1_NOT_ERASED: u32 = 1 << 2;
const F4_WRONG_PARALLELISM: u32 = 1 << 6;
const G_NOT_ERASED: u32 = 1 << 3;
const G_MISALIGNED: u32 = 1 << 5;
const G_WRONG_SIZE: u32 = 1 << 6;
const WRONG_SEQUENCE: u32 = 1 << 7;
/// The errors that block further programming on the G0 and G4 until they are cleared.
const G_BLOCKING_ERRORS: u32 = 0x3F8;
const G_FAST_PROGRAM: u32 = 1 << 18;

impl Flash {
    /// A store to flash or to the one-time-programmable area.
    pub fn store(&mut self, address: u32, size: Size, value: u32, cx: &mut Context) -> Result<(), BusError> {
        let is_enabled = self.control & (PROGRAM | G_FAST_PROGRAM) != 0;
        let bytes = value.to_le_bytes();
        let bytes = &bytes[..size.bytes() as usize];
        match self.family {
            Family::F1 if size != Size::Half => return Err(BusError),
            Family::F1 if !is_enabled => {}
            Family::F1 if value != 0 && !is_erased(address, 2, cx) => self.status |= F1_NOT_ERASED,
            Family::F4 if !is_enabled => self.status |= WRONG_SEQUENCE,
            Family::F4 if size.bytes() != 1 << self.parallelism().min(2) => self.status |= F4_WRONG_PARALLELISM,
            Family::F1 | Family::F4 => self.program(address, bytes, cx),
            _ if !is_enabled || self.status & G_BLOCKING_ERRORS != 0 => self.status |= WRONG_SEQUENCE,
            _ if size != Size::Word => self.status |= G_WRONG_SIZE,
            _ => self.store_half_of_double_word(address, value, cx),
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
                    self.status |= G_NOT_ERASED;
                }
            }
            _ => self.status |= G_MISALIGNED,
        }
    }

    fn program(&mut self, address: u32, bytes: &[u8], cx: &mut Context) {
        if self.refuses(cx) {
            return;
        }
        let device = cx.wires.device;
        // A clone claims flash that it does not have, and writes to it vanish.
        if (device.flash().contains(&address) || device.family.facts().otp.contains(&address))
            && let Some(cells) = cx.port.memory.bytes_mut(address, bytes.len() as u32)
        {
            cells.iter_mut().zip(bytes).for_each(|(cell, byte)| *cell &= byte);
            cx.wires.bytes_programmed += bytes.len() as u64;
        }
        self.occupy(self.layout.program_time, cx);
    }

    /// Carries out the erase that CR describes.
    pub(super) fn erase(&mut self, cx: &mut Context) {
        if self.control & (ERASE_ONE | ERASE_ALL) == 0 || self.refuses(cx) {
            return;
        }
        let device = cx.wires.device;
        let is_chosen = |index: u32, sector: &std::ops::Range<u32>| match self.family {
            _ if self.control & ERASE_ALL != 0 => true,
            Family::F1 => sector.contains(&self.erase_address) || sector.contains(&(self.erase_address ^ FLASH_BASE)),
            Family::F4 => index == field(self.control, 3, 4),
            Family::G0 | Family::G4 => index == field(self.control, 3, 6),
        };
        let upper_half = FLASH_BASE + device.flash_kib * 512;
        let mut length = 0;
        for (_, sector) in (0..).zip(device.sectors()).filter(|(index, sector)| is_chosen(*index, sector)) {
            length += sector.end - sector.start;
            if cx.wires.options.wrong_bank && sector.start >= upper_half {
                continue;
            }
            if let Some(cells) = cx.port.memory.bytes_mut(sector.start, sector.end - sector.start) {
                cells.fill(0xFF);
                cx.wires.sectors_erased += 1;
            }
        }
        if length == 0 && self.family == Family::F4 {
            self.status |= self.layout.protection_error;
        } else {
            self.occupy(erase_time(self.family, length, self.parallelism()), cx);
        }
    }

    /// Read-out protection shuts flash to changes once a debugger has connected.
    fn refuses(&mut self, cx: &Context) -> bool {
        let is_shut = cx.wires.options.read_protection != ReadProtection::Off && cx.wires.debugger_was_seen;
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
    cx.port.memory.bytes(address, length).is_some_and(|cells| cells.iter().all(|&cell| cell == 0xFF))
}
