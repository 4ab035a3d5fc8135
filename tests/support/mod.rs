//! What the tests and benchmarks share.

mod client;
pub mod ioc_errands;
pub mod pod_streams;
mod programs;
mod rust_firmware;
mod seeded;
mod snapshot;
pub mod usb;

pub use client::{Client, ClientBuilder};
pub use programs::{SimServer, compile, image, line_of, memory_mib, mib_in, output_of, repository, stm32_mcp};
pub use rust_firmware::{RUST_TARGET, compile_rust, firmware_cargo};
pub use seeded::seeded;
pub use snapshot::stale;
