//! What the core did before it stopped. Only the simulated board records that; the cycle counter works anywhere.

mod coverage;
mod cycles;
mod history;
mod recording;

pub use coverage::{Coverage, CoveredLine};
pub use cycles::{Cycles, read_cycles};
pub use history::{Executed, Transfer, calls, instructions};
pub use recording::Recording;
