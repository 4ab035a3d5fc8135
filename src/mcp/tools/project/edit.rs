//! `project_edit`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::here;
use crate::mcp::Call;
use crate::project::edit::{Change, Edit};
use crate::project::{Project, log};
use base::{Error, Result, Roots, encoding};

#[derive(Deserialize, JsonSchema)]
pub struct EditArgs {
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
    /// If not Unicode.
    encoding: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Edited {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    guessed_encoding: Option<&'static str>,
}

pub fn edit(call: &Call, args: EditArgs) -> Result<Edited> {
    let roots = &call.settings.roots;
    let project = Project::open(here(&args.project), roots)?;
    let changes = changes(&args, &project, roots)?;
    if changes.is_empty() {
        return Err(Error::invalid_argument("no change was given").hint("Pass add_sources, add_defines or the like."));
    }
    let edit = Edit::new(
        &project,
        args.configuration.as_deref(),
        &changes,
        encoding::named(args.encoding.as_deref())?,
        roots,
    )?;
    let diff = log::cut(&edit.diff(roots)?, 7000);
    let mut backups = Vec::new();
    if let Some(expected) = &args.expected_sha256 {
        call.settings.policy.check_change("editing a project")?;
        backups = edit.save(expected, &call.job)?;
    }
    let backup = |index| backups.get(index).map(|path: &PathBuf| roots.display(path));
    Ok(Edited {
        applied: !backups.is_empty(),
        sha256: edit.sha256(),
        diff,
        backup_path: backup(0),
        second_backup_path: backup(1),
        guessed_encoding: edit.guessed_encoding(),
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
        changes.push(Change::AddSource { path: project.file_to_add(&path, roots)?, group: args.group.clone() });
    }
    for path in each(&args.add_include_paths) {
        changes.push(Change::AddIncludePath(project.folder_to_add(&path, roots)?));
    }
    for option in each(&args.set_options) {
        let (name, value) =
            option.split_once('=').ok_or_else(|| Error::invalid_argument(format!("`{option}` is not name=value")))?;
        changes.push(Change::SetOption { name: name.trim().into(), value: value.trim().into() });
    }
    Ok(changes)
}
