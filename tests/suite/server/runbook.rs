//! The checks that the owner of a board runs first, in the argument names of the server that they came from.

use serde_json::json;

use super::{F401, word};
use crate::support::{Client, image, line_of};

#[test]
fn connect_break_inspect_disconnect_flash() {
    let (client, elf) = (Client::start(&["--probe", "sim"]), image("counter"));
    assert_eq!(client.call("list_probes", json!({}))["probes"], json!([]), "the simulator is not hardware");
    assert_eq!(client.call("flash_program", json!({"file": elf, "confirm": true, "run": false}))["verified"], true);

    let connected =
        client.call("debug_connect", json!({"elfPath": elf, "device": "STM32F401RETx", "interface": "swd"}));
    assert_eq!((&connected["state"], &connected["simulated"]), (&json!("halted"), &json!(true)), "{connected}");
    assert_eq!((&connected["device"], &connected["image_matches"]), (&json!(F401), &json!(true)), "{connected}");
    let id = &connected["session_id"];

    assert_eq!(client.call("breakpoint_set", json!({"sessionId": id, "location": "main"}))["breakpoint_number"], 1);
    let stopped = client.call("debug_run", json!({"sessionId": id, "waitForStopMs": 60000}));
    assert_eq!((&stopped["reason"], &stopped["location"]["function"]), (&json!("breakpoint-hit"), &json!("main")));

    let registers = client.call("register_read", json!({"sessionId": id, "registers": ["pc", "sp", "lr", "r0"]}));
    assert_eq!(registers["registers"][0]["value"], stopped["location"]["address"]);
    assert_eq!(
        client.call("evaluate_expression", json!({"sessionId": id, "expression": "initialised"}))["value"],
        0x1234_5678
    );
    assert_eq!(client.call("fault_diagnose", json!({"sessionId": id}))["faulted"], false);

    let busy = client.refused("debug_connect", json!({}), "DEVICE_BUSY");
    assert!(busy["message"].as_str().unwrap().contains(id.as_str().unwrap()), "{busy}");
    client.call("debug_disconnect", json!({"sessionId": id}));
    client.refused("debug_halt", json!({}), "NO_SESSION");
    assert_eq!(
        client.call("flash_program", json!({"file": elf, "confirm": true}))["sectors_skipped"],
        1,
        "flash is kept"
    );
}

#[test]
fn one_call_flashes_runs_and_explains_a_crash() {
    let client = Client::start(&[]);
    let arguments = |confirm| json!({"file": image("demo"), "probe": "sim", "until": "never", "timeout_ms": 60000, "confirm": confirm});
    let planned = client.call("firmware_run", arguments(false));
    assert_eq!((&planned["ok"], &planned["plan"]["sectors"][0]["address"]), (&json!(false), &json!("0x08000000")));

    let ran = client.call("firmware_run", arguments(true));
    assert_eq!(
        (&ran["ok"], &ran["outcome"], &ran["simulated"]),
        (&json!(false), &json!("fault"), &json!(true)),
        "{ran}"
    );
    assert!(ran["console"].as_str().unwrap().starts_with("thermostat ready\ntemperature 20 C\n"), "{ran}");
    assert_eq!(ran["fault"]["location"]["line"], line_of("demo/main.c", "thermostat->on_alarm("));
    assert!(ran.to_string().len() < 8192);
    assert_eq!(word(&client, "&sample_count"), 6, "the session stays open, at the crash");
}

#[test]
fn a_run_matches_or_times_out_and_says_where_the_firmware_is() {
    let client = Client::start(&["--probe", "sim"]);
    let run = |until, timeout| {
        client.call(
            "firmware_run",
            json!({"file": image("counter"), "until": until, "timeout_ms": timeout, "confirm": true}),
        )
    };
    let matched = run("^count 3$", 60000);
    assert_eq!((&matched["ok"], &matched["outcome"]), (&json!(true), &json!("matched")), "{matched}");

    let again = run("counter ready", 60000);
    assert_eq!(again["session_id"], matched["session_id"]);
    assert!(again["console"].as_str().unwrap().starts_with("counter ready\n"), "only the new boot counts: {again}");

    let late = run("never", 100);
    assert_eq!((&late["ok"], &late["outcome"]), (&json!(false), &json!("timeout")), "{late}");
    assert!(
        late["summary"].as_str().unwrap().contains(".c:") || late["summary"].as_str().unwrap().contains(".h:"),
        "{late}"
    );
}

#[test]
fn every_simulated_chip_is_flashed_stopped_and_stepped_both_ways() {
    for arguments in [&[][..], &["--conservative"]] {
        let client = Client::start(arguments);
        for device in crate::support::F_AND_G_PARTS {
            client.boot(device, &image("counter-any"));
            client.call("breakpoint_set", json!({"location": "count", "condition": "counter == 2"}));
            assert_eq!(super::run(&client)["reason"], "breakpoint-hit", "{device}");
            client.call("debug_step", json!({}));
            assert_eq!(word(&client, "&counter"), 3, "{device}");
            let frames = &client.call("stack_trace", json!({}))["frames"];
            assert_eq!((&frames[0]["function"], &frames[1]["function"]), (&json!("count"), &json!("main")), "{device}");
            client.call("debug_disconnect", json!({}));
        }
    }
}

#[test]
fn a_crash_between_calls_is_reported_and_stays_reported() {
    let client = Client::start(&[]);
    client.boot(F401, &image("demo"));
    assert!(client.call("debug_run", json!({"wait_for_stop_ms": 0}))["reason"].is_null());
    // DHCSR shows the halt without any result reporting it.
    super::await_word(&client, "0xE000EDF0", |dhcsr| dhcsr & 1 << 17 != 0);
    let found = client.call("debug_run", json!({}));
    assert_eq!((&found["state"], &found["fault"]["cause"]), (&json!("halted"), &json!("null_call")), "{found}");
    let in_handler = client.call("debug_run", json!({"wait_for_stop_ms": 50}));
    assert_eq!((&in_handler["state"], &in_handler["fault"]["cause"]), (&json!("running"), &json!("null_call")));
    client.refused("memory_read", json!({"address": "sample_count"}), "INVALID_ARGUMENT");
}
