//! Waveforms, replays and the library of recordings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, STOPPED, drive, observe, own, session, yes};
use crate::instruments::pod::{DacPath, Gateware, Playback, Shape, Waveform};
use crate::instruments::{Entry, Fault, FaultKind, Instruments, Recording, Replay};
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("generate", Destructive, "Play a sine, square or sawtooth on a DAC output.", generate),
        Tool::new("replay", Destructive, "Play volts, or the last ADC capture, over and over until dac_stop.", replay),
        Tool::new(
            "dac_stop",
            Changes,
            "Stop what the DAC plays. A voltage output keeps its last level.",
            |call, _: NoArgs| drive(call, |pod| pod.stop_dac().map(|()| STOPPED)),
        ),
        Tool::new("list_waveforms", ReadOnly, "The library of waveforms and recordings.", |call, _: NoArgs| {
            observe(call, |pod| Ok(Waveforms { waveforms: pod.library()?.list()? }))
        }),
        Tool::new("replay_waveform", Destructive, "Play an entry of the library until dac_stop.", replay_waveform),
        Tool::new("save_capture_as_recording", Changes, "Keep the last ADC capture in the library.", save),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Output {
    /// Default 3v3. 12v is bipolar; current_out is in amperes
    dac_path: Option<DacPath>,
    sample_rate_hz: Option<f64>,
    /// Start with the next capture
    #[serde(default)]
    on_capture: bool,
}

impl Output {
    /// Without `route`, the output is by default the one that is routed now.
    fn playback(&self, pod: &Instruments, route: bool) -> (DacPath, Playback) {
        let path = self.dac_path.or(pod.dac_path().filter(|_| !route)).unwrap_or_default();
        (path, Playback { rate_hz: self.sample_rate_hz, on_capture: self.on_capture, keeps_routing: !route })
    }
}

#[derive(Deserialize, JsonSchema)]
struct GenerateArgs {
    waveform: Shape,
    freq_hz: f64,
    /// Middle to peak
    amplitude: f64,
    /// Default mid-range
    offset: Option<f64>,
    duration: Option<f64>,
    #[serde(flatten)]
    output: Output,
    /// false keeps the switches, as for a loopback
    #[serde(default = "yes")]
    route: bool,
}

#[derive(Serialize, JsonSchema)]
struct Generating {
    waveform: Shape,
    freq_hz: f64,
    dac_path: DacPath,
    cotrig: bool,
    bits: u8,
}

