//! The capture commands, and their replies in chunks.

use serde_json::{Value, json};

use super::request::base64;
use super::{Refusal, Request};
use crate::instruments::Bench;
use crate::instruments::header::Line;
use crate::instruments::recorder::{Plan, Recording, Sampling, Stage, Trigger};
use crate::pins::Pins;
use crate::time::Time;

/// 8 MB of two-byte samples.
const MEMORY_SAMPLES: u64 = 4 << 20;
const SHALLOW_ADC_SAMPLES: u64 = 32768;
const CHUNK_ITEMS: usize = 256;

pub fn arm(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Result<(), Refusal> {
    let single = |most| request.number("samples", 1..=most, Some(256));
    let part = |key| request.number(key, 0..=MEMORY_SAMPLES, Some(0));
    let (adc, logic, adc_rate, logic_rate) = match request.verb() {
        "capture" => (single(SHALLOW_ADC_SAMPLES)?, 0, "sample_rate_mhz", "sample_rate_mhz"),
        "la_capture" => (0, single(MEMORY_SAMPLES)?, "sample_rate_mhz", "sample_rate_mhz"),
        "sensor_la" if bench.sensor.is_none() => return Err("no sensor active".into()),
        "sensor_la" => (0, 4 * single(4096)?, "sample_rate_mhz", "sample_rate_mhz"),
        _ => (part("adc_samples")?, part("la_samples")?, "adc_rate_mhz", "la_rate_mhz"),
    };
    if !(1..=MEMORY_SAMPLES).contains(&(adc + logic)) {
        return Err("samples out of range".into());
    }
    let timeout = Time::from_micros(1000 * request.number("trigger_timeout_ms", 1..=600_000, Some(10_000))?);
    let trigger =
        |fields: Request| Ok(Trigger { line: fields.line("la")?, condition: fields.require("edge")?, timeout });
    let plan = Plan {
        logic: Sampling::new(logic, request.rate(logic_rate, 12e6)?, 12e6),
        adc: Sampling::new(adc, request.rate(adc_rate, 400e3)?, 400e3),
        trigger: request
            .nested("trigger")?
            .map(trigger)
            .transpose()
            .map_err(|why: Refusal| format!("trigger: {why}"))?,
        stop_dac_after: request.get("stop_dac_after_us")?.map(Time::from_micros),
    };
    if logic > 0 || plan.trigger.is_some() {
        bench.header.check_voltage()?;
    }
    if bench.recording.is_some() {
        return Err("busy".into());
    }
    bench.recording = Some(Recording::arm(plan, pins, &mut bench.analog));
    bench.listen(pins);
    Ok(())
}

pub fn take_finished(bench: &mut Bench) -> Option<Recording> {
    bench.recording.take_if(|recording| recording.deadline().is_none())
}

/// All the ADC's chunks, then all the logic's.
pub fn chunks(recording: &Recording, as_base64: bool) -> Result<Vec<Value>, Refusal> {
    let Plan { logic, adc, trigger, .. } = recording.plan;
    let trigger = trigger.map(|trigger| (trigger.line, json!(trigger.condition)));
    if let Some((line, condition)) = trigger.as_ref().filter(|_| recording.stage == Stage::TimedOut) {
        return Err(format!("trigger timeout: no {} edge on {line}", condition.as_str().unwrap_or_default()));
    }
    let counts = recording.counts.chunks(CHUNK_ITEMS).map(|counts| {
        let bytes = || counts.iter().flat_map(|count| count.to_le_bytes()).collect::<Vec<_>>();
        if as_base64 { json!({"b64": base64(&bytes())}) } else { json!({"data": counts}) }
    });
    let changes = if logic.samples > 0 { &recording.changes[..] } else { &[] };
    let edges = changes.chunks(CHUNK_ITEMS).enumerate().map(|(index, edges)| {
        let covered = changes.get((index + 1) * CHUNK_ITEMS).map_or(logic.samples, |&(next, _)| next);
        json!({"la": true, "la_edges": edges, "la_upto": covered})
    });
    let mut chunks: Vec<Value> = counts.chain(edges).collect();
    for (key, sampling) in [("adc_rate_hz", adc), ("la_rate_hz", logic)] {
        if let Some(first) = chunks.first_mut().filter(|_| sampling.samples > 0) {
            first[key] = json!(sampling.hz() as u64);
        }
    }
    if let (Some(last), Some((line, condition))) = (chunks.last_mut(), trigger) {
        last["trigger"] = json!({"la": line.number(), "edge": condition, "fired": true});
    }
    Ok(chunks)
}

/// The sensor's two pins, as bytes of four samples with the oldest on top and SCL above SDA.
pub fn packed_chunks(recording: &Recording, bench: &Bench) -> Result<Vec<Value>, Refusal> {
    let masks = bench.sensor.as_ref().ok_or("no sensor active")?.pins().map(|pin| Line::on(pin).map_or(0, Line::mask));
    let pair = |sample: u64| {
        let (_, word) = recording.changes[recording.changes.partition_point(|&(at, _)| at <= sample) - 1];
        let [sda, scl] = masks.map(|mask| u8::from(word & mask != 0));
        scl << 1 | sda
    };
    let byte = |index: u64| (index * 4..index * 4 + 4).fold(0, |byte, sample| byte << 2 | pair(sample));
    let bytes: Vec<u8> = (0..recording.plan.logic.samples / 4).map(byte).collect();
    Ok(bytes.chunks(CHUNK_ITEMS).map(|bytes| json!({"data": bytes})).collect())
}
