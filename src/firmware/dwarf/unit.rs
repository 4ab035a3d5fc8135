//! One compilation unit. Each of its tables is read on first use, and damage to one unit does not affect the others.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, DebugInfoOffset, DwTag, UnitHeader, UnitType, constants as dw};

use super::lines::LineTable;
use super::split::SplitUnit;
use super::{DebugInfo, Die, Reader, text};
use crate::firmware::names;
use crate::firmware::range_map::RangeMap;
use base::foreign_path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Rust,
    Assembler,
}

/// One entry's position in its unit's tree. Its attributes stay in the file until they are asked for.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub offset: u32,
    pub tag: DwTag,
    /// The root is its own parent.
    pub parent: u32,
    /// The index after its last descendant.
    pub end: u32,
}

#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    is_complete: bool,
}

pub(super) struct UnitData {
    pub header: UnitHeader<Reader>,
    /// Where it starts in the ELF file's `.debug_info`, if it is there.
    pub offset: Option<DebugInfoOffset>,
    /// With split DWARF, the unit that holds the entries.
    pub split: Option<Box<SplitUnit>>,
    parsed: OnceLock<Option<Box<gimli::Unit<Reader>>>>,
    tree: OnceLock<Tree>,
    language: OnceLock<Language>,
    functions: OnceLock<RangeMap<u32>>,
    has_location_lists: OnceLock<bool>,
    pub files: OnceLock<Vec<Option<Arc<str>>>>,
    pub lines: OnceLock<LineTable>,
}

impl UnitData {
    pub fn new(header: UnitHeader<Reader>) -> Self {
        Self {
            offset: header.debug_info_offset(),
            header,
            split: None,
            parsed: OnceLock::new(),
            tree: OnceLock::new(),
            language: OnceLock::new(),
            functions: OnceLock::new(),
            has_location_lists: OnceLock::new(),
            files: OnceLock::new(),
            lines: OnceLock::new(),
        }
    }

    pub fn of_split_types(split: SplitUnit) -> Self {
        let header = split.unit.header.clone();
        Self { offset: None, split: Some(Box::new(split)), ..Self::new(header) }
    }
}

#[derive(Clone)]
pub(in crate::firmware) struct Unit {
    pub debug: Arc<DebugInfo>,
    /// A valid index into `debug.units`.
    index: usize,
}

impl PartialEq for Unit {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.debug, &other.debug) && self.index == other.index
    }
}

impl Unit {
    pub(super) fn new(debug: &Arc<DebugInfo>, index: usize) -> Self {
        Self { debug: debug.clone(), index }
    }

    pub(super) fn index(&self) -> usize {
        self.index
    }

    pub(super) fn data(&self) -> &UnitData {
        &self.debug.units[self.index]
    }

