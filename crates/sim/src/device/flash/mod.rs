//! A part's non-volatile memories and their controller.

mod controllers;
mod geometry;
mod option_bytes;

use std::ops::Range;

pub use geometry::{Geometry, Sector};

use chip_data::model::MemoryKind;

use super::{Device, FLASH_BASE, Series};
use crate::cpu::Size;
use crate::memory::Memory;
use crate::peripherals::flash::layout::{Layout, OptionLayout};

const KIB: u32 = 1024;
const SECURE_FLASH: u32 = 0x0C00_0000;
const ITCM_FLASH: u32 = 0x0020_0000;
const SMALL_SECTORS: &[u32] = &[16 * KIB, 16 * KIB, 16 * KIB, 16 * KIB, 64 * KIB, 128 * KIB];
const LARGE_SECTORS: &[u32] = &[32 * KIB, 32 * KIB, 32 * KIB, 32 * KIB, 128 * KIB, 256 * KIB];
const PAGES_1K: &[u32] = &[KIB];
const PAGES_2K: &[u32] = &[2 * KIB];
const PAGES_4K: &[u32] = &[4 * KIB];
const PAGES_8K: &[u32] = &[8 * KIB];
const SECTORS_128K: &[u32] = &[128 * KIB];

pub struct FlashMap {
    pub kib: u32,
    pub layout: Layout,
    pub options: OptionLayout,
    /// The first option word from the factory.
    factory_word: u32,
    factory_mode: Geometry,
    /// The bit of the first option word that chooses the other bank mode, and that mode.
    pub other_mode: Option<(u32, Geometry)>,
    pub otp: Range<u32>,
    pub eeprom: Range<u32>,
    /// A second address of flash.
    alias: Option<u32>,
}

impl Device {
    /// From the start of the first bank to the end of the last.
    pub fn flash(&self) -> Range<u32> {
        self.flash_map.span()
    }
}

impl FlashMap {
    /// `die` is the device ID.
    pub fn of(series: Series, die: u32, kib: u32, table: &chip_data::Description) -> FlashMap {
        use {Series::*, controllers as c, option_bytes as o};
        let (layout, options, factory_word, (otp, otp_bytes)) = match (series, die) {
            (F0, _) => (c::F0, o::F0, None, (0, 0)),
            (F1, 0x430) => (c::F1_XL, o::F1, None, (0, 0)),
            (F1, _) => (c::F1, o::F1, None, (0, 0)),
            (F3, _) => (c::F1, o::F0, None, (0, 0)),
            (F4, _) => (c::F4, o::F4, None, (0x1FFF_7800, 0x210)),
            (F7, 0x452) => (c::F7, o::F7, None, (0x1FF0_7800, 0x210)),
            (F7, _) => (c::F7, o::F7, None, (0x1FF0_F000, 0x410)),
            (G0, 0x467) if kib == 128 => (c::G0, o::G0, Some(0xFFDF_FEAA), (0x1FFF_7000, KIB)),
            (G0 | C0, _) => (c::G0, o::G0, Some(0xFFFF_FEAA), (0x1FFF_7000, KIB)),
            (G4, _) => (c::G4, o::L4, None, (0x1FFF_7000, KIB)),
            (L4, 0x470 | 0x471) => (c::L4, OptionLayout { image: None, ..o::L4 }, None, (0x1FFF_7000, KIB)),
            (L4, _) => (c::L4, o::L4, None, (0x1FFF_7000, KIB)),
            (Wb, _) => (c::WB, o::WB, None, (0x1FFF_7000, KIB)),
            (Wl, _) => (c::WB, o::WL, Some(0x3FFF_F0AA), (0x1FFF_7000, KIB)),
            (L5, _) => (c::L5, o::L5, None, (0x0BFA_0000, 0x200)),
            (U5, _) => (c::U5, o::L5, Some(0x1FEF_F8AA), (0x0BFA_0000, 0x200)),
            (H5, 0x474) => (c::H5, o::H503, None, (0x08FF_F000, 2 * KIB)),
            (H5, _) => (c::H5, o::H5, None, (0x08FF_F000, 2 * KIB)),
            (H7, 0x480) => (c::H7A3, o::H7A3, None, (0x08FF_F000, KIB)),
            (H7, _) => (c::H7, o::H7, None, (0, 0)),
            (L0, _) => (c::L0, o::L0, None, (0, 0)),
            (L1, _) => (c::L1, o::L0, Some(0x00F8_00AA), (0, 0)),
        };
        let eeproms = table.memory.iter().filter(|memory| memory.kind == MemoryKind::Eeprom);
        let eeprom = eeproms.map(|it| it.address..it.address + it.size).reduce(|low, high| low.start..high.end);
        let eeprom = eeprom.unwrap_or_default();
        let (factory_mode, other_mode) = bank_modes(series, die, kib);
        let alias = options.trustzone.map(|_| SECURE_FLASH).or((series == F7).then_some(ITCM_FLASH));
        let factory_word = factory_word.unwrap_or(options.words[0].2);
        FlashMap {
            kib,
            layout,
            options,
            factory_word,
            factory_mode,
            other_mode,
            otp: otp..otp + otp_bytes,
            eeprom,
            alias,
        }
    }

    fn span(&self) -> Range<u32> {
        FLASH_BASE..self.factory_mode.banks.last().map_or(FLASH_BASE, |bank| bank.end)
    }

