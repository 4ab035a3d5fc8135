//! Hardware-in-the-loop tests of the bench. They need an STM32F4 that is wired as the simulated bench is.
//!
//! Every test overwrites the board's flash with `firmware/bench`.

use std::time::Duration;

use stm32_mcp::hil::bench::{Bench, Wave};
use stm32_mcp::hil::{self, Board, FailureKind, Firmware};

const TEN_MS: Duration = Duration::from_millis(10);

fn board() -> hil::Result<Board> {
    let board = hil::board()?;
    assert!(board.device().starts_with("STM32F4"), "the bench's firmware does not run on the {}", board.device());
    board.set_timeout(Duration::from_secs(60));
    board.boot_with(&Firmware::image("hil/firmware/images/bench.elf"))?;
    Ok(board)
}

/// The bench, with the firmware waiting for commands.
fn ready(board: &Board) -> hil::Result<Bench<'_>> {
    let bench = board.bench()?;
    bench.reset()?;
    bench.expect_uart("bench ready")?;
    Ok(bench)
}

fn ask(bench: &Bench, command: &str) -> hil::Result<String> {
    bench.send_uart(&format!("{command}\n"))?;
    Ok(bench.expect_uart("\n")?.trim_end().into())
}

#[test]
fn the_bench_is_a_gps_receiver() -> hil::Result {
    let board = board()?;
    let bench = ready(&board)?;
    bench.gps("PC13", 115_200)?.set_position(48.1173, 11.5)?;
    // A recording that starts inside the first sentences would have bad frames.
    bench.record(Duration::from_millis(200)).start()?.finish()?;
    let capture = bench.record(Duration::from_millis(1200)).start()?.finish()?;
    let sentences = String::from_utf8_lossy(&capture.uart("PC13", 115_200)?).into_owned();
    assert!(sentences.contains("4807.03800,N,01130.00000,E"), "{sentences}");
    Ok(())
}

#[test]
fn a_simulated_board_takes_parts_voltages_and_presses() -> hil::Result {
    let board = board()?;
    if !board.is_simulated() {
        assert_eq!(board.simulation().err().map(|failure| failure.kind()), Some(FailureKind::Bench));
        return Ok(());
    }
    let (around, mut console) = (board.simulation()?, board.console()?);
    around.attach("bmp280", "PB6", "PB7", None, &[("temperature_c", 61.5)])?;
    around.join("PB0", "PC0")?;
    board.boot_with(&Firmware::image("hil/firmware/images/bench.elf"))?;
    console.expect("bench ready")?;
    console.send("t\n")?;
    console.expect("temperature=6150")?;
    around.set_volts("PA0", 3.0)?;
    console.send("t\n")?;
    console.expect("temperature=6150")?;
    assert!(around.is_high("PC0")?, "PB0 follows PA0");

    // The second board's greeting starts with the letter that asks for the count of presses.
    around.add_board("hil/firmware/images/bench.elf", None, &[("PA3", "PA2")])?;
    console.expect("presses=1")?;
    assert_eq!(around.second_console()?, "bench ready\n");
    Ok(())
}

#[test]
fn firmware_reads_the_temperature_that_the_test_sets() -> hil::Result {
    let board = board()?;
    let bench = ready(&board)?;
    let sensor = bench.sensor("bmp280")?;
    sensor.set("temperature_c", 61.5)?;
    let recording = bench.record(TEN_MS).on_falling("i2c_sda").start()?;
    assert_eq!(ask(&bench, "t")?, "temperature=6150");
    assert_eq!(board.read::<i32>("temperature")?, 6150);
    assert_eq!(sensor.transactions()?, 6);

    let capture = recording.finish()?;
    let identity = &capture.i2c()?[1];
    assert_eq!((identity.address, identity.read, &identity.data[..]), (0x76, true, &[0x58][..]));
    assert_eq!(capture.uart("uart_rx", 115_200)?, b"temperature=6150\n");
    assert_eq!(capture.uart("uart_rx", 57_600).unwrap_err().kind(), FailureKind::Firmware);

    drop(bench);
    assert_eq!(ask(&board.bench()?, "t")?, "no sensor");
    Ok(())
}

