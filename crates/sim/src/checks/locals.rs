//! Finds the local variable at an address on the stack.

use std::ops::Range;

use super::calls::Call;
use super::tag::{MOST_VARIABLES, Tag};
use super::{Base, Checker, Core, Local, Program};

/// A gap of this size beside a variable is more than padding.
const LARGEST_PADDING: u32 = 7;

#[derive(Clone)]
pub struct Layout {
    variables: Range<usize>,
    pub is_unoptimised: bool,
    pub is_memory_safe: bool,
}

/// The frames that have been asked for so far.
pub struct Locals {
    /// By the function's index.
    layouts: Vec<Option<Layout>>,
    /// Each with its function's address.
    variables: Vec<(Local, u32)>,
    /// What a pointer's tag names by its index: a variable, and the size of its slot. The program's global variables
    /// come first, so that one look finds the size of either kind.
    slots: Vec<(u16, u32)>,
    /// For each variable, its entries in `slots`. There is seldom more than one.
    slots_of: Vec<Vec<usize>>,
}

/// A local variable in one call of its function.
pub struct Slot {
    pub bytes: Range<u32>,
    pub variable: u16,
}

impl Locals {
    pub fn new(program: &Program) -> Locals {
        let slots = program.variables.iter().map(|it| (0, it.bytes.end - it.bytes.start)).collect();
        Locals { layouts: vec![None; program.functions.len()], variables: Vec::new(), slots, slots_of: Vec::new() }
    }

    /// Whether these bytes lie within the variable of either kind that a pointer was made for.
    #[inline(always)]
    pub fn holds(&self, pointer: Tag, address: u32, bytes: u32) -> bool {
        let end = u64::from(address.wrapping_sub(pointer.word())) + u64::from(bytes);
        matches!(self.slots.get(pointer.index()), Some(&(_, size)) if end <= size.into())
    }

    pub fn layout(&mut self, program: &Program, function: u32) -> Layout {
        let describe = || {
            let (entry, first) = (program.functions[function as usize].code.start, self.variables.len());
            let frame = program.details.frame(entry);
            if first + frame.locals.len() <= usize::from(u16::MAX) {
                self.variables.extend(frame.locals.into_iter().map(|local| (local, entry)));
            }
            self.slots_of.resize_with(self.variables.len(), Vec::new);
            let variables = first..self.variables.len();
            Layout { variables, is_unoptimised: frame.is_unoptimised, is_memory_safe: frame.is_memory_safe }
        };
        self.layouts[function as usize].get_or_insert_with(describe).clone()
    }

    /// The index for the tag of a pointer to this slot.
    pub fn index_of(&mut self, slot: &Slot) -> Option<usize> {
        let (own, size) = (&mut self.slots_of[usize::from(slot.variable)], slot.bytes.end - slot.bytes.start);
        own.iter().copied().find(|&index| self.slots[index].1 == size).or_else(|| {
            let index = Some(self.slots.len()).filter(|index| *index < MOST_VARIABLES)?;
            self.slots.push((slot.variable, size));
            own.push(index);
            Some(index)
        })
    }

    /// The slot that a pointer to a variable was made for.
    #[inline(always)]
    pub fn slot(&self, pointer: Tag) -> Slot {
        let (variable, size) = self.slots[pointer.index()];
        Slot { bytes: pointer.word()..pointer.word() + size, variable }
    }

    /// With the address of its function.
    pub fn name(&self, variable: u16) -> (String, u32) {
        let (local, function) = &self.variables[usize::from(variable)];
        (local.name.clone(), *function)
    }

    pub fn size(&self, variable: u16) -> u32 {
        self.variables[usize::from(variable)].0.size
    }
}

impl Checker {
    /// The depth of the running thread's call whose frame holds `address`.
    pub(super) fn owner(&self, sp: u32, address: u32) -> Option<usize> {
        self.run.threads.running.calls.iter().rposition(|call| address < call.entry_sp).filter(|_| address >= sp)
    }

    pub(super) fn local_at(&mut self, core: Core, address: u32) -> Option<Slot> {
        let depth = self.owner(core.r()[13], address)?;
        let calls = &self.run.threads.running.calls;
        let (call, callee) = (&calls[depth], calls.get(depth + 1));
        let standing = |callee: &Call| (callee.site, callee.entry_sp, callee.caller_r7);
        let (pc, sp, r7) = callee.map_or((self.run.pc, core.r()[13], core.r()[7]), standing);
        let layout = self.locals.layout(&self.program, call.function?);
        let place = |local: &Local| {
            let base = match local.base {
                Base::Entry => call.entry_sp,
                Base::StackPointer => sp,
                Base::FramePointer => r7,
            };
            let start = base.wrapping_add_signed(local.offset);
            start..start.saturating_add(local.size)
        };
        let all = &self.locals.variables[layout.variables.clone()];
        let is_meant =
            |local: &Local| place(local).contains(&address) && local.scope.iter().any(|code| code.contains(&pc));
        let index = all.iter().position(|(local, _)| is_meant(local))?;
        let mut bytes = place(&all[index].0);
        if !layout.is_unoptimised {
            // The optimiser lets variables share a slot, also with temporaries that the debug information leaves out.
            let others = || all.iter().map(|(local, _)| place(local));
            let sharing = others().filter(|other| other.start < bytes.end && bytes.start < other.end);
            bytes = sharing.fold(bytes.clone(), |all, other| all.start.min(other.start)..all.end.max(other.end));
            let next = others().map(|other| other.start).chain([call.saved]).filter(|&start| start >= bytes.end).min();
            bytes.end = next.filter(|next| next - bytes.end > LARGEST_PADDING).unwrap_or(bytes.end);
        }
        Some(Slot { bytes, variable: (layout.variables.start + index) as u16 })
    }
}
