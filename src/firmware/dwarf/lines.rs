//! Line tables. Rows are dropped by the same rules as in GDB, so that both give an address the same line.

use std::ops::Range;
use std::sync::Arc;

use super::{Unit, text};
use crate::firmware::range_map::RangeMap;
use base::foreign_path;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// As the compiler saw it, with `/` as the separator.
    pub file: Arc<str>,
    pub line: u32,
}

/// A run of instructions that belong to one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineSpan {
    pub source: SourceLine,
    pub range: Range<u32>,
    /// Whether a statement begins at `range.start`, which makes that a place to stop.
    pub is_stmt: bool,
}

#[derive(Clone, Copy)]
pub(in crate::firmware) struct Row {
    pub address: u32,
    /// An index into the unit's files. A path that is listed twice always gets its first index.
    pub file: u32,
    pub line: u32,
    pub is_stmt: bool,
    pub ends_prologue: bool,
}

struct Sequence {
    rows: Vec<Row>,
    /// Rows that were replaced by a later row from another file at the same address.
    shadowed: Vec<Row>,
    range: Range<u32>,
}

pub(super) struct LineTable {
    live: RangeMap<Sequence>,
    discarded: Vec<Row>,
}

impl Unit {
    /// Source paths by their index in the line table.
    pub fn files(&self) -> &[Option<Arc<str>>] {
        let read = || {
            let unit = self.linked()?;
            let header = unit.unit.line_program.as_ref()?.header();
            let string = |value| unit.attr_string(value).ok().as_ref().map(text);
            let base = unit.comp_dir.as_ref().map(text).unwrap_or_default();
            let path = |index: usize| {
                let file = header.file(index as u64)?;
                // Folder 0 is the compilation folder again, and must not be added twice when it is relative.
                let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(string);
                Some(
                    foreign_path::join([base.as_str(), &folder.unwrap_or_default(), &string(file.path_name())?]).into(),
                )
            };
            Some((0..=header.file_names().len()).map(path).collect())
        };
        self.data().files.get_or_init(|| read().unwrap_or_default())
    }

    pub fn file(&self, index: u64) -> Option<Arc<str>> {
        self.files().get(usize::try_from(index).ok()?)?.clone()
    }

    fn lines(&self) -> &LineTable {
        self.data().lines.get_or_init(|| {
            let (live, discarded): (Vec<_>, Vec<_>) = self.read_sequences().into_iter().partition(|sequence| {
                let Range { start, end } = sequence.range;
                self.debug.elf.is_live_code(start, end) && (start > 0 || self.function_at(0).is_some())
            });
            LineTable {
                live: live.into_iter().map(|sequence| (sequence.range.clone(), sequence)).collect(),
                discarded: discarded.into_iter().flat_map(|sequence| sequence.rows).collect(),
            }
        })
    }

    fn read_sequences(&self) -> Vec<Sequence> {
        let mut sequences = Vec::new();
        let Some(program) = self.linked().and_then(|unit| unit.line_program.clone()) else { return sequences };
        let files = self.files();
        let mut first_indices = vec![None; files.len()];
        let (mut rows, mut builder) = (program.rows(), SequenceBuilder::default());
        while let Ok(Some((_, row))) = rows.next_row() {
            let address = self.debug.elf.code_address(row.address().try_into().unwrap_or(u32::MAX));
            if row.end_sequence() {
                sequences.extend(std::mem::take(&mut builder).finish(address));
                continue;
            }
            let index = usize::try_from(row.file_index()).unwrap_or(usize::MAX);
            let (Some(path @ Some(_)), Some(first)) = (files.get(index), first_indices.get_mut(index)) else {
                continue;
            };
            let file = *first.get_or_insert_with(|| files.iter().position(|other| other == path).unwrap_or(index));
            let line = row.line().and_then(|line| line.get().try_into().ok()).unwrap_or(0);
            let (is_stmt, ends_prologue) = (row.is_stmt(), row.prologue_end());
            builder.add(Row { address, file: file as u32, line, is_stmt, ends_prologue }, row.discriminator() != 0);
        }
        sequences
    }

