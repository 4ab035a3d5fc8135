//! Choosing and opening a serial port.

use serialport::{SerialPortInfo, SerialPortType, UsbPortInfo};
use stm32_mcp::internals::console::{Options, UartOptions};
use stm32_mcp::internals::serial::SerialChoice;

use super::fake::Rig;

pub fn rig_on(port: SerialChoice) -> Rig {
    let elf = super::fake::elf(&[("main", 0)]);
    Rig::with(&[&elf], Options { uart: Some(UartOptions { port, baud: 115_200 }), ..Options::default() })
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
