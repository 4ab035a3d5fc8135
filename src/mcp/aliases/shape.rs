//! What the replaced servers' tools share.

use std::fmt::Display;
use std::sync::mpsc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::mcp::{Call, Tool};
use base::{Error, ErrorCode, Result};

#[derive(Deserialize, JsonSchema)]
pub struct NoArgs {}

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
