//! The official Python MCP client, as a user's script would use it.

use std::process::Command;

use crate::support::{image, line_of, output_of, repository};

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
