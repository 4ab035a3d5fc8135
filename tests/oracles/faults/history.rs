//! The history of a simulated board that runs the real FreeRTOS kernel.

use serde_json::{Value, json};

use super::tasks::task;
use super::{Built, build_with_kernel};
use crate::support::{Client, line_of};

const CHIP: &str = "STM32F401RE";

fn run(built: &Built, ms: u64) -> (Client, Value) {
    let folder = built.folder.path().to_str().unwrap();
    let client = Client::start(&["--probe", "sim:lock-step", "--device", CHIP, "--root", folder]);
    let ran = client.call("firmware_run", json!({"file": built.elf, "timeout_ms": ms, "confirm": true}));
    (client, ran)
}

#[test]
fn writes_and_the_timeline_name_each_task() {
    let built = build_with_kernel(CHIP, "ARM_CM4F", &["history/kernel.c", "-O2"]);
    let (client, _) = run(&built, 130);
    let found = client.call("debug_history", json!({"expression": "owner", "timeline": true}));
    let writes = found["writes"].as_array().unwrap().iter().map(|write| json!([write["context"], write["times"]]));
    assert_eq!(writes.collect::<Value>(), json!([["logger", null], ["feeder", 11], ["main", null]]), "{found}");

    let tasks = client.call("task_list", json!({}));
    let lane =
        |name: &str| found["timeline"]["contexts"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert!(lane("IDLE")["load_percent"].as_f64() > Some(90.0) && lane("feeder")["runs"] == 12, "{found}");
    for name in ["feeder", "logger"] {
        assert_eq!(lane(name)["stack_free"], task(&tasks, name)["stack_free"], "{found}");
    }
}

#[test]
fn the_timeline_gives_each_tasks_wait_from_ready_to_running() {
    let built = build_with_kernel(CHIP, "ARM_CM4F", &["history/kernel.c", "-DHOG"]);
    let (client, _) = run(&built, 130);
    let start_ms = client.call("debug_history", json!({"timeline": true}))["timeline"]["from_ms"].as_f64().unwrap();
    let worst_us = |until_ms: f64| {
        let found = client.call("debug_history", json!({"timeline": true, "to_ms": start_ms + until_ms}));
        let lanes = found["timeline"]["contexts"].as_array().unwrap();
        lanes.iter().find(|lane| lane["name"] == "feeder").unwrap()["worst_latency_us"].as_f64().unwrap()
    };
    // At first it waits only for the tick's handler and the switch. From its eleventh turn, at 110 ms, it starves.
    let (switching, starving) = (worst_us(100.0), worst_us(125.0));
    assert!((5.0..100.0).contains(&switching) && (13_000.0..15_000.0).contains(&starving), "{switching}, {starving}");
}

#[test]
fn a_watchdog_reset_says_what_kept_the_task_that_refreshes_it() {
    for (flag, blamed, words) in [
        (
            "-O0",
            "/* waits */",
            "Task \"feeder\", which refreshes it, was waiting for `bus_lock`, which \"logger\" holds",
        ),
        ("-DHOG", "/* hogs */", "Task \"feeder\", which refreshes it, was ready"),
    ] {
        let (_, ran) = run(&build_with_kernel(CHIP, "ARM_CM4F", &["history/kernel.c", flag]), 200);
        let (summary, refresh) =
            (ran["fault"]["summary"].as_str().unwrap(), line_of("history/kernel.c", "/* refresh */"));
        assert!(summary.contains(words) && summary.contains(&format!("kernel.c:{refresh})")), "{summary}");
        assert_eq!(ran["fault"]["location"]["line"], line_of("history/kernel.c", blamed), "{ran}");
    }
}
