//! The whole loop in one call.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::board::BoardChoice;
use super::control::{CoreState, Judged};
use super::flash::{self, File, NEEDS_CONFIRM, ShownPlan};
use crate::console::Filter;
use crate::flash::Start;
use crate::limits;
use crate::mcp::reports::BuildReport;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::firmware::{self, Built};
use crate::ops::flash::Change;
use crate::ops::hardware::Fitting;
use crate::ops::run::{self, Limit};
use crate::ops::verdict::Outcome;
use crate::ops::{checks, console, cores};
use crate::session::ConnectRequest;
use base::{Result, text};

/// How much of the console's end a result carries.
const CONSOLE_BYTES: usize = 3 * limits::KIB;

pub fn tools() -> Vec<Tool> {
    vec![Tool::new(
        "firmware_run",
        Effect::Destructive,
        "Build `project`, flash, run, and wait for log text, an exit or a crash. Gives the log and a diagnosis; the session stays open.",
        firmware_run,
    )]
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    #[serde(flatten)]
    file: File,
    /// Regex to wait for in the log
    until: Option<String>,
    /// Default 5000
    timeout_ms: Option<u64>,
    /// Simulator only: find overruns, races, uninitialised reads and the like
    #[serde(default)]
    checks: bool,
    #[serde(default)]
    confirm: bool,
    #[serde(flatten)]
    board: BoardChoice,
}

#[derive(Default, Serialize, JsonSchema)]
struct Report {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<BuildReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    console: Option<String>,
    /// Where `console_read` goes on from.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<u64>,
    #[serde(flatten)]
    judged: Judged,
    #[serde(flatten)]
    core: Option<CoreState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
    /// The core of that session, on a chip that has two.
    #[serde(rename = "core", skip_serializing_if = "Option::is_none")]
    core_name: Option<String>,
    /// The session on each other core.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    other_sessions: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<ShownPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

fn firmware_run(call: &Call, args: Args) -> Result<Report> {
    let pattern = args.until.as_deref().map(text::pattern).transpose()?;
    let timeout = limits::wait_from_ms(args.timeout_ms.unwrap_or(5000))?;
    if args.confirm {
        call.settings.policy.check_halt("flashing")?;
    }
    let File { file, project, configuration, .. } = &args.file;
    let built = |project| firmware::build(project, configuration.as_deref(), file.clone(), &call.settings, &call.job);
    let (build, defaults) = match project.as_deref().map(built).transpose()? {
        Some(Built { outcome, defaults: Some(defaults) }) => {
            (Some(BuildReport::new(&outcome, &call.settings.roots).brief()), defaults)
        }
        Some(Built { outcome, defaults: None }) => {
            let report = BuildReport::new(&outcome, &call.settings.roots);
            return Ok(Report { outcome: Some(Outcome::BuildFailed), build: Some(report), ..Report::default() });
        }
        None => (None, args.file.defaults(call)?),
    };
    let image = args.file.load(call, &args.board, &defaults)?;
    let fitting = Fitting::new(image, args.board.device.as_deref(), &defaults, &call.settings)?;
    let (handle, as_found) = args.board.open(call, Some(Change::Program(&fitting)), args.confirm, &defaults)?;
    let close = || as_found.into_iter().for_each(|leave| drop(call.debugger().disconnect_chip(&handle, leave)));
    checks::require(&handle, args.checks).inspect_err(|_| close())?;
    let image = fitting.admit(&handle, args.confirm).inspect_err(|_| close())?;
    if !args.confirm {
        let plan = flash::plan(call, &handle, &image);
        close();
        return Ok(Report { build, plan: Some(plan?), next: Some(NEEDS_CONFIRM), ..Report::default() });
    }
    let like = ConnectRequest::default();
    let handle = cores::open_for(call.debugger(), &handle, &image, &like, &call.job).inspect_err(|_| close())?;
    checks::set(&handle, args.checks).inspect_err(|_| close())?;
    call.concerns(&handle);
    let _hurry = handle.clock().hurry();
    let (flashed, from) = run::flash_and_listen(&handle, image, Start::Run, &call.job).inspect_err(|_| close())?;
    call.job.report("running", 0, None);
    let verdict = run::until(&handle, from, pattern.as_ref(), Limit::Duration(timeout), &call.job)?;
    let log = handle.console().folding();
    let page = log.tail(from, log.end(), Filter::All, CONSOLE_BYTES)?;
    log.set_bookmark(Filter::All, page.cursor);
    let mut judged = Judged::from(&verdict);
    judged.notes.extend(flashed.notes);
    if page.omitted_bytes + page.dropped_bytes > 0 {
        let left_out = page.omitted_bytes + page.dropped_bytes;
        judged
            .notes
            .push(format!("{left_out} earlier bytes are left out. console_read has them from cursor {}.", from.0));
    }
    if verdict.outcome == Outcome::Timeout && page.text.is_empty() {
        judged.notes.extend(console::explain_silence(&handle, Filter::All, &call.job));
    }
    Ok(Report {
        ok: verdict.ok,
        outcome: Some(verdict.outcome),
        build,
        console: Some(text::for_terminal(&page.text)),
        cursor: Some(page.cursor.0),
        judged,
        core: Some(verdict.status.into()),
        session_id: Some(handle.id().into()),
        core_name: handle.chip().distinct_core_name(),
        other_sessions: handle.others().iter().map(|it| (it.chip().core().name.clone(), it.id().into())).collect(),
        device: Some(handle.chip().name().into()),
        plan: None,
        next: None,
    })
}