fn generate(call: &Call, args: GenerateArgs) -> Result<Report<Generating>> {
    let (GenerateArgs { waveform, freq_hz, amplitude, .. }, duration) =
        (&args, own::duration("duration", args.duration)?);
    drive(call, |pod| {
        let (dac_path, playback) = args.output.playback(pod, args.route);
        let offset = args.offset.unwrap_or(dac_path.middle());
        let wave = Waveform { shape: *waveform, frequency_hz: *freq_hz, amplitude: *amplitude, offset, duration };
        let played = pod.generate(dac_path, &wave, playback)?.played;
        Ok(Generating {
            waveform: *waveform,
            freq_hz: *freq_hz,
            dac_path,
            cotrig: played.awaits_capture,
            bits: played.bits.unwrap_or(8),
        })
    })
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mapping {
    #[default]
    Faithful,
    Fit,
}

#[derive(Deserialize, JsonSchema)]
struct FaultArgs {
    r#type: FaultKind,
    #[serde(default)]
    start: usize,
    /// 0 is to the end
    #[serde(default)]
    width: usize,
    /// A DAC code
    level: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
struct Replaying {
    #[serde(flatten)]
    output: Output,
    /// fit stretches the samples over the output's range
    #[serde(default)]
    mapping: Mapping,
    fault: Option<FaultArgs>,
    /// Load the gateware that over 2048 samples need
    #[serde(default = "yes")]
    switch_image: bool,
}

#[derive(Serialize, JsonSchema)]
struct Replayed {
    samples: usize,
    sample_rate_hz: f64,
    dac_path: DacPath,
    deep: bool,
    cotrig: bool,
    switched_image: Option<Gateware>,
}

impl Replaying {
    fn fits(&self) -> bool {
        self.mapping == Mapping::Fit
    }

    fn play(&self, pod: &Instruments, dac_path: DacPath, playback: Playback, values: Vec<f64>) -> Result<Replayed> {
        let samples = values.len();
        let fault = self.fault.as_ref().map(|&FaultArgs { r#type, start, width, level }| {
            let rest = samples.saturating_sub(start);
            Fault {
                r#type,
                start,
                width: if width == 0 { rest } else { width.min(rest) },
                level: level.map(|code| dac_path.value(code)),
            }
        });
        let output = pod
            .replay(dac_path, &Replay { values, playback, fit: self.fits(), fault, switch_image: self.switch_image })?;
        Ok(Replayed {
            samples,
            sample_rate_hz: output.sample_rate_hz.or(playback.rate_hz).unwrap_or_default(),
            dac_path,
            deep: Gateware::for_replay(samples).is_some(),
            cotrig: output.played.awaits_capture,
            switched_image: output.switched_image,
        })
    }

    fn play_recording(
        &self,
        pod: &Instruments,
        path: DacPath,
        playback: Playback,
        recording: &Recording,
    ) -> Result<Replayed> {
        let rate_hz = playback.rate_hz.or(Some(recording.sample_rate_hz).filter(|rate| *rate > 0.0));
        self.play(pod, path, Playback { rate_hz, ..playback }, recording.values_for(path, self.fits())?)
    }
}

fn last_capture(call: &Call) -> Result<Recording> {
    let recording =
        session(call).lock().last_adc.as_ref().and_then(|capture| capture.analog.as_ref().map(Recording::of));
    recording.ok_or_else(|| Error::invalid_argument("there is no ADC capture").hint("Take one with capture_adc."))
}

#[derive(Deserialize, JsonSchema)]
struct ReplayArgs {
    volts: Option<Vec<f64>>,
    #[serde(default)]
    from_last_capture: bool,
    #[serde(flatten)]
    replaying: Replaying,
    #[serde(default = "yes")]
    route: bool,
}

fn replay(call: &Call, args: ReplayArgs) -> Result<Report<Replayed>> {
    drive(call, |pod| {
        let (path, playback) = args.replaying.output.playback(pod, args.route);
        match (&args.volts, args.from_last_capture) {
            (Some(volts), false) => args.replaying.play(pod, path, playback, volts.clone()),
            (None, true) => args.replaying.play_recording(pod, path, playback, &last_capture(call)?),
            _ => Err(Error::invalid_argument("give either `volts` or `from_last_capture`")),
        }
    })
}

#[derive(Serialize, JsonSchema)]
struct Waveforms {
    waveforms: Vec<Entry>,
}

#[derive(Deserialize, JsonSchema)]
struct StoredArgs {
    waveform_id: String,
    #[serde(flatten)]
    replaying: Replaying,
    #[serde(default)]
    window_start: usize,
    /// 0 is to the end
    #[serde(default)]
    window_len: usize,
    /// Average down to this many; 0 keeps all
    #[serde(default)]
    target_samples: usize,
}

fn replay_waveform(call: &Call, args: StoredArgs) -> Result<Report<Replayed>> {
    let output = &args.replaying.output;
    let (mut recording, path) =
        super::bench(call)?.observe(&call.job)?.library()?.load(&args.waveform_id, output.dac_path)?;
    recording.trim(args.window_start, args.window_len, args.target_samples)?;
    drive(call, |pod| args.replaying.play_recording(pod, path, output.playback(pod, true).1, &recording))
}

#[derive(Deserialize, JsonSchema)]
struct SaveArgs {
    name: String,
    /// Default: the highest sample
    full_scale_v: Option<f64>,
}

fn save(call: &Call, args: SaveArgs) -> Result<Report<Entry>> {
    let recording = last_capture(call)?;
    observe(call, |pod| pod.library()?.save(&args.name, &recording, args.full_scale_v))
}
