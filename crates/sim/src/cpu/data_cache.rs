//! The Cortex-M7's data cache (its technical reference manual, chapter 5): four ways of 32-byte lines.
//!
//! It holds copies of RAM, which nothing keeps in step with what DMA, another core or an instruction fetch sees.

use super::lines::LINE_BYTES;
use super::ppb::{Intent, MemoryType};
use super::registers::bit;
use super::{Access, Bus, CachedMemory, Config, Cpu, Master, Size};
use crate::memory::Memory;

const WAYS: usize = 4;
/// No line starts here.
const EMPTY: u32 = u32::MAX;
/// The lines' bytes are kept in [`Memory`], so that a hit is as fast as any other access. This address is on the
/// private peripheral bus, where no access of the core or the debugger leads to memory.
const STORE: u32 = 0xE000_4000;

const ITCM_END: u32 = 0x0020_0000;
const DTCM: u32 = 0x2000_0000;

/// The bits of a MEM-AP's CSW that become HPROT.
const CSW_BUFFERABLE: u32 = 26;
const CSW_CACHEABLE: u32 = 27;

/// The bits of the CACR.
const SHARED_IS_WRITE_THROUGH: u32 = 0;
const FORCES_WRITE_THROUGH: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
struct Line {
    address: u32,
    is_dirty: bool,
}

/// The line that a maintenance register names.
#[derive(Clone, Copy)]
pub enum Place {
    Address(u32),
    SetAndWay(u32),
}

#[derive(Clone, Copy)]
struct Policy {
    writes_back: bool,
    fills_on_load: bool,
    fills_on_store: bool,
}

#[derive(Clone, PartialEq)]
pub struct DataCache {
    lines: Vec<Line>,
    /// Chooses the way to replace, as the silicon's pseudo-random counter does.
    dice: u32,
    /// CACR.
    pub control: u32,
}

impl DataCache {
    pub fn new(config: &Config) -> DataCache {
        let line = Line { address: EMPTY, is_dirty: false };
        let count = usize::from(config.cache_kib) * 1024 / LINE_BYTES as usize;
        DataCache { lines: vec![line; count], dice: 1, control: 0 }
    }

    pub fn provide_store(&self, memory: &mut CachedMemory) {
        if !self.lines.is_empty() {
            memory.provide_ram(STORE, self.lines.len() as u32 * LINE_BYTES);
        }
    }

    /// Cleaning writes a changed line to memory. Invalidating forgets it, changed or not.
    pub fn maintain(&mut self, memory: &mut CachedMemory, place: Place, cleans: bool, invalidates: bool) {
        let index = match place {
            _ if self.lines.is_empty() => None,
            Place::Address(address) => self.find(address),
            Place::SetAndWay(value) => Some(self.first_way(value) + (value >> 30) as usize),
        };
        if let Some(index) = index {
            self.release(memory, index, cleans, invalidates);
        }
    }

    fn release(&mut self, memory: &mut CachedMemory, index: usize, cleans: bool, invalidates: bool) {
        let line = &mut self.lines[index];
        memory.cache.lines.close(line.address);
        if std::mem::take(&mut line.is_dirty) && cleans {
            copy_line(memory, kept_at(index, 0), line.address);
        }
        if invalidates {
            line.address = EMPTY;
        }
    }

    #[inline(always)]
    fn first_way(&self, address: u32) -> usize {
        ((address / LINE_BYTES) as usize * WAYS) & (self.lines.len() - 1)
    }

    #[inline(always)]
    fn find(&self, address: u32) -> Option<usize> {
        let first = self.first_way(address);
        (first..first + WAYS).find(|&index| self.lines[index].address == address & !(LINE_BYTES - 1))
    }

