//! Configure, build, flash, run, observe and diagnose STM32 firmware.
//!
//! The product is two programs, `stm32-mcp` and `rtt`. The library's stable API is the module `hil`, behind the
//! feature of that name, for tests that run on a board.

// Some names are re-exported only for the tests. With `internals` on, unused imports are still caught.
#![cfg_attr(not(feature = "internals"), allow(unused_imports))]

mod analysis;
mod bench;
mod chip;
#[doc(hidden)]
pub mod cli;
mod cubemx;
mod debug;
mod firmware;
#[cfg(feature = "hil")]
pub mod hil;
mod host;
mod link;
mod mcp;
mod probe;
mod project;
mod sim;
mod thumb;
mod workflow;

/// Every layer, for this package's own tests and benchmarks. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($layer:ident),*) => { $(pub mod $layer { pub use crate::$layer::*; })* };
    }
    expose!(analysis, bench, chip, cubemx, debug, firmware, host, link, mcp, probe, project, sim, thumb, workflow);
}
