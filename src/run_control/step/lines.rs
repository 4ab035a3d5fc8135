//! Whether the place that a source-level step has reached is where it ends.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::firmware::{Function, Programs, SourceLine};
use thumb::{Flow, Instruction};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepMode {
    #[default]
    Over,
    Into,
    Out,
    Instruction,
}

/// The line that is being stepped off.
#[derive(Clone)]
pub struct Line {
    mode: StepMode,
    source: SourceLine,
    /// The function, or inlined copy, that the line belongs to.
    function: Option<Function>,
    /// The code around the core that needs no looking at.
    pub range: Range<u32>,
    /// Where the call that has just been entered returns to.
    entered: Option<u32>,
}

pub enum Verdict {
    /// Stop here, not yet inside this many of the inlined calls that begin here.
    Stop {
        hidden: usize,
    },
    /// Run past a prologue to this address, and stop.
    StopAt(u32),
    /// The callee has no lines: run until it returns to this address.
    ReturnTo(u32),
    Single,
    /// Run on until `range` is left.
    Leave,
}

impl Line {
    /// None if the step can only run to the caller: there is no line here, or it is out of a real function.
    pub fn starting(programs: &Programs, pc: u32, hidden: usize, mode: StepMode) -> Option<Self> {
        let (span, chain) = (programs.line_at(pc)?, programs.inline_chain(pc));
        let function = chain.get(hidden).cloned();
        if mode == StepMode::Out && !function.as_ref().is_some_and(|function| function.inlined) {
            return None;
        }
        let call_site = hidden.checked_sub(1).and_then(|callee| chain.get(callee)?.call_site.clone());
        Some(Self { mode, source: call_site.unwrap_or(span.source), function, range: span.range, entered: None })
    }

    pub fn enters_calls(&self) -> bool {
        self.mode == StepMode::Into
    }

    /// Judges the place `pc`, reached by single-stepping `stepped` or else by running.
    pub fn arrive(&mut self, programs: &Programs, pc: u32, stepped: Option<&Instruction>) -> Verdict {
        let taken = stepped.filter(|instruction| instruction.end() != pc);
        if let Some(call) = taken.filter(|instruction| matches!(instruction.flow(), Flow::Call(_))) {
            self.entered = Some(call.end());
        }
        if let Some(return_address) = self.entered.take() {
            return self.enter(programs, pc, return_address);
        }
        let returned = taken.is_some_and(|instruction| instruction.flow() == Flow::Return);
        if self.range.contains(&pc) && !returned {
            return Verdict::Leave;
        }
        let chain = programs.inline_chain(pc);
        let depth = chain.iter().position(|function| Some(function) == self.function.as_ref()).filter(|_| !returned);
        let hidden = programs.unentered_inline_frames(pc);
        let Some(span) = programs.line_at(pc) else {
            // Code that the compiler gave no line is passed over. A caller with no lines at all ends the step.
            return if depth.is_some() { Verdict::Single } else { Verdict::Stop { hidden } };
        };
        self.range = span.range.clone();
        match depth {
            None if self.mode == StepMode::Out => return Verdict::Stop { hidden },
            _ if self.mode == StepMode::Out => return Verdict::Leave,
            Some(depth @ 1..) => return self.in_inlined_call(&chain[depth - 1], depth, hidden),
            _ => {}
        }
        if let Some(call_site) = hidden.checked_sub(1).and_then(|callee| chain[callee].call_site.as_ref()) {
            return if *call_site == self.source && !returned { Verdict::Leave } else { Verdict::Stop { hidden } };
        }
        let is_new_line = span.source != self.source;
        match (pc == span.range.start && is_new_line, span.is_stmt) {
            (true, true) => return Verdict::Stop { hidden: 0 },
            (true, false) => {}
            (false, _) => (self.source, self.function) = (span.source, chain.into_iter().next()),
        }
        Verdict::Leave
    }

    /// The core is in `callee`, which is inlined into the function being stepped, `depth` levels from the innermost.
    fn in_inlined_call(&self, callee: &Function, depth: usize, unentered: usize) -> Verdict {
        let is_on_this_line = callee.call_site.as_ref() == Some(&self.source);
        match self.mode {
            _ if unentered >= depth && !is_on_this_line => Verdict::Stop { hidden: depth },
            StepMode::Into => Verdict::Stop { hidden: unentered.min(depth - 1) },
            _ => Verdict::Leave,
        }
    }

    fn enter(&mut self, programs: &Programs, pc: u32, return_address: u32) -> Verdict {
        let function = programs.function_at(pc);
        match (function, programs.line_at(pc)) {
            (Some(function), _)
                if function.name.ends_with("_veneer")
                    || ["Thunk_", " thunk"].iter().any(|part| function.name.contains(part)) =>
            {
                self.entered = Some(return_address);
                Verdict::Single
            }
            (Some(function), Some(_)) if self.enters_calls() => match programs.after_prologue(&function) {
                body if body > pc && pc == function.entry => Verdict::StopAt(body),
                _ => Verdict::Stop { hidden: programs.unentered_inline_frames(pc) },
            },
            _ => Verdict::ReturnTo(return_address),
        }
    }
}
