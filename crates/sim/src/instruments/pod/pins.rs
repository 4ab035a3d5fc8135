//! The commands for the I/O voltage, GPIO, resistors and pulse trains.

use serde_json::{Value, json};

use super::{Reply, Request};
use crate::instruments::Bench;
use crate::instruments::header::{self, GpioMode, Line, Owner};
use crate::instruments::transmitters::PulseTrain;
use crate::pins::{Pins, Pull};
use crate::time::Time;

pub fn voltage(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    if let Some(millivolts) = request.get("mv")? {
        bench.header.set_voltage(millivolts)?;
    }
    let millivolts = bench.header.millivolts;
    Ok(json!({"mv": millivolts, "st": u8::from(millivolts != 0), "readback_mv": millivolts}))
}

pub fn table(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    Ok(json!({"pins": entries(bench, Line::all()), "levels": header::levels(pins)}))
}

pub fn gpio(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    if !request.has("la") {
        bench.header.check_voltage()?;
        return table(bench, pins, request);
    }
    let lines = if request.text("la") == Some("all") { Line::all().collect() } else { request.lines("la")? };
    let level = |default| request.number("level", 0..=1, default).map(|level| level == 1);
    if request.text("mode") == Some("off") {
        for &line in &lines {
            if bench.header.state(line).owner == Owner::Gpio {
                bench.header.free(line, pins);
            }
        }
    } else if let Some(mode) = request.get("mode")? {
        bench.header.configure(&lines, mode, level(Some((mode == GpioMode::OpenDrain).into()))?, pins)?;
    } else {
        bench.header.write(&lines, level(None)?, pins)?;
    }
    Ok(json!({"pins": entries(bench, lines)}))
}

pub fn resistor_or_pulses(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    if request.has("steps") {
        return pulses(bench, pins, request);
    }
    let available = u8::from(bench.header.millivolts == 3300);
    if !request.has("la") {
        let mask: u16 = Line::all().filter(|&line| bench.header.state(line).pulled).map(Line::mask).sum();
        return Ok(json!({"la_pullup_mask": mask, "pullups_available": available}));
    }
    let line = request.line("la")?;
    let (pull, ohms) = line.resistor().ok_or_else(|| format!("{line} has no pull resistor: only LA1 to LA8 do"))?;
    if let Some(state) = request.text("pullup") {
        bench.header.set_pull(line, state == "on", pins)?;
    }
    let on = u8::from(bench.header.state(line).pulled);
    Ok(
        json!({"la": line.number(), "pullup": on, "ohms": ohms, "pull": direction(pull), "pullups_available": available}),
    )
}

fn pulses(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let line = request.line("la")?;
    let (steps, delay) = (request.number("steps", 1..=65535, None)?, request.number("delay_us", 4..=65535, None)?);
    let direction = request.has("dir_la").then(|| request.line("dir_la")).transpose()?;
    if bench.pulses.is_some() {
        return Err("busy".into());
    }
    let claims: Vec<_> =
        [(line, Owner::Step)].into_iter().chain(direction.map(|line| (line, Owner::StepDir))).collect();
    bench.header.lend(&claims, pins)?;
    let direction = direction.map(|line| (line, request.flag("direction")));
    bench.pulses = Some(PulseTrain::start(line, steps, Time::from_micros(delay), direction, pins));
    Ok(json!({"la": line.number(), "steps": steps, "delay_us": delay, "status": "started"}))
}

fn entries(bench: &Bench, lines: impl IntoIterator<Item = Line>) -> Vec<Value> {
    let entry = |line: Line| {
        let state = bench.header.state(line);
        let level = state.gpio.filter(|&mode| mode != GpioMode::Input).map(|_| u8::from(state.high));
        let pull =
            line.resistor().map(|(pull, ohms)| json!({"dir": direction(pull), "ohms": ohms, "on": state.pulled}));
        json!({"la": line.number(), "function": state.owner, "gpio": state.gpio, "level": level, "pull": pull})
    };
    lines.into_iter().map(entry).collect()
}

fn direction(pull: Pull) -> &'static str {
    if pull == Pull::Down { "down" } else { "up" }
}
