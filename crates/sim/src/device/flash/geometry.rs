//! The banks and sectors of a flash memory.

use std::ops::Range;

pub struct Geometry {
    pub banks: Vec<Range<u32>>,
    /// The sizes of each bank's first sectors. The last size repeats.
    pub(super) sizes: &'static [u32],
}

/// The unit of erasing, which some manuals call a page.
pub struct Sector {
    pub range: Range<u32>,
    pub bank: usize,
    /// Within its bank.
    pub index: u32,
}

impl Geometry {
    pub fn bank_at(&self, address: u32) -> Option<usize> {
        self.banks.iter().position(|bank| bank.contains(&address))
    }

    pub fn sector_at(&self, address: u32) -> Option<Sector> {
        let bank = self.bank_at(address)?;
        let (last, first) = self.sizes.split_last()?;
        let mut start = self.banks[bank].start;
        for (index, size) in (0..).zip(first) {
            if address < start + size {
                return Some(Sector { range: start..start + size, bank, index });
            }
            start += size;
        }
        let count = (address - start) / last;
        start += count * last;
        Some(Sector { range: start..start + last, bank, index: first.len() as u32 + count })
    }

    /// In order of address.
    pub fn sectors(&self) -> impl Iterator<Item = Sector> {
        self.banks.iter().flat_map(move |bank| {
            let next = |sector: &Sector| self.sector_at(sector.range.end).filter(|next| next.bank == sector.bank);
            std::iter::successors(self.sector_at(bank.start), next)
        })
    }
}
