//! Opening a session's consoles, waiting for their text, and explaining their silence.

use crate::session::cores;
use std::ops::Range;
use std::time::{Duration, Instant};

use regex::Regex;

use crate::analysis::peripheral_check;
use crate::console::{
    Console, ConsoleStatus, Cursor, Filter, Match, RttState, Source, SwoOptions, UartOptions, Waited,
};
use crate::serial::SerialChoice;
use crate::session::Others;
use crate::session::{Session, SessionHandle};
use base::{Address, Error, ErrorCode, Job, Result};

/// Long enough for the session to try a few times to open it again.
const WAIT_FOR_LOST_PROBE: Duration = Duration::from_secs(2);

/// Starts collecting output. With no ELF file, a session leaves the consoles alone until then.
pub fn listen(handle: &SessionHandle, job: &Job) -> Result<()> {
    handle.run(job, |session| session.with_console(|_, _| Ok(())))
}

/// Resets the chip and runs it, for a caller that will read all that it prints.
pub fn reset_and_listen(handle: &SessionHandle, job: &Job) -> Result<()> {
    handle.run(job, |session| {
        cores::restarting(session, true, Others::Run, |session| {
            session.reset(true).map(|()| session.catch_first_rtt_writes())
        })
    })
}

/// Sets what the firmware gets when it asks for its command line through semihosting.
pub fn set_command_line(handle: &SessionHandle, line: String, job: &Job) -> Result<()> {
    handle.run_as_is(job, |session| {
        session.with_console(|reader, _| {
            reader.set_command_line(line);
            Ok(())
        })
    })
}

pub fn status(handle: &SessionHandle, job: &Job) -> Result<Option<ConsoleStatus>> {
    handle.inspect(job, |session| session.describe().console)
}

/// Takes the latest output, and fails with the reason if `filter` chooses a UART that does not exist.
#[cfg(any(feature = "hil", feature = "internals"))]
pub fn check_source(handle: &SessionHandle, filter: Filter, job: &Job) -> Result<ConsoleStatus> {
    handle.run(job, move |session| {
        session.with_console(|reader, link| {
            if matches!(filter, Filter::Uart | Filter::Only(Source::Uart(_))) {
                reader.write(link, filter.input()?, &[])?;
            }
            reader.drain(link).map(|()| reader.status())
        })
    })
}

/// Waits for a match of `pattern`, or for any text, until the core stops, the probe is gone or the chip has run for
/// `span`.
pub fn wait(
    handle: &SessionHandle,
    (console, from): (&Console, Cursor),
    filter: Filter,
    pattern: Option<&Regex>,
    span: Duration,
    job: &Job,
) -> Result<Option<Match>> {
    let deadline = handle.clock().deadline(span);
    let mut probe_last_seen = Instant::now();
    let mut is_cut_off = || {
        // A chip that does not answer may only be asleep, and a serial port of its own needs no probe.
        if handle.status().lost.is_none_or(|lost| lost.code == ErrorCode::TargetUnreachable) {
            probe_last_seen = Instant::now();
        }
        let takes_uart = matches!(filter, Filter::All | Filter::Uart | Filter::Only(Source::Uart(_)));
        let hears_uart = || takes_uart && status(handle, job).is_ok_and(|it| it.is_some_and(|it| it.uart.is_some()));
        probe_last_seen.elapsed() > WAIT_FOR_LOST_PROBE && !hears_uart()
    };
    let has_ended = || (deadline.has_passed() || handle.status().is_over() || is_cut_off()).then_some(());
    match handle.awaiting(|| console.wait_driving(from, filter, pattern, &deadline, job, has_ended))? {
        Waited::Matched(found) => Ok(Some(found)),
        _ => deadline.check_covered().map(|()| None),
    }
}

/// Takes the latest output. What was collected stays readable when the link is down.
pub fn catch_up(handle: &SessionHandle, job: &Job) -> Result<()> {
    Setup { filter: Filter::All, port: None, baud: None, swo_clock_hz: None, rtt_address: None }
        .apply(handle, job)
        .map(drop)
}

/// What one source has printed, with no marks between.
#[derive(Default)]
pub struct Printed {
    pub end: String,
    /// Of all of it that the console still has.
    pub bytes: usize,
    pub characters: usize,
}

