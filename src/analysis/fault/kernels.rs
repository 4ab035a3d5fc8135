//! Kernels' fatal handlers, and the error that each was called with.

use super::case::{Activation, Case, Finding};
use super::{Cause, stops};
use crate::analysis::rtos::PROFILES;
use crate::analysis::rtos::profile::{Coded, Report};
use crate::analysis::unwind::Exception;
use base::Result;

/// An error code, its cause and its meaning.
type Code = (u32, Cause, &'static str);
/// A kernel's name, and what one of its handlers reports.
type Handler = (&'static str, &'static Report);

const ENLARGE_STACK: &str = "Enlarge that thread's stack. The calls that went deepest may have returned since.";

fn handlers() -> impl Iterator<Item = (&'static [&'static str], Handler)> {
    PROFILES.into_iter().flat_map(|kernel| kernel.handlers.iter().map(|it| (it.functions, (kernel.name, &it.report))))
}

fn handler_named(function: &str) -> Option<Handler> {
    handlers().find(|(names, _)| names.contains(&function)).map(|(_, handler)| handler)
}

pub fn is_fatal_handler(function: &str) -> bool {
    handler_named(function).is_some()
}

/// `places` run from the innermost function of one thread or exception handler to its outermost.
pub fn explain(case: &mut Case, places: &[Activation]) -> Result<Option<Finding>> {
    let named = places.iter().enumerate().find_map(|(at, place)| Some((at, handler_named(place.function())?)));
    let found = if named.is_some() { named } else { hooked(case, places)? };
    let Some((at, (kernel, report))) = found else { return Ok(None) };
    let (place, outward) = (&places[at], &places[at..]);
    Ok(match report {
        Report::Code(coded) if coded.only_with.is_some_and(|name| case.machine.programs.symbol(name).is_none()) => None,
        Report::Code(coded) => Some(with_code(case, kernel, coded, outward)?),
        Report::Assertion(argument) => {
            let condition = case.argument(outward, argument, 0)?;
            let what = match case.text_at(condition)? {
                Some(condition) => format!("{kernel}'s assertion `{condition}` failed"),
                None => format!("one of {kernel}'s assertions failed"),
            };
            let blame = Case::culprit(outward[1..].iter().cloned()).map(|caller| caller.location);
            Some(Finding { blame, ..Finding::new(Cause::Assertion, what) })
        }
        Report::Overflow { only_if_spinning: true, .. } if at > 0 || !stops::is_spinning(case, place)? => None,
        Report::Overflow { thread, .. } => {
            let name = thread.iter().find_map(|expression| case.evaluate(Some(place), expression));
            Some(overflowed(kernel, case.text_at(name)?))
        }
    })
}

/// The application's own handler, which the kernel may reach by a tail call that leaves no frame of its own.
fn hooked(case: &mut Case, places: &[Activation]) -> Result<Option<(usize, Handler)>> {
    let programs = case.machine.programs;
    for (_, handler) in handlers() {
        let Report::Overflow { hook: Some(variable), .. } = handler.1 else { continue };
        let Some(pointer) = programs.symbol(variable) else { continue };
        let Some(hook) = case.machine.word(pointer.address)?.filter(|hook| *hook != 0) else { continue };
        let is_hook = |place: &Activation| {
            programs.function_at(place.location.address.0).is_some_and(|function| function.entry == hook & !1)
        };
        if let Some(at) = places.iter().rposition(is_hook) {
            return Ok(Some((at, handler)));
        }
    }
    Ok(None)
}

fn with_code(case: &mut Case, kernel: &str, coded: &Coded, outward: &[Activation]) -> Result<Finding> {
    let code = case.argument(outward, coded.argument, 0)?;
    let cause = coded.codes.iter().find(|(known, ..)| Some(*known) == code).map(|(_, cause, _)| *cause);
    let name = match coded.thread.filter(|_| cause == Some(Cause::StackOverflow)) {
        Some((argument, offset)) => {
            let thread = case.argument(outward, argument, 1)?;
            let name = thread.map(|thread| case.machine.word(thread.wrapping_add(offset))).transpose()?;
            case.text_at(name.flatten())?
        }
        None => None,
    };
    let mut finding = halted(kernel, &outward[0], code, coded.codes, name);
    let is_raised = finding.cause == Some(Cause::KernelHalt);
    let Some(assertion) = coded.raised_by_assertion_in.filter(|_| is_raised) else { return Ok(finding) };
    let mut later_frames = case.stack.frames.iter().enumerate().skip(outward[0].frame + 1);
    let Some((start, frame)) = later_frames.find(|(_, frame)| !frame.is_caller()) else { return Ok(finding) };
    finding.context = Some(frame.exception);
    let mut places: Vec<Activation> = case.places_from(start).collect();
    if let Some(at) = places.iter().position(|place| place.function() == assertion) {
        places.drain(..=at);
        (finding.cause, finding.what) = (Some(Cause::Assertion), format!("{kernel} halted after a failed assertion"));
    }
    Ok(Finding { blame: Case::culprit(places.into_iter()).map(|place| place.location), ..finding })
}

fn halted(kernel: &str, place: &Activation, code: Option<u32>, codes: &[Code], thread: Option<String>) -> Finding {
    let halted = format!("{kernel} halted in {}", place.function());
    let finding = match (codes.iter().find(|(known, ..)| Some(*known) == code), code) {
        (Some((_, cause, meaning)), _) => {
            let thread = thread.map_or(String::new(), |name| format!(" in thread \"{name}\""));
            Finding::new(*cause, format!("{halted} after {meaning}{thread}"))
        }
        (None, Some(code)) => Finding::new(Cause::KernelHalt, format!("{halted} with error {code}")),
        (None, None) => Finding::new(Cause::KernelHalt, format!("{halted}, and its error code is lost"))
            .hint(format!("Set a breakpoint on {}, and run it again.", place.function())),
    };
    let finding = if finding.cause == Some(Cause::StackOverflow) { finding.hint(ENLARGE_STACK) } else { finding };
    Finding { context: Some(Exception::THREAD), ..finding }
}

fn overflowed(kernel: &str, thread: Option<String>) -> Finding {
    let thread = thread.map_or("a thread".into(), |name| format!("thread \"{name}\""));
    let what = format!("stack overflow: {kernel} found that {thread} overran its stack");
    Finding { context: Some(Exception::THREAD), ..Finding::new(Cause::StackOverflow, what).hint(ENLARGE_STACK) }
}
