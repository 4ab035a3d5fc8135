//! From a line of source to the addresses at which it begins.

use std::sync::Arc;

use gimli::constants as dw;

use super::breakpoints::{CodePoint, discarded, not_found};
use super::dwarf::{Die, Row, Unit};
use super::function::nested_scopes;
use super::{Function, Programs, SourceLine};
use base::Result;
use base::foreign_path::{self, same_file};

impl Programs {
    /// The places of line `wanted`, or of the next line with code, and then a note that says so.
    pub(super) fn line_places(&self, file: &Arc<str>, wanted: u32) -> Result<(Vec<CodePoint>, Option<String>)> {
        let name = foreign_path::file_name(file);
        let rows = FileRows::read(self, file, wanted);
        let next_line = |rows: &[Row]| rows.iter().map(|row| row.line).filter(|line| *line >= wanted).min();
        let live: Vec<_> = rows.live.iter().map(|(_, row)| *row).collect();
        let next_discarded = next_line(&rows.discarded);
        let Some(line) = next_line(&live).filter(|line| next_discarded.is_none_or(|discarded| *line <= discarded))
        else {
            return Err(match next_discarded {
                Some(_) => discarded(&format!("the code at {name}:{wanted}")),
                None => not_found(format!("{name} has no code at or after line {wanted}")).hint(
                    match live.iter().map(|row| row.line).max() {
                        Some(last) => format!("Its last line with code is {last}."),
                        None => "None of its code is in the image.".into(),
                    },
                ),
            });
        };
        let source = SourceLine { file: file.clone(), line };
        let (mut blocks, mut places, mut next_function) = (Vec::new(), Vec::new(), None);
        for (unit, row) in rows.live.iter().filter(|(_, row)| row.line == line) {
            let block = unit.function_at(row.address).and_then(|real| innermost_block(&real, row.address));
            if blocks.contains(&block) && !begins_undescribed_copy(unit, row, block.as_ref()) {
                continue;
            }
            blocks.push(block);
            let real = self.function_at(row.address);
            let body = real.as_ref().map(|real| real.entry..self.after_prologue(real));
            let address = body.filter(|body| body.contains(&row.address)).map_or(row.address, |body| body.end);
            let chain = self.inline_chain(address);
            let depth = meant_depth(&chain, address, &source);
            let is_later =
                |function: &&Function| function.declared_at().is_some_and(|at| at.file == *file && at.line > wanted);
            next_function = chain.get(depth).filter(is_later).map(|function| function.name.clone());
            places.push((address, depth));
        }
        let note = match next_function {
            _ if line == wanted => self.shared_address_note(&places, wanted),
            None => Some(format!("line {wanted} has no code; moved forward to line {line}")),
            Some(next) => {
                let last_code = live.iter().map(|row| row.line).filter(|line| *line < wanted).max().unwrap_or(0);
                if let Some(empty) = rows.function_declared_in(last_code + 1..=wanted) {
                    return Err(self.unknown_function(&empty).context(format!("{name}:{wanted}")));
                }
                Some(format!("line {wanted} is in no function that has code; moved forward to line {line}, in {next}"))
            }
        };
        Ok((places, note))
    }

    /// Explains a stop that will be shown on another line than the one asked for.
    fn shared_address_note(&self, places: &[CodePoint], wanted: u32) -> Option<String> {
        let mut shown =
            places.iter().filter_map(|(address, depth)| self.frame_locations(*address, false).into_iter().nth(*depth));
        let other = shown.find(|location| location.line != Some(wanted))?;
        Some(format!("line {wanted} has no instruction before {other}, so the stop is shown there"))
    }
}

/// A line gets one breakpoint in each function, inlined copy, and block with variables.
fn innermost_block(real: &Die, address: u32) -> Option<Die> {
    let counts = |scope: &Die| {
        scope.tag() != dw::DW_TAG_lexical_block || scope.children().any(|child| child.tag() == dw::DW_TAG_variable)
    };
    nested_scopes(real, address, true).into_iter().rfind(counts)
}

/// Keil's armcc does not describe every inlined copy, so a header's line may come several times in one block.
fn begins_undescribed_copy(unit: &Unit, row: &Row, block: Option<&Die>) -> bool {
    let Some(here) = unit.line_at(row.address).map(|span| span.source) else { return false };
    let function = std::iter::successors(block.cloned(), Die::parent).find(|die| die.tag() != dw::DW_TAG_lexical_block);
    unit.producer().is_some_and(|producer| producer.contains("ArmCC"))
        && function.and_then(|function| function.declared_at()).is_some_and(|declared| declared.file != here.file)
        && unit.line_at(row.address.wrapping_sub(1)).is_none_or(|before| before.source != here)
}

