//! Asking about calls that have outlasted their first answer.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::mcp::{Call, Effect, Tool};
use base::{Error, ErrorCode, Progress, Result};

/// Clients give up on a call after about a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(45);

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("job_status", Effect::ReadOnly, "Wait for a job. Gives its progress, then its result.", status),
        Tool::new("job_cancel", Effect::Changes, "Stop a job at the next safe point.", cancel),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    job_id: String,
    /// Default 30000
    wait_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Serialize, JsonSchema)]
struct JobState {
    job_id: String,
    job_status: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

fn status(call: &Call, args: Args) -> Result<JobState> {
    let wait = Duration::from_millis(args.wait_ms.unwrap_or(30_000)).min(LONGEST_WAIT);
    let (job, answer) = call.toolbox.jobs.wait(&args.job_id, wait, &call.job)?;
    let state = JobState { job_id: args.job_id, job_status: Stage::Running, progress: None, result: None, error: None };
    let Some(answer) = answer else { return Ok(JobState { progress: job.progress(), ..state }) };
    answer.images.into_iter().for_each(|png| call.attach_png(png));
    Ok(match answer.result {
        Ok(result) => JobState { job_status: Stage::Done, result: Some(result), ..state },
        Err(error) if error.code == ErrorCode::Cancelled => {
            JobState { job_status: Stage::Cancelled, error: Some(error), ..state }
        }
        Err(error) => JobState { job_status: Stage::Failed, error: Some(error), ..state },
    })
}

fn cancel(call: &Call, args: Args) -> Result<JobState> {
    call.toolbox.jobs.wait(&args.job_id, Duration::ZERO, &call.job)?.0.cancel();
    status(call, args)
}
