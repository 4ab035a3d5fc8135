//! Tests that run on a board: plain, blocking `#[test]`s.
//!
//! ```no_run
//! use stm32_mcp::hil;
//!
//! fn counts_alarms() -> hil::Result {
//!     let board = hil::board()?;
//!     let mut console = board.console()?;
//!     board.boot()?;
//!     console.expect("ready")?;
//!
//!     board.write("limit_c", 20)?;
//!     console.expect("too hot")?;
//!     assert_eq!(board.read::<u32>("alarm_count")?, 1);
//!     Ok(())
//! }
//! ```
//!
//! `STM32_MCP_PROBE` names the board, or several. The firmware is the project or image in `stm32-mcp.toml`, or a
//! [`Firmware`]. Every wait has a deadline and ends at once if the firmware crashes. A failure shows the recent output
//! and a diagnosis, and saves a dump.

#![deny(missing_docs)]

pub mod bench;
mod board;
mod console;
mod control;
mod failure;
mod firmware;
mod pool;
mod simulation;
mod values;

pub use board::{Board, board};
pub use console::{Console, Match};
pub use control::{Fault, Place, Step, Stop, StopReason};
pub use failure::{Failure, FailureKind};
pub use firmware::Firmware;
pub use simulation::Simulation;

/// What a test, and every call here, returns.
pub type Result<T = ()> = std::result::Result<T, Failure>;
