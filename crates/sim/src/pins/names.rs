//! The names of pins and of the peripheral signals that they can carry.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// Ports A to K.
pub const PORTS: u8 = 11;

/// A GPIO pin. Port 0 is A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Pin {
    pub port: u8,
    pub number: u8,
}

impl Pin {
    pub const fn new(port: u8, number: u8) -> Pin {
        Pin { port, number }
    }

    pub(super) fn index(self) -> usize {
        usize::from(self.port) * 16 + usize::from(self.number & 15)
    }
}

impl FromStr for Pin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Pin, Error> {
        let parse = || {
            let upper = text.trim().to_ascii_uppercase();
            let rest = upper.strip_prefix('P')?;
            let port = rest.bytes().next()?.checked_sub(b'A').filter(|&port| port < PORTS)?;
            let number = rest.get(1..)?.parse().ok().filter(|&number| number < 16)?;
            Some(Pin { port, number })
        };
        parse().ok_or_else(|| Error::NotAPin(text.into()))
    }
}

impl TryFrom<String> for Pin {
    type Error = Error;

    fn try_from(text: String) -> Result<Pin, Error> {
        text.parse()
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "P{}{}", char::from(b'A'.wrapping_add(self.port)), self.number)
    }
}

/// One line of a peripheral, such as USART2's TX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal {
    pub unit: &'static str,
    pub line: &'static str,
}

impl Signal {
    pub const fn new(unit: &'static str, line: &'static str) -> Signal {
        Signal { unit, line }
    }
}
