//! What the core did before it stopped. Only the simulated board records that; the cycle counter works anywhere.

mod coverage;
mod cycles;
mod history;

pub use coverage::Coverage;
pub use cycles::{Cycles, read_cycles};
pub use history::{Executed, Transfer, calls, instructions};

use super::session::{Backend, Session};
use crate::limits::TRACE_DEPTH;
use crate::settings::Toolset;
use sim::Board;
use sim::cpu::Trace;

impl Session {
    /// Recording slows the simulator, so it is done only when the tool that shows it is on.
    pub(crate) fn restart_trace(&self) {
        if let Backend::Live(live) = &self.backend
            && self.settings.offers(Toolset::Trace)
        {
            live.claim.board().into_iter().for_each(restart);
        }
    }
}

/// Starts recording, and forgets anything recorded before.
pub fn restart(board: &Board) {
    board.with_cpu(|cpu| cpu.start_trace(TRACE_DEPTH));
}

/// A copy of the record, if one is being made.
pub fn recorded(board: &Board) -> Option<Trace> {
    board.with_cpu(|cpu| cpu.trace().cloned())
}
