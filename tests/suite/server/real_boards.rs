//! Boards and links that misbehave as real ones do. Each time we recover, or name the cause and the remedy.

use std::time::Duration;

use base::Job;
use serde_json::json;
use sim::LinkOptions;
use stm32_mcp::internals::settings::Savings;

use super::{F401, Rig, noise};
use crate::support::image;

const FLASH: u32 = 0x0800_0000;
const WFI_FOR_EVER: [u16; 2] = [0xBF30, 0xE7FD];
const SPIN: [u16; 2] = [0xE7FE, 0xE7FE];

/// A program that stores each (address, value) in turn, and then runs `ending`.
fn storing(stores: &[(u32, u32)], ending: [u16; 2]) -> Vec<u8> {
    // ldr r0, [pc, #4]; ldr r1, [pc, #8]; str r1, [r0]; b past the two words
    let store = |(address, value): &(u32, u32)| [0x4902_4801, 0xE003_6001, *address, *value];
    let ending = u32::from(ending[0]) | u32::from(ending[1]) << 16;
    [0x2000_1000, FLASH + 9]
        .into_iter()
        .chain(stores.iter().flat_map(store))
        .chain([ending])
        .flat_map(u32::to_le_bytes)
        .collect()
}

fn running(device: &str, options: &str, program: &[u8]) -> Rig {
    let rig = Rig::new(device, options, |_| {});
    rig.board.load_flash(FLASH, program).unwrap();
    rig.board.run_for(Duration::from_millis(5));
    rig
}

#[test]
fn firmware_asleep_with_its_debug_clock_off_is_reached_under_reset() {
    let rig = running(F401, "sleep-wait", &storing(&[], WFI_FOR_EVER));
    let error = rig.refused("debug_connect", json!({}), "TARGET_UNREACHABLE");
    assert!(error.contains("sleep") && error.contains("under_reset"), "{error}");
    assert_eq!(rig.board.counters().halts, 0, "nothing is reset or halted unasked");

    let connected = rig.call("debug_connect", json!({"under_reset": true, "halt_on_connect": false}));
    assert!(connected["notes"].to_string().contains("Connected under reset"), "{connected}");
    rig.board.run_for(Duration::from_millis(5));
    assert_eq!(rig.call("debug_session_status", json!({}))["state"], "sleeping");
}

#[test]
fn the_zeros_that_a_sleeping_chip_reads_as_are_never_reported() {
    let rig = running(F401, "sleep-zeros", &storing(&[], WFI_FOR_EVER));
    for _ in 0..2 {
        let connected = rig.call("debug_connect", json!({"halt_on_connect": false}));
        assert_eq!((&connected["state"], &connected["device"]), (&json!("sleeping"), &json!(F401)), "{connected}");
        assert_eq!(rig.call("memory_read", json!({"address": FLASH, "length": 4}))["bytes_hex"], "00100020");
        rig.call("debug_disconnect", json!({}));
    }
}

#[test]
fn a_bus_that_stops_in_sleep_gives_true_values_and_is_not_taken_for_protection() {
    const RAM: u32 = 0x2000_0100;
    let program = storing(&[(RAM, 0x1234_5678)], WFI_FOR_EVER);
    for device in [F401, "STM32F103RB", "STM32G071RB", "STM32G431RB"] {
        let asleep = || {
            let rig = running(device, "sleep-stops-bus", &program);
            assert_eq!(rig.call("debug_connect", json!({"halt_on_connect": false}))["state"], "sleeping", "{device}");
            rig
        };
        let rig = asleep();
        assert_eq!(rig.call("memory_read", json!({"address": RAM, "length": 4}))["bytes_hex"], "78563412", "{device}");
        assert_eq!(rig.call("debug_session_status", json!({}))["state"], "sleeping");
        assert!(rig.call("console_read", json!({"cursor": 0})).to_string().contains("reads as zeros"), "{device}");

        let rig = asleep();
        rig.call("memory_write", json!({"address": RAM, "bytes_hex": "01020304"}));
        assert_eq!(rig.board.read_memory(RAM, 4).unwrap(), [1, 2, 3, 4], "{device}");

        let run = json!({"file": image("counter-any"), "device": device, "until": "count 3\n", "confirm": true});
        let ran = asleep().call("firmware_run", run);
        assert_eq!(ran["outcome"], "matched", "{device}: {ran}");
    }
    let rig = Rig::new(F401, "sleep-stops-bus", |settings| settings.policy.no_halt = true);
    rig.board.load_flash(FLASH, &program).unwrap();
    rig.board.run_for(Duration::from_millis(5));
    rig.call("debug_connect", json!({"device": F401, "halt_on_connect": false}));
    assert!(rig.refused("memory_read", json!({"address": FLASH}), "MEMORY_UNREADABLE").contains("asleep"));
    assert_eq!(rig.board.counters().halts, 0);
}

