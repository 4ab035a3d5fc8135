//! `bench_uart`.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, duration_or, needed, refuse_misplaced};
use crate::instruments::pod::UartSettings;
use crate::instruments::{Bench, Heard};
use crate::limits;
use crate::mcp::Call;
use base::{Error, ErrorCode, Job, Result, text};

/// A wait for text on the UART.
pub(super) struct Listening {
    until: Option<Regex>,
    timeout: Duration,
}

impl Listening {
    fn new(until: Option<&str>, timeout: Option<f64>) -> Result<Self> {
        let timeout = duration_or("timeout", timeout, if until.is_some() { 5.0 } else { 0.2 })?;
        Ok(Self { until: until.map(text::pattern).transpose()?, timeout })
    }

    pub fn if_asked(until: Option<&str>, timeout: Option<f64>) -> Result<Option<Self>> {
        (until.is_some() || timeout.is_some()).then(|| Self::new(until, timeout)).transpose()
    }

    /// The time counts from the end of `delay`.
    pub fn after(self, delay: Duration) -> Self {
        Self { timeout: self.timeout + delay, ..self }
    }

    pub fn read(&self, bench: &Arc<Bench>, job: &Job) -> Result<Heard> {
        let mut heard = bench.read_uart(job, self.until.as_ref(), self.timeout, || false)?;
        let excess = heard.text.floor_char_boundary(heard.text.len().saturating_sub(limits::BENCH_TEXT_BYTES));
        if excess > 0 {
            heard.text.drain(..excess);
            *heard.dropped_bytes.get_or_insert(0) += excess as u64;
        }
        Ok(heard)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Read,
    Write,
    Open,
    Close,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineEnding {
    None,
    #[default]
    Lf,
    Crlf,
}

impl LineEnding {
    /// The line to write, if it is not too long.
    pub fn after(self, text: String) -> Result<String> {
        let line = text + ["", "\n", "\r\n"][self as usize];
        if line.len() > limits::MAX_UART_WRITE_BYTES {
            let message = format!("a write has at most {} bytes", limits::MAX_UART_WRITE_BYTES);
            return Err(Error::new(ErrorCode::LimitExceeded, message));
        }
        Ok(line)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct UartArgs {
    /// Default: write if there is text, else read
    action: Option<Action>,
    text: Option<String>,
    /// Default lf
    line_ending: Option<LineEnding>,
    /// Regex to wait for
    until: Option<String>,
    timeout: Option<f64>,
    /// The pin on the board's TX
    rx: Option<String>,
    tx: Option<String>,
    baud: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Uart {
    /// False when `until` did not match.
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    written: Option<usize>,
    #[serde(flatten)]
    heard: Option<Heard>,
    #[serde(flatten)]
    settings: Option<UartSettings>,
}

pub(super) fn uart(call: &Call, args: UartArgs) -> Result<Report<Uart>> {
    let (job, until) = (&call.job, args.until.as_deref());
    let action = args.action.unwrap_or(if args.text.is_some() { Action::Write } else { Action::Read });
    refuse_misplaced(&[
        ("text", args.text.as_ref().is_some_and(|text| !text.is_empty()), action == Action::Write),
        ("until", until.is_some(), action != Action::Close),
    ])?;
    let listening = match action {
        Action::Read => Some(Listening::new(until, args.timeout)?),
        Action::Close => None,
        Action::Write | Action::Open => Listening::if_asked(until, args.timeout)?,
    };
    let ending = args.line_ending.unwrap_or_default();
    let line = (action == Action::Write).then(|| ending.after(needed("text", args.text)?)).transpose()?;
    let bench = bench(call)?;
    let (mut written, mut settings) = (None, None);
    if action == Action::Close {
        bench.drive(job)?.close_uart();
    } else if args.rx.is_some()
        || args.tx.is_some()
        || args.baud.is_some()
        || (action == Action::Open && bench.has_instruments())
    {
        bench.try_driving(job, |pod| pod.open_uart(args.rx.as_deref(), args.tx.as_deref(), args.baud))?;
        settings = bench.observe(job)?.uart();
    } else if action == Action::Open {
        bench.listen_afresh(job)?;
    }
    if let Some(line) = line {
        bench.write_uart(job, line.as_bytes())?;
        written = Some(line.len());
    }
    let heard = listening.map(|listening| listening.read(&bench, job)).transpose()?;
    let ok = heard.as_ref().is_none_or(|heard| heard.matched != Some(false));
    Ok(Report::new(&bench, Uart { ok, written, heard, settings }))
}
