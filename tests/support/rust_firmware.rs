//! Building the test firmware that is written in Rust.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{output_of, repository};

pub const RUST_TARGET: &str = "thumbv7em-none-eabihf";

/// `cargo SUBCOMMAND` for a package under `hil/firmware/`, building in `folder`. Where the target's library is not
/// installed, it is built from the source in `RUST_SRC`.
pub fn firmware_cargo(package: &str, subcommand: &str, folder: &Path) -> Command {
    firmware_cargo_for(RUST_TARGET, package, subcommand, folder)
}

pub fn firmware_cargo_for(target: &str, package: &str, subcommand: &str, folder: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository("hil/firmware").join(package)).args([subcommand, "--locked", "--target", target]);
    cargo.env("CARGO_TARGET_DIR", folder).env("CARGO_BUILD_BUILD_DIR", folder).env_remove("RUSTFLAGS");
    cargo.env_remove("CARGO_PROFILE_DEV_DEBUG");
    let library = output_of(Command::new("rustc").args(["--print", "target-libdir", "--target", target]));
    if !Path::new(library.trim()).exists() {
        let missing = || panic!("install the {target} target, or set RUST_SRC");
        let source = std::env::var_os("RUST_SRC").unwrap_or_else(missing);
        cargo.arg("-Zbuild-std=core,alloc").env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", source);
    }
    cargo
}

/// Builds a package's `binary` for an STM32F401RE with the common linker script. All such builds share one `core`.
pub fn compile_rust(output: &Path, package: &str, binary: &str, optimisation: &str) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rust-firmware");
    let script = format!("-T{}", repository("hil/firmware/common/link.ld").display());
    let mut cargo = firmware_cargo(package, "rustc", &folder);
    cargo.args(["--", "-Clinker=ld.lld", &format!("-Copt-level={optimisation}")]);
    cargo.args(["--defsym=FLASH_SIZE=512K", "--defsym=RAM_SIZE=96K", &script].map(|it| format!("-Clink-arg={it}")));
    output_of(&mut cargo);
    std::fs::copy(folder.join(RUST_TARGET).join("debug").join(binary), output).unwrap();
}

/// One of the programs of `hil/firmware/embassy`.
pub fn embassy_program(name: &str) -> PathBuf {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("embassy");
        output_of(&mut firmware_cargo("embassy", "build", &folder));
        folder.join(RUST_TARGET).join("debug")
    });
    BUILT.join(name)
}
