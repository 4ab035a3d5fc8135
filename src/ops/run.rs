//! Flash, run, and wait for something to happen.

use std::time::{Duration, Instant};

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::fault::{Cause, Diagnosis};
use crate::console::{Cursor, Filter, Source, Waited};
use crate::firmware::image::Image;
use crate::flash::{Flashed, Start};
use crate::limits::KIB;
use crate::session::{Reason, Session, SessionHandle, Status};
use base::{Job, Result};

/// How much of the console's end a result carries.
const CONSOLE_BYTES: usize = 3 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Matched,
    Exited,
    Fault,
    /// At a breakpoint, or by request.
    Stopped,
    Timeout,
    BuildFailed,
}

pub struct Ran {
    pub outcome: Outcome,
    pub status: Status,
    pub console: crate::console::Page,
    /// The crash, or after a timeout where the firmware is.
    pub diagnosis: Option<Diagnosis>,
}

/// Whether the firmware is stuck for good: in a fault, but also in `Error_Handler`, an assertion or a deadlock.
pub fn is_crash(diagnosis: &Diagnosis) -> bool {
    let is_harmless = |cause: &Cause| matches!(cause, Cause::Exit | Cause::WatchdogReset | Cause::BrownOutReset);
    diagnosis.faulted || diagnosis.cause.as_ref().is_some_and(|cause| !is_harmless(cause))
}

impl Ran {
    /// With no pattern to wait for, firmware that is still running when the time is up has done nothing wrong.
    pub fn is_ok(&self, awaited_pattern: bool) -> bool {
        match self.outcome {
            Outcome::Matched => true,
            Outcome::Exited => {
                !awaited_pattern && self.status.stop.as_ref().is_some_and(|stop| stop.exit_code == Some(0))
            }
            Outcome::Timeout | Outcome::Stopped => {
                let is_bad =
                    |diagnosis: &Diagnosis| is_crash(diagnosis) || diagnosis.cause == Some(Cause::WatchdogReset);
                !awaited_pattern && !self.diagnosis.as_ref().is_some_and(is_bad)
            }
            Outcome::Fault | Outcome::BuildFailed => false,
        }
    }
}

/// Like [`flash`], for a caller that will read the console, even of an image with no symbols.
pub fn flash_and_listen(handle: &SessionHandle, image: Image, start: Start, job: &Job) -> Result<(Flashed, Cursor)> {
    handle.run(job, |session| session.with_console(|_, _| Ok(())))?;
    flash(handle, image, start, job)
}

/// Flashes `image`. The cursor is where the output of its first boot starts.
pub fn flash(handle: &SessionHandle, image: Image, start: Start, job: &Job) -> Result<(Flashed, Cursor)> {
    let (worker_job, console) = (job.clone(), handle.console().clone());
    handle.run(job, move |session| {
        let mut flashed = session.flash(&image, Start::Halt, &worker_job)?;
        let from = console.end();
        if start == Start::Run
            && let Err(error) = session.resume()
        {
            flashed
                .notes
                .push(format!("The image is in flash, but the link failed as it started: {error}. {}", error.hint));
            session.drop_broken_link();
        }
        Ok((flashed, from))
    })
}

/// Looks now and then whether firmware has given up without faulting, for a wait that may have no end.
pub struct DeadEndWatch {
    next_look: Instant,
    sightings: u32,
}

impl DeadEndWatch {
    const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

    pub fn start() -> Self {
        Self { next_look: Instant::now(), sightings: 0 }
    }

    /// True once it has been there twice running: some projects' `Error_Handler` returns.
    pub fn is_stuck(&mut self, handle: &SessionHandle, job: &Job) -> bool {
        if Instant::now() >= self.next_look && handle.status().lost.is_none() {
            let is_there = handle.run_as_is(job, Session::is_at_dead_end) == Ok(true);
            self.sightings = if is_there { self.sightings.saturating_add(1) } else { 0 };
            self.next_look = Instant::now() + Self::BETWEEN_LOOKS;
        }
        self.sightings >= 2
    }
}

/// Waits until the console matches `pattern` after `from`, the core stops, or the time is up or `give_up` says so.
pub fn until(
    handle: &SessionHandle,
    from: Cursor,
    pattern: Option<&Regex>,
    timeout: Duration,
    mut give_up: impl FnMut() -> bool,
    job: &Job,
) -> Result<Ran> {
    let console = handle.console();
    let has_ended = || {
        let status = handle.status();
        (status.stop.is_some() || status.lost.is_some() || job.is_cancelled() || give_up()).then_some(())
    };
    // With no pattern no text may end the wait, and nothing is from a note.
    let filter = if pattern.is_some() { Filter::All } else { Filter::Only(Source::Note) };
    let matched =
        matches!(handle.awaiting(|| console.wait(from, filter, pattern, timeout, has_ended))?, Waited::Matched(_));
    job.check()?;
    let status = handle.report_status();
    if let Some(lost) = status.lost.clone().filter(|_| !matched) {
        return Err(lost.context("the firmware started, and then the link was lost"));
    }
    let outcome = match status.stop.as_ref().map(|stop| stop.reason) {
        _ if matched => Outcome::Matched,
        Some(Reason::Fault) => Outcome::Fault,
        Some(Reason::Exit) => Outcome::Exited,
        Some(_) => Outcome::Stopped,
        None => Outcome::Timeout,
    };
    let has_crashed = status.stop.as_ref().is_some_and(|stop| stop.reason == Reason::Fault);
    let has_failed = status.stop.as_ref().is_some_and(|stop| stop.exit_code.is_some_and(|code| code != 0));
    let wants_diagnosis = has_crashed || has_failed || matches!(outcome, Outcome::Timeout | Outcome::Stopped);
    let diagnosis = wants_diagnosis.then(|| handle.run(job, Session::diagnose)).transpose()?;
    // A panic or an assertion may end in a BKPT, which is no fault to the core.
    let is_dead = |diagnosis: &Diagnosis| diagnosis.faulted || outcome == Outcome::Stopped && is_crash(diagnosis);
    let outcome =
        if outcome != Outcome::Matched && diagnosis.as_ref().is_some_and(is_dead) { Outcome::Fault } else { outcome };
    Ok(Ran { outcome, status, console: console.tail(from, console.end(), Filter::All, CONSOLE_BYTES)?, diagnosis })
}
