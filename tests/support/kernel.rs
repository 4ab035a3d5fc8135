//! The real FreeRTOS kernel, for firmware to be built with.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::output_of;

/// The kernel's sources, which cargo fetches inside a crate that carries them.
pub static KERNEL: LazyLock<PathBuf> = LazyLock::new(|| {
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

/// The arguments that add the kernel to a build, without its configuration. `port` is a folder of its GCC ports.
pub fn freertos(port: &str) -> Vec<String> {
    let port = KERNEL.join("portable/GCC").join(port);
    let sources =
        ["tasks.c", "list.c", "queue.c", "event_groups.c", "portable/MemMang/heap_4.c"].map(|file| KERNEL.join(file));
    let port_sources = ["port.c", "portasm.c"].map(|file| port.join(file)).into_iter().filter(|file| file.exists());
    let mut all: Vec<String> = sources.into_iter().chain(port_sources).map(|file| file.display().to_string()).collect();
    all.extend([KERNEL.join("include"), port].map(|folder| format!("-I{}", folder.display())));
    all
}
