//! What a pod keeps over a restart: its calibration and its network settings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::flag;
use super::link::Route;
use super::{AdcSource, Commands, DacPath, Feature};
use base::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CalibrationPart {
    Offset,
    Dac,
    Adc,
}

#[derive(Clone, Copy, Debug)]
pub enum Calibrating {
    /// Takes what the current input reads now, with nothing connected, for its zero.
    Offset,
    /// Two DAC codes, each with the volts that a meter showed for it.
    Dac(DacPath, [(u16, f64); 2]),
    /// Measures the DAC through this input.
    AdcGain(AdcSource),
    /// With no part, all of them.
    Clear(Option<CalibrationPart>),
}

/// In volts.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Calibration {
    pub source: String,
    /// The current input has an offset of its own.
    pub calibrated: bool,
    pub offset: f64,
    /// Volts are a + b * count.
    pub a: f64,
    pub b: f64,
    pub count: Option<u64>,
    pub span: Option<u64>,
    pub samples: Option<u64>,
    /// Null where the built-in line is in use.
    pub dac: BTreeMap<String, Option<DacLine>>,
    pub adc_gain_ppm: BTreeMap<String, Option<i64>>,
    /// Some part was measured with a meter.
    pub dmm: bool,
    pub zero_count: Option<f64>,
    pub measured: Option<BTreeMap<String, f64>>,
}

/// Volts are a + b * code.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct DacLine {
    pub a: f64,
    pub b: f64,
    pub offset: f64,
    pub gain_ppm: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LanTls {
    pub port: u16,
    /// The plain port is closed, except on the USB network.
    #[serde(deserialize_with = "flag")]
    pub https_only: bool,
    pub sessions: u32,
    pub origin: String,
    pub key: String,
    pub subject: String,
    pub san: Vec<String>,
    pub not_after: String,
    /// Of the certificate: what clients pin.
    pub sha256: String,
    pub connected_over_tls: bool,
    /// Why no certificate is in use.
    pub error: String,
}

impl Calibration {
    fn of(reply: &Value) -> Self {
        let scaled = |value: &Value, per_volt: f64| value.as_f64().unwrap_or_default() / per_volt;
        let entries = |key: &str| reply[key].as_object().cloned().unwrap_or_default().into_iter();
        let line = |line: Value| {
            line.is_object().then(|| DacLine {
                a: scaled(&line["a_uv"], 1e6),
                b: scaled(&line["b_pv"], 1e12),
                offset: scaled(&line["offset_uv"], 1e6),
                gain_ppm: line["gain_ppm"].as_i64().unwrap_or_default(),
            })
        };
        let measured = |(name, value): (String, Value)| Some((name.strip_suffix("_uv")?.into(), scaled(&value, 1e6)));
        Self {
            source: reply["source"].as_str().unwrap_or_default().into(),
            calibrated: reply["calibrated"] == true,
            offset: scaled(&reply["offset_uv"], 1e6),
            a: scaled(&reply["a_uv"], 1e6),
            b: scaled(&reply["b_nv"], 1e9),
            count: reply["count"].as_u64(),
            span: reply["span"].as_u64(),
            samples: reply["samples"].as_u64(),
            dac: entries("dac").map(|(path, value)| (path, line(value))).collect(),
            adc_gain_ppm: entries("adc_gain_ppm").map(|(source, gain)| (source, gain.as_i64())).collect(),
            dmm: reply["dmm"] == true,
            zero_count: reply["zero_count_mc"].as_f64().map(|thousandths| thousandths / 1e3),
            measured: reply["measured"].is_object().then(|| entries("measured").filter_map(measured).collect()),
        }
    }
}

impl Commands<'_> {
    pub fn calibration(&self) -> Result<Calibration> {
        self.require(Feature::CurrentInputFit)?;
        self.ask(json!({"cmd": "calibrate"})).map(|reply| Calibration::of(&reply))
    }

    pub fn calibrate(&self, step: Calibrating) -> Result<Calibration> {
        let microvolts = |volts: f64| (volts * 1e6).round() as i64;
        let (feature, mut command) = match step {
            Calibrating::Offset => (Feature::CurrentInputFit, json!({"source": AdcSource::CurrentIn})),
            Calibrating::Clear(None) => (Feature::CurrentInputFit, json!({"clear": true})),
            Calibrating::Clear(part) => (Feature::MeterCalibration, json!({"clear": part})),
            Calibrating::Dac(DacPath::Current, _) | Calibrating::AdcGain(AdcSource::CurrentIn) => {
                return Err(Error::invalid_argument("only the voltage outputs and inputs have this calibration"));
            }
            Calibrating::Dac(path, [(code1, first), (code2, second)]) => (
                Feature::MeterCalibration,
                json!({"dac": path, "code1": code1, "uv1": microvolts(first), "code2": code2, "uv2": microvolts(second)}),
            ),
            Calibrating::AdcGain(source) => (Feature::MeterCalibration, json!({"adc": source})),
        };
        self.require(feature)?;
        command["cmd"] = json!("calibrate");
        self.order(command).map(|reply| Calibration::of(&reply))
    }

    /// Whether the USB cable is also a network. Only the pod's console can switch that on again.
    pub fn usb_network(&self, switch_off: bool) -> Result<bool> {
        let request = json!({"cmd": "usb_network", "set": switch_off.then_some("off")});
        let reply: Value = if switch_off { self.order(request) } else { self.ask(request) }?;
        Ok(reply["setting"] == "on")
    }

    /// A new certificate is pinned at once, since the connection that reports it was trusted.
    pub fn lan_tls(&self, https_only: Option<bool>, regenerate: bool) -> Result<LanTls> {
        let mut state: LanTls = match https_only {
            Some(only) => self.order(json!({"cmd": "lan_tls", "https_only": only})),
            None => self.ask(json!({"cmd": "lan_tls"})),
        }?;
        if regenerate {
            state = self.order(json!({"cmd": "lan_tls", "regenerate": true}))?;
        }
        let Route::Lan(lan) = &self.pod.link.route else { return Ok(LanTls { connected_over_tls: false, ..state }) };
        state.connected_over_tls = lan.uses_tls();
        if (regenerate || https_only == Some(true)) && !state.sha256.is_empty() {
            lan.repin(&state.sha256)?;
        }
        Ok(state)
    }
}
