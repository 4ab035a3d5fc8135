//! Searches for a pattern in text that arrives in pieces, interleaved with that of other sources.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use regex::{Captures, Regex};

use super::{Cursor, Detail, Filter, Record, Source};
use crate::limits::CONSOLE_MATCH_BYTES;

/// How long a match that more text could undo or lengthen waits for that text. A prompt never ends its line.
pub const MATCH_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    pub text: String,
    /// The pattern's groups, from the first.
    pub groups: Vec<Option<String>>,
    pub end: Cursor,
    /// The end of the line, or of as much of it as has arrived.
    pub line_end: Cursor,
}

impl Match {
    fn new(captures: &Captures<'_>, end: Cursor, line_end: Cursor) -> Self {
        let groups = captures.iter().skip(1).map(|group| group.map(|group| group.as_str().into())).collect();
        Self { text: captures[0].into(), groups, end, line_end }
    }
}

pub struct Search {
    filter: Filter,
    /// With no pattern, any text matches.
    pattern: Option<Regex>,
    /// Whether the pattern asks for carriage returns or colour codes. If not, they are skipped.
    is_raw: bool,
    windows: BTreeMap<Source, Window>,
}

impl Search {
    pub fn new(filter: Filter, pattern: Option<Regex>) -> Self {
        let source = pattern.as_ref().map_or(String::new(), |pattern| pattern.as_str().to_ascii_lowercase());
        let is_raw = [r"\r", "\r", r"\x0d", r"\x1b", r"\u001b", "\x1b"].iter().any(|hidden| source.contains(hidden));
        Self { filter, pattern, is_raw, windows: BTreeMap::new() }
    }

    /// Whether there is a match that depends on what comes next. Feeding no records decides it once its time is up.
    pub fn is_undecided(&self) -> bool {
        self.windows.values().any(|window| window.undecided.is_some())
    }

    /// Takes the next records, and gives the match that ends first, if there is one `now`, by the console's clock.
    pub fn feed(&mut self, records: &[Record], now: Duration) -> Option<Match> {
        let Some(pattern) = &self.pattern else {
            let end = records.iter().find(|record| record.is_from(self.filter))?.end();
            return Some(Match { text: String::new(), groups: Vec::new(), end, line_end: end });
        };
        let runs = records.split_inclusive(|record| record.detail == Detail::Reset);
        for run in runs.chain(records.is_empty().then_some(records)) {
            let mut found = Vec::new();
            for record in run.iter().filter(|record| record.is_from(self.filter)) {
                self.windows.entry(record.source).or_default().push(record, self.is_raw);
                // `^ready$` should match a defmt message, although its line starts with a level.
                if let Detail::Defmt(logged) = &record.detail {
                    let captures = pattern.captures(&logged.message);
                    found.extend(captures.map(|captures| Match::new(&captures, record.end(), record.end())));
                }
            }
            found.extend(self.windows.values_mut().filter_map(|window| window.find(pattern, now)));
            if let Some(first) = found.into_iter().min_by_key(|found| found.end) {
                return Some(first);
            }
            if run.last().is_some_and(|record| record.detail == Detail::Reset) {
                self.windows.clear();
            }
        }
        None
    }
}

/// The recent text of one source.
#[derive(Default)]
struct Window {
    text: String,
    pieces: Vec<Piece>,
    /// Text before this only tells `^` and `\b` what came before.
    search_from: usize,
    has_news: bool,
    /// Where a match starts that depends on what comes next, and when it was first seen.
    undecided: Option<(usize, Duration)>,
    /// A colour code has begun, perhaps in an earlier record.
    is_in_colour_code: bool,
}

/// One record's part of a window.
struct Piece {
    end_offset: usize,
    end: Cursor,
    /// A defmt frame is consumed whole.
    is_frame: bool,
}

impl Window {
    fn push(&mut self, record: &Record, is_raw: bool) {
        self.has_news = true;
        if let Detail::Defmt(logged) = &record.detail {
            // Its place in the source is left out: nobody who waits for `12` means line 12.
            return self.append(&(logged.headline() + "\n"), record.end(), true);
        }
        let mut start = 0;
        for (at, byte) in record.text.bytes().enumerate().filter(|_| !is_raw) {
            let is_parameter = self.is_in_colour_code && matches!(byte, b'[' | b';' | b'0'..=b'9');
            if is_parameter || matches!(byte, b'\r' | 0x1b) || self.is_in_colour_code && byte.is_ascii_alphabetic() {
                if start < at {
                    self.append(&record.text[start..at], record.start.plus(at), false);
                }
                start = at + 1;
            }
            self.is_in_colour_code = is_parameter || byte == 0x1b;
        }
        self.append(&record.text[start..], record.end(), false);
    }

    fn append(&mut self, text: &str, end: Cursor, is_frame: bool) {
        self.text.push_str(text);
        if !text.is_empty() {
            self.pieces.push(Piece { end_offset: self.text.len(), end, is_frame });
        }
    }

    fn find(&mut self, pattern: &Regex, now: Duration) -> Option<Match> {
        let undecided = self.undecided.take();
        if !std::mem::take(&mut self.has_news) && undecided.is_none() {
            return None;
        }
        let Some(captures) = pattern.captures_at(&self.text, self.search_from) else {
            self.forget_old_text();
            return None;
        };
        let Range { start, end } = captures.get_match().range();
        if self.could_change(pattern, start..end) {
            let since = undecided.filter(|(earlier, _)| *earlier == start).map_or(now, |(_, since)| since);
            if now.saturating_sub(since) < MATCH_PATIENCE {
                self.undecided = Some((start, since));
                return None;
            }
        }
        let line_end = match self.text[end..].find('\n') {
            _ if captures[0].ends_with('\n') => end,
            Some(distance) => end + distance + 1,
            None => self.text.len(),
        };
        Some(Match::new(&captures, self.cursor_at(end)?, self.cursor_at(line_end)?))
    }

    /// Whether a match rests on where an unfinished line happens to stop, as with `$`, `\b` or `\d+`.
    fn could_change(&self, pattern: &Regex, found: Range<usize>) -> bool {
        let survives = |next: &&str| {
            let longer = [&self.text, *next].concat();
            pattern.find_at(&longer, found.start).is_some_and(|again| again.range() == found)
        };
        found.end == self.text.len() && !self.text.ends_with('\n') && !["0", "x"].iter().all(survives)
    }

    fn cursor_at(&self, offset: usize) -> Option<Cursor> {
        let piece = self.pieces.get(self.pieces.partition_point(|piece| piece.end_offset < offset))?;
        let short_by = if piece.is_frame { 0 } else { piece.end_offset - offset };
        Some(Cursor(piece.end.0.saturating_sub(short_by as u64)))
    }

    fn forget_old_text(&mut self) {
        let cut = self.text.floor_char_boundary(self.text.len().saturating_sub(CONSOLE_MATCH_BYTES));
        if cut > 0 {
            self.text.drain(..cut);
            self.search_from = self.text.ceil_char_boundary(1);
            self.pieces.retain(|piece| piece.end_offset > cut);
            self.pieces.iter_mut().for_each(|piece| piece.end_offset -= cut);
        }
    }
}
