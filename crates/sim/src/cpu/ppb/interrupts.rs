//! The NVIC's registers (ARMv7-M, section B3.4).

use super::Write;
use crate::cpu::Cpu;
use crate::cpu::exception::{Exception, Set};

pub const FIRST: u32 = ISER;
pub const LAST: u32 = 0x5EC;

const ISER: u32 = 0x100;
const ICER: u32 = 0x180;
const ISPR: u32 = 0x200;
const ICPR: u32 = 0x280;
const IABR: u32 = 0x300;
const IPR: u32 = 0x400;

/// The exception number of bit 0 in a register of one of the five bit arrays.
fn first_in_word(offset: u32) -> u16 {
    Exception::FIRST_INTERRUPT + (offset & 0x7F) as u16 * 8
}

impl Cpu {
    pub(super) fn read_nvic(&self, offset: u32) -> u32 {
        let nvic = &self.port.nvic;
        let set = match offset & !0x7F {
            ISER | ICER => nvic.enabled,
            ISPR | ICPR => nvic.pending(),
            IABR if !self.is_v6m() => nvic.active,
            IPR.. => return self.read_priorities(Exception::FIRST_INTERRUPT + (offset - IPR) as u16),
            _ => Set::EMPTY,
        };
        set.word(first_in_word(offset))
    }

    pub(super) fn write_nvic(&mut self, write: Write) {
        let nvic = &mut self.port.nvic;
        let set = Set::from_word(write.value, first_in_word(write.offset)) & nvic.interrupts;
        match write.offset & !0x7F {
            ISER => nvic.enabled |= set,
            ICER => nvic.enabled &= !set,
            ISPR => nvic.pend_all(set),
            ICPR => nvic.unpend_all(set),
            IPR.. => self.write_priorities(Exception::FIRST_INTERRUPT + (write.offset - IPR) as u16, write),
            _ => {}
        }
    }

    /// The priorities of four exceptions, from number `first` on.
    pub(super) fn read_priorities(&self, first: u16) -> u32 {
        u32::from_le_bytes([0, 1, 2, 3].map(|lane| self.port.nvic.configured_priority(Exception(first + lane))))
    }

    pub(super) fn write_priorities(&mut self, first: u16, write: Write) {
        let merged = self.read_priorities(first) & !write.lanes | write.value;
        for (number, priority) in (first..).zip(merged.to_le_bytes()) {
            self.port.nvic.configure_priority(Exception(number), priority);
        }
    }
}
