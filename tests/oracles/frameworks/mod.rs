//! `test` with the real test frameworks, and with the programs that drive it.

mod c;
mod coverage;
#[cfg(unix)]
mod labgrid;
mod rust;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{TestRun, built, output_of, repository};

/// Builds `hil/firmware/frameworks` sources with a framework.
fn build(name: &str, framework: &str, arguments: &[&str]) -> PathBuf {
    let image = built(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.elf"));
    let script = repository("hil/firmware/frameworks/build.sh");
    output_of(Command::new("bash").arg(script).arg(&image).arg(framework).args(arguments));
    image
}

fn run(image: &Path, arguments: &[&str]) -> TestRun {
    TestRun::simulated(image, &[arguments, &["--device", "STM32F407VG"]].concat())
}

/// A search path that finds the `stm32-mcp` under test.
fn path_with_ours() -> std::ffi::OsString {
    let ours = built(env!("CARGO_BIN_EXE_stm32-mcp")).parent().unwrap().to_owned();
    std::env::join_paths([ours].into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap()))).unwrap()
}

#[test]
fn the_pytest_example_passes_and_is_the_one_in_the_docs() {
    let mut pytest = Command::new("python3");
    pytest
        .args(["-B", "-m", "pytest", "-p", "no:cacheprovider", "--rootdir=.", "pytest"])
        .current_dir(repository("hil"));
    let printed = output_of(pytest.env("PATH", path_with_ours()).env("STM32_MCP_PROBE", "sim"));
    assert!(printed.contains("1 passed"), "{printed}");
    let [page, fixture] =
        ["docs/testing.md", "hil/pytest/conftest.py"].map(|it| std::fs::read_to_string(repository(it)));
    assert!(page.unwrap().contains(&fixture.unwrap()));
}
