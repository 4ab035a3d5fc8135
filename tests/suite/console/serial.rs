//! The serial path, on a pseudo-terminal.

use std::io::{Read, Write};
use std::time::Duration;

use base::text::pattern;
use serialport::{SerialPort, SerialPortInfo, SerialPortType, TTYPort, UsbPortInfo};
use stm32_mcp::internals::console::{Cursor, Filter, Options, Source, UartOptions, Waited};
use stm32_mcp::internals::serial::SerialChoice;

use super::fake::Rig;

const PATIENCE: Duration = Duration::from_secs(60);

fn rig_on(port: SerialChoice) -> Rig {
    let elf = super::fake::elf(&[("main", 0)]);
    Rig::with(&[&elf], Options { uart: Some(UartOptions { port, baud: 115_200 }), ..Options::default() })
}

/// The board's end of a terminal that `link` then leads to.
fn plug_in(link: &std::path::Path) -> TTYPort {
    let (mut board, ours) = TTYPort::pair().unwrap();
    board.set_timeout(PATIENCE).unwrap();
    let name = ours.name().unwrap();
    drop(ours);
    std::os::unix::fs::symlink(name, link).unwrap();
    board
}

fn expect(rig: &Rig, text: &str) {
    let waited = rig.console.wait(Cursor::START, Filter::Uart, Some(&pattern(text).unwrap()), PATIENCE, || None::<()>);
    assert!(matches!(waited.unwrap(), Waited::Matched(_)), "{text}");
}

fn wait_for_note(rig: &mut Rig, note: &str) {
    let deadline = std::time::Instant::now() + PATIENCE;
    loop {
        let page = rig.page();
        if format!("{page:?}").contains(note) {
            return;
        }
        assert!(std::time::Instant::now() < deadline, "no note says `{note}`");
        rig.console.wait_for_change(page.cursor, Duration::from_secs(1));
    }
}

#[test]
fn text_flows_both_ways_and_again_after_the_cable_is_pulled() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("ttyBOARD");
    let mut board = plug_in(&link);
    let mut rig = rig_on(SerialChoice::Named(link.display().to_string()));

    board.write_all(b"21\xC2").unwrap();
    expect(&rig, "21");
    board.write_all(b"\xB0C\r\n").unwrap();
    expect(&rig, "^21°C$");
    assert_eq!(rig.reader.write(&mut rig.target, None, b"help\n").unwrap().source, Source::Uart(0));
    let mut received = [0; 5];
    board.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"help\n");

    std::fs::remove_file(&link).unwrap();
    drop(board);
    wait_for_note(&mut rig, "is gone");
    let mut board = plug_in(&link);
    wait_for_note(&mut rig, "is back");
    board.write_all(b"again\n").unwrap();
    expect(&rig, "again");
}

#[test]
fn a_named_port_that_is_missing_is_reported_but_a_probe_without_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("ttyNONE").display().to_string();
    assert!(rig_on(SerialChoice::Named(missing.clone())).page().warnings[0].contains(&missing));
    let mut rig = rig_on(SerialChoice::OfProbe("no such probe".into()));
    assert!(rig.page().warnings.is_empty());
    assert!(rig.reader.write(&mut rig.target, None, b"x").unwrap_err().message.contains("has no serial port"));
}

#[test]
fn a_probes_own_port_is_found_by_its_serial_number() {
    let port = |name: &str, serial: &str| {
        let usb = UsbPortInfo {
            vid: 0x0483,
            pid: 0x374B,
            serial_number: Some(serial.into()),
            manufacturer: None,
            product: None,
            interface: None,
        };
        SerialPortInfo { port_name: name.into(), port_type: SerialPortType::UsbPort(usb) }
    };
    let ports =
        [port("/dev/cu.usbmodem1", "11"), port("/dev/tty.usbmodem2", "66ff"), port("/dev/cu.usbmodem2", "66ff")];
    assert_eq!(SerialChoice::OfProbe("66FF".into()).among(&ports).unwrap(), "/dev/cu.usbmodem2");
}
