//! Part names, memory maps, registers and pins.

pub mod cortex_m;
