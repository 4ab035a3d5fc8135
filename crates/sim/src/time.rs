//! Virtual time.

use std::ops::{Add, Sub};
use std::time::Duration;

const PER_SECOND: u128 = 1_000_000_000_000;

/// An instant since the board was made, or a span, in picoseconds. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Time = Time(0);
    pub const NEVER: Time = Time(u64::MAX);

    pub const fn from_micros(micros: u64) -> Time {
        Time(micros.saturating_mul(1_000_000))
    }

    pub fn from_secs_f64(seconds: f64) -> Time {
        Time((seconds * PER_SECOND as f64).round() as u64)
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / PER_SECOND as f64
    }

    /// How long `count` cycles take, rounded up so that [`Time::cycles`] gives `count` back.
    pub fn of_cycles(count: u64, hz: u32) -> Time {
        match hz {
            0 => Time::NEVER,
            _ => Time::saturating((u128::from(count) * PER_SECOND).div_ceil(u128::from(hz))),
        }
    }

    /// The whole cycles that fit in this time.
    pub fn cycles(self, hz: u32) -> u64 {
        (u128::from(self.0) * u128::from(hz) / PER_SECOND) as u64
    }

    fn saturating(picoseconds: u128) -> Time {
        Time(u64::try_from(picoseconds).unwrap_or(u64::MAX))
    }
}

/// The earlier of two deadlines, either of which may be absent.
pub fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (a, None) => a,
        (None, b) => b,
    }
}

impl Add for Time {
    type Output = Time;
    fn add(self, other: Time) -> Time {
        Time(self.0.saturating_add(other.0))
    }
}

impl Sub for Time {
    type Output = Time;
    fn sub(self, other: Time) -> Time {
        Time(self.0.saturating_sub(other.0))
    }
}

impl From<Duration> for Time {
    fn from(duration: Duration) -> Time {
        Time::saturating(duration.as_nanos().saturating_mul(1000))
    }
}

impl From<Time> for Duration {
    fn from(time: Time) -> Duration {
        Duration::from_nanos(time.0.div_ceil(1000))
    }
}
