//! Looks after the core while its log is shown: explains silence, and reports crashes.

use std::path::Path;
use std::time::{Duration, Instant};

use super::printer::Printer;
use super::{Args, Deadline, clock};
use crate::chip::RegionKind;
use crate::console::Filter;
use crate::limits::MAX_CRASH_DUMPS;
use crate::ops::run::{DeadEndWatch, is_crash};
use crate::session::{Reason, Session, SessionHandle, State, Stop};
use base::{Job, Result};

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
const SILENCE_BEFORE_EXPLAINING: Duration = Duration::from_secs(2);
/// The longest that an STM32's independent watchdog can wait, with a margin.
const LONGEST_WATCHDOG: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Quietly,
    Crashed,
    Exited(i32),
    /// Flash is blank, or the firmware has none of the chosen channels.
    NothingToShow,
    /// The link was down at the end.
    Unreachable,
}

pub fn watch(handle: &SessionHandle, args: &Args, printer: &Printer, deadline: Deadline, job: &Job) -> Ended {
    let mut watcher =
        Watcher { handle, args, job, crashes: 0, is_blank: false, is_reported: false, stand_back: Duration::ZERO };
    let mut explain_at = Some(Instant::now() + SILENCE_BEFORE_EXPLAINING);
    let must_end = || printer.is_done() || deadline.has_passed() || job.is_cancelled();
    let mut crashed_before =
        handle.run(job, Session::is_handling_fault).unwrap_or(false).then(|| Stop::new(Reason::Fault));
    let mut dead_end = DeadEndWatch::start();
    while !must_end() {
        let status = handle.status();
        let stuck = || Stop::new(Reason::Request).noting("It is in a function that never returns.");
        match status.stop.or(crashed_before.take()).or_else(|| dead_end.is_stuck(handle, job).then(stuck)) {
            Some(Stop { exit_code: Some(code), .. }) => {
                handle.console().mark(&format!("the firmware exited with code {code}"));
                return Ended::Exited(code);
            }
            Some(stop) if status.lost.is_none() => {
                watcher.report(&stop);
                if args.ends_when_stopped() {
                    break;
                }
                if stop.reason == Reason::Fault {
                    watcher.let_the_watchdog_run(status.state, &must_end);
                }
            }
            Some(_) => {}
            None => (watcher.is_reported, watcher.stand_back) = (false, Duration::ZERO),
        }
        if explain_at.take_if(|time| Instant::now() >= *time).is_some() {
            watcher.explain_silence();
        }
        handle.awaiting(|| std::thread::sleep(BETWEEN_LOOKS));
    }
    if explain_at.is_some() && deadline.has_passed() {
        watcher.explain_silence();
    }
    match handle.status().lost {
        _ if job.is_cancelled() => Ended::Quietly,
        _ if watcher.crashes > 0 => Ended::Crashed,
        Some(_) => Ended::Unreachable,
        None if watcher.is_blank || watcher.missing_channels().is_some() => Ended::NothingToShow,
        None => Ended::Quietly,
    }
}

/// An erased chip locks up at once, which is no crash of any firmware.
fn is_blank(session: &mut Session) -> Result<bool> {
    let flash = session.chip.memory().iter().find(|region| region.kind == RegionKind::Flash);
    let start = flash.map(|region| region.range.start());
    Ok(start.and_then(|start| session.read_word_or_none(start)) == Some(u32::MAX))
}

struct Watcher<'a> {
    handle: &'a SessionHandle,
    args: &'a Args,
    job: &'a Job,
    crashes: usize,
    is_blank: bool,
    /// Whether the present stop has been reported.
    is_reported: bool,
    /// How long the probe was last let go of.
    stand_back: Duration,
}

impl Watcher<'_> {
    fn report(&mut self, stop: &Stop) {
        if std::mem::replace(&mut self.is_reported, true) {
            return;
        }
        let console = self.handle.console();
        self.is_blank = self.handle.run(self.job, is_blank) == Ok(true);
        if self.is_blank {
            return console.mark("flash is blank, so there is nothing to run; add --flash");
        }
        let diagnosis = self.handle.run(self.job, Session::diagnose);
        if stop.reason != Reason::Fault && !diagnosis.as_ref().is_ok_and(is_crash) {
            return console.mark(&format!("the core is stopped: {stop}"));
        }
        self.crashes += 1;
        console.mark(&match diagnosis {
            Ok(diagnosis) => format!("the firmware crashed\n{diagnosis}"),
            Err(cause) => format!("the firmware crashed\nThere is no diagnosis: {cause}"),
        });
        if let Some(folder) = &self.args.dump_on_fault {
            self.dump(folder);
        }
    }

    fn dump(&self, folder: &Path) {
        if self.crashes > MAX_CRASH_DUMPS {
            return self.handle.console().warn(&format!("no dump was saved: there are {MAX_CRASH_DUMPS} already"));
        }
        let path = folder.join(format!("crash-{}.core", clock::for_file_name()));
        let own_path = path.clone();
        match self.handle.run(self.job, move |session| session.write_dump(&own_path, &[], &Job::default())) {
            Ok(_) => self.handle.console().mark(&format!("saved {}", path.display())),
            Err(cause) => self.handle.console().warn(&format!("no dump was saved: {cause}")),
        }
    }

    /// Lets the firmware deal with its crash as it would with no debugger. A halt freezes the watchdogs.
    fn let_the_watchdog_run(&mut self, state: State, must_end: &dyn Fn() -> bool) {
        if state != State::LockedUp {
            let _ = self.handle.run(self.job, Session::resume);
            return;
        }
        // A session halts a core that is locked up, so the only way to let it be is to leave for a while.
        let leave = |session: &mut Session| {
            if session.is_halted() { session.release_probe().map(|()| true) } else { Ok(false) }
        };
        if self.handle.run(self.job, leave) == Ok(true) {
            self.stand_back = (self.stand_back * 4).clamp(Duration::from_secs(1), LONGEST_WATCHDOG);
            let left = Instant::now();
            while left.elapsed() < self.stand_back && !must_end() {
                std::thread::sleep(BETWEEN_LOOKS);
            }
            while self.handle.run(self.job, |_| Ok(())).is_err() && !must_end() {
                std::thread::sleep(Duration::from_millis(500));
            }
        }
    }

    /// Which channels the firmware has, if none of them is chosen.
    fn missing_channels(&self) -> Option<String> {
        let status = self.handle.inspect(self.job, |session| session.describe().console).ok()??;
        let each = self.args.filters().into_iter().map(|filter| status.rtt.missing_channel(filter));
        each.collect::<Option<Vec<String>>>()?.pop()
    }

    fn explain_silence(&self) {
        if let Some(channels) = self.missing_channels() {
            return super::tell(format!("no output yet: {channels}"));
        }
        let console = self.handle.console();
        let heard = console.read(console.boot(), Filter::All, 1024);
        if heard.is_ok_and(|page| page.sources.is_empty() && page.warnings.is_empty() && !page.more) {
            let reasons = self.handle.run(self.job, |session| {
                let is_halted = session.is_halted();
                session.with_console(|reader, link| Ok(reader.explain_rtt_silence(link, is_halted)))
            });
            reasons.unwrap_or_default().iter().for_each(|reason| super::tell(format!("no output yet: {reason}")));
        }
    }
}
