//! Which I2C controller a chip has.

use super::{ClassicI2c, ModernI2c};
use crate::device::{Fit, Spec};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let fit = match (spec.kind, spec.version) {
        ("i2c", "v1") => Fit::new(ClassicI2c::default()),
        ("i2c" | "fmpi2c", _) => Fit::new(ModernI2c::default()),
        _ => return None,
    };
    Some(fit.interrupts(&["EV", "ER"]))
}
