//! The tools of keil-mcp-server. Results gain its `success`, and failures to run are coded errors as everywhere else.

use serde_json::{Value, json};

use super::Alias;
use super::row::{
    adapt, forward, instead, items, only, require_text, row, take_number, take_seconds, take_text, with, within,
};
use crate::mcp::{Arguments, Call};
use base::{Error, Result, variable};

pub fn aliases() -> Vec<Alias> {
    vec![
        row!("keil_doctor", "doctor", {}; doctor),
        row!("keil_version", "doctor", {}; |report: Value| json!({"name": env!("CARGO_PKG_NAME"), "version": report["version"], "success": true})),
        adapt("discover_keil_projects", "project_list", discover),
        row!("configure_keil_project", "project_inspect", {}, "target" => "configuration"; inspected),
        row!("build_project", "project_build", {"timeout_seconds": 120}, "target" => "configuration", "stream_progress" => ""; built),
        row!("build_progress_status", "job_status", {"wait_ms": 0}, "build_id" => "job_id"; build_job),
        row!("build_cancel", "job_cancel", {}, "build_id" => "job_id"; build_job),
        row!("parse_build_errors", "build_explain", {}; succeeded),
        row!("explain_build_error", "build_explain", {}, "message" => "", "file" => "", "line" => ""; explained),
        adapt("uv4_debug_session", "vendor_debug", |call, mut arguments| {
            only(&mut arguments, "reset", &["true"], "µVision always starts from a reset. debug_connect does not.")?;
            let renames = [("target", "configuration"), ("breakpoint", "location"), ("dump_vars", "expressions")];
            forward(call, "vendor_debug", arguments, json!({}), &renames).map(succeeded)
        }),
        instead("uv4_debug_dde", "vendor_debug returns its values and its log directly."),
        adapt("flash_firmware", "flash_program", flash),
        adapt("erase_flash", "flash_erase", |call, arguments| on_probe(call, "flash_erase", arguments, json!({}))),
        adapt("verify_flash", "flash_verify", |call, arguments| on_probe(call, "flash_verify", arguments, json!({}))),
        adapt("probe_connect", "debug_connect", connect),
        adapt("probe_disconnect", "debug_disconnect", |call, arguments| {
            in_session(call, "debug_disconnect", arguments, json!({}))
        }),
        adapt("probe_halt", "debug_halt", |call, arguments| in_session(call, "debug_halt", arguments, json!({}))),
        adapt("probe_resume", "debug_run", resume),
        adapt("continue_target", "debug_run", resume),
        adapt("probe_step", "debug_step", |call, arguments| {
            in_session(call, "debug_step", arguments, json!({"mode": "instruction"}))
        }),
        adapt("set_breakpoint", "breakpoint_set", set_breakpoint),
        adapt("probe_read_registers", "register_read", read_registers),
        adapt("probe_read_memory", "memory_read", read_memory),
        adapt("read_rtt_log", "console_read", read_log),
    ]
}

fn succeeded(result: Value) -> Value {
    let success = result["ok"] != false;
    with(result, json!({"success": success}))
}

fn doctor(report: Value) -> Value {
    let uv4 = items(&report["vendor_tools"])
        .iter()
        .find(|tool| tool["name"].as_str().is_some_and(|name| name.to_lowercase().contains("uv4")));
    let status = if items(&report["problems"]).is_empty() && uv4.is_some() { "OK" } else { "WARN" };
    let more = json!({"uv4_exists": uv4.is_some(), "uv4_path": uv4.map(|tool| &tool["path"]), "probe_count": items(&report["probes"]).len(), "status": status});
    succeeded(with(report, more))
}

fn discover(call: &Call, arguments: Arguments) -> Result<Value> {
    let listed = forward(call, "project_list", arguments, json!({"directory": variable(&["KEIL_PROJECT_DIR"])}), &[])?;
    let paths: Vec<_> = items(&listed["projects"])
        .iter()
        .filter(|project| project["kind"] == "keil")
        .map(|project| project["path"].clone())
        .collect();
    Ok(succeeded(with(listed, json!({"project_count": paths.len(), "projects": paths}))))
}

fn inspected(project: Value) -> Value {
    let configurations = items(&project["configurations"]);
    let shown = configurations
        .iter()
        .find(|listed| listed["name"] == project["configuration"])
        .map(|listed| &listed["source_file_count"]);
    let targets: Vec<_> = configurations.iter().map(|listed| &listed["name"]).collect();
    let more = json!({"targets": targets, "source_file_count": shown});
    succeeded(with(project, more))
}

fn built(build: Value) -> Value {
    let summary = json!({"success": build["ok"], "errors": build["error_count"], "warnings": build["warning_count"], "output_file": build["artifact"]});
    let status = if build["ok"] == true { "ok" } else { "error" };
    succeeded(with(build, json!({"status": status, "summary": summary})))
}

