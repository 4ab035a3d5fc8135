//! What a core remembers in order to run fast: decoded code, and the pages that it may reach with no checks.
//!
//! None of it is part of the chip's state. A core with an empty cache does exactly what one with a full cache does.

use std::ops::Deref;

use super::code_cache::CodeCache;
use crate::memory::{Cell, Memory, PAGE_BYTES, Page, Size};

const PAGE_SLOTS: usize = 1024;
const PAGE_MASK: u32 = PAGE_BYTES - 1;

/// A direct-mapped table from the address of a page to its index in [`Memory`].
struct PageTable([(u32, u32); PAGE_SLOTS]);

impl PageTable {
    /// No address matches this tag.
    const EMPTY: PageTable = PageTable([(u32::MAX, 0); PAGE_SLOTS]);

    /// Mixing the high bits in keeps the first pages of flash and of each RAM in different slots.
    #[inline(always)]
    fn slot(address: u32) -> usize {
        ((address / PAGE_BYTES) ^ (address >> 20)) as usize % PAGE_SLOTS
    }

    /// The low bits of an unaligned address spoil the comparison, so it misses.
    #[inline(always)]
    fn page<const BYTES: u32>(&self, address: u32) -> Option<usize> {
        let (tag, page) = self.0[PageTable::slot(address)];
        if tag != address & (!PAGE_MASK | (BYTES - 1)) {
            None
        } else if let Some(page) = main_ram_page(address) {
            Some(page)
        } else {
            // Keeps this a branch, which the host predicts.
            std::hint::black_box(());
            Some(page as usize)
        }
    }

    fn insert(&mut self, address: u32, cell: Cell) {
        if main_ram_page(address).is_none_or(|page| page == cell.page()) {
            self.0[PageTable::slot(address)] = (address & !PAGE_MASK, cell.page() as u32);
        }
    }
}

/// The RAM at 0x20000000 comes first in [`Memory`], so an access to it need not wait for the table to give its page.
#[inline(always)]
fn main_ram_page(address: u32) -> Option<usize> {
    let offset = address.wrapping_sub(0x2000_0000);
    if offset < 1 << 20 { Some((offset / PAGE_BYTES) as usize) } else { None }
}

pub struct Cache {
    pub(super) code: CodeCache,
    /// The last 32 bytes of code that the MPU allowed, and at which privilege.
    pub(super) last_executable: Option<u32>,
    loads: PageTable,
    /// Never holds a page with decoded code, since a store there must discard that code.
    stores: PageTable,
    /// For each page of memory, whether any of it may have been decoded.
    holds_code: Vec<bool>,
}

impl Default for Cache {
    fn default() -> Cache {
        let (loads, stores) = (PageTable::EMPTY, PageTable::EMPTY);
        Cache { code: CodeCache::default(), last_executable: None, loads, stores, holds_code: Vec::new() }
    }
}

impl Cache {
    pub(super) fn clear(&mut self) {
        self.code.clear();
        self.holds_code.clear();
        self.last_executable = None;
        self.close_pages();
    }

    /// Sends every access through the checked path again.
    pub(super) fn close_pages(&mut self) {
        (self.loads, self.stores) = (PageTable::EMPTY, PageTable::EMPTY);
    }

    fn holds_code(&self, page: usize) -> bool {
        self.holds_code.get(page) == Some(&true)
    }
}

/// Memory together with the cache that must follow each change to it.
pub struct CachedMemory<'a> {
    memory: &'a mut Memory,
    pub(super) cache: &'a mut Cache,
}

impl Deref for CachedMemory<'_> {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        self.memory
    }
}

