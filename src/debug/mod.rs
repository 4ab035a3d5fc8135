//! Debug sessions: flash, run control and consoles.

pub mod console;
pub mod registers;
pub mod sample;
pub mod trace;
