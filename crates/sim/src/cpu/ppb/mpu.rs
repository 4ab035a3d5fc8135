//! The memory protection unit, with eight regions (ARMv7-M, section B3.5).

use super::{Intent, Write};
use crate::cpu::registers::bit;

pub const TYPE: u32 = 0xD90;
const CTRL: u32 = 0xD94;
const RNR: u32 = 0xD98;
/// RBAR and RASR, then three aliases of the pair.
pub const LAST: u32 = 0xDB8;

const REGIONS: usize = 8;

const ENABLE: u32 = 1 << 0;
const HFNMIENA: u32 = 1 << 1;
const PRIVDEFENA: u32 = 1 << 2;

const RBAR_VALID: u32 = 4;
const RASR_IMPLEMENTED: u32 = 0x173F_FF3F;
const RASR_XN: u32 = 28;
/// TEX, C and B.
const RASR_MEMORY_TYPE: u32 = 0x003B_0000;

#[derive(Clone, Copy, Default, PartialEq)]
struct Region {
    base: u32,
    attributes: u32,
}

impl Region {
    #[inline(always)]
    fn contains(self, address: u32) -> bool {
        let size_bits = (self.attributes >> 1 & 31) + 1;
        self.attributes & ENABLE != 0
            && size_bits >= 5
            && (address ^ self.base) as u64 >> size_bits == 0
            // Regions of 256 bytes or more have eight subregions that can be disabled.
            && (size_bits < 8 || !bit(self.attributes, 8 + (address >> (size_bits - 3) & 7)))
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Mpu {
    control: u32,
    selected: usize,
    regions: [Region; REGIONS],
}

impl Mpu {
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.control & ENABLE != 0
    }

    pub fn covers_fault_handlers(&self) -> bool {
        self.control & HFNMIENA != 0
    }

    /// `None` leaves the decision to the default memory map.
    pub fn permits(&self, address: u32, intent: Intent, privileged: bool) -> Option<bool> {
        let Some(attributes) = self.attributes(address) else {
            return if privileged && self.control & PRIVDEFENA != 0 { None } else { Some(false) };
        };
        let (readable, writable) = match attributes >> 24 & 7 {
            1 => (privileged, privileged),
            2 => (true, privileged),
            3 => (true, true),
            5 => (privileged, false),
            6 | 7 => (true, false),
            _ => (false, false),
        };
        Some(match intent {
            Intent::Read => readable,
            Intent::Write => writable,
            Intent::Execute => readable && !bit(attributes, RASR_XN),
        })
    }

    pub fn orders_strongly(&self, address: u32) -> bool {
        self.attributes(address).is_some_and(|attributes| attributes & RASR_MEMORY_TYPE == 0)
    }

    pub(super) fn read(&self, offset: u32) -> u32 {
        match offset {
            TYPE => (REGIONS as u32) << 8,
            CTRL => self.control,
            RNR => self.selected as u32,
            _ if is_rbar(offset) => self.regions[self.selected].base | self.selected as u32,
            _ => self.regions[self.selected].attributes,
        }
    }

    pub(super) fn write(&mut self, Write { offset, value, lanes }: Write) {
        match offset {
            TYPE => {}
            CTRL => self.control = value & (ENABLE | HFNMIENA | PRIVDEFENA),
            RNR => self.selected = value as usize % REGIONS,
            _ if is_rbar(offset) => {
                if bit(value, RBAR_VALID) {
                    self.selected = value as usize % REGIONS;
                }
                self.regions[self.selected].base = value & !31;
            }
            _ => {
                let attributes = &mut self.regions[self.selected].attributes;
                *attributes = *attributes & !lanes | value & RASR_IMPLEMENTED;
            }
        }
    }

    /// The attributes of the highest-numbered region that holds the address.
    fn attributes(&self, address: u32) -> Option<u32> {
        // An iterator would be several times slower in the unoptimised builds that tests use.
        let mut index = REGIONS;
        while index > 0 {
            index -= 1;
            if self.regions[index].contains(address) {
                return Some(self.regions[index].attributes);
            }
        }
        None
    }
}

fn is_rbar(offset: u32) -> bool {
    offset & 4 != 0
}
