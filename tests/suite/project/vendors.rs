//! Flashing and debugging through the vendors' programs, played by `tests/stand_ins`.

use serde_json::{Value, json};

use super::builds::{arguments, start};
use super::{assert_mentions, home, write};
use crate::support::stand_ins::{shared, wait_until};
use crate::support::{Client, output_of, stm32_mcp};

const GENERAL: &str = "iar/settings/app.Debug.general.xcl";
const DRIVER: &str = "iar/settings/app.Debug.driver.xcl";
const OPTIONS: &str = "keil/app.uvoptx";

fn with_debuggers(mode: &str, flags: &[&str]) -> Client {
    let client = start(mode, flags);
    let plugin = shared("iar/common/bin/cspybat");
    write(&client.path(&home(GENERAL)), format!("--plugin=\"{}\" \r\n\r\n", plugin.display()));
    write(&client.path(&home(DRIVER)), "\"--cpu=Cortex-M4\" \r\n");
    client
}

fn flashing(backend: &str) -> Value {
    match backend {
        "uv4" => json!({"backend": backend, "project": home("keil"), "confirm": true}),
        "cspybat" => json!({"backend": backend, "project": home("iar"), "confirm": true}),
        _ => json!({"backend": backend, "project": home("cubeide"), "probe": "066DFF", "confirm": true}),
    }
}

const BACKENDS: [&str; 3] = ["uv4", "cspybat", "cubeprogrammer"];

fn replace(client: &Client, file: &str, old: &str, new: &str) {
    let path = client.path(&home(file));
    write(&path, std::fs::read_to_string(&path).unwrap().replace(old, new));
}

#[test]
fn each_backend_flashes_only_when_confirmed() {
    let client = with_debuggers("good", &[]);
    for (backend, verified) in BACKENDS.into_iter().zip([true, false, true]) {
        let _ = std::fs::remove_file(client.path("arguments"));
        let mut unconfirmed = flashing(backend);
        unconfirmed["confirm"] = json!(false);
        assert_mentions(&client.call("flash_program", unconfirmed)["plan"], "STM32F401RE");
        assert!(!client.path("arguments").exists(), "{backend}");
        let flashed = client.call("flash_program", flashing(backend));
        assert_eq!((&flashed["ok"], flashed["verified"] == true), (&json!(true), verified), "{flashed}");
    }
    assert_eq!(arguments(&client)[..3], ["-c", "port=SWD", "sn=066DFF"]);
}

#[test]
fn exit_code_0_is_no_success() {
    for (mode, backends, reasons) in [
        ("errors", &BACKENDS[..], &["Target DLL has been cancelled", "Could not connect", "No STM32 target"][..]),
        ("silent", &["uv4", "cubeprogrammer"], &["does not say", "did not confirm"]),
        ("unverified", &["cubeprogrammer"], &["did not confirm"]),
    ] {
        let client = with_debuggers(mode, &[]);
        for (backend, reason) in backends.iter().zip(reasons) {
            let flashed = client.call("flash_program", flashing(backend));
            assert!(flashed["ok"] == false && flashed["verified"] != true, "{flashed}");
            assert_eq!(flashed.get("bytes_written"), None, "it is unknown");
            assert_mentions(&flashed, reason);
        }
    }
}

#[test]
fn the_policy_holds_for_every_backend() {
    for (flags, code) in
        [(&["--protect", "0x08003000..0x08004000"][..], "PROTECTED_RANGE"), (&["--no-halt"], "PERMISSION_DENIED")]
    {
        let client = with_debuggers("good", flags);
        for backend in BACKENDS {
            client.refused("flash_program", flashing(backend), code);
        }
        client.refused("vendor_debug", json!({"project": home("keil"), "confirm": true}), code);
        assert!(!client.path("arguments").exists());
    }
    let flash = json!({"backend": "cubeprogrammer", "file": crate::support::image("demo"), "probe": "066DFF"});
    Client::start(&[]).refused("flash_program", flash, "TOOLSET_DISABLED");
}

#[test]
fn a_project_that_erases_the_chip_needs_the_right_and_nothing_protected() {
    let protect = ["--allow", "erase", "--protect", "0x08060000..0x08080000"];
    for (flags, refusal) in
        [(&[][..], Some("PERMISSION_DENIED")), (&protect, Some("PROTECTED_RANGE")), (&protect[..2], None)]
    {
        let client = with_debuggers("good", flags);
        assert_eq!(client.call("flash_program", flashing("uv4"))["ok"], true);
        replace(&client, OPTIONS, "-FO15", "-FO31");
        replace(&client, DRIVER, "--cpu", "--drv_mass_erase\" \"--cpu");
        for backend in ["uv4", "cspybat"] {
            let result = client.try_call("flash_program", flashing(backend));
            assert_eq!(result.as_ref().err().map(|error| error["code"].as_str().unwrap()), refusal, "{result:?}");
        }
        if flags == protect {
            std::fs::remove_file(client.path(&home(OPTIONS))).unwrap();
            assert_mentions(&client.refused("flash_program", flashing("uv4"), "PROTECTED_RANGE"), "how it erases");
        }
    }
}

