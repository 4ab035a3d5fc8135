//! The DAC as the bench's own ADC sees it.

use serde_json::{Value, json};

use super::assert_near;
use crate::support::Client;

fn record(client: &Client, extra: Value) -> Value {
    let mut arguments = json!({"adc_source": "ext", "samples": 0, "duration": 0.04, "points": 4});
    arguments.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    client.call("bench_capture", arguments)["adc"].clone()
}

#[test]
fn a_waveform_is_generated_recorded_and_replayed() {
    let client = Client::start(&["--bench", "sim"]);
    client.call("bench_analog", json!({"action": "waveform", "freq_hz": 250, "amplitude": 1, "offset": 1.5}));
    let sine = record(&client, json!({}));
    for (field, expected) in [("min", 0.5), ("max", 2.5), ("mean", 1.5), ("rms", 2.75f64.sqrt())] {
        assert_near(&sine[field], expected, 0.002);
    }
    assert_near(&sine["frequency_hz"], 250.0, 0.2);

    let replayed = client.call("bench_analog", json!({"action": "replay", "sample_rate_hz": 200_000}));
    assert_eq!(replayed["switched_image"], "deep_replay", "{replayed}");
    assert_near(&record(&client, json!({}))["frequency_hz"], 500.0, 0.5);
    client.refused("bench_analog", json!({"action": "waveform", "freq_hz": 1, "amplitude": 2}), "INVALID_ARGUMENT");
}

#[test]
fn a_replay_starts_and_stops_with_the_capture() {
    let client = Client::start(&["--bench", "sim"]);
    let fault = json!({"type": "flatline", "start": 1, "width": 1});
    let replay = json!({"action": "replay", "values": [1, 2, 3, 0.5], "sample_rate_hz": 100, "on_capture": true, "fault": fault});
    client.call("bench_analog", replay);
    let recorded = record(&client, json!({"stop_dac_after": 0.025, "samples": 100}));
    assert_eq!(recorded["envelope"], json!([[1.0, 1.0], [0.0, 0.0], [3.0, 3.0], [3.0, 3.0]]));
    assert_eq!(recorded["frequency_hz"], Value::Null);
}

#[test]
fn the_control_loop_regulates_trips_and_follows_a_fixed_input() {
    let client = Client::start(&["--bench", "sim"]);
    let settled = || {
        record(&client, json!({"duration": 0.002}));
        client.call("bench_control_loop", json!({"action": "read"}))
    };
    client.call("bench_analog", json!({"action": "image", "image": "deep_replay"}));
    client.refused(
        "bench_control_loop",
        json!({"action": "start", "curve": [1], "switch_image": false}),
        "UNSUPPORTED",
    );
    // Wired back to its own input, out = 3 - in / 2 settles at 2 V.
    let started = client.call("bench_control_loop", json!({"action": "start", "curve": [3, 1], "input_max": 4}));
    assert_eq!(started["switched_image"], "loop");
    assert_near(&settled()["adc_volts"], 2.0, 0.01);

    client.call("bench_control_loop", json!({"action": "start", "curve": [3], "trip": 2.5, "min": 0.25}));
    let tripped = settled();
    assert_eq!(tripped["tripped"], true);
    assert_near(&tripped["output"], 0.25, 1e-3);

    client.call("bench_control_loop", json!({"action": "start", "curve": [0, 3], "fixed_input": 0}));
    client.call("bench_control_loop", json!({"action": "input", "fixed_input": 0.5}));
    assert_near(&settled()["output"], 1.5, 0.01);
    assert_eq!(client.call("bench_control_loop", json!({"action": "stop"}))["running"], false);
    assert_eq!(client.call("bench_analog", json!({"action": "read"}))["volts"], 0.0);
}
