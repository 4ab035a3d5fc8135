//! Looks for a pattern in text that arrives in pieces, with other sources' pieces in between.

use std::collections::BTreeMap;

use regex::{Captures, Regex};

use super::{Cursor, Detail, Filter, Record, Source};
use crate::host::limits::CONSOLE_MATCH_BYTES;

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
    /// With none, any text will do.
    pattern: Option<Regex>,
    windows: BTreeMap<Source, Window>,
}

impl Search {
    pub fn new(filter: Filter, pattern: Option<Regex>) -> Self {
        Self { filter, pattern, windows: BTreeMap::new() }
    }

    /// Takes the next records, and gives the match that ends first, if there is one now.
    pub fn feed(&mut self, records: &[Record]) -> Option<Match> {
        let Some(pattern) = &self.pattern else {
            let end = records.iter().find(|record| record.is_from(self.filter))?.end();
            return Some(Match { text: String::new(), groups: Vec::new(), end, line_end: end });
        };
        for run in records.split_inclusive(|record| record.detail == Detail::Reset) {
            let mut found = Vec::new();
            for record in run.iter().filter(|record| record.is_from(self.filter)) {
                self.windows.entry(record.source).or_default().push(record);
                // `^ready$` should match a defmt message, although its line starts with a level.
                if let Detail::Defmt(logged) = &record.detail {
                    let captures = pattern.captures(&logged.message);
                    found.extend(captures.map(|captures| Match::new(&captures, record.end(), record.end())));
                }
            }
            found.extend(self.windows.values_mut().filter_map(|window| window.find(pattern)));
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
}

/// One record's part of a window.
struct Piece {
    end_offset: usize,
    end: Cursor,
    /// A defmt frame is consumed whole.
    is_frame: bool,
}

impl Window {
    fn push(&mut self, record: &Record) {
        match &record.detail {
            // Its place in the source is left out: nobody who waits for `12` means line 12.
            Detail::Defmt(logged) => self.text.extend([logged.headline().as_str(), "\n"]),
            _ => self.text.push_str(&record.text),
        }
        self.pieces.push(Piece {
            end_offset: self.text.len(),
            end: record.end(),
            is_frame: record.detail != Detail::Text,
        });
        self.has_news = true;
    }

    fn find(&mut self, pattern: &Regex) -> Option<Match> {
        if !std::mem::take(&mut self.has_news) {
            return None;
        }
        let Some(captures) = pattern.captures_at(&self.text, self.search_from) else {
            self.forget_old_text();
            return None;
        };
        let end = captures.get_match().end();
        let line_end = match self.text[end..].find('\n') {
            _ if captures[0].ends_with('\n') => end,
            Some(distance) => end + distance + 1,
            None => self.text.len(),
        };
        Some(Match::new(&captures, self.cursor_at(end)?, self.cursor_at(line_end)?))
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
