//! Which lines, functions and branches of the user's own sources ran, and how often.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use thumb::{Destination, FloatOperation, Flow, Instruction, ItState, Operation};

use crate::analysis::library;
use crate::firmware::{Location, Program, Programs, SourceLine, Symbol, SymbolKind};
use crate::probe::simulator::Trace;

/// Beside the libraries that a diagnosis does not blame: test frameworks, and vendors' code that projects copy in.
const OTHERS_CODE: [&str; 15] = [
    "/unity.c",
    "/unity_fixture.c",
    "/unity_memory.c",
    "/cmock.c",
    "/src/cpputest/",
    "/src/cpputestext/",
    "/include/cpputest",
    "/googletest/",
    "/googlemock/",
    "/include/gtest/",
    "/zephyr/",
    "/modules/hal/",
    "/drivers/cmsis/",
    "/drivers/bsp/",
    "/middlewares/",
];

/// Covers the lines that are in the images. Code that the linker dropped is not counted as missed.
#[derive(Default)]
pub struct Coverage(BTreeMap<String, File>);

#[derive(Default)]
struct File {
    lines: BTreeMap<u32, u64>,
    /// The function that holds each line's code.
    owners: BTreeMap<u32, String>,
    /// The line and the number of entries.
    functions: BTreeMap<String, (u32, u64)>,
    /// How often each way was taken, by the line, the function and the offset in that.
    branches: BTreeMap<(u32, String, u32), Vec<u64>>,
}

pub struct CoveredLine {
    pub file: String,
    pub function: Option<String>,
    pub line: u32,
    pub runs: u64,
    pub has_untaken_way: bool,
}

/// How often a line ran, by two kinds of evidence. The busiest place counts.
#[derive(Default)]
struct Runs {
    by_statement: Option<u64>,
    by_instruction: u64,
    /// Some of its instructions are in an IT block. GCC then marks the statement after the block, where all paths pass.
    is_guarded: bool,
    has_run_an_instruction: bool,
}

impl Runs {
    fn count(&self) -> u64 {
        if self.is_guarded && !self.has_run_an_instruction {
            0
        } else {
            self.by_statement.unwrap_or(self.by_instruction)
        }
    }
}

struct Survey<'a> {
    trace: &'a Trace,
    programs: &'a Programs,
    coverage: Coverage,
    /// Each file as results name it, or None if it is not the user's.
    names: HashMap<Arc<str>, Option<String>>,
    /// The line whose instructions start at each address. A debugger shows the last statement there instead.
    owners: BTreeMap<u32, SourceLine>,
}

impl Coverage {
    pub fn of(trace: &Trace, programs: &Programs) -> Self {
        let mut survey =
            Survey { trace, programs, coverage: Self::default(), names: HashMap::new(), owners: BTreeMap::new() };
        for program in programs.iter() {
            survey.add_lines(program);
            let functions = program.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
            // Aliases, such as the handlers that default to one, are a single function.
            let is_best = |it: &&Symbol| program.symbol_at(it.address).is_some_and(|(best, _)| best == *it);
            functions.filter(is_best).for_each(|function| survey.add_function(function, program));
        }
        survey.coverage
    }

    pub fn add(&mut self, other: &Self) {
        for (name, other) in &other.0 {
            let file = self.0.entry(name.clone()).or_default();
            file.owners.extend(other.owners.clone());
            other.lines.iter().for_each(|(line, runs)| *file.lines.entry(*line).or_default() += runs);
            for (name, (line, entries)) in &other.functions {
                file.functions.entry(name.clone()).or_insert((*line, 0)).1 += entries;
            }
            for (branch, ways) in &other.branches {
                let sums = file.branches.entry(branch.clone()).or_default();
                sums.resize(sums.len().max(ways.len()), 0);
                sums.iter_mut().zip(ways).for_each(|(sum, taken)| *sum += taken);
            }
        }
    }

    /// By file and number.
    pub fn lines(&self) -> Vec<CoveredLine> {
        let mut all = Vec::new();
        for (name, file) in &self.0 {
            let untaken = file.branches.iter().filter(|(_, ways)| ways.contains(&0));
            let untaken = BTreeSet::from_iter(untaken.map(|((line, ..), _)| *line));
            all.extend(file.lines.iter().map(|(&line, &runs)| CoveredLine {
                file: name.clone(),
                function: file.owners.get(&line).cloned(),
                line,
                runs,
                has_untaken_way: untaken.contains(&line),
            }));
        }
        all
    }

