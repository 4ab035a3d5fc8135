//! The typed operations that every front end calls.
//!
//! Only this folder sends closures to a session. What it returns knows nothing of JSON budgets or tools.

pub mod board_trial;
pub mod breakpoints;
pub mod checks;
pub mod console;
pub mod control;
pub mod cores;
pub mod cubemx;
pub mod describe;
pub mod doctor;
pub mod evaluate;
pub mod firmware;
pub mod fit;
pub mod flash;
pub mod hardware;
pub mod history;
pub mod instruments;
pub mod launch;
pub mod memory;
pub mod output;
pub mod peripherals;
pub mod pool;
pub mod project;
pub mod registers;
pub mod run;
pub mod sample;
pub mod seeds;
pub mod source;
pub mod stack;
pub mod statement;
pub mod test;
pub mod trace;
pub mod vendor;
pub mod verdict;
