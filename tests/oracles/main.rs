//! Tests against outside programs. A missing program is a failure.

#[path = "../support/mod.rs"]
pub mod support;

mod board;
mod chips;
mod console;
mod cpu;
mod cubemx;
mod faults;
mod frameworks;
mod instruments;
#[cfg(target_os = "linux")]
mod manual;
mod project;
mod server;
mod symbols;
#[cfg(target_os = "linux")]
mod usb;
