//! Schemas that every client accepts: no references, no unions, one type for each property, and no numeric formats.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::Tool;

/// Output schemas describe this many levels, since clients may show them to the model too.
const OUTPUT_DEPTH: usize = 2;

pub fn input(tool: &Tool) -> Map<String, Value> {
    let mut generator =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = simplify_input((tool.input)(&mut generator).as_value());
    schema.remove("description");
    schema.entry("properties").or_insert(json!({}));
    schema
}

/// No property is required, since any call may answer with a job instead.
pub fn output(tool: &Tool) -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().for_serialize().with(|settings| settings.inline_subschemas = true);
    let mut properties = output_properties((tool.output)(&mut settings.into_generator()).as_value(), OUTPUT_DEPTH);
    for (name, kind) in [
        ("simulated", "boolean"),
        ("simulated_ms", "number"),
        ("warning", "string"),
        ("job_id", "string"),
        ("job_status", "string"),
    ] {
        properties.entry(name).or_insert(json!({"type": kind}));
    }
    Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())])
}

/// The alternatives of a union other than null, or else the schema itself.
fn alternatives(schema: &Value) -> Vec<&Value> {
    match schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array) {
        Some(options) => options.iter().flat_map(alternatives).filter(|option| option["type"] != "null").collect(),
        None => vec![schema],
    }
}

/// The one type that every alternative has, null aside.
fn only_type(schema: &Value) -> Option<&Value> {
    let types = alternatives(schema).into_iter().flat_map(|option| match &option["type"] {
        Value::Array(types) => types.iter().collect(),
        single => vec![single],
    });
    let mut types = types.filter(|kind| *kind != "null");
    types.next().filter(|first| first.is_string() && types.all(|other| other == *first))
}

/// The values that are allowed, if every alternative lists them.
fn choices(schema: &Value) -> Option<Vec<Value>> {
    let listed =
        |option: &Value| option.get("const").map(|only| vec![only.clone()]).or(option["enum"].as_array().cloned());
    let choices: Vec<Vec<Value>> = alternatives(schema).into_iter().map(listed).collect::<Option<_>>()?;
    Some(choices.into_iter().flatten().filter(|choice| !choice.is_null()).collect())
}

fn simplify_input(schema: &Value) -> Map<String, Value> {
    let inner = alternatives(schema).first().copied().unwrap_or(schema);
    let mut simple = Map::new();
    let mut keep = |name: &str, value: Option<Value>| simple.extend(value.map(|value| (name.to_owned(), value)));
    keep("type", only_type(schema).cloned());
    keep(
        "description",
        schema["description"].as_str().map(|text| text.replace('\n', " ").trim_end_matches('.').into()),
    );
    keep("enum", choices(schema).map(Value::from));
    let says_something =
        |default: &&Value| ![Value::Null, json!(false), json!([]), json!({}), json!("")].contains(default);
    keep("default", schema.get("default").filter(says_something).cloned());
    for name in ["items", "additionalProperties"] {
        keep(name, inner.get(name).filter(|schema| schema.is_object()).map(|schema| simplify_input(schema).into()));
    }
    let simplify_each = |properties: &Map<String, Value>| {
        properties.iter().map(|(name, schema)| (name.clone(), Value::from(simplify_input(schema)))).collect()
    };
    keep("properties", inner["properties"].as_object().map(simplify_each));
    keep("required", inner.get("required").cloned());
    simple
}

fn output_properties(schema: &Value, depth: usize) -> Map<String, Value> {
    let mut properties = Map::new();
    for option in [schema].into_iter().chain(alternatives(schema)) {
        for (name, property) in option["properties"].as_object().into_iter().flatten() {
            let is_required =
                option["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name));
            properties.insert(name.clone(), simplify_output(property, is_required, depth - 1));
        }
    }
    properties
}

fn simplify_output(schema: &Value, is_always_present: bool, depth: usize) -> Value {
    let has_null = |value: &Value| {
        value.as_array().is_some_and(|items| items.iter().any(|item| item == "null" || item["type"] == "null"))
    };
    let may_be_null = is_always_present && ["type", "anyOf", "oneOf"].iter().any(|keyword| has_null(&schema[keyword]));
    let Some(kind) = only_type(schema).filter(|_| !may_be_null) else { return json!({}) };
    let mut simple = json!({"type": kind});
    if let Some(choices) = choices(schema).filter(|_| depth > 0) {
        simple["enum"] = choices.into();
    }
    if kind == "array" && depth > 0 {
        simple["items"] = simplify_output(&alternatives(schema)[0]["items"], true, depth);
    }
    if kind == "object" && depth > 0 {
        simple["properties"] = output_properties(schema, depth).into();
    }
    simple
}
