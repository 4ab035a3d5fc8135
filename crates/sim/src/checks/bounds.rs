//! Holds each access to the object that its pointer was made for.

use std::ops::Range;

use super::accesses::Access;
use super::shadow::{Loose, Motion, Tag};
use super::{Checker, Core, Direction, Object, Problem, Role};

const REMEMBERED_WALKS: usize = 256;
/// How far the C library's copies and scans may read ahead.
const READ_AHEAD: u32 = 8;
/// Wrappers of an allocator read the size from the header before a block.
const BLOCK_HEADER: u32 = 16;
/// An optimised loop may start from an address up to this far before its array.
const LARGEST_STEP_BACK: u32 = 8;

/// The object that one instruction has been reaching from one loose pointer. In a correct program that never changes.
#[derive(Clone, Copy)]
struct Walk {
    /// The instruction, the pointer's anchor and path, and for a local variable the call.
    key: (u32, u32, u8, u32),
    object: Tag,
    first: u32,
    /// It has been at two places in the object. A table that the linker gathers from single entries never is.
    has_moved: bool,
}

pub struct Walks(Vec<Walk>);

impl Default for Walks {
    fn default() -> Walks {
        Walks(vec![Walk { key: (0, 0, 0, 0), object: Tag::Plain, first: 0, has_moved: false }; REMEMBERED_WALKS])
    }
}

impl Checker {
    #[inline(always)]
    pub(super) fn check_bounds(&mut self, core: &Core, access: &Access) {
        match access.pointer {
            Tag::Loose(loose) if loose.motion != Motion::Fixed => self.check_loose(core, loose, access),
            Tag::Global { is_inside, .. } | Tag::Local { is_inside, .. } => {
                self.check_within(access.pointer, access, is_inside);
            }
            Tag::Heap(_) => self.check_block(access),
            Tag::TaskStack if access.direction == Direction::Write => self.check_saved_context(access.address),
            _ => {}
        }
    }

    #[inline(always)]
    fn extent(&self, object: Tag) -> Range<u32> {
        match object {
            Tag::Global { index, .. } => self.program.variables[index as usize].bytes.clone(),
            Tag::Local { start, size, .. } => start..start + size,
            _ => 0..0,
        }
    }

    /// Compilers load a whole word where only its first bytes are wanted, so a load must start outside to count.
    #[inline(always)]
    fn is_beyond(&self, access: &Access, end: u32) -> bool {
        let reads_ahead = || matches!(self.run.threads.running.call().role, Role::Copies | Role::Scans);
        match access.direction {
            Direction::Write => access.address.saturating_add(access.bytes) > end,
            Direction::Read => access.address >= end && (access.address - end >= READ_AHEAD || !reads_ahead()),
        }
    }

    /// Scans also start at the boundary below their text.
    #[inline(always)]
    fn is_before(&self, access: &Access, start: u32) -> bool {
        let is_aligning = || {
            let role = self.run.threads.running.call().role;
            access.direction == Direction::Read
                && matches!(role, Role::Copies | Role::Scans)
                && start - access.address <= READ_AHEAD
        };
        access.address < start && !is_aligning()
    }

    #[inline(always)]
    fn check_within(&mut self, object: Tag, access: &Access, checks_start: bool) {
        let bytes = self.extent(object);
        if self.is_beyond(access, bytes.end) || checks_start && self.is_before(access, bytes.start) {
            self.report_outside(object, bytes, access);
        }
    }

    #[cold]
    fn report_outside(&mut self, object: Tag, bytes: Range<u32>, access: &Access) {
        if self.run.threads.running.call().is_in_allocator {
            return;
        }
        self.report(|checker| {
            let object = if let Tag::Local { variable, .. } = object {
                let (name, function) = checker.locals.name(variable);
                Object::Local { name, function, size: checker.locals.size(variable) }
            } else {
                Object::Global { start: bytes.start, size: bytes.end - bytes.start }
            };
            let offset = access.address.wrapping_sub(bytes.start) as i32;
            Problem::OutOfBounds { object, direction: access.direction, offset, bytes: access.bytes }
        });
    }

    fn check_loose(&mut self, core: &Core, loose: Loose, access: &Access) {
        let (pc, call) = (self.run.pc, self.run.threads.running.call());
        let key = (pc, loose.anchor, loose.path, if loose.is_on_stack { call.serial } else { 0 });
        let index = (pc >> 1) as usize % REMEMBERED_WALKS;
        let walk = self.run.walks.0[index];
        if walk.key == key {
            if self.extent(walk.object).contains(&access.address) {
                self.run.walks.0[index].has_moved |= access.address != walk.first;
                return self.check_within(walk.object, access, true);
            } else if walk.has_moved {
                return self.check_within(walk.object, access, true);
            }
        }
        if loose.motion == Motion::Indexed
            && let Some(object) = self.indexed_object(core, loose)
            && self.is_beyond(access, self.extent(object).end)
        {
            return self.report_outside(object, self.extent(object), access);
        }
        if let Some(object) = self.pointer_to(core, access.address, loose.is_on_stack) {
            let has_moved = loose.anchor != access.address && self.extent(object).contains(&loose.anchor);
            self.run.walks.0[index] = Walk { key, object, first: access.address, has_moved };
        }
    }

    /// The array that an index was added to, where the constants in the address leave no doubt.
    fn indexed_object(&mut self, core: &Core, loose: Loose) -> Option<Tag> {
        let object = self.pointer_to(core, loose.anchor, loose.is_on_stack)?;
        let (bytes, function) = (self.extent(object), self.run.threads.running.call().function?);
        let is_at_start = loose.anchor == bytes.start;
        let is_certain = match self.locals.layout(&self.program, function).is_unoptimised {
            true => is_at_start || !loose.is_on_stack,
            false => is_at_start && bytes.end - bytes.start > LARGEST_STEP_BACK,
        };
        is_certain.then_some(object)
    }

    fn check_block(&mut self, access: &Access) {
        let Tag::Heap(handle) = access.pointer else { return };
        let Some(block) = self.run.heap.block(handle) else { return };
        let Access { direction, bytes, .. } = *access;
        let start = if direction == Direction::Read { block.start.saturating_sub(BLOCK_HEADER) } else { block.start };
        let is_wrong =
            block.freed.is_some() || access.address < start || self.is_beyond(access, block.start + block.size);
        if is_wrong && !self.run.threads.running.call().is_in_allocator {
            let (offset, block) = (access.address.wrapping_sub(block.start) as i32, block.clone());
            self.report(|_| match block.freed {
                Some(_) => Problem::UseAfterFree { block, direction, offset },
                None => Problem::OutOfBounds { object: Object::Block(block), direction, offset, bytes },
            });
        }
    }
}
