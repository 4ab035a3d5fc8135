//! From `function`, `file:line` or `*address` to every live address that it means.

use std::collections::BTreeSet;
use std::sync::Arc;

use gimli::constants as dw;

use super::dwarf::{Die, Row, Unit};
use super::function::nested_scopes;
use super::paths::same_file;
use super::{Function, Location, Programs, SourceLine, SymbolKind, names, paths};
use crate::host::{Address, Error, ErrorCode, Result, parse_number};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// One for each live copy, by address. Never empty.
    pub locations: Vec<Location>,
    /// For each location, the frame there that was meant, as an index into `Programs::frame_locations`.
    pub inline_depths: Vec<usize>,
    /// Says how the place differs from the one that was asked for.
    pub note: Option<String>,
}

/// An address and an inline depth.
type Place = (u32, usize);

fn not_found(message: String) -> Error {
    Error::new(ErrorCode::SymbolNotFound, message)
}

fn discarded(what: &str) -> Error {
    not_found(format!("{what} was discarded by the linker, because nothing uses it"))
        .hint("It is not in the image. If it should run, call it; if it is an interrupt handler, check its spelling.")
}

impl Programs {
    pub fn resolve_breakpoint(&self, spec: &str) -> Result<Resolved> {
        let spec = spec.trim();
        let (places, note) = if let Some(address) = spec.strip_prefix('*').or(parse_number(spec).map(|_| spec)) {
            (vec![(self.code_address(address.trim())?, 0)], None)
        } else {
            self.require(spec)?;
            match split_file(spec) {
                (Some(file), rest) if rest.starts_with(|c: char| c.is_ascii_digit()) => {
                    // Compilers print `file:line:column`.
                    let line = rest.split(':').next().and_then(|line| line.parse().ok()).filter(|line| *line > 0);
                    let line = line.ok_or_else(|| Error::invalid_argument(format!("`{rest}` is not a line number")))?;
                    self.line_places(&self.find_file(file)?, line)?
                }
                (file, name) => (self.function_places(file, name)?, None),
            }
        };
        let mut places: Vec<_> = places.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
        places.dedup_by_key(|(address, _)| *address);
        let location = |(address, depth): &Place| self.frame_locations(*address, false).into_iter().nth(*depth);
        Ok(Resolved {
            locations: places.iter().map(|place| location(place).unwrap_or_else(|| self.location(place.0))).collect(),
            inline_depths: places.iter().map(|(_, depth)| *depth).collect(),
            note,
        })
    }

    /// Reads `NUMBER`, `SYMBOL` or `SYMBOL+NUMBER`.
    fn code_address(&self, text: &str) -> Result<u32> {
        let (base, offset) = text.split_once('+').map_or((text, "0"), |(base, offset)| (base.trim(), offset));
        if parse_number(base).is_some_and(|number| number < 0x10000 && !base.starts_with('0')) {
            return Err(Error::invalid_argument(format!("`{text}` may be a line or an address"))
                .hint("Write a line as main.c:42, and an address as *0x08000200."));
        }
        let base = match self.symbol(base.trim_start_matches('&')) {
            Some(symbol) => symbol.address,
            None if base.starts_with(|c: char| c.is_ascii_digit()) => base.parse::<Address>()?.0,
            None => return Err(self.unknown_function(base)),
        };
        Ok(base.wrapping_add(offset.parse::<Address>()?.0) & !1)
    }

    /// The one source file that `typed` names.
    pub fn find_file(&self, typed: &str) -> Result<Arc<str>> {
        self.require(typed)?;
        let mut known = BTreeSet::new();
        self.units().for_each(|unit| known.extend(unit.files().iter().flatten().cloned()));
        if known.is_empty() {
            return Err(Error::new(ErrorCode::NoSymbols, format!("the image has no line table to find {typed} in"))
                .hint("Build with -g, or give a function or an address."));
        }
        match &paths::best_matches(typed, known.iter().cloned())[..] {
            [file, others @ ..] if others.iter().all(|other| same_file(other, file)) => Ok(file.clone()),
            [] => {
                let name = paths::file_name(typed);
                let error = not_found(format!("no file called {typed} was compiled into the image"));
                Err(match paths::best_matches(name, known.iter().cloned()).join(", ") {
                    same_name if same_name.is_empty() => {
                        error.suggest(name, known.iter().map(|path| paths::file_name(path)))
                    }
                    same_name => error.hint(format!("Did you mean {same_name}?")),
                })
            }
            several => Err(Error::invalid_argument(format!(
                "{typed} is ambiguous: {}",
                several[..several.len().min(8)].join(", ")
            ))
            .hint("Give more of the path.")),
        }
    }

