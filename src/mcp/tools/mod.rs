//! The tools, by area. Each only parses, calls and shapes.

pub mod bench;
pub(super) mod board;
pub(super) mod breakpoints;
pub(super) mod chips;
pub(super) mod control;
pub(super) mod cubemx;
pub(super) mod diagnosis;
pub(super) mod flash;
mod jobs;
pub(super) mod memory;
mod observe;
mod project;
mod run;
pub(super) mod session;
pub(super) mod source;
mod symbols;
mod test;
pub(super) mod vendor;

pub use control::Judged;

use super::Tool;
use crate::settings::Toolset;

/// Every tool, in the order that clients see.
pub fn all() -> Vec<(Toolset, Tool)> {
    [
        (Toolset::Debug, session::tools()),
        (Toolset::Debug, run::tools()),
        (Toolset::Debug, test::tools()),
        (Toolset::Debug, flash::tools()),
        (Toolset::Debug, control::tools()),
        (Toolset::Debug, breakpoints::tools()),
        (Toolset::Debug, memory::tools()),
        (Toolset::Debug, symbols::tools()),
        (Toolset::Debug, diagnosis::tools()),
        (Toolset::Debug, observe::tools()),
        (Toolset::Debug, chips::tools()),
        (Toolset::All, jobs::tools()),
        (Toolset::Project, project::tools()),
        (Toolset::Cubemx, cubemx::tools()),
        (Toolset::Source, source::tools()),
        (Toolset::Trace, observe::trace_tools()),
        (Toolset::Vendor, vendor::tools()),
        (Toolset::Bench, bench::tools()),
    ]
    .into_iter()
    .flat_map(|(toolset, tools)| tools.into_iter().map(move |tool| (toolset, tool)))
    .collect()
}
