//! The part of a log that fits in a result.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Diagnostic, Explanation, Log, explain_all};

const DIAGNOSTICS_BYTES: usize = 4500;
const EXPLANATIONS: usize = 4;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Report {
    pub error_count: u64,
    pub warning_count: u64,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// There are more: pass this to `build_explain` as `offset`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<Explanation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guessed_encoding: Option<&'static str>,
}

impl Report {
    /// Lists the distinct errors and then the warnings, from the one at `offset` on.
    pub fn new(log: &Log, offset: usize) -> Self {
        let all = || log.errors.kept.iter().chain(&log.warnings.kept);
        let mut used = 0;
        let fits = |diagnostic: &&Diagnostic| {
            let is_first = used == 0;
            used += serde_json::to_string(diagnostic).map_or(0, |json| json.len());
            is_first || used <= DIAGNOSTICS_BYTES
        };
        let mut errors: Vec<Diagnostic> = all().skip(offset).take_while(fits).cloned().collect();
        let next = offset.saturating_add(errors.len());
        let warnings = errors.split_off(log.errors.kept.len().saturating_sub(offset).min(errors.len()));
        Self {
            error_count: log.errors.count,
            warning_count: log.warnings.count,
            next_offset: (next < all().count()).then_some(next),
            explanations: explain_all(errors.iter().chain(&warnings), EXPLANATIONS),
            guessed_encoding: log.guessed_encoding,
            errors,
            warnings,
        }
    }
}
