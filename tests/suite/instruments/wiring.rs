//! Wiring profiles, which users keep. `wiring-v1.json` is one as saved, and must never be edited.

use std::fs;

use rmcp::model::ReadResourceRequestParams;
use serde_json::{Value, json};
use stm32_mcp::internals::instruments::pod::{IoVoltage, Rail, Role, Wiring};

use crate::support::Client;

pub const VERSION_1: &str = include_str!("wiring-v1.json");

#[test]
fn version_1_is_read_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let utf16 = [0xFEFF].into_iter().chain(VERSION_1.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [VERSION_1.into(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n")).into_bytes(), utf16] {
        let path = folder.path().join("wiring.json");
        fs::write(&path, bytes).unwrap();
        let wiring = Wiring::load(&path).unwrap();
        assert_eq!(
            (wiring.io_voltage, wiring.rail, wiring.uart_baud, wiring.i2c_address),
            (Some(IoVoltage::V1_8), Rail::External, 9600, 0x77)
        );
        assert_eq!(["NALARM", "uart_rx", "la14", "9"].map(|name| wiring.pin(name).unwrap().number()), [5, 3, 14, 9]);
        assert_eq!((wiring.wired(Role::I2cSda), wiring.signals[0].description.as_str()), (None, "Überhitzung"));
    }
}

#[test]
fn a_used_pin_is_taken_from_a_role_that_had_it_by_default() {
    let wiring = Wiring::parse("i2c_scl = false\n[[signals]]\nname = 'READY'\nla = 5\n", "test").unwrap();
    assert_eq!([Role::UartRx, Role::I2cScl].map(|role| wiring.wired(role)), [None, None]);
    assert_eq!(wiring.pin("uart_tx").unwrap().number(), 4);
    assert_eq!(wiring.pin("uart_rx").unwrap_err().message, "the wiring profile has no uart_rx");
}

#[test]
fn all_problems_are_reported_together() {
    let signals = json!([{"name": "9lives", "la": 9}, {"name": "UART_TX", "la": 8}, {"name": "LA2", "la": 7}]);
    let profile = json!({"uart_rx": 3, "spi_cs": 3, "uart_buad": 1, "la_mv": 5000, "i2c_sda": 15, "signals": signals});
    let message = Wiring::parse(&profile.to_string(), "test").unwrap_err().message;
    for problem in [
        "spi_cs: LA3 is already uart_rx",
        "did you mean uart_baud",
        "1800 or 3300",
        "no pin LA15",
        "signals[0]",
        "UART_TX is taken",
        "LA2 is taken",
    ] {
        assert!(message.contains(problem), "{problem}: {message}");
    }
}

#[test]
fn saving_keeps_everything_and_never_overwrites_what_it_cannot_read() {
    let client = Client::start(&["--bench", "sim"]);
    fs::write(client.path("stm32-mcp.toml"), "device = 'STM32F401RE'\n[wiring]\nuart_baud = 4800\n").unwrap();
    assert_eq!(client.call("bench_status", json!({}))["wiring"]["uart_baud"], 4800);

    let profile: Value = serde_json::from_str(VERSION_1).unwrap();
    assert_eq!(client.call("bench_setup", json!({"wiring": profile, "save": true}))["saved"], "bench-wiring.json");
    assert_eq!(fs::read_to_string(client.path("bench-wiring.json")).unwrap(), VERSION_1);
    let alarm = client.call("bench_gpio", json!({"action": "write", "pins": ["nalarm"], "level": 0}));
    assert_eq!((&alarm["pins"][0]["mode"], &alarm["pins"][0]["active"]), (&json!("open_drain"), &json!(true)));

    let next =
        Client::builder().args(&["--bench", "sim"]).env("BENCHPOD_WIRING", client.path("bench-wiring.json")).start();
    assert_eq!(next.call("bench_status", json!({}))["wiring"], profile);

    let later = r#"{"version": 2, "pins": []}"#;
    fs::write(client.path("bench-wiring.json"), later).unwrap();
    let refusal = client.refused("bench_setup", json!({"wiring": {}, "save": true}), "INVALID_FILE");
    assert!(refusal["message"].as_str().unwrap().contains("version 2"), "{refusal}");
    assert_eq!(fs::read_to_string(client.path("bench-wiring.json")).unwrap(), later);
}

#[test]
fn the_wiring_and_the_help_are_resources() {
    let client = Client::start(&["--bench", "sim"]);
    let listed = client.block_on(client.peer().list_all_resources()).unwrap();
    let [help, wiring] = [0, 1].map(|index| {
        let read = client.block_on(client.peer().read_resource(ReadResourceRequestParams::new(&listed[index].uri)));
        json!(read.unwrap())["contents"][0]["text"].as_str().unwrap().to_owned()
    });
    let profile = serde_json::from_str::<Value>(&wiring).unwrap()["profile"].clone();
    assert_eq!(profile["signals"][0]["name"], "PA8");
    for key in profile.as_object().unwrap().keys() {
        assert!(help.contains(&format!("`{key}`")), "the help does not explain {key}");
    }
}
