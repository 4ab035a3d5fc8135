//! The simulated board: an STM32 whose only debug interface is CMSIS-DAP packets.
//!
//! It follows Arm's and ST's manuals and shares nothing with the debugger, so that each checks the other.

pub mod bench;
mod board;
pub mod cpu;
mod dap;
mod device;
mod inspection;
mod machine;
mod options;
mod pace;
pub mod peripheral;
pub mod pins;
mod server;
mod soc;
pub mod time;
mod uart;

pub use board::Board;
pub use dap::LinkFault;
pub use device::{Family, device_names};
#[cfg(feature = "internals")]
pub use inspection::Counters;
pub use machine::Activity;
pub use options::{LinkOptions, Options, Pace, ReadProtection, SleepAnswer};
pub use peripheral::unmodelled::Unmodelled;
pub use pins::{Pin, Pins};
pub use server::Server;
pub use time::Time;
pub use uart::Uart;
