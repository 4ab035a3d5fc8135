//! `bench_analog` and `bench_control_loop`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, duration, needed, refuse_misplaced};
use crate::instruments::pod::{AdcSource, DacPath, Gateware, LoopInput, Playback, Shape, Waveform};
use crate::instruments::{Bench, CaptureId, DacOutput, Entry, Fault, LoopReading, LoopRequest, Recording, Replay};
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
    Save,
    Recordings,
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
    /// save: a name for the capture. replay: one that recordings lists
    recording: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    recordings: Option<Vec<Entry>>,
}

impl AnalogArgs {
    fn waveform(&self, path: DacPath) -> Result<Waveform> {
        Ok(Waveform {
            shape: self.waveform.unwrap_or(Shape::Sine),
            frequency_hz: needed("freq_hz", self.freq_hz)?,
            amplitude: needed("amplitude", self.amplitude)?,
            offset: self.offset.unwrap_or(path.middle()),
            duration: duration("duration", self.duration)?,
        })
    }

    fn playback(&self) -> Playback {
        Playback { rate_hz: self.sample_rate_hz, on_capture: self.on_capture, keeps_routing: false }
    }

    fn captured(&self, bench: &Bench) -> Result<Recording> {
        let (_, capture) = bench.capture(self.capture_id)?;
        capture
            .analog
            .as_ref()
            .map(Recording::of)
            .ok_or_else(|| Error::invalid_argument("that capture has no ADC samples"))
    }

    fn replay(&self, call: &Call, bench: &Bench) -> Result<(DacPath, Replay)> {
        let (recording, path) = match (&self.values, &self.recording) {
            (Some(_), Some(_)) => return Err(Error::invalid_argument("give `values` or `recording`, not both")),
            (Some(_), None) => (None, self.dac_path.unwrap_or_default()),
            (None, Some(id)) => {
                bench.observe(&call.job)?.library()?.load(id, self.dac_path).map(|(it, path)| (Some(it), path))?
            }
            (None, None) => (Some(self.captured(bench)?), self.dac_path.unwrap_or_default()),
        };
        let recorded = recording.as_ref().map(|recording| recording.values_for(path, self.fit)).transpose()?;
        let rate_hz = needed("sample_rate_hz", self.sample_rate_hz.or(recording.map(|it| it.sample_rate_hz)))?;
        let replay = Replay {
            values: recorded.or_else(|| self.values.clone()).unwrap_or_default(),
            playback: Playback { rate_hz: Some(rate_hz), ..self.playback() },
            fit: self.fit,
            fault: self.fault,
            switch_image: self.switch_image.unwrap_or(true),
        };
        Ok((path, replay))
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
        ("recording", args.recording.is_some(), matches!(args.action, Action::Replay | Action::Save)),
        ("fault", args.fault.is_some(), args.action == Action::Replay),
    ])?;
    let job = &call.job;
    let mut result = Analog::default();
    match args.action {
        Action::Read => {
            let instruments = if source.drives_an_output() { bench.drive(job)? } else { bench.observe(job)? };
            let reading = instruments.read_adc(source)?;
            (result.volts, result.amperes) = (Some(reading.volts), reading.amperes);
        }
        Action::Level => {
            let level = needed("level", args.level)?;
            result.output.level = Some(bench.try_driving(job, |pod| pod.set_level(path, level))?.value);
            result.output.dac_path = Some(path);
        }
        Action::Waveform => {
            let waveform = args.waveform(path)?;
            result.output = bench.try_driving(job, |pod| pod.generate(path, &waveform, args.playback()))?;
        }
        Action::Replay => {
            let (path, replay) = args.replay(call, &bench)?;
            result.output = bench.try_driving(job, |pod| pod.replay(path, &replay))?;
        }
        Action::Off => result.output = bench.drive(job)?.dac_off()?,
        Action::Save => {
            let (name, recording) = (needed("recording", args.recording.as_deref())?, args.captured(&bench)?);
            result.recordings = Some(vec![bench.observe(job)?.library()?.save(name, &recording, None)?]);
        }
        Action::Recordings => result.recordings = Some(bench.observe(job)?.library()?.list()?),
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
            bench.try_driving(job, |pod| pod.commands.feed_loop(&input.feed()?))?;
            DacOutput::default()
        }
        LoopAction::Read => DacOutput::default(),
        LoopAction::Stop => bench.drive(job)?.dac_off()?,
    };
    let reading =
        (args.action != LoopAction::Stop).then(|| bench.try_driving(job, |pod| pod.read_loop())).transpose()?;
    Ok(Report::new(&bench, Looping { running: reading.is_some(), reading, output }))
}
