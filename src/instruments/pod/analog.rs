//! The pod's one ADC and one DAC.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::{Flag, to_base64};
use super::{Commands, Feature, PodStatus};
use base::{Error, ErrorCode, Result};

/// Longer replays stream from the pod's external memory, which only one gateware image can do.
const SHALLOW_REPLAY_SAMPLES: usize = 2048;
/// The resistor across which the current input is read.
const SENSE_OHMS: f64 = 249.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AdcSource {
    #[default]
    Ext,
    Cal1,
    Cal2,
    CurrentIn,
}

impl AdcSource {
    /// Whether choosing it makes the 5 V or 12 V output live, to loop it back.
    pub fn drives_an_output(self) -> bool {
        matches!(self, Self::Cal1 | Self::Cal2)
    }

    pub fn volts_per_unit(self) -> f64 {
        if self == Self::CurrentIn { SENSE_OHMS } else { 1.0 }
    }

    pub fn unit(self) -> &'static str {
        if self == Self::CurrentIn { "A" } else { "V" }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DacPath {
    #[default]
    #[serde(rename = "3v3")]
    V3_3,
    #[serde(rename = "5v")]
    V5,
    #[serde(rename = "12v")]
    V12,
    #[serde(rename = "current_out")]
    Current,
}

impl DacPath {
    /// In volts, or amperes for the current loop.
    pub fn range(self) -> RangeInclusive<f64> {
        match self {
            Self::V3_3 => 0.0..=3.3,
            Self::V5 => 0.0..=5.0,
            Self::V12 => -12.0..=12.0,
            Self::Current => 0.004..=0.020,
        }
    }

    pub fn unit(self) -> &'static str {
        if self == Self::Current { "A" } else { "V" }
    }

    /// The nominal DAC code. A value out of range is refused, never clipped.
    pub fn code(self, value: f64) -> Result<u16> {
        let (low, high) = self.range().into_inner();
        let code = ((value - low) / (high - low) * 65535.0).round();
        if !(0.0..=65535.0).contains(&code) {
            let unit = self.unit();
            return Err(Error::invalid_argument(format!(
                "{value} {unit} is outside this output's {low} to {high} {unit}"
            ))
            .hint("Change the value, or choose a dac_path that the board can bear."));
        }
        Ok(code as u16)
    }

    /// Brings a value that is out of range by no more than a hundredth of it to the nearest end.
    pub fn nearly_within(self, value: f64) -> f64 {
        let (low, high) = self.range().into_inner();
        let within = value.clamp(low, high);
        if (within - value).abs() <= (high - low) / 100.0 { within } else { value }
    }

    pub fn value(self, code: u16) -> f64 {
        let (low, high) = self.range().into_inner();
        low + (high - low) * f64::from(code) / 65535.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Sine,
    Square,
    Sawtooth,
}

#[derive(Clone, Copy, Debug)]
pub struct Waveform {
    pub shape: Shape,
    pub frequency_hz: f64,
    /// From the middle to a peak.
    pub amplitude: f64,
    pub offset: f64,
    pub duration: Option<Duration>,
}

/// The FPGA's two images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Gateware {
    Loop = 0,
    DeepReplay = 1,
}

impl Gateware {
    pub fn feature(self) -> Feature {
        match self {
            Self::Loop => Feature::ControlLoop,
            Self::DeepReplay => Feature::DeepReplay,
        }
    }

    /// The image that a replay of this length needs, if it matters.
    pub fn for_replay(samples: usize) -> Option<Self> {
        (samples > SHALLOW_REPLAY_SAMPLES).then_some(Self::DeepReplay)
    }
}

impl fmt::Display for Gateware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct AdcReading {
    pub volts: f64,
    pub amperes: Option<f64>,
}

