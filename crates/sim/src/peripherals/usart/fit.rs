//! Which USART a chip has.

use super::{Usart, Version};
use crate::device::{Fit, Series, Spec};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let fifo_depth = match (spec.kind, spec.version) {
        ("usart", "v1" | "v2") => return Some(Fit::new(Usart::new(Version::Classic, 1)).interrupts(&["GLOBAL"])),
        ("usart", "v3") => 1,
        ("usart", "v4") if spec.series == Series::H7 => 16,
        ("usart", "v4") => 8,
        _ => return None,
    };
    let version = if spec.block == "LPUART" { Version::LowPower } else { Version::Modern };
    Some(Fit::new(Usart::new(version, fifo_depth)).interrupts(&["GLOBAL"]))
}
