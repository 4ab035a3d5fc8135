//! What every layer needs from the host: errors, settings, policy, files, text and child processes.

mod address;
mod allocator;
mod error;
mod error_code;
pub mod files;
mod job;
pub mod limits;
pub mod plot;
mod policy;
pub mod process;
mod roots;
mod settings;
mod signal;
pub mod text;

pub use address::{Address, AddressRange, parse_number};
pub use allocator::share_heaps_between_threads;
pub use error::{Error, Result};
pub use error_code::ErrorCode;
pub use job::{Job, Progress};
pub use policy::{Policy, Right};
pub use roots::Roots;
pub use settings::{BenchSettings, Interface, Savings, Settings, SettingsArgs, Toolset, seconds, variable};
pub use signal::on_termination;
