//! `bench_analog` and `bench_control_loop`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, duration, needed, refuse_misplaced};
use crate::instruments::pod::{AdcSource, DacPath, Gateware, LoopInput, Shape, Waveform};
use crate::instruments::{Bench, CaptureId, DacOutput, Fault, LoopReading, LoopRequest, Replay};
use crate::mcp::Call;
use base::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Read,
    Level,
    Waveform,
    Replay,
    Off,
    Image,
}

#[derive(Deserialize, JsonSchema)]
pub struct AnalogArgs {
    action: Action,
    /// read: default ext, the connector
    source: Option<AdcSource>,
    /// Default 3v3. 12v is bipolar; current_out is 4-20 mA, in A
    dac_path: Option<DacPath>,
    level: Option<f64>,
    waveform: Option<Shape>,
    freq_hz: Option<f64>,
    /// Middle to peak
    amplitude: Option<f64>,
    /// Default mid-range
    offset: Option<f64>,
    /// waveform only; it then rests at offset
    duration: Option<f64>,
    /// replay: default the ADC part of a capture
    values: Option<Vec<f64>>,
    capture_id: Option<CaptureId>,
    sample_rate_hz: Option<f64>,
    /// replay: stretch to the output's range
    #[serde(default)]
    fit: bool,
    /// replay: overwrite width samples from start
    fault: Option<Fault>,
    /// Start with the next capture
    #[serde(default)]
    on_capture: bool,
    /// Load the gateware needed; default true
    switch_image: Option<bool>,
    image: Option<Gateware>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Analog {
    #[serde(skip_serializing_if = "Option::is_none")]
    volts: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amperes: Option<f64>,
    #[serde(flatten)]
    output: DacOutput,
}

impl AnalogArgs {
    fn waveform(&self, path: DacPath) -> Result<Waveform> {
        Ok(Waveform {
            shape: self.waveform.unwrap_or(Shape::Sine),
            frequency_hz: needed("freq_hz", self.freq_hz)?,
            amplitude: needed("amplitude", self.amplitude)?,
            offset: self.offset.unwrap_or(path.range().start().midpoint(*path.range().end())),
            duration: duration("duration", self.duration)?,
        })
    }

