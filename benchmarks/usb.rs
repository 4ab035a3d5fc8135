//! Whole flash commands through a simulated ST-Link, for us, OpenOCD's two drivers and st-flash; and RTT's throughput.
//!
//! Times are the board's. It runs for as long as each command takes on USB and SWD, and while the host rests in a poll.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use usb_probes::{Model, Plugged};

use crate::support::usb::plug;
use crate::support::{Client, endless_image, image, output_of, stm32_mcp};

const FLASH: u32 = 0x0800_0000;
const NO_SERVERS: &str = "gdb_port disabled; tcl_port disabled; telnet_port disabled";

#[derive(Clone, Copy, PartialEq)]
enum Before {
    Blank,
    /// And the peer is told so, if it can be.
    KnownBlank,
    Other,
    Same,
}

fn ours(file: &Path, _: Before) -> Option<Command> {
    let mut command = stm32_mcp();
    command.current_dir(file.parent()?).args(["call", "flash_program"]);
    command.arg(json!({"file": file, "confirm": true}).to_string());
    Some(command)
}

fn openocd(interface: &str, file: &Path, before: Before) -> Option<Command> {
    let image = format!("{{{}}} {FLASH:#x}", file.display());
    let job = match before {
        Before::KnownBlank => format!("init; reset init; flash write_image {image}; verify_image {image}; reset; exit"),
        Before::Same => format!("program {image} preverify verify reset exit"),
        Before::Blank | Before::Other => format!("program {image} verify reset exit"),
    };
    let mut command = Command::new("openocd");
    command.args(["-f", interface, "-f", "target/stm32f4x.cfg", "-c", NO_SERVERS, "-c", &job]);
    Some(command)
}

fn st_flash(file: &Path, before: Before) -> Option<Command> {
    let mut command = Command::new("st-flash");
    command.arg("write").arg(file).arg(format!("{FLASH:#x}"));
    (before != Before::KnownBlank).then_some(command)
}

fn board_time(probe: &Plugged, work: impl FnOnce()) -> Duration {
    let started = Duration::from(probe.board.now());
    work();
    Duration::from(probe.board.now()) - started
}

fn flash(model: Model, kib: usize, before: Before, tool: fn(&Path, Before) -> Option<Command>) -> String {
    let (probe, folder) = (plug(model, "STM32F401RE", "lock-step,real-flash"), tempfile::tempdir().unwrap());
    let (bytes, file) = (endless_image(kib), folder.path().join("image.bin"));
    std::fs::write(&file, &bytes).unwrap();
    let Some(mut command) = tool(&file, before) else { return String::new() };
    let other: Vec<u8> = bytes.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at > 12)).collect();
    match before {
        Before::Blank | Before::KnownBlank => {}
        Before::Other => probe.board.load_flash(FLASH, &other).unwrap(),
        Before::Same => probe.board.load_flash(FLASH, &bytes).unwrap(),
    }
    // The simulated bus's /sys is plain files, which libudev must be told to accept.
    let time = board_time(&probe, || drop(output_of(command.env("SYSTEMD_DEVICE_VERIFY_SYSFS", "0"))));
    assert!(probe.board.flash().starts_with(&bytes), "{command:?} left flash wrong");
    format!("{}, {} ms", probe.take_traffic().commands, time.as_millis())
}

/// The firmware, at 16 MHz, keeps its 4 KiB buffer full.
fn rtt(model: Model) {
    let probe = plug(model, "STM32F401RE", "lock-step");
    let client = Client::start(&[]);
    client.call("firmware_run", json!({"file": image("shell"), "until": "shell ready\n", "confirm": true}));
    let obey = |line: &str| {
        let cursor = client.call("console_write", json!({"text": line, "newline": true}))["cursor"].clone();
        let read = client.call("console_read", json!({"cursor": cursor, "until": "done\n", "timeout_ms": 600_000}));
        assert_eq!(read["matched"], true, "{read}");
    };
    let end = || client.call("console_write", json!({"text": ""}))["cursor"].as_u64().unwrap();
    obey("block");
    let start = end();
    let time = board_time(&probe, || obey("fill 300"));
    println!("RTT through {}: {:.0} KiB/s", model.name, (end() - start) as f64 / 1024.0 / time.as_secs_f64());
}

pub fn flash_all() {
    let tools: [fn(&Path, Before) -> Option<Command>; 4] = [
        ours,
        |file, before| openocd("interface/stlink.cfg", file, before),
        |file, before| openocd("interface/stlink-dap.cfg", file, before),
        st_flash,
    ];
    for model in [Model::ST_LINK_V2_1, Model::ST_LINK_V3] {
        println!(
            "| {} | stm32-mcp | OpenOCD `hla` | OpenOCD `dapdirect` | st-flash |\n|---|---|---|---|---|",
            model.name
        );
        for (name, before) in [
            ("64 KiB, blank chip", Before::Blank),
            ("The same, with OpenOCD told not to erase", Before::KnownBlank),
            ("64 KiB, over another image", Before::Other),
            ("64 KiB, unchanged", Before::Same),
        ] {
            println!("| {name} | {} |", tools.map(|tool| flash(model, 64, before, tool)).join(" | "));
        }
        println!();
    }
}

pub fn rtt_all() {
    [Model::ST_LINK_V2_1, Model::ST_LINK_V3, Model::CMSIS_DAP, Model::J_LINK].into_iter().for_each(rtt);
}
