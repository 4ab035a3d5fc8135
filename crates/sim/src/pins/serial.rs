//! Asynchronous serial frames as waveforms.

use super::track::Wave;
use super::{Pin, Pins};
use crate::time::Time;

/// About 64 KiB of bytes on their way into one pin.
const MOST_PLANNED_CHANGES: usize = 400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parity {
    None,
    Even,
    Odd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SerialFormat {
    pub baud: u32,
    /// Without the parity bit.
    pub data_bits: u32,
    pub parity: Parity,
    pub stop_bits: u32,
}

impl SerialFormat {
    /// Eight data bits, no parity, one stop bit.
    pub fn plain(baud: u32) -> SerialFormat {
        SerialFormat { baud, data_bits: 8, parity: Parity::None, stop_bits: 1 }
    }

    /// The bits between the start bit and the stop bits.
    pub fn word_bits(&self) -> u32 {
        self.data_bits + u32::from(self.parity != Parity::None)
    }

    pub fn frame_time(&self) -> Time {
        self.half_bits(2 * (1 + self.word_bits() + self.stop_bits))
    }

    pub fn half_bits(&self, count: u32) -> Time {
        Time::of_cycles(count.into(), self.baud.saturating_mul(2))
    }

    pub fn data(&self, word: u32) -> u32 {
        word & ((1 << self.data_bits) - 1)
    }

    /// The data with its parity bit on top.
    pub fn word(&self, data: u32) -> u32 {
        let data = self.data(data);
        let parity = match self.parity {
            Parity::None => 0,
            Parity::Even => data.count_ones() & 1,
            Parity::Odd => !data.count_ones() & 1,
        };
        data | parity << self.data_bits
    }

    /// The level changes of one frame on a line that idles high.
    pub fn waveform(&self, data: u32, start: Time) -> impl Iterator<Item = (Time, bool)> + use<> {
        let format = *self;
        let bits = (self.word(data) | 1 << self.word_bits()) << 1;
        let changes = bits ^ (bits << 1 | 1);
        (0..self.word_bits() + 2)
            .filter(move |bit| changes >> bit & 1 == 1)
            .map(move |bit| (start + format.half_bits(2 * bit), bits >> bit & 1 == 1))
    }
}

/// What a receiver at `heard_at` baud makes of a byte sent at `sent_at`: it samples where it expects each bit.
pub fn misheard(byte: u8, sent_at: u32, heard_at: u32) -> u8 {
    let frame = u64::from(byte) << 1 | !0x1FF;
    (0..8).fold(0, |heard, bit| {
        let position = (2 * bit + 3) * u64::from(sent_at) / (2 * u64::from(heard_at.max(1)));
        heard | ((frame >> position.min(63) & 1) as u8) << bit
    })
}

impl Pins {
    /// Sends 8N1 frames into a pin, after any that are still on their way. Returns how many bytes fitted.
    pub fn send_serial(&mut self, pin: Pin, baud: u32, bytes: &[u8]) -> usize {
        self.send_frames(pin, SerialFormat::plain(baud), bytes)
    }

    pub(crate) fn send_frames(&mut self, pin: Pin, format: SerialFormat, bytes: &[u8]) -> usize {
        let now = self.now;
        let Some(pad) = self.pads.get_mut(pin.index()).filter(|_| format.baud > 0) else { return 0 };
        if pad.serial_ends <= now {
            // A start bit is only an edge if the line was idle before it.
            pad.outside.plan(Wave::Level(true), now, now);
            pad.serial_ends = now + format.half_bits(2);
        }
        let mut sent = 0;
        for &byte in bytes {
            if pad.outside.changes_ahead(now) >= MOST_PLANNED_CHANGES {
                break;
            }
            for (at, high) in format.waveform(byte.into(), pad.serial_ends) {
                pad.outside.plan(Wave::Level(high), at, now);
            }
            pad.serial_ends = pad.serial_ends + format.frame_time();
            sent += 1;
        }
        self.sample();
        sent
    }
}
