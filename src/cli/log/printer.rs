//! Copies a console to the screens on a thread of its own, so that a slow pipe cannot delay a crash dump.

use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::screen::{LINE_PATIENCE, Screen};
use crate::console::{Console, Cursor, Detail, Filter, Level, Record, Search, Source};
use base::{Error, ErrorCode, Job, Result};

const IDLE_CHECK: Duration = Duration::from_millis(500);
const GRACE: Duration = Duration::from_secs(1);
const FINISH_CHECK: Duration = Duration::from_millis(5);

/// Why printing ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Printed {
    Matched,
    /// Whoever read our output has gone.
    PipeClosed,
    Everything,
}

/// What to show, and where.
pub struct View {
    pub screens: Vec<Screen>,
    /// Any of these.
    pub sources: Vec<Filter>,
    pub least_level: Level,
    pub until: Option<Search>,
}

pub struct Printer {
    console: Console,
    progress: Arc<Progress>,
    thread: JoinHandle<Result<Printed>>,
}

#[derive(Default)]
struct Progress {
    reached: Mutex<Cursor>,
    matched: OnceLock<Cursor>,
    /// Set to make the thread end there.
    end: OnceLock<Cursor>,
}

impl Printer {
    /// `dependent` is cancelled if printing fails, as it does when nobody reads any more.
    pub fn start(console: Console, from: Cursor, mut view: View, dependent: Option<Job>) -> Self {
        let progress = Arc::new(Progress::default());
        let (own_console, own_progress) = (console.clone(), progress.clone());
        let thread = std::thread::spawn(move || {
            let printed = view.print(&own_console, from, &own_progress);
            dependent.iter().filter(|_| printed.is_err()).for_each(Job::cancel);
            match printed.and_then(|printed| view.screens.iter_mut().try_for_each(Screen::finish).map(|()| printed)) {
                Ok(printed) => Ok(printed),
                Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(Printed::PipeClosed),
                Err(cause) => Err(Error::new(ErrorCode::IoError, format!("cannot write the log: {cause}"))),
            }
        });
        Self { console, progress, thread }
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    /// Where the awaited text ends, once it has been printed. From then on only our own notes are.
    pub fn matched(&self) -> Option<Cursor> {
        self.progress.matched.get().copied()
    }

    /// Waits until all that the console holds now has been searched, unless a slow pipe holds printing up.
    pub fn catch_up(&self) {
        let (end, started) = (self.console.end(), Instant::now());
        while *self.progress.reached.lock() < end && !self.is_done() && started.elapsed() < GRACE {
            std::thread::sleep(FINISH_CHECK);
        }
    }

    /// Prints what the console holds now. Once `job` is cancelled, a pipe that nobody reads is not waited for.
    pub fn finish(self, job: &Job) -> Result<Printed> {
        let _ = self.progress.end.set(self.console.end());
        let mut cancelled_at = None;
        while !self.is_done() {
            if job.is_cancelled() && cancelled_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Ok(Printed::PipeClosed);
            }
            self.console.wake();
            std::thread::sleep(FINISH_CHECK);
        }
        self.thread.join().unwrap_or_else(|_| Err(Error::new(ErrorCode::Internal, "printing failed")))
    }
}

impl View {
    /// For a caller that prints lines of its own among the log.
    pub fn show_now(&mut self, record: &Record) -> io::Result<()> {
        if !self.sources.iter().any(|source| record.is_from(*source)) || self.is_too_low(record) {
            return Ok(());
        }
        self.screens.iter_mut().try_for_each(|screen| screen.show(record).and_then(|()| screen.flush()))
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        self.screens.iter_mut().try_for_each(Screen::finish)
    }

    fn is_too_low(&self, record: &Record) -> bool {
        matches!(&record.detail, Detail::Defmt(logged) if logged.level.is_some_and(|level| level < self.least_level))
    }

    fn print(&mut self, console: &Console, mut cursor: Cursor, progress: &Progress) -> io::Result<Printed> {
        let Progress { reached, matched, end } = progress;
        let started = Instant::now();
        self.screens.iter_mut().for_each(|screen| screen.labels = console.labels());
        loop {
            let to = end.get().copied().unwrap_or_else(|| console.end());
            let mut records = console.records(cursor, to).map_err(io::Error::other)?;
            let skipped = records.first().map_or(to, |first| first.start).0.saturating_sub(cursor.0);
            if skipped > 0 {
                console.warn(&format!("printing fell behind, and {skipped} bytes were dropped"));
            }
            cursor = records.last().map_or(to, Record::end);
            records.retain(|record| record.source == Source::Note || self.sources.iter().any(|f| record.is_from(*f)));
            if matched.get().is_none()
                && let Some(found) = self.until.as_mut().and_then(|search| search.feed(&records, started.elapsed()))
            {
                let _ = matched.set(found.line_end);
            }
            let last = matched.get().copied();
            let is_undecided = last.is_none() && self.until.as_ref().is_some_and(Search::is_undecided);
            if !is_undecided {
                *reached.lock() = cursor;
            }
            records.retain(|record| record.source == Source::Note || last.is_none_or(|last| record.start < last));
            for mut record in records {
                if self.is_too_low(&record) {
                    continue;
                }
                record.clip(record.start..last.unwrap_or(record.end()));
                self.screens.iter_mut().try_for_each(|screen| screen.show(&record))?;
            }
            if end.get().is_some_and(|end| cursor >= *end) {
                return Ok(if last.is_some() { Printed::Matched } else { Printed::Everything });
            }
            self.screens.iter_mut().try_for_each(Screen::flush)?;
            let is_holding_text = self.screens.iter().any(Screen::is_holding_text);
            console.wait_for_change(cursor, if is_holding_text || is_undecided { LINE_PATIENCE } else { IDLE_CHECK });
        }
    }
}
