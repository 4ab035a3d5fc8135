//! Whether the image that has been flashed is the one that starts.

use crate::chip::{Chip, RegionKind};
use crate::firmware::image::Image;
use base::Address;

/// What to do once the image is in flash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Run,
    /// Stay halted at the reset vector.
    Halt,
}

/// Why a core that is halted at `pc` after a reset will not run `image`. `note` is what its stop already says.
pub fn start_problem(chip: &Chip, image: &Image, pc: Address, note: Option<String>) -> Option<String> {
    let (_, entry) = image.vectors()?;
    let elsewhere = format!(
        "The chip starts at {pc}, not at this image's {}. The image runs only if a bootloader jumps to it and sets VTOR to {}.",
        Address(entry),
        Address(image.segments[0].address)
    );
    match note {
        _ if pc.0 == entry => None,
        Some(note) if chip.is_kind(pc.0, RegionKind::SystemRom) => Some(note),
        note => Some(note.into_iter().chain([elsewhere]).collect::<Vec<_>>().join(" ")),
    }
}
