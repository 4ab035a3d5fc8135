//! What the core did before it stopped. Only the simulated board records that; the cycle counter works anywhere.

mod coverage;
mod cycles;
mod history;

pub use coverage::Coverage;
pub use cycles::{Cycles, read_cycles};
pub use history::{Executed, Transfer, calls, instructions};

use crate::limits::TRACE_DEPTH;
use sim::Board;
use sim::cpu::Trace;

/// Starts recording, and forgets anything recorded before.
pub fn restart(board: &Board) {
    board.start_trace(TRACE_DEPTH);
}

/// A copy of the record, if one is being made.
pub fn recorded(board: &Board) -> Option<Trace> {
    board.trace()
}
