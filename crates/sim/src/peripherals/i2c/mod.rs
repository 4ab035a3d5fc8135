//! The I2C controllers as masters and slaves, bit by bit on their pins.

mod classic;
mod fit;
mod modern;
mod slave;

pub use classic::ClassicI2c;
pub use fit::fit;
pub use modern::ModernI2c;

use std::collections::VecDeque;

use super::Context;
use crate::observations::Absent;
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
    /// Eight bits have come in, and their acknowledgement is next.
    BitsDone,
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

/// Once the user has fitted a part or a wire, a wrong address or pin is the firmware's doing.
fn has_company(cx: &Context) -> bool {
    cx.bench.has_i2c_device()
        || cx.pins.routed(Signal::new(cx.name, "SCL")).is_some_and(|pin| cx.pins.is_connected(pin))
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
        self.queue_byte(byte, &[Step::Data(true)]);
    }

    fn receive(&mut self) {
        self.queue_byte(0xFF, &[Step::BitsDone, Step::Acknowledge]);
    }

    fn queue_byte(&mut self, byte: u8, ninth: &[Step]) {
        const PULSE: [Step; 3] = [Step::ClockHigh, Step::Sample, Step::ClockLow];
        for bit in (0..8).rev() {
            self.steps.push_back(Step::Data(byte >> bit & 1 == 1));
            self.steps.extend(PULSE);
        }
        self.steps.extend(ninth.iter().chain(&PULSE).chain([&Step::ByteDone]));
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
            Step::StartDone if !has_company(cx) => cx.report_absent(Absent::Slave),
            Step::StartDone | Step::StopDone | Step::BitsDone | Step::ByteDone => {}
        }
        let cycles = match step {
            Step::ClockLow => low / 2,
            Step::Data(_) | Step::Acknowledge => low.div_ceil(2),
            Step::ClockHigh => high / 2,
            Step::Sample => high.div_ceil(2),
            Step::StartDone | Step::StopDone | Step::BitsDone | Step::ByteDone => 0,
        };
        self.next = Some(cx.now + Time::of_cycles(cycles, cx.clock_hz));
        Some(step)
    }
}
