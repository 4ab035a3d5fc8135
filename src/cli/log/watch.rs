//! Watches the core while its log is shown: explains silence, and reports crashes.

use std::time::{Duration, Instant};

use super::Args;
use super::printer::Printer;
use crate::cli::report::{Exit, remarks};
use crate::clock::Deadline;
use crate::console::Filter;
use crate::limits::MAX_CRASH_DUMPS;
use crate::ops::console;
use crate::ops::control::{self, Motion};
use crate::ops::verdict::{Ending, Outcome, Verdict, Watch};
use crate::session::{Reason, SessionHandle, State};
use base::Job;

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
const SILENCE_BEFORE_EXPLAINING: Duration = Duration::from_secs(2);
/// The longest that an STM32's independent watchdog can wait, with a margin.
const LONGEST_WATCHDOG: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Quietly,
    Failed(Exit),
    /// Flash is blank, or the firmware has none of the chosen channels.
    NothingToShow,
    /// The link was down at the end.
    Unreachable,
}

impl Ended {
    pub fn exit(self) -> Exit {
        match self {
            Self::Quietly => Exit::Success,
            Self::Failed(exit) => exit,
            Self::NothingToShow => Exit::Failed,
            Self::Unreachable => Exit::Equipment,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub log: &'a Args,
    pub awaits_text: bool,
    pub ends_when_stopped: bool,
    /// Otherwise: whether to end after reporting this.
    pub ends_at: &'a dyn Fn(&Verdict) -> bool,
}

/// Watches until the printer has matched or is done, `span` has passed, or the firmware ends in a way that `rules` heed.
pub fn watch(handle: &SessionHandle, rules: Rules, printer: &Printer, span: Option<Duration>, job: &Job) -> Ended {
    let deadline = span.map(|span| handle.clock().unhurried_deadline(span));
    let is_late = || deadline.as_ref().is_some_and(Deadline::has_passed);
    let must_end = || printer.is_done() || printer.matched().is_some() || is_late() || job.is_cancelled();
    let new_watch = |earlier_resets| {
        let watch = Watch::of_run(handle, job).after_resets(earlier_resets).unobtrusive();
        if span.is_none() { watch.open_ended() } else { watch }
    };
    let mut watcher = Watcher {
        handle,
        args: rules.log,
        job,
        crashes: 0,
        ended: Ended::Quietly,
        remarks: Vec::new(),
        stand_back: Duration::ZERO,
    };
    let (mut watch, mut explain_at) = (new_watch(0), Some(Instant::now() + SILENCE_BEFORE_EXPLAINING));
    // Each crash is reported once. It is over when the chip resets, or is no longer locked up.
    let mut reported_at_reset = None;
    while !must_end() {
        let (status, reset_mark) = (handle.status(), handle.resets().latest_mark);
        if reported_at_reset
            .take_if(|at| *at != (reset_mark, status.state == State::LockedUp) && status.stop.is_none())
            .is_some()
        {
            (watch, watcher.stand_back) = (new_watch(Watch::resets(handle)), Duration::ZERO);
        }
        if reported_at_reset.is_none() && watch.is_over() {
            printer.catch_up();
            if rules.ends_when_stopped || status.stop.as_ref().is_some_and(|stop| stop.exit_code.is_some()) {
                break;
            }
            reported_at_reset = Some((reset_mark, status.state == State::LockedUp));
            if let Ok(verdict) = watch.verdict(Ending::Elapsed) {
                watcher.report(&verdict);
                if (rules.ends_at)(&verdict) {
                    return watcher.ended;
                }
            }
        }
        if reported_at_reset.is_some()
            && status.lost.is_none()
            && status.stop.is_some_and(|stop| stop.reason == Reason::Fault)
        {
            watcher.let_the_watchdog_run(status.state, &must_end);
        }
        if explain_at.take_if(|time| Instant::now() >= *time).is_some() {
            watcher.explain_silence();
        }
        let _ = handle.awaiting(|| handle.clock().dwell(BETWEEN_LOOKS, job));
    }
    if job.is_cancelled() || printer.is_done() {
        return Ended::Quietly;
    }
    if explain_at.is_some() && is_late() {
        watcher.explain_silence();
    }
    if rules.awaits_text {
        printer.catch_up();
    }
    let ending = match printer.matched() {
        Some(end) => Ending::Matched(end),
        None if rules.awaits_text => Ending::Missed,
        None => Ending::Elapsed,
    };
    match reported_at_reset.is_none().then(|| watch.verdict(ending)) {
        Some(Ok(verdict)) => watcher.report(&verdict),
        Some(Err(_)) if watcher.crashes == 0 => return Ended::Unreachable,
        _ => {}
    }
    match watcher.ended {
        Ended::Quietly if watcher.missing_channels().is_some() => Ended::NothingToShow,
        ended => ended,
    }
}

struct Watcher<'a> {
    handle: &'a SessionHandle,
    args: &'a Args,
    job: &'a Job,
    crashes: usize,
    /// The worst that has been reported.
    ended: Ended,
    /// Those that have been printed.
    remarks: Vec<String>,
    /// How long the probe was last released for.
    stand_back: Duration,
}

impl Watcher<'_> {
    fn report(&mut self, verdict: &Verdict) {
        let console = self.handle.console();
        if verdict.fault().is_some() && control::is_flash_blank(self.handle, self.job) {
            self.ended = Ended::NothingToShow;
            return console.mark("flash is blank, so there is nothing to run; add --flash");
        }
        match (verdict.fault(), verdict.outcome, &verdict.status.stop) {
            (Some(fault), ..) => console.mark(&format!("the firmware crashed\n{fault}")),
            (_, Outcome::Stopped, Some(stop)) => console.mark(&format!("the core is stopped: {stop}")),
            _ if !verdict.ok && verdict.outcome != Outcome::Exited => {
                console.mark(verdict.summary().unwrap_or_default())
            }
            _ => {}
        }
        verdict.exit_code.iter().for_each(|code| console.mark(&format!("the firmware exited with code {code}")));
        for remark in remarks(verdict, self.handle) {
            if !self.remarks.contains(&remark) {
                console.warn(&remark);
                self.remarks.push(remark);
            }
        }
        if !verdict.ok {
            self.ended = Ended::Failed(Exit::of_verdict(verdict));
        }
        self.crashes += usize::from(verdict.fault().is_some());
        if verdict.fault().is_some() && self.crashes <= MAX_CRASH_DUMPS {
            self.args.dump(self.handle);
        } else if verdict.fault().is_some() && self.args.dump_on_fault.is_some() {
            console.warn(&format!("no dump was saved: there are {MAX_CRASH_DUMPS} already"));
        }
    }

