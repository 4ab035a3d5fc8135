//! A chip's memories: their layout, their factory contents and which one it boots from.

use std::ops::Range;

use chip_data::model::MemoryKind;

use super::Device;
use super::facts::{Facts, Row};
use crate::cpu::CachedMemory;
use crate::memory::Memory;
use crate::options::Options;

pub const FLASH_BASE: u32 = 0x0800_0000;
pub const RAM_BASE: u32 = 0x2000_0000;
const KIB: u32 = 1024;
const PERIPHERALS: Range<u32> = 0x4000_0000..0x6000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootMemory {
    Flash,
    Rom,
    Ram,
}

/// Where a part has memory other than flash, and its second addresses.
pub(super) struct MemoryMap {
    /// RAMs that touch are one.
    rams: Vec<Range<u32>>,
    /// The boot ROM first, and then any other home of the factory's data.
    roms: Vec<Range<u32>>,
    /// Each second address, and the memory that it shows.
    aliases: Vec<(u32, u32)>,
    /// Each range of second addresses for peripherals, and where the first ones start.
    mirrors: Vec<(Range<u32>, u32)>,
    quiet: Vec<Range<u32>>,
}

impl MemoryMap {
    pub fn new(table: &chip_data::Description, facts: &Facts) -> MemoryMap {
        let listed =
            || table.memory.iter().filter(|it| it.kind == MemoryKind::Ram && !PERIPHERALS.contains(&it.address));
        let mut aliases: Vec<_> = facts.all("alias").map(|row| (row.number(0), row.number(1))).collect();
        let mut rams: Vec<_> = facts.all("ram").map(|row| row.number(0)..row.number(0) + row.number(1) * KIB).collect();
        for ram in listed() {
            let name = ram.name.strip_suffix("_ICODE");
            match listed().find(|twin| name == Some(twin.name.trim_end_matches("_DCODE"))) {
                Some(twin) => aliases.push((ram.address, twin.address)),
                None => rams.push(ram.address..ram.address + ram.size),
            }
        }
        rams.sort_by_key(|ram| ram.start);
        rams.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = if touches { last.end.max(next.end) } else { last.end };
            touches
        });
        let mirror = |row: Row| (row.number(0)..row.number(0) + row.number(2), row.number(1));
        MemoryMap {
            rams,
            roms: facts.group("rom").map(Row::range).collect(),
            aliases,
            mirrors: facts.all("mirror").map(mirror).collect(),
            quiet: facts.all("quiet").map(Row::range).collect(),
        }
    }
}

impl Device {
    /// The start and length of each RAM.
    pub fn rams(&self) -> impl Iterator<Item = (u32, u32)> {
        self.map.rams.iter().map(|ram| (ram.start, ram.end - ram.start))
    }

    /// The same, less one range.
    pub fn rams_but(&self, kept: Range<u32>) -> impl Iterator<Item = (u32, u32)> {
        let around = move |ram: &Range<u32>| [ram.start..kept.start.min(ram.end), kept.end.max(ram.start)..ram.end];
        self.map.rams.iter().flat_map(around).filter(|it| !it.is_empty()).map(|it| (it.start, it.end - it.start))
    }

    /// Whether an address without a peripheral reads as zero. Elsewhere it is a bus error.
    pub fn is_quiet(&self, address: u32) -> bool {
        self.map.quiet.iter().any(|range| range.contains(&address))
    }

    /// A peripheral's first address, given either of its two.
    #[inline]
    pub fn unmirrored(&self, address: u32) -> u32 {
        if self.map.mirrors.is_empty() {
            return address;
        }
        let mirror = self.map.mirrors.iter().find(|(range, _)| range.contains(&address));
        mirror.map_or(address, |(range, target)| target + (address - range.start))
    }

    pub fn boot_rom(&self) -> &Range<u32> {
        &self.map.roms[0]
    }

    pub fn is_boot_rom(&self, address: u32) -> bool {
        self.boot_rom().contains(&address)
    }

    /// The memories, blank.
    pub fn memory(&self, options: &Options) -> Memory {
        let mut memory = Memory::default();
        self.rams().for_each(|(base, length)| memory.add_ram(base, length));
        self.map.roms.iter().for_each(|rom| memory.add_rom(rom.start, rom.end - rom.start, 0xFF));
        self.flash_map.add_to(&mut memory, self.claimed_kib(options));
        for &(base, target) in &self.map.aliases {
            memory.alias(base, target, self.length_from(target));
        }
        memory
    }

    /// Writes what the factory does: the boot ROM, the chip's identity and calibration values.
    pub fn program_factory_data(&self, options: &Options, memory: &mut CachedMemory) {
        let rom = self.boot_rom().start;
        // In place of ST's bootloader: a vector table, and a branch to itself that every vector leads to.
        let mut boot_rom = [rom + 0x41; 17];
        (boot_rom[0], boot_rom[16]) = (RAM_BASE + KIB, 0xE7FE_E7FE);
        memory.put(rom, boot_rom.map(u32::to_le_bytes).as_flattened());
        memory.put(self.unique_id, &crate::unique_id(options.serial));
        memory.put(self.facts.one("size-register").number(0), &(self.claimed_kib(options) as u16).to_le_bytes());
        for (address, value) in crate::peripherals::adc::calibration(self.series, self.idcode & 0xFFF) {
            memory.put(address, &value.to_le_bytes());
        }
    }

    /// A chip whose core takes its vectors from elsewhere maps nothing there.
    pub fn map_at_zero(&self, boot: BootMemory, memory: &mut CachedMemory) {
        let target = match boot {
            BootMemory::Flash => FLASH_BASE,
            BootMemory::Rom => self.boot_rom().start,
            BootMemory::Ram => RAM_BASE,
        };
        if self.cores[0].boot_address == 0 {
            memory.alias(0, target, self.length_from(target));
        }
    }

    /// How much of a memory lies at and after `address`.
    fn length_from(&self, address: u32) -> u32 {
        let flash = self.flash();
        let mut memories = self.map.rams.iter().chain(&self.map.roms).chain([&flash]);
        memories.find(|range| range.contains(&address)).map_or(0, |range| range.end - address)
    }

    /// What the flash-size register says.
    fn claimed_kib(&self, options: &Options) -> u32 {
        options.flash_kib.map_or(self.flash_kib << u32::from(options.clone), u32::from)
    }
}