#[test]
fn a_fault_just_after_waking_may_be_the_debuggers_doing() {
    const DBGMCU_CR: u32 = 0xE004_2004;
    // sev; wfe; udf; nop; and a loop for every handler.
    let mut program = [[0x2000_1000, FLASH + 0x41].as_slice(), &[FLASH + 0x49; 14]].concat();
    program.extend([0xBF20_BF40, 0xBF00_DE00, 0xBF00_E7FE]);
    let program: Vec<u8> = program.into_iter().flat_map(u32::to_le_bytes).collect();
    for no_sleep_debug in [false, true] {
        let rig = Rig::new(F401, "lock-step", |settings| settings.no_sleep_debug = no_sleep_debug);
        rig.program(FLASH, &program, Job::default()).unwrap();
        rig.call("debug_connect", json!({}));
        rig.call("debug_run", json!({"wait_for_stop_ms": 60000}));
        assert_eq!(rig.board.view(|view| view.word(DBGMCU_CR)), Some(if no_sleep_debug { 0 } else { 7 }));
        let diagnosis = rig.call("fault_diagnose", json!({}));
        assert_eq!(diagnosis["hints"].to_string().contains("debugger may be"), !no_sleep_debug, "{diagnosis}");
    }
}

#[test]
fn memory_is_seen_through_the_data_cache_and_on_the_secure_side() {
    const CACHE_ON: (u32, u32) = (0xE000_ED14, 0x0005_0200);
    let cached = storing(&[CACHE_ON, (0x2400_0400, 0x1234_5678)], SPIN);
    let mut secure = storing(&[(0x3000_0400, 0x1234_5678)], SPIN);
    secure[7] = 0x0C;
    for (device, options, program, address) in
        [("STM32H743ZI", "", cached, 0x2400_0400u32), ("STM32L552ZE", "trustzone", secure, 0x3000_0400)]
    {
        let rig = running(device, options, &program);
        rig.call("debug_connect", json!({"device": device}));
        let read = |address, length| rig.call("memory_read", json!({"address": address, "length": length}));
        assert_eq!(read(address, 4)["bytes_hex"], "78563412", "{device}");
        // Every width, and across a 1 KiB boundary.
        let bytes = hex::encode(noise(22, 1));
        rig.call("memory_write", json!({"address": address - 11, "bytes_hex": bytes}));
        assert_eq!(read(address - 11, 22)["bytes_hex"], bytes, "{device}");
        assert_eq!(read(address, 4)["bytes_hex"], bytes[22..30], "{device}");
    }
}

#[test]
fn firmware_that_takes_the_debug_pins_is_flashed_and_then_named() {
    // Clock GPIOA, and make all of its pins inputs.
    let (rig, program) = (Rig::new(F401, "", |_| {}), storing(&[(0x4002_3830, 1), (0x4002_0000, 0)], SPIN));
    rig.call("debug_connect", json!({}));
    assert_eq!(rig.program(FLASH, &program, Job::default()).unwrap()["ok"], true);
    let error = rig.refused("debug_run", json!({"wait_for_stop_ms": 60000}), "TARGET_UNREACHABLE");
    assert!(error.contains("PA13") && error.contains("under_reset"), "{error}");
    assert!(rig.call("debug_session_status", json!({}))["link_lost"].is_object());
    let rescued = rig.call("flash_program", json!({"file": image("counter"), "confirm": true, "under_reset": true}));
    assert_eq!(rescued["verified"], true);
}

#[test]
fn connecting_under_reset_retries_and_asks_about_the_wire() {
    let under_reset = json!({"under_reset": true});
    let notes = |options| {
        running(F401, options, &storing(&[], SPIN)).call("debug_connect", under_reset.clone())["notes"].to_string()
    };
    assert!(notes("flaky-reset").contains("Connected under reset"));
    assert!(notes("no-nrst").contains("reset over SWD"));
    let hopeless = running(F401, "no-nrst,sleep-wait", &storing(&[], WFI_FOR_EVER));
    assert!(hopeless.refused("debug_connect", under_reset.clone(), "TARGET_UNREACHABLE").contains("NRST"));
}

