//! Rust firmware that uses `cortex-m-rt`, `defmt-rtt` and `panic-probe`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{Client, RUST_TARGET, firmware_cargo, line_of, output_of, stm32_mcp};

/// The folder of `levels`, `flood`, `unwrap` and `levels-raw`.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("defmt");
    let programs = folder.join(RUST_TARGET).join("debug");
    build(&folder, &["--features", "raw"]);
    std::fs::copy(programs.join("levels"), programs.join("levels-raw")).unwrap();
    build(&folder, &[]);
    programs
});

fn build(folder: &Path, flags: &[&str]) {
    output_of(firmware_cargo("defmt", "build", folder).args(flags).env_remove("DEFMT_LOG"));
}

fn client() -> Client {
    Client::start(&["--root", BUILT.to_str().unwrap()])
}

#[test]
fn every_level_and_kind_of_argument_is_decoded_in_both_encodings() {
    let line = line_of("defmt/src/bin/levels.rs", "// motors");
    let expected = [
        format!("0.000000 TRACE starting (levels.rs:{})", line - 2),
        format!("0.000250 DEBUG bits 5 and 10, bytes [01, 00, ff] (levels.rs:{})", line - 1),
        format!("0.000500 INFO  motors [Stopped, Turning {{ rpm: -300 }}] (levels.rs:{line})"),
        format!("0.000750 WARN  supply 3.25 V in Zürich, Some(7) (levels.rs:{})", line + 1),
        format!("0.001000 ERROR 18446744073709551615 true é [Some(1), None] (levels.rs:{})", line + 2),
        "0.001250 no level".into(),
    ];
    for program in ["levels", "levels-raw"] {
        let arguments = json!({"file": BUILT.join(program), "probe": "sim", "until": "never", "timeout_ms": 40_000, "confirm": true});
        let ran = client().call("firmware_run", arguments);
        let console = ran["console"].as_str().unwrap();
        assert!(console.contains(&expected.join("\n")) && console.contains("gave up after 3 tries"), "{console}");
        assert_eq!(ran["outcome"], "fault");
    }
}

#[test]
fn rtt_filters_by_level_and_gives_each_field_in_json() {
    let flags = ["--probe", "sim", "--flash", "--json", "--level", "warn", "--until", "^no level$", "--timeout", "90"];
    let ended = stm32_mcp().arg("rtt").arg(BUILT.join("levels")).args(flags).output().unwrap();
    assert_eq!(ended.status.code(), Some(1), "the firmware panics just after the match");
    let output = String::from_utf8(ended.stdout).unwrap();
    let lines = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines: Vec<Value> = lines.filter(|line| line["source"] == "rtt:0").collect();
    assert_eq!(
        lines.iter().map(|line| line["level"].as_str()).collect::<Vec<_>>(),
        [Some("warn"), Some("error"), None]
    );
    let line = line_of("defmt/src/bin/levels.rs", "// motors") + 1;
    assert_eq!((&lines[0]["timestamp"], &lines[0]["line"]), (&json!("0.000750"), &json!(line)));
    assert!(
        lines[0]["module"].as_str().unwrap().starts_with("levels")
            && lines[0]["file"].as_str().unwrap().ends_with("levels.rs")
    );
}

/// The numbers that `flood` logs until one has five digits, and what `rtt` remarks.
fn flood(flags: &[&str]) -> (Vec<u32>, String) {
    // The firmware runs for a millisecond a packet, and logs far more than a poll can carry away.
    let common = ["--probe", "sim:latency-us=1000,packet=64", "--flash", "--until", r"^\d{5} ", "--timeout", "150"];
    let output = stm32_mcp().arg("rtt").arg(BUILT.join("flood")).args(common).args(flags).output().unwrap();
    let remarks = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{remarks}");
    let number = |line: &str| {
        let words: Vec<u32> = line.split_whitespace().skip(1).take(2).map(|word| word.parse().unwrap()).collect();
        assert_eq!(words[0].wrapping_mul(2_654_435_761), words[1], "{line}");
        words[0]
    };
    (String::from_utf8(output.stdout).unwrap().lines().map(number).collect(), remarks)
}

#[test]
fn a_channel_that_overwrites_itself_gives_whole_frames_once_and_a_warning() {
    let (numbers, remarks) = flood(&[]);
    assert!((10..10_000).contains(&numbers.len()), "{}", numbers.len());
    assert!(numbers.is_sorted_by(|a, b| a < b) && remarks.contains("overwrote"), "{remarks}");
}

#[test]
fn once_the_channel_is_made_to_block_no_frame_is_missing() {
    let (numbers, _) = flood(&["--block"]);
    let from_1000: Vec<u32> = numbers.into_iter().filter(|number| *number >= 1000).collect();
    assert!(from_1000 == (1000..=10_000).collect::<Vec<_>>());
}

#[test]
fn run_shows_a_whole_burst_and_blames_the_line_of_a_failed_unwrap() {
    let flags = ["--probe", "sim:latency-us=1000", "--device", "STM32F401RE", "--timeout", "60"];
    let output = stm32_mcp().arg("run").arg(BUILT.join("unwrap")).args(flags).output().unwrap();
    let (log, told) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!(log.lines().filter(|line| line.contains("INFO  line ")).count(), 300, "{log}{told}");
    let summary = told.lines().find(|line| line.starts_with("crashed:")).unwrap_or_else(|| panic!("{told}"));
    let place = format!("unwrap.rs:{})", line_of("defmt/src/bin/unwrap.rs", "// unwraps"));
    assert!(
        summary.contains("unwrap failed: reading") && summary.contains("`7`") && summary.contains(&place),
        "{told}"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn run_lays_messages_out_as_probe_rs_would() {
    let line = line_of("defmt/src/bin/levels.rs", "// motors");
    let motors = "motors [Stopped, Turning { rpm: -300 }]";
    for (flags, expected) in [
        (&["--log-format", "{t:>10}|{L}|{s}|{f}:{l:1}"][..], format!("\n  0.000500|INFO |{motors}|levels.rs:{line}\n")),
        (&["--log-format", "oneline", "--no-location"], format!("\n0.000500 [INFO ] {motors}\n")),
        (&["--log-format", "full", "--no-timestamps"], format!("\nINFO  {motors}\n└─ levels::")),
        (&["--no-location", "--no-timestamps", "--level", "info"], format!("INFO  {motors}\nWARN ")),
    ] {
        let output = stm32_mcp().args(["run", "--dry-run"]).args(flags).arg(BUILT.join("levels")).output().unwrap();
        let log = String::from_utf8(output.stdout).unwrap();
        assert!(log.contains(&expected) && log.contains("TRACE") != flags.contains(&"--level"), "{flags:?}: {log}");
    }
}
