//! RTT, the UART and semihosting.

use stm32_mcp::hil::{self, StopReason};

use crate::{booted, command};

#[test]
fn rtt_echoes_more_than_its_buffers_hold() -> hil::Result {
    let board = booted()?;
    let mut rtt = board.console_on("rtt")?;
    for number in 0..40 {
        rtt.send(&format!("echo message {number} of 40\n"))?;
        assert_eq!(rtt.expect(r"message (\d+) of")?.group::<u32>(1)?, number);
    }
    Ok(())
}

#[test]
fn a_blocking_rtt_channel_loses_nothing() -> hil::Result {
    let board = booted()?;
    let mut rtt = board.console_on("rtt")?;
    rtt.send("block\n")?;
    rtt.expect("done\n")?;
    rtt.send("flood 5000\n")?;
    let expected: String = (0..5000).map(|number| format!("{number:07}\n")).collect();
    assert!(rtt.expect("done\n")?.output() == expected + "done\n");
    Ok(())
}

#[test]
fn the_uart_carries_the_boot_message_and_a_command() -> hil::Result {
    let board = booted()?;
    let mut uart = board.console_on("uart")?;
    uart.expect("uart ready\n")?;
    uart.send("echo over the wire\r\n")?;
    assert_eq!(uart.expect("done\n")?.output(), "over the wire\ndone\n");
    Ok(())
}

#[test]
fn semihosting_prints_and_exits() -> hil::Result {
    let board = booted()?;
    command(&board, "semihost through the debugger\nexit 3")?;
    board.console_on("semihosting")?.expect("^through the debugger\n")?;
    assert_eq!(board.wait_for_stop()?.reason, StopReason::Exit(3));
    Ok(())
}
