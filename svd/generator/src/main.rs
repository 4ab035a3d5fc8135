//! Writes `table.bin` from the stm32-metapac crate and `overlay/`. With `--check`, only compares.

mod literal;
#[path = "../../../crates/chip-data/src/model.rs"]
#[allow(dead_code, reason = "the members that only an SVD file supplies are for the product")]
mod model;
mod names;
mod overlay;
mod pack;
mod parts;
mod registers;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

fn main() -> ExitCode {
    let check = match env::args().nth(1).as_deref() {
        None => false,
        Some("--check") => true,
        Some(_) => {
            eprintln!("usage: cargo run --manifest-path svd/generator/Cargo.toml [-- --check]");
            return ExitCode::from(2);
        }
    };
    let table = pack::table(&metapac_sources());
    let path = Path::new(PACKAGE).join("../../crates/chip-data/table.bin");
    if !check {
        fs::write(&path, &table).expect("table.bin can be written");
    } else if fs::read(&path).ok().as_ref() != Some(&table) {
        eprintln!("table.bin is not what the generator makes; run it without --check");
        return ExitCode::FAILURE;
    }
    println!("table.bin is up to date: {} bytes", table.len());
    ExitCode::SUCCESS
}

/// Asks cargo to fetch the crate and to say where it is.
fn metapac_sources() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--locked", "--format-version=1"]).current_dir(PACKAGE).output();
    let output = output.expect("cargo can be run");
    let json = String::from_utf8_lossy(&output.stdout);
    let manifest = json.split('"').find(|text| text.contains("stm32-metapac") && text.ends_with("Cargo.toml"));
    let manifest = manifest.unwrap_or_else(|| panic!("cargo metadata: {}", String::from_utf8_lossy(&output.stderr)));
    PathBuf::from(manifest.replace(r"\\", r"\")).with_file_name("src")
}