    pub fn lines_found(&self) -> usize {
        self.0.values().map(|file| file.lines.len()).sum()
    }

    pub fn lines_hit(&self) -> usize {
        self.0.values().map(|file| hit(file.lines.values())).sum()
    }

    pub fn branches_found(&self) -> usize {
        self.0.values().map(|file| file.ways().count()).sum()
    }

    pub fn branches_hit(&self) -> usize {
        self.0.values().map(|file| hit(file.ways())).sum()
    }

    /// A tracefile, as `genhtml` and coverage services read.
    pub fn lcov(&self) -> String {
        let mut text = String::new();
        let one_line = |name: &str| name.replace(char::is_control, "?");
        for (name, file) in &self.0 {
            let _ = writeln!(text, "SF:{}", one_line(name));
            for (name, (line, entries)) in &file.functions {
                let _ = writeln!(text, "FN:{line},{0}\nFNDA:{entries},{0}", one_line(name));
            }
            let entered = hit(file.functions.values().map(|(_, entries)| entries));
            let _ = writeln!(text, "FNF:{}\nFNH:{entered}", file.functions.len());
            let mut before = (0, 0);
            for ((line, ..), ways) in &file.branches {
                let block = if before.0 == *line { before.1 + 1 } else { 0 };
                before = (*line, block);
                for (way, taken) in ways.iter().enumerate() {
                    let taken = if hit(ways.iter()) == 0 { "-".into() } else { taken.to_string() };
                    let _ = writeln!(text, "BRDA:{line},{block},{way},{taken}");
                }
            }
            let _ = writeln!(text, "BRF:{}\nBRH:{}", file.ways().count(), hit(file.ways()));
            for (line, runs) in &file.lines {
                let _ = writeln!(text, "DA:{line},{runs}");
            }
            let _ = writeln!(text, "LF:{}\nLH:{}\nend_of_record", file.lines.len(), hit(file.lines.values()));
        }
        text
    }
}

impl File {
    fn ways(&self) -> impl Iterator<Item = &u64> {
        self.branches.values().flatten()
    }
}

fn hit<'a>(counts: impl Iterator<Item = &'a u64>) -> usize {
    counts.filter(|count| **count > 0).count()
}

