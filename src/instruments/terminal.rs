//! The board's UART as text: waiting for a pattern, and catching what it prints as it starts.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Bench, Lines};
use crate::limits;
use base::{Job, Result};

const POLL: Duration = Duration::from_millis(10);
/// After a match, the time allowed for the rest of its line.
const LINE_GRACE: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Heard {
    pub text: String,
    /// Present when there was a pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<bool>,
    /// Earlier text that did not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_bytes: Option<u64>,
}

/// What has been received and not yet returned.
#[derive(Default)]
pub struct Terminal {
    place: u64,
    /// The start of a character whose end is still to come.
    partial: Vec<u8>,
    unread: String,
    dropped: u64,
}

impl Terminal {
    pub fn starting_at(place: u64) -> Self {
        Self { place, ..Self::default() }
    }

    fn fetch(&mut self, lines: &dyn Lines) -> Result<()> {
        let received = lines.received_since(self.place)?;
        (self.place, self.dropped) = (received.place, self.dropped + received.dropped);
        self.partial.extend(&received.bytes);
        let unfinished = self.partial.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<u8> = self.partial.drain(..self.partial.len() - unfinished).collect();
        self.unread += &String::from_utf8_lossy(&whole);
        self.forget_before(self.unread.len().saturating_sub(limits::POD_UART_KEPT_BYTES));
        Ok(())
    }

    fn forget_before(&mut self, start: usize) {
        let start = self.unread.floor_char_boundary(start);
        self.unread.drain(..start);
        self.dropped += start as u64;
    }

    /// Gives the text up to `end`.
    fn take(&mut self, end: usize, matched: Option<bool>) -> Heard {
        let dropped_bytes = Some(std::mem::take(&mut self.dropped)).filter(|dropped| *dropped > 0);
        Heard { text: self.unread.drain(..end).collect(), matched, dropped_bytes }
    }
}

impl Bench {
    /// The unread text through the first line that matches. With no pattern, all that comes within `timeout`.
    pub fn read_uart(
        self: &Arc<Self>,
        job: &Job,
        until: Option<&Regex>,
        timeout: Duration,
        is_hopeless: impl Fn() -> bool,
    ) -> Result<Heard> {
        self.with_lines(job, |lines| {
            lines.listen(job)?;
            let (deadline, mut line) = (self.clock.deadline(timeout), None);
            loop {
                let is_late = deadline.has_passed() || is_hopeless();
                let mut terminal = self.terminal.lock();
                terminal.fetch(lines)?;
                let unread = terminal.unread.len();
                if let Some(found) = until.and_then(|pattern| pattern.find(&terminal.unread)).map(|found| found.end()) {
                    let from = found.saturating_sub(1);
                    let line_end = memchr::memchr(b'\n', &terminal.unread.as_bytes()[from..]).map(|at| from + at + 1);
                    if line_end.is_some() || line.get_or_insert_with(|| self.clock.deadline(LINE_GRACE)).has_passed() {
                        return Ok(terminal.take(line_end.unwrap_or(unread), Some(true)));
                    }
                } else if is_late {
                    deadline.check_covered()?;
                    return Ok(terminal.take(unread, until.map(|_| false)));
                } else {
                    // The rest of the line may have undone a match that ended in `$`.
                    line = None;
                }
                drop(terminal);
                line.as_ref().unwrap_or(&deadline).pause(POLL, job)?;
            }
        })
    }

    pub fn write_uart(self: &Arc<Self>, job: &Job, bytes: &[u8]) -> Result<()> {
        self.settings.policy.check_change("writing to the UART")?;
        self.with_lines(job, |lines| lines.listen(job).and_then(|()| lines.send(job, bytes)))
    }

    /// Listens from now on, and forgets what came before.
    pub fn listen_afresh(self: &Arc<Self>, job: &Job) -> Result<()> {
        self.with_lines(job, |lines| {
            lines.listen(job)?;
            let mut terminal = self.terminal.lock();
            *terminal = Terminal::starting_at(lines.received_since(terminal.place)?.place);
            Ok(())
        })
    }
}
