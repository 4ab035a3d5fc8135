//! `project_edit`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::here;
use crate::mcp::Call;
use crate::ops::project::{self, EditRequest};
use crate::project::log;
use base::{Result, encoding};

const DIFF_BYTES: usize = 7000;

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
    let request = EditRequest {
        configuration: args.configuration,
        add_sources: args.add_sources.unwrap_or_default(),
        remove_sources: args.remove_sources.unwrap_or_default(),
        group: args.group,
        add_defines: args.add_defines.unwrap_or_default(),
        remove_defines: args.remove_defines.unwrap_or_default(),
        add_include_paths: args.add_include_paths.unwrap_or_default(),
        remove_include_paths: args.remove_include_paths.unwrap_or_default(),
        set_options: args.set_options.unwrap_or_default(),
        encoding: encoding::named(args.encoding.as_deref())?,
        expected_sha256: args.expected_sha256,
    };
    let edited = project::edit(here(&args.project), &request, &call.settings, &call.job)?;
    let mut backups = edited.backups.iter().map(|path| call.settings.roots.display(path));
    Ok(Edited {
        applied: !edited.backups.is_empty(),
        sha256: edited.sha256,
        diff: log::cut(&edited.diff, DIFF_BYTES),
        backup_path: backups.next(),
        second_backup_path: backups.next(),
        guessed_encoding: edited.guessed_encoding,
    })
}
