//! Faults that a debugger may itself have caused.
//!
//! With DBGMCU's low-power bits set, several STM32 families can fetch wrong instructions just after they wake.

use super::case::{Case, Finding};
use crate::chip::{Purpose, RegionKind};
use base::Result;

const WAITS: [[u8; 2]; 2] = [0xBF30u16.to_le_bytes(), 0xBF20u16.to_le_bytes()];
/// As far as flash prefetches.
const REACH_BYTES: u32 = 16;

/// Turns the finding for a fault into an inference, if it may come from such a fetch.
pub fn doubt(case: &mut Case, mut finding: Finding) -> Result<Finding> {
    let (Some(chip), Some(frame)) = (case.chip, case.stack.frames.first()) else { return Ok(finding) };
    let places = [Some(frame.pc), frame.lr().map(|lr| lr & !1)];
    let mut follows_sleep = false;
    for place in places.into_iter().flatten().filter(|place| chip.is_kind(*place, RegionKind::Flash)) {
        let before = case.machine.bytes(place.saturating_sub(REACH_BYTES), REACH_BYTES)?.unwrap_or_default();
        follows_sleep |= before.as_chunks().0.iter().any(|halfword| WAITS.contains(halfword));
    }
    for bits in chip.debug_bits().iter().filter(|bits| follows_sleep && bits.purpose == Purpose::LowPower) {
        if case.machine.device_word(bits.address)?.is_some_and(|word| word & bits.mask != 0) {
            finding.inferred = true;
            let hint = "The debugger may be the cause: this follows a WFI or WFE, and with DBGMCU's low-power bits set \
                        some STM32s fetch wrong instructions on waking. Unless the line is plainly wrong, put \
                        __DSB() before the sleep and __ISB() after it, or power-cycle and use --no-sleep-debug.";
            finding.hints.insert(0, hint.into());
            break;
        }
    }
    Ok(finding)
}