impl<'a> CachedMemory<'a> {
    pub fn new(memory: &'a mut Memory, cache: &'a mut Cache) -> CachedMemory<'a> {
        CachedMemory { memory, cache }
    }

    pub fn reborrow(&mut self) -> CachedMemory<'_> {
        CachedMemory { memory: self.memory, cache: self.cache }
    }

    /// Shows the memory at `target` at `base` too, in place of any earlier alias there.
    pub fn alias(&mut self, base: u32, target: u32, length: u32) {
        self.memory.alias(base, target, length);
        self.clear_cache();
    }

    pub fn clear_cache(&mut self) {
        self.cache.clear();
    }

    /// A store to RAM. Returns `false` anywhere else.
    pub fn write(&mut self, address: u32, size: Size, value: u32) -> bool {
        let Some(cell @ Cell { is_ram: true, .. }) = self.find(address, size.bytes()) else { return false };
        self.copy_to(cell, &value.to_le_bytes()[..size as usize]);
        true
    }

    /// Replaces bytes of RAM or of read-only memory. Returns `false` unless they lie within one region.
    pub fn put(&mut self, address: u32, bytes: &[u8]) -> bool {
        let cell = u32::try_from(bytes.len()).ok().and_then(|length| self.find(address, length));
        cell.map(|cell| self.copy_to(cell, bytes)).is_some()
    }

    /// Like [`CachedMemory::put`], but passes the bytes to `change`, in order and in pieces of at most a page.
    pub fn change(&mut self, address: u32, length: u32, change: impl FnMut(&mut [u8])) -> bool {
        self.find(address, length).map(|cell| self.change_from(cell, length, change)).is_some()
    }

    fn copy_to(&mut self, start: Cell, mut bytes: &[u8]) {
        self.change_from(start, bytes.len() as u32, |cells| {
            let (these, rest) = bytes.split_at(cells.len());
            cells.copy_from_slice(these);
            bytes = rest;
        });
    }

    fn change_from(&mut self, start: Cell, length: u32, change: impl FnMut(&mut [u8])) {
        let end = (start.offset + length).div_ceil(PAGE_BYTES) as usize;
        if (start.page()..end).any(|page| self.cache.holds_code(page)) {
            self.memory.addresses_of(start, length).for_each(|address| self.cache.code.forget(address, length));
        }
        self.memory.change(start, length, change);
    }

    /// Loads `BYTES` bytes if that needs no check.
    #[inline(always)]
    pub(super) fn load_directly<const BYTES: u32>(&self, address: u32) -> Option<u32> {
        let page = self.memory.pages.get(self.cache.loads.page::<BYTES>(address)?)?;
        let word = &page.words()[((address & PAGE_MASK) >> 2) as usize];
        Some(match BYTES {
            1 => word[(address & 3) as usize] as u32,
            2 => u32::from_le_bytes(*word) >> ((address & 2) << 3) & 0xFFFF,
            _ => u32::from_le_bytes(*word),
        })
    }

    /// Stores the low `BYTES` bytes if that needs no check, and returns whether it did.
    #[inline(always)]
    pub(super) fn store_directly<const BYTES: u32>(&mut self, address: u32, value: u32) -> bool {
        let Some(page) = self.cache.stores.page::<BYTES>(address) else { return false };
        let Some(Page::Owned(words)) = self.memory.pages.get_mut(page) else { return false };
        let word = &mut words[((address & PAGE_MASK) >> 2) as usize];
        match BYTES {
            1 => word[(address & 3) as usize] = value as u8,
            2 => {
                word[(address & 2) as usize] = value as u8;
                word[(address & 2 | 1) as usize] = (value >> 8) as u8;
            }
            _ => *word = value.to_le_bytes(),
        }
        true
    }

    /// Lets later accesses to this address's page skip every check.
    pub(super) fn open_page(&mut self, address: u32) {
        let Some(cell) = self.find(address & !PAGE_MASK, PAGE_BYTES) else { return };
        self.cache.loads.insert(address, cell);
        if cell.is_ram && !self.cache.holds_code(cell.page()) {
            self.cache.stores.insert(address, cell);
        }
    }

    /// Notes that the instruction here is about to be cached. Returns `false` if it must not be.
    pub(super) fn admit_code(&mut self, address: u32, length: u32) -> bool {
        let Some(first) = self.find(address, length) else { return false };
        self.cache.holds_code.resize(self.memory.pages.len(), false);
        for cell in [first, Cell { offset: first.offset + length - 1, ..first }] {
            if !std::mem::replace(&mut self.cache.holds_code[cell.page()], true) && cell.is_ram {
                self.cache.stores = PageTable::EMPTY;
            }
        }
        true
    }
}
