//! Moves shadows between registers and memory, and notices updates that are lost.

use super::shadow::{DMA, NO_SOURCE, NOBODY, Place, Shadow, Source, Tag, lanes};
use super::{Checker, Core, Direction, Problem, Role};
use crate::memory::Size;

/// SVCall and PendSV.
const TASK_SWITCHERS: [u16; 2] = [11, 14];
const RAM_BIT_BAND: std::ops::Range<u32> = 0x2200_0000..0x2400_0000;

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

    /// What the core would read, given where memory keeps it.
    #[inline(always)]
    fn value(&self, core: &Core, offset: u32) -> u32 {
        match core.cpu.caches_data() {
            true => core.cpu.peek(core.memory, self.address, Size::of(self.bytes as u8)),
            false => core.memory.load(offset, self.bytes as u8),
        }
        .unwrap_or(0)
    }
}

impl Checker {
    /// Whether the memory only keeps one thread's values for it: its stack, or where a kernel saves its registers.
    #[inline(always)]
    fn is_private(&self, access: &Access) -> bool {
        access.pointer.is_on_stack() || access.moves_many && TASK_SWITCHERS.contains(&self.run.threads.running.actor)
    }

    #[inline(always)]
    pub(super) fn load(&mut self, core: &Core, access: &Access) -> Shadow {
        self.check_bounds(core, access);
        if access.is_aligned() {
            return self.load_aligned(core, access);
        }
        (0..access.bytes).fold(Shadow::PLAIN, |all, index| {
            let byte = Shadow { sources: [NO_SOURCE; 2], ..self.load_aligned(core, &access.byte(index)) };
            all.joined(&byte, all.unwritten | byte.unwritten << (8 * index), Tag::Plain)
        })
    }

    fn load_aligned(&mut self, core: &Core, access: &Access) -> Shadow {
        let offset = match core.memory.find(access.address, access.bytes) {
            Some(cell) if cell.is_ram => cell.offset,
            Some(_) => return Shadow::PLAIN,
            None => return self.read_register(access),
        };
        let (lane, cell) = (access.address % 4, self.cells.at(offset));
        let (mut shadow, writer) = (cell.shadow, cell.writers[lane as usize]);
        cell.visitor = self.run.threads.running.actor;
        if access.bytes < 4 {
            shadow.unwritten = shadow.unwritten >> (8 * lane) & access.mask();
            shadow.piece = lane as u8 + 1;
        }
        if !self.is_private(access) {
            shadow.sources = [Source { address: access.address, value: access.value(core, offset) }, NO_SOURCE];
        }
        if writer == DMA && core.cpu.caches_data() {
            self.check_cache(core, access, offset);
        }
        if let Tag::Unwritten(place) = shadow.tag {
            let place = if shadow.unwritten == 0 { None } else { self.origin(core, access, place) };
            (shadow.unwritten, shadow.tag) = place.map_or((0, Tag::Plain), |it| (shadow.unwritten, Tag::Unwritten(it)));
        }
        shadow
    }

    /// `None` if the bits are to count as written.
    fn origin(&mut self, core: &Core, access: &Access, place: Place) -> Option<Place> {
        if access.bytes > 1 && self.run.threads.running.call().role == Role::Scans {
            return None;
        }
        match (place, access.pointer) {
            (Place::NewStack, Tag::Local { variable, .. }) => Some(Place::Local(variable)),
            (Place::NewStack, pointer) => match self.local_at(core, access.address) {
                Some(slot) => Some(Place::Local(slot.variable)),
                // Kernels measure a stack by reading it through a pointer of their own.
                None if matches!(pointer, Tag::Heap(_) | Tag::Global { .. }) => None,
                None => {
                    let depth = self.owner(core.r[13], access.address).filter(|_| pointer.is_on_stack())?;
                    self.run.threads.running.calls[depth].function.map(Place::Frame)
                }
            },
            _ => Some(place),
        }
    }

