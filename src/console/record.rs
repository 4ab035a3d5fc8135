//! One piece of console text and what is known about it.

use std::fmt::{self, Write};
use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Filter, Source};

/// A place in a console: the number of bytes of text before it, from all sources together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "u64")]
pub struct Cursor(pub u64);

impl Cursor {
    pub const START: Self = Self(0);

    pub(super) fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    pub(super) fn bytes_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Trace => "TRACE",
            Self::Debug => "DEBUG",
            Self::Info => "INFO",
            Self::Warn => "WARN",
            Self::Error => "ERROR",
        })
    }
}

/// A decoded defmt frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logged {
    pub message: String,
    pub level: Option<Level>,
    /// By the firmware's clock, in the firmware's format.
    pub timestamp: Option<String>,
    pub file: Option<String>,
    pub line: Option<u64>,
    pub module: Option<String>,
}

impl Logged {
    /// The timestamp, level and message.
    pub(super) fn headline(&self) -> String {
        let mut text = self.timestamp.as_ref().map_or_else(String::new, |time| format!("{time} "));
        if let Some(level) = self.level {
            let _ = write!(text, "{level:5} ");
        }
        text + &self.message
    }

    /// Such as `main.rs:12`.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?.rsplit(['/', '\\']).next()?, self.line?))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    Text,
    Defmt(Box<Logged>),
    /// A note of an event, shown in its place among the text.
    Mark,
    /// A mark after which every source starts a fresh line.
    Reset,
    /// A note that text is missing or cannot be read, shown beside the text.
    Warning,
    /// A diagnosis, for viewers in other processes. Callers in this process get it in their results instead.
    Crash,
    /// Text that the caller has had before, which [`super::Console::unread`] hides. It is never stored.
    Given,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub start: Cursor,
    pub received: Received,
    pub source: Source,
    pub text: String,
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Received {
    pub unix_micros: u64,
    /// The simulated board's time, which is within a millisecond of when the firmware wrote it.
    pub simulated: Option<Duration>,
}

impl std::fmt::Display for Received {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let on_the_wall = jiff::Timestamp::from_microsecond(self.unix_micros.cast_signed()).unwrap_or_default();
        match self.simulated {
            Some(time) => write!(f, "{:.3} ms", crate::clock::milliseconds(time)),
            None => on_the_wall.strftime("%H:%M:%S%.3f").fmt(f),
        }
    }
}

impl Record {
    /// A record received now. The spool gives it its place.
    pub(super) fn new(source: Source, text: String, detail: Detail) -> Self {
        let unix_micros = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64);
        Self { start: Cursor::START, received: Received { unix_micros, simulated: None }, source, text, detail }
    }

    pub(super) fn logged(source: Source, logged: Logged) -> Self {
        let text = match logged.place().filter(|_| logged.level.is_some()) {
            Some(place) => format!("{} ({place})\n", logged.headline()),
            None => format!("{}\n", logged.headline()),
        };
        Self::new(source, text, Detail::Defmt(Box::new(logged)))
    }

    pub fn end(&self) -> Cursor {
        self.start.plus(self.text.len())
    }

    /// Whether the firmware wrote this, on a source that `filter` chooses.
    pub fn is_from(&self, filter: Filter) -> bool {
        match (filter, self.source) {
            _ if self.detail == Detail::Given => false,
            (_, Source::Note) => false,
            (Filter::All, _) | (Filter::Rtt, Source::Rtt(_)) => true,
            (Filter::Uart, Source::Uart(_)) | (Filter::Itm, Source::Itm(_)) => true,
            (Filter::Defmt, _) => matches!(self.detail, Detail::Defmt(_)),
            (Filter::Only(only), source) => only == source,
            _ => false,
        }
    }

    /// Keeps the characters whose last byte is in `range`. A note is never cut.
    pub fn clip(&mut self, range: Range<Cursor>) {
        if self.source == Source::Note {
            return;
        }
        let offset = |cursor: Cursor| cursor.bytes_since(self.start).min(self.text.len() as u64) as usize;
        let end = self.text.floor_char_boundary(offset(range.end));
        let start = self.text.floor_char_boundary(offset(range.start)).min(end);
        self.text.truncate(end);
        self.text.drain(..start);
        self.start = self.start.plus(start);
    }
}
