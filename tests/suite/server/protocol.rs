//! What clients need from the server: both handshakes, plain schemas, jobs, cancellation and progress.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::counter;
use crate::support::{Client, image, stm32_mcp};

#[test]
fn both_handshakes_list_and_call_tools() {
    for client in [Client::builder().start(), Client::builder().stateless().start()] {
        assert!(client.tools().iter().any(|tool| tool.name == "firmware_run"));
        assert_eq!(client.call("debug_session_status", json!({}))["sessions"], json!([]));
        let instructions = client.peer().peer_info().unwrap().instructions.clone().unwrap();
        assert!((500..2048).contains(&instructions.len()));
    }
}

#[test]
fn the_default_tools_fit_their_budget() {
    let client = Client::start(&[]);
    let size: usize = client
        .tools()
        .iter()
        .map(|tool| json!([tool.name, tool.description, tool.input_schema]).to_string().len())
        .sum();
    assert!(client.tools().len() < 50 && size < 32_000, "{} tools take {size} bytes", client.tools().len());
}

fn check_plain(schema: &Value, is_input: bool, path: &str) {
    let known = ["type", "description", "enum", "default", "items", "properties", "additionalProperties", "required"];
    for keyword in schema.as_object().unwrap_or_else(|| panic!("{path} is not an object")).keys() {
        assert!(known.contains(&keyword.as_str()), "{path} uses {keyword}");
    }
    assert!(schema["type"].is_string() || !is_input && schema["type"].is_null(), "{path} has no single type");
    assert!(!is_input || schema["type"] != "array" || schema["items"].is_object(), "{path} has no items");
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        check_plain(property, is_input, &format!("{path}.{name}"));
    }
    schema.get("items").iter().for_each(|items| check_plain(items, is_input, &format!("{path}[]")));
}

#[test]
fn every_schema_is_one_that_all_clients_accept() {
    for tool in Client::start(&["--toolsets", "all"]).tools() {
        assert!(
            tool.name.len() <= 64
                && tool.name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
        );
        assert!(tool.annotations.as_ref().unwrap().read_only_hint.is_some(), "{}", tool.name);
        for (schema, is_input) in [(json!(tool.input_schema), true), (json!(tool.output_schema), false)] {
            assert_eq!(schema["type"], "object", "{}", tool.name);
            check_plain(&schema, is_input, &tool.name);
        }
    }
}

#[test]
fn toolsets_choose_what_is_listed_and_what_can_be_called() {
    let client = Client::start(&["--toolsets", "project"]);
    assert!(client.tools().iter().all(|tool| !tool.name.starts_with("debug_")));
    assert!(client.tools().iter().any(|tool| tool.name == "job_status"));
    client.refused("debug_connect", json!({"probe": "sim"}), "TOOLSET_DISABLED");
}

#[test]
fn arguments_are_taken_as_clients_really_send_them() {
    let client = counter(&[]);
    let expected = client.call("memory_read", json!({"address": "0x08000000", "length": 8}));
    for arguments in [
        json!({"address": 0x0800_0000, "length": "8", "sessionId": null}),
        json!({"address": "0x0800_0000", "length": 8.0}),
        json!({"request": "{\"address\": \"0x08000004 - 4\", \"length\": \"0x8\"}"}),
    ] {
        let read = client.call("memory_read", arguments);
        assert_eq!((&read["address"], &read["bytes_hex"]), (&expected["address"], &expected["bytes_hex"]));
    }
    let unknown = client.refused("memory_read", json!({"adress": 0}), "INVALID_ARGUMENT");
    assert_eq!(unknown["hint"], "Did you mean address?");
}

#[test]
fn a_long_call_becomes_a_job_that_can_be_awaited_or_cancelled() {
    let client = counter(&["--job-after", "0.2"]);
    let start = || {
        client.call_raw("debug_run", json!({"wait_for_stop_ms": 3_600_000})).structured_content.unwrap()["job_id"]
            .clone()
    };
    let cancelled = client.call("job_cancel", json!({"job_id": start()}));
    assert_eq!(cancelled["job_status"], "cancelled", "{cancelled}");

    let id = start();
    assert_eq!(client.call("job_status", json!({"job_id": id, "wait_ms": 0}))["job_status"], "running");
    assert_eq!(client.call("debug_halt", json!({}))["state"], "halted", "a halt works while a run waits");
    let done = client.call("job_status", json!({"job_id": id}));
    assert_eq!((&done["job_status"], &done["result"]["reason"]), (&json!("done"), &json!("request")), "{done}");
    client.refused("job_status", json!({"job_id": "j999"}), "JOB_NOT_FOUND");
}

/// The server spoken to line by line, for what rmcp's client hides.
struct Raw(Child, BufReader<ChildStdout>);

impl Raw {
    fn start(arguments: &[&str], capabilities: Value) -> Self {
        Self::start_with(stm32_mcp().args(arguments), capabilities)
    }

