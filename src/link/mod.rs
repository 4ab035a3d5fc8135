//! Byte links to equipment other than a debug probe.

pub mod pod;
pub mod serial;
