//! Every claim that a line of source has on some code. One instruction can stand for several lines.

use std::ops::Range;

use super::{Program, SourceLine};

pub struct LineRow {
    pub source: SourceLine,
    /// Up to the next row at a later address.
    pub range: Range<u32>,
    /// The line has no instruction of its own here: a later row at the same address has them.
    pub is_empty: bool,
    /// GCC marks where each statement begins. Its other rows are for instructions that it may have moved anywhere.
    pub is_marked_statement: bool,
}

impl Program {
    /// In no particular order.
    pub fn line_rows(&self) -> Vec<LineRow> {
        let mut all = Vec::new();
        for unit in self.debug().units() {
            let is_gcc = unit.producer().is_some_and(|producer| producer.starts_with("GNU C"));
            let mut rows: Vec<_> = unit.shadowed_rows().chain(unit.live_rows()).collect();
            rows.sort_by_key(|row| row.address);
            for (index, row) in rows.iter().enumerate() {
                let (Some(file), Some(span)) = (unit.file(row.file.into()), unit.line_at(row.address)) else {
                    continue;
                };
                let last = rows[index..].iter().take_while(|later| later.address == row.address).last();
                all.push(LineRow {
                    source: SourceLine { file, line: row.line },
                    range: row.address..span.range.end,
                    is_empty: last.is_some_and(|last| (last.file, last.line) != (row.file, row.line)),
                    is_marked_statement: is_gcc && row.is_stmt,
                });
            }
        }
        all
    }
}
