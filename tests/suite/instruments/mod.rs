//! The bench: its tools through the real binary, its decoders, and its side of a pod's protocol.

mod aliases;
mod analog;
mod decoders;
mod extras;
mod firmware;
mod links;
mod pod;
mod robustness;
mod wiring;

use serde_json::{Value, json};

use crate::support::{Client, SimServer, image};

fn pod() -> SimServer {
    SimServer::start("STM32F401RE", &["--benchpod"])
}

fn pod_at_level_2() -> SimServer {
    SimServer::start("STM32F401RE", &["--benchpod", "--pod-level", "2"])
}

/// Definitions for a pod with firmware 4. The first takes several commands to upload.
fn define_sensors(root: &std::path::Path) {
    std::fs::create_dir_all(root.join("sensors/uart")).unwrap();
    let long = format!("name: bme280\nkind: i2c\nregisters:\n  0xD0: 0x60\nlabel: {}\n", "x".repeat(2000));
    std::fs::write(root.join("sensors/bme280.yaml"), long).unwrap();
    std::fs::write(root.join("sensors/uart/gps_nmea.json"), r#"{"name": "gps_nmea", "kind": "uart"}"#).unwrap();
}

/// A server with the simulated bench, whose board has started the `bench` firmware.
fn running_firmware(device: &str) -> Client {
    let client = Client::start(&["--bench", "sim", "--probe", "sim", "--device", device]);
    client.call("flash_program", json!({"file": image("bench"), "confirm": true}));
    let booted = client.call("bench_power", json!({"action": "reset", "until": "ready", "timeout": 60}));
    assert_eq!(booted["text"], "bench ready\n", "{booted}");
    client
}

/// Gives the firmware a command, and returns its one line of answer.
fn ask(client: &Client, command: &str) -> String {
    let answer = client.call("bench_uart", json!({"text": command, "until": "\n", "timeout": 60}));
    answer["text"].as_str().unwrap().trim_end().into()
}

/// Captures from an edge that `cause` brings about, and returns the summary.
fn capture_from(client: &Client, pin: &str, edge: &str, cause: impl FnOnce()) -> Value {
    client.call("bench_capture", json!({"action": "arm", "trigger_pin": pin, "trigger_edge": edge, "duration": 0.01}));
    cause();
    client.call("bench_capture", json!({"action": "collect", "trigger_timeout": 120}))
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!(value.as_f64().is_some_and(|value| (value - expected).abs() <= tolerance), "{value} is not {expected}");
}
