//! Flashing and debugging through a probe, which that server does with pyOCD.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Success, default_timeout_seconds, project_path};
use crate::console::Filter;
use crate::firmware::Program;
use crate::limits;
use crate::mcp::aliases::shape::{given, log_end, within};
use crate::mcp::tools::board::BoardChoice;
use crate::mcp::tools::control::{CoreState, Moved, moving};
use crate::mcp::tools::flash::{self, Changed, EraseArgs, File, NEEDS_CONFIRM, ProgramArgs, Verified, VerifyArgs};
use crate::mcp::tools::memory;
use crate::mcp::tools::session::{self, ConnectArgs};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::control::Motion;
use crate::ops::vendor::Backend;
use crate::ops::{breakpoints, console, registers};
use crate::run_control::breakpoints::{Listed, Request};
use crate::session::{ConnectRequest, SessionHandle, StepMode};
use crate::settings::Toolset;
use base::{Address, Error, ErrorCode, Means, Result, text};

const ONLY_PROBE: &str = "default";
const OUTPUT_BYTES: usize = 4000;
const STEP_WAIT_MS: u64 = 5000;

pub fn tools() -> Vec<(Toolset, Tool)> {
    let motion = |name, description, op, motion: Motion, wait_ms| {
        Tool::new(name, Effect::Changes, description, move |call, OnProbe { probe_id }| {
            let moved = moving(call, &Some(connected(call, &probe_id)?.id().into()), wait_ms, motion.clone())?;
            Ok(Success::new(Done { probe_id, op, moved }))
        })
    };
    let tools = [
        Tool::new("flash_firmware", Effect::Destructive, "Flash and verify a project's image, or a file.", program),
        Tool::new("erase_flash", Effect::Destructive, "Erase all flash. Needs the server's --allow erase.", erase),
        Tool::new("verify_flash", Effect::ReadOnly, "Compare flash with a file.", verify),
        Tool::new("probe_connect", Effect::Changes, "Attach and halt, with the symbols of the last flash.", connect),
        Tool::new("probe_disconnect", Effect::Changes, "Free the probe, and leave the firmware running.", disconnect),
        motion("probe_halt", "Halt the core.", "halt", Motion::Halt, 0),
        motion("probe_resume", "Let the core run.", "resume", Motion::Resume, 0),
        motion("probe_step", "Step one instruction.", "step", Motion::Step(StepMode::Instruction), STEP_WAIT_MS),
        Tool::new("set_breakpoint", Effect::Changes, "Set a breakpoint at a symbol or an address.", set_breakpoint),
        motion("continue_target", "Let the core run, without waiting for a stop.", "resume", Motion::Resume, 0),
        Tool::new("probe_read_registers", Effect::ReadOnly, "Read the core's registers.", read_registers),
        Tool::new("probe_read_memory", Effect::ReadOnly, "Read bytes.", read_memory),
        Tool::new("read_rtt_log", Effect::ReadOnly, "The RTT text since the last read, waiting for some.", read_log),
    ];
    tools.map(|tool| (Toolset::Debug, tool)).into()
}

#[derive(Clone, Default)]
pub struct Firmware {
    project: Option<PathBuf>,
    target: Option<String>,
    image: Option<PathBuf>,
}

fn only_probe() -> String {
    ONLY_PROBE.into()
}

fn probe(id: Option<String>) -> Option<String> {
    given(id).filter(|id| id != ONLY_PROBE)
}

fn holder(call: &Call, probe_id: &str, chip: Option<String>) -> Result<Option<SessionHandle>> {
    let wanted = ConnectRequest { probe: probe(Some(probe_id.into())), device: chip, ..ConnectRequest::default() };
    Ok(call.debugger().session_for(&wanted)?.inspect(|handle| call.concerns(handle)))
}

fn connected(call: &Call, probe_id: &str) -> Result<SessionHandle> {
    holder(call, probe_id, None)?.ok_or_else(|| {
        Error::new(ErrorCode::NoSession, "that probe is not connected").hint_by(Means::Connect, "Connect it.")
    })
}

