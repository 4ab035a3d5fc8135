//! Embassy's tasks, and stopping and stepping in async functions.

use serde_json::{Value, json};

use super::gallery::{Gallery, functions};
use super::tasks::{run_to, task};
use crate::support::{embassy_program, line_of};

fn gallery() -> Gallery {
    Gallery::new("STM32F401RE", &embassy_program("tasks"))
}

fn line(marker: &str) -> u64 {
    line_of("embassy/src/bin/tasks.rs", marker)
}

#[test]
fn each_task_is_the_chain_of_futures_that_it_waits_in() {
    let gallery = gallery();
    let call = |tool, arguments| gallery.client.call(tool, arguments);
    run_to(&gallery, "settled");
    let list = call("task_list", json!({}));
    assert_eq!((&list["rtos"], list.get("notes")), (&json!("embassy"), None), "{list}");
    assert_eq!(list["deadlocks"], json!([["sensor", "display"]]), "{list}");
    // `brief` has returned, and `blinker` runs twice.
    assert_eq!(list["tasks"].as_array().unwrap().len(), 9, "{list}");
    for (name, state, wait) in [
        ("sensor", "blocked", json!(["mutex", "SPI", "display"])),
        ("display", "blocked", json!(["mutex", "I2C", "sensor"])),
        ("logger", "blocked", json!(["queue_receive", "LINES", null])),
        ("producer", "blocked", json!(["queue_send", "FULL", null])),
        ("button", "blocked", json!(["notification", "PRESSED", null])),
        ("main", "running", json!([null, null, null])),
    ] {
        let task = task(&list, name);
        let found = json!(["kind", "name", "holder"].map(|field| &task["waiting_on"][field]));
        assert_eq!((&task["state"], found), (&json!(state), wait), "{task}");
    }
    assert_eq!(list["heap_free"], call("evaluate_expression", json!({"expression": "HEAP_FREE"}))["value"]);
    assert!((4400..4600).contains(&list["heap_free"].as_u64().unwrap()), "{list}");
    assert_eq!(task(&list, "impatient")["waiting_on"]["holder"], "display");
    assert_eq!(task(&list, "button")["waiting_on"]["due_at_tick"], 60_000);

    let trace = call("stack_trace", json!({"task": "sensor", "locals": true}));
    assert_eq!(functions(&trace["frames"]), ["tasks::take_both", "tasks::sensor"]);
    assert_eq!(
        json!([0, 1].map(|it| &trace["frames"][it]["line"])),
        json!([line("waits: take_both"), line("waits: sensor")])
    );
    assert_eq!(trace["frames"][0]["locals"][0]["name"], "outer", "{trace}");
    assert_eq!(call("evaluate_expression", json!({"expression": "total", "task": "logger"}))["value"], 42);
    assert_eq!(
        functions(&call("stack_trace", json!({}))["frames"])[..3],
        ["tasks::settled", "tasks::main", "tasks::__cortex_m_rt_main"]
    );

    let diagnosis = call("fault_diagnose", json!({}));
    let waits = format!("\"sensor\" waits at tasks.rs:{} for `SPI`, which \"display\" holds", line("waits: take_both"));
    assert!(diagnosis["summary"].as_str().unwrap().contains(&waits), "{diagnosis}");
    assert_eq!(gallery.on_dump([("task_list", json!({}))]), [list]);
}

#[test]
fn a_breakpoint_on_an_async_function_stops_in_its_body_once_for_each_call() {
    let gallery = gallery();
    let call = |tool, arguments| gallery.client.call(tool, arguments);
    for name in ["sensor", "blinker", "take_both"] {
        call("breakpoint_set", json!({"location": name, "log": format!("in {name}")}));
    }
    run_to(&gallery, "settled");
    let console = call("console_read", json!({"cursor": 0})).to_string();
    assert_eq!(
        ["in sensor", "in blinker", "in take_both"].map(|it| console.matches(it).count()),
        [1, 2, 2],
        "{console}"
    );
    let stop = call("debug_run", json!({"to": "scaled", "wait_for_stop_ms": 1000}));
    assert_eq!(
        json!([stop["location"]["function"], stop["location"]["line"]]),
        json!(["tasks::scaled", line("first of scaled")])
    );
}

#[test]
fn a_step_over_an_await_ends_on_the_next_line_of_the_same_task() {
    let gallery = gallery();
    let call = |tool, arguments| gallery.client.call(tool, arguments);
    let value = |name: &str, frame: usize| {
        call("evaluate_expression", json!({"expression": name, "frame": frame}))["value"].clone()
    };
    let step = || -> Value { call("debug_step", json!({"mode": "over"}))["location"]["line"].clone() };
    let stop_at = |marker: &str, condition: &str| {
        call("breakpoint_clear", json!({"all": true}));
        let location = format!("tasks.rs:{}", line(marker));
        call("breakpoint_set", json!({"location": location, "condition": condition, "temporary": true}));
        assert_eq!(call("debug_run", json!({"wait_for_stop_ms": 1000}))["reason"], "breakpoint-hit");
    };
    // The other instance, which shares this code, gets there first.
    stop_at("waits: blinker", "pin == 7");
    assert_eq!((step(), value("pin", 0), value("laps", 0)), (json!(line("after the wait")), json!(7), json!(700)));
    stop_at("waits: scaled", "factor == 702");
    assert_eq!((step(), value("factor", 0), value("laps", 1)), (json!(line("last of scaled")), json!(702), json!(701)));
}
