//! Copies a console to the screens on a thread of its own, so that a slow pipe cannot delay a crash dump.

use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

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
    end: Arc<OnceLock<Cursor>>,
    thread: JoinHandle<Result<Printed>>,
}

impl Printer {
    pub fn start(console: Console, from: Cursor, mut view: View) -> Self {
        let end = Arc::new(OnceLock::new());
        let (own_console, own_end) = (console.clone(), end.clone());
        let thread = std::thread::spawn(move || {
            let printed = view.print(&own_console, from, &own_end);
            match printed.and_then(|printed| view.screens.iter_mut().try_for_each(Screen::finish).map(|()| printed)) {
                Ok(printed) => Ok(printed),
                Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(Printed::PipeClosed),
                Err(cause) => Err(Error::new(ErrorCode::IoError, format!("cannot write the log: {cause}"))),
            }
        });
        Self { console, end, thread }
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    /// Prints what the console holds now. Once `job` is cancelled, a pipe that nobody reads is not waited for.
    pub fn finish(self, job: &Job) -> Result<Printed> {
        let _ = self.end.set(self.console.end());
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
    fn print(&mut self, console: &Console, mut cursor: Cursor, end: &OnceLock<Cursor>) -> io::Result<Printed> {
        loop {
            let to = end.get().copied().unwrap_or_else(|| console.end());
            let mut records = console.records(cursor, to).map_err(io::Error::other)?;
            let skipped = records.first().map_or(to, |first| first.start).0.saturating_sub(cursor.0);
            if skipped > 0 {
                console.warn(&format!("printing fell behind, and {skipped} bytes were dropped"));
            }
            cursor = records.last().map_or(to, Record::end);
            records.retain(|record| record.source == Source::Note || self.sources.iter().any(|f| record.is_from(*f)));
            let matched = self.until.as_mut().and_then(|search| search.feed(&records)).map(|found| found.line_end);
            for mut record in records.into_iter().filter(|record| matched.is_none_or(|end| record.start < end)) {
                if matches!(&record.detail, Detail::Defmt(logged) if logged.level.is_some_and(|l| l < self.least_level))
                {
                    continue;
                }
                record.clip(record.start..matched.unwrap_or(record.end()));
                self.screens.iter_mut().try_for_each(|screen| screen.show(&record))?;
            }
            if matched.is_some() {
                return Ok(Printed::Matched);
            }
            if end.get().is_some_and(|end| cursor >= *end) {
                return Ok(Printed::Everything);
            }
            self.screens.iter_mut().try_for_each(Screen::flush)?;
            let is_holding_text = self.screens.iter().any(Screen::is_holding_text);
            console.wait_for_change(cursor, if is_holding_text { LINE_PATIENCE } else { IDLE_CHECK });
        }
    }
}
