//! Results that several tools give, and that the commands print with `--json`.

mod build;
mod log;
pub(super) mod stacks;

pub use build::BuildReport;
pub use log::LogReport;
