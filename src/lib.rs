//! Configure, build, flash, run, observe and diagnose STM32 firmware.
//!
//! The product is two programs, `stm32-mcp` and `rtt`. The library's stable API is the module `hil`, behind the
//! feature of that name, for tests that run on a board.

// Some names are re-exported only for the tests. With `internals` on, unused imports are still caught.
#![cfg_attr(not(feature = "internals"), allow(unused_imports))]

mod analysis;
mod chip;
#[doc(hidden)]
pub mod cli;
mod clock;
mod console;
mod cortex_m;
mod cubemx;
mod firmware;
mod flash;
#[cfg(any(feature = "hil", feature = "internals"))]
pub mod hil;
mod instruments;
mod limits;
mod mcp;
mod ops;
mod plot;
mod probe;
mod project;
mod run_control;
mod semihosting;
mod serial;
mod session;
mod settings;

/// Every layer, for this package's own tests and benchmarks. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($layer:ident),*) => { $(pub mod $layer { pub use crate::$layer::*; })* };
    }
    expose!(
        analysis,
        chip,
        clock,
        console,
        cortex_m,
        cubemx,
        firmware,
        flash,
        instruments,
        limits,
        mcp,
        ops,
        plot,
        probe,
        project,
        run_control,
        semihosting,
        serial,
        session,
        settings
    );
}
