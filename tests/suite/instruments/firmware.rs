//! Firmware on the simulated chip against the simulated instruments, over MCP.

use serde_json::{Value, json};

use super::{ask, assert_near, capture_from, running_firmware};

fn value_of(answer: &str) -> Value {
    answer.split_once('=').map_or(Value::Null, |(_, number)| number.parse().unwrap())
}

#[test]
fn firmware_reads_the_weather_that_the_test_sets() {
    let client = running_firmware("STM32F401RE");
    assert_eq!(ask(&client, "t"), "no sensor");

    client.call("bench_sensor", json!({"action": "start", "values": {"temperature_c": 21.5, "pressure_pa": 98765}}));
    assert_eq!(ask(&client, "t"), "temperature=2150");
    assert_near(&value_of(&ask(&client, "p")), 98765.0, 1.0);
    let sensor = client.call("bench_sensor", json!({"action": "set", "values": {"temperature_c": -12.25}}));
    assert_eq!((&sensor["transactions"], &sensor["simulated"]), (&json!(12), &json!(true)), "{sensor}");

    capture_from(&client, "i2c_sda", "falling", || assert_eq!(ask(&client, "t"), "temperature=-1225"));
    let messages = &client.call("bench_decode", json!({"protocol": "i2c"}))["messages"];
    let seen: Vec<_> =
        messages.as_array().unwrap().iter().map(|message| message["data_hex"].as_str().unwrap()).collect();
    assert_eq!(seen[..5], ["d0", "58", "88", "706b436718fc7d8e43d6d00b270b8c00f9ff8c3cf8c67017", "f7"]);
    assert_eq!(
        (&messages[1]["address"], &messages[1]["read"], &messages[1]["acknowledged"]),
        (&json!(0x76), &json!(true), &json!(true))
    );
    let clock = client.call("bench_decode", json!({"protocol": "timing", "pin": "i2c_scl", "after": 0.0001}));
    assert_near(&clock["high_time"]["min"], 5e-6, 1e-6);

    client.refused("bench_sensor", json!({"action": "set", "values": {"temperature": 5}}), "INVALID_ARGUMENT");
    client.refused("bench_sensor", json!({"action": "set", "values": {"temperature_c": 500}}), "INVALID_ARGUMENT");
    client.call("bench_sensor", json!({"action": "start", "address": "0x77"}));
    capture_from(&client, "i2c_sda", "falling", || assert_eq!(ask(&client, "t"), "no sensor"));
    assert_eq!(client.call("bench_decode", json!({"protocol": "i2c"}))["messages"][0]["acknowledged"], false);
}

#[test]
fn a_capture_of_the_tx_pin_decodes_to_what_was_printed() {
    let client = running_firmware("STM32F401RE");
    let captured = capture_from(&client, "uart_rx", "falling", || assert_eq!(ask(&client, "U~ 09"), "echo U~ 09"));
    assert_eq!(captured["logic"]["active"][0]["pin"], "uart_rx", "{captured}");
    let decoded = client.call("bench_decode", json!({"protocol": "uart", "vcd": "echo.vcd"}));
    assert_eq!(
        (&decoded["text"], &decoded["errors"], &decoded["warnings"]),
        (&json!("echo U~ 09\n"), &json!(0), &Value::Null)
    );
    let wrong = client.call("bench_decode", json!({"protocol": "uart", "baud": 38400}));
    assert!(wrong["warnings"][0].as_str().unwrap().contains("125000 baud"), "{wrong}");

    let dump = std::fs::read_to_string(client.path("echo.vcd")).unwrap();
    assert!(
        dump.contains("$var wire 1 f uart_rx $end") && dump.contains("#9000\n1f\n") && dump.ends_with("#10000000\n"),
        "{dump}"
    );
    client.refused("bench_decode", json!({"vcd": "echo.vcd"}), "FILE_EXISTS");
    client.refused("bench_decode", json!({"vcd": "../outside.vcd"}), "PATH_NOT_ALLOWED");
}

#[test]
fn pwm_is_measured_and_plotted() {
    let client = running_firmware("STM32F401RE");
    assert_eq!(ask(&client, "w"), "wave on");
    let result = client.call_raw("bench_capture", json!({"plot": true}));
    assert!(result.content.iter().any(|block| block.as_image().is_some_and(|image| image.data.starts_with("iVBOR"))));
    let wave = &result.structured_content.unwrap()["logic"]["active"][0];
    assert_eq!(
        (&wave["pin"], &wave["frequency_hz"], &wave["duty"]),
        (&json!("PA8"), &json!(1000.0), &json!(0.25)),
        "{wave}"
    );
    client.refused("bench_capture", json!({"trigger_pin": "PC13", "trigger_timeout": 0.01}), "TIMEOUT");
}