    /// The unit that holds the entries.
    pub(super) fn parsed(&self) -> Option<gimli::UnitRef<'_, Reader>> {
        match &self.data().split {
            Some(split) => Some(split.unit.unit_ref(&split.dwarf)),
            None => self.linked(),
        }
    }

    /// The unit that holds the line table and the address ranges: with split DWARF, the skeleton.
    pub(super) fn linked(&self) -> Option<gimli::UnitRef<'_, Reader>> {
        if self.data().split.is_some() && self.holds_only_types() {
            return self.parsed();
        }
        let (dwarf, header) = (&self.debug.dwarf, &self.data().header);
        let parse = || {
            let mut tables = self.debug.abbreviations.lock();
            let offset = header.debug_abbrev_offset().0;
            let table = tables.get(&offset).cloned().or_else(|| dwarf.abbreviations(header).ok())?;
            tables.insert(offset, table.clone());
            gimli::Unit::new_with_abbreviations(dwarf, header.clone(), table).ok().map(Box::new)
        };
        Some(self.data().parsed.get_or_init(parse).as_ref()?.unit_ref(dwarf))
    }

    fn tree(&self) -> &Tree {
        self.data().tree.get_or_init(|| {
            let mut nodes = Vec::new();
            let is_complete = self.parsed().is_some_and(|unit| read_nodes(&unit, &mut nodes).is_ok());
            // Entries that were parsed before the damaged one may be wrong too.
            nodes.truncate(if is_complete { nodes.len() } else { 0 });
            nodes.shrink_to_fit();
            Tree { nodes, is_complete }
        })
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.tree().nodes
    }

    pub(super) fn is_damaged(&self) -> bool {
        !self.tree().is_complete
    }

    pub fn holds_only_types(&self) -> bool {
        matches!(self.data().header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
    }

    pub(super) fn die_at(&self, offset: usize) -> Option<Die> {
        let node = self.nodes().binary_search_by_key(&offset, |node| node.offset as usize).ok()?;
        Die::new(self, node as u32)
    }

    /// An attribute of the entry at `offset`, read without building the tree.
    pub(super) fn attribute(&self, offset: usize, name: gimli::DwAt) -> Option<AttributeValue<Reader>> {
        let unit = self.parsed()?.unit;
        let mut entries = unit.entries_raw(Some(gimli::UnitOffset(offset))).ok()?;
        let specifications = entries.read_abbreviation().ok()??.attributes();
        let position = specifications.iter().position(|specification| specification.name() == name)?;
        entries.skip_attributes(&specifications[..position]).ok()?;
        Some(entries.read_attribute(specifications[position]).ok()?.value())
    }

    pub(super) fn root_attribute(&self, name: gimli::DwAt) -> Option<AttributeValue<Reader>> {
        self.attribute(self.parsed()?.header.root_offset().0, name)
    }

    /// The live code of the entry at `offset`.
    pub(super) fn ranges_of(&self, offset: usize) -> Vec<Range<u32>> {
        self.parsed().map(|unit| self.live_ranges(unit, offset)).unwrap_or_default()
    }

    fn live_ranges(&self, unit: gimli::UnitRef<Reader>, offset: usize) -> Vec<Range<u32>> {
        let ranges = unit.entry(gimli::UnitOffset(offset)).and_then(|entry| unit.die_ranges(&entry));
        let ranges = ranges.into_iter().flatten().map_while(Result::ok);
        ranges.filter_map(|range| self.debug.live_range(range.begin, range.end)).collect()
    }

    pub(super) fn stated_ranges(&self) -> Vec<Range<u32>> {
        self.linked().map(|unit| self.live_ranges(unit, unit.header.root_offset().0)).unwrap_or_default()
    }

    /// The source file that was compiled.
    pub fn path(&self) -> Option<String> {
        let folder = self.linked()?.comp_dir.as_ref().map(text).unwrap_or_default();
        Some(foreign_path::join([folder.as_str(), &text(self.parsed()?.name.as_ref()?)]))
    }

    pub fn producer(&self) -> Option<String> {
        self.parsed()?.attr_string(self.root_attribute(dw::DW_AT_producer)?).ok().as_ref().map(text)
    }

    pub fn language(&self) -> Language {
        const CPP: [u16; 7] = [0x04, 0x19, 0x1a, 0x21, 0x2a, 0x2b, 0x3a];
        *self.data().language.get_or_init(|| match self.root_attribute(dw::DW_AT_language) {
            Some(AttributeValue::Language(dw::DW_LANG_Rust)) => Language::Rust,
            Some(AttributeValue::Language(dw::DW_LANG_Mips_Assembler)) => Language::Assembler,
            Some(AttributeValue::Language(language)) if CPP.contains(&language.0) => Language::Cpp,
            _ => Language::C,
        })
    }

    pub fn dies(&self) -> impl Iterator<Item = Die> + '_ {
        (0..self.nodes().len() as u32).filter_map(|node| Die::new(self, node))
    }

    /// The real function at `address`.
    pub fn function_at(&self, address: u32) -> Option<Die> {
        let read = || {
            let functions = self.dies().filter(|die| die.tag() == dw::DW_TAG_subprogram);
            functions.flat_map(|die| die.live_ranges().into_iter().map(move |range| (range, die.id().node))).collect()
        };
        Die::new(self, *self.data().functions.get_or_init(read).at(address).next()?)
    }

    /// Linkers leave the entries of discarded code and data at address 0. `die` is really there only if the symbol table
    /// agrees.
    pub(super) fn is_really_at_zero(&self, die: &Die) -> bool {
        let name = die.name().unwrap_or_default();
        let mut symbols = self.debug.elf.symbols.starting_at(0);
        symbols.any(|symbol| names::matches(names::without_arguments(&name), &symbol.name))
    }

    /// Whether the compiler followed variables through the code, as it does when it optimises.
    pub fn has_location_lists(&self) -> bool {
        *self.data().has_location_lists.get_or_init(|| self.dies().any(|die| die.has_location_list()))
    }
}

fn read_nodes(unit: &gimli::Unit<Reader>, nodes: &mut Vec<Node>) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(None)?;
    let mut open: Vec<u32> = Vec::new();
    // Keil pads a unit with null entries, and others may leave out the last ones.
    while !entries.is_empty() && (nodes.is_empty() || !open.is_empty()) {
        let (offset, index) = (entries.next_offset().0 as u32, nodes.len() as u32);
        match entries.read_abbreviation()? {
            Some(abbreviation) => {
                entries.skip_attributes(abbreviation.attributes())?;
                let parent = open.last().copied().unwrap_or(0);
                nodes.push(Node { offset, tag: abbreviation.tag(), parent, end: index + 1 });
                open.extend(abbreviation.has_children().then_some(index));
            }
            None => {
                if let Some(node) = open.pop().and_then(|parent| nodes.get_mut(parent as usize)) {
                    node.end = index;
                }
            }
        }
    }
    let count = nodes.len() as u32;
    open.into_iter().for_each(|parent| nodes[parent as usize].end = count);
    Ok(())
}