    /// Gives `None` unless the address is RAM.
    fn fill(&mut self, memory: &mut CachedMemory, address: u32) -> Option<usize> {
        let (address, first) = (address & !(LINE_BYTES - 1), self.first_way(address));
        memory.find(address, LINE_BYTES).filter(|cell| cell.is_ram)?;
        let index = (first..first + WAYS).find(|&index| self.lines[index].address == EMPTY).unwrap_or_else(|| {
            self.dice = self.dice.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            first + (self.dice >> 30) as usize
        });
        self.release(memory, index, true, true);
        self.lines[index].address = address;
        copy_line(memory, address, kept_at(index, 0));
        Some(index)
    }
}

/// Where the line with this index keeps the byte of this address.
fn kept_at(index: usize, address: u32) -> u32 {
    STORE + index as u32 * LINE_BYTES + address % LINE_BYTES
}

fn copy_line(memory: &mut CachedMemory, from: u32, to: u32) {
    if let Some(bytes) = memory.bytes(from, LINE_BYTES) {
        memory.put(to, &bytes);
    }
}

impl Cpu {
    /// Whether loads and stores may go straight to the memory at this address.
    pub(super) fn line_is_plain(&self, memory: &Memory, address: u32) -> bool {
        !self.controls().caches_data()
            || self.cache_policy(address, Master::Core).is_none()
            || !memory.find(address, 1).is_some_and(|cell| cell.is_ram)
    }

    /// Memory as the core would read it, with no effect on the cache.
    pub fn peek(&self, memory: &Memory, address: u32, size: Size) -> Option<u32> {
        let index = self.cache_policy(address, Master::Core).and_then(|_| self.data_cache.find(address));
        memory.read(index.map_or(address, |index| kept_at(index, address)), size)
    }

    /// Gives `None` if the read goes past the cache.
    #[inline(always)]
    pub(super) fn read_through_cache(&mut self, bus: &mut Bus, access: Access) -> Option<u32> {
        let (address, policy) = (access.address, self.cache_policy(access.address, access.master)?);
        let (cache, memory) = (&mut self.data_cache, &mut bus.memory);
        let index = cache.find(address).or_else(|| policy.fills_on_load.then(|| cache.fill(memory, address))?)?;
        self.open_line(bus, access, kept_at(index, address), Intent::Read);
        bus.memory.read(kept_at(index, address), access.size)
    }

    /// Returns whether the cache has kept the write from memory.
    #[inline(always)]
    pub(super) fn write_through_cache(&mut self, bus: &mut Bus, access: Access, value: u32) -> bool {
        let address = access.address;
        let Some(policy) = self.cache_policy(address, access.master) else { return false };
        let (cache, memory) = (&mut self.data_cache, &mut bus.memory);
        let index = cache.find(address).or_else(|| policy.fills_on_store.then(|| cache.fill(memory, address))?);
        let Some(index) = index else { return false };
        memory.write(kept_at(index, address), access.size, value);
        if policy.writes_back {
            cache.lines[index].is_dirty = true;
            self.open_line(bus, access, kept_at(index, address), Intent::Write);
        }
        policy.writes_back
    }

    /// The debugger brings its own attributes, whatever the MPU says, and never fills a line.
    #[inline(always)]
    fn cache_policy(&self, address: u32, master: Master) -> Option<Policy> {
        if !self.controls().caches_data()
            || address < ITCM_END
            || address.wrapping_sub(DTCM) < u32::from(self.config.dtcm_kib) * 1024
        {
            return None;
        } else if master == Master::Debugger {
            let writes_back = bit(self.debug_csw, CSW_BUFFERABLE);
            let policy = Policy { writes_back, fills_on_load: false, fills_on_store: false };
            return bit(self.debug_csw, CSW_CACHEABLE).then_some(policy);
        }
        let MemoryType::Cached { write_back, write_allocate, shared } = self.memory_type(address) else { return None };
        let control = self.data_cache.control;
        let writes_back = write_back && !shared && !bit(control, FORCES_WRITE_THROUGH);
        let policy = Policy { writes_back, fills_on_load: true, fills_on_store: writes_back && write_allocate };
        (!shared || bit(control, SHARED_IS_WRITE_THROUGH)).then_some(policy)
    }
}
