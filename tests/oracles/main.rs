//! Tests against outside programs. A missing program is a failure.

#[path = "../support/mod.rs"]
pub mod support;

mod bench;
mod board;
mod chips;
mod console;
mod cpu;
mod cubemx;
mod faults;
mod project;
mod server;
mod symbols;
