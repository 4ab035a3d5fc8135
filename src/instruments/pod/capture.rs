//! Logic and ADC captures.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::analog::AdcFit;
use super::connection::{Connection, from_base64, garbled};
use super::link::Traffic;
use super::{AdcSource, Channel, Commands, Feature};
use crate::limits;
use base::{Error, ErrorCode, Job, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TriggerEdge {
    #[default]
    Rising,
    Falling,
    High,
    Low,
}

/// What starts a capture. Nothing from before it is kept.
#[derive(Clone, Copy, Debug)]
pub struct Trigger {
    pub channel: Channel,
    pub edge: TriggerEdge,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub samples: u32,
    pub rate_hz: f64,
}

#[derive(Clone, Debug, Default)]
pub struct CaptureRequest {
    pub logic: Option<Sampling>,
    pub analog: Option<(Sampling, AdcSource)>,
    pub trigger: Option<Trigger>,
    pub stop_dac_after: Option<Duration>,
}

/// Its logic and ADC samples start at the same instant.
#[derive(Clone, Debug)]
pub struct Capture {
    pub logic: Option<Logic>,
    pub analog: Option<Analog>,
    /// The trigger, which fired at time zero.
    pub trigger: Option<Trigger>,
}

/// All 14 pins over time.
#[derive(Clone, Debug)]
pub struct Logic {
    pub rate_hz: f64,
    pub samples: u32,
    /// The index and word of sample 0, and of each later one that differs from the one before.
    pub changes: Vec<(u32, u16)>,
}

#[derive(Clone, Debug)]
pub struct Analog {
    pub rate_hz: f64,
    pub source: AdcSource,
    /// Volts, or amperes from the current input.
    pub values: Vec<f32>,
}

/// A capture that the pod has accepted. Collect it promptly: a pod hangs up on a reader that stalls.
pub struct ArmedCapture {
    connection: Connection,
    request: CaptureRequest,
    fit: AdcFit,
}

#[derive(Deserialize)]
struct Chunk {
    #[serde(alias = "adc_sample_rate_hz")]
    adc_rate_hz: Option<f64>,
    #[serde(alias = "la_sample_rate_hz")]
    la_rate_hz: Option<f64>,
    b64: Option<String>,
    data: Option<Vec<u16>>,
    #[serde(default)]
    la_edges: Vec<(u32, u16)>,
    #[serde(default)]
    la_upto: u32,
}

impl Sampling {
    pub const FASTEST_LOGIC_HZ: f64 = 12e6;
    pub const FASTEST_ADC_HZ: f64 = 400e3;

    fn check(self, what: &str, most_samples: u32, top_rate_hz: f64) -> Result<Duration> {
        if self.samples > most_samples {
            let message = format!("{} {what} samples are over the limit of {most_samples}", self.samples);
            return Err(
                Error::new(ErrorCode::LimitExceeded, message).hint("Capture for less time, or at a lower rate.")
            );
        }
        // The pod divides 24 MHz by a 16-bit number.
        if self.samples == 0 || !(400.0..=top_rate_hz).contains(&self.rate_hz) {
            let message = format!("the {what} capture needs at least one sample, at 400 to {top_rate_hz} Hz");
            return Err(Error::invalid_argument(message));
        }
        Ok(Duration::from_secs_f64(f64::from(self.samples) / self.rate_hz))
    }
}

impl CaptureRequest {
    /// Whether it changes an output too.
    pub fn drives(&self) -> bool {
        self.stop_dac_after.is_some() || self.analog.is_some_and(|(_, source)| source.drives_an_output())
    }

    /// The capture's length after its trigger. Fails if the request is beyond the pod.
    pub fn duration(&self) -> Result<Duration> {
        let logic = self
            .logic
            .map(|logic| logic.check("logic", limits::MAX_LOGIC_SAMPLES, Sampling::FASTEST_LOGIC_HZ))
            .transpose()?;
        let analog = self
            .analog
            .map(|(adc, _)| adc.check("ADC", limits::MAX_ADC_SAMPLES, Sampling::FASTEST_ADC_HZ))
            .transpose()?;
        if self.trigger.is_some_and(|trigger| !(0.001..=600.0).contains(&trigger.timeout.as_secs_f64())) {
            return Err(Error::invalid_argument("a trigger's timeout is 0.001 to 600 s"));
        }
        logic.max(analog).ok_or_else(|| Error::invalid_argument("a capture needs logic or ADC samples"))
    }
}

impl Commands<'_> {
    /// Returns once the pod is armed, so that the capture sees whatever the caller does next.
    pub fn arm_capture(&self, request: CaptureRequest) -> Result<ArmedCapture> {
        request.duration()?;
        let status = self.status()?;
        if request.trigger.is_some() {
            status.require(Feature::Trigger)?;
        }
        let fit = match request.analog {
            Some((_, source)) => self.route_adc(&status, source)?,
            None => AdcFit::default(),
        };
        let (adc, logic) = (request.analog.map(|(sampling, _)| sampling), request.logic);
        let megahertz = |sampling: Option<Sampling>| sampling.map(|sampling| sampling.rate_hz / 1e6);
        let samples = |sampling: Option<Sampling>| sampling.map_or(0, |sampling| sampling.samples);
        let mut command = match adc {
            None => json!({"cmd": "la_capture", "samples": samples(logic), "sample_rate_mhz": megahertz(logic)}),
            Some(_) => json!({
                "cmd": "capture_dual", "adc_samples": samples(adc), "la_samples": samples(logic),
                "adc_rate_mhz": megahertz(adc), "la_rate_mhz": megahertz(logic),
                "enc": status.has(Feature::CompactSamples).then_some("b64"),
            }),
        };
        command["stop_dac_after_us"] = json!(request.stop_dac_after.map(|time| time.as_micros().max(1) as u64));
        if let Some(trigger) = request.trigger {
            command["trigger"] = json!({"la": trigger.channel, "edge": trigger.edge});
            command["trigger_timeout_ms"] = json!(trigger.timeout.as_millis() as u64);
        }
        // The pod does not acknowledge a capture, so a ping goes just before it, and its reply stands in.
        let mut connection = self.connect(Traffic::Capture)?;
        connection.send(&[connection.encode(&json!({"cmd": "ping"}))?, connection.encode(&command)?].concat())?;
        connection.data::<IgnoredAny>(self.job)?;
        Ok(ArmedCapture { connection, request, fit })
    }
}

