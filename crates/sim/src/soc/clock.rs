//! Converts between the core's count of cycles and the chip's time, across changes of its clock.

use crate::time::Time;

#[derive(Clone, Default, PartialEq)]
pub struct CoreClock {
    /// The time and the cycle count of the last change.
    since: Time,
    first_cycle: u64,
    /// Zero while the clock is stopped.
    hz: u32,
}

impl CoreClock {
    pub fn hz(&self) -> u32 {
        self.hz
    }

    pub fn time_at(&self, cycle: u64) -> Time {
        if self.hz == 0 { self.since } else { self.since + Time::of_cycles(cycle - self.first_cycle, self.hz) }
    }

    /// The first cycle that is not before `time`.
    pub fn cycle_at(&self, time: Time) -> u64 {
        self.first_cycle + (time - self.since - Time(1)).cycles(self.hz) + 1
    }

    pub fn change(&mut self, hz: u32, cycle: u64) {
        *self = CoreClock { since: self.time_at(cycle), first_cycle: cycle, hz };
    }

    /// Lets time pass while the clock is stopped.
    pub fn wait_until(&mut self, time: Time) {
        self.since = self.since.max(time);
    }
}
