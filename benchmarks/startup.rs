//! How long an agent waits, and how much memory it pays, for a server that has just been spawned.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::{image, stm32_mcp};

const RUNS: usize = 21;

/// Milliseconds from spawning to the answer to `request`, and the peak of resident memory then, in MiB.
fn answer(request: &Value, expected: &str) -> (f64, f64) {
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}});
    let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello});
    let started = Instant::now();
    let mut server = stm32_mcp().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    writeln!(input, "{initialize}").unwrap();
    lines.next().unwrap().unwrap();
    writeln!(input, "{}\n{request}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
    let answer = lines.next().unwrap().unwrap();
    let milliseconds = started.elapsed().as_secs_f64() * 1e3;
    assert!(answer.contains(expected), "{answer}");
    let memory = crate::support::memory_mib(server.id(), "VmHWM");
    drop(input);
    server.wait().unwrap();
    (milliseconds, memory)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn run() {
    let crash = json!({"name": "firmware_run", "arguments": {"file": image("demo"), "probe": "sim", "confirm": true}});
    println!("| From spawning, median of {RUNS} | Time | Peak memory |\n|---|---|---|");
    for (name, method, params, expected) in [
        ("To the `tools/list` answer", "tools/list", json!({}), "firmware_run"),
        ("To a diagnosed crash, by `firmware_run`", "tools/call", crash, "null function pointer"),
    ] {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let (times, memory) = (0..RUNS).map(|_| answer(&request, expected)).unzip();
        println!("| {name} | {:.1} ms | {:.1} MiB |", median(times), median(memory));
    }
    let demo = |_| {
        let started = Instant::now();
        assert!(stm32_mcp().arg("demo").output().unwrap().status.success());
        started.elapsed().as_secs_f64() * 1e3
    };
    println!("| To the end of `stm32-mcp demo` | {:.1} ms | |", median((0..RUNS).map(demo).collect()));
}
