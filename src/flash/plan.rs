//! Everything that is checked before the first erase, and the sectors that a job touches.

use probe_rs::CoreType;
use probe_rs::config::Target;

use crate::chip::{Chip, RegionKind};
use crate::cortex_m::guard;
use crate::firmware::image::{self, Architecture, Format, Image, Segment};
use crate::settings::Policy;
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// Sectors are compared in blocks of at most this size, so that only blocks with other data need to be read.
pub(super) const BLOCK: u32 = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sector {
    pub range: AddressRange,
    /// An index into the target's flash algorithms.
    pub(super) algorithm: usize,
    pub(super) erased: u8,
}

impl Sector {
    pub(super) fn blocks(self) -> impl Iterator<Item = AddressRange> {
        let AddressRange { address: Address(start), length } = self.range;
        (0..length)
            .step_by(BLOCK as usize)
            .map(move |offset| AddressRange::new(start + offset, BLOCK.min(length - offset)))
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// In address order, and never empty.
    pub sectors: Vec<Sector>,
    pub segments: Vec<Segment>,
    pub notes: Vec<String>,
    /// The bank mode that the sectors are for.
    pub(super) dual_bank: Option<bool>,
    /// The image's vector table, with all that follows it without a real gap.
    pub(super) code: Option<AddressRange>,
}

impl Plan {
    pub fn new(chip: &Chip, dual_bank: Option<bool>, image: &Image, policy: &Policy) -> Result<Self> {
        let checked = || {
            check_fit(chip, image)?;
            let (segments, mut notes) = flash_segments(chip, image);
            notes.extend(image.notes.iter().cloned());
            if let Format::Binary { address_assumed: true } = image.format {
                notes.push(format!("The raw binary goes to {}.", Address(image.segments[0].address)));
            }
            Ok(Self { notes, code: code_of(image), ..Self::of_segments(chip, dual_bank, segments, policy)? })
        };
        checked().map_err(|error: Error| error.context(image.path.display()))
    }

    /// A plan to make `range`, or all of flash, read as erased.
    pub fn erasing(chip: &Chip, dual_bank: Option<bool>, range: Option<AddressRange>, policy: &Policy) -> Result<Self> {
        let ranges = range.map_or_else(|| chip.ranges_of(&[RegionKind::Flash]), |range| vec![range]);
        let sectors = sectors(chip, dual_bank, &ranges, policy)?;
        let blank = |sector: &Sector| {
            let parts = ranges.iter().filter_map(|range| range.intersection(sector.range));
            parts
                .map(|part| Segment { address: part.start(), bytes: vec![sector.erased; part.length as usize] })
                .collect::<Vec<_>>()
        };
        Ok(Self {
            segments: image::join(sectors.iter().flat_map(blank).collect())?,
            sectors,
            notes: Vec::new(),
            dual_bank,
            code: None,
        })
    }

    pub fn of_segments(chip: &Chip, dual_bank: Option<bool>, segments: Vec<Segment>, policy: &Policy) -> Result<Self> {
        let ranges: Vec<_> = segments.iter().map(Segment::range).collect();
        Ok(Self {
            sectors: sectors(chip, dual_bank, &ranges, policy)?,
            segments,
            notes: Vec::new(),
            dual_bank,
            code: None,
        })
    }

    pub fn bytes(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes.len()).sum()
    }

    pub(super) fn blocks(&self) -> Vec<AddressRange> {
        self.sectors.iter().flat_map(|sector| sector.blocks()).collect()
    }
}

fn code_of(image: &Image) -> Option<AddressRange> {
    /// Linkers leave gaps for alignment. A wider one separates a bootloader from its application, or code from data.
    const PADDING: u64 = 256;
    image.vectors()?;
    let run = image.segments.chunk_by(|one, next| u64::from(next.address) <= one.range().end() + PADDING).next()?;
    Some(AddressRange::new(run[0].address, (run.last()?.range().end() - u64::from(run[0].address)) as u32))
}

/// The segments to flash, and a note for each that is left out because it is linked straight into RAM.
pub(super) fn flash_segments(chip: &Chip, image: &Image) -> (Vec<Segment>, Vec<String>) {
    let in_ram =
        |segment: &Segment| chip.region_at(segment.address).is_some_and(|region| region.kind == RegionKind::Ram);
    let (ram, flash): (Vec<_>, Vec<_>) = image.segments.iter().cloned().partition(in_ram);
    if flash.is_empty() {
        return (ram, Vec::new());
    }
    let note = |segment: &Segment| {
        format!("{} is in RAM and was left out. Mark its section NOLOAD, or place it AT> FLASH.", segment.range())
    };
    (flash, ram.iter().take(4).map(note).collect())
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorCode::ImageMismatch, message)
}

