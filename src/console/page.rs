//! A page of a console's text, within a byte limit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::log::keep_warning;
use super::{Console, Cursor, Detail, Filter, Labels, Record, Source};
use base::Result;

/// The most lines in a group that is folded when it repeats, and how often it must occur.
const LONGEST_CYCLE: usize = 4;
const LEAST_OCCURRENCES: usize = 4;
/// The most that a line's label, or a mark's dashes, can add.
const LABEL_BYTES: usize = "[semihosting] ".len();
const TIME_BYTES: usize = "[18446744073.709 ms] ".len();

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
    folds_repeats: bool,
    shows_times: bool,
    labels: Labels,
    /// The latest fold: where its mark starts, the lines in its group, and the repeats that it stands for.
    fold: Option<(Cursor, usize, usize)>,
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
        (self.page.cursor, self.folds_repeats) = (from.min(to), console.folds_repeats);
        (self.shows_times, self.labels) = (console.shows_times, console.labels());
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
            keep_warning(&mut self.page.warnings, record.text);
        } else if matches!(record.detail, Detail::Mark | Detail::Reset) {
            self.push(record);
        } else if record.is_from(filter) {
            self.sources.insert(record.source);
            let mut start = record.start;
            for line in record.text.split_inclusive('\n') {
                self.push(Record { start, text: line.into(), detail: Detail::Text, ..record });
                start = start.plus(line.len());
            }
        }
    }

    fn push(&mut self, piece: Record) {
        self.bytes += size_of_piece(&piece);
        let is_whole = ends_line(&piece);
        // A line that arrived in pieces can be compared with others only once it is joined.
        let goes_on = |last: &&mut Record| last.source == piece.source && !ends_line(last) && last.end() == piece.start;
        match self.pieces.back_mut().filter(goes_on).filter(|_| self.folds_repeats) {
            Some(last) => last.text += &piece.text,
            None => self.pieces.push_back(piece),
        }
        if self.folds_repeats && is_whole {
            self.fold_repeats();
        }
    }

    /// Replaces the last lines by a mark, or counts them in the last mark, if they repeat the lines before.
    fn fold_repeats(&mut self) {
        let count = self.pieces.len();
        let are_same = |one: usize, other: usize, lines: usize| {
            let pairs = self.pieces.range(one..one + lines).zip(self.pieces.range(other..));
            pairs.into_iter().all(|(a, b)| ends_line(a) && (a.source, &a.text) == (b.source, &b.text))
        };
        let extended = self.fold.and_then(|(start, lines, repeats)| {
            let mark = count.checked_sub(lines + 1).filter(|mark| *mark >= lines)?;
            let is_extended = self.pieces[mark].start == start && are_same(mark - lines, mark + 1, lines);
            is_extended.then_some((mark, lines, repeats + 1))
        });
        let begun = |lines: usize| {
            let first = count.checked_sub(lines * LEAST_OCCURRENCES)?;
            let repeats = LEAST_OCCURRENCES - 1;
            are_same(first, first + lines, lines * repeats).then_some((first + lines, lines, repeats))
        };
        let Some((at, lines, repeats)) = extended.or_else(|| (1..=LONGEST_CYCLE).find_map(begun)) else { return };
        let group = if lines == 1 { "line repeats".into() } else { format!("{lines} lines repeat") };
        let text = format!("the last {group} {repeats} more times");
        let mark = Record { source: Source::Note, text, detail: Detail::Mark, ..self.pieces[at] };
        self.bytes -= self.pieces.drain(at..).map(|piece| size_of_piece(&piece)).sum::<usize>();
        self.bytes += size_of_piece(&mark);
        self.fold = Some((mark.start, lines, repeats));
        self.pieces.push_back(mark);
    }

    /// An upper bound on the finished text's length, allowing for line ends to be escaped.
    fn cost(&self) -> usize {
        self.bytes + self.pieces.len() * self.cost_of_a_line()
    }

    fn cost_of_a_line(&self) -> usize {
        2 + LABEL_BYTES * usize::from(self.sources.len() > 1 || self.labels.has_cores())
            + TIME_BYTES * usize::from(self.shows_times)
    }

    fn keep_oldest(&mut self, max_bytes: usize) {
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
        let mut lines = Lines {
            has_several_sources: sources.len() > 1,
            labels: self.labels,
            timed: self.shows_times,
            ..Lines::default()
        };
        self.pieces.iter().for_each(|piece| lines.add(piece));
        lines.end_all();
        Page { text: lines.text, sources: sources.into_iter().collect(), ..self.page }
    }
}

fn ends_line(piece: &Record) -> bool {
    piece.source == Source::Note || piece.text.ends_with('\n')
}

fn size_of_piece(piece: &Record) -> usize {
    piece.text.len() + if piece.source == Source::Note { LABEL_BYTES } else { 0 }
}

/// Rejoins each source's lines where another source's text arrived in the middle of them.
#[derive(Default)]
struct Lines {
    text: String,
    has_several_sources: bool,
    labels: Labels,
    timed: bool,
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
            let start = || if self.timed { format!("[{}] ", piece.received) } else { String::new() };
            self.unfinished.entry(piece.source).or_insert_with(start).push_str(&piece.text);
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
        if let Some(source) = source {
            self.text += &self.labels.of(source, self.has_several_sources);
        }
        self.text += line;
    }
}
