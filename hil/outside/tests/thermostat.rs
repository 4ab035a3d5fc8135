//! Tests of the demonstration thermostat, whose alarm has no handler.

use stm32_mcp::hil;

#[test]
fn warms_up_from_room_temperature() -> hil::Result {
    let board = hil::board()?;
    let mut console = board.console()?;
    board.boot()?;
    console.expect("thermostat ready")?;
    assert_eq!(console.expect(r"temperature (\d+) C")?.group::<u32>(1)?, 20);

    let fault = board.expect_fault()?;
    assert_eq!(fault.place.map(|place| place.function).as_deref(), Some("raise_alarm"));
    assert_eq!(board.read::<u32>("boiler.limit_c")?, 80);
    Ok(())
}
