//! What one driver does to a wire, now and in the future.
//!
//! Waveforms are described, not played: a PWM output or a serial frame costs nothing until somebody looks at the pin.

use std::collections::VecDeque;

use crate::time::{Time, earliest};

/// What a driver does until further notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wave {
    #[default]
    Released,
    Level(bool),
    Pulses(Pulses),
}

/// A pulse train, counted in ticks of a clock that started at time zero. `0 < width < period` and `start < period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pulses {
    pub hz: u32,
    pub period: u64,
    pub start: u64,
    pub width: u64,
    pub active_high: bool,
}

impl Pulses {
    fn phase(&self, tick: u64) -> u64 {
        (tick % self.period + self.period - self.start) % self.period
    }

    fn level(&self, now: Time) -> bool {
        (self.phase(now.cycles(self.hz)) < self.width) == self.active_high
    }

    fn next_edge(&self, now: Time) -> Time {
        let tick = now.cycles(self.hz);
        let phase = self.phase(tick);
        let boundary = if phase < self.width { self.width } else { self.period };
        Time::of_cycles(tick + boundary - phase, self.hz)
    }
}

impl From<Option<bool>> for Wave {
    fn from(level: Option<bool>) -> Wave {
        level.map_or(Wave::Released, Wave::Level)
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Track {
    current: Wave,
    planned: VecDeque<(Time, Wave)>,
}

impl Track {
    pub fn level(&self, now: Time) -> Option<bool> {
        match self.present_wave(now) {
            Wave::Released => None,
            Wave::Level(high) => Some(high),
            Wave::Pulses(pulses) => Some(pulses.level(now)),
        }
    }

    pub fn present_wave(&self, now: Time) -> Wave {
        self.wave(self.due(now))
    }

    /// What it does once all that is planned has happened.
    pub fn final_wave(&self) -> Wave {
        self.wave(self.planned.len())
    }

    pub fn next_change(&self, now: Time) -> Option<Time> {
        let due = self.due(now);
        let planned = self.planned.get(due).map(|&(at, _)| at);
        match self.wave(due) {
            Wave::Pulses(pulses) => earliest(planned, Some(pulses.next_edge(now))),
            _ => planned,
        }
    }

    /// Adds a change, keeping the others.
    pub fn plan(&mut self, wave: Wave, at: Time, now: Time) {
        let due = self.due(now);
        self.current = self.wave(due);
        self.planned.drain(..due);
        if at <= now {
            self.current = wave;
        } else {
            self.planned.insert(self.due(at), (at, wave));
        }
    }

    /// Changes the wave now and forgets what was planned.
    pub fn replace(&mut self, wave: Wave) {
        self.current = wave;
        self.planned.clear();
    }

    pub fn changes_ahead(&self, now: Time) -> usize {
        self.planned.len() - self.due(now)
    }

    /// How many planned changes have happened by `now`.
    fn due(&self, now: Time) -> usize {
        if self.planned.is_empty() { 0 } else { self.planned.partition_point(|&(at, _)| at <= now) }
    }

    fn wave(&self, due: usize) -> Wave {
        due.checked_sub(1).and_then(|last| self.planned.get(last)).map_or(self.current, |&(_, wave)| wave)
    }
}
