//! Stepping, with SysTick running throughout.

use serde_json::{Value, json};

use super::{counter, counter_line, run, run_to, word};
use crate::support::Client;

fn step(client: &Client, mode: &str) -> Value {
    let stepped = client.call("debug_step", json!({"mode": mode, "wait_for_stop_ms": 60000}));
    assert_eq!(stepped["reason"], "step", "{stepped}");
    stepped
}

#[test]
fn over_finishes_a_tick_based_delay() {
    for arguments in [&[][..], &["--conservative"]] {
        let client = counter(arguments);
        run_to(&client, "/* delay */");
        let before = word(&client, "&ticks");
        assert_eq!(step(&client, "over")["location"]["line"], counter_line("/* after the delay */"));
        assert!(word(&client, "&ticks") >= before + 2);
    }
}

#[test]
fn into_and_out() {
    let client = counter(&[]);
    run_to(&client, "/* first call */");
    assert_eq!(step(&client, "into")["location"]["line"], counter_line("/* increment */"));
    assert_eq!(step(&client, "out")["location"]["function"], "main");
    assert_eq!(word(&client, "&counter"), 1);
}

#[test]
fn over_a_recursive_call_stays_in_its_own_frame() {
    let client = counter(&[]);
    run_to(&client, "/* recurse */");
    assert_eq!(step(&client, "over")["location"]["line"], counter_line("/* multiply */"));
    assert_eq!(client.call("evaluate_expression", json!({"expression": "rest"}))["value"], 6);
}

#[test]
fn an_instruction_step_does_not_fall_into_a_pending_systick() {
    let client = counter(&[]);
    run_to(&client, "/* increment */");
    client.call("memory_write", json!({"address": "0xE000ED04", "bytes_hex": "00000004"}));
    let before = word(&client, "&ticks");
    for _ in 0..3 {
        assert_eq!(step(&client, "instruction")["location"]["function"], "count");
    }
    assert_eq!(word(&client, "&ticks"), before);
    assert_eq!(step(&client, "over")["location"]["function"], "count");
}

#[test]
fn a_breakpoint_in_a_callee_ends_a_step_over() {
    let client = counter(&[]);
    run_to(&client, "/* first call */");
    client.call("breakpoint_set", json!({"location": "count"}));
    assert_eq!(client.call("debug_step", json!({}))["reason"], "breakpoint-hit");
}

#[test]
fn stepping_works_with_every_comparator_in_use_and_says_what_it_borrowed() {
    let client = counter(&[]);
    let delay = format!("main.c:{}", counter_line("/* delay */"));
    for location in [&delay, "*0x08010000", "*0x08010004", "*0x08010008", "*0x0801000c", "*0x08010010"] {
        client.call("breakpoint_set", json!({"location": location}));
    }
    run(&client);
    let stepped = step(&client, "over");
    assert_eq!(stepped["location"]["line"], counter_line("/* after the delay */"));
    assert!(stepped["note"].as_str().unwrap().contains("breakpoint 1 was off"), "{stepped}");
    assert_eq!(run(&client)["breakpoint_number"], 1);
}

#[test]
fn a_step_that_does_not_end_says_so_and_can_be_given_up() {
    let client = counter(&[]);
    run_to(&client, "/* delay */");
    let stepped = client.call("debug_step", json!({"mode": "out", "wait_for_stop_ms": 50}));
    assert!(stepped["reason"].is_null() && stepped["next"].is_string(), "{stepped}");
    client.refused("debug_step", json!({}), "TARGET_RUNNING");
    assert_eq!(client.call("debug_halt", json!({}))["reason"], "request");
}
