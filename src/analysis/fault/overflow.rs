//! Stack overflow: of the main stack, of a task's, or past a limit register or an MPU guard.

use std::ops::Range;

use super::Cause;
use super::case::{Case, Finding};
use super::status::Flag;
use crate::analysis::unwind::{End, Exception, Frame, Stack, search};
use crate::analysis::value::FrameContext;
use crate::analysis::{library, rtos};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::SymbolKind;
use crate::limits::MAX_STACK_SEARCH_BYTES;
use base::{Address, Result};
use thumb::{ItState, Register};

/// A stack pointer more than this far below RAM is corrupt, and not the result of an overflow.
const MAX_OVERSHOOT: u32 = 0x10_0000;
/// The most that the core stacks for Non-secure code.
const MAX_FRAME_BYTES: u32 = 104;
/// A function with a smaller frame is never blamed, however little stack was left.
const MIN_HOG_BYTES: u32 = 256;
const ENLARGE: &str = "Enlarge that task's stack. Its stack trace shows its calls, unless the deepest have returned.";

/// `whole` includes the fault handler's frames. When stacking failed, there are no others.
pub fn explain(case: &mut Case, whole: &Stack) -> Result<Option<Finding>> {
    let innermost = case.stack.frames.first().cloned();
    let in_thread = innermost.as_ref().is_none_or(|frame| frame.exception == Exception::THREAD);
    let (sp, on_process_stack) = match (&innermost, case.stack.end) {
        (Some(frame), _) => (frame.sp(), in_thread && case.thread_on_process_stack),
        (None, End::StackingFailed { sp, exc_return }) => (Some(sp), exc_return.uses_process_stack()),
        (None, _) => (whole.frames.last().and_then(Frame::sp), false),
    };
    let Some(sp) = sp else { return Ok(None) };
    let task = case.task.clone().filter(|_| on_process_stack);
    let stack = match &task {
        Some(task) => format!("the stack of task \"{}\"", task.name),
        None => format!("the {} stack", if on_process_stack { "process" } else { "main" }),
    };

    let ram = case.ram();
    let ram_above = ram.iter().find(|ram| ram.start.wrapping_sub(sp).wrapping_sub(1) < MAX_OVERSHOOT);
    let ram_around =
        ram.iter().find(|ram| ram.contains(&sp)).map_or(sp.saturating_add(MAX_STACK_SEARCH_BYTES), |ram| ram.end);
    let is_suspect = innermost.is_none() || case.region_kind(sp).is_some();
    // An empty stack's pointer is one past its top, which may be just outside RAM.
    let left_ram = is_suspect && !case.is_ram(sp)? && (innermost.is_none() || !case.is_ram(sp.wrapping_sub(4))?);
    let (how, searched) = if case.status.has(Flag::STKOF) {
        let limit = if on_process_stack { CoreRegister::Psplim } else { CoreRegister::Msplim };
        (format!("reached its limit, {}", limit.to_string().to_uppercase()), sp..ram_around)
    } else if let Some(ram) = ram_above.filter(|_| left_ram) {
        (format!("ran off the start of RAM at {}", Address(ram.start)), ram.clone())
    } else if left_ram && case.machine.vector(Exception::THREAD)? == Some(u32::MAX) {
        let what = "the vector table is blank, so there is no firmware to start".to_owned();
        let hint = "Flash the firmware, and its bootloader if it has one. A simulated board starts blank.";
        return Ok(Some(Finding::new(Cause::BadStackPointer, what).hint(hint)));
    } else if left_ram && case.chip.is_some() {
        let what = format!("the pointer of {stack} is {}, which is not in RAM", Address(sp));
        return Ok(Some(Finding::new(Cause::BadStackPointer, what).hint(
            "Check the initial stack pointer (_estack) against this chip's RAM. Otherwise a saved stack or frame \
             pointer was overwritten.",
        )));
    } else if case.status.has(Flag::MSTKERR) || pushed_into_guard(case, innermost.as_ref())? {
        ("ran into an MPU guard region".into(), sp..ram_around)
    } else if innermost.is_none() && case.status.sfar.is_some_and(|at| at.wrapping_sub(sp) < MAX_FRAME_BYTES) {
        (format!("is in Secure memory, at {}", Address(sp)), sp..ram_around)
    } else if case.status.has(Flag::STKERR) {
        (format!("ran out of memory at {}", Address(sp)), sp..ram_around)
    } else if let Some(bytes) = task.as_ref().and_then(|task| task.overshoot(sp)) {
        (format!("is {bytes} bytes past its end"), sp..ram_around)
    } else if let Some(victim) = overrun_variable(case, sp)?.filter(|_| !on_process_stack) {
        (format!("has grown down into the variable `{victim}`"), sp..ram_around)
    } else {
        return Ok(None);
    };

    let finding = Finding::new(Cause::StackOverflow, format!("stack overflow: {stack} {how}"));
    let finding = Finding { names_task: task.is_some(), ..finding };
    let finding = if innermost.is_some() { find_hog(case, finding, None) } else { recover(case, finding, searched)? };
    Ok(Some(finding))
}

