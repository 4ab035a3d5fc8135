//! Searching the programs by name, prefix, line or address.

use gimli::constants as dw;
use schemars::JsonSchema;
use serde::Serialize;

use super::breakpoints::split_file;
use super::dwarf::Die;
use super::lookup::is_type;
use super::{Function, Global, Location, Programs, SourceLine, Storage, Symbol, SymbolKind, Type, Variable, names};
use crate::limits::{MAX_LISTED_MEMBERS, MAX_MATCHES};
use base::{Address, ErrorCode, Result, parse_number};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MatchKind {
    Function,
    Inlined,
    Line,
    Variable,
    #[default]
    Label,
    Type,
    Enumerator,
    Macro,
}

/// A `Location`, and what is there. Types, enumerators and macros have no address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Match {
    pub kind: MatchKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub source_is_newer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u32>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub ty: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Found {
    pub matches: Vec<Match>,
    /// How many more there are.
    pub omitted: usize,
    pub note: Option<String>,
}

impl Match {
    fn at(kind: MatchKind, location: Location) -> Self {
        let Location { function, file, line, address, source, source_is_newer } = location;
        Self { kind, function, file, line, address: Some(address), source, source_is_newer, ..Self::default() }
    }

    fn typed(self, ty: &Type) -> Self {
        Self { size: self.size.or(ty.size()), ty: Some(ty.to_string()), ..self }
    }
}

impl Programs {
    /// A name finds what has exactly that name, or else the symbols that begin with it, or else those that contain it.
    pub fn search(&self, query: &str) -> Result<Found> {
        let query = query.trim();
        let mut found = if query.starts_with('*') || parse_number(query).is_some() {
            self.search_address(self.parse_address(query.trim_start_matches('*').trim())?)
        } else if let Some(prefix) = query.strip_suffix('*').filter(|prefix| !prefix.contains(' ')) {
            self.search_part(prefix)
        } else {
            self.require(query)?;
            let found = if split_file(query).0.is_some() { self.search_place(query) } else { self.search_name(query) };
            match found {
                Err(error) if error.code == ErrorCode::SymbolNotFound => {
                    Found { note: Some(format!("{error}. {}", error.hint)), ..Found::default() }
                }
                found => found?,
            }
        };
        found.omitted += found.matches.len().saturating_sub(MAX_MATCHES);
        found.matches.truncate(MAX_MATCHES);
        Ok(found)
    }

    fn search_address(&self, address: u32) -> Found {
        let is_data = self.symbol_at(address).is_some_and(|(symbol, _)| symbol.kind == SymbolKind::Data);
        let matches = if self.is_code(address) && !is_data {
            let chain = self.inline_chain(address);
            let frame = |(depth, location)| match chain.get(depth) {
                Some(Function { inlined: true, .. }) => Match::at(MatchKind::Inlined, location),
                Some(function) => Match {
                    name: self.describe_address(address & !1),
                    size: Some(function.size()),
                    ..Match::at(MatchKind::Function, location)
                }
                .typed_as(function),
                None => Match::at(MatchKind::Line, location),
            };
            self.frame_locations(address, false).into_iter().enumerate().map(frame).collect()
        } else {
            let symbol = self.symbol_at(address).map(|(symbol, _)| symbol);
            let named = |symbol| Match {
                name: self.describe_data(address),
                address: Some(Address(address)),
                ..self.symbol_match(symbol)
            };
            symbol.map(named).into_iter().collect::<Vec<_>>()
        };
        let note = matches.is_empty().then(|| {
            match self.program_at(address).and_then(|program| program.section_at(address)) {
                Some(section) => format!("{} is in the section {}, but in no symbol", Address(address), section.name),
                None => format!("{} is not in the image", Address(address)),
            }
        });
        Found { matches, omitted: 0, note }
    }

