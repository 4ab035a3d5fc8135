//! The tools of stm32-stlink-mcp that have another name here, and those of its companion strtt-mcp.

use serde_json::{Value, json};

use super::Alias;
use super::row::{ALWAYS_VERIFIES, adapt, forward, items, no_more, only, row, take_flag, take_number, take_text, with};
use crate::chip::cortex_m::scs;
use crate::limits;
use crate::mcp::{Arguments, Call};
use crate::ops::console;
use crate::session::ConnectRequest;
use base::{Error, ErrorCode, Result};

const ALWAYS_RESETS: &str = "Flashing always ends with a system reset. Leave it out; `run: false` stays halted there.";

pub fn aliases() -> Vec<Alias> {
    vec![
        adapt("flash_standalone", "flash_program", flash_standalone),
        adapt("flash_load_in_session", "flash_program, debug_run", flash_in_session),
        adapt("read_fault_registers", "memory_read, fault_diagnose", fault_registers),
    ]
}

pub fn rtt_aliases() -> Vec<Alias> {
    vec![
        adapt("strtt_start", "debug_connect", start_rtt),
        adapt("strtt_stop", "debug_disconnect", |call, arguments| {
            no_more(arguments, &[])?;
            // A session that was open before RTT started stays open.
            let own = call
                .toolbox
                .remembered
                .rows
                .lock()
                .rtt_session
                .take()
                .filter(|id| call.session(&Some(id.clone())).is_ok());
            let ended = own.map(|id| call.invoke("debug_disconnect", json!({"session_id": id}))).transpose()?;
            Ok(with(ended.unwrap_or(json!({})), json!({"running": false})))
        }),
        adapt("strtt_status", "debug_session_status", rtt_status),
        adapt("strtt_read", "console_read", |call, mut arguments| {
            let most = take_number(&mut arguments, "maxBytes", u32::MAX)?.min(limits::MAX_RESULT_BYTES as u32 / 4);
            let page = forward(
                call,
                "console_read",
                arguments,
                json!({"source": "rtt:0", "cursor": 0, "timeout_ms": 0, "max_bytes": most}),
                &[],
            )?;
            Ok(with(json!({"truncated": false}), page))
        }),
        row!("strtt_write", "console_write", {"source": "rtt:0", "newline": true}),
    ]
}

fn flash_standalone(call: &Call, mut arguments: Arguments) -> Result<Value> {
    only(&mut arguments, "verify", &["true"], ALWAYS_VERIFIES)?;
    only(&mut arguments, "reset", &["hard", "soft"], ALWAYS_RESETS)?;
    call.toolbox.check("flash_program", &arguments)?;
    let probe = ["serial", "probe"].iter().find_map(|name| arguments.get(*name)?.as_str()).map(Into::into);
    if let Some(holder) = call.debugger().session_for(&ConnectRequest { probe, ..ConnectRequest::default() })? {
        return Err(Error::new(ErrorCode::DeviceBusy, format!("the probe is held by session {}", holder.id()))
            .hint("Use flash_program, which flashes through the open session."));
    }
    call.invoke("flash_program", arguments.into())
}

fn flash_in_session(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let to_main = take_flag(&mut arguments, "runToMain", false)? | take_flag(&mut arguments, "run_to_main", false)?;
    only(&mut arguments, "resetAfter", &["true"], ALWAYS_RESETS)?;
    only(&mut arguments, "reset_after", &["true"], ALWAYS_RESETS)?;
    let session_id = take_text(&mut arguments, "sessionId").or(take_text(&mut arguments, "session_id"));
    let defaults = json!({"session_id": call.session(&session_id)?.id(), "run": false});
    let flashed = forward(call, "flash_program", arguments, defaults, &[])?;
    if !to_main || flashed["ok"] != true {
        return Ok(flashed);
    }
    Ok(with(flashed, call.invoke("debug_run", json!({"session_id": session_id, "to": "main"}))?))
}

fn fault_registers(call: &Call, arguments: Arguments) -> Result<Value> {
    let mut result = call.invoke("fault_diagnose", arguments.clone().into())?;
    for (name, address) in [("cpuid", scs::CPUID), ("icsr", scs::ICSR), ("shcsr", scs::SHCSR)] {
        let read = forward(call, "memory_read", arguments.clone(), json!({"address": address, "length": 4}), &[])?;
        let word = read["bytes_hex"].as_str().and_then(|bytes| u32::from_str_radix(bytes, 16).ok());
        result["registers"][name] = json!(word.map(|word| base::Address(word.swap_bytes())));
    }
    Ok(result)
}

fn start_rtt(call: &Call, mut arguments: Arguments) -> Result<Value> {
    const ON_CHIP: u32 = 0x4000_0000;
    // All of the chip's own RAM is searched for the control block, which covers any range within it.
    if take_number(&mut arguments, "ramstart", 0)? >= ON_CHIP {
        return Err(Error::new(ErrorCode::Unsupported, "external RAM is not searched for the RTT control block")
            .hint("Use debug_connect with elf_path, which gives its address."));
    }
    let (probe, port) = (take_text(&mut arguments, "serial"), take_number(&mut arguments, "ap", 0)?);
    // `tcp` and `port` let strtt share the probe with a debugger. Here both use one session.
    no_more(arguments, &["ramsize", "tcp", "port", "verbosity"])?;
    let request = ConnectRequest { probe: probe.clone(), ..ConnectRequest::default() };
    let session = match call.debugger().session_for(&request)? {
        Some(session) if port != 0 => {
            return Err(Error::new(ErrorCode::DeviceBusy, format!("session {} has chosen the core", session.id()))
                .hint("Leave `ap` out, or end that session."));
        }
        Some(session) => session,
        None => {
            let connect = json!({"probe": probe, "ap_id": port, "halt_on_connect": false});
            let id = call.invoke("debug_connect", connect)?["session_id"].as_str().map(String::from);
            call.toolbox.remembered.rows.lock().rtt_session.clone_from(&id);
            call.session(&id)?
        }
    };
    console::listen(&session, &call.job)?;
    rtt_status(call, Arguments::new())
}

fn rtt_status(call: &Call, arguments: Arguments) -> Result<Value> {
    let status = call.invoke("debug_session_status", arguments.into())?;
    let running = !items(&status["sessions"]).is_empty() && status["link_lost"].is_null();
    Ok(with(status, json!({"running": running})))
}
