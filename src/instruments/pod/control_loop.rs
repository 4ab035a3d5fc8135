//! The gateware's control loop, which drives the DAC from a curve of the ADC.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::analog::{AdcFit, little_endian};
use super::connection::{Flag, to_base64};
use super::{AdcSource, Commands, DacPath, Feature};
use base::{Error, ErrorCode, Result};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LoopSource {
    Adc,
    Fixed,
    Sweep,
}

/// Spreads the curve over a range of some quantity that the ADC senses.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct InputMap {
    #[serde(rename(serialize = "in_mv_per_unit"))]
    pub mv_per_unit: f64,
    #[serde(rename(serialize = "in_min"))]
    pub range_min: f64,
    #[serde(rename(serialize = "in_max"))]
    pub range_max: f64,
    #[serde(default, rename(serialize = "in_mv_at_zero"))]
    pub mv_at_zero: f64,
    #[serde(rename(serialize = "in_trip"))]
    pub trip: Option<f64>,
}

/// A [`LoopInput`] as the pod counts. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LoopFeed {
    pub source: Option<LoopSource>,
    pub input: Option<u16>,
    pub step: Option<u16>,
    #[serde(flatten)]
    pub map: Option<InputMap>,
}

/// A loop as the pod counts.
#[derive(Clone, Debug, Serialize)]
pub struct LoopCodes {
    /// With none, the last one stays.
    #[serde(skip)]
    pub curve: Option<Vec<u16>>,
    /// The part of the remaining error that each tick removes, in 32768ths.
    pub k: u16,
    pub vmin: u16,
    pub vmax: u16,
    /// Divides 48 MHz.
    pub tick_div: u16,
    #[serde(flatten)]
    pub feed: LoopFeed,
}

/// What the pod says of its loop. Each command tells only some of it.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LoopState {
    armed: Flag,
    #[serde(rename = "curve_pts")]
    pub curve_points: u32,
    pub source: Option<LoopSource>,
    #[serde(alias = "in")]
    pub input: Option<u16>,
    pub step: u16,
    #[serde(rename = "i")]
    pub adc_count: u16,
    #[serde(rename = "v")]
    pub code: u16,
    #[serde(deserialize_with = "super::connection::flag")]
    pub tripped: bool,
}

impl LoopInput {
    pub fn feed(&self) -> Result<LoopFeed> {
        let code = |part: f64, least: f64| match (part * 65535.0).round() {
            code if (least..=65535.0).contains(&code) => Ok(Some(code as u16)),
            _ => Err(Error::invalid_argument(format!("{part} is not a part of the curve, between 0 and 1"))),
        };
        let from = |source| LoopFeed { source: Some(source), ..LoopFeed::default() };
        Ok(match *self {
            Self::Adc { ref volts, trip } => {
                let (range_min, range_max) = (*volts.start(), *volts.end());
                let map = Some(InputMap { mv_per_unit: 1000.0, range_min, range_max, mv_at_zero: 0.0, trip });
                LoopFeed { map, ..from(LoopSource::Adc) }
            }
            Self::Fixed(place) => LoopFeed { input: code(place, 0.0)?, ..from(LoopSource::Fixed) },
            Self::Sweep(step) => LoopFeed { step: code(step, 1.0)?, ..from(LoopSource::Sweep) },
        })
    }
}

impl LoopCodes {
    /// Fails if a setting is beyond the pod.
    pub fn check(&self) -> Result<()> {
        if !(1..=32767).contains(&self.k) || self.tick_div < 8 || self.vmin > self.vmax {
            return Err(Self::out_of_range());
        }
        if self.feed.map.is_some_and(|map| map.range_min >= map.range_max || map.mv_per_unit <= 0.0) {
            return Err(Error::invalid_argument("the loop's input range is empty"));
        }
        if self.feed.source == Some(LoopSource::Sweep) && self.feed.step == Some(0) {
            return Err(Error::invalid_argument("a sweep needs a step above 0"));
        }
        Ok(())
    }

    pub fn out_of_range() -> Error {
        Error::invalid_argument(
            "a loop needs a gain above 0 and up to 1, a rate of 733 Hz to 6 MHz, and min not above max",
        )
    }
}

impl Commands<'_> {
    /// With a `path`, the ADC's connector and that output are routed first.
    pub fn start_loop(&self, path: Option<DacPath>, codes: &LoopCodes) -> Result<LoopState> {
        let mut command = self.loop_command("dac_control_loop", json!(codes), &codes.feed)?;
        command["curve"] = json!(codes.curve.as_deref().map(little_endian).as_deref().map(to_base64));
        if let Some(path) = path {
            self.route_adc(&self.status()?, AdcSource::Ext)?;
            self.set_dac(path, path.value(codes.vmin))?;
        }
        let state: LoopState = self.order(command)?;
        if !state.armed.0 {
            return Err(Error::new(ErrorCode::VerifyFailed, "the pod did not start the control loop"));
        }
        Ok(state)
    }

    pub fn feed_loop(&self, feed: &LoopFeed) -> Result<LoopState> {
        self.order(self.loop_command("dac_loop_input", json!(feed), feed)?)
    }

    /// Also gives the ADC's count in volts.
    pub fn probe_loop(&self) -> Result<(LoopState, f64)> {
        let fit = AdcFit::of(&self.status()?);
        self.ask::<LoopState>(json!({"cmd": "dac_loop_probe"})).map(|state| (state, fit.value(state.adc_count)))
    }

    fn loop_command(&self, verb: &str, mut fields: Value, feed: &LoopFeed) -> Result<Value> {
        if feed.map.is_some() {
            self.require(Feature::LoopInputMap)?;
        } else if feed.source.is_some() {
            self.require(Feature::LoopSources)?;
        }
        fields["cmd"] = json!(verb);
        Ok(fields)
    }
}