    fn start_with(command: &mut std::process::Command, capabilities: Value) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut raw = Self(child, output);
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
        raw.send(json!({"id": 0, "method": "initialize", "params": hello}));
        raw.receive();
        raw.send(json!({"method": "notifications/initialized"}));
        raw
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn call(&mut self, id: u32, tool: &str, arguments: Value, meta: Value) {
        self.send(
            json!({"id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments, "_meta": meta}}),
        );
    }

    /// Anything on standard output that is not protocol fails here.
    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

#[test]
fn progress_is_reported_and_a_cancelled_call_stops_waiting() {
    let mut raw = Raw::start(&["--probe", "sim"], json!({}));
    let arguments = json!({"file": image("counter"), "until": "never", "timeout_ms": 3_600_000, "confirm": true});
    raw.call(1, "firmware_run", arguments, json!({"progressToken": "p"}));
    while raw.receive()["params"]["message"] != "running" {}
    raw.send(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
    raw.call(2, "debug_halt", json!({}), json!({}));
    let halted = std::iter::repeat_with(|| raw.receive()).find(|message| message["id"] == 2).unwrap();
    assert_eq!(halted["result"]["structuredContent"]["state"], "halted");
}

#[test]
fn erasing_asks_the_person_where_the_client_can() {
    let mut raw = Raw::start(&["--probe", "sim", "--allow", "erase"], json!({"elicitation": {}}));
    for (action, is_error) in [("decline", true), ("accept", false)] {
        raw.call(1, "flash_erase", json!({"confirm": true}), json!({}));
        let question = raw.receive();
        assert_eq!(question["params"]["message"], "Erase all flash of the STM32F401RE on sim?");
        raw.send(json!({"id": question["id"], "result": {"action": action, "content": {"approve": true}}}));
        assert_eq!(raw.receive()["result"]["isError"], is_error);
    }
}

#[test]
fn a_stateless_client_repeats_the_call_with_the_answer() {
    let mut child = stm32_mcp()
        .args(["--probe", "sim", "--allow", "erase"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    let mut raw = Raw(child, output);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    });
    let mut erase = |arguments: Value, answers: Value| {
        let params = json!({"name": "flash_erase", "arguments": arguments, "inputResponses": answers, "_meta": meta});
        raw.send(json!({"id": 1, "method": "tools/call", "params": params}));
        raw.receive()["result"].clone()
    };
    let one_sector = json!({"confirm": true, "address": "0x08004000", "length": 16384});
    let asked = erase(one_sector.clone(), json!({}));
    let key = asked["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked}")).keys().next().unwrap().clone();
    let answers = json!({key: {"action": "accept", "content": {"approve": true}}});
    assert!(
        erase(json!({"confirm": true}), answers.clone())["inputRequests"].is_object(),
        "the answer was to another question"
    );
    assert_eq!(erase(one_sector, answers)["structuredContent"]["ok"], true);
}

#[test]
fn json_rpc_s_own_errors_and_batches() {
    let mut raw = Raw::start(&[], json!({}));
    let ask = |raw: &mut Raw, line: &str| {
        writeln!(raw.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        raw.receive()
    };
    for (line, code) in [("{\"jsonrpc\": ", -32700), ("[]", -32600), ("7", -32600)] {
        let reply = ask(&mut raw, line);
        assert_eq!((reply.get("id"), &reply["error"]["code"]), (Some(&Value::Null), &json!(code)), "{line}");
    }
    raw.call(1, "memory_reed", json!({}), json!({}));
    let unknown = raw.receive()["error"].take();
    assert_eq!((&unknown["code"], &unknown["data"]["code"]), (&json!(-32602), &json!("UNKNOWN_TOOL")));
    assert!(unknown["message"].as_str().unwrap().contains("memory_read"));

    let status = json!({"name": "debug_session_status", "arguments": null});
    let batch = json!([
        {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": status},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "ping"},
        5,
    ]);
    let replies = ask(&mut raw, &batch.to_string());
    let reply = |id: Value| replies.as_array().unwrap().iter().find(|reply| reply["id"] == id).unwrap();
    assert_eq!(reply(json!("a"))["result"]["structuredContent"]["sessions"], json!([]));
    assert_eq!((&reply(json!(2))["result"], &reply(Value::Null)["error"]["code"]), (&json!({}), &json!(-32600)));
    assert_eq!(replies.as_array().unwrap().len(), 3);
}

#[test]
fn a_server_in_a_home_folder_takes_only_the_client_s_roots() {
    let home = tempfile::tempdir().unwrap();
    for folder in ["my work", "other"] {
        std::fs::create_dir(home.path().join(folder)).unwrap();
        std::fs::write(home.path().join(folder).join("a.c"), folder).unwrap();
    }
    // No variable moves the home on Windows, where the top of a disk is too wide as well.
    let working = if cfg!(windows) { home.path().ancestors().last().unwrap() } else { home.path() };
    // As VS Code writes it.
    let uri = home.path().to_str().unwrap().trim_start_matches('/').replace('\\', "/").replace(':', "%3A");
    let start = |capabilities| {
        let mut command = stm32_mcp();
        // A home inside the temporary folder would count as scratch.
        command.env("TMPDIR", home.path().join("other"));
        Raw::start_with(
            command.args(["--toolsets", "source"]).current_dir(working).env("HOME", home.path()),
            capabilities,
        )
    };
    let is_read = |raw: &mut Raw, folder: &str, root: Option<&str>| {
        raw.call(1, "source_read", json!({"file": home.path().join(folder).join("a.c")}), json!({}));
        if let Some(root) = root {
            let question = raw.receive();
            assert_eq!(question["method"], "roots/list");
            let roots = json!([{"uri": format!("file:///{uri}/{root}")}]);
            raw.send(json!({"id": question["id"], "result": {"roots": roots}}));
        }
        let result = raw.receive()["result"].take();
        assert!(result["isError"] != true || result["structuredContent"]["error"]["code"] == "PATH_NOT_ALLOWED");
        result["isError"] != true
    };
    assert!(!is_read(&mut start(json!({})), "other", None));
    let mut raw = start(json!({"roots": {"listChanged": true}}));
    assert!(is_read(&mut raw, "my work", Some("my%20work")) && !is_read(&mut raw, "other", None));
    raw.send(json!({"method": "notifications/roots/list_changed"}));
    raw.send(json!({"id": 2, "method": "ping"}));
    raw.receive();
    assert!(is_read(&mut raw, "other", Some("other")) && !is_read(&mut raw, "my work", None));
}
