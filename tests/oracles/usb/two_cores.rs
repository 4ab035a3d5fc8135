//! Both cores of the H7 and the WL, through an ST-Link.

use serde_json::json;
use usb_probes::Model;

use crate::support::usb::plug;
use crate::support::{Client, image};

#[test]
fn both_cores_are_flashed_run_and_stopped_through_one_st_link() {
    for (model, device, images) in [
        ("stlink-v3", "STM32H745ZI", ["pair-h7-cm7", "pair-h7-cm4"]),
        ("stlink-v2-1", "STM32WL55JC", ["pair-wl-cm4", "pair-wl-cm0p"]),
    ] {
        let _probe = plug(model.parse::<Model>().unwrap(), device, "");
        let (client, [first, second]) = (Client::start(&[]), images.map(image));
        let ran = client.call(
            "firmware_run",
            json!({"file": first, "extra_images": [second], "device": device, "until": "second sees 4000\n", "timeout_ms": 60_000, "confirm": true}),
        );
        assert_eq!(ran["ok"], true, "{ran}");
        let other = ran["other_sessions"].as_object().unwrap().values().next().unwrap();
        for session in [&ran["session_id"], other] {
            let stopped =
                client.call("debug_run", json!({"session_id": session, "to": "beat", "wait_for_stop_ms": 60_000}));
            assert_eq!(stopped["location"]["function"], "beat", "{stopped}");
        }
    }
}
