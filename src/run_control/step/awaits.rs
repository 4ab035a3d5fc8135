//! Stepping over a line with an `.await`, during which the function may give up the core and be polled again.
//!
//! Giving it up and coming back both pass through the lines of the `.await`s in progress, and the first and last lines of
//! their functions. The step ends on any other line of those functions.

use super::exits::leave;
use super::lines::{Line, StepMode};
use super::motion::Motion;
use crate::analysis::value::Future;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Function, SourceLine};
use crate::run_control::Debuggee;
use base::Result;
use thumb::{Flow, Instruction};

#[derive(Clone)]
pub struct Awaiting {
    future: Future,
    line: SourceLine,
    /// The function with the line, and the async ones that it is inlined into.
    functions: Vec<Function>,
    passed_lines: Vec<SourceLine>,
    /// The real function that holds them, whose first or second argument leads to the future.
    real: Function,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Inside,
    /// The real function has left by a tail call.
    Returning,
    /// Waiting for the real function to be called again.
    Suspended,
}

pub enum Progress {
    Move(Motion),
    Stop { hidden: usize },
}

impl Awaiting {
    /// `None` unless the core is on a line with an `.await`, in a future that can be found.
    pub fn starting(target: &mut Debuggee) -> Result<Option<Self>> {
        let (programs, pc, hidden) = (target.programs, target.pc()?, *target.hidden_inline_frames);
        let chain = programs.inline_chain(pc);
        let (Some(real), Some(_)) = (chain.last().cloned(), chain.get(hidden).and_then(Function::future)) else {
            return Ok(None);
        };
        let Some(frame) = target.frame()? else { return Ok(None) };
        let future = target.in_frame(|cx| Ok(cx.running_future(&frame)))?;
        let Some((future, line)) = future.zip(frame.source(programs)) else { return Ok(None) };
        if !future.ty.awaits().iter().any(|it| it.state > 0 && it.source.as_ref() == Some(&line)) {
            return Ok(None);
        }
        let outward = &chain[hidden..];
        let mut passed_lines: Vec<_> = outward.iter().filter_map(|function| function.call_site.clone()).collect();
        passed_lines.push(line.clone());
        let mut functions = Vec::new();
        for function in outward {
            let Some((ty, _)) = function.future() else { continue };
            passed_lines.extend(ty.outer_lines().cloned().chain(function.declared_at()));
            functions.push(function.clone());
        }
        Ok(Some(Self { future, line, functions, passed_lines, real, phase: Phase::Inside }))
    }

    /// Judges where the core is, after it has stepped over `stepped` or else run.
    pub fn arrive(&mut self, target: &mut Debuggee, spare: usize, stepped: Option<&Instruction>) -> Result<Progress> {
        let (programs, pc) = (target.programs, target.pc()?);
        let taken = stepped.filter(|instruction| instruction.end() != pc);
        if let Some(call) = taken.filter(|instruction| matches!(instruction.flow(), Flow::Call(_))) {
            return Ok(Progress::Move(Motion::Run { targets: vec![call.end()], sp: Some(target.sp()?) }));
        }
        let next_poll = Progress::Move(Motion::Run { targets: vec![self.real.entry], sp: None });
        let has_returned = self.phase == Phase::Returning || taken.is_some_and(|it| it.flow() == Flow::Return);
        if has_returned {
            let state = target.in_frame(|cx| self.future.state(cx))?;
            if state.is_none_or(|state| state.source.as_ref() != Some(&self.line)) {
                return Ok(Progress::Stop { hidden: programs.unentered_inline_frames(pc) });
            }
            self.phase = Phase::Suspended;
            return Ok(next_poll);
        } else if self.phase == Phase::Suspended && !self.is_own_poll(target)? {
            return Ok(next_poll);
        } else if !self.real.contains(pc) {
            self.phase = Phase::Returning;
            return Motion::to_caller(target).map(Progress::Move);
        }
        self.phase = Phase::Inside;
        let chain = programs.inline_chain(pc);
        let begun = programs.line_at(pc).filter(|span| span.is_stmt && span.range.start == pc);
        if let Some((span, hidden)) = begun.zip(chain.iter().position(|function| self.functions.contains(function))) {
            let source = hidden.checked_sub(1).map_or(Some(span.source), |callee| chain[callee].call_site.clone());
            if source.is_some_and(|source| source.line > 0 && !self.passed_lines.contains(&source)) {
                return Ok(Progress::Stop { hidden });
            }
        }
        Self::onwards(target, spare).map(Progress::Move)
    }

    pub fn onwards(target: &mut Debuggee, spare: usize) -> Result<Motion> {
        match Line::starting(target.programs, target.pc()?, 0, StepMode::Over) {
            Some(line) => leave(target, spare, &line, 0),
            None => Motion::single(target),
        }
    }

    /// Whether the real function has just been called for this future, and not for another that shares its code.
    fn is_own_poll(&self, target: &mut Debuggee) -> Result<bool> {
        let holder = self.real.future().map(|(ty, _)| ty).or_else(|| self.real.owner());
        let Some(size) = holder.and_then(|ty| ty.size()) else { return Ok(true) };
        // A result that is returned in memory takes the first register.
        let registers = if self.real.future().is_some() { 0..2 } else { 0..1 };
        for number in registers {
            if self.future.address.wrapping_sub(target.core.register(CoreRegister::R(number))?) < size {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
