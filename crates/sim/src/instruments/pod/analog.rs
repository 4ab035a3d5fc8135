//! The commands for the ADC, the DAC, the control loop and the gateware image.

use serde_json::{Value, json};

use super::request::words;
use super::{Refusal, Reply, Request, buses, gps, whole};
use crate::instruments::Bench;
use crate::instruments::analog::{FULL_SCALE, Input, Output, Program, count_of};
use crate::instruments::control_loop::{ControlLoop, InputMap, Source};
use crate::instruments::header::Owner;
use crate::pins::Pins;
use crate::time::Time;

/// The DAC's sample rate is a whole division of this.
const DAC_CLOCK_HZ: f64 = 64e6;
const FASTEST_DAC_DIVIDER: f64 = 72.0;

pub fn route(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    let analog = &mut bench.analog;
    match (request.text("path"), request.require("path")) {
        (Some("off"), _) => analog.route_output(None),
        (_, Ok(output)) => analog.route_output(Some(output)),
        (_, Err(_)) => analog.route_input(request.require("path")?),
    }
    let output_switches = match analog.output {
        None | Some(Output::CurrentLoop) => 0,
        Some(Output::V3_3) => 0x01,
        Some(Output::V5) => 0x03,
        Some(Output::V12) => 0x0D,
    };
    Ok(json!({"path": request.text("path"), "u55": output_switches, "u58": analog.input as u8}))
}

pub fn read(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let source = request.get("source")?.unwrap_or_default();
    bench.analog.route_input(source);
    let volts = bench.analog.input_volts(pins.now());
    let mut reply = json!({"source": source, "mv": whole(volts * 1e3), "count": count_of(volts), "span": 0});
    if source == Input::CurrentIn {
        reply["ua"] = json!(whole(volts / 249.0 * 1e6));
    }
    Ok(reply)
}

pub fn set_volts(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    if request.text("path") == Some("off") {
        bench.analog.route_output(None);
        return Ok(json!({"path": "off", "mv": 0, "code": -1}));
    }
    let output: Output = request.require("path")?;
    let code = request.get("volts")?.map(|volts| code_on(output, volts)).transpose()?;
    bench.analog.route_output(Some(output));
    let Some(code) = code else { return Ok(json!({"path": output, "mv": 0, "code": -1})) };
    bench.analog.hold(code);
    let volts = output.level(code);
    Ok(
        json!({"path": output, "mv": whole(volts * 1e3), "uv": whole(volts * 1e6), "code": whole(code) >> 8, "code16": whole(code)}),
    )
}

pub fn set_current(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    let microamperes = |code| whole(Output::CurrentLoop.level(code) * 1e6);
    let mut reply = json!({"min_ua": microamperes(0.0), "max_ua": microamperes(FULL_SCALE)});
    if let Some(wanted) = request.get::<f64>("ua")? {
        let code = code_on(Output::CurrentLoop, wanted / 1e6)?;
        bench.analog.route_output(Some(Output::CurrentLoop));
        bench.analog.hold(code);
        reply["ua"] = json!(microamperes(code));
        reply["code"] = json!(whole(code));
    }
    Ok(reply)
}

pub fn generate(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let (shape, hz) = (request.require("waveform")?, request.get::<f64>("freq")?.unwrap_or(1000.0));
    if hz <= 0.0 || hz > DAC_CLOCK_HZ / FASTEST_DAC_DIVIDER / 2.0 {
        return Err("freq out of range".into());
    }
    let lasts =
        Some(request.number("duration_ms", 0..=u32::MAX.into(), Some(0))?).filter(|&milliseconds| milliseconds > 0);
    let calibrated = match (request.get::<f64>("amplitude_v")?, request.get::<f64>("amplitude_ua")?) {
        (Some(volts), _) => Some((request.require("path")?, request.require("offset_v")?, volts)),
        (_, Some(current)) => Some((Output::CurrentLoop, request.require::<f64>("offset_ua")? / 1e6, current / 1e6)),
        (None, None) => None,
    };
    let (low, high) = match calibrated {
        Some((output, middle, amplitude)) => {
            (code_on(output, middle - amplitude)?, code_on(output, middle + amplitude)?)
        }
        None => {
            let middle = request.number("offset", 0..=255, Some(128))?;
            let amplitude = request.number("amplitude", 0..=255, Some(127))?;
            ((middle.saturating_sub(amplitude) * 256) as f64, ((middle + amplitude).min(255) * 256) as f64)
        }
    };
    if let Some((output, ..)) = calibrated.filter(|_| request.flag("route") || !request.has("route")) {
        bench.analog.route_output(Some(output));
    }
    let (on_capture, lasts) =
        (request.flag("on_capture"), lasts.map(|milliseconds| Time::from_micros(milliseconds * 1000)));
    bench.analog.play(Program::Wave { shape, hz, low, high }, pins.now(), on_capture, lasts);
    Ok(json!({"bits": if calibrated.is_some() { 16 } else { 8 }, "cotrig": on_capture}))
}

