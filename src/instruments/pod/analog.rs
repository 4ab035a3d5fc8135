//! The pod's one ADC and one DAC.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::flag;
use super::link::Traffic;
use super::{Commands, Feature, PodStatus};
use base::{Error, Result};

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

    pub fn middle(self) -> f64 {
        self.range().start().midpoint(*self.range().end())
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
    /// The mean of the counts that were averaged, and how far they spread.
    pub count: u32,
    pub span: u32,
    /// The volts of calibration that have been taken off.
    pub offset: Option<f64>,
}

/// A setting of the analog switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnalogPath {
    Off,
    #[serde(rename = "dac_3v3")]
    Dac3v3,
    #[serde(rename = "dac_5v")]
    Dac5v,
    #[serde(rename = "dac_12v")]
    Dac12v,
    AdcExt,
    Cal1,
    Cal2,
    CurrentIn,
    CurrentOut,
}

impl AnalogPath {
    /// The output that it makes live, and the input that it gives the ADC.
    pub fn ends(self) -> (Option<DacPath>, AdcSource) {
        match self {
            Self::Off | Self::AdcExt => (None, AdcSource::Ext),
            Self::Dac3v3 => (Some(DacPath::V3_3), AdcSource::Ext),
            Self::Dac5v => (Some(DacPath::V5), AdcSource::Ext),
            Self::Dac12v => (Some(DacPath::V12), AdcSource::Ext),
            Self::Cal1 => (Some(DacPath::V5), AdcSource::Cal1),
            Self::Cal2 => (Some(DacPath::V12), AdcSource::Cal2),
            Self::CurrentIn => (None, AdcSource::CurrentIn),
            Self::CurrentOut => (Some(DacPath::Current), AdcSource::Ext),
        }
    }
}

impl From<AdcSource> for AnalogPath {
    fn from(source: AdcSource) -> Self {
        [Self::AdcExt, Self::Cal1, Self::Cal2, Self::CurrentIn][source as usize]
    }
}

impl From<DacPath> for AnalogPath {
    fn from(path: DacPath) -> Self {
        [Self::Dac3v3, Self::Dac5v, Self::Dac12v, Self::CurrentOut][path as usize]
    }
}

/// A level that the pod has set.
#[derive(Clone, Copy, Debug)]
pub struct DacLevel {
    /// In volts or amperes.
    pub value: f64,
    /// Of 16 bits for a current, and of 8 for a voltage, which newer firmware also gives as `fine_code`.
    pub code: Option<i32>,
    pub fine_code: Option<u16>,
}

/// How a waveform or a replay is played.
#[derive(Clone, Copy, Debug, Default)]
pub struct Playback {
    /// With none, the pod chooses.
    pub rate_hz: Option<f64>,
    /// It starts with the next capture.
    pub on_capture: bool,
    /// The switches stay as they are, as for a loopback.
    pub keeps_routing: bool,
}

