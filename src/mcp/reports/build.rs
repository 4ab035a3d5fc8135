//! The outcome of a build, as a result shows it.

use schemars::JsonSchema;
use serde::Serialize;

use super::LogReport;
use crate::ops::project;
use crate::project::build::Outcome;
use crate::project::log::{Region, Size};
use base::Roots;

#[derive(Debug, Serialize, JsonSchema)]
pub struct BuildReport {
    pub ok: bool,
    pub project: String,
    pub configuration: String,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
    #[serde(flatten)]
    pub diagnostics: LogReport,
    /// The end of the log, when no error explains a failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log_tail: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<String>,
    /// When there are several images, and nothing says which is the firmware.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<Region>,
    pub duration_ms: u64,
    pub log_path: String,
}

impl BuildReport {
    pub fn new(outcome: &Outcome, roots: &Roots) -> Self {
        let (log, ok) = (&outcome.log, outcome.failure.is_none());
        let is_unexplained = !ok && log.errors.kept.iter().all(|error| error.line.is_none() && error.code.is_none());
        let several = outcome.images.iter().filter(|_| outcome.images.len() > 1).take(20);
        Self {
            ok,
            project: roots.display(&outcome.project),
            configuration: outcome.configuration.clone(),
            reason: outcome.failure.clone(),
            note: (outcome.is_for_the_host && outcome.artifact().is_some()).then_some(
                "This is not an Arm image. To get firmware, name the toolchain file or target in the project.",
            ),
            diagnostics: LogReport::new(log, 0),
            log_tail: log.tail.iter().filter(|_| is_unexplained && log.errors.count <= 1).cloned().collect(),
            artifact: outcome.artifact().map(|image| roots.display(image)),
            artifacts: several.map(|image| roots.display(image)).collect(),
            size: project::size_of(outcome, roots),
            regions: log.summary.regions.clone(),
            duration_ms: outcome.duration.as_millis() as u64,
            log_path: roots.display(&outcome.log_path),
        }
    }

    /// For a good build that is followed by flashing: the warnings are only counted, and stay in the log.
    pub fn brief(mut self) -> Self {
        self.diagnostics.next_offset = (self.diagnostics.warning_count > 0).then_some(0);
        self.diagnostics.warnings.clear();
        self.diagnostics.explanations.clear();
        self.regions.clear();
        self
    }
}
