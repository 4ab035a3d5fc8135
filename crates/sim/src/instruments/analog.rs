//! The pod's DAC and ADC. The DAC's outputs and the ADC's external input all meet at one pin of the chip.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::control_loop::ControlLoop;
use crate::pins::Pin;
use crate::time::Time;

/// PA1, the chip's ADC input 1.
pub const PIN: Pin = Pin::new(0, 1);
/// The ADC's calibration. It is not the design value, so that a client which ignores it reads wrong.
pub const ADC_OFFSET_VOLTS: f64 = 65.536;
pub const ADC_VOLTS_PER_COUNT: f64 = -0.001;
pub const FULL_SCALE: f64 = 65535.0;

pub fn logic_volts(high: bool) -> f64 {
    if high { 3.3 } else { 0.0 }
}

/// The input stage inverts, and wraps at zero volts.
pub fn count_of(volts: f64) -> u16 {
    ((volts.clamp(-32.0, 32.0) - ADC_OFFSET_VOLTS) / ADC_VOLTS_PER_COUNT).round() as u32 as u16
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    #[serde(rename = "dac_3v3", alias = "3v3")]
    V3_3,
    #[serde(rename = "dac_5v", alias = "5v")]
    V5,
    #[serde(rename = "dac_12v", alias = "12v")]
    V12,
    /// In amperes.
    #[serde(rename = "current_out")]
    CurrentLoop,
}

impl Output {
    fn bottom_and_span(self) -> (f64, f64) {
        match self {
            Self::V3_3 => (0.0, 3.3),
            Self::V5 => (0.0, 5.0),
            Self::V12 => (-12.0, 24.0),
            Self::CurrentLoop => (0.004, 0.016),
        }
    }

    pub fn level(self, code: f64) -> f64 {
        let (bottom, span) = self.bottom_and_span();
        bottom + span * code / FULL_SCALE
    }

    pub fn code(self, level: f64) -> Option<f64> {
        let (bottom, span) = self.bottom_and_span();
        Some(((level - bottom) / span * FULL_SCALE).round()).filter(|code| (0.0..=FULL_SCALE).contains(code))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    #[default]
    #[serde(alias = "adc_ext")]
    Ext,
    Cal1,
    Cal2,
    /// Nothing is wired to it.
    CurrentIn,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Sine,
    Square,
    Sawtooth,
}

#[derive(Clone, Default, PartialEq)]
pub enum Program {
    #[default]
    Hold,
    Wave {
        shape: Shape,
        hz: f64,
        low: f64,
        high: f64,
    },
    Replay {
        codes: Vec<u16>,
        hz: f64,
    },
    Loop(ControlLoop),
}

#[derive(Clone, Default, PartialEq)]
pub struct Analog {
    pub output: Option<Output>,
    pub input: Input,
    pub chip_drive: Option<bool>,
    pub program: Program,
    /// Which gateware image runs: the one for deep replay, or the one for the control loop.
    pub has_deep_replay: bool,
    /// The last upload, and whether it went to the external memory.
    pub staged: (Vec<u16>, bool),
    /// The control loop's last curve.
    pub curve: Vec<u16>,
    code: f64,
    /// `None` while the program waits for a capture.
    started: Option<Time>,
    lasts: Option<Time>,
}

impl Analog {
    pub fn route_output(&mut self, output: Option<Output>) {
        self.output = output;
        if output != Some(Output::CurrentLoop) {
            self.input = Input::Ext;
        }
    }

    pub fn route_input(&mut self, input: Input) {
        self.input = input;
        match input {
            Input::Cal1 => self.output = Some(Output::V5),
            Input::Cal2 => self.output = Some(Output::V12),
            Input::Ext | Input::CurrentIn => {}
        }
    }

    pub fn hold(&mut self, code: f64) {
        (self.program, self.code) = (Program::Hold, code);
    }

    /// The DAC keeps its last level.
    pub fn stop(&mut self, now: Time) {
        let code = self.code(now);
        self.hold(code);
    }

    pub fn play(&mut self, program: Program, now: Time, on_capture: bool, lasts: Option<Time>) {
        self.stop(now);
        (self.program, self.started, self.lasts) = (program, (!on_capture).then_some(now), lasts);
    }

    pub fn capture_starts(&mut self, now: Time, stop_after: Option<Time>) {
        let started = *self.started.get_or_insert(now);
        self.lasts = self.lasts.into_iter().chain(stop_after.map(|after| now - started + after)).min();
    }

    /// Time may not go backwards between calls.
    pub fn code(&mut self, now: Time) -> f64 {
        let Some(started) = self.started else { return self.code };
        let seconds = (now - started).min(self.lasts.unwrap_or(Time::NEVER)).as_secs_f64();
        let sense = self.sense();
        self.code = match &mut self.program {
            Program::Hold => self.code,
            Program::Wave { shape, hz, low, high } => {
                let phase = (seconds * *hz).fract();
                let height = match shape {
                    Shape::Sine => 0.5 + 0.5 * (phase * TAU).sin(),
                    Shape::Square => f64::from(u8::from(phase < 0.5)),
                    Shape::Sawtooth => phase,
                };
                *low + (*high - *low) * height
            }
            Program::Replay { codes, hz } => {
                // Rounding must not put an instant at a sample's start into the sample before.
                let index = ((seconds * *hz + 1e-6) as u64).checked_rem(codes.len() as u64);
                index.map_or(self.code, |index| codes[index as usize].into())
            }
            Program::Loop(control) => control.run_until(seconds, sense),
        };
        self.code
    }

    pub fn pin_volts(&mut self, now: Time) -> f64 {
        pin_volts(self.output, self.chip_drive, self.code(now))
    }

    pub fn input_volts(&mut self, now: Time) -> f64 {
        self.sense()(self.code(now))
    }

    pub fn count(&mut self, now: Time) -> u16 {
        count_of(self.input_volts(now))
    }

    /// The volts at the ADC for each DAC code, as things are routed now.
    fn sense(&self) -> impl Fn(f64) -> f64 + use<> {
        let (input, output, chip_drive) = (self.input, self.output, self.chip_drive);
        move |code| match input {
            Input::Ext => pin_volts(output, chip_drive, code),
            Input::Cal1 => Output::V5.level(code),
            Input::Cal2 => Output::V12.level(code),
            Input::CurrentIn => 0.0,
        }
    }
}

fn pin_volts(output: Option<Output>, chip_drive: Option<bool>, code: f64) -> f64 {
    match (chip_drive, output) {
        (Some(high), _) => logic_volts(high),
        (None, None | Some(Output::CurrentLoop)) => 0.0,
        (None, Some(output)) => output.level(code),
    }
}
