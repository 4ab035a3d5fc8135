//! Captures of the pins and the ADC, and what is read from them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, clipped, own, real, seconds, session, whole, within_range};
use crate::instruments::decode::{self, I2cMessage, Parity, SpiLines, UartFormat};
use crate::instruments::pod::{AdcSource, Capture, CaptureRequest, Channel, Sampling, Trigger, TriggerEdge};
use crate::instruments::{AnalogSummary, Bench, EdgeKind, Spread, Trace, logic_of, rounded};
use crate::mcp::Effect::{Changes, ReadOnly};
use crate::mcp::{Call, Tool};
use base::{Error, Means, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("capture_adc", Changes, "Record the ADC, and return statistics and an envelope.", capture_adc),
        Tool::new("capture_la", Changes, "Record all 14 pins, and return each one's levels and edges.", capture_la),
        Tool::new("capture_correlated", Changes, "Record the ADC and the pins from one instant.", capture_correlated),
        Tool::new(
            "decode_la",
            Changes,
            "Decode I2C, UART or SPI from the last logic capture, or a new one.",
            decode_la,
        ),
        Tool::new("la_timing", ReadOnly, "Edges, pulse widths and delays in the last logic capture.", la_timing),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
struct TriggerArgs {
    /// The pin that starts it; time 0 is the trigger
    trigger_la: Option<String>,
    #[serde(default)]
    trigger_edge: TriggerEdge,
    #[serde(default = "real::<10>")]
    trigger_timeout: f64,
}

/// A number of samples, at a rate or else at the pod's fastest.
type Part = (u32, Option<f64>);
const NO_PART: Part = (0, None);

/// Takes a capture, and keeps it as the last of each kind that it has.
fn take(
    call: &Call,
    logic: Part,
    (adc, source): (Part, Option<AdcSource>),
    trigger: &TriggerArgs,
    stop_dac_after: Option<f64>,
) -> Result<(Arc<Bench>, Arc<Capture>)> {
    let sampling = |(samples, rate_hz): Part, fastest| {
        (samples > 0).then(|| Sampling { samples, rate_hz: rate_hz.unwrap_or(fastest) })
    };
    let (bench, timeout) = (bench(call)?, seconds("trigger_timeout", trigger.trigger_timeout)?);
    let capture = {
        let pod = bench.observe(&call.job)?;
        let channel = trigger.trigger_la.as_deref().map(|name| pod.wiring()?.pin(name)).transpose()?;
        let request = CaptureRequest {
            logic: sampling(logic, Sampling::FASTEST_LOGIC_HZ),
            analog: sampling(adc, Sampling::FASTEST_ADC_HZ)
                .map(|sampling| (sampling, source.unwrap_or(pod.adc_source()))),
            trigger: channel.map(|channel| Trigger { channel, edge: trigger.trigger_edge, timeout }),
            stop_dac_after: own::duration("stop_dac_after", stop_dac_after)?,
        };
        request.duration()?;
        if request.drives() { bench.drive(&call.job)? } else { pod }.capture(request)?.1
    };
    let mut kept = session(call).lock();
    if capture.logic.is_some() {
        kept.last_logic = Some(capture.clone());
    }
    if capture.analog.is_some() {
        kept.last_adc = Some(capture.clone());
    }
    Ok((bench, capture))
}

fn trigger_of(capture: &Capture) -> Option<String> {
    capture.trigger.map(|trigger| format!("{} {}", trigger.channel, format!("{:?}", trigger.edge).to_lowercase()))
}

#[derive(Default, Serialize, JsonSchema)]
struct Adc {
    samples: usize,
    sample_rate_hz: f64,
    duration: f64,
    source: Option<AdcSource>,
    unit: &'static str,
    #[serde(flatten)]
    range: Spread,
    peak_to_peak: f64,
    rms: f64,
    rms_ac: f64,
    dominant_frequency_hz: Option<f64>,
    envelope_step: f64,
    envelope_min: Vec<f64>,
    envelope_max: Vec<f64>,
    trigger: Option<String>,
}

impl Adc {
    fn of(capture: &Capture, points: usize) -> Self {
        let Some(analog) = &capture.analog else { return Self { unit: "V", ..Self::default() } };
        let AnalogSummary { unit, sample_rate_hz, duration, range, rms, frequency_hz, envelope } =
            AnalogSummary::of(analog, points);
        let deviations = analog.values.iter().map(|&value| (f64::from(value) - range.mean).powi(2));
        Self {
            samples: analog.values.len(),
            sample_rate_hz,
            duration,
            source: Some(analog.source),
            unit,
            range,
            peak_to_peak: rounded(range.max - range.min),
            rms,
            rms_ac: rounded(Spread::of(deviations).unwrap_or_default().mean.sqrt()),
            dominant_frequency_hz: frequency_hz,
            envelope_step: rounded(duration / envelope.len().max(1) as f64),
            envelope_min: envelope.iter().map(|[low, _]| *low).collect(),
            envelope_max: envelope.iter().map(|[_, high]| *high).collect(),
            trigger: trigger_of(capture),
        }
    }
}

#[derive(Default, Serialize, JsonSchema)]
struct Logic {
    samples: u32,
    sample_rate_hz: f64,
    duration: f64,
    channels: Vec<Line>,
    trigger: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Line {
    la: Channel,
    initial: u8,
    r#final: u8,
    edges: usize,
    high_fraction: f64,
    first_edge: Option<f64>,
    est_frequency_hz: Option<f64>,
}

impl Logic {
    fn of(capture: &Capture) -> Self {
        let Some(logic) = &capture.logic else { return Self::default() };
        let duration = rounded(f64::from(logic.samples) / logic.rate_hz);
        let line = |la| {
            let trace = Trace::as_sampled(logic, la);
            let edges = trace.edges.len();
            Line {
                la,
                initial: trace.starts_high.into(),
                r#final: trace.is_high_at(trace.samples).into(),
                edges,
                high_fraction: trace.high_fraction(),
                first_edge: trace.edges.first().map(|&edge| trace.seconds(edge)),
                est_frequency_hz: (edges >= 2).then(|| rounded(edges as f64 / 2.0 / duration)),
            }
        };
        let channels = Channel::all().map(line).collect();
        Self { samples: logic.samples, sample_rate_hz: logic.rate_hz, duration, channels, trigger: trigger_of(capture) }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Envelope {
    /// Default: as it is routed now
    source: Option<AdcSource>,
    /// Of the envelope: 8 to 2000
    #[serde(default = "whole::<200>")]
    points: u32,
}

impl Envelope {
    fn points(&self) -> Result<usize> {
        within_range("points", self.points, 8..=2000)
    }
}

#[derive(Deserialize, JsonSchema)]
struct AdcArgs {
    #[serde(default = "whole::<4096>")]
    samples: u32,
    /// Default 400000
    sample_rate_hz: Option<f64>,
    #[serde(flatten)]
    envelope: Envelope,
    #[serde(flatten)]
    trigger: TriggerArgs,
}

fn capture_adc(call: &Call, args: AdcArgs) -> Result<Report<Adc>> {
    let (points, adc) = (args.envelope.points()?, ((args.samples, args.sample_rate_hz), args.envelope.source));
    take(call, NO_PART, adc, &args.trigger, None).map(|(bench, capture)| Report::new(&bench, Adc::of(&capture, points)))
}

#[derive(Deserialize, JsonSchema)]
struct LogicArgs {
    #[serde(default = "whole::<4096>")]
    samples: u32,
    /// Default 12000000
    sample_rate_hz: Option<f64>,
    stop_dac_after: Option<f64>,
    #[serde(flatten)]
    trigger: TriggerArgs,
}

fn capture_la(call: &Call, args: LogicArgs) -> Result<Report<Logic>> {
    let (bench, capture) =
        take(call, (args.samples, args.sample_rate_hz), (NO_PART, None), &args.trigger, args.stop_dac_after)?;
    Ok(Report::new(&bench, Logic::of(&capture)))
}

#[derive(Deserialize, JsonSchema)]
struct CorrelatedArgs {
    #[serde(default = "whole::<4096>")]
    adc_samples: u32,
    adc_sample_rate_hz: Option<f64>,
    #[serde(default = "whole::<4096>")]
    la_samples: u32,
    la_sample_rate_hz: Option<f64>,
    stop_dac_after: Option<f64>,
    #[serde(flatten)]
    envelope: Envelope,
    #[serde(flatten)]
    trigger: TriggerArgs,
}

#[derive(Serialize, JsonSchema)]
struct Correlated {
    adc: Adc,
    la: Logic,
}

fn capture_correlated(call: &Call, args: CorrelatedArgs) -> Result<Report<Correlated>> {
    let (points, adc) = (args.envelope.points()?, ((args.adc_samples, args.adc_sample_rate_hz), args.envelope.source));
    let (bench, capture) =
        take(call, (args.la_samples, args.la_sample_rate_hz), adc, &args.trigger, args.stop_dac_after)?;
    Ok(Report::new(&bench, Correlated { adc: Adc::of(&capture, points), la: Logic::of(&capture) }))
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    I2c,
    Uart,
    Spi,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Which {
    #[default]
    Last,
    New,
}

#[derive(Deserialize, JsonSchema)]
struct DecodeArgs {
    protocol: Protocol,
    sda: Option<Channel>,
    scl: Option<Channel>,
    rx: Option<Channel>,
    baud: Option<u32>,
    sclk: Option<Channel>,
    mosi: Option<Channel>,
    miso: Option<Channel>,
    cs: Option<Channel>,
    #[serde(default)]
    mode: u8,
    #[serde(default)]
    capture: Which,
    /// For a new capture
    #[serde(default = "whole::<16384>")]
    samples: u32,
    #[serde(default = "real::<1_000_000>")]
    sample_rate_hz: f64,
    #[serde(default = "whole::<200>")]
    max_items: u32,
}

#[derive(Serialize, JsonSchema)]
struct Decoded {
    protocol: Protocol,
    count: usize,
    items: Vec<String>,
    truncated: bool,
    text: Option<String>,
}

/// One line for each transaction, such as `S 0x76W+ 0xD0+ Sr 0x76R+ 0x58- P`.
pub fn i2c_lines(messages: &[I2cMessage]) -> Vec<String> {
    let line = |transaction: &[I2cMessage]| {
        let mut words = Vec::new();
        for message in transaction {
            words.push(if words.is_empty() { "S".into() } else { "Sr".into() });
            let address = format!("0x{:02X}{}", message.address, if message.read { 'R' } else { 'W' });
            let bytes = [address].into_iter().chain(message.data.iter().map(|byte| format!("0x{byte:02X}")));
            words.extend(
                bytes.zip(&message.acknowledgements).map(|(byte, &given)| byte + if given { "+" } else { "-" }),
            );
        }
        words.push(if transaction.last().is_some_and(|message| message.is_stopped) {
            "P".into()
        } else {
            "…".into()
        });
        words.join(" ")
    };
    messages.split_inclusive(|message| message.is_stopped).map(line).collect()
}

fn decode_la(call: &Call, args: DecodeArgs) -> Result<Report<Decoded>> {
    let most = within_range("max_items", args.max_items, 1..=5000)?;
    let last = session(call).lock().last_logic.clone().filter(|_| args.capture == Which::Last);
    let new = || take(call, (args.samples, Some(args.sample_rate_hz)), (NO_PART, None), &TriggerArgs::default(), None);
    let capture = || last.map_or_else(|| new().map(|(_, capture)| capture), Ok);
    let (mut items, text): (Vec<String>, _) = match args.protocol {
        Protocol::I2c => {
            let (sda, scl) = (own::needed("sda", args.sda)?, own::needed("scl", args.scl)?);
            (i2c_lines(&decode::i2c(&*capture()?, sda, scl)?), None)
        }
        Protocol::Uart => {
            let (rx, baud) = (own::needed("rx", args.rx)?, own::needed("baud", args.baud)?);
            let traffic = decode::uart(&*capture()?, rx, UartFormat { baud, data_bits: 8, parity: Parity::None })?;
            let item = |&(time, byte, is_good): &(f64, u8, bool)| {
                let shown =
                    if byte == b' ' || byte.is_ascii_graphic() { char::from(byte).to_string() } else { String::new() };
                format!("{time:.6}s 0x{byte:02X} '{shown}'{}", if is_good { "" } else { " error=framing" })
            };
            (traffic.frames.iter().map(item).collect(), Some(clipped(&String::from_utf8_lossy(&traffic.bytes)).0))
        }
        Protocol::Spi => {
            let lines =
                SpiLines { sclk: own::needed("sclk", args.sclk)?, mosi: args.mosi, miso: args.miso, cs: args.cs };
            let transfers = decode::spi(&*capture()?, lines, args.mode, false)?;
            let items = transfers.iter().flat_map(|transfer| {
                transfer.byte_times.iter().enumerate().map(|(index, time)| {
                    let [mosi, miso] =
                        [&transfer.mosi, &transfer.miso].map(|bytes| bytes.get(index).copied().unwrap_or(0));
                    format!("{time:.6}s mosi=0x{mosi:02X} miso=0x{miso:02X}")
                })
            });
            (items.collect(), None)
        }
    };
    let count = items.len();
    items.truncate(most);
    Ok(Report::new(&*bench(call)?, Decoded { protocol: args.protocol, count, items, truncated: count > most, text }))
}

#[derive(Deserialize, JsonSchema)]
struct TimingArgs {
    la: Channel,
    #[serde(default)]
    edge: EdgeKind,
    /// Measure the delay to this pin
    to_la: Option<Channel>,
    #[serde(default)]
    to_edge: EdgeKind,
    /// Ignore edges before this time
    #[serde(default)]
    after: f64,
    #[serde(default = "whole::<100>")]
    max_edges: u32,
}

#[derive(Serialize, JsonSchema)]
struct Timing {
    la: Channel,
    edge: EdgeKind,
    edge_times: Vec<f64>,
    truncated: bool,
    frequency_hz: Option<f64>,
    duty_cycle: f64,
    high_pulses: Pulses,
    low_pulses: Pulses,
    to_la: Option<Channel>,
    delay: Option<f64>,
    resolution: f64,
}

#[derive(Serialize, JsonSchema)]
struct Pulses {
    count: usize,
    min: Option<f64>,
    max: Option<f64>,
    mean: Option<f64>,
}

fn la_timing(call: &Call, args: TimingArgs) -> Result<Report<Timing>> {
    let most = within_range("max_edges", args.max_edges, 1..=5000)?;
    let capture = session(call).lock().last_logic.clone();
    let capture = capture
        .ok_or_else(|| Error::invalid_argument("there is no logic capture").hint_by(Means::Capture, "Take one."))?;
    let logic = logic_of(&capture)?;
    let trace = Trace::as_sampled(logic, args.la);
    let edges: Vec<u32> =
        trace.edges_of(args.edge).filter(|&edge| f64::from(edge) / logic.rate_hz >= args.after).collect();
    let delay = args.to_la.zip(edges.first()).and_then(|(to, &start)| {
        let response = Trace::as_sampled(logic, to).edges_of(args.to_edge).find(|&edge| edge >= start);
        response.map(|edge| trace.seconds(edge - start))
    });
    let pulses = |level: bool| {
        let widths =
            trace.pulses().filter(|&(_, high)| high == level).map(|(length, _)| f64::from(length) / logic.rate_hz);
        let spread = Spread::of(widths.clone());
        Pulses {
            count: widths.count(),
            min: spread.map(|it| it.min),
            max: spread.map(|it| it.max),
            mean: spread.map(|it| it.mean),
        }
    };
    let frequency_hz = match &trace.edges_to(true).collect::<Vec<_>>()[..] {
        rises @ [first, .., last] => Some(rounded((rises.len() - 1) as f64 * logic.rate_hz / f64::from(last - first))),
        _ => None,
    };
    let timing = Timing {
        la: args.la,
        edge: args.edge,
        edge_times: edges.iter().take(most).map(|&edge| trace.seconds(edge)).collect(),
        truncated: edges.len() > most,
        frequency_hz,
        duty_cycle: trace.high_fraction(),
        high_pulses: pulses(true),
        low_pulses: pulses(false),
        to_la: args.to_la,
        delay,
        resolution: trace.seconds(1),
    };
    Ok(Report::new(&*bench(call)?, timing))
}
