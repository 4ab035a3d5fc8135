//! Firmware on the drivers of embassy-stm32, flashed and run by the whole program on one part of each family.

use std::path::Path;

use serde_json::json;

use crate::support::{Client, firmware_cargo_for, output_of, repository};

/// Code for a smaller core runs on a larger one, and each further target costs a build of every dependency.
const SMALL: &str = "thumbv6m-none-eabi";
const LARGE: &str = "thumbv7m-none-eabi";

const PARTS: [(&str, &str); 15] = [
    ("C071RB", SMALL),
    ("F091RC", SMALL),
    ("F103C8", LARGE),
    ("F303ZE", LARGE),
    ("F446RE", LARGE),
    ("F767ZI", LARGE),
    ("G071RB", SMALL),
    ("G491RE", LARGE),
    ("H563ZI", LARGE),
    ("H753ZI", LARGE),
    ("L073RZ", SMALL),
    ("L496ZG", LARGE),
    ("U585AI", LARGE),
    ("WB55RG", LARGE),
    ("WLE5JC", LARGE),
];

/// The whole answer, unless it is a clean pass.
fn failure(part: &str, target: &str) -> Option<String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("drivers");
    let mut cargo = firmware_cargo_for(target, "drivers", "build", &folder);
    output_of(cargo.args(["--features", &part[..2].to_lowercase()]).env("DEFMT_LOG", "info"));
    let crystal_mhz = if part.starts_with('W') { 32 } else { 8 };
    let client = Client::start(&["--probe", &format!("sim:lock-step,hse-hz={crystal_mhz}000000")]);
    std::fs::copy(folder.join(target).join("debug/drivers"), client.path("drivers.elf")).unwrap();
    std::fs::copy(repository("hil/firmware/drivers/stm32-mcp.toml"), client.path("stm32-mcp.toml")).unwrap();
    let run =
        json!({"file": "drivers.elf", "device": format!("STM32{part}"), "until": "all drivers work", "confirm": true});
    let answer = client.try_call("firmware_run", run).unwrap_or_else(|error| error);
    let is_clean = answer["ok"] == true && answer["outcome"] == "matched" && answer["not_simulated"].is_null();
    (!is_clean).then(|| format!("{part}: {answer:#}"))
}

/// One test, since the builds share a folder and would only wait for each other.
#[test]
fn embassy_drives_the_peripherals_of_each_family() {
    let failures: Vec<_> = PARTS.into_iter().filter_map(|(part, target)| failure(part, target)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
