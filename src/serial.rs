//! Serial ports, named or found by the probe that carries them.

use std::io::{self, Read, Write};
use std::time::Duration;

use serialport::{SerialPort, SerialPortInfo, SerialPortType};

use base::{Error, ErrorCode, Result};

/// The longest that one read or write waits.
const PATIENCE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SerialChoice {
    Named(String),
    /// The virtual COM port of the USB device with this serial number.
    OfProbe(String),
}

impl SerialChoice {
    pub fn is_named(&self) -> bool {
        matches!(self, Self::Named(_))
    }

    /// The name of the chosen one among `ports`.
    pub fn among(&self, ports: &[SerialPortInfo]) -> Result<String> {
        let serial = match self {
            Self::Named(name) => return Ok(name.clone()),
            Self::OfProbe(serial) => serial,
        };
        let is_the_probes = |port: &&SerialPortInfo| match &port.port_type {
            SerialPortType::UsbPort(usb) => {
                usb.serial_number.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(serial))
            }
            _ => false,
        };
        // macOS lists each port twice. The first by name is /dev/cu.*, which does not wait for a carrier.
        let name = ports.iter().filter(is_the_probes).map(|port| port.port_name.clone()).min();
        name.ok_or_else(|| unavailable(format!("probe {serial} has no serial port"), ports))
    }
}

/// The ports that the system lists.
pub fn list() -> Vec<SerialPortInfo> {
    // The crate panics where there is no /sys/class/tty, as in some containers.
    if cfg!(target_os = "linux") && !std::path::Path::new("/sys/class/tty").is_dir() {
        return Vec::new();
    }
    serialport::available_ports().unwrap_or_default()
}

/// The port that a tool call names. It must be the operator's or one that the system lists, and not just any terminal.
pub fn offered(name: &str, operators: Option<&str>) -> Result<SerialChoice> {
    let (ports, real) = (list(), std::fs::canonicalize(name).ok());
    let is_it = |port: &SerialPortInfo| {
        port.port_name.eq_ignore_ascii_case(name) || real.as_deref() == Some(port.port_name.as_ref())
    };
    if operators == Some(name) {
        return Ok(SerialChoice::Named(name.into()));
    }
    let listed = ports.iter().find(|port| is_it(port)).map(|port| SerialChoice::Named(port.port_name.clone()));
    listed.ok_or_else(|| unavailable(format!("the system lists no serial port called `{name}`"), &ports))
}

fn unavailable(message: String, ports: &[SerialPortInfo]) -> Error {
    let usb = ports.iter().filter(|port| matches!(port.port_type, SerialPortType::UsbPort(_)));
    let hint = match usb.map(|port| port.port_name.as_str()).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "No USB serial port is plugged in.".into(),
        names => format!("Name one of these ports: {names}."),
    };
    Error::new(ErrorCode::ConsoleUnavailable, message).hint(hint)
}

/// An open port: 8 data bits, no parity, one stop bit.
pub struct Serial {
    port: Box<dyn SerialPort>,
    name: String,
}

impl Serial {
    pub fn open(choice: &SerialChoice, baud: u32) -> Result<Self> {
        if baud == 0 {
            return Err(Error::invalid_argument("the baud rate is 0").hint("Give the firmware's rate, such as 115200."));
        }
        let name = choice.among(&if choice.is_named() { Vec::new() } else { list() })?;
        match serialport::new(&name, baud).timeout(PATIENCE).open() {
            Ok(port) => Ok(Self { port, name }),
            Err(cause) => {
                let error = unavailable(format!("cannot open the serial port {name}: {cause}"), &list());
                Err(match cause.kind() {
                    serialport::ErrorKind::Io(io::ErrorKind::PermissionDenied) => error
                        .hint("Close any terminal program that has it open. On Linux, join the group that owns it."),
                    serialport::ErrorKind::NoDevice => {
                        error.hint("Check its cable, and close any program that has it open.")
                    }
                    _ => error,
                })
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn try_clone(&self) -> Result<Self> {
        let port = self.port.try_clone().map_err(|cause| self.lost(&cause.into()))?;
        Ok(Self { port, name: self.name.clone() })
    }

    /// Gives 0 bytes if nothing comes for a moment.
    pub fn read(&mut self, into: &mut [u8]) -> Result<usize> {
        match self.port.read(into) {
            Ok(0) if !into.is_empty() => Err(self.lost(&io::ErrorKind::UnexpectedEof.into())),
            other => self.settle(other),
        }
    }

    /// Says how many bytes the port had room for.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        // A large write blocks until the last byte has gone, whatever the timeout.
        let written = self.port.write(&bytes[..bytes.len().min(256)]);
        self.settle(written)
    }

    fn settle(&self, count: io::Result<usize>) -> Result<usize> {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
        count.or_else(|cause| {
            if matches!(cause.kind(), TimedOut | Interrupted | WouldBlock) { Ok(0) } else { Err(self.lost(&cause)) }
        })
    }

    fn lost(&self, cause: &io::Error) -> Error {
        Error::new(ErrorCode::ConsoleUnavailable, format!("the serial port {} is gone ({cause})", self.name))
            .hint("Check its cable.")
    }
}
