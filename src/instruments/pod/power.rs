//! The target's supply rails, their meters, and its reset line.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::{Flag, garbled};
use super::link::Traffic;
use super::{Commands, Feature};
use crate::limits;
use base::{Error, ErrorCode, Result};

/// 1 is 5 V from the pod's USB; 2 is an external supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u64", into = "u8")]
#[schemars(with = "u8", description = "")]
pub enum Rail {
    Usb = 1,
    External = 2,
}

impl TryFrom<u64> for Rail {
    type Error = Error;

    fn try_from(number: u64) -> Result<Self> {
        match number {
            1 => Ok(Self::Usb),
            2 => Ok(Self::External),
            _ => Err(Error::invalid_argument(format!("the rail is 1 or 2, not {number}"))),
        }
    }
}

impl From<Rail> for u8 {
    fn from(rail: Rail) -> Self {
        rail as u8
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RailStatus {
    pub efuse: Rail,
    pub on: bool,
    /// The fuse has tripped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fault: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub voltage: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<f64>,
    /// Whether the pod can sense `on` and `fault`.
    #[serde(skip)]
    pub is_sensed: bool,
}

/// The rails, and the volts and amperes of the pod itself where it has a meter for them.
pub type Supplies = ([RailStatus; 2], Option<(f64, f64)>);

/// In seconds, hertz, amperes, volts, joules and coulombs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PowerProfile {
    #[serde(skip)]
    pub rail: Option<Rail>,
    #[serde(skip)]
    pub samples: u64,
    /// The rate that the meter was set to.
    #[serde(skip)]
    pub meter_rate_hz: f64,
    pub duration: f64,
    /// The rate achieved.
    pub rate_hz: f64,
    pub avg_current: f64,
    pub min_current: f64,
    pub peak_current: f64,
    pub avg_voltage: f64,
    pub min_voltage: f64,
    pub max_voltage: f64,
    pub energy: f64,
    pub charge: f64,
    /// The fuse tripped.
    pub fault: bool,
    /// It reached its longest duration before it was stopped.
    pub truncated: bool,
    /// Time, current and voltage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<[f64; 3]>,
}

impl PowerProfile {
    pub fn average_down_to(&mut self, points: usize) {
        let groups = self.trace.chunks(self.trace.len().div_ceil(points.max(1)).max(1)).take(points);
        let mean = |group: &[[f64; 3]], column: usize| {
            group.iter().map(|point| point[column]).sum::<f64>() / group.len() as f64
        };
        self.trace = groups.map(|group| [0, 1, 2].map(|column| (mean(group, column) * 1e6).round() / 1e6)).collect();
    }
}

#[derive(Deserialize)]
struct ProfileChunk {
    #[serde(default)]
    t_us: Vec<f64>,
    #[serde(default)]
    current_ua: Vec<f64>,
    #[serde(default)]
    bus_mv: Vec<f64>,
    stats: Option<Statistics>,
}

#[derive(Deserialize)]
struct Statistics {
    efuse: Option<Rail>,
    #[serde(default)]
    n: u64,
    #[serde(default, alias = "adc_sample_rate_hz")]
    adc_rate_hz: f64,
    #[serde(alias = "sample_rate_hz")]
    rate_hz: f64,
    duration_ms: f64,
    avg_ua: f64,
    min_ua: f64,
    peak_ua: f64,
    avg_mv: f64,
    min_mv: f64,
    max_mv: f64,
    energy_uj: f64,
    charge_uc: f64,
    #[serde(default)]
    fault: Flag,
    #[serde(default)]
    truncated: Flag,
}

impl Commands<'_> {
    /// The pod times the `delay`.
    pub fn switch_rail(&self, rail: Rail, on: bool, delay: Duration) -> Result<()> {
        let delay_ms = Some(delay.as_millis() as u64).filter(|delay| *delay > 0);
        self.tell(json!({"cmd": "target_power", "efuse": rail, "state": u8::from(on), "delay_ms": delay_ms}))
    }

    pub fn rails(&self) -> Result<[RailStatus; 2]> {
        self.supplies().map(|(rails, _)| rails)
    }

    pub fn supplies(&self) -> Result<Supplies> {
        #[derive(Deserialize)]
        struct Switches {
            efuse1: Switch,
            efuse2: Switch,
        }
        #[derive(Deserialize)]
        struct Switch {
            enabled: Flag,
            #[serde(default)]
            fault: Flag,
            #[serde(default)]
            valid: Flag,
        }
        #[derive(Deserialize)]
        struct Meters {
            internal: Meter,
            external: Meter,
            pod: Option<Meter>,
        }
        #[derive(Deserialize)]
        struct Meter {
            ok: Flag,
            bus_mv: Option<f64>,
            current_ua: Option<f64>,
        }
        let switches: Switches = self.ask(json!({"cmd": "target_status"}))?;
        let meters: Meters = self.ask(json!({"cmd": "power_status"}))?;
        let status = |efuse, switch: Switch, meter: Meter| RailStatus {
            efuse,
            on: switch.enabled.0,
            fault: switch.fault.0,
            voltage: meter.bus_mv.filter(|_| meter.ok.0).map(|millivolts| millivolts / 1e3),
            current: meter.current_ua.filter(|_| meter.ok.0).map(|microamperes| microamperes / 1e6),
            is_sensed: switch.valid.0,
        };
        let own = meters
            .pod
            .filter(|meter| meter.ok.0)
            .and_then(|meter| Some((meter.bus_mv? / 1e3, meter.current_ua? / 1e6)));
        let usb = status(Rail::Usb, switches.efuse1, meters.internal);
        Ok(([usb, status(Rail::External, switches.efuse2, meters.external)], own))
    }