#[test]
fn spi_works_in_both_roles() {
    let client = running_firmware("STM32F401RE");
    assert_eq!(ask(&client, "m"), "master done");
    capture_from(&client, "spi_cs", "falling", || assert_eq!(ask(&client, "m"), "master done"));
    let transfers = client.call("bench_decode", json!({"protocol": "spi"}))["transfers"].clone();
    assert_eq!(
        (&transfers[0]["mosi_hex"], &transfers[0]["incomplete"], &transfers[1]),
        (&json!("9f0180a5"), &Value::Null, &Value::Null)
    );

    assert_eq!(ask(&client, "s"), "slave on");
    capture_from(&client, "spi_cs", "falling", || {
        assert_eq!(client.call("bench_spi", json!({"tx_hex": "10 7f ff 00", "hz": 200_000}))["rx_hex"], "5a118000");
    });
    assert_eq!(client.call("bench_decode", json!({"protocol": "spi"}))["transfers"][0]["miso_hex"], "5a118000");
}

#[test]
fn the_chips_adc_reads_the_benchs_dac() {
    let client = running_firmware("STM32F401RE");
    for volts in [0.4, 2.75] {
        assert_near(&client.call("bench_analog", json!({"action": "level", "level": volts}))["level"], volts, 1e-3);
        assert_near(&value_of(&ask(&client, "a")), volts * 1e3, 1.0);
    }
    client.refused("bench_analog", json!({"action": "level", "level": 3.6}), "INVALID_ARGUMENT");
    client.call("bench_analog", json!({"action": "off"}));
    assert_eq!(ask(&client, "a"), "millivolts=0");
}

#[test]
fn can_frames_go_both_ways_and_rules_answer() {
    let client = running_firmware("STM32F407VG");
    client.refused("bench_can", json!({"action": "read"}), "INVALID_ARGUMENT");
    client.call("bench_can", json!({"action": "open", "bitrate": 250_000}));
    assert_eq!(ask(&client, "c"), "can on");
    client.call("bench_can", json!({"action": "write", "id": 0x123}));
    // The answer takes the board's time, in which the frame at the wrong rate is tried again and again.
    assert_eq!(ask(&client, "x123456789012345678901234567890"), "echo x123456789012345678901234567890");
    let ignored = client.call("bench_can", json!({"action": "write", "id": 0x123}));
    assert_eq!((&ignored["ok"], &ignored["tec"]), (&json!(false), &json!(128)), "{ignored}");

    client.call("bench_can", json!({"action": "open"}));
    assert_eq!(client.call("bench_can", json!({"action": "write", "id": 0x122, "data": [9]}))["ok"], true);
    client.call("bench_can", json!({"action": "write", "id": "0x123", "data": [1, 2, 3, 4, 5]}));
    let frames = client.call("bench_can", json!({"action": "read", "timeout": 60}))["frames"].clone();
    assert_eq!(
        (&frames[0]["id"], &frames[0]["data"], &frames[1]),
        (&json!(0x124), &json!([2, 3, 4, 5, 6]), &Value::Null)
    );

    client.call("bench_can", json!({"action": "respond", "id": 0x7DF, "reply_id": 0x123, "data": [0x40]}));
    assert_eq!(ask(&client, "h"), "hello sent");
    let chained = client.call("bench_can", json!({"action": "read", "id": 0x124, "timeout": 60}));
    assert_eq!((&chained["frames"][0]["data"], &chained["responder_hits"]), (&json!([0x41]), &json!(1)), "{chained}");
    let skipped = client.call("bench_can", json!({"action": "read", "timeout": 0}));
    assert_eq!((&skipped["frames"][0]["id"], &skipped["frames"][0]["data"]), (&json!(0x7DF), &json!([0xEF, 0xBE])));
    client.refused("bench_can", json!({"action": "write", "id": 0x800}), "INVALID_ARGUMENT");
}

#[test]
fn an_output_that_stays_live_is_never_called_stopped() {
    let client = running_firmware("STM32F401RE");
    client.refused("bench_analog", json!({"action": "level", "level": 2, "duration": 0.1}), "INVALID_ARGUMENT");
    let pulse = |count: u32| {
        client.call("bench_gpio", json!({"action": "pulse", "pins": ["PA0"], "width": 0.01, "count": count}))
    };
    assert_eq!(pulse(2)["pins"][0].get("owner"), None);
    assert!(pulse(60_000)["notes"].to_string().contains("1200 s"));
    assert_eq!(client.call("bench_gpio", json!({"action": "release"}))["ok"], false);
    assert!(client.call("bench_setup", json!({"release": true}))["notes"].to_string().contains("still running"));
}