    pub(super) fn line_ranges(&self) -> Vec<Range<u32>> {
        self.lines().live.values().map(|sequence| sequence.range.clone()).collect()
    }

    pub fn line_at(&self, address: u32) -> Option<LineSpan> {
        let sequence = self.lines().live.at(address).next()?;
        let (before, after) = sequence.rows.split_at(sequence.rows.partition_point(|row| row.address <= address));
        let last = before.last()?;
        let mut alike = before.iter().rev().take_while(|row| row.address == last.address);
        let row = alike.find(|row| row.is_stmt).unwrap_or(last);
        // IAR's linker merges literal pools without shortening the sequence, which then runs into the next function.
        let is_in_a_later_symbol =
            self.debug.elf.symbols.covering(address).is_some_and(|(it, _)| it.address > row.address);
        if is_in_a_later_symbol && after.is_empty() && self.function_at(address).is_none() {
            return None;
        }
        Some(LineSpan {
            source: SourceLine { file: self.file(row.file.into())?, line: row.line },
            range: row.address..after.first().map_or(sequence.range.end, |next| next.address),
            is_stmt: row.is_stmt,
        })
    }

    /// The rows of live code that lie in `range`.
    pub fn rows_in(&self, range: &Range<u32>) -> &[Row] {
        let Some(Sequence { rows, .. }) = self.lines().live.at(range.start).next() else { return &[] };
        let index = |address: u32| rows.partition_point(|row| row.address < address);
        rows.get(index(range.start)..index(range.end)).unwrap_or_default()
    }

    pub fn live_rows(&self) -> impl Iterator<Item = &Row> {
        self.lines().live.values().flat_map(|sequence| &sequence.rows)
    }

    pub fn shadowed_rows(&self) -> impl Iterator<Item = &Row> {
        self.lines().live.values().flat_map(|sequence| &sequence.shadowed)
    }

    pub fn discarded_rows(&self) -> &[Row] {
        &self.lines().discarded
    }
}

#[derive(Default)]
struct SequenceBuilder {
    rows: Vec<Row>,
    shadowed: Vec<Row>,
    start: Option<u32>,
    previous: Option<Row>,
    /// The file and line of the last row that was kept. The file also changes when a dropped row switches files.
    last_file: Option<u32>,
    last_line: u32,
    last_statement: Option<u32>,
    line_has_blocks: bool,
}

impl SequenceBuilder {
    fn add(&mut self, row: Row, has_discriminator: bool) {
        self.start.get_or_insert(row.address);
        let previous = self.previous.replace(row);
        let continues_line = previous.is_some_and(|previous| (previous.file, previous.line) == (row.file, row.line));
        self.line_has_blocks = has_discriminator || (continues_line && self.line_has_blocks);
        if let Some(left) = previous.filter(|previous| previous.file != row.file) {
            self.last_file = Some(left.file);
        }
        let left_file = self.last_file.filter(|file| *file != row.file);
        let hides_a_statement = left_file.is_some() && !row.is_stmt && self.last_statement == Some(row.address);
        if row.is_stmt {
            self.last_statement = Some(row.address);
        }
        if row.line == 0 || hides_a_statement {
            return;
        }
        while let Some(last) = self.rows.pop_if(|last| last.address == row.address && Some(last.file) == left_file) {
            self.shadowed.push(last);
        }
        // The blocks of one line, such as a `for` loop's, count as a single run.
        if left_file.is_some() || row.line != self.last_line || !self.line_has_blocks {
            self.rows.push(row);
        }
        (self.last_file, self.last_line) = (Some(row.file), row.line);
    }

    fn finish(mut self, end: u32) -> Option<Sequence> {
        while self.rows.pop_if(|row| row.address == end).is_some() {}
        Some(Sequence { range: self.start?..end, rows: self.rows, shadowed: self.shadowed })
    }
}
