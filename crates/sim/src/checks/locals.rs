//! Finds the local variable at an address on the stack.

use std::ops::Range;

use super::calls::Call;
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
#[derive(Default)]
pub struct Locals {
    /// By the function's index.
    layouts: Vec<Option<Layout>>,
    /// Each with its function's address.
    variables: Vec<(Local, u32)>,
}

/// A local variable in one call of its function.
pub struct Slot {
    pub bytes: Range<u32>,
    pub variable: u16,
}

impl Locals {
    pub fn layout(&mut self, program: &Program, function: u32) -> Layout {
        self.layouts.resize(program.functions.len(), None);
        let describe = || {
            let (entry, first) = (program.functions[function as usize].code.start, self.variables.len());
            let frame = program.details.frame(entry);
            if first + frame.locals.len() <= usize::from(u16::MAX) {
                self.variables.extend(frame.locals.into_iter().map(|local| (local, entry)));
            }
            let variables = first..self.variables.len();
            Layout { variables, is_unoptimised: frame.is_unoptimised, is_memory_safe: frame.is_memory_safe }
        };
        self.layouts[function as usize].get_or_insert_with(describe).clone()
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

    pub(super) fn local_at(&mut self, core: &Core, address: u32) -> Option<Slot> {
        let depth = self.owner(core.r[13], address)?;
        let calls = &self.run.threads.running.calls;
        let (call, callee) = (&calls[depth], calls.get(depth + 1));
        let standing = |callee: &Call| (callee.site, callee.entry_sp, callee.caller_r7);
        let (pc, sp, r7) = callee.map_or((self.run.pc, core.r[13], core.r[7]), standing);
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
