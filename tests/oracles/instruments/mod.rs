//! The BenchPod vendor's Python SDK and MCP server against the simulated pod, and beside ours.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::pod_services::{API_KEY, MockCloud, TlsFront};
use crate::support::{Client, SimServer, image, output_of, repository, stm32_mcp};

/// The Python that has the vendor's packages. Its server needs an older `mcp` than our other tests do.
fn vendors_python() -> String {
    std::env::var("EMBEDDEDCI_PYTHON").expect("`source .ci/install` sets EMBEDDEDCI_PYTHON")
}

/// With no credentials or saved pod, and the cloud's address on loopback, the SDK contacts only what it is given.
fn script(mut command: Command, name: &str, home: &Path, cloud: &str) -> Command {
    let is_the_users = |name: &str| ["BENCHPOD_", "ACTIONS_", "GITHUB_"].iter().any(|start| name.starts_with(start));
    for (name, _) in std::env::vars().filter(|(name, _)| is_the_users(name) || name.to_lowercase().ends_with("_proxy"))
    {
        command.env_remove(name);
    }
    command
        .env("HOME", home)
        .env("XDG_CONFIG_HOME", home)
        .env("STM32_MCP_STATE_DIR", home)
        .env_remove("PYTHONOPTIMIZE");
    command.env("BENCHPOD_API_BASE", cloud).current_dir(home).arg(repository("tests/oracles/instruments").join(name));
    command
}

/// A pod whose board runs the `bench` firmware, and the server that flashed it.
fn flashed_pod(device: &str) -> (SimServer, Client) {
    let pod = SimServer::start(device, &["--benchpod"]);
    let mut client = Client::start(&["--probe", &format!("benchpod://{}", pod.address)]);
    client.call("flash_program", json!({"file": image("bench"), "confirm": true}));
    client.call("bench_setup", json!({"save": true}));
    client.close();
    (pod, client)
}

#[test]
fn the_vendors_sdk_drives_the_simulated_pod() {
    let ((pod, client), home) = (flashed_pod("STM32F407VG"), tempfile::tempdir().unwrap());
    let mut python =
        script(Command::new(vendors_python()), "vendor_sdk.py", home.path(), &MockCloud::start(&pod.address).base);
    python.env("BENCHPOD_TLS", "off").env("BENCHPOD_WIRING_SOURCE", "local");
    let passed = output_of(python.arg(&pod.address).arg(client.path("bench-wiring.json")));
    assert_eq!(
        passed.split_whitespace().collect::<Vec<_>>(),
        ["status", "power", "pins", "sensors", "logic", "spi", "can", "analog", "swd"]
    );
}

#[test]
fn both_servers_give_the_same_answers_over_tls_and_ours_fit_the_vendors_schemas() {
    let (pods, home) = ([(); 2].map(|()| flashed_pod("STM32F401RE").0), tempfile::tempdir().unwrap());
    let (fronts, cloud) =
        (pods.each_ref().map(|pod| TlsFront::start(&pod.address)), MockCloud::start(&pods[1].address));
    std::fs::copy(image("bench"), home.path().join("bench.elf")).unwrap();
    std::fs::write(home.path().join("data.bin"), "0123456789".repeat(200)).unwrap();
    let mut python = script(Command::new(vendors_python()), "vendor_server.py", home.path(), &cloud.base);
    python.env("BENCHPOD_TLS", "on").env("BENCHPOD_API_KEY", API_KEY).env("STM32_MCP_ROOT", home.path());
    python.arg(stm32_mcp().get_program()).arg(repository("tests/suite/instruments/vendor-calls.jsonl"));
    assert_eq!(output_of(python.args(fronts.each_ref().map(|front| &front.address))).trim(), "78 tools");
}

#[test]
fn the_vendors_sdk_accepts_the_stand_in_for_its_cloud() {
    let (pod, home) = (SimServer::start("STM32F401RE", &["--benchpod"]), tempfile::tempdir().unwrap());
    let cloud = MockCloud::start(&pod.address);
    cloud.state().wiring = json!({"uart_baud": 57600});
    cloud.state().build = b"image".into();
    let mut python = script(Command::new(vendors_python()), "vendor_cloud.py", home.path(), &cloud.base);
    assert_eq!(output_of(python.env("BENCHPOD_API_KEY", API_KEY)).trim(), "accepted");
    let state = cloud.state();
    assert_eq!((&state.lease, &state.wiring["uart_baud"]), (&None, &json!(9600)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_pod_is_found_by_mdns_and_through_its_usb_console() {
    let (home, mut isolated) = (tempfile::tempdir().unwrap(), Command::new("unshare"));
    isolated.args(["--net", "--map-root-user", &vendors_python()]);
    let mut python = script(isolated, "nearby_pods.py", home.path(), "http://127.0.0.1:9");
    assert_eq!(output_of(python.arg(stm32_mcp().get_program())).trim(), "found");
}
