//! The one guard that every write to a chip passes, whichever tool or back end makes it.

use crate::chip::{Chip, RegionKind};
use crate::cortex_m::scs;
use crate::settings::Policy;
use base::{AddressRange, Error, ErrorCode, Result};

/// The registers that can halt or reset the core: DWT and FPB, AIRCR, and DHCSR to DEMCR.
const RUN_CONTROL: [AddressRange; 3] = [
    AddressRange::new(scs::DWT_CTRL + 0x20, 0x1FE0),
    AddressRange::new(scs::AIRCR, 4),
    AddressRange::new(scs::DHCSR, 16),
];

/// Guards erasing or programming `range`, which must be whole sectors if they are to be erased.
pub fn check_flash(chip: &Chip, policy: &Policy, range: AddressRange) -> Result<()> {
    let refuse = |what: &str| Err(Error::new(ErrorCode::ProtectedRange, format!("{range} overlaps {what}")));
    let names = [Some(range), bit_band_target(range), boot_alias_target(chip, range)];
    let overlaps = |other: AddressRange| names.iter().flatten().any(|name| name.overlaps(other));
    if let Some(protected) = policy.protect.iter().find(|protected| overlaps(**protected)) {
        return refuse(&format!("{protected}, which --protect guards"));
    }
    match chip.forbidden_writes().into_iter().find(|forbidden| overlaps(forbidden.range)) {
        Some(forbidden) => refuse(&format!("{}, which is never written", forbidden.what)),
        None => Ok(()),
    }
}

/// Guards a write through the bus.
pub fn check_write(chip: &Chip, policy: &Policy, range: AddressRange) -> Result<()> {
    policy.check_target_write("writing to the target")?;
    if RUN_CONTROL.iter().any(|registers| registers.overlaps(range)) {
        policy.check_halt("writing a register that can stop the core")?;
    }
    check_flash(chip, policy, range)
}

/// Whether a write to `range` would be meant for flash.
pub fn is_flash(chip: &Chip, range: AddressRange) -> bool {
    let flash = super::connect::ranges_of(chip, &[RegionKind::Flash]);
    [Some(range), boot_alias_target(chip, range)]
        .iter()
        .flatten()
        .any(|name| flash.iter().any(|flash| flash.overlaps(*name)))
}

/// The bytes whose bits `range` names, if it lies in a bit-band alias.
fn bit_band_target(range: AddressRange) -> Option<AddressRange> {
    let alias = [0x2200_0000, 0x4200_0000]
        .into_iter()
        .find_map(|base| range.intersection(AddressRange::new(base, 0x200_0000)))?;
    let byte = |address: u32| (address & 0xF000_0000) + (address & 0x1FF_FFFF) / 32;
    let (first, last) = (byte(alias.start()), byte(alias.end() as u32 - 1));
    Some(AddressRange::new(first, last - first + 1))
}

/// The flash that an STM32 also shows at address 0.
fn boot_alias_target(chip: &Chip, range: AddressRange) -> Option<AddressRange> {
    let is_aliased = chip.family().is_some() && chip.region_at(range.start()).is_none();
    (is_aliased && range.start() < chip.flash_bytes())
        .then(|| AddressRange::new(0x0800_0000 + range.start(), range.length))
}
