//! The console that every thread shares.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use regex::Regex;

use super::search::MATCH_PATIENCE;
use super::spool::Spool;
use super::{Cursor, Detail, Filter, Labels, Level, Logged, Match, Record, Search, Source};
use crate::clock::{Clock, Deadline};
use crate::limits;
use base::{Error, ErrorCode, Job, Result};

/// How often a wait asks whether to stop, when nothing wakes it.
const STOP_CHECK: Duration = Duration::from_millis(50);
/// How far a board in lock step gets ahead of the wall clock, in a wait that is not to hurry.
const PACED_STEP: Duration = Duration::from_millis(10);
const MAX_WARNINGS: usize = 5;

/// How a wait ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Waited<S> {
    Matched(Match),
    Stopped(S),
    TimedOut,
}

/// A cheap handle; clones are the same console.
#[derive(Clone)]
pub struct Console {
    shared: Arc<Shared>,
    /// Through this handle, each filter's text is hidden up to its cursor.
    given: Vec<(Filter, Cursor)>,
    pub(super) folds_repeats: bool,
    pub(super) shows_times: bool,
    clock: Clock,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    spool: Spool,
    wakes: u64,
    boot: Cursor,
    bookmarks: BTreeMap<Filter, Cursor>,
    /// The latest warnings since `boot`.
    warnings: Vec<String>,
    /// The log frame of a defmt panic, until the next reset.
    panic: Option<Logged>,
    /// Another core's console, which gets a copy of the firmware's text.
    echo: Option<Console>,
    /// The names of this core and of the one whose text is copied here.
    cores: Option<[String; 2]>,
}

impl Console {
    pub fn new() -> Result<Self> {
        Self::with_capacity(None, limits::CONSOLE_SPOOL_BYTES)
    }

    /// A console that a [`super::Follower`] of `path` can read. The file goes with the last handle.
    pub fn shared(path: &Path) -> Result<Self> {
        Self::with_capacity(Some(path), limits::CONSOLE_SPOOL_BYTES)
    }

    pub fn with_capacity(shared_at: Option<&Path>, capacity: usize) -> Result<Self> {
        let spool = Spool::create(shared_at, capacity)
            .map_err(|cause| Error::io("keep the console in", shared_at.unwrap_or(&std::env::temp_dir()), &cause))?;
        let state = State {
            spool,
            wakes: 0,
            boot: Cursor::START,
            bookmarks: BTreeMap::new(),
            warnings: Vec::new(),
            panic: None,
            echo: None,
            cores: None,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        Ok(Self { shared, given: Vec::new(), folds_repeats: false, shows_times: false, clock: Clock::default() })
    }

    /// Call this before the handle is cloned.
    #[must_use]
    pub fn timed_by(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Shows what `other` is given from now on in this console too, and tags each core's lines with its name.
    pub fn include(&self, other: &Self, names: [String; 2]) {
        let mut state = self.shared.state.lock();
        (state.cores, state.echo) = (Some(names), None);
        drop(state);
        let mut state = other.shared.state.lock();
        (state.cores, state.echo) = (None, Some(self.clone()));
    }

    pub fn labels(&self) -> Labels {
        Labels(self.shared.state.lock().cores.clone())
    }

    pub fn append(&self, source: Source, mut text: &str) {
        let mut records = Vec::new();
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(limits::CONSOLE_MATCH_BYTES));
            records.push(Record::new(source, piece.into(), Detail::Text));
            text = rest;
        }
        self.push(records);
    }

    /// Notes an event in its place among the text.
    pub fn mark(&self, event: &str) {
        self.note(event, Detail::Mark);
    }

    /// Notes that text is missing or cannot be read.
    pub fn warn(&self, problem: &str) {
        keep_warning(&mut self.shared.state.lock().warnings, problem.into());
        self.note(problem, Detail::Warning);
    }

    /// The latest warnings since the debugger last started the firmware.
    pub fn warnings(&self) -> Vec<String> {
        self.shared.state.lock().warnings.clone()
    }

    /// What one of defmt's `panic!`, `unwrap!` and `assert!` macros logged, if the firmware has not reset since.
    pub fn logged_panic(&self) -> Option<Logged> {
        self.shared.state.lock().panic.clone()
    }

    pub fn tell_followers_of_crash(&self, diagnosis: &str) {
        self.note(&format!("the firmware crashed\n{diagnosis}"), Detail::Crash);
    }

    pub(super) fn mark_reset(&self, cause: &str) {
        self.shared.state.lock().panic = None;
        self.note(cause, Detail::Reset);
    }

