//! What the ELF files and the chip tell the console's reader: where RTT is, how to decode it, and which pointers to trust.

use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::defmt;
use base::AddressRange;

/// The architecture's peripheral and system regions, where a read can have side effects.
const DEVICES: [AddressRange; 2] =
    [AddressRange::new(0x4000_0000, 0x2000_0000), AddressRange::new(0xA000_0000, 0x6000_0000)];

/// An address at which an RTT control block is expected.
#[derive(Clone)]
pub(super) struct Expected {
    pub address: u32,
    pub table: Option<Arc<defmt::Table>>,
}

#[derive(Default)]
pub(super) struct Firmware {
    /// The application's block comes first, then any bootloader's.
    pub places: Vec<Expected>,
    /// The application's defmt table, for a block that was found by scanning or given by address.
    pub table: Option<Arc<defmt::Table>>,
    /// Whether the application's symbols are known, so that a missing `_SEGGER_RTT` means there is no RTT.
    pub has_symbols: bool,
    /// Sections in RAM, which may be outside the chip.
    pub variables: Vec<AddressRange>,
}

impl Firmware {
    pub fn read(elves: &[&[u8]], problems: &mut Vec<String>) -> Self {
        let mut firmware = Self::default();
        for (index, bytes) in elves.iter().enumerate() {
            let Ok(elf) = object::File::parse(*bytes) else { continue };
            let table = defmt::Table::read(bytes, problems).map(Arc::new);
            let symbol = elf.symbols().find(|symbol| symbol.name() == Ok("_SEGGER_RTT") && !symbol.is_undefined());
            let address = symbol.and_then(|symbol| u32::try_from(symbol.address()).ok());
            if let Some(address) = address.filter(|address| firmware.places.iter().all(|p| p.address != *address)) {
                firmware.places.push(Expected { address, table: table.clone() });
            }
            if index == 0 {
                firmware.table = table;
                firmware.has_symbols = elf.symbols().any(|symbol| symbol.is_definition());
            }
            let writable =
                elf.sections().filter(|s| matches!(s.kind(), SectionKind::Data | SectionKind::UninitializedData));
            firmware.variables.extend(writable.filter_map(|section| {
                Some(AddressRange::new(section.address().try_into().ok()?, section.size().try_into().ok()?))
            }));
        }
        firmware
    }
}

/// Decides which of the firmware's pointers may be followed.
#[derive(Clone)]
pub(super) struct Ram(Vec<AddressRange>);

impl Ram {
    pub fn new(chip: &[AddressRange], variables: &[AddressRange]) -> Self {
        // A linker script can call flash writable, so sections count only in the architecture's regions for RAM.
        let is_ram = |section: &&AddressRange| matches!(section.start() >> 28, 0x2 | 0x3 | 0x6..=0x9 | 0xC | 0xD);
        let mut ranges: Vec<_> = chip.iter().chain(variables.iter().filter(is_ram)).copied().collect();
        ranges.retain(|range| range.end() <= u32::MAX.into());
        ranges.sort();
        ranges.dedup_by(|next, merged| {
            let touches = u64::from(next.start()) <= merged.end();
            if touches {
                merged.length = (merged.end().max(next.end()) - u64::from(merged.start())) as u32;
            }
            touches
        });
        Self(ranges)
    }

    pub fn holds(&self, address: u32, length: u32) -> bool {
        self.0.iter().any(|range| range.covers(AddressRange::new(address, length)))
    }

    /// Whether reading there cannot disturb a peripheral. It may still fault.
    pub fn is_harmless_to_read(&self, address: u32, length: u32) -> bool {
        self.holds(address, length)
            || !DEVICES.iter().any(|devices| devices.overlaps(AddressRange::new(address, length)))
    }

    /// The text at `address`, up to its NUL, `max_bytes` or the end of readable memory.
    pub fn read_text(&self, link: &mut dyn super::Link, address: u32, max_bytes: usize) -> Vec<u8> {
        // Aligned pieces never straddle the end of a memory.
        const PIECE: u32 = 64;
        let mut text = Vec::new();
        let mut next = Some(address);
        while let Some(address) = next.filter(|_| text.len() < max_bytes) {
            let length = PIECE - address % PIECE;
            let mut piece = vec![0; length as usize];
            if !self.is_harmless_to_read(address, length) || link.read(address, &mut piece).is_err() {
                break;
            }
            let end = memchr::memchr(0, &piece);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            next = address.checked_add(length).filter(|_| end.is_none());
        }
        text.truncate(max_bytes);
        text
    }
}
