//! Images that are linked to run from RAM, and so are loaded and not flashed.

use crate::chip::{Chip, CoreKind, RegionKind};
use crate::firmware::image::{Image, RamImage};
use base::{Error, ErrorCode, Result};

pub(super) fn is_for_ram(chip: &Chip, file: &Image) -> bool {
    file.segments.iter().all(|segment| chip.is_kind(segment.address, RegionKind::Ram))
}

/// Those of `files` that run from RAM, as one image that starts as the first of them does.
pub fn ram_image(chip: &Chip, files: &[Image]) -> Result<Option<RamImage>> {
    let mut files = files.iter().filter(|file| is_for_ram(chip, file));
    let Some(mut image) = files.next().map(RamImage::new).transpose()? else { return Ok(None) };
    image.segments.extend(files.flat_map(|file| file.segments.clone()));
    for segment in &image.segments {
        let mut next = u64::from(chip.unaliased(segment.address));
        let end = next + segment.bytes.len() as u64;
        while next < end {
            let ram = chip.region_at(next as u32).filter(|region| region.kind == RegionKind::Ram).ok_or_else(|| {
                Error::new(
                    ErrorCode::ImageMismatch,
                    format!("{} runs past the RAM of {}", segment.range(), chip.name()),
                )
            })?;
            next = ram.range.end();
        }
    }
    Ok(Some(image))
}

pub(super) fn note(chip: &Chip) -> String {
    let mut note =
        "The image runs from RAM. This session's resets load it again; any other reset boots flash.".to_owned();
    if chip.core().kind == CoreKind::M0 {
        note +=
            " A Cortex-M0 has no VTOR, so it takes interrupts through flash's table unless the firmware remaps RAM.";
    }
    note
}
