//! A stack as people read it: inlined functions as frames, recursion folded, and with variables.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::{End, Machine, Reached, Stack};
use crate::analysis::value::{Context, Limits, NamedValue, Suspended};
use crate::analysis::{library, rtos};
use crate::chip::Chip;
use crate::firmware::Location;
use thumb::{Destination, Flow};

/// The longest cycle of calls that is folded, and how often it must occur.
const MAX_CYCLE: usize = 8;
const MIN_REPEATS: usize = 4;
const MAX_VARIABLES: usize = 32;

#[derive(Clone, Serialize, JsonSchema)]
pub struct TraceFrame {
    /// The number by which an expression names this frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<usize>,
    #[serde(flatten)]
    pub location: Location,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// The function left by a tail call. It has no number, since nothing of it is on the stack.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tail_call: bool,
    /// The exception whose handler is the frame before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupted_by: Option<String>,
    /// How many frames of the same recursion are left out after this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_frames: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Variable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locals: Vec<Variable>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// How much of a stack to show.
#[derive(Clone, Copy)]
pub struct Detail {
    pub arguments: bool,
    pub locals: bool,
    pub source: bool,
    /// Innermost inlined calls that have not been entered yet, and so are neither shown nor counted.
    pub hidden: usize,
    /// The number of the first frame.
    pub start: usize,
    /// The most frames to describe, since the variables of each cost reads of the target.
    pub most: usize,
}

pub struct Trace {
    pub frames: Vec<TraceFrame>,
    /// The number of the first frame that was left out.
    pub next: Option<usize>,
}

impl TraceFrame {
    /// Drops the source text of all but the line that called the `blamed` one, since that often passed the bad value.
    pub fn keep_callers_source(frames: &mut [Self], blamed: Option<&Location>) {
        let own = blamed.and_then(|blamed| frames.iter().position(|frame| frame.location.function == blamed.function));
        for (_, frame) in frames.iter_mut().enumerate().filter(|(index, _)| Some(*index) != own.map(|own| own + 1)) {
            (frame.location.source, frame.location.source_is_newer) = (None, false);
        }
    }

    pub fn at(location: Location) -> Self {
        let (arguments, locals) = Default::default();
        Self {
            frame: None,
            location,
            inlined: false,
            tail_call: false,
            interrupted_by: None,
            repeated_frames: None,
            arguments,
            locals,
        }
    }
}

impl Trace {
    pub fn new(machine: &mut Machine, chip: Option<&Chip>, stack: &Stack, detail: Detail) -> Self {
        let mut trace = Self { frames: Vec::new(), next: None };
        let mut number = 0;
        let (mut folded, mut is_under_task) = (0..0, false);
        for (index, frame) in stack.frames.iter().enumerate() {
            if index >= folded.end && number >= detail.start {
                folded = repetition(stack, index).unwrap_or(folded);
            }
            let locations = frame.locations(machine.programs);
            let count = locations.len();
            for (depth, mut location) in
                locations.into_iter().enumerate().skip(if index == 0 { detail.hidden } else { 0 })
            {
                number += 1;
                if number <= detail.start {
                    continue;
                }
                if let Some(last) = trace.frames.last_mut().filter(|_| folded.contains(&index)) {
                    *last.repeated_frames.get_or_insert(0) += 1;
                    continue;
                }
                // An executor's frames keep their numbers, but say nothing of the task that it polls.
                is_under_task |= !trace.frames.is_empty() && rtos::polls_task(&location);
                if is_under_task && (frame.is_caller() || depth > 0) && library::holds(&location) {
                    continue;
                }
                is_under_task = false;
                if trace.frames.len() >= detail.most {
                    return Self { next: Some(number - 1), ..trace };
                }
                if !detail.source {
                    (location.source, location.source_is_newer) = (None, false);
                }
                let mut shown =
                    TraceFrame { frame: Some(number - 1), inlined: depth + 1 < count, ..TraceFrame::at(location) };
                if let (Reached::Interrupted { by, .. }, 0) = (frame.reached, depth) {
                    shown.interrupted_by = Some(by.name(chip));
                }
                if let Some(frame) = stack.context(index, depth).filter(|_| !frame.has_strayed(machine)) {
                    let mut context = machine.context(Some(&frame));
                    if detail.arguments {
                        shown.arguments = rendered(context.arguments(), &mut context);
                    }
                    if detail.locals {
                        shown.locals = rendered(context.locals(), &mut context);
                    }
                }
                if depth == 0 {
                    trace.frames.extend(tail_callers(machine, stack, index, detail));
                }
                trace.frames.push(shown);
            }
        }
        trace
    }

