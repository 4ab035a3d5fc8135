//! The machine, its probes, and opening and ending sessions.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::control::CoreState;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::{control, describe, doctor, firmware};
use crate::probe::usb::{self, UsbProbe};
use crate::project::launch::Launch;
use crate::session::{ConnectRequest, Description, Leave, SessionHandle};
use crate::settings::Interface;
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "doctor",
            Effect::ReadOnly,
            "Check probes, compilers, vendor tools, roots and rights, and say how to fix problems.",
            run_doctor,
        ),
        Tool::new("list_probes", Effect::ReadOnly, "List the debug probes on USB.", list_probes),
        Tool::new(
            "debug_connect",
            Effect::Changes,
            "Open a session on a board or a dump, without flashing or resetting. It lasts until debug_disconnect.",
            connect,
        ),
        Tool::new("debug_disconnect", Effect::Changes, "End a session and leave the firmware running.", disconnect),
        Tool::new("debug_session_status", Effect::ReadOnly, "The state of one session, or of all.", status),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct NoArguments {}

#[derive(Deserialize, JsonSchema)]
pub struct SessionOnly {
    pub session_id: Option<String>,
}

pub fn run_doctor(call: &Call, _: NoArguments) -> Result<doctor::Report> {
    let in_use: Vec<String> =
        call.debugger().sessions().iter().filter_map(|session| session.probe_name().map(Into::into)).collect();
    Ok(doctor::examine(&call.settings, &in_use, &call.job))
}

#[derive(Serialize, JsonSchema)]
struct Probes {
    probes: Vec<UsbProbe>,
}

