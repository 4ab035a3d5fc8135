//! The `project` toolset: list, inspect, build, edit, and explain a log.

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::host::{Error, Result, Roots, files, limits};
use crate::mcp::{Call, Effect, Tool};
use crate::project::build::{self, Action, Request};
use crate::project::edit::{self, Change, Edit};
use crate::project::log::{self, Explanation, Log, Region, Size};
use crate::project::{Hook, Kind, Opened, Project, discover, paths};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "project_list",
            Effect::ReadOnly,
            "Find CMake, Make, Cargo, STM32CubeIDE, Keil and IAR projects.",
            list,
        ),
        Tool::new(
            "project_inspect",
            Effect::ReadOnly,
            "A project's configurations, device, sources, defines, include paths, output and build hooks. Runs nothing.",
            inspect,
        ),
        Tool::new(
            "project_build",
            Effect::Changes,
            "Build a project, running its hooks. Gives errors with source lines and fixes, sizes and the image.",
            build,
        ),
        Tool::new(
            "project_edit",
            Effect::Destructive,
            "Edit a Keil, IAR or STM32CubeIDE project. Gives a diff and sha256; repeat with expected_sha256 to save.",
            edit,
        ),
        Tool::new("build_explain", Effect::ReadOnly, "Parse a build log, or explain an error code.", explain),
    ]
}

/// What the lists of one result may take together.
const LIST_BYTES: usize = 5500;

/// Hands out the items of one or more lists from an offset on, while they fit in a result.
struct Page {
    offset: usize,
    seen: usize,
    room: usize,
    next: Option<usize>,
}

impl Page {
    fn from(offset: usize) -> Self {
        Self { offset, seen: 0, room: LIST_BYTES, next: None }
    }

    fn take<T: Serialize>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut taken = Vec::new();
        for item in items {
            if self.seen >= self.offset && self.next.is_none() {
                let size = serde_json::to_string(&item).map_or(0, |json| json.len() + 1);
                if size > self.room && self.seen > self.offset {
                    self.next = Some(self.seen);
                } else {
                    self.room = self.room.saturating_sub(size);
                    taken.push(item);
                }
            }
            self.seen += 1;
        }
        taken
    }
}

fn here(path: &Option<String>) -> &Path {
    Path::new(path.as_deref().unwrap_or("."))
}

#[derive(Deserialize, JsonSchema)]
struct ListArgs {
    directory: Option<String>,
    /// Default true.
    recursive: Option<bool>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    projects: Vec<Found>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    path: String,
    kind: Kind,
}

fn list(call: &Call, args: ListArgs) -> Result<Listed> {
    let roots = &call.settings.roots;
    let folder = roots.readable(here(&args.directory))?;
    if !folder.is_dir() {
        return Err(Error::invalid_argument(format!("{} is not a folder", folder.display())));
    }
    let found = discover::list(&folder, args.recursive.unwrap_or(true), &call.job)?;
    let mut page = Page::from(args.offset.unwrap_or(0));
    let projects = page.take(
        found.iter().filter_map(|path| Some(Found { path: roots.display(path), kind: discover::kind_of(path)? })),
    );
    Ok(Listed { projects, next_offset: page.next })
}

#[derive(Deserialize, JsonSchema)]
struct InspectArgs {
    /// File or folder.
    project: Option<String>,
    configuration: Option<String>,
    /// List the stored options whose names contain this instead.
    options: Option<String>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Inspected {
    kind: Kind,
    path: String,
    name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    configurations: Vec<Outline>,
    #[serde(flatten)]
    details: Details,
    /// Of a workspace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    projects: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    batches: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Outline {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    source_file_count: usize,
}

/// Of one configuration.
#[derive(Default, Serialize, JsonSchema)]
struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    configuration: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compiler: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    linker_script: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<Hook>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    defines: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    include_paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    options: Vec<edit::StoredOption>,
}

