//! Breakpoints, at C-SPY's spellings of a place.

use serde_json::{Value, json};

use super::bare;
use crate::mcp::aliases::Alias;
use crate::mcp::aliases::row::{adapt, forward, items, no_more, only, require_text, row, take_number, take_text, with};
use crate::mcp::{Arguments, Call};
use base::{Error, ErrorCode, Result};

const EXECUTE: u32 = 1;
const READ_OR_WRITE: u32 = 4;
const CODE_CATEGORIES: &[&str] = &["STD_CODE", "STD_CODE2", "EMUL_CODE"];
const DATA_CATEGORIES: &[&str] = &["STD_DATA", "STD_DATA2", "EMUL_DATA"];

pub fn aliases() -> Vec<Alias> {
    let setting = |name, run| adapt(name, "breakpoint_set", run);
    vec![
        setting("breakpoints_set_on_source", |call, mut arguments| {
            let place = format!("{}:{}", require_text(&mut arguments, "file")?, require_text(&mut arguments, "line")?);
            arguments.insert("location".into(), place.into());
            set(call, arguments, "location", EXECUTE)
        }),
        setting("breakpoints_set_code", |call, arguments| set(call, arguments, "location", EXECUTE)),
        setting("breakpoints_set_data", |call, arguments| set(call, arguments, "location", READ_OR_WRITE)),
        setting("breakpoints_set_log", |call, arguments| set(call, arguments, "location", EXECUTE)),
        setting("breakpoints_set_on_ule", |call, arguments| set(call, arguments, "ule", EXECUTE)),
        setting("breakpoints_set_on_ule_with_category", |call, arguments| set(call, arguments, "ule", EXECUTE)),
        row!("breakpoints_remove", "breakpoint_clear", {}, "id" => "breakpoint_number"; |_| bare(true)),
        row!("breakpoints_enable", "breakpoint_set", {"enabled": true}, "id" => "breakpoint_number", "enable" => "enabled"; |_| bare(true)),
        adapt("breakpoints_get_all", "breakpoint_list", |call, arguments| all(call, arguments).map(bare)),
        adapt("breakpoints_get", "breakpoint_list", |call, mut arguments| {
            let id = take_number(&mut arguments, "id", 0)?;
            let found = all(call, arguments)?.into_iter().find(|breakpoint| breakpoint["id"] == id);
            found.ok_or_else(|| Error::new(ErrorCode::BreakpointNotFound, format!("there is no breakpoint {id}")))
        }),
        adapt("breakpoints_recently_hit", "debug_session_status, breakpoint_list", |call, arguments| {
            let hit = call.invoke("debug_session_status", json!({}))?["breakpoint_number"].take();
            Ok(bare(all(call, arguments)?.into_iter().filter(|breakpoint| breakpoint["id"] == hit).collect::<Vec<_>>()))
        }),
    ]
}

fn with_id(breakpoint: Value) -> Value {
    let id = json!({"id": breakpoint["breakpoint_number"]});
    with(breakpoint, id)
}

fn all(call: &Call, arguments: Arguments) -> Result<Vec<Value>> {
    no_more(arguments, &[])?;
    Ok(items(&call.invoke("breakpoint_list", json!({}))?["breakpoints"]).iter().cloned().map(with_id).collect())
}

/// The place is the argument called `name`: `main`, `func+4`, `0x100`, `Memory:0x42` or `{file}.line.column`, with any `@size`.
fn set(call: &Call, mut arguments: Arguments, name: &str, default_access: u32) -> Result<Value> {
    let written = require_text(&mut arguments, name)?;
    let (place, size) = match written.rsplit_once('@').filter(|(_, size)| base::parse_number(size).is_some()) {
        Some((place, size)) => (place, Some(size.to_owned())),
        None => (written.as_str(), take_text(&mut arguments, "size").filter(|size| size != "0")),
    };
    let place = place.strip_prefix("Memory:").unwrap_or(place);
    let watch = match take_number(&mut arguments, "access_type", default_access)? {
        EXECUTE => None,
        2 => Some("read"),
        3 => Some("write"),
        READ_OR_WRITE => Some("access"),
        other => return Err(Error::invalid_argument(format!("there is no access type {other}")).hint("Use 1 to 4.")),
    };
    if watch.is_none() && size.is_some() {
        return Err(
            Error::new(ErrorCode::Unsupported, "a code breakpoint cannot cover a range").hint("Leave the size out.")
        );
    }
    let location = match (place.strip_prefix('{').and_then(|rest| rest.rsplit_once("}.")), size) {
        (Some((file, position)), _) => {
            let (line, column) = position.split_once('.').unwrap_or((position, ""));
            arguments.insert("column".into(), column.into());
            format!("{file}:{line}")
        }
        (None, Some(size)) => {
            let address = if place.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "&" };
            format!("*(unsigned char *){address}({place})@{size}")
        }
        (None, None) if watch.is_none() && place.contains('+') && !place.contains(':') => format!("*{place}"),
        (None, None) => place.into(),
    };
    only(&mut arguments, "column", &["0", "1"], "A breakpoint is at the start of its line. Use column 1.")?;
    only(&mut arguments, "mode", &["auto", "hardware"], "Flash gets a comparator, and RAM a BKPT. Leave it out.")?;
    let categories = if watch.is_some() { DATA_CATEGORIES } else { CODE_CATEGORIES };
    only(&mut arguments, "category_id", categories, "Use breakpoints_set_code, _set_data or _set_log.")?;
    let renames = [("message", "log")];
    forward(call, "breakpoint_set", arguments, json!({"location": location, "watch": watch}), &renames).map(with_id)
}
