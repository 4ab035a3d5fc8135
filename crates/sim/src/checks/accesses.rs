//! Moves shadows between registers and memory, and notices updates that are lost.

use std::ops::Range;

use super::shadow::{DMA, NO_SOURCE, NOBODY, Shadow, Source, lanes};
use super::tag::{Kind, Place, Tag};
use super::{Checker, Core, Direction, Problem, Role};
use crate::memory::Size;

/// SVCall and PendSV.
const TASK_SWITCHERS: [u16; 2] = [11, 14];
const RAM_BIT_BAND: Range<u32> = 0x2200_0000..0x2400_0000;

/// A load or store of at most a word.
#[derive(Clone, Copy)]
pub struct Access {
    pub address: u32,
    pub bytes: u32,
    pub direction: Direction,
    /// The tag of the address.
    pub pointer: Tag,
    /// It is part of an `ldm` or `stm`, with which kernels and `setjmp` put registers aside as they are.
    pub moves_many: bool,
}

impl Access {
    #[inline(always)]
    fn is_aligned(&self) -> bool {
        self.address & (self.bytes - 1) == 0
    }

    #[inline(always)]
    fn mask(&self) -> u32 {
        lanes(0, self.bytes)
    }

    fn byte(&self, index: u32) -> Access {
        Access { address: self.address.wrapping_add(index), bytes: 1, ..*self }
    }

    /// What the core would read, given where memory keeps it. If `USUAL`, it is `None` where that takes a search.
    #[inline(always)]
    fn value<const USUAL: bool>(&self, core: Core, offset: u32) -> Option<u32> {
        let size = Size::of(self.bytes as u8);
        match core.cpu.caches_data() {
            true if USUAL => core.scene.read_open(self.address, size),
            true => core.cpu.peek(core.memory(), self.address, size).or(Some(0)),
            false => core.memory().load(offset, size as u8),
        }
    }
}

impl Checker {
    /// Whether the memory only keeps one thread's values for it: its stack, or where a kernel saves its registers.
    #[inline(always)]
    fn is_private(&self, access: Access) -> bool {
        access.pointer.is_on_stack() || access.moves_many && TASK_SWITCHERS.contains(&self.run.threads.running.actor)
    }

    /// `None`, with nothing changed, unless it is a [usual](super::usual) load.
    #[inline(always)]
    pub(super) fn usual_load(&mut self, core: Core, access: Access) -> Option<Shadow> {
        if access.is_aligned() && self.is_surely_within(core, access) {
            self.load_aligned::<true>(core, access)
        } else {
            None
        }
    }

    #[inline(never)]
    pub(super) fn load(&mut self, core: Core, access: Access) -> Shadow {
        self.check_bounds(core, access);
        let mut load = |access| self.load_aligned::<false>(core, access).unwrap_or(Shadow::PLAIN);
        if access.is_aligned() {
            return load(access);
        }
        (0..access.bytes).fold(Shadow::PLAIN, |all, index| {
            let byte = load(access.byte(index)).with_only(NO_SOURCE);
            all.joined(&byte, all.unwritten | byte.unwritten << (8 * index), Tag::PLAIN)
        })
    }

    /// If `USUAL`, it gives `None` in place of making any call.
    #[inline(always)]
    fn load_aligned<const USUAL: bool>(&mut self, core: Core, access: Access) -> Option<Shadow> {
        let offset = match core.memory().find(access.address, access.bytes) {
            Some(cell) if cell.is_ram => cell.offset,
            Some(_) => return Some(Shadow::PLAIN),
            None if USUAL => return None,
            None => return Some(self.read_register(access)),
        };
        let (lane, is_private) = (access.address % 4, self.is_private(access));
        let cell = if USUAL { self.cells.known(offset)? } else { self.cells.at(offset) };
        let (mut shadow, may_be_stale) = (cell.shadow, core.cpu.caches_data() && cell.writers[lane as usize] == DMA);
        if access.bytes < 4 {
            shadow.unwritten = shadow.unwritten >> (8 * lane) & access.mask();
            shadow.piece = lane + 1;
        }
        if !is_private {
            shadow = shadow.with_only(Source::new(access.address, access.value::<USUAL>(core, offset)?));
        }
        if USUAL && (may_be_stale || shadow.unwritten != 0) {
            return None;
        }
        cell.visitor = self.run.threads.running.actor;
        if may_be_stale {
            self.check_cache(core, access, offset);
        }
        if shadow.tag.kind() == Kind::UNWRITTEN {
            let place = if shadow.unwritten == 0 { None } else { self.origin(core, access, shadow.tag) };
            (shadow.unwritten, shadow.tag) = place.map_or((0, Tag::PLAIN), |it| (shadow.unwritten, Tag::unwritten(it)));
        }
        Some(shadow)
    }

    /// `None` if the bits are to count as written.
    #[cold]
    #[inline(never)]
    fn origin(&mut self, core: Core, access: Access, unwritten: Tag) -> Option<Place> {
        if access.bytes > 1 && self.run.threads.running.call().role == Role::Scans {
            return None;
        }
        match (unwritten.place()?, access.pointer) {
            (Place::NewStack, pointer) if pointer.kind() == Kind::LOCAL => {
                Some(Place::Local(self.locals.slot(pointer).variable))
            }
            (Place::NewStack, pointer) => match self.local_at(core, access.address) {
                Some(slot) => Some(Place::Local(slot.variable)),
                // Kernels measure a stack by reading it through a pointer of their own.
                None if matches!(pointer.kind(), Kind::HEAP | Kind::GLOBAL) => None,
                None => {
                    let depth = self.owner(core.r()[13], access.address).filter(|_| pointer.is_on_stack())?;
                    self.run.threads.running.calls[depth].function.map(Place::Frame)
                }
            },
            (place, _) => Some(place),
        }
    }

