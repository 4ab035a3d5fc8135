//! Which chip an image is for, where only its contents can tell. The compiler's clues are tested in `tests/oracles`.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use stm32_mcp::internals::chip::{Candidates, Chip};
use stm32_mcp::internals::firmware::image::{Image, hex};
use stm32_mcp::internals::project::crystal::parse_hse_value;

use crate::support::{Client, image};

/// A raw binary that loops for ever, with the vector table of `chip` and a pointer to `rcc`.
fn binary(chip: &str, rcc: u32) -> Vec<u8> {
    const LOOP: u32 = 0x0800_0401;
    let mut words = vec![0; 0x100];
    words[..2].copy_from_slice(&[0x2000_1000, LOOP]);
    Chip::named(chip).unwrap().interrupts().iter().for_each(|interrupt| words[16 + interrupt.number as usize] = LOOP);
    words.extend([0xE7FE_E7FE, rcc]);
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn run(client: &Client, bytes: &[u8]) -> Result<Value, Value> {
    std::fs::write(client.path("app.bin"), bytes).unwrap();
    client.try_call("firmware_run", json!({"file": "app.bin", "timeout_ms": 1, "confirm": true}))
}

#[test]
fn the_vector_table_chooses_the_simulated_chip_anew_for_each_image() {
    let client = Client::start(&["--probe", "sim"]);
    // The line of each, and a part of it with every pin.
    for (chip, rcc, chosen) in [
        ("STM32F401RE", 0, "STM32F401RE"),
        ("STM32F103RB", 0x4002_1000, "STM32F103VB"),
        ("STM32F407VG", 0x4002_3800, "STM32F407IG"),
        ("STM32G431RB", 0x4002_1000, "STM32G431VB"),
        ("STM32L476RG", 0x4002_1000, "STM32L476ZG"),
        ("STM32F030R8", 0x4002_1000, "STM32F030R8"),
        ("STM32L073RZ", 0x4002_1000, "STM32L073VZ"),
        ("STM32H743ZI", 0x5802_4400, "STM32H743XI"),
        ("STM32WB55RG", 0x5800_0000, "STM32WB55VG"),
        ("STM32F446RE", 0x4002_3800, "STM32F446ZE"),
    ] {
        assert_eq!(run(&client, &binary(chip, rcc)).unwrap()["device"], chosen);
    }
    let session = client.call("debug_session_status", json!({}))["session_id"].clone();
    std::fs::write(client.path("app.bin"), binary("STM32F103RB", 0x4002_1000)).unwrap();
    client.refused("flash_program", json!({"file": "app.bin", "session_id": session}), "DEVICE_MISMATCH");
}

#[test]
fn an_image_whose_vectors_fit_no_simulated_chip_is_asked_about() {
    let client = Client::start(&["--probe", "sim"]);
    let error = run(&client, &binary("STM32WBA55CG", 0x4002_1000)).unwrap_err();
    assert!(error["code"] == "UNKNOWN_DEVICE" && error["hint"].to_string().contains("`device`"), "{error}");
    let arguments = json!({"file": image("zones-secure"), "confirm": true});
    assert!(client.refused("firmware_run", arguments, "UNKNOWN_DEVICE").to_string().contains("Cortex-M33"));
}

#[test]
fn a_named_part_has_its_own_memory_and_not_a_siblings() {
    let client = Client::start(&["--probe", "sim"]);
    let arguments = |device| json!({"file": image("demo"), "device": device, "until": "ready", "timeout_ms": 60_000, "confirm": true});
    client.refused("firmware_run", arguments("STM32F207ZG"), "UNKNOWN_DEVICE");
    let ran = client.call("firmware_run", arguments("STM32F411CEU6"));
    assert_eq!(
        (&ran["outcome"], &ran["device"], &ran["notes"]),
        (&json!("matched"), &json!("STM32F411CE"), &Value::Null)
    );
    // The STM32F401CC has 64 KiB of RAM, where the STM32F401RE has 96.
    let client = Client::start(&["--probe", "sim"]);
    client.call("debug_connect", json!({"device": "BLACKPILL-F401CC"}));
    client.call("memory_read", json!({"address": "0x2000FFFC", "length": 4}));
    client.refused("memory_read", json!({"address": "0x20010000", "length": 4}), "MEMORY_UNREADABLE");
}

#[test]
fn a_hex_or_bin_that_its_elf_has_superseded_is_refused() {
    let client = Client::start(&["--probe", "sim"]);
    std::fs::copy(image("demo"), client.path("app.elf")).unwrap();
    for (built_from, is_stale) in [("counter", true), ("demo", false)] {
        let segments = Image::load(&image(built_from), None).unwrap().segments;
        let mut flat = Vec::new();
        for segment in &segments {
            flat.resize((segment.address - segments[0].address) as usize, 0);
            flat.extend(&segment.bytes);
        }
        for (file, bytes) in [("app.hex", hex::write(&segments).into_bytes()), ("app.bin", flat)] {
            std::fs::write(client.path(file), bytes).unwrap();
            std::fs::File::options().write(true).open(client.path(file)).unwrap().set_modified(UNIX_EPOCH).unwrap();
            let refusal = client.try_call("flash_program", json!({"file": file, "confirm": true})).err();
            assert_eq!(refusal.map(|error| error["code"].clone()), is_stale.then(|| json!("IMAGE_MISMATCH")), "{file}");
        }
    }
}

#[test]
fn partial_names_and_crystal_definitions_are_understood() {
    for (name, meaning) in [
        ("stm32f407vgtx", Some("STM32F407VG")),
        ("STM32F407xx", Some("STM32F407")),
        ("stm32f10x_hd", Some("STM32F103xE")),
        ("stm32f103xb", Some("STM32F103xB")),
        ("stm32f4xx_hal", Some("STM32F4")),
        ("stm32l1xx_md", Some("STM32L1")),
        ("STM32F4DISCOVERY", None),
        ("stm32yyxx", None),
    ] {
        assert_eq!(Candidates::named(name).map(|parts| parts.to_string()).as_deref(), meaning, "{name}");
    }
    for (body, hz) in [
        ("((uint32_t)8000000U) /*!< 25000000 by default */", Some(8_000_000)),
        ("(24000000UL)", Some(24_000_000)),
        ("(8 * 1000000)", None),
        ("BOARD_HZ", None),
    ] {
        assert_eq!(parse_hse_value(body), hz, "{body}");
    }
}

#[test]
fn a_run_chooses_its_simulated_chip_once() {
    use stm32_mcp::internals::mcp::{Call, Toolbox};
    use stm32_mcp::internals::{ops::hardware::CHOICES, settings::SettingsArgs};
    let (root, probe) = (vec![crate::support::repository("")], vec!["sim#chosen-once".into()]);
    let toolbox = Toolbox::new(SettingsArgs { root, probe, ..SettingsArgs::default() }.resolve().unwrap());
    let (call, earlier) = (Call::new(&toolbox, base::Job::default(), None), CHOICES.get());
    let ran = Toolbox::run(&call, "firmware_run", json!({"file": crate::support::image("demo"), "confirm": true}));
    assert_eq!((&ran.unwrap()["outcome"], CHOICES.get() - earlier), (&json!("fault"), 1));
    toolbox.shut_down();
}
