//! Time and peak memory to the first backtrace with a 50 MB ELF, beside GDB. Needs the cross compiler and GDB.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::support::{Client, SimServer, compile, memory_mib, mib_in, output_of};

const CHIP: &str = "STM32F401RE";
const ELF_BYTES: u64 = 50_000_000;

/// A unit like those of a large project: many types, and many functions of which the linker keeps one.
fn filler() -> String {
    let mut source =
        String::from("static volatile int sink;\n__attribute__((constructor)) static void kept(void) { sink = 1; }\n");
    for index in 0..150 {
        let members: String = (0..12).map(|member| format!("int member_{member}; ")).collect();
        writeln!(source, "struct record_{index} {{ {members}struct record_{index} *next; }};").unwrap();
        let body =
            "int sum = 0; for (int i = 0; i < n; i++, p = p->next) { sum += p->member_3 * i; sink = sum; } return sum;";
        writeln!(source, "__attribute__((used)) static int walk_{index}(struct record_{index} *p, int n) {{ {body} }}")
            .unwrap();
    }
    source
}

/// The values program, linked with as many copies of the filler as make up the size.
fn build(folder: &Path, image: &Path) {
    let (source, object) = (folder.join("filler.c"), folder.join("filler.o"));
    std::fs::write(&source, filler()).unwrap();
    let flags = "-c -g -O2 -ffunction-sections -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16";
    output_of(Command::new("arm-none-eabi-gcc").args(flags.split(' ')).arg(&source).arg("-o").arg(&object));
    let link = |copies: u64| {
        let fillers = vec![object.to_str().unwrap(); copies as usize];
        compile(image, CHIP, &[&fillers[..], &["values/main.c", "values/other.c"]].concat());
        image.metadata().unwrap().len()
    };
    let (one, eleven) = (link(1), link(11));
    let copies = ELF_BYTES.div_ceil((eleven - one) / 10) + 1;
    println!("An ELF of {:.1} MB, in {} units.\n", link(copies) as f64 / 1e6, copies + 3);
}

pub fn run() {
    let (board, folder) = (SimServer::start(CHIP, &[]), tempfile::tempdir().unwrap());
    let (image, dump) = (folder.path().join("large.elf"), folder.path().join("large.core"));
    build(folder.path(), &image);
    let arguments = ["--probe", &board.probe(), "--root", folder.path().to_str().unwrap()];
    let connect = json!({"device": CHIP, "elf_path": image, "halt_on_connect": true});

    let mut first = Client::start(&arguments);
    first.call("debug_connect", connect.clone());
    first.call("flash_program", json!({"file": image, "confirm": true, "run": false}));
    first.call("debug_run", json!({"to": "in_pieces", "wait_for_stop_ms": 30000}));
    first.call("debug_run", json!({"to": "consume", "wait_for_stop_ms": 30000}));
    first.call("debug_dump", json!({"path": dump}));
    first.close();

    println!("| After | Time | Peak memory |\n|---|---|---|");
    for (name, connect) in [("live", connect), ("dump", json!({"dump": dump, "elf_path": image}))] {
        let client = Client::start(&arguments);
        client.tools();
        let start = Instant::now();
        let report = |what: &str| {
            let peak = memory_mib(client.process_id(), "VmHWM");
            println!("| {what} | {} ms | {peak:.0} MiB |", start.elapsed().as_millis());
        };
        client.call("debug_connect", connect);
        let trace = client.call("stack_trace", json!({"locals": true}));
        report(&format!("Connecting ({name}) and the first backtrace, with locals"));
        assert!(
            trace["frames"]
                .as_array()
                .unwrap()
                .iter()
                .any(|frame| frame["function"] == "main" && frame["line"].is_u64()),
            "{trace}"
        );
        assert_eq!(client.call("evaluate_expression", json!({"expression": "grid[1][2][1]"}))["value"], 12);
        report("The first global by name too, which indexes every unit");
    }

    let start = Instant::now();
    let commands = ["-nx", "-batch", "-ex", "backtrace full", "-ex", "python print(open('/proc/self/status').read())"];
    let said = output_of(Command::new("gdb-multiarch").args(commands).arg(&image).arg(&dump));
    assert!(said.contains("in_pieces"), "{said}");
    println!(
        "| GDB's `backtrace full` of the dump | {} ms | {:.0} MiB |",
        start.elapsed().as_millis(),
        mib_in(&said, "VmHWM")
    );
}