    #[cold]
    fn check_cache(&mut self, core: Core, access: Access, offset: u32) {
        let (address, writers) = (access.address, self.cells.at(offset).writers);
        let is_all_from_dma = writers[address as usize % 4..][..access.bytes as usize].iter().all(|it| *it == DMA);
        if is_all_from_dma && core.memory().load(offset, access.bytes as u8) != access.value::<false>(core, offset) {
            self.report(|_| Problem::StaleCache { address });
        }
    }

    /// `None`, with nothing changed, unless it is a [usual](super::usual) store.
    #[inline(always)]
    pub(super) fn usual_store(&mut self, core: Core, access: Access, shadow: Shadow, value: u32) -> Option<()> {
        let is_usual = access.is_aligned() && self.is_surely_within(core, access);
        if is_usual { self.store_aligned::<true>(core, access, shadow, value & access.mask()) } else { None }
    }

    #[inline(never)]
    pub(super) fn store(&mut self, core: Core, access: Access, shadow: Shadow, value: u32) {
        self.check_bounds(core, access);
        let mut store = |access, shadow, value| _ = self.store_aligned::<false>(core, access, shadow, value);
        if access.is_aligned() {
            return store(access, shadow, value & access.mask());
        }
        for index in 0..access.bytes {
            let byte = shadow.changed(shadow.unwritten >> (8 * index) & 0xFF).with_only(NO_SOURCE);
            store(access.byte(index), byte, value >> (8 * index) & 0xFF);
        }
    }

    /// If `USUAL`, it gives `None` in place of making any call.
    #[inline(always)]
    fn store_aligned<const USUAL: bool>(
        &mut self,
        core: Core,
        access: Access,
        mut shadow: Shadow,
        value: u32,
    ) -> Option<()> {
        let offset = match core.memory().find(access.address, access.bytes) {
            Some(cell) if cell.is_ram => cell.offset,
            Some(_) => return Some(()),
            None if USUAL => return None,
            None => {
                self.store_outside_memory(core, access, shadow, value);
                return Some(());
            }
        };
        let (lane, actor) = (access.address % 4, self.run.threads.running.actor);
        if !self.is_private(access) {
            let is_update =
                shadow.source.address() == access.address || shadow.other_source.address() == access.address;
            if is_update && self.cells.known(offset).is_none_or(|cell| cell.visitor != actor) {
                (!USUAL).then(|| self.check_update(core, access, offset, shadow.sources(), value))?;
            }
            shadow = shadow.with_only(NO_SOURCE);
            if shadow.piece == 0 && !access.moves_many {
                let is_loose = shadow.tag.kind() == Kind::LOOSE;
                shadow.tag = if is_loose {
                    (!USUAL).then(|| self.escaped(core, shadow.tag, value))?
                } else {
                    shadow.tag.passed_on()
                };
            }
        } else if !access.moves_many {
            shadow.tag = shadow.tag.passed_on();
        }
        let is_same_part = shadow.piece == if access.bytes == 4 { 0 } else { lane + 1 };
        if !is_same_part && shadow.unwritten == 0 {
            shadow.tag = Tag::PLAIN;
        }
        let (pc, cell) = (core.pc(), if USUAL { self.cells.known(offset)? } else { self.cells.at(offset) });
        if core.cpu.caches_data() {
            let word = Access { address: access.address - lane, bytes: 4, ..access };
            let old = if access.bytes == 4 { 0 } else { word.value::<USUAL>(core, offset)? };
            cell.cached = old & !lanes(lane, access.bytes) | value << (8 * lane);
        }
        (cell.visitor, cell.is_cached) = (actor, core.cpu.caches_data());
        if access.bytes == 4 {
            cell.shadow.assign(Shadow { piece: 0, ..shadow });
            (cell.writers, cell.written_by) = ([actor; 4], [pc; 4]);
        } else {
            cell.write_part(lanes(lane, access.bytes), Shadow { unwritten: shadow.unwritten << (8 * lane), ..shadow });
            for byte in [lane, (lane + access.bytes - 1) % 4] {
                (cell.writers[byte as usize], cell.written_by[byte as usize]) = (actor, pc);
            }
        }
        Some(())
    }

    fn store_outside_memory(&mut self, core: Core, access: Access, shadow: Shadow, value: u32) {
        if RAM_BIT_BAND.contains(&access.address) {
            self.written_from_outside(core.memory(), 0x2000_0000 + (access.address - RAM_BIT_BAND.start) / 32, 1);
        } else {
            self.write_register(access, shadow.changed(shadow.unwritten & access.mask()), value);
        }
    }

    /// The value that is about to be stored was computed from what the same place held, and another has been there
    /// since this thread last was.
    #[cold]
    #[inline(never)]
    fn check_update(&mut self, core: Core, access: Access, offset: u32, sources: [Source; 2], value: u32) {
        let (address, actor, present) =
            (access.address, self.run.threads.running.actor, access.value::<false>(core, offset).unwrap_or(0));
        let cell = self.cells.at(offset);
        let (other, other_pc) = (cell.writers[address as usize % 4], cell.written_by[address as usize % 4]);
        // Nothing is lost if the other put the old value back, as nesting counters do. Putting back a saved value is
        // no update.
        let is_harmless = |source: &Source| {
            source.address() == address && (source.value() & access.mask() == present || source.value() == value)
        };
        if ![actor, DMA, NOBODY].contains(&other) && !sources.iter().any(is_harmless) {
            self.report(|checker| Problem::LostUpdate { address, other: checker.run.threads.context(other), other_pc });
        }
    }
}
