//! Everything that is checked before the first erase, and the sectors that a job touches.

use probe_rs::CoreType;
use probe_rs::config::Target;

use super::{external, geometry, ram};
use crate::chip::{Chip, RegionKind};
use crate::cortex_m::guard;
use crate::firmware::Loader;
use crate::firmware::image::{self, Architecture, Format, Image, Segment};
use crate::project::Defaults;
use crate::settings::{Policy, Settings};
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// Sectors are compared in blocks of at most this size, so that only blocks with other data need to be read.
pub(super) const BLOCK: u32 = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sector {
    pub range: AddressRange,
    /// An index into the target's flash algorithms.
    pub(super) algorithm: usize,
    pub(super) erased: u8,
    pub is_external: bool,
}

impl Sector {
    pub(super) fn blocks(self) -> impl Iterator<Item = AddressRange> {
        let AddressRange { address: Address(start), length } = self.range;
        (0..length)
            .step_by(BLOCK as usize)
            .map(move |offset| AddressRange::new(start + offset, BLOCK.min(length - offset)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// In address order. Only an image that runs from RAM has none.
    pub sectors: Vec<Sector>,
    /// At the addresses of the chip's memory map, whichever alias the image uses.
    pub segments: Vec<Segment>,
    /// What is loaded into RAM after each reset.
    pub ram_bytes: usize,
    pub notes: Vec<String>,
    /// The bank mode that the sectors are for.
    pub(super) dual_bank: Option<bool>,
    pub(super) loaders: Vec<Loader>,
    /// First the vector table that boots, with all that follows it without a real gap. Then what that code leads to.
    pub(super) code: Vec<AddressRange>,
    /// Whether even a sector that reads as wanted is rewritten.
    pub(super) is_forced: bool,
}

impl Plan {
    pub fn new(chip: &Chip, dual_bank: Option<bool>, image: &Image, policy: &Policy) -> Result<Self> {
        let checked = || {
            let (mut segments, mut notes, mut ram_bytes) = (Vec::new(), Vec::new(), 0);
            for file in image.files() {
                check_fit(chip, file)?;
                if let Some(loaded) = ram::ram_image(chip, std::slice::from_ref(file))? {
                    loaded.segments.iter().try_for_each(|segment| guard::check_flash(chip, policy, segment.range()))?;
                    ram_bytes += image::bytes_in(&loaded.segments);
                    continue;
                }
                let (own, left_out) = flash_segments(chip, file);
                segments.extend(own);
                notes.extend(left_out);
            }
            notes.extend((ram_bytes > 0).then(|| ram::note(chip)));
            notes.extend(image.notes.iter().cloned());
            if let Format::Binary { address_assumed: true } = image.format {
                notes.push(format!("The raw binary goes to {}.", Address(image.segments[0].address)));
            }
            if segments.is_empty() {
                return Ok(Self { notes, ram_bytes, ..Self::default() });
            }
            let plan = Self::of_segments(chip, dual_bank, segments, image.loaders.clone(), policy)?;
            let is_pair = image.segments.iter().any(|segment| chip.is_secure_alias(segment.address));
            Ok(Self { notes, ram_bytes, code: code_of(chip, &plan.segments, is_pair), ..plan })
        };
        checked().map_err(|error: Error| error.context(image.path.display()))
    }

    /// A plan to make `range`, or all of the chip's own flash, erased.
    pub fn erasing(
        chip: &Chip,
        dual_bank: Option<bool>,
        range: Option<AddressRange>,
        settings: &Settings,
    ) -> Result<Self> {
        let range = range.map(|range| AddressRange::new(chip.unaliased(range.start()), range.length));
        let ranges = range.map_or_else(|| chip.ranges_of(&[RegionKind::Flash]), |range| vec![range]);
        let roots = &settings.roots;
        let of_project = if range.is_some() { Defaults::of_folder(roots.base(), roots)?.loaders } else { Vec::new() };
        let loaders = Loader::load_all(settings.loaders.iter().chain(&of_project), roots)?;
        let sectors = sectors(chip, &geometry::target(chip, dual_bank, &loaders)?, &ranges, &settings.policy)?;
        let blank = |sector: &Sector| {
            let parts = ranges.iter().filter_map(|range| range.intersection(sector.range));
            parts
                .map(|part| Segment { address: part.start(), bytes: vec![sector.erased; part.length as usize] })
                .collect::<Vec<_>>()
        };
        let segments = image::join(sectors.iter().flat_map(blank).collect())?;
        let is_forced = geometry::checked_word(chip).is_some() && !sectors[0].is_external;
        Ok(Self { segments, sectors, dual_bank, loaders, is_forced, ..Self::default() })
    }

    pub fn of_segments(
        chip: &Chip,
        dual_bank: Option<bool>,
        mut segments: Vec<Segment>,
        loaders: Vec<Loader>,
        policy: &Policy,
    ) -> Result<Self> {
        segments.iter_mut().for_each(|segment| segment.address = chip.unaliased(segment.address));
        let segments = image::join(segments)?;
        let ranges: Vec<_> = segments.iter().map(Segment::range).collect();
        let sectors = sectors(chip, &geometry::target(chip, dual_bank, &loaders)?, &ranges, policy)?;
        Ok(Self { sectors, segments, dual_bank, loaders, ..Self::default() })
    }

    pub fn bytes(&self) -> usize {
        self.ram_bytes + image::bytes_in(&self.segments)
    }

    pub(super) fn sector_at(&self, address: u32) -> Option<&Sector> {
        self.sectors.get(self.sectors.partition_point(|sector| sector.range.end() <= address.into()))
    }

    pub(super) fn blocks(&self) -> Vec<AddressRange> {
        self.sectors.iter().flat_map(|sector| sector.blocks()).collect()
    }
}

/// See [`Plan::code`]. External flash counts as code, and so does all of a TrustZone pair.
fn code_of(chip: &Chip, segments: &[Segment], is_pair: bool) -> Vec<AddressRange> {
    /// Linkers leave gaps for alignment. A wider one separates a bootloader from its application, or code from data.
    const PADDING: u64 = 256;
    let runs = segments.chunk_by(|one, next| u64::from(next.address) <= one.range().end() + PADDING);
    let span = |run: &[Segment]| {
        AddressRange::new(run[0].address, (run[run.len() - 1].range().end() - u64::from(run[0].address)) as u32)
    };
    let is_code =
        |(index, run): &(usize, &[Segment])| *index == 0 || is_pair || external::is_external(chip, run[0].address);
    if image::vectors(&segments[0].bytes).is_none() {
        return Vec::new();
    }
    runs.enumerate().filter(is_code).map(|(_, run)| span(run)).collect()
}

/// The segments to flash, and a note for each that is left out because it is linked straight into RAM.
pub(super) fn flash_segments(chip: &Chip, image: &Image) -> (Vec<Segment>, Vec<String>) {
    let in_ram = |segment: &Segment| chip.is_kind(segment.address, RegionKind::Ram);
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
        // Flash is the chip's, so the image may be for either of its cores.
        let runs = target.cores.iter().any(|core| match core.core_type {
            CoreType::Armv6m => false,
            CoreType::Armv7m => needed == Architecture::V7M || !matches!(chip.core().kind, crate::chip::CoreKind::M3),
            CoreType::Armv7em => needed != Architecture::V8M,
            _ => true,
        });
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
fn sectors(chip: &Chip, target: &Target, ranges: &[AddressRange], policy: &Policy) -> Result<Vec<Sector>> {
    let mut sectors: Vec<Sector> = Vec::new();
    for range in ranges {
        guard::check_flash(chip, policy, *range)?;
        let mut address = u64::from(range.start());
        while address < range.end() {
            let sector = u32::try_from(address).ok().and_then(|address| sector_at(chip, target, address));
            let sector = sector.ok_or_else(|| outside_flash(chip, target, *range, address))?;
            if sectors.last() != Some(&sector) {
                guard::check_flash(chip, policy, sector.range)
                    .map_err(|error| error.context("a whole sector must be erased"))?;
                if let Some(window) =
                    policy.flash_window.filter(|window| !window.covers(sector.range) && sector.is_external)
                {
                    let message = format!("{} leaves {window}, the only flash that may be written", sector.range);
                    return Err(Error::new(ErrorCode::ProtectedRange, message));
                }
                sectors.push(sector);
            }
            address = sector.range.end();
        }
    }
    if sectors.is_empty() { Err(Error::invalid_argument("there is nothing to write or erase")) } else { Ok(sectors) }
}

fn sector_at(chip: &Chip, target: &Target, address: u32) -> Option<Sector> {
    let is_external = external::is_external(chip, address);
    if !is_external {
        chip.region_at(address).filter(|region| matches!(region.kind, RegionKind::Flash | RegionKind::Eeprom))?;
    }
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
        is_external,
    })
}

/// Why `address`, which is part of `range`, is in no sector.
fn outside_flash(chip: &Chip, target: &Target, range: AddressRange, address: u64) -> Error {
    if external::is_external(chip, range.start()) {
        return match sector_at(chip, target, range.start()).map(|sector| &target.flash_algorithms[sector.algorithm]) {
            Some(loader) => {
                mismatch(format!("{address:#010x} is past the end of the flash that {} describes", loader.name))
            }
            None => external::needs_loader(chip, range.start()),
        };
    }
    if [RegionKind::Flash, RegionKind::Eeprom].iter().any(|kind| chip.is_kind(address as u32, *kind)) {
        let message = format!("probe-rs has no algorithm for {address:#010x} of the {}", chip.name());
        return Error::new(ErrorCode::Unsupported, message)
            .hint("A probe-rs target file can supply one: see --target-file.");
    }
    let flash: Vec<_> = chip.ranges_of(&[RegionKind::Flash]).iter().map(ToString::to_string).collect();
    let error = mismatch(format!("{address:#010x} is outside the flash of {} ({})", chip.name(), flash.join(", ")));
    match chip.name() {
        name if name.starts_with("STM32F103") && name.ends_with('8') => error
            .hint("Many C8 chips have 128 KiB, though ST does not test it. To rely on that, pass device STM32F103CB."),
        _ => error,
    }
}
