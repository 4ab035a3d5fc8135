//! What the core says it is: its ID registers, the ROM table, and the CoreSight registers at the end of each block.

use super::{DWT, FPB, ITM, ROM_TABLE, SCS, TPIU};
use crate::cpu::{Config, Model};

const DEVARCH: u32 = 0xFBC;
const DEVID: u32 = 0xFC8;
const DEVTYPE: u32 = 0xFCC;

/// JEP106 codes, as continuation count and identity.
const ARM: (u32, u32) = (4, 0x3B);
const ST: (u32, u32) = (0, 0x20);

const ROM_CLASS: u32 = 0x1;
const CORESIGHT_CLASS: u32 = 0x9;
const GENERIC_CLASS: u32 = 0xE;

const ETM: u32 = 0xE004_1000;
const PRESENT: u32 = 1;
const WIDE_FORMAT: u32 = 2;

/// Whether the register at this offset of a block is one of those here.
pub fn holds(offset: u32) -> bool {
    offset >= DEVARCH && offset != DEVID
}

pub fn cpuid(config: &Config) -> u32 {
    match config.model {
        Model::M0 => 0x410C_C200,
        Model::M0Plus => 0x410C_C601,
        Model::M3 => 0x411F_C231,
        Model::M4 | Model::M4F => 0x410F_C241,
        // The first chips, which have the smallest caches, have revision r0p1. FreeRTOS asserts on that one.
        Model::M7Single if config.cache_kib == 4 => 0x410F_C271,
        Model::M7Single => 0x411F_C270,
        Model::M7Double => 0x411F_C271,
        Model::M33 => 0x410F_D214,
    }
}

/// ID_PFR0 to ID_ISAR4.
#[rustfmt::skip]
pub fn features(model: Model, has_security: bool) -> [u32; 13] {
    let pfr1 = 0x200 | u32::from(has_security) << 4;
    match model {
        Model::M3 => [0x30, pfr1, 0x10_0000, 0, 0x30, 0, 0, 0,
            0x0114_1110, 0x0211_1000, 0x2111_2231, 0x0111_1110, 0x0131_0102],
        Model::M7Single | Model::M7Double => [0x30, pfr1, 0x10_0000, 0, 0x10_0030, 0, 0x100_0000, 0,
            0x0110_1110, 0x0211_2000, 0x2023_2231, 0x0111_1131, 0x0131_0132],
        Model::M33 => [0x30, pfr1, 0x20_0000, 0, 0x10_1F40, 0, 0x100_0000, 0,
            0x0110_1110, 0x0221_2000, 0x2023_2232, 0x0111_1131, 0x0131_0132],
        _ => [0x30, pfr1, 0x10_0000, 0, 0x10_0030, 0, 0x100_0000, 0,
            0x0114_1110, 0x0211_2000, 0x2123_2231, 0x0111_1131, 0x0131_0132],
    }
}

/// MVFR0 to MVFR2.
pub fn float_features(model: Model) -> [u32; 3] {
    match model {
        Model::M4F => [0x1011_0021, 0x1100_0011, 0],
        Model::M7Double => [0x1011_0221, 0x1200_0011, 0x40],
        _ => [0x1011_0021, 0x1100_0011, 0x40],
    }
}

pub fn read(config: &Config, block: u32, offset: u32) -> u32 {
    let (v6m, v8m) = (config.model.is_v6m(), config.model.is_v8m());
    let [scs, dwt, fpb, tpiu] = match config.model {
        Model::M0 | Model::M0Plus => [0x008, 0x00A, 0x00B, 0],
        Model::M3 => [0x000, 0x002, 0x003, 0x923],
        Model::M4 => [0x000, 0x002, 0x003, 0x9A1],
        Model::M4F => [0x00C, 0x002, 0x003, 0x9A1],
        Model::M7Single | Model::M7Double => [0x00C, 0x002, 0x00E, 0x9A9],
        Model::M33 => [0xD21; 4],
    };
    let ((continuation, designer), class, part) = match block {
        ROM_TABLE => (ST, ROM_CLASS, config.rom_part.into()),
        SCS | DWT | FPB | ITM if v8m => (ARM, CORESIGHT_CLASS, scs),
        SCS => (ARM, GENERIC_CLASS, scs),
        DWT => (ARM, GENERIC_CLASS, dwt),
        FPB => (ARM, GENERIC_CLASS, fpb),
        ITM => (ARM, GENERIC_CLASS, 0x001),
        TPIU => (ARM, CORESIGHT_CLASS, tpiu),
        _ => return 0,
    };
    match (block, offset) {
        // MEMTYPE: system memory shares this bus.
        (ROM_TABLE, DEVTYPE) => 1,
        // A trace port.
        (TPIU, DEVTYPE) => 0x11,
        (SCS, DEVARCH) if v8m => 0x4770_2A04,
        (ITM | DWT | FPB, DEVARCH) if v8m => 0x4770_1A01 + (block >> 12 & 3),
        (_, 0xFD0) => continuation,
        (_, 0xFE0) => part & 0xFF,
        (_, 0xFE4) => (designer & 15) << 4 | part >> 8 & 15,
        (_, 0xFE8) => 8 | designer >> 4,
        (_, 0xFF0) => 0x0D,
        (_, 0xFF4) => class << 4,
        (_, 0xFF8) => 0x05,
        (_, 0xFFC) => 0xB1,
        (ROM_TABLE, _) => {
            let listed = &[SCS, DWT, FPB, ITM, TPIU, ETM][..if v6m { 3 } else { 6 }];
            let entry =
                |&base: &u32| base.wrapping_sub(ROM_TABLE) | WIDE_FORMAT | if base == ETM { 0 } else { PRESENT };
            listed.get(offset as usize / 4).map_or(0, entry)
        }
        _ => 0,
    }
}
