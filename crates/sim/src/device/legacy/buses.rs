use crate::device::{Fit, Spec};
use crate::peripherals::can;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    (spec.version == "bxcan" && spec.name == "CAN1")
        .then(|| Fit::new(can::Can::default()).interrupts(&["TX", "RX0", "RX1"]))
}
