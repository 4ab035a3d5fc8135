//! The tools of embeddedci-mcp, under their own names and with their own arguments.

use serde_json::{Value, json};
use stm32_mcp::internals::mcp::aliases::{self, Action};

use crate::support::{Client, SimServer, image};

/// Each call, with a place in its result and what must be there.
fn script() -> Vec<(&'static str, Value, &'static str, Value)> {
    let spi = json!({"swd_nreset": true, "spi_sclk": 9, "spi_mosi": 13, "spi_miso": 10, "spi_cs": 6});
    let flash = json!({"swclk": 11, "swdio": 12, "nreset": true, "target": "target/stm32f4x.cfg", "file": image("bench"), "target_power": 1, "confirm": true});
    vec![
        ("connect", json!({"la_voltage": 3.3, "lease_wait": 30}), "/la_voltage", json!(3.3)),
        ("set_la_voltage", json!({"voltage": 3.3}), "/la_voltage", json!(3.3)),
        ("set_wiring", json!({"profile": spi}), "/wiring/spi_cs", json!(6)),
        ("wiring", json!({}), "/wiring/uart_rx", json!(5)),
        ("status", json!({}), "/firmware", json!("3.9.4")),
        ("command", json!({"request": {"cmd": "ping"}}), "/replies/0/data", json!("pong")),
        ("power_off", json!({"efuse": 1}), "/on", json!(false)),
        ("measure_power", json!({"duration": 0.02}), "/peak_current", json!(0.0)),
        ("power_profile_start", json!({"max_duration": 5}), "/running", json!(true)),
        ("power_profile_stop", json!({}), "/max_voltage", json!(0.0)),
        ("power_on", json!({}), "/on", json!(true)),
        ("power_status", json!({}), "/rails/0/voltage", json!(5.0)),
        ("flash", flash, "/verified", json!(true)),
        (
            "power_cycle_and_capture",
            json!({"rx": 5, "tx": 4, "delay": 0.01, "duration": 60, "until_regex": "ready"}),
            "/text",
            json!("bench ready\n"),
        ),
        ("reset_target", json!({"action": "hold"}), "/reset_held", json!(true)),
        ("uart_close", json!({}), "/ok", json!(true)),
        ("uart_open", json!({"baud": 115_200}), "/rx", json!(5)),
        ("reset_target", json!({"pulse": 0.01}), "/ok", json!(true)),
        ("capture_uart", json!({"duration": 60, "until_regex": "ready"}), "/matched", json!(true)),
        ("i2c_sensor_types", json!({}), "/models/2/sensor", json!("sht4x")),
        (
            "enable_i2c_sensor",
            json!({"sensor": "bme280", "address": 118, "values": {"humidity_pct": 40}}),
            "/values/humidity_pct",
            json!(40.0),
        ),
        ("set_i2c_sensor", json!({"temperature_c": 19}), "/values/temperature_c", json!(19.0)),
        ("i2c_sensor_regs", json!({"start": 208, "length": 1}), "/registers_hex", json!("60")),
        ("uart_write", json!({"text": "t", "line_ending": "crlf"}), "/written", json!(3)),
        ("uart_read", json!({"until_regex": "=", "timeout": 60}), "/text", json!("temperature=1900\n")),
        ("i2c_sensor_status", json!({}), "/transactions", json!(6)),
        ("i2c_sensor_capture", json!({"samples": 256, "address": 118}), "/count", json!(0)),
        ("disable_i2c_sensor", json!({}), "/active", json!(false)),
        ("spi_transfer", json!({"tx_hex": "9f00"}), "/rx_hex", json!("0000")),
        ("set_pull", json!({"las": [3], "enabled": true}), "/pins/0/pull", json!("up")),
        ("pull_status", json!({}), "/pins/2/pull", json!("up")),
        ("gpio_mode", json!({"la": [14]}), "/pins/0/mode", json!("output")),
        ("gpio_write", json!({"la": [14], "level": 1}), "/pins/0/level", json!(1)),
        ("gpio_wait", json!({"la": 14}), "/ok", json!(true)),
        ("gpio_read", json!({"la": [14]}), "/pins/0/level", json!(1)),
        ("la_pins", json!({}), "/pins/13/owner", json!("gpio")),
        ("gpio_release", json!({"la": null}), "/pins/13/level", json!(0)),
        ("gpio_pulse", json!({"la": 14, "width": 0.000_01}), "/pins/0/la", json!(14)),
        (
            "capture_la",
            json!({"samples": 1000, "trigger_la": 3, "trigger_edge": "high"}),
            "/logic/duration",
            json!(0.001),
        ),
        (
            "la_step",
            json!({"la": 14, "steps": 60000, "delay": 0.002, "dir_la": 7, "direction": 1}),
            "/pins/0/owner",
            json!("step"),
        ),
        ("decode_la", json!({"protocol": "uart", "rx": 5, "baud": 115_200, "capture": "new"}), "/text", json!("")),
        ("la_timing", json!({"la": 14}), "/frequency_hz", json!(250.0)),
        ("dac_output", json!({"path": "3v3", "volts": 1.25}), "/level", json!(1.25)),
        ("adc_read", json!({}), "/volts", json!(1.25)),
        ("generate", json!({"waveform": "square", "freq_hz": 1000, "amplitude": 1}), "/dac_path", json!("3v3")),
        ("capture_adc", json!({"points": 2}), "/adc/frequency_hz", json!(1000.0)),
        (
            "replay",
            json!({"volts": [1, 2], "mapping": "fit", "sample_rate_hz": 1000}),
            "/sample_rate_hz",
            json!(1000.0),
        ),
        ("capture_correlated", json!({"adc_samples": 400, "la_samples": 100}), "/adc/max", json!(3.3)),
        ("current_out", json!({"current": 0.012}), "/level", json!(0.012)),
        ("fpga_image", json!({"image": "deep_replay"}), "/switched_image", json!("deep_replay")),
        (
            "bench_control_loop",
            json!({"action": "start", "curve": [0, 3.3], "fixed_input": 0}),
            "/running",
            json!(true),
        ),
        ("loop_input", json!({"input_code": 65535}), "/running", json!(true)),
        ("loop_probe", json!({}), "/tripped", json!(false)),
        ("dac_stop", json!({}), "/simulated", json!(true)),
        ("can_open", json!({"mode": "internal"}), "/bitrate", json!(500_000)),
        (
            "can_respond",
            json!({"match_id": 0x7DF, "reply_id": 0x7E8, "reply_data": [65]}),
            "/responder_rules",
            json!(1),
        ),
        ("can_write", json!({"can_id": 0x7DF, "data": [2, 1]}), "/ok", json!(true)),
        ("can_read", json!({"can_id": 0x7E8}), "/frames/0/data", json!([65])),
        ("can_status", json!({}), "/responder_hits", json!(1)),
        ("can_close", json!({}), "/open", json!(false)),
        ("disconnect", json!({}), "/simulated", json!(true)),
    ]
}

#[test]
fn each_of_the_78_does_its_job_or_says_what_to_use() {
    let pod = SimServer::start("STM32F401RE", &["--benchpod"]);
    let client = Client::builder().env("BENCHPOD_CONNECTION", &pod.address).args(&["--allow", "raw-bench"]).start();
    let script = script();
    for (tool, arguments, place, expected) in &script {
        let result = client.call(tool, arguments.clone());
        assert_eq!(result.pointer(place), Some(expected), "{tool}: {result}");
    }
    let (_, table) = aliases::rows().into_iter().find(|(server, _)| *server == "embeddedci-mcp").unwrap();
    assert_eq!(table.len(), 78);
    for alias in table {
        match alias.action {
            Action::Instead(advice) => assert_eq!(client.refused(alias.name, json!({}), "UNSUPPORTED")["hint"], advice),
            _ => assert!(script.iter().any(|(tool, ..)| *tool == alias.name), "{} is not tried", alias.name),
        }
    }
}
