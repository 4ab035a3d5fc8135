//! Summaries of a capture: frequencies, pulse widths, levels and delays.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::trace::{Trace, logic_of, rounded};
use crate::instruments::pod::{Analog, Capture, Channel, Wiring};
use base::Result;

/// Periods that differ by this fraction, or by two samples, still count as one frequency.
const STEADY: f64 = 0.05;
/// A smaller swing is noise: one step of the ADC is about 1 mV.
const SMALLEST_SWING_VOLTS: f64 = 0.02;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LogicSummary {
    pub sample_rate_hz: f64,
    pub duration: f64,
    /// The pins that changed.
    pub active: Vec<Activity>,
    /// The pins that stayed high. The rest stayed low.
    pub high: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Activity {
    pub pin: String,
    pub edges: usize,
    pub first_edge: f64,
    pub ends_high: bool,
    #[serde(flatten)]
    pub cycle: Option<Cycle>,
    /// Pulses of one sample: faster ones may have been missed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undersampled: bool,
}

/// Present only if the period is steady.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Cycle {
    pub frequency_hz: f64,
    pub duty: f64,
}

impl Cycle {
    fn of(trace: &Trace) -> Option<Self> {
        let rises: Vec<u32> = trace.edges_to(true).collect();
        let frequency_hz = steady_frequency(&rises, trace.rate_hz)?;
        let high: u32 = trace.pulses().filter(|&(_, high)| high).take(rises.len() - 1).map(|(length, _)| length).sum();
        Some(Self { frequency_hz, duty: rounded(f64::from(high) / f64::from(rises.last()? - rises.first()?)) })
    }
}

/// Takes the sample at which each period starts. It needs at least two whole periods.
fn steady_frequency(starts: &[u32], rate_hz: f64) -> Option<f64> {
    let periods = Some(starts.len().saturating_sub(1)).filter(|periods| *periods >= 2)?;
    let mean = f64::from(starts.last()? - starts.first()?) / periods as f64;
    let is_steady =
        starts.windows(2).all(|pair| (f64::from(pair[1] - pair[0]) - mean).abs() <= (mean * STEADY).max(2.0));
    is_steady.then(|| rounded(rate_hz / mean))
}