    /// Lets the firmware deal with its crash as it would with no debugger. A halt freezes the watchdogs.
    fn let_the_watchdog_run(&mut self, state: State, must_end: &dyn Fn() -> bool) {
        if state != State::LockedUp {
            let _ = control::start(self.handle, Motion::Resume, self.job);
            return;
        }
        // A session halts a locked-up core whenever it sees one, so we detach until the watchdog may have fired.
        if control::release_if_halted(self.handle, self.job) == Ok(true) {
            self.stand_back = (self.stand_back * 4).clamp(Duration::from_secs(1), LONGEST_WATCHDOG);
            let (clock, job) = (self.handle.clock(), self.job);
            let returning = clock.unhurried_deadline(self.stand_back);
            while !returning.has_passed() && !must_end() {
                let _ = clock.dwell(BETWEEN_LOOKS, job);
            }
            while control::refresh(self.handle, self.job).is_err() && !must_end() {
                let _ = clock.dwell(Duration::from_millis(500), job);
            }
        }
    }

    /// Which channels the firmware has, if none of them is chosen.
    fn missing_channels(&self) -> Option<String> {
        let status = console::status(self.handle, self.job).ok()??;
        let each = self.args.filters().into_iter().map(|filter| status.rtt.missing_channel(filter));
        each.collect::<Option<Vec<String>>>()?.pop()
    }

    fn explain_silence(&self) {
        if let Some(channels) = self.missing_channels() {
            return super::tell(format!("no output yet: {channels}"));
        }
        let log = self.handle.console();
        let heard = log.read(log.boot(), Filter::All, 1024);
        if heard.is_ok_and(|page| page.sources.is_empty() && page.warnings.is_empty() && !page.more) {
            let filter = self.args.filters().first().copied().unwrap_or_default();
            let reasons = console::explain_silence(self.handle, filter, self.job);
            reasons.iter().for_each(|reason| super::tell(format!("no output yet: {reason}")));
        }
    }
}
