//! `build_explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mcp::Call;
use crate::mcp::reports::LogReport;
use crate::ops::project::{self, LogSource};
use crate::project::log::{self, Explanation, Log, Region, Size};
use base::{Error, Result};

#[derive(Deserialize, JsonSchema)]
pub struct ExplainArgs {
    log_path: Option<String>,
    log_content: Option<String>,
    /// Such as L6218E, or a message.
    error_code: Option<String>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Explained {
    #[serde(flatten)]
    log: Option<LogOutline>,
    #[serde(flatten)]
    code: Option<Explanation>,
}

#[derive(Serialize, JsonSchema)]
struct LogOutline {
    /// Left out when the log does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    succeeded: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    #[serde(flatten)]
    diagnostics: LogReport,
    /// The tool's own totals, which can differ from the lines that it printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    reported_errors: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reported_warnings: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<Size>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    regions: Vec<Region>,
}

pub fn explain(call: &Call, args: ExplainArgs) -> Result<Explained> {
    let source = match (&args.log_content, &args.log_path) {
        (Some(_), Some(_)) => return Err(Error::invalid_argument("give log_path or log_content, not both")),
        (content, path) => {
            content.as_deref().map(LogSource::Text).or(path.as_ref().map(|path| LogSource::File(path.as_ref())))
        }
    };
    let log = source.map(|source| project::read_log(source, &call.settings, &call.job)).transpose()?;
    let code = args.error_code.as_deref().and_then(|code| log::explain(Some(code), code));
    if log.is_none() && code.is_none() {
        return Err(match args.error_code {
            Some(code) => Error::invalid_argument(format!("no explanation is known for `{}`", log::cut(&code, 100)))
                .hint("Pass the whole line of the log as log_content, or look the code up in the compiler's manual."),
            None => Error::invalid_argument("give log_path, log_content or error_code"),
        });
    }
    let outline = |log: Log| LogOutline {
        succeeded: log.succeeded(),
        note: (log.succeeded().is_none() && log.errors.count + log.warnings.count == 0)
            .then_some("No error, warning or result of a build was recognised in this text."),
        diagnostics: LogReport::new(&log, args.offset.unwrap_or(0)),
        reported_errors: log.summary.reported_errors,
        reported_warnings: log.summary.reported_warnings,
        size: log.summary.size,
        regions: log.summary.regions,
    };
    Ok(Explained { log: log.map(outline), code })
}
