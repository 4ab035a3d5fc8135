//! A chip's memories: their layout, their factory contents and which one it boots from.

use std::ops::Range;

use super::{Device, Family};
use crate::cpu::Memory;
use crate::options::{Options, ReadProtection};
use crate::peripherals::wires::Wires;

pub const FLASH_BASE: u32 = 0x0800_0000;
pub const RAM_BASE: u32 = 0x2000_0000;
pub const CCM_BASE: u32 = 0x1000_0000;
const KIB: u32 = 1024;
const UNIQUE_ID: [u32; 3] = [0x0027_0031, 0x4D49_5301, 0x2033_3220];
/// The F4's VREFINT reading, and its temperature sensor's at 30 and 110 degrees, at 3.3 V.
const F4_CALIBRATION: (u32, [u16; 3]) = (0x1FFF_7A2A, [1502, 959, 1207]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootMemory {
    Flash,
    Rom,
    Ram,
}

impl BootMemory {
    pub fn chosen_by(wires: &Wires) -> BootMemory {
        if wires.options.boot_rom || wires.flash_seemed_empty { BootMemory::Rom } else { BootMemory::Flash }
    }
}

/// The option register (OPTCR, OBR or OPTR) without its lock bits.
pub fn option_word(family: Family, options: &Options) -> u32 {
    let level = match options.read_protection {
        ReadProtection::Off => 0xAA,
        ReadProtection::Level1 => 0xBB,
        ReadProtection::Level2 => 0xCC,
    };
    let (watchdog, bank) = (u32::from(options.hardware_watchdog), u32::from(options.wrong_bank));
    match family {
        Family::F1 => (0x03FF_FFFC | u32::from(level != 0xAA) << 1) ^ watchdog << 2,
        Family::F4 => (0x0FFF_00EC | level << 8) ^ watchdog << 5,
        Family::G0 => (0xFFFF_FE00 | level) ^ watchdog << 16 ^ bank << 21,
        Family::G4 => (0xFFEF_F800 | level) ^ watchdog << 16 ^ bank << 22,
    }
}

impl Device {
    pub fn flash(&self) -> Range<u32> {
        FLASH_BASE..FLASH_BASE + self.flash_kib * KIB
    }

    /// The units of erasing, in order.
    pub fn sectors(&self) -> impl Iterator<Item = Range<u32>> {
        let sector_at = |start: u32| {
            let kib = match (self.family, (start - FLASH_BASE) / KIB) {
                (Family::F1, _) => 1,
                (Family::G0 | Family::G4, _) => 2,
                (Family::F4, ..64) => 16,
                (Family::F4, ..128) => 64,
                (Family::F4, _) => 128,
            };
            self.flash().contains(&start).then_some(start..start + kib * KIB)
        };
        std::iter::successors(sector_at(FLASH_BASE), move |sector| sector_at(sector.end))
    }

    /// The start and length of each RAM.
    pub fn rams(&self) -> impl Iterator<Item = (u32, u32)> + use<> {
        let separate_ccm = (self.family == Family::F4 && self.ccm_kib > 0).then_some((CCM_BASE, self.ccm_kib * KIB));
        std::iter::once((RAM_BASE, self.ram_kib * KIB)).chain(separate_ccm)
    }

    /// The memories as they leave the factory.
    pub fn memory(&self, options: &Options) -> Memory {
        let facts = self.family.facts();
        let claimed_kib = options.flash_kib.map_or(self.flash_kib << u32::from(options.clone), u32::from);
        let mut memory = Memory::default();
        self.rams().for_each(|(base, length)| memory.add_ram(base, length));
        memory.add_rom(FLASH_BASE, claimed_kib.max(self.flash_kib) * KIB, 0xFF);
        let rom = facts.system_memory.start;
        memory.add_rom(rom, facts.system_memory.end - rom, 0xFF);
        match self.family {
            Family::F4 => memory.add_rom(facts.option_bytes, 16, 0xFF),
            // The G4's CCM is also the top of its main RAM.
            Family::G4 => memory.alias(CCM_BASE, RAM_BASE + (self.ram_kib - self.ccm_kib) * KIB, self.ccm_kib * KIB),
            Family::F1 | Family::G0 => {}
        }

        let mut put = |address: u32, bytes: &[u8]| {
            if let Some(cells) = memory.bytes_mut(address, bytes.len() as u32) {
                cells.copy_from_slice(bytes);
            }
        };
        // In place of ST's bootloader: a vector table, and a branch to itself that every vector leads to.
        let mut boot_rom = [rom + 0x41; 17];
        (boot_rom[0], boot_rom[16]) = (RAM_BASE + KIB, 0xE7FE_E7FE);
        put(rom, boot_rom.map(u32::to_le_bytes).as_flattened());
        put(facts.unique_id, UNIQUE_ID.map(u32::to_le_bytes).as_flattened());
        put(facts.flash_size_register, &(claimed_kib as u16).to_le_bytes());
        put(facts.option_bytes, self.option_bytes(options).map(u32::to_le_bytes).as_flattened());
        if self.family == Family::F4 {
            put(F4_CALIBRATION.0, F4_CALIBRATION.1.map(u16::to_le_bytes).as_flattened());
        }
        memory
    }

    /// The first two words of the option bytes, where each value is stored with its complement.
    fn option_bytes(&self, options: &Options) -> [u32; 2] {
        let word = option_word(self.family, options);
        match self.family {
            Family::F1 => {
                let paired = |byte: u32| byte | (byte ^ 0xFF) << 8;
                [paired(if word & 2 == 0 { 0xA5 } else { 0 }) | paired(word >> 2 & 0xFF) << 16, 0x00FF_00FF]
            }
            Family::F4 => [word & 0xFFFF | 3 | !(word | 3) << 16; 2],
            Family::G0 | Family::G4 => [word, !word],
        }
    }

    pub fn map_at_zero(&self, boot: BootMemory, memory: &mut Memory) {
        let target = match boot {
            BootMemory::Flash => self.flash(),
            BootMemory::Rom => self.family.facts().system_memory.clone(),
            BootMemory::Ram => RAM_BASE..RAM_BASE + self.ram_kib * KIB,
        };
        memory.alias(0, target.start, target.end - target.start);
    }
}
