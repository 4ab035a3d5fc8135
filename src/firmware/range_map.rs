//! Address ranges that may overlap, searched by address.

use std::ops::Range;

#[derive(Debug)]
pub(super) struct RangeMap<T> {
    entries: Vec<(Range<u32>, T)>,
    /// For each entry, the highest end among it and those before it, which bounds a backward search.
    reach: Vec<u32>,
}

impl<T> RangeMap<T> {
    /// The values whose ranges hold `address`: the latest start first, and equal starts in the order given.
    pub fn at(&self, address: u32) -> impl Iterator<Item = &T> {
        let count = self.entries.partition_point(|(range, _)| range.start <= address);
        let earlier = self.entries.iter().zip(&self.reach).take(count).rev();
        earlier
            .take_while(move |(_, reach)| **reach > address)
            .filter(move |((range, _), _)| range.end > address)
            .map(|((_, value), _)| value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(_, value)| value)
    }
}

impl<T> FromIterator<(Range<u32>, T)> for RangeMap<T> {
    fn from_iter<I: IntoIterator<Item = (Range<u32>, T)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.reverse();
        entries.sort_by_key(|(range, _)| range.start);
        let reach = entries.iter().scan(0, |reach, (range, _)| {
            *reach = range.end.max(*reach);
            Some(*reach)
        });
        Self { reach: reach.collect(), entries }
    }
}
