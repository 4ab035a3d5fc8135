//! Naming, leasing and opening debug probes, and memory access through them.

pub mod checks;
pub mod circuit;
mod claim;
pub mod dap;
mod failure;
pub mod history;
mod name;
mod op;
mod port;
pub mod served;
pub mod simulated;
pub mod simulator;
mod singly;
mod speed;
mod st_link;
mod uarts;
pub mod usb;

pub use claim::{Claim, Wiring, console_path};
pub use failure::{LinkError, link_error, outcome_unknown};
pub use name::ProbeName;
pub use op::{Op, Width};
pub use port::{Carrier, Port};
pub use simulator::Simulator;
pub use st_link::Attributes;
pub use uarts::{BoardUarts, LOW_POWER_UARTS, USB_SERIAL};
