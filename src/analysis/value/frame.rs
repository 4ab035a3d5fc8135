//! One frame of a stack, as far as reading its variables needs it.

use std::sync::Arc;

use super::Future;
use crate::firmware::{Function, Programs, Scope, SourceLine};

#[derive(Clone, Debug, Default)]
pub struct FrameContext {
    pub pc: u32,
    /// True in a caller, whose scopes are those of the call before `pc`.
    pub is_return_address: bool,
    /// Which of the functions at `pc` this frame is; 0 is the innermost inlined one.
    pub inline_depth: usize,
    pub registers: FrameRegisters,
    pub cfa: Option<u32>,
    /// The real frame that called this one. `None` across an exception.
    pub caller: Option<Arc<FrameContext>>,
    /// All that there is of an async function while it waits.
    pub future: Option<Future>,
}

/// `None` is a register whose value in this frame is lost.
#[derive(Clone, Debug, Default)]
pub struct FrameRegisters {
    pub core: [Option<Slot>; 16],
    pub fpu: [Option<Slot>; 32],
    pub xpsr: Option<Slot>,
    /// Bit `n` says that `r<n>` is still in the core, and can be read when it is needed.
    pub core_is_live: u16,
    /// The same for `s<n>`.
    pub fpu_is_live: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub value: u32,
    pub home: Home,
}

/// Where a frame's register is now, and so where a new value must go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Live,
    Memory(u32),
    Computed,
}

impl Slot {
    pub fn live(value: u32) -> Self {
        Self { value, home: Home::Live }
    }

    pub fn saved(value: u32, address: u32) -> Self {
        Self { value, home: Home::Memory(address) }
    }

    pub fn computed(value: u32) -> Self {
        Self { value, home: Home::Computed }
    }
}

impl FrameContext {
    /// The address whose scopes and locations hold in this frame.
    pub fn lookup_pc(&self) -> u32 {
        (self.pc & !1).saturating_sub(self.is_return_address.into())
    }

    /// This frame's function, then those that it is inlined into.
    pub fn functions(&self, programs: &Programs) -> Vec<Function> {
        let chain = if self.future.is_some() { Vec::new() } else { programs.inline_chain(self.lookup_pc()) };
        chain.into_iter().skip(self.inline_depth).collect()
    }

    /// The line that this frame's function is on.
    pub fn source(&self, programs: &Programs) -> Option<SourceLine> {
        match self.inline_depth.checked_sub(1) {
            Some(inner) => programs.inline_chain(self.lookup_pc()).into_iter().nth(inner)?.call_site,
            None => programs.line_at(self.lookup_pc()).map(|span| span.source),
        }
    }

    pub fn scope(&self, programs: &Programs) -> Scope {
        let within = |function| Scope::within(function, self.source(programs).map(|source| source.line));
        self.functions(programs).first().map(within).unwrap_or_default()
    }
}