/// Explains a fault by a task's unnoticed overflow, if it is in the kernel, whose data lies next to the stacks, or in the
/// task whose stack was run into. `symptom` is what the fault looks like by itself.
pub fn explain_by_other_task(case: &mut Case, symptom: Finding) -> Result<Finding> {
    let is_in_kernel = case.places_from(0).next().is_some_and(|place| library::is_kernel(&place.location));
    let has_culprit = symptom.cause == Some(Cause::StackSmashed) && symptom.blame.is_some();
    let is_own_overflow = symptom.cause == Some(Cause::StackOverflow);
    // A task that is resumed from an overwritten frame may seem to be in any handler, with no thread beneath it.
    let thread = case.stack.frames.iter().position(|frame| frame.exception == Exception::THREAD);
    let is_adrift = thread.is_none() && !case.stack.frames.is_empty();
    let is_in_task = is_adrift || thread == Some(0) && case.thread_on_process_stack;
    if has_culprit || is_own_overflow && !is_adrift || !(is_in_kernel || is_in_task) {
        return Ok(symptom);
    }
    let overflows = rtos::troubles(&mut case.machine)?.overflows;
    let running = if overflows.is_empty() { None } else { rtos::running_task(&mut case.machine, true)? };
    let running = running.as_ref();
    let ran_into =
        overflows.iter().find_map(|it| Some((it, running.filter(|task| it.neighbour == Some(task.handle))?)));
    let what = match (ran_into, overflows.first()) {
        (Some((overflow, victim)), _) if !is_in_kernel => {
            format!("{}, and task \"{}\", whose stack is below it, then faulted", overflow.describe(), victim.name)
        }
        (_, Some(overflow)) if is_in_kernel => format!("{}, and the kernel then faulted", overflow.describe()),
        (_, Some(overflow)) => {
            return Ok(symptom.hint(format!("Also, {}, which may have corrupted other data.", overflow.describe())));
        }
        (_, None) => return Ok(symptom),
    };
    let place = symptom.blame.map_or(String::new(), |place| format!(", at {place}"));
    let finding = Finding::new(Cause::StackOverflow, format!("stack overflow: {what}")).inferred(true).hint(ENLARGE);
    let itself = (!is_adrift || is_in_kernel).then(|| format!("The fault itself: {}{place}.", symptom.what));
    Ok(case.without_place(itself.into_iter().fold(finding, Finding::hint)))
}

/// For an overflow that nothing has noticed yet.
pub fn unnoticed(case: &mut Case, overflow: &rtos::Overflow) -> Finding {
    let finding = Finding::new(Cause::StackOverflow, format!("stack overflow: {}", overflow.describe()));
    case.without_place(finding.inferred(overflow.bytes.is_none()).hint(ENLARGE))
}

fn pushed_into_guard(case: &mut Case, frame: Option<&Frame>) -> Result<bool> {
    let Some(frame) = frame.filter(|_| case.status.has(Flag::DACCVIOL)) else { return Ok(false) };
    let instruction = case.machine.instruction(frame.pc, ItState::OUTSIDE)?;
    Ok(instruction.and_then(|it| it.access(&[0; 16])).is_some_and(|access| access.base == Register::SP))
}

