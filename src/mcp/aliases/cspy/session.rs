//! Configuring, starting and ending a session, and what it has loaded.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{self, Answer, Bare, Kind, Okay, Problem, bare, enveloped, good};
use super::running::core_state;
use super::{cores, main_session, of_session, state};
use crate::firmware::Program;
use crate::firmware::image::{Image, bytes_in};
use crate::flash::{Flashed, Start};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::tools::control::CoreState;
use crate::mcp::tools::flash::{self, NEEDS_CONFIRM, ShownPlan};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::control::{self, Motion};
use crate::ops::hardware::Fitting;
use crate::ops::launch::{self, Launching};
use crate::ops::{self, describe};
use crate::project::launch::Launch;
use crate::project::{Defaults, paths};
use crate::session::{ConnectRequest, Leave, SessionHandle};
use base::{Address, Error, ErrorCode, Result};

const VERSION: &str = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"));

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, Destructive, ReadOnly};
    vec![
        enveloped(
            "debugger_configure_and_start_session",
            Destructive,
            "Start a session from a launch.json entry: download, reset, and run to stopOnSymbol. Ends the one before.",
            |call, args: LaunchArgs| {
                let launch = Launch::read(&args.launch_json, None, &call.settings.roots)?;
                start(call, &Launching::new(launch, &call.settings)?, args.confirm, true)
            },
        ),
        enveloped(
            "debugger_configure_session",
            Changes,
            "Check a launch.json entry, and keep it for debugger_start_smp_session.",
            |call, args: LaunchArgs| {
                configure(call, Launch::read(&args.launch_json, None, &call.settings.roots)?, args.confirm)?;
                good(Okay { ok: true })
            },
        ),
        enveloped(
            "debugger_start_smp_session",
            Destructive,
            "Start the configured session, on one core or several: download, and halt at the reset vector.",
            start_configured,
        ),
        enveloped("debugger_stop_session", Changes, "End the session.", stop),
        enveloped("debugger_strict_cleanup", Changes, "End every session, after a reset if asked.", clean_up),
        enveloped("debugger_session_status", ReadOnly, "Whether a session is started, and each core's state.", status),
        enveloped("debugger_capabilities", ReadOnly, "What this server and its session can do.", capabilities),
        enveloped("debugger_error_taxonomy", ReadOnly, "Every error code.", taxonomy),
        Tool::new("debugger_get_version", ReadOnly, "The debugger's version.", |_, _: NoArgs| bare(VERSION)),
        Tool::new("debugger_is_online", ReadOnly, "Whether a session reaches its chip.", |call, _: NoArgs| {
            bare(is_online(call))
        }),
        Tool::new("debugger_get_number_of_cores", ReadOnly, "How many cores the session has.", |call, _: NoArgs| {
            bare(main_session(call)?.all_cores().len())
        }),
        Tool::new("debugger_get_modules", ReadOnly, "The images whose symbols are loaded.", modules),
        Tool::new(
            "debugger_load_module",
            Destructive,
            "Load a further image's symbols. One that flash lacks is downloaded, which resets the chip.",
            load_module,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct LaunchArgs {
    /// One entry of a C-SPY launch.json, or the whole file's text or path
    launch_json: String,
    /// Needed when flash would change
    #[serde(default)]
    confirm: bool,
}

#[derive(Clone)]
pub struct Configured {
    launching: Launching,
    is_confirmed: bool,
}

pub fn configure(call: &Call, launch: Launch, is_confirmed: bool) -> Result<()> {
    let launching = Launching::new(launch, &call.settings)?;
    *state(call).configured.lock() = Some(Configured { launching, is_confirmed });
    Ok(())
}

#[derive(Default, Serialize, JsonSchema)]
struct Handoff {
    had_active_session: bool,
    stop_ok: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Started {
    ok: bool,
    configured: bool,
    started: bool,
    handoff: Handoff,
    #[serde(rename = "stopOnSymbol")]
    stop_on_symbol: Option<String>,
    #[serde(rename = "ranToSymbol")]
    ran_to_symbol: bool,
    #[serde(rename = "stopOnSymbolError", skip_serializing_if = "Option::is_none")]
    stop_on_symbol_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<ShownPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    download: Option<Flashed>,
    #[serde(flatten)]
    core: Option<CoreState>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl Started {
    pub fn only_configured() -> Self {
        Self { ok: true, configured: true, ..Self::default() }
    }
}

/// Until the launch is sure to go ahead, the board and any open session are left as they are.
pub fn start(call: &Call, launching: &Launching, confirm: bool, runs_to_symbol: bool) -> Answer<Started> {
    let (debugger, Launching { launch, request, .. }) = (call.debugger(), launching);
    let mut started = Started { notes: Vec::from_iter(launch.note()), ..Started::default() };
    if let Some((chip, plan)) = launching.plan(debugger, &call.settings, &call.job)? {
        if !confirm {
            started.plan = Some(ShownPlan::of(&chip, request.probe.clone(), &plan));
            return Ok((started, Some(envelope::UNCONFIRMED.saying(NEEDS_CONFIRM))));
        } else if launch.erases_first {
            call.approve(&format!("The entry erases all flash of the {} first. Go ahead?", chip.name()))?;
        }
    }
    let (earlier, wanted) = (state(call).session.lock().id.clone(), request.probe.clone());
    let earlier = debugger.sessions().into_iter().find(|open| open.id() == earlier);
    let holder = debugger.session_for(&ConnectRequest { probe: wanted, ..ConnectRequest::default() })?;
    let holder = holder.filter(|holder| earlier.iter().flat_map(|it| it.all_cores()).all(|it| it.id() != holder.id()));
    let ended =
        Vec::from_iter(earlier.iter().chain(&holder).map(|open| debugger.disconnect_chip(open, Leave::Running)));
    started.handoff = Handoff { had_active_session: !ended.is_empty(), stop_ok: ended.iter().all(Result::is_ok) };

    let handle = debugger.connect(request.clone(), &call.job)?;
    call.concerns(&handle);
    started.download = launching.load(debugger, &handle, &call.settings, &call.job).inspect_err(|_| {
        // A session that did not start must not look as if it had.
        let _ = debugger.disconnect_chip(&handle, Leave::Running);
    })?;
    of_session(call, &handle).leaves_halted = launch.leaves_halted;
    state(call).configured.lock().take();
    if runs_to_symbol && launch.stop_at.is_some() {
        let ran = launching.run_to_symbol(&handle, &call.job);
        call.job.check()?;
        (started.stop_on_symbol, started.ran_to_symbol) = (launch.stop_at.clone(), ran.is_ok());
        started.stop_on_symbol_error = ran.err().map(|error| error.message);
    }
    let (device, core) = (Some(handle.chip().name().into()), Some(handle.report_status().into()));
    good(Started { ok: true, configured: true, started: true, device, core, ..started })
}

#[derive(Deserialize, JsonSchema)]
struct ConfirmArgs {
    /// Needed when flash would change
    #[serde(default)]
    confirm: bool,
}

fn start_configured(call: &Call, args: ConfirmArgs) -> Answer<Started> {
    let configured = state(call).configured.lock().clone();
    let Some(Configured { launching, is_confirmed }) = configured else {
        return Err(Error::new(ErrorCode::NoSession, "no entry is configured and waiting to be started")
            .hint("Call debugger_configure_session first."));
    };
    // A build may have replaced the image since.
    start(call, &Launching::new(launching.launch, &call.settings)?, args.confirm || is_confirmed, false)
}

#[derive(Serialize, JsonSchema)]
struct Stopped {
    ok: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    already_stopped: bool,
}

fn stop(call: &Call, _: NoArgs) -> Answer<Stopped> {
    state(call).configured.lock().take();
    if call.debugger().sessions().is_empty() {
        return good(Stopped { ok: true, already_stopped: true });
    }
    let main = main_session(call)?;
    let leaves_halted = of_session(call, &main).leaves_halted && call.settings.policy.may_halt();
    call.debugger().disconnect_chip(&main, if leaves_halted { Leave::Halted } else { Leave::Running })?;
    good(Stopped { ok: true, already_stopped: false })
}

#[derive(Serialize, JsonSchema)]
struct Lifecycle {
    configured: bool,
    started: bool,
}

fn lifecycle(call: &Call) -> Lifecycle {
    let started = !call.debugger().sessions().is_empty();
    Lifecycle { configured: started || state(call).configured.lock().is_some(), started }
}

fn is_online(call: &Call) -> bool {
    main_session(call).is_ok_and(|main| main.status().lost.is_none())
}

#[derive(Deserialize, JsonSchema)]
struct CleanUpArgs {
    #[serde(default)]
    reset_target: bool,
}

#[derive(Serialize, JsonSchema)]
struct CleanedUp {
    ok: bool,
    errors: Vec<Problem>,
    before: Lifecycle,
    after: Lifecycle,
    managed_server_shutdown: bool,
}

fn clean_up(call: &Call, args: CleanUpArgs) -> Answer<CleanedUp> {
    if args.reset_target {
        call.settings.policy.check_halt("a reset")?;
    }
    let (before, mut errors) = (lifecycle(call), Vec::new());
    state(call).configured.lock().take();
    while let Some(handle) = call.debugger().sessions().first() {
        let reset = args.reset_target.then(|| control::start(handle, Motion::Reset { halt: false }, &call.job));
        let steps = reset.into_iter().chain([call.debugger().disconnect_chip(handle, Leave::Running)]);
        errors.extend(steps.filter_map(Result::err).map(|error| envelope::STEP_FAILED.saying(error.message)));
    }
    let problem = (!errors.is_empty()).then(|| envelope::UNCLEAN.saying("Some steps failed: see data.errors."));
    let after = lifecycle(call);
    Ok((CleanedUp { ok: errors.is_empty(), errors, before, after, managed_server_shutdown: false }, problem))
}

#[derive(Serialize, JsonSchema)]
struct Status {
    #[serde(flatten)]
    lifecycle: Lifecycle,
    backend_mode: &'static str,
    backend_online: bool,
    core_count: usize,
    core_states: Vec<u32>,
    #[serde(flatten)]
    core: Option<CoreState>,
}

fn status(call: &Call, _: NoArgs) -> Answer<Status> {
    let main = (!call.debugger().sessions().is_empty()).then(|| main_session(call)).transpose()?;
    let core_states = Vec::from_iter(main.iter().flat_map(cores).map(|core| core_state(call, &core)));
    good(Status {
        lifecycle: lifecycle(call),
        backend_mode: env!("CARGO_PKG_NAME"),
        backend_online: is_online(call),
        core_count: core_states.len(),
        core_states,
        core: main.map(|main| main.report_status().into()),
    })
}

#[derive(Serialize, JsonSchema)]
struct Service {
    name: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Capabilities {
    backend_mode: &'static str,
    session: Lifecycle,
    backend_online: bool,
    core_count: usize,
    /// The list windows of the session.
    services: Vec<Service>,
    /// None, since there are no raw calls.
    debugger_methods: Vec<String>,
    errors: Vec<ops::doctor::Problem>,
}

fn capabilities(call: &Call, _: NoArgs) -> Answer<Capabilities> {
    let (main, tools) = (main_session(call).ok(), crate::mcp::tools::session::NoArguments {});
    good(Capabilities {
        backend_mode: env!("CARGO_PKG_NAME"),
        session: lifecycle(call),
        backend_online: is_online(call),
        core_count: main.as_ref().map_or(0, |main| main.all_cores().len()),
        services: main.iter().flat_map(super::windows::of).map(|window| Service { name: window.name }).collect(),
        debugger_methods: Vec::new(),
        errors: crate::mcp::tools::session::run_doctor(call, tools)?.problems,
    })
}

#[derive(Serialize, JsonSchema)]
struct ToolErrorCode {
    code: ErrorCode,
    retryable: bool,
}

#[derive(Serialize, JsonSchema)]
struct Taxonomy {
    /// Those in an envelope.
    codes: Vec<Kind>,
    /// Those of a call that could not run.
    tool_error_codes: Vec<ToolErrorCode>,
}

fn taxonomy(_: &Call, _: NoArgs) -> Answer<Taxonomy> {
    let ours = ErrorCode::ALL.iter().map(|&code| ToolErrorCode { code, retryable: code.retryable() });
    good(Taxonomy { codes: envelope::KINDS.into(), tool_error_codes: ours.collect() })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Module {
    name: String,
    file: String,
    timestamp: u64,
    base_address: Option<Address>,
    to_address: Option<Address>,
    symbols_are_loaded: bool,
    size: usize,
}

fn modules(call: &Call, _: NoArgs) -> Result<Bare<Vec<Module>>> {
    let describe = |program: &std::sync::Arc<Program>| {
        let segments = Image::of_program(program).map(|image| image.segments).unwrap_or_default();
        let saved = program.path().metadata().and_then(|file| file.modified()).ok();
        Module {
            name: paths::file_name(program.path()),
            file: program.path().display().to_string(),
            timestamp: saved.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |age| age.as_secs()),
            base_address: segments.first().map(|first| Address(first.address)),
            to_address: segments.last().map(|last| Address((last.range().end() - 1) as u32)),
            symbols_are_loaded: program.has_debug_info(),
            size: bytes_in(&segments),
        }
    };
    let mut modules: Vec<Module> = Vec::new();
    for core in cores(&main_session(call)?) {
        let own = Vec::from_iter(describe::programs(&core, &call.job)?.iter().map(describe));
        modules.retain(|known| own.iter().all(|module| module.file != known.file));
        modules.extend(own);
    }
    bare(modules)
}

#[derive(Deserialize, JsonSchema)]
struct ModuleArgs {
    filename: PathBuf,
    /// Needed when flash would change
    #[serde(default)]
    confirm: bool,
}

#[derive(Serialize, JsonSchema)]
struct Loaded {
    ok: bool,
    filename: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    download: Option<Flashed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<ShownPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

fn load_module(call: &Call, ModuleArgs { filename, confirm }: ModuleArgs) -> Result<Loaded> {
    let (handle, settings, defaults): (SessionHandle, _, _) =
        (main_session(call)?, &call.settings, Defaults::default());
    let image = Image::of_program(&Program::load(&settings.roots.readable(&filename)?)?)?;
    let mut loaded = Loaded { ok: true, filename, download: None, plan: None, next: None };
    if !ops::flash::verify(&handle, image.clone(), &call.job)?.is_equal() {
        let image = Fitting::new(image, None, &defaults, settings)?.admit(&handle, false)?;
        let plan = flash::plan(call, &handle, &image)?;
        if !confirm {
            return Ok(Loaded { ok: false, plan: Some(plan), next: Some(NEEDS_CONFIRM), ..loaded });
        }
        settings.policy.check_halt("flashing")?;
        // Flashing takes the image's symbols in place of the application's, unless they are there beside them.
        launch::add_symbols(&handle, &loaded.filename, settings, &call.job)?;
        loaded.download = Some(ops::run::flash(&handle, image, Start::Halt, &call.job)?.0);
        return Ok(loaded);
    }
    launch::add_symbols(&handle, &loaded.filename, settings, &call.job).map(|()| loaded)
}
