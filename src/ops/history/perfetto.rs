//! Writes tracks of slices in Chrome's Trace Event format, which Perfetto opens.

use std::ops::Range;

use serde::Serialize;

use crate::probe::history::Time;

#[derive(Serialize)]
struct Trace<'a> {
    #[serde(rename = "traceEvents")]
    events: Vec<Event<'a>>,
}

#[derive(Serialize)]
struct Event<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
    #[serde(flatten)]
    phase: Phase<'a>,
}

#[derive(Serialize)]
#[serde(tag = "ph")]
enum Phase<'a> {
    #[serde(rename = "M")]
    Metadata { args: Name<'a> },
    /// In microseconds.
    #[serde(rename = "X")]
    Complete { ts: f64, dur: f64 },
}

#[derive(Serialize)]
struct Name<'a> {
    name: &'a str,
}

pub fn trace<'a>(tracks: impl Iterator<Item = (&'a str, &'a [Range<Time>])>) -> Vec<u8> {
    // Whole nanoseconds, which is what Perfetto keeps, so that rounding cannot make two slices overlap.
    let (nanos, micros) = (|time: Time| time.0 / 1000, |nanos: u64| nanos as f64 / 1000.0);
    let mut events = Vec::new();
    for (tid, (name, slices)) in (2..).zip(tracks) {
        events.push(Event { pid: 1, tid, name: "thread_name", phase: Phase::Metadata { args: Name { name } } });
        events.extend(slices.iter().map(|Range { start, end }| {
            let phase = Phase::Complete { ts: micros(nanos(*start)), dur: micros(nanos(*end) - nanos(*start)) };
            Event { pid: 1, tid, name, phase }
        }));
    }
    serde_json::to_vec(&Trace { events }).expect("names and finite numbers are JSON")
}
