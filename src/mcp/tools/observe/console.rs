//! `console_read` and `console_write`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::console::{Cursor, Filter, Page, Source};
use crate::firmware::Location;
use crate::limits::{MAX_CONSOLE_PAGE_BYTES, wait_from_ms};
use crate::mcp::Call;
use crate::ops::console::{self, Setup};
use crate::ops::control;
use crate::serial;
use crate::session::Reason;
use base::{Error, Result, text};

const DEFAULT_PAGE_BYTES: usize = 6000;
const DEFAULT_WAIT_MS: u64 = 5000;

#[derive(Deserialize, JsonSchema)]
pub struct ReadArgs {
    session_id: Option<String>,
    /// all (default), rtt[:N], defmt, uart, semihosting, swo, itm:N, log
    source: Option<String>,
    /// Default: after the text that you have had
    cursor: Option<u64>,
    until: Option<String>,
    /// Default 5000 with until, else 0
    timeout_ms: Option<u64>,
    max_bytes: Option<usize>,
    /// Start lines with the time
    #[serde(default)]
    timestamps: bool,
    /// Serial port; default the probe's
    port: Option<String>,
    baud: Option<u32>,
    /// Core clock; default from RCC
    swo_clock_hz: Option<u32>,
    rtt_address: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ReadOutput {
    /// False if `until` did not match.
    ok: bool,
    text: String,
    cursor: Cursor,
    matched: bool,
    dropped_bytes: u64,
    /// There is more after `cursor`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    /// Where to read from for the older text that did not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_cursor: Option<Cursor>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<String>,
    /// Why the core is stopped, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub fn read(call: &Call, args: ReadArgs) -> Result<ReadOutput> {
    let filter: Filter = args.source.as_deref().unwrap_or_default().parse()?;
    let until = args.until.as_deref().map(text::pattern).transpose()?;
    let timeout = wait_from_ms(args.timeout_ms.unwrap_or(if until.is_some() { DEFAULT_WAIT_MS } else { 0 }))?;
    let max_bytes = args.max_bytes.unwrap_or(DEFAULT_PAGE_BYTES).clamp(1, MAX_CONSOLE_PAGE_BYTES);
    let port = args.port.as_deref().map(|name| serial::offered(name, call.settings.uart.as_deref())).transpose()?;
    let rtt_address = args.rtt_address.as_deref().map(str::parse).transpose()?;
    let setup = Setup { filter, port, baud: args.baud, swo_clock_hz: args.swo_clock_hz, rtt_address };
    let handle = call.session(&args.session_id)?;
    let log = if args.timestamps { handle.console().with_times() } else { handle.console().folding() };
    let (log, from) = args.cursor.map_or_else(|| log.unread(filter), |cursor| (log.clone(), Cursor(cursor)));
    if from > log.end() {
        return Err(Error::invalid_argument(format!("cursor {} is past the end of this session's console", from.0))
            .hint("Pass a cursor from this session, or 0 for everything."));
    }
    let mut notes = setup.apply(&handle, &call.job)?;

    // Unread text from before the last flash or reset must not be mistaken for this run's output.
    let search_from = if args.cursor.is_none() && until.is_some() { from.max(log.boot()) } else { from };
    let found = console::wait(&handle, (&log, search_from), filter, until.as_ref(), timeout, &call.job)?;
    let matched = found.filter(|_| until.is_some());
    let page = match (&matched, &until) {
        (Some(found), _) => log.tail(from, found.line_end, filter, max_bytes)?,
        (None, Some(_)) => log.tail(from, log.end(), filter, max_bytes)?,
        (None, None) => log.read(from, filter, max_bytes)?,
    };
    log.set_bookmark(filter, page.cursor);

    let Page { text, sources, warnings, cursor, dropped_bytes, omitted_bytes, more } = page;
    notes.extend(warnings);
    let ok = until.is_none() || matched.is_some();
    let status = if matched.is_none() { handle.report_status() } else { handle.status() };
    notes.extend(status.lost.map(|cause| format!("the link is down: {cause}")));
    if sources.is_empty() && notes.is_empty() && (!ok || from <= log.boot() || filter.is_rtt()) {
        notes.extend(console::explain_silence(&handle, filter, &call.job));
    }
    let stop = status.stop.filter(|_| matched.is_none());
    let is_in_handler = || !ok && control::is_handling_fault(&handle, &call.job);
    if stop.as_ref().map_or_else(is_in_handler, |stop| stop.reason == Reason::Fault) {
        notes.push("the firmware has crashed; fault_diagnose says why".into());
    }
    Ok(ReadOutput {
        ok,
        text: text::for_terminal(&text),
        cursor,
        matched: matched.is_some(),
        dropped_bytes,
        truncated: more,
        earlier_cursor: (omitted_bytes > 0).then_some(from),
        sources: sources.iter().map(Source::to_string).collect(),
        reason: stop.as_ref().map(|stop| stop.reason),
        exit_code: stop.as_ref().and_then(|stop| stop.exit_code),
        location: stop.and_then(|stop| stop.location),
        notes,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct WriteArgs {
    session_id: Option<String>,
    /// Sent exactly
    text: String,
    /// Append \n
    #[serde(default)]
    newline: bool,
    /// rtt[:N], uart or semihosting; default the one in use
    source: Option<String>,
    timeout_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct WriteOutput {
    /// False if the firmware did not take it all in time.
    ok: bool,
    written: usize,
    source: String,
    /// The end of the console just before the write.
    cursor: Cursor,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

pub fn write(call: &Call, args: WriteArgs) -> Result<WriteOutput> {
    let to = args.source.as_deref().unwrap_or_default().parse::<Filter>()?.input()?;
    let timeout = wait_from_ms(args.timeout_ms.unwrap_or(DEFAULT_WAIT_MS))?;
    let bytes = (args.text + if args.newline { "\n" } else { "" }).into_bytes();
    let handle = call.session(&args.session_id)?;
    let sent = handle.send_input(to, &bytes, timeout, &call.job)?;
    let ok = sent.bytes == bytes.len();
    let note = (!ok).then_some("the firmware is not reading its input, and the rest was not sent");
    Ok(WriteOutput { ok, written: sent.bytes, source: sent.source.to_string(), cursor: sent.cursor, note })
}