    /// The bank mode that the first option word chooses.
    pub fn geometry(&self, option_word: u32) -> &Geometry {
        let other = self.other_mode.as_ref().filter(|(bit, _)| (option_word ^ self.factory_word) >> bit & 1 == 1);
        other.map_or(&self.factory_mode, |(_, geometry)| geometry)
    }

    pub fn factory_words(&self) -> Vec<u32> {
        std::iter::once(self.factory_word).chain(self.options.words[1..].iter().map(|word| word.2)).collect()
    }

    /// The usual address of a byte of flash, given any of its addresses.
    pub fn unalias(&self, address: u32) -> Option<u32> {
        let mut starts = [FLASH_BASE].into_iter().chain(self.alias).chain([0]);
        let length = self.span().end - FLASH_BASE;
        starts.find_map(|start| address.checked_sub(start).filter(|offset| *offset < length)).map(|at| FLASH_BASE + at)
    }

    /// Adds the memories, blank. A clone's `claimed_kib` is more than it has.
    pub fn add_to(&self, memory: &mut Memory, claimed_kib: u32) {
        let (length, erased) = ((self.span().end - FLASH_BASE).max(claimed_kib * KIB), self.layout.erased_byte());
        memory.add_rom(FLASH_BASE, length, erased);
        let option_bytes = self.options.image.map(|image| (image.address..image.address + 0x40, 0xFF));
        for (range, fill) in [(self.eeprom.clone(), erased), (self.otp.clone(), 0xFF)].into_iter().chain(option_bytes) {
            // The system memory may already cover it.
            if !range.is_empty() && memory.read(range.start, Size::Word).is_none() {
                memory.add_rom(range.start, range.end - range.start, fill);
            }
        }
    }
}

/// The bank mode from the factory, and any other with the option bit that chooses it.
fn bank_modes(series: Series, die: u32, kib: u32) -> (Geometry, Option<(u32, Geometry)>) {
    use Series::*;
    let (all, half) = (kib * KIB, kib * KIB / 2);
    let bank = |offset: u32, length: u32| FLASH_BASE + offset..FLASH_BASE + offset + length;
    let one = |sizes| Geometry { banks: vec![bank(0, all)], sizes };
    let apart = |offset, sizes| Geometry { banks: vec![bank(0, half), bank(offset, half)], sizes };
    let two = |sizes| apart(half, sizes);
    // Parts with less than the die's whole flash have a bit of their own.
    let bit_by_size = |whole_kib| if kib == whole_kib { 22 } else { 21 };
    match (series, die, kib) {
        (F0, 0x440 | 0x444 | 0x445, _) | (F1, 0x410 | 0x412 | 0x420, _) => (one(PAGES_1K), None),
        (F1, 0x430, _) => {
            (Geometry { banks: vec![bank(0, 512 * KIB), bank(512 * KIB, all - 512 * KIB)], sizes: PAGES_2K }, None)
        }
        (F4, 0x419 | 0x434, 2048) => (two(SMALL_SECTORS), None),
        (F4, 0x419 | 0x434, 1024) => (one(SMALL_SECTORS), Some((30, two(SMALL_SECTORS)))),
        (F4, ..) | (F7, 0x452, _) => (one(SMALL_SECTORS), None),
        (F7, 0x451, _) => (one(LARGE_SECTORS), Some((29, two(SMALL_SECTORS)))),
        (F7, ..) => (one(LARGE_SECTORS), None),
        (G0, 0x467, 512) | (L4, 0x415 | 0x461, 1024) => (two(PAGES_2K), None),
        (G0, 0x467, 256) | (L4, 0x415 | 0x461, _) => (two(PAGES_2K), Some((21, one(PAGES_2K)))),
        // The second bank of a smaller part stays where the die has it, and ST's linker scripts run on into the first.
        (G4, 0x469, _) => {
            let banks = vec![bank(0, all.min(256 * KIB)), bank(256 * KIB, half)];
            (Geometry { banks, sizes: PAGES_2K }, Some((22, one(PAGES_4K))))
        }
        (L4, 0x470, _) => (two(PAGES_4K), Some((bit_by_size(2048), one(PAGES_8K)))),
        (L4, 0x471, _) => (two(PAGES_4K), Some((bit_by_size(1024), one(PAGES_8K)))),
        (L5, ..) => (two(PAGES_2K), Some((bit_by_size(512), one(PAGES_4K)))),
        (U5, 0x455, 512) | (U5, 0x482, 2048) | (U5, _, 4096) | (H5, ..) => (two(PAGES_8K), None),
        (U5, ..) => (two(PAGES_8K), Some((21, one(PAGES_8K)))),
        (H7, 0x480, 128) => (one(PAGES_8K), None),
        (H7, 0x480, _) => (apart(1024 * KIB, PAGES_8K), None),
        (H7, 0x450, 1024 | 2048) => (apart(1024 * KIB, SECTORS_128K), None),
        (H7, ..) => (one(SECTORS_128K), None),
        (Wb, 0x495, _) => (one(PAGES_4K), None),
        (L0, ..) => (one(&[128]), None),
        (L1, ..) => (one(&[256]), None),
        (F0 | F1 | F3 | G0 | C0 | G4 | L4 | Wb | Wl, ..) => (one(PAGES_2K), None),
    }
}
