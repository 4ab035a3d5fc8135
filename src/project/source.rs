//! Reading, editing and searching source files by line, in whatever encoding they were saved.

use std::path::{Path, PathBuf};

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::saved::{EDITING, SavedText};
use super::{discover, log, paths};
use crate::limits;
use base::process::decode_line;
use base::text::{self, TextEncoding};
use base::{Error, ErrorCode, Job, Result, Roots, files};

/// Each line with its end, which is LF, CRLF or a lone CR.
fn lines_with_ends(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end =
            text.find(['\n', '\r']).map_or(text.len(), |at| at + if text[at..].starts_with("\r\n") { 2 } else { 1 });
        let line;
        (line, text) = text.split_at(end);
        (!line.is_empty()).then_some(line)
    })
}

fn counted_lines<'a>(text: &'a str, path: &Path) -> Result<Vec<&'a str>> {
    let lines: Vec<&str> = lines_with_ends(text).take(limits::MAX_SOURCE_LINES + 1).collect();
    if lines.len() > limits::MAX_SOURCE_LINES {
        let message = format!("{} has over {} lines", path.display(), limits::MAX_SOURCE_LINES);
        return Err(Error::new(ErrorCode::LimitExceeded, message));
    }
    Ok(lines)
}

/// The lines of a text file, without their ends. `path` has been checked against the roots.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let bytes = files::read(path, limits::MAX_TEXT_FILE_BYTES)?;
    let saved_as = TextEncoding::detect(&bytes);
    // Bytes that fit no one encoding were usually saved by two editors, and each line by one.
    let text = if saved_as.encoding == encoding_rs::WINDOWS_1252 {
        bytes.split_inclusive(|byte| *byte == b'\n').map(decode_line).collect()
    } else {
        text::decode(&bytes).0
    };
    if text.contains('\0') {
        return Err(Error::new(ErrorCode::InvalidFile, format!("{} is not a text file", path.display()))
            .hint("Pass a source file. firmware_inspect reads images."));
    }
    let shown =
        |line: &str| if log::is_licence_line(line) { "(licence details withheld)".into() } else { line.to_owned() };
    Ok(counted_lines(&text, path)?.into_iter().map(|line| shown(line.trim_end_matches(['\r', '\n']))).collect())
}

pub struct Edited {
    pub path: PathBuf,
    pub removed: usize,
    pub inserted: usize,
    pub total_lines: usize,
    pub backup: PathBuf,
}

/// Replaces lines `first` to `last`, counted from 1. With `last` one less than `first`, inserts before `first`.
pub fn replace_lines(path: &Path, first: usize, last: usize, new: &str, roots: &Roots) -> Result<Edited> {
    let _turn = EDITING.lock();
    let mut file = SavedText::open(path, roots)?;
    file.check_insertion(new)?;
    let line_end = file.line_end();
    // Present only when the file is held byte by byte.
    let mark = if file.text.starts_with("ï»¿") { "ï»¿" } else { "" };
    let body = &file.text[mark.len()..];
    let lines = counted_lines(body, &file.path)?;
    if first == 0 || last > lines.len() || last.saturating_add(1) < first {
        let message = format!("lines {first} to {last} are not in {}, which has {}", file.path.display(), lines.len());
        return Err(
            Error::invalid_argument(message).hint("Lines count from 1. To insert, set end_line to start_line - 1.")
        );
    }
    let ends = |text: &str| text.ends_with(['\n', '\r']);
    let mut text = lines[..first - 1].concat();
    if !text.is_empty() && !ends(&text) {
        text.push_str(line_end);
    }
    let inserted: Vec<&str> = lines_with_ends(new).map(|line| line.trim_end_matches(['\r', '\n'])).collect();
    text.extend(inserted.iter().flat_map(|line| [line, line_end]));
    text.push_str(&lines[last..].concat());
    if !body.is_empty() && !ends(body) && last == lines.len() {
        let bare = text.strip_suffix("\r\n").or_else(|| text.strip_suffix(['\n', '\r'])).unwrap_or(&text);
        text.truncate(bare.len());
    }
    let total_lines = lines_with_ends(&text).count();
    file.text = format!("{mark}{text}");
    let backup = file.save(roots)?;
    Ok(Edited { path: file.path, removed: last + 1 - first, inserted: inserted.len(), total_lines, backup })
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Match {
    pub file: String,
    pub line: usize,
    pub text: String,
}

/// Shows each matching line in the files and folders `places` to `take`, until that refuses one.
/// Gives whether it did. Build folders, hidden files and files that are not text are passed over.
pub fn search(
    pattern: &Regex,
    places: &[PathBuf],
    roots: &Roots,
    job: &Job,
    mut take: impl FnMut(Match) -> bool,
) -> Result<bool> {
    const PRODUCTS: &[&str] =
        &["o", "a", "d", "lib", "elf", "axf", "out", "bin", "hex", "map", "lst", "list", "crf", "su"];
    for place in places {
        let place = roots.readable(place)?;
        let is_named = !place.is_dir();
        for path in if is_named { vec![place] } else { discover::own_files(&place) } {
            job.check()?;
            let lines = match is_named {
                true => read_lines(&path)?,
                false if PRODUCTS.contains(&paths::extension(&path).as_str()) => continue,
                false => read_lines(&path).unwrap_or_default(),
            };
            for (line, text) in (1..).zip(&lines).filter(|(_, text)| pattern.is_match(text)) {
                let text = log::cut(text.trim(), limits::DIAGNOSTIC_SOURCE_BYTES);
                if !take(Match { file: roots.display(&path), line, text }) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
