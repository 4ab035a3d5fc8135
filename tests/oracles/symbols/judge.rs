//! Whether our value is GDB's. `gdb_values.py` says in what forms GDB's come.

use serde_json::Value;

use super::compare::items;

/// Of a value with parts, the last that any part has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Same,
    OnlyOurs,
    OnlyGdbs,
    Different,
}

/// With `is_cut`, ours may lack the ends of lists, strings and structures.
pub fn judge(ours: &Value, gdb: &Value, is_cut: bool) -> Verdict {
    let same_if = |is_same| if is_same { Verdict::Same } else { Verdict::Different };
    let worst = |verdicts: &mut dyn Iterator<Item = Verdict>| verdicts.max().unwrap_or(Verdict::Same);
    match (ours, gdb) {
        (Value::Null, Value::Null) => Verdict::Same,
        (_, Value::Object(form)) if form.contains_key("$skipped") => Verdict::Same,
        (Value::String(ours), _) if is_cut && ours == "..." => Verdict::Same,
        (_, Value::Null) if is_missing(ours) => Verdict::Same,
        (_, Value::Null) => Verdict::OnlyOurs,
        (_, Value::Object(form)) if form.contains_key("$unplaced") => judge(ours, &form["$unplaced"], is_cut),
        (Value::Null, Value::Array(parts)) => worst(&mut parts.iter().map(|part| judge(ours, part, is_cut))),
        (Value::Null, Value::Object(parts)) => worst(&mut parts.values().map(|part| judge(ours, part, is_cut))),
        (Value::Null, _) => Verdict::OnlyGdbs,
        (_, Value::Object(form)) if form.contains_key("$any") => {
            items(&form["$any"]).iter().map(|form| judge(ours, form, is_cut)).min().unwrap_or(Verdict::Different)
        }
        (Value::String(ours), Value::Object(form)) if form.contains_key("$starts") => {
            let start = form["$starts"].as_str().unwrap();
            same_if(ours.starts_with(start) || is_cut && start.starts_with(ours))
        }
        (_, Value::Object(form)) if form.contains_key("$float") => {
            same_if(ours.as_f64().map(|value| value as f32) == form["$float"].as_f64().map(|value| value as f32))
        }
        (Value::Array(ours), Value::Array(gdb)) if ours.len() == gdb.len() || is_cut && ours.len() < gdb.len() => {
            worst(&mut ours.iter().zip(gdb).map(|(ours, gdb)| judge(ours, gdb, is_cut)))
        }
        // A base's member that is hidden appears under a qualified name.
        (Value::Object(ours), Value::Object(gdb))
            if ours.contains_key("...") || ours.keys().filter(|name| !name.contains("::")).count() == gdb.len() =>
        {
            let absent = same_if(is_cut && ours.contains_key("..."));
            worst(&mut gdb.iter().map(|(name, gdb)| ours.get(name).map_or(absent, |ours| judge(ours, gdb, is_cut))))
        }
        (Value::String(ours), Value::String(gdb)) if is_cut => same_if(gdb.starts_with(ours)),
        // JSON's parser may miss the nearest double by one step.
        (Value::Number(ours), Value::Number(gdb)) if gdb.is_f64() => same_if(
            ours.as_f64().zip(gdb.as_f64()).is_some_and(|(a, b)| a == b || a.to_bits().abs_diff(b.to_bits()) <= 1),
        ),
        _ => same_if(ours == gdb),
    }
}

/// Whether no part of it is known.
pub fn is_missing(value: &Value) -> bool {
    match value {
        Value::Array(parts) => parts.iter().all(is_missing),
        Value::Object(parts) => parts.values().all(is_missing),
        _ => value.is_null(),
    }
}

/// Whether a value that both give says anything: one that is zero, empty or missing throughout would agree by chance.
pub fn is_telling(ours: &Value, gdb: &Value) -> bool {
    match (ours, gdb) {
        (_, Value::Object(form)) if form.contains_key("$skipped") => false,
        (Value::Null, _) | (_, Value::Null) => false,
        (_, Value::Object(form)) if form.contains_key("$unplaced") => is_telling(ours, &form["$unplaced"]),
        (_, Value::Object(form)) if form.contains_key("$starts") => form["$starts"] != "",
        (Value::Array(ours), Value::Array(gdb)) => ours.iter().zip(gdb).any(|(ours, gdb)| is_telling(ours, gdb)),
        (Value::Object(ours), Value::Object(gdb)) => {
            ours.iter().any(|(name, ours)| gdb.get(name).is_some_and(|gdb| is_telling(ours, gdb)))
        }
        (Value::String(text), _) => !["", "...", "0x00000000"].contains(&text.as_str()),
        (Value::Bool(is_set), _) => *is_set,
        _ => ours.as_f64().is_some_and(|number| number != 0.0),
    }
}
