//! Puts a part on two pins as an I2C slave.

use crate::pins::{Edge, I2cEvent, I2cFollower, Pin, Pins};
use crate::time::Time;

/// A part as its bus sees it, byte by byte.
pub trait Target {
    /// Whether it answers to this 7-bit address now.
    fn select(&mut self, address: u8, now: Time) -> bool;

    /// The `nth` byte since the address, counted from zero.
    fn write(&mut self, nth: usize, byte: u8);

    fn read(&mut self) -> u8;

    fn stop(&mut self, _now: Time) {}
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Address,
    Written(usize),
    Read,
}

#[derive(Clone, PartialEq)]
pub struct OnI2c<T> {
    pub part: T,
    sda: Pin,
    scl: Pin,
    follower: I2cFollower,
    phase: Phase,
}

impl<T: Target> OnI2c<T> {
    pub fn new(part: T, sda: Pin, scl: Pin, pins: &Pins) -> Self {
        Self { part, sda, scl, follower: I2cFollower::new(pins.level(scl), pins.level(sda)), phase: Phase::Address }
    }

    pub fn pins(&self) -> [Pin; 2] {
        [self.sda, self.scl]
    }

    pub fn on_edge(&mut self, edge: Edge, pins: &mut Pins) {
        let pulled_low = self.follower.pulls_sda_low;
        let event = match edge.pin {
            pin if pin == self.sda => self.follower.on_sda(edge.high),
            pin if pin == self.scl => self.follower.on_scl(edge.high),
            _ => None,
        };
        match (event, self.phase) {
            (Some(I2cEvent::Start), _) => self.phase = Phase::Address,
            (Some(I2cEvent::Stop), _) => self.part.stop(edge.at),
            (Some(I2cEvent::Received(byte)), Phase::Written(count)) => {
                self.part.write(count, byte);
                self.phase = Phase::Written(count + 1);
                self.follower.answer(true);
            }
            (Some(I2cEvent::Received(byte)), _) => {
                self.phase = if byte & 1 == 1 { Phase::Read } else { Phase::Written(0) };
                self.follower.answer(self.part.select(byte >> 1, edge.at));
            }
            (Some(I2cEvent::Passed { is_acknowledged: true }), Phase::Read) => self.follower.send(self.part.read()),
            (Some(I2cEvent::Passed { .. }), Phase::Read) => self.follower.answer(false),
            _ => {}
        }
        // Other parts share the line, so one that is not addressed must leave it alone.
        if self.follower.pulls_sda_low != pulled_low {
            pins.drive(self.sda, self.follower.pulls_sda_low.then_some(false));
        }
    }
}
