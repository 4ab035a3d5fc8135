//! Steady analog levels, calibration and the control loop.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, drive, observe, real, whole, within_range, yes};
use crate::instruments::Instruments;
use crate::instruments::pod::{
    AdcSource, AnalogPath, Calibrating, Calibration, CalibrationPart, DacPath, Gateware, InputMap, LoopCodes, LoopFeed,
    LoopSource,
};
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "analog_path",
            Changes,
            "Set the analog switches. cal1 and cal2 loop the 5 V and 12 V outputs back.",
            analog_path,
        ),
        Tool::new("adc_read", ReadOnly, "One calibrated reading of the ADC.", adc_read),
        Tool::new("dac_output", Destructive, "Route a DAC output, and hold it at a voltage.", dac_output),
        Tool::new(
            "current_out",
            Destructive,
            "Hold the 4-20 mA output at a current in amperes, or read its range.",
            current_out,
        ),
        Tool::new("calibration", ReadOnly, "The pod's stored calibration.", |call, _: NoArgs| {
            observe(call, |pod| pod.commands.calibration())
        }),
        Tool::new(
            "calibrate",
            Destructive,
            "Zero the current input, which must be open, or clear calibration.",
            calibrate,
        ),
        Tool::new(
            "calibrate_dac",
            Destructive,
            "Store an output's line from two codes and what a meter read.",
            calibrate_dac,
        ),
        Tool::new(
            "calibrate_adc_gain",
            Destructive,
            "Measure and store an ADC gain through a loopback.",
            calibrate_adc_gain,
        ),
        Tool::new(
            "control_loop",
            Destructive,
            "Make the DAC follow a curve of the ADC, in 16-bit codes.",
            control_loop,
        ),
        Tool::new("loop_input", Destructive, "Change the running loop's input.", loop_input),
        Tool::new("loop_probe", ReadOnly, "The running loop's input and output.", loop_probe),
        Tool::new("fpga_image", Destructive, "Load a gateware image. This stops the sensor and the DAC.", fpga_image),
    ]
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
struct Routing {
    path: AnalogPath,
}

fn analog_path(call: &Call, args: Routing) -> Result<Report<Routing>> {
    drive(call, |pod| pod.route(args.path).map(|()| args))
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    #[serde(default)]
    source: AdcSource,
}

#[derive(Serialize, JsonSchema)]
struct Reading {
    source: AdcSource,
    voltage: f64,
    count: u32,
    span: u32,
    offset: Option<f64>,
    current: Option<f64>,
}

