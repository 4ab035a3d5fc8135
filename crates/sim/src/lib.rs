//! The simulated board: an STM32 whose only debug interface is CMSIS-DAP packets.
//!
//! It follows Arm's and ST's manuals and shares nothing with the debugger, so that each checks the other.

mod board;
pub mod checks;
mod circuit;
pub mod cpu;
mod debug_port;
mod device;
mod dice;
mod error;
pub mod history;
mod inspection;
pub mod instruments;
mod logs;
mod machine;
mod memory;
mod observations;
mod options;
mod pace;
mod parts;
mod peripherals;
pub mod pins;
mod probe;
mod second_board;
mod second_core;
mod server;
mod signals;
mod soc;
pub mod time;
mod uart;
mod variation;
mod waiting;

pub use board::Board;
pub use circuit::{Circuit, Part};
pub use debug_port::{Refusal, Request};
pub use device::{DEFAULT_DEVICE, family_names, has_part, part_names};
pub use dice::Dice;
pub use error::Error;
pub use inspection::{Counters, View};
pub use machine::{Activity, MachineState};
pub use observations::{
    Absent, ClockFailure, DebugPortOff, Gap, Moment, Observations, Polling, ResetCause, Resets, TooFewWaitStates,
    Unmodelled, VoltageRange,
};
pub use options::{LinkOptions, Options, Pace, ReadProtection, SleepAnswer, option_names, unique_id};
pub use pins::{Pin, PinSetting, PinState, Pins};
pub use probe::{LinkFault, Wires};
pub use second_board::SecondBoard;
pub use server::Server;
pub use signals::Irq;
pub use time::Time;
pub use uart::Uart;
pub use waiting::{Hurry, Polled};