fn seconds(count: u64) -> Result<Option<Duration>> {
    limits::wait_from_ms(count.saturating_mul(1000)).map(Some)
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Flasher {
    #[default]
    Auto,
    Uv4,
    Pyocd,
}

#[derive(Deserialize, JsonSchema)]
struct FlashArgs {
    project: Option<String>,
    target: Option<String>,
    image: Option<String>,
    /// Only uv4 goes through µVision
    #[serde(default)]
    backend: Flasher,
    probe_id: Option<String>,
    #[serde(default)]
    confirm: bool,
    #[serde(default = "default_timeout_seconds")]
    timeout_seconds: u64,
}

/// `log` and `output` are one text, which that server names after the program that printed it.
#[derive(Serialize, JsonSchema)]
struct Report<T> {
    success: bool,
    backend: &'static str,
    returncode: Option<i32>,
    log: String,
    output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    ours: T,
}

impl<T> Report<T> {
    fn new(success: bool, said: &str, ours: T) -> Self {
        let (backend, returncode) = (env!("CARGO_PKG_NAME"), Some((!success).into()));
        let error = (!success).then(|| said.into());
        Self { success, backend, returncode, log: said.into(), output: said.into(), error, ours }
    }
}

fn program(call: &Call, args: FlashArgs) -> Result<Report<Changed>> {
    let project = given(args.project).map(|project| project_path(call, &project));
    let firmware = Firmware { project, target: given(args.target), image: given(args.image).map(Into::into) };
    let Firmware { project, target, image } = firmware.clone();
    let request = ProgramArgs {
        file: File { file: image, project, configuration: target, ..File::default() },
        confirm: args.confirm,
        run: None,
        backend: (args.backend == Flasher::Uv4).then_some(Backend::Uv4),
        board: BoardChoice::of(probe(args.probe_id), None),
    };
    let changed = within(call, seconds(args.timeout_seconds)?, || flash::program(call, request))?;
    if changed.ok {
        *call.toolbox.remembered.keil.flashed.lock() = firmware;
    }
    let Some(uv4) = &changed.vendor else {
        let said = if changed.ok { "Programming Done. Verify OK." } else { NEEDS_CONFIRM };
        return Ok(Report::new(changed.ok, said, changed));
    };
    let log = log_end(&uv4.log_file, usize::MAX, OUTPUT_BYTES)?.text();
    let (returncode, error) = (uv4.exit_code, uv4.reason.clone());
    Ok(Report { backend: "uv4", returncode, log, error, ..Report::new(changed.ok, "", changed) })
}

#[derive(Deserialize, JsonSchema)]
struct ChipEraseArgs {
    probe_id: Option<String>,
    /// Detected if left out
    chip: Option<String>,
    #[serde(default)]
    confirm: bool,
    #[serde(default = "default_timeout_seconds")]
    timeout_seconds: u64,
}

fn erase(call: &Call, args: ChipEraseArgs) -> Result<Report<Changed>> {
    let board = BoardChoice::of(probe(args.probe_id), given(args.chip));
    let request = EraseArgs { address: None, length: None, confirm: args.confirm, board };
    let changed = within(call, seconds(args.timeout_seconds)?, || flash::erase(call, request))?;
    Ok(Report::new(changed.ok, if changed.ok { "Flash is erased." } else { NEEDS_CONFIRM }, changed))
}

#[derive(Deserialize, JsonSchema)]
struct ImageArgs {
    image: PathBuf,
    probe_id: Option<String>,
    #[serde(default = "default_timeout_seconds")]
    timeout_seconds: u64,
}

fn verify(call: &Call, args: ImageArgs) -> Result<Report<Verified>> {
    let file = File { file: Some(args.image), ..File::default() };
    let request = VerifyArgs { file, board: BoardChoice::of(probe(args.probe_id), None) };
    let verified = within(call, seconds(args.timeout_seconds)?, || flash::verify(call, request))?;
    Ok(Report::new(verified.ok, if verified.ok { "Verify OK." } else { "Flash differs from the image." }, verified))
}

#[derive(Deserialize, JsonSchema)]
struct AttachArgs {
    #[serde(default = "only_probe")]
    probe_id: String,
    /// Detected if left out
    chip: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Attached {
    probe_id: String,
    target: String,
    #[serde(flatten)]
    core: CoreState,
}

fn connect(call: &Call, AttachArgs { probe_id, chip }: AttachArgs) -> Result<Success<Attached>> {
    let device = given(chip);
    if holder(call, &probe_id, device.clone())?.is_none() {
        let Firmware { project, target, image } = call.toolbox.remembered.keil.flashed.lock().clone();
        let has_symbols =
            |image: &PathBuf| call.settings.roots.readable(image).and_then(|it| Program::load(&it)).is_ok();
        let (elf_path, probe) = (image.filter(has_symbols), probe(Some(probe_id.clone())));
        let request = ConnectArgs { elf_path, project, configuration: target, probe, device, ..Default::default() };
        session::connect(call, request)?;
    }
    let handle = connected(call, &probe_id)?;
    Ok(Success::new(Attached { probe_id, target: handle.chip().name().into(), core: handle.report_status().into() }))
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct OnProbe {
    #[serde(default = "only_probe")]
    probe_id: String,
}

/// A probe that is not connected is as good as one that has been disconnected.
fn disconnect(call: &Call, args: OnProbe) -> Result<Success<OnProbe>> {
    if let Some(handle) = holder(call, &args.probe_id, None)? {
        call.debugger().disconnect_chip(&handle, crate::session::Leave::Running)?;
    }
    Ok(Success::new(args))
}

#[derive(Serialize, JsonSchema)]
struct Done {
    probe_id: String,
    op: &'static str,
    #[serde(flatten)]
    moved: Moved,
}

#[derive(Deserialize, JsonSchema)]
struct BreakpointArgs {
    #[serde(default)]
    address: u32,
    #[serde(default)]
    symbol: String,
    #[serde(default = "only_probe")]
    probe_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Breakpoint {
    address: Option<Address>,
    bp_handle: u32,
    #[serde(flatten)]
    ours: Listed,
}

fn set_breakpoint(call: &Call, args: BreakpointArgs) -> Result<Success<Breakpoint>> {
    let location = match (args.address, given(Some(args.symbol))) {
        (0, Some(symbol)) => symbol,
        (address @ 1.., None) => format!("*{address:#x}"),
        _ => return Err(Error::invalid_argument("give either `address` or `symbol`")),
    };
    let ours =
        breakpoints::set(&connected(call, &args.probe_id)?, Request { location, ..Request::default() }, &call.job)?;
    let address = ours.locations.first().map(|location| location.address);
    Ok(Success::new(Breakpoint { address, bp_handle: ours.breakpoint_number, ours }))
}

#[derive(Serialize, JsonSchema)]
struct Registers {
    registers: BTreeMap<String, Option<Address>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

fn read_registers(call: &Call, args: OnProbe) -> Result<Success<Registers>> {
    let numbered = (0..13).map(|number| format!("r{number}"));
    let names: Vec<String> = numbered.chain(["sp", "lr", "pc", "xpsr"].map(Into::into)).collect();
    let read = registers::read(&connected(call, &args.probe_id)?, names.clone(), &call.job)?;
    let registers = names.into_iter().zip(read.registers.iter().map(|register| register.value)).collect();
    Ok(Success::new(Registers { registers, notes: read.notes }))
}

#[derive(Deserialize, JsonSchema)]
struct MemoryArgs {
    address: u32,
    #[schemars(extend("default" = 64))]
    length: Option<usize>,
    #[serde(default = "only_probe")]
    probe_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Bytes {
    address: Address,
    length: usize,
    /// With a space between bytes.
    data_hex: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

fn read_memory(call: &Call, args: MemoryArgs) -> Result<Success<Bytes>> {
    let session_id = Some(connected(call, &args.probe_id)?.id().into());
    let request = memory::ReadArgs { session_id, address: args.address.to_string(), length: args.length };
    let memory::Memory { address, length, bytes_hex, note } = memory::read(call, request)?;
    let pairs: Vec<_> = bytes_hex.as_bytes().chunks(2).map(String::from_utf8_lossy).collect();
    Ok(Success::new(Bytes { address, length, data_hex: pairs.join(" "), note }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct LogArgs {
    probe_id: String,
    timeout_seconds: u64,
}

impl Default for LogArgs {
    fn default() -> Self {
        Self { probe_id: only_probe(), timeout_seconds: 3 }
    }
}

#[derive(Serialize, JsonSchema)]
struct Log {
    rtt_log: String,
    /// Why there may be no text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

fn read_log(call: &Call, args: LogArgs) -> Result<Success<Log>> {
    let (handle, patience) = (connected(call, &args.probe_id)?, seconds(args.timeout_seconds)?.unwrap_or_default());
    console::catch_up(&handle, &call.job)?;
    let (log, from) = handle.console().unread(Filter::Rtt);
    console::wait(&handle, (&log, from), Filter::Rtt, None, patience, &call.job)?;
    let page = log.tail(from, log.end(), Filter::Rtt, OUTPUT_BYTES)?;
    log.set_bookmark(Filter::Rtt, page.cursor);
    let is_silent = page.sources.is_empty();
    let notes = if is_silent { console::explain_silence(&handle, Filter::Rtt, &call.job) } else { page.warnings };
    Ok(Success::new(Log { rtt_log: text::for_terminal(&page.text), notes }))
}
