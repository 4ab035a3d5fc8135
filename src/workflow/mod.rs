//! Jobs that join several areas.

pub mod bench;
pub mod doctor;
pub mod firmware;
pub mod fit;
pub mod peripheral_check;
pub mod run;
pub mod vendor;
