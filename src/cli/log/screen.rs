//! Lays console records out as lines for a terminal, a script or a log file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use console::{Style, strip_ansi_codes};
use serde::Serialize;

use super::{clock, defmt};
use crate::cli::report::json_for_terminal;
use crate::console::{Detail, Filter, Labels, Level, Logged, Received, Record, Source};
use base::text::for_terminal;

/// An unfinished line, such as a prompt, is shown after this long. Waiting keeps colour codes in one piece.
pub const LINE_PATIENCE: Duration = Duration::from_millis(80);
const LONGEST_LINE_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Text { colour: bool, time: Time },
    Json,
}

impl Layout {
    pub fn of_terminal(time: Time) -> Self {
        let colour = console::colors_enabled() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self::Text { colour, time }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Time {
    Hidden,
    OfDay,
    WithDate,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    simulated_ms: Option<f64>,
    source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    core: Option<&'a str>,
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
}

struct Unfinished {
    text: String,
    received: Received,
    since: Instant,
}

pub struct Screen {
    out: Box<dyn Write + Send>,
    /// Where our own notes go in the text layout, so that `out` holds only the firmware's output.
    aside: Option<Box<dyn Write + Send>>,
    layout: Layout,
    defmt: defmt::Style,
    /// For a screen without our notes: the source that it shows, and those that it does not.
    only: Option<(Filter, Vec<Filter>)>,
    unfinished: BTreeMap<Source, Unfinished>,
    /// The source whose line is partly shown.
    mid_line: Option<Source>,
    /// Lines are labelled once there has been more than one.
    sources: BTreeSet<Source>,
    pub labels: Labels,
}

impl Screen {
    pub fn new(out: impl Write + Send + 'static, layout: Layout, defmt: defmt::Style) -> Self {
        let out = Box::new(io::BufWriter::new(out));
        Self {
            out,
            aside: None,
            layout,
            defmt,
            only: None,
            unfinished: BTreeMap::new(),
            mid_line: None,
            sources: BTreeSet::new(),
            labels: Labels::default(),
        }
    }

    pub fn of_terminal(layout: Layout, defmt: defmt::Style) -> Self {
        Self { aside: Some(Box::new(io::stderr())), ..Self::new(io::stdout(), layout, defmt) }
    }

    pub fn only(self, source: Filter, except: Vec<Filter>) -> Self {
        Self { only: Some((source, except)), ..self }
    }

    pub fn show(&mut self, record: &Record) -> io::Result<()> {
        if let Some((source, except)) = &self.only
            && (!record.is_from(*source) || except.iter().any(|other| record.is_from(*other)))
        {
            return Ok(());
        }
        if record.source != Source::Note {
            self.sources.insert(record.source);
        }
        match &record.detail {
            Detail::Text => self.show_text(record),
            Detail::Defmt(logged) => self.show_frame(record, logged),
            Detail::Mark | Detail::Reset | Detail::Warning => self.show_note(record),
            Detail::Crash | Detail::Given => Ok(()),
        }
    }

    fn show_text(&mut self, record: &Record) -> io::Result<()> {
        for piece in record.text.split_inclusive('\n') {
            let start = || Unfinished { text: String::new(), received: record.received, since: Instant::now() };
            let line = self.unfinished.entry(record.source).or_insert_with(start);
            line.text += piece;
            if piece.ends_with('\n') || line.text.len() > LONGEST_LINE_BYTES {
                self.release(record.source)?;
            }
        }
        Ok(())
    }

    fn release(&mut self, source: Source) -> io::Result<()> {
        let Some(Unfinished { text, received, .. }) = self.unfinished.remove(&source) else { return Ok(()) };
        if self.layout == Layout::Json {
            return self.json(received, source, text.trim_end_matches(['\r', '\n']), &Logged::default());
        }
        if self.mid_line != Some(source) {
            self.start_line(received, source)?;
        }
        self.mid_line = Some(source).filter(|_| !text.ends_with('\n'));
        self.out.write_all(self.harmless(&text).as_bytes())
    }

    fn show_frame(&mut self, record: &Record, logged: &Logged) -> io::Result<()> {
        if self.layout == Layout::Json {
            return self.json(record.received, record.source, &logged.message, logged);
        }
        self.start_line(record.received, record.source)?;
        let (dim, time) = (self.style().dim(), logged.timestamp.as_deref().filter(|_| !self.defmt.hides_time));
        if let Some(formatted) = self.defmt.format.as_ref().and_then(|format| format.apply(logged, time)) {
            return writeln!(self.out, "{}", self.harmless(&formatted));
        }
        if let Some(timestamp) = time {
            write!(self.out, "{} ", dim.apply_to(self.harmless(timestamp)))?;
        }
        if let Some(level) = logged.level {
            let style = match level {
                Level::Trace => self.style().dim(),
                Level::Debug => self.style().blue(),
                Level::Info => self.style().green(),
                Level::Warn => self.style().yellow().bold(),
                Level::Error => self.style().red().bold(),
            };
            write!(self.out, "{} ", style.apply_to(format!("{level:5}")))?;
        }
        self.out.write_all(self.harmless(&logged.message).as_bytes())?;
        if let Some(place) = logged.level.and(logged.place()).filter(|_| !self.defmt.hides_location) {
            write!(self.out, " {}", dim.apply_to(format!("({})", self.harmless(&place))))?;
        }
        writeln!(self.out)
    }

    fn show_note(&mut self, record: &Record) -> io::Result<()> {
        if record.detail != Detail::Warning {
            self.release_all()?;
        }
        if self.layout == Layout::Json {
            let level = (record.detail == Detail::Warning).then_some(Level::Warn);
            return self.json(record.received, Source::Note, &record.text, &Logged { level, ..Logged::default() });
        }
        let text = self.harmless(record.text.trim_end());
        let style = if self.aside.is_some() { Style::new().for_stderr() } else { self.style() };
        let text = match (&record.detail, text.split_once('\n')) {
            (Detail::Warning, _) => format!("{} {text}", style.yellow().bold().apply_to("warning:")),
            (_, Some((headline, rest))) => {
                format!("{}\n{rest}", style.red().bold().apply_to(format!("--- {headline} ---")))
            }
            (_, None) => style.cyan().apply_to(format!("--- {text} ---")).to_string(),
        };
        let time = self.time(record.received);
        if self.aside.is_none() || record.detail != Detail::Warning || io::IsTerminal::is_terminal(&io::stdout()) {
            self.end_line()?;
        }
        self.out.flush()?;
        writeln!(self.aside.as_mut().unwrap_or(&mut self.out), "{time}{text}")
    }

    fn json(&mut self, received: Received, source: Source, text: &str, logged: &Logged) -> io::Result<()> {
        let line = JsonLine {
            time: clock::date_and_time(received.unix_micros),
            simulated_ms: received.simulated.map(crate::clock::milliseconds),
            source: source.to_string(),
            core: self.labels.core(source),
            text,
            level: logged.level,
            timestamp: logged.timestamp.as_deref(),
            file: logged.file.as_deref(),
            line: logged.line,
            module: logged.module.as_deref(),
        };
        writeln!(self.out, "{}", json_for_terminal(&serde_json::to_string(&line)?))
    }

    fn start_line(&mut self, received: Received, source: Source) -> io::Result<()> {
        self.end_line()?;
        let label = self.labels.of(source, self.sources.len() > 1);
        match self.time(received) + &label {
            prefix if prefix.is_empty() => Ok(()),
            prefix => write!(self.out, "{}", self.style().dim().apply_to(prefix)),
        }
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.mid_line.take().map_or(Ok(()), |_| writeln!(self.out))
    }

    fn time(&self, received: Received) -> String {
        match self.layout {
            Layout::Text { time: Time::OfDay, .. } => clock::time_of_day(received.unix_micros) + " ",
            Layout::Text { time: Time::WithDate, .. } => clock::date_and_time(received.unix_micros) + " ",
            _ => String::new(),
        }
    }

    fn has_colour(&self) -> bool {
        matches!(self.layout, Layout::Text { colour: true, .. })
    }

    fn style(&self) -> Style {
        Style::new().force_styling(self.has_colour())
    }

    fn harmless(&self, text: &str) -> String {
        if !text.contains(|c: char| c.is_control() && c != '\n') {
            return text.into();
        }
        let text = for_terminal(text);
        if self.has_colour() { text } else { strip_ansi_codes(&text).into() }
    }

    fn release_all(&mut self) -> io::Result<()> {
        let sources: Vec<Source> = self.unfinished.keys().copied().collect();
        sources.into_iter().try_for_each(|source| self.release(source))
    }

    pub fn is_holding_text(&self) -> bool {
        self.layout != Layout::Json && !self.unfinished.is_empty()
    }

    /// Shows unfinished lines that are older than `LINE_PATIENCE`. JSON always waits for the end of a line.
    pub fn flush(&mut self) -> io::Result<()> {
        let is_due = |line: &Unfinished| self.layout != Layout::Json && line.since.elapsed() >= LINE_PATIENCE;
        let due: Vec<Source> =
            self.unfinished.iter().filter(|(_, line)| is_due(line)).map(|(source, _)| *source).collect();
        due.into_iter().try_for_each(|source| self.release(source))?;
        self.out.flush()
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.release_all()?;
        self.end_line()?;
        if self.has_colour() {
            // Reset the terminal's colour, in case the firmware's output left one set.
            self.out.write_all(b"\x1b[0m")?;
        }
        self.out.flush()
    }
}
