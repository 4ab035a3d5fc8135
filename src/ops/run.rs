//! Flash, run, and wait for something to happen.

use std::time::Duration;

use regex::Regex;

use super::verdict::{Deadline, Ending, Verdict, Watch};
use crate::console::{Cursor, Filter, Source, Waited};
use crate::firmware::image::Image;
use crate::flash::{Flashed, Start};
use crate::session::SessionHandle;
use base::{Job, Result};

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
    super::console::listen(handle, job)?;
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
    handle.run(job, move |session| {
        let mut flashed = session.flash(&image, Start::Halt, &worker_job)?;
        let from = own_handle.console().end();
        if listens && start == Start::Run {
            session.catch_first_rtt_write();
        }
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

/// Waits until the console matches `pattern` after `from`, the firmware stops or gives up, or `limit` is reached.
pub fn until(
    handle: &SessionHandle,
    from: Cursor,
    pattern: Option<&Regex>,
    limit: Limit,
    job: &Job,
) -> Result<Verdict> {
    let watch = Watch::of_run(handle, job);
    let (mut watch, deadline) = match limit {
        Limit::Timeout(span) | Limit::Duration(span) => (watch, Some(Deadline::after(span, handle))),
        Limit::None => (watch.open_ended(), None),
    };
    // A serial port goes on delivering after the firmware has switched SWD off.
    let outlasts_link = pattern.is_some() && super::console::status(handle, job)?.is_some_and(|it| it.uart.is_some());
    let mut has_ended = || {
        let is_late = deadline.as_ref().is_some_and(Deadline::has_passed);
        let lost = watch.cut_off();
        (is_late || job.is_cancelled() || lost.is_some() && !outlasts_link || watch.is_over()).then_some(lost)
    };
    // With no pattern no text may end the wait, and no text is from the source `Note`.
    let filter = if pattern.is_some() { Filter::All } else { Filter::Only(Source::Note) };
    let ending = loop {
        let waited = handle.awaiting(|| handle.console().wait(from, filter, pattern, Duration::MAX, &mut has_ended))?;
        job.check()?;
        break match (waited, pattern, limit) {
            (Waited::TimedOut, ..) => continue,
            (Waited::Matched(found), ..) => Ending::Matched(found.end),
            (Waited::Stopped(Some(lost)), ..) => {
                let hint = format!("{} Firmware can switch SWD off, as CubeMX's default for the F1 does.", lost.hint);
                return Err(lost.context("the firmware started, and then the link was lost").hint(hint));
            }
            (_, Some(_), _) => Ending::Missed,
            (_, None, Limit::Duration(_)) => Ending::Elapsed,
            (_, None, _) => Ending::ExitAwaited,
        };
    };
    let shortfall = deadline.and_then(|deadline| deadline.shortfall());
    let mut verdict = watch.verdict(ending)?;
    verdict.warnings.extend(shortfall);
    Ok(verdict)
}
