//! The one guard that every write to a chip passes, whichever tool or back end makes it.

use crate::chip::cortex_m::scs;
use crate::chip::{Chip, RegionKind};
use crate::settings::{BEYOND_THE_MAP, Policy};
use base::{AddressRange, Error, ErrorCode, Result};

/// The registers that can halt or reset the core: DWT and FPB, AIRCR, and DHCSR to DEMCR.
const RUN_CONTROL: [AddressRange; 3] = [
    AddressRange::new(scs::DWT_CTRL + 0x20, 0x1FE0),
    AddressRange::new(scs::AIRCR, 4),
    AddressRange::new(scs::DHCSR, 16),
];

/// Guards erasing or programming `range`, which must be whole sectors if they are to be erased.
pub fn check_flash(chip: &Chip, policy: &Policy, range: AddressRange) -> Result<()> {
    check_protected_ranges(chip, policy)?;
    let refuse = |why: String| Err(Error::new(ErrorCode::ProtectedRange, format!("{range} {why}")));
    if let Some(protected) = policy.protect.iter().find(|protected| chip.share_bytes(range, **protected)) {
        return refuse(format!("overlaps {protected}, which --protect guards"));
    }
    let reached = chip.reached_by(range);
    if let Some(window) = policy.flash_window
        && is_flash(chip, range)
        && !reached.iter().any(|bytes| window.covers(*bytes))
    {
        return refuse(format!("leaves {window}, the flash that STMCP_FLASH_RANGE_START and _END allow"));
    }
    let mut forbidden = chip.forbidden_writes().into_iter();
    match forbidden.find(|forbidden| reached.iter().any(|bytes| bytes.overlaps(forbidden.range))) {
        Some(forbidden) => refuse(format!("overlaps {}, which is never written", forbidden.what)),
        None => Ok(()),
    }
}

/// Refuses a `--protect` range that guards nothing on this chip, since it was meant to guard something.
pub fn check_protected_ranges(chip: &Chip, policy: &Policy) -> Result<()> {
    let memory = || chip.memory().iter().map(|region| region.range).chain(BEYOND_THE_MAP);
    match policy.protect.iter().find(|range| !memory().any(|memory| chip.share_bytes(**range, memory))) {
        Some(range) => Err(Error::invalid_argument(format!("--protect {range} touches no memory of {}", chip.name()))
            .hint("Ask the user to correct the range. Nothing is written until then.")),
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
    let mut flash = chip.memory().iter().filter(|region| region.kind == RegionKind::Flash);
    let reached = chip.reached_by(range);
    flash.any(|region| reached.iter().any(|bytes| bytes.overlaps(region.range)))
}
