//! Firmware that gave up on purpose: `Error_Handler`, assertions, `abort`, panics and a kernel's hooks.

use super::case::{Activation, Case, Finding};
use super::{Cause, control, kernels, overflow, panic};
use crate::analysis::library;
use crate::analysis::rtos::PROFILES;
use crate::analysis::rtos::profile::DeadEnd;
use crate::analysis::unwind::{Exception, Frame, Listing};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Location, Programs};
use base::Result;
use thumb::{Destination, Flow, Hint, Instruction, ItState, Operation};

const fn dead_end(functions: &'static [&'static str], cause: Cause, what: &'static str) -> DeadEnd {
    DeadEnd { functions, cause, what, hint: None }
}

/// Each kernel adds its own.
static DEAD_ENDS: [DeadEnd; 6] = [
    DeadEnd {
        hint: Some("The call tested just before it failed: see its status and its handle's ErrorCode."),
        ..dead_end(&["Error_Handler", "_Error_Handler"], Cause::ErrorHandler, "Error_Handler was called")
    },
    dead_end(
        &["__assert_func", "__assert", "__assert_fail", "__aeabi_assert", "assert_failed"],
        Cause::Assertion,
        "an assertion failed",
    ),
    dead_end(&["abort", "std::terminate", "__cxa_pure_virtual"], Cause::Abort, "the program aborted"),
    dead_end(&["exit", "_exit", "_Exit", "_sys_exit"], Cause::Exit, "the program exited"),
    dead_end(&["rust_begin_unwind", "__rustc::rust_begin_unwind", "core::panicking::"], Cause::Panic, "Rust panicked"),
    dead_end(&["__stack_chk_fail"], Cause::StackSmashed, "the stack protector found its canary overwritten"),
];
/// Dead ends are near the top of a stack.
const PLACES_SEARCHED: usize = 48;
/// The most instructions that set up a call's arguments, and the most candidate lines listed.
const CALL_SETUP: usize = 8;

/// Searches the interrupted code too, because the core may be halted in a tick that fired during the endless loop.
pub fn explain(case: &mut Case) -> Result<Option<Finding>> {
    let starts = case.stack.frames.iter().enumerate().filter(|(_, frame)| !frame.is_caller());
    for start in starts.map(|(index, _)| index).collect::<Vec<_>>() {
        let places: Vec<Activation> = case.places_from(start).take(PLACES_SEARCHED).collect();
        let dead_end = places.iter().enumerate().rev().find_map(|(at, place)| Some((at, dead_end_at(case, place)?)));
        let finding = match (kernels::explain(case, &places)?, dead_end) {
            (Some(finding), _) => Some(finding),
            (None, Some((at, dead_end))) => Some(reached(case, dead_end, &places, at)?),
            (None, None) => looping_assertion(case, start, &places)?,
        };
        if let Some(finding) = finding {
            let context = finding.context.or(case.stack.frames.get(start).map(|frame| frame.exception));
            return Ok(Some(Finding { context, ..finding }));
        }
    }
    Ok(None)
}

/// Whether a core that stays at `pc` is worth halting for a diagnosis. This needs only the ELF file.
pub fn may_be_dead_end(programs: &Programs, pc: u32, exception: Exception) -> bool {
    const BRANCH_TO_SELF: [u8; 2] = [0xFE, 0xE7];
    const NOP_AND_BRANCH_BACK: [u8; 4] = [0x00, 0xBF, 0xFD, 0xE7];
    let has = |address: u32, code: &[u8]| {
        programs.iter().any(|program| program.loaded_bytes(address, code.len()).is_some_and(|bytes| bytes == code))
    };
    let only_loops =
        has(pc, &BRANCH_TO_SELF) || [pc, pc.wrapping_sub(2)].iter().any(|at| has(*at, &NOP_AND_BRANCH_BACK));
    let symbol = programs.symbol_at(pc).map(|(symbol, _)| symbol.name.clone());
    let mut names = programs.inline_chain(pc).into_iter().map(|function| function.name).chain(symbol);
    names.any(|name| dead_end_named(&[Some(&name)]).is_some() || kernels::is_fatal_handler(&name))
        || only_loops && (exception != Exception::THREAD || says_assert(&programs.location(pc)))
}

fn says_assert(location: &Location) -> bool {
    location.source.as_ref().is_some_and(|text| text.to_ascii_lowercase().contains("assert"))
}

fn dead_end_at(case: &Case, place: &Activation) -> Option<&'static DeadEnd> {
    // A Rust panic handler keeps its own name in DWARF, so the symbol counts too.
    let pc = case.stack.frames.get(place.frame)?.lookup_pc();
    let symbol = case.machine.programs.symbol_at(pc).map(|(symbol, _)| symbol.name.as_str());
    dead_end_named(&[Some(place.function()), symbol.filter(|name| name.contains("rust_") || name.contains("::"))])
}

fn dead_end_named(names: &[Option<&str>]) -> Option<&'static DeadEnd> {
    let is_called = |known: &&str| {
        names.iter().flatten().any(|name| name == known || (known.ends_with("::") && name.starts_with(known)))
    };
    let mut all = DEAD_ENDS.iter().chain(PROFILES.into_iter().flat_map(|kernel| kernel.dead_ends));
    all.find(|dead_end| dead_end.functions.iter().any(is_called))
}

