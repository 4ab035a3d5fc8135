//! The pod's control loop: at each tick the DAC moves part of the way to the point of a curve that the input picks.

use serde::{Deserialize, Serialize};

use super::analog::{FULL_SCALE, count_of};

const CLOCK_HZ: f64 = 48e6;
/// After a long gap only the last ticks are simulated, since earlier ones no longer affect the output.
const MOST_TICKS_PLAYED: u64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Adc,
    Fixed,
    Sweep,
}

/// The volts at the ADC that the curve is spread over.
#[derive(Clone, Copy, PartialEq)]
pub struct InputMap {
    pub first: f64,
    pub last: f64,
    pub trip: Option<f64>,
}

#[derive(Clone, PartialEq)]
pub struct ControlLoop {
    /// Never empty.
    pub curve: Vec<u16>,
    pub gain: f64,
    pub lowest: f64,
    pub highest: f64,
    pub divider: u64,
    pub map: Option<InputMap>,
    pub source: Source,
    pub input: u16,
    pub step: u16,
    pub output: f64,
    pub tripped: bool,
    pub ticks: u64,
}

impl ControlLoop {
    /// Returns the DAC code. `sense` gives the ADC's volts for a code.
    pub fn run_until(&mut self, seconds: f64, sense: impl Fn(f64) -> f64) -> f64 {
        let due = ((seconds * CLOCK_HZ) as u64 / self.divider).saturating_sub(self.ticks);
        self.ticks += due;
        let played = due.min(MOST_TICKS_PLAYED);
        if self.source == Source::Sweep {
            self.input = self.input.wrapping_add(self.step.wrapping_mul((due - played) as u16));
        }
        for _ in 0..played {
            let before = self.output;
            self.tick(sense(before));
            if self.output == before && self.source != Source::Sweep {
                break;
            }
        }
        self.output
    }

    fn tick(&mut self, volts: f64) {
        self.input = match (self.source, self.map) {
            (Source::Adc, None) => count_of(volts),
            (Source::Adc, Some(map)) => {
                self.tripped |= map.trip.is_some_and(|trip| volts > trip);
                ((volts - map.first) / (map.last - map.first) * FULL_SCALE) as u16
            }
            (Source::Fixed, _) => self.input,
            (Source::Sweep, _) => self.input.wrapping_add(self.step),
        };
        // The gateware's table has 2048 entries, filled from the nearest point of the curve.
        let target = f64::from(self.curve[usize::from(self.input >> 5) * self.curve.len() / 2048]);
        let moved = self.output + (target - self.output) * self.gain;
        self.output = if self.tripped { self.lowest } else { moved.clamp(self.lowest, self.highest) };
    }
}
