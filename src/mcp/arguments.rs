//! Fits arguments, as clients really send them, to a tool's schema.

use serde_json::{Map, Value};

use super::Arguments;
use base::{Error, Result, parse_number};

pub fn fit(mut arguments: Arguments, schema: &Map<String, Value>) -> Result<Value> {
    if schema["properties"].get("request").is_none() {
        match arguments.remove("request").map(unquoted) {
            Some(Value::Object(wrapped)) => arguments.extend(wrapped),
            None | Some(Value::Null) => {}
            Some(other) => drop(arguments.insert("request".into(), other)),
        }
    } else if !arguments.contains_key("request") && schema["properties"]["request"].get("properties").is_some() {
        arguments = Arguments::from_iter([("request".into(), arguments.into())]);
    }
    fit_value(arguments.into(), &schema.clone().into())
}

fn fit_value(value: Value, schema: &Value) -> Result<Value> {
    Ok(match (schema["type"].as_str(), value) {
        (Some("object"), value) => match unquoted(value) {
            Value::Object(fields) => fit_fields(fields, schema)?.into(),
            other => other,
        },
        (Some("array"), value) => {
            let items = match unquoted(value) {
                Value::Array(items) => items,
                single => vec![single],
            };
            items.into_iter().map(|item| fit_value(item, &schema["items"])).collect::<Result<_>>()?
        }
        (Some("string"), Value::Number(number)) => number.to_string().into(),
        (Some("string"), Value::Bool(flag)) => flag.to_string().into(),
        (Some("string"), Value::String(text)) => {
            let mut choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            choices
                .find(|choice| choice.eq_ignore_ascii_case(text.trim()))
                .map_or(text.as_str(), |choice| choice)
                .into()
        }
        (Some("integer" | "number"), Value::String(text)) => match parse_number(&text) {
            Some(number) => number.into(),
            None => serde_json::from_str::<serde_json::Number>(&text).map_or(text.into(), Value::Number),
        },
        (Some("integer"), Value::Number(number)) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(whole) if whole.fract() == 0.0 && whole.abs() < 1e15 => (whole as i64).into(),
            _ => number.into(),
        },
        // A number keeps its spelling, and flattened arguments can read only the shortest, so not 1.50 or 1e3.
        (Some("number"), Value::Number(number)) if number.is_f64() => number.as_f64().into(),
        (Some("boolean"), Value::String(text)) => text.to_lowercase().parse().map_or(text.into(), Value::Bool),
        (_, value) => value,
    })
}

fn fit_fields(fields: Arguments, schema: &Value) -> Result<Arguments> {
    let Some(known) = schema["properties"].as_object() else {
        return fields
            .into_iter()
            .map(|(key, value)| Ok((key, fit_value(value, &schema["additionalProperties"])?)))
            .collect();
    };
    let mut fitted = Arguments::new();
    for (given, value) in fields {
        let in_other_case = || known.keys().find(|known| snake_case(known) == snake_case(&given)).cloned();
        let name = if known.contains_key(&given) { given.clone() } else { in_other_case().unwrap_or(given.clone()) };
        let Some(property) = known.get(&name) else {
            let all = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let hint = if all.is_empty() { "It takes none.".into() } else { format!("The arguments are {all}.") };
            return Err(Error::invalid_argument(format!("unknown argument `{given}`"))
                .hint(hint)
                .suggest(&snake_case(&given), known.keys()));
        };
        if !value.is_null() && fitted.insert(name.clone(), fit_value(value, property)?).is_some() {
            return Err(Error::invalid_argument(format!("`{name}` is given twice")));
        }
    }
    Ok(fitted)
}

/// Some clients send an object or a list as its JSON text.
fn unquoted(value: Value) -> Value {
    match &value {
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => serde_json::from_str(text).unwrap_or(value),
        _ => value,
    }
}

fn snake_case(name: &str) -> String {
    let (mut snake, mut after_lower) = (String::new(), false);
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && after_lower {
            snake.push('_');
        }
        after_lower = letter.is_ascii_lowercase() || letter.is_ascii_digit();
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