/// `places[at]` is the outermost call of a function that never returns.
fn reached(case: &mut Case, dead_end: &DeadEnd, places: &[Activation], at: usize) -> Result<Finding> {
    let mut finding = Finding::new(dead_end.cause, dead_end.what);
    finding.hints.extend(dead_end.hint.map(String::from));
    let (inside, callers) = places.split_at(at + 1);
    let caller = callers.first().and_then(|place| case.stack.frames.get(place.frame)).cloned();
    match finding.cause {
        Some(Cause::StackOverflow) => return task_overflowed(case, dead_end.what),
        Some(Cause::StackSmashed) => return canary_overwritten(case, finding, caller),
        Some(Cause::TaskReturned) => return Ok(finding),
        Some(Cause::Panic) => {
            let panic = panic::read(case, inside)?;
            finding.what.extend(panic.iter().map(|panic| format!(" with {:?}", panic.message)));
            // The panic's own record of its place is right even where the optimiser has merged calls.
            if let Some(location) = panic.and_then(|panic| panic.among(callers)) {
                return Ok(Finding { blame: Some(location), ..finding });
            }
        }
        Some(Cause::Exit) => {
            let mut code = None;
            for name in ["status", "code", "rc"] {
                code = code.or(case.argument(inside, name, 0)?);
            }
            finding.exit_code = code.map(u32::cast_signed);
            finding.what.extend(finding.exit_code.map(|code| format!(" with code {code}")));
        }
        _ => {}
    }
    let Some(culprit) = Case::culprit(callers.iter().cloned()) else { return Ok(finding) };
    if let Some(first) = callers.first().filter(|first| first.location.function != culprit.location.function) {
        finding.what += &format!(" in {}, called", first.function());
    } else if let Some(frame) = caller {
        // If the function that never returns was inlined, the core is still in its caller's frame.
        let end = match frame.is_caller() {
            true => case.machine.call_before(frame.pc | 1)?,
            false => case.machine.instruction(frame.pc, ItState::OUTSIDE)?,
        };
        if let Some(tests) = end.map(|end| merged_tests(case, &end, &culprit)).transpose()?.flatten() {
            return Ok(Finding { merged_tests: tests, ..finding });
        }
    }
    Ok(Finding { blame: Some(culprit.location), ..finding })
}

/// If the optimiser merged several calls or loops into `end`, the branches to it, in the order of their lines.
fn merged_tests(case: &mut Case, end: &Instruction, shown: &Activation) -> Result<Option<Vec<Location>>> {
    let Some(listing) = Listing::around(&mut case.machine, end.address)? else { return Ok(None) };
    let programs = case.machine.programs;
    let scope = programs.inline_chain(end.address);
    let (mut pending, mut tests) = (vec![(end.address, 0)], Vec::new());
    while let Some((address, steps)) = pending.pop() {
        for earlier in listing.ways_into(address).into_iter().filter(|earlier| earlier.address != end.address) {
            match earlier.flow() {
                Flow::Branch(_) | Flow::Return if earlier.is_conditional() => {
                    // The line in the innermost function that both belong to.
                    let chain = programs.inline_chain(earlier.address);
                    let depth = chain.iter().position(|function| scope.contains(function)).unwrap_or(0);
                    let place = programs.frame_locations(earlier.address, false).into_iter().nth(depth);
                    tests.extend(place.filter(|place| place.line.is_some()));
                }
                Flow::Call(_) => {}
                _ if steps < CALL_SETUP => pending.push((earlier.address, steps + 1)),
                _ => {}
            }
        }
    }
    tests.sort_by_key(|test| test.line);
    let mut lines: Vec<u32> = tests.iter().filter_map(|test| test.line).collect();
    lines.dedup();
    let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return Ok(None) };
    // One condition may run over several lines, with its body just below.
    let is_one_condition = (last - first) as usize == lines.len() - 1
        && shown.location.line.is_some_and(|body| (1..=3).contains(&body.wrapping_sub(*last)));
    Ok((lines.len() > 1 && !is_one_condition).then_some(tests))
}

fn task_overflowed(case: &mut Case, found: &str) -> Result<Finding> {
    let task = case.task.clone();
    let name = task.as_ref().map_or("a task".into(), |task| format!("task \"{}\"", task.name));
    let finding = Finding::new(Cause::StackOverflow, format!("{found} {name} overran its stack"));
    let finding = Finding { names_task: true, ..finding };
    let thread = case.stack.frames.iter().position(|frame| frame.exception == Exception::THREAD);
    if let Some(index) = thread {
        case.stack = case.stack.outward_from(index);
    }
    let sp = case.stack.frames.first().and_then(Frame::sp);
    Ok(if thread.is_some() && task.zip(sp).is_some_and(|(task, sp)| task.overshoot(sp).is_some()) {
        overflow::find_hog(case, finding, None)
    } else {
        finding.hint("The calls that went deepest may have returned since, so no line is blamed. Enlarge its stack.")
    })
}

