//! Values of C, C++ and Rust variables: where they are, what they hold, and how they are shown.

mod context;
mod datum;
mod entry;
mod frame;
mod literal;
mod locate;
mod place;
mod render;
mod rust;
mod scalar;
mod typed;

pub use context::{Context, NamedValue};
pub use datum::Datum;
pub use frame::{FrameContext, FrameRegisters, Home, Slot};
pub use place::Write;
pub use render::{Limits, Rendered};
pub use scalar::Number;
pub use typed::Value;
