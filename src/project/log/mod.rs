//! Reads the output of GCC, clang, Arm's and IAR's compilers, rustc, their linkers and the tools that drive them.
//!
//! A log is read once, a line at a time, in bounded memory: every diagnostic is counted and the first ones are kept.

mod explain;
mod grammar;
mod summary;

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read};

use schemars::JsonSchema;
use serde::Serialize;

use crate::limits;
use base::encoding::Encoding;
use base::process::{LineDecoder, Lines};
pub use explain::{Explanation, explain, explain_all};
use grammar::{Line, Parsed};
pub use summary::{Region, Size, Summary};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Diagnostic {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    pub message: String,
    /// The line of source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The tool's first remark on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// How often it came again, as one in a header does.
    #[serde(skip_serializing_if = "is_zero")]
    pub repeats: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The diagnostics of one severity.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Diagnostics {
    /// All of them, repeats included.
    pub count: u64,
    /// The first distinct ones.
    pub kept: Vec<Diagnostic>,
    /// Positions in `kept`, by the hash of place and message.
    index: HashMap<u64, usize>,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Log {
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
    pub summary: Summary,
    /// The last lines, for a failure that nothing explains.
    pub tail: VecDeque<String>,
    /// Of the lines that were not Unicode.
    pub guessed_encoding: Option<&'static str>,
    /// Of the last program, if we ran it and it exited.
    pub exit_code: Option<i32>,
    /// The first line that would explain a failure if no error did.
    suspect: Option<String>,
    /// The latest lines of the linker that had no severity.
    remarks: VecDeque<Diagnostic>,
    open: Option<Open>,
    /// The diagnostic that is still being read. rustc gives its place and label on later lines.
    unsettled: Option<(Severity, Diagnostic)>,
}

/// What the lines after a diagnostic may add to it.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Open {
    wraps: bool,
    quotes_source: bool,
    /// The message starts on the next line, as that of a linker script's `ASSERT` may.
    starts_below: bool,
    is_remark: bool,
}

impl Log {
    /// Reads a whole log in any encoding.
    pub fn read(mut input: impl Read, mut go_on: impl FnMut() -> bool) -> io::Result<Self> {
        let (mut log, mut lines, mut text) = (Self::default(), Lines::default(), LineDecoder::default());
        let mut chunk = Vec::new();
        let mut next = |chunk: &mut Vec<u8>| {
            chunk.clear();
            input.by_ref().take(256 * limits::KIB as u64).read_to_end(chunk)
        };
        next(&mut chunk)?;
        let marked = Encoding::for_bom(&chunk).map(|(encoding, _)| encoding);
        let mut wide = marked.filter(|encoding| !encoding.is_ascii_compatible()).map(Encoding::new_decoder);
        if chunk.starts_with("\u{feff}".as_bytes()) {
            chunk.drain(..3);
        }
        while !chunk.is_empty() && go_on() {
            if let Some(decoder) = &mut wide {
                let mut text = String::with_capacity(chunk.len() * 2 + 16);
                let _ = decoder.decode_to_string(&chunk, &mut text, false);
                chunk = text.into_bytes();
            }
            lines.push(&chunk, |line| log.push(&text.decode(line)));
            next(&mut chunk)?;
        }
        lines.finish(|line| log.push(&text.decode(line)));
        log.guessed_encoding = text.guessed();
        log.settle();
        if log.summary.says_failed {
            log.blame_suspect();
        }
        Ok(log)
    }

    /// Takes in the next line. Call [`Log::settle`] after the last.
    pub fn push(&mut self, text: &str) {
        // A log that was copied from a web page may have non-breaking spaces.
        if !text.is_ascii() && text.contains('\u{a0}') {
            return self.push(&text.replace('\u{a0}', " "));
        }
        let text = grammar::without_prefix(text).trim_end();
        let line = text.trim_start();
        if line.is_empty() && self.open.is_some_and(|open| open.starts_below) {
            self.settle();
        }
        if line.is_empty() || is_licence_line(line) {
            return;
        }
        self.remember(line);
        if let Some((number, quoted)) = gutter(line) {
            return self.quote(number, quoted);
        }
        let indented = line.len() < text.len();
        match grammar::parse(text) {
            Some(Line::Diagnostic(severity, parsed)) => self.begin(Some(severity), &parsed),
            Some(Line::LinkerRemark(parsed)) => self.begin(None, &parsed),
            Some(Line::Note(note)) => self.note(note),
            Some(Line::Consequence(line)) => {
                self.settle();
                self.summary.says_failed = true;
                if line.contains("ld returned") {
                    self.blame_remarks();
                }
                self.suspect.get_or_insert_with(|| cut(line, limits::DIAGNOSTIC_MESSAGE_BYTES));
            }
            None if self.summary.read(line) => self.settle(),
            None if self.follow(line, indented) => {}
            None => {
                self.settle();
                if self.suspect.is_none() && grammar::is_missing_program(line) {
                    self.suspect = Some(cut(line, limits::DIAGNOSTIC_MESSAGE_BYTES));
                }
            }
        }
    }

    /// Adds the diagnostic that is still being read to the errors or warnings.
    pub fn settle(&mut self) {
        let is_remark = self.open.take().is_some_and(|open| open.is_remark);
        let Some((severity, new)) = self.unsettled.take() else { return };
        if is_remark {
            self.remarks.extend(Some(new).filter(|remark| !remark.message.is_empty()));
            self.remarks.drain(..self.remarks.len().saturating_sub(limits::LOG_TAIL_LINES));
            return;
        }
        let Diagnostics { kept, index, .. } = self.of(severity);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&new.file, new.line, new.column, &new.message));
        if let Some(old) = index.get(&hash).and_then(|at| kept.get_mut(*at)) {
            old.repeats += 1;
        } else if kept.len() < limits::KEPT_DIAGNOSTICS {
            index.insert(hash, kept.len());
            kept.push(new);
        }
    }

    /// For a failed build in which no error was recognised, reports the line that looks most like one.
    pub fn blame_suspect(&mut self) {
        self.blame_remarks();
        if let Some(message) = self.suspect.take().filter(|_| self.errors.count == 0) {
            self.errors.count = 1;
            self.errors.kept.push(Diagnostic { message, ..Diagnostic::default() });
        }
    }

    fn blame_remarks(&mut self) {
        let is_explained = self.errors.count > 0;
        for remark in std::mem::take(&mut self.remarks).into_iter().filter(|_| !is_explained) {
            self.errors.count += 1;
            self.errors.kept.push(remark);
        }
    }

    /// `None` when the log does not say.
    pub fn succeeded(&self) -> Option<bool> {
        let failed = self.errors.count > 0 || self.summary.says_failed;
        (failed || self.summary.says_succeeded).then_some(!failed)
    }

    fn of(&mut self, severity: Severity) -> &mut Diagnostics {
        match severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
        }
    }

    /// With no `severity`, it is a remark of the linker.
    fn begin(&mut self, severity: Option<Severity>, parsed: &Parsed) {
        self.settle();
        let (is_remark, severity) = (severity.is_none(), severity.unwrap_or(Severity::Error));
        self.of(severity).count += u64::from(!is_remark);
        let diagnostic = Diagnostic {
            file: parsed.place.file.map(|file| cut(file, limits::DIAGNOSTIC_MESSAGE_BYTES)),
            line: parsed.place.line,
            column: parsed.place.column,
            code: parsed.code.map(|code| cut(code, limits::DIAGNOSTIC_SOURCE_BYTES)),
            message: without_markup(cut(parsed.message, limits::DIAGNOSTIC_MESSAGE_BYTES)),
            ..Diagnostic::default()
        };
        self.open = Some(Open {
            wraps: parsed.wraps,
            quotes_source: !parsed.wraps && parsed.place.line.is_some(),
            starts_below: parsed.message.is_empty() && !parsed.wraps,
            is_remark,
        });
        self.unsettled = Some((severity, diagnostic));
    }

    fn note(&mut self, note: &str) {
        if let (Some((_, diagnostic)), Some(open)) = (&mut self.unsettled, &mut self.open) {
            diagnostic.note.get_or_insert_with(|| cut(note, limits::DIAGNOSTIC_SOURCE_BYTES));
            open.quotes_source = false;
        }
    }

    /// A line behind `12 |` or `|`.
    fn quote(&mut self, number: Option<u32>, quoted: &str) {
        let (Some((_, diagnostic)), Some(open)) = (&mut self.unsettled, &self.open) else { return };
        if number.is_some() && number == diagnostic.line && open.quotes_source {
            diagnostic.source.get_or_insert_with(|| cut(quoted, limits::DIAGNOSTIC_SOURCE_BYTES));
        } else if number.is_none()
            && let Some((_, label)) = quoted.split_once("^ ")
            && label.contains(char::is_alphabetic)
        {
            diagnostic.note.get_or_insert_with(|| cut(label.trim(), limits::DIAGNOSTIC_SOURCE_BYTES));
        }
    }

    /// Adds `line` to the diagnostic before it, if it belongs there.
    fn follow(&mut self, line: &str, indented: bool) -> bool {
        let (Some((_, diagnostic)), Some(open)) = (&mut self.unsettled, &mut self.open) else { return false };
        if let Some(head) = line.strip_prefix("--> ").or_else(|| line.strip_prefix(">>> referenced by ")) {
            let place = grammar::place(head.split_once(" (").map_or(head, |(short, _)| short));
            if diagnostic.file.is_none() && place.line.is_some() {
                diagnostic.file = place.file.map(|file| cut(file, limits::DIAGNOSTIC_MESSAGE_BYTES));
                (diagnostic.line, diagnostic.column, open.quotes_source) = (place.line, place.column, true);
            }
        } else if line == "Caused by:" {
            open.wraps = true;
        } else if !indented && !open.starts_below {
            return line.starts_with(">>>") || line == "...";
        } else if line.starts_with("searched:") || line.starts_with('^') {
            (open.wraps, open.quotes_source) = (false, false);
        } else if (open.wraps || open.starts_below) && diagnostic.message.len() < limits::DIAGNOSTIC_MESSAGE_BYTES {
            let longer = format!("{} {line}", diagnostic.message);
            diagnostic.message = without_markup(cut(longer.trim_start(), limits::DIAGNOSTIC_MESSAGE_BYTES));
        } else if open.quotes_source {
            diagnostic.source.get_or_insert_with(|| cut(line, limits::DIAGNOSTIC_SOURCE_BYTES));
        }
        true
    }

    fn remember(&mut self, line: &str) {
        let reusable = (self.tail.len() >= limits::LOG_TAIL_LINES).then(|| self.tail.pop_front());
        let mut slot = reusable.flatten().unwrap_or_default();
        slot.clear();
        slot.push_str(&line[..line.floor_char_boundary(limits::DIAGNOSTIC_SOURCE_BYTES)]);
        self.tail.push_back(slot);
    }
}

/// The line of µVision's log that holds the owner's name and licence id. It is never shown.
pub fn is_licence_line(line: &str) -> bool {
    line.trim_start().starts_with("License Information:")
}

/// Splits the margin that GCC, clang and rustc put before quoted source.
fn gutter(line: &str) -> Option<(Option<u32>, &str)> {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let quoted = rest.trim_start().strip_prefix('|')?;
    Some((line[..line.len() - rest.len()].parse().ok(), quoted.trim_start()))
}

/// `text`, or its start with a mark that there was more.
pub fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

/// Removes the `<SRCREF ...>` links that IAR's IDE puts in a message.
fn without_markup(mut message: String) -> String {
    while let Some(start) = message.find("<SRCREF ").or_else(|| message.find("</SRCREF>")) {
        let Some(length) = message[start..].find('>') else { break };
        message.replace_range(start..=start + length, "");
    }
    message
}
