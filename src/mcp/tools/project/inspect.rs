//! `project_list` and `project_inspect`.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::here;
use crate::mcp::Call;
use crate::mcp::budget::Page;
use crate::ops::project;
use crate::project::launch::LaunchConfiguration;
use crate::project::{Hook, Kind, Opened, Project, edit, paths};
use base::{Result, Roots};

/// What the lists of one result may take together.
const LIST_BYTES: usize = 5500;

#[derive(Deserialize, JsonSchema)]
pub struct ListArgs {
    directory: Option<String>,
    /// Default true.
    recursive: Option<bool>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listed {
    projects: Vec<Found>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    path: String,
    kind: Kind,
}

pub fn list(call: &Call, args: ListArgs) -> Result<Listed> {
    let roots = &call.settings.roots;
    let found = project::list(here(&args.directory), args.recursive.unwrap_or(true), &call.settings, &call.job)?;
    let mut page = Page::new(LIST_BYTES, args.offset.unwrap_or(0));
    let projects = page.take(found.into_iter().map(|(path, kind)| Found { path: roots.display(&path), kind }));
    Ok(Listed { projects, next_offset: page.next_offset() })
}

#[derive(Deserialize, JsonSchema)]
pub struct InspectArgs {
    /// File or folder.
    project: Option<String>,
    configuration: Option<String>,
    /// List the stored options whose names contain this instead.
    options: Option<String>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Inspected {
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
    /// From an IAR project's debugger settings, as an entry for `launch_json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<LaunchConfiguration>,
}

pub fn inspect(call: &Call, args: InspectArgs) -> Result<Inspected> {
    let roots = &call.settings.roots;
    let mut page = Page::new(LIST_BYTES, args.offset.unwrap_or(0));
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
    Ok(match project::open(here(&args.project), &call.settings, &call.job)? {
        Opened::Workspace(workspace) => Inspected {
            projects: page.take(workspace.members.iter().map(|member| roots.display(member))),
            batches: page.take(workspace.batches.into_iter().map(|batch| batch.name)),
            next_offset: page.next_offset(),
            ..bare(workspace.kind, &workspace.path, paths::stem(&workspace.path))
        },
        Opened::Project(project) => Inspected {
            configurations: page.take(project.configurations.iter().map(|each| Outline {
                name: each.name.clone(),
                device: each.device.clone(),
                source_file_count: each.sources.len(),
            })),
            details: details(&project, &args, &mut page, roots)?,
            next_offset: page.next_offset(),
            notes: project.notes,
            ..bare(project.kind, &project.path, project.name)
        },
    })
}

fn details(project: &Project, args: &InspectArgs, page: &mut Page, roots: &Roots) -> Result<Details> {
    let chosen = project::configuration(project, args.configuration.as_deref(), roots)?;
    let named = Details { configuration: Some(chosen.name.clone()), ..Details::default() };
    if let Some(part) = &args.options {
        return Ok(Details { options: page.take(project::options(project, &chosen.name, part, roots)?), ..named });
    }
    let show = |path: &PathBuf| roots.display(path);
    let has_debugger = project.kind == Kind::Iar && project.path.with_extension("ewd").exists();
    Ok(Details {
        launch: has_debugger.then(|| LaunchConfiguration::of(project, Some(&chosen.name), roots).ok()).flatten(),
        device: chosen.device,
        compiler: chosen.compiler,
        linker_script: chosen.linker_script.as_ref().map(show),
        output: chosen.output.as_ref().map(show),
        hooks: page.take(chosen.hooks),
        defines: page.take(chosen.defines),
        include_paths: page.take(chosen.include_paths.iter().map(show)),
        sources: page.take(chosen.sources.iter().map(show)),
        ..named
    })
}