#[test]
fn pins_are_driven_and_timed() -> hil::Result {
    let board = board()?;
    let bench = ready(&board)?;
    let (button, lamp) = (bench.pin("PA0")?, bench.pin("PB0")?);
    button.set(true)?;
    lamp.expect_high()?;
    button.set(false)?;
    lamp.expect_low()?;

    assert_eq!(ask(&bench, "w")?, "wave on");
    let recording = bench.record(TEN_MS).on_rising("PA0").start()?;
    button.pulse(Duration::from_micros(500), 3)?;
    let capture = recording.finish()?;
    assert!(capture.delay("PA0", "PB0")? < Duration::from_micros(10));
    let (frequency, duty) = capture.pwm("PA8")?;
    assert!((980.0..1020.0).contains(&frequency) && (0.24..0.26).contains(&duty), "{frequency} Hz, {duty}");

    board.set_timeout(TEN_MS);
    assert!(lamp.expect_high().unwrap_err().to_string().contains("expected PB0 to be high, but 10ms passed"));
    Ok(())
}

#[test]
fn spi_traffic_is_decoded() -> hil::Result {
    let board = board()?;
    let bench = ready(&board)?;
    assert_eq!(ask(&bench, "m")?, "master done");
    let recording = bench.record(TEN_MS).at_hz(4e6).on_falling("spi_cs").start()?;
    assert_eq!(ask(&bench, "m")?, "master done");
    assert_eq!(recording.finish()?.spi(0)?[0].0, [0x9F, 0x01, 0x80, 0xA5]);
    Ok(())
}

#[test]
fn the_dac_feeds_the_chips_adc() -> hil::Result {
    let board = board()?;
    let bench = ready(&board)?;
    let assert_swing = |low: f64, high: f64| -> hil::Result {
        bench.record(TEN_MS).start()?.finish()?;
        let mut volts = bench.record(TEN_MS).with_adc(1e5).start()?.finish()?.volts()?;
        volts.sort_by(f64::total_cmp);
        assert!((volts[0] - low).abs() < 0.1 && (volts[999] - high).abs() < 0.1, "{} to {} V", volts[0], volts[999]);
        Ok(())
    };
    bench.set_volts(1.2)?;
    let millivolts: i32 = ask(&bench, "a")?.trim_start_matches("millivolts=").parse().unwrap();
    assert!((1150..1250).contains(&millivolts) && (1.15..1.25).contains(&bench.read_volts()?), "{millivolts} mV");
    bench.generate(Wave::Sine, 500.0, 1.0..=2.0)?;
    assert_swing(1.0, 2.0)?;
    bench.replay(&[0.5, 3.0], 1000.0)?;
    assert_swing(0.5, 3.0)?;
    bench.control_loop(&[3.0, 0.0], 0.0..=3.0)?;
    assert_swing(1.5, 1.5)
}

#[test]
fn a_power_cycle_gives_the_boot_log_and_the_debugger_comes_back() -> hil::Result {
    let board = board()?;
    let bench = ready(&board)?;
    board.write("button_presses", 7)?;
    bench.power_cycle()?;
    assert!(bench.expect_uart("ready")?.ends_with("bench ready\n"));
    assert_eq!(board.read::<u32>("button_presses")?, 0);
    let drawn = bench.measure_power(Duration::from_millis(100))?;
    assert!((0.001..0.3).contains(&drawn.mean_amperes) && (4.5..5.5).contains(&drawn.volts), "{drawn:?}");
    Ok(())
}

/// An F401 has no CAN controller, and then the right outcome is that nobody acknowledges.
#[test]
fn can_frames_are_answered_where_the_chip_has_a_controller() -> hil::Result {
    let board = board()?;
    let bench = ready(&board)?;
    let can = bench.can(500_000)?;
    if !board.device().starts_with("STM32F407") {
        assert_eq!(ask(&bench, "c")?, "no can");
        assert_eq!(can.send(0x123, &[1]).unwrap_err().kind(), FailureKind::Firmware);
        return Ok(());
    }
    assert_eq!(ask(&bench, "c")?, "can on");
    can.send(0x123, &[1, 2])?;
    assert_eq!(can.expect(0x124)?, [2, 3]);
    can.respond(0x7DF, 0x123, &[9])?;
    assert_eq!(ask(&bench, "h")?, "hello sent");
    assert_eq!(can.expect(0x124)?, [10]);
    Ok(())
}
