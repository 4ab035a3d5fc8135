//! The DAC: levels, waveforms, replay and the control loop, in volts or amperes.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Instruments;
use crate::instruments::pod::{
    AdcReading, AdcSource, AnalogPath, DacLevel, DacPath, Gateware, LoadedGateware, LoopCodes, LoopInput, LoopState,
    Playback, Played, Waveform,
};
use crate::limits;
use base::{Error, ErrorCode, Result};

/// What this process has made the DAC do.
#[derive(Default)]
pub struct Dac {
    path: Option<DacPath>,
    input: AdcSource,
    runs_loop: bool,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct DacOutput {
    /// Absent when the outputs are off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dac_path: Option<DacPath>,
    /// The steady level, in volts or amperes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_rate_hz: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switched_image: Option<Gateware>,
    #[serde(skip)]
    pub played: Played,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FaultKind {
    Flatline,
    Spike,
    Stuck,
}

/// Samples to overwrite: with the output's lowest level for a flatline, else its highest.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub r#type: FaultKind,
    pub start: usize,
    pub width: usize,
    pub level: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Replay {
    pub values: Vec<f64>,
    pub playback: Playback,
    /// Stretches the values over the output's whole range.
    pub fit: bool,
    pub fault: Option<Fault>,
    pub switch_image: bool,
}

#[derive(Clone, Debug)]
pub struct LoopRequest {
    /// Output levels, evenly spread over the input.
    pub curve: Vec<f64>,
    pub clamp: RangeInclusive<f64>,
    pub gain: f64,
    pub tick_hz: f64,
    pub input: LoopInput,
    pub switch_image: bool,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct LoopReading {
    pub adc_volts: f64,
    /// In volts or amperes.
    pub output: f64,
    pub tripped: bool,
}

impl LoopRequest {
    /// Over the output's whole range, at the pod's usual gain and rate.
    pub fn new(path: DacPath, curve: Vec<f64>, input: LoopInput) -> Self {
        Self { curve, clamp: path.range(), gain: 0.25, tick_hz: 750e3, input, switch_image: true }
    }
}

impl Replay {
    fn codes(&self, path: DacPath) -> Result<Vec<u16>> {
        if self.values.len() > limits::MAX_ADC_SAMPLES as usize {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("a replay has at most {} samples", limits::MAX_ADC_SAMPLES),
            ));
        }
        if self.values.is_empty() {
            return Err(Error::invalid_argument("a replay needs samples"));
        }
        self.playback.check()?;
        let low = self.values.iter().copied().fold(f64::INFINITY, f64::min);
        let span = self.values.iter().copied().fold(low, f64::max) - low;
        let code = |&value: &f64| {
            if self.fit && span > 0.0 { Ok(((value - low) / span * 65535.0).round() as u16) } else { path.code(value) }
        };
        let mut codes = self.values.iter().map(code).collect::<Result<Vec<_>>>()?;
        if let Some(Fault { r#type, start, width, level }) = self.fault {
            let extreme = if r#type == FaultKind::Flatline { 0 } else { u16::MAX };
            let stretch = codes.get_mut(start..start.saturating_add(width)).filter(|stretch| !stretch.is_empty());
            let stretch =
                stretch.ok_or_else(|| Error::invalid_argument("the fault does not lie within the samples"))?;
            stretch.fill(level.map_or(Ok(extreme), |level| path.code(level))?);
        }
        Ok(codes)
    }
}

impl Instruments<'_> {
    pub fn dac_path(&self) -> Option<DacPath> {
        self.bench.dac.lock().path
    }

    /// The input that this process last gave the ADC.
    pub fn adc_source(&self) -> AdcSource {
        self.bench.dac.lock().input
    }

    pub fn route(&self, path: AnalogPath) -> Result<()> {
        self.commands.route(path).map(|()| self.note_routing(path))
    }

    pub fn read_adc(&self, source: AdcSource) -> Result<AdcReading> {
        self.commands.read_adc(source).inspect(|_| self.note_routing(source.into()))
    }

    pub(super) fn note_routing(&self, path: AnalogPath) {
        let ((output, input), dac) = (path.ends(), &mut *self.bench.dac.lock());
        (dac.path, dac.input) = (output.or(dac.path).filter(|_| path != AnalogPath::Off), input);
    }

    pub fn set_level(&self, path: DacPath, value: f64) -> Result<DacLevel> {
        let level = self.commands.set_dac(path, value)?;
        self.playing(path, Playback::default(), Played::default());
        Ok(level)
    }

    pub fn generate(&self, path: DacPath, waveform: &Waveform, playback: Playback) -> Result<DacOutput> {
        Ok(self.playing(path, playback, self.commands.generate(path, waveform, playback)?))
    }

    pub fn replay(&self, path: DacPath, replay: &Replay) -> Result<DacOutput> {
        let codes = replay.codes(path)?;
        let switched = Gateware::for_replay(codes.len()).map(|image| self.ensure_gateware(image, replay.switch_image));
        let switched_image = switched.transpose()?.flatten();
        let played = self.commands.replay(path, &codes, replay.playback)?;
        Ok(DacOutput { switched_image, ..self.playing(path, replay.playback, played) })
    }

    /// Ends what the DAC plays. A voltage output keeps its last level, and the current loop drops to 4 mA.
    pub fn stop_dac(&self) -> Result<()> {
        if self.dac_path() == Some(DacPath::Current) {
            return self.dac_off().map(drop);
        }
        self.commands.stop_dac().map(|_| self.bench.dac.lock().runs_loop = false)
    }

    pub fn dac_off(&self) -> Result<DacOutput> {
        let level = self.commands.dac_off(&self.commands.status()?)?;
        *self.bench.dac.lock() = Dac::default();
        if let Some(volts) = level {
            self.bench.note(format!("The pod has DAC limits, so its output is parked at {volts} V."));
        }
        Ok(DacOutput { level, ..DacOutput::default() })
    }

    pub fn start_loop(&self, path: DacPath, request: &LoopRequest) -> Result<DacOutput> {
        if !(1..=limits::MAX_CURVE_POINTS).contains(&request.curve.len()) {
            return Err(Error::invalid_argument(format!("a curve has 1 to {} points", limits::MAX_CURVE_POINTS)));
        }
        let (k, divider) = ((request.gain * 32768.0).round(), (48e6 / request.tick_hz).round());
        if k > 32768.0 || divider > 65535.0 {
            return Err(LoopCodes::out_of_range());
        }
        let codes = LoopCodes {
            curve: Some(stretched(&request.curve).map(|level| path.code(level)).collect::<Result<_>>()?),
            k: k.min(32767.0) as u16,
            vmin: path.code(*request.clamp.start())?,
            vmax: path.code(*request.clamp.end())?,
            tick_div: divider as u16,
            feed: request.input.feed()?,
        };
        let (_, switched_image) = self.start_loop_in_codes(Some(path), &codes, request.switch_image)?;
        Ok(DacOutput { dac_path: Some(path), switched_image, ..DacOutput::default() })
    }

    /// With no `path` the switches stay as they are. Also returns the gateware image if it had to be loaded.
    pub fn start_loop_in_codes(
        &self,
        path: Option<DacPath>,
        codes: &LoopCodes,
        may_switch: bool,
    ) -> Result<(LoopState, Option<Gateware>)> {
        codes.check()?;
        let switched_image = self.ensure_gateware(Gateware::Loop, may_switch)?;
        let state = self.commands.start_loop(path, codes)?;
        path.into_iter().for_each(|path| self.note_routing(path.into()));
        self.bench.dac.lock().runs_loop = true;
        Ok((state, switched_image))
    }

    pub fn read_loop(&self) -> Result<LoopReading> {
        let path = self.dac_path().filter(|_| self.bench.dac.lock().runs_loop);
        let path =
            path.ok_or_else(|| Error::invalid_argument("no control loop is running").hint("Start one first."))?;
        let (state, adc_volts) = self.commands.probe_loop()?;
        Ok(LoopReading { adc_volts, output: path.value(state.code), tripped: state.tripped })
    }

    /// Returns the image if it had to be loaded.
    pub fn ensure_gateware(&self, image: Gateware, may_switch: bool) -> Result<Option<Gateware>> {
        if self.commands.status()?.has(image.feature()) {
            return Ok(None);
        }
        if !may_switch {
            return Err(Error::new(ErrorCode::Unsupported, format!("this needs the pod's `{image}` gateware image"))
                .hint("Leave switch_image on to load it."));
        }
        self.load_gateware(image).map(|_| Some(image))
    }

    /// Opens the UART again if it was open.
    pub fn load_gateware(&self, image: Gateware) -> Result<LoadedGateware> {
        let uart = self.uart();
        let loaded = self.commands.load_gateware(image)?;
        self.bench.dac.lock().runs_loop = false;
        self.bench
            .note("Loading the gateware stopped any emulated sensor and DAC output, and interrupted the UART and SWD.");
        uart.map_or(Ok(()), |settings| self.commands.open_uart(settings))?;
        Ok(loaded)
    }

    fn playing(&self, path: DacPath, playback: Playback, played: Played) -> DacOutput {
        if !playback.keeps_routing {
            self.note_routing(path.into());
        }
        self.bench.dac.lock().runs_loop = false;
        DacOutput { dac_path: Some(path), sample_rate_hz: played.sample_rate_hz, played, ..DacOutput::default() }
    }
}

/// The pod holds each point until the next, so a short curve is filled in with straight lines.
fn stretched(curve: &[f64]) -> impl Iterator<Item = f64> {
    let last = curve.len() - 1;
    (0..limits::MAX_CURVE_POINTS).map(move |point| {
        let place = (point * last) as f64 / (limits::MAX_CURVE_POINTS - 1) as f64;
        let (from, to) = (curve[place as usize], curve[(place as usize + 1).min(last)]);
        from + (to - from) * place.fract()
    })
}
