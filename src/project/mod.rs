//! Projects: finding, reading, building and editing them.

pub mod log;
pub mod paths;
pub mod toolchain;
