//! Users' files and expressions, through the tools that read them.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};
use stm32_mcp::internals::ops::test::{Suite, junit, results_in};

use crate::Target;
use crate::server::{call, dump_at, elf, image, read, save};

pub const TARGETS: &[Target] = &[
    Target { name: "ioc", seeds: || vec![read("tests/suite/cubemx/board.ioc")], run: ioc },
    Target { name: "log", seeds: || vec![read("tests/suite/project/fixtures/every-tool.log")], run: log },
    Target { name: "svd", seeds: || vec![read("tests/suite/chips/constructs.svd")], run: svd },
    Target { name: "expression", seeds: || EXPRESSIONS.map(Vec::from).into(), run: expression },
    Target { name: "test-output", seeds: || TEST_OUTPUTS.map(Vec::from).into(), run: test_output },
    Target { name: "dwarf", seeds: || ["values-optimised", "dialects"].map(elf).into(), run: dwarf },
    Target { name: "dump", seeds: || vec![read("tests/suite/faults/format-1.core")], run: dump },
];

/// One for each framework that prints its results.
const TEST_OUTPUTS: [&str; 6] = [
    "a.c:7:sum:FAIL: Expected 1 Was 2\n(a.c:8) b:PASS\nfile://a.c:9 c:IGNORE\n<SRCREF line=7 file=\"a.c\">d</SRCREF> PASS\n\
     4 Tests 1 Failures 1 Ignored \n",
    "Unity test run 1 of 1\nTEST(g, a) PASS (1 ms)\nIGNORE_TEST(g, b)\nTEST(g, c)a.c:3::FAIL: x\n3 Tests 1 Failures 1 Ignored\n",
    "TEST(g, a) - 0 ms\nTEST(g, b)\na.cpp:9: error: Failure in TEST(g, b)\n\texpected <1>\n - 1 ms\n.!\n\
     Errors (1 failures, 3 tests, 2 ran, 2 checks, 1 ignored, 0 filtered out, 1 ms)\n",
    "[==========] Running 2 tests from 1 test suite.\n[ RUN      ] G.a\n[       OK ] G.a (0 ms)\n[ RUN      ] G.b\n\
     a.cpp:5: Failure\nValue of: x\n[  FAILED  ] G.b (0 ms)\n[==========] 2 tests from 1 test suite ran.\n\
     [  FAILED  ] 1 test, listed below:\n",
    "Running TESTSUITE s\nSTART - a\n    Assertion failed at m.c:9: a: x\n FAIL - a in 0.001 seconds\n\
     - SKIP - [s.c] duration = 0.000 seconds\nPROJECT EXECUTION FAILED\n",
    "(1/2) running `a`...\n\x1b[32m(2/2) ignoring `b`...\x1b[0m\nall tests passed!\n",
];

const EXPRESSIONS: [&str; 6] = [
    "message.name == \"uart\" && names[0] != \"on\" ? grid[1][2]@2 : -u64 >> 3",
    "(unsigned long long)single * sizeof(struct hidden[9]) % 0x7f + 1e3f",
    "*(char (*)[4])&frame",
    "BIT(3) | DEVICE->control ^ ~$pc",
    "other.c::twin",
    "main.c:100",
];

fn ioc(bytes: &[u8]) {
    let path = save("board.ioc", bytes);
    call("cubemx_inspect_ioc", json!({"path": path}));
    for mut request in [
        json!({"pin_assignments": [{"signal": "USART1_TX"}, {"signal": "TIM1_CH1"}, {"pin": "PB0", "signal": "GPIO_EXTI"}]}),
        json!({"interrupts": [{"name": "USART2", "priority": 3}], "dma_requests": [{"request": "USART2_RX"}]}),
        json!({"removed_peripherals": ["USART2"], "removed_pins": ["PA5"], "parameter_updates": {"RCC.A": "1"}}),
    ] {
        request["path"] = json!(path);
        call("cubemx_plan_ioc_changes", request);
    }
}

fn log(bytes: &[u8]) {
    call("build_explain", json!({"log_path": save("build.log", bytes)})).unwrap();
}

fn test_output(bytes: &[u8]) {
    let cases = results_in(&String::from_utf8_lossy(bytes));
    roxmltree::Document::parse(&junit(&[Ok(Suite { cases, ..Suite::default() })])).unwrap();
}

fn svd(bytes: &[u8]) {
    call("chip_info", json!({"svd": save("acme.svd", bytes), "register": "UART0"}));
}

fn expression(bytes: &[u8]) {
    static SESSION: LazyLock<Value> = LazyLock::new(|| {
        let elf = image("values");
        call("debug_connect", json!({"dump": dump_at(&elf, "consume"), "elf_path": elf})).unwrap()
    });
    let (text, session) = (String::from_utf8_lossy(bytes), &SESSION["session_id"]);
    call("evaluate_expression", json!({"expression": text, "session_id": session}));
    call("code_lookup", json!({"query": text, "disassemble": true}));
}

/// Makes each call on a session, if one opens.
fn examine(connect: Value, calls: &[(&str, Value)]) {
    if call("debug_connect", connect).is_some() {
        calls.iter().for_each(|(tool, arguments)| drop(call(tool, arguments.clone())));
        call("debug_disconnect", json!({})).unwrap();
    }
}

fn dwarf(bytes: &[u8]) {
    static DUMP: LazyLock<PathBuf> = LazyLock::new(|| dump_at(&image("values-optimised"), "consume"));
    let mut calls =
        vec![("stack_trace", json!({"locals": true})), ("fault_diagnose", json!({})), ("firmware_inspect", json!({}))];
    calls.extend(
        ["message", "flags", "frame", "storage", "grid"]
            .map(|name| ("evaluate_expression", json!({"expression": name}))),
    );
    calls.extend(
        ["clamp", "main.c:100", "leaf.c:5", "Diamond", "in_"]
            .map(|query| ("code_lookup", json!({"query": query, "disassemble": true}))),
    );
    examine(json!({"dump": *DUMP, "elf_path": save("app.elf", bytes)}), &calls);
}

fn dump(bytes: &[u8]) {
    let connect = json!({"dump": save("a.core", bytes), "elf_path": image("crashes")});
    let calls =
        [("fault_diagnose", json!({})), ("stack_trace", json!({"locals": true})), ("peripheral_check", json!({}))];
    examine(connect, &calls);
}
