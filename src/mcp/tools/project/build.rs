//! `project_build`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{here, timeout};
use crate::limits;
use crate::mcp::Call;
use crate::mcp::reports::BuildReport;
use crate::ops::project;
use crate::project::build::{Action, Request};
use base::{Error, Result};

#[derive(Deserialize, JsonSchema)]
pub struct BuildArgs {
    /// File or folder.
    project: Option<String>,
    /// Preset, profile, target or configuration.
    configuration: Option<String>,
    /// Only clean.
    clean: Option<bool>,
    rebuild: Option<bool>,
    /// Default 600.
    timeout_seconds: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Built {
    /// Of a workspace, this is its last project or the one that failed.
    #[serde(flatten)]
    report: BuildReport,
    /// The projects of a workspace that were built before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    built_before: Vec<String>,
}

pub fn build(call: &Call, args: BuildArgs) -> Result<Built> {
    let roots = &call.settings.roots;
    let request = Request {
        cargo: Default::default(),
        action: Action::from_flags(args.clean == Some(true), args.rebuild == Some(true)),
        timeout: timeout(args.timeout_seconds, limits::DEFAULT_PROGRAM_TIMEOUT)?,
        configuration: args.configuration,
        jobs: None,
    };
    let mut outcomes = project::build(here(&args.project), &request, &call.settings, &call.job)?;
    let last = outcomes.pop().ok_or_else(|| Error::invalid_argument("the batch has no project in it"))?;
    let built_before = outcomes.iter().map(|outcome| roots.display(&outcome.project)).collect();
    Ok(Built { report: BuildReport::new(&last, roots), built_before })
}
