//! The bench's ADC, and its DAC on the 3.3 V output.

use std::ops::RangeInclusive;

use super::Bench;
use crate::hil::Result;
use crate::instruments::pod::{AdcSource, DacPath, LoopInput, Playback, Shape, Waveform};
use crate::instruments::{LoopRequest, Replay};

const OUTPUT: DacPath = DacPath::V3_3;

/// A shape that the DAC can generate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wave {
    /// Starts in the middle, rising.
    Sine,
    /// Starts high.
    Square,
    /// Rises, then drops.
    Sawtooth,
}

impl Bench<'_> {
    /// Reads the ADC's input.
    pub fn read_volts(&self) -> Result<f64> {
        self.with(|instruments| instruments.read_adc(AdcSource::Ext)).map(|reading| reading.volts)
    }

    /// Holds the DAC at a level from 0 to 3.3 V.
    pub fn set_volts(&self, volts: f64) -> Result {
        self.with(|instruments| instruments.set_level(OUTPUT, volts)).map(drop)
    }

    /// Makes the DAC swing over these volts.
    pub fn generate(&self, wave: Wave, frequency_hz: f64, volts: RangeInclusive<f64>) -> Result {
        let shape = match wave {
            Wave::Sine => Shape::Sine,
            Wave::Square => Shape::Square,
            Wave::Sawtooth => Shape::Sawtooth,
        };
        let (low, high) = volts.into_inner();
        let waveform =
            Waveform { shape, frequency_hz, amplitude: (high - low) / 2.0, offset: low.midpoint(high), duration: None };
        self.with(|instruments| instruments.generate(OUTPUT, &waveform, Playback::default())).map(drop)
    }

    /// Plays these volts over and over. More than 2048 may load other gateware, which stops an emulated sensor.
    pub fn replay(&self, volts: &[f64], rate_hz: f64) -> Result {
        let playback = Playback { rate_hz: Some(rate_hz), ..Playback::default() };
        let replay = Replay { values: volts.into(), playback, switch_image: true, ..Replay::default() };
        self.with(|instruments| instruments.replay(OUTPUT, &replay)).map(drop)
    }

    /// Plays a recording from the bench's library over and over, at its own rate.
    pub fn replay_recording(&self, id: &str) -> Result {
        let (recording, _) = self.with(|instruments| instruments.library()?.load(id, Some(OUTPUT)))?;
        self.replay(&recording.values_for(OUTPUT, false)?, recording.sample_rate_hz)
    }

    /// Makes the DAC follow a `curve` of volts, whose points are spread evenly over the ADC's `input` volts.
    pub fn control_loop(&self, curve: &[f64], input: RangeInclusive<f64>) -> Result {
        let request = LoopRequest::new(OUTPUT, curve.into(), LoopInput::Adc { volts: input, trip: None });
        self.with(|instruments| instruments.start_loop(OUTPUT, &request)).map(drop)
    }

    /// Stops the DAC and disconnects it.
    pub fn dac_off(&self) -> Result {
        self.with(|instruments| instruments.dac_off()).map(drop)
    }
}