    pub fn is_reset_held(&self) -> Result<bool> {
        self.ask::<ResetLine>(json!({"cmd": "nrst"})).map(|line| line.asserted.0)
    }

    pub fn hold_reset(&self, held: bool) -> Result<()> {
        self.drive_reset(json!({"cmd": "nrst", "assert": held}), held)
    }

    pub fn pulse_reset(&self, width: Duration) -> Result<()> {
        if width.is_zero() || width > Duration::from_secs(1) {
            return Err(
                Error::invalid_argument("a reset pulse lasts up to 1 s").hint("Hold and release it for longer.")
            );
        }
        self.drive_reset(json!({"cmd": "nrst", "pulse_ms": width.as_millis().max(1) as u64}), false)
    }

    fn drive_reset(&self, request: Value, held: bool) -> Result<()> {
        // On a board with no reset pin the command succeeds and does nothing.
        self.require(Feature::Reset)?;
        if self.order::<ResetLine>(request)?.asserted.0 != held {
            return Err(Error::new(ErrorCode::VerifyFailed, "the pod's reset line did not follow"));
        }
        Ok(())
    }

    /// Measures for `duration`, keeping a trace of at most `points`.
    pub fn measure_power(&self, rail: Rail, rate_hz: f64, duration: Duration, points: usize) -> Result<PowerProfile> {
        let mut request = self.profile_request(rail, rate_hz, duration, points)?;
        request["duration_ms"] = json!(duration.as_millis() as u64);
        self.read_profile(&request, duration)
    }

    pub fn start_power_profile(&self, rail: Rail, rate_hz: f64, longest: Duration) -> Result<()> {
        let mut request = self.profile_request(rail, rate_hz, longest, limits::MAX_POWER_POINTS)?;
        request["action"] = json!("start");
        request["max_duration_ms"] = json!(longest.as_millis() as u64);
        self.tell(request)
    }

    pub fn stop_power_profile(&self) -> Result<PowerProfile> {
        self.read_profile(&json!({"cmd": "power_profile", "action": "stop"}), Duration::ZERO)
    }

    fn profile_request(&self, rail: Rail, rate_hz: f64, duration: Duration, points: usize) -> Result<Value> {
        self.require(Feature::PowerProfile)?;
        if !(100.0..=500.0).contains(&rate_hz) || !(0.01..=600.0).contains(&duration.as_secs_f64()) {
            return Err(Error::invalid_argument("a power profile lasts 0.01 to 600 s, at 100 to 500 Hz"));
        }
        let points = points.min(limits::MAX_POWER_POINTS);
        Ok(json!({"cmd": "power_profile", "efuse": rail, "rate_hz": rate_hz.round() as u32, "keep_samples": points}))
    }

    fn read_profile(&self, request: &Value, wait: Duration) -> Result<PowerProfile> {
        let mut connection = self.connect(Traffic::Capture)?;
        connection.request(request)?;
        let (mut trace, mut statistics) = (Vec::new(), None);
        connection.chunks(self.job, wait, |line: Value| {
            // Some firmware puts the fields inside `data`, some beside it.
            let chunk = ProfileChunk::deserialize(line.get("data").filter(|data| data.is_object()).unwrap_or(&line));
            let chunk = chunk.map_err(garbled)?;
            let samples = chunk.t_us.iter().zip(&chunk.current_ua).zip(&chunk.bus_mv);
            trace.extend(samples.map(|((time, current), voltage)| [time / 1e6, current / 1e6, voltage / 1e3]));
            statistics = chunk.stats.or(statistics.take());
            if trace.len() > limits::MAX_POWER_POINTS { Err(garbled("the trace is too long")) } else { Ok(()) }
        })?;
        let total: Statistics = statistics.ok_or_else(|| garbled("the profile has no statistics"))?;
        Ok(PowerProfile {
            rail: total.efuse,
            samples: total.n,
            meter_rate_hz: total.adc_rate_hz,
            duration: total.duration_ms / 1e3,
            rate_hz: total.rate_hz,
            avg_current: total.avg_ua / 1e6,
            min_current: total.min_ua / 1e6,
            peak_current: total.peak_ua / 1e6,
            avg_voltage: total.avg_mv / 1e3,
            min_voltage: total.min_mv / 1e3,
            max_voltage: total.max_mv / 1e3,
            energy: total.energy_uj / 1e6,
            charge: total.charge_uc / 1e6,
            fault: total.fault.0,
            truncated: total.truncated.0,
            trace,
        })
    }
}

#[derive(Deserialize)]
struct ResetLine {
    asserted: Flag,
}