    /// Marks a reset that the debugger made.
    pub(super) fn mark_boot(&self, cause: &str) {
        let mut state = self.shared.state.lock();
        state.boot = state.spool.end();
        state.spool.note_boot();
        state.warnings.clear();
        drop(state);
        self.mark_reset(cause);
    }

    fn note(&self, text: &str, detail: Detail) {
        if !text.is_empty() {
            self.push(vec![Record::new(Source::Note, text.into(), detail)]);
        }
    }

    pub(super) fn push(&self, mut records: Vec<Record>) {
        if !records.is_empty() {
            let simulated = self.clock.simulated();
            records.iter_mut().for_each(|record| record.received.simulated = simulated);
            let mut state = self.shared.state.lock();
            if let Some(panic) = records.iter().rev().find_map(defmt_panic) {
                state.panic = Some(panic.clone());
            }
            let echo =
                state.echo.clone().map(|console| (console, records.iter().filter_map(copy_for_other_core).collect()));
            state.spool.append(records);
            drop(state);
            echo.into_iter().for_each(|(console, copies)| console.push(copies));
            self.wake();
        }
    }

    /// Wakes every wait, so that it checks its stop condition now.
    pub fn wake(&self) {
        self.shared.state.lock().wakes += 1;
        self.shared.changed.notify_all();
    }

    pub fn end(&self) -> Cursor {
        self.shared.state.lock().spool.end()
    }

    /// Where the debugger last started the firmware. Text before that may be another build's.
    pub fn boot(&self) -> Cursor {
        self.shared.state.lock().boot
    }

    /// For a caller who keeps no cursor: where to read `filter` from, and a handle that hides what reads with other
    /// filters have returned.
    pub fn unread(&self, filter: Filter) -> (Self, Cursor) {
        let given: Vec<(Filter, Cursor)> = self.shared.state.lock().bookmarks.clone().into_iter().collect();
        let covering = given.iter().filter(|(other, _)| [filter, Filter::All].contains(other));
        let from = covering.map(|(_, cursor)| *cursor).max().unwrap_or_default();
        (Self { given, ..self.clone() }, from)
    }

    /// Records that such a caller has been given `filter`'s text up to `cursor`.
    pub fn set_bookmark(&self, filter: Filter, cursor: Cursor) {
        self.shared.state.lock().bookmarks.insert(filter, cursor);
    }

    /// A handle whose pages show repeated lines once, with a count.
    #[must_use]
    pub fn folding(&self) -> Self {
        Self { folds_repeats: true, ..self.clone() }
    }

    /// A handle whose pages start each line with the time at which it came.
    #[must_use]
    pub fn with_times(&self) -> Self {
        Self { shows_times: true, folds_repeats: false, ..self.clone() }
    }

    /// A batch of the oldest records in `from..to`, clipped to that range. It is empty only if the spool has none.
    pub fn records(&self, from: Cursor, to: Cursor) -> Result<Vec<Record>> {
        let mut records = self.shared.state.lock().spool.records(from).map_err(|cause| {
            Error::new(ErrorCode::IoError, format!("cannot read the console's temporary file: {cause}"))
        })?;
        records.retain(|record| record.start.max(from) < to);
        records.iter_mut().for_each(|record| record.clip(from..to));
        if self.given.is_empty() {
            return Ok(records);
        }
        let (mut shown, mut has_unread_text) = (Vec::new(), false);
        for record in records {
            // A mark is shown again where it parts unread text of one boot from that of the next.
            let parts =
                if has_unread_text && record.source == Source::Note { vec![record] } else { self.hide_given(record) };
            has_unread_text |= parts.iter().any(|part| part.source != Source::Note && part.detail != Detail::Given);
            shown.extend(parts);
        }
        Ok(shown)
    }

    /// Splits `record` into the part that the caller has had and the rest.
    fn hide_given(&self, record: Record) -> Vec<Record> {
        let has_had = |filter: Filter| record.source == Source::Note || record.is_from(filter);
        let given = self.given.iter().filter(|(filter, _)| has_had(*filter)).map(|(_, cursor)| *cursor).max();
        match given.filter(|given| *given > record.start) {
            None => vec![record],
            Some(given) if given >= record.end() || record.source == Source::Note => {
                vec![Record { detail: Detail::Given, ..record }]
            }
            Some(given) => {
                let (mut old, mut new) = (Record { detail: Detail::Given, ..record.clone() }, record);
                old.clip(old.start..given);
                new.clip(given..new.end());
                vec![old, new]
            }
        }
    }

