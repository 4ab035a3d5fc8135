//! Resuming, halting, resetting and stepping, and waiting for the stop that follows.

use std::time::Duration;

use super::verdict::{Ending, Verdict, Watch};
use crate::session::cores;
use crate::session::{Others, Reason, Session, SessionHandle, Status, StepMode};
use base::{Job, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Motion {
    Resume,
    /// Resumes, to stop at `to` at the latest. A stop that no caller has been told of is reported instead.
    Continue {
        to: Option<String>,
    },
    Halt,
    Reset {
        halt: bool,
    },
    Step(StepMode),
    OfAllCores(Box<Motion>),
}

impl Motion {
    #[must_use]
    pub fn of_all_cores(self, is_so: bool) -> Self {
        if is_so { Self::OfAllCores(Box::new(self)) } else { self }
    }

    fn runs_freely(&self) -> bool {
        match self {
            Self::OfAllCores(motion) => motion.runs_freely(),
            motion => matches!(motion, Self::Resume | Self::Continue { .. }),
        }
    }
}

/// Starts `motion`, and does not wait for it.
pub fn start(handle: &SessionHandle, motion: Motion, job: &Job) -> Result<()> {
    handle.run(job, move |session| begin(session, motion))
}

fn begin(session: &mut Session, motion: Motion) -> Result<()> {
    match motion {
        Motion::OfAllCores(motion) => match *motion {
            Motion::Reset { halt: true } => {
                cores::with_all_cores(session, Others::StayHalted, |session| session.reset(true))
            }
            Motion::Halt => cores::on_all_cores(session, Session::halt),
            Motion::Resume | Motion::Continue { .. } => {
                let own = session.chip.core_index();
                let of = |session: &Session| {
                    if session.chip.core_index() == own { (*motion).clone() } else { Motion::Resume }
                };
                cores::on_all_cores(session, |session| begin(session, of(session)))
            }
            motion => begin(session, motion),
        },
        Motion::Continue { .. } if session.take_unseen_stop() => Ok(()),
        Motion::Continue { to: Some(place) } => session.run_to(&place),
        Motion::Resume | Motion::Continue { to: None } => session.resume(),
        Motion::Halt => session.halt(),
        Motion::Reset { halt } => session.reset(halt),
        Motion::Step(mode) => session.step(mode),
    }
}

/// Starts `motion` and waits up to `span` for a stop. There is a verdict if the firmware ran freely or has faulted.
pub fn run_and_wait(
    handle: &SessionHandle,
    motion: Motion,
    span: Duration,
    job: &Job,
) -> Result<(Status, Option<Verdict>)> {
    let _hurry = (!span.is_zero()).then(|| handle.clock().hurry());
    let watch = Watch::of_run(handle, job).resumed().unobtrusive();
    let runs_freely = motion.runs_freely();
    let status = handle.awaiting(|| start(handle, motion, job).and_then(|()| handle.wait_for_stop(job, span)))?;
    if let Some(lost) = status.lost {
        return Err(lost);
    }
    let needs_verdict = match &status.stop {
        Some(stop) => runs_freely || stop.reason == Reason::Fault,
        None => !span.is_zero(),
    };
    let verdict = needs_verdict.then(|| watch.verdict(Ending::Elapsed)).transpose()?;
    Ok((verdict.as_ref().map_or(status, |verdict| verdict.status.clone()), verdict))
}

/// Whether the core is in a fault's handler, where it stays without stopping if it was resumed or attached to late.
pub fn is_handling_fault(handle: &SessionHandle, job: &Job) -> bool {
    handle.run_as_is(job, Session::is_handling_fault) == Ok(true)
}

/// Detaches from a halted core, which then runs as it would with no debugger. False if it was not halted.
pub fn release_if_halted(handle: &SessionHandle, job: &Job) -> Result<bool> {
    handle.run(job, |session| if session.is_halted() { session.release_probe().map(|()| true) } else { Ok(false) })
}

/// Attaches again if the link is down, and brings the status up to date.
pub fn refresh(handle: &SessionHandle, job: &Job) -> Result<Status> {
    handle.run(job, |session| Ok(session.status()))
}

/// An erased chip locks up at once, which is no crash of any firmware.
pub fn is_flash_blank(handle: &SessionHandle, job: &Job) -> bool {
    let flash = handle.chip().memory().iter().find(|region| region.kind == crate::chip::RegionKind::Flash);
    let start = flash.map(|region| region.range.start());
    handle.run(job, move |session| Ok(start.and_then(|start| session.read_word_or_none(start)))) == Ok(Some(u32::MAX))
}
