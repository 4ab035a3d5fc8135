//! What every layer needs from the host: errors, addresses, jobs, files, locks, text and child processes.

mod address;
mod allocator;
pub mod encoding;
mod environment;
mod error;
mod error_code;
pub mod files;
pub mod foreign_path;
mod job;
pub mod lease;
pub mod limits;
pub mod lock;
mod means;
pub mod process;
mod roots;
mod signal;
pub mod text;
pub mod xml;

pub use address::{Address, AddressRange, parse_number};
pub use allocator::share_heaps_between_threads;
pub use environment::{TOKEN_VARIABLES, variable, without_tokens};
pub use error::{Error, Result};
pub use error_code::ErrorCode;
pub use job::{Job, Progress};
pub use means::Means;
pub use roots::Roots;
pub use signal::on_termination;
