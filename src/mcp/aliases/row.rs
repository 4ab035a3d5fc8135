//! Short ways to write a row of the alias table.

use std::time::Duration;

use serde_json::{Value, json};

pub use super::shape::{ALWAYS_VERIFIES, within};
use super::{Action, Alias};
use crate::mcp::{Arguments, Call};
use base::{Error, Result};

/// Calls `tool` with the caller's arguments. `defaults` fills in what was left out. A name in `renames` becomes the
/// one beside it. It is dropped if that is empty, which is only for an argument that cannot change the outcome.
pub fn forward(
    call: &Call,
    tool: &str,
    arguments: Arguments,
    defaults: Value,
    renames: &[(&str, &str)],
) -> Result<Value> {
    call.invoke(tool, translate(arguments, defaults, renames).into())
}

/// The arguments that [`forward`] passes on.
pub fn translate(mut arguments: Arguments, defaults: Value, renames: &[(&str, &str)]) -> Arguments {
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
    arguments
}

/// A row of the table that only calls [`forward`]. After `;` may come a function that reshapes the result.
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

pub fn take_number(arguments: &mut Arguments, name: &str, default: u32) -> Result<u32> {
    let Some(text) = take_text(arguments, name) else { return Ok(default) };
    let number = base::parse_number(&text).and_then(|number| number.try_into().ok());
    number.ok_or_else(|| Error::invalid_argument(format!("`{name}` must be a whole number that is not negative")))
}

pub fn take_flag(arguments: &mut Arguments, name: &str, default: bool) -> Result<bool> {
    let Some(text) = take_text(arguments, name) else { return Ok(default) };
    text.to_lowercase().parse().map_err(|_| Error::invalid_argument(format!("`{name}` must be true or false")))
}

/// Takes out an argument that can be obeyed only with one of the values `supported`, and refuses any other.
pub fn only(arguments: &mut Arguments, name: &str, supported: &[&str], advice: &str) -> Result<()> {
    match take_text(arguments, name) {
        Some(value) if !supported.iter().any(|known| known.eq_ignore_ascii_case(&value)) => {
            Err(super::shape::unsupported(format!("{name}: {value}"), advice))
        }
        _ => Ok(()),
    }
}

/// Refuses what is left of the arguments, for an adapter that does not pass them on. `unused` cannot change the outcome.
pub fn no_more(arguments: Arguments, unused: &[&str]) -> Result<()> {
    match translate(arguments, Value::Null, &[]).keys().find(|name| !unused.contains(&name.as_str())) {
        Some(name) => Err(Error::invalid_argument(format!("unknown argument `{name}`"))),
        None => Ok(()),
    }
}

pub fn take_seconds(arguments: &mut Arguments, name: &str) -> Result<Option<Duration>> {
    let seconds = take_text(arguments, name).map(|text| crate::settings::seconds(&text));
    seconds.transpose().map_err(|error| error.context(format!("`{name}`")))
}
