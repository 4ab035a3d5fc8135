//! Stock OpenOCD and st-flash, and our binary, use the simulated probes under a real kernel in QEMU.
//!
//! That shows that the probes are not shaped to probe-rs, nor our binary to the stand-in for usbfs.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use sim::Board;
use usb_probes::{Model, Probe};

use super::{F401, FLASH};
use crate::support::{endless_image, image, output_of, repository};

fn openocd(interface: &str, probe: &Probe, breakpoint: u32) -> String {
    // There is just one J-Link, so OpenOCD need not be told which.
    let serial =
        if probe.model == Model::J_LINK { String::new() } else { format!("adapter serial {}", probe.serial()) };
    format!(
        "openocd -f interface/{interface} -c '{serial}; gdb_port disabled; tcl_port disabled; telnet_port disabled' \
         -f target/stm32f4x.cfg -c 'program counter.elf verify; reset halt; bp {breakpoint:#x} 2 hw; resume; wait_halt 30000; \
         rbp all; step; exit'"
    )
}

#[test]
fn other_tools_flash_and_debug_through_the_probes() {
    let linux = std::env::var("GUEST_LINUX").expect("`source .ci/install` unpacks a kernel, and sets GUEST_LINUX");
    let folder = tempfile::tempdir().unwrap();
    let symbols = output_of(Command::new("arm-none-eabi-nm").arg(image("counter")));
    let count = symbols.lines().find_map(|line| u32::from_str_radix(line.strip_suffix(" T count")?, 16).ok()).unwrap();
    let new = |model| Probe::new(model, Board::new(Some(F401), Default::default()).unwrap());
    let debugged = [
        (Model::ST_LINK_V2_1, "stlink.cfg"),
        (Model::ST_LINK_V3, "stlink-dap.cfg"),
        (Model::CMSIS_DAP, "cmsis-dap.cfg -c 'transport select swd'"),
        (Model::J_LINK, "jlink.cfg -c 'transport select swd'"),
    ]
    .map(|(model, interface)| (new(model), interface));
    let flashed = [Model::ST_LINK_V2, Model::ST_LINK_V3, Model::ST_LINK_V2_1].map(new);
    let [v2, v3, ours] = flashed.each_ref().map(Probe::serial);

    let mut jobs: Vec<_> = debugged.iter().map(|(probe, interface)| openocd(interface, probe, count)).collect();
    jobs.extend([v2, v3].map(|serial| format!("st-flash --serial {serial} write data.bin {FLASH:#x}")));
    jobs.push(format!(r#"stm32-mcp --probe {ours} call flash_program '{{"file": "data.bin", "confirm": true}}'"#));
    let script: String = jobs.iter().map(|job| format!("{job} && echo JOB PASSED\n")).collect();
    let data = endless_image(4);
    std::fs::write(folder.path().join("jobs"), script).unwrap();
    std::fs::write(folder.path().join("data.bin"), &data).unwrap();
    std::fs::copy(image("counter"), folder.path().join("counter.elf")).unwrap();

    let probes: Vec<_> = debugged.iter().map(|(probe, _)| probe).chain(&flashed).collect();
    let printed = boot(&linux, folder.path(), &probes);
    assert_eq!(printed.matches("JOB PASSED").count(), jobs.len(), "{printed}");
    for (probe, _) in &debugged {
        let pc = probe.board.view(|view| view.register(15));
        assert!((count + 2..=count + 4).contains(&pc), "{} is at {pc:#x}\n{printed}", probe.model.name);
    }
    assert!(flashed.iter().all(|probe| probe.board.flash().starts_with(&data)), "{printed}");
}

/// Runs the file `jobs` of `folder` in a guest that has these probes, and returns what it printed.
fn boot(linux: &str, folder: &Path, probes: &[&Probe]) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let mut guest = Command::new("bash");
    guest.arg(repository("tests/oracles/usb/guest.sh")).arg(linux).arg(folder).arg(scratch.path());
    guest.arg(env!("CARGO_BIN_EXE_stm32-mcp")).arg(probes.len().to_string());
    for (index, probe) in probes.iter().copied().cloned().enumerate() {
        let listener = UnixListener::bind(scratch.path().join(format!("probe{index}"))).unwrap();
        std::thread::spawn(move || usb_probes::redirect(&probe, listener.accept()?.0));
    }
    output_of(&mut guest)
}