    pub(super) fn units(&self) -> impl Iterator<Item = Unit> + '_ {
        self.iter().flat_map(|program| program.debug().units())
    }

    /// The entries of the function `name`, live or not.
    fn function_dies(&self, name: &str) -> Vec<Die> {
        let is_named = |die: &Die| {
            let mut spellings = [Function::name_of(die), die.qualified_name()].into_iter().flatten();
            spellings.any(|full| names::matches(name, &full))
        };
        let is_function = |die: &Die| matches!(die.tag(), dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine);
        self.iter().flat_map(|program| program.debug().named(name)).filter(is_function).filter(is_named).collect()
    }

    /// Every live copy of the function `name`, inlined ones too.
    pub fn functions_named(&self, name: &str) -> Vec<Function> {
        let is_live = |die: &Die| die.enclosing_function().is_some_and(|real| !real.live_ranges().is_empty());
        let mut found: Vec<_> =
            self.function_dies(name).into_iter().filter(is_live).filter_map(|die| Function::new(&die)).collect();
        // Assembler, libraries without debug information, aliases, and names that only the linker knows.
        for program in self.iter() {
            let exact = program
                .symbol(name)
                .filter(|symbol| symbol.kind != SymbolKind::Data && program.is_code(symbol.address));
            let scoped = program.symbols().iter().filter(|symbol| {
                symbol.kind == SymbolKind::Function && symbol.name.ends_with(name) && names::matches(name, &symbol.name)
            });
            for symbol in exact.into_iter().chain(scoped) {
                let address = symbol.address & !1;
                if found.iter().all(|function| function.inlined || function.entry != address) {
                    let described = program.function_at(address).filter(|function| function.entry == address);
                    found
                        .push(described.unwrap_or_else(|| {
                            Function::of_symbol(symbol, address.saturating_add(symbol.size.max(2)))
                        }));
                }
            }
        }
        found.sort_by_key(|function| (function.inlined, function.entry));
        found.dedup_by_key(|function| (function.inlined, function.entry));
        found
    }

    fn function_places(&self, file: Option<&str>, name: &str) -> Result<Vec<Place>> {
        let name = name.strip_suffix("()").unwrap_or(name);
        let mut functions = self.functions_named(name);
        if functions.is_empty() {
            return Err(self.unknown_function(name));
        }
        if let Some(typed) = file {
            let file = self.find_file(typed)?;
            functions.retain(|function| function.declared_at().is_some_and(|source| same_file(&source.file, &file)));
            if functions.is_empty() {
                return Err(not_found(format!("`{name}` is not defined in {typed}")).hint("Leave the file out."));
            }
        }
        let place = |function: &Function| {
            let address = self.after_prologue(function) & !1;
            let chain = self.inline_chain(address);
            (address, chain.iter().position(|there| there == function).unwrap_or(chain.len().saturating_sub(1)))
        };
        Ok(functions.iter().map(place).collect())
    }

    /// Whether the debug information knows the function `name`, with or without code.
    pub fn describes_function(&self, name: &str) -> bool {
        !self.function_dies(name).is_empty()
    }

    /// Says why `name` has no address.
    pub fn unknown_function(&self, name: &str) -> Error {
        let dies = self.function_dies(name);
        if dies.iter().any(|die| die.tag() == dw::DW_TAG_subprogram && die.states_code()) {
            return discarded(&format!("`{name}`"));
        }
        if self.functions_named(name).iter().any(|function| function.inlined) {
            return not_found(format!("`{name}` is inlined wherever it is used, so it has no address of its own"))
                .hint("code_lookup lists its copies, and a breakpoint on its name stops in each.");
        }
        if !dies.is_empty() {
            return not_found(format!(
                "`{name}` has no code of its own: it was optimised away, or discarded by the linker"
            ))
            .hint("Stop in its caller, or build with -Og.");
        }
        if self.symbol(name).is_some() {
            return not_found(format!("`{name}` is data, not a function")).hint("To stop when it changes, use watch.");
        }
        let symbols = self.iter().flat_map(|program| program.symbols()).filter(|s| s.kind == SymbolKind::Function);
        let wants_path = name.contains("::");
        let known = symbols.filter_map(|s| if wants_path { Some(&*s.name) } else { names::components(&s.name).pop() });
        not_found(format!("there is no function `{name}`")).suggest(name, known)
    }

    fn line_places(&self, file: &Arc<str>, wanted: u32) -> Result<(Vec<Place>, Option<String>)> {
        let name = paths::file_name(file);
        let rows = FileRows::read(self, file);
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
            if blocks.contains(&block) {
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
            _ if line == wanted => None,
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
}

/// Splits `file:rest` at the first colon that is neither a drive's nor part of `::`.
fn split_file(spec: &str) -> (Option<&str>, &str) {
    let is_separator =
        |index: &usize| !spec[..*index].ends_with(':') && !spec[index + 1..].starts_with([':', '/', '\\']);
    let quotes: &[char] = &['\'', '"'];
    match spec.match_indices(':').map(|(index, _)| index).find(is_separator) {
        Some(index) => (Some(spec[..index].trim().trim_matches(quotes)), spec[index + 1..].trim()),
        None => match spec.split_once("::") {
            Some((file, name)) if file.contains('.') => (Some(file.trim_matches(quotes)), name),
            _ => (None, spec),
        },
    }
}

/// A line gets one breakpoint in each function, inlined copy, and block with variables.
fn innermost_block(real: &Die, address: u32) -> Option<Die> {
    let counts = |scope: &Die| {
        scope.tag() != dw::DW_TAG_lexical_block || scope.children().any(|child| child.tag() == dw::DW_TAG_variable)
    };
    nested_scopes(real, address, true).into_iter().rfind(counts)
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
    fn read(programs: &Programs, file: &'a str) -> Self {
        let mut rows = Self { file, units: Vec::new(), live: Vec::new(), discarded: Vec::new() };
        for unit in programs.units() {
            let is_file: Vec<_> =
                unit.files().iter().map(|path| path.as_ref().is_some_and(|path| same_file(path, file))).collect();
            if is_file.contains(&true) {
                let is_wanted = |row: &&Row| row.is_stmt && is_file.get(row.file as usize) == Some(&true);
                rows.live.extend(unit.live_rows().filter(is_wanted).map(|row| (unit.clone(), *row)));
                rows.discarded.extend(unit.discarded_rows().iter().filter(is_wanted));
                rows.units.push(unit);
            }
        }
        rows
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
