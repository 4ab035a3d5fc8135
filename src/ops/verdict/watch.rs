//! Looks at running firmware during a wait, and gathers the evidence for the verdict when the wait ends.

use std::time::Duration;

use super::resets::{self, Resets};
use super::{Ending, Evidence, Verdict, handlers, look, simulator};
use crate::analysis::fault::{Cause, Diagnosis};
use crate::console::Cursor;
use crate::ops::{checks, describe};
use crate::session::{Reason, SessionHandle, State, Status, Stop};
use base::{Error, Job, Result};

/// How long firmware must stay healthy after the awaited text.
const AFTER_MATCH: Duration = Duration::from_millis(20);
const SETTLE_CHECK: Duration = Duration::from_millis(1);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// A wait ends at this many resets. With fewer, the log of the next boot may still be of use.
const RESETS_THAT_END_A_WAIT: u64 = 5;
/// How often a wait with no time limit asks for a whole verdict.
const BETWEEN_REVIEWS: Duration = Duration::from_secs(10);

pub struct Watch<'a> {
    handle: SessionHandle,
    /// The watches of the chip's other cores that have sessions.
    others: Vec<Self>,
    job: &'a Job,
    earlier_resets: u64,
    halts_only_on_suspicion: bool,
    next_look: Duration,
    next_review: Option<Duration>,
    was_suspicious: bool,
}

impl<'a> Watch<'a> {
    /// Judges the whole run, from when the debugger last started the firmware or attached to it.
    pub fn of_run(handle: &SessionHandle, job: &'a Job) -> Self {
        let others = handle.others().iter().map(|other| Self::of_core(other, job).unobtrusive()).collect();
        Self { others, ..Self::of_core(handle, job) }
    }

    fn of_core(handle: &SessionHandle, job: &'a Job) -> Self {
        let next_look = handle.clock().now() + BETWEEN_LOOKS;
        Self {
            handle: handle.clone(),
            others: Vec::new(),
            job,
            earlier_resets: 0,
            halts_only_on_suspicion: false,
            next_look,
            next_review: None,
            was_suspicious: false,
        }
    }

    /// How many resets the run has had that nobody asked for.
    pub fn resets(handle: &SessionHandle) -> u64 {
        Resets::of(handle).count
    }

    /// Holds the first `count` of those resets against nobody.
    #[must_use]
    pub fn after_resets(self, count: u64) -> Self {
        Self { earlier_resets: count, ..self }
    }

    /// Forgives a single reset before now. A loop stays a failure, however little of it this watch sees.
    #[must_use]
    pub fn resumed(mut self) -> Self {
        // Whoever resumes one core knows of a crash that the other has already had.
        self.others.retain(|other| !other.handle.status().has_faulted());
        let earlier = Self::resets(&self.handle);
        self.after_resets(if earlier < resets::LOOP { earlier } else { 0 })
    }

    /// Leaves a real core running unless it seems to have given up. A deadlock then goes unseen.
    #[must_use]
    pub fn unobtrusive(self) -> Self {
        Self { halts_only_on_suspicion: true, ..self }
    }

    /// For a wait with no time limit, which a hang must end too.
    #[must_use]
    pub fn open_ended(self) -> Self {
        Self { next_review: Some(self.handle.clock().now() + BETWEEN_REVIEWS), ..self }
    }

    /// Why the link is down, unless it is up or the firmware has switched the simulated debug port off.
    pub fn cut_off(&self) -> Option<Error> {
        self.handle.status().lost.filter(|_| !simulator::debug_port_is_off(&self.handle))
    }

    /// Whether there is no point in waiting longer. Call it as often as you like: it uses the probe only now and then.
    pub fn is_over(&mut self) -> bool {
        self.handle.status().is_over() || self.looks_over() || self.others.iter_mut().any(Self::has_crashed)
    }

    /// Another core may stand at a breakpoint, or have exited, while this one goes on.
    fn has_crashed(&mut self) -> bool {
        let status = self.handle.status();
        self.earlier_resets = Self::resets(&self.handle);
        status.has_faulted() || status.stop.is_none() && status.state != State::NotStarted && self.looks_over()
    }

    fn looks_over(&mut self) -> bool {
        let is_unstarted = self.handle.status().state == State::NotStarted;
        if self.handle.clock().now() < self.next_look || self.cut_off().is_some() || is_unstarted {
            return false;
        }
        let has_failed = self.has_failed().unwrap_or(false);
        self.next_look = self.handle.clock().now() + BETWEEN_LOOKS;
        has_failed
    }

    fn has_failed(&mut self) -> Result<bool> {
        let (handle, job) = (&self.handle, self.job);
        if Self::resets(handle) >= self.earlier_resets + RESETS_THAT_END_A_WAIT
            || simulator::has_seen_failure(handle, job)?
        {
            return Ok(true);
        }
        if self.next_review.is_some() && checks::has_findings(handle) {
            return Ok(true);
        }
        if self.next_review.is_some_and(|due| self.handle.clock().now() >= due) {
            let review = Self::of_run(handle, job).after_resets(Self::resets(handle)).unobtrusive();
            let verdict = review.verdict(Ending::Elapsed);
            self.next_review = Some(self.handle.clock().now() + BETWEEN_REVIEWS);
            return Ok(!verdict?.ok);
        }
        // It must look stuck twice in a row, because some projects' `Error_Handler` returns.
        let is_suspicious = look::is_suspicious(handle, look::active_exception(handle, job)?, job)?;
        if !(std::mem::replace(&mut self.was_suspicious, is_suspicious) && is_suspicious) {
            return Ok(false);
        }
        let diagnosis = look::diagnose(handle, job)?;
        Ok(diagnosis.is_crash() || diagnosis.cause == Some(Cause::Exit))
    }

