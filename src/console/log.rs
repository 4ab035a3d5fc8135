//! The console that every thread shares.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use regex::Regex;

use super::spool::Spool;
use super::{Cursor, Detail, Filter, Match, Record, Search, Source};
use crate::limits;
use base::{Error, ErrorCode, Result};

/// How often a wait asks whether to stop, when nothing wakes it.
const STOP_CHECK: Duration = Duration::from_millis(50);

/// How a wait ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Waited<S> {
    Matched(Match),
    Stopped(S),
    TimedOut,
}

/// A cheap handle; clones are the same console.
#[derive(Clone)]
pub struct Console(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    spool: Spool,
    wakes: u64,
    boot: Cursor,
    bookmarks: BTreeMap<Filter, Cursor>,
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
        let state = State { spool, wakes: 0, boot: Cursor::START, bookmarks: BTreeMap::new() };
        Ok(Self(Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() })))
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
        self.note(problem, Detail::Warning);
    }

    pub fn tell_followers_of_crash(&self, diagnosis: &str) {
        self.note(&format!("the firmware crashed\n{diagnosis}"), Detail::Crash);
    }

    pub(super) fn mark_reset(&self, cause: &str) {
        self.note(cause, Detail::Reset);
    }

    /// Marks a reset that the debugger made.
    pub(super) fn mark_boot(&self, cause: &str) {
        let mut state = self.0.state.lock();
        state.boot = state.spool.end();
        state.spool.note_boot();
        drop(state);
        self.mark_reset(cause);
    }

    fn note(&self, text: &str, detail: Detail) {
        if !text.is_empty() {
            self.push(vec![Record::new(Source::Note, text.into(), detail)]);
        }
    }

    pub(super) fn push(&self, records: Vec<Record>) {
        if !records.is_empty() {
            self.0.state.lock().spool.append(records);
            self.wake();
        }
    }

    /// Makes every wait ask at once whether to stop.
    pub fn wake(&self) {
        self.0.state.lock().wakes += 1;
        self.0.changed.notify_all();
    }

    pub fn end(&self) -> Cursor {
        self.0.state.lock().spool.end()
    }

    /// Where the debugger last started the firmware. Text before that may be another build's.
    pub fn boot(&self) -> Cursor {
        self.0.state.lock().boot
    }

    /// Where a caller who keeps no cursor has read up to.
    pub fn bookmark(&self, filter: Filter) -> Cursor {
        self.0.state.lock().bookmarks.get(&filter).copied().unwrap_or_default()
    }

    pub fn set_bookmark(&self, filter: Filter, cursor: Cursor) {
        self.0.state.lock().bookmarks.insert(filter, cursor);
    }

    /// Some of the oldest records in `from..to`, cut to fit; none only if none is kept.
    pub fn records(&self, from: Cursor, to: Cursor) -> Result<Vec<Record>> {
        let mut records = self.0.state.lock().spool.records(from).map_err(|cause| {
            Error::new(ErrorCode::IoError, format!("cannot read the console's temporary file: {cause}"))
        })?;
        records.retain(|record| record.start.max(from) < to);
        records.iter_mut().for_each(|record| record.clip(from..to));
        Ok(records)
    }

    /// Waits for text after `from` that matches `until`, or for any text if there is no pattern.
    ///
    /// `stop` is asked on every wake. Text that arrived before it gave an answer is still searched.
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
        loop {
            let wakes = self.0.state.lock().wakes;
            let (stopped, late) = (stop(), Instant::now() >= deadline);
            let end = self.end();
            while from < end {
                let records = self.records(from, end)?;
                if let Some(found) = search.feed(&records) {
                    return Ok(Waited::Matched(found));
                }
                from = records.last().map_or(end, Record::end);
            }
            match stopped {
                Some(reason) => return Ok(Waited::Stopped(reason)),
                None if late => return Ok(Waited::TimedOut),
                None => self.sleep(wakes, deadline.min(Instant::now() + STOP_CHECK)),
            }
        }
    }

    /// Waits until there is any record after `from`, the console is woken, or `timeout` has passed.
    pub fn wait_for_change(&self, from: Cursor, timeout: Duration) {
        let mut state = self.0.state.lock();
        if state.spool.end() <= from {
            self.0.changed.wait_for(&mut state, timeout);
        }
    }

    fn sleep(&self, wakes: u64, deadline: Instant) {
        self.0.changed.wait_while_until(&mut self.0.state.lock(), |state| state.wakes == wakes, deadline);
    }
}
