//! Which USB controller a chip has.

use super::Usb;
use super::otg::{Identity, Otg};
use super::packet::Packet;
use crate::device::{Fit, Series, Spec};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    match spec.kind {
        "usb" => {
            let is_spread = |it: &chip_data::model::Instance| it.layout.starts_with("usbram_16x1");
            let stride = if spec.table.peripherals.iter().any(is_spread) { 4 } else { 2 };
            let has_pull_up = !matches!(spec.version, "v1" | "v2");
            Some(Fit::new(Usb::new(Packet::new(stride, has_pull_up))).interrupts(&["LP"]))
        }
        "otg" => {
            let is_first_design = matches!(spec.die, 0x413 | 0x418 | 0x419 | 0x423 | 0x431 | 0x433);
            let is_high_speed = spec.name.ends_with("HS");
            let (product, release) = match spec.series {
                _ if is_first_design => (if is_high_speed { 0x1100 } else { 0x1200 }, 0x4F54_281A),
                Series::H7 => (0x2300, 0x4F54_330A),
                Series::U5 => (if is_high_speed { 0x5000 } else { 0x3000 }, 0x4F54_330A),
                _ => (if is_high_speed { 0x2100 } else { 0x2000 }, 0x4F54_320A),
            };
            let identity = Identity { product, release, is_high_speed, starts_connected: is_first_design };
            Some(Fit::new(Usb::new(Otg::new(identity))).spanning(0x2_0000).interrupts(&["GLOBAL"]))
        }
        _ => None,
    }
}
