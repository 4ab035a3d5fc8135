//! The `source` toolset, for clients that have no file tools of their own.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::mcp::budget::Page;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::source::{self, Query, Replacement};
use crate::project::log;
use base::{Error, Result, encoding};

const DEFAULT_BYTES: usize = 7000;
/// The limit when the caller has asked for a particular amount.
const MOST_BYTES: usize = 48_000;
const SKIPPED_BYTES: usize = 600;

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
pub struct ReadArgs {
    file: String,
    #[schemars(extend("default" = 1))]
    start_line: Option<usize>,
    /// Inclusive.
    end_line: Option<usize>,
    /// In place of a wrong guess.
    encoding: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Excerpt {
    file: String,
    total_lines: usize,
    start_line: usize,
    end_line: usize,
    /// Each line after its number and a tab.
    content: String,
    /// Where to go on, when not all that was asked for fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    guessed_encoding: Option<&'static str>,
}

pub fn read(call: &Call, args: ReadArgs) -> Result<Excerpt> {
    let named = encoding::named(args.encoding.as_deref())?;
    let (path, source) = source::read(Path::new(&args.file), named, &call.settings, &call.job)?;
    let lines = source.lines;
    let (start_line, wanted_end) = (args.start_line.unwrap_or(1), args.end_line.unwrap_or(usize::MAX));
    if start_line == 0 || start_line > lines.len().max(1) || wanted_end < start_line {
        return Err(Error::invalid_argument(format!("{} has lines 1 to {}", args.file, lines.len())));
    }
    let mut page = Page::new(if args.end_line.is_some() { MOST_BYTES } else { DEFAULT_BYTES }, 0);
    // A long line is cut, unless it was asked for alone: an edit must be able to start from the whole of it.
    let longest = if wanted_end == start_line { MOST_BYTES / 2 } else { DEFAULT_BYTES / 7 };
    let numbered = (start_line..).zip(&lines[start_line - 1..wanted_end.min(lines.len())]);
    let numbered = numbered.map(|(number, line)| format!("{number}\t{}\n", log::cut(line, longest)));
    let shown: Vec<String> = numbered.take_while(|line| page.admits(line)).collect();
    Ok(Excerpt {
        file: call.settings.roots.display(&path),
        total_lines: lines.len(),
        start_line,
        end_line: start_line + shown.len() - 1,
        content: shown.concat(),
        next_line: page.next_offset().map(|count| start_line + count),
        guessed_encoding: source.guessed_encoding,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct EditArgs {
    file: String,
    start_line: usize,
    /// Inclusive. One less than start_line inserts.
    end_line: usize,
    /// Empty deletes the lines.
    new_content: String,
    /// Needed to put non-ASCII text in a file that is not Unicode.
    encoding: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Edited {
    file: String,
    /// How many old lines were replaced.
    lines_changed: usize,
    lines_inserted: usize,
    total_lines: usize,
    backup_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    guessed_encoding: Option<&'static str>,
}

pub fn edit(call: &Call, args: EditArgs) -> Result<Edited> {
    let encoding = encoding::named(args.encoding.as_deref())?;
    let replacement = Replacement { first: args.start_line, last: args.end_line, text: &args.new_content, encoding };
    let edited = source::edit(Path::new(&args.file), &replacement, &call.settings, &call.job)?;
    let roots = &call.settings.roots;
    Ok(Edited {
        file: roots.display(&edited.path),
        lines_changed: edited.removed,
        lines_inserted: edited.inserted,
        total_lines: edited.total_lines,
        backup_path: roots.display(&edited.backup),
        guessed_encoding: edited.guessed_encoding,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct SearchArgs {
    pattern: String,
    /// File or folder.
    path: Option<String>,
    /// Search these instead.
    files: Option<Vec<String>>,
    regex: Option<bool>,
    #[schemars(extend("default" = true))]
    ignore_case: Option<bool>,
    #[schemars(extend("default" = 200))]
    max_matches: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Matches {
    match_count: usize,
    matches: Vec<Match>,
    /// There are more: narrow the search, or raise `max_matches`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    /// Why each of these files was not searched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    file: String,
    line: usize,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    guessed_encoding: Option<&'static str>,
}

pub fn search(call: &Call, args: SearchArgs) -> Result<Matches> {
    let places = args.files.filter(|files| !files.is_empty()).unwrap_or_else(|| vec![args.path.unwrap_or(".".into())]);
    let query = Query {
        pattern: &args.pattern,
        is_regex: args.regex == Some(true),
        ignores_case: args.ignore_case != Some(false),
        places: &places.into_iter().map(PathBuf::from).collect::<Vec<_>>(),
    };
    let mut page = Page::new(if args.max_matches.is_some() { MOST_BYTES } else { DEFAULT_BYTES }, 0);
    let mut matches = Vec::new();
    let searched = source::search(&query, &call.settings, &call.job, |found| {
        let found = Match {
            file: call.settings.roots.display(found.path),
            line: found.line,
            text: log::cut(found.text, limits::DIAGNOSTIC_SOURCE_BYTES),
            guessed_encoding: found.guessed_encoding,
        };
        let fits = matches.len() < args.max_matches.unwrap_or(200) && page.admits(&found);
        matches.extend(fits.then_some(found));
        fits
    })?;
    let mut skipped = Page::new(SKIPPED_BYTES, 0).take(searched.skipped.iter().map(|error| error.message.clone()));
    let unlisted = searched.skipped.len() - skipped.len();
    skipped.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
    Ok(Matches { match_count: matches.len(), matches, truncated: searched.is_cut_short, skipped })
}