fn inspect(call: &Call, args: InspectArgs) -> Result<Inspected> {
    let roots = &call.settings.roots;
    let mut page = Page::from(args.offset.unwrap_or(0));
    let bare = |kind, path: &Path, name| {
        let (configurations, details, projects, batches, notes) = Default::default();
        Inspected {
            kind,
            path: roots.display(path),
            name,
            configurations,
            details,
            projects,
            batches,
            notes,
            next_offset: None,
        }
    };
    Ok(match Opened::at(here(&args.project), roots)? {
        Opened::Workspace(workspace) => Inspected {
            projects: page.take(workspace.members.iter().map(|member| roots.display(member))),
            batches: page.take(workspace.batches.into_iter().map(|batch| batch.name)),
            next_offset: page.next,
            ..bare(workspace.kind, &workspace.path, paths::stem(&workspace.path))
        },
        Opened::Project(project) => Inspected {
            configurations: page.take(project.configurations.iter().map(|each| Outline {
                name: each.name.clone(),
                device: each.device.clone(),
                source_file_count: each.sources.len(),
            })),
            details: details(&project, &args, &mut page, roots)?,
            next_offset: page.next,
            notes: project.notes,
            ..bare(project.kind, &project.path, project.name)
        },
    })
}

fn details(project: &Project, args: &InspectArgs, page: &mut Page, roots: &Roots) -> Result<Details> {
    let chosen = project.configuration(args.configuration.as_deref())?;
    let named = Details { configuration: Some(chosen.name.clone()), ..Details::default() };
    if let Some(filter) = args.options.as_deref().map(str::to_lowercase) {
        let all = edit::options(project, &chosen.name, roots)?.into_iter();
        return Ok(Details {
            options: page.take(all.filter(|each| each.name.to_lowercase().contains(&filter))),
            ..named
        });
    }
    let defaults = project.defaults(Some(&chosen.name), roots)?;
    let show = |path: &PathBuf| roots.display(path);
    Ok(Details {
        device: defaults.device.or_else(|| chosen.device.clone()),
        compiler: chosen.compiler.clone(),
        linker_script: chosen.linker_script.as_ref().map(show),
        output: defaults.image.as_ref().map(show),
        hooks: page.take(chosen.hooks.clone()),
        defines: page.take(chosen.defines.clone()),
        include_paths: page.take(chosen.include_paths.iter().map(show)),
        sources: page.take(chosen.sources.iter().map(show)),
        ..named
    })
}

