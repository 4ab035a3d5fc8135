//! The whole crash gallery, the real FreeRTOS kernel, and second opinions from QEMU, GDB and probe-rs-debug.

mod checks;
mod crashes;
mod embassy;
#[path = "../../suite/faults/gallery.rs"]
pub mod gallery;
mod gdb;
mod history;
mod kernels;
#[path = "../../suite/faults/mistakes.rs"]
mod mistakes;
mod protection;
mod qemu;
mod rust;
mod tasks;

use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::{compile, freertos, repository};

const GALLERY: [&str; 5] =
    ["-fstack-protector-explicit", "crashes/main.c", "crashes/calls.c", "crashes/data.c", "crashes/stops.c"];

/// Firmware in a folder of its own.
struct Built {
    elf: PathBuf,
    folder: TempDir,
}

fn build(chip: &str, arguments: &[&str]) -> Built {
    let folder = tempfile::tempdir().unwrap();
    let elf = folder.path().join("firmware.elf");
    // Whole paths, so that the sources are found from an image outside the checkout.
    let whole_paths = format!("-ffile-prefix-map={0}={0}", repository("hil/firmware").display());
    compile(&elf, chip, &[arguments, &[&whole_paths]].concat());
    Built { elf, folder }
}

/// `port` is a folder of the kernel's GCC ports.
fn build_with_kernel(chip: &str, port: &str, arguments: &[&str]) -> Built {
    let all = [freertos(port), vec!["-Itasks".into()]].concat();
    build(chip, &[arguments, &all.iter().map(String::as_str).collect::<Vec<_>>()].concat())
}
