//! Resets by the debugger, the firmware and the watchdog.

use std::time::Duration;

use stm32_mcp::hil::{self, FailureKind};

use crate::{booted, command};

#[test]
fn a_reset_restores_variables_and_repeats_the_boot_output() -> hil::Result {
    let board = booted()?;
    board.write("settings.offset", 12)?;
    command(&board, "offset")?;
    let mut console = board.console_on("rtt")?;
    console.expect("offset is not negative")?;
    board.reset()?;
    assert_eq!(console.expect("ready\n")?.output(), "--- reset ---\nshell ready\n");
    assert_eq!(board.read::<i16>("settings.offset")?, -5);
    Ok(())
}

#[test]
fn a_reset_by_the_firmware_keeps_the_console_and_the_breakpoints() -> hil::Result {
    let board = booted()?;
    let mut console = board.console_on("rtt")?;
    console.expect("ready\n")?;
    board.break_at("bump")?;
    console.send("reset\n")?;
    assert!(console.expect("ready\n")?.output().contains("the chip reset"));
    console.send("bump\n")?;
    assert_eq!(board.wait_for_stop()?.place.function, "bump");
    Ok(())
}

#[test]
fn the_watchdog_waits_out_a_halt_and_then_resets_the_chip() -> hil::Result {
    let board = booted()?;
    let mut console = board.console_on("rtt")?;
    console.expect("ready\n")?;
    board.break_at("bump")?;
    console.send("watchdog\nbump\n")?;
    board.wait_for_stop()?;
    // Three times the watchdog's period.
    board.sleep(Duration::from_millis(1500))?;
    assert_eq!(board.stack()?[0].function, "bump");
    board.resume()?;
    assert!(console.expect("ready\n")?.output().contains("IWDGRSTF"));
    Ok(())
}

#[test]
fn a_wait_that_runs_out_says_where_the_core_is() -> hil::Result {
    let board = booted()?;
    board.set_timeout(Duration::from_millis(100));
    let failure = board.wait_until("bumps > 0").unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Firmware);
    assert!(failure.to_string().contains("100ms passed") && failure.to_string().contains("main ("), "{failure}");
    Ok(())
}
