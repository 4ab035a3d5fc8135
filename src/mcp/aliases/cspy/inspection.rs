//! Stacks, values, memory and the firmware's output.

use serde_json::{Value, json};

use super::{acknowledged, bare, check_core};
use crate::chip::cortex_m::scs::{DWT_CTRL, DWT_CYCCNT};
use crate::limits;
use crate::mcp::aliases::row::{
    adapt, forward, items, no_more, only, require_text, row, take_flag, take_number, take_text, with,
};
use crate::mcp::aliases::{Action, Alias};
use crate::mcp::{Arguments, Call};
use base::{Address, Error, ErrorCode, Result};

pub fn aliases() -> Vec<Alias> {
    let in_frame = |name, run| adapt(name, "stack_trace", run);
    vec![
        adapt("debugger_eval_expression", "evaluate_expression", evaluate),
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
            let most = take_number(&mut arguments, "max_lines", 100)?;
            no_more(arguments, &[])?;
            let text = everything(call, "log", 0)?.0;
            let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("--- ")).collect();
            Ok(bare(&lines[lines.len().saturating_sub(most as usize)..]))
        }),
        in_frame("contextmanager_get_stack", |call, mut arguments| {
            let (low, high) = (take_number(&mut arguments, "low", 0)?, take_number(&mut arguments, "high", 20)?);
            frame_number(&mut arguments)?;
            no_more(arguments, &[])?;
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
        adapt("symbols_lookup", "code_lookup", look_up),
        adapt("sourcelookup_get_source_ranges", "code_lookup", |call, mut arguments| {
            check_zone(&mut arguments)?;
            forward(call, "code_lookup", arguments, json!({}), &[("address", "query")])
        }),
        adapt("disassembly_disassemble_range", "code_lookup", disassemble),
        Alias {
            name: "memory_read",
            action: Action::Overload { applies: |_, arguments| arguments.contains_key("zone_id"), run: read_memory },
        },
        adapt("memory_write_hex", "memory_write", write_memory),
        adapt("libsupport_get_output", "console_read", output),
        adapt("libsupport_clear_output", "console_read", |call, arguments| {
            no_more(arguments, &[])?;
            output(call, Arguments::from_iter([("clear".into(), true.into())])).map(|_| json!({"ok": true}))
        }),
        row!("libsupport_push_input", "console_write", {"source": "semihosting"}, "append_newline" => "newline"; acknowledged),
    ]
}

fn evaluate(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let frame = frame_number(&mut arguments)?;
    let format = take_number(&mut arguments, "format", 0)?;
    // Despite its name, `dereference` only asks for a prefix such as 0x, which is always there.
    let defaults = json!({"frame": (frame > 0).then_some(frame)});
    let result = forward(call, "evaluate_expression", arguments, defaults, &[("dereference", "")])?;
    let display = match (format, result["value"].as_u64()) {
        (0 | 7, _) => return Ok(result),
        (6, _) if result["display"].as_str().is_some_and(|display| display.contains('"')) => return Ok(result),
        (1, Some(number)) => format!("{number:#b}"),
        (2, Some(number)) => format!("0{number:o}"),
        (3, _) if result["value"].is_number() => result["value"].to_string(),
        (4, Some(number)) => format!("{number:#x}"),
        (5, Some(number @ ..256)) => format!("'{}'", (number as u8).escape_ascii()),
        _ => {
            return Err(Error::new(ErrorCode::Unsupported, format!("this value cannot be shown in format {format}"))
                .hint("Use format 0, or cast it to an unsigned type."));
        }
    };
    Ok(with(result, json!({"display": display})))
}

fn look_up(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let (name, is_prefix) = (require_text(&mut arguments, "name")?, take_flag(&mut arguments, "prefix", false)?);
    if frame_number(&mut arguments)? != 0 {
        return Err(Error::new(ErrorCode::Unsupported, "symbols are not looked up in a frame")
            .hint("Use symbols_list_visible or debugger_eval_expression."));
    }
    let query = if is_prefix { format!("{name}*") } else { name.clone() };
    let mut found = forward(call, "code_lookup", arguments, json!({"query": query}), &[])?;
    // Where nothing fits, code_lookup offers names that only contain the query.
    let fits = |own: &str| {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        own.match_indices(&name).any(|(start, _)| {
            !own[..start].ends_with(is_word) && (is_prefix || !own[start + name.len()..].starts_with(is_word))
        })
    };
    if let Some(matches) = found["matches"].as_array_mut() {
        matches.retain(|found| found["name"].as_str().is_none_or(fits));
    }
    Ok(found)
}