fn adc_read(call: &Call, ReadArgs { source }: ReadArgs) -> Result<Report<Reading>> {
    let work = |pod: &Instruments| {
        let read = pod.read_adc(source)?;
        Ok(Reading {
            source,
            voltage: read.volts,
            count: read.count,
            span: read.span,
            offset: read.offset,
            current: read.amperes,
        })
    };
    if source.drives_an_output() { drive(call, work) } else { observe(call, work) }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
enum Output {
    #[serde(rename = "3v3")]
    V3_3,
    #[serde(rename = "5v")]
    V5,
    #[serde(rename = "12v")]
    V12,
    #[serde(rename = "off")]
    Off,
}

#[derive(Deserialize, JsonSchema)]
struct OutputArgs {
    /// 12v is bipolar
    path: Output,
    /// With none, it is only routed
    volts: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Voltage {
    path: Output,
    voltage: Option<f64>,
    code: Option<i32>,
    code16: Option<u16>,
}

fn dac_output(call: &Call, args: OutputArgs) -> Result<Report<Voltage>> {
    let output = [DacPath::V3_3, DacPath::V5, DacPath::V12].get(args.path as usize).copied();
    drive(call, |pod| {
        let level = match (output, args.volts) {
            (Some(output), Some(volts)) => Some(pod.set_level(output, volts)?),
            (Some(output), None) => pod.route(output.into()).map(|()| None)?,
            (None, None) => pod.dac_off().map(|_| None)?,
            (None, Some(_)) => return Err(Error::invalid_argument("the path `off` takes no `volts`")),
        };
        let (code, code16) = level.map_or((None, None), |level| (level.code, level.fine_code));
        Ok(Voltage { path: args.path, voltage: level.map(|level| level.value), code, code16 })
    })
}

#[derive(Deserialize, JsonSchema)]
struct CurrentArgs {
    current: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Current {
    current: Option<f64>,
    code: Option<i32>,
    min_current: f64,
    max_current: f64,
}

fn current_out(call: &Call, args: CurrentArgs) -> Result<Report<Current>> {
    let work = |pod: &Instruments| {
        let (min_current, max_current) = pod.commands.current_range()?.into_inner();
        let level = args.current.map(|current| pod.set_level(DacPath::Current, current)).transpose()?;
        Ok(Current {
            current: level.map(|level| level.value),
            code: level.and_then(|level| level.code),
            min_current,
            max_current,
        })
    };
    if args.current.is_some() { drive(call, work) } else { observe(call, work) }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Zeroed {
    #[default]
    CurrentIn,
}

#[derive(Deserialize, JsonSchema)]
struct CalibrateArgs {
    #[serde(default)]
    source: Zeroed,
    #[serde(default)]
    clear: bool,
    /// With clear; default all
    clear_part: Option<CalibrationPart>,
}

fn calibrate(call: &Call, CalibrateArgs { source, clear, clear_part }: CalibrateArgs) -> Result<Report<Calibration>> {
    let step = match (clear, clear_part, source) {
        (true, part, _) => Calibrating::Clear(part),
        (false, None, Zeroed::CurrentIn) => Calibrating::Offset,
        (false, Some(_), _) => return Err(Error::invalid_argument("`clear_part` needs `clear`")),
    };
    drive(call, |pod| pod.commands.calibrate(step))
}

#[derive(Deserialize, JsonSchema)]
struct DacLineArgs {
    path: DacPath,
    code1: u16,
    volts1: f64,
    code2: u16,
    volts2: f64,
}

fn calibrate_dac(call: &Call, args: DacLineArgs) -> Result<Report<Calibration>> {
    let points = [(args.code1, args.volts1), (args.code2, args.volts2)];
    drive(call, |pod| pod.commands.calibrate(Calibrating::Dac(args.path, points)))
}

#[derive(Deserialize, JsonSchema)]
struct GainArgs {
    source: AdcSource,
}

fn calibrate_adc_gain(call: &Call, args: GainArgs) -> Result<Report<Calibration>> {
    drive(call, |pod| pod.commands.calibrate(Calibrating::AdcGain(args.source)))
}

#[derive(Deserialize, JsonSchema)]
struct LoopArgs {
    /// Output codes, evenly spread over the input
    curve: Option<Vec<u16>>,
    /// In place of curve: a solar panel with this open-circuit code
    voc_code: Option<u16>,
    /// Of the panel's knee: 1 to 64
    #[serde(default = "real::<4>")]
    sharpness: f64,
    /// Of the panel's curve
    #[serde(default = "whole::<256>")]
    points: u32,
    /// Gain, in 32768ths
    #[serde(default = "whole::<8192>")]
    k: u32,
    #[serde(default)]
    vmin: u16,
    #[serde(default = "whole::<65535>")]
    vmax: u32,
    /// Divides 48 MHz
    #[serde(default = "whole::<64>")]
    tick_div: u32,
    source: Option<LoopSource>,
    #[serde(default)]
    input_code: u16,
    #[serde(default)]
    step: u16,
    input_map: Option<InputMap>,
    #[serde(default = "yes")]
    switch_image: bool,
}

#[derive(Serialize, JsonSchema)]
struct Armed {
    armed: bool,
    k: u16,
    vmin: u16,
    vmax: u16,
    tick_div: u16,
    curve_points: u32,
    source: Option<LoopSource>,
    input_code: u16,
    step: u16,
    switched_image: Option<Gateware>,
}

fn control_loop(call: &Call, args: LoopArgs) -> Result<Report<Armed>> {
    let last = within_range::<u16>("points", args.points, 2..=2048)? - 1;
    if !(1.0..=64.0).contains(&args.sharpness)
        || args.curve.as_ref().is_some_and(|curve| curve.is_empty() || args.voc_code.is_some())
    {
        return Err(Error::invalid_argument("give a `curve`, or else `voc_code` with a `sharpness` of 1 to 64"));
    }
    if args.source.is_none() && (args.input_code, args.step) != (0, 0) {
        return Err(Error::invalid_argument("`input_code` and `step` need a `source`"));
    }
    let panel = |open_circuit: u16| {
        let drop = |point: u16| (f64::from(point) / f64::from(last)).powf(args.sharpness);
        (0..=last).map(|point| (f64::from(open_circuit) * (1.0 - drop(point))).round() as u16).collect()
    };
    let (input, step) = args.source.map(|_| (args.input_code, args.step)).unzip();
    let codes = LoopCodes {
        curve: args.curve.clone().or(args.voc_code.map(panel)),
        k: within_range("k", args.k, 1..=32767)?,
        vmin: args.vmin,
        vmax: within_range("vmax", args.vmax, 0..=65535)?,
        tick_div: within_range("tick_div", args.tick_div, 8..=65535)?,
        feed: LoopFeed { source: args.source, input, step, map: args.input_map },
    };
    drive(call, |pod| {
        let (state, switched_image) = pod.start_loop_in_codes(None, &codes, args.switch_image)?;
        let LoopCodes { k, vmin, vmax, tick_div, .. } = codes;
        let (curve_points, source, input_code) = (state.curve_points, state.source, state.input.unwrap_or_default());
        Ok(Armed {
            armed: true,
            k,
            vmin,
            vmax,
            tick_div,
            curve_points,
            source,
            input_code,
            step: state.step,
            switched_image,
        })
    })
}

#[derive(Deserialize, JsonSchema)]
struct InputArgs {
    input_code: Option<u16>,
    source: Option<LoopSource>,
    step: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
struct Input {
    source: Option<LoopSource>,
    input_code: u16,
    step: u16,
    output_code: u16,
}

fn loop_input(call: &Call, InputArgs { input_code, source, step }: InputArgs) -> Result<Report<Input>> {
    drive(call, |pod| {
        let state = pod.commands.feed_loop(&LoopFeed { source, input: input_code, step, map: None })?;
        Ok(Input {
            source: state.source,
            input_code: state.input.unwrap_or_default(),
            step: state.step,
            output_code: state.code,
        })
    })
}

#[derive(Serialize, JsonSchema)]
struct Probed {
    /// The ADC's count.
    i: u16,
    /// The DAC's code.
    v: u16,
    input_code: Option<u16>,
    source: Option<LoopSource>,
    loop_input: u16,
}

fn loop_probe(call: &Call, _: NoArgs) -> Result<Report<Probed>> {
    observe(call, |pod| {
        let (state, _) = pod.commands.probe_loop()?;
        let loop_input = state.input.unwrap_or(state.adc_count);
        Ok(Probed { i: state.adc_count, v: state.code, input_code: state.input, source: state.source, loop_input })
    })
}

#[derive(Deserialize, JsonSchema)]
struct ImageArgs {
    image: Gateware,
}

#[derive(Serialize, JsonSchema)]
struct Image {
    image: Gateware,
    version: u32,
    features: u32,
}

fn fpga_image(call: &Call, ImageArgs { image }: ImageArgs) -> Result<Report<Image>> {
    drive(call, |pod| {
        pod.load_gateware(image).map(|loaded| Image { image, version: loaded.version, features: loaded.features })
    })
}
