//! `bench_capture`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, duration, duration_or};
use crate::instruments::pod::{AdcSource, CaptureRequest, Sampling, Trigger, TriggerEdge, Wiring};
use crate::instruments::{AnalogSummary, CaptureId, LogicSummary, plot};
use crate::limits;
use crate::mcp::Call;
use base::Result;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    #[default]
    Run,
    Arm,
    Collect,
}

#[derive(Deserialize, JsonSchema)]
pub struct CaptureArgs {
    action: Option<Action>,
    /// Default 0.02
    duration: Option<f64>,
    /// Logic; default 1e6
    sample_rate_hz: Option<f64>,
    /// Logic samples in place of duration; 0 for none
    samples: Option<u32>,
    /// Also record the ADC; ext is its connector
    adc_source: Option<AdcSource>,
    /// Default 1e5
    adc_sample_rate_hz: Option<f64>,
    adc_samples: Option<u32>,
    /// The pin that starts it; nothing earlier is kept
    trigger_pin: Option<String>,
    trigger_edge: Option<TriggerEdge>,
    /// Default 10; for arm 120. collect waits this long, default 30, then says armed
    trigger_timeout: Option<f64>,
    stop_dac_after: Option<f64>,
    /// ADC envelope points; default 20
    points: Option<usize>,
    #[serde(default)]
    plot: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Captured {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    armed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    capture_id: Option<CaptureId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    logic: Option<LogicSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    adc: Option<AnalogSummary>,
}

impl CaptureArgs {
    fn request(&self, wiring: &Wiring, default_timeout: f64) -> Result<CaptureRequest> {
        let seconds = duration_or("duration", self.duration, 0.02)?.as_secs_f64();
        let sampling = |samples: Option<u32>, rate_hz: f64| {
            let sampling = Sampling { samples: samples.unwrap_or((seconds * rate_hz).round() as u32), rate_hz };
            (samples != Some(0)).then_some(sampling)
        };
        let wants_adc = self.adc_source.is_some() || self.adc_samples.is_some() || self.adc_sample_rate_hz.is_some();
        let analog = sampling(self.adc_samples, self.adc_sample_rate_hz.unwrap_or(1e5)).filter(|_| wants_adc);
        let timeout = duration_or("trigger_timeout", self.trigger_timeout, default_timeout)?;
        let trigger = self.trigger_pin.as_deref().map(|pin| wiring.pin(pin)).transpose()?;
        Ok(CaptureRequest {
            logic: sampling(self.samples, self.sample_rate_hz.unwrap_or(1e6)),
            analog: analog.map(|sampling| (sampling, self.adc_source.unwrap_or_default())),
            trigger: trigger.map(|channel| Trigger { channel, edge: self.trigger_edge.unwrap_or_default(), timeout }),
            stop_dac_after: duration("stop_dac_after", self.stop_dac_after)?,
        })
    }
}

pub(super) fn capture(call: &Call, args: CaptureArgs) -> Result<Report<Captured>> {
    let bench = bench(call)?;
    let wiring = bench.observe(&call.job)?.wiring()?;
    let request = args.request(&wiring, 10.0)?;
    let drives = request.drives();
    // The request is checked first, since the first call that drives the bench stops its outputs.
    if drives {
        request.duration()?;
    }
    let instruments = if drives { bench.drive(&call.job)? } else { bench.observe(&call.job)? };
    let still_armed = || Report::new(&bench, Captured { armed: true, ..Captured::default() });
    let (id, capture) = match args.action.unwrap_or_default() {
        Action::Run => instruments.capture(request)?,
        Action::Collect => {
            match instruments.collect_capture(duration_or("trigger_timeout", args.trigger_timeout, 30.0)?)? {
                Some(collected) => collected,
                None => return Ok(still_armed()),
            }
        }
        Action::Arm => {
            instruments.arm_capture(args.request(&wiring, 120.0)?)?;
            return Ok(still_armed());
        }
    };
    if args.plot {
        call.attach_png(plot(&capture, &wiring)?);
    }
    let points = args.points.unwrap_or(20).min(limits::MAX_LISTED_POINTS);
    let logic = capture.logic.as_ref().map(|_| LogicSummary::of(&capture, &wiring)).transpose()?;
    let adc = capture.analog.as_ref().map(|analog| AnalogSummary::of(analog, points));
    Ok(Report::new(&bench, Captured { armed: false, capture_id: Some(id), logic, adc }))
}