#[test]
fn pins_are_driven_watched_and_owned() {
    let client = running_firmware("STM32F401RE");
    assert_eq!(client.call("bench_gpio", json!({"action": "write", "pins": "pa0", "level": 1}))["ok"], true);
    assert_eq!(client.call("bench_gpio", json!({"action": "wait", "pins": ["PB0"], "timeout": 60}))["ok"], true);
    client.call("bench_gpio", json!({"action": "write", "pins": [7], "level": 0}));
    capture_from(&client, "PA0", "rising", || {
        client.call("bench_gpio", json!({"action": "pulse", "pins": ["PA0"], "width": 0.0005, "count": 4}));
    });
    let timing = client.call("bench_decode", json!({"protocol": "timing", "pin": "PA0", "to_pin": "PB0"}));
    assert_eq!(
        (&timing["edge_times"], &timing["high_time"]["max"]),
        (&json!([0.0, 0.001, 0.002, 0.003]), &json!(0.0005))
    );
    assert_near(&timing["delay"]["max"], 3e-6, 2.5e-6);
    assert_eq!(ask(&client, "b"), "presses=5");

    let fought = client.call("bench_gpio", json!({"action": "write", "pins": ["PB0"], "level": 1}));
    assert_eq!((&fought["ok"], &fought["pins"][0]["level"]), (&json!(false), &json!(0)), "{fought}");
    let taken = client.refused("bench_gpio", json!({"action": "write", "pins": [14, 4], "level": 1}), "PIN_CONFLICT");
    assert_eq!(
        (&taken["message"], &taken["hint"]),
        (&json!("LA4 is in use by uart_tx"), &json!("Free it with bench_uart, action close."))
    );
    assert_eq!(client.call("bench_gpio", json!({"action": "read", "pins": [14]}))["pins"][0]["owner"], Value::Null);
    client.refused("bench_gpio", json!({"action": "write", "pins": ["PA8"], "level": 1}), "PIN_CONFLICT");
    assert_eq!(client.call("bench_gpio", json!({"action": "pull_on", "pins": [3]}))["pins"][0]["level"], 1);
}

#[test]
fn power_is_switched_and_measured() {
    let client = running_firmware("STM32F401RE");
    let cycled =
        client.call("bench_power", json!({"action": "cycle", "off_time": 0.05, "until": "ready", "timeout": 60}));
    assert_eq!(
        (&cycled["text"], &cycled["on"], &cycled["voltage"]),
        (&json!("bench ready\n"), &json!(true), &json!(5.0))
    );
    assert_eq!(ask(&client, "x"), "echo x");
    let asleep = client.call("bench_power_profile", json!({"duration": 0.2, "points": 3}));
    assert_near(&asleep["min_current"], 0.0023, 1e-9);
    assert_near(&asleep["energy"], 0.0023 * 5.0 * 0.2, 0.0028);
    assert!((1..=3).contains(&asleep["trace"].as_array().unwrap().len()), "{asleep}");

    assert_eq!(client.call("bench_power", json!({"action": "off"}))["current"], 0.0);
    let silent = client.call("bench_uart", json!({"text": "x", "until": "echo", "timeout": 0.05}));
    assert_eq!((&silent["ok"], &silent["matched"]), (&json!(false), &json!(false)));
    client.call("bench_power_profile", json!({"action": "start"}));
    assert_eq!(client.call("bench_power_profile", json!({"action": "stop"}))["peak_current"], 0.0);
    let late = client.call("bench_power", json!({"action": "on", "delay": 0.05, "until": "ready", "timeout": 60}));
    assert_eq!((&late["matched"], &late["on"]), (&json!(true), &json!(true)), "{late}");
}

#[test]
fn a_plain_probe_is_a_bench_with_a_reset_line_and_a_uart() {
    let client = running_firmware("STM32F401RE");
    client.refused("bench_setup", json!({"connection": "probe"}), "BENCH_UNAVAILABLE");
    client.call("debug_connect", json!({"halt_on_connect": false}));
    assert_eq!(client.call("bench_setup", json!({"connection": "probe"}))["capabilities"], json!(["reset", "uart"]));
    assert_eq!(
        client.call("bench_power", json!({"action": "reset", "until": "ready", "timeout": 60}))["text"],
        "bench ready\n"
    );
    assert_eq!(ask(&client, "x1"), "echo x1");
    client.refused("bench_power", json!({"action": "off"}), "UNSUPPORTED");
    client.refused("bench_capture", json!({}), "UNSUPPORTED");
}
