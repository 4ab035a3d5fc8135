//! The ROM table, and the CoreSight identification registers at the end of each block.

use super::{DWT, FPB, ITM, ROM_TABLE, SCS, TPIU};
use crate::cpu::{Config, Model};

pub const FIRST_OFFSET: u32 = 0xFCC;

/// JEP106 codes, as continuation count and identity.
const ARM: (u32, u32) = (4, 0x3B);
const ST: (u32, u32) = (0, 0x20);

const ROM_CLASS: u32 = 0x1;
const CORESIGHT_CLASS: u32 = 0x9;
const GENERIC_CLASS: u32 = 0xE;

const ETM: u32 = 0xE004_1000;
const PRESENT: u32 = 1;
const WIDE_FORMAT: u32 = 2;

pub fn read(config: &Config, block: u32, offset: u32) -> u32 {
    let by_model = |m0_plus, m3, m4| match config.model {
        Model::M0 | Model::M0Plus => m0_plus,
        Model::M3 => m3,
        _ => m4,
    };
    let ((continuation, designer), class, part) = match block {
        ROM_TABLE => (ST, ROM_CLASS, config.rom_part.into()),
        SCS => (ARM, GENERIC_CLASS, by_model(0x008, 0x000, 0x00C)),
        DWT => (ARM, GENERIC_CLASS, by_model(0x00A, 0x002, 0x002)),
        FPB => (ARM, GENERIC_CLASS, by_model(0x00B, 0x003, 0x003)),
        ITM => (ARM, GENERIC_CLASS, 0x001),
        TPIU => (ARM, CORESIGHT_CLASS, by_model(0, 0x923, 0x9A1)),
        _ => return 0,
    };
    match (block, offset) {
        // MEMTYPE: system memory shares this bus.
        (ROM_TABLE, FIRST_OFFSET) => 1,
        // DEVTYPE: a trace port.
        (TPIU, FIRST_OFFSET) => 0x11,
        (_, 0xFD0) => continuation,
        (_, 0xFE0) => part & 0xFF,
        (_, 0xFE4) => (designer & 15) << 4 | part >> 8 & 15,
        (_, 0xFE8) => 8 | designer >> 4,
        (_, 0xFF0) => 0x0D,
        (_, 0xFF4) => class << 4,
        (_, 0xFF8) => 0x05,
        (_, 0xFFC) => 0xB1,
        (ROM_TABLE, _) => {
            let listed = &[SCS, DWT, FPB, ITM, TPIU, ETM][..by_model(3, 6, 6) as usize];
            let entry =
                |&base: &u32| base.wrapping_sub(ROM_TABLE) | WIDE_FORMAT | if base == ETM { 0 } else { PRESENT };
            listed.get(offset as usize / 4).map_or(0, entry)
        }
        _ => 0,
    }
}
