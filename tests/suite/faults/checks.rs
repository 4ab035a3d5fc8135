//! The checks for mistakes that do not crash, on the committed build of their gallery.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stm32_mcp::internals::firmware::Program;

use super::gallery::CONTEXTS;
use super::mistakes::{self, Checked, Mistake};
use crate::support::{Client, SimServer, image, line_of, repository, stm32_mcp};

const F407: &str = "STM32F407VG";

/// A copy of the gallery that runs this bug from reset.
fn preset(folder: &Path, name: &str) -> (Mistake, PathBuf) {
    let address = Program::load(&image("mistakes")).unwrap().symbol(name).unwrap().address | 1;
    let (mut elf, unchosen) = (std::fs::read(image("mistakes")).unwrap(), 0x0B06_65E7_u64.to_le_bytes());
    let at = elf.windows(8).position(|bytes| bytes == unchosen).unwrap();
    elf[at + 4..at + 8].copy_from_slice(&address.to_le_bytes());
    let file = folder.join(format!("{name}.elf"));
    std::fs::write(&file, elf).unwrap();
    (mistakes::all().find(|mistake| mistake.name == name).unwrap(), file)
}

fn run(client: &Client, file: &Path, checks: bool) -> Value {
    client.call("firmware_run", json!({"file": file, "checks": checks, "timeout_ms": 50, "confirm": true}))
}

#[test]
fn each_bug_is_found_at_its_line_and_no_twin_is_blamed() {
    let gallery = Checked::new(F407, &image("mistakes"));
    assert_eq!(gallery.assert_all_found(|index, _| Some(CONTEXTS[index % 3])), 56);
}

#[test]
fn a_finding_fails_a_run_that_passes_without_the_checks() {
    let client = Client::start(&["--probe", "sim", "--device", F407]);
    let (mistake, file) = preset(&client.path(""), "shared_counter");
    let checked = run(&client, &file, true);
    assert!(mistake.is_first_finding_of(&checked), "{checked}");
    let frames = super::gallery::functions(&checked["findings"][0]["frames"]);
    assert_eq!(frames[..3], ["consume", "contend", "shared_counter"]);
    assert_eq!((checked["findings"].as_array().unwrap().len(), checked.get("summary")), (1, None));
    assert_eq!(checked["outcome"], "findings");
    assert!(mistake.is_first_finding_of(&client.call("fault_diagnose", json!({}))));

    let plain = run(&client, &file, false);
    assert_eq!((&plain["ok"], plain.get("findings")), (&json!(true), None), "{plain}");
}

#[test]
fn a_failed_run_is_replayed_and_leads_with_the_first_cause() {
    let client = Client::start(&["--probe", "sim", "--device", F407]);
    let (mistake, file) = preset(&client.path(""), "recursion_too_deep");
    let crashed = run(&client, &file, false);
    assert!(mistake.is_first_finding_of(&crashed) && crashed["outcome"] == "fault", "{crashed}");

    let (mistake, file) = preset(&client.path(""), "error_ignored");
    let silent =
        client.call("firmware_run", json!({"file": file, "until": "ready", "timeout_ms": 50, "confirm": true}));
    assert!(mistake.is_first_finding_of(&silent) && silent["outcome"] == "timeout", "{silent}");
}

#[test]
fn the_command_ends_at_a_finding() {
    let folder = tempfile::tempdir().unwrap();
    let (_, file) = preset(folder.path(), "copy_too_long");
    let output = stm32_mcp().args(["--probe", "sim", "--device", F407, "run", "--checks"]).arg(file).output().unwrap();
    let told = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{told}");
    assert!(
        told.contains("found: A write") && told.contains("outside `line`") && !told.contains("timed out"),
        "{told}"
    );
}

#[test]
fn another_board_is_refused_before_it_is_flashed() {
    let server = SimServer::start(F407, &[]);
    let client = Client::start(&["--probe", &server.probe(), "--device", F407]);
    let arguments = json!({"file": image("mistakes"), "checks": true, "confirm": true});
    let refusal = client.refused("firmware_run", arguments, "UNSUPPORTED").to_string();
    assert!(refusal.contains("need the simulator") && refusal.contains("the device STM32F407"), "{refusal}");
}

#[test]
fn a_blocks_finding_quotes_its_allocation_and_names_who_had_it_freed() {
    let client = Client::start(&["--probe", "sim", "--device", F407]);
    std::fs::copy(repository("hil/firmware/mistakes/heap.c"), client.path("heap.c")).unwrap();
    let found = run(&client, &preset(&client.path(""), "write_after_free").1, true);
    let message = found["findings"][0]["message"].as_str().unwrap();
    assert!(message.contains("by `struct job *job = malloc(sizeof *job);`"), "{message}");
    assert!(message.contains("freed at finish (") && message.contains("called from finish_too_soon ("), "{message}");
}

/// Runs a bug of the crash gallery on a simulated board in the server's own process, which records its past.
fn crash(name: &str, checks: bool) -> Value {
    let client = Client::start(&["--probe", "sim", "--device", "STM32F401RE"]);
    run(&client, &image("crashes"), checks);
    client.call("debug_reset", json!({"halt": true}));
    for (member, value) in [("chosen", "0x600DC0DE"), ("bug", name), ("context", "0"), ("options", "0")] {
        client.call("evaluate_expression", json!({"expression": format!("choice.{member}"), "assign": value}));
    }
    client.call("debug_run", json!({"wait_for_stop_ms": 50}))
}

#[test]
fn a_finding_blames_a_return_and_not_the_brace_after_it() {
    let crashed = crash("index_out_of_bounds", true);
    let guilty = line_of("crashes/data.c", "guilty: index_out_of_bounds.");
    assert_eq!(crashed["findings"][0]["location"]["line"], guilty, "{crashed}");
    assert_eq!(crashed["fault"]["location"]["line"], guilty, "{crashed}");
    for frames in [&crashed["findings"][0]["frames"], &crashed["fault"]["frames"]] {
        let texts: Vec<_> = frames.as_array().unwrap().iter().filter_map(|frame| frame["source"].as_str()).collect();
        assert_eq!(texts, ["sink = sample_at((uint16_t)-1);"]);
    }
}

#[test]
fn the_simulator_tells_which_of_the_merged_tests_failed() {
    let fault = &crash("second_init_fails", false)["fault"];
    let test = line_of("crashes/stops.c", "guilty: second_init_fails.") - 1;
    assert_eq!(fault["location"]["line"], test, "{fault}");
    assert!(!fault.to_string().contains("merged") && !fault.to_string().contains("one of"), "{fault}");
}

#[test]
fn the_simulator_tells_which_store_an_imprecise_fault_came_from() {
    let client = Client::start(&["--probe", "sim", "--device", F407]);
    let file = preset(&client.path(""), "pointer_never_set").1;
    let fault = &run(&client, &file, false)["fault"];
    assert_eq!(fault["cause"], "imprecise_bus_fault", "{fault}");
    assert_eq!(fault["location"]["line"], line_of("mistakes/unwritten.c", "guilty: pointer_never_set."), "{fault}");
}