    /// The chain of async functions that a task waits in.
    pub fn of_futures(machine: &mut Machine, futures: &[Suspended], detail: Detail) -> Self {
        let shown = |(number, suspended): (usize, &Suspended)| {
            let mut frame = TraceFrame { frame: Some(number), ..TraceFrame::at(suspended.location.clone()) };
            if !detail.source {
                (frame.location.source, frame.location.source_is_newer) = (None, false);
            }
            if detail.locals {
                let context = suspended.context();
                let mut context = machine.context(Some(&context));
                frame.locals = rendered(context.locals(), &mut context);
            }
            frame
        };
        let frames = futures.iter().enumerate().skip(detail.start).take(detail.most).map(shown).collect();
        Self { frames, next: Some(detail.start.saturating_add(detail.most)).filter(|next| *next < futures.len()) }
    }

    /// Why these frames end before the outermost one of `stack`, if they do.
    pub fn early_end(&self, stack: &Stack) -> Option<String> {
        let cut = self.next.map(|_| "cut for length".into());
        cut.or_else(|| (stack.end != End::Outermost).then(|| stack.end.to_string()))
    }
}

/// The functions that ran between the call in frame `index` and the frame inside it, innermost first.
fn tail_callers(machine: &mut Machine, stack: &Stack, index: usize, detail: Detail) -> Vec<TraceFrame> {
    let programs = machine.programs;
    let mut jumps = || {
        let caller = stack.frames.get(index).filter(|frame| frame.is_caller())?;
        let reached = programs.function_at(stack.frames.get(index.checked_sub(1)?)?.lookup_pc())?;
        // The instruction is surer than its record, which clang omits and which may not name the optimiser's clone.
        let Flow::Call(Destination::Address(called)) = machine.call_before(caller.pc | 1).ok()??.flow() else {
            return None;
        };
        Some(programs.tail_calls_between(called, &reached))
    };
    let mut frames = Vec::new();
    for jump in jumps().unwrap_or_default() {
        let locations = programs.frame_locations(jump, false);
        let count = locations.len();
        for (depth, mut location) in locations.into_iter().enumerate() {
            if !detail.source {
                (location.source, location.source_is_newer) = (None, false);
            }
            frames.push(TraceFrame { inlined: depth + 1 < count, tail_call: true, ..TraceFrame::at(location) });
        }
    }
    frames
}

fn rendered(values: Vec<NamedValue>, context: &mut Context) -> Vec<Variable> {
    let hidden = values.len().checked_sub(MAX_VARIABLES).filter(|count| *count > 0);
    let show =
        |named: NamedValue| Variable { value: named.value.render(context, Limits::BRIEF).display, name: named.name };
    let shown = values.into_iter().take(MAX_VARIABLES).map(show);
    shown.chain(hidden.map(|count| Variable { name: "...".into(), value: format!("{count} more") })).collect()
}

/// The frames that only repeat the cycle which begins at `first`.
pub(super) fn repetition(stack: &Stack, first: usize) -> Option<std::ops::Range<usize>> {
    let frames = stack.frames.get(first..)?;
    (1..=MAX_CYCLE).find_map(|cycle| {
        let alike = frames.iter().zip(frames.get(cycle..)?).take_while(|(inner, outer)| inner.pc == outer.pc).count();
        (alike / cycle + 1 >= MIN_REPEATS).then(|| first + cycle..first + cycle + alike / cycle * cycle)
    })
}

impl Stack {
    /// The frames of one turn of the first deep recursion, and how many turns there are.
    pub fn recursion(&self) -> Option<(std::ops::Range<usize>, usize)> {
        (0..self.frames.len().min(MAX_CYCLE * 2)).find_map(|first| {
            let repeats = repetition(self, first)?;
            Some((first..repeats.start, (repeats.end - first) / (repeats.start - first)))
        })
    }
}

impl fmt::Display for TraceFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.location)?;
        for (index, Variable { name, value }) in self.arguments.iter().enumerate() {
            write!(f, "{} {name} = {value}", if index == 0 { " with" } else { "," })?;
        }
        if self.tail_call {
            write!(f, " [tail call]")?;
        }
        if let Some(exception) = &self.interrupted_by {
            write!(f, " [interrupted by {exception}]")?;
        }
        self.repeated_frames.map_or(Ok(()), |count| write!(f, " [{count} more frames of this recursion]"))
    }
}
