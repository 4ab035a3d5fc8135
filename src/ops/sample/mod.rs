//! Watches a running core from outside: the values of expressions, or where it spends its time.

mod pace;
mod profile;
mod stacks;
mod statistics;
mod values;

pub use pace::{Achieved, Schedule};
pub use profile::{Profile, profile};
pub use stacks::call_stacks;
pub use statistics::{Sample, Statistics};
pub use values::{Recording, record};
