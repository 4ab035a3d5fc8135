//! Which lines and functions ran, and how often.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::firmware::{Program, Programs, Symbol, SymbolKind};
use crate::probe::simulator::Trace;

#[derive(Default)]
struct File {
    /// As results name it.
    name: String,
    /// A line ran as often as the busiest of its instructions.
    lines: BTreeMap<u32, u64>,
    /// The line and the number of entries.
    functions: BTreeMap<String, (u32, u64)>,
}

/// Covers the lines that are in the image. Code that the linker dropped is not counted as missed.
pub struct Coverage(BTreeMap<Arc<str>, File>);

impl Coverage {
    pub fn of(trace: &Trace, programs: &Programs) -> Self {
        let mut coverage = Self(BTreeMap::new());
        for program in programs.iter() {
            let functions = program.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
            // Aliases, such as the handlers that default to one, are a single function.
            for function in
                functions.filter(|f| program.symbol_at(f.address).is_some_and(|(best, _)| best.name == f.name))
            {
                coverage.add(function, program, programs, &trace.counts);
            }
        }
        coverage
    }

    fn add(&mut self, function: &Symbol, program: &Program, programs: &Programs, counts: &BTreeMap<u32, u64>) {
        let (mut address, end) = (function.address, function.address.saturating_add(function.size));
        while address < end && program.is_code(address) {
            let Some(span) =
                program.line_at(address).filter(|span| span.range.end > address && !program.is_data_in_code(address))
            else {
                address = address.saturating_add(2);
                continue;
            };
            let file = self.0.entry(span.source.file).or_insert_with(|| File {
                name: programs.location(address).file.unwrap_or_default(),
                ..File::default()
            });
            if address == function.address {
                let entries = counts.get(&address).copied().unwrap_or(0);
                file.functions.entry(function.linkage_name.clone()).or_insert((span.source.line, 0)).1 += entries;
            }
            let runs = counts.range(address..span.range.end).map(|(_, runs)| *runs).max().unwrap_or(0);
            let line = file.lines.entry(span.source.line).or_default();
            *line = runs.max(*line);
            address = span.range.end;
        }
    }

    pub fn lines_found(&self) -> usize {
        self.0.values().map(|file| file.lines.len()).sum()
    }

    pub fn lines_hit(&self) -> usize {
        self.0.values().map(File::lines_hit).sum()
    }

    /// A tracefile, as `genhtml` and coverage services read.
    pub fn lcov(&self) -> String {
        let mut text = String::new();
        let one_line = |name: &str| name.replace(char::is_control, "?");
        for file in self.0.values() {
            let _ = writeln!(text, "SF:{}", one_line(&file.name));
            for (name, (line, entries)) in &file.functions {
                let _ = writeln!(text, "FN:{line},{0}\nFNDA:{entries},{0}", one_line(name));
            }
            let entered = file.functions.values().filter(|(_, entries)| *entries > 0).count();
            let _ = writeln!(text, "FNF:{}\nFNH:{entered}", file.functions.len());
            for (line, runs) in &file.lines {
                let _ = writeln!(text, "DA:{line},{runs}");
            }
            let _ = writeln!(text, "LF:{}\nLH:{}\nend_of_record", file.lines.len(), file.lines_hit());
        }
        text
    }
}

impl File {
    fn lines_hit(&self) -> usize {
        self.lines.values().filter(|runs| **runs > 0).count()
    }
}
