//! Running, halting, resetting and stepping.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::fault::Diagnosis;
use crate::limits;
use crate::mcp::reports::stacks::{cut_diagnosis, cut_findings};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::checks::Finding;
use crate::ops::control::{self, Motion};
use crate::ops::history;
use crate::ops::verdict::{Outcome, Verdict};
use crate::session::{State, Status, StepMode, Stop};
use base::{Error, Result};

const DEFAULT_WAIT_MS: u64 = 5000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "debug_run",
            Effect::Changes,
            "Resume, and wait for a stop. A fault comes with its diagnosis.",
            resume,
        ),
        Tool::new("debug_halt", Effect::Changes, "Halt the core, also while another call waits.", halt),
        Tool::new("debug_reset", Effect::Changes, "Reset the chip. Breakpoints stay.", reset),
        Tool::new("debug_step", Effect::Changes, "Step a source line, out of a function, or one instruction.", step),
    ]
}

#[derive(Serialize, JsonSchema)]
pub struct CoreState {
    /// Absent while the link is lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(flatten)]
    stop: Option<Stop>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unexpected_reset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link_lost: Option<Error>,
}

impl From<Status> for CoreState {
    fn from(Status { state, stop, lost, reset, .. }: Status) -> Self {
        let is_known = lost.is_none();
        Self {
            state: is_known.then_some(state),
            stop: stop.filter(|_| is_known),
            unexpected_reset: reset,
            link_lost: lost,
        }
    }
}

/// The reasons for a verdict.
#[derive(Default, Serialize, JsonSchema)]
pub struct Judged {
    /// What the simulator's checks found, first cause first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<Diagnosis>,
    /// With no fault: what the simulator lacks, or where the firmware was when the time ran out.
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_simulated: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl From<&Verdict> for Judged {
    fn from(verdict: &Verdict) -> Self {
        Self {
            findings: cut_findings(&verdict.findings),
            fault: verdict.fault().cloned().map(cut_diagnosis),
            summary: verdict.summary().filter(|_| verdict.outcome != Outcome::Stopped).map(Into::into),
            not_simulated: verdict.not_simulated.clone(),
            notes: verdict.notes(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Moved {
    /// Absent unless the firmware ran freely or faulted.
    #[serde(skip_serializing_if = "Option::is_none")]
    ok: Option<bool>,
    /// Absent when all is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    #[serde(flatten)]
    core: CoreState,
    #[serde(flatten)]
    judged: Judged,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

pub fn moving(call: &Call, session_id: &Option<String>, wait_ms: u64, motion: Motion) -> Result<Moved> {
    // For all cores, any session will do while they are all on one chip.
    let sessions = call.debugger().sessions();
    let of_chip = sessions.first().filter(|first| first.all_cores().len() == sessions.len());
    let of_chip = of_chip.filter(|_| matches!(motion, Motion::OfAllCores(_))).map(|first| first.id().to_owned());
    let (handle, wait) = (call.session(&session_id.clone().or(of_chip))?, limits::wait_from_ms(wait_ms)?);
    let (status, verdict) = control::run_and_wait(&handle, motion, wait, &call.job)?;
    Ok(Moved {
        ok: verdict.as_ref().map(|verdict| verdict.ok),
        outcome: verdict.as_ref().filter(|verdict| !verdict.ok).map(|verdict| verdict.outcome),
        core: status.into(),
        judged: verdict.as_ref().map(Judged::from).unwrap_or_default(),
        next: None,
    })
}

#[derive(Deserialize, JsonSchema)]
struct RunArgs {
    session_id: Option<String>,
    /// Default 5000
    wait_for_stop_ms: Option<u64>,
    /// Stop here: function, file:line or *address
    to: Option<String>,
    #[serde(default)]
    all_cores: bool,
    /// Simulator: run backwards
    #[serde(default)]
    reverse: bool,
}

fn went_back(status: Status) -> Moved {
    Moved { ok: None, outcome: None, core: status.into(), judged: Judged::default(), next: None }
}

fn resume(call: &Call, args: RunArgs) -> Result<Moved> {
    if args.reverse {
        return history::run_back(&call.session(&args.session_id)?, args.to.as_deref(), &call.job).map(went_back);
    }
    moving(
        call,
        &args.session_id,
        args.wait_for_stop_ms.unwrap_or(DEFAULT_WAIT_MS),
        Motion::Continue { to: args.to }.of_all_cores(args.all_cores),
    )
}

#[derive(Deserialize, JsonSchema)]
struct HaltArgs {
    session_id: Option<String>,
    #[serde(default)]
    all_cores: bool,
}

fn halt(call: &Call, args: HaltArgs) -> Result<Moved> {
    moving(call, &args.session_id, 0, Motion::Halt.of_all_cores(args.all_cores))
}

#[derive(Deserialize, JsonSchema)]
struct ResetArgs {
    session_id: Option<String>,
    /// Default true
    halt: Option<bool>,
    /// Halt both
    #[serde(default)]
    all_cores: bool,
}

fn reset(call: &Call, args: ResetArgs) -> Result<Moved> {
    moving(call, &args.session_id, 0, Motion::Reset { halt: args.halt.unwrap_or(true) }.of_all_cores(args.all_cores))
}

#[derive(Deserialize, JsonSchema)]
struct StepArgs {
    session_id: Option<String>,
    /// Default over
    mode: Option<StepMode>,
    wait_for_stop_ms: Option<u64>,
    /// Simulator: step backwards
    #[serde(default)]
    reverse: bool,
}

fn step(call: &Call, args: StepArgs) -> Result<Moved> {
    if args.reverse {
        let handle = call.session(&args.session_id)?;
        return history::step_back(&handle, args.mode.unwrap_or_default(), &call.job).map(went_back);
    }
    let wait_ms = args.wait_for_stop_ms.unwrap_or(2 * DEFAULT_WAIT_MS);
    let moved = moving(call, &args.session_id, wait_ms, Motion::Step(args.mode.unwrap_or_default()))?;
    let next =
        moved.core.stop.is_none().then_some("The step has not ended. Wait with debug_run, or give up with debug_halt.");
    Ok(Moved { next, ..moved })
}
