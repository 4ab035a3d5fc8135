//! Finding the units that have code at an address.
//!
//! Three tables can answer: `.debug_aranges`, the ranges that each unit states, and the line tables. Each costs more to
//! read than the one before, and toolchains get the first two wrong. IAR 8 writes `.debug_aranges` without the padding
//! after each header, strict DWARF 2 cannot state ranges, and Keil's linker ends a list at the first discarded function.
//! So a table only proposes units, and the next one is asked whenever those units do not know the address.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{DebugInfo, Unit};
use crate::firmware::range_map::RangeMap;

/// Each table maps code to the index of its unit, and is read on first use.
#[derive(Default)]
pub(super) struct AddressTables {
    listed: OnceLock<RangeMap<usize>>,
    stated: OnceLock<RangeMap<usize>>,
    with_lines: OnceLock<RangeMap<usize>>,
}

type Table = for<'a> fn(&'a Arc<DebugInfo>) -> &'a RangeMap<usize>;

impl DebugInfo {
    /// The first answer that `ask` gets from a unit that may have code at `address`.
    pub fn find_at<T>(self: &Arc<Self>, address: u32, ask: impl Fn(&Unit) -> Option<T>) -> Option<T> {
        let tables: [Table; 3] = [Self::listed_code, Self::stated_code, Self::code_with_lines];
        tables.into_iter().find_map(|table| table(self).at(address).find_map(|index| ask(&Unit::new(self, *index))))
    }

    fn listed_code(self: &Arc<Self>) -> &RangeMap<usize> {
        self.addresses.listed.get_or_init(|| self.read_aranges().into_iter().collect())
    }

    fn stated_code(self: &Arc<Self>) -> &RangeMap<usize> {
        self.addresses.stated.get_or_init(|| table_of(self.code_units(), Unit::stated_ranges))
    }

    /// Leaves out the units on which the two cheaper tables agree. An address in the C library has no unit at all, and
    /// must not cost a large program all of its line tables.
    fn code_with_lines(self: &Arc<Self>) -> &RangeMap<usize> {
        self.addresses.with_lines.get_or_init(|| {
            let mut listed: HashMap<usize, Vec<Range<u32>>> = HashMap::new();
            for (range, unit) in self.read_aranges() {
                listed.entry(unit).or_default().push(range);
            }
            let is_confirmed = |unit: &Unit| {
                listed.get(&unit.index()).is_some_and(|listed| sorted(listed.clone()) == sorted(unit.stated_ranges()))
            };
            table_of(self.code_units().filter(|unit| !is_confirmed(unit)), Unit::line_ranges)
        })
    }

    fn code_units(self: &Arc<Self>) -> impl Iterator<Item = Unit> + '_ {
        self.units().filter(|unit| !unit.holds_only_types())
    }

    fn read_aranges(&self) -> Vec<(Range<u32>, usize)> {
        let mut ranges = Vec::new();
        for header in self.dwarf.debug_aranges.headers().map_while(Result::ok) {
            let Some((index, 0)) = self.locate(header.debug_info_offset()) else { continue };
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next_raw() {
                let end = entry.address().saturating_add(entry.length());
                ranges.extend(self.live_range(entry.address(), end).map(|range| (range, index)));
            }
        }
        ranges
    }
}

fn table_of(units: impl Iterator<Item = Unit>, ranges: fn(&Unit) -> Vec<Range<u32>>) -> RangeMap<usize> {
    units.flat_map(|unit| ranges(&unit).into_iter().map(move |range| (range, unit.index()))).collect()
}

fn sorted(mut ranges: Vec<Range<u32>>) -> Vec<Range<u32>> {
    ranges.sort_by_key(|range| (range.start, range.end));
    ranges
}
