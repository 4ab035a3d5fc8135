//! Every tool, command and `hil` call at two sizes of input, and every reader past its limits. Python does the work.

pub mod hil;

use std::process::Command;

use crate::support::{freertos, repository, stm32_mcp};

fn script(name: &str) -> Command {
    let mut python = Command::new("python3");
    python.arg("-B").arg(repository("benchmarks/everything").join(name)).arg(stm32_mcp().get_program());
    python
}

pub fn run() {
    let mut python = script("run.py");
    python.arg(env!("CARGO_BIN_EXE_stand-in")).arg(std::env::current_exe().unwrap()).args(freertos("ARM_CM4F"));
    assert!(python.status().unwrap().success());
}

pub fn oversized() {
    assert!(script("oversized.py").status().unwrap().success());
}