/// A line that calls an inlined function shares its address with that function's first line.
fn meant_depth(chain: &[Function], address: u32, source: &SourceLine) -> usize {
    let mut unentered = chain.iter().take_while(|function| function.begins_at(address));
    unentered.position(|function| function.call_site.as_ref() == Some(source)).map_or(0, |index| index + 1)
}

/// The statements of one source file, from every unit that includes it.
struct FileRows<'a> {
    file: &'a str,
    units: Vec<Unit>,
    live: Vec<(Unit, Row)>,
    discarded: Vec<Row>,
}

impl<'a> FileRows<'a> {
    fn read(programs: &Programs, file: &'a str, wanted: u32) -> Self {
        let (mut shadowed, mut unmarked) = (Vec::new(), Vec::new());
        let mut rows = Self { file, units: Vec::new(), live: Vec::new(), discarded: Vec::new() };
        for unit in programs.units() {
            let is_file: Vec<_> =
                unit.files().iter().map(|path| path.as_ref().is_some_and(|path| same_file(path, file))).collect();
            if is_file.contains(&true) {
                let is_wanted = |row: &&Row| row.is_stmt && is_file.get(row.file as usize) == Some(&true);
                rows.live.extend(unit.live_rows().filter(is_wanted).map(|row| (unit.clone(), *row)));
                rows.discarded.extend(unit.discarded_rows().iter().filter(is_wanted));
                let is_unmarked =
                    |row: &&Row| !row.is_stmt && row.line == wanted && is_file.get(row.file as usize) == Some(&true);
                unmarked.extend(unit.live_rows().filter(is_unmarked).map(|row| (unit.clone(), *row)));
                let on_the_line = unit.shadowed_rows().filter(is_wanted).filter(|row| row.line == wanted);
                shadowed.extend(on_the_line.map(|row| (unit.clone(), *row)));
                rows.units.push(unit);
            }
        }
        // A line that only calls an inline function may have no row of its own. GDB then stops after that call.
        if rows.lacks(wanted) {
            let calls = rows.inlined_calls(wanted);
            rows.live.extend(if calls.is_empty() { shadowed } else { calls });
        }
        // With link-time optimisation, GCC may mark no row of a function as a statement. Any row of the line is used then.
        if rows.lacks(wanted) {
            unmarked.retain(|(_, row)| {
                let function = programs.inline_chain(row.address).into_iter().next();
                let mut later = rows.live.iter().filter(|(_, later)| later.line > wanted);
                function.is_some_and(|function| !later.any(|(_, later)| function.contains(later.address)))
            });
            rows.live.extend(unmarked);
        }
        rows
    }

    fn lacks(&self, line: u32) -> bool {
        self.live.iter().all(|(_, row)| row.line != line)
    }

    /// A row for the entry of each live inlined call that `line` makes.
    fn inlined_calls(&self, line: u32) -> Vec<(Unit, Row)> {
        let is_called_there = |die: &Die| {
            die.tag() == dw::DW_TAG_inlined_subroutine
                && die.called_at().is_some_and(|at| at.line == line && same_file(&at.file, self.file))
                && die.enclosing_function().is_some_and(|real| !real.live_ranges().is_empty())
        };
        let row = |die: Die| {
            let row = Row { address: Function::new(&die)?.entry, file: 0, line, is_stmt: true, ends_prologue: false };
            Some((die.unit, row))
        };
        self.units.iter().flat_map(Unit::dies).filter(is_called_there).filter_map(row).collect()
    }

    /// The last function whose definition begins on one of `lines`.
    fn function_declared_in(&self, lines: std::ops::RangeInclusive<u32>) -> Option<String> {
        let dies = self.units.iter().flat_map(Unit::dies);
        let definitions = dies.filter(|die| die.tag() == dw::DW_TAG_subprogram && !die.has(dw::DW_AT_declaration));
        let placed = definitions.filter_map(|die| Some((die.declared_at()?, die)));
        let within = placed.filter(|(at, _)| same_file(&at.file, self.file) && lines.contains(&at.line));
        within.max_by_key(|(at, _)| at.line)?.1.qualified_name()
    }
}
