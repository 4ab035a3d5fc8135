//! From `function`, `file:line` or `*address` to every live address that it means.

use std::collections::BTreeSet;
use std::sync::Arc;

use gimli::constants as dw;

use super::dwarf::{Die, Unit};
use super::{Function, Location, Programs, Scope, SymbolKind, asynchronous, names};
use base::foreign_path::{self, same_file};
use base::{Address, Error, ErrorCode, Means, Result, parse_number};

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
pub(super) type CodePoint = (u32, usize);

pub(super) fn not_found(message: String) -> Error {
    Error::new(ErrorCode::SymbolNotFound, message)
}

pub(super) fn discarded(what: &str) -> Error {
    not_found(format!("{what} was discarded by the linker, because nothing uses it"))
        .hint("It is not in the image. If it should run, call it; if it is an interrupt handler, check its spelling.")
}

impl Programs {
    pub fn resolve_breakpoint(&self, spec: &str) -> Result<Resolved> {
        let spec = spec.trim();
        let (places, note) = if let Some(address) = spec.strip_prefix('*').or(parse_number(spec).map(|_| spec)) {
            (vec![(self.parse_address(address.trim())? & !1, 0)], None)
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
        let location = |(address, depth): &CodePoint| self.frame_locations(*address, false).into_iter().nth(*depth);
        Ok(Resolved {
            locations: places.iter().map(|place| location(place).unwrap_or_else(|| self.location(place.0))).collect(),
            inline_depths: places.iter().map(|(_, depth)| *depth).collect(),
            note,
        })
    }

    /// Reads `NUMBER`, `SYMBOL` or `SYMBOL+NUMBER`.
    pub(super) fn parse_address(&self, text: &str) -> Result<u32> {
        let (base, offset) = text.split_once('+').map_or((text, "0"), |(base, offset)| (base.trim(), offset));
        if parse_number(base).is_some_and(|number| number < 0x10000 && !base.starts_with('0')) {
            return Err(Error::invalid_argument(format!("`{text}` may be a line or an address"))
                .hint("Write a line as main.c:42, and an address as *0x08000200."));
        }
        let base = match self.find_symbol(base.trim_start_matches('&'), &Scope::default())? {
            Some(symbol) => symbol.address,
            None if base.starts_with(|c: char| c.is_ascii_digit()) => base.parse::<Address>()?.0,
            None => return Err(self.unknown_function(base)),
        };
        Ok(base.wrapping_add(offset.parse::<Address>()?.0))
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
        match &foreign_path::best_matches(typed, known.iter().cloned())[..] {
            [file, others @ ..] if others.iter().all(|other| same_file(other, file)) => Ok(file.clone()),
            [] => {
                let name = foreign_path::file_name(typed);
                let error = not_found(format!("no file called {typed} was compiled into the image"));
                Err(match foreign_path::best_matches(name, known.iter().cloned()).join(", ") {
                    same_name if same_name.is_empty() => {
                        error.suggest(name, known.iter().map(|path| foreign_path::file_name(path)))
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
        self.iter().flat_map(|program| program.debug().units()).filter(|unit| !unit.holds_only_types())
    }

    /// The DWARF entries of the function `name`, including copies that the linker discarded.
    fn function_dies(&self, name: &str) -> Vec<Die> {
        let is_named = |die: &Die| {
            let plain_path = die.is_async_body().then(|| asynchronous::source_name(&die.scopes().join("::")));
            let mut spellings = [Function::name_of(die), die.qualified_name(), plain_path].into_iter().flatten();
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

    fn function_places(&self, file: Option<&str>, name: &str) -> Result<Vec<CodePoint>> {
        let name = name.strip_suffix("()").filter(|stem| !stem.ends_with("operator")).unwrap_or(name);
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
        // What has an async function's name, but is not its body, only makes its future or spawns it.
        let bodies: Vec<_> = functions.iter().filter(|it| it.is_async()).map(|it| it.name.clone()).collect();
        functions.retain(|it| it.is_async() || !bodies.iter().any(|body| names::matches(&it.name, body)));
        let place = |function: &Function| {
            let start = function.is_async().then(|| self.start_of_async_body(function)).flatten();
            let address = start.unwrap_or_else(|| self.after_prologue(function)) & !1;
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
                .hint_by(Means::LookUpCode, "A breakpoint on its name stops in each copy. List the copies.");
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
}

/// Splits `file:rest` at the first colon that is neither a drive's nor part of `::`.
pub(super) fn split_file(spec: &str) -> (Option<&str>, &str) {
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
