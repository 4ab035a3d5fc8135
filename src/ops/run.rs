//! Flash, run, and wait for something to happen.

use std::time::Duration;

use regex::Regex;

use super::checks;
use super::verdict::{Ending, Outcome, Verdict, Watch};
use crate::console::{Cursor, Filter, Source, Waited};
use crate::firmware::image::Image;
use crate::flash::{Flashed, Start};
use crate::session::cores;
use crate::session::{Others, SessionHandle, core_of};
use base::{Job, Result};

/// A simulated board's time has an end, so a wait with no limit keeps to the wall clock after this long.
const LONGEST_HURRY: Duration = Duration::from_secs(3600);

/// When a run ends, if the firmware does not end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The firmware must have matched or exited by then.
    Timeout(Duration),
    /// With no pattern, firmware that is still healthy by then has passed.
    Duration(Duration),
    None,
}

/// Like [`flash`], for a caller that will read the console, even of an image with no symbols.
pub fn flash_and_listen(handle: &SessionHandle, image: Image, start: Start, job: &Job) -> Result<(Flashed, Cursor)> {
    handle.all_cores().iter().try_for_each(|core| super::console::listen(core, job))?;
    flash_then(handle, image, start, true, job)
}

/// Flashes `image`. The cursor is where the output of its first boot starts.
pub fn flash(handle: &SessionHandle, image: Image, start: Start, job: &Job) -> Result<(Flashed, Cursor)> {
    flash_then(handle, image, start, false, job)
}

fn flash_then(
    handle: &SessionHandle,
    image: Image,
    start: Start,
    listens: bool,
    job: &Job,
) -> Result<(Flashed, Cursor)> {
    let (worker_job, own_handle) = (job.clone(), handle.clone());
    let is_for_other_core = |file| core_of(file, handle.chip()).is_some_and(|core| core != handle.chip().core_index());
    let holds_other = start == Start::Halt && image.files().iter().any(is_for_other_core);
    let others = if holds_other { Others::StayHalted } else { Others::Run };
    handle.run(job, move |session| {
        let mut written = None;
        let started = cores::restarting(session, start == Start::Run, others, |session| {
            let mut flashed = session.flash(&image, Start::Halt, &worker_job)?;
            flashed.notes.extend(checks::start(&own_handle, session));
            written = Some((flashed, own_handle.console().end()));
            if listens && start == Start::Run {
                session.catch_first_rtt_writes();
            }
            Ok(())
        });
        let Some((mut flashed, from)) = written else { return Err(started.expect_err("a flash that works is kept")) };
        if let Err(error) = started {
            let note = format!("The image is in flash, but the link failed as it started: {error}. {}", error.hint);
            flashed.notes.push(note);
            session.drop_broken_link();
        }
        Ok((flashed, from))
    })
}

/// Waits until the console matches `pattern` after `from`, the firmware stops or gives up, or `limit` is reached.
pub fn until(
    handle: &SessionHandle,
    from: Cursor,
    pattern: Option<&Regex>,
    limit: Limit,
    job: &Job,
) -> Result<Verdict> {
    let (watch, clock) = (Watch::of_run(handle, job), handle.clock());
    let (mut watch, mut deadline) = match (limit, pattern) {
        (Limit::Timeout(span) | Limit::Duration(span), _) => (watch, clock.deadline(span)),
        (Limit::None, Some(_)) => (watch.open_ended(), clock.deadline(LONGEST_HURRY)),
        (Limit::None, None) => (watch.open_ended(), clock.unhurried_deadline(Duration::MAX)),
    };
    // A serial port goes on delivering after the firmware has switched SWD off.
    let outlasts_link = pattern.is_some() && super::console::status(handle, job)?.is_some_and(|it| it.uart.is_some());
    // With no pattern no text may end the wait, and no text is from the source `Note`.
    let filter = if pattern.is_some() { Filter::All } else { Filter::Only(Source::Note) };
    let ending = loop {
        let has_ended = || {
            let lost = watch.cut_off();
            (deadline.has_passed() || lost.is_some() && !outlasts_link || watch.is_over()).then_some(lost)
        };
        let waited =
            handle.awaiting(|| handle.console().wait_driving(from, filter, pattern, &deadline, job, has_ended))?;
        break match (waited, pattern, limit) {
            (Waited::TimedOut, ..) => continue,
            (Waited::Stopped(None), _, Limit::None) if deadline.has_passed() => {
                deadline = clock.unhurried_deadline(Duration::MAX);
                continue;
            }
            (Waited::Matched(found), ..) => Ending::Matched(found.end),
            (Waited::Stopped(Some(lost)), ..) => {
                let hint = format!("{} Firmware can switch SWD off, as CubeMX's default for the F1 does.", lost.hint);
                return Err(lost.context("the firmware started, and then the link was lost").hint(hint));
            }
            (_, _, Limit::None) if checks::has_findings(handle) => Ending::Elapsed,
            (_, Some(_), _) => Ending::Missed,
            (_, None, Limit::Duration(_)) => Ending::Elapsed,
            (_, None, _) => Ending::ExitAwaited,
        };
    };
    let covered = deadline.check_covered();
    let mut verdict = watch.verdict(ending)?;
    if verdict.outcome == Outcome::Timeout {
        covered?;
    }
    checks::explain(&mut verdict, handle, job)?;
    Ok(verdict)
}
