//! How defmt messages are laid out: in our way, or by one of defmt's format strings.

use std::panic;

use defmt_decoder::Table;
use defmt_decoder::log::format::{Formatter, FormatterConfig, FormatterFormat};
use serde_json::json;

use crate::console::{Level, Logged};
use base::{Error, ErrorCode, Result};

#[derive(clap::Args)]
#[group(id = "defmt_flags")]
pub struct Args {
    /// Lay defmt messages out as `oneline`, `full`, or by a format such as "{t} {L} {s}"
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    /// Leave out the file and line of defmt messages
    #[arg(long)]
    no_location: bool,
    /// Leave out the firmware's time of defmt messages
    #[arg(long)]
    no_timestamps: bool,
}

#[derive(Default)]
pub struct Style {
    pub hides_location: bool,
    pub hides_time: bool,
    pub format: Option<Format>,
}

impl Args {
    pub fn style(&self) -> Result<Style> {
        let format = self.log_format.as_deref().map(|format| Format::new(format, !self.no_location)).transpose()?;
        Ok(Style { hides_location: self.no_location, hides_time: self.no_timestamps, format })
    }
}

/// defmt's formatter takes only frames, and a console keeps text. So each message is put back into a frame, whose
/// table has one entry for each level, with the message as its only argument.
pub struct Format {
    timed: (Table, Formatter),
    untimed: (Table, Formatter),
}

const TAGS: [(Option<Level>, &str); 6] = [
    (None, "Println"),
    (Some(Level::Trace), "Trace"),
    (Some(Level::Debug), "Debug"),
    (Some(Level::Info), "Info"),
    (Some(Level::Warn), "Warn"),
    (Some(Level::Error), "Error"),
];

impl Format {
    fn new(format: &str, with_location: bool) -> Result<Self> {
        let with_time = |is_timed| Ok((table(is_timed)?, formatter(format, with_location, is_timed)?));
        Ok(Self { timed: with_time(true)?, untimed: with_time(false)? })
    }

    pub fn apply(&self, logged: &Logged, time: Option<&str>) -> Option<String> {
        let (table, formatter) = if time.is_some() { &self.timed } else { &self.untimed };
        let mut bytes = (TAGS.iter().position(|(level, _)| *level == logged.level)? as u16).to_le_bytes().to_vec();
        for argument in time.into_iter().chain([logged.message.as_str()]) {
            bytes.extend((argument.len() as u32).to_le_bytes().iter().chain(argument.as_bytes()));
        }
        let (frame, line) = (table.decode(&bytes).ok()?.0, logged.line.and_then(|line| line.try_into().ok()));
        Some(formatter.format_frame(frame, logged.file.as_deref(), line, logged.module.as_deref()))
    }
}

fn table(is_timed: bool) -> Result<Table> {
    let entry = |tag: &str| json!({"string": {"tag": tag, "string": "{=str}"}, "raw_symbol": ""});
    let entries: serde_json::Map<_, _> =
        TAGS.iter().enumerate().map(|(index, (_, tag))| (index.to_string(), entry(tag))).collect();
    let timestamp = is_timed.then(|| entry("Timestamp"));
    serde_json::from_value(json!({"timestamp": timestamp, "entries": entries, "bitflags": {}, "encoding": "Raw"}))
        .map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))
}

fn formatter(text: &str, with_location: bool, is_timestamp_available: bool) -> Result<Formatter> {
    let format = match text {
        "oneline" => FormatterFormat::OneLine { with_location },
        "full" | "default" => FormatterFormat::Default { with_location },
        custom => FormatterFormat::Custom(custom),
    };
    // A panic is the library's only way to refuse a format.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let made = panic::catch_unwind(|| Formatter::new(FormatterConfig { format, is_timestamp_available }));
    panic::set_hook(hook);
    made.map_err(|_| {
        Error::invalid_argument(format!("`{text}` is not a log format"))
            .hint("Use oneline, full, or fields in braces: t for time, L level, s message, f file, l line, m module.")
    })
}