/// A variable that lies between the main stack's pointer and its top.
fn overrun_variable(case: &mut Case, sp: u32) -> Result<Option<String>> {
    let Some(top) = case.machine.vector(Exception::THREAD)? else { return Ok(None) };
    let programs = case.machine.programs;
    let is_stack = |name: &str| name.to_ascii_lowercase().contains("stack");
    let on_one_stretch = case.ram().iter().any(|ram| ram.contains(&sp) && top <= ram.end);
    if !on_one_stretch || programs.symbol_at(sp).is_some_and(|(symbol, _)| symbol.size > 0 && is_stack(&symbol.name)) {
        return Ok(None);
    }
    let running = case.stack.frames.iter().find_map(|frame| programs.program_at(frame.lookup_pc()));
    let symbols = running.into_iter().flat_map(|program| program.symbols());
    let overrun = symbols.filter(|symbol| {
        let end = symbol.address.saturating_add(symbol.size);
        symbol.kind == SymbolKind::Data && symbol.size > 0 && end > sp && end < top
    });
    Ok(overrun.min_by_key(|symbol| symbol.address).map(|symbol| symbol.name.clone()))
}

/// The core could not save the faulting frame, so this searches the rest of the stack for the calls that led to it.
fn recover(case: &mut Case, finding: Finding, stack: Range<u32>) -> Result<Finding> {
    let Some(survivors) = search::survivors(&mut case.machine, stack)? else {
        return Ok(Finding { what: finding.what + "; the faulting line was not saved", ..finding }
            .hint("Look for deep recursion and large local arrays (-fstack-usage lists them), or enlarge the stack."));
    };
    case.stack = survivors.callers;
    let finding = find_hog(case, finding, Some((survivors.entry, survivors.frame_bytes)));
    let inferred = finding.blame.is_some();
    Ok(finding
        .inferred(inferred)
        .hint("The core could not save the faulting frame; the frames shown were found in what is left."))
}

/// Blames a recursion, or one function that takes most of the stack. `lost` is the entry and size of an unsaved frame.
pub fn find_hog(case: &mut Case, mut finding: Finding, lost: Option<(u32, u32)>) -> Finding {
    let programs = case.machine.programs;
    if let Some((cycle, turns)) = case.stack.recursion() {
        finding.what += &format!(", after {turns} levels of recursion");
        return case.blame(finding.hint("Give the recursion an end, or make it a loop."), cycle.start);
    }
    let exception = case.stack.frames.first().map(|frame| frame.exception);
    let frames = case.stack.frames.iter().take_while(|frame| Some(frame.exception) == exception);
    let sizes = frames.filter_map(|frame| Some((frame.lookup_pc(), frame.cfa?.checked_sub(frame.sp()?)?)));
    let sizes: Vec<(u32, u32)> = lost.into_iter().chain(sizes).collect();
    let total: u64 = sizes.iter().map(|(_, bytes)| u64::from(*bytes)).sum();
    let hog = sizes.iter().find(|(_, bytes)| u64::from(*bytes) * 2 > total && *bytes >= MIN_HOG_BYTES);
    let Some((function, bytes)) = hog.and_then(|(pc, bytes)| Some((programs.function_at(*pc)?, bytes))) else {
        return finding.hint("No single function or recursion stands out, so enlarge the stack.");
    };
    let scope = FrameContext { pc: programs.after_prologue(&function), ..FrameContext::default() };
    let locals = case.machine.context(Some(&scope)).locals();
    let largest = locals.iter().find(|local| local.value.ty().size().is_some_and(|size| size > bytes / 2));
    let mostly = largest.map_or(String::new(), |local| format!(", mostly for `{}`,", local.name));
    finding.what += &format!(", as one function takes {bytes} bytes{mostly}");
    finding.blame =
        Some(programs.located(function.entry, Some(function.name.clone()), function.declared_at().as_ref()));
    finding.hint("Make its large locals static, or enlarge the stack.")
}