fn build_job(job: Value) -> Value {
    let status = if job["job_status"] == "cancelled" { json!("canceled") } else { job["job_status"].clone() };
    let more = json!({"build_id": job["job_id"], "status": status});
    succeeded(with(job, more))
}

fn explained(mut code: Value) -> Value {
    let more = json!({"common_causes": code["causes"].take(), "suggested_fixes": code["fixes"].take()});
    code.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    succeeded(with(code, more))
}

fn take_probe(arguments: &mut Arguments) -> Option<String> {
    take_text(arguments, "probe_id").filter(|id| id != "default")
}

/// Calls a tool that connects by itself.
fn on_probe(call: &Call, tool: &str, mut arguments: Arguments, defaults: Value) -> Result<Value> {
    let defaults = with(defaults, json!({"probe": take_probe(&mut arguments)}));
    let renames = [("chip", "device"), ("image", "file"), ("target", "configuration")];
    let limit = take_seconds(&mut arguments, "timeout_seconds")?;
    within(call, limit, || forward(call, tool, arguments, defaults, &renames)).map(succeeded)
}

/// Calls a tool on the session that has the probe `probe_id`.
fn in_session(call: &Call, tool: &str, mut arguments: Arguments, defaults: Value) -> Result<Value> {
    let request = crate::session::ConnectRequest { probe: take_probe(&mut arguments), ..Default::default() };
    let session = call.debugger().session_for(&request)?.ok_or_else(|| {
        Error::new(base::ErrorCode::NoSession, "that probe is not connected").hint("Call probe_connect first.")
    })?;
    forward(call, tool, arguments, with(defaults, json!({"session_id": session.id()})), &[]).map(succeeded)
}

fn flash(call: &Call, mut arguments: Arguments) -> Result<Value> {
    // Our own flashing stands in for both `auto` and `pyocd`.
    let backend = take_text(&mut arguments, "backend").filter(|backend| backend != "auto" && backend != "pyocd");
    let flashed = on_probe(call, "flash_program", arguments.clone(), json!({"backend": backend}))?;
    if flashed["ok"] == true {
        call.toolbox.remembered.rows.lock().flashed_project =
            take_text(&mut arguments, "project").map(|path| (path, take_text(&mut arguments, "target")));
    }
    Ok(flashed)
}

/// The old tool takes no image, so symbols come from the project that was flashed last.
fn connect(call: &Call, arguments: Arguments) -> Result<Value> {
    let (project, configuration) = call.toolbox.remembered.rows.lock().flashed_project.clone().unzip();
    on_probe(call, "debug_connect", arguments, json!({"project": project, "configuration": configuration.flatten()}))
}

fn resume(call: &Call, arguments: Arguments) -> Result<Value> {
    in_session(call, "debug_run", arguments, json!({"wait_for_stop_ms": 0}))
}

fn set_breakpoint(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let location = match take_number(&mut arguments, "address", 0)? {
        0 => require_text(&mut arguments, "symbol")?,
        address => format!("*{address:#x}"),
    };
    arguments.remove("symbol");
    let set = in_session(call, "breakpoint_set", arguments, json!({"location": location}))?;
    let more = json!({"address": set["locations"][0]["address"], "bp_handle": set["breakpoint_number"]});
    Ok(with(set, more))
}

fn read_registers(call: &Call, arguments: Arguments) -> Result<Value> {
    let names: Vec<String> =
        (0..13).map(|number| format!("r{number}")).chain(["sp", "lr", "pc", "xpsr"].map(Into::into)).collect();
    let read = in_session(call, "register_read", arguments, json!({"registers": names}))?;
    let by_name: Arguments =
        names.into_iter().zip(items(&read["registers"]).iter().map(|register| register["value"].clone())).collect();
    Ok(with(read, json!({"registers": by_name})))
}

fn read_memory(call: &Call, arguments: Arguments) -> Result<Value> {
    let mut read = in_session(call, "memory_read", arguments, json!({}))?;
    let digits = read.as_object_mut().and_then(|fields| take_text(fields, "bytes_hex")).unwrap_or_default();
    let pairs: Vec<_> = digits.as_bytes().chunks(2).map(String::from_utf8_lossy).collect();
    Ok(with(read, json!({"data_hex": pairs.join(" ")})))
}

fn read_log(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let timeout_ms = u64::from(take_number(&mut arguments, "timeout_seconds", 3)?) * 1000;
    let mut page = in_session(call, "console_read", arguments, json!({"source": "rtt", "timeout_ms": timeout_ms}))?;
    let text = page.as_object_mut().and_then(|fields| fields.remove("text"));
    Ok(with(page, json!({"rtt_log": text})))
}
