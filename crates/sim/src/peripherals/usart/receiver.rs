//! Recovers serial frames from the edges on an RX pin, sampling each bit in its middle.

use crate::pins::{Edge, SerialFormat};
use crate::time::Time;

pub struct Frame {
    /// The data bits and the parity bit.
    pub word: u32,
    pub has_stop_bit: bool,
}

/// A frame on its way in.
#[derive(Clone, PartialEq)]
pub struct Reception {
    format: SerialFormat,
    start: Time,
    is_high: bool,
    /// The samples so far, start bit first.
    samples: u32,
    taken: u32,
}

impl Reception {
    pub fn new(format: SerialFormat, start: Time) -> Reception {
        Reception { format, start, is_high: false, samples: 0, taken: 0 }
    }

    /// The middle of the stop bit.
    pub fn ends(&self) -> Time {
        self.sample_time(self.format.word_bits() + 1)
    }

    pub fn on_edge(&mut self, edge: Edge) {
        self.sample_until(edge.at);
        self.is_high = edge.high;
    }

    /// The frame, unless its start bit was only a glitch.
    pub fn finish(mut self) -> Option<Frame> {
        self.sample_until(self.ends());
        let bits = self.format.word_bits();
        let frame =
            Frame { word: self.samples >> 1 & ((1 << bits) - 1), has_stop_bit: self.samples >> (bits + 1) & 1 == 1 };
        (self.samples & 1 == 0).then_some(frame)
    }

    fn sample_time(&self, bit: u32) -> Time {
        self.start + self.format.half_bits(2 * bit + 1)
    }

    fn sample_until(&mut self, time: Time) {
        while self.taken < self.format.word_bits() + 2 && self.sample_time(self.taken) <= time {
            self.samples |= u32::from(self.is_high) << self.taken;
            self.taken += 1;
        }
    }
}
