//! Building, following a build, and reading its log.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Success, default_timeout_seconds, project_path};
use crate::limits;
use crate::mcp::aliases::shape::{given, log_end, yes};
use crate::mcp::budget::Page;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::project::{self, LogSource};
use crate::project::build::{Action, Outcome, PHASES, Request};
use crate::project::log::{self, Diagnostic, Diagnostics, Log};
use crate::settings::Toolset;
use base::{Error, ErrorCode, Job, Result};

const LOG_BYTES: usize = 20_000;
const DIAGNOSTICS_BYTES: usize = 36_000;
const DEFAULT_MAX_ERRORS: usize = 200;
/// The rest is kept for linking.
const MOST_PERCENT_WHILE_RUNNING: u64 = 95;

pub fn tools() -> Vec<(Toolset, Tool)> {
    let tools = [
        Tool::new("build_project", Effect::Changes, "Build, rebuild or clean a project, running its hooks.", build),
        Tool::new("build_progress_status", Effect::ReadOnly, "How far a build has come.", |call, args| {
            find(call, args).map(|(id, build)| Success::new(build.progress(id)))
        }),
        Tool::new("build_cancel", Effect::Changes, "Stop a build.", cancel),
        Tool::new("parse_build_errors", Effect::ReadOnly, "The errors, warnings and sizes in a build log.", parse),
        Tool::new("explain_build_error", Effect::ReadOnly, "An error code's causes and fixes.", explain),
    ];
    tools.map(|tool| (Toolset::Project, tool)).into()
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Starting,
    Running,
    Done,
    Canceled,
    Failed,
}

#[derive(Clone)]
pub struct Build {
    job: Job,
    /// How it ended, and why if it failed.
    end: Option<(Stage, Option<String>)>,
}

#[derive(Serialize, JsonSchema)]
struct Progress {
    build_id: String,
    status: Stage,
    percent: u64,
    current_file: String,
    phase: &'static str,
    error: Option<String>,
}

impl Build {
    fn progress(&self, build_id: String) -> Progress {
        let latest = self.job.progress();
        let running = if latest.is_some() { Stage::Running } else { Stage::Starting };
        let (status, error) = self.end.clone().unwrap_or((running, None));
        let percent = latest.as_ref().and_then(|step| (step.done * 100).checked_div(step.total?)).unwrap_or(0);
        let message = latest.map(|step| step.message).unwrap_or_default();
        let (phase, current_file) = match PHASES.iter().find(|(_, phase)| *phase == message) {
            _ if status == Stage::Done => ("done", String::new()),
            Some((_, phase)) => (*phase, String::new()),
            None if message.is_empty() => ("preparing", message),
            None => ("compiling", message),
        };
        let percent = if status == Stage::Done { 100 } else { percent.min(MOST_PERCENT_WHILE_RUNNING) };
        Progress { build_id, status, percent, current_file, phase, error }
    }
}

