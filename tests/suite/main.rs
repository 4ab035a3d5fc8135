//! Tests that need Rust alone.

#[path = "../support/mod.rs"]
pub mod support;

mod bench;
mod board;
mod chips;
mod console;
mod cpu;
mod cubemx;
mod faults;
mod layers;
mod project;
mod server;
mod surface;
mod symbols;
