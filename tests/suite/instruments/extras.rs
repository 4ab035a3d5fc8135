//! SPI flash, GPS, calibration and recordings, through our own tools on the simulated bench.

use serde_json::{Value, json};

use super::assert_near;
use crate::support::Client;

fn bench() -> Client {
    Client::start(&["--bench", "sim", "--device", "STM32F401RE"])
}

#[test]
fn programming_an_spi_flash_keeps_the_bytes_around_the_file() {
    let client = bench();
    let on_chip = |mut arguments: Value| {
        arguments["cs"] = json!(8);
        arguments
    };
    let flash = |arguments: Value| client.call("bench_spi_flash", on_chip(arguments));
    std::fs::write(client.path("old.bin"), [0x11; 9000]).unwrap();
    std::fs::write(client.path("new.bin"), [0xEE; 200]).unwrap();
    assert_eq!(flash(json!({"action": "identify"}))["size"], 2 << 20);
    assert_eq!(flash(json!({"action": "program", "file": "old.bin"}))["ok"], false);
    assert_eq!(flash(json!({"action": "read", "length": 2}))["bytes_hex"], "ffff");

    flash(json!({"action": "program", "file": "old.bin", "confirm": true}));
    flash(json!({"action": "program", "file": "new.bin", "address": 4000, "hold_reset": true, "confirm": true}));
    flash(json!({"action": "read", "length": 9001, "file": "read.bin"}));
    assert_eq!(
        std::fs::read(client.path("read.bin")).unwrap(),
        [&[0x11; 4000][..], &[0xEE; 200], &[0x11; 4800], &[0xFF]].concat()
    );

    let past_the_end = json!({"action": "program", "file": "new.bin", "address": (2 << 20) - 100, "confirm": true});
    client.refused("bench_spi_flash", on_chip(past_the_end), "INVALID_ARGUMENT");
    client.refused("bench_spi_flash", json!({"action": "read", "length": 1}), "TARGET_UNREACHABLE");
    client.refused(
        "spi_flash_program",
        on_chip(json!({"file": "new.bin", "erase": false, "confirm": true})),
        "FLASH_FAILED",
    );
    let status = client.call("bench_status", json!({}));
    assert!(status["pins_in_use"].is_null() && status["reset_held"].is_null(), "{status}");
}

#[test]
fn the_gps_sends_sentences_with_right_checksums_until_it_is_released() {
    let client = bench();
    let start =
        json!({"action": "start", "tx": "PC13", "baud": 115_200, "rate_hz": 5, "latitude_deg": -33.5, "satellites": 5});
    client.call("bench_gps", start);
    client.refused("bench_gps", json!({"action": "set", "latitude_deg": 91}), "INVALID_ARGUMENT");
    client.call("bench_capture", json!({"duration": 0.5}));
    let decoded = client.call("bench_decode", json!({"protocol": "uart", "pin": "PC13"}));
    // A capture that starts inside a frame begins with bytes that are not text.
    let bytes = decoded["text"]
        .as_str()
        .map_or_else(|| hex::decode(decoded["bytes_hex"].as_str().unwrap()).unwrap(), Into::into);
    let text = String::from_utf8_lossy(&bytes);
    let pattern = regex::Regex::new(r"\$(GP[^*$]*)\*(..)\r\n").unwrap();
    let sentences: Vec<_> = pattern.captures_iter(&text).map(|found| found.extract().1).collect();
    for [body, checksum] in &sentences {
        assert_eq!(format!("{:02X}", body.bytes().fold(0, |sum, byte| sum ^ byte)), *checksum, "{body}");
    }
    assert!(
        sentences
            .iter()
            .any(|[body, _]| body.starts_with("GPGGA") && body.contains(",3330.00000,S,") && body.contains(",1,05,")),
        "{text}"
    );
    assert!(sentences.iter().any(|[body, _]| body.starts_with("GPGSV,2,2,05,05,")), "{text}");
    client.call("bench_setup", json!({"release": true}));
    assert_eq!(client.call("bench_gps", json!({"action": "status"}))["gps"]["active"], false);
}

#[test]
fn calibration_is_changed_only_with_the_right_to_change() {
    let line = json!({"action": "calibrate_dac", "dac_path": "3v3", "points": [{"code": 0, "volts": 0.01}, {"code": 65535, "volts": 3.31}]});
    let client = bench();
    assert_eq!(client.call("bench_pod", line.clone())["calibration"]["dac"]["3v3"]["offset"], 0.01);
    assert_eq!(client.call("bench_pod", json!({"action": "clear_calibration"}))["calibration"]["dmm"], false);
    let watcher = Client::start(&["--bench", "sim", "--read-only"]);
    assert_eq!(watcher.call("bench_pod", json!({"action": "calibration"}))["calibration"]["calibrated"], false);
    for change in
        [line, json!({"action": "tls", "https_only": true}), json!({"action": "usb_network", "switch_off": true})]
    {
        watcher.refused("bench_pod", change, "PERMISSION_DENIED");
    }
}

#[test]
fn a_recording_in_a_folder_keeps_its_values_and_its_rate() {
    let client = bench();
    let capture = || client.call("bench_capture", json!({"adc_source": "ext", "samples": 0}))["adc"].clone();
    client.call("bench_analog", json!({"action": "waveform", "dac_path": "12v", "freq_hz": 500, "amplitude": 6}));
    capture();
    client.call("bench_analog", json!({"action": "save", "recording": "mains hum"}));
    client.refused("bench_analog", json!({"action": "save", "recording": "mains hum"}), "FILE_EXISTS");
    client.refused("bench_analog", json!({"action": "save", "recording": "../hum"}), "INVALID_ARGUMENT");
    assert_eq!(client.call("bench_analog", json!({"action": "recordings"}))["recordings"][0]["sample_count"], 2000);
    assert!(client.path("bench-recordings/mains hum.json").exists());

    client.call("bench_analog", json!({"action": "off"}));
    client.refused("bench_analog", json!({"action": "replay", "recording": "mains hum"}), "INVALID_ARGUMENT");
    let thinned = json!({"waveform_id": "mains hum", "dac_path": "12v", "window_len": 1000, "target_samples": 500});
    assert_eq!(client.call("replay_waveform", thinned)["sample_rate_hz"], 50000.0);
    let replayed = capture();
    assert_near(&replayed["min"], -6.0, 0.02);
    assert_near(&replayed["frequency_hz"], 500.0, 1.0);
}
