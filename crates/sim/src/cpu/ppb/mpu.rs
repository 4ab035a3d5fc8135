//! The memory protection unit, in the forms of ARMv7-M (section B3.5) and ARMv8-M (chapter B10).

use super::{Intent, Write};
use crate::cpu::Config;
use crate::cpu::registers::bit;

pub const TYPE: u32 = 0xD90;
const CTRL: u32 = 0xD94;
const RNR: u32 = 0xD98;
/// Each is followed by the RASR or the RLAR. The pair has three aliases.
const RBAR: u32 = 0xD9C;
const LAST_ALIAS: u32 = 0xDB8;
const MAIR0: u32 = 0xDC0;
pub const MAIR1: u32 = 0xDC4;

const MOST_REGIONS: usize = 16;

const ENABLE: u32 = 1 << 0;
const HFNMIENA: u32 = 1 << 1;
const PRIVDEFENA: u32 = 1 << 2;

const RBAR_VALID: u32 = 4;
const RASR_IMPLEMENTED: u32 = 0x173F_FF3F;
const RASR_XN: u32 = 28;
const RLAR_IMPLEMENTED: u32 = !0x10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryType {
    StronglyOrdered,
    Device,
    /// Normal memory that no modelled cache holds.
    Uncached,
    Cached {
        write_back: bool,
        write_allocate: bool,
        shared: bool,
    },
}

