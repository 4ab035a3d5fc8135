//! Jobs that join several areas.

pub mod peripheral_check;
pub mod vendor;
