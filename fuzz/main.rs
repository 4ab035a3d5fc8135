//! Coverage-guided fuzzing of everything that reads outside bytes. `fuzz/run` builds and starts it.
//!
//! A finding is a panic, an overflow, an input that takes 10 s or 1 GB, or a result that is too large.

#![no_main]

#[path = "../tests/support/kernel.rs"]
pub mod kernel;
#[path = "../tests/support/pod_services/mod.rs"]
pub mod pod_services;
#[path = "../tests/support/pod_streams.rs"]
pub mod pod_streams;

mod files;
mod images;
mod kernels;
mod projects;
mod replies;
mod server;
mod wires;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

struct Target {
    name: &'static str,
    /// Good inputs, from which the fuzzer starts.
    seeds: fn() -> Vec<Vec<u8>>,
    run: fn(&[u8]),
}

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let lists =
        [files::TARGETS, images::TARGETS, kernels::TARGETS, projects::TARGETS, replies::TARGETS, wires::TARGETS];
    let (name, all) = (std::env::var("FUZZ_TARGET").unwrap(), || lists.into_iter().flatten());
    let names: Vec<&str> = all().map(|target| target.name).collect();
    all().find(|target| target.name == name).unwrap_or_else(|| panic!("choose one of {names:?}"))
});

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn write_seeds() {
    let corpus = PathBuf::from(std::env::var_os("FUZZ_CORPUS").unwrap());
    std::fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in (CHOSEN.seeds)().iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| (CHOSEN.run)(bytes));
