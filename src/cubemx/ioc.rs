//! An `.ioc` file as a document: Java properties that are written back byte for byte, but for what was changed.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::path::Path;

use crate::limits;
use base::encoding::{RoundTrip, TextEncoding};
use base::{Error, ErrorCode, Result, files};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];
const LINE_ENDS: [char; 2] = ['\r', '\n'];
const MERGE_MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

#[derive(Clone, Debug)]
pub struct Document {
    lines: Vec<Line>,
    /// The line that is in force for each key: its last.
    positions: HashMap<String, usize>,
    encoding: RoundTrip,
}

/// A logical line, which a trailing backslash can spread over several.
#[derive(Clone, Debug)]
struct Line {
    /// As in the file, with its ending.
    text: String,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    /// Blank, or a comment.
    Nothing,
    MergeMarker,
    Entry {
        key: String,
        value: String,
        /// Java also takes a key alone, or with a colon or a blank after it. CubeMX writes neither.
        has_equals: bool,
    },
}

/// Something wrong with a file that can still be read. Lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// A later line sets the same key, and wins.
    DuplicateKey {
        key: String,
        line: usize,
    },
    MergeMarker {
        line: usize,
    },
    MalformedLine {
        line: usize,
    },
    EmptyKey {
        line: usize,
    },
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DuplicateKey { key, line } => write!(f, "line {line} sets {key}, which a later line sets again"),
            Self::MergeMarker { line } => write!(f, "line {line} is a marker of an unresolved merge conflict"),
            Self::MalformedLine { line } => write!(f, "line {line} is not of the form key=value"),
            Self::EmptyKey { line } => write!(f, "line {line} has no key"),
        }
    }
}

impl Document {
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self::parse(&files::read(path, limits::MAX_TEXT_FILE_BYTES)?))
    }

    /// Any bytes are a document. [`Document::problems`] says what is wrong with it.
    pub fn parse(bytes: &[u8]) -> Self {
        let (text, encoding) = RoundTrip::of(bytes, TextEncoding::detect(bytes));
        let mut document = Self { lines: Vec::new(), positions: HashMap::new(), encoding };
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let line = Line::take(rest);
            rest = &rest[line.text.len()..];
            document.lines.push(line);
        }
        document.index();
        document
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.encoding.encode(&self.to_string())
    }

    pub fn guessed_encoding(&self) -> Option<&'static str> {
        self.encoding.saved_as.guessed()
    }

    /// Keys and values are given and taken without their escapes.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.lines[*self.positions.get(key)?].entry().map(|(_, value)| value)
    }

    /// The entries in force, in the file's order.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.lines.iter().enumerate().filter_map(|(position, line)| Some((position, line.entry()?)));
        entries.filter(|(position, (key, _))| self.positions[*key] == *position).map(|(_, entry)| entry)
    }

    /// The values of `PREFIX0`, `PREFIX1` and so on in numeric order, whatever gaps or counts the file has.
    pub fn numbered(&self, prefix: &str) -> Vec<&str> {
        self.numbered_entries(prefix).into_iter().map(|(_, _, value)| value).collect()
    }

    /// The same, each with its number and key.
    pub fn numbered_entries(&self, prefix: &str) -> Vec<(u32, &str, &str)> {
        let entry = |key| Some((str::strip_prefix(key, prefix)?.parse().ok()?, key, self.get(key)?));
        let mut entries: Vec<_> = self.positions.keys().map(String::as_str).filter_map(entry).collect();
        entries.sort_unstable();
        entries
    }

    /// Changes a key where it stands, or adds it after the key that sorts before it.
    pub fn set(&mut self, key: &str, value: &str) {
        if self.get(key) == Some(value) {
            return;
        }
        let mut line = Line {
            text: format!("{}={}", escape(key, true), escape(value, false)),
            content: Content::Entry { key: key.to_owned(), value: value.to_owned(), has_equals: true },
        };
        if let Some(&position) = self.positions.get(key) {
            line.text.push_str(self.lines[position].ending());
            self.lines[position] = line;
            return;
        }
        let newline =
            self.lines.first().map(Line::ending).filter(|ending| !ending.is_empty()).unwrap_or("\n").to_owned();
        let before =
            self.positions.iter().filter(|(other, _)| other.as_str() < key).max().map(|(_, position)| position + 1);
        let mut position = before.or_else(|| self.positions.values().min().copied()).unwrap_or(self.lines.len());
        let at_end = position == self.lines.len();
        match self.lines.last_mut().filter(|_| at_end) {
            // A backslash at the end of the file would swallow what came after it.
            Some(last) if last.entry().is_some() && continues(last.text.trim_end_matches(LINE_ENDS)) => {
                position -= 1;
                line.text.push_str(&newline);
            }
            Some(last) if last.ending().is_empty() => last.text.push_str(&newline),
            _ => line.text.push_str(&newline),
        }
        self.lines.insert(position, line);
        self.positions.values_mut().filter(|other| **other >= position).for_each(|other| *other += 1);
        self.positions.insert(key.to_owned(), position);
    }

    /// Removes every line that sets `key`, and says whether there was one.
    pub fn remove(&mut self, key: &str) -> bool {
        let present = self.positions.remove(key).is_some();
        while let Some(position) = self.lines.iter().position(|line| line.entry().is_some_and(|(own, _)| own == key)) {
            self.lines.remove(position);
            self.positions.values_mut().filter(|other| **other > position).for_each(|other| *other -= 1);
        }
        present
    }

    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut number = 1;
        for (position, line) in self.lines.iter().enumerate() {
            match &line.content {
                Content::MergeMarker => problems.push(Problem::MergeMarker { line: number }),
                Content::Entry { has_equals: false, .. } => problems.push(Problem::MalformedLine { line: number }),
                Content::Entry { key, .. } if key.is_empty() => problems.push(Problem::EmptyKey { line: number }),
                Content::Entry { key, .. } if self.positions[key] != position => {
                    problems.push(Problem::DuplicateKey { key: key.clone(), line: number });
                }
                _ => {}
            }
            number += line.text.lines().count();
        }
        problems
    }

    /// Refuses a file with an unresolved merge conflict.
    pub fn check_merged(&self) -> Result<()> {
        match self.problems().into_iter().find(|problem| matches!(problem, Problem::MergeMarker { .. })) {
            Some(marker) => {
                Err(Error::new(ErrorCode::InvalidFile, marker.to_string()).hint("Resolve the merge conflict first."))
            }
            None => Ok(()),
        }
    }

    fn index(&mut self) {
        let keys =
            self.lines.iter().enumerate().filter_map(|(position, line)| Some((line.entry()?.0.to_owned(), position)));
        self.positions = keys.collect();
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| f.write_str(&line.text))
    }
}

