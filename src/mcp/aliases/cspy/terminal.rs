//! The firmware's terminal, which is semihosting, and the debug log.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{Bare, Okay, bare};
use super::{main_session, of_session};
use crate::console::{Cursor, Source};
use crate::limits;
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::console;
use base::{Result, text};

/// The most that a result shows, which as text and as hex still fits.
const OUTPUT_BYTES: usize = 12 * limits::KIB;

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, ReadOnly};
    vec![
        Tool::new("libsupport_get_output", ReadOnly, "What the firmware has printed through semihosting.", output),
        Tool::new("libsupport_clear_output", ReadOnly, "Forget that output.", |call, _: NoArgs| {
            output(call, OutputArgs { clear: true, max_chars: 0 }).map(|_| Okay { ok: true })
        }),
        Tool::new("libsupport_push_input", Changes, "Queue text for the firmware's standard input.", push),
        Tool::new("libsupport_wait_for_input_request", ReadOnly, "Wait until the firmware waits for input.", wait),
        Tool::new("libsupport_request_input", Changes, "Take queued input back, as text.", |call, args: Length| {
            let taken = console::take_input(&main_session(call)?, args.length, &call.job)?.0;
            bare(String::from_utf8_lossy(&taken).into_owned())
        }),
        Tool::new("libsupport_request_input_binary", Changes, "Take queued input back.", |call, Length { length }| {
            let taken = console::take_input(&main_session(call)?, length.min(OUTPUT_BYTES), &call.job)?.0;
            Ok(Taken { requested: length, returned: taken.len(), data_hex: hex::encode(taken) })
        }),
        Tool::new("debugger_get_log", ReadOnly, "The latest lines from log breakpoints.", log),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct OutputArgs {
    clear: bool,
    max_chars: usize,
}

impl Default for OutputArgs {
    fn default() -> Self {
        Self { clear: false, max_chars: 4000 }
    }
}

#[derive(Serialize, JsonSchema)]
struct Output {
    text: String,
    /// Of all the output, not only `text`.
    text_len: usize,
    bytes_hex: String,
    bytes_len: usize,
    exit_code: Option<i32>,
    /// A failed assertion's message is in `text`.
    asserts: Vec<String>,
    waiting_for_input: bool,
}

fn output(call: &Call, args: OutputArgs) -> Result<Output> {
    let handle = main_session(call)?;
    console::catch_up(&handle, &call.job)?;
    let (from, to) = (of_session(call, &handle).cleared, handle.console().end());
    let printed = console::printed(handle.console(), from..to, Source::Semihosting, OUTPUT_BYTES)?;
    if args.clear {
        of_session(call, &handle).cleared = to;
    }
    let shown: String = printed.end.chars().skip(printed.end.chars().count().saturating_sub(args.max_chars)).collect();
    Ok(Output {
        bytes_hex: hex::encode(&shown),
        text: text::for_terminal(&shown),
        text_len: printed.characters,
        bytes_len: printed.bytes,
        exit_code: handle.report_status().stop.and_then(|stop| stop.exit_code),
        asserts: Vec::new(),
        waiting_for_input: console::status(&handle, &call.job)?.is_some_and(|status| status.waiting_for_input),
    })
}

#[derive(Deserialize, JsonSchema)]
struct PushArgs {
    text: String,
    #[serde(default)]
    append_newline: bool,
}

#[derive(Serialize, JsonSchema)]
struct Pushed {
    /// False if the queue had no room for it all.
    ok: bool,
    /// What the firmware has yet to read.
    queued_bytes: usize,
    added_bytes: usize,
}

fn push(call: &Call, args: PushArgs) -> Result<Pushed> {
    let (handle, text) = (main_session(call)?, args.text + if args.append_newline { "\n" } else { "" });
    let sent = handle.send_input(Some(Source::Semihosting), text.as_bytes(), Duration::ZERO, &call.job)?;
    let (_, queued_bytes) = console::take_input(&handle, 0, &call.job)?;
    Ok(Pushed { ok: sent.bytes == text.len(), queued_bytes, added_bytes: sent.bytes })
}

#[derive(Deserialize, JsonSchema)]
struct WaitArgs {
    #[schemars(extend("default" = 5000))]
    timeout_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Waiting {
    waiting_for_input: bool,
}

fn wait(call: &Call, args: WaitArgs) -> Result<Waiting> {
    let span = limits::wait_from_ms(args.timeout_ms.unwrap_or(5000))?;
    Ok(Waiting { waiting_for_input: console::wait_for_input_request(&main_session(call)?, span, &call.job)? })
}

#[derive(Deserialize, JsonSchema)]
struct Length {
    length: usize,
}

#[derive(Serialize, JsonSchema)]
struct Taken {
    requested: usize,
    returned: usize,
    data_hex: String,
}

#[derive(Deserialize, JsonSchema)]
struct LogArgs {
    #[schemars(extend("default" = 100))]
    max_lines: Option<usize>,
}

fn log(call: &Call, args: LogArgs) -> Result<Bare<Vec<String>>> {
    let mut lines = Vec::new();
    for core in super::cores(&main_session(call)?) {
        let all = Cursor::START..core.console().end();
        let printed = console::printed(core.console(), all, Source::LogPoint, OUTPUT_BYTES)?;
        let is_cut = printed.bytes > printed.end.len();
        lines.extend(printed.end.lines().skip(is_cut.into()).map(text::for_terminal));
    }
    bare(lines.split_off(lines.len().saturating_sub(args.max_lines.unwrap_or(100))))
}
