//! The fatal handlers of RTX, Zephyr, RT-Thread and ThreadX, and the error that each was called with.

use super::case::{Activation, Case, Finding};
use super::{Cause, stops};
use crate::analysis::unwind::Exception;
use base::Result;

#[derive(Clone, Copy)]
enum Handler {
    Rtx5,
    Rtx4,
    Zephyr,
    RtThreadAssertion,
    /// It runs at every context switch, and spins only if the check fails.
    RtThreadStackCheck,
    ThreadXStackError,
}

const HANDLERS: [(&[&str], Handler); 6] = [
    (&["osRtxErrorNotify"], Handler::Rtx5),
    (&["os_error"], Handler::Rtx4),
    (&["arch_system_halt", "z_arch_system_halt", "k_fatal_halt"], Handler::Zephyr),
    (&["rt_assert_handler"], Handler::RtThreadAssertion),
    (&["rt_scheduler_stack_check", "_rt_scheduler_stack_check", "_scheduler_stack_check"], Handler::RtThreadStackCheck),
    (&["_tx_thread_stack_error_handler"], Handler::ThreadXStackError),
];

/// An error code, its cause and its meaning.
type Code = (u32, Cause, &'static str);

/// From `rtx_os.h`. RTX 4 gives the first three codes the same meanings, with a mailbox for the timer queue.
const RTX_CODES: [Code; 6] = [
    (1, Cause::StackOverflow, "a stack overflow"),
    (2, Cause::KernelHalt, "a full queue of calls from interrupts"),
    (3, Cause::KernelHalt, "a full timer queue or mailbox"),
    (4, Cause::KernelHalt, "too little C library space for threads (OS_THREAD_LIBSPACE_NUM)"),
    (5, Cause::KernelHalt, "a C library mutex that could not be created"),
    (6, Cause::KernelHalt, "an invalid supervisor call"),
];
/// `enum k_fatal_error_reason`.
const ZEPHYR_CODES: [Code; 5] = [
    (0, Cause::KernelHalt, "a CPU exception"),
    (1, Cause::UnhandledInterrupt, "an interrupt that has no handler"),
    (2, Cause::StackOverflow, "a stack overflow"),
    (3, Cause::KernelHalt, "a kernel oops"),
    (4, Cause::KernelHalt, "a kernel panic"),
];
/// The offset of `name` in `osRtxThread_t`.
const RTX_THREAD_NAME: u32 = 4;
const ENLARGE_STACK: &str = "Enlarge that thread's stack. The calls that went deepest may have returned since.";

fn handler_named(function: &str) -> Option<Handler> {
    HANDLERS.iter().find(|(names, _)| names.contains(&function)).map(|(_, handler)| *handler)
}

pub fn is_fatal_handler(function: &str) -> bool {
    handler_named(function).is_some()
}

/// `places` run from the innermost function of one thread or exception handler to its outermost.
pub fn explain(case: &mut Case, places: &[Activation]) -> Result<Option<Finding>> {
    let named = places.iter().enumerate().find_map(|(at, place)| Some((at, handler_named(place.function())?)));
    let found = if named.is_some() { named } else { threadx_hook(case, places)? };
    let Some((at, handler)) = found else { return Ok(None) };
    let (place, outward) = (&places[at], &places[at..]);
    Ok(match handler {
        Handler::Rtx5 => {
            let code = case.argument(outward, "code", 0)?;
            let thread = case.argument(outward, "object_id", 1)?.filter(|_| code == Some(1));
            let name = thread.map(|thread| case.machine.word(thread.wrapping_add(RTX_THREAD_NAME))).transpose()?;
            let name = case.text_at(name.flatten())?;
            Some(halted("RTX5", place, code, &RTX_CODES, name))
        }
        Handler::Rtx4 if case.machine.programs.symbol("os_tsk").is_none() => None,
        Handler::Rtx4 => Some(halted("RTX", place, case.argument(outward, "err_code", 0)?, &RTX_CODES[..3], None)),
        Handler::Zephyr => Some(zephyr(case, outward)?),
        Handler::RtThreadAssertion => {
            let condition = case.argument(outward, "ex_string", 0)?;
            let what = match case.text_at(condition)? {
                Some(condition) => format!("RT-Thread's assertion `{condition}` failed"),
                None => "an RT-Thread assertion failed".into(),
            };
            let blame = Case::culprit(outward[1..].iter().cloned()).map(|caller| caller.location);
            Some(Finding { blame, ..Finding::new(Cause::Assertion, what) })
        }
        Handler::RtThreadStackCheck if at > 0 || !stops::is_spinning(case, place)? => None,
        Handler::RtThreadStackCheck => {
            let name = thread_name(case, place, &["thread->parent.name", "thread->name"])?;
            Some(overflowed("RT-Thread", name))
        }
        Handler::ThreadXStackError => {
            let name = thread_name(case, place, &["thread_ptr->tx_thread_name"])?;
            Some(overflowed("ThreadX", name))
        }
    })
}

/// ThreadX may reach the application's stack error handler by a tail call, which leaves no frame of its own.
fn threadx_hook(case: &mut Case, places: &[Activation]) -> Result<Option<(usize, Handler)>> {
    let programs = case.machine.programs;
    let Some(pointer) = programs.symbol("_tx_thread_application_stack_error_handler") else { return Ok(None) };
    let Some(hook) = case.machine.word(pointer.address)?.filter(|hook| *hook != 0) else { return Ok(None) };
    let is_hook = |place: &Activation| {
        programs.function_at(place.location.address.0).is_some_and(|function| function.entry == hook & !1)
    };
    Ok(places.iter().rposition(is_hook).map(|at| (at, Handler::ThreadXStackError)))
}

/// With no handler registered, ThreadX notices an overflow and runs on, so its record of each thread's stack is checked.
pub fn threadx_overflow(case: &mut Case) -> Result<Option<Finding>> {
    const MOST_THREADS: usize = 64;
    if case.machine.programs.symbol("_tx_thread_stack_error_handler").is_none() {
        return Ok(None);
    }
    let first = case.evaluate(None, "_tx_thread_created_ptr").filter(|thread| *thread != 0);
    let mut next = first;
    for _ in 0..MOST_THREADS {
        let Some(thread) = next else { break };
        let mut member = |name: &str| case.evaluate(None, &format!("((TX_THREAD *){thread:#x})->tx_thread_{name}"));
        if member("stack_highest_ptr")
            .zip(member("stack_start"))
            .is_some_and(|(deepest, end)| (1..end).contains(&deepest))
        {
            let name = member("name");
            return Ok(Some(overflowed("ThreadX", case.text_at(name)?)));
        }
        next = member("created_next").filter(|thread| Some(*thread) != first);
    }
    Ok(None)
}

fn zephyr(case: &mut Case, outward: &[Activation]) -> Result<Finding> {
    let reason = case.argument(outward, "reason", 0)?;
    let mut finding = halted("Zephyr", &outward[0], reason, &ZEPHYR_CODES, None);
    if matches!(reason, Some(1 | 2)) {
        return Ok(finding);
    }
    // `k_panic` and `k_oops` enter the kernel by a supervisor call, so the line is in the code that it interrupted.
    let mut later_frames = case.stack.frames.iter().enumerate().skip(outward[0].frame + 1);
    let Some((start, frame)) = later_frames.find(|(_, frame)| !frame.is_caller()) else { return Ok(finding) };
    finding.context = Some(frame.exception);
    let mut places: Vec<Activation> = case.places_from(start).collect();
    if let Some(at) = places.iter().position(|place| place.function() == "assert_post_action") {
        places.drain(..=at);
        (finding.cause, finding.what) = (Some(Cause::Assertion), "Zephyr halted after a failed assertion".into());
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

fn thread_name(case: &mut Case, place: &Activation, expressions: &[&str]) -> Result<Option<String>> {
    let address = expressions.iter().find_map(|expression| case.evaluate(Some(place), expression));
    case.text_at(address)
}
