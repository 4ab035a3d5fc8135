//! The whole crash gallery, the real FreeRTOS kernel, and second opinions from QEMU, GDB and probe-rs-debug.

mod crashes;
mod embassy;
#[path = "../../suite/faults/gallery.rs"]
pub mod gallery;
mod gdb;
mod kernels;
mod qemu;
mod rust;
mod tasks;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::support::{compile, output_of, repository};

const GALLERY: [&str; 5] =
    ["-fstack-protector-explicit", "crashes/main.c", "crashes/calls.c", "crashes/data.c", "crashes/stops.c"];

/// The kernel's sources, which cargo fetches inside a crate that carries them.
static KERNEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let manifest = "[package]\nname = \"kernel\"\nedition = \"2024\"\n[lib]\npath = \"Cargo.toml\"\n\
                    [dependencies]\nfreertos-next = \"=0.12.0\"\n[workspace]\n";
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    let metadata = output_of(cargo.args(["metadata", "--format-version=1"]).current_dir(&folder));
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "freertos-next");
    PathBuf::from(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("FreeRTOS-Kernel")
});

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
    let port = KERNEL.join("portable/GCC").join(port);
    let sources =
        ["tasks.c", "list.c", "queue.c", "event_groups.c", "portable/MemMang/heap_4.c"].map(|file| KERNEL.join(file));
    let port_sources = ["port.c", "portasm.c"].map(|file| port.join(file)).into_iter().filter(|file| file.exists());
    let mut all: Vec<String> = sources.into_iter().chain(port_sources).map(|file| file.display().to_string()).collect();
    all.extend([KERNEL.join("include"), port, "tasks".into()].map(|folder| format!("-I{}", folder.display())));
    build(chip, &[arguments, &all.iter().map(String::as_str).collect::<Vec<_>>()].concat())
}
