//! The board around the simulated chip, from `stm32-mcp.toml` and through the tools.

use serde_json::{Value, json};

use crate::support::{Client, image};

fn boot(client: &Client, manifest: &str) -> Result<Value, Value> {
    std::fs::write(client.path("stm32-mcp.toml"), manifest).unwrap();
    std::fs::copy(image("bench"), client.path("app.elf")).unwrap();
    client.try_call("firmware_run", json!({"file": "app.elf", "until": "bench ready", "confirm": true}))
}

fn ask(client: &Client, command: &str) -> String {
    let cursor = client.call("console_write", json!({"text": command, "newline": true}))["cursor"].clone();
    let answer = client.call("console_read", json!({"cursor": cursor, "until": r"(=\d+|sensor)\n"}));
    answer["text"].as_str().unwrap().into()
}

#[test]
fn the_manifest_fits_parts_and_an_agent_works_the_pins() {
    let client = Client::start(&["--probe", "sim"]);
    let manifest = r#"format = 1
        [simulator]
        join = [["PB0", "PC0"], ["PB6", "PB8"], ["PB7", "PB9"]]
        pins = { PA1 = 1.65 }
        parts = [{ type = "bmp280", scl = "PB8", sda = "PB9", temperature_c = 31 }]"#;
    assert_eq!(boot(&client, manifest).unwrap()["ok"], true);
    assert!(ask(&client, "t").contains("temperature=3100"));
    assert!(ask(&client, "a").contains("millivolts=165"));
    client.call("register_write", json!({"register": "PA0", "value": "high"}));
    ask(&client, "t");
    let pins = client.call("register_read", json!({"registers": ["pb0", "PC0"]}))["registers"].clone();
    assert_eq!((&pins[0]["note"], &pins[1]["value"]), (&json!("output; changes so far: 1"), &json!("0x00000001")));
    client.refused("register_write", json!({"register": "PA0", "value": "5V"}), "INVALID_ARGUMENT");

    assert_eq!(boot(&client, "format = 1").unwrap()["ok"], true);
    assert!(ask(&client, "t").contains("no sensor"));
}

#[test]
fn a_second_board_runs_its_own_firmware_on_the_wires_that_the_manifest_names() {
    let client = Client::start(&["--probe", "sim"]);
    // Its greeting starts with the letter that asks the first board for its count of presses.
    let ran = boot(&client, "[simulator.second_board]\nimage = 'app.elf'\njoin = [['PA3', 'PA2']]").unwrap();
    let later = client.call("console_read", json!({"cursor": 0, "until": "presses=0"}));
    assert!(later["text"].as_str().unwrap().contains("bench ready\npresses=0"), "{ran} {later}");
}

#[test]
fn a_wrong_circuit_is_named_before_anything_is_flashed() {
    let client = Client::start(&["--probe", "sim"]);
    for (table, cause) in [
        ("join = [['PA2', 'D13']]", "D13"),
        ("pins = { PA0 = 3 }", "volts from 0V to 3.6V"),
        ("second_board = { image = 'none.elf', join = [] }", "the second board"),
        ("second_board = { image = 'app.elf', join = [['PA3', 'PA2'], ['PA3', 'PA1']] }", "PA3 has two wires"),
        ("crystal = 8", "crystal_hz"),
        ("parts = [{ type = 'lm75', scl = 'PB8', sda = 'PB9' }]", "bme280"),
    ] {
        let error = boot(&client, &format!("[simulator]\n{table}")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
