//! Workspaces, builds and launches from a project. That server has a current project, so this remembers the last loaded.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{self, Answer, Problem, enveloped, good};
use super::session::{self, Started};
use super::state;
use crate::mcp::aliases::shape::{NoArgs, given, log_end, unsupported, yes};
use crate::mcp::budget::Page;
use crate::mcp::reports::LogReport;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::launch::Launching;
use crate::ops::project;
use crate::project::build::{self, Request};
use crate::project::launch::LaunchConfiguration;
use crate::project::{Project, paths};
use base::{Error, ErrorCode, Result};

const LIST_BYTES: usize = 40_000;

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, Destructive, ReadOnly};
    vec![
        enveloped("project_load_workspace", ReadOnly, "Make an .eww or .ewp the current workspace.", load),
        enveloped("project_status", ReadOnly, "The workspace's projects and configurations.", status),
        enveloped("project_get_files", ReadOnly, "The sources of a configuration, or of the workspace.", files),
        enveloped("project_build", Changes, "Build a configuration, running its hooks.", |call, args: BuildArgs| {
            let (project, name) = args.chosen.open(call)?;
            build(call, &project, &name, &args)
        }),
        enveloped("project_get_launch_config", ReadOnly, "The launch entry in a project's settings.", launch_entry),
        enveloped(
            "project_configure_and_start_debug",
            Destructive,
            "Build, then start a session as the project's debugger settings say.",
            debug,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Chosen {
    /// Default: the current project
    project_path: Option<String>,
    /// Default: its current configuration
    config_name: Option<String>,
}

/// The projects of the workspace. The first is the current one.
fn members(call: &Call, workspace: &Path) -> Result<Vec<Project>> {
    let opened = project::open(workspace, &call.settings, &call.job)?;
    Ok(opened.expand(None, &call.settings.roots)?.into_iter().map(|(project, _)| project).collect())
}

fn loaded(call: &Call) -> Result<Vec<Project>> {
    let workspace = state(call).workspace.lock().clone();
    workspace.map_or(Ok(Vec::new()), |workspace| members(call, &workspace))
}

impl Chosen {
    /// The project, with its workspace's variables if it is in the one that is loaded, and the configuration's name.
    pub fn open(&self, call: &Call) -> Result<(Project, String)> {
        let path = given(self.project_path.clone()).map(|path| call.settings.roots.readable(path)).transpose()?;
        let is_meant = |project: &Project| path.as_ref().is_none_or(|path| paths::same(path, &project.path));
        let project = match (loaded(call)?.into_iter().find(is_meant), &path) {
            (Some(project), _) => Some(project),
            (None, Some(path)) => members(call, path)?.into_iter().next(),
            (None, None) => None,
        };
        let project = project.ok_or_else(|| {
            Error::new(ErrorCode::ProjectNotFound, "no project is loaded").hint("Call project_load_workspace.")
        })?;
        let name = project.configuration(self.config_name.as_deref())?.name.clone();
        Ok((project, name))
    }
}

#[derive(Serialize, JsonSchema)]
struct ProjectFile {
    filename: String,
}

impl ProjectFile {
    fn of(project: &Project) -> Self {
        Self { filename: project.path.display().to_string() }
    }
}

/// What a result is about.
#[derive(Serialize, JsonSchema)]
pub struct About {
    project: ProjectFile,
    configuration: String,
}

impl About {
    pub fn new(project: &Project, configuration: &str) -> Self {
        Self { project: ProjectFile::of(project), configuration: configuration.into() }
    }
}

#[derive(Deserialize, JsonSchema)]
struct LoadArgs {
    file_path: PathBuf,
    /// Changes nothing, since included files are not listed
    #[serde(default = "yes")]
    #[expect(dead_code, reason = "no tool here reads dependency data")]
    fetch_dependency_data: bool,
}

fn load(call: &Call, args: LoadArgs) -> Answer<Workspace> {
    let path = call.settings.roots.readable(&args.file_path)?;
    members(call, &path)?;
    *state(call).workspace.lock() = Some(path);
    status(call, NoArgs {})
}

#[derive(Serialize, JsonSchema)]
struct Configuration {
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct Member {
    project: ProjectFile,
    configurations: Vec<Configuration>,
    current_configuration: Option<Configuration>,
}

#[derive(Serialize, JsonSchema)]
struct Workspace {
    has_workspace: bool,
    current_project: Option<ProjectFile>,
    projects: Vec<Member>,
}

fn status(call: &Call, _: NoArgs) -> Answer<Workspace> {
    let named = |configuration: &crate::project::Configuration| Configuration { name: configuration.name.clone() };
    let describe = |project: &Project| Member {
        project: ProjectFile::of(project),
        configurations: project.configurations.iter().map(named).collect(),
        current_configuration: project.configuration(None).ok().map(named),
    };
    let (projects, has_workspace) = (loaded(call)?, state(call).workspace.lock().is_some());
    let current_project = projects.first().map(ProjectFile::of);
    good(Workspace { has_workspace, current_project, projects: projects.iter().map(describe).collect() })
}

#[derive(Deserialize, JsonSchema)]
struct FilesArgs {
    #[serde(flatten)]
    chosen: Chosen,
    /// Or WsFiles
    #[schemars(extend("default" = "ProjFiles"))]
    collection: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Files {
    #[serde(flatten)]
    about: About,
    collection: String,
    file_count: usize,
    /// As many as fit.
    files: Vec<String>,
}

fn files(call: &Call, args: FilesArgs) -> Answer<Files> {
    let collection = given(args.collection).unwrap_or("ProjFiles".into());
    let others = match &*collection {
        "ProjFiles" => Vec::new(),
        "WsFiles" => loaded(call)?,
        _ => {
            return Err(unsupported(
                format!("collection: {collection}"),
                "Included files are not known. Use ProjFiles.",
            ));
        }
    };
    let (project, name) = args.chosen.open(call)?;
    let mut sources = project.configuration(Some(&name))?.sources.clone();
    for other in others.iter().filter(|other| other.path != project.path) {
        sources.extend(other.configuration(Some(&name)).or_else(|_| other.configuration(None))?.sources.clone());
    }
    let files = Page::new(LIST_BYTES, 0).take(sources.iter().map(|source| source.display().to_string()));
    good(Files { about: About::new(&project, &name), collection, file_count: sources.len(), files })
}

#[derive(Deserialize, JsonSchema)]
struct BuildArgs {
    #[serde(flatten)]
    chosen: Chosen,
    #[schemars(extend("default" = 4))]
    num_parallel_builds: Option<std::num::NonZeroU8>,
    #[schemars(extend("default" = 200))]
    max_output_lines: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Built {
    #[serde(flatten)]
    about: About,
    succeeded: bool,
    output_lines_total: usize,
    output_tail: Vec<String>,
    problems: LogReport,
}

fn build(call: &Call, project: &Project, name: &str, args: &BuildArgs) -> Answer<Built> {
    let jobs = Some(args.num_parallel_builds.map_or(4, |count| count.get().into()));
    let request = Request { jobs, ..Request::incremental(Some(name)) };
    let outcome = build::build(project, &request, None, &call.settings, &call.job)?;
    let end = log_end(&outcome.log_path, args.max_output_lines.unwrap_or(200), LIST_BYTES)?;
    let built = Built {
        about: About::new(project, name),
        succeeded: outcome.failure.is_none(),
        output_lines_total: end.total,
        output_tail: end.lines,
        problems: LogReport::new(&outcome.log, 0),
    };
    let failed = |why| envelope::BUILD_FAILED.saying(format!("The build of {name} failed: {why}."));
    Ok((built, outcome.failure.map(failed)))
}

#[derive(Serialize, JsonSchema)]
struct Entry {
    #[serde(flatten)]
    about: About,
    launch_configuration: LaunchConfiguration,
}

fn launch_entry(call: &Call, chosen: Chosen) -> Answer<Entry> {
    let (project, name) = chosen.open(call)?;
    let launch_configuration = LaunchConfiguration::of(&project, Some(&name), &call.settings.roots)?;
    good(Entry { about: About::new(&project, &name), launch_configuration })
}

#[derive(Deserialize, JsonSchema)]
struct DebugArgs {
    #[serde(flatten)]
    build: BuildArgs,
    #[serde(default = "yes")]
    build_first: bool,
    /// False only configures it, for debugger_start_smp_session
    #[serde(default = "yes")]
    start_session: bool,
    /// Needed when flash would change
    #[serde(default)]
    confirm: bool,
}

#[derive(Serialize, JsonSchema)]
struct Debugged {
    #[serde(flatten)]
    about: About,
    build: Option<Built>,
    launch_configuration: Option<LaunchConfiguration>,
    #[serde(flatten)]
    started: Started,
}

fn debug(call: &Call, args: DebugArgs) -> Answer<Debugged> {
    let ((project, name), roots) = (args.build.chosen.open(call)?, &call.settings.roots);
    let built = args.build_first.then(|| build(call, &project, &name, &args.build)).transpose()?;
    let (build, failure): (_, Option<Option<Problem>>) = built.unzip();
    let mut debugged =
        Debugged { about: About::new(&project, &name), build, launch_configuration: None, started: Started::default() };
    if let Some(failure) = failure.flatten() {
        return Ok((debugged, Some(failure)));
    }
    let launch =
        debugged.launch_configuration.insert(LaunchConfiguration::of(&project, Some(&name), roots)?).launch(roots)?;
    let (started, problem) = match args.start_session {
        true => session::start(call, &Launching::new(launch, &call.settings)?, args.confirm, true)?,
        false => session::configure(call, launch, args.confirm).map(|()| (Started::only_configured(), None))?,
    };
    Ok((Debugged { started, ..debugged }, problem))
}
