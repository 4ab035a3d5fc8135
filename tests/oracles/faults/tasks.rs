//! `task_list` on the real kernel, for each port that the simulated boards can run.

use std::fs;
use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::{Value, json};
use stm32_mcp::internals::analysis::dump::Dump;
use stm32_mcp::internals::analysis::{fault, rtos};

use super::gallery::{Gallery, functions};
use super::{Built, build_with_kernel, qemu};
use crate::support::{line_of, seeded, stm32_mcp};

pub fn task<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list["tasks"].as_array().unwrap().iter().find(|task| task["name"] == name);
    found.unwrap_or_else(|| panic!("no task {name}: {list}"))
}

/// What `hil/firmware/tasks` must look like once it has settled.
pub fn assert_settled(list: &Value) {
    assert_eq!((&list["rtos"], list.get("notes")), (&json!("FreeRTOS"), None), "{list}");
    assert_eq!(list["deadlocks"], json!([["sensor", "display"]]));
    assert!(list.to_string().len() < 8192);
    let expected = [
        ("sensor", "blocked", 2, json!(["mutex", "spi_lock", "display"]), "take_both"),
        ("display", "blocked", 2, json!(["mutex", "i2c_lock", "sensor"]), "take_both"),
        ("logger", "blocked", 3, json!(["queue_receive", "log lines", null]), "logger"),
        ("filter", "blocked", 3, json!(["semaphore", "data_ready", null]), "smooth"),
        ("network", "blocked", 2, json!(["event_group", "link_events", null]), "network"),
        ("button", "blocked", 4, json!(["notification", null, null]), "button"),
        ("sleeper", "blocked", 2, json!(["delay", null, null]), "sleeper"),
        ("paused", "suspended", 2, json!([null, null, null]), "paused"),
        ("monitor", "running", 1, json!([null, null, null]), "settled"),
        ("IDLE", "ready", 0, json!([null, null, null]), ""),
    ];
    assert_eq!(list["tasks"].as_array().unwrap().len(), expected.len());
    for (name, state, priority, wait, function) in expected {
        let task = task(list, name);
        assert_eq!((&task["state"], &task["priority"]), (&json!(state), &json!(priority)), "{task}");
        assert_eq!(json!(["kind", "name", "holder"].map(|field| &task["waiting_on"][field])), wait, "{task}");
        assert!(functions(&task["frames"]).iter().any(|shown| shown.contains(function)), "{task}");
        assert!(task["frames_end"].as_str().is_none_or(|end| end.starts_with("cut")), "{task}");
    }
}

pub fn run_to(gallery: &Gallery, place: &str) {
    let stopped = gallery.client.call("debug_run", json!({"to": place, "wait_for_stop_ms": 120_000}));
    assert_eq!(stopped["state"], "halted", "{stopped}");
}

fn check_port(chip: &'static str, port: &str, flags: &[&str]) {
    let built = build_with_kernel(chip, port, &[&["tasks/main.c"], flags].concat());
    let gallery = Gallery::new(chip, &built.elf);
    let value = |arguments: Value| gallery.client.call("evaluate_expression", arguments)["value"].clone();
    run_to(&gallery, "settled");
    let list = gallery.client.call("task_list", json!({}));
    assert_settled(&list);
    assert_eq!(task(&list, "filter")["stack_free"], value(json!({"expression": "filter_words_free * 4"})));
    assert_eq!(list["heap_free"], value(json!({"expression": "heap_bytes_free"})));

    let trace = gallery.client.call("stack_trace", json!({"task": "filter"}));
    let smooth = trace["frames"].as_array().unwrap().iter().find(|frame| frame["function"] == "smooth").unwrap();
    assert_eq!(smooth["line"], line_of("tasks/main.c", "waits: filter"));
    assert_eq!(
        (functions(&trace["frames"]).pop(), &trace["end"]),
        (Some("filter"), &json!("reached the outermost frame"))
    );
    assert_eq!(value(json!({"expression": "level + window", "task": "filter", "frame": smooth["frame"]})), 7.5);

    let diagnosis = gallery.client.call("fault_diagnose", json!({}));
    assert_eq!(diagnosis["cause"], "deadlock");
    assert!(diagnosis["summary"].as_str().unwrap().contains("\"sensor\" waits for `spi_lock`"), "{diagnosis}");
    assert_eq!(gallery.on_dump([("task_list", json!({})), ("stack_trace", json!({"task": "filter"}))]), [list, trace]);
    gallery.client.call("debug_dump", json!({"path": "tasks.core"}));
    let typed = stm32_mcp()
        .arg("tasks")
        .arg(gallery.client.path("tasks.core"))
        .arg("--elf")
        .arg(&gallery.image)
        .output()
        .unwrap();
    let shown = String::from_utf8(typed.stdout).unwrap();
    let wanted = [
        "sensor: blocked, priority 2",
        "waits on mutex spi_lock, which display holds\n  take_both",
        "deadlock: sensor, display",
    ];
    assert!(typed.status.code() == Some(1) && wanted.iter().all(|text| shown.contains(text)), "{shown}");
    let error = gallery.client.refused("stack_trace", json!({"task": "filtr"}), "INVALID_ARGUMENT");
    assert!(error["hint"].as_str().unwrap().contains("filter"));
}

