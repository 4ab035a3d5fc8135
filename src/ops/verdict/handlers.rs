//! Tells a core that never leaves an interrupt handler from one that is merely busy with interrupts.
//!
//! One sight of thread mode clears the firmware. Failing that, a tripwire on the handler's first instruction shows
//! whether it is entered afresh, and the interrupted registers show whether thread mode has run.

use std::collections::BTreeMap;
use std::time::Duration;

use super::look;
use crate::analysis::fault::{Cause, Diagnosis};
use crate::analysis::rtos;
use crate::analysis::unwind::Exception;
use crate::chip::cortex_m::scs::{ICSR, SCR};
use crate::firmware::Programs;
use crate::ops::describe;
use crate::session::{SessionHandle, State};
use base::{Job, Result};

/// The core is sampled for this long without being halted, and then as long again with the tripwire.
const STAGE: Duration = Duration::from_secs(1);
/// No round number, which would keep step with the firmware's timers.
const BETWEEN_SAMPLES: Duration = Duration::from_nanos(701_003);
const LONGEST_CRITICAL_SECTION: Duration = Duration::from_millis(200);
const SLEEP_ON_EXIT: u32 = 1 << 1;
/// ICSR's VECTPENDING field.
const PENDING_EXCEPTION: u32 = 0x1FF << 12;
/// What CMSIS, cortex-m-rt and libopencm3 call a program's own handler of PendSV.
const PEND_SV_HANDLERS: [&str; 3] = ["PendSV_Handler", "PendSV", "pend_sv_handler"];

/// Whether the core ought to leave `exception`. Some kernels idle inside PendSV, so that counts only where the
/// symbols rule them out.
pub fn is_handler(exception: Exception, programs: &Programs) -> bool {
    let has = |name: &str| programs.symbol(name).is_some();
    match exception {
        Exception::THREAD => false,
        Exception::PEND_SV => PEND_SV_HANDLERS.into_iter().any(has) && !rtos::idles_in_pend_sv(programs),
        _ => true,
    }
}

/// For a running core that was seen in a handler: its diagnosis, if it is stuck there or has crashed meanwhile.
pub fn examine(handle: &SessionHandle, warnings: &mut Vec<String>, job: &Job) -> Result<Option<Diagnosis>> {
    let (programs, mut samples) = (describe::programs(handle, job)?, BTreeMap::new());
    if leaves_handlers(handle, &programs, &mut samples, job)? {
        return Ok(None);
    }
    let before = look::diagnose(handle, job)?;
    if before.is_crash() {
        return Ok(Some(before));
    }
    let handlers = &before.activity.handlers;
    let outermost = handlers.iter().rfind(|handler| is_handler(handler.exception, &programs));
    let Some(outermost) = outermost.filter(|_| !handlers.iter().any(|handler| handler.runs_tasks)) else {
        return Ok(None);
    };
    // Another kernel may sleep in PendSV too. A delay there differs in keeping the tick pending.
    if outermost.exception == Exception::PEND_SV
        && outermost.is_asleep
        && look::word(handle, ICSR, job)?.is_some_and(|icsr| icsr & PENDING_EXCEPTION == 0)
    {
        return Ok(None);
    }
    let set = |entry| handle.run(job, move |session| session.set_tripwire(entry)).ok();
    let has_tripwire = outermost.entry.and_then(set).is_some();
    let has_left = leaves_handlers(handle, &programs, &mut samples, job);
    // The tripwire must go even if the job has been cancelled.
    let was_entered = has_tripwire && handle.run(&Job::default(), |session| session.clear_tripwire())?;
    if has_left? || was_entered && sleeps_on_exit(handle, job)? {
        return Ok(None);
    }
    let after = look::diagnose(handle, job)?;
    if after.is_crash() {
        return Ok(Some(after));
    }
    let busiest = after.activity.handlers.iter().max_by_key(|handler| samples.get(&handler.exception.0));
    let Some(busiest) = busiest.filter(|_| after.activity.thread_registers == before.activity.thread_registers) else {
        return Ok(None);
    };
    let (name, seconds) = (busiest.exception.name(Some(handle.chip())), 2 * STAGE.as_secs());
    let place = busiest.location.as_ref().map_or(String::new(), |location| format!(", and is at {location}"));
    let (summary, hint) = if was_entered {
        let summary =
            format!("{name} fires again as soon as its handler returns, so thread mode has not run for {seconds} s.");
        (summary, "Clear the interrupt's flag in its handler, or make the handler shorter than its period.")
    } else {
        let summary = format!("The core has not left the handler of {name} for {seconds} s{place}.");
        (summary, "A handler cannot wait for a tick, or for another interrupt, unless that has a higher priority.")
    };
    if was_entered && after.activity.thread_is_idle {
        warnings.push(format!("{summary} {hint}"));
        return Ok(None);
    }
    let has_line = busiest.location.as_ref().is_some_and(|location| location.line.is_some());
    if !was_entered && !has_line && has_rtic_executor(&programs) {
        warnings.push(format!("{summary} That is a hang unless it runs an async task. Build with debug info to tell."));
        return Ok(None);
    }
    let (location, hints) = (busiest.location.clone(), vec![hint.into()]);
    Ok(Some(Diagnosis {
        cause: Some(Cause::StuckInHandler),
        summary,
        inferred: !has_tripwire,
        location,
        hints,
        ..after
    }))
}

