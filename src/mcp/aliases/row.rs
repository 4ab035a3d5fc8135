//! Short ways to write a row of the alias table.

use serde_json::{Value, json};

use super::{Action, Alias};
use crate::mcp::{Arguments, Call};
use base::{Error, Result};

/// Calls `tool` with the caller's arguments. `defaults` fills in what was left out. A name in `renames` becomes the
/// one beside it, or is dropped if that is empty.
pub fn forward(
    call: &Call,
    tool: &str,
    mut arguments: Arguments,
    defaults: Value,
    renames: &[(&str, &str)],
) -> Result<Value> {
    arguments.retain(|name, value| !value.is_null() && (*value != "" || name == "text"));
    for (old, new) in renames {
        if let Some(value) = arguments.remove(*old).filter(|_| !new.is_empty()) {
            let is_one_pin = *new == "pins" && !value.is_array();
            arguments.insert((*new).into(), if is_one_pin { json!([value]) } else { value });
        }
    }
    for (name, value) in defaults.as_object().into_iter().flatten() {
        arguments.entry(name).or_insert(value.clone());
    }
    call.invoke(tool, Value::Object(arguments))
}

/// A row that is [`forward`] and no more. After `;` may come a function that reshapes the result.
macro_rules! row {
    ($name:literal, $tool:literal, $defaults:tt $(, $old:literal => $new:literal)* $(; $shape:expr)?) => {
        $crate::mcp::aliases::row::adapt($name, $tool, |call, arguments| {
            $crate::mcp::aliases::row::forward(call, $tool, arguments, serde_json::json!($defaults), &[$(($old, $new)),*])
                $(.map($shape))?
        })
    };
}
pub(super) use row;

pub fn adapt(name: &'static str, tools: &'static str, run: fn(&Call, Arguments) -> Result<Value>) -> Alias {
    Alias { name, action: Action::Adapt { tools, run } }
}

pub fn same(name: &'static str, tool: &'static str) -> Alias {
    Alias { name, action: Action::Same { tool } }
}

pub fn instead(name: &'static str, advice: &'static str) -> Alias {
    Alias { name, action: Action::Instead(advice) }
}

/// Takes an argument out, as text. The old servers send an empty string for one that is left out.
pub fn take_text(arguments: &mut Arguments, name: &str) -> Option<String> {
    match arguments.remove(name)? {
        Value::String(text) => Some(text).filter(|text| !text.is_empty()),
        Value::Null => None,
        other => Some(other.to_string()),
    }
}

pub fn require_text(arguments: &mut Arguments, name: &str) -> Result<String> {
    take_text(arguments, name).ok_or_else(|| Error::invalid_argument(format!("missing argument `{name}`")))
}

pub fn take_number(arguments: &mut Arguments, name: &str, default: u32) -> Result<u32> {
    let Some(text) = take_text(arguments, name) else { return Ok(default) };
    let number = base::parse_number(&text).and_then(|number| number.try_into().ok());
    number.ok_or_else(|| Error::invalid_argument(format!("`{name}` must be a whole number that is not negative")))
}

/// `result` with the fields that the old server also gave.
pub fn with(mut result: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (result.as_object_mut(), more) {
        fields.extend(more);
    }
    result
}

/// The items of a list in a result, or none if it was left out.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
