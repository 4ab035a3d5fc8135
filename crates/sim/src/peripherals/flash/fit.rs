//! The flash controller of any part. What differs between parts is in the device's flash map.

use super::Flash;
use crate::device::{Fit, Spec};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    (spec.name == "FLASH").then(|| Fit::new(Flash::default()).interrupts(&["GLOBAL"]).spanning(0x400).ungated())
}
