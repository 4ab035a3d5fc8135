//! What a pod is and can do, and the voltage of its pins.

use std::sync::atomic::Ordering;

use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::{Flag, flag, garbled};
use super::{Commands, level2, refusal};
use crate::settings::Settings;
use base::{Error, ErrorCode, Means, Result};

/// Something that only some pods have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Reset,
    PowerProfile,
    Gpio,
    Trigger,
    SensorModels,
    Can,
    Spi,
    Adc,
    Dac,
    CurrentOutput,
    CurrentInputFit,
    CompactSamples,
    CalibratedWaveforms,
    StartOnCapture,
    DeepReplay,
    ControlLoop,
    LoopSources,
    LoopInputMap,
    MeterCalibration,
    Gps,
    /// Sensors that a client defines, in place of built-in models.
    Definitions,
    Lease,
}

impl Feature {
    fn wire_name(self) -> &'static str {
        match self {
            Self::Reset => "nrst_pin",
            Self::PowerProfile => "power_profile",
            Self::Gpio => "la_pins",
            Self::Trigger => "capture_trigger",
            Self::SensorModels => "sensor_types",
            Self::Can => "can",
            Self::Spi => "spi_master",
            Self::Adc => "scope",
            Self::Dac => "dac",
            Self::CurrentOutput => "current_out",
            Self::CurrentInputFit => "calibrate",
            Self::CompactSamples => "capture_b64",
            Self::CalibratedWaveforms => "generate16",
            Self::StartOnCapture => "dac_cotrig",
            Self::DeepReplay => "dac_deep_replay",
            Self::ControlLoop => "dac_control_loop",
            Self::LoopSources => "dac_loop_sources",
            Self::LoopInputMap => "dac_loop_input_map",
            Self::MeterCalibration => "cal_dmm",
            Self::Gps => "gps",
            Self::Definitions => "sensors",
            Self::Lease => "lease",
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct PodStatus {
    #[serde(rename = "version")]
    pub firmware: String,
    /// Only our own simulated pod sends this.
    #[serde(default, deserialize_with = "flag")]
    simulated: bool,
    #[serde(default, deserialize_with = "flag")]
    pub safe_mode: bool,
    #[serde(default)]
    pub caps: Vec<String>,
    #[serde(default)]
    nrst_pin: Flag,
    #[serde(default)]
    la_vccio_mv: u32,
    pub(super) adc_cal_a_uv: Option<f64>,
    pub(super) adc_cal_b_nv: Option<f64>,
    /// All that the pod said.
    #[serde(skip)]
    pub report: Value,
}

impl PodStatus {
    fn of(report: Value) -> Result<Self> {
        let mut status = Self::deserialize(&report).map_err(garbled)?;
        if status.caps.is_empty() && report["features_rev"].is_u64() {
            status.caps = level2::features(&report);
        }
        // No firmware lists its lease.
        let version: Vec<u32> = status.firmware.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
        if version[..] >= [3, 10, 13][..] && !status.caps.is_empty() {
            status.caps.push(Feature::Lease.wire_name().into());
        }
        Ok(Self { report, ..status })
    }

    /// Who holds the pod's lease, if anyone does.
    pub fn lease_holder(&self) -> Option<String> {
        let lease = &self.report["lease"];
        (lease["held"] == true).then(|| format!("{:.60}", lease["holder"].as_str().unwrap_or("a cloud job")))
    }

    pub fn has(&self, feature: Feature) -> bool {
        (feature == Feature::Reset && self.nrst_pin.0) || self.caps.iter().any(|name| name == feature.wire_name())
    }

    /// A pod ignores fields that it does not know, so a missing feature has to be caught before asking for it.
    pub fn require(&self, feature: Feature) -> Result<()> {
        if self.has(feature) {
            return Ok(());
        }
        let message = format!("this pod (firmware {:.20}) lacks the feature `{}`", self.firmware, feature.wire_name());
        Err(Error::new(ErrorCode::Unsupported, message).hint_by(Means::BenchStatus, "Check what it can do."))
    }

    pub fn io_voltage(&self) -> Option<IoVoltage> {
        IoVoltage::from_volts(f64::from(self.la_vccio_mv) / 1e3).ok()
    }
}

/// The logic level of all 14 pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IoVoltage {
    V1_8 = 1800,
    V3_3 = 3300,
}

impl IoVoltage {
    /// Refuses a voltage above the one that the operator gave for the board.
    pub fn check_allowed(self, settings: &Settings) -> Result<()> {
        let Some(limit) = settings.bench.io_volts.filter(|limit| self.volts() > limit + 0.05) else { return Ok(()) };
        let message = format!("the server was started for a {limit} V board, which {} V could damage", self.volts());
        Err(Error::new(ErrorCode::PermissionDenied, message))
    }

