//! Every tool and alias, called wrongly: each call gets an answer or a coded error, and the server lives on.

use serde_json::{Map, Value, json};
use stm32_mcp::internals::mcp::aliases;

use super::F401;
use crate::support::{Client, image};

/// Values that no argument should choke on, whatever its type.
fn awkward() -> Vec<Value> {
    let text = ["", " ", "-1", "0xFFFFFFFF", "../..", "\0", "界(", "*"].map(Value::from);
    let others = [
        json!(-1),
        json!(0),
        json!(u32::MAX),
        json!(u64::MAX),
        json!(1e300),
        json!([[]]),
        json!({"a": {}}),
        json!("9".repeat(100_000)),
    ];
    text.into_iter().chain(others).collect()
}

/// A value of the right type, which makes no call wait.
fn plausible(schema: &Value) -> Value {
    match schema["type"].as_str().unwrap() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        "string" => json!("counter"),
        "boolean" => json!(false),
        "array" => json!([plausible(&schema["items"])]),
        "object" => Value::Object(minimal(schema)),
        _ => json!(1),
    }
}

fn is_wait(name: &str) -> bool {
    ["timeout", "wait", "duration"].iter().any(|word| name.contains(word))
}

fn minimal(schema: &Value) -> Map<String, Value> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name));
    let wanted = properties.filter(|(name, _)| is_required(name) || is_wait(name));
    wanted.map(|(name, property)| (name.clone(), if is_wait(name) { json!(0) } else { plausible(property) })).collect()
}

#[track_caller]
fn check(client: &Client, tool: &str, arguments: Value) -> Result<Value, Value> {
    let shown: String = arguments.to_string().chars().take(300).collect();
    let answer = client.try_call(tool, arguments);
    assert!(json!(answer).to_string().len() <= 64 * 1024, "{tool} {shown}");
    if let Err(error) = &answer {
        let has = |field: &str| error[field].as_str().is_some_and(|text| !text.is_empty());
        assert!(
            has("code") && has("message") && has("hint") && error["retryable"].is_boolean(),
            "{tool} {shown}: {error}"
        );
        assert_ne!(error["code"], "INTERNAL", "{tool} {shown}: {error}");
    }
    answer
}

#[test]
fn every_tool_survives_every_awkward_argument() {
    let client = Client::start(&["--toolsets", "all", "--probe", "sim"]);
    client.boot(F401, &image("counter"));
    try_each(&client, || ());
    assert_eq!(client.call("debug_session_status", json!({}))["sessions"], json!([]));
}

#[test]
fn so_does_every_tool_of_the_replaced_debug_servers() {
    for toolsets in ["stm32-stlink-mcp,strtt-mcp", "keil-mcp-server", "iar-cspy-mcp"] {
        let client = Client::start(&["--toolsets", toolsets, "--probe", "sim"]);
        client.call("flash_standalone", json!({"file": image("counter"), "confirm": true}));
        // Each tool finds a halted core, whatever the one before did.
        let entry = json!({"program": image("counter"), "download": {"suppressAllDownloads": true}}).to_string();
        try_each(&client, || {
            client.call("debugger_configure_and_start_session", json!({"launch_json": entry}));
        });
    }
}

fn try_each(client: &Client, before_each: impl Fn()) {
    // Ending the session comes last, so that the others are tried on a live one.
    let mut tools: Vec<_> = client.tools().iter().collect();
    tools.sort_by_key(|tool| tool.name == "debug_disconnect");
    for tool in tools {
        before_each();
        let schema = json!(tool.input_schema);
        assert_eq!(check(client, &tool.name, json!({"no_such_argument": 1})).unwrap_err()["code"], "INVALID_ARGUMENT");
        for (name, property) in schema["properties"].as_object().unwrap() {
            for value in awkward() {
                // A wait that is long but allowed would be honoured.
                let is_long_wait =
                    is_wait(name) && property["type"] != "string" && (value == u32::MAX || value == "0xFFFFFFFF");
                let mut arguments = minimal(&schema);
                arguments.insert(name.clone(), value);
                if !is_long_wait {
                    let _ = check(client, &tool.name, arguments.into());
                }
            }
        }
        if schema["required"].is_array() {
            assert_eq!(check(client, &tool.name, json!({})).unwrap_err()["code"], "INVALID_ARGUMENT", "{}", tool.name);
        }
    }
}

#[test]
fn calls_out_of_order_are_refused_with_a_code() {
    let client = Client::start(&["--toolsets", "all"]);
    for tool in client.tools() {
        let schema = json!(tool.input_schema);
        let mut arguments = minimal(&schema);
        if schema["properties"]["session_id"].is_object() {
            arguments.insert("session_id".into(), "s9".into());
            assert!(
                check(&client, &tool.name, arguments.into()).is_err(),
                "{} used a session that is not there",
                tool.name
            );
        }
    }
    for theirs in aliases::all() {
        let _ = check(&client, theirs.tool.name, json!({}));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn many_sessions_many_waits_and_huge_files_fit_in_a_gigabyte() {
    let client = Client::start(&["--toolsets", "all"]);
    let cap = ["--as=1073741824".to_owned(), format!("--pid={}", client.process_id())];
    crate::support::output_of(std::process::Command::new("prlimit").args(cap));
    for board in 0..12 {
        client.call("debug_connect", json!({"probe": format!("sim#{board}")}));
    }
    let wait = || client.call("console_read", json!({"session_id": "s1", "source": "uart", "timeout_ms": 1000}));
    std::thread::scope(|scope| (0..48).for_each(|_| drop(scope.spawn(wait))));

    let tags = |root: &str| format!("<{root}>{}</{root}>", "<a/>".repeat(7_000_000));
    for (name, text, tool, key) in [
        ("a.uvprojx", tags("Project"), "project_inspect", "project"),
        ("a.svd", tags("device"), "chip_info", "svd"),
        ("a.c", "\n".repeat(31_000_000), "source_read", "file"),
    ] {
        std::fs::write(client.path(name), text).unwrap();
        let error = client.try_call(tool, json!({key: name})).unwrap_err();
        assert!(error["message"].as_str().unwrap().contains("has over"), "{error}");
    }
    std::fs::File::create(client.path("a.bin")).unwrap().set_len(255 << 20).unwrap();
    client.refused("flash_program", json!({"session_id": "s1", "file": "a.bin"}), "LIMIT_EXCEEDED");
}
