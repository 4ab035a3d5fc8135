//! Observing must not change what the firmware sees. On the F4's USART, reading SR and then DR clears an overrun.

use serde_json::{Value, json};

use super::check::{board, configure};
use crate::support::Client;

const STATUS: &str = "*(unsigned *)0x40004400";
const DATA: &str = "*(unsigned *)0x40004404";

fn named(client: &Client, register: &str) -> u64 {
    let value = client.call("register_read", json!({"registers": [register]}))["registers"][0]["value"].take();
    base::parse_number(value.as_str().unwrap()).unwrap()
}

/// Halted, with `a` unread and `b` lost. SR has not been read since the overrun.
fn overrun() -> Client {
    let client = board();
    configure(&client, "NEVER_READS");
    client.call("register_write", json!({"register": "USART2.CR1.RXNEIE", "value": "0"}));
    client.call("register_write", json!({"register": "USART2.CR3", "value": "0"}));
    client.call("debug_run", json!({}));
    client.call("console_write", json!({"source": "uart", "text": "ab"}));
    assert!((0..20_000).any(|_| named(&client, "USART2.SR") & 8 != 0), "no overrun");
    // Completes the sequence that those reads began. The next two bytes then overrun again.
    named(&client, "USART2.DR");
    client.call("register_write", json!({"register": "DWT.CTRL.CYCCNTENA", "value": "1"}));
    client.call("console_write", json!({"source": "uart", "text": "ab"}));
    let sent = named(&client, "DWT.CYCCNT");
    assert!((0..20_000).any(|_| named(&client, "DWT.CYCCNT").wrapping_sub(sent) as u32 > 2_000_000));
    client.call("debug_halt", json!({}));
    client
}

#[test]
fn no_tool_reads_a_status_or_data_register_unasked() {
    let client = overrun();
    let calls: [(&str, Value); 9] = [
        ("peripheral_check", json!({})),
        ("peripheral_check", json!({"peripheral": "USART2"})),
        ("register_read", json!({"registers": ["USART2"]})),
        ("debug_dump", json!({"path": "state.core"})),
        ("evaluate_expression", json!({"expression": format!("{STATUS}@4")})),
        ("breakpoint_set", json!({"location": STATUS, "watch": "write"})),
        ("register_write", json!({"register": "sp", "value": "0x40004400"})),
        ("stack_trace", json!({"locals": true})),
        ("fault_diagnose", json!({})),
    ];
    for (tool, arguments) in calls {
        client.call(tool, arguments);
    }
    client.refused("memory_read", json!({"address": "0x40004400", "length": 16}), "INVALID_ARGUMENT");
    client.refused("memory_read", json!({"address": DATA}), "MEMORY_UNREADABLE");
    client.refused("register_write", json!({"register": "r0", "value": DATA}), "MEMORY_UNREADABLE");
    client.refused("code_lookup", json!({"query": "*0x40004400", "disassemble": true}), "INVALID_ARGUMENT");

    // As firmware that takes the byte first and looks for errors afterwards.
    assert_eq!(named(&client, "USART2.DR"), u64::from(b'a'));
    assert_eq!(named(&client, "USART2.SR") & 8, 8, "something had read SR");
}

#[test]
fn a_register_that_is_named_is_read_and_the_effect_is_said() {
    let client = board();
    configure(&client, "NEVER_READS");
    for (tool, arguments) in [
        ("evaluate_expression", json!({"expression": DATA})),
        ("memory_read", json!({"address": "0x40004404", "length": 4})),
        ("register_read", json!({"registers": ["RCC", "TIM1", "GPIOA", "GPIOB", "USART2.DR"]})),
        ("debug_sample", json!({"expressions": [DATA], "duration_ms": 10})),
    ] {
        let said = client.call(tool, arguments).to_string();
        assert!(said.contains("USART2.DR was read"), "{tool}: {said}");
    }
    client.call("breakpoint_set", json!({"location": "configured", "condition": format!("{DATA} == 0x1ff")}));
    configure(&client, "NEVER_READS");
    for (tool, arguments) in [("breakpoint_list", json!({})), ("console_read", json!({"cursor": 0}))] {
        let said = client.call(tool, arguments).to_string();
        assert!(said.contains("USART2.DR was read"), "{tool}: {said}");
    }
}

#[test]
fn a_dump_without_status_registers_is_checked_as_the_live_chip_is() {
    let client = board();
    configure(&client, "NONE");
    let live = client.call("peripheral_check", json!({}));
    client.call("debug_dump", json!({"path": "state.core"}));
    let session = client.call("debug_connect", json!({"dump": "state.core"}))["session_id"].take();
    let saved = client.call("peripheral_check", json!({"session_id": session}));
    assert_eq!(saved["peripherals"], live["peripherals"]);
    assert!(saved["not_checked"].to_string().contains("the error flags in USART2.SR"), "{saved}");
}
