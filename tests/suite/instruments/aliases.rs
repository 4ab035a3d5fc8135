//! The tools of embeddedci-mcp, under their own names and with their own arguments and results.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{define_sensors, pod, pod_at_level_2};
use crate::support::pod_services::{API_KEY, MockCloud, TlsFront};
use crate::support::{Client, ClientBuilder, image};

/// A tool, its arguments, a part of its result, and any limit on where it applies. The oracle tests hold the vendor's
/// own server to the same lines.
const CALLS: &str = include_str!("vendor-calls.jsonl");

fn server(connection: &str) -> ClientBuilder {
    let builder = Client::builder().args(&["--toolsets", "embeddedci-mcp"]).env("BENCHPOD_CONNECTION", connection);
    std::fs::copy(image("bench"), builder.folder().join("bench.elf")).unwrap();
    std::fs::write(builder.folder().join("data.bin"), "0123456789".repeat(200)).unwrap();
    let settings = builder.folder().to_owned();
    builder.env("XDG_CONFIG_HOME", &settings).env("STM32_MCP_STATE_DIR", settings.join("state"))
}

/// Whether `actual` has all that `wanted` has. A text that starts with `~` is a pattern.
fn has(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => {
            wanted.iter().all(|(name, wanted)| actual.get(name).is_some_and(|actual| has(actual, wanted)))
        }
        (Value::Array(actual), Value::Array(wanted)) if !wanted.is_empty() => {
            actual.len() >= wanted.len() && actual.iter().zip(wanted).all(|(actual, wanted)| has(actual, wanted))
        }
        (Value::Number(actual), Value::Number(wanted)) => {
            let [actual, wanted] = [actual, wanted].map(|number| number.as_f64().unwrap());
            (actual - wanted).abs() <= wanted.abs() * 1e-4 + 1e-9
        }
        (Value::String(actual), Value::String(wanted)) if wanted.starts_with('~') => {
            regex::Regex::new(&wanted[1..]).unwrap().is_match(actual)
        }
        _ => actual == wanted,
    }
}

/// Returns the tools that were called.
fn run_calls(server: ClientBuilder, cloud: &MockCloud, left_out: &str) -> BTreeSet<String> {
    let client = server
        .args(&["--allow", "raw-bench"])
        .env("BENCHPOD_API_BASE", &cloud.base)
        .env("BENCHPOD_API_KEY", API_KEY)
        .start();
    assert_eq!(client.tools().len(), 78);
    let (mut called, mut wrong) = (BTreeSet::new(), Vec::new());
    for call in
        CALLS.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|call| call[3] != left_out)
    {
        let tool = call[0].as_str().unwrap();
        let result = client.call_raw(tool, call[1].clone());
        if result.is_error == Some(true)
            || !result.structured_content.as_ref().is_some_and(|result| has(result, &call[2]))
        {
            wrong.push(format!("{call}\n  gave {:.1500}", json!(result.content).to_string()));
        }
        called.insert(tool.into());
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    called
}

#[test]
fn all_78_work_on_the_lan() {
    let pod = pod();
    assert_eq!(run_calls(server(&pod.address), &MockCloud::start(&pod.address), "").len(), 78);
}

#[test]
fn all_78_work_through_the_cloud() {
    let pod = pod();
    let cloud = MockCloud::start(&pod.address);
    assert_eq!(run_calls(server("embeddedci:Bench-1"), &cloud, "").len(), 78);
    assert_eq!(cloud.state().lease, None);
    assert!(cloud.times_asked("/lease/release") > 0);
    assert_eq!(cloud.state().waveforms.len(), 1);
}

#[test]
fn they_work_with_firmware_4_over_tls() {
    let pod = pod_at_level_2();
    let front = TlsFront::start(&pod.address);
    let server = server(&front.address).env("BENCHPOD_TLS", "on");
    define_sensors(server.folder());
    run_calls(server, &MockCloud::start(&pod.address), "level 1");
}

#[test]
fn an_error_starts_with_the_vendors_name_for_it() {
    let pod = pod();
    let client = server(&pod.address).start();
    client.call("uart_open", json!({}));
    let flash = |more: &str, value: Value| json!({"file": "bench.elf", "confirm": true, more: value});
    for (tool, arguments, start) in [
        ("gpio_mode", json!({"la": [5]}), "PinConflictError: LA5 is in use by uart_rx"),
        ("capture_la", json!({"trigger_la": 14, "trigger_timeout": 0.01}), "TriggerTimeout: "),
        ("la_timing", json!({"la": 1}), "SessionStateError: "),
        ("command", json!({"request": {"cmd": "ping"}}), "PermissionDeniedError: "),
        ("connect", json!({"connection": "127.0.0.1:9"}), "PermissionDeniedError: "),
        ("cloud_list_devices", json!({}), "PermissionDeniedError: there is no login"),
        ("dac_output", json!({"path": "3v3", "volts": 4}), "invalid argument: 4 V is outside"),
        ("spi_flash_program", json!({"file": "data.bin"}), "BenchPodError: this would write 2000 bytes"),
        ("flash", flash("target", json!("target/stm32g4x.cfg")), "invalid argument: the chip is an STM32F4"),
        ("flash", flash("extra_args", json!(["-d"])), "UnsupportedFeatureError: `extra_args`"),
    ] {
        let result = json!(client.call_raw(tool, arguments));
        assert!(result["content"][0]["text"].as_str().unwrap().starts_with(start), "{tool}: {result}");
    }
    assert_eq!(client.call("flash", flash("confirm", json!(false)))["ok"], false);
    let miswired = client
        .call("flash", json!({"file": "bench.elf", "swclk": 12, "swdio": 11, "connect_attempts": 1, "confirm": true}));
    assert!(has(&miswired, &json!({"ok": false, "target_unreachable": true})), "{miswired}");
    assert_eq!(client.call("wiring", json!({}))["profile"]["swd_swclk"], 11);
}

#[test]
fn i2c_traffic_is_written_as_the_vendor_writes_it() {
    let client = server("sim").args(&["--device", "STM32F401RE"]).start();
    client.call("flash", json!({"file": "bench.elf", "confirm": true}));
    client.call("enable_i2c_sensor", json!({}));
    client.call("power_cycle_and_capture", json!({"delay": 0, "duration": 60, "until_regex": "ready"}));
    client.call("uart_open", json!({}));
    // The firmware gets these commands one after another, so the bus is busy when the capture starts.
    let found = (0..100).map(|_| {
        client.call("uart_write", json!({"text": "t\n".repeat(100)}));
        client.call("i2c_sensor_capture", json!({"samples": 16384, "address": 0x76, "register": 0xD0}))
    });
    let traffic = found.into_iter().find(|traffic| traffic["register_value"] == json!([0x58])).unwrap();
    assert!(
        has(&traffic, &json!({"addressed": true, "trace": r"~(?m)^S 0x76W\+ 0xD0\+ Sr 0x76R\+ 0x58- P$"})),
        "{traffic}"
    );
}
