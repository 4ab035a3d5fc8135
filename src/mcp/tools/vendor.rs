//! The `vendor` toolset: the vendors' own debuggers, and the `backend` of `flash_program`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::flash::{NEEDS_CONFIRM, ShownPlan};
use super::project::timeout;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::vendor::{self, Backend, Outcome, Prepared, Reading, Request, Script, Task};
use crate::project::Project;
use crate::settings::Toolset;
use base::{Error, ErrorCode, Result};

pub fn tools() -> Vec<Tool> {
    vec![Tool::new(
        "vendor_debug",
        Effect::Destructive,
        "Run a Keil or IAR project to a place in its own debugger or simulator, and read values. May program the flash.",
        debug,
    )]
}

/// How the vendor's program fared.
#[derive(Serialize, JsonSchema)]
pub struct Account {
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    log_tail: Vec<String>,
    log_path: String,
    #[serde(skip)]
    pub log_file: PathBuf,
    #[serde(skip)]
    pub exit_code: Option<i32>,
}

impl Account {
    pub fn new(call: &Call, outcome: &Outcome) -> Self {
        let log_path = call.settings.roots.display(&outcome.log_path);
        Self {
            reason: outcome.failure.clone(),
            log_tail: outcome.log_tail.clone(),
            log_path,
            log_file: outcome.log_path.clone(),
            exit_code: outcome.exit_code,
        }
    }
}

/// Checks a run, and does it if it is confirmed. A vendor's simulator has no plan.
pub fn run(call: &Call, request: Request, task: Task, confirm: bool) -> Result<(Option<ShownPlan>, Option<Outcome>)> {
    if !call.settings.offers(Toolset::Vendor) {
        return Err(Error::new(ErrorCode::ToolsetDisabled, "`backend` belongs to the toolset `vendor`"));
    }
    let probe = request.probe.clone();
    let prepared = Prepared::new(request, task, &call.settings)?;
    let plan = prepared.target.as_ref().map(|(chip, plan)| ShownPlan::of(chip, probe, plan));
    if !confirm {
        return Ok((plan, None));
    }
    if prepared.erases_chip {
        call.approve("The project is set to erase the whole chip before it flashes. Go ahead?")?;
    }
    Ok((plan, Some(prepared.run(call.debugger(), &call.settings, &call.job)?)))
}

#[derive(Deserialize, JsonSchema)]
struct DebugArgs {
    project: PathBuf,
    configuration: Option<String>,
    /// Function or file.c:line. Default main.
    location: Option<String>,
    /// Lines to step over from there (Keil).
    steps: Option<usize>,
    /// Such as uart.rx[2] or *0x20000000.
    expressions: Option<Vec<String>>,
    /// A µVision script to run first, in place of the project's own.
    init_script: Option<PathBuf>,
    /// If the project names no chip that is known.
    device: Option<String>,
    /// Default 120.
    timeout_seconds: Option<u64>,
    #[serde(default)]
    confirm: bool,
}

#[derive(Serialize, JsonSchema)]
struct Debugged {
    ok: bool,
    backend: Backend,
    /// On the vendor's simulator.
    simulated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<ShownPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pc: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<Reading>,
    #[serde(flatten)]
    account: Option<Account>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

fn debug(call: &Call, args: DebugArgs) -> Result<Debugged> {
    let location = args.location.as_deref().unwrap_or("main");
    let script = Script::new(Some(location), args.steps.unwrap_or(0), &args.expressions.unwrap_or_default())?
        .after(args.init_script.as_deref());
    let project = Project::open(&args.project, &call.settings.roots)?;
    let backend = Backend::of(&project)?;
    let request = Request {
        backend,
        project: Some(project),
        configuration: args.configuration,
        file: None,
        address: None,
        device: args.device,
        probe: None,
        timeout: timeout(args.timeout_seconds, vendor::DEFAULT_TIMEOUT)?,
    };
    let (plan, outcome) = run(call, request, Task::Debug(script), args.confirm)?;
    let account = outcome.as_ref().map(|outcome| Account::new(call, outcome));
    let Outcome { failure, pc, readings, .. } = outcome.unwrap_or_default();
    Ok(Debugged {
        ok: args.confirm && failure.is_none(),
        backend,
        simulated: plan.is_none(),
        plan: plan.filter(|_| !args.confirm),
        pc,
        values: readings,
        account,
        next: (!args.confirm).then_some(NEEDS_CONFIRM),
    })
}
