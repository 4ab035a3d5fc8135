//! One of the bench's pins.

use std::time::Duration;

use super::Bench;
use crate::hil::{Failure, FailureKind, Result};

impl Bench<'_> {
    /// A pin by its name in the wiring profile, or by its number.
    pub fn pin(&self, name: &str) -> Result<Pin<'_>> {
        self.with(|instruments| instruments.wiring()?.pin(name))?;
        Ok(Pin { bench: self, name: [name.into()] })
    }
}

/// A pin of the bench. Levels are as on the wire, and what is driven stays until it is released or the bench dropped.
pub struct Pin<'a> {
    bench: &'a Bench<'a>,
    name: [String; 1],
}

impl Pin<'_> {
    /// Drives it, and fails if it does not follow.
    pub fn set(&self, high: bool) -> Result {
        if self.bench.with(|instruments| instruments.write_pins(&self.name, None, Some(high)))?.ok {
            return Ok(());
        }
        let report = format!("{} does not follow: the board drives it too, or it has no pull-up", self.name[0]);
        Err(Failure::new(FailureKind::Firmware, report))
    }

    /// Stops driving it.
    pub fn release(&self) -> Result {
        self.bench.with(|instruments| instruments.release_pins(&self.name)).map(drop)
    }

    /// Switches its resistor: a pull-up on pins 1 to 6, a pull-down on 7 and 8.
    pub fn set_pull(&self, on: bool) -> Result {
        self.bench.with(|instruments| instruments.set_pulls(&self.name, on)).map(drop)
    }

    /// Sends `count` high pulses, each `width` long and as far apart. A train of over 5 s is only started.
    pub fn pulse(&self, width: Duration, count: u16) -> Result {
        self.bench.with(|instruments| instruments.pulse(&self.name[0], width, count, None))
    }

    /// Its level now.
    pub fn is_high(&self) -> Result<bool> {
        Ok(self.bench.with(|instruments| instruments.wait_for_pins(&self.name, true, Duration::ZERO))?.ok)
    }

    /// Waits until it is high. This polls: to catch a short pulse, use a triggered capture.
    pub fn expect_high(&self) -> Result {
        self.expect(true, "high")
    }

    /// Waits until it is low.
    pub fn expect_low(&self) -> Result {
        self.expect(false, "low")
    }

    fn expect(&self, high: bool, level: &str) -> Result {
        self.bench.wait_for(&format!("{} to be {level}", self.name[0]), |instruments, slice| {
            Ok(instruments.wait_for_pins(&self.name, high, slice)?.ok.then_some(()))
        })
    }
}