    /// Fails only if the link is lost, or the job cancelled.
    pub fn verdict(&self, ending: Ending) -> Result<Verdict> {
        let mut verdict = self.verdict_of_core(ending)?;
        for other in self.others.iter().filter(|_| self.cut_off().is_none()) {
            let name = format!("{} (session {})", other.handle.chip().core().name, other.handle.id());
            if other.handle.status().state == State::NotStarted {
                verdict.warnings.push(format!("The {name} has not been started."));
                continue;
            }
            // The chip's resets are judged once, with this core.
            let watch = Self::of_core(&other.handle, self.job).after_resets(Self::resets(&other.handle));
            verdict.add_other_core(&name, watch.unobtrusive().verdict_of_core(Ending::Elapsed)?);
        }
        Ok(verdict)
    }

    fn verdict_of_core(&self, ending: Ending) -> Result<Verdict> {
        if self.handle.status().state == State::NotStarted {
            let (status, resets) = (
                self.handle.status(),
                Resets::of(&self.handle).after(u64::MAX, &describe::programs(&self.handle, self.job)?),
            );
            let warnings = vec![format!("The {} has not been started.", self.handle.chip().core().name)];
            return Ok(Verdict::of(Evidence {
                ending,
                status,
                diagnosis: None,
                resets,
                reset_after_match: false,
                warnings,
            }));
        }
        let (handle, job, mut warnings) = (&self.handle, self.job, Vec::new());
        let reset_after_match = matches!(ending, Ending::Matched(end) if self.resets_after_match(end)?);
        let diagnosis = match self.diagnosis(&mut warnings) {
            Err(lost) if matches!(ending, Ending::Matched(_)) && self.cut_off().is_some() => {
                warnings.push(format!("The link was lost after the match, so a crash would not be seen: {lost}"));
                None
            }
            diagnosis => diagnosis?,
        };
        let programs = describe::programs(handle, job)?;
        let resets = Resets::of(handle).after(self.earlier_resets, &programs).explained(handle, &programs, job)?;
        warnings.extend(handle.console().warnings());
        let status = handle.report_status();
        let mut verdict = Verdict::of(Evidence { ending, status, diagnosis, resets, reset_after_match, warnings });
        verdict.diagnosis.iter_mut().filter(|_| handle.simulator().is_none()).for_each(resets::point_to_simulator);
        simulator::amend(&mut verdict, handle, &programs, job)?;
        verdict.add_findings(checks::findings(handle, &programs));
        Ok(verdict)
    }

    /// Lets the firmware run on after the text that ends at `end`, and says whether it reset.
    fn resets_after_match(&self, end: Cursor) -> Result<bool> {
        let (handle, before) = (&self.handle, Self::resets(&self.handle));
        let deadline = handle.clock().deadline(AFTER_MATCH);
        handle.awaiting(|| -> Result<()> {
            while !deadline.has_passed() && !handle.status().is_over() {
                deadline.pause(SETTLE_CHECK, self.job)?;
            }
            Ok(())
        })?;
        // The worker may not have polled since. A link that is down is dealt with later.
        let _ = handle.run(self.job, |_| Ok(()));
        let resets = Resets::of(handle);
        Ok(resets.count > before || resets.includes_latest && handle.resets().latest_mark >= Some(end))
    }

    fn diagnosis(&self, warnings: &mut Vec<String>) -> Result<Option<Diagnosis>> {
        let (handle, job) = (&self.handle, self.job);
        let Status { stop, lost, .. } = handle.status();
        if let Some(stop) = stop.filter(|_| lost.is_none()) {
            let is_wanted = !self.halts_only_on_suspicion || may_be_a_crash(&stop);
            return is_wanted.then(|| look::diagnose(handle, job)).transpose();
        }
        let programs = describe::programs(handle, job)?;
        let is_handler = |exception| handlers::is_handler(exception, &programs);
        if self.halts_only_on_suspicion && handle.simulator().is_none() {
            let exception = look::active_exception(handle, job)?;
            if !look::is_suspicious(handle, exception, job)? {
                return if is_handler(exception) { self.examine_handler(None, warnings) } else { Ok(None) };
            }
        }
        let diagnosis = look::diagnose(handle, job)?;
        let is_in_handler = diagnosis.activity.handlers.iter().any(|handler| is_handler(handler.exception));
        if is_in_handler && !diagnosis.is_crash() && diagnosis.cause != Some(Cause::Exit) {
            return self.examine_handler(Some(diagnosis), warnings);
        }
        let activity = &diagnosis.activity;
        if activity.masks_interrupts && !activity.is_parked && diagnosis.cause.is_none() {
            warnings.extend(handle.awaiting(|| handlers::starved_interrupt(handle, job))?);
        }
        Ok(Some(diagnosis))
    }

    fn examine_handler(&self, earlier: Option<Diagnosis>, warnings: &mut Vec<String>) -> Result<Option<Diagnosis>> {
        let stuck = self.handle.awaiting(|| handlers::examine(&self.handle, warnings, self.job))?;
        match stuck {
            None if self.handle.status().stop.is_some() => look::diagnose(&self.handle, self.job).map(Some),
            _ => Ok(stuck.or(earlier)),
        }
    }
}

/// Panics and assertions may end in a BKPT or in an exit, neither of which is a fault to the core.
fn may_be_a_crash(stop: &Stop) -> bool {
    match stop.reason {
        Reason::Fault | Reason::Request => true,
        Reason::Exit => stop.exit_code != Some(0),
        Reason::BreakpointHit => stop.breakpoint_number.is_none() && stop.note.is_some(),
        Reason::Watchpoint | Reason::WatchpointScope | Reason::Step | Reason::Reset => false,
    }
}
