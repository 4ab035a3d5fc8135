//! GDB opens our dumps, and finds the same frames in them as each of our three ways of unwinding.

use std::process::Command;

use regex::Regex;
use serde_json::json;

use super::gallery::{Context, Gallery, USE_FPU, functions};
use super::{GALLERY, build};
use crate::support::output_of;

/// The function and line of each frame of the last thread that GDB finds in a dump of the board.
fn gdb_frames(gallery: &Gallery, thread: &str) -> Vec<(String, u64)> {
    gallery.client.call("debug_dump", json!({"path": "a.core"}));
    let mut gdb = Command::new("gdb-multiarch");
    gdb.args([
        "-nx",
        "-batch",
        "-ex",
        "set backtrace past-main",
        "-ex",
        "set width 0",
        "-ex",
        thread,
        "-ex",
        "echo trace:\\n",
        "-ex",
        "bt",
    ]);
    let printed = output_of(gdb.arg(&gallery.image).arg(gallery.client.path("a.core")));
    let frame = Regex::new(r"(?m)^#\d+ +(?:0x\w+ in )?(\w+) \(.* at \S+:(\d+)$").unwrap();
    let frames = frame.captures_iter(printed.split("trace:").last().unwrap());
    frames.map(|frame| (frame[1].to_owned(), frame[2].parse().unwrap())).collect()
}

#[test]
fn gdb_finds_our_frames_in_our_dumps() {
    let built = build("STM32G431RB", &[&GALLERY[..], &["-Og"]].concat());
    let gallery = Gallery::new("STM32G431RB", &built.elf);
    for (bug, context, options) in [
        ("divide_by_zero", Context::Main, 0),
        ("freed_node", Context::Interrupt, USE_FPU),
        ("assertion_fails", Context::Interrupt, 0),
        ("misaligned_word", Context::Task, USE_FPU),
    ] {
        let diagnosis = gallery.late(bug, context, options);
        let in_task = context == Context::Task;
        let ours = if in_task { diagnosis } else { gallery.client.call("stack_trace", json!({})) };
        let frames = ours["frames"].as_array().unwrap().iter();
        let ours: Vec<_> = frames
            .map(|frame| (frame["function"].as_str().unwrap().to_owned(), frame["line"].as_u64().unwrap()))
            .collect();
        assert!(ours.len() >= 3);
        assert_eq!(gdb_frames(&gallery, if in_task { "thread 2" } else { "thread 1" }), ours, "{bug}");
    }
}

#[test]
fn exception_tables_and_bare_instructions_give_the_frames_that_debug_frame_does() {
    for optimisation in ["-O0", "-O2"] {
        let built = build("STM32G431RB", &[&GALLERY[..], &[optimisation, "-funwind-tables"]].concat());
        let without = |name: &str, options: &[&str]| {
            let copy = built.folder.path().join(name);
            output_of(Command::new("arm-none-eabi-objcopy").args(options).arg(&built.elf).arg(&copy));
            copy
        };
        let variants =
            [without("exidx.elf", &["--strip-debug"]), without("bare.elf", &["--strip-debug", "-R.ARM.exidx"])];
        let stripped = without("stripped.elf", &["--strip-all"]);
        let gallery = Gallery::new("STM32G431RB", &built.elf);
        for bug in ["assertion_fails", "copy_from_absent_flash", "null_callback"] {
            gallery.late(bug, Context::Interrupt, USE_FPU);
            gallery.client.call("debug_dump", json!({"path": "a.core"}));
            let frames = |elf| {
                let session =
                    gallery.client.call("debug_connect", json!({"dump": "a.core", "elf_path": elf}))["session_id"]
                        .clone();
                let trace = gallery.client.call("stack_trace", json!({"session_id": session}));
                gallery.client.call("debug_disconnect", json!({"session_id": session}));
                trace["frames"].clone()
            };
            let addresses = |elf| {
                let mut all: Vec<_> =
                    frames(elf).as_array().unwrap().iter().map(|frame| frame["address"].clone()).collect();
                all.dedup();
                all
            };
            assert_eq!(functions(&frames(&built.elf)).last(), Some(&"Reset_Handler"));
            let expected = addresses(&built.elf);
            variants
                .iter()
                .for_each(|variant| assert_eq!(addresses(variant), expected, "{bug} {optimisation} {variant:?}"));
            // With no symbols either, the C library has no tables, so the trace may be shorter but never different.
            let found = addresses(&stripped);
            assert!(found.len() >= 2 && expected.starts_with(&found), "{bug} {optimisation}: {found:?} {expected:?}");
        }
    }
}

/// GDB is no judge of this, since it trusts the tables there.
#[test]
fn callers_are_found_at_every_instruction_of_an_epilogue_that_clang_does_not_describe() {
    let program = "#define KEPT __attribute__((noinline))
volatile int seen;
KEPT void leaf(void) { seen++; }
KEPT void inner(int n) { volatile int pad[5] = {n}; leaf(); seen = pad[0] + n; }
KEPT void jumper(int n) { inner(n); seen = n; leaf(); }
KEPT void outer(void) { jumper(seen); seen = 0; }
int main(void) { for (;;) outer(); }
";
    for (chip, frame_pointer) in [("STM32G431RB", "-fno-omit-frame-pointer"), ("STM32G071RB", "-fomit-frame-pointer")] {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("main.c");
        std::fs::write(&source, program).unwrap();
        let built = build(chip, &[source.to_str().unwrap(), "--clang", "-O2", "-w", frame_pointer]);
        let gallery = Gallery::new(chip, &built.elf);
        let mut stop = gallery.client.call("debug_run", json!({"to": "inner", "wait_for_stop_ms": 1000}));
        assert_eq!(stop["location"]["function"], "inner");
        while stop["location"]["function"] != "outer" {
            let trace = gallery.client.call("stack_trace", json!({}));
            assert!(functions(&trace["frames"]).windows(2).any(|pair| pair == ["outer", "main"]), "{trace}");
            stop = gallery.client.call("debug_step", json!({"mode": "instruction"}));
        }
    }
}