impl Line {
    /// The logical line with which `text` starts.
    fn take(text: &str) -> Self {
        let (first, mut rest) = split_line(text);
        let mut joined = first.trim_start_matches(BLANKS).to_owned();
        let content = if joined.is_empty() || joined.starts_with(['#', '!']) {
            Content::Nothing
        } else if MERGE_MARKERS.iter().any(|marker| joined.starts_with(marker)) {
            Content::MergeMarker
        } else {
            let mut piece = first;
            while continues(piece) {
                joined.pop();
                (piece, rest) = split_line(rest);
                joined.push_str(piece.trim_start_matches(BLANKS));
            }
            let (key, value) = split_entry(&joined);
            let has_equals = joined[key.len()..joined.len() - value.len()].contains('=');
            Content::Entry { key: unescape(key), value: unescape(without_trailing_blanks(value)), has_equals }
        };
        Self { text: text[..text.len() - rest.len()].to_owned(), content }
    }

    fn entry(&self) -> Option<(&str, &str)> {
        if let Content::Entry { key, value, .. } = &self.content { Some((key, value)) } else { None }
    }

    fn ending(&self) -> &str {
        ["\r\n", "\n", "\r"].into_iter().find(|ending| self.text.ends_with(ending)).unwrap_or_default()
    }
}

/// The first line without its ending, and what follows that.
fn split_line(text: &str) -> (&str, &str) {
    let (line, rest) = text.split_at(text.find(LINE_ENDS).unwrap_or(text.len()));
    (line, rest.strip_prefix("\r\n").or_else(|| rest.get(1..)).unwrap_or_default())
}

fn continues(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

/// The key ends at the first `=`, `:` or blank that is not escaped.
fn split_entry(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let ends_key = |c: char| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    };
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

/// Java would keep trailing blanks, but editors add them by accident. An escaped one stays.
fn without_trailing_blanks(value: &str) -> &str {
    let trimmed = value.trim_end_matches(BLANKS);
    value.get(..trimmed.len() + usize::from(continues(trimmed))).unwrap_or(trimmed)
}

fn unescape(text: &str) -> String {
    if !text.contains('\\') {
        return text.to_owned();
    }
    // In UTF-16, since a character past U+FFFF is written as two escapes.
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            let digits = chars.as_str().strip_prefix('u').and_then(|rest| rest.get(..4));
            if let Some(unit) = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok()) {
                units.push(unit);
                chars.nth(4);
                continue;
            }
            c = match chars.next() {
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\x0c',
                Some(other) => other,
                None => break,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

/// As Java writes it: only ASCII, and spaces escaped in keys and at the ends of a value.
fn escape(text: &str, is_key: bool) -> String {
    let (mut escaped, length) = (String::new(), text.encode_utf16().count());
    for (position, unit) in text.encode_utf16().enumerate() {
        match u8::try_from(unit).map(char::from) {
            Ok(' ') if is_key || position == 0 || position + 1 == length => escaped.push_str("\\ "),
            Ok(c @ ('\\' | '=' | ':' | '#' | '!')) => escaped.extend(['\\', c]),
            // Otherwise the key would look like a merge marker.
            Ok(c @ ('<' | '>' | '|')) if is_key && position == 0 => escaped.extend(['\\', c]),
            Ok('\t') => escaped.push_str("\\t"),
            Ok('\n') => escaped.push_str("\\n"),
            Ok('\r') => escaped.push_str("\\r"),
            Ok(c @ ' '..='~') => escaped.push(c),
            _ => write!(escaped, "\\u{unit:04X}").unwrap_or_default(),
        }
    }
    escaped
}
