//! Rust firmware: its panics, and probe-rs-debug as a second unwinder on probe-rs's own kind of dump.

use std::path::Path;

use probe_rs::{CoreDump, CoreType, InstructionSet, RegisterId, RegisterValue};
use probe_rs_debug::DebugRegisters;
use serde_json::{Value, json};
use stm32_mcp::internals::analysis::Target;
use stm32_mcp::internals::analysis::dump::Dump;
use stm32_mcp::internals::analysis::unwind::other_architectures::Core;
use stm32_mcp::internals::chip::cortex_m::CoreRegister;
use stm32_mcp::internals::firmware::Program;

use super::gallery::Gallery;
use crate::support::{compile_rust, line_of};

/// What probe-rs would have saved of the same moment.
fn as_probe_rs_dump(ours: &Path, core_type: CoreType) -> CoreDump {
    let mut ours = Dump::open(ours).unwrap();
    let selected = (0..16).map(CoreRegister::R).chain([CoreRegister::Xpsr, CoreRegister::Msp, CoreRegister::Psp]);
    let registers =
        (0..).zip(selected).map(|(id, it)| (RegisterId(id), RegisterValue::U32(ours.register(it).unwrap())));
    let registers = registers.collect();
    let data = [0x2001_7000..0x2001_8000, 0xE000_ED00..0xE000_ED40].map(|range: std::ops::Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        ours.read(range.start as u32, &mut bytes).unwrap();
        (range, bytes)
    });
    CoreDump {
        registers,
        data: data.into(),
        instruction_set: InstructionSet::Thumb2,
        supports_native_64bit_access: false,
        core_type,
        fpu_support: false,
        floating_point_register_count: None,
    }
}

/// The lines of the firmware's own file. Only probe-rs-debug gives an exception a frame, which has no line.
fn own_lines(frames: &Value) -> Vec<u64> {
    let is_own = |frame: &&Value| frame["file"].as_str().is_some_and(|file| file.ends_with("src/main.rs"));
    frames.as_array().unwrap().iter().filter(is_own).map(|frame| frame["line"].as_u64().unwrap()).collect()
}

#[test]
fn panics_are_quoted_and_both_unwinders_agree() {
    let folder = tempfile::tempdir().unwrap();
    for optimisation in ["0", "2"] {
        let elf = folder.path().join(format!("panics-{optimisation}.elf"));
        compile_rust(&elf, "panics", "panics", optimisation);
        let gallery = Gallery::new("STM32F401RE", &elf);
        let (client, program) = (&gallery.client, Program::load(&elf).unwrap());
        let cases = [
            ("index", "panic", "the len is 3 but the index is 7"),
            ("unwrap", "panic", "on a `None` value"),
            ("assert", "panic", "boiler reads -40 C"),
            ("peek", "bad_address", "0x70000000"),
        ];
        for (choice, (marker, cause, words)) in (0u32..).zip(cases) {
            client.call("debug_reset", json!({"halt": true}));
            let address = program.symbol("CHOICE").unwrap().address;
            client.call("memory_write", json!({"address": address, "bytes_hex": hex::encode(choice.to_le_bytes())}));
            let diagnosis = client.call("debug_run", json!({"wait_for_stop_ms": 120_000}))["fault"].clone();
            let guilty = line_of("panics/src/main.rs", &format!("guilty: {marker}"));
            assert_eq!(
                (&diagnosis["cause"], &diagnosis["location"]["line"]),
                (&json!(cause), &json!(guilty)),
                "{diagnosis}"
            );
            assert!(diagnosis["summary"].as_str().unwrap().contains(words), "{diagnosis}");

            client.call("debug_dump", json!({"path": "ours.core"}));
            let mut theirs = as_probe_rs_dump(&client.path("ours.core"), CoreType::Armv7em);
            theirs.store(&client.path("theirs.dump")).unwrap();
            let connection = json!({"dump": "theirs.dump", "device": "STM32F401RE", "elf_path": elf});
            let session = json!({"session_id": client.call("debug_connect", connection)["session_id"]});
            assert_eq!(client.call("fault_diagnose", session.clone())["summary"], diagnosis["summary"]);
            let ours = own_lines(&client.call("stack_trace", session.clone())["frames"]);
            client.call("debug_disconnect", session);

            let (registers, core_type, instruction_set) =
                (DebugRegisters::from_coredump(&theirs), theirs.core_type, theirs.instruction_set);
            let second_opinion =
                Core { memory: &mut theirs, registers, core_type, instruction_set }.unwind(&program, 64).unwrap();
            let theirs = own_lines(&json!(second_opinion));
            // It stops where a panic passes through a `core` that was built without `.debug_frame`.
            let is_whole = theirs == ours || (cause == "panic" && theirs.len() >= 2 && ours.starts_with(&theirs));
            assert!(ours.len() >= 4 && is_whole, "{marker} at -O{optimisation}: {theirs:?}, ours {ours:?}");
        }
        let foreign = as_probe_rs_dump(&client.path("ours.core"), CoreType::Riscv);
        foreign.store(&client.path("foreign.dump")).unwrap();
        let connection = json!({"dump": "foreign.dump", "device": "STM32F401RE", "elf_path": elf});
        let session = json!({"session_id": client.call("debug_connect", connection)["session_id"]});
        assert!(client.call("stack_trace", session.clone())["end"].as_str().unwrap().contains("probe-rs-debug"));
        client.refused("fault_diagnose", session, "UNSUPPORTED");
    }
}
