//! A pod on the network: as the debug probe, shared between servers, and left safe.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{ask, capture_from, pod};
use crate::support::{Client, image};

fn drive_everything(client: &Client) {
    client.call("bench_gpio", json!({"action": "write", "pins": ["PA0"], "level": 1}));
    client.call("bench_sensor", json!({"action": "start"}));
    client.call("bench_can", json!({"action": "open"}));
    client.call("bench_analog", json!({"action": "level", "level": 2}));
    client.call("bench_power", json!({"action": "hold_reset"}));
}

/// What is live, as a server that only looks sees it.
fn live_outputs(watcher: &Client) -> Vec<&'static str> {
    let status = watcher.call("bench_status", json!({}));
    assert_eq!(status["rails"][0]["on"], true, "{status}");
    let mut live: Vec<_> =
        ["pins_in_use", "sensor", "can", "reset_held"].into_iter().filter(|key| !status[key].is_null()).collect();
    live.extend((watcher.call("bench_analog", json!({"action": "read"}))["volts"] != 0.0).then_some("dac"));
    live
}

#[test]
fn the_whole_debugger_works_through_a_pod() {
    let pod = pod();
    let client = Client::start(&["--probe", &format!("benchpod://{}", pod.address)]);
    let ran = client.call(
        "firmware_run",
        json!({"file": image("bench"), "until": "bench ready", "timeout_ms": 60000, "confirm": true}),
    );
    assert_eq!((&ran["outcome"], &ran["simulated"]), (&json!("matched"), &json!(true)), "{ran}");

    client.call("bench_sensor", json!({"action": "start", "values": {"temperature_c": 30}}));
    client.call("breakpoint_set", json!({"location": "bmp280_read"}));
    // Halted, the firmware cannot reach the breakpoint early, and its UART holds the one byte that ends the command.
    capture_from(&client, "uart_tx", "falling", || {
        drop(client.call("console_write", json!({"source": "uart", "text": "t"})))
    });
    client.call("debug_halt", json!({}));
    client.call("console_write", json!({"source": "uart", "text": "\n"}));
    assert_eq!(client.call("debug_run", json!({"wait_for_stop_ms": 60000}))["reason"], "breakpoint-hit");
    let frames = client.call("stack_trace", json!({}))["frames"].clone();
    assert!(frames.as_array().unwrap().iter().any(|frame| frame["function"] == "report_weather"), "{frames}");
    assert_eq!(client.call("debug_step", json!({"mode": "out"}))["reason"], "step");
    assert_eq!(client.call("memory_read", json!({"address": "0x4000541C", "length": 4}))["bytes_hex"], "50000000");
    client.call("breakpoint_clear", json!({"breakpoint_number": 1}));
    client.call("debug_run", json!({}));
    let heard = client.call("bench_uart", json!({"until": "=", "timeout": 60}));
    assert_eq!(heard["text"].as_str().unwrap().trim(), "temperature=3000", "nothing from before the bench was used");
    assert_eq!(client.call("evaluate_expression", json!({"expression": "temperature"}))["value"], 3000);

    let conflict = client.refused("bench_spi", json!({"tx_hex": "00"}), "PIN_CONFLICT");
    assert!(conflict["hint"].as_str().unwrap().contains("debug_disconnect"), "{conflict}");
    client.call("bench_power", json!({"action": "cycle", "off_time": 0.05, "until": "ready", "timeout": 60}));
    client.call("bench_analog", json!({"action": "image", "image": "deep_replay"}));
    assert_eq!(ask(&client, "x"), "echo x");
    let read = || client.try_call("evaluate_expression", json!({"expression": "temperature"}));
    assert_eq!(read().or_else(|_| read()).unwrap()["value"], 0, "the session comes back after both");
    client.call("debug_disconnect", json!({}));
    assert_eq!(client.call("bench_spi", json!({"tx_hex": "00"}))["rx_hex"], "00");
}

#[test]
fn wrong_swd_pins_find_no_target() {
    let pod = pod();
    let client = Client::builder().env("BENCHPOD_CONNECTION", &pod.address).env("BENCHPOD_LA_VOLTAGE", "1.8").start();
    client.call("bench_setup", json!({"wiring": {"swd_swclk": 12, "swd_swdio": 11}}));
    client.refused("debug_connect", json!({}), "TARGET_UNREACHABLE");
    assert_eq!(client.call("bench_status", json!({}))["la_voltage"], 1.8);
    client.refused("bench_setup", json!({"la_voltage": 3.3}), "PERMISSION_DENIED");
}

