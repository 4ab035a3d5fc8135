//! The instruments that put timed patterns on pins: pulse trains, the UART's output and the SPI master.

use std::collections::VecDeque;

use super::header::Line;
use crate::pins::{Pins, SerialFormat};
use crate::time::Time;

#[derive(Clone, PartialEq)]
pub struct PulseTrain {
    line: Line,
    direction: Option<Line>,
    half_period: Time,
    edges_left: u64,
    next: Time,
}

impl PulseTrain {
    pub fn start(line: Line, count: u64, half_period: Time, direction: Option<(Line, bool)>, pins: &mut Pins) -> Self {
        if let Some((line, high)) = direction {
            pins.drive(line.pin(), Some(high));
        }
        pins.drive(line.pin(), Some(false));
        let direction = direction.map(|(line, _)| line);
        Self { line, direction, half_period, edges_left: 2 * count, next: pins.now() + Time::from_micros(1) }
    }

    /// Returns whether the last low half has ended.
    pub fn advance(&mut self, pins: &mut Pins) -> bool {
        while self.next <= pins.now() {
            if self.edges_left == 0 {
                return true;
            }
            pins.drive(self.line.pin(), Some(self.edges_left.is_multiple_of(2)));
            self.edges_left -= 1;
            self.next = self.next + self.half_period;
        }
        false
    }

    pub fn deadline(&self) -> Time {
        self.next
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> + use<> {
        std::iter::once(self.line).chain(self.direction)
    }
}

/// Sends one byte at a time, so that the pin can be given up soon after the session ends.
#[derive(Clone, PartialEq)]
pub struct SerialOut {
    pub line: Line,
    pub baud: u32,
    pub queue: VecDeque<u8>,
    busy_until: Option<Time>,
    pub is_closing: bool,
}

impl SerialOut {
    pub fn start(line: Line, baud: u32, pins: &mut Pins) -> Self {
        pins.drive(line.pin(), Some(true));
        Self { line, baud, queue: VecDeque::new(), busy_until: None, is_closing: false }
    }

    /// Returns whether it has closed.
    pub fn advance(&mut self, pins: &mut Pins) -> bool {
        if self.busy_until.is_some_and(|end| end > pins.now()) {
            return false;
        }
        self.busy_until = self.queue.pop_front().map(|byte| {
            pins.send_serial(self.line.pin(), self.baud, &[byte]);
            let format = SerialFormat::plain(self.baud);
            pins.now() + format.frame_time() + format.half_bits(2)
        });
        let has_closed = self.is_closing && self.busy_until.is_none();
        if has_closed {
            pins.drive(self.line.pin(), None);
        }
        has_closed
    }

    pub fn deadline(&self) -> Option<Time> {
        self.busy_until
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct SpiLines {
    pub sck: Line,
    pub mosi: Line,
    pub miso: Line,
    pub cs: Line,
}

/// What happens in one half period.
#[derive(Clone, Copy, PartialEq)]
enum SpiStep {
    Select(bool),
    /// The clock falls and this bit goes out.
    Send(bool),
    /// The clock rises and a bit comes in.
    Sample,
    Rest,
}

/// Modes 0 and 3, which both sample as the clock rises.
#[derive(Clone, PartialEq)]
pub struct SpiMaster {
    pub lines: SpiLines,
    pub hz: u32,
    pub clock_idles_high: bool,
    steps: VecDeque<SpiStep>,
    next: Time,
    bits: Vec<bool>,
}

impl SpiMaster {
    pub fn start(lines: SpiLines, hz: u32, clock_idles_high: bool, pins: &mut Pins) -> Self {
        for (line, high) in [(lines.cs, true), (lines.sck, clock_idles_high), (lines.mosi, false)] {
            pins.drive(line.pin(), Some(high));
        }
        Self { lines, hz, clock_idles_high, steps: VecDeque::new(), next: pins.now(), bits: Vec::new() }
    }

    pub fn transfer(&mut self, bytes: &[u8], keep_selected: bool, now: Time) {
        let bits = bytes.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1 == 1));
        self.steps.push_back(SpiStep::Select(true));
        self.steps.extend(bits.flat_map(|bit| [SpiStep::Send(bit), SpiStep::Sample]));
        self.steps.extend([SpiStep::Rest, SpiStep::Select(keep_selected), SpiStep::Rest]);
        self.bits.clear();
        self.next = now + self.half_period();
    }

    /// What came in, once the transfer is over.
    pub fn received(&self) -> Option<Vec<u8>> {
        let byte = |bits: &[bool]| bits.iter().fold(0, |byte, &bit| byte << 1 | u8::from(bit));
        self.steps.is_empty().then(|| self.bits.chunks(8).map(byte).collect())
    }

    pub fn advance(&mut self, pins: &mut Pins) {
        // One step at a time, so that the chip sees each edge before the next.
        let Some(step) = self.deadline().filter(|&at| at <= pins.now()).and_then(|_| self.steps.pop_front()) else {
            return;
        };
        let SpiLines { sck, mosi, miso, cs } = self.lines;
        match step {
            SpiStep::Select(selected) => pins.drive(cs.pin(), Some(!selected)),
            SpiStep::Send(bit) => {
                pins.drive(sck.pin(), Some(false));
                pins.drive(mosi.pin(), Some(bit));
            }
            SpiStep::Sample => {
                self.bits.push(pins.level(miso.pin()));
                pins.drive(sck.pin(), Some(true));
            }
            SpiStep::Rest => pins.drive(sck.pin(), Some(self.clock_idles_high)),
        }
        self.next = pins.now() + self.half_period();
    }

    pub fn deadline(&self) -> Option<Time> {
        (!self.steps.is_empty()).then_some(self.next)
    }

    fn half_period(&self) -> Time {
        Time::of_cycles(1, 2 * self.hz)
    }
}
