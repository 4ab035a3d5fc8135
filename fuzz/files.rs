//! Users' files and expressions, through the tools that read them.

use std::sync::LazyLock;

use serde_json::{Value, json};
use stm32_mcp::internals::chip::Chip;
use stm32_mcp::internals::firmware::image::{Image, hex};
use stm32_mcp::internals::flash::Plan;
use stm32_mcp::internals::project::launch::Launch;
use stm32_mcp::internals::settings::Policy;

use crate::Target;
use crate::server::{call, dump_at, repository, save};

pub const TARGETS: &[Target] = &[
    Target { name: "ioc", seeds: || vec![read("tests/suite/cubemx/board.ioc")], run: ioc },
    Target { name: "log", seeds: || vec![read("tests/suite/project/fixtures/every-tool.log")], run: log },
    Target { name: "project", seeds: project_seeds, run: project },
    Target { name: "svd", seeds: || vec![read("tests/suite/chips/constructs.svd")], run: svd },
    Target { name: "expression", seeds: || EXPRESSIONS.map(Vec::from).into(), run: expression },
    Target { name: "image", seeds: image_seeds, run: image },
    Target { name: "dwarf", seeds: || ["values-optimised", "dialects"].map(elf).into(), run: dwarf },
    Target { name: "dump", seeds: || vec![read("tests/suite/faults/format-1.core")], run: dump },
];

/// An input's first byte chooses one of these.
const PROJECT_FILES: [&str; 7] = [
    "tests/suite/project/fixtures/keil/app.uvprojx",
    "tests/suite/project/fixtures/iar/app.ewp",
    "tests/suite/project/fixtures/cubeide/.cproject",
    "tests/oracles/project/fixtures/c/Makefile",
    "tests/oracles/project/fixtures/c/CMakeLists.txt",
    "tests/oracles/project/fixtures/c/CMakePresets.json",
    "tests/oracles/project/fixtures/rust/Cargo.toml",
];

const EXPRESSIONS: [&str; 6] = [
    "message.name == \"uart\" && names[0] != \"on\" ? grid[1][2]@2 : -u64 >> 3",
    "(unsigned long long)single * sizeof(struct hidden[9]) % 0x7f + 1e3f",
    "*(char (*)[4])&frame",
    "BIT(3) | DEVICE->control ^ ~$pc",
    "other.c::twin",
    "main.c:100",
];

fn read(path: &str) -> Vec<u8> {
    std::fs::read(repository(path)).unwrap()
}

fn elf(name: &str) -> Vec<u8> {
    read(&format!("hil/firmware/images/{name}.elf"))
}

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

fn project_seeds() -> Vec<Vec<u8>> {
    (0..).zip(PROJECT_FILES).map(|(index, file)| [vec![index], read(file)].concat()).collect()
}

fn project(bytes: &[u8]) {
    let Some((choice, bytes)) = bytes.split_first() else { return };
    let index = usize::from(*choice) % PROJECT_FILES.len();
    save(&format!("{index}/.project"), &read("tests/suite/project/fixtures/cubeide/.project"));
    save(&format!("{index}/CMakeLists.txt"), &read(PROJECT_FILES[4]));
    let (source, name) = (save("extra.c", b""), PROJECT_FILES[index].rsplit('/').next().unwrap());
    let project = save(&format!("{index}/{name}"), bytes);
    call("project_inspect", json!({"project": project}));
    call("project_inspect", json!({"project": project, "options": ""}));
    call("project_edit", json!({"project": project, "add_defines": ["A"], "add_sources": [source]}));
    call("project_edit", json!({"project": project, "remove_defines": ["DEBUG"], "add_include_paths": ["."]}));
    let _ = Launch::parse(&String::from_utf8_lossy(bytes), None, "/".as_ref());
}

fn svd(bytes: &[u8]) {
    call("chip_info", json!({"svd": save("acme.svd", bytes), "register": "UART0"}));
}

fn expression(bytes: &[u8]) {
    static SESSION: LazyLock<Value> = LazyLock::new(|| {
        let elf = repository("hil/firmware/images/values.elf");
        call("debug_connect", json!({"dump": dump_at("values", "consume"), "elf_path": elf})).unwrap()
    });
    let (text, session) = (String::from_utf8_lossy(bytes), &SESSION["session_id"]);
    call("evaluate_expression", json!({"expression": text, "session_id": session}));
    call("code_lookup", json!({"query": text, "disassemble": true}));
}

fn image_seeds() -> Vec<Vec<u8>> {
    let demo = Image::load(&repository("hil/firmware/images/demo.elf"), None).unwrap();
    vec![elf("demo"), hex::write(&demo.segments).into(), demo.segments[0].bytes.clone()]
}

fn image(bytes: &[u8]) {
    static CHIP: LazyLock<Chip> = LazyLock::new(|| Chip::named("STM32F401RE").unwrap());
    let image = Image::load(&save("app.bin", bytes), None);
    if let Ok(plan) = image.and_then(|image| Plan::new(&CHIP, None, &image, &Policy::default())) {
        assert!(plan.sectors.iter().all(|sector| sector.range.start() >> 24 == 0x08));
    }
}

/// Makes each call on a session, if one opens.
fn examine(connect: Value, calls: &[(&str, Value)]) {
    if call("debug_connect", connect).is_some() {
        calls.iter().for_each(|(tool, arguments)| drop(call(tool, arguments.clone())));
        call("debug_disconnect", json!({})).unwrap();
    }
}

fn dwarf(bytes: &[u8]) {
    static DUMP: LazyLock<String> = LazyLock::new(|| dump_at("values-optimised", "consume"));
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
    let connect = json!({"dump": save("a.core", bytes), "elf_path": repository("hil/firmware/images/crashes.elf")});
    let calls =
        [("fault_diagnose", json!({})), ("stack_trace", json!({"locals": true})), ("peripheral_check", json!({}))];
    examine(connect, &calls);
}
