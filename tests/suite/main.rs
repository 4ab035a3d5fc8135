//! Tests that need Rust alone.

#[path = "../support/mod.rs"]
pub mod support;

mod board;
mod chips;
mod console;
mod cubemx;
mod faults;
mod instruments;
mod layers;
mod project;
mod server;
mod surface;
mod symbols;
#[cfg(windows)]
mod windows;
