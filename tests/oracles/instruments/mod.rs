//! The BenchPod vendor's Python SDK against the simulated pod.

use std::process::Command;

use serde_json::json;

use crate::support::{Client, SimServer, image, output_of, repository};

#[test]
fn the_vendors_sdk_drives_the_simulated_pod() {
    let pod = SimServer::start("STM32F407VG", &["--benchpod"]);
    let mut client = Client::start(&["--probe", &format!("benchpod://{}", pod.address)]);
    client.call("flash_program", json!({"file": image("bench"), "confirm": true}));
    client.call("bench_setup", json!({"save": true}));
    client.close();

    // With no credentials, saved pod or TLS, the SDK contacts nothing but the address that it is given.
    let home = tempfile::tempdir().unwrap();
    let mut python = Command::new("python3");
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("BENCHPOD_") || name.starts_with("ACTIONS_"))
    {
        python.env_remove(name);
    }
    python.env("HOME", home.path()).env("XDG_CONFIG_HOME", home.path()).env_remove("PYTHONOPTIMIZE");
    python.env("BENCHPOD_TLS", "off").env("BENCHPOD_WIRING_SOURCE", "local");
    python
        .arg(repository("tests/oracles/instruments/vendor_sdk.py"))
        .arg(&pod.address)
        .arg(client.path("bench-wiring.json"));
    let passed = output_of(&mut python);
    assert_eq!(
        passed.split_whitespace().collect::<Vec<_>>(),
        ["status", "power", "pins", "sensors", "logic", "spi", "can", "analog", "swd"]
    );
}
