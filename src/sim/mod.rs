//! The simulated board.

pub mod bench;
pub mod cpu;
