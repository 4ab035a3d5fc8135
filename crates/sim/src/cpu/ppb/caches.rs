//! The Cortex-M7's registers for its caches and tightly coupled memories (its technical reference manual, chapter 3).

use super::Write;
use crate::cpu::data_cache::Place;
use crate::cpu::{CachedMemory, Cpu};

pub const CLIDR: u32 = 0xD78;
const CTR: u32 = 0xD7C;
const CCSIDR: u32 = 0xD80;
pub const CSSELR: u32 = 0xD84;
pub const ICIALLU: u32 = 0xF50;
const DCIMVAC: u32 = 0xF5C;
const DCISW: u32 = 0xF60;
const DCCMVAU: u32 = 0xF64;
const DCCMVAC: u32 = 0xF68;
const DCCSW: u32 = 0xF6C;
const DCCIMVAC: u32 = 0xF70;
const DCCISW: u32 = 0xF74;
const ITCMCR: u32 = 0xF90;
const DTCMCR: u32 = 0xF94;
pub const CACR: u32 = 0xF9C;

impl Cpu {
    pub(super) fn read_cache_register(&self, offset: u32) -> u32 {
        let kib = u32::from(self.config.cache_kib);
        match offset {
            ITCMCR => 1,
            // Enabled, and its size.
            DTCMCR => self.config.dtcm_kib.checked_ilog2().map_or(0, |log| (log + 1) << 3 | 1),
            _ if kib == 0 => 0,
            CLIDR => 0x0900_0003,
            CTR => 0x8303_C003,
            // The sets, the ways (two for instructions, four for data) and the size of a line.
            CCSIDR if self.scb.selects_instruction_cache => 0xF000_0009 | (kib * 16 - 1) << 13,
            CCSIDR => 0xF000_0019 | (kib * 8 - 1) << 13,
            CSSELR => self.scb.selects_instruction_cache.into(),
            CACR => self.data_cache.control,
            _ => 0,
        }
    }

    /// The instruction cache never goes stale here, so its maintenance has nothing to do.
    pub(super) fn write_cache_register(&mut self, memory: &mut CachedMemory, Write { offset, value, .. }: Write) {
        let (cache, line, set) = (&mut self.data_cache, Place::Address(value), Place::SetAndWay(value));
        match offset {
            CSSELR => self.scb.selects_instruction_cache = value & 1 != 0,
            CACR => cache.control = value & 7,
            DCIMVAC => cache.maintain(memory, line, false, true),
            DCISW => cache.maintain(memory, set, false, true),
            DCCMVAU | DCCMVAC => cache.maintain(memory, line, true, false),
            DCCSW => cache.maintain(memory, set, true, false),
            DCCIMVAC => cache.maintain(memory, line, true, true),
            DCCISW => cache.maintain(memory, set, true, true),
            _ => {}
        }
    }
}
