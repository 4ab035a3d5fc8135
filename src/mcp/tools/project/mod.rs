//! The `project` toolset: list, inspect, build, edit, and explain a log.

mod build;
mod edit;
mod explain;
mod inspect;

use std::path::Path;
use std::time::Duration;

use crate::limits;
use crate::mcp::{Effect, Tool};
use base::Result;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "project_list",
            Effect::ReadOnly,
            "Find CMake, Make, Cargo, CubeIDE, Keil, IAR, PlatformIO, csolution and Zephyr projects.",
            inspect::list,
        ),
        Tool::new(
            "project_inspect",
            Effect::ReadOnly,
            "A project's configurations, device, sources, defines, include paths, output and build hooks. Runs nothing.",
            inspect::inspect,
        ),
        Tool::new(
            "project_build",
            Effect::Changes,
            "Build a project, running its hooks. Gives errors with source lines and fixes, sizes and the image.",
            build::build,
        ),
        Tool::new(
            "project_edit",
            Effect::Destructive,
            "Edit a Keil, IAR or STM32CubeIDE project. Gives a diff and sha256; repeat with expected_sha256 to save.",
            edit::edit,
        ),
        Tool::new("build_explain", Effect::ReadOnly, "Parse a build log, or explain an error code.", explain::explain),
    ]
}

fn here(path: &Option<String>) -> &Path {
    Path::new(path.as_deref().unwrap_or("."))
}

/// A `timeout_seconds` argument.
pub(super) fn timeout(seconds: Option<u64>, default: Duration) -> Result<Duration> {
    seconds.map_or(Ok(default), |seconds| limits::wait_from_ms(seconds.saturating_mul(1000)))
}
