//! Which chips have which.

use super::{Hsem, Ipcc};
use crate::device::{Fit, Series, Spec};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let semaphores = |core_ids, count| Fit::new(Hsem::new(core_ids, count)).interrupts(&["0:GLOBAL", "1:GLOBAL"]);
    Some(match (spec.kind, spec.series) {
        ("hsem", Series::H7) => semaphores([0x300, 0x100], 32),
        ("hsem", Series::Wl) => semaphores([0x400, 0x800], 16),
        ("hsem", _) => semaphores([0x400, 0x800], 32),
        // A WB's second core runs ST's sealed radio stack. Nothing would answer there, so its IPCC stays reported.
        ("ipcc", Series::Wl) => Fit::new(Ipcc::default()).interrupts(&["0:C1_RX", "0:C1_TX", "1:C2_RX", "1:C2_TX"]),
        _ => return None,
    })
}