fn canary_overwritten(case: &mut Case, mut finding: Finding, caller: Option<Frame>) -> Result<Finding> {
    let Some(caller) = caller else { return Ok(finding) };
    let Some(listing) = Listing::around(&mut case.machine, caller.lookup_pc())? else { return Ok(finding) };
    finding.what += &format!(" in {}", listing.function.name);
    Ok(match control::overrun_buffer(case, &caller, &listing)? {
        Some(overrun) => Finding { what: format!("{}, because {}", finding.what, overrun.what), ..overrun },
        None => {
            finding.hint("One of its local arrays is overrun, by a line that is unknown. Watch the word past its end.")
        }
    })
}

/// The instruction that `frame` is at, if it branches to itself.
pub fn endless_loop(case: &mut Case, frame: &Frame) -> Result<Option<Instruction>> {
    let mut address = frame.pc;
    // Unoptimised code has a `nop` in the loop.
    for _ in 0..2 {
        let Some(instruction) = case.machine.instruction(address, ItState::OUTSIDE)? else { break };
        match instruction.flow() {
            Flow::Branch(Destination::Address(to)) if !instruction.is_conditional() => {
                return Ok((to <= frame.pc && instruction.address.wrapping_sub(to) <= 2).then_some(instruction));
            }
            _ if matches!(instruction.operation, Operation::Hint(Hint::Nop)) => address = instruction.end(),
            _ => break,
        }
    }
    Ok(None)
}

/// Whether `frame` is in an endless loop that neither sleeps nor works, as one with a WFI or a store would.
pub fn does_nothing(case: &mut Case, frame: &Frame) -> Result<bool> {
    let Some(branch) = endless_loop(case, frame)? else { return Ok(false) };
    let Flow::Branch(Destination::Address(start)) = branch.flow() else { return Ok(false) };
    let first = case.machine.instruction(start, ItState::OUTSIDE)?;
    Ok(start == branch.address || first.is_some_and(|it| matches!(it.operation, Operation::Hint(Hint::Nop))))
}

/// Whether `frame` has just run a WFI or WFE.
pub fn is_asleep(case: &mut Case, frame: &Frame) -> Result<bool> {
    let before = case.machine.instruction(frame.pc.wrapping_sub(2), ItState::OUTSIDE)?;
    Ok(before.is_some_and(|it| matches!(it.operation, Operation::Hint(Hint::Wfi | Hint::Wfe))))
}

/// Whether `place` is in a loop of a few instructions with no call, such as `while (flag);`.
pub fn is_spinning(case: &mut Case, place: &Activation) -> Result<bool> {
    const LOOP_BYTES: u32 = 12;
    let Some(pc) = case.stack.frames.get(place.frame).map(|frame| frame.pc) else { return Ok(false) };
    let mut address = pc;
    while address.wrapping_sub(pc) < LOOP_BYTES
        && let Some(instruction) = case.machine.instruction(address, ItState::OUTSIDE)?
    {
        match instruction.flow() {
            Flow::Next => address = instruction.end(),
            Flow::Branch(Destination::Address(to)) if to <= pc && address.wrapping_sub(to) <= LOOP_BYTES => {
                return Ok(true);
            }
            // The optimiser may unroll the loop, which leaves an exit in its middle.
            Flow::Branch(_) if instruction.is_conditional() => address = instruction.end(),
            _ => break,
        }
    }
    Ok(false)
}

/// `configASSERT` and its kind are macros that mask interrupts and loop.
fn looping_assertion(case: &mut Case, start: usize, places: &[Activation]) -> Result<Option<Finding>> {
    let Some((frame, place)) = case.stack.frames.get(start).cloned().zip(places.first()) else { return Ok(None) };
    let Some(branch) = endless_loop(case, &frame)? else { return Ok(None) };
    let mut is_masked = false;
    for mask in [CoreRegister::Primask, CoreRegister::Basepri] {
        is_masked |= case.machine.register(mask)?.is_some_and(|value| value != 0);
    }
    let source = place.location.source.as_deref().map(str::trim);
    let says_assert = says_assert(&place.location);
    let mut looping = PROFILES.iter().filter_map(|kernel| kernel.looping_assertion);
    let kernel_macro = looping.find(|(symbol, _)| case.machine.programs.symbol(symbol).is_some()).map(|(_, name)| name);
    if !(says_assert || source.is_none() && is_masked && kernel_macro.is_some()) {
        return Ok(None);
    }
    let what = match source {
        Some(text) if library::holds(&place.location) => format!("the assertion `{text}` failed"),
        Some(_) => "an assertion failed".into(),
        None => {
            format!("an assertion failed, as the core loops with interrupts masked like {}", kernel_macro.unwrap_or(""))
        }
    };
    let finding = Finding::new(Cause::Assertion, what).inferred(!says_assert);
    if let Some(tests) = merged_tests(case, &branch, place)?.filter(|_| !library::holds(&place.location)) {
        return Ok(Some(Finding { merged_tests: tests, ..finding }));
    }
    Ok(Some(case.blame(finding, start)))
}
