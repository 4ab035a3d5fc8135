//! Rights come from flags alone.

use serde_json::json;

use super::{F401, Rig, counter, word};
use crate::support::{Client, image};

#[test]
fn read_only_and_no_halt_never_stop_the_core() {
    let adjustments: [fn(&mut stm32_mcp::internals::settings::Settings); 2] =
        [|settings| settings.policy.read_only = true, |settings| settings.policy.no_halt = true];
    for adjust in adjustments {
        let (rig, elf) = (Rig::new(F401, "", adjust), image("counter"));
        let segments = stm32_mcp::internals::firmware::image::Image::load(&elf, None).unwrap().segments;
        segments.iter().for_each(|segment| rig.board.load_flash(segment.address, &segment.bytes).unwrap());
        rig.refused("debug_connect", json!({"halt_on_connect": true}), "PERMISSION_DENIED");
        assert_eq!(rig.call("debug_connect", json!({"elf_path": elf}))["image_matches"], true);
        assert_eq!(rig.call("console_read", json!({"until": "count \\d+", "timeout_ms": 60000}))["matched"], true);
        for (tool, arguments) in [
            ("debug_halt", json!({})),
            ("debug_reset", json!({})),
            ("debug_step", json!({})),
            ("debug_run", json!({"to": "count"})),
            ("stack_trace", json!({})),
            ("breakpoint_set", json!({"location": "count"})),
            ("flash_program", json!({"confirm": true})),
            ("firmware_run", json!({"confirm": true})),
            ("memory_write", json!({"address": "0xE000EDF0", "bytes_hex": "03005fa0"})),
            ("memory_write", json!({"address": "0xE000ED0C", "bytes_hex": "0400fa05"})),
            ("debug_disconnect", json!({"leave_halted": true})),
        ] {
            rig.refused(tool, arguments, "PERMISSION_DENIED");
        }
        rig.call("debug_disconnect", json!({}));
        assert_eq!(rig.board.counters().halts, 0);
    }
}

#[test]
fn writes_are_guarded_and_read_back() {
    let client = counter(&["--protect", "0x08008000..0x08008100,0x20010000+16"]);
    let write = |address: &str| json!({"address": address, "bytes_hex": "78 56 34 12"});
    assert_eq!(client.call("memory_write", write("&scratch[1]"))["verified"], true);
    assert_eq!(word(&client, "&scratch[1]"), 0x1234_5678);
    // The flash controller's key, its bit-band alias, an option byte, and protected RAM under both of its names.
    for address in ["0x40023C04", "0x42478200", "0x1FFFC000", "0x2001000c", "0x22200000", "0x08008000", "0x8000"] {
        client.refused("memory_write", write(address), "PROTECTED_RANGE");
    }
    client.refused("memory_write", write("0x08004000"), "PERMISSION_DENIED");
    client.refused("memory_write", write("0x30000000"), "MEMORY_UNWRITABLE");
    client.refused("memory_read", json!({"address": "0x30000000"}), "MEMORY_UNREADABLE");
    client.refused("flash_erase", json!({"confirm": true}), "PERMISSION_DENIED");

    std::fs::write(client.path("data.bin"), [1; 16]).unwrap();
    let shares_a_sector = json!({"file": "data.bin", "address": "0x08009000", "confirm": true});
    client.refused("flash_program", shares_a_sector, "PROTECTED_RANGE");
}

/// What the server prints as it refuses to start.
fn refusal_to_start(flags: &[&str], variables: &[(&str, &str)]) -> String {
    let refused = crate::support::stm32_mcp().args(flags).envs(variables.iter().copied()).output().unwrap();
    assert_eq!(refused.status.code(), Some(2), "{flags:?} {variables:?}");
    String::from_utf8(refused.stderr).unwrap()
}

#[test]
fn a_range_that_would_guard_nothing_stops_the_server() {
    for (range, cause) in [
        ("08000000..08004000", "ambiguous"),
        ("20000000+16", "ambiguous"),
        ("0..4000", "ambiguous"),
        ("0x80000000..0x80004000", "touches no memory"),
        ("0x800000..0x804000", "touches no memory"),
    ] {
        assert!(refusal_to_start(&["--protect", range], &[]).contains(cause), "{range}");
    }
    let past_flash = ["--protect", "0x08080000+0x4000"];
    assert!(refusal_to_start(&past_flash, &[("STM32_MCP_DEVICE", F401)]).contains("no memory of STM32F401RE"));
    let detected = Client::start(&past_flash);
    detected.refused(
        "flash_program",
        json!({"probe": "sim", "file": image("demo"), "confirm": true}),
        "INVALID_ARGUMENT",
    );
}

#[test]
fn a_variable_is_obeyed_or_stops_the_server() {
    for (name, value, said) in [
        ("STM32_MCP_READONLY", "1", "Did you mean STM32_MCP_READ_ONLY"),
        ("STM32MCP_PROTECT", "0x08000000+4", "Did you mean STM32_MCP_PROTECT"),
        ("STM32_MCP_LOG", "verbose", "debug or trace"),
        ("STM32_MCP_LOG_FILE", ".", "log file"),
        ("STMCP_DEFAULT_INTERFACE", "spi", "swd or jtag"),
        ("STMCP_FLASH_RANGE_START", "08008000", "ambiguous"),
        ("STMCP_FLASH_RANGE_END", "0x00020000", "STMCP_FLASH_RANGE_END"),
    ] {
        let refusal = refusal_to_start(&[], &[(name, value)]);
        assert!(refusal.contains(said), "{refusal}");
    }
}

