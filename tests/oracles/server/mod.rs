//! The server with the official Python MCP client, and with firmware built for the test.

use std::process::Command;

use serde_json::json;

use crate::support::{Client, compile, image, line_of, output_of, repository};

#[test]
fn the_python_client_lists_and_calls_the_tools() {
    let mut python = Command::new("python3");
    python.arg(repository("tests/oracles/server/client.py")).arg(env!("CARGO_BIN_EXE_stm32-mcp")).arg(image("demo"));
    let printed = output_of(python.current_dir(repository("")));
    let line = line_of("demo/main.c", "thermostat->on_alarm(");
    for mode in ["legacy", "2026-07-28"] {
        assert!(printed.contains(&format!("{mode}: fault at line {line}, 95 degrees, NO_SESSION")), "{printed}");
    }
}

#[test]
fn firmware_that_is_stuck_in_error_handler_has_not_run_well() {
    let client = Client::start(&["--probe", "sim"]);
    let source =
        "__attribute__((noinline)) void Error_Handler(void) { for (;;) { } }\nint main(void) { Error_Handler(); }\n";
    std::fs::write(client.path("main.c"), source).unwrap();
    compile(&client.path("stuck.elf"), "STM32F401RE", &[client.path("main.c").to_str().unwrap()]);
    let ran = client.call("firmware_run", json!({"file": "stuck.elf", "timeout_ms": 1000, "confirm": true}));
    assert_eq!((&ran["ok"], &ran["outcome"]), (&json!(false), &json!("fault")), "{ran}");
    assert_eq!(ran["fault"]["cause"], "error_handler");
}
