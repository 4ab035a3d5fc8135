//! DWARF as a tree of entries, hiding the forms and dialects that compilers choose between.

mod die;
mod expression;
mod index;
mod lines;
mod macros;
mod unit;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::ops::Range;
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
use super::range_map::RangeMap;
use super::types::TypeCache;

pub type Reader = gimli::EndianArcSlice<LittleEndian>;

pub(super) struct DebugInfo {
    pub elf: Arc<Elf>,
    pub types: TypeCache,
    dwarf: gimli::Dwarf<Reader>,
    /// Those of `.debug_info` in order, then those of `.debug_types`.
    units: Vec<unit::UnitData>,
    unreadable_headers: usize,
    signatures: HashMap<u64, (usize, usize)>,
    /// Keil's units all share one table.
    abbreviations: Mutex<HashMap<usize, Arc<gimli::Abbreviations>>>,
    listed_code: OnceLock<(RangeMap<usize>, HashSet<usize>)>,
    stated_code: OnceLock<RangeMap<usize>>,
    code_with_lines: OnceLock<RangeMap<usize>>,
    names: OnceLock<index::NameIndex>,
}

impl DebugInfo {
    pub fn new(elf: Arc<Elf>) -> Self {
        let empty = Reader::new(Arc::default(), LittleEndian);
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            Ok::<_, Infallible>(elf.section(id.name()).map_or(&empty, |section| &section.contents).clone())
        });
        let (mut headers, unreadable_headers) = unit_headers(&dwarf);
        headers.extend(dwarf.type_units().map_while(Result::ok));
        let signature = |(index, header): (usize, &UnitHeader<Reader>)| match header.type_() {
            UnitType::Type { type_signature, type_offset } => Some((type_signature.0, (index, type_offset.0))),
            _ => None,
        };
        Self {
            elf,
            types: TypeCache::default(),
            dwarf,
            unreadable_headers,
            signatures: headers.iter().enumerate().filter_map(signature).collect(),
            units: headers.into_iter().map(unit::UnitData::new).collect(),
            abbreviations: Mutex::default(),
            stated_code: OnceLock::new(),
            listed_code: OnceLock::new(),
            code_with_lines: OnceLock::new(),
            names: OnceLock::new(),
        }
    }

    pub fn units(self: &Arc<Self>) -> impl Iterator<Item = Unit> + '_ {
        (0..self.units.len()).map(|index| Unit::new(self, index))
    }

    /// The units with code at `address`. Each source of ranges is read only when the cheaper ones do not know it.
    pub fn units_at(self: &Arc<Self>, address: u32) -> impl Iterator<Item = Unit> + '_ {
        let (listed_code, listed) = self.listed_code.get_or_init(|| self.read_aranges());
        let of_others = |ranges: fn(&Unit) -> Vec<Range<u32>>| {
            let others = self.units().filter(|unit| !listed.contains(&unit.index()) && !unit.holds_only_types());
            others.flat_map(|unit| ranges(&unit).into_iter().map(move |range| (range, unit.index()))).collect()
        };
        let mut found: Vec<_> = listed_code.at(address).collect();
        if found.is_empty() {
            found.extend(self.stated_code.get_or_init(|| of_others(Unit::stated_ranges)).at(address));
        }
        // Strict DWARF 2 cannot state ranges, and Keil's linker ends a list early at the first discarded function.
        if found.is_empty() {
            found.extend(self.code_with_lines.get_or_init(|| of_others(Unit::line_ranges)).at(address));
        }
        found.into_iter().map(|index| Unit::new(self, *index))
    }

    pub fn damaged_units(self: &Arc<Self>) -> usize {
        self.unreadable_headers + self.units().filter(Unit::is_damaged).count()
    }

    /// The code in `.debug_aranges`, and the units that it lists, which then need no parsing.
    fn read_aranges(&self) -> (RangeMap<usize>, HashSet<usize>) {
        let (mut ranges, mut listed) = (Vec::new(), HashSet::new());
        let mut headers = self.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let Some((index, 0)) = self.locate(header.debug_info_offset()) else { continue };
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next_raw() {
                let end = entry.address().saturating_add(entry.length());
                ranges.extend(self.live_range(entry.address(), end).map(|range| (range, index)));
                listed.insert(index);
            }
        }
        (ranges.into_iter().collect(), listed)
    }

    fn live_range(&self, start: u64, end: u64) -> Option<Range<u32>> {
        let (start, end) = (u32::try_from(start).ok()?, u32::try_from(end).ok()?);
        let range = self.elf.code_address(start)..self.elf.code_address(end);
        self.elf.is_live_code(range.start, range.end).then_some(range)
    }

    /// The index of the unit that holds `offset`, and the offset within it.
    fn locate(&self, offset: DebugInfoOffset) -> Option<(usize, usize)> {
        let start = |unit: &unit::UnitData| unit.header.debug_info_offset().filter(|start| start.0 <= offset.0);
        let index = self.units.partition_point(|unit| start(unit).is_some()).checked_sub(1)?;
        Some((index, offset.0 - start(self.units.get(index)?)?.0))
    }
}

/// The readable headers and the number of others. After a damaged length, `.debug_aranges` leads back to a unit.
fn unit_headers(dwarf: &gimli::Dwarf<Reader>) -> (Vec<UnitHeader<Reader>>, usize) {
    let section = dwarf.debug_info.reader().bytes();
    let listed = dwarf.debug_aranges.headers().map_while(Result::ok).map(|header| header.debug_info_offset().0);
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
