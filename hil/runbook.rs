//! A first session through the MCP server, step by step.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use stm32_mcp::hil;

use crate::support::Client;

/// Calls a tool that opens the probe, which other tests hold in turn.
fn when_free(client: &Client, tool: &str, arguments: Value) -> Value {
    let deadline = Instant::now() + Duration::from_secs(3600);
    loop {
        match client.try_call(tool, arguments.clone()) {
            Err(error) if error["code"] == "DEVICE_BUSY" && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(100));
            }
            result => return result.unwrap_or_else(|error| panic!("{tool}: {error}")),
        }
    }
}

#[test]
fn the_server_flashes_connects_stops_at_main_and_guards_its_probe() -> hil::Result {
    let board = hil::board()?;
    let elf = board.build(&crate::shell(&board))?;
    let (probe, device, is_simulated) = (board.probe().to_owned(), board.device().to_owned(), board.is_simulated());
    drop(board);
    // The server must see the same leases as the other tests.
    let state = std::env::var_os("STM32_MCP_STATE_DIR").unwrap_or_default();
    let client =
        Client::builder().env("STM32_MCP_STATE_DIR", state).args(&["--probe", &probe, "--device", &device]).start();

    let probes = client.call("list_probes", json!({}))["probes"].to_string();
    assert!(is_simulated || probe.contains("://") || probes.contains(&probe), "{probe} is not in {probes}");

    assert_eq!(
        when_free(&client, "flash_program", json!({"file": elf, "run": true, "confirm": true}))["verified"],
        true
    );

    let session = when_free(&client, "debug_connect", json!({"elfPath": elf, "device": device, "interface": "swd"}));
    let id = &session["session_id"];
    assert_eq!(session["image_matches"], true);
    client.refused("debug_connect", json!({}), "DEVICE_BUSY");

    client.call("debug_reset", json!({"sessionId": id, "halt": true}));
    assert_eq!(client.call("breakpoint_set", json!({"sessionId": id, "location": "main"}))["breakpoint_number"], 1);
    let stop = client.call("debug_run", json!({"sessionId": id, "waitForStopMs": 40_000}));
    assert_eq!((&stop["reason"], &stop["location"]["function"]), (&json!("breakpoint-hit"), &json!("main")));

    let read = client.call("register_read", json!({"sessionId": id, "registers": ["pc", "sp", "lr", "r0"]}));
    assert_eq!(read["registers"][0]["value"], stop["location"]["address"]);
    assert!(read["registers"][1]["value"].as_str().unwrap().starts_with("0x20004f"), "{read}");
    assert_eq!(
        client.call("evaluate_expression", json!({"sessionId": id, "expression": "settings.offset"}))["value"],
        -5
    );
    assert_eq!(client.call("fault_diagnose", json!({"sessionId": id}))["flags"], json!([]));

    client.call("debug_disconnect", json!({"sessionId": id}));
    client.refused("debug_session_status", json!({"sessionId": id}), "NO_SESSION");
    Ok(())
}
