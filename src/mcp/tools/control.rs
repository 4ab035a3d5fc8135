//! Running, halting, resetting and stepping.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::session::SessionOnly;
use crate::analysis::fault::Diagnosis;
use crate::limits;
use crate::mcp::{Call, Effect, Tool};
use crate::session::{Reason, Session, State, Status, StepMode, Stop};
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

#[derive(Serialize, JsonSchema)]
struct Moved {
    #[serde(flatten)]
    core: CoreState,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<Diagnosis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

/// Does `action`, then waits up to `wait_ms` for the core to stop.
fn moving(
    call: &Call,
    session_id: &Option<String>,
    wait_ms: u64,
    action: impl FnOnce(&mut Session) -> Result<()> + Send + 'static,
) -> Result<Moved> {
    let (handle, wait) = (call.session(session_id)?, limits::wait_from_ms(wait_ms)?);
    let status =
        handle.awaiting(|| handle.run(&call.job, action).and_then(|()| handle.wait_for_stop(&call.job, wait)))?;
    if let Some(lost) = status.lost {
        return Err(lost);
    }
    let has_faulted = match &status.stop {
        Some(stop) => stop.reason == Reason::Fault,
        // Firmware that is resumed from a fault, or was attached to late, stays in its handler without stopping.
        None => wait_ms > 0 && handle.run_as_is(&call.job, Session::is_handling_fault)?,
    };
    let fault = has_faulted.then(|| handle.run(&call.job, Session::diagnose)).transpose()?;
    Ok(Moved { core: status.into(), fault, next: None })
}

#[derive(Deserialize, JsonSchema)]
struct RunArgs {
    session_id: Option<String>,
    /// Default 5000
    wait_for_stop_ms: Option<u64>,
    /// Stop here: function, file:line or *address
    to: Option<String>,
}

fn resume(call: &Call, args: RunArgs) -> Result<Moved> {
    moving(call, &args.session_id, args.wait_for_stop_ms.unwrap_or(DEFAULT_WAIT_MS), move |session| match &args.to {
        _ if session.take_unseen_stop() => Ok(()),
        Some(place) => session.run_to(place),
        None => session.resume(),
    })
}

fn halt(call: &Call, args: SessionOnly) -> Result<Moved> {
    moving(call, &args.session_id, 0, Session::halt)
}

#[derive(Deserialize, JsonSchema)]
struct ResetArgs {
    session_id: Option<String>,
    /// Default true
    halt: Option<bool>,
}

fn reset(call: &Call, args: ResetArgs) -> Result<Moved> {
    moving(call, &args.session_id, 0, move |session| session.reset(args.halt.unwrap_or(true)))
}

#[derive(Deserialize, JsonSchema)]
struct StepArgs {
    session_id: Option<String>,
    /// Default over
    mode: Option<StepMode>,
    wait_for_stop_ms: Option<u64>,
}

fn step(call: &Call, args: StepArgs) -> Result<Moved> {
    let wait_ms = args.wait_for_stop_ms.unwrap_or(2 * DEFAULT_WAIT_MS);
    let moved = moving(call, &args.session_id, wait_ms, move |session| session.step(args.mode.unwrap_or_default()))?;
    let next =
        moved.core.stop.is_none().then_some("The step has not ended. Wait with debug_run, or give up with debug_halt.");
    Ok(Moved { next, ..moved })
}