    fn search_place(&self, query: &str) -> Result<Found> {
        if let (Some(file), name) = split_file(query)
            && !name.starts_with(|c: char| c.is_ascii_digit())
        {
            let file = self.find_file(file)?;
            let shown = self.located(0, None, Some(&SourceLine { file, line: 1 })).file;
            let mut found = self.search_name(name)?;
            found.matches.retain(|found| found.file == shown);
            found.note = found.matches.is_empty().then(|| format!("that file defines no `{name}`"));
            return Ok(found);
        }
        let resolved = self.resolve_breakpoint(query)?;
        let sized = |location: Location| {
            let size = self.line_at(location.address.0).map(|span| span.range.end - location.address.0);
            Match { size, ..Match::at(MatchKind::Line, location) }
        };
        Ok(Found { matches: resolved.locations.into_iter().map(sized).collect(), omitted: 0, note: resolved.note })
    }

    fn search_name(&self, name: &str) -> Result<Found> {
        let mut matches: Vec<_> = self
            .functions_named(name)
            .iter()
            .take(10 * MAX_MATCHES)
            .map(|function| self.function_match(function))
            .collect();
        let bare =
            ["struct ", "union ", "enum ", "class "].iter().find_map(|tag| name.strip_prefix(tag)).unwrap_or(name);
        let is_named = |die: &Die| super::lookup::full_name(die).is_some_and(|full| names::matches(bare, &full));
        let (mut seen, mut lacks_storage) = (Vec::new(), false);
        for die in self.iter().flat_map(|program| program.debug().named(bare)).filter(is_named) {
            let found = self.entry_match(&die);
            lacks_storage |= found.is_none() && die.tag() == dw::DW_TAG_variable;
            let Some(found) = found
                .filter(|found| bare == name || found.name.as_deref().is_some_and(|own| own == name || own == bare))
            else {
                continue;
            };
            let identity = (found.kind, found.name.clone(), found.address, found.size, found.value.clone());
            if !seen.contains(&identity) {
                seen.push(identity);
                matches.push(found);
            }
        }
        if matches.is_empty() {
            matches.extend(self.symbols_named(name).into_iter().map(|symbol| self.symbol_match(symbol)));
            matches.extend(self.iter().flat_map(|program| program.debug().macros(name)).map(|(meaning, _)| {
                let parameters = meaning.parameters.map(|names| format!("({})", names.join(", "))).unwrap_or_default();
                let value = Some(meaning.body.chars().take(400).collect());
                Match { kind: MatchKind::Macro, name: Some(format!("{name}{parameters}")), value, ..Match::default() }
            }));
        }
        if !matches.is_empty() {
            return Ok(Found { matches, ..Found::default() });
        }
        let mut found = self.search_part(name.trim_end_matches('*'));
        found.note = if lacks_storage {
            Some(format!("`{name}` has no storage: it was optimised away, or discarded by the linker"))
        } else if self.describes_function(name) {
            Some(self.unknown_function(name).message)
        } else if found.matches.is_empty() {
            let error = base::Error::new(ErrorCode::SymbolNotFound, format!("nothing is called `{name}`"));
            return Err(error.hint("Try a shorter part of the name.").suggest(name, self.global_names()));
        } else {
            None
        };
        Ok(found)
    }

    fn search_part(&self, part: &str) -> Found {
        let part = part.to_lowercase();
        let symbols = |fits: &dyn Fn(&str) -> bool| {
            let all = self.iter().flat_map(|program| program.symbols());
            all.filter(|symbol| symbol.kind != SymbolKind::Label && fits(&symbol.name.to_lowercase()))
                .collect::<Vec<_>>()
        };
        let mut symbols = Some(symbols(&|name| name.starts_with(&part)))
            .filter(|found| !found.is_empty())
            .unwrap_or_else(|| symbols(&|name| name.contains(&part)));
        symbols.sort_by_key(|symbol| &symbol.name);
        let brief = |symbol: &&Symbol| Match { source: None, source_is_newer: false, ..self.symbol_match(symbol) };
        Found {
            matches: symbols.iter().take(MAX_MATCHES).map(brief).collect(),
            omitted: symbols.len().saturating_sub(MAX_MATCHES),
            note: None,
        }
    }

