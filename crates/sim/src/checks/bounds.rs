//! Holds each access to the object that its pointer was made for.

use std::ops::Range;

use super::accesses::Access;
use super::tag::{Kind, Tag};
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

pub struct Walks([Walk; REMEMBERED_WALKS]);

impl Default for Walks {
    fn default() -> Walks {
        Walks([Walk { key: (0, 0, 0, 0), object: Tag::PLAIN, first: 0, has_moved: false }; REMEMBERED_WALKS])
    }
}

impl Checker {
    /// Whether [`Checker::check_bounds`] would neither report nor learn anything.
    #[inline(always)]
    pub(super) fn is_surely_within(&self, core: Core, access: Access) -> bool {
        let Access { pointer, address, bytes, .. } = access;
        if pointer.is_to_variable() {
            self.locals.holds(pointer, address, bytes)
        } else if pointer.has_moved() {
            let (index, key) = self.walk_of(core.pc(), pointer);
            let walk = &self.run.walks.0[index];
            walk.key == key && walk.has_moved && self.locals.holds(walk.object, address, bytes)
        } else if let Some(handle) = pointer.block() {
            self.run.heap.holds(handle, address, bytes)
        } else {
            pointer != Tag::TASK_STACK
        }
    }

    pub(super) fn check_bounds(&mut self, core: Core, access: Access) {
        let pointer = access.pointer;
        match pointer.kind() {
            _ if pointer.has_moved() => self.check_loose(core, access),
            Kind::GLOBAL | Kind::LOCAL => self.check_within(pointer, access, pointer.is_inside()),
            Kind::HEAP => self.check_block(access),
            Kind::TASK_STACK if access.direction == Direction::Write => self.check_saved_context(access.address),
            _ => {}
        }
    }

    fn extent(&self, object: Tag) -> Range<u32> {
        if object.is_to_variable() { self.locals.slot(object).bytes } else { 0..0 }
    }

    /// Compilers load a whole word where only its first bytes are wanted, so a load must start outside to count.
    #[inline(always)]
    fn is_beyond(&self, access: Access, end: u32) -> bool {
        let reads_ahead = || matches!(self.run.threads.running.call().role, Role::Copies | Role::Scans);
        match access.direction {
            Direction::Write => access.address.saturating_add(access.bytes) > end,
            Direction::Read => access.address >= end && (access.address - end >= READ_AHEAD || !reads_ahead()),
        }
    }

    /// Scans also start at the boundary below their text.
    #[inline(always)]
    fn is_before(&self, access: Access, start: u32) -> bool {
        let is_aligning = || {
            let role = self.run.threads.running.call().role;
            access.direction == Direction::Read
                && matches!(role, Role::Copies | Role::Scans)
                && start - access.address <= READ_AHEAD
        };
        access.address < start && !is_aligning()
    }

    #[inline(always)]
    fn check_within(&mut self, object: Tag, access: Access, checks_start: bool) {
        let bytes = self.extent(object);
        if self.is_beyond(access, bytes.end) || checks_start && self.is_before(access, bytes.start) {
            self.report_outside(object, bytes, access);
        }
    }

    #[cold]
    fn report_outside(&mut self, object: Tag, bytes: Range<u32>, access: Access) {
        if self.run.threads.running.call().is_in_allocator {
            return;
        }
        self.report(|checker| {
            let object = if object.kind() == Kind::LOCAL {
                let variable = checker.locals.slot(object).variable;
                let (name, function) = checker.locals.name(variable);
                Object::Local { name, function, size: checker.locals.size(variable) }
            } else {
                Object::Global { start: bytes.start, size: bytes.end - bytes.start }
            };
            let offset = access.address.wrapping_sub(bytes.start) as i32;
            Problem::OutOfBounds { object, direction: access.direction, offset, bytes: access.bytes }
        });
    }

    /// The place and the key of an instruction's walk.
    #[inline(always)]
    fn walk_of(&self, pc: u32, loose: Tag) -> (usize, (u32, u32, u8, u32)) {
        let call = self.run.threads.running.calls.last().filter(|_| loose.is_on_stack());
        ((pc >> 1) as usize % REMEMBERED_WALKS, (pc, loose.word(), loose.path(), call.map_or(0, |call| call.serial)))
    }

    fn check_loose(&mut self, core: Core, access: Access) {
        let (loose, (index, key)) = (access.pointer, self.walk_of(self.run.pc, access.pointer));
        let walk = self.run.walks.0[index];
        if walk.key == key {
            if self.extent(walk.object).contains(&access.address) {
                self.run.walks.0[index].has_moved |= access.address != walk.first;
                return self.check_within(walk.object, access, true);
            } else if walk.has_moved {
                return self.check_within(walk.object, access, true);
            }
        }
        if loose.is_indexed()
            && let Some(object) = self.indexed_object(core, loose)
            && self.is_beyond(access, self.extent(object).end)
        {
            return self.report_outside(object, self.extent(object), access);
        }
        if let Some(object) = self.pointer_to(core, access.address, loose.is_on_stack()) {
            let has_moved = loose.word() != access.address && self.extent(object).contains(&loose.word());
            self.run.walks.0[index] = Walk { key, object, first: access.address, has_moved };
        }
    }

    /// The array that an index was added to, where the constants in the address leave no doubt.
    fn indexed_object(&mut self, core: Core, loose: Tag) -> Option<Tag> {
        let object = self.pointer_to(core, loose.word(), loose.is_on_stack())?;
        let (bytes, function) = (self.extent(object), self.run.threads.running.call().function?);
        let is_at_start = loose.word() == bytes.start;
        let is_certain = match self.locals.layout(&self.program, function).is_unoptimised {
            true => is_at_start || !loose.is_on_stack(),
            false => is_at_start && bytes.end - bytes.start > LARGEST_STEP_BACK,
        };
        is_certain.then_some(object)
    }

    fn check_block(&mut self, access: Access) {
        let Some(block) = access.pointer.block().and_then(|handle| self.run.heap.block(handle)) else { return };
        let Access { direction, bytes, .. } = access;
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
