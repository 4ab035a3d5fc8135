//! The I2C controllers as masters with 7-bit addresses, bit by bit on their pins.

mod classic;
mod modern;

pub use classic::ClassicI2c;
pub use modern::ModernI2c;

use std::collections::VecDeque;

use super::Context;
use crate::pins::Signal;
use crate::time::Time;

/// One action on the bus.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Data(bool),
    /// Sends ACK or NACK. Which one is asked only now, since software may change it during the byte.
    Acknowledge,
    ClockLow,
    ClockHigh,
    /// Waits for a slave that holds the clock, then reads the data line.
    Sample,
    StartDone,
    StopDone,
    ByteDone,
}

/// Plays starts, bytes and stops on SCL and SDA. While it has nothing to play, it leaves the clock as it is.
#[derive(Clone, Default, PartialEq)]
struct Shifter {
    steps: VecDeque<Step>,
    next: Option<Time>,
    /// The last nine bits seen on the bus.
    seen: u16,
}

/// A line that is not routed to a pin reads low, and so keeps the bus busy.
fn is_high(cx: &Context, line: &'static str) -> bool {
    cx.pins.input(Signal::new(cx.name, line)) == Some(true)
}

fn is_bus_free(cx: &Context) -> bool {
    is_high(cx, "SCL") && is_high(cx, "SDA")
}

fn drive(cx: &mut Context, line: &'static str, high: bool) {
    cx.pins.output_now(Signal::new(cx.name, line), high);
}

fn release_lines(cx: &mut Context) {
    drive(cx, "SCL", true);
    drive(cx, "SDA", true);
}

impl Shifter {
    fn start(&mut self) {
        use Step::*;
        self.steps.extend([Data(true), ClockHigh, Sample, Data(false), ClockLow, StartDone]);
    }

    fn stop(&mut self) {
        use Step::*;
        self.steps.extend([Data(false), ClockHigh, Sample, Data(true), StopDone]);
    }

    fn send(&mut self, byte: u8) {
        self.queue_byte(byte, Step::Data(true));
    }

    fn receive(&mut self) {
        self.queue_byte(0xFF, Step::Acknowledge);
    }

    fn queue_byte(&mut self, byte: u8, ninth: Step) {
        let bits = (0..8).rev().map(|bit| Step::Data(byte >> bit & 1 == 1)).chain([ninth]);
        self.steps.extend(bits.flat_map(|bit| [bit, Step::ClockHigh, Step::Sample, Step::ClockLow]));
        self.steps.push_back(Step::ByteDone);
    }

    /// The byte that has just passed, and whether it was acknowledged.
    fn last_byte(&self) -> (u8, bool) {
        ((self.seen >> 1) as u8, self.seen & 1 == 0)
    }

    fn is_due(&self, now: Time) -> bool {
        self.next.is_none_or(|at| at <= now)
    }

    /// Performs the next step, if there is one. `high` and `low` are the halves of SCL, in cycles of the clock.
    fn step(&mut self, (high, low): (u64, u64), acknowledges: bool, cx: &mut Context) -> Option<Step> {
        self.next = None;
        let step = (cx.clock_hz > 0).then(|| self.steps.pop_front()).flatten()?;
        match step {
            Step::Data(level) => drive(cx, "SDA", level),
            Step::Acknowledge => drive(cx, "SDA", !acknowledges),
            Step::ClockLow | Step::ClockHigh => drive(cx, "SCL", step == Step::ClockHigh),
            Step::Sample if !is_high(cx, "SCL") => self.steps.push_front(step),
            Step::Sample => self.seen = self.seen << 1 | u16::from(is_high(cx, "SDA")),
            Step::StartDone => cx.report_absent_device(),
            Step::StopDone | Step::ByteDone => {}
        }
        let cycles = match step {
            Step::ClockLow => low / 2,
            Step::Data(_) | Step::Acknowledge => low.div_ceil(2),
            Step::ClockHigh => high / 2,
            Step::Sample => high.div_ceil(2),
            Step::StartDone | Step::StopDone | Step::ByteDone => 0,
        };
        self.next = Some(cx.now + Time::of_cycles(cycles, cx.clock_hz));
        Some(step)
    }
}
