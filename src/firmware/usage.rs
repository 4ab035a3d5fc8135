//! How much flash and RAM an image takes.

use super::{Program, Section};
use base::AddressRange;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Code, constants, and the initial values of variables.
    pub flash_bytes: u64,
    /// Variables, code that is copied to RAM, and whatever the linker script reserves for stack and heap.
    pub ram_bytes: u64,
}

/// The memory that one section takes.
pub struct Footprint<'a> {
    pub section: &'a Section,
    pub flash: Option<AddressRange>,
    pub ram: Option<AddressRange>,
}

impl Program {
    pub fn usage(&self) -> Usage {
        let length = |range: Option<AddressRange>| range.map_or(0, |range| u64::from(range.length));
        self.footprints().fold(Usage::default(), |sum, part| Usage {
            flash_bytes: sum.flash_bytes + length(part.flash),
            ram_bytes: sum.ram_bytes + length(part.ram),
        })
    }

    /// Judged by address and not by flags, because GCC marks `.init_array` writable although it is in flash.
    pub fn footprints(&self) -> impl Iterator<Item = Footprint<'_>> {
        let is_sram = |address| matches!(address, 0x2000_0000..0x4000_0000);
        let is_flash = |address| matches!(address, 0x0800_0000..0x1000_0000);
        self.sections().iter().filter(|section| section.allocated && section.size > 0).map(move |section| {
            let is_copied = section.load_address != Some(section.address);
            let flash = section.load_address.filter(|address| !is_sram(*address));
            let ram =
                (is_sram(section.address) || (is_copied && !is_flash(section.address))).then_some(section.address);
            Footprint {
                section,
                flash: flash.map(|address| AddressRange::new(address, section.size)),
                ram: ram.map(|address| AddressRange::new(address, self.unpacked_size(section))),
            }
        })
    }

    /// Keil may compress a section's initial values. Its size in RAM then reaches to the start of the zeroed section
    /// with the same name.
    fn unpacked_size(&self, section: &Section) -> u32 {
        let zeroed = self
            .sections()
            .iter()
            .find(|other| section.has_contents && !other.has_contents && other.name == section.name);
        let distance = zeroed.and_then(|zeroed| zeroed.address.checked_sub(section.address));
        // A gap of a few bytes is alignment, and not compression.
        distance.filter(|distance| *distance >= section.size.saturating_add(8)).unwrap_or(section.size)
    }
}
