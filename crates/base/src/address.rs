//! Target addresses as users write and read them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

use super::{Error, Result};

/// An address or register word, shown as `0x08000200`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(pub u32);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#010x}", self.0)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_number(text).and_then(|number| u32::try_from(number).ok()).map(Self).ok_or_else(|| {
            Error::invalid_argument(format!("`{text}` is not a 32-bit address")).hint("Write it like 0x08000200.")
        })
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl JsonSchema for Address {
    fn schema_name() -> Cow<'static, str> {
        "Address".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// Reads a decimal, `0x` or `0b` number, with or without `_` separators.
pub fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    match text.split_at_checked(2) {
        Some(("0x", digits)) => u64::from_str_radix(digits, 16).ok(),
        Some(("0b", digits)) => u64::from_str_radix(digits, 2).ok(),
        _ => text.parse().ok(),
    }
}

/// `length` bytes from `address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct AddressRange {
    pub address: Address,
    pub length: u32,
}

impl AddressRange {
    pub const fn new(start: u32, length: u32) -> Self {
        Self { address: Address(start), length }
    }

    pub fn start(self) -> u32 {
        self.address.0
    }

    /// One past the last byte, which may be 2³².
    pub fn end(self) -> u64 {
        u64::from(self.start()) + u64::from(self.length)
    }

    pub fn contains(self, address: u32) -> bool {
        address >= self.start() && u64::from(address) < self.end()
    }

    pub fn covers(self, other: Self) -> bool {
        other.start() >= self.start() && other.end() <= self.end()
    }

    /// The bytes that are in both, if any.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let start = self.start().max(other.start());
        let length = self.end().min(other.end()).checked_sub(start.into())?;
        (length > 0).then_some(Self::new(start, length as u32))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.intersection(other).is_some()
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{:#010x}", self.address, self.end())
    }
}

impl FromStr for AddressRange {
    type Err = Error;

    /// Reads `START..END` or `START-END`, without the end itself, or `START+LENGTH`.
    fn from_str(text: &str) -> Result<Self> {
        let pair = |separator: &str| {
            let (first, second) = text.split_once(separator)?;
            Some((parse_number(first)?, parse_number(second)?))
        };
        pair("..")
            .or_else(|| pair("-"))
            .and_then(|(start, end)| Some((start, end.checked_sub(start)?)))
            .or_else(|| pair("+"))
            .and_then(|(start, length)| Some(Self::new(start.try_into().ok()?, length.try_into().ok()?)))
            .filter(|range| range.length > 0)
            .ok_or_else(|| Error::invalid_argument(format!("`{text}` is not a range like 0x08000000..0x08004000")))
    }
}
