//! What the tests and benchmarks share.

mod client;
pub mod eclipse;
pub mod ioc_errands;
mod kernel;
pub mod pod_services;
pub mod pod_streams;
mod programs;
mod rust_firmware;
mod seeded;
mod snapshot;
pub mod stand_ins;
mod test_run;
pub mod usb;

pub use client::{Client, ClientBuilder};
pub use kernel::{KERNEL, freertos};
pub use programs::{
    SimServer, built, compile, echoing_hex, endless_image, image, line_of, load_segments, memory_mib, mib_in,
    output_of, playing, repository, stm32_mcp,
};
pub use rust_firmware::{RUST_TARGET, compile_rust, embassy_program, firmware_cargo, firmware_cargo_for};
pub use seeded::seeded;
pub use snapshot::stale;
pub use test_run::TestRun;

/// The parts that the C test firmware is built for.
pub const F_AND_G_PARTS: [&str; 8] = [
    "STM32F401RE",
    "STM32F411RE",
    "STM32F407VG",
    "STM32F103C8",
    "STM32F103RB",
    "STM32G431CB",
    "STM32G431RB",
    "STM32G071RB",
];
