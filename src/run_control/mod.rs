//! Halting, resuming, stepping and breakpoints, on a borrowed core.
//!
//! [`Control`] decides what to do at each halt. Below it, [`breakpoints`] and [`step`] work on a [`Debuggee`] and know
//! nothing of the run state.

pub mod breakpoints;
mod control;
mod debuggee;
mod halts;
mod patches;
mod state;
pub mod step;
mod stop;

pub use control::Control;
pub use debuggee::Debuggee;
pub use patches::Patches;
pub use state::{News, Observer, Reset, Run};
pub use stop::{Reason, State, Stop, Watched};
