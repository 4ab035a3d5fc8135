//! One of the pod's 14 general pins.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use base::Error;

/// LA1 to LA14.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u64")]
#[schemars(with = "u8")]
pub struct Channel(u8);

impl Channel {
    const COUNT: u8 = 14;

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=Self::COUNT).map(Self)
    }

    pub fn number(self) -> u8 {
        self.0
    }

    /// LA1 to LA6 have a switchable pull-up, LA7 and LA8 a pull-down.
    pub fn has_pull_up(self) -> bool {
        self.0 <= 6
    }

    /// Its level in a sample word or a mask.
    pub fn is_high_in(self, word: u16) -> bool {
        (word >> (self.0 - 1)) & 1 == 1
    }
}

impl TryFrom<u64> for Channel {
    type Error = Error;

    fn try_from(number: u64) -> Result<Self, Error> {
        Self::all().find(|channel| u64::from(channel.0) == number).ok_or_else(|| {
            Error::invalid_argument(format!("there is no pin LA{number}: pins are 1 to {}", Self::COUNT))
        })
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LA{}", self.0)
    }
}
