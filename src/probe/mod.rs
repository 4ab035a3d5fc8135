//! Naming, leasing and opening debug probes, and memory access through them.

mod claim;
pub mod dap;
mod failure;
mod name;
mod port;
pub mod simulated;
pub mod usb;

pub use claim::{Claim, Wiring, console_path};
pub use failure::link_error;
pub use name::ProbeName;
pub use port::{Op, Port, Width};
