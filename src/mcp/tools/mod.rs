//! The tools, by area. Each only parses, calls and shapes.

pub mod bench;
mod chips;
mod cubemx;
mod diagnosis;
mod observe;
mod project;
mod source;
mod symbols;
mod vendor;

use super::Tool;
use crate::host::Toolset;

/// Every tool, in the order that clients see.
pub fn all() -> Vec<(Toolset, Tool)> {
    [
        (Toolset::Debug, symbols::tools()),
        (Toolset::Debug, diagnosis::tools()),
        (Toolset::Debug, observe::tools()),
        (Toolset::Debug, chips::tools()),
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
