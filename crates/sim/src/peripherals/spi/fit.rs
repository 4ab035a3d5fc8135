//! Which SPI a chip has.

use super::Spi;
use super::classic::Classic;
use super::modern::Modern;
use crate::device::{Fit, Series, Spec};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    // The one that leads to the radio is no use without it.
    if spec.kind != "spi" || spec.name == "SUBGHZSPI" {
        return None;
    }
    let is_full = matches!(spec.name, "SPI1" | "SPI2") || spec.name == "SPI3" && spec.series != Series::U5;
    let fit = match spec.version.trim_end_matches("_i2s") {
        "v1" | "v2" => Fit::new(Spi::new(Classic::new(false))),
        "v3" => Fit::new(Spi::new(Classic::new(true))),
        "v4" | "v5" | "v6" => Fit::new(Spi::new(Modern::new(if is_full { 16 } else { 8 }))),
        _ => return None,
    };
    Some(fit.interrupts(&["GLOBAL"]))
}