/// Refuses an image that was built for another chip, or a binary that is being put in the wrong place.
fn check_fit(chip: &Chip, image: &Image) -> Result<()> {
    let target = chip.target()?;
    if let Format::Elf { architecture: Some(needed), .. } = image.format {
        let runs = match target.cores[chip.core_index()].core_type {
            CoreType::Armv6m => false,
            CoreType::Armv7m => needed == Architecture::V7M || !matches!(chip.core().kind, crate::chip::CoreKind::M3),
            CoreType::Armv7em => needed != Architecture::V8M,
            _ => true,
        };
        if !runs {
            return Err(mismatch(format!("it needs an {needed} core, which {} does not have", chip.name()))
                .hint("Check -mcpu and `device`."));
        }
    }
    let first = image.segments[0].range();
    let is_assumed = matches!(image.format, Format::Binary { address_assumed: true });
    let is_flash = |address| guard::is_flash(chip, AddressRange::new(address, 1));
    let Some((stack, entry)) = image.vectors().filter(|(_, entry)| !is_assumed || is_flash(*entry)) else {
        if is_assumed {
            return Err(Error::new(
                ErrorCode::InvalidImage,
                "it has no addresses, and does not start with a vector table",
            )
            .hint("If it is raw data, say where it goes with `address`."));
        }
        return Ok(());
    };
    let holds_entry = chip.share_bytes(first, AddressRange::new(entry, 1));
    if matches!(image.format, Format::Binary { .. }) && is_flash(entry) && !holds_entry {
        return Err(mismatch(format!("its reset vector, {}, lies outside {first}", Address(entry)))
            .hint("Pass the `address` that it was linked for, or flash its ELF. It may also be truncated."));
    }
    let top = stack - 4;
    let in_ram = chip.region_at(top).is_some() || target.memory_map.iter().any(|region| region.contains(top.into()));
    if is_flash(first.start()) && is_flash(entry) && top >> 28 == 2 && !in_ram {
        return Err(mismatch(format!("its stack starts at {}, outside the RAM of {}", Address(stack), chip.name()))
            .hint("If this is the wrong chip, name the right one as `device`."));
    }
    Ok(())
}

/// The sectors under `ranges`, once the guard has passed them all.
fn sectors(chip: &Chip, dual_bank: Option<bool>, ranges: &[AddressRange], policy: &Policy) -> Result<Vec<Sector>> {
    let target = super::geometry::target(chip, dual_bank)?;
    let mut sectors: Vec<Sector> = Vec::new();
    for range in ranges {
        guard::check_flash(chip, policy, *range)?;
        let mut address = u64::from(range.start());
        while address < range.end() {
            let sector = u32::try_from(address).ok().and_then(|address| sector_at(chip, &target, address));
            let sector = sector.ok_or_else(|| outside_flash(chip, address))?;
            if sectors.last() != Some(&sector) {
                guard::check_flash(chip, policy, sector.range)
                    .map_err(|error| error.context("a whole sector must be erased"))?;
                sectors.push(sector);
            }
            address = sector.range.end();
        }
    }
    if sectors.is_empty() { Err(Error::invalid_argument("there is nothing to write or erase")) } else { Ok(sectors) }
}

fn sector_at(chip: &Chip, target: &Target, address: u32) -> Option<Sector> {
    chip.region_at(address).filter(|region| matches!(region.kind, RegionKind::Flash | RegionKind::Eeprom))?;
    let core = &target.cores.get(chip.core_index())?.name;
    let (algorithm, properties) = (target.flash_algorithms.iter().enumerate())
        .filter(|(_, raw)| raw.flash_properties.address_range.contains(&address.into()))
        .filter(|(_, raw)| raw.cores.is_empty() || raw.cores.contains(core))
        .min_by_key(|(_, raw)| !raw.default)
        .map(|(index, raw)| (index, &raw.flash_properties))?;
    let offset = u64::from(address) - properties.address_range.start;
    let run = properties.sectors.iter().rfind(|run| run.address <= offset)?;
    let start = u64::from(address) - (offset - run.address).checked_rem(run.size)?;
    Some(Sector {
        range: AddressRange::new(start as u32, run.size as u32),
        algorithm,
        erased: properties.erased_byte_value,
    })
}

fn outside_flash(chip: &Chip, address: u64) -> Error {
    let flash: Vec<_> = chip.ranges_of(&[RegionKind::Flash]).iter().map(ToString::to_string).collect();
    let error = mismatch(format!("{address:#010x} is outside the flash of {} ({})", chip.name(), flash.join(", ")));
    match chip.name() {
        name if name.starts_with("STM32F103") && name.ends_with('8') => error
            .hint("Many C8 chips have 128 KiB, though ST does not test it. To rely on that, pass device STM32F103CB."),
        _ => error,
    }
}