impl ArmedCapture {
    pub fn collect(mut self, job: &Job) -> Result<Capture> {
        let CaptureRequest { logic, analog, trigger, .. } = self.request;
        // A deep capture may run slower than was asked.
        let wait = self.request.duration()? * 4 + trigger.map_or(Duration::ZERO, |trigger| trigger.timeout);
        let logic_samples = logic.map_or(0, |logic| logic.samples);
        let adc_samples = analog.map_or(0, |(adc, _)| adc.samples as usize);
        let (mut values, mut changes) = (Vec::new(), Vec::<(u32, u16)>::new());
        let (mut adc_rate, mut logic_rate, mut covered) = (None, None, 0);
        let fit = self.fit;
        let collected = self.connection.chunks(job, wait, |chunk: Chunk| {
            adc_rate = adc_rate.or(chunk.adc_rate_hz.filter(|rate| *rate >= 1.0));
            logic_rate = logic_rate.or(chunk.la_rate_hz.filter(|rate| *rate >= 1.0));
            covered = covered.max(chunk.la_upto);
            let packed = from_base64(&chunk.b64.unwrap_or_default())?;
            let unpacked = packed.chunks_exact(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]]));
            values.extend(unpacked.chain(chunk.data.unwrap_or_default()).map(|count| fit.value(count) as f32));
            for (index, word) in chunk.la_edges {
                match changes.last() {
                    Some(&(_, last_word)) if word == last_word => {}
                    last if index < logic_samples && last.map_or(index == 0, |last| index > last.0) => {
                        changes.push((index, word));
                    }
                    _ => return Err(garbled("logic samples are out of order")),
                }
            }
            if values.len() > adc_samples {
                Err(garbled("there are more ADC samples than were asked for"))
            } else {
                Ok(())
            }
        });
        if collected.is_err() {
            self.connection.close();
        }
        collected?;
        if values.len() < adc_samples || covered < logic_samples || (logic.is_some() && changes.is_empty()) {
            return Err(garbled("the capture is incomplete"));
        }
        // The pod must report the rate that it achieved: the one requested would give wrong times.
        let achieved = |rate: Option<f64>| rate.ok_or_else(|| garbled("the capture does not state its sample rate"));
        Ok(Capture {
            logic: match logic {
                Some(_) => Some(Logic { rate_hz: achieved(logic_rate)?, samples: logic_samples, changes }),
                None => None,
            },
            analog: match analog {
                Some((_, source)) => Some(Analog { rate_hz: achieved(adc_rate)?, source, values }),
                None => None,
            },
            trigger,
        })
    }
}