    fn function_match(&self, function: &Function) -> Match {
        let depth = self.inline_chain(function.entry).iter().position(|there| there == function);
        let mut frames = self.frame_locations(function.entry, false);
        let location = match depth.filter(|depth| *depth < frames.len()) {
            // An inlined copy is told from the others by where it is called.
            Some(depth) => frames.swap_remove((depth + usize::from(function.inlined)).min(frames.len() - 1)),
            None => self.located(function.entry, Some(function.name.clone()), None),
        };
        // IAR gives no line for a call that it inlines, so a function that begins with one has only its declared line.
        let location = match function.declared_at().filter(|_| location.line.is_none() && !function.inlined) {
            Some(declared) => self.located(function.entry, location.function, Some(&declared)),
            None => location,
        };
        let kind = if function.inlined { MatchKind::Inlined } else { MatchKind::Function };
        Match { name: Some(function.name.clone()), size: Some(function.size()), ..Match::at(kind, location) }
            .typed_as(function)
    }

    fn variable_match(&self, variable: &Variable, address: u32) -> Match {
        let location = self.located(address, None, variable.declared_at().as_ref());
        Match { name: super::lookup::full_name(&variable.die), ..Match::at(MatchKind::Variable, location) }
            .typed(&variable.ty())
    }

    fn symbol_match(&self, symbol: &Symbol) -> Match {
        let described = match symbol.kind {
            SymbolKind::Function => {
                self.function_at(symbol.address).filter(|f| f.entry == symbol.address).map(|f| self.function_match(&f))
            }
            SymbolKind::Data => {
                self.variable_at(symbol.address).map(|(variable, _)| self.variable_match(&variable, symbol.address))
            }
            SymbolKind::Label => None,
        };
        let kind = match symbol.kind {
            SymbolKind::Function => MatchKind::Function,
            SymbolKind::Data => MatchKind::Variable,
            SymbolKind::Label => MatchKind::Label,
        };
        let size = (symbol.size > 0).then_some(symbol.size);
        let plain = || Match { kind, address: Some(Address(symbol.address)), size, ..Match::default() };
        Match { name: Some(symbol.name.clone()), ..described.unwrap_or_else(plain) }
    }

    fn entry_match(&self, die: &Die) -> Option<Match> {
        let unplaced = |kind| Match {
            address: None,
            name: die.qualified_name(),
            ..Match::at(kind, self.located(0, None, die.declared_at().as_ref()))
        };
        if is_type(die) {
            let ty = Type::of(Some(die));
            let mut members = ty.outline();
            if members.len() > MAX_LISTED_MEMBERS {
                let more = members.split_off(MAX_LISTED_MEMBERS).len();
                members.push(format!("... {more} more"));
            }
            return Some(
                Match { name: Some(ty.to_string()), members, source: None, ..unplaced(MatchKind::Type) }
                    .typed(&ty.peeled()),
            );
        }
        match Global::of(die)? {
            Global::Enumerator(ty, value) => {
                Some(Match { value: Some(value.to_string()), ..unplaced(MatchKind::Enumerator) }.typed(&ty))
            }
            Global::Variable(variable) => match variable.storage(None) {
                // Prefer the definition to a declaration in a header.
                Storage::Static(address) => Some(
                    self.variable_match(
                        &self
                            .variable_at(address)
                            .filter(|(it, _)| it.name() == variable.name())
                            .map_or(variable, |(defined, _)| defined),
                        address,
                    ),
                ),
                Storage::Constant(_) | Storage::Computed(_) => {
                    Some(unplaced(MatchKind::Variable).typed(&variable.ty()))
                }
                Storage::OptimizedOut | Storage::Discarded => None,
            },
        }
    }
}

impl Match {
    fn typed_as(self, function: &Function) -> Self {
        if function.has_debug_info() { self.typed(&function.ty()) } else { self }
    }
}