/// What indexes a control loop's curve.
#[derive(Clone, Debug)]
pub enum LoopInput {
    /// The ADC, with the curve spread over these volts. Past `trip` the output drops to its minimum and stays there.
    Adc { volts: RangeInclusive<f64>, trip: Option<f64> },
    /// A place on the curve, from 0 to 1.
    Fixed(f64),
    /// Advances by this fraction of the curve at each tick.
    Sweep(f64),
}

#[derive(Clone, Debug)]
pub struct LoopSettings {
    pub curve: Vec<u16>,
    pub clamp: RangeInclusive<u16>,
    /// The part of the remaining error that each tick removes.
    pub gain: f64,
    pub tick_hz: f64,
    pub input: LoopInput,
}

#[derive(Clone, Copy, Debug)]
pub struct LoopPoint {
    pub adc_volts: f64,
    pub code: u16,
    pub tripped: bool,
}

/// A straight line from ADC counts to volts or amperes.
#[derive(Clone, Copy, Debug)]
pub(super) struct AdcFit {
    offset: f64,
    slope: f64,
}

impl Default for AdcFit {
    /// The design values, for firmware that does not report its calibration.
    fn default() -> Self {
        Self { offset: 65.7889, slope: -0.001_003_762 }
    }
}

impl AdcFit {
    fn of(status: &PodStatus) -> Self {
        match (status.adc_cal_a_uv, status.adc_cal_b_nv) {
            (Some(offset), Some(slope)) if slope != 0.0 => Self { offset: offset / 1e6, slope: slope / 1e9 },
            _ => Self::default(),
        }
    }

    /// The input stage inverts, and zero lies where the count wraps.
    pub fn value(self, count: u16) -> f64 {
        self.offset + self.slope * (f64::from(count) + if count < 0x8000 { 65536.0 } else { 0.0 })
    }
}

impl LoopSettings {
    /// Fails if a setting is beyond the pod. Gives the gain and the clock's divider, as the pod counts them.
    pub fn check(&self) -> Result<(f64, f64)> {
        let (gain, divider) = ((self.gain * 32768.0).round(), (48e6 / self.tick_hz).round());
        if !(1.0..=32768.0).contains(&gain) || !(8.0..=65535.0).contains(&divider) || self.clamp.is_empty() {
            let message = "a loop needs a gain above 0 and up to 1, a rate of 733 Hz to 6 MHz, and min not above max";
            return Err(Error::invalid_argument(message));
        }
        self.input.add_to(json!({})).map(|_| (gain, divider))
    }
}

impl LoopInput {
    /// Adds its fields to a command, if the pod has such an input.
    fn describe(&self, status: &PodStatus, command: Value) -> Result<Value> {
        status.require(if matches!(self, Self::Adc { .. }) { Feature::LoopInputMap } else { Feature::LoopSources })?;
        self.add_to(command)
    }

    fn add_to(&self, mut command: Value) -> Result<Value> {
        let code = |part: f64, least: f64| match (part * 65535.0).round() {
            code if (least..=65535.0).contains(&code) => Ok(code as u16),
            _ => Err(Error::invalid_argument(format!("{part} is not a part of the curve, between 0 and 1"))),
        };
        let fields = match self {
            Self::Adc { volts, .. } if volts.start() >= volts.end() => {
                return Err(Error::invalid_argument("the loop's input range is empty"));
            }
            Self::Adc { volts, trip } => json!({
                "source": "adc", "in_mv_per_unit": 1000, "in_mv_at_zero": 0,
                "in_min": volts.start(), "in_max": volts.end(), "in_trip": trip,
            }),
            Self::Fixed(place) => json!({"source": "fixed", "input": code(*place, 0.0)?}),
            Self::Sweep(step) => json!({"source": "sweep", "step": code(*step, 1.0)?}),
        };
        for (name, value) in fields.as_object().into_iter().flatten() {
            command[name] = value.clone();
        }
        Ok(command)
    }
}