/// The executor itself is inlined into its handler, so without debug info only its variable shows it.
fn has_rtic_executor(programs: &Programs) -> bool {
    let mut names = programs.iter().flat_map(|program| program.symbols()).map(|symbol| &symbol.name);
    names.any(|name| name.contains("__rtic_internal_") && name.ends_with("_EXEC"))
}

/// Samples the active exception for one stage, counting each in `samples`. A core that stops has left too.
fn leaves_handlers(
    handle: &SessionHandle,
    programs: &Programs,
    samples: &mut BTreeMap<u16, u32>,
    job: &Job,
) -> Result<bool> {
    let deadline = handle.clock().deadline(STAGE);
    let mut sleeps_inside = false;
    while !deadline.has_passed() {
        let (exception, status) = (look::active_exception(handle, job)?, handle.status());
        if !is_handler(exception, programs) || status.stop.is_some() {
            return Ok(true);
        }
        // A core that went to sleep on leaving a handler may still show it as active, but is at no WFI of its own.
        if !sleeps_inside && status.state == State::Sleeping && sleeps_on_exit(handle, job)? {
            sleeps_inside = look::diagnose(handle, job)?.activity.handlers.iter().any(|handler| handler.is_asleep);
            if !sleeps_inside {
                return Ok(true);
            }
        }
        *samples.entry(exception.0).or_default() += 1;
        deadline.pause(BETWEEN_SAMPLES, job)?;
    }
    deadline.check_covered().map(|()| false)
}

/// For a running core that was seen with interrupts masked: a warning, if one of them is kept waiting all the while.
/// It is no failure, because some firmware masks them for good and polls.
pub fn starved_interrupt(handle: &SessionHandle, job: &Job) -> Result<Option<String>> {
    let deadline = handle.clock().deadline(LONGEST_CRITICAL_SECTION);
    loop {
        let icsr = look::word(handle, ICSR, job)?.unwrap_or(0);
        let pending = Exception(((icsr & PENDING_EXCEPTION) >> 12) as u16);
        if pending == Exception::THREAD || handle.status().stop.is_some() {
            return Ok(None);
        }
        if deadline.has_passed() {
            let name = pending.name(Some(handle.chip()));
            let is_still_masked = look::diagnose(handle, job)?.activity.masks_interrupts;
            return Ok(is_still_masked.then(|| {
                format!(
                    "{name} has been pending for {LONGEST_CRITICAL_SECTION:?} while interrupts are masked (PRIMASK). \
                     A delay that counts ticks never ends there."
                )
            }));
        }
        deadline.pause(BETWEEN_SAMPLES, job)?;
    }
}

fn sleeps_on_exit(handle: &SessionHandle, job: &Job) -> Result<bool> {
    Ok(look::word(handle, SCR, job)?.is_some_and(|scr| scr & SLEEP_ON_EXIT != 0))
}
