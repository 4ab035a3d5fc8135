//! Coverage-guided fuzzing of everything that reads outside bytes. `fuzz/run` builds and starts it.
//!
//! A finding is a panic, an overflow, an input that takes 10 s or 1 GB, or a result that is too large.

#![no_main]

#[path = "../tests/support/pod_streams.rs"]
pub mod pod_streams;

mod files;
mod server;
mod wires;

use std::path::PathBuf;
use std::sync::LazyLock;

struct Target {
    name: &'static str,
    /// Good inputs, from which the fuzzer starts.
    seeds: fn() -> Vec<Vec<u8>>,
    run: fn(&[u8]),
}

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let (name, all) = (std::env::var("FUZZ_TARGET").unwrap(), || files::TARGETS.iter().chain(wires::TARGETS));
    let names: Vec<&str> = all().map(|target| target.name).collect();
    all().find(|target| target.name == name).unwrap_or_else(|| panic!("choose one of {names:?}"))
});

fn write_seeds() {
    let corpus = PathBuf::from(std::env::var_os("FUZZ_CORPUS").unwrap());
    std::fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in (CHOSEN.seeds)().iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| (CHOSEN.run)(bytes));
