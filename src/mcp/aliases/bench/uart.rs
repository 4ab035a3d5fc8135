//! The board's UART.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, clipped, drive, own, real, seconds, tenths};
use crate::instruments::Bench;
use crate::instruments::pod::{Channel, Rail, Role, UartSettings};
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use base::{Error, ErrorCode, Means, Result, text};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("capture_uart", Changes, "Listen to the UART for a time, or until a pattern.", capture),
        Tool::new(
            "power_cycle_and_capture",
            Destructive,
            "Switch the board off and on, and return its boot log.",
            boot,
        ),
        Tool::new("uart_open", Changes, "Keep what the UART receives from now on. Open it before power_on.", open),
        Tool::new("uart_write", Changes, "Send text on the open UART.", write),
        Tool::new("uart_read", ReadOnly, "What the open UART has received since the last read.", read),
        Tool::new("uart_close", Changes, "Close the UART and free its pins.", close),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Port {
    /// The pin on the board's TX; default the wiring's
    rx: Option<String>,
    tx: Option<String>,
    baud: Option<u32>,
}

impl Port {
    /// Listens from now on.
    fn open(&self, call: &Call, bench: &Arc<Bench>) -> Result<UartSettings> {
        let settings = bench.try_driving(&call.job, |pod| {
            let wiring = pod.wiring()?;
            let (rx, tx) =
                (wiring.pin_or(self.rx.as_deref(), Role::UartRx)?, wiring.pin_or(self.tx.as_deref(), Role::UartTx)?);
            let baud = self.baud.unwrap_or(wiring.uart_baud);
            pod.open_uart(Some(&rx.to_string()), Some(&tx.to_string()), Some(baud)).map(|()| UartSettings {
                rx,
                tx,
                baud,
            })
        })?;
        bench.listen_afresh(&call.job).map(|()| settings)
    }

    /// Listens after `prepare`, and leaves the UART as it was found.
    fn listen(
        &self,
        call: &Call,
        until: Option<&str>,
        time: Duration,
        prepare: impl FnOnce(&Arc<Bench>) -> Result<()>,
    ) -> Result<Report<Captured>> {
        let (until, bench) = (pattern(until)?, bench(call)?);
        let before = bench.observe(&call.job)?.uart();
        self.open(call, &bench)?;
        let heard = prepare(&bench).and_then(|()| bench.read_uart(&call.job, until.as_ref(), time, || false));
        let pod = bench.observe(&call.job)?;
        match before {
            Some(settings) => pod.commands.open_uart(settings)?,
            None => pod.close_uart(),
        }
        let heard = heard?;
        let (text, is_cut) = clipped(&heard.text);
        let truncated = is_cut || heard.dropped_bytes.is_some();
        Ok(Report::new(
            &bench,
            Captured { text, matched: heard.matched == Some(true), bytes: heard.text.len(), truncated },
        ))
    }
}

fn pattern(source: Option<&str>) -> Result<Option<Regex>> {
    source.filter(|source| !source.is_empty()).map(text::pattern).transpose()
}

#[derive(Deserialize, JsonSchema)]
struct CaptureArgs {
    duration: f64,
    #[serde(flatten)]
    port: Port,
    until_regex: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Captured {
    text: String,
    matched: bool,
    bytes: usize,
    truncated: bool,
}

fn capture(call: &Call, args: CaptureArgs) -> Result<Report<Captured>> {
    args.port.listen(call, args.until_regex.as_deref(), seconds("duration", args.duration)?, |_| Ok(()))
}

#[derive(Deserialize, JsonSchema)]
struct BootArgs {
    #[serde(flatten)]
    port: Port,
    efuse: Option<Rail>,
    /// From the start of listening to power-on
    #[serde(default = "real::<1>")]
    delay: f64,
    /// Includes delay
    #[serde(default = "real::<4>")]
    duration: f64,
    until_regex: Option<String>,
    /// Time off before listening
    #[serde(default = "tenths::<3>")]
    off_settle: f64,
}

fn boot(call: &Call, args: BootArgs) -> Result<Report<Captured>> {
    let (delay, duration) = (seconds("delay", args.delay)?, seconds("duration", args.duration)?);
    let off_time = seconds("off_settle", args.off_settle)? + delay;
    if duration <= delay {
        return Err(Error::invalid_argument("`duration` must be longer than `delay`, or the board starts too late"));
    }
    call.settings.policy.check_halt("switching the board off")?;
    let cycle = |bench: &Arc<Bench>| bench.power_cycle(&call.job, args.efuse, off_time, true);
    args.port.listen(call, args.until_regex.as_deref(), duration - delay, cycle)
}

#[derive(Default, Serialize, JsonSchema)]
struct State {
    open: bool,
    rx: Option<Channel>,
    tx: Option<Channel>,
    baud: Option<u32>,
}

fn open(call: &Call, port: Port) -> Result<Report<State>> {
    let bench = bench(call)?;
    let UartSettings { rx, tx, baud } = port.open(call, &bench)?;
    Ok(Report::new(&bench, State { open: true, rx: Some(rx), tx: Some(tx), baud: Some(baud) }))
}

fn close(call: &Call, _: NoArgs) -> Result<Report<State>> {
    drive(call, |pod| {
        pod.close_uart();
        Ok(State::default())
    })
}

fn with_open_uart(call: &Call) -> Result<Arc<Bench>> {
    let bench = bench(call)?;
    let closed =
        || Error::new(ErrorCode::ConsoleUnavailable, "no UART session is open").hint_by(Means::OpenUart, "Open one.");
    bench.observe(&call.job)?.uart().ok_or_else(closed)?;
    Ok(bench)
}

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    text: String,
    #[serde(default)]
    line_ending: own::LineEnding,
}

#[derive(Serialize, JsonSchema)]
struct Written {
    written: usize,
}

fn write(call: &Call, args: WriteArgs) -> Result<Report<Written>> {
    let (line, bench) = (args.line_ending.after(args.text)?, with_open_uart(call)?);
    bench.write_uart(&call.job, line.as_bytes())?;
    Ok(Report::new(&bench, Written { written: line.len() }))
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    until_regex: Option<String>,
    #[serde(default = "real::<2>")]
    timeout: f64,
}

#[derive(Serialize, JsonSchema)]
struct Read {
    text: String,
    matched: Option<bool>,
    closed: bool,
    overflowed: bool,
    truncated: bool,
}

fn read(call: &Call, args: ReadArgs) -> Result<Report<Read>> {
    let (until, timeout) = (pattern(args.until_regex.as_deref())?, seconds("timeout", args.timeout)?);
    let (bench, anything) = (with_open_uart(call)?, text::pattern("(?s).")?);
    let first = bench.read_uart(&call.job, until.as_ref().or(Some(&anything)), timeout, || false)?;
    let rest = bench.read_uart(&call.job, None, Duration::ZERO, || false)?;
    let (text, truncated) = clipped(&(first.text + &rest.text));
    let (matched, overflowed) = (until.and(first.matched), first.dropped_bytes.or(rest.dropped_bytes).is_some());
    let closed = bench.observe(&call.job)?.uart().is_none();
    Ok(Report::new(&bench, Read { text, matched, closed, overflowed, truncated }))
}