pub fn printed(console: &Console, mut range: Range<Cursor>, source: Source, most_bytes: usize) -> Result<Printed> {
    let mut printed = Printed::default();
    loop {
        let records = console.records(range.start, range.end)?;
        let Some(last) = records.last().filter(|last| last.end() > range.start) else { return Ok(printed) };
        range.start = last.end();
        for record in records.iter().filter(|record| record.source == source) {
            printed.end += &record.text;
            printed.bytes += record.text.len();
            printed.characters += record.text.chars().count();
        }
        printed.end.drain(..printed.end.ceil_char_boundary(printed.end.len().saturating_sub(most_bytes)));
    }
}

/// Waits until the firmware is in a semihosting read with nothing to read. False if it stops, or runs for `span`.
pub fn wait_for_input_request(handle: &SessionHandle, span: Duration, job: &Job) -> Result<bool> {
    const INTERVAL: Duration = Duration::from_millis(2);
    let deadline = handle.clock().deadline(span);
    while !handle.run(job, |session| session.with_console(|reader, _| Ok(reader.is_starved_of_input())))? {
        if deadline.has_passed() || handle.status().is_over() {
            return deadline.check_covered().map(|()| false);
        }
        handle.awaiting(|| deadline.pause(INTERVAL, job))?;
    }
    Ok(true)
}

/// Takes back up to `most` bytes of semihosting input that the firmware has not read, and says how many are left.
pub fn take_input(handle: &SessionHandle, most: usize, job: &Job) -> Result<(Vec<u8>, usize)> {
    handle.run(job, move |session| session.with_console(|reader, _| Ok(reader.take_input(most))))
}

/// The sources that a read asks to be opened.
pub struct Setup {
    pub filter: Filter,
    pub port: Option<SerialChoice>,
    pub baud: Option<u32>,
    pub swo_clock_hz: Option<u32>,
    pub rtt_address: Option<Address>,
}

impl Setup {
    /// Opens them and takes the target's latest output. What was collected stays readable when the link is down.
    pub fn apply(self, handle: &SessionHandle, job: &Job) -> Result<Vec<String>> {
        let is_plain = self.port.is_none() && self.baud.is_none() && self.swo_clock_hz.is_none();
        let is_down = || is_plain && handle.status().lost.is_some();
        if is_down() {
            return Ok(Vec::new());
        }
        let hears_itm = handle.simulator().is_some();
        handle
            .run(job, move |session| self.open(session, hears_itm))
            .or_else(|cause| if is_down() { Ok(Vec::new()) } else { Err(cause) })
    }

    fn open(self, session: &mut Session, hears_itm: bool) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let (status, uart) = session.with_console(|reader, _| Ok((reader.status(), reader.uart_options().cloned())))?;
        let wants_swo = self.filter.is_swo() && !hears_itm && status.swo_clock_hz.is_none();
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

/// Why the sources that `filter` chooses may have nothing to show.
pub fn explain_silence(handle: &SessionHandle, filter: Filter, job: &Job) -> Vec<String> {
    let has_board = handle.simulator().is_some();
    let explain = move |session: &mut Session| {
        let is_halted = session.is_halted();
        session.with_console(|reader, link| {
            let status = reader.status();
            // Most firmware has no RTT, which is worth saying only to someone who asked for it.
            let concerns_rtt = filter.is_rtt() || filter == Filter::All && status.rtt.state != RttState::Absent;
            let mut reasons = if concerns_rtt { reader.explain_rtt_silence(link, is_halted) } else { Vec::new() };
            reasons.extend(status.rtt.missing_channel(filter));
            if matches!(filter, Filter::All | Filter::Uart) && !has_board {
                reasons.push(match status.uart.zip(reader.uart_options()) {
                    Some((name, options)) => format!("{name} is open at {} baud", options.baud),
                    None => "no serial port is open; name one with `port` or --uart".into(),
                });
            }
            reasons.extend(status.waiting_for_input.then(|| "the firmware is waiting for semihosting input".into()));
            Ok(reasons)
        })
    };
    if handle.status().lost.is_some() { Vec::new() } else { handle.run(job, explain).unwrap_or_default() }
}
