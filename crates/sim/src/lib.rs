//! The simulated board: an STM32 whose only debug interface is CMSIS-DAP packets.
//!
//! It follows Arm's and ST's manuals and shares nothing with the debugger, so that each checks the other.

mod board;
pub mod cpu;
mod dap;
mod device;
mod inspection;
pub mod instruments;
mod machine;
mod observations;
mod options;
mod pace;
pub mod peripherals;
pub mod pins;
mod server;
mod soc;
pub mod time;
mod uart;

pub use board::Board;
pub use dap::LinkFault;
pub use device::{Family, device_names};
pub use inspection::{Counters, View};
pub use machine::Activity;
pub use observations::{
    ClockFailure, DebugPortOff, Gap, Moment, Observations, Polling, ResetCause, Resets, TooFewWaitStates, Unmodelled,
    VoltageRange,
};
pub use options::{LinkOptions, Options, Pace, ReadProtection, SleepAnswer};
pub use pins::{Pin, Pins};
pub use server::Server;
pub use time::Time;
pub use uart::Uart;