#[test]
fn every_documented_variable_is_known() {
    let page = std::fs::read_to_string(crate::support::repository("docs/settings.md")).unwrap();
    let pattern = regex::Regex::new(r"`(STM32_MCP_[A-Z_]+)`").unwrap();
    let mut command = crate::support::stm32_mcp();
    // Those of flags are known to the help, and some of them refuse an empty value.
    let help = crate::support::output_of(crate::support::stm32_mcp().arg("--help"));
    for name in pattern.captures_iter(&page).filter(|name| !help.contains(&format!("[env: {}=", &name[1]))) {
        command.env(&name[1], "");
    }
    crate::support::output_of(command.args(["completions", "bash"]));
}

#[test]
fn a_range_given_through_an_alias_protects_the_real_bytes() {
    use stm32_mcp::internals::chip::Chip;
    for (device, alias, real) in [
        (F401, "0x0..0x4000", "0x08003fff+1"),
        (F401, "0x22000020+4", "0x20000001+1"),
        ("STM32F767ZI", "0x00200000+16", "0x0800000f+1"),
        ("STM32U575ZI", "0x0c000000+16", "0x0800000f+1"),
        ("STM32U575ZI", "0x30000000+16", "0x2000000f+1"),
        ("STM32G431RB", "0x10000000+16", "0x2000580f+1"),
    ] {
        let (chip, alias, real) = (Chip::named(device).unwrap(), alias.parse().unwrap(), real.parse().unwrap());
        assert!(chip.share_bytes(alias, real) && chip.share_bytes(real, alias), "{device} {alias}");
        assert!(!chip.share_bytes(alias, base::AddressRange::new(real.end() as u32, 1)), "{device} {alias}");
    }
    let client = Client::start(&["--probe", "sim", "--protect", "0x0..0x4000,0x20010000..0x200100FF"]);
    client.refused("flash_program", json!({"file": image("counter"), "confirm": true}), "PROTECTED_RANGE");
    client.call("debug_connect", json!({}));
    client.refused("memory_write", json!({"address": "0x200100FF", "bytes_hex": "01"}), "PROTECTED_RANGE");
    client.call("memory_write", json!({"address": "0x20010100", "bytes_hex": "01"}));
}

#[test]
fn flash_outside_the_older_server_s_window_is_never_written() {
    let builder = Client::builder().env("STMCP_FLASH_RANGE_START", "0x08008000");
    let client =
        builder.env("STMCP_FLASH_RANGE_END", "0x0800BFFF").args(&["--probe", "sim", "--allow", "erase"]).start();
    std::fs::write(client.path("data.bin"), [1; 16]).unwrap();
    let at = |address: &str| json!({"file": "data.bin", "address": address, "confirm": true, "run": false});
    client.refused("flash_program", at("0x08007ff8"), "PROTECTED_RANGE");
    client.refused("flash_program", at("0x0800bff8"), "PROTECTED_RANGE");
    client.refused("flash_erase", json!({"confirm": true}), "PROTECTED_RANGE");
    assert_eq!(client.call("flash_program", at("0x0800bff0"))["verified"], true);
}

#[test]
fn target_writes_alone_can_be_refused() {
    let client = Client::builder().env("STMCP_ALLOW_MEMORY_WRITE", "false").start();
    client.boot(F401, &image("counter"));
    client.refused("memory_write", json!({"address": "&counter", "bytes_hex": "00"}), "PERMISSION_DENIED");
    client.refused("register_write", json!({"register": "r0", "value": 1}), "PERMISSION_DENIED");
    client.refused("evaluate_expression", json!({"expression": "counter", "assign": "1"}), "PERMISSION_DENIED");
}

#[test]
fn the_other_servers_variables_grant_and_limit() {
    let builder = Client::builder().env("STMCP_ALLOW_FLASH_ERASE", "true").env("STMCP_MAX_FILE_SIZE_BYTES", "1000");
    let client = builder.env("STMCP_DEFAULT_DEVICE", "STM32G431CBTx").env("STMCP_MAX_SESSIONS", "1").start();
    assert_eq!(client.call("debug_connect", json!({"probe": "sim"}))["device"], "STM32G431CB");
    assert_eq!(client.call("flash_erase", json!({"confirm": true}))["ok"], true);
    client.refused("flash_program", json!({"file": image("demo")}), "LIMIT_EXCEEDED");
    client.refused("debug_connect", json!({"probe": "sim#2"}), "LIMIT_EXCEEDED");
}

#[test]
fn a_call_cannot_name_a_network_address() {
    let simulator = crate::support::SimServer::start(F401, &[]);
    Client::start(&[]).refused("debug_connect", json!({"probe": simulator.probe()}), "PERMISSION_DENIED");
}

#[test]
fn no_path_leaves_the_roots() {
    let (client, outside) = (Client::start(&["--probe", "sim"]), tempfile::tempdir().unwrap());
    let elf = outside.path().join("demo.elf");
    std::fs::copy(image("demo"), &elf).unwrap();
    let climbing = format!("missing/../../{}/demo.elf", outside.path().file_name().unwrap().display());
    for path in [json!(elf), json!(climbing)] {
        client.refused("flash_program", json!({"file": path}), "PATH_NOT_ALLOWED");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(outside.path(), client.path("link")).unwrap();
        client.refused("debug_connect", json!({"elf_path": "link/demo.elf"}), "PATH_NOT_ALLOWED");
        crate::support::output_of(std::process::Command::new("mkfifo").arg(client.path("pipe")));
        client.refused("flash_program", json!({"file": "pipe"}), "INVALID_ARGUMENT");
    }
}
