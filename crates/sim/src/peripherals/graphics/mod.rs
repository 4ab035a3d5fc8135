//! The display controller, and the engine that draws into its frame buffers.

mod dma2d;
mod ltdc;
mod pixels;

pub use dma2d::Dma2d;
pub use ltdc::Ltdc;

use crate::device::{Fit, Spec};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    match spec.name {
        "DMA2D" => Some(Fit::new(Dma2d::default()).spanning(dma2d::LENGTH).interrupts(&["GLOBAL"])),
        "LTDC" => Some(Fit::new(Ltdc::default()).interrupts(&["LO|LTDC"])),
        _ => None,
    }
}