impl MemoryType {
    pub fn by_default(address: u32) -> MemoryType {
        match address >> 29 {
            0 | 4 => MemoryType::Cached { write_back: false, write_allocate: false, shared: false },
            1 | 3 => MemoryType::Cached { write_back: true, write_allocate: true, shared: false },
            _ => MemoryType::Device,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Region {
    /// RBAR.
    base: u32,
    /// RASR, or RLAR.
    attributes: u32,
}

impl Region {
    #[inline(always)]
    fn contains_on_v7m(self, address: u32) -> bool {
        let size_bits = (self.attributes >> 1 & 31) + 1;
        self.attributes & ENABLE != 0
            && size_bits >= 5
            && (address ^ self.base) as u64 >> size_bits == 0
            // Regions of 256 bytes or more have eight subregions that can be disabled.
            && (size_bits < 8 || !bit(self.attributes, 8 + (address >> (size_bits - 3) & 7)))
    }

    fn contains_on_v8m(self, address: u32) -> bool {
        self.attributes & ENABLE != 0 && (self.base & !31..=self.attributes | 31).contains(&address)
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Mpu {
    is_v8m: bool,
    count: usize,
    control: u32,
    selected: usize,
    regions: [Region; MOST_REGIONS],
    /// MAIR0 and MAIR1.
    memory_types: [u32; 2],
}

impl Mpu {
    pub fn new(config: &Config) -> Mpu {
        let count = usize::from(config.mpu_regions).min(MOST_REGIONS);
        Mpu { is_v8m: config.model.is_v8m(), count, ..Mpu::default() }
    }

    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.control & ENABLE != 0
    }

    pub fn covers_fault_handlers(&self) -> bool {
        self.control & HFNMIENA != 0
    }

    /// `None` leaves the decision to the default memory map.
    pub fn permits(&self, address: u32, intent: Intent, privileged: bool) -> Option<bool> {
        let Some(number) = self.region(address) else {
            let overlaps = self.is_v8m && self.holding_on_v8m(address).next().is_some();
            return if privileged && self.control & PRIVDEFENA != 0 && !overlaps { None } else { Some(false) };
        };
        let Region { base, attributes } = self.regions[number];
        let (rights, never_executes) = if self.is_v8m {
            ([1, 3, 5, 6][base as usize >> 1 & 3], bit(base, 0))
        } else {
            (attributes >> 24 & 7, bit(attributes, RASR_XN))
        };
        let (readable, writable) = match rights {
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
            Intent::Execute => readable && !never_executes,
        })
    }

    pub fn memory_type(&self, address: u32) -> Option<MemoryType> {
        let attributes = self.regions[self.region(address)?].attributes;
        if self.is_v8m {
            let index = attributes as usize >> 1 & 7;
            let is_device = self.memory_types[index / 4].to_le_bytes()[index % 4] >> 4 == 0;
            return Some(if is_device { MemoryType::Device } else { MemoryType::Uncached });
        }
        let cached =
            |write_back, write_allocate| MemoryType::Cached { write_back, write_allocate, shared: bit(attributes, 18) };
        // By TEX, then C and B.
        Some(match (attributes >> 19 & 7, attributes >> 16 & 3) {
            (0, 0) => MemoryType::StronglyOrdered,
            (0, 1) | (2, 0) => MemoryType::Device,
            (0 | 4.., 2) => cached(false, false),
            (0 | 4.., 3) => cached(true, false),
            (1, 3) | (4.., 1) => cached(true, true),
            _ => MemoryType::Uncached,
        })
    }

    /// Where regions overlap, ARMv7-M takes the one with the highest number, and ARMv8-M none.
    pub fn region(&self, address: u32) -> Option<usize> {
        if self.is_v8m {
            let mut holding = self.holding_on_v8m(address);
            return holding.next().filter(|_| holding.next().is_none());
        }
        // An iterator would be several times slower in the unoptimised builds that tests use.
        let mut number = self.count;
        while number > 0 {
            number -= 1;
            if self.regions[number].contains_on_v7m(address) {
                return Some(number);
            }
        }
        None
    }

    fn holding_on_v8m(&self, address: u32) -> impl Iterator<Item = usize> {
        (0..self.count).filter(move |&number| self.regions[number].contains_on_v8m(address))
    }

    pub(super) fn read(&self, offset: u32) -> u32 {
        let region = self.regions[self.addressed(offset)];
        match offset {
            TYPE => (self.count as u32) << 8,
            CTRL => self.control,
            RNR => self.selected as u32,
            RBAR..=LAST_ALIAS if is_rbar(offset) => region.base | if self.is_v8m { 0 } else { self.selected as u32 },
            RBAR..=LAST_ALIAS => region.attributes,
            MAIR0 | MAIR1 => self.memory_types[usize::from(offset == MAIR1)],
            _ => 0,
        }
    }

    pub(super) fn write(&mut self, Write { offset, value, lanes }: Write) {
        let number = self.addressed(offset);
        match offset {
            _ if self.count == 0 => {}
            CTRL => self.control = value & (ENABLE | HFNMIENA | PRIVDEFENA),
            RNR => self.select(value),
            RBAR..=LAST_ALIAS if is_rbar(offset) && self.is_v8m => self.regions[number].base = value,
            RBAR..=LAST_ALIAS if is_rbar(offset) => {
                if bit(value, RBAR_VALID) {
                    self.select(value);
                }
                self.regions[self.selected].base = value & !31;
            }
            RBAR..=LAST_ALIAS => {
                let attributes = &mut self.regions[number].attributes;
                let implemented = if self.is_v8m { RLAR_IMPLEMENTED } else { RASR_IMPLEMENTED };
                *attributes = *attributes & !lanes | value & implemented;
            }
            MAIR0 | MAIR1 if self.is_v8m => self.memory_types[usize::from(offset == MAIR1)] = value,
            _ => {}
        }
    }

    fn select(&mut self, number: u32) {
        self.selected = number as usize % self.count.next_power_of_two();
    }

    /// On ARMv8-M, the aliases reach the other regions of the selected one's group of four.
    fn addressed(&self, offset: u32) -> usize {
        match offset.saturating_sub(RBAR) / 8 {
            alias @ 1..=3 if self.is_v8m => self.selected & !3 | alias as usize,
            _ => self.selected,
        }
    }
}

fn is_rbar(offset: u32) -> bool {
    offset & 4 != 0
}