impl Commands<'_> {
    pub fn read_adc(&self, source: AdcSource) -> Result<AdcReading> {
        #[derive(Deserialize)]
        struct Reply {
            mv: f64,
            ua: Option<f64>,
        }
        let reply: Reply = self.ask(json!({"cmd": "adc_read", "source": source}))?;
        Ok(AdcReading { volts: reply.mv / 1e3, amperes: reply.ua.map(|microamperes| microamperes / 1e6) })
    }

    /// Connects the ADC to `source`, and returns how to read its counts.
    pub(super) fn route_adc(&self, status: &PodStatus, source: AdcSource) -> Result<AdcFit> {
        #[derive(Deserialize)]
        struct Calibration {
            a_uv: f64,
            b_nv: f64,
        }
        status.require(Feature::Adc)?;
        let mut fit = AdcFit::of(status);
        if source == AdcSource::CurrentIn {
            status.require(Feature::CurrentInputFit)?;
            let line: Calibration = self.ask(json!({"cmd": "calibrate"}))?;
            fit = AdcFit { offset: line.a_uv / 1e6 / SENSE_OHMS, slope: line.b_nv / 1e9 / SENSE_OHMS };
        }
        let path = if source == AdcSource::Ext { json!("adc_ext") } else { json!(source) };
        self.tell(json!({"cmd": "analog_path", "path": path}))?;
        // The relay has to settle.
        self.job.sleep(Duration::from_millis(20))?;
        Ok(fit)
    }

    /// Returns the level that the pod really set.
    pub fn set_dac(&self, path: DacPath, value: f64) -> Result<f64> {
        #[derive(Deserialize)]
        struct Current {
            ua: f64,
        }
        #[derive(Deserialize)]
        struct Voltage {
            mv: f64,
        }
        path.code(value)?;
        if path == DacPath::Current {
            let reply: Current = self.order(json!({"cmd": "current_out", "ua": (value * 1e6).round() as u32}))?;
            return Ok(reply.ua / 1e6);
        }
        self.order::<Voltage>(json!({"cmd": "dac_out", "path": path, "volts": value})).map(|reply| reply.mv / 1e3)
    }

    /// Stops what the DAC plays and takes its outputs away, unless the pod has limits and parks it at their safe end.
    /// Returns the parked level.
    pub fn dac_off(&self, status: &PodStatus) -> Result<Option<f64>> {
        let stopped: Value = self.order(json!({"cmd": "dac_stop"}))?;
        let parked = stopped.get("parked_mv").and_then(Value::as_f64);
        if parked.is_none() {
            // Disconnect the outputs first, because the lowest code is -12 V on the bipolar one.
            self.tell(json!({"cmd": "analog_path", "path": "off"}))?;
            // The current loop has no switch, and follows the DAC whichever output is chosen.
            if status.has(Feature::CurrentOutput) {
                self.set_dac(DacPath::Current, *DacPath::Current.range().start())?;
            }
        }
        Ok(parked.map(|millivolts| millivolts / 1e3))
    }

    pub fn generate(&self, path: DacPath, wave: &Waveform, on_capture: bool) -> Result<()> {
        let (low, high) = (path.code(wave.offset - wave.amplitude)?, path.code(wave.offset + wave.amplitude)?);
        if low >= high || wave.frequency_hz <= 0.0 {
            return Err(Error::invalid_argument("a waveform's amplitude and frequency must be above zero"));
        }
        let status = self.dac_status(on_capture)?;
        let mut command = json!({
            "cmd": "generate", "waveform": wave.shape, "freq": wave.frequency_hz, "on_capture": on_capture.then_some(true),
            "duration_ms": wave.duration.map(|duration| duration.as_millis().max(1) as u64),
        });
        if !status.has(Feature::CalibratedWaveforms) {
            command["amplitude"] = json!((high - low) / 514);
            command["offset"] = json!(low.midpoint(high) / 257);
            self.set_dac(path, wave.offset)?;
        } else if path == DacPath::Current {
            command["amplitude_ua"] = json!((wave.amplitude * 1e6).round() as u32);
            command["offset_ua"] = json!((wave.offset * 1e6).round() as u32);
        } else {
            command["path"] = json!(path);
            command["amplitude_v"] = json!(wave.amplitude);
            command["offset_v"] = json!(wave.offset);
        }
        self.tell(command)
    }

    /// Plays `codes` over and over, and returns the rate achieved where the pod tells it.
    pub fn replay(&self, path: DacPath, codes: &[u16], rate_hz: f64, on_capture: bool) -> Result<Option<f64>> {
        #[derive(Deserialize)]
        struct Reply {
            sample_rate_hz: Option<f64>,
        }
        let status = self.dac_status(on_capture)?;
        let deep = Gateware::for_replay(codes.len());
        // The wrong gateware image would accept the replay and put out nothing.
        deep.map_or(Ok(()), |image| status.require(image.feature()))?;
        let first = codes.first().ok_or_else(|| Error::invalid_argument("there is nothing to replay"))?;
        self.set_dac(path, path.value(*first))?;
        let bytes = little_endian(codes);
        let mut connection = self.connect()?;
        let load = json!({"cmd": "load_bin", "total": bytes.len(), "psram": deep.map(|_| true)});
        connection.ask::<IgnoredAny>(self.job, &load)?;
        for block in bytes.chunks(0x4000) {
            self.job.check()?;
            connection.send(block)?;
        }
        connection.data::<IgnoredAny>(self.job)?;
        let play = json!({
            "cmd": "replay", "samples": codes.len(), "sample_rate_mhz": rate_hz / 1e6,
            "on_capture": on_capture.then_some(true),
        });
        connection.ask::<Reply>(self.job, &play).map(|reply| reply.sample_rate_hz)
    }

    pub fn start_loop(&self, path: DacPath, settings: &LoopSettings) -> Result<()> {
        #[derive(Deserialize)]
        struct Reply {
            armed: Flag,
        }
        let (gain, divider) = settings.check()?;
        let command = json!({
            "cmd": "dac_control_loop", "curve": to_base64(&little_endian(&settings.curve)),
            "k": gain.min(32767.0) as u16, "tick_div": divider as u16,
            "vmin": settings.clamp.start(), "vmax": settings.clamp.end(),
        });
        let status = self.status()?;
        let command = settings.input.describe(&status, command)?;
        self.route_adc(&status, AdcSource::Ext)?;
        self.set_dac(path, path.value(*settings.clamp.start()))?;
        if !self.order::<Reply>(command)?.armed.0 {
            return Err(Error::new(ErrorCode::VerifyFailed, "the pod did not start the control loop"));
        }
        Ok(())
    }

    pub fn set_loop_input(&self, input: &LoopInput) -> Result<()> {
        self.tell(input.describe(&self.status()?, json!({"cmd": "dac_loop_input"}))?)
    }

    pub fn probe_loop(&self) -> Result<LoopPoint> {
        #[derive(Deserialize)]
        struct Reply {
            i: u16,
            v: u16,
            #[serde(default)]
            tripped: Flag,
        }
        let fit = AdcFit::of(&self.status()?);
        let reply: Reply = self.ask(json!({"cmd": "dac_loop_probe"}))?;
        Ok(LoopPoint { adc_volts: fit.value(reply.i), code: reply.v, tripped: reply.tripped.0 })
    }

    /// This resets the FPGA, which ends any UART, SWD, SPI, sensor and DAC activity.
    pub fn load_gateware(&self, image: Gateware) -> Result<()> {
        self.check_may_change()?;
        self.pod.uart.close();
        self.tell(json!({"cmd": "fpga_image", "image": image as u8}))?;
        self.require(image.feature())
    }

    fn dac_status(&self, on_capture: bool) -> Result<PodStatus> {
        let status = self.status()?;
        status.require(if on_capture { Feature::StartOnCapture } else { Feature::Dac })?;
        Ok(status)
    }
}

fn little_endian(codes: &[u16]) -> Vec<u8> {
    codes.iter().flat_map(|code| code.to_le_bytes()).collect()
}
