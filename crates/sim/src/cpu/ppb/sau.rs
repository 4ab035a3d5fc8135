//! The security attribution unit, and the fixed attribution that an STM32 adds to it (ARMv8-M, chapter B10).

use super::Write;
use crate::cpu::registers::bit;

pub const CTRL: u32 = 0xDD0;
const TYPE: u32 = 0xDD4;
const RNR: u32 = 0xDD8;
const RBAR: u32 = 0xDDC;
const RLAR: u32 = 0xDE0;
const SFSR: u32 = 0xDE4;
pub const SFAR: u32 = 0xDE8;

const REGIONS: usize = 8;
const ENABLE: u32 = 0;
const ALL_NON_SECURE: u32 = 1;
const CALLABLE: u32 = 1;

/// Of two opinions, the greater counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attribution {
    NonSecure,
    /// Secure, but Non-secure code may enter it at an `sg`.
    Callable,
    Secure,
}

#[derive(Clone, Default, PartialEq)]
pub struct Sau {
    control: u32,
    selected: usize,
    /// RBAR and RLAR.
    regions: [(u32, u32); REGIONS],
    /// SFSR.
    pub fault_status: u32,
    /// SFAR.
    pub fault_address: u32,
}

impl Sau {
    pub fn attribution(&self, address: u32) -> Attribution {
        let own = match self.region(address) {
            Some(number) if bit(self.regions[number].1, CALLABLE) => Attribution::Callable,
            Some(_) => Attribution::NonSecure,
            None if !bit(self.control, ENABLE) && bit(self.control, ALL_NON_SECURE) => Attribution::NonSecure,
            None => Attribution::Secure,
        };
        // The Secure aliases of code, RAM and peripherals can never be made Non-secure.
        let is_secure_alias = matches!(address >> 24, 0x0C..=0x0F | 0x30..=0x3F | 0x50..=0x5F);
        own.max(if is_secure_alias { Attribution::Callable } else { Attribution::NonSecure })
    }

    /// An address in two regions counts as being in none.
    pub fn region(&self, address: u32) -> Option<usize> {
        let mut holding = (0..REGIONS).filter(|&number| {
            let (base, limit) = self.regions[number];
            bit(self.control & limit, ENABLE) && (base..=limit | 31).contains(&address)
        });
        holding.next().filter(|_| holding.next().is_none())
    }

    pub(super) fn read(&self, offset: u32) -> u32 {
        match offset {
            CTRL => self.control,
            TYPE => REGIONS as u32,
            RNR => self.selected as u32,
            RBAR => self.regions[self.selected].0,
            RLAR => self.regions[self.selected].1,
            SFSR => self.fault_status,
            _ => self.fault_address,
        }
    }

    pub(super) fn write(&mut self, Write { offset, value, .. }: Write) {
        match offset {
            CTRL => self.control = value & 3,
            RNR if (value as usize) < REGIONS => self.selected = value as usize,
            RBAR => self.regions[self.selected].0 = value & !31,
            RLAR => self.regions[self.selected].1 = value & !0x1C,
            SFSR => self.fault_status &= !value,
            SFAR => self.fault_address = value,
            _ => {}
        }
    }
}