#[test]
fn outputs_are_made_safe_at_both_ends_of_a_run() {
    let pod = pod();
    let watcher = Client::start(&["--bench", &pod.address, "--read-only"]);
    let mut crashing = Client::start(&["--bench", &pod.address]);
    let mut next = Client::start(&["--bench", &pod.address]);
    drive_everything(&crashing);
    let busy = next.refused("bench_can", json!({"action": "close"}), "DEVICE_BUSY");
    assert!(busy["message"].as_str().unwrap().contains(&crashing.process_id().to_string()), "{busy}");
    watcher.refused("bench_analog", json!({"action": "off"}), "PERMISSION_DENIED");

    crashing.kill();
    assert_eq!(live_outputs(&watcher), ["pins_in_use", "sensor", "can", "reset_held", "dac"]);
    for (tool, arguments) in [
        ("bench_analog", json!({"action": "level", "level": 99})),
        ("bench_control_loop", json!({"action": "start", "curve": [1], "gain": 7})),
        ("bench_gpio", json!({"action": "write", "pins": ["nowhere"], "level": 1})),
        ("bench_spi", json!({"tx_hex": "00", "hz": 1})),
        ("bench_sensor", json!({"action": "start", "sensor": "none such"})),
        ("bench_can", json!({"action": "write", "id": "0x123"})),
        ("bench_uart", json!({"action": "open", "baud": 1})),
        ("bench_power", json!({"action": "reset", "off_time": 2})),
        ("bench_capture", json!({"stop_dac_after": 0.1, "sample_rate_hz": 1})),
    ] {
        next.refused(tool, arguments, "INVALID_ARGUMENT");
        assert_eq!(live_outputs(&watcher).len(), 5, "{tool} was refused, and yet took the pod over");
    }
    next.call("bench_power", json!({"action": "on"}));
    assert_eq!(live_outputs(&watcher), [""; 0]);
    drive_everything(&next);
    assert!(next.close().success());
    assert_eq!(live_outputs(&watcher), [""; 0]);
}

#[test]
fn an_idle_pod_is_released_and_the_caller_told() {
    let pod = pod();
    let idle = Client::start(&["--bench", &pod.address, "--idle-timeout", "0.2"]);
    let waiting = Client::start(&["--bench", &pod.address, "--lease-wait", "120"]);
    idle.call("bench_sensor", json!({"action": "start"}));
    waiting.call("bench_setup", json!({"release": true}));
    let status = idle.call("bench_sensor", json!({"action": "status"}));
    assert_eq!(status["active"], false);
    assert!(status["notes"][0].as_str().unwrap().contains("released"), "{status}");
}

#[test]
fn rights_and_addresses_come_only_from_the_operator() {
    let (pod, other) = (pod(), pod());
    let client = Client::start(&["--bench", &pod.address, "--no-halt"]);
    client.refused("bench_setup", json!({"connection": other.address}), "PERMISSION_DENIED");
    for action in ["off", "cycle", "reset", "hold_reset"] {
        client.refused("bench_power", json!({"action": action}), "PERMISSION_DENIED");
    }
    client.refused("bench_command", json!({"command": {"cmd": "ping"}}), "PERMISSION_DENIED");
    let trusted = Client::start(&["--bench", &other.address, "--allow", "raw-bench"]);
    assert_eq!(trusted.call("bench_command", json!({"command": {"cmd": "ping"}}))["replies"][0]["data"], "pong");
    trusted.refused("bench_command", json!({"command": {"cmd": "no_such"}}), "UNSUPPORTED");
    assert_eq!(trusted.tools().iter().filter(|tool| tool.name.starts_with("bench_")).count(), 17);
    Client::start(&[]).refused("bench_status", json!({}), "TOOLSET_DISABLED");
}

/// What a pod that answers everything with `status` is asked.
fn verbs_heard_by_pod(status: &Value, use_pod: impl FnOnce(&str) + Send) -> Vec<Value> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (address, deadline) = (listener.local_addr().unwrap().to_string(), Instant::now() + Duration::from_secs(300));
    let mut verbs = Vec::new();
    std::thread::scope(|scope| {
        let user = scope.spawn(|| use_pod(&address));
        while !user.is_finished() && Instant::now() < deadline {
            let Ok((mut stream, _)) = listener.accept() else {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            };
            stream.set_nonblocking(false).unwrap();
            let request = BufReader::new(&stream).lines().next().unwrap().unwrap();
            verbs.push(serde_json::from_str::<Value>(&request).unwrap()["cmd"].clone());
            writeln!(stream, "{}", json!({"status": "ok", "data": status})).unwrap();
        }
    });
    verbs.dedup();
    verbs
}

#[test]
fn a_pod_at_another_level_is_refused_before_anything_is_sent() {
    let verbs = verbs_heard_by_pod(&json!({"api": 3, "version": "5.0.0", "features_rev": 3}), |address| {
        let client = Client::start(&["--probe", &format!("benchpod://{address}")]);
        for (tool, arguments) in
            [("bench_power", json!({"action": "on"})), ("bench_capture", json!({})), ("debug_connect", json!({}))]
        {
            let refusal = client.refused(tool, arguments, "UNSUPPORTED");
            assert!(refusal["message"].as_str().unwrap().contains("protocol level 3"), "{refusal}");
        }
    });
    assert_eq!(verbs, ["status"]);
}

#[test]
fn the_voltage_of_a_real_board_is_never_guessed() {
    let verbs = verbs_heard_by_pod(&json!({"version": "3.9.4", "la_vccio_mv": 0}), |address| {
        let client = Client::start(&["--probe", &format!("benchpod://{address}")]);
        for tool in ["bench_capture", "debug_connect"] {
            let refusal = client.refused(tool, json!({}), "INVALID_ARGUMENT");
            assert!(refusal["hint"].as_str().unwrap().contains("BENCHPOD_LA_VOLTAGE"), "{refusal}");
        }
    });
    assert_eq!(verbs, ["status"]);
}
