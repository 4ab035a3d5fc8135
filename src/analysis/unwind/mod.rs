//! Call stacks of Cortex-M cores.
//!
//! Each step takes a recipe for finding the caller from `.debug_frame`, `.ARM.exidx` or the function's own
//! instructions. Whatever the source, a caller is believed only if a call instruction precedes its return address, so
//! a damaged stack ends the trace with a reason instead of lengthening it.

mod debug_frame;
mod exception;
mod exidx;
mod frame;
mod listing;
mod machine;
pub mod other_architectures;
mod prologue;
mod recipe;
pub mod search;
mod security;
mod stray;
mod thread_end;
mod trace;
mod walk;

pub use exception::{ExcReturn, Exception};
pub use frame::{End, Frame, Reached, Stack};
pub use listing::Listing;
pub use machine::Machine;
pub use security::Banks;
pub use stray::Arrival;
pub use trace::{Detail, Trace, TraceFrame, Variable};

use super::Target;
use crate::firmware::Programs;
use base::Result;

/// The stack of a halted core, innermost frame first. [`Frame::fetch`] gives r0 to r12.
pub fn unwind(target: &mut dyn Target, programs: &Programs, max_frames: usize) -> Result<Stack> {
    let mut machine = Machine::new(target, programs);
    let innermost = Frame::halted_lazily(&mut machine)?;
    Stack::from_frame(&mut machine, innermost, max_frames)
}
