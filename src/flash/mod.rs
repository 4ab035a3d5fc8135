//! Programming and erasing flash.
//!
//! A [`Plan`] validates everything first. Then only the sectors that differ are rewritten, with the bytes that the
//! image does not cover put back, and each is verified.

mod boot;
mod compare;
mod external;
mod flasher;
mod geometry;
mod journal;
mod loader;
mod plan;
mod ram;
mod routines;
mod runner;
mod sectors;
mod state;
mod stock;

pub use boot::{Start, start_problem};
pub use compare::Comparison;
pub use external::is_external;
pub use flasher::{Flashed, Flasher, unprotected_options};
pub use loader::Lender;
pub use plan::Plan;
pub use ram::ram_image;
pub use state::FlashState;
