//! Stores to flash, by each version's rules.

use super::layout::{Programming, Serves};
use super::{Flash, layout, map};
use crate::cpu::{BusError, Size};
use crate::peripherals::Context;

/// The part of a flash word, or of a half page, that has been written.
#[derive(Clone, PartialEq)]
pub struct WriteBuffer {
    address: u32,
    bytes: Vec<Option<u8>>,
}

impl WriteBuffer {
    fn written(&self) -> u32 {
        self.bytes.iter().flatten().count() as u32
    }
}

impl Flash {
    /// A store to flash, the data EEPROM, the one-time-programmable area or the option bytes.
    pub fn store(&mut self, address: u32, size: Size, value: u32, cx: &mut Context) -> Result<(), BusError> {
        let (map, layout) = (map(cx), layout(cx));
        let address = map.unalias(address).unwrap_or(address);
        let (port, flags) = (self.port_for(address, cx), &layout.status);
        let is_enabled = self.ports[port].control & layout.control.program != 0;
        let bytes = &value.to_le_bytes()[..size.bytes() as usize];
        let refusal = match layout.programming {
            Programming::HalfWords if size != Size::Half => return Err(BusError),
            _ if map.options.is_programmed_at(address) => self.store_option_bytes(address, bytes, cx),
            Programming::HalfPages(length) => self.store_to_nvm(address, bytes, length, cx),
            _ if !is_enabled => Err(flags.wrong_sequence),
            Programming::HalfWords if value != 0 && !self.is_erased(address, 2, cx) => Err(flags.not_erased),
            Programming::ByParallelism if size.bytes() != 1 << self.parallelism(port, cx).min(2) => {
                Err(flags.wrong_size)
            }
            Programming::HalfWords | Programming::ByParallelism => self.program(port, address, bytes, cx),
            Programming::Checked(_) if self.ports[port].status & flags.errors() != 0 => Err(flags.wrong_sequence),
            Programming::Checked(_) if size != Size::Word => Err(flags.wrong_size),
            // The one-time-programmable area of these versions has words of 16 bits.
            Programming::Buffered(_) if map.otp.contains(&address) => self.program(port, address, bytes, cx),
            Programming::Checked(length) | Programming::Buffered(length) => {
                let next = self.ports[port].buffer.as_ref().map(|buffer| buffer.address + buffer.written());
                let is_in_order = next.map_or(address.is_multiple_of(length), |next| address == next);
                if is_in_order || layout.programming == Programming::Buffered(length) {
                    self.gather(port, address, bytes, length, cx)
                } else {
                    Err(flags.misaligned)
                }
            }
        };
        if let Err(flag) = refusal {
            self.ports[port].buffer = None;
            self.fail(port, flag, cx);
        }
        Ok(())
    }

    /// The port that is set to program there, or else the one that reports that none is.
    fn port_for(&self, address: u32, cx: &Context) -> usize {
        let layout = layout(cx);
        let is_chosen = |index: &usize| match layout.ports[*index].serves {
            Serves::Bank(bank) => self.geometry(cx).bank_at(address) == Some(bank),
            _ => self.ports[*index].control & layout.control.program != 0,
        };
        (0..layout.ports.len()).rfind(is_chosen).unwrap_or(0)
    }

    /// The memory that erases to zero, and that shares its controller with a data EEPROM (RM0377, 3.3.4).
    fn store_to_nvm(&mut self, address: u32, bytes: &[u8], half_page: u32, cx: &mut Context) -> Result<(), u32> {
        let (layout, control) = (layout(cx), self.ports[0].control);
        let (flags, is_erasing) = (&layout.status, control & layout.control.erase_sector != 0);
        if map(cx).eeprom.contains(&address) && self.ports[0].lock.is_open() {
            // The EEPROM erases what it must by itself.
            let new = if is_erasing { &[0; 4][..bytes.len()] } else { bytes };
            cx.change_flash(address, new.len() as u32, false, |cells| cells.copy_from_slice(new));
            cx.logs.bytes_programmed += bytes.len() as u64;
            self.occupy(0, address, layout.program_time, cx);
            return Ok(());
        }
        let sector = self.geometry(cx).sector_at(address).filter(|_| self.program_lock.is_open());
        let sector = sector.ok_or(flags.protected)?;
        if bytes.len() != 4 {
            Err(flags.wrong_size)
        } else if is_erasing {
            self.erase(0, &[sector], cx);
            Ok(())
        } else if control & layout.control.program == 0 {
            self.program_once(0, address, bytes, cx)
        } else {
            // Only the first address counts.
            let next = self.ports[0].buffer.as_ref().map(|buffer| buffer.address + buffer.written());
            let address = next.or(address.is_multiple_of(half_page).then_some(address)).ok_or(flags.misaligned)?;
            self.gather(0, address, bytes, half_page, cx)
        }
    }

