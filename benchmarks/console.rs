//! RTT: how much of the link it uses, a million lines with memory flat, and the cost of watching sleeping firmware.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sim::{Board, Server};

use crate::support::{Client, image, memory_mib};

const LINES: u64 = 1_000_000;
const LEAST_SHARE_OF_THE_LINK: f64 = 70.0;
/// A quarter of the text.
const MOST_GROWTH_MIB: f64 = 2.0;
const MOST_SHARE_OF_A_CORE: f64 = 2.0;

pub fn run() {
    for packet_bytes in [64, 512] {
        share_of_the_link(packet_bytes);
    }
    million_lines();
    sleeping();
}

fn boot(client: &Client, probe: &str) {
    let arguments = json!({"file": image("shell"), "probe": probe, "until": "shell ready\n", "confirm": true});
    assert_eq!(client.call("firmware_run", arguments)["outcome"], "matched");
}

/// Gives the shell a command, waits until it is done, and returns the cursor from before it.
fn obey(client: &Client, line: &str) -> Value {
    let cursor = client.call("console_write", json!({"text": line, "newline": true}))["cursor"].clone();
    let read = client.call("console_read", json!({"cursor": cursor, "until": "done\n", "timeout_ms": 600_000}));
    assert_eq!(read["matched"], true, "{read}");
    cursor
}

/// The firmware keeps its 4 KiB buffer full. Every packet is counted, status polls included.
fn share_of_the_link(packet_bytes: u64) {
    let board = Board::new(None, format!("lock-step,packet={packet_bytes}").parse().unwrap()).unwrap();
    let server = Server::start(board.clone(), "127.0.0.1:0").unwrap();
    let probe = format!("tcp://{}", server.address());
    let client = Client::start(&["--probe", &probe]);
    boot(&client, &probe);
    obey(&client, "block");
    let end = || client.call("console_write", json!({"text": ""}))["cursor"].as_u64().unwrap();
    let (start, before) = (end(), board.counters().packets);
    obey(&client, "fill 1000");
    let packets = board.counters().packets - before;
    let share = 100.0 * (end() - start) as f64 / (packets * packet_bytes) as f64;
    println!("RTT payload with {packet_bytes}-byte packets: {share:.1}% of the link's capacity ({packets} packets)");
    assert!(share >= LEAST_SHARE_OF_THE_LINK);
}

fn million_lines() {
    let client = Client::start(&[]);
    boot(&client, "sim");
    obey(&client, "block");
    // The allocator sizes itself to the work of a call.
    for _ in 0..5 {
        obey(&client, "flood 20000");
    }
    let (before, started) = (memory_mib(client.process_id(), "VmRSS"), Instant::now());
    let mut cursor = obey(&client, &format!("flood {LINES}"));
    let (took, after) = (started.elapsed(), memory_mib(client.process_id(), "VmRSS"));
    let mut next = 0;
    while next < LINES {
        let page = client.call("console_read", json!({"cursor": cursor, "max_bytes": 32_768}));
        assert_eq!(page["dropped_bytes"], 0);
        for line in page["text"].as_str().unwrap().lines().take((LINES - next) as usize) {
            assert_eq!(line.parse(), Ok(next));
            next += 1;
        }
        cursor = page["cursor"].clone();
    }
    println!(
        "{LINES} lines, each once and in order, in {took:.1?}; resident memory {before:.1} MiB, then {after:.1} MiB"
    );
    assert!(after - before < MOST_GROWTH_MIB);
}

/// The firmware wakes each millisecond. The simulator is in the server's process, and is counted too.
fn sleeping() {
    let client = Client::start(&[]);
    boot(&client, "sim");
    let (before, started) = (cpu_time(&client), Instant::now());
    std::thread::sleep(Duration::from_secs(10));
    let share = 100.0 * (cpu_time(&client) - before).div_duration_f64(started.elapsed());
    println!("A session on sleeping firmware: {share:.2}% of a core");
    assert!(share < MOST_SHARE_OF_A_CORE);
}

/// User and system time, which Linux counts in hundredths of a second.
fn cpu_time(client: &Client) -> Duration {
    let stat =
        std::fs::read_to_string(format!("/proc/{}/stat", client.process_id())).expect("this benchmark needs Linux");
    let ticks =
        stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2).map(|field| field.parse::<u64>().unwrap());
    Duration::from_millis(10 * ticks.sum::<u64>())
}
