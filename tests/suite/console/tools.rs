//! `console_read` and `console_write`, through the server, on the simulated board.

use serde_json::{Value, json};

use super::served::Served;
use crate::support::usb::UsbBoard;
use crate::support::{Client, image};

const LONG: u64 = 40_000;

/// A server whose board has booted the shell.
pub fn shell(flags: &[&str]) -> Client {
    let client = Client::start(flags);
    client.boot("STM32F401RE", &image("shell"));
    client.call("debug_run", json!({"wait_for_stop_ms": 0}));
    expect(&client, json!({"until": "shell ready"}));
    client
}

#[track_caller]
pub fn expect(client: &Client, mut arguments: Value) -> Value {
    arguments["timeout_ms"] = LONG.into();
    let read = client.call("console_read", arguments);
    assert_eq!((&read["ok"], &read["matched"]), (&json!(true), &json!(true)), "{read}");
    read
}

/// Gives the shell a command over RTT, and returns the cursor from before it.
pub fn command(client: &Client, line: &str) -> Value {
    let written =
        client.call("console_write", json!({"text": line, "newline": true, "source": "rtt", "timeout_ms": LONG}));
    assert_eq!((&written["ok"], &written["written"]), (&json!(true), &json!(line.len() + 1)));
    written["cursor"].clone()
}

/// The same, and waits until it has been obeyed.
pub fn obeyed(client: &Client, line: &str) -> Value {
    let cursor = command(client, line);
    expect(client, json!({"cursor": cursor, "source": "rtt", "until": "^done\n"}));
    cursor
}

#[test]
fn every_source_arrives_in_one_console() {
    let client = shell(&["--swo-clock-hz", "16000000"]);
    expect(&client, json!({"cursor": 0, "until": "uart ready\n"}));
    let boot = client.call("console_read", json!({"cursor": 0}));
    let mut lines: Vec<&str> = boot["text"].as_str().unwrap().lines().collect();
    lines.sort_unstable();
    // A probe's serial port does not know which UART it is wired to.
    let uart = if UsbBoard::is_wanted() { "[uart] uart ready" } else { "[uart:2] uart ready" };
    assert_eq!(lines, ["--- flashed ---", "[rtt:0] shell ready", uart]);

    for (line, source, text) in
        [("echo grüß", "rtt:0", "grüß\n"), ("itm by wire", "swo", "by wire\n"), ("semihost hi", "semihosting", "hi\n")]
    {
        let cursor = obeyed(&client, line);
        assert_eq!(expect(&client, json!({"cursor": cursor, "source": source, "until": "\n"}))["text"], text);
    }
    let cursor = client.call("console_write", json!({"text": "echo serial\n", "source": "uart"}))["cursor"].clone();
    assert_eq!(
        expect(&client, json!({"cursor": cursor, "source": "uart", "until": "done\n"}))["text"],
        "serial\ndone\n"
    );

    client.call("breakpoint_set", json!({"location": "bump", "log": "bumps={bumps}"}));
    let cursor = obeyed(&client, "bump");
    assert_eq!(expect(&client, json!({"cursor": cursor, "source": "log", "until": "\n"}))["text"], "bumps=0\n");
}

#[test]
fn swo_starts_on_request_at_the_clock_that_rcc_shows() {
    let served = Served::running("STM32F401RE", &image("shell"));
    let client = served.client(&[]);
    client.call("debug_connect", json!({"elf_path": image("shell"), "halt_on_connect": false}));
    expect(&client, json!({"until": "shell ready"}));
    let started = client.call("console_read", json!({"source": "swo"}));
    assert!(started["notes"][0].as_str().unwrap().contains("16000000 Hz"), "{started}");
    obeyed(&client, "itm late");
    assert_eq!(expect(&client, json!({"source": "swo", "until": "\n"}))["text"], "late\n");
}

#[test]
fn a_wait_ends_at_a_fault_or_an_exit_with_the_last_output() {
    let client = shell(&[]);
    for (line, reason) in [("echo last words\nload", "fault"), ("echo last words\nexit 7", "exit")] {
        let cursor = command(&client, line);
        // Were it to wait this long, the client would give up first.
        let read =
            client.call_raw("console_read", json!({"cursor": cursor, "until": "never", "timeout_ms": 3_600_000}));
        let read = read.structured_content.unwrap();
        assert_eq!(
            (&read["ok"], &read["reason"], &read["text"]),
            (&json!(false), &json!(reason), &json!("last words\ndone\n"))
        );
        assert_eq!(read["exit_code"], if reason == "exit" { json!(7) } else { Value::Null });
        client.call("debug_reset", json!({"halt": false}));
        expect(&client, json!({"until": "shell ready"}));
    }
}

