//! `console_read` and `console_write`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::peripheral_check;
use crate::console::{Cursor, Filter, Page, Source, SwoOptions, UartOptions, Waited};
use crate::firmware::Location;
use crate::limits::{MAX_CONSOLE_PAGE_BYTES, wait_from_ms};
use crate::mcp::Call;
use crate::serial::{self, SerialChoice};
use crate::session::{Reason, Session, SessionHandle};
use crate::settings::Settings;
use base::{Address, Error, ErrorCode, Job, Result, text};

const DEFAULT_PAGE_BYTES: usize = 6000;
const DEFAULT_WAIT_MS: u64 = 5000;

#[derive(Deserialize, JsonSchema)]
pub struct ReadArgs {
    session_id: Option<String>,
    /// all (default), rtt[:N], defmt, uart, semihosting, swo, itm:N, log
    source: Option<String>,
    /// Default: where the last read ended
    cursor: Option<u64>,
    until: Option<String>,
    /// Default 5000 with until, else 0
    timeout_ms: Option<u64>,
    max_bytes: Option<usize>,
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
    let setup = Setup::of(&args, filter, &call.settings)?;
    let handle = call.session(&args.session_id)?;
    let console = handle.console();
    let from = args.cursor.map_or_else(|| console.bookmark(filter), Cursor);
    if from > console.end() {
        return Err(Error::invalid_argument(format!("cursor {} is past the end of this session's console", from.0))
            .hint("Pass a cursor from this session, or 0 for everything."));
    }
    let mut notes = setup.apply(&handle, &call.job)?;

    // Unread text from before the last flash or reset must not pass for this run's.
    let search_from = if args.cursor.is_none() && until.is_some() { from.max(console.boot()) } else { from };
    let stop = || (call.job.is_cancelled() || handle.status().is_over()).then_some(());
    let waited = handle.awaiting(|| console.wait(search_from, filter, until.as_ref(), timeout, stop))?;
    call.job.check()?;
    let matched = if let (Waited::Matched(found), Some(_)) = (waited, &until) { Some(found) } else { None };
    let page = match (&matched, &until) {
        (Some(found), _) => console.tail(from, found.line_end, filter, max_bytes)?,
        (None, Some(_)) => console.tail(from, console.end(), filter, max_bytes)?,
        (None, None) => console.read(from, filter, max_bytes)?,
    };
    console.set_bookmark(filter, page.cursor);

    let Page { text, sources, warnings, cursor, dropped_bytes, omitted_bytes, more } = page;
    notes.extend(warnings);
    let ok = until.is_none() || matched.is_some();
    let status = if matched.is_none() { handle.report_status() } else { handle.status() };
    notes.extend(status.lost.map(|cause| format!("the link is down: {cause}")));
    if sources.is_empty() && notes.is_empty() && (!ok || from <= console.boot()) {
        notes.extend(explain_silence(&handle, filter, &call.job));
    }
    let stop = status.stop.filter(|_| matched.is_none());
    let is_in_handler = || !ok && handle.run_as_is(&call.job, Session::is_handling_fault) == Ok(true);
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

/// The sources that a read asks to be opened.
struct Setup {
    filter: Filter,
    port: Option<SerialChoice>,
    baud: Option<u32>,
    swo_clock_hz: Option<u32>,
    rtt_address: Option<Address>,
}

impl Setup {
    fn of(args: &ReadArgs, filter: Filter, settings: &Settings) -> Result<Self> {
        let port = args.port.as_deref().map(|name| serial::offered(name, settings.uart.as_deref())).transpose()?;
        let rtt_address = args.rtt_address.as_deref().map(str::parse).transpose()?;
        Ok(Self { filter, port, baud: args.baud, swo_clock_hz: args.swo_clock_hz, rtt_address })
    }

