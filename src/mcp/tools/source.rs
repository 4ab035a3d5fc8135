//! The `source` toolset, for clients that have no file tools of their own.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mcp::{Call, Effect, Tool};
use crate::project::source::{self, Match};
use crate::project::{build, log};
use base::{Error, Result, text};

const DEFAULT_BYTES: usize = 7000;
/// For a caller who has said how much is wanted.
const MOST_BYTES: usize = 48_000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("source_read", Effect::ReadOnly, "Read lines of a text file or a build log, in any encoding.", read),
        Tool::new(
            "source_edit",
            Effect::Destructive,
            "Replace a range of lines, after a backup. Keeps the encoding and line ends.",
            edit,
        ),
        Tool::new("source_search", Effect::ReadOnly, "Search text files for a text or regular expression.", search),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    file: String,
    /// From 1.
    start_line: Option<usize>,
    /// Inclusive.
    end_line: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Excerpt {
    file: String,
    total_lines: usize,
    start_line: usize,
    end_line: usize,
    /// Each line after its number and a tab.
    content: String,
    /// Where to go on, when not all that was asked for fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_line: Option<usize>,
}

fn read(call: &Call, args: ReadArgs) -> Result<Excerpt> {
    let roots = build::roots_with_logs(&call.settings.roots);
    let path = roots.readable(&args.file)?;
    let lines = source::read_lines(&path)?;
    let (start_line, wanted_end) = (args.start_line.unwrap_or(1), args.end_line.unwrap_or(usize::MAX));
    if start_line == 0 || start_line > lines.len().max(1) || wanted_end < start_line {
        return Err(Error::invalid_argument(format!("{} has lines 1 to {}", args.file, lines.len())));
    }
    let wanted_end = wanted_end.min(lines.len());
    let mut room = if args.end_line.is_some() { MOST_BYTES } else { DEFAULT_BYTES };
    let (mut content, mut end_line) = (String::new(), start_line - 1);
    for line in &lines[end_line..wanted_end] {
        let numbered = format!("{}\t{}\n", end_line + 1, log::cut(line, DEFAULT_BYTES / 7));
        let Some(left) = room.checked_sub(json_size(&numbered)) else { break };
        (room, end_line) = (left, end_line + 1);
        content += &numbered;
    }
    let next_line = (end_line < wanted_end).then_some(end_line + 1);
    Ok(Excerpt { file: roots.display(&path), total_lines: lines.len(), start_line, end_line, content, next_line })
}

fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |json| json.len())
}

#[derive(Deserialize, JsonSchema)]
struct EditArgs {
    file: String,
    start_line: usize,
    /// Inclusive. One less than start_line inserts.
    end_line: usize,
    /// Empty deletes the lines.
    new_content: String,
}

#[derive(Serialize, JsonSchema)]
struct Edited {
    file: String,
    /// How many old lines were replaced.
    lines_changed: usize,
    lines_inserted: usize,
    total_lines: usize,
    backup_path: String,
}

fn edit(call: &Call, args: EditArgs) -> Result<Edited> {
    call.settings.policy.check_change("editing a file")?;
    let roots = &call.settings.roots;
    let edited =
        source::replace_lines(Path::new(&args.file), args.start_line, args.end_line, &args.new_content, roots)?;
    Ok(Edited {
        file: roots.display(&edited.path),
        lines_changed: edited.removed,
        lines_inserted: edited.inserted,
        total_lines: edited.total_lines,
        backup_path: roots.display(&edited.backup),
    })
}

#[derive(Deserialize, JsonSchema)]
struct SearchArgs {
    pattern: String,
    /// File or folder.
    path: Option<String>,
    /// Search these instead.
    files: Option<Vec<String>>,
    regex: Option<bool>,
    /// Default true.
    ignore_case: Option<bool>,
    /// Default 200.
    max_matches: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Matches {
    match_count: usize,
    matches: Vec<Match>,
    /// There are more: narrow the search, or raise `max_matches`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

fn search(call: &Call, args: SearchArgs) -> Result<Matches> {
    let literal = if args.regex == Some(true) { args.pattern } else { regex::escape(&args.pattern) };
    let pattern = text::pattern(&if args.ignore_case == Some(false) { literal } else { format!("(?i){literal}") })?;
    let places = args.files.filter(|files| !files.is_empty()).unwrap_or_else(|| vec![args.path.unwrap_or(".".into())]);
    let places: Vec<PathBuf> = places.into_iter().map(Into::into).collect();
    let mut room = if args.max_matches.is_some() { MOST_BYTES } else { DEFAULT_BYTES };
    let mut matches = Vec::new();
    let roots = build::roots_with_logs(&call.settings.roots);
    let truncated = source::search(&pattern, &places, &roots, &call.job, |found| {
        room = room.saturating_sub(json_size(&found) + 1);
        let fits = room > 0 && matches.len() < args.max_matches.unwrap_or(200);
        matches.extend(fits.then_some(found));
        fits
    })?;
    Ok(Matches { match_count: matches.len(), matches, truncated })
}
