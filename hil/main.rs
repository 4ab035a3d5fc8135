//! The hardware-in-the-loop suite. It qualifies stm32-mcp on a NUCLEO-F401RE, F103RB, G431RB or G071RB.
//!
//! Every test overwrites the board's flash with `firmware/shell`.

#[path = "../tests/support/mod.rs"]
pub mod support;

mod consoles;
mod faults;
mod resets;
mod runbook;
mod sharing;
mod stopping;

use std::time::Duration;

use stm32_mcp::hil::{self, Board, Firmware};

/// The shell, built for the chip that is on `board`.
fn shell(board: &Board) -> Firmware {
    let preset =
        ["STM32F401", "STM32F103", "STM32G431", "STM32G071"].into_iter().find(|line| board.device().starts_with(line));
    let preset = preset.unwrap_or_else(|| panic!("the suite has no firmware for the {}", board.device()));
    Firmware::project("hil/firmware/shell").configuration(preset)
}

/// A board that is halted at the start of the shell.
fn loaded() -> hil::Result<Board> {
    let board = hil::board()?;
    board.set_timeout(Duration::from_secs(60));
    board.load(&shell(&board))?;
    Ok(board)
}

/// A board whose shell is waiting for commands.
fn booted() -> hil::Result<Board> {
    let board = loaded()?;
    board.resume()?;
    board.console_on("rtt")?.expect("shell ready\n")?;
    Ok(board)
}

fn command(board: &Board, line: &str) -> hil::Result {
    board.console_on("rtt")?.send(&format!("{line}\n"))
}

/// The line of the shell's source that holds `marker`.
fn line_of(marker: &str) -> Option<u32> {
    (1..)
        .zip(include_str!("firmware/shell/main.c").lines())
        .find(|(_, line)| line.contains(marker))
        .map(|(number, _)| number)
}