impl Survey<'_> {
    fn file(&mut self, source: &SourceLine, address: u32) -> Option<&mut File> {
        let name = self.names.entry(source.file.clone()).or_insert_with(|| {
            let compiled = Location { file: Some(source.file.to_string()), line: Some(1), ..Location::default() };
            let shown = self.programs.located(address, None, Some(source)).file?;
            // A folder above the project may have any name.
            let path = format!("/{}", shown.replace('\\', "/").to_ascii_lowercase());
            (!library::holds(&compiled) && !OTHERS_CODE.iter().any(|part| path.contains(part))).then_some(shown)
        });
        Some(self.coverage.0.entry(name.clone()?).or_default())
    }

    fn count(&self, address: u32) -> u64 {
        self.trace.counts.get(&address).copied().unwrap_or(0)
    }

    fn busiest(&self, range: Range<u32>) -> u64 {
        self.trace.counts.range(range.start..range.end.max(range.start)).map(|(_, runs)| *runs).max().unwrap_or(0)
    }

    fn add_lines(&mut self, program: &Program) {
        let mut lines: HashMap<SourceLine, (u32, Runs)> = HashMap::new();
        for row in program.line_rows() {
            let Range { start, end } = row.range;
            let Some(first) = instruction_at(program, start) else { continue };
            let runs = match first.operation {
                _ if row.is_empty => self.count(start),
                // An IT instruction runs whether or not the line that it guards does.
                Operation::IfThen(_) if first.end() < end => self.busiest(first.end()..end),
                _ => self.busiest(start..end),
            };
            self.owners.extend((!row.is_empty).then(|| (start, row.source.clone())));
            let (_, own) = lines.entry(row.source).or_insert((start, Runs::default()));
            own.is_guarded |= !row.is_empty && matches!(first.operation, Operation::IfThen(_));
            own.has_run_an_instruction |= !row.is_empty && runs > 0;
            own.by_instruction = own.by_instruction.max(runs);
            own.by_statement = own.by_statement.max(row.is_marked_statement.then_some(runs));
            // A line that only calls an inlined function may have no instruction, or only one that handles an error.
            for call in program.inline_chain(start).into_iter().filter_map(|function| function.call_site) {
                let (_, caller) = lines.entry(call).or_insert((start, Runs::default()));
                caller.has_run_an_instruction |= runs > 0;
                caller.by_instruction = caller.by_instruction.max(runs);
            }
        }
        for (source, (address, runs)) in lines {
            let owner = self.programs.function_at(address).map(|function| (source.line, function.name));
            if let Some(file) = self.file(&source, address).filter(|_| source.line > 0) {
                file.owners.extend(owner);
                *file.lines.entry(source.line).or_default() += runs.count();
            }
        }
    }

    fn add_function(&mut self, function: &Symbol, program: &Program) {
        let (start, end) = (function.address, function.address.saturating_add(function.size));
        // An inlined call may come first, and the function belongs to the file that makes it.
        let outermost = program.inline_chain(start).into_iter().filter_map(|it| it.call_site).next_back();
        let Some(home) = outermost.or_else(|| Some(program.line_at(start)?.source)) else { return };
        let line = program.function_at(start).and_then(|it| it.declared_at()).filter(|it| it.file == home.file);
        let entries = self.count(start);
        if let Some(file) = self.file(&home, start) {
            let line = line.unwrap_or(home).line;
            file.functions.entry(function.linkage_name.clone()).or_insert((line, 0)).1 += entries;
        }
        let (mut address, mut it, mut comparison, mut last_guard) = (start, ItState::OUTSIDE, start, None);
        while address < end && program.is_code(address) {
            let Some(instruction) = instruction_at(program, address) else {
                address = address.saturating_add(2);
                continue;
            };
            let (mut decider, is_guarded) = (Some(address), it.is_inside());
            it = it.advanced();
            match instruction.operation {
                // An IT has the line that it guards, not that of the decision, and one decision may need several.
                Operation::IfThen(block) => {
                    let guard = Some((comparison, block.0 >> 5));
                    decider = (std::mem::replace(&mut last_guard, guard) != guard).then_some(comparison);
                    it = block;
                }
                Operation::Data { op, set_flags, .. } if op.is_comparison() || set_flags && !is_guarded => {
                    comparison = address
                }
                Operation::Float(FloatOperation::Status { .. }) => comparison = address,
                _ => {}
            }
            if let Some(ways) = self.ways(&instruction, program, start..end)
                && let Some(source) = decider.and_then(|it| Some(self.owners.range(start..=it).next_back()?.1.clone()))
                && let Some(file) = self.file(&source, address)
            {
                file.branches.insert((source.line, function.linkage_name.clone(), address - start), ways);
            }
            address = instruction.end();
        }
    }

    /// How often a decision went each way. None for any other instruction.
    fn ways(&self, instruction: &Instruction, program: &Program, function: Range<u32>) -> Option<Vec<u64>> {
        let from = instruction.address;
        let jumps = |to| self.trace.jumps.get(&(from, to)).copied().unwrap_or(0);
        let taken = match (instruction.operation, instruction.flow()) {
            (Operation::IfThen(_), _) => self.count(instruction.end()),
            (_, Flow::Branch(Destination::Address(to))) if instruction.is_conditional() => jumps(to),
            (_, Flow::Branch(Destination::Computed)) => {
                let targets = cases(instruction, program, function);
                return (targets.len() > 1).then(|| targets.into_iter().map(jumps).collect());
            }
            _ => return None,
        };
        Some(vec![taken, self.count(from).saturating_sub(taken)])
    }
}

/// None in a literal pool or a table.
fn instruction_at(program: &Program, address: u32) -> Option<Instruction> {
    let bytes = program.loaded_bytes(address, 4).or_else(|| program.loaded_bytes(address, 2))?;
    thumb::decode(address, bytes, ItState::OUTSIDE).filter(|_| !program.is_data_in_code(address))
}

/// Where a `switch` can go, by the table that follows its branch.
fn cases(branch: &Instruction, program: &Program, function: Range<u32>) -> BTreeSet<u32> {
    let (table, width) = match branch.operation {
        Operation::TableBranch { halfwords, .. } => (branch.end(), 1 + usize::from(halfwords)),
        _ => (branch.end().next_multiple_of(4), 4),
    };
    let entries = (table..function.end).step_by(width).take_while(|entry| program.is_data_in_code(*entry));
    let values = entries.filter_map(|entry| program.loaded_bytes(entry, width));
    let values = values.map(|bytes| bytes.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte)));
    let targets = values.map(|value| if width == 4 { value & !1 } else { table.wrapping_add(2 * value) });
    targets.filter(|target| function.contains(target) && !program.is_data_in_code(*target)).collect()
}