pub fn replay(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let (staged, is_deep) = &bench.analog.staged;
    if staged.is_empty() {
        return Err("nothing to replay".into());
    }
    let samples = request.number("samples", 1..=staged.len() as u64, Some(staged.len() as u64))? as usize;
    let hz =
        DAC_CLOCK_HZ / (DAC_CLOCK_HZ / request.rate("sample_rate_mhz", f64::MAX)?).round().max(FASTEST_DAC_DIVIDER);
    // On the wrong image a deep replay is accepted, and puts out nothing.
    let codes = if *is_deep && !bench.analog.has_deep_replay { Vec::new() } else { staged[..samples].to_vec() };
    let on_capture = request.flag("on_capture");
    bench.analog.play(Program::Replay { codes, hz }, pins.now(), on_capture, None);
    Ok(json!({"samples": samples, "cotrig": on_capture, "sample_rate_hz": whole(hz)}))
}

pub fn stop(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    bench.analog.stop(pins.now());
    Ok(Value::Null)
}

pub fn start_loop(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    if bench.analog.has_deep_replay {
        return Err("control loop not in the running gateware image".into());
    }
    // With no curve, the one from last time stays.
    if request.has("curve") {
        bench.analog.curve = words(&request.bytes("curve")?);
    }
    let curve = Some(bench.analog.curve.clone()).filter(|curve| !curve.is_empty()).ok_or("invalid curve")?;
    let lowest = request.number("vmin", 0..=65535, Some(0))?;
    let highest = request.number("vmax", lowest..=65535, Some(65535))?;
    let (k, divider) = (request.number("k", 1..=32767, Some(8192))?, request.number("tick_div", 8..=65535, Some(64))?);
    let mut control = ControlLoop {
        curve,
        gain: k as f64 / 32768.0,
        lowest: lowest as f64,
        highest: highest as f64,
        divider,
        map: input_map(request)?,
        source: Source::Adc,
        input: 0,
        step: 0,
        output: lowest as f64,
        tripped: false,
        ticks: 0,
    };
    let mut reply = choose_loop_input(&mut control, request)?;
    for (key, value) in [("k", k), ("vmin", lowest), ("vmax", highest), ("tick_div", divider), ("curve_pts", 2048)] {
        reply[key] = json!(value);
    }
    reply["armed"] = json!(true);
    bench.analog.play(Program::Loop(control), pins.now(), false, None);
    Ok(reply)
}

pub fn set_loop_input(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    choose_loop_input(running_loop(bench, pins)?, request)
}

pub fn probe_loop(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    let count = bench.analog.count(pins.now());
    let control = running_loop(bench, pins)?;
    Ok(
        json!({"i": count, "in": control.input, "v": whole(control.output), "source": control.source, "tripped": control.tripped}),
    )
}

pub fn load_image(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let image = request.number("image", 0..=1, None)?;
    if bench.recording.is_some() {
        return Err("busy".into());
    }
    bench.analog.stop(pins.now());
    bench.analog.has_deep_replay = image == 1;
    bench.generation += 1;
    bench.header.release(&[Owner::SwdClk, Owner::SwdDio], pins);
    buses::end_uart(bench, pins);
    buses::stop_sensor(bench, pins, request)?;
    buses::stop_spi(bench, pins, request)?;
    gps::stop(bench, pins, request)?;
    Ok(json!({"image": image, "version": 48, "features": 1 << image}))
}

fn code_on(output: Output, level: f64) -> Result<f64, Refusal> {
    output.code(level).ok_or_else(|| "level out of range".into())
}

fn input_map(request: &Request) -> Result<Option<InputMap>, Refusal> {
    let Some(per_unit) = request.get::<f64>("in_mv_per_unit")? else { return Ok(None) };
    let at_zero = request.get("in_mv_at_zero")?.unwrap_or(0.0);
    let volts = |units: f64| (at_zero + units * per_unit) / 1e3;
    let (first, last) = (volts(request.require("in_min")?), volts(request.require("in_max")?));
    if first >= last {
        return Err("in_max must be above in_min".into());
    }
    Ok(Some(InputMap { first, last, trip: request.get("in_trip")?.map(volts) }))
}

pub fn running_loop<'a>(bench: &'a mut Bench, pins: &Pins) -> Result<&'a mut ControlLoop, Refusal> {
    bench.analog.code(pins.now());
    match &mut bench.analog.program {
        Program::Loop(control) => Ok(control),
        _ => Err("control loop not armed".into()),
    }
}

fn choose_loop_input(control: &mut ControlLoop, request: &Request) -> Reply {
    let source = request.get("source")?.unwrap_or(control.source);
    let (input, step) = (request.get("input")?.unwrap_or(control.input), request.get("step")?.unwrap_or(control.step));
    if source == Source::Sweep && (step == 0 || control.map.is_some()) {
        return Err("a sweep needs a step, and no input map".into());
    }
    (control.source, control.input, control.step) = (source, input, step);
    Ok(json!({"source": source, "input": input, "step": step, "v": whole(control.output)}))
}