#[test]
fn read_out_protection_is_named_and_never_lifted() {
    for device in [F401, "STM32F103RB", "STM32G431RB", "STM32G071RB"] {
        let rig = running(device, "rdp=1", &storing(&[], SPIN));
        rig.call("debug_connect", json!({"device": device}));
        rig.refused("memory_read", json!({"address": FLASH}), "READ_PROTECTED");
        rig.refused("flash_program", json!({"file": image("counter-any"), "confirm": true}), "READ_PROTECTED");
        assert_eq!(rig.board.counters().sectors_erased, 0);
    }
}

#[test]
fn a_watchdog_is_frozen_during_a_halt_unless_the_user_says_otherwise() {
    let start_watchdog = storing(&[(0x4000_3000, 0xCCCC)], SPIN);
    for (device, freeze) in [(F401, true), ("STM32G071RB", true), ("STM32F103RB", true), (F401, false)] {
        let rig = Rig::new(device, "lock-step", |settings| settings.no_freeze = !freeze);
        rig.board.load_flash(FLASH, &start_watchdog).unwrap();
        rig.board.run_for(Duration::from_millis(1));
        let connected = rig.call("debug_connect", json!({}));
        assert_eq!(connected["frozen_while_halted"].to_string().contains("IWDG"), freeze, "{connected}");
        assert_eq!(connected["frozen_while_halted"].to_string().contains("TIM1"), freeze, "{connected}");
        rig.board.run_for(Duration::from_secs(2));
        let status = rig.call("debug_session_status", json!({}));
        assert_eq!(status["state"] == "halted", freeze, "{device} {status}");
        assert_eq!(status["unexpected_reset"].to_string().contains("WDGRSTF"), !freeze, "{status}");
    }
}

#[test]
fn a_held_reset_is_marked_once() {
    let rig = Rig::new(F401, "lock-step", |_| {});
    rig.board.load_flash(FLASH, &storing(&[], SPIN)).unwrap();
    rig.call("debug_connect", json!({"halt_on_connect": false}));
    for (held, marks) in [(true, 1), (false, 1), (true, 2)] {
        rig.board.hold_reset(held);
        (0..4).for_each(|_| drop(rig.call("debug_session_status", json!({}))));
        let log = rig.call("console_read", json!({"cursor": 0}))["text"].to_string();
        assert_eq!(log.matches("the chip reset").count(), marks, "{log}");
    }
}

#[test]
fn a_lost_link_is_made_again_with_its_breakpoints_and_its_log() {
    let rig = Rig::new(F401, "", |_| {});
    rig.call(
        "firmware_run",
        json!({"file": image("counter"), "until": "count 1", "timeout_ms": 60000, "confirm": true}),
    );
    rig.call("debug_halt", json!({}));
    rig.call("breakpoint_set", json!({"location": "main"}));
    for link in
        [LinkOptions { die_at: Some(1), ..Default::default() }, LinkOptions { stall_at: Some(1), ..Default::default() }]
    {
        rig.board.set_link(link);
        rig.refused("memory_read", json!({"address": FLASH}), "PROBE_LOST");
    }
    rig.board.set_link(LinkOptions::default());
    rig.board.set_power(false);
    rig.refused("memory_read", json!({"address": FLASH}), "TARGET_UNREACHABLE");
    rig.board.set_power(true);
    rig.call("debug_reset", json!({}));
    assert_eq!(rig.call("debug_run", json!({"wait_for_stop_ms": 60000}))["breakpoint_number"], 1);
    assert!(rig.call("console_read", json!({"cursor": 0}))["text"].as_str().unwrap().contains("count 1"));
}

#[test]
fn a_write_that_the_link_cuts_has_an_unknown_outcome() {
    let rig = running(F401, "lock-step", &storing(&[], SPIN));
    rig.call("debug_connect", json!({}));
    let session = rig.toolbox.debugger.session(None).unwrap();
    let board = rig.board.clone();
    let written = session.run(&Job::default(), move |session| {
        board.set_link(LinkOptions { die_at: Some(2), ..Default::default() });
        session.write_memory(0x2000_0000, &[1; 2048], &Job::default()).map(drop)
    });
    assert_eq!(written.unwrap_err().code.to_string(), "OUTCOME_UNKNOWN");
}

