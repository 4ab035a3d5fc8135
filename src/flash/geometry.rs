//! probe-rs's description of a chip's flash, made to agree with what its algorithms really erase.

use probe_rs::config::Target;

use crate::chip::{Chip, Family};
use crate::firmware::Loader;
use base::Result;

/// `dual_bank` is the chip's option bit, where it has one and that is known. It changes sizes and numbers of sectors.
pub fn target(chip: &Chip, dual_bank: Option<bool>, loaders: &[Loader]) -> Result<Target> {
    let mut target = chip.target()?;
    super::external::choose_loaders(chip, &mut target, loaders)?;
    let family = chip.family();
    let has_wide_pages = ["STM32G4", "STM32L4P", "STM32L4Q", "STM32L4R", "STM32L4S", "STM32L5"];
    let pages_double = dual_bank == Some(false) && has_wide_pages.iter().any(|line| chip.name().starts_with(line));
    let needs_dual_algorithm = dual_bank == Some(true)
        && matches!(family, Some(Family::F4 | Family::F7))
        && target.flash_algorithms.iter().any(|algorithm| algorithm.name.ends_with("dual"));
    for algorithm in &mut target.flash_algorithms {
        if needs_dual_algorithm && algorithm.flash_properties.address_range.start == 0x0800_0000 {
            algorithm.default = algorithm.name.ends_with("dual");
        }
        let properties = &mut algorithm.flash_properties;
        for run in properties.sectors.iter_mut().filter(|_| properties.address_range.start == 0x0800_0000) {
            // One G4 algorithm is described with the single-bank size, though it erases 2 KiB like the others.
            let size = if family == Some(Family::G4) { 2048 } else { run.size };
            run.size = if pages_double { 2 * size } else { size };
        }
        if chip.family().is_some() && algorithm.name.ends_with("eeprom") {
            // These are described with a sector for each bank, though they erase one page.
            let page = properties.page_size.into();
            properties.sectors.iter_mut().for_each(|run| run.size = page);
        }
        // probe-rs's loader erases every sector under a page, which on the H7A3 and the L0 is more than one.
        let smallest_sector = properties.sectors.iter().map(|run| run.size as u32).min();
        properties.page_size = properties.page_size.min(smallest_sector.unwrap_or(u32::MAX));
    }
    Ok(target)
}

/// How many bytes of the chip's own flash share an error-correcting code. Such a word can be programmed only once,
/// even with ones, so it may read as erased and not be.
pub fn checked_word(chip: &Chip) -> Option<u32> {
    use Family::*;
    match chip.family()? {
        C0 | G0 | G4 | L4 | L4Plus | L5 | U0 | U3 | Wb | Wl => Some(8),
        H7 if !chip.part().is_some_and(|part| crate::chip::fits("H7[AB]*", part)) => Some(32),
        H5 | H7 | H7Rs | U5 | Wba => Some(16),
        F0 | F1 | F2 | F3 | F4 | F7 | L0 | L1 | N6 | Wb0 => None,
    }
}