#[derive(Deserialize, JsonSchema)]
struct BuildArgs {
    /// File or folder.
    project: Option<String>,
    /// Preset, profile, target or configuration.
    configuration: Option<String>,
    /// Only clean.
    clean: Option<bool>,
    rebuild: Option<bool>,
    /// Default 600.
    timeout_seconds: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Built {
    /// Of a workspace, this is its last project or the one that failed.
    #[serde(flatten)]
    report: build::Report,
    /// The projects of a workspace that were built before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    built_before: Vec<String>,
}

/// A `timeout_seconds` argument.
pub(super) fn timeout(seconds: Option<u64>, default: Duration) -> Result<Duration> {
    seconds.map_or(Ok(default), |seconds| limits::wait_from_ms(seconds.saturating_mul(1000)))
}

fn build(call: &Call, args: BuildArgs) -> Result<Built> {
    let roots = &call.settings.roots;
    let request = Request {
        action: Action::from_flags(args.clean == Some(true), args.rebuild == Some(true)),
        timeout: timeout(args.timeout_seconds, limits::DEFAULT_PROGRAM_TIMEOUT)?,
        configuration: args.configuration,
    };
    let mut outcomes = build::build_all(Opened::at(here(&args.project), roots)?, &request, &call.settings, &call.job)?;
    let last = outcomes.pop().ok_or_else(|| Error::invalid_argument("the batch has no project in it"))?;
    let built_before = outcomes.iter().map(|outcome| roots.display(&outcome.project)).collect();
    Ok(Built { report: build::Report::new(&last, roots), built_before })
}

#[derive(Deserialize, JsonSchema)]
struct EditArgs {
    project: Option<String>,
    /// Default: all.
    configuration: Option<String>,
    add_sources: Option<Vec<String>>,
    remove_sources: Option<Vec<String>>,
    /// For added sources.
    group: Option<String>,
    add_defines: Option<Vec<String>>,
    remove_defines: Option<Vec<String>>,
    add_include_paths: Option<Vec<String>>,
    remove_include_paths: Option<Vec<String>>,
    /// name=value, named as in project_inspect.
    set_options: Option<Vec<String>>,
    expected_sha256: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Edited {
    /// Whether files were saved.
    applied: bool,
    /// Of the project as it was. Pass it as `expected_sha256`.
    sha256: String,
    /// Empty when the project already is as asked.
    diff: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup_path: Option<String>,
    /// When an STM32CubeIDE project's second file changed too.
    #[serde(skip_serializing_if = "Option::is_none")]
    second_backup_path: Option<String>,
}

fn edit(call: &Call, args: EditArgs) -> Result<Edited> {
    let roots = &call.settings.roots;
    let project = Project::open(here(&args.project), roots)?;
    let changes = changes(&args, &project, roots)?;
    if changes.is_empty() {
        return Err(Error::invalid_argument("no change was given").hint("Pass add_sources, add_defines or the like."));
    }
    let edit = Edit::new(&project, args.configuration.as_deref(), &changes, roots)?;
    let diff = log::cut(&edit.diff(roots)?, 7000);
    let mut backups = Vec::new();
    if let Some(expected) = &args.expected_sha256 {
        call.settings.policy.check_change("editing a project")?;
        backups = edit.save(expected, roots)?;
    }
    let backup = |index| backups.get(index).map(|path: &PathBuf| roots.display(path));
    Ok(Edited {
        applied: !backups.is_empty(),
        sha256: edit.sha256(),
        diff,
        backup_path: backup(0),
        second_backup_path: backup(1),
    })
}

fn changes(args: &EditArgs, project: &Project, roots: &Roots) -> Result<Vec<Change>> {
    let each = |list: &Option<Vec<String>>| list.clone().unwrap_or_default().into_iter();
    let mut changes: Vec<Change> = each(&args.remove_defines).map(Change::RemoveDefine).collect();
    changes.extend(each(&args.remove_sources).map(|path| Change::RemoveSource(project.listed_path(&path, roots))));
    changes.extend(
        each(&args.remove_include_paths).map(|path| Change::RemoveIncludePath(project.listed_path(&path, roots))),
    );
    changes.extend(each(&args.add_defines).map(Change::AddDefine));
    for path in each(&args.add_sources) {
        changes.push(Change::AddSource { path: project.existing_path(&path, roots)?, group: args.group.clone() });
    }
    for path in each(&args.add_include_paths) {
        changes.push(Change::AddIncludePath(project.existing_path(&path, roots)?));
    }
    for option in each(&args.set_options) {
        let (name, value) =
            option.split_once('=').ok_or_else(|| Error::invalid_argument(format!("`{option}` is not name=value")))?;
        changes.push(Change::SetOption { name: name.trim().into(), value: value.trim().into() });
    }
    Ok(changes)
}

#[derive(Deserialize, JsonSchema)]
struct ExplainArgs {
    log_path: Option<String>,
    log_content: Option<String>,
    /// Such as L6218E, or a message.
    error_code: Option<String>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Explained {
    #[serde(flatten)]
    log: Option<LogOutline>,
    #[serde(flatten)]
    code: Option<Explanation>,
}

#[derive(Serialize, JsonSchema)]
struct LogOutline {
    /// Left out when the log does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    succeeded: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    #[serde(flatten)]
    diagnostics: log::Report,
    /// The tool's own totals, which can differ from the lines that it printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    reported_errors: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reported_warnings: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<Size>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    regions: Vec<Region>,
}

fn explain(call: &Call, args: ExplainArgs) -> Result<Explained> {
    let go_on = || !call.job.is_cancelled();
    let log = match (&args.log_content, &args.log_path) {
        (Some(content), _) => Log::read(content.as_bytes(), go_on).ok(),
        (None, Some(path)) => {
            let path = build::roots_with_logs(&call.settings.roots).readable(path)?;
            let file = files::open(&path, limits::MAX_LOG_BYTES)?;
            Some(Log::read(file, go_on).map_err(|cause| Error::io("read", &path, &cause))?)
        }
        (None, None) => None,
    };
    call.job.check()?;
    let code = args.error_code.as_deref().and_then(|code| log::explain(Some(code), code));
    if log.is_none() && code.is_none() {
        return Err(match args.error_code {
            Some(code) => Error::invalid_argument(format!("no explanation is known for `{}`", log::cut(&code, 100)))
                .hint("Pass the whole line of the log as log_content, or look the code up in the compiler's manual."),
            None => Error::invalid_argument("give log_path, log_content or error_code"),
        });
    }
    let outline = |log: Log| LogOutline {
        succeeded: log.succeeded(),
        note: (log.succeeded().is_none() && log.errors.count + log.warnings.count == 0)
            .then_some("No error, warning or result of a build was recognised in this text."),
        diagnostics: log::Report::new(&log, args.offset.unwrap_or(0)),
        reported_errors: log.summary.reported_errors,
        reported_warnings: log.summary.reported_warnings,
        size: log.summary.size,
        regions: log.summary.regions,
    };
    Ok(Explained { log: log.map(outline), code })
}
