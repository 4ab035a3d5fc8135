//! embedded-test and defmt-test, under `cargo test` and `cargo nextest`.

use std::process::Command;

use super::path_with_ours;
use crate::support::{TestRun, built, firmware_cargo, line_of};

const RUNNER: &str = "CARGO_TARGET_THUMBV7EM_NONE_EABIHF_RUNNER";
const EMBEDDED: &str = "sums::crashes FAILED, sums::crashes_instead FAILED, sums::fails FAILED, sums::forgets_to_panic FAILED, \
    sums::hangs FAILED, sums::is_ignored ignored, sums::panics_rightly ok, sums::passes ok, sums::returns_an_error FAILED";

fn cargo(subcommand: &str) -> Command {
    let mut cargo = firmware_cargo("rust-tests", subcommand, &built(env!("CARGO_TARGET_TMPDIR")).join("defmt"));
    cargo.env("PATH", path_with_ours()).env("STM32_MCP_PROBE", "sim").env_remove("STM32_MCP_DEVICE");
    cargo
}

fn cargo_test(program: &str, arguments: &[&str]) -> TestRun {
    TestRun::of_command(cargo("test").args(["--test", program, "--"]).args(arguments))
}

#[test]
fn embedded_test_under_cargo_test() {
    let ran = cargo_test("embedded", &[]);
    assert_eq!((ran.code, ran.results().as_str()), (1, EMBEDDED), "{ran}");
    for test in ["fails", "crashes"] {
        let place = format!("embedded.rs:{}", line_of("rust-tests/tests/embedded.rs", &format!("/* {test} */")));
        assert!(ran.details(&format!("sums::{test}")).contains(&place), "{ran}");
    }
    let hang = ran.details("sums::hangs");
    assert!(
        hang.contains("Timed out after 1s") && !hang.contains("panicked") && !ran.stderr.contains("malformed"),
        "{ran}"
    );
    for (arguments, results) in [
        (&["sums::passes", "--exact"][..], "sums::passes ok"),
        (&["--ignored"], "sums::is_ignored ok"),
        (&["tests"], ""),
    ] {
        let ran = cargo_test("embedded", arguments);
        assert_eq!((ran.code, ran.results().as_str()), (0, results), "{ran}");
    }
    let many = cargo_test("many", &["--quiet"]);
    assert!(many.code == 0 && many.stdout.contains("200 passed"), "{many}");
}

#[test]
fn a_runner_line_for_probe_rs_runs_embedded_test() {
    let mut cargo = cargo("test");
    cargo.env(RUNNER, "stm32-mcp run --chip STM32F401RETx --log-format {L}:{s}");
    let ran = TestRun::of_command(cargo.args(["--test", "embedded", "--", "pa", "--skip-test", "forgets"]));
    assert_eq!((ran.code, &*ran.results()), (0, "sums::panics_rightly ok, sums::passes ok"), "{ran}");
    assert!(ran.stdout.contains(":adding\n"), "{ran}");
}

#[test]
fn a_runner_line_turns_the_checks_on() {
    let run = |runner: &str| TestRun::of_command(cargo("test").env(RUNNER, runner).args(["--test", "overrun"]));
    let (plain, checked) = (run("stm32-mcp run"), run("stm32-mcp run --checks"));
    assert_eq!((plain.code, &*plain.results()), (0, "lines::overruns ok"), "{plain}");
    assert_eq!((checked.code, &*checked.results()), (1, "lines::overruns FAILED"), "{checked}");
    let place = format!("overrun.rs:{}", line_of("rust-tests/tests/overrun.rs", "/* overruns */"));
    assert!(checked.details("lines::overruns").contains(&place), "{checked}");
}

#[test]
fn defmt_test_stops_at_its_first_failure() {
    let ran = cargo_test("sequence", &[]);
    let results = "passes ok, is_ignored ignored, fails FAILED, passes_last NOT RUN";
    assert_eq!((ran.code, ran.results().as_str()), (1, results), "{ran}");
    let place = format!("sequence.rs:{}", line_of("rust-tests/tests/sequence.rs", "/* fails */"));
    assert!(ran.details("fails").contains(&place), "{ran}");

    let ran = TestRun::of_command(cargo("test").args(["--test", "sequence"]).env("ALL_PASS", "1"));
    assert_eq!((ran.code, &*ran.results()), (0, "passes ok, is_ignored ignored, fails ok, passes_last ok"), "{ran}");
}

#[test]
fn nextests_partitions_share_the_tests_out() {
    let mut results = Vec::new();
    for partition in ["count:1/2", "count:2/2"] {
        let like = cargo("run");
        let mut nextest = Command::new(like.get_program());
        nextest.current_dir(like.get_current_dir().unwrap()).arg("nextest").args(like.get_args());
        for (name, value) in like.get_envs() {
            match value {
                Some(value) => nextest.env(name, value),
                None => nextest.env_remove(name),
            };
        }
        let store = format!("store.dir={:?}", built(env!("CARGO_TARGET_TMPDIR")).join("nextest"));
        let configuration = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
        std::fs::write(&configuration, store).unwrap();
        nextest.args(["--test", "embedded", "--no-fail-fast", "--color=never", "--final-status-level=none"]);
        let ran =
            TestRun::of_command(nextest.args(["--partition", partition, "--config-file"]).arg(configuration.path()));
        let before = results.len();
        for words in ran.stderr.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
            if let [status @ ("PASS" | "FAIL"), .., name] = words[..] {
                results.push(format!("{name} {}", if status == "PASS" { "ok" } else { "FAILED" }));
            }
        }
        assert_eq!(results.len() - before, 4, "{ran}");
    }
    results.sort();
    assert_eq!(results.join(", "), EMBEDDED.replace("sums::is_ignored ignored, ", ""));
}