    fn replay(self, bench: &Bench, path: DacPath) -> Result<Replay> {
        let (values, recorded_hz) = match self.values {
            Some(values) => (values, None),
            None => {
                let (_, capture) = bench.capture(self.capture_id)?;
                let analog = capture.analog.as_ref().filter(|analog| self.fit || analog.source.unit() == path.unit());
                let unfit = || Error::invalid_argument(format!("that capture has no ADC samples in {}", path.unit()));
                let analog = analog.ok_or_else(unfit)?;
                // Noise around the end of the range is no reason to refuse a recording.
                let settled = |&value: &f32| if self.fit { value.into() } else { path.nearly_within(value.into()) };
                (analog.values.iter().map(settled).collect(), Some(analog.rate_hz))
            }
        };
        Ok(Replay {
            values,
            rate_hz: needed("sample_rate_hz", self.sample_rate_hz.or(recorded_hz))?,
            fit: self.fit,
            fault: self.fault,
            on_capture: self.on_capture,
            switch_image: self.switch_image.unwrap_or(true),
        })
    }
}

pub(super) fn analog(call: &Call, args: AnalogArgs) -> Result<Report<Analog>> {
    let (bench, source, path) = (bench(call)?, args.source.unwrap_or_default(), args.dac_path.unwrap_or_default());
    if args.duration.is_some() && args.action != Action::Waveform {
        return Err(
            Error::invalid_argument("only a waveform has a `duration`").hint("End other outputs with action off.")
        );
    }
    let plays = matches!(args.action, Action::Waveform | Action::Replay);
    refuse_misplaced(&[
        ("on_capture", args.on_capture, plays),
        ("level", args.level.is_some(), args.action == Action::Level),
        ("sample_rate_hz", args.sample_rate_hz.is_some(), args.action == Action::Replay),
        ("fault", args.fault.is_some(), args.action == Action::Replay),
    ])?;
    let job = &call.job;
    let mut result = Analog::default();
    match args.action {
        Action::Read => {
            let instruments = if source.drives_an_output() { bench.drive(job)? } else { bench.observe(job)? };
            let reading = instruments.commands.read_adc(source)?;
            (result.volts, result.amperes) = (Some(reading.volts), reading.amperes);
        }
        Action::Level => {
            let level = needed("level", args.level)?;
            result.output = bench.try_driving(job, |pod| pod.set_level(path, level))?;
        }
        Action::Waveform => {
            let waveform = args.waveform(path)?;
            result.output = bench.try_driving(job, |pod| pod.generate(path, &waveform, args.on_capture))?;
        }
        Action::Replay => {
            let replay = args.replay(&bench, path)?;
            result.output = bench.try_driving(job, |pod| pod.replay(path, &replay))?;
        }
        Action::Off => result.output = bench.drive(job)?.dac_off()?,
        Action::Image => {
            let image = needed("image", args.image)?;
            result.output.switched_image = bench.drive(job)?.ensure_gateware(image, true)?;
        }
    }
    Ok(Report::new(&bench, result))
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum LoopAction {
    Start,
    Input,
    Read,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
pub struct LoopArgs {
    action: LoopAction,
    /// Output levels, evenly spread from input_min to input_max
    curve: Option<Vec<f64>>,
    /// ADC volts; default 0
    input_min: Option<f64>,
    /// Default 3.3
    input_max: Option<f64>,
    /// ADC volts past which the output drops to min and stays
    trip: Option<f64>,
    /// In place of the ADC: a place on the curve, 0 to 1
    fixed_input: Option<f64>,
    /// In place of the ADC: the part of the curve to advance each tick
    sweep_step: Option<f64>,
    dac_path: Option<DacPath>,
    /// Output limits
    min: Option<f64>,
    max: Option<f64>,
    /// Part of the error removed each tick; default 0.25
    gain: Option<f64>,
    /// Default 750000
    tick_hz: Option<f64>,
    switch_image: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Looping {
    running: bool,
    #[serde(flatten)]
    reading: Option<LoopReading>,
    #[serde(flatten)]
    output: DacOutput,
}

pub(super) fn control_loop(call: &Call, args: LoopArgs) -> Result<Report<Looping>> {
    let open_loop = args.fixed_input.map(LoopInput::Fixed).or(args.sweep_step.map(LoopInput::Sweep));
    let (bench, path) = (bench(call)?, args.dac_path.unwrap_or_default());
    let job = &call.job;
    let output = match args.action {
        LoopAction::Start => {
            let volts = args.input_min.unwrap_or(0.0)..=args.input_max.unwrap_or(3.3);
            let input = open_loop.unwrap_or(LoopInput::Adc { volts, trip: args.trip });
            let usual = LoopRequest::new(path, needed("curve", args.curve)?, input);
            let request = LoopRequest {
                clamp: args.min.unwrap_or(*usual.clamp.start())..=args.max.unwrap_or(*usual.clamp.end()),
                gain: args.gain.unwrap_or(usual.gain),
                tick_hz: args.tick_hz.unwrap_or(usual.tick_hz),
                switch_image: args.switch_image.unwrap_or(usual.switch_image),
                ..usual
            };
            bench.try_driving(job, |pod| pod.start_loop(path, &request))?
        }
        LoopAction::Input => {
            let input = needed("fixed_input` or `sweep_step", open_loop)?;
            bench.try_driving(job, |pod| pod.commands.set_loop_input(&input))?;
            DacOutput::default()
        }
        LoopAction::Read => DacOutput::default(),
        LoopAction::Stop => bench.drive(job)?.dac_off()?,
    };
    let reading =
        (args.action != LoopAction::Stop).then(|| bench.try_driving(job, |pod| pod.read_loop())).transpose()?;
    Ok(Report::new(&bench, Looping { running: reading.is_some(), reading, output }))
}
