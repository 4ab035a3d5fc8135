//! `debug_dump`, and sessions on dumps.

use std::fs;

use serde_json::json;

use super::gallery::{Context, Gallery};
use crate::support::{Client, image, repository};

/// Written by the first release, and never to be replaced: every later one must open it.
pub const SAMPLE: &str = "tests/suite/faults/format-1.core";

#[test]
fn read_only_tools_answer_from_a_dump_as_they_did_live() {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    gallery.live("count_underflow", Context::Task, 0);
    let calls = [
        ("stack_trace", json!({"locals": true})),
        ("evaluate_expression", json!({"expression": "choice"})),
        ("memory_read", json!({"address": "0x08000000", "length": 32})),
        ("memory_read", json!({"address": "0x20017ff0", "length": 16})),
        ("register_read", json!({"registers": ["pc", "psp", "control", "s3", "RCC.CR", "SCB.CFSR"]})),
    ];
    let live = calls.clone().map(|(tool, arguments)| gallery.client.call(tool, arguments));
    assert_eq!(gallery.on_dump(calls), live);
}

#[test]
fn a_dump_cannot_be_run_and_says_what_it_lacks() {
    let client = Client::start(&[]);
    client.call("debug_connect", json!({"dump": repository(SAMPLE)}));
    client.refused("debug_run", json!({}), "UNSUPPORTED");
    client.refused("memory_write", json!({"address": "0x20000000", "bytes_hex": "00"}), "UNSUPPORTED");
    let error = client.refused("memory_read", json!({"address": "0x0800f000", "length": 4}), "MEMORY_UNREADABLE");
    assert!(error["message"].as_str().unwrap().contains("does not hold"), "{error}");
}

#[test]
fn the_sample_of_format_1_still_opens() {
    let client = Client::start(&[]);
    let opened = client.call("debug_connect", json!({"dump": repository(SAMPLE)}));
    assert_eq!((&opened["device"], &opened["simulated"]), (&json!("STM32F103C8"), &json!(true)));
    let diagnosis = client.call("fault_diagnose", json!({}));
    assert_eq!(
        (&diagnosis["cause"], &diagnosis["registers"]["cfsr"]),
        (&json!("divide_by_zero"), &json!("0x02000000"))
    );
    assert_eq!(client.call("memory_read", json!({"address": "0x08000000", "length": 4}))["bytes_hex"], "00500020");
}

#[test]
fn another_build_is_noticed() {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    gallery.client.call("debug_dump", json!({"path": "a.core"}));
    for (name, matches) in [("crashes", true), ("demo", false)] {
        let opened = gallery.client.call("debug_connect", json!({"dump": "a.core", "elf_path": image(name)}));
        assert_eq!(opened["image_matches"], matches, "{opened}");
    }
}

#[test]
fn only_an_older_dump_is_overwritten_and_extra_memory_must_be_safe_to_read() {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    let client = &gallery.client;
    fs::write(client.path("main.c"), "int main;").unwrap();
    client.refused("debug_dump", json!({"path": "main.c"}), "FILE_EXISTS");
    assert_eq!(fs::read_to_string(client.path("main.c")).unwrap(), "int main;");
    client.refused("debug_dump", json!({"path": "a.core", "extra_ranges": ["0x40004400+16"]}), "INVALID_ARGUMENT");

    client.call("debug_dump", json!({"path": "a.core"}));
    let again =
        client.call("debug_dump", json!({"path": "a.core", "extra_ranges": ["0x08040000+64", "0x70000000+64"]}));
    assert!(again["regions"].as_array().unwrap().iter().any(|region| region["address"] == "0x08040000"), "{again}");
    assert_eq!(again["unreadable"], json!([{"address": "0x70000000", "length": 64}]));
}

#[test]
fn files_that_are_no_dump_or_a_newer_one_are_refused_with_the_reason() {
    let client = Client::start(&[]);
    let sample = fs::read(repository(SAMPLE)).unwrap();
    let mut newer = sample.clone();
    newer[memchr::memmem::find(&sample, b"\"version\":1").unwrap() + 10] = b'2';
    for (bytes, code, reason) in [
        (newer, "UNSUPPORTED", "format 2"),
        (sample[..sample.len() / 2].to_vec(), "INVALID_FILE", "cut short"),
        (fs::read(image("demo")).unwrap(), "INVALID_FILE", "is a program"),
        (Vec::new(), "INVALID_FILE", "not a core dump"),
    ] {
        fs::write(client.path("bad.core"), bytes).unwrap();
        let error = client.refused("debug_connect", json!({"dump": "bad.core"}), code);
        assert!(error["message"].as_str().unwrap().contains(reason), "{error}");
    }
}