fn list_probes(_: &Call, _: NoArguments) -> Result<Probes> {
    Ok(Probes { probes: usb::list() })
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct ConnectArgs {
    /// Symbols: ELF, AXF or OUT
    pub elf_path: Option<PathBuf>,
    /// Such as a bootloader's
    #[serde(default)]
    pub extra_elf_paths: Vec<PathBuf>,
    /// Chip or board; detected if left out
    pub device: Option<String>,
    /// Serial number, VID:PID or sim
    pub probe: Option<String>,
    pub serial: Option<String>,
    pub interface: Option<Interface>,
    pub frequency_khz: Option<u32>,
    /// Default true
    pub halt_on_connect: Option<bool>,
    /// Hold NRST; restarts the firmware
    #[serde(default)]
    pub under_reset: bool,
    /// Of a dual-core chip; each has its own session
    pub core: Option<String>,
    pub ap_id: Option<u8>,
    pub svd: Option<PathBuf>,
    /// Open this dump, not a board
    pub dump: Option<PathBuf>,
    /// Gives elf_path and device
    pub project: Option<PathBuf>,
    /// VS Code's: path or text
    pub launch_json: Option<String>,
    /// Of the project or launch_json
    pub configuration: Option<String>,
}

/// `serial` is another name for `probe`.
pub fn probe_of(probe: Option<String>, serial: Option<String>) -> Result<Option<String>> {
    match (probe, serial) {
        (Some(probe), Some(serial)) if probe != serial => {
            Err(Error::invalid_argument("`probe` and `serial` name different probes"))
        }
        (probe, serial) => Ok(probe.or(serial)),
    }
}

#[derive(Serialize, JsonSchema)]
pub struct SessionState {
    pub session_id: String,
    device: String,
    /// Of a dual-core chip.
    #[serde(rename = "core", skip_serializing_if = "Option::is_none")]
    core_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe: Option<String>,
    simulated: bool,
    #[serde(flatten)]
    core: CoreState,
    #[serde(flatten)]
    description: Description,
    /// Peripherals that the firmware has used and the simulated board lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_simulated: Vec<String>,
}

pub fn state_of(call: &Call, handle: &SessionHandle) -> Result<SessionState> {
    Ok(SessionState {
        core_name: handle.chip().distinct_core_name(),
        session_id: handle.id().into(),
        device: handle.chip().name().into(),
        probe: handle.probe_name().map(Into::into),
        simulated: handle.is_simulated(),
        description: describe::session(handle, &call.job)?,
        core: handle.report_status().into(),
        not_simulated: crate::ops::verdict::not_simulated(handle),
    })
}

fn request_of(call: &Call, args: ConnectArgs) -> Result<(ConnectRequest, Option<Launch>)> {
    let request = ConnectRequest {
        elf: args.elf_path,
        extra_elfs: args.extra_elf_paths,
        device: args.device,
        probe: probe_of(args.probe, args.serial)?,
        interface: args.interface,
        frequency_khz: args.frequency_khz,
        halt: args.halt_on_connect.unwrap_or(call.settings.policy.may_halt()),
        under_reset: args.under_reset,
        core: args.core,
        access_port: args.ap_id.filter(|port| *port != 0),
        svd: args.svd,
        dump: args.dump,
        ..ConnectRequest::default()
    };
    let (settings, name) = (&call.settings, args.configuration.as_deref());
    let launch = args.launch_json.map(|source| Launch::read(&source, name, &settings.roots)).transpose()?;
    Ok((firmware::to_connect(request, launch.as_ref(), args.project.as_deref(), name, settings)?, launch))
}

pub fn connect(call: &Call, args: ConnectArgs) -> Result<SessionState> {
    let (request, launch) = request_of(call, args)?;
    let may_reset = request.halt && request.dump.is_none();
    let handle = call.debugger().connect(request, &call.job)?;
    call.concerns(&handle);
    let mut notes = Vec::from_iter(launch.as_ref().and_then(Launch::note));
    if launch.as_ref().is_some_and(|launch| launch.opens_all_cores) {
        notes.push("The entry is for several cores. Open the other with `core`.".into());
    }
    if let Some(place) = launch.and_then(|launch| launch.stop_at)
        && !(may_reset && firmware::restart_to(&handle, place.clone(), &call.job)?)
    {
        let need =
            if may_reset { "an ELF file that the board already holds" } else { "a live core that may be halted" };
        notes.push(format!("The board was not run to {place}: that needs {need}."));
    }
    let mut state = state_of(call, &handle)?;
    state.description.notes.extend(notes);
    Ok(state)
}

#[derive(Deserialize, JsonSchema)]
pub struct DisconnectArgs {
    pub session_id: Option<String>,
    #[serde(default)]
    pub leave_halted: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Disconnected {
    session_id: String,
    disconnected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub fn disconnect(call: &Call, args: DisconnectArgs) -> Result<Disconnected> {
    let handle = call.session(&args.session_id)?;
    if args.leave_halted {
        call.settings.policy.check_halt("leaving the core halted")?;
    }
    let closed = call.debugger().disconnect(&handle, if args.leave_halted { Leave::Halted } else { Leave::Running });
    let note = closed
        .err()
        .map(|error| format!("The probe is free, but the chip may still be halted or have breakpoints: {error}."));
    Ok(Disconnected { session_id: handle.id().into(), disconnected: true, note })
}

/// The session that was asked for, or the only one, is also at the top.
#[derive(Serialize, JsonSchema)]
pub struct Sessions {
    #[serde(flatten)]
    pub only: Option<SessionState>,
    pub sessions: Vec<Summary>,
}

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    pub session_id: String,
    device: String,
    /// On a chip that has two.
    #[serde(skip_serializing_if = "Option::is_none")]
    core: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe: Option<String>,
    simulated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<crate::session::State>,
}

pub fn status(call: &Call, args: SessionOnly) -> Result<Sessions> {
    let all = call.debugger().sessions();
    let chosen = if args.session_id.is_some() || all.len() == 1 { vec![call.session(&args.session_id)?] } else { all };
    for handle in chosen.iter().filter(|handle| handle.status().lost.is_none()) {
        // This brings the state up to date. A link that turns out to be lost is part of the answer.
        let _ = control::refresh(handle, &call.job);
    }
    let summary = |handle: &SessionHandle| Summary {
        session_id: handle.id().into(),
        device: handle.chip().name().into(),
        core: handle.chip().distinct_core_name(),
        probe: handle.probe_name().map(Into::into),
        simulated: handle.is_simulated(),
        state: CoreState::from(handle.status()).state,
    };
    let only = if let [only] = chosen.as_slice() { Some(state_of(call, only)?) } else { None };
    Ok(Sessions { only, sessions: chosen.iter().map(summary).collect() })
}
