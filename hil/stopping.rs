//! Breakpoints, watchpoints, steps and values.

use serde::Deserialize;
use stm32_mcp::hil::{self, FailureKind, Step, StopReason};

use crate::{booted, command, line_of};

#[test]
fn a_breakpoint_stops_with_its_callers_and_each_kind_of_step_moves_on() -> hil::Result {
    let board = booted()?;
    board.break_at("bump")?;
    command(&board, "bump")?;
    let stop = board.wait_for_stop()?;
    assert_eq!((stop.reason, stop.place.line), (StopReason::Breakpoint, line_of("/* bump */")));
    let callers: Vec<String> = board.stack()?.into_iter().map(|place| place.function).collect();
    assert_eq!(callers[..4], ["bump", "obey", "serve", "main"]);
    assert_eq!(board.read::<u32>("bumps")?, 0);
    assert_eq!(board.step(Step::Instruction)?.place.address, stop.place.address + 2);
    let caller = board.step(Step::Out)?.place;
    assert_eq!((caller.function.as_str(), board.read::<u32>("bumps")?), ("obey", 1));
    let next = board.step(Step::Over)?.place;
    assert!(next.line != caller.line && next.function != "bump", "{next:?}");
    Ok(())
}

#[test]
fn a_watchpoint_stops_at_each_write_until_it_is_cleared() -> hil::Result {
    let board = booted()?;
    board.watch("bumps")?;
    command(&board, "bump\nbump\nbump")?;
    for count in 1..=2 {
        assert_eq!((board.wait_for_stop()?.reason, board.read::<u32>("bumps")?), (StopReason::Watchpoint, count));
        if count == 2 {
            board.clear_breakpoints()?;
        }
        board.resume()?;
    }
    board.wait_until("bumps == 3")
}

#[test]
fn values_are_typed_and_read_while_the_core_runs() -> hil::Result {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Settings {
        offset: i16,
        gain: f32,
        enabled: bool,
    }
    let board = booted()?;
    board.write("settings.gain", -0.25)?;
    board.write("settings.enabled", false)?;
    assert_eq!(board.read::<Settings>("settings")?, Settings { offset: -5, gain: -0.25, enabled: false });
    assert_eq!(board.read::<u8>("settings.offset").unwrap_err().kind(), FailureKind::Test);

    let scratch = board.read::<u32>("&scratch[0]")?;
    board.write_memory(scratch + 1, &[7, 8])?;
    assert_eq!((board.read_memory(scratch, 4)?, board.read::<u8>("scratch[2]")?), (vec![1, 7, 8, 0], 8));
    let ticks = board.read::<u32>("ticks")?;
    board.wait_until(&format!("ticks > {ticks} + 20"))
}

#[test]
fn peripheral_registers_are_read_and_written_by_name() -> hil::Result {
    let board = booted()?;
    let clock_hz = if board.device().starts_with("STM32F1") { 8_000_000 } else { 16_000_000 };
    assert_eq!(board.read_register("USART2.BRR")?, (clock_hz + 57_600) / 115_200);
    assert_eq!(board.read_register("USART2.CR1.TE")?, 1);
    board.write_register("USART2.CR1.TE", 0)?;
    assert_eq!(board.read_register("USART2.CR1")? & 0xC, 0x4);
    Ok(())
}
