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
const ITNS: u32 = 0x380;
const IPR: u32 = 0x400;

/// The exception number of bit 0 in a register of one of the six bit arrays.
fn first_in_word(offset: u32) -> u16 {
    Exception::FIRST_INTERRUPT + (offset & 0x7F) as u16 * 8
}

impl Cpu {
    pub(super) fn read_nvic(&self, secure: bool, offset: u32) -> u32 {
        let nvic = &self.port.nvic;
        let set = match offset & !0x7F {
            ISER | ICER => nvic.enabled,
            ISPR | ICPR => nvic.pending(),
            IABR if !self.is_v6m() => nvic.active,
            ITNS if secure => nvic.non_secure,
            IPR.. => return self.read_priorities(secure, Exception::FIRST_INTERRUPT + (offset - IPR) as u16),
            _ => Set::EMPTY,
        };
        (set & nvic.interrupts_seen_from(secure)).word(first_in_word(offset))
    }

    pub(super) fn write_nvic(&mut self, secure: bool, write: Write) {
        let nvic = &mut self.port.nvic;
        let first = first_in_word(write.offset);
        let set = Set::from_word(write.value, first) & nvic.interrupts_seen_from(secure);
        match write.offset & !0x7F {
            ISER => nvic.enabled |= set,
            ICER => nvic.enabled &= !set,
            ISPR => nvic.pend_all(set),
            ICPR => nvic.unpend_all(set),
            ITNS if secure => nvic.non_secure = nvic.non_secure & !Set::from_word(write.lanes, first) | set,
            IPR.. => self.write_priorities(secure, Exception::FIRST_INTERRUPT + (write.offset - IPR) as u16, write),
            _ => {}
        }
    }

    /// The priorities of four exceptions, from number `first` on.
    pub(super) fn read_priorities(&self, secure: bool, first: u16) -> u32 {
        let nvic = &self.port.nvic;
        let priority = |number| nvic.seen_from(secure, Exception(number)).map_or(0, |it| nvic.configured_priority(it));
        u32::from_le_bytes([0, 1, 2, 3].map(|lane| priority(first + lane)))
    }

    pub(super) fn write_priorities(&mut self, secure: bool, first: u16, write: Write) {
        let merged = self.read_priorities(secure, first) & !write.lanes | write.value;
        for (number, priority) in (first..).zip(merged.to_le_bytes()) {
            if let Some(exception) = self.port.nvic.seen_from(secure, Exception(number)) {
                self.port.nvic.configure_priority(exception, priority);
            }
        }
    }
}
