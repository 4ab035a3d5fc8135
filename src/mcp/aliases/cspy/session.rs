//! Sessions and run control.

use std::time::Duration;

use serde_json::{Value, json};

use super::{acknowledged, bare, check_core, envelope};
use crate::limits;
use crate::mcp::aliases::Alias;
use crate::mcp::aliases::row::{adapt, items, no_more, require_text, row, take_flag, take_number, translate, with};
use crate::mcp::{Arguments, Call};
use crate::project::launch::Launch;
use base::{ErrorCode, Result};

pub fn aliases() -> Vec<Alias> {
    vec![
        adapt("debugger_configure_and_start_session", "debug_connect, flash_program, debug_run", start),
        adapt("debugger_configure_session", "debug_connect, flash_program, debug_run", start),
        row!("debugger_stop_session", "debug_disconnect", {}; envelope),
        adapt("debugger_strict_cleanup", "debug_reset, debug_disconnect", clean_up),
        row!("debugger_session_status", "debug_session_status", {}; |status: Value| {
            let started = json!({"started": is_online(&status)});
            envelope(with(status, started))
        }),
        row!("debugger_is_online", "debug_session_status", {}; |status| bare(is_online(&status))),
        adapt("debugger_get_core_state", "debug_session_status", |call, mut arguments| {
            check_core(&mut arguments)?;
            call.invoke("debug_session_status", arguments.into()).map(|status| bare(core_state(&status)))
        }),
        row!("debugger_get_modules", "debug_session_status", {}; |status: Value| bare(Vec::from_iter(status.get("elf_path")))),
        row!("debugger_get_number_of_cores", "chip_info", {}; |chip: Value| bare(items(&chip["cores"]).len())),
        row!("debugger_get_version", "doctor", {}; |report: Value| bare(&report["version"])),
        row!("debugger_capabilities", "doctor", {}; envelope),
        adapt("debugger_error_taxonomy", "the error codes", |_, arguments| {
            no_more(arguments, &[])?;
            Ok(envelope(
                ErrorCode::ALL.iter().map(|code| json!({"code": code, "retryable": code.retryable()})).collect(),
            ))
        }),
        row!("debugger_go", "debug_run", {"wait_for_stop_ms": 0}; acknowledged),
        row!("debugger_stop", "debug_halt", {}; acknowledged),
        row!("debugger_reset", "debug_reset", {}; acknowledged),
        row!("debugger_step_over", "debug_step", {}; acknowledged),
        adapt("debugger_wait_for_core_state", "debug_session_status", |call, arguments| {
            wait_for_state(call, arguments, false)
        }),
        adapt("debugger_go_and_wait_for_core_state", "debug_run, debug_session_status", |call, arguments| {
            wait_for_state(call, arguments, true)
        }),
    ]
}

fn is_online(status: &Value) -> bool {
    status["state"].is_string()
}

/// C-SPY's numbers: 0 stopped, 1 running, 2 sleeping, 3 unknown.
fn core_state(status: &Value) -> u32 {
    match status["state"].as_str() {
        Some("halted" | "locked_up") => 0,
        Some("running") => 1,
        Some("sleeping") => 2,
        _ => 3,
    }
}

fn start(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let launch_json = require_text(&mut arguments, "launch_json")?;
    let stop_at = Launch::read(&launch_json, None, &call.settings.roots)?.stop_at;
    let halt = stop_at.is_some() && call.settings.policy.may_halt();
    launch(call, arguments, json!({"launch_json": launch_json, "halt_on_connect": halt}), stop_at).map(envelope)
}

/// Opens a new session. A launch, unlike an attach, then sees that flash holds the image, resets and runs to `stop_at`.
pub fn launch(call: &Call, mut arguments: Arguments, connect: Value, stop_at: Option<String>) -> Result<Value> {
    let confirm = take_flag(&mut arguments, "confirm", false)?;
    let connect = translate(arguments, connect, &[]);
    let board = crate::mcp::tools::session::board_to_flash(call, call.toolbox.check("debug_connect", &connect)?)?;
    if stop_at.is_some() {
        // Until the launch is sure to go ahead, the board and any open session are left as they are.
        call.settings.policy.check_halt("a launch, which resets the chip,")?;
        if call.invoke("flash_verify", board.clone())?["ok"] != true {
            let planned = call.invoke("flash_program", board)?;
            if !confirm {
                return Ok(with(planned, json!({"configured": false, "started": false})));
            }
        }
    }
    if !call.debugger().sessions().is_empty() {
        call.invoke("debug_disconnect", json!({}))?;
    }
    let connected = call.invoke("debug_connect", connect.into())?;
    let session = json!({"session_id": connected["session_id"], "device": connected["device"], "configured": true, "started": true});
    let Some(place) = stop_at else { return Ok(with(connected, session)) };
    if connected["image_matches"] != true {
        let flashed = call.invoke("flash_program", json!({"confirm": confirm, "run": false}))?;
        if flashed["ok"] != true {
            return Ok(with(with(session, flashed), json!({"started": false})));
        }
    }
    call.invoke("debug_reset", json!({}))?;
    let ran = call.invoke("debug_run", json!({"to": place}))?;
    let arrived = json!({"stopOnSymbol": place, "ranToSymbol": ran["reason"] == "breakpoint-hit"});
    Ok(with(with(session, ran), arrived))
}

fn clean_up(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let reset = take_flag(&mut arguments, "reset_target", false)?;
    no_more(arguments, &[])?;
    let tools = if reset { &["debug_reset", "debug_disconnect"][..] } else { &["debug_disconnect"] };
    let mut errors = Vec::new();
    for session in call.debugger().sessions() {
        errors.extend(tools.iter().filter_map(|tool| call.invoke(tool, json!({"session_id": session.id()})).err()));
    }
    Ok(envelope(json!({"ok": errors.is_empty(), "errors": errors})))
}

fn wait_for_state(call: &Call, mut arguments: Arguments, go_first: bool) -> Result<Value> {
    let desired = take_number(&mut arguments, "desired_state", 0)?;
    let timeout = limits::wait_from_ms(take_number(&mut arguments, "timeout_ms", 5000)?.into())?;
    check_core(&mut arguments)?;
    no_more(arguments, &["poll_interval_ms"])?;
    let session = call.session(&None)?;
    if go_first {
        call.invoke("debug_run", json!({"wait_for_stop_ms": 0}))?;
    }
    let deadline = session.clock().deadline(timeout);
    loop {
        let status = call.invoke("debug_session_status", json!({"session_id": session.id()}))?;
        let state = core_state(&status);
        let data = json!({"state": state, "reason": status["reason"], "location": status["location"]});
        if state == desired {
            return Ok(envelope(data));
        } else if deadline.has_passed() {
            let error = json!({"code": ErrorCode::Timeout, "message": format!("the core's state is still {state}"), "retryable": true});
            return Ok(json!({"ok": false, "data": data, "error": error}));
        }
        deadline.pause(Duration::from_millis(10), &call.job)?;
    }
}
