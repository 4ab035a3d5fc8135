//! Probes, wires and boards that go wrong. Each time we recover, or name the cause.

use serde_json::json;
use sim::LinkOptions;
use usb_probes::Model;

use super::{DRIVERS, F401, read_vectors, run_counter};
use crate::support::usb::plug;
use crate::support::{Client, image};

#[test]
fn a_probe_unplugged_in_mid_call_is_an_error_and_the_session_goes_on_when_it_is_back() {
    for model in DRIVERS {
        let probe = plug(model, F401, "");
        let client = Client::start(&[]);
        run_counter(&client, &probe.serial());
        client.call("debug_halt", json!({}));
        let vectors = client.call("memory_read", read_vectors())["bytes_hex"].take();
        for command in 1..=4 {
            probe.board.set_link(LinkOptions { die_at: Some(command), ..LinkOptions::default() });
            let error = client.try_call("memory_read", json!({"address": "0x08000000", "length": 8192})).unwrap_err();
            assert!(["PROBE_LOST", "PROBE_NOT_FOUND"].contains(&error["code"].as_str().unwrap()), "{error}");
            probe.board.set_link(LinkOptions::default());
            probe.replug().unwrap();
            assert_eq!(client.call("memory_read", read_vectors())["bytes_hex"], vectors, "{}", model.name);
        }
        // No wait outlasts the probe.
        probe.board.set_link(LinkOptions { die_at: Some(60), ..LinkOptions::default() });
        let error = client.try_call("debug_run", json!({"wait_for_stop_ms": 3_600_000})).unwrap_err();
        assert!(error["code"].as_str().unwrap().starts_with("PROBE_"), "{error}");
    }
}

#[test]
fn no_status_of_an_st_link_gives_a_wrong_value() {
    let probe = plug(Model::ST_LINK_V2_1, F401, "lock-step");
    probe.board.load_flash(super::FLASH, &[0x5A; 64]).unwrap();
    let client = Client::start(&["--frequency-khz", "4000"]);
    client.call("debug_connect", json!({}));
    for (status, count) in (0..0x22).chain([0x41, 0x42, 0x81, 0xFF]).flat_map(|status| [(status, 1), (status, 3)]) {
        probe.fail_with(status, count);
        let during = client.try_call("memory_read", read_vectors());
        probe.fail_with(status, 0);
        for read in during.into_iter().chain([client.call("memory_read", read_vectors())]) {
            assert_eq!(read["bytes_hex"], "5a".repeat(64), "{count} of {status:#x}");
        }
    }
}

#[test]
fn a_status_that_lasts_is_blamed_on_its_cause() {
    let probe = plug(Model::ST_LINK_V2_1, F401, "lock-step");
    let client = Client::start(&["--frequency-khz", "4000"]);
    for (statuses, code, words) in [
        ([0x10, 0x14].as_slice(), "TARGET_UNREACHABLE", "WAIT"),
        (&[0x11, 0x12, 0x15, 0x18, 0x19], "TARGET_UNREACHABLE", "refused"),
        (&[0x0D, 0x13, 0x17, 0x1A], "TARGET_UNREACHABLE", "garble"),
        (&[0x01, 0x04, 0x05, 0x09, 0x16], "TARGET_UNREACHABLE", "the chip does not"),
        (&[0x08, 0x1D, 0x42], "PROBE_LOST", "of its own"),
    ] {
        for status in statuses {
            probe.fail_with(*status, u32::MAX);
            let error = client.refused("debug_connect", json!({}), code);
            assert!(error["message"].as_str().unwrap().contains(words), "{status:#x}: {error}");
        }
    }
}

#[test]
fn the_clock_falls_to_what_the_wires_carry_unless_it_was_given() {
    for model in [Model::ST_LINK_V2_1, Model::ST_LINK_V3, Model::CMSIS_DAP, Model::J_LINK] {
        let probe = plug(model, F401, "swd-khz=2500");
        let client = Client::start(&[]);
        run_counter(&client, &probe.serial());
        assert!((1000..=2500).contains(&probe.take_traffic().clock_khz), "{}", model.name);

        // The wires get worse during the session.
        client.call("debug_halt", json!({}));
        probe.board.set_link(LinkOptions { most_khz: Some(400), ..LinkOptions::default() });
        let read = (0..3).find_map(|_| client.try_call("memory_read", read_vectors()).ok()).expect(model.name);
        assert_eq!(read["bytes_hex"], hex::encode(&probe.board.flash()[..64]));
        assert!(probe.take_traffic().clock_khz <= 400, "{}", model.name);

        client.call("debug_disconnect", json!({}));
        client.refused("debug_connect", json!({"frequency_khz": 4000}), "TARGET_UNREACHABLE");
    }
}

