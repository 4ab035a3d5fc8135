//! Our CMSIS-DAP client, for probes that probe-rs has no transport for: TCP, a pod and the simulated board.

mod batch;
mod client;
mod driver;
mod transport;

pub use batch::MemoryAp;
pub use client::{Client, SharedClient};
pub use driver::Driver;
pub use transport::{Tcp, Transport, through_pod};
