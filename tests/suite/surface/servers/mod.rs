//! The replaced servers' own walkthroughs, each under its toolset.

mod cspy;
mod keil;
mod stlink;

use serde_json::{Value, json};
use stm32_mcp::internals::mcp::aliases;

use crate::support::{Client, image};

/// Fails unless `result` has each value of `expected`, whose keys are paths such as `errors/0/line`.
#[track_caller]
fn has(result: Value, expected: Value) -> Value {
    for (path, value) in expected.as_object().unwrap() {
        assert_eq!(result.pointer(&format!("/{path}")), Some(value), "{path} of {result}");
    }
    result
}

#[track_caller]
fn says(result: &Value, part: &str) {
    assert!(result.to_string().contains(part), "`{part}` is not in {result}");
}

#[test]
fn a_toolset_lists_its_server_s_tools_and_an_example_calls_each() {
    let (stlink, cubemx) = (include_str!("stlink.rs"), include_str!("../../cubemx/generation.rs"));
    for (toolset, count, examples) in [
        ("stm32cubemx-mcp", 9, cubemx),
        ("stm32-stlink-mcp", 19, stlink),
        ("strtt-mcp", 5, stlink),
        ("keil-mcp-server", 27, include_str!("keil.rs")),
        ("iar-cspy-mcp", 80, include_str!("cspy.rs")),
        ("embeddedci-mcp", 78, include_str!("../../instruments/vendor-calls.jsonl")),
    ] {
        let client = Client::start(&["--toolsets", toolset]);
        let untried = client.tools().iter().filter(|tool| !examples.contains(&format!("\"{}\"", tool.name)));
        assert_eq!((client.tools().len(), Vec::from_iter(untried.map(|tool| &*tool.name))), (count, vec![]));
        let listed = json!(client.tools()).to_string();
        assert!(["$ref", "anyOf", "oneOf"].iter().all(|word| !listed.contains(word)), "{toolset}");
    }
}

#[test]
fn without_its_toolset_a_name_is_not_listed_and_obeys_the_policy() {
    let client = Client::start(&["--probe", "sim", "--read-only"]);
    assert!(client.tools().iter().all(|tool| tool.name != "flash_standalone"));
    client.refused("flash_standalone", json!({"file": image("demo"), "confirm": true}), "PERMISSION_DENIED");
    client.refused("erase_flash", json!({"confirm": true}), "PERMISSION_DENIED");
    client.refused("uv4_debug_session", json!({"project": "."}), "TOOLSET_DISABLED");
    for (names, advice) in aliases::SERVERS.iter().flat_map(|server| server.refusals) {
        names.iter().for_each(|name| assert_eq!(client.refused(name, json!({}), "UNSUPPORTED")["hint"], *advice));
    }
}

#[test]
fn an_argument_that_cannot_be_obeyed_is_refused() {
    let client = Client::start(&["--toolsets", "all"]);
    client.boot("STM32F401RE", &image("counter"));
    for (tool, arguments) in [
        ("memory_write_hex", json!({"zone_id": 0, "address": 0x2000_1000, "data_hex": "11223344", "count": 2})),
        ("memory_write_hex", json!({"zone_id": 7, "address": 0x2000_1000, "data_hex": "11"})),
        ("debugger_get_core_state", json!({"core": 5})),
    ] {
        client.refused(tool, arguments, "INVALID_ARGUMENT");
    }
    for (tool, arguments) in [
        ("flash_load_in_session", json!({"resetAfter": false, "confirm": true})),
        ("flash_standalone", json!({"file": image("counter"), "verify": false, "confirm": true})),
        ("flash_standalone", json!({"file": image("counter"), "reset": "none", "confirm": true})),
        ("uv4_debug_session", json!({"project": ".", "reset": false})),
        ("strtt_start", json!({"ramstart": "0xC0000000"})),
        ("breakpoints_set_code", json!({"location": "main", "mode": "software"})),
        ("breakpoints_set_code", json!({"location": "main@16"})),
        ("breakpoints_set_on_source", json!({"file": "counter/main.c", "line": 20, "column": 9})),
        ("breakpoints_set_on_ule_with_category", json!({"ule": "main", "category_id": "STD_TRACE_START"})),
        ("debugger_eval_expression", json!({"expression": "1.5", "format": 4})),
        ("options_create_session", json!({"node_path_or_index": "main.c"})),
    ] {
        client.refused(tool, arguments, "UNSUPPORTED");
    }
    has(client.call("breakpoints_get_all", json!({})), json!({"result": []}));
}