    /// Waits for text after `from` that matches `until`, or for any text if there is no pattern.
    ///
    /// `stop` is asked on every wake. Text that arrived before it gave an answer is still searched, and a match
    /// in an unfinished line is still decided.
    pub fn wait<S>(
        &self,
        mut from: Cursor,
        filter: Filter,
        until: Option<&Regex>,
        timeout: Duration,
        mut stop: impl FnMut() -> Option<S>,
    ) -> Result<Waited<S>> {
        let deadline = Instant::now() + timeout.min(limits::MAX_WAIT);
        let mut search = Search::new(filter, until.cloned());
        let mut ending = None;
        loop {
            let wakes = self.shared.state.lock().wakes;
            ending = ending.or_else(|| {
                let late = || (Instant::now() >= deadline).then_some(Waited::TimedOut);
                Some((stop().map(Waited::Stopped).or_else(late)?, Instant::now()))
            });
            let is_overdue = ending.as_ref().is_some_and(|(_, since)| since.elapsed() > 2 * MATCH_PATIENCE);
            // Once a driven board has been told to stop, no more text can come to undo a match.
            let now = match &ending {
                Some(_) if self.clock.is_driven() => Duration::MAX,
                _ => self.clock.now(),
            };
            let end = self.end();
            while from < end {
                let records = self.records(from, end)?;
                if let Some(found) = search.feed(&records, self.clock.now()) {
                    return Ok(Waited::Matched(found));
                }
                from = records.last().map_or(end, Record::end);
            }
            if let Some(found) = search.feed(&[], now) {
                return Ok(Waited::Matched(found));
            }
            if let Some((waited, _)) = ending.take_if(|_| is_overdue || !search.is_undecided()) {
                return Ok(waited);
            }
            let next_check = Instant::now() + STOP_CHECK;
            self.sleep(wakes, if ending.is_some() { next_check } else { deadline.min(next_check) });
        }
    }

    /// Like [`Console::wait`], but passes a simulated board's time, and ends with an error when `job` is cancelled.
    pub fn wait_driving<S>(
        &self,
        from: Cursor,
        filter: Filter,
        until: Option<&Regex>,
        deadline: &Deadline,
        job: &Job,
        mut stop: impl FnMut() -> Option<S>,
    ) -> Result<Waited<S>> {
        let waited = self.wait(from, filter, until, Duration::MAX, || {
            if deadline.is_hurried() && deadline.drive(job)
                || self.clock.is_driven() && self.clock.dwell(PACED_STEP, job).is_ok()
            {
                self.wake();
            }
            if job.is_cancelled() { Some(None) } else { stop().map(Some) }
        })?;
        job.check()?;
        Ok(match waited {
            Waited::Matched(found) => Waited::Matched(found),
            Waited::Stopped(Some(reason)) => Waited::Stopped(reason),
            Waited::Stopped(None) | Waited::TimedOut => Waited::TimedOut,
        })
    }

    /// Waits until there is any record after `from`, the console is woken, or `timeout` has passed.
    pub fn wait_for_change(&self, from: Cursor, timeout: Duration) {
        let mut state = self.shared.state.lock();
        if state.spool.end() <= from {
            self.shared.changed.wait_for(&mut state, timeout);
        }
    }

    fn sleep(&self, wakes: u64, deadline: Instant) {
        self.shared.changed.wait_while_until(&mut self.shared.state.lock(), |state| state.wakes == wakes, deadline);
    }
}

fn copy_for_other_core(record: &Record) -> Option<Record> {
    (record.source != Source::Note).then(|| Record { source: Source::OtherCore, ..record.clone() })
}

/// Adds `warning` as the latest, once.
pub(super) fn keep_warning(warnings: &mut Vec<String>, warning: String) {
    warnings.retain(|known| *known != warning);
    warnings.push(warning);
    warnings.drain(..warnings.len().saturating_sub(MAX_WARNINGS));
}

/// defmt's macros log the message at their own line, and then start a panic that has neither.
fn defmt_panic(record: &Record) -> Option<&Logged> {
    let Detail::Defmt(logged) = &record.detail else { return None };
    let is_handler = logged.module.as_ref().is_some_and(|module| module.starts_with("panic_probe"));
    let is_panic = logged.level == Some(Level::Error) && logged.message.starts_with("panicked at '");
    (is_panic && !is_handler && record.source != Source::OtherCore).then_some(logged)
}
