//! Watches a replay for chosen stores, loads and instructions, and notes which lines a live run has written.
//!
//! It sees only what takes the checked paths, and keeps what it watches on them: a watched line is never opened, and a
//! watched instruction is never cached. So the rest of the program runs at full speed.

use std::ops::Range;

use super::lines::LINE_BYTES;
use super::ppb::Intent;
use super::registers::SP;
use super::schedule::Schedule;
use super::{Access, Bus, CachedMemory, Cpu, Master, Size};
use crate::history::Position;
use crate::memory::Memory;
use crate::soc::CoreClock;
use crate::time::Time;

const FRAME_POINTER: usize = 7;

/// What to look for, by address. Instructions are those of the first core.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    pub code: Vec<Range<u32>>,
    pub stores: Vec<Range<u32>>,
    pub loads: Vec<Range<u32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Execute,
    Load { address: u32 },
    Store { address: u32, size: Size, value: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doer {
    Core {
        core: usize,
        pc: u32,
        sp: u32,
        frame_pointer: u32,
        exception: u16,
    },
    /// Such as `DMA2`, `stream` and 5. A peripheral with DMA of its own has no channel.
    Dma {
        controller: &'static str,
        channel: Option<(&'static str, usize)>,
    },
    Debugger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    /// Just before an instruction, or just after the one that made an access.
    pub position: Position,
    pub deed: Deed,
    pub doer: Doer,
}

/// Names a byte by where it is kept, so that all its aliases are one. Any other address stands for itself.
fn key_of(memory: &Memory, address: u32) -> u32 {
    memory.find(address, 1).map_or(address, |cell| cell.offset)
}

fn keys_of(memory: &Memory, addresses: &Range<u32>) -> Range<u32> {
    let first = key_of(memory, addresses.start);
    first..first.saturating_add(addresses.len() as u32)
}

fn overlaps(ranges: &[Range<u32>], first: u32, length: u32) -> bool {
    ranges.iter().any(|range| first < range.end && range.start < first.saturating_add(length))
}

/// The lines that have been stored to. Lines that are a mebibyte apart share a bit.
#[derive(Clone)]
pub struct Written(Box<[u32; Written::PAGES]>);

impl Default for Written {
    fn default() -> Written {
        Written(Box::new([0; Written::PAGES]))
    }
}

impl Written {
    const PAGES: usize = 1024;

    fn place(key: u32) -> (usize, u32) {
        let line = key / LINE_BYTES;
        ((line / u32::BITS) as usize % Written::PAGES, 1 << (line % u32::BITS))
    }

    fn note(&mut self, key: u32) {
        let (page, bit) = Written::place(key);
        self.0[page] |= bit;
    }

    pub fn add(&mut self, other: &Written) {
        self.0.iter_mut().zip(other.0.iter()).for_each(|(own, other)| *own |= other);
    }

    pub fn may_include(&self, memory: &Memory, addresses: &Range<u32>) -> bool {
        let keys = keys_of(memory, addresses);
        let mut lines = (keys.start & !(LINE_BYTES - 1)..keys.end).step_by(LINE_BYTES as usize).map(Written::place);
        lines.any(|(page, bit)| self.0[page] & bit != 0)
    }

    /// How many pages of memory have a written line.
    pub fn pages(&self) -> usize {
        self.0.iter().filter(|lines| **lines != 0).count()
    }
}

#[derive(Default)]
pub struct Spy {
    /// With its data by key.
    watch: Watch,
    pub hits: Vec<Hit>,
    /// With this many hits it stops watching.
    most_hits: usize,
    pub schedule: Option<Schedule>,
    /// The inputs that the replay has finished with, and those that it has begun.
    pub inputs: (u64, u64),
    /// The core whose turn it is, its clock, and the time when it was lent the bus.
    pub turn: (usize, CoreClock, Time),
}

impl Spy {
    fn is_watching(&self) -> bool {
        self.hits.len() < self.most_hits
    }

    /// Translated code would run past the watched instructions.
    #[cfg_attr(not(all(feature = "translation", target_os = "linux", target_arch = "x86_64")), expect(dead_code))]
    pub(super) fn watches_code(&self) -> bool {
        !self.watch.code.is_empty()
    }

    fn ranges(&self, intent: Intent) -> &[Range<u32>] {
        match intent {
            _ if !self.is_watching() => &[],
            Intent::Read => &self.watch.loads,
            Intent::Write => &self.watch.stores,
            Intent::Execute => &self.watch.code,
        }
    }

    fn position(&self, cpu: &Cpu, inputs: u64) -> Position {
        let (_, clock, earliest) = &self.turn;
        Position { at: clock.time_at(cpu.port.cycles).max(*earliest), inputs }
    }

    fn doer(&self, cpu: &Cpu, pc: u32) -> Doer {
        let regs = &cpu.regs;
        Doer::Core { core: self.turn.0, pc, sp: regs.r[SP], frame_pointer: regs.r[FRAME_POINTER], exception: regs.ipsr }
    }
}

impl CachedMemory<'_> {
    /// Has the spy look for up to `most_hits` from now on.
    pub(crate) fn watch(&mut self, watch: &Watch, most_hits: usize) {
        let keys = |ranges: &[Range<u32>]| ranges.iter().map(|range| keys_of(self, range)).collect();
        let watch = Watch { code: watch.code.clone(), stores: keys(&watch.stores), loads: keys(&watch.loads) };
        if watch.code.is_empty() {
            self.cache.close_lines()
        } else {
            self.cache.clear()
        }
        self.cache.spy = Some(Box::new(Spy { watch, most_hits, ..Spy::default() }));
    }

    pub(crate) fn note_dma_store(&mut self, Access { address, size, .. }: Access, value: u32, at: Time, doer: Doer) {
        let key = key_of(self, address);
        self.cache.written.note(key);
        if let Some(spy) = &mut self.cache.spy
            && overlaps(spy.ranges(Intent::Write), key, size.bytes())
        {
            let position = Position { at, inputs: spy.inputs.1 };
            spy.hits.push(Hit { position, deed: Deed::Store { address, size, value }, doer });
        }
    }

    /// The same for a block that a peripheral stores by itself.
    pub(crate) fn note_block(&mut self, address: u32, bytes: &[u8], at: Time, controller: &'static str) {
        let (key, length) = (key_of(self, address), bytes.len() as u32);
        let is_watched = self.cache.spy.as_ref().is_some_and(|spy| overlaps(spy.ranges(Intent::Write), key, length));
        let step = if is_watched { 1 } else { LINE_BYTES as usize };
        for index in (0..bytes.len()).step_by(step).chain(bytes.len().checked_sub(1)) {
            let access = Access { address: address.wrapping_add(index as u32), size: Size::Byte, master: Master::Dma };
            self.note_dma_store(access, bytes[index].into(), at, Doer::Dma { controller, channel: None });
        }
    }

    /// Whether accesses in the line of this address must stay on the checked path.
    pub(super) fn is_spied_on(&self, address: u32, intent: Intent) -> bool {
        self.cache.spy.as_ref().is_some_and(|spy| {
            let line = address & !(LINE_BYTES - 1);
            overlaps(spy.ranges(intent), key_of(self, line), LINE_BYTES)
                || intent == Intent::Write && spy.schedule.as_ref().is_some_and(|it| it.guards(line..line + LINE_BYTES))
        })
    }
}

impl Cpu {
    /// Called before each store that takes the checked path.
    #[inline]
    pub(super) fn note_store(&self, bus: &mut Bus, access: Access, value: u32) {
        let key = key_of(&bus.memory, access.address);
        bus.memory.cache.written.note(key);
        if let Some(spy) = &mut bus.memory.cache.spy {
            let deed = Deed::Store { address: access.address, size: access.size, value };
            self.report_access(spy, access, key, Intent::Write, deed);
            if let (Some(schedule), Master::Core, 0) = (&mut spy.schedule, access.master, spy.turn.0) {
                schedule.note_store(self, access.address);
            }
        }
    }

    #[inline]
    pub(super) fn note_load(&self, bus: &mut Bus, access: Access) {
        let key = bus.memory.cache.spy.is_some().then(|| key_of(&bus.memory, access.address));
        if let Some((spy, key)) = bus.memory.cache.spy.as_mut().zip(key) {
            self.report_access(spy, access, key, Intent::Read, Deed::Load { address: access.address });
        }
    }

    fn report_access(&self, spy: &mut Spy, access: Access, key: u32, intent: Intent, deed: Deed) {
        if overlaps(spy.ranges(intent), key, access.size.bytes()) {
            let doer = match access.master {
                Master::Debugger => Doer::Debugger,
                _ => spy.doer(self, self.regs.current_address()),
            };
            spy.hits.push(Hit { position: spy.position(self, spy.inputs.1), deed, doer });
        }
    }

    /// Called as an instruction is decoded in order to run. Returns whether it is watched, and so must not be cached.
    pub(super) fn note_decoding(&self, bus: &mut Bus, pc: u32) -> bool {
        let Some(spy) = &mut bus.memory.cache.spy else { return false };
        let is_watched = spy.turn.0 == 0 && overlaps(spy.ranges(Intent::Execute), pc, 1);
        // At a breakpoint the core halts instead, and runs the instruction later.
        if is_watched && !self.breaks_at(pc) {
            let (position, doer) = (spy.position(self, spy.inputs.0), spy.doer(self, pc));
            spy.hits.push(Hit { position, deed: Deed::Execute, doer });
        }
        is_watched
    }

    /// Lets the schedule, if one is being taken, `see` the core.
    #[inline(always)]
    pub(super) fn show_schedule(&self, bus: &mut Bus, see: fn(&mut Schedule, &Cpu, Position)) {
        let cache = &mut *bus.memory.cache;
        let Some(spy) = cache.spy.as_mut().filter(|spy| spy.turn.0 == 0) else { return };
        let position = spy.position(self, spy.inputs.1);
        let Some(schedule) = &mut spy.schedule else { return };
        let stacks = schedule.tasks.len();
        see(schedule, self, position);
        // Whoever made a new task has opened the lines of its stack.
        if schedule.tasks.len() != stacks {
            cache.close_lines();
        }
    }
}
