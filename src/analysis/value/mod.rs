//! Values of C, C++ and Rust variables: where they are, what they hold, and how they are shown.

mod containers;
mod context;
mod datum;
mod entry;
mod frame;
mod future;
mod literal;
mod locate;
mod place;
mod render;
mod rust;
mod scalar;
mod typed;

pub(super) use containers::{View, family_of, unless_missing};
pub use context::{Context, NamedValue};
pub use datum::Datum;
pub use frame::{FrameContext, FrameRegisters, Home, Slot};
pub use future::{Future, Suspended};
pub use place::Write;
pub use render::{Limits, Rendered};
pub use scalar::Number;
pub use typed::Value;
