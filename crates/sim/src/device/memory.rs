//! A chip's memories: their layout, their factory contents and which one it boots from.

use std::ops::Range;

use super::{Ccm, Device};
use crate::cpu::CachedMemory;
use crate::memory::Memory;
use crate::options::{Options, ReadProtection};

pub const FLASH_BASE: u32 = 0x0800_0000;
pub const RAM_BASE: u32 = 0x2000_0000;
const CCM_BASE: u32 = 0x1000_0000;
const KIB: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootMemory {
    Flash,
    Rom,
    Ram,
}

/// A family's option bytes, and the flash controller's register that shows them (OPTCR, OBR or OPTR).
pub struct OptionBytes {
    pub address: u32,
    /// The register, without its lock bits, at each level of read-out protection.
    pub by_protection: [u32; 3],
    /// The bits that change with a hardware watchdog, and in the other bank mode.
    pub hardware_watchdog: u32,
    pub other_bank_mode: u32,
    /// The first two words as they are stored, given the register. Each value is stored with its complement.
    pub stored: fn(u32) -> [u32; 2],
}

impl Device {
    pub fn flash(&self) -> Range<u32> {
        FLASH_BASE..FLASH_BASE + self.flash_kib * KIB
    }

    /// The units of erasing, in order.
    pub fn sectors(&self) -> impl Iterator<Item = Range<u32>> {
        let (last, sizes) = (self.family.sector_kib.last().copied(), self.family.sector_kib.iter().copied());
        let sectors = sizes.chain(last.into_iter().cycle()).scan(FLASH_BASE, |next, kib| {
            let start = std::mem::replace(next, *next + kib * KIB);
            Some(start..*next)
        });
        sectors.take_while(|sector| self.flash().contains(&sector.start))
    }

    /// The start and length of each RAM.
    pub fn rams(&self) -> impl Iterator<Item = (u32, u32)> + use<> {
        let separate = if let Ccm::CoreOnly { kib } = self.ccm { Some((CCM_BASE, kib * KIB)) } else { None };
        std::iter::once((RAM_BASE, self.ram_kib * KIB)).chain(separate)
    }

    /// Only the core reaches the private peripheral bus, and some chips' CCM.
    pub fn dma_reaches(&self, address: u32) -> bool {
        address < 0xE000_0000 && !(matches!(self.ccm, Ccm::CoreOnly { .. }) && address >> 24 == CCM_BASE >> 24)
    }

    pub fn is_boot_rom(&self, address: u32) -> bool {
        self.family.system_memory.contains(&address)
    }

    /// The flash controller's option register, without its lock bits.
    pub fn option_word(&self, options: &Options) -> u32 {
        let bytes = &self.family.option_bytes;
        let level = match options.read_protection {
            ReadProtection::Off => 0,
            ReadProtection::Level1 => 1,
            ReadProtection::Level2 => 2,
        };
        bytes.by_protection[level]
            ^ if options.hardware_watchdog { bytes.hardware_watchdog } else { 0 }
            ^ if options.wrong_bank { bytes.other_bank_mode } else { 0 }
    }

    /// The memories, blank.
    pub fn memory(&self, options: &Options) -> Memory {
        let (rom, option_bytes) = (&self.family.system_memory, self.family.option_bytes.address);
        let mut memory = Memory::default();
        self.rams().for_each(|(base, length)| memory.add_ram(base, length));
        memory.add_rom(FLASH_BASE, self.claimed_kib(options).max(self.flash_kib) * KIB, 0xFF);
        memory.add_rom(rom.start, rom.end - rom.start, 0xFF);
        if !rom.contains(&option_bytes) {
            memory.add_rom(option_bytes, 16, 0xFF);
        }
        if let Ccm::TopOfRam { kib } = self.ccm {
            memory.alias(CCM_BASE, RAM_BASE + (self.ram_kib - kib) * KIB, kib * KIB);
        }
        memory
    }

    /// Writes what the factory does: the boot ROM, the chip's identity, calibration values and option bytes.
    pub fn program_factory_data(&self, options: &Options, memory: &mut CachedMemory) {
        let (family, rom) = (self.family, self.family.system_memory.start);
        // In place of ST's bootloader: a vector table, and a branch to itself that every vector leads to.
        let mut boot_rom = [rom + 0x41; 17];
        (boot_rom[0], boot_rom[16]) = (RAM_BASE + KIB, 0xE7FE_E7FE);
        memory.put(rom, boot_rom.map(u32::to_le_bytes).as_flattened());
        memory.put(family.unique_id, &crate::unique_id(options.serial));
        memory.put(family.flash_size_register, &(self.claimed_kib(options) as u16).to_le_bytes());
        let stored = (family.option_bytes.stored)(self.option_word(options));
        memory.put(family.option_bytes.address, stored.map(u32::to_le_bytes).as_flattened());
        for &(address, value) in family.calibration {
            memory.put(address, &value.to_le_bytes());
        }
    }

    pub fn map_at_zero(&self, boot: BootMemory, memory: &mut CachedMemory) {
        let target = match boot {
            BootMemory::Flash => self.flash(),
            BootMemory::Rom => self.family.system_memory.clone(),
            BootMemory::Ram => RAM_BASE..RAM_BASE + self.ram_kib * KIB,
        };
        memory.alias(0, target.start, target.end - target.start);
    }

    /// What the flash-size register says.
    fn claimed_kib(&self, options: &Options) -> u32 {
        options.flash_kib.map_or(self.flash_kib << u32::from(options.clone), u32::from)
    }
}
