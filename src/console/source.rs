//! Where console text comes from, and how callers choose among the sources.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::probe::{LOW_POWER_UARTS, USB_SERIAL};
use base::{Error, ErrorCode, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    Rtt(u8),
    Semihosting,
    /// 0 is a serial port; any other number is that serial port of the simulated board.
    Uart(u8),
    /// A stimulus port, received over SWO.
    Itm(u8),
    LogPoint,
    /// What the debugger itself says. No pattern ever matches it.
    Note,
    /// A copy of whatever the chip's other core prints.
    OtherCore,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rtt(channel) => write!(f, "rtt:{channel}"),
            Self::Semihosting => f.write_str("semihosting"),
            Self::Uart(0) => f.write_str("uart"),
            Self::Uart(USB_SERIAL) => f.write_str("usb"),
            Self::Uart(number @ LOW_POWER_UARTS..) => write!(f, "lpuart:{}", number - LOW_POWER_UARTS),
            Self::Uart(number) => write!(f, "uart:{number}"),
            Self::Itm(port) => write!(f, "itm:{port}"),
            Self::LogPoint => f.write_str("log"),
            Self::OtherCore => f.write_str("other-core"),
            Self::Note => f.write_str("note"),
        }
    }
}

/// How lines are tagged. It holds the names of the console's own core and the other, where it has both's text.
#[derive(Clone, Debug, Default)]
pub struct Labels(pub(super) Option<[String; 2]>);

impl Labels {
    /// What a line from `source` starts with, in a log that has `several` sources or only this one.
    pub fn of(&self, source: Source, several: bool) -> String {
        match self.core(source) {
            Some(core) => format!("[{core}] "),
            None if several || self.has_cores() => format!("[{source}] "),
            None => String::new(),
        }
    }

    /// The core that wrote a line from `source`, where the log has two. Either may drive a UART.
    pub fn core(&self, source: Source) -> Option<&str> {
        let [own, other] = self.0.as_ref().filter(|_| !matches!(source, Source::Uart(_) | Source::Note))?;
        Some(if source == Source::OtherCore { other } else { own })
    }

    pub(super) fn has_cores(&self) -> bool {
        self.0.is_some()
    }
}

/// A choice of sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filter {
    #[default]
    All,
    Rtt,
    /// Decoded defmt frames, on whichever channel.
    Defmt,
    Uart,
    Itm,
    Only(Source),
}

impl Filter {
    /// The source to which input goes under this filter. With `None`, the reader chooses.
    pub fn input(self) -> Result<Option<Source>> {
        match self {
            Self::All => Ok(None),
            Self::Rtt | Self::Defmt => Ok(Some(Source::Rtt(0))),
            Self::Uart => Ok(Some(Source::Uart(0))),
            Self::Only(source @ (Source::Rtt(_) | Source::Uart(_) | Source::Semihosting)) => Ok(Some(source)),
            Self::Itm | Self::Only(_) => Err(takes_no_input()),
        }
    }

    pub fn is_rtt(self) -> bool {
        matches!(self, Self::Rtt | Self::Defmt | Self::Only(Source::Rtt(_)))
    }

    pub fn is_swo(self) -> bool {
        matches!(self, Self::Itm | Self::Only(Source::Itm(_)))
    }
}

pub(super) fn takes_no_input() -> Error {
    Error::new(ErrorCode::ConsoleUnavailable, "that source takes no input").hint("Write to rtt, uart or semihosting.")
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let stem = lower.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = (stem.len() < lower.len()).then(|| lower[stem.len()..].parse::<u8>());
        Ok(match (stem.trim_end_matches([':', ' ']), number) {
            ("all" | "", None) => Self::All,
            ("rtt", None) => Self::Rtt,
            ("rtt", Some(Ok(channel))) => Self::Only(Source::Rtt(channel)),
            ("defmt", None) => Self::Defmt,
            ("uart" | "usart" | "serial", None) => Self::Uart,
            ("uart" | "usart", Some(Ok(number))) => Self::Only(Source::Uart(number)),
            ("lpuart", Some(Ok(number @ 1..=9))) => Self::Only(Source::Uart(LOW_POWER_UARTS + number)),
            ("usb" | "cdc", None) => Self::Only(Source::Uart(USB_SERIAL)),
            ("swo" | "itm", None) => Self::Itm,
            ("swo" | "itm", Some(Ok(port))) => Self::Only(Source::Itm(port)),
            ("semihosting", None) => Self::Only(Source::Semihosting),
            ("log" | "logpoint" | "logpoints", None) => Self::Only(Source::LogPoint),
            _ => {
                return Err(Error::invalid_argument(format!("`{text}` is not a console source"))
                    .hint("Use all, rtt, rtt:N, defmt, uart, semihosting, swo, itm:N or log."));
            }
        })
    }
}
