//! `code_lookup` and `firmware_inspect` against binutils, and on images that the tests link.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::json;

use crate::support::{Client, compile, image, line_of, output_of};

/// Without remarks, spaces or `0x`, in which the two differ.
fn plain(instruction: &str) -> String {
    // objdump gives a floating-point constant in its encoded form, and its value in the remark.
    let value =
        instruction.split_whitespace().last().filter(|_| instruction.contains("vmov.f32") && instruction.contains('@'));
    let instruction =
        value.map_or(instruction.into(), |value| format!("{}#{value}", instruction.split('#').next().unwrap()));
    instruction.split([';', '@', '<']).next().unwrap().split_whitespace().collect::<String>().replace("0x", "")
}

#[test]
fn listings_are_objdumps() {
    let (client, file) = (Client::start(&[]), image("values-optimised"));
    let dump = output_of(Command::new("arm-none-eabi-objdump").args(["-d", "--no-show-raw-insn"]).arg(&file));
    let line =
        |line: &str| line.split_once(":\t").map(|(address, text)| (format!("0x{:0>8}", address.trim()), plain(text)));
    let expected: BTreeMap<_, _> = dump.lines().filter_map(line).collect();
    let mut compared = 0;
    for function in ["main", "in_pieces", "scale", "choose", "other_work", "sensors::Sensor::read", "Reset_Handler"] {
        let found = client.call("code_lookup", json!({"file": file, "query": function, "disassemble": true}));
        let lines = found["disassembly"].as_array().unwrap().iter().filter_map(|line| line.as_str()?.split_once(' '));
        for (address, text) in lines.filter(|(address, _)| address.starts_with("0x")) {
            assert_eq!(plain(text), expected[address], "{function} at {address}");
            compared += 1;
        }
    }
    assert!(compared > 200, "only {compared} instructions");
}

#[test]
fn sizes_are_those_of_size() {
    let client = Client::start(&[]);
    for name in ["values", "demo"] {
        let table = output_of(Command::new("arm-none-eabi-size").arg(image(name)));
        let sizes: Vec<u64> =
            table.lines().nth(1).unwrap().split_whitespace().map_while(|word| word.parse().ok()).collect();
        let ours = client.call("firmware_inspect", json!({"file": image(name)}));
        assert_eq!(
            (&ours["flash_bytes"], &ours["ram_bytes"]),
            (&json!(sizes[0] + sizes[1]), &json!(sizes[1] + sizes[2])),
            "{name}"
        );
    }
}

/// The records of discarded code are left at address 0, where a chip may have real code too.
#[test]
fn code_at_address_zero_is_told_from_discarded_code() {
    let client = Client::start(&[]);
    let (script, file) = (client.path("zero.ld"), client.path("zero.elf"));
    std::fs::write(
        &script,
        "ENTRY(main) SECTIONS { .text 0 : { *(.text.consume) *(.text*) } .data 0x20000000 : { *(.data*) } }",
    )
    .unwrap();
    let script = format!("-T{}", script.display());
    compile(&file, "STM32F401RE", &["--no-startup", "-O0", &script, "values/main.c", "values/other.c"]);
    let look_up = |query: &str| client.call("code_lookup", json!({"file": file, "query": query}));
    assert_eq!(look_up("consume")["matches"][0]["address"], "0x00000000");
    let statement = line_of("values/other.c", "in consume");
    for address in (0..40).step_by(2) {
        let found = &look_up(&format!("{address:#x}"))["matches"][0];
        assert!(
            found["function"] == "consume"
                && (statement - 1..=statement + 4).contains(&found["line"].as_u64().unwrap()),
            "{found}"
        );
    }
    for query in ["unused_function".into(), format!("other.c:{}", line_of("values/other.c", "never linked"))] {
        assert!(look_up(&query)["note"].as_str().unwrap().contains("discarded by the linker"), "{query}");
    }
}

#[test]
fn a_line_that_only_calls_an_inline_function_is_not_passed_over() {
    let client = Client::start(&[]);
    let (file, line) = (client.path("lto.elf"), line_of("values/main.c", "calls an inlined function"));
    let flags = ["values/classes.cpp", "values/other.c", "-Os", "-flto", "-Wno-odr", "-fno-exceptions"];
    compile(&file, "STM32F401RE", &flags);
    let first_address = |query: &str| {
        client.call("code_lookup", json!({"file": file, "query": query}))["matches"][0]["address"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(first_address(&format!("main.c:{line}")) <= first_address("twice_clamped"));
}