/// The instructions that start from `from_address` through `to_address`, as far as they fit in a result.
fn disassemble(call: &Call, mut arguments: Arguments) -> Result<Value> {
    for zone in ["from_zone_id", "to_zone_id"] {
        only(&mut arguments, zone, &["0"], "A Cortex-M has one zone, 0.")?;
    }
    let Address(first) = require_text(&mut arguments, "from_address")?.parse()?;
    let Address(last) = require_text(&mut arguments, "to_address")?.parse()?;
    no_more(arguments, &["context_json"])?;
    let (mut next, mut lines, mut size) = (first & !1, Vec::new(), 0);
    // code_lookup lists one function at a time, from a little before the address.
    while next <= last && size < limits::MAX_LISTING_BYTES {
        let listed = call.invoke("code_lookup", json!({"query": Address(next), "disassemble": true}))?;
        let (from, mut source) = (next, None);
        next = next.saturating_add(2);
        for line in items(&listed["disassembly"]).iter().filter_map(Value::as_str) {
            match line.split(' ').next().unwrap_or_default().parse() {
                Err(_) => source = Some(line),
                Ok(Address(address)) if address < from => source = None,
                Ok(Address(address)) if address > last || size >= limits::MAX_LISTING_BYTES => {
                    next = address;
                    break;
                }
                Ok(Address(address)) => {
                    size += line.len() + source.map_or(0, str::len);
                    lines.extend(source.take().into_iter().chain([line]).map(String::from));
                    next = address.saturating_add(2);
                }
            }
        }
        if items(&listed["disassembly"]).is_empty() {
            return Err(Error::invalid_argument(format!("there is no code at {}", Address(from))));
        }
    }
    Ok(json!({"disassembly": lines, "next_query": (next <= last).then_some(Address(next))}))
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
    no_more(arguments, &[])?;
    let trace = call.invoke("stack_trace", json!({"start": number, "locals": true}))?;
    items(&trace["frames"])
        .first()
        .cloned()
        .ok_or_else(|| Error::invalid_argument(format!("there is no frame {number}")))
}

fn stack_depth(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let (most, mut depth, mut start) = (u64::from(take_number(&mut arguments, "max_depth", 256)?), 0, Some(0));
    frame_number(&mut arguments)?;
    no_more(arguments, &[])?;
    while let Some(first) = start.filter(|_| depth < most) {
        let trace = call.invoke("stack_trace", json!({"start": first}))?;
        depth +=
            items(&trace["frames"]).iter().map(|frame| 1 + frame["repeated_frames"].as_u64().unwrap_or(0)).sum::<u64>();
        start = trace["next_start"].as_u64();
    }
    Ok(bare(depth.min(most)))
}

fn cycle_counter(call: &Call, mut arguments: Arguments) -> Result<Value> {
    check_core(&mut arguments)?;
    no_more(arguments, &[])?;
    let read = |expression: &str| {
        Ok::<_, Error>(call.invoke("evaluate_expression", json!({"expression": expression}))?["value"].take())
    };
    if read(&format!("*(unsigned long *){DWT_CTRL:#x} & 1"))? != 1 {
        return Err(Error::new(ErrorCode::Unsupported, "the cycle counter is off, or this core has none")
            .hint("debug_trace starts it."));
    }
    read(&format!("*(unsigned long *){DWT_CYCCNT:#x}")).map(bare)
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
    let read = forward(call, "memory_read", arguments, json!({"length": length}), &[])?;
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
    let (clear, most) = (take_flag(&mut arguments, "clear", false)?, take_number(&mut arguments, "max_chars", 4000)?);
    no_more(arguments, &[])?;
    let session = call.session(&None)?;
    let cleared = call.toolbox.remembered.rows.lock().cleared_output.clone().filter(|(id, _)| id == session.id());
    let (text, page) = everything(call, "semihosting", cleared.map_or(0, |(_, cursor)| cursor))?;
    if clear {
        call.toolbox.remembered.rows.lock().cleared_output =
            page["cursor"].as_u64().map(|cursor| (session.id().into(), cursor));
    }
    let text: String = text.split_inclusive('\n').filter(|line| !line.starts_with("--- ")).collect();
    let end = &text[text.floor_char_boundary(text.len().saturating_sub(most as usize))..];
    Ok(json!({"text": end, "text_len": end.len(), "exit_code": session.status().stop.and_then(|stop| stop.exit_code)}))
}
