//! The part of a log that fits in a result.

use schemars::JsonSchema;
use serde::Serialize;

use crate::mcp::budget::Page;
use crate::project::log::{Diagnostic, Explanation, Log, explain_all};

const DIAGNOSTICS_BYTES: usize = 4500;
const EXPLANATIONS: usize = 4;

#[derive(Debug, Serialize, JsonSchema)]
pub struct LogReport {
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

impl LogReport {
    /// Lists the distinct errors and then the warnings, from the one at `offset` on.
    pub fn new(log: &Log, offset: usize) -> Self {
        let mut page = Page::new(DIAGNOSTICS_BYTES, offset);
        let (errors, warnings) = (page.take(log.errors.kept.clone()), page.take(log.warnings.kept.clone()));
        Self {
            error_count: log.errors.count,
            warning_count: log.warnings.count,
            next_offset: page.next_offset(),
            explanations: explain_all(errors.iter().chain(&warnings), EXPLANATIONS),
            guessed_encoding: log.guessed_encoding,
            errors,
            warnings,
        }
    }
}
