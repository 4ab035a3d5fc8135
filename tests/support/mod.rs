//! What the tests and benchmarks share.

mod client;
mod programs;

pub use client::{Client, ClientBuilder};
pub use programs::{SimServer, compile, image, line_of, output_of, repository, stm32_mcp};
