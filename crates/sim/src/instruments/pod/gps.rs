//! The commands for the emulated GPS receiver.

use serde_json::{Value, json};

use super::{Refusal, Reply, Request};
use crate::instruments::Bench;
use crate::instruments::gps::{Fix, Gps, SENTENCES, Utc};
use crate::instruments::header::Owner;
use crate::instruments::transmitters::SerialOut;
use crate::pins::Pins;

const RANGES: [(&str, f64, f64); 8] = [
    ("latitude_deg", -90.0, 90.0),
    ("longitude_deg", -180.0, 180.0),
    ("altitude_m", -1000.0, 100_000.0),
    ("speed_kmh", 0.0, 2000.0),
    ("course_deg", 0.0, 360.0),
    ("satellites", 0.0, 12.0),
    ("hdop", 0.5, 99.0),
    ("fix", 0.0, 2.0),
];

pub fn start(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let (tx, baud) = (request.line("tx")?, request.number("baud", 300..=921_600, Some(9600))?);
    let rate_hz = request.number("rate_hz", 1..=10, Some(1))?;
    let known = |name: &str| SENTENCES.into_iter().find(|known| *known == name).ok_or("unknown sentence");
    let sentences = match request.text("sentences") {
        Some(list) => list.split(',').map(known).collect::<Result<_, _>>()?,
        None => SENTENCES.into(),
    };
    changed(&Fix::default(), request)?;
    bench.header.claim(&[(tx, Owner::GpsTx)], &[Owner::GpsTx], pins)?;
    bench.gps = Some(Gps::new(SerialOut::start(tx, baud as u32, pins), rate_hz as u32, sentences, pins.now()));
    set(bench, pins, request)
}

pub fn set(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let gps = bench.gps.as_mut().ok_or("no gps active")?;
    let (fix, utc) = changed(&gps.fix, request)?;
    (gps.fix, gps.utc) = (fix, utc.unwrap_or(gps.utc));
    status(bench, pins, request)
}

pub fn status(bench: &mut Bench, _: &mut Pins, _: &Request) -> Reply {
    let Some(gps) = &bench.gps else { return Ok(json!({"active": false})) };
    let mut reply = json!({
        "active": true, "tx": gps.serial.line.number(), "baud": gps.serial.baud, "rate_hz": gps.rate_hz,
        "sentences": gps.sentences.join(","), "epochs": gps.epochs, "overruns": gps.overruns,
    });
    let fix = json!(gps.fix);
    RANGES.iter().for_each(|(key, ..)| reply[key] = fix[key].clone());
    Ok(reply)
}

pub fn stop(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    bench.gps = None;
    bench.header.release(&[Owner::GpsTx], pins);
    Ok(Value::Null)
}

fn changed(old: &Fix, request: &Request) -> Result<(Fix, Option<Utc>), Refusal> {
    let mut fields = json!(old);
    for (key, min, max) in RANGES {
        match request.get::<f64>(key)? {
            Some(value) if !(min..=max).contains(&value) => return Err(format!("{key} out of range ({min} to {max})")),
            Some(value) if fields[key].is_u64() => fields[key] = json!(value as u8),
            Some(value) => fields[key] = json!(value),
            None => {}
        }
    }
    let utc = request.text("utc").map(|text| Utc::parse(text).ok_or("invalid utc")).transpose()?;
    Ok((serde_json::from_value(fields).map_err(|_| "invalid fix")?, utc))
}
