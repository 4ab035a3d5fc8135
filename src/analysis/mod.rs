//! What the state of a core means. Nothing here touches a probe: it reads a [`Target`], live or dumped.

pub mod blame;
pub mod dump;
pub mod expr;
pub mod fault;
pub mod library;
pub mod peripheral_check;
pub mod rtos;
mod target;
pub mod unwind;
pub mod value;

pub use target::{Call, Returned, Target};