#[test]
fn cortex_m0() {
    check_port("STM32G071RB", "ARM_CM0", &["-Og"]);
}

#[test]
fn cortex_m3_with_wider_structures() {
    check_port("STM32F103RB", "ARM_CM3", &["-O0", "-DWIDE_LAYOUT"]);
}

#[test]
fn cortex_m4f() {
    check_port("STM32G431RB", "ARM_CM4F", &["-O2"]);
}

fn crowd(flags: &[&str]) -> (Built, Gallery) {
    let common = ["tasks/crowd.c", "-Os", "-DconfigCHECK_FOR_STACK_OVERFLOW=0", "-DconfigTOTAL_HEAP_SIZE=100000"];
    let built = build_with_kernel("STM32F411RE", "ARM_CM4F", &[&common, flags].concat());
    let gallery = Gallery::new("STM32F411RE", &built.elf);
    run_to(&gallery, "settled");
    (built, gallery)
}

#[test]
fn a_deadlock_is_found_among_more_tasks_than_are_listed() {
    let (_built, gallery) = crowd(&[]);
    let list = gallery.client.call("task_list", json!({}));
    assert_eq!((&list["deadlocks"], &task(&list, "right")["state"]), (&json!([["left", "right"]]), &json!("blocked")));
    let notes = list["notes"].as_array().unwrap();
    assert!(notes.len() == 1 && notes[0].as_str().unwrap().starts_with("Of 304 tasks, 256 are listed"), "{notes:?}");
    assert_eq!(gallery.client.call("fault_diagnose", json!({}))["cause"], "deadlock");
}

#[test]
fn an_overflow_into_a_neighbours_stack_is_named_before_and_after_that_one_wakes() {
    for (wakes_after, faulted) in [("-DNEIGHBOURS=5", true), ("-DNEIGHBOURS=5000", false)] {
        let (_built, gallery) = crowd(&[wakes_after]);
        let diagnosis = gallery.client.call("fault_diagnose", json!({}));
        assert_eq!(
            (&diagnosis["cause"], &diagnosis["faulted"]),
            (&json!("stack_overflow"), &json!(faulted)),
            "{diagnosis}"
        );
        assert!(diagnosis["summary"].as_str().unwrap().contains("the stack of task \"digger\""), "{diagnosis}");
    }
}

#[test]
fn the_running_tasks_old_context_does_not_choose_the_port() {
    let built = build_with_kernel("STM32G431RB", "ARM_CM4F", &["tasks/main.c", "-O0"]);
    let gallery = Gallery::new("STM32G431RB", &built.elf);
    run_to(&gallery, "settled");
    // The running task has overwritten the EXC_RETURN of a context that is otherwise whole.
    let copy = "pxCurrentTCB->pxStack";
    let assign = |place: String, value: String| {
        gallery.client.call("evaluate_expression", json!({"expression": place, "assign": value}))
    };
    for word in 0..17 {
        assign(format!("{copy}[{word} + 8]"), format!("xIdleTaskHandles[0]->pxTopOfStack[{word}] * ({word} != 8)"));
    }
    assign("pxCurrentTCB->pxTopOfStack".into(), format!("{copy} + 8"));
    // With no task that uses the FPU, the port of the Cortex-M3 with an MPU fits every frame too.
    assign("filter_task->pxTopOfStack".into(), "xIdleTaskHandles[0]->pxTopOfStack".into());
    let list = gallery.client.call("task_list", json!({}));
    assert!(!list.to_string().contains("corrupt"), "{list}");
    assert!(functions(&task(&list, "logger")["frames"]).contains(&"logger"), "{list}");
}

#[test]
fn a_function_that_never_returns_is_not_its_own_caller() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("main.c");
    let main = "__attribute__((noinline)) void set_up(void) { __asm volatile(\"nop\"); }\n\
        __attribute__((naked)) int main(void) { __asm(\"bl set_up\\n nop\\n b .\"); }\n";
    fs::write(&source, main).unwrap();
    let built = super::build("STM32F401RE", &[source.to_str().unwrap()]);
    let gallery = Gallery::new("STM32F401RE", &built.elf);
    run_to(&gallery, "set_up");
    for _ in 0..4 {
        gallery.client.call("debug_step", json!({"mode": "instruction"}));
    }
    assert_eq!(functions(&gallery.client.call("stack_trace", json!({}))["frames"]), ["main"]);
}