#[test]
fn no_project_file_names_a_program_or_an_address() {
    let client = with_debuggers("good", &[]);
    replace(&client, "keil/app.uvprojx", "<UseTargetDll>1", "<UseTargetDll>0");
    client.refused("flash_program", flashing("uv4"), "PERMISSION_DENIED");
    for argument in ["--plugin=\"own.dll\"", "\"--drv_communication=TCPIP:127.0.0.1\"", "-f more.xcl"] {
        write(&client.path(&home(DRIVER)), argument);
        client.refused("flash_program", flashing("cspybat"), "PERMISSION_DENIED");
    }
    assert!(!client.path("arguments").exists());
}

#[test]
fn no_value_adds_a_command() {
    let client = with_debuggers("good", &[]);
    for text in ["a\nLOG >x", "exec(\"x\")", "__system1", "a.__b", "a\"b", "a;b", "a[b]", "a=1", "main\r"] {
        let debug = json!({"project": home("keil"), "confirm": true, "expressions": [format!("{text}x")]});
        client.refused("vendor_debug", debug, "INVALID_EXPRESSION");
        client.refused(
            "vendor_debug",
            json!({"project": home("iar"), "confirm": true, "location": text}),
            "INVALID_ARGUMENT",
        );
    }
    for serial in ["066D -e all", "-e", "a=b", "sim"] {
        let mut flash = flashing("cubeprogrammer");
        flash["probe"] = json!(serial);
        client.refused("flash_program", flash, "INVALID_ARGUMENT");
    }
    assert!(!client.path("arguments").exists());
}

#[test]
fn debugging_reads_values_and_leaves_the_project_as_it_was() {
    let client = with_debuggers("good", &[]);
    let options = std::fs::read(client.path(&home(OPTIONS))).unwrap();
    for (ide, place) in [("keil", "G, \\main\\42\r\n"), ("iar", "__setCodeBreak(\"{main.c}.42\"")] {
        let debug = |expressions: &[&str]| {
            let run =
                json!({"project": home(ide), "location": "src/main.c:42", "expressions": expressions, "confirm": true});
            client.call("vendor_debug", run)
        };
        let read = debug(&["uart->rx[2]", "*0x20000000"]);
        assert_eq!((&read["ok"], &read["values"][1]["display"]), (&json!(true), &json!("0x08000200")), "{read}");
        assert!(read["values"][0]["display"].as_str().unwrap().starts_with("42"), "{read}");
        assert!(std::fs::read_to_string(client.path("script")).unwrap().contains(place));
        let partly = debug(&["missing", "n"]);
        assert_eq!((&partly["ok"], partly["values"][0].get("display")), (&json!(false), None), "{partly}");
        assert_mentions(&partly["values"][1]["display"], "42");
    }
    // The script goes on after an error, so its values would be from the wrong place.
    let lost = client.call(
        "vendor_debug",
        json!({"project": home("keil"), "location": "nowhere", "expressions": ["n"], "confirm": true}),
    );
    assert_eq!((&lost["ok"], lost.get("values")), (&json!(false), None), "{lost}");
    assert_eq!(std::fs::read(client.path(&home(OPTIONS))).unwrap(), options);
    assert_eq!(std::fs::read_dir(client.path(&home("keil"))).unwrap().count(), 3);
}

#[test]
fn a_debugger_that_hangs_is_ended_and_the_options_restored() {
    let client = with_debuggers("hang", &[]);
    let options = std::fs::read(client.path(&home(OPTIONS))).unwrap();
    let hung = client.call("vendor_debug", json!({"project": home("keil"), "timeout_seconds": 1, "confirm": true}));
    assert_mentions(&hung["reason"], "timed out");
    assert_eq!(std::fs::read(client.path(&home(OPTIONS))).unwrap(), options);
}

#[test]
fn a_session_lets_go_for_the_vendors_tool_and_then_reconnects() {
    let client = with_debuggers("good", &[]);
    client.boot("STM32F401RE", &crate::support::image("counter"));
    assert_eq!(client.call("debug_session_status", json!({}))["state"], "halted");
    assert_eq!(client.call("flash_program", flashing("uv4"))["ok"], true);
    assert_ne!(client.call("debug_session_status", json!({}))["state"], "halted");
    assert_eq!(client.call("debug_halt", json!({}))["state"], "halted");
}

#[test]
fn the_options_come_back_when_the_client_leaves_or_kills_the_server() {
    for is_killed in [false, true] {
        let mut client = with_debuggers("good", &["--job-after", "0.1"]);
        // Without this setting the stand-in never reaches its stop.
        replace(&client, OPTIONS, "tGomain", "tOther");
        let path = client.path(&home(OPTIONS));
        let options = std::fs::read(&path).unwrap();
        client.call_raw("vendor_debug", json!({"project": home("keil"), "confirm": true}));
        wait_until("µVision has started", || client.path("script").exists());
        assert!(std::fs::read(&path).unwrap() != options);
        if is_killed {
            client.kill();
            let inspect = json!({"project": home("keil")}).to_string();
            output_of(stm32_mcp().current_dir(client.path("")).args(["call", "project_inspect", &inspect]));
        } else {
            assert!(client.close().success());
        }
        assert!(std::fs::read(&path).unwrap() == options);
    }
}