    #[cold]
    fn check_cache(&mut self, core: &Core, access: &Access, offset: u32) {
        let (address, writers) = (access.address, self.cells.at(offset).writers);
        let is_all_from_dma = writers[address as usize % 4..][..access.bytes as usize].iter().all(|it| *it == DMA);
        if is_all_from_dma && core.memory.load(offset, access.bytes as u8) != Some(access.value(core, offset)) {
            self.report(|_| Problem::StaleCache { address });
        }
    }

    #[inline(always)]
    pub(super) fn store(&mut self, core: &Core, access: &Access, shadow: Shadow, value: u32) {
        self.check_bounds(core, access);
        if access.is_aligned() {
            return self.store_aligned(core, access, shadow, value & access.mask());
        }
        for index in 0..access.bytes {
            let byte = Shadow { sources: [NO_SOURCE; 2], ..shadow.changed(shadow.unwritten >> (8 * index) & 0xFF) };
            self.store_aligned(core, &access.byte(index), byte, value >> (8 * index) & 0xFF);
        }
    }

    fn store_aligned(&mut self, core: &Core, access: &Access, mut shadow: Shadow, value: u32) {
        let offset = match core.memory.find(access.address, access.bytes) {
            Some(cell) if cell.is_ram => cell.offset,
            Some(_) => return,
            None if RAM_BIT_BAND.contains(&access.address) => {
                let byte = 0x2000_0000 + (access.address - RAM_BIT_BAND.start) / 32;
                return self.written_from_outside(core.memory, byte, 1);
            }
            None => return self.write_register(access, shadow.changed(shadow.unwritten & access.mask()), value),
        };
        let lane = access.address % 4;
        if !self.is_private(access) {
            if shadow.sources[0].address == access.address || shadow.sources[1].address == access.address {
                self.check_update(core, access, offset, shadow.sources, value);
            }
            shadow.sources = [NO_SOURCE; 2];
            if shadow.piece == 0 && !access.moves_many {
                shadow.tag = self.escaped(core, shadow.tag, value);
            }
        } else if !access.moves_many {
            shadow.tag = shadow.tag.passed_on();
        }
        let is_same_part = shadow.piece == if access.bytes == 4 { 0 } else { lane as u8 + 1 };
        if !is_same_part && shadow.unwritten == 0 {
            shadow.tag = Tag::Plain;
        }
        let cached = core.cpu.caches_data().then(|| {
            let old = core.cpu.peek(core.memory, access.address - lane, Size::Word).unwrap_or(0);
            old & !lanes(lane, access.bytes) | value << (8 * lane)
        });
        let (actor, pc, cell) = (self.run.threads.running.actor, self.run.pc, self.cells.at(offset));
        (cell.visitor, cell.cached) = (actor, cached);
        if access.bytes == 4 {
            (cell.shadow, cell.writers, cell.written_by) = (Shadow { piece: 0, ..shadow }, [actor; 4], [pc; 4]);
        } else {
            cell.write_part(lanes(lane, access.bytes), Shadow { unwritten: shadow.unwritten << (8 * lane), ..shadow });
            for byte in [lane, lane + access.bytes - 1] {
                (cell.writers[byte as usize], cell.written_by[byte as usize]) = (actor, pc);
            }
        }
    }

    /// The value that is about to be stored was computed from what the same place held.
    fn check_update(&mut self, core: &Core, access: &Access, offset: u32, sources: [Source; 2], value: u32) {
        let (address, actor, present) = (access.address, self.run.threads.running.actor, access.value(core, offset));
        let cell = self.cells.at(offset);
        let (other, other_pc) = (cell.writers[address as usize % 4], cell.written_by[address as usize % 4]);
        // Nothing is lost if the other put the old value back, as nesting counters do, or if this thread has looked
        // again since. Putting back a saved value is no update.
        let is_harmless = |source: &Source| {
            source.address == address && (source.value & access.mask() == present || source.value == value)
        };
        if cell.visitor != actor && ![actor, DMA, NOBODY].contains(&other) && !sources.iter().any(is_harmless) {
            self.report(|checker| Problem::LostUpdate { address, other: checker.run.threads.context(other), other_pc });
        }
    }
}
