//! A bounded stretch of a console, as one text.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Console, Cursor, Detail, Filter, Record, Source};
use base::Result;

const MAX_WARNINGS: usize = 5;
/// The most that a line's label, or a mark's dashes, can add.
const LABEL_BYTES: usize = "[semihosting] ".len();

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// Each line starts with its source if there are several. Marks stand on their own lines.
    pub text: String,
    pub sources: Vec<Source>,
    pub warnings: Vec<String>,
    /// Where to read on from.
    pub cursor: Cursor,
    /// Text of any source that the spool had already given up.
    pub dropped_bytes: u64,
    /// Older text that is kept, but did not fit.
    pub omitted_bytes: u64,
    /// Whether there is newer text that did not fit.
    pub more: bool,
}

impl Console {
    /// The oldest text after `from`.
    pub fn read(&self, from: Cursor, filter: Filter, max_bytes: usize) -> Result<Page> {
        let (mut draft, end) = (Draft::default(), self.end());
        draft.gather(self, from, end, filter, |draft| draft.cost() <= max_bytes)?;
        if draft.cost() > max_bytes {
            draft.keep_oldest(max_bytes);
        }
        draft.page.more = draft.page.cursor < end;
        Ok(draft.finish())
    }

    /// The newest text in `from..to`.
    pub fn tail(&self, from: Cursor, to: Cursor, filter: Filter, max_bytes: usize) -> Result<Page> {
        let mut draft = Draft::default();
        draft.gather(self, from, to.min(self.end()), filter, |draft| {
            draft.keep_newest(max_bytes);
            true
        })?;
        Ok(draft.finish())
    }
}

#[derive(Default)]
struct Draft {
    page: Page,
    /// Each within one line, so that a page can end where a line does.
    pieces: VecDeque<Record>,
    bytes: usize,
    sources: BTreeSet<Source>,
}

impl Draft {
    fn gather(
        &mut self,
        console: &Console,
        from: Cursor,
        to: Cursor,
        filter: Filter,
        mut go_on: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        self.page.cursor = from.min(to);
        while self.page.cursor < to {
            let records = console.records(self.page.cursor, to)?;
            if records.is_empty() {
                self.page.dropped_bytes += to.bytes_since(self.page.cursor);
                self.page.cursor = to;
            }
            for record in records {
                self.page.dropped_bytes += record.start.bytes_since(self.page.cursor);
                // An end inside a character leaves an empty record, which must not stall the reader.
                self.page.cursor = record.end().max(self.page.cursor.plus(1));
                self.add(record, filter);
                if !go_on(self) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, record: Record, filter: Filter) {
        if record.detail == Detail::Warning {
            self.page.warnings.retain(|known| *known != record.text);
            self.page.warnings.push(record.text);
            self.page.warnings.drain(..self.page.warnings.len().saturating_sub(MAX_WARNINGS));
        } else if record.source == Source::Note && record.detail != Detail::Crash {
            self.bytes += size_of_piece(&record);
            self.pieces.push_back(record);
        } else if record.is_from(filter) {
            self.sources.insert(record.source);
            self.bytes += record.text.len();
            let mut start = record.start;
            for line in record.text.split_inclusive('\n') {
                self.pieces.push_back(Record { start, text: line.into(), detail: Detail::Text, ..record });
                start = start.plus(line.len());
            }
        }
    }

    /// No less than the finished text's length, with an allowance for the escaping of line ends.
    fn cost(&self) -> usize {
        self.bytes + self.pieces.len() * self.cost_of_a_line()
    }

    fn cost_of_a_line(&self) -> usize {
        if self.sources.len() > 1 { LABEL_BYTES + 2 } else { 2 }
    }

    fn keep_oldest(&mut self, max_bytes: usize) {
        let ends_line = |piece: &Record| piece.source == Source::Note || piece.text.ends_with('\n');
        while self.pieces.len() > 1 && self.cost() > max_bytes {
            self.give_back_last();
        }
        if let Some(last_whole) = self.pieces.iter().rposition(ends_line) {
            (last_whole + 1..self.pieces.len()).for_each(|_| self.give_back_last());
        }
        if let Some(only) = self.pieces.front_mut().filter(|piece| piece.text.len() > max_bytes) {
            let length = only.text.floor_char_boundary(max_bytes).max(only.text.ceil_char_boundary(1));
            only.clip(only.start..only.start.plus(length));
            self.page.cursor = only.end();
        }
    }

    fn give_back_last(&mut self) {
        if let Some(piece) = self.pieces.pop_back() {
            self.bytes -= size_of_piece(&piece);
            self.page.cursor = piece.start;
        }
    }

    fn keep_newest(&mut self, max_bytes: usize) {
        while self.cost() > max_bytes
            && let Some(mut piece) = self.pieces.pop_front()
        {
            self.bytes -= size_of_piece(&piece);
            self.page.omitted_bytes += piece.text.len() as u64;
            if self.pieces.is_empty() {
                piece.clip(Cursor(piece.end().0.saturating_sub(max_bytes as u64))..piece.end());
                self.page.omitted_bytes -= piece.text.len() as u64;
                self.bytes += size_of_piece(&piece);
                self.pieces.push_back(piece);
                return;
            }
        }
    }

    fn finish(self) -> Page {
        let sources: BTreeSet<Source> = self.pieces.iter().map(|p| p.source).filter(|s| *s != Source::Note).collect();
        let mut lines = Lines { labelled: sources.len() > 1, ..Lines::default() };
        self.pieces.iter().for_each(|piece| lines.add(piece));
        lines.end_all();
        Page { text: lines.text, sources: sources.into_iter().collect(), ..self.page }
    }
}

fn size_of_piece(piece: &Record) -> usize {
    piece.text.len() + if piece.source == Source::Note { LABEL_BYTES } else { 0 }
}

/// Puts each source's lines together again where another source cut in.
#[derive(Default)]
struct Lines {
    text: String,
    labelled: bool,
    unfinished: BTreeMap<Source, String>,
}

impl Lines {
    fn add(&mut self, piece: &Record) {
        if piece.source == Source::Note {
            if piece.detail == Detail::Reset {
                self.end_all();
            }
            self.write(None, &format!("--- {} ---\n", piece.text));
        } else {
            self.unfinished.entry(piece.source).or_default().push_str(&piece.text);
            if piece.text.ends_with('\n')
                && let Some(line) = self.unfinished.remove(&piece.source)
            {
                self.write(Some(piece.source), &line);
            }
        }
    }

    fn end_all(&mut self) {
        for (source, line) in std::mem::take(&mut self.unfinished) {
            self.write(Some(source), &line);
        }
    }

    fn write(&mut self, source: Option<Source>, line: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        if let Some(source) = source.filter(|_| self.labelled) {
            self.text += &format!("[{source}] ");
        }
        self.text += line;
    }
}
