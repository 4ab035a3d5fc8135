//! What the text formats share: one record on each line, and a run of bytes in each data record.

use super::{Segment, invalid};
use base::{Error, Result};

/// The lines that hold a record, with their numbers. Blank lines and comments are left out.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // DOS tools end a file with Ctrl-Z, and files that were joined have a byte order mark in the middle.
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '\0' | '\x1a' | '\u{feff}');
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let records = lines.map(move |line| line.split(['#', ';']).next().unwrap_or(line));
    let records = records.map(move |line| line.split("//").next().unwrap_or(line).trim_matches(is_padding));
    (1..).zip(records).filter(|(_, record)| !record.is_empty())
}

pub fn bad_line(number: usize, cause: impl std::fmt::Display) -> Error {
    invalid(&format!("line {number}: {cause}"))
}

/// Extends the last segment if `bytes` follow it, and otherwise starts another.
pub fn append(segments: &mut Vec<Segment>, address: u32, bytes: &[u8]) {
    match segments.last_mut().filter(|last| last.range().end() == u64::from(address)) {
        Some(last) => last.bytes.extend_from_slice(bytes),
        None => segments.push(Segment { address, bytes: bytes.to_vec() }),
    }
}

pub fn if_ended(has_ended: bool, segments: Vec<Segment>) -> Result<Vec<Segment>> {
    if has_ended { Ok(segments) } else { Err(invalid("the file is truncated: it has no end record")) }
}
