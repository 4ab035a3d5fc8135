//! `fault_diagnose` through the real server.

use serde_json::json;

use super::gallery::{BUGS, Bug, CONTEXTS, Context, Gallery, HANDLER_FAULTS, OWN_FAULT_HANDLERS, USE_FPU, functions};
use crate::support::{Client, image, line_of};

fn gallery() -> Gallery {
    Gallery::new("STM32F401RE", &image("crashes"))
}

#[test]
fn every_bug_gets_its_cause_and_line() {
    let gallery = gallery();
    let cases = BUGS.iter().zip(CONTEXTS.into_iter().cycle());
    let wrong: Vec<_> = cases
        .map(|(bug, context)| (bug, if bug.can_happen_in(context) { context } else { Context::Main }))
        .filter_map(|(bug, context)| {
            Some(format!("{} in {context:?}: {}", bug.name, bug.check(&gallery.live(bug.name, context, 0)).err()?))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_fault_reads_the_same_caught_late_dumped_and_asked_twice() {
    let gallery = gallery();
    let live = gallery.live("null_callback", Context::Interrupt, USE_FPU);
    assert_eq!(live["faulted"], true);
    assert_eq!(live["flags"], json!(["INVSTATE", "FORCED"]));
    assert_eq!(live["registers"]["cfsr"], "0x00020000");
    assert_eq!(live["address"], "0x00000000");
    assert_eq!(functions(&live["frames"])[..4], ["?", "finish", "null_callback", "run_chosen"]);
    assert_eq!(gallery.client.call("fault_diagnose", json!({})), live);
    assert_eq!(gallery.late("null_callback", Context::Interrupt, USE_FPU), live);
    assert_eq!(gallery.on_dump([("fault_diagnose", json!({}))]), [live]);
}

#[test]
fn a_fault_taken_by_its_own_handler_is_named_for_it() {
    let gallery = gallery();
    for (name, exception) in
        [("null_member_write", "MemManage"), ("freed_node", "BusFault"), ("divide_by_zero", "UsageFault")]
    {
        let diagnosis = gallery.live(name, Context::Task, OWN_FAULT_HANDLERS);
        Bug::named(name).check(&diagnosis).unwrap();
        assert_eq!(diagnosis["exception"], exception);
    }
}

#[test]
fn the_first_fault_is_blamed_when_its_handler_faults_too() {
    let gallery = gallery();
    for (name, context) in
        [("freed_node", Context::Main), ("null_callback", Context::Task), ("divide_by_zero", Context::Interrupt)]
    {
        let locked = gallery.late(name, context, HANDLER_FAULTS);
        Bug::named(name).check(&locked).unwrap();
        assert_eq!(locked["locked_up"], true, "{locked}");
        Bug::named(name).check(&gallery.late(name, context, HANDLER_FAULTS | OWN_FAULT_HANDLERS)).unwrap();
    }
}

#[test]
fn running_into_a_fault_brings_the_diagnosis() {
    let gallery = gallery();
    gallery.choose("divide_by_zero", Context::Main, 0);
    let stopped = gallery.client.call("debug_run", json!({"wait_for_stop_ms": 120_000}));
    assert_eq!(stopped["reason"], "fault");
    Bug::named("divide_by_zero").check(&stopped["fault"]).unwrap();
}

#[test]
fn a_forgotten_breakpoint_instruction_is_found_with_or_without_a_debugger() {
    let gallery = gallery();
    let (live, late) =
        (gallery.live("breakpoint_left_in", Context::Main, 0), gallery.late("breakpoint_left_in", Context::Main, 0));
    assert_eq!((&live["faulted"], &late["faulted"]), (&json!(false), &json!(true)));
    for diagnosis in [live, late] {
        assert_eq!(diagnosis["cause"], "breakpoint_instruction");
        assert_eq!(diagnosis["location"]["line"], line_of("crashes/stops.c", "guilty: breakpoint_left_in"));
    }
}

#[test]
fn with_nothing_wrong_it_says_where_the_core_is_and_leaves_it_running() {
    let gallery = gallery();
    let spinning = gallery.live("waits_for_ever", Context::Main, 0);
    assert_eq!((&spinning["faulted"], spinning.get("cause")), (&json!(false), None), "{spinning}");
    assert_eq!(spinning["location"]["line"], line_of("crashes/stops.c", "guilty: waits_for_ever"));
    assert!(spinning["summary"].as_str().unwrap().contains("is polling `conversion_done`"), "{spinning}");
    assert!(spinning["summary"].as_str().unwrap().starts_with("No fault"), "{spinning}");
    assert_eq!(gallery.client.call("debug_session_status", json!({}))["state"], "running");
    assert_eq!(gallery.client.call("task_list", json!({}))["tasks"], json!([]));
}

#[test]
fn a_fault_one_step_after_a_null_object_names_the_object() {
    for (bug, file, null) in [("call_through_null_object", "calls", "unprobed"), ("empty_list", "data", "list")] {
        let diagnosis = gallery().live(bug, Context::Main, 0);
        assert!(diagnosis["summary"].as_str().unwrap().contains(&format!("`{null}` is null")), "{diagnosis}");
        assert_eq!(diagnosis["location"]["line"], line_of(&format!("crashes/{file}.c"), &format!("guilty: {bug}")));
    }
}

#[test]
fn a_watchdog_reset_is_read_from_the_reset_flags() {
    let gallery = gallery();
    let diagnosis = gallery.late("watchdog_starved", Context::Main, 0);
    assert_eq!((&diagnosis["faulted"], &diagnosis["cause"]), (&json!(false), &json!("watchdog_reset")), "{diagnosis}");
    assert!(diagnosis["location"].is_null());

    // The flag outlives our own reset, and must not be held against the next run.
    assert_eq!(gallery.live("waits_for_ever", Context::Main, 0).get("cause"), None);
    assert_eq!(gallery.on_dump([("fault_diagnose", json!({}))])[0].get("cause"), None);
}

#[test]
fn a_core_that_may_not_be_halted_still_tells_its_cause() {
    let gallery = gallery();
    gallery.unattended("freed_node", Context::Main, 0);
    let halts = gallery.board.counters().halts;
    let watcher = Client::start(&["--probe", &gallery.probe, "--read-only"]);
    watcher.call("debug_connect", json!({"device": "STM32F401RE", "elf_path": gallery.image}));
    let diagnosis = watcher.call("fault_diagnose", json!({}));
    assert_eq!((&diagnosis["cause"], &diagnosis["address"]), (&json!("bad_address"), &json!("0xdcdcdce0")));
    assert_eq!((&diagnosis["faulted"], &diagnosis["location"]), (&json!(true), &json!(null)));
    watcher.refused("stack_trace", json!({}), "PERMISSION_DENIED");
    assert_eq!(gallery.board.counters().halts, halts);
}
