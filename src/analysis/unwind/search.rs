//! Searching a stack for the frames beyond a gap that lockup or an overflow left.
//!
//! Stacks are littered with stale return addresses and exception frames, so a find counts only if it unwinds all the
//! way out. Even then it is an inference, and a stack trace does not use it.

use std::collections::HashSet;
use std::ops::Range;

use super::recipe::{LR, Recipe, Rule, SP};
use super::{End, ExcReturn, Exception, Frame, Machine, Reached, Stack, exception, prologue};
use crate::analysis::value::{FrameRegisters, Slot};
use crate::limits::{MAX_FRAMES, MAX_HANDLER_STACK_BYTES, MAX_STACK_SEARCH_BYTES};
use base::Result;
use thumb::{Destination, Flow};

const CHUNK_BYTES: u32 = 1024;
/// The write that overflowed may have been a callee's push, followed by an exception frame.
const LAST_PUSH_BYTES: u32 = 160;
const MAX_VECTORS: u16 = 256;
/// Trying a candidate costs a walk of the stack.
const MAX_CANDIDATES: usize = 64;

fn blank_frame(sp: u32, exception: Exception) -> Frame {
    let mut registers = FrameRegisters::default();
    registers.core[SP] = Some(Slot::computed(sp));
    Frame { pc: 0, reached: Reached::Call, cfa: None, registers, exception }
}

/// The stack that a handler interrupted, when its frames cannot be unwound beyond `last`.
pub fn interrupted_stack(machine: &mut Machine, last: &Frame) -> Result<Option<Stack>> {
    let Some(sp) = last.sp() else { return Ok(None) };
    let live_link = last.lr().and_then(ExcReturn::new);
    if let Some(exc_return) = live_link
        && (exc_return.uses_process_stack() || machine.word(sp)?.is_none())
    {
        return Ok(Some(match exception::interrupted(machine, &blank_frame(sp, last.exception), exc_return)? {
            Ok(frame) => Stack::from_frame(machine, frame, MAX_FRAMES)?,
            Err(end) => Stack::empty(end),
        }));
    }
    let mut below = None;
    for entry_sp in (sp..sp.saturating_add(MAX_HANDLER_STACK_BYTES)).step_by(4) {
        // A handler's first push puts its link register just below the stack pointer that it had on entry.
        if let Some(exc_return) = below.and_then(ExcReturn::new).or(live_link) {
            let is_pushed = below.and_then(ExcReturn::new).is_some();
            match exception::interrupted(machine, &blank_frame(entry_sp, last.exception), exc_return)? {
                Ok(frame) => {
                    let stack = Stack::from_frame(machine, frame, MAX_FRAMES)?;
                    if stack.end == End::Outermost
                        || (is_pushed && matches!(stack.end, End::OutsideCode(_) | End::StackingFailed { .. }))
                    {
                        return Ok(Some(stack));
                    }
                }
                Err(end) if is_pushed && exc_return.uses_process_stack() => return Ok(Some(Stack::empty(end))),
                Err(_) => {}
            }
        }
        below = machine.word(entry_sp)?;
        if below.is_none() {
            break;
        }
    }
    Ok(None)
}

/// The function whose frame crossed the end of a stack, and the frames that called it.
pub struct Survivors {
    pub entry: u32,
    pub frame_bytes: u32,
    pub callers: Stack,
}

/// Searches `stack` upwards from its low end for the return address of a function whose frame reaches that end.
pub fn survivors(machine: &mut Machine, stack: Range<u32>) -> Result<Option<Survivors>> {
    let end = stack.end.min(stack.start.saturating_add(MAX_STACK_SEARCH_BYTES));
    let mut candidates = 0;
    for chunk in (stack.start..end).step_by(CHUNK_BYTES as usize) {
        let Some(words) = machine.words(chunk, CHUNK_BYTES.min(end - chunk) / 4)? else { break };
        for (slot, link) in (chunk..).step_by(4).zip(words) {
            if link & 1 == 0 || !machine.is_code(link - 1) {
                continue;
            }
            let Some(Flow::Call(Destination::Address(entry))) = machine.call_before(link)?.map(|call| call.flow())
            else {
                continue;
            };
            let Some((frame_bytes, recipe)) = deepest_point(machine, entry)? else { continue };
            let Rule::Saved(offset) = recipe.core[LR] else { continue };
            let cfa = slot.wrapping_sub(offset as u32);
            if cfa.saturating_sub(frame_bytes) > stack.start.saturating_add(LAST_PUSH_BYTES) {
                continue;
            }
            let Ok(entered) = recipe.entry_state(machine, &blank_frame(slot, Exception::THREAD), cfa)? else {
                continue;
            };
            let Ok(caller) = entered.into_caller(machine)? else { continue };
            if let Some(callers) = complete_stack(machine, caller)? {
                return Ok(Some(Survivors { entry, frame_bytes, callers }));
            }
            candidates += 1;
            if candidates == MAX_CANDIDATES {
                return Ok(None);
            }
        }
    }
    Ok(None)
}

/// Assumes thread mode, unless the frames turn out to end in a handler.
fn complete_stack(machine: &mut Machine, frame: Frame) -> Result<Option<Stack>> {
    let mut stack = Stack::from_frame(machine, frame.clone(), MAX_FRAMES)?;
    if let (End::BadReturnAddress(link), Some(outermost)) = (stack.end, stack.frames.last())
        && ExcReturn::new(link).is_some()
    {
        let exception = exception_handled_by(machine, outermost)?;
        stack = Stack::from_frame(machine, Frame { exception, ..frame }, MAX_FRAMES)?;
    }
    Ok(matches!(stack.end, End::Outermost | End::FrameLimit).then_some(stack))
}

/// The one exception whose vector leads to `frame`, directly or by tail calls.
fn exception_handled_by(machine: &mut Machine, frame: &Frame) -> Result<Exception> {
    let programs = machine.programs;
    let (mut handled, mut elsewhere) = (Vec::new(), HashSet::from([0]));
    for exception in (Exception::NMI.0..MAX_VECTORS).map(Exception).filter(|exception| !exception.is_fault()) {
        // The vector table has no length: it ends at the first word that is not a handler's address.
        let is_handler = |vector: u32| vector == 0 || (vector & 1 == 1 && programs.is_code(vector - 1));
        let Some(vector) = machine.vector(exception)?.filter(|vector| is_handler(*vector)) else { break };
        if !elsewhere.contains(&vector) && prologue::recipe(machine, vector - 1, frame.pc, true)?.is_some() {
            handled.push(exception);
        } else {
            elsewhere.insert(vector);
        }
    }
    Ok(if let [only] = handled[..] { only } else { Exception::UNKNOWN })
}

/// The most stack that the function at `entry` takes for itself, and its recipe there.
fn deepest_point(machine: &mut Machine, entry: u32) -> Result<Option<(u32, Recipe)>> {
    let mut deepest: Option<prologue::Progress> = None;
    prologue::follow::<()>(machine, entry, |_, progress| {
        if progress.depth() > deepest.and_then(|deepest| deepest.depth()) {
            deepest = Some(*progress);
        }
        None
    })?;
    Ok(deepest.and_then(|deepest| Some((deepest.depth()?.try_into().ok()?, deepest.recipe()?))))
}