    /// Opens them and takes the target's latest output. What was collected stays readable when the link is down.
    fn apply(self, handle: &SessionHandle, job: &Job) -> Result<Vec<String>> {
        let is_plain = self.port.is_none() && self.baud.is_none() && self.swo_clock_hz.is_none();
        let is_down = || is_plain && handle.status().lost.is_some();
        if is_down() {
            return Ok(Vec::new());
        }
        handle
            .run(job, move |session| self.open(session))
            .or_else(|cause| if is_down() { Ok(Vec::new()) } else { Err(cause) })
    }

    fn open(self, session: &mut Session) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let (status, uart) = session.with_console(|reader, _| Ok((reader.status(), reader.uart_options().cloned())))?;
        let wants_swo = self.filter.is_swo() && status.swo_clock_hz.is_none();
        if wants_swo || self.swo_clock_hz.is_some_and(|hz| status.swo_clock_hz != Some(hz)) {
            session.settings.policy.check_target_write("setting SWO up")?;
            let hz = self.swo_clock_hz.map_or_else(|| core_clock_hz(session), Ok)?;
            session.with_console(|reader, link| reader.start_swo(link, SwoOptions::at_clock(hz)))?;
            notes.push(format!("SWO is on from now, for a core clock of {hz} Hz; reset to see the boot output"));
        }
        let wants_uart = matches!(self.filter, Filter::Uart) && status.uart.is_none() && uart.is_some();
        if wants_uart || self.port.is_some() || self.baud.is_some() && (uart.is_some() || !session.is_simulated()) {
            let baud = self.baud.or(uart.as_ref().map(|uart| uart.baud)).unwrap_or(session.settings.baud);
            let port = self.port.or(uart.map(|uart| uart.port)).ok_or_else(|| {
                Error::new(ErrorCode::ConsoleUnavailable, "this probe has no serial port").hint("Name one with `port`.")
            })?;
            match session.with_console(|reader, _| reader.open_uart(UartOptions { port, baud })) {
                Err(cause) if wants_uart => notes.push(format!("{cause}. {}", cause.hint)),
                opened => opened?,
            }
        }
        session.with_console(|reader, link| {
            self.rtt_address.into_iter().for_each(|address| reader.choose_rtt_block(address.0));
            reader.drain(link)
        })?;
        Ok(notes)
    }
}

fn core_clock_hz(session: &mut Session) -> Result<u32> {
    let (chip, programs) = (session.chip.clone(), session.programs.clone());
    let request = peripheral_check::Request { peripheral: Some("RCC".into()), ..Default::default() };
    let clocks = peripheral_check::check(&chip, &programs, session, &request).ok().map(|report| report.clocks);
    clocks.and_then(|clocks| clocks.hclk_hz).ok_or_else(|| {
        Error::invalid_argument("SWO needs the core's clock frequency, which RCC does not show")
            .hint("Pass swo_clock_hz.")
    })
}

fn explain_silence(handle: &SessionHandle, filter: Filter, job: &Job) -> Vec<String> {
    let has_board = handle.board().is_some();
    let explain = move |session: &mut Session| {
        let is_halted = session.is_halted();
        session.with_console(|reader, link| {
            let mut reasons = Vec::new();
            if matches!(filter, Filter::All | Filter::Rtt | Filter::Defmt | Filter::Only(Source::Rtt(_))) {
                reasons = reader.explain_rtt_silence(link, is_halted);
            }
            let status = reader.status();
            reasons.extend(status.rtt.missing_channel(filter));
            if matches!(filter, Filter::All | Filter::Uart) && !has_board {
                reasons.push(match status.uart.zip(reader.uart_options()) {
                    Some((name, options)) => format!("{name} is open at {} baud", options.baud),
                    None => "no serial port is open; name one with `port`".into(),
                });
            }
            reasons.extend(status.waiting_for_input.then(|| "the firmware is waiting for semihosting input".into()));
            Ok(reasons)
        })
    };
    handle.run(job, explain).unwrap_or_default()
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