#[derive(Deserialize, JsonSchema)]
struct BuildArgs {
    project: String,
    target: Option<String>,
    #[schemars(extend("default" = default_timeout_seconds()))]
    timeout_seconds: Option<u64>,
    /// Put `progress` in the result
    #[serde(default = "yes")]
    stream_progress: bool,
    /// Only clean
    #[serde(default)]
    clean: bool,
    #[serde(default)]
    rebuild: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct Built {
    /// ok, error, canceled or not_found
    status: &'static str,
    success: bool,
    ok: bool,
    returncode: Option<i32>,
    build_log: String,
    /// Errors, then warnings.
    errors: Vec<Entry>,
    summary: Option<Summary>,
    build_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

fn build(call: &Call, args: BuildArgs) -> Result<Built> {
    let usual = call.settings.keil.build_timeout.unwrap_or(Duration::from_secs(default_timeout_seconds()));
    let timeout = args.timeout_seconds.map(|seconds| limits::wait_from_ms(seconds.saturating_mul(1000)));
    let request = Request {
        action: Action::from_flags(args.clean, args.rebuild),
        timeout: timeout.transpose()?.unwrap_or(usual),
        ..Request::incremental(given(args.target).as_deref())
    };
    let (builds, job) = (&call.toolbox.remembered.keil.builds, call.job.clone());
    let number = builds.lock().add(Build { job: job.clone(), end: None });
    let outcome = project::build(&project_path(call, &args.project), &request, &call.settings, &job)
        .and_then(|mut outcomes| outcomes.pop().ok_or_else(|| Error::invalid_argument("there is no project to build")));
    let end = match &outcome {
        Ok(outcome) => (Stage::Done, outcome.failure.clone()),
        Err(error) if error.code == ErrorCode::Cancelled => (Stage::Canceled, None),
        Err(error) => (Stage::Failed, Some(error.message.clone())),
    };
    let ended = Build { job, end: Some(end) };
    builds.lock().get(Some(number)).into_iter().for_each(|(_, build)| *build = ended.clone());
    let built = match outcome {
        Ok(outcome) => describe(call, outcome)?,
        Err(error) => {
            let status = match error.code {
                ErrorCode::Cancelled => "canceled",
                ErrorCode::FileNotFound | ErrorCode::ProjectNotFound => "not_found",
                _ => return Err(error),
            };
            Built { status, error: Some(error.message), ..Built::default() }
        }
    };
    let progress = args.stream_progress.then(|| ended.progress(id(number)));
    Ok(Built { build_id: Some(id(number)), progress, ..built })
}

fn id(number: u64) -> String {
    format!("b{number:04}")
}

fn describe(call: &Call, outcome: Outcome) -> Result<Built> {
    let (success, mut summary) = (outcome.failure.is_none(), Summary::of(&outcome.log));
    summary.output_file = outcome.artifact().map(|image| call.settings.roots.display(image)).unwrap_or_default();
    let (mut errors, warnings) = entries(call, &outcome.log);
    errors.extend(warnings);
    errors.truncate(max_errors(call));
    Ok(Built {
        status: if success { "ok" } else { "error" },
        success,
        ok: success,
        returncode: outcome.log.exit_code,
        build_log: log_end(&outcome.log_path, usize::MAX, LOG_BYTES)?.text(),
        errors,
        summary: Some(Summary { success, ..summary }),
        error: outcome.failure,
        ..Built::default()
    })
}

#[derive(Deserialize, JsonSchema)]
struct BuildId {
    /// Default: the latest
    build_id: Option<String>,
}

fn find(call: &Call, args: BuildId) -> Result<(String, Build)> {
    let wanted = given(args.build_id);
    // A build that outlasts `--job-after` is known to its caller by the job's id.
    if let Some(job_id) = wanted.as_ref().filter(|id| id.starts_with('j')) {
        let (job, answer) = call.toolbox.jobs.wait(job_id, Duration::ZERO, &call.job)?;
        let end = answer.map(|answer| match answer.result {
            _ if job.is_cancelled() => (Stage::Canceled, None),
            Ok(_) => (Stage::Done, None),
            Err(error) => (Stage::Failed, Some(error.message)),
        });
        return Ok((job_id.clone(), Build { job, end }));
    }
    let number = wanted.as_ref().map(|id| id.trim_start_matches('b').parse().unwrap_or(0));
    let found = call.toolbox.remembered.keil.builds.lock().get(number).cloned();
    let missing =
        || Error::new(ErrorCode::JobNotFound, format!("there is no build {}", wanted.unwrap_or("yet".into())));
    found.map(|(number, build)| (id(number), build)).ok_or_else(missing)
}

/// It is no success if the build had already ended.
fn cancel(call: &Call, args: BuildId) -> Result<Success<Progress>> {
    let (id, mut build) = find(call, args)?;
    let success = build.end.is_none();
    if success {
        build.job.cancel();
        build.end = Some((Stage::Canceled, None));
    }
    Ok(Success { success, result: build.progress(id) })
}

/// What the log does not say is empty, or 0.
#[derive(Serialize, JsonSchema)]
struct Entry {
    file: String,
    line: u32,
    column: u32,
    severity: &'static str,
    code: String,
    message: String,
    source: String,
}

fn max_errors(call: &Call) -> usize {
    call.settings.keil.max_errors.unwrap_or(DEFAULT_MAX_ERRORS)
}

/// The errors and the warnings that fit.
fn entries(call: &Call, log: &Log) -> (Vec<Entry>, Vec<Entry>) {
    let mut page = Page::new(DIAGNOSTICS_BYTES, 0);
    let mut of = |severity, all: &Diagnostics| {
        page.take(all.kept.iter().take(max_errors(call)).cloned().map(|diagnostic| {
            let Diagnostic { file, line, column, code, message, source, .. } = diagnostic;
            let [file, code, source] = [file, code, source].map(Option::unwrap_or_default);
            Entry { file, line: line.unwrap_or(0), column: column.unwrap_or(0), severity, code, message, source }
        }))
    };
    (of("error", &log.errors), of("warning", &log.warnings))
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    success: bool,
    errors: u64,
    warnings: u64,
    code_size: u64,
    ro_data: u64,
    rw_data: u64,
    zi_data: u64,
    build_time: String,
    output_file: String,
}

impl Summary {
    fn of(log: &Log) -> Self {
        let said = &log.summary;
        let size = |part| said.size.as_ref().and_then(|size| size.parts.get(part).copied()).unwrap_or(0);
        Self {
            success: log.succeeded() == Some(true),
            errors: said.reported_errors.unwrap_or(0).max(log.errors.count),
            warnings: said.reported_warnings.unwrap_or(0).max(log.warnings.count),
            code_size: size("code"),
            ro_data: size("ro_data"),
            rw_data: size("rw_data"),
            zi_data: size("zi_data"),
            build_time: said.elapsed.clone().unwrap_or_default(),
            output_file: said.image.as_ref().map(|name| log::cut(name, limits::KIB)).unwrap_or_default(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct ParseArgs {
    log_path: Option<String>,
    /// Goes before log_path
    log_content: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Parsed {
    errors: Vec<Entry>,
    warnings: Vec<Entry>,
    summary: Summary,
}

fn parse(call: &Call, args: ParseArgs) -> Result<Success<Parsed>> {
    let (content, path) = (given(args.log_content), given(args.log_path));
    let source = content.as_deref().map(LogSource::Text).or(path.as_ref().map(|path| LogSource::File(path.as_ref())));
    let source = source.ok_or_else(|| Error::invalid_argument("give log_path or log_content"))?;
    let log = project::read_log(source, &call.settings, &call.job)?;
    let (errors, warnings) = entries(call, &log);
    Ok(Success::new(Parsed { errors, warnings, summary: Summary::of(&log) }))
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Reported {
    error_code: String,
    /// Used when the code is unknown
    #[serde(default)]
    message: String,
    #[serde(default)]
    file: String,
    #[serde(default)]
    line: u32,
}

#[derive(Serialize, JsonSchema)]
struct Explained {
    #[serde(flatten)]
    reported: Reported,
    explanation: &'static str,
    common_causes: &'static [String],
    suggested_fixes: &'static [String],
}

fn explain(_: &Call, reported: Reported) -> Result<Success<Explained>> {
    const UNKNOWN: &str =
        "No explanation is known. Pass the message too, or look the code up in the compiler's manual.";
    let Reported { error_code, message, .. } = &reported;
    let in_message =
        || message.split([' ', ':']).find_map(|word| log::explain(Some(word).filter(|_| word.len() > 4), ""));
    let known = log::explain(Some(error_code), &format!("{error_code} {message}")).or_else(in_message);
    let (explanation, common_causes, suggested_fixes) =
        known.as_ref().map_or((UNKNOWN, &[][..], &[][..]), |known| (known.explanation, known.causes, known.fixes));
    Ok(Success {
        success: known.is_some(),
        result: Explained { reported, explanation, common_causes, suggested_fixes },
    })
}
