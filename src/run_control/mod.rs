//! Breakpoints and stepping.

pub mod breakpoints;
pub mod step;
