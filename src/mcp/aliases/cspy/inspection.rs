//! Stacks, values, memory and the firmware's output.

use serde_json::{Value, json};

use super::{acknowledged, bare};
use crate::limits;
use crate::mcp::aliases::row::{adapt, forward, items, require_text, row, take_number, take_text, with};
use crate::mcp::aliases::{Action, Alias};
use crate::mcp::{Arguments, Call};
use base::{Error, Result};

const DWT_CYCCNT: &str = "*(unsigned long *)0xE0001004";

pub fn aliases() -> Vec<Alias> {
    let in_frame = |name, run| adapt(name, "stack_trace", run);
    vec![
        adapt("debugger_eval_expression", "evaluate_expression", |call, mut arguments| {
            let frame = frame_number(&mut arguments)?;
            let defaults = json!({"frame": (frame > 0).then_some(frame)});
            let format = take_number(&mut arguments, "format", 0)?;
            let result = forward(call, "evaluate_expression", arguments, defaults, &[("dereference", "")])?;
            let display = match (format, result["value"].as_u64()) {
                (1, Some(number)) => format!("{number:#b}"),
                (2, Some(number)) => format!("0{number:o}"),
                (4, Some(number)) => format!("{number:#x}"),
                _ => return Ok(result),
            };
            Ok(with(result, json!({"display": display})))
        }),
        adapt("debugger_register_snapshot", "register_read", |call, mut arguments| {
            let peripheral = take_text(&mut arguments, "group").filter(|group| !group.contains("CPU"));
            let most = take_number(&mut arguments, "limit", 64)? as usize;
            let read =
                forward(call, "register_read", arguments, json!({"registers": Vec::from_iter(peripheral)}), &[])?;
            let first = json!({"registers": items(&read["registers"]).iter().take(most).collect::<Vec<_>>()});
            Ok(with(read, first))
        }),
        row!("debugger_get_thread_list", "task_list", {}; |list: Value| bare(items(&list["tasks"]))),
        adapt("debugger_get_cycle_counter", "evaluate_expression", cycle_counter),
        adapt("debugger_get_log", "console_read", |call, mut arguments| {
            let (text, most) = (everything(call, "log", 0)?.0, take_number(&mut arguments, "max_lines", 100)?);
            let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("--- ")).collect();
            Ok(bare(&lines[lines.len().saturating_sub(most as usize)..]))
        }),
        in_frame("contextmanager_get_stack", |call, mut arguments| {
            let (low, high) = (take_number(&mut arguments, "low", 0)?, take_number(&mut arguments, "high", 20)?);
            let trace = call.invoke("stack_trace", json!({"start": low}))?;
            Ok(bare(items(&trace["frames"]).iter().take(high.saturating_sub(low) as usize + 1).collect::<Vec<_>>()))
        }),
        in_frame("contextmanager_get_stack_depth", stack_depth),
        in_frame("contextmanager_get_context_info", frame),
        in_frame("contextmanager_get_locals", |call, arguments| Ok(bare(items(&frame(call, arguments)?["locals"])))),
        in_frame("contextmanager_get_parameters", |call, arguments| {
            Ok(bare(items(&frame(call, arguments)?["arguments"])))
        }),
        in_frame("symbols_list_visible", |call, arguments| {
            frame(call, arguments).map(|frame| bare([items(&frame["arguments"]), items(&frame["locals"])].concat()))
        }),
        row!("symbols_lookup", "code_lookup", {}, "name" => "query", "prefix" => "", "context_json" => ""),
        row!("sourcelookup_get_source_ranges", "code_lookup", {}, "address" => "query", "zone_id" => ""),
        row!("disassembly_disassemble_range", "code_lookup", {"disassemble": true}, "from_address" => "query",
            "from_zone_id" => "", "to_zone_id" => "", "to_address" => "", "context_json" => ""),
        Alias {
            name: "memory_read",
            action: Action::Overload { applies: |_, arguments| arguments.contains_key("zone_id"), run: read_memory },
        },
        adapt("memory_write_hex", "memory_write", write_memory),
        adapt("libsupport_get_output", "console_read", output),
        adapt("libsupport_clear_output", "console_read", |call, _| {
            output(call, Arguments::from_iter([("clear".into(), true.into())])).map(|_| json!({"ok": true}))
        }),
        row!("libsupport_push_input", "console_write", {"source": "semihosting"}, "append_newline" => "newline"; acknowledged),
    ]
}

/// The frame that `context_json` names: the innermost, or `{"type": "Stack", "level": n}`.
fn frame_number(arguments: &mut Arguments) -> Result<u64> {
    let Some(text) = take_text(arguments, "context_json") else { return Ok(0) };
    let context: Value =
        serde_json::from_str(&text).map_err(|cause| Error::invalid_argument(format!("`context_json`: {cause}")))?;
    if context["type"] == "Task" || context["task"].as_u64().is_some_and(|task| task > 0) {
        return Err(Error::invalid_argument("tasks have names here, not numbers")
            .hint("Use stack_trace or evaluate_expression with `task`."));
    }
    Ok(context["level"].as_u64().unwrap_or(0))
}

