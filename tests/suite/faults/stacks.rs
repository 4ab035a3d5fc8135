//! `stack_trace` through the real server.

use serde_json::json;

use super::gallery::{CONTEXTS, Context, Gallery, USE_FPU, functions};
use crate::support::image;

#[test]
fn exception_frames_of_each_kind_are_crossed() {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    for context in CONTEXTS {
        // Both handlers leave by a tail call, and so have no frame.
        let outer: &[&str] = match context {
            Context::Main => &["main", "Reset_Handler"],
            Context::Interrupt => &["raise_interrupt", "main", "Reset_Handler"],
            Context::Task => &[],
        };
        for options in [0, USE_FPU] {
            gallery.late("divide_by_zero", context, options);
            let trace = gallery.client.call("stack_trace", json!({}));
            let inner = ["sleep_for_ever", "log_fault", "mean", "divide_by_zero", "run_chosen"];
            assert_eq!(functions(&trace["frames"]), [&inner, outer].concat(), "{trace}");
            assert_eq!(trace["end"], "reached the outermost frame");
            assert_eq!(trace["frames"][2]["interrupted_by"], "HardFault");
            assert_eq!(
                trace["frames"][2]["arguments"],
                json!([{"name": "total", "value": "100"}, {"name": "count", "value": "0"}])
            );
            assert_eq!(
                gallery.client.call("evaluate_expression", json!({"expression": "total", "frame": 2}))["value"],
                100
            );
        }
    }
}

#[test]
fn a_damaged_stack_ends_with_its_reason_and_no_invented_frame() {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    for (bug, frames, reason) in [
        ("string_smashes_return", &["HardFault_Handler", "?"][..], "0x41414140 is not in the code"),
        ("endless_recursion", &["HardFault_Handler"], "not on the stack"),
    ] {
        gallery.live(bug, Context::Main, 0);
        let trace = gallery.client.call("stack_trace", json!({}));
        assert_eq!(functions(&trace["frames"]), frames);
        assert!(trace["end"].as_str().unwrap().contains(reason), "{trace}");
    }
}

#[test]
fn recursion_is_folded_and_frames_keep_their_numbers() {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    gallery.choose("endless_recursion", Context::Main, 0);
    gallery.client.call("breakpoint_set", json!({"location": "walk", "condition": "depth == 20"}));
    assert_eq!(gallery.client.call("debug_run", json!({"wait_for_stop_ms": 120_000}))["reason"], "breakpoint-hit");

    let trace = gallery.client.call("stack_trace", json!({"locals": true}));
    assert_eq!(functions(&trace["frames"])[..3], ["walk", "walk", "endless_recursion"]);
    assert_eq!((&trace["frames"][1]["repeated_frames"], &trace["frames"][2]["frame"]), (&json!(19), &json!(21)));
    assert_eq!(trace["frames"][1]["locals"][0]["name"], "path");
    let later = gallery.client.call("stack_trace", json!({"start": 19}));
    assert_eq!(functions(&later["frames"])[..3], ["walk", "walk", "endless_recursion"]);
    assert_eq!(gallery.client.call("evaluate_expression", json!({"expression": "path[0]", "frame": 19}))["value"], 1);
    gallery.client.refused("evaluate_expression", json!({"expression": "depth", "frame": 99}), "INVALID_ARGUMENT");
    gallery.client.refused("stack_trace", json!({"task": "idle"}), "INVALID_ARGUMENT");
}

#[test]
fn a_second_elf_file_is_unwound_too_and_none_still_gives_the_faulting_address() {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    let known = gallery.live("divide_by_zero", Context::Main, 0);
    gallery.client.call("debug_dump", json!({"path": "a.core"}));
    let diagnose = |mut connection: serde_json::Value| {
        connection["dump"] = json!("a.core");
        let session = gallery.client.call("debug_connect", connection)["session_id"].clone();
        gallery.client.call("fault_diagnose", json!({"session_id": session}))
    };
    assert_eq!(
        functions(&diagnose(json!({"extra_elf_paths": [image("crashes")]}))["frames"]),
        functions(&known["frames"])
    );

    let bare = diagnose(json!({}));
    assert_eq!(
        (&bare["cause"], &bare["location"]["address"]),
        (&known["cause"], &known["location"]["address"]),
        "{bare}"
    );
    assert_eq!(functions(&bare["frames"]), ["?"]);
}
