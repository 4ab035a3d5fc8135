//! DWARF as a tree of entries, hiding the forms and dialects that compilers choose between.

mod addresses;
mod die;
mod expression;
mod index;
mod lines;
mod macros;
mod split;
mod unit;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, LittleEndian, Section as _, UnitHeader, UnitType};
use parking_lot::Mutex;

pub(super) use die::{Die, DieId};
pub use expression::DwarfExpression;
pub(super) use lines::Row;
pub use lines::{LineSpan, SourceLine};
pub use macros::Macro;
pub use unit::Language;
pub(super) use unit::Unit;

use super::elf::Elf;
use super::types::TypeCache;
use base::Roots;

pub type Reader = gimli::EndianArcSlice<LittleEndian>;

pub(super) struct DebugInfo {
    pub elf: Arc<Elf>,
    pub types: TypeCache,
    dwarf: gimli::Dwarf<Reader>,
    /// Those of `.debug_info` in order, then those of `.debug_types`, then the type units of split DWARF.
    units: Vec<unit::UnitData>,
    unreadable_headers: usize,
    /// For each skeleton whose split unit could not be read, the reason.
    pub missing_split_units: Vec<String>,
    signatures: HashMap<u64, (usize, usize)>,
    /// By offset, since all of Keil's units share one table.
    abbreviations: Mutex<HashMap<usize, Arc<gimli::Abbreviations>>>,
    addresses: addresses::AddressTables,
    names: OnceLock<index::NameIndex>,
}

impl DebugInfo {
    /// With `split_files`, which is the ELF file's path and the folders that may be read, also reads split DWARF.
    pub fn new(elf: Arc<Elf>, split_files: Option<(&Path, &Roots)>) -> Self {
        let dwarf = load_sections(|id| elf.section(id.name()).map_or_else(empty_section, |it| it.contents.clone()));
        let (mut headers, unreadable_headers) = unit_headers(&dwarf);
        headers.extend(dwarf.type_units().map_while(Result::ok));
        let mut units: Vec<_> = headers.into_iter().map(unit::UnitData::new).collect();
        let mut missing_split_units = Vec::new();
        if let Some((image, roots)) = split_files {
            let mut files = split::SplitFiles::new(&dwarf, image, roots);
            for unit in &mut units {
                match split::skeleton(&dwarf, &unit.header).map(|skeleton| files.complete(&skeleton)) {
                    Some(Ok(split)) => unit.split = Some(Box::new(split)),
                    Some(Err(reason)) => missing_split_units.push(reason),
                    None => {}
                }
            }
            units.extend(files.type_units.into_iter().map(unit::UnitData::of_split_types));
        }
        let signature = |(index, unit): (usize, &unit::UnitData)| match unit.header.type_() {
            UnitType::Type { type_signature, type_offset } | UnitType::SplitType { type_signature, type_offset } => {
                Some((type_signature.0, (index, type_offset.0)))
            }
            _ => None,
        };
        Self {
            elf,
            types: TypeCache::default(),
            dwarf,
            unreadable_headers,
            missing_split_units,
            signatures: units.iter().enumerate().filter_map(signature).collect(),
            units,
            abbreviations: Mutex::default(),
            addresses: addresses::AddressTables::default(),
            names: OnceLock::new(),
        }
    }

    pub fn units(self: &Arc<Self>) -> impl Iterator<Item = Unit> + '_ {
        (0..self.units.len()).map(|index| Unit::new(self, index))
    }

    pub fn has_skeletons(&self) -> bool {
        self.units.iter().any(|unit| split::skeleton(&self.dwarf, &unit.header).is_some())
    }

    pub fn damaged_units(self: &Arc<Self>) -> usize {
        self.unreadable_headers + self.units().filter(Unit::is_damaged).count()
    }

    fn live_range(&self, start: u64, end: u64) -> Option<Range<u32>> {
        let (start, end) = (u32::try_from(start).ok()?, u32::try_from(end).ok()?);
        let range = self.elf.code_address(start)..self.elf.code_address(end);
        self.elf.is_live_code(range.start, range.end).then_some(range)
    }

    /// The index of the unit that holds `offset`, and the offset within it.
    fn locate(&self, offset: DebugInfoOffset) -> Option<(usize, usize)> {
        let start = |unit: &unit::UnitData| unit.offset.filter(|start| start.0 <= offset.0);
        let index = self.units.partition_point(|unit| start(unit).is_some()).checked_sub(1)?;
        Some((index, offset.0 - start(self.units.get(index)?)?.0))
    }
}

fn empty_section() -> Reader {
    Reader::new(Arc::default(), LittleEndian)
}

fn load_sections(section: impl Fn(gimli::SectionId) -> Reader) -> gimli::Dwarf<Reader> {
    let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(section(id)));
    dwarf
}

/// The unit headers that can be read, and the number that cannot. Each header's length leads to the next. After a
/// damaged length, the units that follow are found through `.debug_aranges`.
fn unit_headers(dwarf: &gimli::Dwarf<Reader>) -> (Vec<UnitHeader<Reader>>, usize) {
    let section = dwarf.debug_info.reader().bytes();
    let listed = dwarf.debug_aranges.headers().map_while(Result::ok).map(|header| header.debug_info_offset().0);
    let listed = listed.filter(|offset| dwarf.unit_header(DebugInfoOffset(*offset)).is_ok());
    let mut found = BTreeMap::new();
    for mut offset in std::iter::once(0).chain(listed) {
        while let Some(length) = section.get(offset..).and_then(<[u8]>::first_chunk).map(|b| u32::from_le_bytes(*b)) {
            if length == 0 || found.contains_key(&offset) {
                break;
            }
            let header = dwarf.unit_header(DebugInfoOffset(offset)).ok();
            let size = header.as_ref().map_or((length as usize).saturating_add(4), UnitHeader::length_including_self);
            found.insert(offset, header);
            offset = offset.saturating_add(size);
        }
        if offset == section.len() {
            break;
        }
    }
    let unreadable = found.values().filter(|header| header.is_none()).count();
    (found.into_values().flatten().collect(), unreadable)
}

/// Compilers on Windows write names in the system's code page.
fn text(bytes: &Reader) -> String {
    match std::str::from_utf8(bytes.bytes()) {
        Ok(text) => text.to_owned(),
        Err(_) => base::text::decode(bytes.bytes()).0,
    }
}
