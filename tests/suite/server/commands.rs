//! The commands that people type.

use serde_json::Value;

use crate::support::{image, line_of, stm32_mcp};

/// The exit code, standard output and standard error, from a folder that has nothing in it.
fn command(arguments: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let output = stm32_mcp().args(arguments).current_dir(&folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn the_demo_runs_the_whole_loop_anywhere() {
    let (code, output, _) = command(&["demo"]);
    let guilty = format!("{} | thermostat->on_alarm(temperature_c);", line_of("demo/main.c", "thermostat->on_alarm("));
    let mut rest = output.as_str();
    for expected in [
        "thermostat ready",
        "temperature 95 C",
        "Stopped at the breakpoint in raise_alarm",
        "null function pointer",
        &guilty,
        "main (",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("no `{expected}` in order in:\n{output}")).1;
    }
    assert_eq!(code, 0);
}

#[test]
fn run_exits_as_the_firmware_or_the_probe_did() {
    let run = |name: &str, more: &[&str]| command(&[&["run", image(name).to_str().unwrap()], more].concat());
    let (code, log, _) = run("counter", &["--probe", "sim", "--until", "count 2"]);
    assert!(code == 0 && log.starts_with("counter ready\ncount 1\ncount 2"), "{log}");
    let (code, _, told) = run("demo", &["--probe", "sim"]);
    assert!(code == 1 && told.contains("null function pointer"), "{told}");
    assert_eq!(run("counter", &["--probe", "sim", "--until", "never", "--timeout", "0.1"]).0, 1);
    assert_eq!(run("counter", &["--probe", "sim", "--until", "("]).0, 2);
    let (code, _, told) = run("counter", &["--probe", "0123456789NOSUCHPROBE"]);
    assert!(code == 3 && told.contains("PROBE_NOT_FOUND"), "{told}");
}

#[test]
fn call_prints_what_a_client_would_get() {
    let (code, output, _) =
        command(&["call", "memory_read", r#"{"address": "0xE0042000", "length": 2}"#, "--probe", "sim"]);
    assert_eq!(
        (code, &serde_json::from_str::<Value>(&output).unwrap()["bytes_hex"]),
        (0, &Value::from("3364")),
        "{output}"
    );
    let (code, output, _) = command(&["call", "memory_read", "{}"]);
    assert!(code == 2 && output.contains("INVALID_ARGUMENT"), "{output}");
}

#[test]
fn doctor_reports_as_text_and_as_json() {
    let report: Value = serde_json::from_str(&command(&["doctor", "--json", "--no-halt"]).1).unwrap();
    assert_eq!((&report["policy"]["no_halt"], report["roots"].as_array().unwrap().len()), (&Value::from(true), 1));
    assert!(command(&["doctor"]).1.contains("STM32F4, STM32F7"));
}

#[test]
fn completions_cover_both_programs() {
    let script = command(&["completions", "bash"]).1;
    assert!(script.contains("--lease-wait") && script.contains("_rtt"));
    // The script works out which command is being typed, and then looks for that command's case.
    let commands: Vec<_> =
        script.lines().filter_map(|line| line.trim().strip_prefix("cmd=\"")?.strip_suffix('"')).collect();
    let missing: Vec<_> =
        commands.iter().filter(|name| !name.is_empty() && !script.contains(&format!(" {name})\n"))).collect();
    assert!(commands.len() > 10 && missing.is_empty(), "{missing:?}");

    let script = command(&["completions", "powershell"]).1;
    let (_, after_first_statement) = script.split_once("-CommandName 'stm32-mcp'").unwrap();
    assert!(after_first_statement.contains("-CommandName 'rtt'") && !after_first_statement.contains("\nusing "));
}
