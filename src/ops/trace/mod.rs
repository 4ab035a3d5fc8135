//! What the core did before it stopped. Only the simulated board records that; the cycle counter works anywhere.

mod coverage;
mod cycles;
mod history;

pub use coverage::Coverage;
pub use cycles::{Cycles, read_cycles};
pub use history::{Executed, Transfer, calls, instructions};
