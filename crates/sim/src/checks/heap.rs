//! The blocks that the firmware's allocator has handed out, known from the arguments and results of its functions.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::shadow::Shadow;
use super::tag::{Place, Tag};
use super::{Block, Checker, Core, Problem, Service};

/// Pointers to a freed block are recognised until so many more have been freed.
const REMEMBERED_FREED: usize = 4096;

/// Names one block, and no later one that takes its slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle {
    slot: u16,
    generation: u16,
}

impl From<Handle> for u32 {
    fn from(Handle { slot, generation }: Handle) -> u32 {
        u32::from(slot) | u32::from(generation) << 16
    }
}

impl From<u32> for Handle {
    #[inline(always)]
    fn from(word: u32) -> Handle {
        Handle { slot: word as u16, generation: (word >> 16) as u16 }
    }
}

#[derive(Default)]
pub struct Heap {
    /// Each with its generation.
    slots: Vec<(u16, Block)>,
    /// By address.
    live: BTreeMap<u32, Handle>,
    /// The slots that may be taken again, oldest first.
    spent: VecDeque<u16>,
}

/// What an allocator has been asked for and has not yet answered.
#[derive(Clone, Copy)]
pub struct Request {
    size: u32,
    /// How many of the first bytes have values already.
    written: u32,
    replaces: Option<Handle>,
}

impl Heap {
    #[inline(always)]
    pub fn block(&self, handle: Handle) -> Option<&Block> {
        let (generation, block) = &self.slots[usize::from(handle.slot)];
        (*generation == handle.generation).then_some(block)
    }

    /// Whether these bytes lie within a block that is still in use.
    #[inline(always)]
    pub fn holds(&self, handle: Handle, address: u32, bytes: u32) -> bool {
        let Some((generation, block)) = self.slots.get(usize::from(handle.slot)) else { return false };
        let end = u64::from(address.wrapping_sub(block.start)) + u64::from(bytes);
        *generation != handle.generation || block.freed.is_none() && end <= block.size.into()
    }

    fn block_mut(&mut self, handle: Handle) -> Option<&mut Block> {
        let (generation, block) = &mut self.slots[usize::from(handle.slot)];
        (*generation == handle.generation).then_some(block)
    }

    /// The last live block that starts at or below `address`.
    pub fn block_from(&self, address: u32) -> Option<Range<u32>> {
        let block = self.block(*self.live.range(..=address).next_back()?.1)?;
        Some(block.start..block.start + block.size)
    }

    fn add(&mut self, block: Block) -> Option<Handle> {
        // A block that this one overlaps was freed unseen, or is itself a heap. Nothing more is said about it.
        let last = block.start + block.size.saturating_sub(1);
        while let Some(old) = self.block_from(last).filter(|old| old.end > block.start || old.start == block.start) {
            let handle = self.live.remove(&old.start)?;
            self.slots[usize::from(handle.slot)].0 = handle.generation.wrapping_add(1);
            self.spent.push_back(handle.slot);
        }
        let (start, is_full) = (block.start, self.slots.len() > usize::from(u16::MAX));
        let handle = if self.spent.len() > REMEMBERED_FREED || is_full {
            let slot = self.spent.pop_front()?;
            let generation = self.slots[usize::from(slot)].0.wrapping_add(1);
            self.slots[usize::from(slot)] = (generation, block);
            Handle { slot, generation }
        } else {
            self.slots.push((0, block));
            Handle { slot: (self.slots.len() - 1) as u16, generation: 0 }
        };
        self.live.insert(start, handle);
        Some(handle)
    }
}

impl Checker {
    /// At the call of an allocator's function, from outside the allocator.
    pub(super) fn ask_allocator(&mut self, core: Core, service: Service) -> Option<Request> {
        let new = |size: u32, written: u32| Some(Request { size, written, replaces: None });
        match service {
            Service::Allocate { size } => new(core.r()[size], 0),
            Service::AllocateZeroed { count, size } => {
                new(core.r()[size].checked_mul(count.map_or(1, |count| core.r()[count]))?, u32::MAX)
            }
            Service::Resize { block, size } => {
                let replaces = self.hand_back(core, block);
                let unknown = if core.r()[block] == 0 { 0 } else { u32::MAX };
                let written = replaces.and_then(|old| self.run.heap.block(old)).map_or(unknown, |old| old.size);
                Some(Request { size: core.r()[size], written, replaces })
            }
            Service::Free { block } => {
                let handle = self.hand_back(core, block)?;
                self.free(handle, self.calls());
                None
            }
            Service::Other => None,
        }
    }

    /// The live block that this argument points to. The allocator's own copies of the pointer carry no tag.
    fn hand_back(&mut self, core: Core, register: usize) -> Option<Handle> {
        let (address, argument) = (core.r()[register], self.run.registers[register]);
        self.run.registers[register] = Shadow::PLAIN;
        if argument.unwritten != 0 {
            self.report_unwritten(argument.place(), super::Decision::Address);
        } else if let Some(handle) = argument.pointer().block()
            && let Some(block) = self.run.heap.block(handle).filter(|it| it.freed.is_some() && it.start == address)
        {
            let block = block.clone();
            self.report(|_| Problem::DoubleFree { block });
        }
        self.run.heap.live.get(&address).copied()
    }

    fn free(&mut self, handle: Handle, calls: super::Calls) {
        let heap = &mut self.run.heap;
        let Some(block) = heap.block_mut(handle).filter(|block| block.freed.is_none()) else { return };
        block.freed = Some(calls);
        let start = block.start;
        heap.live.remove(&start);
        heap.spent.push_back(handle.slot);
        self.follow_heap_below_main_stack();
    }

    /// When the function that was called at `site` has returned.
    pub(super) fn take_block(&mut self, core: Core, request: Request, site: u32) {
        let (start, Request { size, written, replaces }) = (core.r()[0], request);
        self.run.registers[0] = Shadow::PLAIN;
        if !core.memory().find(start, size).is_some_and(|cell| cell.is_ram) || start == 0 {
            return;
        }
        let mut calls = self.calls();
        calls[0] = site;
        let handle = match replaces.and_then(|old| self.run.heap.block_mut(old)).filter(|old| old.start == start) {
            Some(old) => {
                old.size = size;
                replaces
            }
            None => {
                replaces.into_iter().for_each(|old| self.free(old, calls.clone()));
                self.run.heap.add(Block { start, size, allocated: calls, freed: None })
            }
        };
        let kept = written.min(size);
        if written == u32::MAX && replaces.is_none() {
            self.fill(core.memory(), start, size, Shadow::PLAIN);
        }
        let fresh = handle.map_or(Shadow::PLAIN, |handle| Shadow::unwritten(Place::Heap(handle)));
        self.fill(core.memory(), start + kept, size - kept, fresh);
        self.run.registers[0] = Shadow::tagged(handle.map_or(Tag::PLAIN, Tag::heap));
        self.follow_heap_below_main_stack();
    }
}