#[test]
fn wait_answers_cost_nothing_and_a_stray_fault_gives_no_wrong_answer() {
    let data = noise(6000, 1);
    for savings in [Savings::All, Savings::AboveDriver] {
        let rig = Rig::new(F401, "lock-step,wait-every=7", |settings| settings.savings = savings);
        rig.program(FLASH, &data, Job::default()).unwrap();
        rig.call("debug_connect", json!({}));
        for access in 1..30 {
            rig.board.set_link(LinkOptions { fault_at: Some(access), ..Default::default() });
            let read = rig.call("memory_read", json!({"address": FLASH + 1, "length": 99}));
            assert_eq!(read["bytes_hex"], hex::encode(&data[1..100]), "a fault at access {access}");
        }
    }
}

#[test]
fn a_chip_that_contradicts_its_name_is_not_flashed() {
    let simulator = crate::support::SimServer::start("STM32F103RB", &[]);
    let client = crate::support::Client::start(&["--probe", &simulator.probe()]);
    let flash = json!({"file": image("counter-any"), "device": "STM32F407VG", "confirm": true});
    assert!(client.refused("flash_program", flash, "DEVICE_MISMATCH")["message"].as_str().unwrap().contains("F10"));
    assert!(client.call("debug_connect", json!({}))["device"].as_str().unwrap().starts_with("STM32F103"));
    assert_eq!(client.call("memory_read", json!({"address": FLASH, "length": 4}))["bytes_hex"], "ffffffff");
}

#[test]
fn a_clone_gets_a_warning_and_its_missing_flash_is_found() {
    let rig = Rig::new("STM32F103C8", "clone", |_| {});
    assert!(
        rig.call("debug_connect", json!({"device": "STM32F103C8"}))["notes"]
            .to_string()
            .to_lowercase()
            .contains("0x2ba01477")
    );
    rig.call("debug_disconnect", json!({}));
    // Detection believes the size that the clone reports.
    let error = rig.program(FLASH + 0xFC00, &noise(0x800, 2), Job::default()).unwrap_err().to_string();
    assert!(error.contains("VERIFY_FAILED") && error.contains("0x08010000") && error.contains("clone"), "{error}");
}

#[test]
fn a_wrong_bank_mode_is_caught_and_named() {
    let rig = Rig::new("STM32G431RB", "wrong-bank", |_| {});
    rig.board.load_flash(FLASH + 0x18000, &noise(64, 3)).unwrap();
    let error = rig.program(FLASH + 0x18000, &noise(64, 4), Job::default()).unwrap_err().to_string();
    assert!(error.contains("0x08018") && error.contains("bank"), "{error}");
}

#[test]
fn a_boot_into_rom_is_named() {
    for options in ["boot-rom", "empty-check"] {
        let flashed =
            Rig::new(F401, options, |_| {}).call("flash_program", json!({"file": image("counter"), "confirm": true}));
        assert!(flashed["verified"] == true && flashed["notes"].to_string().contains("ROM bootloader"), "{flashed}");
    }
}

#[test]
fn an_interrupt_through_another_images_vector_table_is_blamed_on_vtor() {
    const TABLE: u32 = 0x0802_0000;
    let rig = Rig::new(F401, "lock-step", |_| {});
    let endless_loop = 0xE7FE_E7FE;
    let other_image = [(TABLE + 64) | 1; 16].into_iter().chain([endless_loop]).flat_map(u32::to_le_bytes);
    rig.board.load_flash(TABLE, &other_image.collect::<Vec<u8>>()).unwrap();
    rig.call("firmware_run", json!({"file": image("counter"), "until": "count 2", "confirm": true}));
    rig.call("memory_write", json!({"address": "0xE000ED08", "bytes_hex": hex::encode(TABLE.to_le_bytes())}));
    rig.call("debug_run", json!({"to": format!("*{:#x}", TABLE + 64), "wait_for_stop_ms": 60_000}));
    let diagnosis = rig.call("fault_diagnose", json!({}));
    assert_eq!(diagnosis["cause"], "bad_vector", "{diagnosis}");
    assert!(diagnosis["summary"].as_str().unwrap().contains("the vector table at 0x08020000"), "{diagnosis}");
}