#[test]
fn a_thread_ends_wherever_its_kernel_would_return_it_to() {
    for exit in ["-DconfigTASK_RETURN_ADDRESS=0", "-DprvTaskExitError=rt_thread_exit"] {
        let built = build_with_kernel("STM32F103RB", "ARM_CM3", &["tasks/main.c", "-Og", exit]);
        let gallery = Gallery::new("STM32F103RB", &built.elf);
        run_to(&gallery, "settled");
        assert_settled(&gallery.client.call("task_list", json!({})));
    }
}

static FIRMWARE: LazyLock<Built> =
    LazyLock::new(|| build_with_kernel("STM32G431RB", "ARM_CM4F", &["tasks/main.c", "-Og"]));

#[test]
fn before_the_scheduler_and_at_every_instruction_of_a_switch() {
    let gallery = Gallery::new("STM32G431RB", &FIRMWARE.elf);
    let list = || gallery.client.call("task_list", json!({}));
    run_to(&gallery, "main");
    assert_eq!(list()["tasks"], json!([]));
    run_to(&gallery, "vTaskStartScheduler");
    let created = list();
    assert_eq!(created["notes"], json!(["The scheduler has not started."]));
    assert_eq!(functions(&task(&created, "logger")["frames"]), ["logger"]);

    // The switch from `filter`, which uses the FPU, to a task that does not.
    run_to(&gallery, "smooth");
    run_to(&gallery, "PendSV_Handler");
    let stack = |task: &str| gallery.client.call("stack_trace", json!({"task": task}))["frames"].clone();
    let stacks = || ["filter", "sensor"].map(|task| functions(&stack(task)).join(" "));
    let (before, mut steps) = (stacks(), 0);
    assert!(before[0].ends_with("smooth filter") && before[1] == "sensor", "{before:?}");
    loop {
        let stepped = gallery.client.call("debug_step", json!({"mode": "instruction"}));
        match stepped["location"]["function"].as_str().unwrap() {
            "PendSV_Handler" | "xPortPendSVHandler" => steps += 1,
            "vTaskSwitchContext" => drop(gallery.client.call("debug_step", json!({"mode": "out"}))),
            _ => break,
        }
        assert_eq!(stacks(), before, "{stepped}");
    }
    assert!(steps > 20);
}

#[test]
fn a_list_bent_into_a_cycle_ends_with_a_note() {
    let gallery = Gallery::new("STM32G431RB", &FIRMWARE.elf);
    run_to(&gallery, "settled");
    let first = "xSuspendedTaskList.xListEnd.pxNext";
    gallery
        .client
        .call("evaluate_expression", json!({"expression": format!("{first}->pxNext->pxNext"), "assign": first}));
    let list = gallery.client.call("task_list", json!({}));
    assert!(list["notes"][0].as_str().unwrap().starts_with("xSuspendedTaskList is corrupt"), "{list}");
    assert_eq!(list["notes"][1], "The kernel counts 10 tasks, but 6 were found.");
}

#[test]
fn a_fault_in_the_kernel_is_put_down_to_the_task_that_overflowed() {
    let gallery = Gallery::new("STM32G431RB", &FIRMWARE.elf);
    run_to(&gallery, "settled");
    for (expression, value) in [
        ("filter_task->pxStack", "filter_task->pxTopOfStack + 16"),
        ("xNextTaskUnblockTime", "0"),
        ("pxDelayedTaskList", "(List_t *)0x70000000"),
    ] {
        gallery.client.call("evaluate_expression", json!({"expression": expression, "assign": value}));
    }
    gallery.client.call("debug_run", json!({"wait_for_stop_ms": 120_000}));
    let diagnosis = gallery.client.call("fault_diagnose", json!({}));
    assert_eq!(diagnosis["cause"], "stack_overflow", "{diagnosis}");
    assert!(diagnosis["summary"].as_str().unwrap().contains("task \"filter\" is 64 bytes past"), "{diagnosis}");
}

static SETTLED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let gallery = Gallery::new("STM32G431RB", &FIRMWARE.elf);
    run_to(&gallery, "settled");
    gallery.client.call("debug_dump", json!({"path": "a.core"}));
    fs::read(gallery.client.path("a.core")).unwrap()
});

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_damage_to_the_kernels_pointers_still_gives_a_list(
        damage in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index, Option<u32>)>(), 1..30),
    ) {
        let mut bytes = SETTLED.clone();
        let word = |at: usize| u32::from_le_bytes(*SETTLED[at..].first_chunk().unwrap());
        let pointers: Vec<_> = (4096..bytes.len() - 4).step_by(4).filter(|at| word(*at) >> 16 == 0x2000).collect();
        for (at, other, junk) in damage {
            bytes[*at.get(&pointers)..][..4].copy_from_slice(&junk.unwrap_or(word(*other.get(&pointers))).to_le_bytes());
        }
        let (mut dump, programs) = (Dump::parse(&bytes).unwrap(), qemu::programs(&FIRMWARE.elf));
        prop_assert!(rtos::tasks(&mut dump, &programs).unwrap().tasks.len() <= 11);
        prop_assert!(fault::diagnose(&mut dump, &programs, None).is_ok());
    }
}
