//! Waiting for output, and sending input.

use std::str::FromStr;
use std::time::Duration;

use super::{Board, Failure, FailureKind, Result};
use crate::console::{Cursor, Filter};
use crate::ops::console;
use base::{Job, text};

impl Board {
    /// Everything that the firmware prints, from its last boot on.
    pub fn console(&self) -> Result<Console<'_>> {
        self.console_on("all")
    }

    /// One source: `rtt`, `rtt:N`, `defmt`, `uart`, `semihosting`, `swo` or `itm:N`. A missing serial port is a failure.
    pub fn console_on(&self, source: &str) -> Result<Console<'_>> {
        let filter: Filter = source.parse()?;
        let status = console::check_source(self.session(), filter, &Job::default())?;
        if filter.is_swo() && status.swo_clock_hz.is_none() && self.session().simulator().is_none() {
            return Err(Failure::new(
                FailureKind::Bench,
                "SWO is not on. Set STM32_MCP_SWO_CLOCK_HZ to the core's clock",
            ));
        }
        Ok(Console { board: self, filter, cursor: Cursor::START })
    }
}

/// A place in the firmware's output, which each match moves forward. Output from before a boot or reset never matches.
pub struct Console<'a> {
    board: &'a Board,
    filter: Filter,
    cursor: Cursor,
}

impl Console<'_> {
    /// Waits for a regular expression, in which `^` and `$` match at each line.
    pub fn expect(&mut self, pattern: &str) -> Result<Match> {
        self.expect_within(pattern, self.board.timeout())
    }

    /// Like [`Console::expect`], with its own deadline.
    pub fn expect_within(&mut self, pattern: &str, timeout: Duration) -> Result<Match> {
        let (handle, regex) = (self.board.session(), text::pattern(pattern)?);
        let (log, from) = (handle.console(), self.cursor.max(handle.console().boot()));
        let Some(found) = console::wait(handle, (log, from), self.filter, Some(&regex), timeout, &Job::default())?
        else {
            return Err(self.board.not_seen(&format!("output matching `{}`", pattern.replace('\n', r"\n")), timeout));
        };
        self.cursor = found.end;
        self.board.last_match.set(Some(found.end));
        let through = log.tail(from, found.end, self.filter, usize::MAX)?.text;
        Ok(Match { text: found.text, groups: found.groups, through })
    }

    /// Waits until the firmware reads its standard input through semihosting, and finds nothing there.
    pub fn expect_input_request(&self) -> Result {
        let timeout = self.board.timeout();
        match console::wait_for_input_request(self.board.session(), timeout, &Job::default())? {
            true => Ok(()),
            false => Err(self.board.not_seen("the firmware to ask for input", timeout)),
        }
    }

    /// Sends exactly this text. On the console of all sources, it goes where the firmware is most likely listening.
    pub fn send(&mut self, text: &str) -> Result {
        let timeout = self.board.timeout();
        self.board.stimulate();
        let sent = self.board.session().send_input(self.filter.input()?, text.as_bytes(), timeout, &Job::default())?;
        if sent.bytes < text.len() {
            return Err(self
                .board
                .not_seen(&format!("the firmware to read {} more bytes", text.len() - sent.bytes), timeout));
        }
        Ok(())
    }
}

/// What [`Console::expect`] found.
#[derive(Clone, Debug)]
pub struct Match {
    text: String,
    groups: Vec<Option<String>>,
    through: String,
}

impl Match {
    /// The text that matched.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// All output after the last match, through the end of this one.
    pub fn output(&self) -> &str {
        &self.through
    }

    /// Parses one of the pattern's groups, counted from 1.
    pub fn group<T: FromStr>(&self, number: usize) -> Result<T> {
        let group = number.checked_sub(1).and_then(|index| self.groups.get(index)?.as_deref());
        let group =
            group.ok_or_else(|| Failure::new(FailureKind::Test, format!("`{}` has no group {number}", self.text)))?;
        let wrong = || format!("`{group}` in `{}` is not a {}", self.text, std::any::type_name::<T>());
        group.parse().map_err(|_| Failure::new(FailureKind::Firmware, wrong()))
    }
}
