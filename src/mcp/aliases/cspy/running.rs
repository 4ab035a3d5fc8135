//! Run control, which moves every core of the session.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{self, Answer, Okay, bare, enveloped};
use super::{core, main_session};
use crate::firmware::Location;
use crate::limits;
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::control::{self, Motion};
use crate::ops::trace::{self, Cycles};
use crate::session::{Reason, SessionHandle, State, Status, StepMode};
use base::{Error, ErrorCode, Result};

const STOPPED: u32 = 0;
const RUNNING: u32 = 1;
const SLEEPING: u32 = 2;
const UNKNOWN: u32 = 3;
const NO_POWER: u32 = 4;
/// Nearly every step has ended by then, so that the next call finds the core halted.
const STEP_PATIENCE: Duration = Duration::from_secs(2);

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, ReadOnly};
    let motion = |name, description, motion: Motion| {
        Tool::new(name, Changes, description, move |call, _: NoArgs| {
            begin(call, &main_session(call)?, motion.clone()).map(|()| Okay { ok: true })
        })
    };
    vec![
        motion("debugger_go", "Run, without waiting for a stop.", Motion::Resume),
        motion("debugger_stop", "Halt.", Motion::Halt),
        motion("debugger_reset", "Reset, and halt at the reset vector.", Motion::Reset { halt: true }),
        Tool::new("debugger_step_over", Changes, "Step over one source line.", |call, _: NoArgs| {
            control::run_and_wait(&main_session(call)?, Motion::Step(StepMode::default()), STEP_PATIENCE, &call.job)?;
            Ok(Okay { ok: true })
        }),
        enveloped("debugger_wait_for_core_state", ReadOnly, "Wait until a core is in a state.", |call, args| {
            wait(call, args, false)
        }),
        enveloped("debugger_go_and_wait_for_core_state", Changes, "Run, and wait for a state.", |call, args| {
            wait(call, args, true)
        }),
        Tool::new(
            "debugger_get_core_state",
            ReadOnly,
            "0 stopped, 1 running, 2 sleeping, 3 unknown.",
            |call, args: CoreArgs| bare(core_state(call, &core(call, args.core)?)),
        ),
        Tool::new("debugger_get_cycle_counter", Changes, "The core's 32-bit cycle counter. Starts it if off.", cycles),
    ]
}

fn begin(call: &Call, main: &SessionHandle, motion: Motion) -> Result<()> {
    control::start(main, motion.of_all_cores(!main.others().is_empty()), &call.job)
}

fn number_of(status: &Status) -> u32 {
    match status.state {
        _ if status.lost.is_some() => UNKNOWN,
        State::Halted | State::LockedUp => STOPPED,
        State::Running => RUNNING,
        State::Sleeping => SLEEPING,
        State::NotStarted => NO_POWER,
    }
}

pub fn core_state(call: &Call, core: &SessionHandle) -> u32 {
    // A link that turns out to be lost is part of the answer.
    let _ = core.status().lost.is_none().then(|| control::refresh(core, &call.job));
    number_of(&core.report_status())
}

#[derive(Deserialize, JsonSchema)]
struct CoreArgs {
    #[serde(default)]
    core: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct WaitArgs {
    /// 0 stopped, 1 running, 2 sleeping, 3 unknown, 4 no power
    desired_state: u32,
    core: usize,
    timeout_ms: u64,
    poll_interval_ms: u64,
}

impl Default for WaitArgs {
    fn default() -> Self {
        Self { desired_state: STOPPED, core: 0, timeout_ms: 5000, poll_interval_ms: 50 }
    }
}

#[derive(Serialize, JsonSchema)]
struct Waited {
    ok: bool,
    timed_out: bool,
    core: usize,
    desired_state: u32,
    state: u32,
    attempts: u64,
    elapsed_ms: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    started_running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

fn wait(call: &Call, args: WaitArgs, started_running: bool) -> Answer<Waited> {
    let WaitArgs { desired_state, core: number, .. } = args;
    if desired_state > NO_POWER {
        return Err(Error::invalid_argument(format!("there is no state {desired_state}")).hint("Use 0 to 4."));
    }
    let (timeout, interval) = (limits::wait_from_ms(args.timeout_ms)?, limits::wait_from_ms(args.poll_interval_ms)?);
    let handle = core(call, number)?;
    let deadline = handle.clock().deadline(timeout);
    if started_running {
        begin(call, &main_session(call)?, Motion::Resume)?;
    }
    let (mut attempts, mut state) = (1, core_state(call, &handle));
    while state != desired_state && !deadline.has_passed() {
        handle.awaiting(|| deadline.pause(interval.max(Duration::from_millis(1)), &call.job))?;
        (attempts, state) = (attempts + 1, core_state(call, &handle));
    }
    let (ok, stop) = (state == desired_state, handle.status().stop);
    (!ok).then(|| deadline.check_covered()).transpose()?;
    let (reason, location, note) = stop.map_or((None, None, None), |it| (Some(it.reason), it.location, it.note));
    let elapsed_ms = deadline.elapsed().as_millis() as u64;
    let waited = Waited {
        ok,
        timed_out: !ok,
        core: number,
        desired_state,
        state,
        attempts,
        elapsed_ms,
        started_running,
        reason,
        location,
        note,
    };
    Ok((waited, (!ok).then(|| envelope::TIMEOUT.saying(format!("The core's state is still {state}.")))))
}

#[derive(Serialize, JsonSchema)]
struct Count {
    result: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

fn cycles(call: &Call, args: CoreArgs) -> Result<Count> {
    match trace::read_cycles(&core(call, args.core)?, &call.job)? {
        Cycles::Counted(result) => Ok(Count { result, note: None }),
        Cycles::Started(result) => Ok(Count { result, note: Some("The counter was off, and counts on from now.") }),
        Cycles::Off => Err(Error::new(ErrorCode::PermissionDenied, "the cycle counter is off, and may not be started")),
        Cycles::Missing => Err(Error::new(ErrorCode::Unsupported, "this core has no cycle counter")),
    }
}
