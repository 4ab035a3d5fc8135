//! A timer's time base. A "leg" is the count from one overflow, underflow or change of direction to the next.

use crate::pins::Pulses;

#[derive(Clone, Default, PartialEq)]
pub struct Counter {
    pub count: u32,
    /// The auto-reload value in force.
    pub top: u32,
    /// The largest count that the register holds.
    pub most: u32,
    pub is_down: bool,
    pub is_centred: bool,
    /// The prescaler in force, plus one.
    pub divider: u64,
    /// Clock ticks since the count last moved.
    pub prescaled: u64,
}

impl Counter {
    /// The steps to the end of this leg.
    pub fn leg(&self) -> u64 {
        let steps = match (self.is_down, self.is_centred) {
            (true, _) => self.count,
            (false, true) => self.top.saturating_sub(self.count),
            (false, false) => self.limit() - self.count,
        };
        (u64::from(steps) + u64::from(!self.is_centred)).max(1)
    }

    /// A count that was set above the top runs on to the end of the register.
    fn limit(&self) -> u32 {
        if self.count > self.top { self.most } else { self.top }
    }

    /// The steps until the count becomes `value`, if it does in this leg.
    pub fn steps_to(&self, value: u32) -> Option<u64> {
        let restart = if self.is_down { self.top } else { 0 };
        match self.is_down {
            false if value > self.count && value <= self.limit() => Some((value - self.count).into()),
            true if value < self.count => Some((self.count - value).into()),
            _ => (!self.is_centred && value == restart).then(|| self.leg()),
        }
    }

    pub fn ticks_for(&self, steps: u64) -> u64 {
        (steps * self.divider).saturating_sub(self.prescaled)
    }

    /// Moves by fewer steps than end the leg.
    pub fn step(&mut self, steps: u64) {
        self.count = if self.is_down { self.count - steps as u32 } else { self.count + steps as u32 };
    }

    /// Starts the next leg.
    pub fn turn(&mut self) {
        self.is_down ^= self.is_centred;
        self.count = if self.is_down { self.top } else { 0 };
        self.prescaled = 0;
    }

    /// The steps in which the count comes back to where it is.
    pub fn period(&self) -> u64 {
        if self.is_centred { 2 * u64::from(self.top) } else { u64::from(self.top) + 1 }
    }

    /// The reference signal of PWM mode 1.
    pub fn is_below(&self, compare: u32) -> bool {
        self.count < compare || self.is_down && self.count == compare && compare > 0
    }

    /// That signal as a pulse train, unless it is constant. `tick` is the number of the present clock tick.
    pub fn pulses(&self, compare: u32, hz: u32, tick: u64) -> Option<Pulses> {
        let (top, count, compare) = (u64::from(self.top), u64::from(self.count), u64::from(compare));
        let (position, start, width) = match (self.is_centred, self.is_down) {
            _ if count > top || compare > top || compare == 0 => return None,
            (false, false) => (count, 0, compare),
            (false, true) => (top - count, top - compare, compare + 1),
            (true, is_down) => (if is_down { 2 * top - count } else { count }, 2 * top - compare, 2 * compare),
        };
        let period = self.period() * self.divider;
        let elapsed = (position * self.divider + self.prescaled) % period;
        let start = (tick % period + period - elapsed + start * self.divider) % period;
        (width < self.period()).then_some(Pulses { hz, period, start, width: width * self.divider, active_high: true })
    }
}