fn frame(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let number = frame_number(&mut arguments)?;
    let trace = call.invoke("stack_trace", json!({"start": number, "locals": true}))?;
    items(&trace["frames"])
        .first()
        .cloned()
        .ok_or_else(|| Error::invalid_argument(format!("there is no frame {number}")))
}

fn stack_depth(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let (most, mut depth, mut start) = (u64::from(take_number(&mut arguments, "max_depth", 256)?), 0, Some(0));
    while let Some(first) = start.filter(|_| depth < most) {
        let trace = call.invoke("stack_trace", json!({"start": first}))?;
        depth +=
            items(&trace["frames"]).iter().map(|frame| 1 + frame["repeated_frames"].as_u64().unwrap_or(0)).sum::<u64>();
        start = trace["next_start"].as_u64();
    }
    Ok(bare(depth.min(most)))
}

fn cycle_counter(call: &Call, _: Arguments) -> Result<Value> {
    let read = |expression: &str| {
        Ok::<_, Error>(call.invoke("evaluate_expression", json!({"expression": expression}))?["value"].take())
    };
    if read("*(unsigned long *)0xE0001000 & 1")? != 1 {
        return Err(Error::new(base::ErrorCode::Unsupported, "the cycle counter is off, or this core has none")
            .hint("debug_trace starts it."));
    }
    read(DWT_CYCCNT).map(bare)
}

fn check_zone(arguments: &mut Arguments) -> Result<()> {
    if take_number(arguments, "zone_id", 0)? != 0 || take_number(arguments, "bitsize", 8)? != 8 {
        return Err(Error::invalid_argument("a Cortex-M has one zone, 0, of 8-bit bytes"));
    }
    Ok(())
}

fn write_memory(call: &Call, mut arguments: Arguments) -> Result<Value> {
    check_zone(&mut arguments)?;
    let digits = require_text(&mut arguments, "data_hex")?;
    let given = digits.trim_start_matches("0x").bytes().filter(u8::is_ascii_hexdigit).count() as u64 / 2;
    let (count, size) = (take_number(&mut arguments, "count", 0)?, take_number(&mut arguments, "wordsize", 1)?);
    if count != 0 && u64::from(count) * u64::from(size) != given {
        return Err(Error::invalid_argument(format!("`data_hex` has {given} bytes, not {count} words of {size}")));
    }
    let written = forward(call, "memory_write", arguments, json!({"bytes_hex": digits}), &[])?;
    let more = json!({"ok": written["verified"], "written_bytes": written["bytes_written"]});
    Ok(with(written, more))
}

fn read_memory(call: &Call, mut arguments: Arguments) -> Result<Value> {
    check_zone(&mut arguments)?;
    let length =
        u64::from(take_number(&mut arguments, "count", 16)?) * u64::from(take_number(&mut arguments, "wordsize", 1)?);
    let read =
        call.invoke("memory_read", json!({"address": require_text(&mut arguments, "address")?, "length": length}))?;
    Ok(json!({"zone_id": 0, "address": read["address"], "hex": read["bytes_hex"], "byte_len": length}))
}

/// The end of what `source` has printed since `cursor`, and the last page of it.
fn everything(call: &Call, source: &str, mut cursor: u64) -> Result<(String, Value)> {
    let mut text = String::new();
    loop {
        let page = call.invoke("console_read", json!({"source": source, "cursor": cursor, "timeout_ms": 0}))?;
        text += page["text"].as_str().unwrap_or_default();
        text.drain(..text.floor_char_boundary(text.len().saturating_sub(8 * limits::KIB)));
        match page["cursor"].as_u64().filter(|next| page["truncated"] == true && *next > cursor) {
            Some(next) => cursor = next,
            None => return Ok((text, page)),
        }
        call.job.check()?;
    }
}

fn output(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let session = call.session(&None)?;
    let cleared = call.toolbox.remembered.lock().cleared_output.clone().filter(|(id, _)| id == session.id());
    let (text, page) = everything(call, "semihosting", cleared.map_or(0, |(_, cursor)| cursor))?;
    if arguments.get("clear") == Some(&json!(true)) {
        call.toolbox.remembered.lock().cleared_output =
            page["cursor"].as_u64().map(|cursor| (session.id().into(), cursor));
    }
    let text: String = text.split_inclusive('\n').filter(|line| !line.starts_with("--- ")).collect();
    let end = &text[text
        .floor_char_boundary(text.len().saturating_sub(take_number(&mut arguments, "max_chars", 4000)? as usize))..];
    Ok(json!({"text": end, "text_len": end.len(), "exit_code": session.status().stop.and_then(|stop| stop.exit_code)}))
}
