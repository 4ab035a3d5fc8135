//! What the cores remember in order to run fast: decoded code, and the lines that they may reach with no checks.
//!
//! None of it is part of the chip's state. A core with an empty cache does exactly what one with a full cache does.

use std::ops::Deref;

use super::checked::Scene;
use super::code_cache::CodeCache;
use super::lines::{LINE_BYTES, Lines};
use super::ppb::Intent;
use super::skip::Schedule;
use super::spy::{Spy, Written};
use crate::checks::Checker;
use crate::memory::{Cell, Memory, PAGE_BYTES, Placement, Size};

/// How readily a core takes its shortcuts. It changes nothing but speed, which the tests check by varying it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shortcuts {
    Never,
    #[default]
    WhenWorthwhile,
    /// Skips every loop that it can, and translates when that is worthwhile.
    SkipEagerly,
    /// Translates all code as soon as it has run, and skips when that is worthwhile.
    TranslateEagerly,
}

/// Counts how often the reset handler is entered. Its first instruction is kept out of the cache until there have been
/// enough to call it a loop, so that no other instruction pays for the count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Starts {
    pub address: u32,
    pub count: u32,
}

impl Starts {
    /// The start after a reset, and two more.
    pub const LOOP: u32 = 3;

    /// Whether the instruction that is about to run here was counted.
    pub(super) fn counts(&mut self, address: u32) -> bool {
        let is_counted = address == self.address && self.count < Starts::LOOP;
        self.count += u32::from(is_counted);
        is_counted
    }
}

#[derive(Default)]
pub struct Cache {
    pub shortcuts: Shortcuts,
    /// How many instructions have run as the host's code.
    pub translated_instructions: u64,
    pub starts: Starts,
    /// An observer, which is kept here because the core and DMA both come by.
    pub(super) checker: Option<Box<Checker>>,
    pub(super) code: CodeCache,
    /// A line with decoded code is never open to stores, since a store there must discard that code.
    pub(super) lines: Lines,
    pub(super) skipping: Schedule,
    /// The core that the three fields above are for, and the same three of the other core.
    core: usize,
    other: Option<(CodeCache, Lines, Schedule)>,
    /// For each page of memory, a bit for each line from which either core may have decoded an instruction.
    code_lines: Vec<u32>,
    /// Where the host kept the pages when the lines were opened.
    placement: Placement,
    /// These two are observers. They are here because they see only what the cache does not let past.
    pub(crate) written: Written,
    pub(crate) spy: Option<Box<Spy>>,
}

impl Cache {
    /// Makes this the cache of core 0 or of core 1. Changes to memory reach both.
    pub fn select_core(&mut self, core: usize) {
        if core != std::mem::replace(&mut self.core, core) {
            let (code, lines, skipping) = self.other.get_or_insert_default();
            std::mem::swap(&mut self.code, code);
            std::mem::swap(&mut self.lines, lines);
            std::mem::swap(&mut self.skipping, skipping);
        }
    }

    /// Decoded and translated code is made for a checker or for none, so it is dropped.
    pub(crate) fn set_checker(&mut self, checker: Option<Box<Checker>>) {
        if checker.is_some() || self.checker.is_some() {
            self.checker = checker;
            self.clear();
        }
    }

    pub(crate) fn checker(&self) -> Option<&Checker> {
        self.checker.as_deref()
    }

    pub(crate) fn checker_mut(&mut self) -> Option<&mut Checker> {
        self.checker.as_deref_mut()
    }

    /// Whether the checks are on, and the core whose turn it is is not the one that they watch.
    #[inline(always)]
    pub(super) fn checks_other_core(&self) -> bool {
        self.core != 0 && self.checker.is_some()
    }

    pub fn count_starts_at(&mut self, address: u32) {
        self.starts = Starts { address, count: 0 };
        self.for_each_core(|code, _| code.forget(address, 2));
    }

    pub(crate) fn clear(&mut self) {
        self.for_each_core(|code, _| code.clear());
        self.code_lines.clear();
        self.close_lines();
    }

    /// Sends every access through the checked path again.
    pub(crate) fn close_lines(&mut self) {
        self.for_each_core(|_, lines| lines.close_all());
    }

    /// Whether all that has been decoded from one memory is also in the other.
    pub(crate) fn finds_same_code(&self, one: &Memory, other: &Memory) -> bool {
        one.agrees_with(other, (0..self.code_lines.len()).filter(|&page| self.code_lines[page] != 0))
    }

    fn for_each_core(&mut self, mut action: impl FnMut(&mut CodeCache, &mut Lines)) {
        action(&mut self.code, &mut self.lines);
        if let Some((code, lines, _)) = &mut self.other {
            action(code, lines);
        }
    }

    /// Whether any of these bytes share a line with decoded code.
    fn holds_code(&self, start: Cell, length: u32) -> bool {
        let mut lines = start.offset / LINE_BYTES..(start.offset + length).div_ceil(LINE_BYTES);
        lines.any(|line| self.code_lines.get((line / PAGE_LINES) as usize).is_some_and(|it| it & line_bit(line) != 0))
    }
}

const PAGE_LINES: u32 = PAGE_BYTES / LINE_BYTES;

