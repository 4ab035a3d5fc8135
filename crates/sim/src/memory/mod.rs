//! The chip's flash and RAM, as regions of the address space over copy-on-write pages.

mod page;

pub use page::{PAGE_BYTES, Placement};

use page::Page;

/// The width of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Size {
    Byte = 1,
    Half = 2,
    Word = 4,
}

impl Size {
    #[inline(always)]
    pub fn bytes(self) -> u32 {
        self as u32
    }

    #[inline(always)]
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - 8 * self as u32)
    }

    pub(crate) fn of(bytes: u8) -> Size {
        match bytes {
            1 => Size::Byte,
            2 => Size::Half,
            _ => Size::Word,
        }
    }
}

/// A range of addresses. Its bytes start at `offset`, counted through all the pages.
#[derive(Clone, Copy, PartialEq)]
struct Region {
    base: u32,
    length: u32,
    offset: u32,
    is_ram: bool,
}

/// Where a byte is kept, whichever alias it was reached through.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub offset: u32,
    pub is_ram: bool,
}

impl Cell {
    pub fn page(self) -> usize {
        (self.offset / PAGE_BYTES) as usize
    }
}

/// Regions start on a page boundary, hold whole words and lie outside the peripherals' 0x40000000 to 0x5FFFFFFF.
/// Once a core has run, change it only through
/// [`CachedMemory`](crate::cpu::CachedMemory), which keeps the core's decoded code up to date.
#[derive(Clone, Default, PartialEq)]
pub struct Memory {
    pages: Vec<Page>,
    regions: Vec<Region>,
    /// External memories whose controllers do not show them just now.
    unmapped: Vec<Region>,
    placement: Placement,
}

impl Memory {
    /// Adds zeroed RAM.
    pub fn add_ram(&mut self, base: u32, length: u32) {
        self.add(base, length, 0, true);
    }

    /// Adds memory that a store does not change. Stores to it go to the chip's bus.
    pub fn add_rom(&mut self, base: u32, length: u32, fill: u8) {
        self.add(base, length, fill, false);
    }

    /// The bytes, if they lie within one region.
    pub fn bytes(&self, address: u32, length: u32) -> Option<Vec<u8>> {
        let chunks = chunks(self.find(address, length)?.offset, length);
        Some(chunks.map(|(page, range)| &self.pages[page].words().as_flattened()[range]).collect::<Vec<_>>().concat())
    }

    /// An aligned read.
    pub fn read(&self, address: u32, size: Size) -> Option<u32> {
        self.load(self.find(address, size.bytes())?.offset, size as u8)
    }

    /// An aligned read at the offset of a [`Cell`].
    #[inline(always)]
    pub(crate) fn load(&self, offset: u32, bytes: u8) -> Option<u32> {
        let word = &self.pages.get((offset / PAGE_BYTES) as usize)?.words()[(offset % PAGE_BYTES / 4) as usize];
        Some(match bytes {
            1 => word[(offset & 3) as usize] as u32,
            2 => u32::from_le_bytes(*word) >> ((offset & 2) << 3) & 0xFFFF,
            _ => u32::from_le_bytes(*word),
        })
    }

    /// An aligned write at the offset of a [`Cell`]. Returns `false` if the page would have to be copied first.
    #[inline(always)]
    pub(crate) fn store(&mut self, offset: u32, bytes: u8, value: u32) -> bool {
        let Some(Page::Owned(words)) = self.pages.get_mut((offset / PAGE_BYTES) as usize) else { return false };
        let word = &mut words[(offset % PAGE_BYTES / 4) as usize];
        match bytes {
            1 => word[(offset & 3) as usize] = value as u8,
            2 => {
                word[(offset & 2) as usize] = value as u8;
                word[(offset & 2 | 1) as usize] = (value >> 8) as u8;
            }
            _ => *word = value.to_le_bytes(),
        }
        true
    }

    /// Where the host keeps this byte and the rest of its page, for as long as the placement stays the same.
    pub(crate) fn host_address(&mut self, cell: Cell, is_for_stores: bool) -> u64 {
        let page = if is_for_stores {
            std::ptr::from_mut(self.own(cell.page())).expose_provenance()
        } else {
            std::ptr::from_ref(self.pages[cell.page()].words()).expose_provenance()
        };
        page as u64 + u64::from(cell.offset % PAGE_BYTES)
    }

    pub(crate) fn placement(&self) -> &Placement {
        &self.placement
    }

    fn own(&mut self, page: usize) -> &mut page::Words {
        if matches!(self.pages[page], Page::Shared(_)) {
            self.placement = Placement::default();
        }
        self.pages[page].words_mut()
    }

    /// Whether both have the same map, and the same bytes in these pages.
    pub(crate) fn agrees_with(&self, other: &Memory, mut pages: impl Iterator<Item = usize>) -> bool {
        self.regions == other.regions && pages.all(|page| self.pages.get(page) == other.pages.get(page))
    }

