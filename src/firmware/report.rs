//! What takes the room in an image, and what changed between two builds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Program, Symbol, SymbolKind};
use crate::limits::{MAX_LISTED_SECTIONS, MAX_LISTED_SYMBOLS};
use base::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    Flash,
    Ram,
    /// It runs in RAM, and its initial contents are in flash.
    Both,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Occupant {
    pub name: String,
    pub address: Address,
    pub size: u32,
    pub memory: Memory,
}

/// This build against another. A positive change means that this one is larger.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Difference {
    /// Whether both put the same bytes at the same addresses.
    pub identical: bool,
    pub flash_change: i64,
    pub ram_change: i64,
    pub symbols_changed: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<SymbolChange>,
}

/// A size of 0 means that the build has no such symbol.
#[derive(Debug, Serialize, JsonSchema)]
pub struct SymbolChange {
    pub name: String,
    pub size: u64,
    pub other_size: u64,
    pub change: i64,
}

fn shortened(name: &str) -> String {
    const LONGEST: usize = 100;
    name.chars().take(LONGEST).chain(name.chars().nth(LONGEST).map(|_| '…')).collect()
}

impl Program {
    /// The largest sections, by address.
    pub fn occupied_sections(&self) -> Vec<Occupant> {
        let mut sections: Vec<_> = self.occupants().collect();
        sections.sort_by_key(|section| Reverse(section.size));
        sections.truncate(MAX_LISTED_SECTIONS);
        sections.sort_by_key(|section| section.address);
        sections
    }

    fn occupants(&self) -> impl Iterator<Item = Occupant> + '_ {
        self.footprints().filter_map(|part| {
            let (memory, range) = match (part.flash, part.ram) {
                (Some(_), Some(ram)) => (Memory::Both, ram),
                (None, Some(ram)) => (Memory::Ram, ram),
                (flash, None) => (Memory::Flash, flash?),
            };
            Some(Occupant { name: shortened(&part.section.name), address: range.address, size: range.length, memory })
        })
    }

    /// Symbols that share an address are counted once.
    fn sized_symbols(&self) -> impl Iterator<Item = &Symbol> {
        let aliases = self.symbols().chunk_by(|a, b| a.address == b.address).filter_map(<[Symbol]>::first);
        aliases.filter(|symbol| symbol.size > 0 && symbol.kind != SymbolKind::Label)
    }

    /// The largest in flash and the largest in RAM, by size.
    pub fn largest_symbols(&self) -> Vec<Occupant> {
        let sections: Vec<_> = self.occupants().collect();
        let mut symbols: Vec<_> = self.sized_symbols().collect();
        symbols.sort_by_key(|symbol| Reverse(symbol.size));
        let mut counts = [0; 2];
        let listed = |symbol: &Symbol| {
            let holds = |section: &&Occupant| symbol.address.wrapping_sub(section.address.0) < section.size;
            let memory = sections.iter().find(holds)?.memory;
            let count = &mut counts[usize::from(memory == Memory::Flash)];
            *count += 1;
            (*count <= MAX_LISTED_SYMBOLS).then(|| Occupant {
                name: shortened(&symbol.name),
                address: Address(symbol.address),
                size: symbol.size,
                memory,
            })
        };
        symbols.into_iter().filter_map(listed).collect()
    }

    pub fn difference_from(&self, other: &Self) -> Difference {
        let mut sizes = BTreeMap::<&str, [u64; 2]>::new();
        for (side, program) in [self, other].into_iter().enumerate() {
            for symbol in program.sized_symbols() {
                // GCC numbers static locals afresh in each build.
                let name = symbol
                    .name
                    .rsplit_once('.')
                    .filter(|(_, number)| number.parse::<u32>().is_ok())
                    .map_or(&*symbol.name, |(name, _)| name);
                sizes.entry(name).or_default()[side] += u64::from(symbol.size);
            }
        }
        let change = |new: u64, old: u64| new.wrapping_sub(old).cast_signed();
        let changed = sizes.into_iter().filter(|(_, [size, other_size])| size != other_size);
        let mut symbols: Vec<_> = changed
            .map(|(name, [size, other_size])| SymbolChange {
                name: shortened(name),
                size,
                other_size,
                change: change(size, other_size),
            })
            .collect();
        let symbols_changed = symbols.len();
        symbols.sort_by_key(|symbol| Reverse(symbol.change.unsigned_abs()));
        symbols.truncate(MAX_LISTED_SYMBOLS);
        let (new, old) = (self.usage(), other.usage());
        Difference {
            identical: self.stored().eq(other.stored()),
            flash_change: change(new.flash_bytes, old.flash_bytes),
            ram_change: change(new.ram_bytes, old.ram_bytes),
            symbols_changed,
            symbols,
        }
    }

    fn stored(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.footprints().filter_map(|part| Some((part.section.load_address?, part.section.contents.bytes())))
    }
}