impl LogicSummary {
    pub fn of(capture: &Capture, wiring: &Wiring) -> Result<Self> {
        let logic = logic_of(capture)?;
        let duration = rounded(f64::from(logic.samples) / logic.rate_hz);
        let mut summary = Self { sample_rate_hz: logic.rate_hz, duration, active: Vec::new(), high: Vec::new() };
        for channel in Channel::all() {
            let trace = Trace::of(capture, channel)?;
            match trace.edges.first() {
                None => summary.high.extend(trace.starts_high.then(|| wiring.label(channel))),
                Some(&first) => summary.active.push(Activity {
                    pin: wiring.label(channel),
                    edges: trace.edges.len(),
                    first_edge: trace.seconds(first),
                    ends_high: trace.is_high_at(trace.samples),
                    cycle: Cycle::of(&trace),
                    undersampled: trace.shortest_pulse() == Some(1),
                }),
            }
        }
        Ok(summary)
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct AnalogSummary {
    pub unit: &'static str,
    pub sample_rate_hz: f64,
    pub duration: f64,
    #[serde(flatten)]
    pub range: Spread,
    pub rms: f64,
    /// Present only if the period is steady.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frequency_hz: Option<f64>,
    /// The lowest and highest value in each of equal stretches of time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub envelope: Vec<[f64; 2]>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Spread {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let (count, min, sum, max) = values
            .fold((0.0, f64::INFINITY, 0.0, f64::NEG_INFINITY), |(count, min, sum, max), value| {
                (count + 1.0, value.min(min), sum + value, value.max(max))
            });
        (count > 0.0).then(|| Self { min: rounded(min), mean: rounded(sum / count), max: rounded(max) })
    }
}

impl AnalogSummary {
    pub fn of(analog: &Analog, points: usize) -> Self {
        let Analog { rate_hz, source, values } = analog;
        let spread = |values: &[f32]| Spread::of(values.iter().map(|&value| value.into())).unwrap_or_default();
        let (range, points) = (spread(values), points.min(values.len()));
        let squares = Spread::of(values.iter().map(|&value| f64::from(value).powi(2))).unwrap_or_default();
        let stretch =
            |point: usize| spread(&values[point * values.len() / points..(point + 1) * values.len() / points]);
        let is_signal = (range.max - range.min) * source.volts_per_unit() >= SMALLEST_SWING_VOLTS;
        Self {
            unit: source.unit(),
            sample_rate_hz: *rate_hz,
            duration: rounded(values.len() as f64 / rate_hz),
            range,
            rms: rounded(squares.mean.sqrt()),
            frequency_hz: steady_frequency(&rises(values, range), *rate_hz).filter(|_| is_signal),
            envelope: (0..points).map(stretch).map(|stretch| [stretch.min, stretch.max]).collect(),
        }
    }
}

/// The samples at which the signal passes from its lowest third to its highest.
fn rises(values: &[f32], range: Spread) -> Vec<u32> {
    let third = (range.max - range.min) / 3.0;
    let mut was_low = false;
    let rises = (0..).zip(values).filter(|&(_, &value)| {
        was_low |= f64::from(value) < range.min + third;
        f64::from(value) > range.max - third && std::mem::take(&mut was_low)
    });
    rises.map(|(sample, _)| sample).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EdgeKind {
    #[default]
    Rising,
    Falling,
    Both,
}

#[derive(Clone, Copy, Debug)]
pub struct TimingRequest {
    pub from: (Channel, EdgeKind),
    pub to: Option<(Channel, EdgeKind)>,
    /// Edges before this time are left out.
    pub after: f64,
    pub most_listed: usize,
}

/// In seconds.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Timing {
    /// The length of one sample.
    pub resolution: f64,
    pub edge_count: usize,
    pub edge_times: Vec<f64>,
    #[serde(flatten)]
    pub cycle: Option<Cycle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub high_time: Option<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low_time: Option<Spread>,
    /// The time from each edge to the other pin's next edge, unless this pin has another edge first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Spread>,
}

impl Timing {
    pub fn of(capture: &Capture, request: &TimingRequest) -> Result<Self> {
        let trace_of = |(channel, kind): (Channel, EdgeKind)| -> Result<(Trace, Vec<u32>)> {
            let mut trace = Trace::of(capture, channel)?;
            let early = trace.edges.partition_point(|&edge| f64::from(edge) / trace.rate_hz < request.after);
            trace.edges.drain(..early);
            trace.starts_high ^= early % 2 == 1;
            let edges = trace.edges_of(kind).collect();
            Ok((trace, edges))
        };
        let (trace, edges) = trace_of(request.from)?;
        let responses = request.to.map(trace_of).transpose()?.map(|(_, edges)| edges).unwrap_or_default();
        let delays = edges.iter().enumerate().filter_map(|(index, &edge)| {
            let response = *responses.get(responses.partition_point(|&response| response < edge))?;
            edges.get(index + 1).is_none_or(|&next| response < next).then(|| f64::from(response - edge) / trace.rate_hz)
        });
        let widths = |level: bool| {
            Spread::of(
                trace.pulses().filter(|&(_, high)| high == level).map(|(length, _)| f64::from(length) / trace.rate_hz),
            )
        };
        Ok(Self {
            resolution: trace.seconds(1),
            edge_count: edges.len(),
            edge_times: edges.iter().take(request.most_listed).map(|&edge| trace.seconds(edge)).collect(),
            cycle: Cycle::of(&trace),
            high_time: widths(true),
            low_time: widths(false),
            delay: Spread::of(delays),
        })
    }
}
