//! newlib's own semihosting library, served by us and by QEMU.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{compile, stm32_mcp};

/// The exit code, and what was printed on either output.
fn run(command: &mut Command, folder: &Path) -> (Option<i32>, String) {
    let piped = command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    child.stdin.take().unwrap().write_all(b"42\n").unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn output_input_and_the_exit_code_are_as_under_qemu_but_files_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let elf = folder.path().join("semihosting.elf");
    let libraries =
        ["-Wl,--start-group", "-lc_nano", "-lrdimon_nano", "-Wl,--end-group", "-Wl,-u,_write,-u,_read,-u,_exit"];
    compile(&elf, "STM32F401RE", &[&["semihosting/main.c"][..], &libraries].concat());

    let (code, text) =
        run(stm32_mcp().arg("rtt").arg(&elf).args(["--probe", "sim", "--flash", "--timeout", "90"]), folder.path());
    assert!(code == Some(42) && text.starts_with("hello from newlib 42\nno files\nnumber?\n"), "{code:?} {text}");
    assert!(!folder.path().join("stolen.txt").exists());

    let flags =
        ["-M", "netduinoplus2", "-display", "none", "-serial", "none", "-monitor", "none", "-semihosting", "-kernel"];
    let (code, text) = run(Command::new("qemu-system-arm").args(flags).arg(&elf), folder.path());
    assert_eq!((code, text.as_str()), (Some(42), "hello from newlib 42\nnumber?\nopened a file\n"));
}
