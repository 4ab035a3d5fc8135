//! Stepping by control flow.
//!
//! Within a line the core runs freely, with interrupts on, to comparators at every way out of that line. So a delay
//! that waits for a tick finishes. Only instructions whose effect cannot be foreseen are single-stepped, with
//! interrupts masked. A comparator counts only with the stack pointer that it was set for, which tells recursion,
//! interrupts and other tasks from the frame being stepped. Where to stop follows GDB.

mod awaits;
mod exits;
mod lines;
mod motion;
mod plan;

pub use lines::StepMode;
pub(super) use plan::Stepping;
