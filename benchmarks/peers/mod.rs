//! The same jobs on the same simulated board, for us, OpenOCD with GDB, and pyOCD.
//!
//! Packets are counted on the board's side. The link has 1 ms of latency, and flash takes the data sheet's times.

mod contenders;
mod operations;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sim::{Board, Server};

use crate::support::{endless_image, line_of};
use contenders::{OpenOcd, Ours, PyOcd};

const DEVICE: &str = "STM32F401RE";
const FLASH: u32 = 0x0800_0000;

#[derive(Clone, Copy)]
enum Action<'a> {
    /// Flash and verify a raw binary, and stay halted.
    Flash(&'a Path),
    /// Flash the counter firmware, and leave it running. Nobody reads its log.
    Boot,
    /// Load its symbols. From then on we read its log too.
    LoadSymbols,
    HaltAndReadRegisters,
    StepInstruction,
    Read4Kib,
    /// To a place, with the symbols loaded, when a condition holds.
    RunTo(&'a str, &'a str),
    Backtrace,
    StepOver,
}

trait Contender {
    /// False if this debugger cannot do it.
    fn perform(&mut self, action: Action) -> bool;
}

fn binary(folder: &Path, kib: usize, changed: Option<usize>) -> PathBuf {
    let mut bytes = endless_image(kib);
    changed.into_iter().for_each(|offset| bytes[offset] ^= 1);
    let path = folder.join(format!("{kib}-{}.bin", changed.unwrap_or(0)));
    std::fs::write(&path, bytes).unwrap();
    path
}

fn first_call() -> String {
    format!("main.c:{}", line_of("counter/main.c", "/* first call */"))
}

type Cell = Option<(u64, Duration)>;

fn measure(packet_size: usize, start: fn(u16) -> Box<dyn Contender>) -> Vec<(&'static str, Cell)> {
    let options = format!("packet={packet_size},latency-us=1000,real-flash").parse().unwrap();
    let board = Board::new(Some(DEVICE), options).unwrap();
    let (server, folder) = (Server::start(board.clone(), "127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let (small, large) = (binary(folder.path(), 64, None), binary(folder.path(), 256, None));
    let (changed, first_call) = (binary(folder.path(), 256, Some(0x5000)), first_call());

    let started = Instant::now();
    let mut contender = start(server.address().port());
    let mut rows = vec![("Start the program and attach", Some((board.counters().packets, started.elapsed())))];
    for (name, action) in [
        ("Flash and verify 64 KiB, blank chip", Action::Flash(&small)),
        ("", Action::Flash(&large)),
        ("Flash 256 KiB, one 16 KiB sector changed", Action::Flash(&changed)),
        ("Flash 256 KiB, unchanged", Action::Flash(&changed)),
        ("", Action::Boot),
        ("Halt and read 17 registers", Action::HaltAndReadRegisters),
        ("Step one instruction", Action::StepInstruction),
        ("Read 4 KiB", Action::Read4Kib),
        ("", Action::LoadSymbols),
        ("", Action::RunTo("factorial", "n == 1")),
        ("Backtrace of 6 frames with locals", Action::Backtrace),
        ("", Action::RunTo(&first_call, "1")),
        ("Step over a line", Action::StepOver),
    ] {
        let (packets, started) = (board.counters().packets, Instant::now());
        let cell = contender.perform(action).then(|| (board.counters().packets - packets, started.elapsed()));
        if let Action::Flash(file) = action {
            assert!(board.flash().starts_with(&std::fs::read(file).unwrap()), "{name}: flash is wrong");
        }
        rows.extend((!name.is_empty()).then_some((name, cell)));
    }
    rows
}

pub fn run() {
    for packet_size in [512, 64] {
        let columns = [Ours::start, OpenOcd::start, PyOcd::start].map(|start| measure(packet_size, start));
        println!("| Packets of {packet_size} bytes, and time | stm32-mcp | OpenOCD, GDB | pyOCD |\n|---|---|---|---|");
        for (row, (name, _)) in columns[0].iter().enumerate() {
            let show =
                |cell: Cell| cell.map_or("".into(), |(packets, time)| format!("{packets}, {} ms", time.as_millis()));
            println!("| {name} | {} |", columns.each_ref().map(|column| show(column[row].1)).join(" | "));
        }
        println!();
    }
    operations::run();
}
