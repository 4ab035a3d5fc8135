//! The gallery of bugs that do not crash, on five cores, from two compilers, at -O0 and -O2, and on FreeRTOS.

use serde_json::json;
use stm32_mcp::internals::firmware::Program;

use super::gallery::{CONTEXTS, Context};
use super::mistakes::Checked;
use super::{build, build_with_kernel};
use crate::support::{compile_rust, line_of};

const EVERYWHERE: [&str; 7] = [
    "-Icrashes",
    "crashes/main.c",
    "mistakes/common.c",
    "mistakes/unwritten.c",
    "mistakes/heap.c",
    "mistakes/buffers.c",
    "mistakes/stacks.c",
];

fn without_kernel(chip: &str, options: &[&str], expected: usize) {
    // At -O2 clang gives some unwritten values a value, and unrolls the short loops.
    let levels = if options.contains(&"--clang") { &["-O0"][..] } else { &["-O0", "-O2"] };
    for (turn, &level) in levels.iter().enumerate() {
        let built =
            build(chip, &[&EVERYWHERE, &["mistakes/races.c", "mistakes/peripherals.c", level][..], options].concat());
        let gallery = Checked::new(chip, &built.elf);
        assert_eq!(gallery.assert_all_found(|index, _| Some(CONTEXTS[(index + turn + 1) % 3])), expected, "{level}");
    }
}

#[test]
fn on_a_cortex_m0_plus() {
    without_kernel("STM32G071RB", &[], 49);
}

/// Without a section for each variable, GCC reaches many from one base address.
#[test]
fn on_a_cortex_m3_with_section_anchors() {
    without_kernel("STM32F103RB", &["-fno-data-sections"], 49);
}

#[test]
fn on_a_cortex_m4() {
    without_kernel("STM32F407VG", &[], 56);
}

#[test]
fn on_a_cortex_m7() {
    without_kernel("STM32H745ZI", &[], 53);
}

#[test]
fn on_a_cortex_m33() {
    without_kernel("STM32L552ZE", &[], 50);
}

#[test]
fn from_clang() {
    without_kernel("STM32F407VG", &["--clang", "-Wno-unknown-attributes"], 56);
}

#[test]
fn on_freertos() {
    for level in ["-O0", "-O2"] {
        let built = build_with_kernel(
            "STM32G431RB",
            "ARM_CM4F",
            &[&EVERYWHERE, &["crashes/kernel.c", "mistakes/kernel.c", level][..]].concat(),
        );
        let gallery = Checked::new("STM32G431RB", &built.elf);
        assert_eq!(gallery.assert_all_found(|_, _| Some(Context::Task)), 52, "{level}");
    }
}

/// Unoptimised, since the optimiser inlines the functions by which the heap is known.
#[test]
fn on_rusts_heap() {
    let folder = tempfile::tempdir().unwrap();
    let bugs = [
        ("filled_past_capacity", "heap_overflow"),
        ("pointer_outlives_box", "use_after_free"),
        ("pointer_outlives_growth", "use_after_free"),
        ("dropped_twice", "double_free"),
    ];
    let elf = folder.path().join("mistakes.elf");
    compile_rust(&elf, "mistakes-rust", "mistakes-rust", "0");
    let client = Checked::new("STM32F401RE", &elf).client;
    let address = Program::load(&elf).unwrap().symbol("CHOICE").unwrap().address;
    let run = |choice: u32| {
        client.call("debug_reset", json!({"halt": true}));
        client.call("memory_write", json!({"address": address, "bytes_hex": hex::encode(choice.to_le_bytes())}));
        client.call("debug_run", json!({"to": "sleep_for_ever", "wait_for_stop_ms": 300}))
    };
    for (choice, (name, check)) in (0..).step_by(2).zip(bugs) {
        let (bug, twin) = (run(choice), run(choice + 1));
        let (found, line) = (&bug["findings"][0], line_of("mistakes-rust/src/main.rs", &format!("guilty: {name}")));
        assert!(found["check"] == check && found["location"]["line"] == line, "{name}: {bug}");
        assert!(twin["ok"] == true && twin["state"] == "halted", "the twin of {name}: {twin}");
    }
}