    /// How many pages have been written since they were last shared.
    pub(crate) fn own_pages(&self) -> usize {
        self.pages.iter().filter(|page| matches!(page, Page::Owned(_))).count()
    }

    /// Lets later clones share every page with this memory, until one of them writes to it.
    pub fn share(&mut self) {
        self.pages.iter_mut().for_each(Page::share);
        self.placement = Placement::default();
    }

    /// Shows the memory at `target` at `base` too, in place of any earlier alias there.
    pub(crate) fn alias(&mut self, base: u32, target: u32, length: u32) {
        self.regions.retain(|region| region.base != base);
        if let Some(Cell { offset, is_ram }) = self.find(target, length) {
            self.regions.push(Region { base, length, offset, is_ram });
        }
    }

    /// The first byte of the external flash that belongs at `base`. It is added, erased and unmapped, on first use.
    pub(crate) fn provide_unmapped(&mut self, base: u32, length: u32) -> Cell {
        let known = self.regions.iter().chain(&self.unmapped).find(|region| region.base == base).map(|it| it.offset);
        let offset = known.unwrap_or_else(|| {
            let offset = self.pages.len() as u32 * PAGE_BYTES;
            self.add_rom(base, length, 0xFF);
            self.set_mapped(base, false);
            offset
        });
        Cell { offset, is_ram: false }
    }

    /// Shows or hides the region at `base`, and returns whether that is a change.
    pub(crate) fn set_mapped(&mut self, base: u32, is_mapped: bool) -> bool {
        let (from, to) =
            if is_mapped { (&mut self.unmapped, &mut self.regions) } else { (&mut self.regions, &mut self.unmapped) };
        let index = from.iter().position(|region| region.base == base);
        index.map(|index| to.push(from.remove(index))).is_some()
    }

    /// Shows so many bytes of external RAM at `base`, or none, and returns whether that is a change.
    pub(crate) fn show_external_ram(&mut self, base: u32, length: Option<u32>) -> bool {
        if self.regions.iter().find(|region| region.base == base).map(|region| region.length) == length {
            return false;
        }
        self.set_mapped(base, false);
        if let Some(length) = length {
            self.unmapped.retain(|region| region.base != base || region.length == length);
            if !self.set_mapped(base, true) {
                self.add_ram(base, length);
            }
        }
        true
    }

    /// Fills whole pages with ones, which then take up no room.
    pub(crate) fn blank(&mut self, start: Cell, length: u32) {
        self.pages[start.page()..][..(length / PAGE_BYTES) as usize].fill(Page::filled(0xFF));
        self.placement = Placement::default();
    }

    /// Passes `length` bytes from `start` to `change`, in order, in pieces that end at page boundaries.
    pub(crate) fn change(&mut self, start: Cell, length: u32, mut change: impl FnMut(&mut [u8])) {
        for (page, range) in chunks(start.offset, length) {
            change(&mut self.own(page).as_flattened_mut()[range]);
        }
    }

    /// The first of these bytes, if they all lie within one region.
    #[inline]
    pub(crate) fn find(&self, address: u32, length: u32) -> Option<Cell> {
        // Every peripheral access comes by here, so those addresses are turned away first.
        if address >> 29 == 2 {
            return None;
        }
        // Iterators are slow in the barely optimised builds that tests use.
        let mut rest = &self.regions[..];
        while let [region, others @ ..] = rest {
            let start = address.wrapping_sub(region.base);
            if start < region.length && length <= region.length - start {
                return Some(Cell { offset: region.offset + start, is_ram: region.is_ram });
            }
            rest = others;
        }
        None
    }

    /// The address of `start` in each region that shows any of these bytes.
    pub(crate) fn addresses_of(&self, start: Cell, length: u32) -> impl Iterator<Item = u32> {
        let overlaps = move |it: &&Region| start.offset < it.offset + it.length && it.offset < start.offset + length;
        self.regions.iter().filter(overlaps).map(move |it| it.base.wrapping_add(start.offset.wrapping_sub(it.offset)))
    }

    fn add(&mut self, base: u32, length: u32, fill: u8, is_ram: bool) {
        let offset = self.pages.len() as u32 * PAGE_BYTES;
        self.pages.extend(std::iter::repeat_n(Page::filled(fill), length.div_ceil(PAGE_BYTES) as usize));
        self.regions.push(Region { base, length: length.next_multiple_of(4), offset, is_ram });
    }
}

/// Splits a stretch of bytes into a range within each page that it touches.
fn chunks(offset: u32, length: u32) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    let (start, end, size) = (offset as usize, (offset + length) as usize, PAGE_BYTES as usize);
    (start / size..end.div_ceil(size))
        .map(move |page| (page, start.saturating_sub(page * size)..(end - page * size).min(size)))
}
