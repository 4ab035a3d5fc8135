//! What the replaced servers' tools share.

use std::fmt::Display;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::mcp::budget::Page;
use crate::mcp::{Call, Tool};
use crate::ops::project::{self, LogEnd};
use base::{Error, ErrorCode, Result};

pub const ALWAYS_VERIFIES: &str = "Flashing always verifies. Leave it out.";

#[derive(Deserialize, JsonSchema)]
pub struct NoArgs {}

/// For `#[serde(default)]`.
pub fn yes() -> bool {
    true
}

/// Those servers' clients send an empty text for an argument that they leave out.
pub fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

/// The last lines of one of our logs, as many of them as fit in `bytes` of a result.
pub fn log_end(path: &Path, most_lines: usize, bytes: usize) -> Result<LogEnd> {
    let mut end = project::log_end(path, most_lines, bytes)?;
    let fitting = Page::new(bytes, 0).take(end.lines.iter().rev()).len();
    end.lines.drain(..end.lines.len() - fitting);
    Ok(end)
}

/// Takes the tool called `name` out of a list of our own.
pub fn ours(tools: Vec<Tool>, name: &str) -> Tool {
    tools.into_iter().find(|tool| tool.name == name).expect("a replaced server names only tools that exist")
}

/// The refusal of an `argument`, such as `verify: false`, that cannot be obeyed.
pub fn unsupported(argument: impl Display, advice: &str) -> Error {
    Error::new(ErrorCode::Unsupported, format!("`{argument}` is not supported")).hint(advice)
}

/// Runs `work`, and cancels the call once `limit` has passed.
pub fn within<T>(call: &Call, limit: Option<Duration>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(limit) = limit else { return work() };
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let timer = scope.spawn(move || {
            (ended.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout)).then(|| call.job.cancel()).is_some()
        });
        let result = work();
        drop(running);
        let is_late = timer.join().unwrap_or(false);
        result.map_err(|error| match error.code {
            ErrorCode::Cancelled if is_late => Error::new(ErrorCode::Timeout, error.message)
                .context(format!("the timeout of {} s passed", limit.as_secs_f64())),
            _ => error,
        })
    })
}
