//! Assembles a program, and runs it on QEMU and on our core. Programs report through semihosting.

use std::path::Path;
use std::process::{Command, Stdio};

use sim::cpu::{BareCore, Model, Size, State};

use crate::support::output_of;

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub words: Vec<u32>,
    pub locked_up: bool,
}

impl Outcome {
    fn new(bytes: &[u8], locked_up: bool) -> Outcome {
        Outcome { words: bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(), locked_up }
    }
}

fn flash_address(model: Model) -> u32 {
    if model == Model::M33 { BareCore::SECURE_FLASH } else { 0 }
}

/// The flash image of `source`, which follows the macros of `prelude.s`. A Cortex-M33 has TrustZone on.
pub fn assemble(model: Model, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (level, core) = match model {
        Model::M0 | Model::M0Plus => (0, &["-mcpu=cortex-m0plus"][..]),
        Model::M3 => (3, &["-mcpu=cortex-m3", "-mimplicit-it=always"][..]),
        Model::M4 | Model::M4F => (4, &["-mcpu=cortex-m4", "-mimplicit-it=always", "-mfpu=fpv4-sp-d16"][..]),
        Model::M7Single | Model::M7Double => (7, &["-mcpu=cortex-m7", "-mimplicit-it=always", "-mfpu=fpv5-d16"][..]),
        Model::M33 => (8, &["-mcpu=cortex-m33", "-mimplicit-it=always", "-mfpu=fpv5-sp-d16"][..]),
    };
    let text = format!(".set CORE, {level}\n{}\n{source}\n", include_str!("prelude.s"));
    std::fs::write(folder.path().join("program.s"), text).unwrap();
    let tool = |name: &str, arguments: &[&str]| {
        output_of(Command::new(format!("arm-none-eabi-{name}")).current_dir(folder.path()).args(arguments))
    };
    tool("as", &[core, &["program.s", "-o", "program.o"]].concat());
    let start = format!("-Ttext={:#x}", flash_address(model));
    tool("ld", &[&start, "-e0", "program.o", "-o", "program.elf"]);
    tool("objcopy", &["-Obinary", "program.elf", "program.bin"]);
    std::fs::read(folder.path().join("program.bin")).unwrap()
}

pub fn with_file<T>(image: &[u8], use_it: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program.bin");
    std::fs::write(&path, image).unwrap();
    use_it(&path)
}

pub fn on_qemu(model: Model, image: &[u8]) -> Outcome {
    let machine = match model {
        Model::M0 | Model::M0Plus => "microbit",
        Model::M3 => "stm32vldiscovery",
        Model::M4 | Model::M4F => "netduinoplus2",
        Model::M7Single | Model::M7Double => "mps2-an500",
        Model::M33 => "mps2-an505",
    };
    let output = with_file(image, |path| {
        // QEMU aborts on lockup, and may leave a core file where it runs.
        Command::new("timeout")
            .current_dir(path.parent().unwrap())
            .args(["30", "qemu-system-arm", "-M", machine, "-display", "none", "-monitor", "none", "-serial", "none"])
            // Counting instructions makes QEMU notice an interrupt right after the store that pends it.
            .args(["-icount", "shift=0", "-semihosting-config", "enable=on,target=native", "-device"])
            .arg(format!("loader,file={},addr={:#x}", path.display(), flash_address(model)))
            .stdin(Stdio::null())
            .output()
            .unwrap()
    });
    let complaints = String::from_utf8_lossy(&output.stderr);
    let locked_up = complaints.contains("Lockup");
    assert!(output.status.success() || locked_up, "QEMU: {}\n{complaints}", output.status);
    Outcome::new(&output.stdout, locked_up)
}

pub fn on_our_core(model: Model, image: &[u8]) -> Outcome {
    const SYS_OPEN: u32 = 0x01;
    const SYS_WRITE: u32 = 0x05;
    const SYS_EXIT: u32 = 0x18;
    const MOST_OUTPUT: usize = 4 << 20;
    let mut core = if model == Model::M33 { BareCore::with_trustzone(image) } else { BareCore::new(model, image) };
    let mut output = Vec::new();
    loop {
        core.write(BareCore::DHCSR, BareCore::DEBUG_ON);
        let state = core.run(1_000_000);
        let (pc, block) = (core.cpu.register(15), core.cpu.register(1));
        if state == State::LockedUp {
            return Outcome::new(&output, true);
        }
        assert_eq!((state, core.memory().read(pc, Size::Half)), (State::Halted, Some(0xBEAB)), "at {pc:#x}");
        match core.cpu.register(0) {
            SYS_OPEN => {}
            SYS_WRITE => {
                let (address, length) = (core.read(block + 4), core.read(block + 8));
                output.extend(core.memory().bytes(address, length).unwrap());
                assert!(output.len() < MOST_OUTPUT, "the program does not end");
            }
            SYS_EXIT => return Outcome::new(&output, false),
            other => panic!("semihosting call {other:#x}"),
        }
        core.set_register(15, pc + 2);
    }
}
