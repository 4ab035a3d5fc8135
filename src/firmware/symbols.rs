//! The ELF symbol table, which is there even when debug information is not.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use object::{Architecture, Object, ObjectSymbol};

use super::range_map::RangeMap;
use super::{Section, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Data,
    /// A bare address, as linker scripts define them.
    Label,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Demangled, without a hash or parameters.
    pub name: String,
    pub linkage_name: String,
    pub address: u32,
    pub size: u32,
    pub kind: SymbolKind,
    pub global: bool,
    pub weak: bool,
    /// The source file of a local symbol, as the symbol table names it.
    pub file: Option<Arc<str>>,
}

pub(super) struct SymbolTable {
    /// By address; among aliases, the one that names the place best comes first.
    symbols: Vec<Symbol>,
    /// Each symbol's index and where it ends.
    covering: RangeMap<(usize, u32)>,
    by_name: OnceLock<HashMap<String, usize>>,
    /// Arm's mapping symbols: from each address on, whether data follows.
    data_marks: Vec<(u32, bool)>,
}

impl SymbolTable {
    pub fn read(file: &object::File, sections: &[Section]) -> Self {
        let code_mask = if file.architecture() == Architecture::Arm { !1 } else { !0 };
        let (mut symbols, mut data_marks) = (Vec::new(), Vec::new());
        let mut source: Option<Arc<str>> = None;
        for entry in file.symbols().filter(|entry| !entry.is_undefined()) {
            let (Ok(name), Ok(address)) = (entry.name_bytes(), u32::try_from(entry.address())) else { continue };
            let kind = match entry.kind() {
                // A file's local symbols follow the entry that names it.
                object::SymbolKind::File => {
                    source = (!name.is_empty()).then(|| String::from_utf8_lossy(name).into());
                    continue;
                }
                object::SymbolKind::Text => SymbolKind::Function,
                object::SymbolKind::Data => SymbolKind::Data,
                // ST's start-up files and libgcc give these no type.
                _ if name == b"Default_Handler" || name == b"__gnu_cmse_nonsecure_call" => SymbolKind::Function,
                object::SymbolKind::Unknown | object::SymbolKind::Label => SymbolKind::Label,
                _ => continue,
            };
            match name {
                [b'$', mark @ (b'a' | b'd' | b't' | b'x')] | [b'$', mark @ (b'a' | b'd' | b't' | b'x'), b'.', ..] => {
                    data_marks.push((address, *mark == b'd'));
                }
                [] | [b'.', ..] => {}
                _ => {
                    let linkage_name = String::from_utf8_lossy(name).into_owned();
                    symbols.push(Symbol {
                        name: names::demangle(&linkage_name).into_owned(),
                        linkage_name,
                        address: if kind == SymbolKind::Function { address & code_mask } else { address },
                        size: entry.size().try_into().unwrap_or(0),
                        kind,
                        global: entry.is_global(),
                        weak: entry.is_weak(),
                        file: source.clone().filter(|_| !entry.is_global()),
                    });
                }
            }
        }
        symbols.sort_by_key(|s| (s.address, s.kind == SymbolKind::Label, s.size == 0, s.weak, Reverse(s.global)));
        data_marks.sort_by_key(|(address, is_data)| (*address, !is_data));
        Self { covering: extents(&symbols, sections), symbols, by_name: OnceLock::new(), data_marks }
    }

    pub fn all(&self) -> &[Symbol] {
        &self.symbols
    }

    /// A global symbol is preferred to a local one of the same name.
    pub fn named(&self, name: &str) -> Option<&Symbol> {
        let by_name = self.by_name.get_or_init(|| {
            let indexed = |global| self.symbols.iter().enumerate().rev().filter(move |(_, s)| s.global == global);
            let both_names = |(index, s): (usize, &Symbol)| [(s.name.clone(), index), (s.linkage_name.clone(), index)];
            indexed(false).chain(indexed(true)).flat_map(both_names).collect()
        });
        self.symbols.get(*by_name.get(name)?)
    }

    /// The function or datum that holds `address`, and where it ends.
    pub fn covering(&self, address: u32) -> Option<(&Symbol, u32)> {
        let (index, end) = self.covering.at(address).next()?;
        Some((self.symbols.get(*index)?, *end))
    }

    pub fn starting_at(&self, address: u32) -> impl Iterator<Item = &Symbol> {
        let first = self.symbols.partition_point(|symbol| symbol.address < address);
        self.symbols.iter().skip(first).take_while(move |symbol| symbol.address == address)
    }

    pub fn is_marked_as_data(&self, address: u32) -> bool {
        let count = self.data_marks.partition_point(|(start, _)| *start <= address);
        self.data_marks[..count].last().is_some_and(|(_, is_data)| *is_data)
    }
}

/// A function that states no size, as in assembler, reaches to the next symbol in its section.
fn extents(symbols: &[Symbol], sections: &[Section]) -> RangeMap<(usize, u32)> {
    let placed: Vec<_> = symbols.iter().enumerate().filter(|(_, symbol)| symbol.kind != SymbolKind::Label).collect();
    let extent = |(index, symbol): &(usize, &Symbol)| {
        let section = sections.iter().find(|section| section.holds(symbol.address))?;
        let end = if symbol.size == 0 && symbol.kind == SymbolKind::Function {
            let next = placed.get(placed.partition_point(|(_, other)| other.address <= symbol.address));
            next.map_or(u32::MAX, |(_, next)| next.address).min(section.address.saturating_add(section.size))
        } else {
            symbol.address.saturating_add(symbol.size.max(1))
        };
        Some((symbol.address..end, (*index, end)))
    };
    placed.iter().filter_map(extent).collect()
}
