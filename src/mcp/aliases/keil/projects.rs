//! The machine, its projects, and µVision's own debugger.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Success, default_timeout_seconds, project_path};
use crate::limits;
use crate::mcp::aliases::shape::{NoArgs, given, log_end, unsupported, yes};
use crate::mcp::budget::Page;
use crate::mcp::tools::flash::{NEEDS_CONFIRM, ShownPlan};
use crate::mcp::tools::{session, vendor};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::doctor::Problem;
use crate::ops::project;
use crate::ops::vendor::{Backend, Reading, Request, Script, Task};
use crate::project::read::keil::{self, Target};
use crate::project::toolchain::{self, Tool as Program};
use crate::project::{Kind, Project, paths};
use crate::settings::Toolset;
use base::{Error, ErrorCode, Result};

const OUTPUT_BYTES: usize = 4000;
const LIST_BYTES: usize = 24_000;
const LISTED_SOURCES: usize = 500;

pub fn tools() -> Vec<(Toolset, Tool)> {
    vec![
        (Toolset::Debug, Tool::new("keil_doctor", Effect::ReadOnly, "Check µVision and the probes.", doctor)),
        (Toolset::Debug, Tool::new("keil_version", Effect::ReadOnly, "This server's name and version.", version)),
        (Toolset::Project, Tool::new("discover_keil_projects", Effect::ReadOnly, "Find Keil projects.", discover)),
        (
            Toolset::Project,
            Tool::new(
                "configure_keil_project",
                Effect::ReadOnly,
                "A project's targets, device, pack, groups and sources. Changes nothing.",
                describe,
            ),
        ),
        (
            Toolset::Vendor,
            Tool::new(
                "uv4_debug_session",
                Effect::Destructive,
                "Run a project in µVision's debugger to a breakpoint, and read variables. May program the flash.",
                debug,
            ),
        ),
        (Toolset::Vendor, Tool::new("uv4_debug_dde", Effect::ReadOnly, "The output of a uv4_debug_session.", output)),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Probe {
    name: String,
    unique_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Checks {
    uv4_exists: bool,
    uv4_path: Option<String>,
    pyocd_installed: bool,
    mcp_installed: bool,
    config_path: String,
    default_project_dir: String,
    probes: Vec<Probe>,
    probe_count: usize,
    status: &'static str,
    problems: Vec<Problem>,
}

fn shown(path: &Option<PathBuf>, otherwise: &str) -> String {
    path.as_ref().map_or(otherwise.into(), |path| path.display().to_string())
}

fn doctor(call: &Call, _: NoArgs) -> Result<Success<Checks>> {
    let (mut report, keil) = (session::run_doctor(call, session::NoArguments {})?, &call.settings.keil);
    let uv4 = toolchain::require(Program::Uv4, &call.settings);
    let gone = keil.project_folder.as_ref().filter(|folder| !folder.is_dir()).map(|folder| {
        Error::new(ErrorCode::FileNotFound, format!("there is no folder {}", folder.display()))
            .hint("Correct KEIL_PROJECT_DIR.")
    });
    for error in uv4.clone().err().into_iter().chain(gone) {
        report.problems.retain(|known| known.message != error.message);
        report.problems.push(error.into());
    }
    let plugged_in = report.probes.into_iter().map(|probe| Probe { name: probe.name, unique_id: probe.probe });
    let named = report.configured_probes.into_iter().map(|name| Probe { name: name.clone(), unique_id: name });
    let mut probes: Vec<Probe> = plugged_in.collect();
    let named = Vec::from_iter(named.filter(|named| probes.iter().all(|own| own.unique_id != named.unique_id)));
    probes.extend(named);
    Ok(Success::new(Checks {
        uv4_exists: uv4.is_ok(),
        status: if uv4.is_ok() { "OK" } else { "WARN" },
        uv4_path: uv4.ok().map(|path| path.display().to_string()),
        pyocd_installed: false,
        mcp_installed: true,
        config_path: shown(&keil.config_file, "(defaults)"),
        default_project_dir: shown(&keil.project_folder, "(not set)"),
        probe_count: probes.len(),
        probes,
        problems: report.problems,
    }))
}

#[derive(Serialize, JsonSchema)]
struct Version {
    name: &'static str,
    version: &'static str,
    tool_count: usize,
    config: String,
}

fn version(call: &Call, _: NoArgs) -> Result<Success<Version>> {
    Ok(Success::new(Version {
        name: env!("CARGO_PKG_NAME"),
        version: env!("CARGO_PKG_VERSION"),
        tool_count: super::tools().len(),
        config: shown(&call.settings.keil.config_file, "(defaults)"),
    }))
}

#[derive(Deserialize, JsonSchema)]
struct DiscoverArgs {
    /// Default: KEIL_PROJECT_DIR
    directory: Option<String>,
    #[serde(default = "yes")]
    recursive: bool,
}

#[derive(Serialize, JsonSchema)]
struct Discovered {
    directory: String,
    project_count: usize,
    /// As many as fit, nearest first.
    projects: Vec<String>,
}

fn discover(call: &Call, args: DiscoverArgs) -> Result<Success<Discovered>> {
    let folder = given(args.directory).map(PathBuf::from).or(call.settings.keil.project_folder.clone());
    let folder = folder.unwrap_or(".".into());
    let mut found = project::list(&folder, args.recursive, &call.settings, &call.job)?;
    found.retain(|(_, kind)| *kind == Kind::Keil);
    let projects = Page::new(LIST_BYTES, 0).take(found.iter().map(|(path, _)| call.settings.roots.display(path)));
    Ok(Success::new(Discovered { directory: folder.display().to_string(), project_count: found.len(), projects }))
}

#[derive(Deserialize, JsonSchema)]
struct ProjectArgs {
    project: String,
    target: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Described {
    path: String,
    name: String,
    targets: Vec<String>,
    device: Option<String>,
    #[serde(flatten)]
    target: Target,
    source_files: Vec<String>,
    source_file_count: usize,
}

fn open(call: &Call, written: &str) -> Result<Project> {
    let project = Project::open(&project_path(call, written), &call.settings.roots)?;
    if project.kind != Kind::Keil {
        return Err(Error::invalid_argument(format!("{written} is not a Keil project")));
    }
    Ok(project)
}

fn describe(call: &Call, args: ProjectArgs) -> Result<Success<Described>> {
    let (project, roots) = (open(call, &args.project)?, &call.settings.roots);
    let chosen = project.configuration(args.target.as_deref())?;
    let names = chosen.sources.iter().take(LISTED_SOURCES).map(|source| paths::file_name(source));
    Ok(Success::new(Described {
        path: roots.display(&project.path),
        name: project.name.clone(),
        targets: project.configurations.iter().map(|target| target.name.clone()).collect(),
        device: chosen.device.clone(),
        target: keil::target(&project.path, &chosen.name, roots)?,
        source_files: Page::new(LIST_BYTES, 0).take(names),
        source_file_count: chosen.sources.len(),
    }))
}

#[derive(Deserialize, JsonSchema)]
struct DebugArgs {
    project: String,
    target: Option<String>,
    /// A script to run in place of the project's own
    ini_path: Option<String>,
    #[serde(default = "yes")]
    reset: bool,
    /// Function or file.c:line. With ini_path there is no default
    #[schemars(extend("default" = "main"))]
    breakpoint: Option<String>,
    #[serde(default)]
    steps: usize,
    #[serde(default)]
    dump_vars: Vec<String>,
    #[serde(default = "default_timeout_seconds")]
    timeout_seconds: u64,
    #[serde(default)]
    confirm: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct Debugged {
    success: bool,
    ok: bool,
    session_id: Option<String>,
    returncode: Option<i32>,
    output: String,
    /// On µVision's simulator.
    simulated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<Reading>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<ShownPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

fn debug(call: &Call, args: DebugArgs) -> Result<Debugged> {
    if !args.reset {
        return Err(unsupported("reset: false", "µVision always starts from a reset. probe_connect does not."));
    }
    let init = given(args.ini_path);
    let stop = given(args.breakpoint.or(init.is_none().then(|| "main".into())));
    let script = Script::new(stop.as_deref(), args.steps, &args.dump_vars)?.after(init.as_ref().map(Path::new));
    let request = Request {
        backend: Backend::Uv4,
        project: Some(Project::open(&project_path(call, &args.project), &call.settings.roots)?),
        configuration: given(args.target),
        file: None,
        address: None,
        device: None,
        probe: None,
        timeout: limits::wait_from_ms(args.timeout_seconds.saturating_mul(1000))?,
    };
    let (plan, outcome) = vendor::run(call, request, Task::Debug(script), args.confirm)?;
    let simulated = plan.is_none();
    let Some(outcome) = outcome else {
        return Ok(Debugged { plan, simulated, error: Some(NEEDS_CONFIRM.into()), ..Debugged::default() });
    };
    let output = log_end(&outcome.log_path, usize::MAX, OUTPUT_BYTES)?.text();
    let number = call.toolbox.remembered.keil.debug_outputs.lock().add(output.clone());
    Ok(Debugged {
        success: outcome.failure.is_none(),
        ok: outcome.failure.is_none(),
        session_id: Some(format!("dbg{number:04}")),
        returncode: outcome.exit_code,
        output,
        simulated,
        values: outcome.readings,
        plan: None,
        error: outcome.failure,
    })
}

#[derive(Deserialize, JsonSchema)]
struct OutputArgs {
    session_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    session_id: String,
    output: String,
}

fn output(call: &Call, OutputArgs { session_id }: OutputArgs) -> Result<Success<Output>> {
    let number = session_id.trim_start_matches("dbg").parse().unwrap_or(0);
    let output = call.toolbox.remembered.keil.debug_outputs.lock().get(Some(number)).map(|(_, text)| text.clone());
    let output =
        output.ok_or_else(|| Error::new(ErrorCode::JobNotFound, format!("there is no session `{session_id}`")))?;
    Ok(Success::new(Output { session_id, output }))
}