#[test]
fn no_command_is_longer_than_other_tools_send_or_nears_the_time_out() {
    for khz in [4000, 100] {
        let probe = plug(Model::ST_LINK_V2_1, F401, "lock-step");
        let client = Client::start(&["--frequency-khz", &khz.to_string()]);
        std::fs::write(client.path("data.bin"), crate::support::endless_image(32)).unwrap();
        client.call("flash_program", json!({"file": "data.bin", "confirm": true, "run": false}));
        let traffic = probe.take_traffic();
        assert!(traffic.largest_command <= 16 + 6144 && traffic.longest_command.as_millis() < 500, "{traffic:?}");
    }
}

#[test]
fn a_board_with_no_power_is_named_without_long_retries() {
    for model in DRIVERS {
        let probe = plug(model, F401, "lock-step");
        probe.board.set_power(false);
        let error = Client::start(&[]).refused("debug_connect", json!({}), "TARGET_UNREACHABLE").to_string();
        let words = if model == Model::CMSIS_DAP { "Check power" } else { " V on its supply" };
        assert!(error.contains(words), "{}: {error}", model.name);
    }
}

#[test]
fn a_probe_that_cannot_be_opened_says_why() {
    for model in DRIVERS {
        let probe = plug(model, F401, "lock-step");
        let client = Client::start(&[]);
        probe.hold();
        client.refused("debug_connect", json!({}), "DEVICE_BUSY");
        probe.replug().unwrap();
        probe.deny();
        let error = client.refused("debug_connect", json!({}), "PROBE_OPEN_FAILED");
        assert!(error["hint"].as_str().unwrap().contains("ATTRS{idVendor}"), "{}: {error}", model.name);
    }
}

#[test]
fn old_firmware_is_blamed_for_an_h7_out_of_reach() {
    let _probe = plug(Model::ST_LINK_V2_CLONE, "STM32H743ZI", "lock-step");
    for arguments in [json!({}), json!({"device": "STM32H743ZI"})] {
        let error = Client::start(&[]).refused("debug_connect", arguments, "PROBE_OPEN_FAILED");
        assert!(error["message"].as_str().unwrap().contains("V2J28"), "{error}");
    }
}

#[test]
fn an_h7_keeps_no_debug_bits_after_we_leave() {
    const DBGMCU_CR: u32 = 0x5C00_1004;
    let probe = plug(Model::ST_LINK_V3, "STM32H743ZI", "");
    let client = Client::start(&[]);
    let control = || probe.board.view(|view| view.word(DBGMCU_CR)).unwrap();
    client.call("debug_connect", json!({"device": "STM32H743ZI"}));
    assert_eq!(client.call("debug_reset", json!({}))["state"], "halted");
    assert_ne!(control(), 0);
    client.call("debug_disconnect", json!({}));
    assert_eq!(control(), 0);
}

#[test]
fn swo_is_heard_after_probe_rs_has_had_the_probe() {
    for model in DRIVERS {
        let _probe = plug(model, F401, "");
        let client = Client::start(&["--conservative", "--swo-clock-hz", "16000000"]);
        client.call("debug_connect", json!({"elf_path": image("shell")}));
        let run = json!({"file": image("shell"), "until": "shell ready", "timeout_ms": 60_000, "confirm": true});
        assert_eq!(client.call("firmware_run", run)["outcome"], "matched");
        client.call("console_write", json!({"text": "itm by wire\n", "source": "rtt"}));
        let read = client.call("console_read", json!({"source": "swo", "until": "by wire", "timeout_ms": 30_000}));
        assert_eq!(read["matched"], true, "{}: {read}", model.name);
    }
}
