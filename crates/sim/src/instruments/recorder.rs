//! One capture of the 14 pins and the ADC, from its trigger to its last sample.

use serde::{Deserialize, Serialize};

use super::analog::{self, Analog};
use super::header::{self, Line};
use crate::pins::{Edge, Pin, Pins};
use crate::time::Time;

const CLOCK_HZ: u32 = 24_000_000;

#[derive(Clone, Copy, PartialEq)]
pub struct Sampling {
    pub samples: u64,
    divider: u64,
}

impl Sampling {
    /// Runs at the fastest whole division of the clock that is not above `hz` or `top_hz`.
    pub fn new(samples: u64, hz: f64, top_hz: f64) -> Self {
        let divider = (f64::from(CLOCK_HZ) / hz.min(top_hz) - 1e-6).ceil().clamp(1.0, 65535.0);
        Self { samples, divider: divider as u64 }
    }

    pub fn hz(self) -> f64 {
        f64::from(CLOCK_HZ) / self.divider as f64
    }

    fn time_of(self, sample: u64) -> Time {
        Time::of_cycles(sample * self.divider, CLOCK_HZ)
    }

    /// The first sample that is taken no earlier than `elapsed`.
    fn first_from(self, elapsed: Time) -> u64 {
        let before = elapsed.cycles(CLOCK_HZ) / self.divider;
        before + u64::from(self.time_of(before) < elapsed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Rising,
    Falling,
    High,
    Low,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Trigger {
    pub line: Line,
    pub condition: Condition,
    pub timeout: Time,
}

impl Trigger {
    fn wants_high(self) -> bool {
        matches!(self.condition, Condition::Rising | Condition::High)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Plan {
    pub logic: Sampling,
    pub adc: Sampling,
    pub trigger: Option<Trigger>,
    pub stop_dac_after: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Armed { until: Time },
    Running { since: Time },
    Done,
    TimedOut,
}

#[derive(Clone, PartialEq)]
pub struct Recording {
    pub plan: Plan,
    pub stage: Stage,
    /// Each sample index at which the word changes, from index 0.
    pub changes: Vec<(u64, u16)>,
    pub counts: Vec<u16>,
}

impl Recording {
    pub fn arm(plan: Plan, pins: &Pins, analog: &mut Analog) -> Self {
        let until = pins.now() + plan.trigger.map_or(Time::ZERO, |trigger| trigger.timeout);
        let mut recording = Self { plan, stage: Stage::Armed { until }, changes: Vec::new(), counts: Vec::new() };
        let holds_already = |trigger: Trigger| {
            matches!(trigger.condition, Condition::High | Condition::Low)
                && pins.level(trigger.line.pin()) == trigger.wants_high()
        };
        if plan.trigger.is_none_or(holds_already) {
            recording.start(pins, analog);
        }
        recording
    }

    /// The pins whose edges it needs.
    pub fn pins(&self) -> Vec<Pin> {
        match self.stage {
            Stage::Armed { .. } => self.plan.trigger.iter().map(|trigger| trigger.line.pin()).collect(),
            Stage::Running { .. } => {
                let logic = Line::all().filter(|_| self.plan.logic.samples > 0).map(Line::pin);
                logic.chain((self.plan.adc.samples > 0).then_some(analog::PIN)).collect()
            }
            Stage::Done | Stage::TimedOut => Vec::new(),
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        let Plan { logic, adc, .. } = self.plan;
        match self.stage {
            Stage::Armed { until } => Some(until),
            Stage::Running { since } => Some(since + logic.time_of(logic.samples).max(adc.time_of(adc.samples))),
            Stage::Done | Stage::TimedOut => None,
        }
    }

    /// Returns whether its stage has changed.
    pub fn advance(&mut self, now: Time, analog: &mut Analog) -> bool {
        let Plan { adc, .. } = self.plan;
        let is_running = matches!(self.stage, Stage::Running { .. });
        if let Stage::Running { since } = self.stage {
            for sample in self.counts.len() as u64..adc.first_from(now - since).min(adc.samples) {
                self.counts.push(analog.count(since + adc.time_of(sample)));
            }
        }
        let is_over = self.deadline().is_some_and(|end| end <= now);
        if is_over {
            self.stage = if is_running { Stage::Done } else { Stage::TimedOut };
        }
        is_over
    }

    /// Returns whether the edge has triggered it.
    pub fn on_edge(&mut self, edge: Edge, pins: &Pins, analog: &mut Analog) -> bool {
        match (self.stage, self.plan.trigger, Line::on(edge.pin)) {
            (Stage::Armed { .. }, Some(trigger), Some(line))
                if line == trigger.line && edge.high == trigger.wants_high() =>
            {
                self.start(pins, analog);
                return true;
            }
            (Stage::Running { since }, _, Some(line)) => {
                self.note(self.plan.logic.first_from(edge.at - since), line, edge.high)
            }
            _ => {}
        }
        false
    }

    fn start(&mut self, pins: &Pins, analog: &mut Analog) {
        self.stage = Stage::Running { since: pins.now() };
        self.changes.push((0, header::levels(pins)));
        analog.capture_starts(pins.now(), self.plan.stop_dac_after);
    }

    /// A pulse that falls between two samples leaves no trace.
    fn note(&mut self, sample: u64, line: Line, high: bool) {
        let Some(&(last_sample, last_word)) = self.changes.last().filter(|_| sample < self.plan.logic.samples) else {
            return;
        };
        let word = if high { last_word | line.mask() } else { last_word & !line.mask() };
        if last_sample == sample {
            self.changes.pop();
        }
        if self.changes.last().is_none_or(|&(_, previous)| previous != word) {
            self.changes.push((sample, word));
        }
    }
}