    /// Adds to the write buffer, and programs it once it holds `length` bytes.
    fn gather(&mut self, port: usize, address: u32, bytes: &[u8], length: u32, cx: &mut Context) -> Result<(), u32> {
        let start = address - address % length;
        let empty = || WriteBuffer { address: start, bytes: vec![None; length as usize] };
        let buffer = self.ports[port].buffer.get_or_insert_with(empty);
        if buffer.address != start {
            return Err(layout(cx).status.misaligned);
        }
        for (cell, byte) in buffer.bytes[(address - start) as usize..].iter_mut().zip(bytes) {
            *cell = Some(*byte);
        }
        if buffer.written() == length {
            self.flush_buffer(port, cx);
        }
        Ok(())
    }

    pub(super) fn flush_buffer(&mut self, port: usize, cx: &mut Context) {
        let Some(buffer) = self.ports[port].buffer.take() else { return };
        let bytes: Vec<u8> = buffer.bytes.iter().map(|byte| byte.unwrap_or(0xFF)).collect();
        if let Err(flag) = self.program_once(port, buffer.address, &bytes, cx) {
            self.fail(port, flag, cx);
        }
    }

    /// Programs cells under an error-correcting code, which can be written only once between erases.
    fn program_once(&mut self, port: usize, address: u32, bytes: &[u8], cx: &mut Context) -> Result<(), u32> {
        let (layout, length) = (layout(cx), bytes.len() as u32);
        let mut bytes = bytes.to_vec();
        if !self.is_erased(address, length, cx) {
            match layout.programming {
                Programming::Checked(_) if bytes.iter().all(|byte| *byte == 0) => {}
                Programming::Buffered(_) if cx.memory.bytes(address, length).as_ref() == Some(&bytes) => {}
                Programming::Buffered(_) => {
                    // The two codes mix, so that reading "corrects" a bit that was right.
                    cx.report_ignored("the ECC error of a flash word that was programmed twice");
                    if let Some(byte) = bytes.iter_mut().find(|byte| **byte != 0) {
                        *byte &= *byte - 1;
                    }
                }
                _ => return Err(layout.status.not_erased),
            }
        }
        self.program(port, address, &bytes, cx)?;
        if bytes.iter().all(|byte| *byte == 0xFF) && layout.erased_byte() == 0xFF {
            self.spent_words.insert(address);
        }
        Ok(())
    }

    fn program(&mut self, port: usize, address: u32, bytes: &[u8], cx: &mut Context) -> Result<(), u32> {
        let (layout, sector) = (layout(cx), self.geometry(cx).sector_at(address));
        if sector.as_ref().is_some_and(|sector| self.is_protected(port, sector, cx)) {
            return Err(layout.status.protected);
        }
        // A clone claims flash that it does not have, and writes to it vanish.
        if sector.is_some() || map(cx).otp.contains(&address) {
            let program = |(cell, byte): (&mut u8, &u8)| match layout.erased_byte() {
                0 => *cell |= byte,
                _ => *cell &= byte,
            };
            cx.change_flash(address, bytes.len() as u32, false, |cells| cells.iter_mut().zip(bytes).for_each(program));
            cx.logs.bytes_programmed += bytes.len() as u64;
        }
        self.occupy(port, address, layout.program_time, cx);
        Ok(())
    }

    fn is_erased(&self, address: u32, length: u32, cx: &Context) -> bool {
        let erased = layout(cx).erased_byte();
        !self.spent_words.contains(&address)
            && cx.memory.bytes(address, length).is_some_and(|cells| cells.iter().all(|cell| *cell == erased))
    }
}
