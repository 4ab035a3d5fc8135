//! The unmodified binary, through probe-rs's USB drivers and simulated probes. These tests need root and FUSE.

use serde_json::json;
use usb_probes::Model;

use crate::support::usb::plug;
use crate::support::{Client, image};

const F401: &str = "STM32F401RE";

#[test]
fn every_probe_is_listed_and_flashes_and_runs_firmware() {
    for model in Model::ALL {
        let probe = plug(model, F401, "");
        let client = Client::start(&[]);
        let ran = client.call(
            "firmware_run",
            json!({"file": image("counter"), "until": "count 3\n", "confirm": true, "frequency_khz": 2000}),
        );
        assert_eq!(ran["ok"], true, "{}: {ran}", model.name);
        assert!(probe.board.counters().bytes_programmed > 0);
    }
}