    pub fn from_volts(volts: f64) -> Result<Self> {
        [Self::V1_8, Self::V3_3]
            .into_iter()
            .find(|voltage| (voltage.volts() - volts).abs() < 0.05)
            .ok_or_else(|| Error::invalid_argument(format!("the I/O voltage is 1.8 or 3.3, not {volts}")))
    }

    pub fn volts(self) -> f64 {
        f64::from(self as u16) / 1e3
    }
}

impl Commands<'_> {
    /// Also learns the pod's protocol level, and refuses one that we do not know.
    pub fn status(&self) -> Result<PodStatus> {
        let report = self.pod.link.ask(self.job, &json!({"cmd": "status"}), false)?;
        self.pod.link.is_at_level_2.store(report["api"] == 2, Ordering::Relaxed);
        let status = match report.get("api").filter(|level| **level != 1 && **level != 2) {
            Some(level) => Err(refusal::other_level(format!("{:.20}", level.to_string()))),
            None => PodStatus::of(report),
        };
        let takes_definitions = status.as_ref().is_ok_and(|status| status.has(Feature::Definitions));
        self.pod.takes_definitions.store(takes_definitions, Ordering::Relaxed);
        self.pod.simulated.store(status.as_ref().is_ok_and(|status| status.simulated), Ordering::Relaxed);
        self.pod.level_checked.store(status.is_ok(), Ordering::Relaxed);
        status
    }

    pub fn require(&self, feature: Feature) -> Result<()> {
        self.status()?.require(feature)
    }

    /// Sets the I/O voltage for the life of this process. It may not be above the operator's. Returns the volts that
    /// the pod measures there, if it can.
    pub fn choose_io_voltage(&self, settings: &Settings, voltage: IoVoltage) -> Result<Option<f64>> {
        voltage.check_allowed(settings)?;
        let measured = self.set_io_voltage(voltage)?;
        self.pod.chosen.lock().io_voltage = Some(voltage);
        Ok(measured)
    }

    /// Sets the I/O voltage, without which the pod refuses to use its pins. It is never guessed for a real board.
    pub fn prepare_pins(&self, settings: &Settings) -> Result<()> {
        let status = self.status()?;
        let operators = settings.bench.io_volts.map(IoVoltage::from_volts).transpose()?;
        let chosen = self.pod.chosen.lock().io_voltage;
        match (chosen.or(operators).or(self.wiring(settings)?.io_voltage), status.io_voltage()) {
            (Some(_), _) if self.is_rehearsal => Ok(()),
            (None, None) if self.is_rehearsal && status.simulated => Ok(()),
            (Some(wanted), present) if present != Some(wanted) => self.set_io_voltage(wanted).map(drop),
            (None, None) if status.simulated => self.set_io_voltage(IoVoltage::V3_3).map(drop),
            (None, None) => Err(Error::invalid_argument("the board's I/O voltage is not known").hint_by(
                Means::SetIoVoltage,
                "Give it as BENCHPOD_LA_VOLTAGE or as la_mv in the wiring profile, or set it.",
            )),
            _ => Ok(()),
        }
    }

    fn set_io_voltage(&self, voltage: IoVoltage) -> Result<Option<f64>> {
        #[derive(Deserialize)]
        struct Reply {
            mv: u16,
            readback_mv: Option<f64>,
        }
        let reply: Reply = self.order(json!({"cmd": "la_voltage", "mv": voltage as u16}))?;
        if reply.mv != voltage as u16 {
            return Err(Error::new(ErrorCode::VerifyFailed, format!("the pod's pins stayed at {} mV", reply.mv)));
        }
        Ok(reply.readback_mv.filter(|millivolts| *millivolts > 0.0).map(|millivolts| millivolts / 1e3))
    }
}
