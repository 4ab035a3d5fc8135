//! stm32-stlink-mcp, and its companion for RTT.

use serde_json::{Value, json};

use super::{has, says};
use crate::support::{Client, ClientBuilder, image, line_of};

/// A server whose board holds the counter firmware.
fn flashed(builder: ClientBuilder) -> Client {
    let client = builder.args(&["--toolsets", "stm32-stlink-mcp,strtt-mcp"]).env("STMCP_STLINK_SERIAL", "sim").start();
    has(client.call("flash_standalone", json!({"file": image("counter")})), json!({"ok": false}));
    let flash = json!({"file": image("counter"), "reset": "hard", "run": true, "confirm": true});
    has(client.call("flash_standalone", flash), json!({"verified": true}));
    client
}

#[test]
fn the_runbook() {
    let (client, elf) = (flashed(Client::builder()), image("counter"));
    assert!(client.call("list_probes", json!({}))["probes"].is_array());
    let id = client.call("debug_connect", json!({"elfPath": elf, "apId": 0, "frequencyKhz": 4000}))["sessionId"].take();
    let call = |tool, mut arguments: Value| {
        arguments["sessionId"] = id.clone();
        client.call(tool, arguments)
    };
    client.refused("flash_standalone", json!({"file": elf, "confirm": true}), "DEVICE_BUSY");
    has(call("debug_session_status", json!({})), json!({"sessionId": id, "state": "halted"}));

    // Connecting has reset the chip, so the first run comes to `main`.
    let number = call("breakpoint_set", json!({"location": "main"}))["breakpointNumber"].take();
    has(call("debug_run", json!({"waitForStopMs": 60000})), json!({"location/function": "main"}));
    has(call("breakpoint_list", json!({})), json!({"breakpoints/0/breakpointNumber": number}));
    call("breakpoint_clear", json!({"breakpointNumber": number}));
    let place = format!("main.c:{}", line_of("counter/main.c", "/* first call */"));
    call("breakpoint_set", json!({"location": place, "condition": "counter == 2", "temporary": true}));
    call("debug_run", json!({"waitForStopMs": 60000}));
    has(call("debug_step", json!({"mode": "into"})), json!({"location/function": "count"}));

    let value = |expression: &str| call("evaluate_expression", json!({"expression": expression}))["value"].take();
    assert_eq!([value("counter"), value("counter = 40"), value("counter += 2")], [2, 40, 42]);
    call("memory_write", json!({"address": "0x20010000", "bytesHex": "07000000"}));
    assert_eq!(value("{int}0x20010000"), 7);
    has(call("memory_read", json!({"address": "&counter", "length": 4})), json!({"bytes_hex": "2a000000"}));
    call("register_write", json!({"register": "r3", "value": "0x55"}));
    says(&call("register_read", json!({"registers": ["r3", "pc"]})), "0x00000055");
    has(
        call("read_fault_registers", json!({})),
        json!({"registers/cfsr": "0x00000000", "registers/cpuid": "0x410fc241"}),
    );

    assert_ne!(call("debug_reset", json!({"halt": false}))["state"], "halted");
    has(call("debug_halt", json!({})), json!({"state": "halted"}));
    let again = call("flash_load_in_session", json!({"runToMain": true, "confirm": true}));
    has(again, json!({"location/function": "main"}));
    call("debug_disconnect", json!({}));
    has(client.call("debug_session_status", json!({})), json!({"sessions": []}));
}

#[test]
fn with_memory_writes_off_core_registers_can_still_be_written() {
    let client = flashed(Client::builder().env("STMCP_ALLOW_MEMORY_WRITE", "false"));
    client.call("debug_connect", json!({"elfPath": image("counter")}));
    client.refused("memory_write", json!({"address": "0x20010000", "bytesHex": "00"}), "PERMISSION_DENIED");
    client.refused("evaluate_expression", json!({"expression": "counter = 1"}), "PERMISSION_DENIED");
    client.refused("register_write", json!({"register": "GPIOA.ODR", "value": "1"}), "PERMISSION_DENIED");
    client.call("register_write", json!({"register": "r0", "value": "1"}));
}

#[test]
fn rtt_is_read_alone_and_beside_a_debug_session() {
    let client = flashed(Client::builder());
    has(client.call("strtt_status", json!({})), json!({"running": false}));
    has(client.call("strtt_start", json!({"tcp": true, "verbosity": 0})), json!({"running": true}));
    let (mut text, mut cursor) = (String::new(), json!(0));
    crate::support::stand_ins::wait_until("two lines", || {
        let mut page = client.call("strtt_read", json!({"cursor": cursor, "maxBytes": 65536}));
        text += page["text"].as_str().unwrap();
        cursor = page["cursor"].take();
        text.contains("count 2\n")
    });
    assert!(text.starts_with("counter ready\ncount 1\ncount 2\n"), "{text}");
    has(client.call("strtt_write", json!({"text": "hi"})), json!({"written": 3}));

    client.call("debug_connect", json!({"elfPath": image("counter")}));
    has(client.call("strtt_status", json!({})), json!({"running": true}));
    has(client.call("strtt_stop", json!({})), json!({"running": false}));
    has(client.call("debug_session_status", json!({})), json!({"state": "halted"}));
}
