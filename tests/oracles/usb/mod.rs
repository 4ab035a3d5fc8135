//! The unmodified binary, through probe-rs's USB drivers and simulated probes. These tests need root and FUSE.

mod costs;
mod doctor;
mod faults;
mod kernel;
mod two_cores;

use serde_json::{Value, json};
use usb_probes::Model;

use crate::support::usb::plug;
use crate::support::{Client, image};

const F401: &str = "STM32F401RE";
const FLASH: u32 = 0x0800_0000;
/// One probe for each of probe-rs's drivers.
const DRIVERS: [Model; 3] = [Model::ST_LINK_V2_1, Model::CMSIS_DAP, Model::J_LINK];

#[track_caller]
fn run_counter(client: &Client, probe: &str) {
    let run =
        json!({"file": image("counter"), "probe": probe, "until": "count 3\n", "timeout_ms": 60_000, "confirm": true});
    let ran = client.call("firmware_run", run);
    assert_eq!(ran["outcome"], "matched", "{ran}");
}

fn read_vectors() -> Value {
    json!({"address": FLASH, "length": 64})
}

#[test]
fn every_probe_is_listed_and_runs_firmware_at_its_fastest_clock() {
    for (model, khz) in Model::ALL.into_iter().zip([4000, 4000, 4000, 24_000, 24_000, 15_000, 2000]) {
        let probe = plug(model, F401, "");
        let client = Client::start(&[]);
        assert_eq!(client.call("doctor", json!({}))["probes"][0]["serial"], probe.serial(), "{}", model.name);
        run_counter(&client, &probe.serial());
        assert!(probe.board.counters().bytes_programmed > 0);
        assert_eq!(probe.take_traffic().clock_khz, khz, "{}", model.name);
    }
}

#[test]
fn a_board_is_told_that_the_checks_and_the_history_need_the_simulator() {
    let probe = plug(Model::ST_LINK_V2_1, F401, "");
    let client = Client::start(&["--probe", &probe.serial()]);
    let checked = json!({"file": image("demo"), "checks": true, "confirm": true});
    let refusal = client.refused("firmware_run", checked, "UNSUPPORTED").to_string();
    assert!(refusal.contains("need the simulator") && refusal.contains("the device STM32F401"), "{refusal}");
    assert_eq!(probe.board.counters().bytes_programmed, 0);

    let crashed = client.call("firmware_run", json!({"file": image("demo"), "timeout_ms": 60_000, "confirm": true}));
    let note = "Only the simulator can look for an earlier cause";
    assert!(crashed["outcome"] == "fault" && crashed.to_string().contains(note), "{crashed}");

    for (tool, arguments) in [("debug_history", json!({"timeline": true})), ("debug_step", json!({"reverse": true}))] {
        let refusal = client.refused(tool, arguments, "UNSUPPORTED").to_string();
        assert!(refusal.contains("needs the simulator") && refusal.contains("--probe sim"), "{refusal}");
    }
}

#[test]
fn two_probes_work_at_once_and_neither_is_guessed() {
    let probes = [plug(Model::ST_LINK_V2_1, F401, ""), plug(Model::ST_LINK_V2_1, "STM32G071RB", "")];
    let client = Client::start(&[]);
    let error = client.refused("debug_connect", json!({}), "PROBE_AMBIGUOUS").to_string();
    assert!(probes.iter().all(|probe| error.contains(&probe.serial())), "{error}");
    std::thread::scope(|scope| {
        for (serial, name) in probes.iter().map(|probe| probe.serial()).zip(["counter", "counter-any"]) {
            let run = json!({"file": image(name), "probe": serial, "until": "count 3\n", "timeout_ms": 60_000, "confirm": true});
            scope.spawn(|| assert_eq!(client.call("firmware_run", run)["outcome"], "matched"));
        }
    });
    let stack_tops = probes.each_ref().map(|probe| probe.board.view(|view| view.word(FLASH)));
    assert_eq!(stack_tops, [Some(0x2001_8000), Some(0x2000_5000)]);
}
