//! The tools of strtt-mcp, the companion of stm32-stlink-mcp that reads RTT's channel 0.

use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Replaced;
use super::shape::{NoArgs, unsupported, yes};
use crate::console::{Cursor, Filter, Source};
use crate::limits;
use crate::mcp::tools::session::{self, ConnectArgs};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::console;
use crate::session::{ConnectRequest, Leave};
use crate::settings::Toolset;
use base::{Address, Error, ErrorCode, Means, Result, text};

const CHANNEL: Source = Source::Rtt(0);
/// Where the chip's own RAM has ended.
const PERIPHERALS: u32 = 0x4000_0000;
const WRITE_PATIENCE: Duration = Duration::from_secs(5);

pub const SERVER: Replaced = Replaced {
    toolset: Toolset::StrttMcp,
    instructions: "strtt_start reads RTT channel 0 without halting. Pass each strtt_read the last one's cursor.",
    tools,
    means: |means| (means == Means::Connect).then_some("strtt_start"),
    differences: &[
        "Run one server with both toolsets, as above. RTT then shares the debug session, whatever `tcp` and `port` \
         say.",
        "All of the chip's own RAM is searched for RTT, which covers any `ramstart` and `ramsize` inside it. A range \
         in external RAM is refused.",
        "There is no child process, so `pid`, `exitCode` and `exitSignal` are null, and `verbosity` has no effect.",
        "A cursor is no longer a count of bytes, so pass back only the values that you were given. Cursors start \
         again with each session.",
    ],
    ..Replaced::PLAIN
};

fn tools() -> Vec<(Toolset, Tool)> {
    let tools = [
        Tool::new("strtt_start", Effect::Changes, "Start reading RTT, without halting the core.", start),
        Tool::new("strtt_stop", Effect::Changes, "Stop reading RTT. A debug session stays open.", stop),
        Tool::new("strtt_status", Effect::ReadOnly, "Whether RTT is being read.", status),
        Tool::new("strtt_read", Effect::ReadOnly, "The text after a cursor. Reading does not consume it.", read),
        Tool::new("strtt_write", Effect::Changes, "Send text to the firmware.", write),
    ];
    tools.map(|tool| (Toolset::Debug, tool)).into()
}

#[derive(Default)]
pub struct State {
    started_at: Mutex<Option<jiff::Timestamp>>,
    /// The session that `strtt_start` opened.
    own_session: Mutex<Option<String>>,
}

/// Frees the probe for a debug session, through which RTT is then read.
pub(super) fn end_own_session(call: &Call) -> Result<()> {
    let own = call.toolbox.remembered.strtt.own_session.lock().take();
    let own = own.and_then(|id| call.debugger().session(Some(&id)).ok());
    own.map_or(Ok(()), |handle| call.debugger().disconnect(&handle, Leave::Running))
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the guide says why some of these cannot change the outcome")]
struct StartArgs {
    ramstart: Option<String>,
    ramsize: Option<String>,
    serial: Option<String>,
    /// The access port of another core
    ap: Option<u8>,
    tcp: Option<bool>,
    port: Option<u16>,
    #[serde(default)]
    verbosity: i8,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Status {
    running: bool,
    pid: Option<u32>,
    args: Vec<String>,
    started_at: Option<String>,
    exit_code: Option<i32>,
    exit_signal: Option<String>,
    /// Why the link is down, if it is.
    last_stderr: String,
}

fn start(call: &Call, args: StartArgs) -> Result<Status> {
    if let Some(Address(start @ PERIPHERALS..)) = args.ramstart.as_deref().map(str::parse).transpose()? {
        let advice = "External RAM is not searched. Open a session with the ELF file, which gives the address.";
        return Err(unsupported(format!("ramstart: {}", Address(start)), advice));
    }
    let state = &call.toolbox.remembered.strtt;
    let wanted = ConnectRequest { probe: args.serial.clone(), ..ConnectRequest::default() };
    let handle = match call.debugger().session_for(&wanted)? {
        Some(open) if args.ap.is_some_and(|port| port != 0) => {
            return Err(Error::new(ErrorCode::DeviceBusy, format!("session {} has chosen the core", open.id()))
                .hint("Leave `ap` out, or end that session."));
        }
        Some(open) => open,
        None => {
            let request =
                ConnectArgs { serial: args.serial, ap_id: args.ap, halt_on_connect: Some(false), ..Default::default() };
            let id = Some(session::connect(call, request)?.session_id);
            state.own_session.lock().clone_from(&id);
            call.session(&id)?
        }
    };
    console::listen(&handle, &call.job)?;
    state.started_at.lock().get_or_insert_with(jiff::Timestamp::now);
    status(call, NoArgs {})
}

fn stop(call: &Call, args: NoArgs) -> Result<Status> {
    call.toolbox.remembered.strtt.started_at.lock().take();
    end_own_session(call).and_then(|()| status(call, args))
}

fn status(call: &Call, _: NoArgs) -> Result<Status> {
    let (started_at, sessions) = (*call.toolbox.remembered.strtt.started_at.lock(), call.debugger().sessions());
    let lost = sessions.iter().find_map(|handle| handle.status().lost);
    Ok(Status {
        running: started_at.is_some() && !sessions.is_empty() && lost.is_none(),
        pid: None,
        args: Vec::new(),
        started_at: started_at.map(|time| time.to_string()),
        exit_code: None,
        exit_signal: None,
        last_stderr: lost.map(|cause| cause.message).unwrap_or_default(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct ReadArgs {
    cursor: u64,
    max_bytes: usize,
}

impl Default for ReadArgs {
    fn default() -> Self {
        Self { cursor: 0, max_bytes: 64 * limits::KIB }
    }
}

#[derive(Serialize, JsonSchema)]
struct Text {
    text: String,
    cursor: Cursor,
    /// There is more after `cursor`, or older text has been given up.
    truncated: bool,
}

fn read(call: &Call, args: ReadArgs) -> Result<Text> {
    let handle = call.session(&None)?;
    console::catch_up(&handle, &call.job)?;
    if Cursor(args.cursor) > handle.console().end() {
        return Err(Error::invalid_argument("that cursor is from another session").hint("Leave `cursor` out."));
    }
    let most = args.max_bytes.clamp(1, limits::MAX_CONSOLE_PAGE_BYTES);
    let page = handle.console().read(Cursor(args.cursor), Filter::Only(CHANNEL), most)?;
    let truncated = page.more || page.dropped_bytes > 0;
    Ok(Text { text: text::for_terminal(&page.text), cursor: page.cursor, truncated })
}

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    text: String,
    #[serde(default = "yes")]
    newline: bool,
}

#[derive(Serialize, JsonSchema)]
struct Written {
    /// False if the firmware did not take it all.
    ok: bool,
    written: usize,
}

fn write(call: &Call, args: WriteArgs) -> Result<Written> {
    let text = args.text + if args.newline { "\n" } else { "" };
    let sent = call.session(&None)?.send_input(Some(CHANNEL), text.as_bytes(), WRITE_PATIENCE, &call.job)?;
    Ok(Written { ok: sent.bytes == text.len(), written: sent.bytes })
}
