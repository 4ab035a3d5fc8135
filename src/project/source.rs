//! Reading, editing and searching source files by line, in whatever encoding they were saved.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::saved::SavedText;
use super::{discover, log, paths};
use crate::limits;
use base::encoding::Encoding;
use base::lock::Lock;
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

fn without_end(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

pub struct Source {
    /// Without their ends.
    pub lines: Vec<String>,
    pub guessed_encoding: Option<&'static str>,
}

/// `path` has been checked against the roots, and `named` is its encoding if the caller gave it.
pub fn read(path: &Path, named: Option<&'static Encoding>) -> Result<Source> {
    let (text, saved_as) = files::read_text_as(path, named)?;
    let shown = |line| if log::is_licence_line(line) { "(licence details withheld)" } else { without_end(line) };
    let lines = counted_lines(&text, path)?.into_iter().map(|line| shown(line).to_owned()).collect();
    Ok(Source { lines, guessed_encoding: saved_as.guessed() })
}

/// New text for lines `first` to `last`, counted from 1. With `last` one less than `first`, it goes before `first`.
pub struct Replacement<'a> {
    pub first: usize,
    pub last: usize,
    pub text: &'a str,
    pub encoding: Option<&'static Encoding>,
}

pub struct Edited {
    pub path: PathBuf,
    pub removed: usize,
    pub inserted: usize,
    pub total_lines: usize,
    pub backup: PathBuf,
    pub guessed_encoding: Option<&'static str>,
}

pub fn replace_lines(path: &Path, replacement: &Replacement, roots: &Roots, job: &Job) -> Result<Edited> {
    let &Replacement { first, last, text: new, encoding } = replacement;
    let _turn = Lock::for_edits(job)?;
    let mut file = SavedText::open(path, encoding, roots)?;
    let new = file.admit(new)?;
    let lines = counted_lines(&file.text, &file.path)?;
    if first == 0 || last > lines.len() || last.saturating_add(1) < first {
        let message = format!("lines {first} to {last} are not in {}, which has {}", file.path.display(), lines.len());
        return Err(
            Error::invalid_argument(message).hint("Lines count from 1. To insert, set end_line to start_line - 1.")
        );
    }
    let inserted: Vec<&str> = lines_with_ends(&new).map(without_end).collect();
    let text = spliced(&lines, first - 1..last, &inserted);
    let total_lines = lines_with_ends(&text).count();
    file.text = text;
    let (backup, guessed_encoding) = (file.save()?, file.saved_as().guessed());
    let (removed, inserted) = (last + 1 - first, inserted.len());
    Ok(Edited { path: file.path, removed, inserted, total_lines, backup, guessed_encoding })
}

/// `lines` with `new` in place of those in `old`. A line that is given again keeps its end. Another takes the end of the
/// line that it replaces, or else of its neighbour above. A file with no final line end stays so.
fn spliced(lines: &[&str], old: Range<usize>, new: &[&str]) -> String {
    let end_near = |index: usize| {
        let mut ends = lines.iter().take(index + 1).rev().map(|line| &line[without_end(line).len()..]);
        ends.find(|end| !end.is_empty()).unwrap_or("\n")
    };
    let is_open = lines.last().is_some_and(|last| without_end(last) == *last);
    let mut text = lines[..old.start].concat();
    if is_open && old.start == lines.len() {
        text.push_str(end_near(old.start));
    }
    let mut replaced: HashMap<&str, VecDeque<usize>> = HashMap::new();
    old.clone().for_each(|index| replaced.entry(without_end(lines[index])).or_default().push_back(index));
    for (index, line) in (old.start..).zip(new) {
        let same = replaced.get_mut(line).and_then(VecDeque::pop_front);
        text.extend([line, end_near(same.unwrap_or(index.min(old.end.saturating_sub(1))))]);
    }
    text.push_str(&lines[old.end..].concat());
    if is_open && old.end == lines.len() {
        let bare = text.strip_suffix("\r\n").or_else(|| text.strip_suffix(['\n', '\r'])).unwrap_or(&text);
        text.truncate(bare.len());
    }
    text
}

pub struct Match<'a> {
    pub path: &'a Path,
    pub line: usize,
    pub text: &'a str,
    pub guessed_encoding: Option<&'static str>,
}

#[derive(Default)]
pub struct Searched {
    /// `take` refused a match, so there may be more.
    pub is_cut_short: bool,
    /// Why each file that may be text was not searched.
    pub skipped: Vec<Error>,
}

/// Shows each matching line in the files and folders `places` to `take`, until that returns false.
/// In a folder, build output, hidden files and binary files are passed over.
pub fn search(
    pattern: &Regex,
    places: &[PathBuf],
    roots: &Roots,
    job: &Job,
    mut take: impl FnMut(Match) -> bool,
) -> Result<Searched> {
    const PRODUCTS: &[&str] =
        &["o", "a", "d", "lib", "elf", "axf", "out", "bin", "hex", "map", "lst", "list", "crf", "su"];
    let mut searched = Searched::default();
    for place in places {
        let place = roots.readable(place)?;
        let is_named = !place.is_dir();
        let paths = if is_named { vec![place.clone()] } else { discover::own_files(&place) };
        if paths.len() >= limits::MAX_WALKED_FILES {
            searched.skipped.push(discover::too_many_files(&place));
        }
        for path in paths.iter().filter(|path| is_named || !PRODUCTS.contains(&paths::extension(path).as_str())) {
            job.check()?;
            let Source { lines, guessed_encoding } = match roots.readable(path).and_then(|path| read(&path, None)) {
                Ok(source) => source,
                Err(error) if is_named => return Err(error),
                Err(error) => {
                    let is_binary = error.code == ErrorCode::InvalidFile && !paths::is_source(path);
                    searched.skipped.extend((!is_binary).then_some(error));
                    continue;
                }
            };
            for (line, text) in (1..).zip(&lines).filter(|(_, text)| pattern.is_match(text)) {
                if !take(Match { path, line, text: text.trim(), guessed_encoding }) {
                    return Ok(Searched { is_cut_short: true, ..searched });
                }
            }
        }
    }
    Ok(searched)
}