fn line_bit(line: u32) -> u32 {
    1 << (line % PAGE_LINES)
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
        let mut cached = CachedMemory { memory, cache };
        cached.follow_placement();
        cached
    }

    pub fn reborrow(&mut self) -> CachedMemory<'_> {
        CachedMemory { memory: self.memory, cache: self.cache }
    }

    #[inline(always)]
    pub(crate) fn checker(&mut self) -> Option<(&mut Checker, &Memory)> {
        Some((self.cache.checker.as_deref_mut()?, self.memory))
    }

    /// The checker, if it watches the core whose turn it is.
    #[inline(always)]
    pub(crate) fn checker_of_core(&mut self) -> Option<(&mut Checker, &Memory)> {
        if self.cache.core == 0 { self.checker() } else { None }
    }

    /// The same, with all that it needs to see an instruction.
    #[inline(always)]
    pub(super) fn checker_in_scene(&mut self) -> Option<(&mut Checker, Scene<'_>, &CodeCache)> {
        let is_watched = self.cache.core == 0;
        let (checker, scene, code) = self.lend();
        Some((checker.filter(|_| is_watched)?, scene, code))
    }

    #[inline(always)]
    pub(super) fn lend(&mut self) -> (Option<&mut Checker>, Scene<'_>, &CodeCache) {
        let Cache { checker, code, lines, .. } = &mut *self.cache;
        (checker.as_deref_mut(), Scene { memory: self.memory, lines }, code)
    }

    /// Shows the memory at `target` at `base` too, in place of any earlier alias there.
    pub fn alias(&mut self, base: u32, target: u32, length: u32) {
        self.memory.alias(base, target, length);
        self.clear_cache();
    }

    /// Adds RAM, unless it is there already.
    pub(super) fn provide_ram(&mut self, base: u32, length: u32) {
        if self.find(base, length).is_none() {
            self.memory.add_ram(base, length);
        }
    }

    pub(crate) fn provide_unmapped(&mut self, base: u32, length: u32) -> Cell {
        self.memory.provide_unmapped(base, length)
    }

    pub(crate) fn set_mapped(&mut self, base: u32, is_mapped: bool) {
        if self.memory.set_mapped(base, is_mapped) {
            self.clear_cache();
        }
    }

    pub(crate) fn show_external_ram(&mut self, base: u32, length: Option<u32>) {
        if self.memory.show_external_ram(base, length) {
            self.clear_cache();
        }
    }

    /// Like [`CachedMemory::put`], for a bus master, which cannot change read-only memory.
    pub(crate) fn put_in_ram(&mut self, address: u32, bytes: &[u8]) -> bool {
        if let Some((checker, memory)) = self.checker() {
            checker.written_from_outside(memory, address, bytes.len() as u32);
        }
        self.find(address, 1).is_some_and(|cell| cell.is_ram) && self.put(address, bytes)
    }

    /// Erases whole pages of a memory that is not mapped, and so has no decoded code.
    pub(crate) fn blank(&mut self, start: Cell, length: u32) {
        self.memory.blank(start, length);
        self.follow_placement();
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

    pub(crate) fn change_from(&mut self, start: Cell, length: u32, change: impl FnMut(&mut [u8])) {
        if self.cache.holds_code(start, length) {
            for address in self.memory.addresses_of(start, length) {
                self.cache.for_each_core(|code, _| code.forget(address, length));
            }
        }
        self.memory.change(start, length, change);
        self.follow_placement();
    }

    /// Open lines hold the host's addresses, which must not outlast the pages that they point into.
    #[inline(always)]
    fn follow_placement(&mut self) {
        if !self.cache.placement.follow(self.memory.placement()) {
            self.cache.close_lines();
        }
    }

    /// Loads so many bytes if that needs no check.
    #[inline(always)]
    pub(super) fn load_directly(&self, address: u32, bytes: u8) -> Option<u32> {
        self.memory.load(self.cache.lines.find(address, bytes, Intent::Read)?, bytes)
    }

    /// Stores so many low bytes if that needs no check, and returns whether it did.
    #[inline(always)]
    pub(super) fn store_directly(&mut self, address: u32, bytes: u8, value: u32) -> bool {
        let Some(offset) = self.cache.lines.find(address, bytes, Intent::Write) else { return false };
        self.memory.store(offset, bytes, value)
    }

    /// Changes a word, by its offset in [`Memory`], in a line that is open to stores.
    pub(super) fn change_open_word(&mut self, offset: u32, change: impl FnOnce(u32) -> u32) {
        if let Some(word) = self.memory.load(offset, 4) {
            self.memory.store(offset, 4, change(word));
        }
    }

    /// Lets later loads or stores in the line of `address` skip every check, and go to the line of `kept_at`.
    pub(super) fn open_line(&mut self, address: u32, kept_at: u32, intent: Intent) {
        let Some(cell) = self.find(kept_at & !(LINE_BYTES - 1), LINE_BYTES) else { return };
        let stores = intent == Intent::Write;
        if stores && (!cell.is_ram || self.cache.holds_code(cell, LINE_BYTES)) {
            return;
        }
        let host = self.memory.host_address(cell, stores);
        self.follow_placement();
        self.cache.lines.open_data(address, intent, cell.offset, host);
    }

    /// Notes that the instruction here is about to be cached. Returns `false` if it must not be.
    pub(super) fn admit_code(&mut self, address: u32, length: u32) -> bool {
        let Some(first) = self.find(address, length) else { return false };
        for line in [first.offset / LINE_BYTES, (first.offset + length - 1) / LINE_BYTES] {
            let (page, pages) = ((line / PAGE_LINES) as usize, &mut self.cache.code_lines);
            pages.resize(pages.len().max(page + 1), 0);
            let was_code = pages[page] & line_bit(line) != 0;
            pages[page] |= line_bit(line);
            if !was_code && first.is_ram {
                self.cache.close_lines();
            }
        }
        true
    }
}
