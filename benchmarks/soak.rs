//! 100,000 mixed calls from 8 callers on one board, with cancellations and a link that keeps dying.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use rmcp::model::{CallToolRequest, ClientRequest};
use rmcp::service::PeerRequestOptions;
use serde_json::{Value, json};
use sim::{Board, LinkOptions, Server};

use crate::support::{Client, image, memory_mib};

const CALLERS: u64 = 8;
const CALLS: u64 = if cfg!(debug_assertions) { 4_000 } else { 100_000 };
/// What a call may fail with when its link dies, or another caller has moved the core.
const EXPECTED: [&str; 4] = ["PROBE_LOST", "OUTCOME_UNKNOWN", "TARGET_RUNNING", "TARGET_UNREACHABLE"];

/// Sends a call and gives up on it at once.
fn abandon(client: &Client, tool: &str, arguments: Value) {
    let params = serde_json::from_value(json!({"name": tool, "arguments": arguments})).unwrap();
    let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
    client.block_on(async {
        let sent = client.peer().send_cancellable_request(request, PeerRequestOptions::no_options()).await.unwrap();
        sent.cancel(None).await.unwrap();
    });
}

pub fn run() {
    let board = Board::new(None, Default::default()).unwrap();
    let server = Server::start(board.clone(), "127.0.0.1:0").unwrap();
    let client = Client::start(&["--probe", &format!("tcp://{}", server.address())]);
    client.call("firmware_run", json!({"file": image("counter"), "until": "ready", "confirm": true}));
    let (made, failed, started) = (AtomicU64::new(0), AtomicU64::new(0), Instant::now());
    let call = |tool: &str, arguments: Value| {
        let result = client.call_raw(tool, arguments).structured_content.unwrap();
        let Some(code) = result["error"]["code"].as_str() else { return Some(result) };
        assert!(EXPECTED.contains(&code), "{tool}: {result}");
        failed.fetch_add(1, Ordering::Relaxed);
        None
    };
    let caller = |own: u64| {
        let (address, mut state, mut written) = (0x2001_0000 + 64 * own, own + 1, None);
        loop {
            let number = made.fetch_add(1, Ordering::Relaxed) + 1;
            if number > CALLS {
                return;
            } else if number % (CALLS / 5) == 0 {
                println!("| {number} | {:.1} MiB |", memory_mib(client.process_id(), "VmRSS"));
            }
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            if number % 500 == 0 {
                board.set_link(LinkOptions { die_at: Some(1 + (state >> 59)), ..LinkOptions::default() });
            }
            match state >> 60 {
                0..3 => {
                    let bytes = json!(hex::encode(state.to_le_bytes()));
                    let result = call("memory_write", json!({"address": address, "bytes_hex": bytes}));
                    written = result.inspect(|result| assert_eq!(result["verified"], true)).map(|_| bytes);
                }
                3..7 => {
                    let read = call("memory_read", json!({"address": address, "length": 8}));
                    read.zip(written.clone())
                        .into_iter()
                        .for_each(|(read, written)| assert_eq!(read["bytes_hex"], written));
                }
                7 | 8 => {
                    let read = call("evaluate_expression", json!({"expression": "initialised + 1"}));
                    read.into_iter().for_each(|read| assert_eq!(read["value"], 0x1234_5679, "{read}"));
                }
                9 => {
                    let trace = call("stack_trace", json!({}));
                    trace
                        .into_iter()
                        .for_each(|trace| assert!(trace["frames"].to_string().contains("\"main\""), "{trace}"));
                }
                10 => drop(call("debug_halt", json!({}))),
                11 => drop(call("debug_run", json!({"wait_for_stop_ms": 0}))),
                12 => drop(call("debug_step", json!({"mode": "instruction", "wait_for_stop_ms": 0}))),
                13 => drop(call("console_read", json!({"timeout_ms": 0}))),
                14 => abandon(&client, "debug_run", json!({"wait_for_stop_ms": 3_600_000})),
                _ => abandon(&client, "memory_read", json!({"address": "0x08000000", "length": 4096})),
            }
        }
    };
    println!("| Calls so far | Resident memory |\n|---|---|");
    std::thread::scope(|scope| (0..CALLERS).for_each(|own| drop(scope.spawn(move || caller(own)))));
    println!(
        "\n{} calls got an expected error, and none a wrong answer, in {} s.",
        failed.into_inner(),
        started.elapsed().as_secs()
    );
}
