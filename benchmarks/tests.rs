//! 200 small tests on the simulator, from spawning to the exit, beside QEMU where it can run them.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{built, firmware_cargo, output_of, repository, stm32_mcp};
use crate::timing::timed;

const RUNS: usize = 5;
const QEMU: [&str; 9] = ["-M", "netduinoplus2", "-display", "none", "-serial", "none", "-monitor", "none", "-kernel"];

fn unity(folder: &Path) -> PathBuf {
    let mut source = String::from("#include \"unity.h\"\nvoid setUp(void) {}\nvoid tearDown(void) {}\n");
    let mut calls = String::new();
    for number in 0..200 {
        let _ = writeln!(
            source,
            "void test_{number}(void) {{ volatile int n = {number}; TEST_ASSERT_EQUAL({number}, n); }}"
        );
        let _ = writeln!(calls, "RUN_TEST(test_{number});");
    }
    let (file, image) = (folder.join("many.c"), folder.join("many.elf"));
    std::fs::write(&file, format!("{source}int main(void) {{ UNITY_BEGIN();\n{calls} return UNITY_END(); }}\n"))
        .unwrap();
    output_of(Command::new(repository("hil/firmware/frameworks/build.sh")).arg(&image).arg("unity").arg(file));
    image
}

fn embedded_test() -> PathBuf {
    let mut cargo = firmware_cargo("rust-tests", "test", &built(env!("CARGO_TARGET_TMPDIR")).join("defmt"));
    let messages = output_of(cargo.args(["--no-run", "--test", "many", "--message-format=json"]));
    let executable = |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().find_map(executable).unwrap()
}

fn median_seconds(mut work: impl FnMut()) -> f64 {
    let mut times: Vec<f64> = (0..RUNS).map(|_| timed(&mut work).0).collect();
    times.sort_by(f64::total_cmp);
    times[RUNS / 2]
}

/// QEMU starts once for each of embedded-test's tests, as a runner script for it must.
fn command_lines(image: &Path) -> Vec<String> {
    let symbols = output_of(Command::new("arm-none-eabi-nm").arg("--demangle").arg(image));
    let entries = symbols.lines().filter(|line| line.contains("_entrypoint"));
    entries.map(|line| format!(",arg=run_addr,arg={}", u32::from_str_radix(&line[..8], 16).unwrap() | 1)).collect()
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let (unity, embedded) = (unity(folder.path()), embedded_test());
    println!(
        "| 200 tests, median of {RUNS} | stm32-mcp | With coverage | With no checks | QEMU |\n|---|---|---|---|---|"
    );
    for (name, image, boots) in
        [("Unity", &unity, vec![String::new()]), ("embedded-test", &embedded, command_lines(&embedded))]
    {
        let ours = |more: &[&str]| {
            let mut command = stm32_mcp();
            command.arg("test").arg(image).args(["--probe", "sim", "--device", "STM32F407VG"]).args(more);
            median_seconds(|| assert!(output_of(command.current_dir(&folder)).contains("200 passed")))
        };
        let qemu = median_seconds(|| {
            for boot in &boots {
                let semihosting = ["-semihosting-config", &format!("enable=on{boot}")];
                output_of(Command::new("qemu-system-arm").args(QEMU).arg(image).args(semihosting));
            }
        });
        let (plain, covered, unchecked) = (ours(&[]), ours(&["--coverage", "lcov.info"]), ours(&["--no-checks"]));
        println!(
            "| {name} | {plain:.2} s | {covered:.2} s | {unchecked:.2} s | {qemu:.2} s, in {} starts |",
            boots.len()
        );
    }
}
