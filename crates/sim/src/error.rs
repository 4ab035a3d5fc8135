//! Why the simulator refuses a request.

use std::fmt;

use crate::device::family_names;
use crate::options::option_names;
use crate::time::Time;

const PIN_SETTINGS: &str = "high, low, open, pull-up, pull-down, press, or volts from 0V to 3.6V";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    UnknownDevice(String),
    UnknownOption(String),
    OptionTakesNoValue(String),
    OptionNeedsNumber {
        name: String,
        least: u64,
        most: u64,
    },
    NotAPin(String),
    NotAPinSetting(String),
    /// A part or a wire that cannot be fitted: why, and what to do.
    BadCircuit(String, String),
    UnknownSerialPort {
        name: String,
        device: &'static str,
        known: Vec<&'static str>,
    },
    DoesNotFitFlash {
        address: u32,
        length: usize,
        device: &'static str,
    },
    CannotListen {
        address: String,
        cause: String,
    },
    CannotStartThread(String),
    /// A replay of the time up to this did not come out as the board had.
    ReplayDiverged(Time),
    ReplayAbandoned,
}

impl Error {
    /// The next step, where there is a particular one.
    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Error::UnknownDevice(_) => {
                format!("Name a part of the STM32{}.", family_names().collect::<Vec<_>>().join(", "))
            }
            Error::UnknownOption(_) => format!("The options are {}.", option_names().collect::<Vec<_>>().join(", ")),
            Error::OptionTakesNoValue(name) => format!("Write it as {name}, or leave it out."),
            Error::OptionNeedsNumber { name, .. } => format!("Write it as {name}=N."),
            Error::NotAPin(_) => "Name a pin from PA0 to PK15.".into(),
            Error::NotAPinSetting(_) => format!("Give {PIN_SETTINGS}."),
            Error::BadCircuit(_, hint) => hint.clone(),
            Error::UnknownSerialPort { known, .. } => format!("It has {}.", known.join(", ")),
            Error::CannotListen { .. } => "Give a free HOST:PORT, such as 127.0.0.1:4441, or port 0 for any.".into(),
            Error::ReplayDiverged(_) => {
                "Set a watchpoint or a breakpoint instead, reset the chip, and run again.".into()
            }
            Error::DoesNotFitFlash { .. } | Error::CannotStartThread(_) | Error::ReplayAbandoned => return None,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::UnknownDevice(name) => write!(f, "the simulator has no {name:?}"),
            Error::UnknownOption(name) => write!(f, "the simulator option {name:?} is unknown"),
            Error::OptionTakesNoValue(name) => write!(f, "the simulator option {name:?} takes no value"),
            Error::OptionNeedsNumber { name, least, most } => {
                write!(f, "the simulator option {name:?} needs a number from {least} to {most}")
            }
            Error::NotAPin(text) => write!(f, "{text:?} is not a pin"),
            Error::NotAPinSetting(text) => write!(f, "a pin cannot be set to {text:?}"),
            Error::BadCircuit(cause, _) => f.write_str(cause),
            Error::UnknownSerialPort { name, device, .. } => write!(f, "the {device} has no serial port {name:?}"),
            Error::DoesNotFitFlash { address, length, device } => {
                write!(f, "{length} bytes at {address:#010x} do not fit in the {device}'s flash")
            }
            Error::CannotListen { address, cause } => write!(f, "cannot listen on {address}: {cause}"),
            Error::CannotStartThread(cause) => write!(f, "cannot start a thread for the simulator: {cause}"),
            Error::ReplayDiverged(at) => {
                write!(f, "the simulator cannot replay the time before {:.3} ms exactly", at.as_secs_f64() * 1e3)
            }
            Error::ReplayAbandoned => f.write_str("the replay was abandoned"),
        }
    }
}

impl std::error::Error for Error {}
