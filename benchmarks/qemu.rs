//! The simulated board beside QEMU, on the same images, and its memory over a simulated hour.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use sim::{Activity, Board};

use crate::support::{compile, freertos, memory_mib, output_of};
use crate::timing::timed;

const CHIP: &str = "STM32F407VG";
const CORE_HZ: u32 = 168_000_000;
const FLASH: u32 = 0x0800_0000;
const RUNS: usize = 3;

/// The name, the function in `hil/firmware/workload/board.c`, its amount, and compiler flags.
type Job = (&'static str, &'static str, u32, &'static [&'static str]);

const JOBS: [Job; 9] = [
    ("60 s asleep", "asleep", 60_000, &["-O2"]),
    ("60 s asleep under FreeRTOS", "kernel", 60_000, &["-O2", "-DSLEEPS=1"]),
    ("5 s in a delay like `HAL_Delay`", "delay", 5_000, &["-O0"]),
    ("5 s in FreeRTOS's spinning idle task", "kernel", 5_000, &["-O2", "-DSLEEPS=0"]),
    ("50 ms polling a UART", "receive", 50, &["-O2"]),
    ("Integer, `-O2`", "computation", 10_000, &["-O2"]),
    ("Integer, `-O0`", "computation", 3_000, &["-O0"]),
    ("Floating point, `-O2`", "computation", 10_000, &["-O2", "-DNUMBER=float"]),
    ("Floating point, `-O0`", "computation", 3_000, &["-O0", "-DNUMBER=float"]),
];

fn build(folder: &Path, (_, function, amount, flags): Job) -> PathBuf {
    let (elf, image) = (folder.join("job.elf"), folder.join("job.bin"));
    let mut arguments = if function == "kernel" { freertos("ARM_CM4F") } else { Vec::new() };
    arguments.extend([format!("-DJOB={function}"), format!("-DAMOUNT={amount}")]);
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    compile(&elf, CHIP, &[&["workload/board.c", "-Iworkload"], flags, &arguments].concat());
    output_of(Command::new("arm-none-eabi-objcopy").arg("-Obinary").args([&elf, &image]));
    image
}

fn board_with(image: &Path) -> Board {
    let board = Board::new(Some(CHIP), "lock-step".parse().unwrap()).unwrap();
    board.load_flash(FLASH, &std::fs::read(image).unwrap()).unwrap();
    board
}

fn on_our_board(image: &Path) -> String {
    let board = board_with(image);
    let (mut uart, mut line) = (board.uart(Some("USART1")).unwrap(), Vec::new());
    while !line.contains(&b'\n') {
        assert!(board.now() < Duration::from_secs(100).into(), "the job did not end");
        board.run_for(Duration::from_millis(5));
        line.extend(uart.read());
    }
    assert!(matches!(board.activity(), Activity::Running { hz: CORE_HZ } | Activity::Sleeping { hz: CORE_HZ }));
    String::from_utf8(line).unwrap()
}

fn on_qemu(image: &Path) -> String {
    let mut qemu = Command::new("timeout");
    qemu.args(["120", "qemu-system-arm"]);
    qemu.args(["-M", "netduinoplus2", "-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot"]);
    output_of(qemu.args(["-icount", "shift=3,sleep=off", "-kernel"]).arg(image))
}

/// The median of the seconds, and the result.
fn measure(image: &Path, simulate: fn(&Path) -> String) -> (f64, String) {
    let mut runs = [(); RUNS].map(|()| timed(|| simulate(image).lines().next().unwrap().to_string()));
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    runs[RUNS / 2].clone()
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let (start_up, _) = measure(&build(folder.path(), ("", "computation", 1, &[])), on_qemu);
    println!("QEMU's times leave out the {:.0} ms that it takes to start and end.\n", start_up * 1e3);
    println!("| Work | Ours, ms | QEMU, ms | Our speed over QEMU's |\n|---|---|---|---|");
    for job @ (name, ..) in JOBS {
        let image = build(folder.path(), job);
        let ((ours, our_result), (theirs, their_result)) = (measure(&image, on_our_board), measure(&image, on_qemu));
        assert_eq!(our_result, their_result, "{name}");
        let theirs = theirs - start_up;
        println!("| {name} | {:.1} | {:.0} | {:.1} |", ours * 1e3, theirs * 1e3, theirs / ours);
    }
    let board = board_with(&build(folder.path(), ("", "kernel", u32::MAX, &["-O2", "-DSLEEPS=1"])));
    let sizes = [(); 6].map(|()| {
        board.run_for(Duration::from_secs(600));
        format!("{:.1}", memory_mib(std::process::id(), "VmRSS"))
    });
    println!("\nMemory after each ten minutes of an hour under FreeRTOS: {} MiB", sizes.join(", "));
}
