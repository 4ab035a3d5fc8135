//! `doctor`, with and without `--board`.

use std::time::Duration;

use serde_json::Value;
use usb_probes::{Model, Plugged};

use super::{DRIVERS, F401, FLASH};
use crate::support::usb::plug;
use crate::support::{output_of, stm32_mcp};

/// The exit code, each check as `name grade detail`, and the file that was written.
fn try_board() -> (Option<i32>, Vec<String>, String) {
    let folder = tempfile::tempdir().unwrap();
    let output = stm32_mcp().args(["doctor", "--board", "--json"]).current_dir(&folder).output().unwrap();
    let told = String::from_utf8_lossy(&output.stderr);
    assert!(told.contains("halts the core"), "{told}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{told}"));
    let line = |check: &Value| ["name", "grade", "detail"].map(|field| check[field].as_str().unwrap()).join(" ");
    let file = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let checks = report["checks"].as_array().unwrap().iter().map(line).collect();
    (output.status.code(), checks, std::fs::read_to_string(file).unwrap())
}

/// Firmware that sets SLEEPDEEP, starts nothing, and spins.
fn spinning(model: Model, device: &str, options: &str) -> Plugged {
    let probe = plug(model, device, options);
    // ldr r0, =SCR; movs r1, #4; str r1, [r0]; b .
    let program = [0x2000_1000, FLASH + 9, 0x2104_4801, 0xE7FE_6001, 0xE000_ED10];
    probe.board.load_flash(FLASH, program.map(u32::to_le_bytes).as_flattened()).unwrap();
    probe.board.run_for(Duration::from_millis(2));
    probe
}

#[test]
fn a_healthy_board_passes_and_is_left_as_it_was() {
    let others = ["STM32G071RB", "STM32F103RB", "STM32H743ZI"].map(|device| (Model::ST_LINK_V3, device));
    for (model, device) in DRIVERS.map(|model| (model, F401)).into_iter().chain(others) {
        let probe = spinning(model, device, "");
        let state = || {
            probe.board.view(|view| {
                let registers: Vec<_> = (0..=18).chain([20]).map(|selector| view.register(selector)).collect();
                let system = [0xE000_ED10, 0xE000_EDFC, 0xE000_2008, 0xE000_1028, 0xE004_2004];
                let words: Vec<_> =
                    (0x2000_0000..0x2000_1000).step_by(4).chain(system).map(|at| view.word(at)).collect();
                (registers, words, view.word(0xE000_EDF0).map(|dhcsr| dhcsr & 0x2_0003))
            })
        };
        let (before, counters) = (state(), probe.board.counters());
        let (code, checks, file) = try_board();
        assert_eq!(code, Some(0), "{device}: {checks:#?}");
        for name in ["identity", "clock", "halt", "speed", "breakpoint", "memory", "step", "watchpoint", "sleep"] {
            assert!(checks.iter().any(|check| check.starts_with(&format!("{name} passed"))), "{device}: {checks:#?}");
        }
        assert!(file.contains("watchpoint") && !file.contains(&probe.serial()), "{file}");
        assert!(state() == before, "{} changed the {device}", model.name);
        let after = probe.board.counters();
        assert_eq!((after.resets, after.bytes_programmed), (counters.resets, counters.bytes_programmed));
    }
}

#[test]
fn an_odd_board_is_described() {
    let finds = |probe: Plugged, code: i32, words: &str| {
        let (exit, checks, _) = try_board();
        assert!(exit == Some(code) && checks.iter().any(|check| check.contains(words)), "{words}: {checks:#?}");
        drop(probe);
    };
    finds(spinning(Model::ST_LINK_V2_1, F401, "sleep-stops-bus"), 0, "reads as zeros");
    finds(spinning(Model::ST_LINK_V3, F401, "swd-khz=9000"), 0, "8000 kHz; the wires do not carry 24000 kHz");
    finds(plug(Model::ST_LINK_V2_1, F401, ""), 0, "breakpoint passed at 0x08000000");
    let unpowered = spinning(Model::ST_LINK_V2_1, F401, "");
    unpowered.board.set_power(false);
    finds(unpowered, 3, "identity failed the chip does not answer, and the probe measures 0.02 V");
}

#[test]
fn the_udev_rule_is_printed() {
    let _probe = plug(Model::ST_LINK_V2_1, F401, "lock-step");
    let printed = output_of(stm32_mcp().arg("doctor"));
    assert!(printed.contains(r#"ATTRS{idVendor}=="0483", ATTRS{idProduct}=="374b", MODE="660""#), "{printed}");
}