#[test]
fn a_reset_is_marked_and_unread_text_from_before_ours_does_not_match() {
    let client = shell(&[]);
    let cursor = command(&client, "reset");
    let read = expect(&client, json!({"cursor": cursor, "source": "rtt", "until": "ready\n"}));
    let text = read["text"].as_str().unwrap();
    assert!(text.starts_with("--- the chip reset") && text.ends_with("---\nshell ready\n"), "{read}");

    obeyed(&client, "echo the UART has had time to print");
    client.call("debug_reset", json!({"halt": true}));
    let read = client.call("console_read", json!({"until": "uart ready"}));
    assert!(read["matched"] == false && read["text"].as_str().unwrap().contains("uart ready"), "{read}");
}

#[test]
fn numbered_lines_through_a_blocking_channel_arrive_once_each_in_small_pages() {
    let client = shell(&[]);
    obeyed(&client, "block");
    let mut cursor = obeyed(&client, "flood 10000");
    let mut text = String::new();
    for max_bytes in [Value::Null, json!(1_000_000)].into_iter().cycle() {
        let page = client.call("console_read", json!({"cursor": cursor, "max_bytes": max_bytes}));
        assert!(page.to_string().len() < if max_bytes.is_null() { 8192 } else { 65536 });
        assert_eq!((&page["dropped_bytes"], &page["notes"]), (&json!(0), &Value::Null));
        text += page["text"].as_str().unwrap();
        cursor = page["cursor"].clone();
        if page["truncated"] != true {
            break;
        }
    }
    assert!(text == (0..10_000).map(|number| format!("{number:07}\n")).collect::<String>() + "done\n");
}

#[test]
fn input_that_the_firmware_does_not_take_is_not_called_sent() {
    let client = shell(&[]);
    let cursor = command(&client, &"echo a line of some length\n".repeat(20));
    expect(&client, json!({"cursor": cursor, "until": "(a line of some length\ndone\n){20}unknown command\ndone\n"}));
    client.call("debug_halt", json!({}));
    let written = client.call("console_write", json!({"text": "x".repeat(100)}));
    assert_eq!((&written["ok"], &written["written"]), (&json!(false), &json!(63)));
}

#[test]
fn bad_arguments_are_named() {
    let client = shell(&[]);
    for source in ["defmt", "rtt:3"] {
        let read = client.call("console_read", json!({"source": source}));
        assert_eq!(read["notes"], json!(["the firmware has only rtt:0 \"Terminal\""]));
    }
    client.refused("console_read", json!({"until": "("}), "INVALID_ARGUMENT");
    client.refused("console_read", json!({"source": "telnet"}), "INVALID_ARGUMENT");
    client.refused("console_read", json!({"cursor": 1_000_000}), "INVALID_ARGUMENT");
    client.refused("console_read", json!({"port": client.path("not-a-port")}), "CONSOLE_UNAVAILABLE");
    client.refused("console_write", json!({"text": "x", "source": "swo"}), "CONSOLE_UNAVAILABLE");
    client.refused("console_write", json!({"text": "x", "source": "rtt:5"}), "CONSOLE_UNAVAILABLE");
    client.refused("console_write", json!({"text": "x".repeat(70_000)}), "LIMIT_EXCEEDED");
}

#[test]
fn without_leave_to_halt_the_board_counts_no_halt() {
    let served = Served::running("STM32F401RE", &image("counter"));
    let before = served.board.counters();
    // With no ELF file, the block is found by scanning.
    for (flag, elf) in [("--no-halt", json!(image("counter"))), ("--read-only", Value::Null)] {
        let mut client = served.client(&[flag]);
        client.call("debug_connect", json!({"elf_path": elf, "halt_on_connect": false}));
        // More lines than the buffer holds, so the read offset must be moving.
        expect(&client, json!({"until": r"(count \d+\n){150}"}));
        let sampled =
            client.call("debug_sample", json!({"expressions": ["*(unsigned *)0xE000E018"], "duration_ms": 100}));
        assert!(sampled["series"][0]["max"].as_f64().unwrap() < 16_000.0, "{sampled}");
        if flag == "--no-halt" {
            let profile = client.call("debug_sample", json!({"profile": true, "duration_ms": 100}));
            assert_eq!(
                (&profile["halted_to_sample"], &profile["functions"][0]["function"]),
                (&json!(false), &json!("delay_ms"))
            );
        } else {
            client.refused("console_write", json!({"text": "x"}), "PERMISSION_DENIED");
        }
        client.call("debug_disconnect", json!({}));
        client.close();
    }
    let after = served.board.counters();
    assert_eq!((after.halts, after.resets), (before.halts, before.resets));
}

#[test]
fn a_wait_ends_when_the_probe_is_gone_for_good() {
    let board = crate::support::SimServer::start("STM32F401RE", &[]);
    let client = Client::start(&["--probe", &board.probe(), "--job-after", "170"]);
    client.call(
        "firmware_run",
        json!({"file": image("counter"), "until": "ready", "timeout_ms": 60000, "confirm": true}),
    );
    drop(board);
    // A wait that went on would come back as a job.
    let read = client.call_raw("console_read", json!({"until": "never", "timeout_ms": 86_400_000}));
    let read = read.structured_content.unwrap();
    assert!(read["ok"] == false && read["notes"].to_string().contains("the link is down"), "{read}");
}