/// What the pod says of a playback that it has started.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Played {
    pub sample_rate_hz: Option<f64>,
    pub bits: Option<u8>,
    #[serde(rename = "cotrig", deserialize_with = "flag")]
    pub awaits_capture: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LoadedGateware {
    pub version: u32,
    pub features: u32,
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
    pub fn of(status: &PodStatus) -> Self {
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

impl Commands<'_> {
    pub fn read_adc(&self, source: AdcSource) -> Result<AdcReading> {
        #[derive(Deserialize)]
        struct Reply {
            mv: f64,
            ua: Option<f64>,
            #[serde(default)]
            count: u32,
            #[serde(default)]
            span: u32,
            offset_mv: Option<f64>,
        }
        let Reply { mv, ua, count, span, offset_mv } = self.ask(json!({"cmd": "adc_read", "source": source}))?;
        let (amperes, offset) =
            (ua.map(|microamperes| microamperes / 1e6), offset_mv.map(|millivolts| millivolts / 1e3));
        Ok(AdcReading { volts: mv / 1e3, amperes, count, span, offset })
    }

    pub fn route(&self, path: AnalogPath) -> Result<()> {
        self.tell(json!({"cmd": "analog_path", "path": path}))
    }

    /// Connects the ADC to `source`, and returns how to read its counts.
    pub(super) fn route_adc(&self, status: &PodStatus, source: AdcSource) -> Result<AdcFit> {
        status.require(Feature::Adc)?;
        let mut fit = AdcFit::of(status);
        if source == AdcSource::CurrentIn {
            let line = self.calibration()?;
            fit = AdcFit { offset: line.a / SENSE_OHMS, slope: line.b / SENSE_OHMS };
        }
        self.route(source.into())?;
        // The relay has to settle.
        self.job.sleep(Duration::from_millis(20))?;
        Ok(fit)
    }

    pub fn set_dac(&self, path: DacPath, value: f64) -> Result<DacLevel> {
        #[derive(Deserialize)]
        struct Current {
            ua: f64,
            code: Option<i32>,
        }
        #[derive(Deserialize)]
        struct Voltage {
            mv: f64,
            code: Option<i32>,
            code16: Option<u16>,
        }
        path.code(value)?;
        if path == DacPath::Current {
            let Current { ua, code } = self.order(json!({"cmd": "current_out", "ua": (value * 1e6).round() as u32}))?;
            return Ok(DacLevel { value: ua / 1e6, code, fine_code: None });
        }
        let Voltage { mv, code, code16 } = self.order(json!({"cmd": "dac_out", "path": path, "volts": value}))?;
        Ok(DacLevel { value: mv / 1e3, code, fine_code: code16 })
    }

    /// The amperes that this pod's current output can drive.
    pub fn current_range(&self) -> Result<RangeInclusive<f64>> {
        #[derive(Deserialize)]
        struct Reply {
            min_ua: f64,
            max_ua: f64,
        }
        self.require(Feature::CurrentOutput)?;
        self.ask::<Reply>(json!({"cmd": "current_out"})).map(|reply| reply.min_ua / 1e6..=reply.max_ua / 1e6)
    }

    /// The DAC keeps its last level, unless the pod has limits and parks it at their safe end. Returns the parked volts.
    pub fn stop_dac(&self) -> Result<Option<f64>> {
        let stopped: Value = self.order(json!({"cmd": "dac_stop"}))?;
        Ok(stopped["parked_mv"].as_f64().map(|millivolts| millivolts / 1e3))
    }

    /// Stops the DAC and takes its outputs away, unless the pod parks it. Returns the parked volts.
    pub fn dac_off(&self, status: &PodStatus) -> Result<Option<f64>> {
        let parked = self.stop_dac()?;
        if parked.is_none() {
            // Disconnect the outputs first, because the lowest code is -12 V on the bipolar one.
            self.route(AnalogPath::Off)?;
            // The current loop has no switch, and follows the DAC whichever output is chosen.
            if status.has(Feature::CurrentOutput) {
                self.set_dac(DacPath::Current, *DacPath::Current.range().start())?;
            }
        }
        Ok(parked)
    }

    pub fn generate(&self, path: DacPath, wave: &Waveform, playback: Playback) -> Result<Played> {
        let (low, high) = (path.code(wave.offset - wave.amplitude)?, path.code(wave.offset + wave.amplitude)?);
        if low >= high || wave.frequency_hz <= 0.0 {
            return Err(Error::invalid_argument("a waveform's amplitude and frequency must be above zero"));
        }
        let status = self.dac_status(playback)?;
        let mut command = json!({
            "cmd": "generate", "waveform": wave.shape, "freq": wave.frequency_hz,
            "duration_ms": wave.duration.map(|duration| duration.as_millis().max(1) as u64),
            "route": playback.keeps_routing.then_some(false),
        });
        if !status.has(Feature::CalibratedWaveforms) {
            command["amplitude"] = json!((high - low) / 514);
            command["offset"] = json!(low.midpoint(high) / 257);
            self.route_at(path, wave.offset, playback)?;
        } else if path == DacPath::Current {
            command["amplitude_ua"] = json!((wave.amplitude * 1e6).round() as u32);
            command["offset_ua"] = json!((wave.offset * 1e6).round() as u32);
        } else {
            command["path"] = json!(path);
            command["amplitude_v"] = json!(wave.amplitude);
            command["offset_v"] = json!(wave.offset);
        }
        self.order::<Option<Played>>(playback.added_to(command)).map(Option::unwrap_or_default)
    }

    /// Plays `codes` over and over.
    pub fn replay(&self, path: DacPath, codes: &[u16], playback: Playback) -> Result<Played> {
        let status = self.dac_status(playback)?;
        let deep = Gateware::for_replay(codes.len());
        // The wrong gateware image would accept the replay and put out nothing.
        deep.map_or(Ok(()), |image| status.require(image.feature()))?;
        let first = codes.first().ok_or_else(|| Error::invalid_argument("there is nothing to replay"))?;
        self.route_at(path, path.value(*first), playback)?;
        let bytes = little_endian(codes);
        let mut connection = self.connect(Traffic::Upload)?;
        let load = json!({"cmd": "load_bin", "total": bytes.len(), "psram": deep.map(|_| true)});
        connection.ask::<IgnoredAny>(self.job, &load)?;
        for block in bytes.chunks(0x4000) {
            self.job.check()?;
            connection.send(block)?;
        }
        connection.data::<IgnoredAny>(self.job)?;
        connection.ask(self.job, &playback.added_to(json!({"cmd": "replay", "samples": codes.len()})))
    }

    /// This resets the FPGA, which ends any UART, SWD, SPI, sensor and DAC activity.
    pub fn load_gateware(&self, image: Gateware) -> Result<LoadedGateware> {
        self.check_may_change()?;
        self.pod.uart.close();
        let loaded = self.order(json!({"cmd": "fpga_image", "image": image as u8}))?;
        self.require(image.feature()).map(|()| loaded)
    }

    fn route_at(&self, path: DacPath, level: f64, playback: Playback) -> Result<()> {
        if playback.keeps_routing { self.check_may_change() } else { self.set_dac(path, level).map(drop) }
    }

    fn dac_status(&self, playback: Playback) -> Result<PodStatus> {
        playback.check()?;
        let status = self.status()?;
        status.require(if playback.on_capture { Feature::StartOnCapture } else { Feature::Dac })?;
        Ok(status)
    }
}

impl Playback {
    pub fn check(self) -> Result<()> {
        match self.rate_hz {
            Some(rate) if !(1.0..=870e3).contains(&rate) => {
                Err(Error::invalid_argument("sample_rate_hz is 1 to 870000"))
            }
            _ => Ok(()),
        }
    }

    fn added_to(self, mut command: Value) -> Value {
        command["sample_rate_mhz"] = json!(self.rate_hz.map(|rate| rate / 1e6));
        command["on_capture"] = json!(self.on_capture.then_some(true));
        command
    }
}

pub(super) fn little_endian(codes: &[u16]) -> Vec<u8> {
    codes.iter().flat_map(|code| code.to_le_bytes()).collect()
}
