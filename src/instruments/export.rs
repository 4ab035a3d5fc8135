//! A capture as a picture, or as a value change dump for PulseView and GTKWave.

use super::trace::Trace;
use crate::instruments::pod::{Capture, Channel, PowerProfile, Wiring};
use crate::plot::{Plot, Series, Style};
use base::Result;

/// A PNG with a lane for the ADC and for each pin that changed.
pub fn plot(capture: &Capture, wiring: &Wiring) -> Result<Vec<u8>> {
    let mut series = Vec::new();
    if let Some(analog) = &capture.analog {
        let points =
            (0u32..).zip(&analog.values).map(|(sample, &value)| (f64::from(sample) / analog.rate_hz, value.into()));
        series.push(Series { name: format!("ADC ({})", analog.source.unit()), points: points.collect() });
    }
    let traces = Channel::all().filter_map(|channel| Some((channel, Trace::of(capture, channel).ok()?)));
    let mut traces: Vec<_> = traces.collect();
    if !series.is_empty() || traces.iter().any(|(_, trace)| !trace.edges.is_empty()) {
        traces.retain(|(_, trace)| !trace.edges.is_empty());
    }
    let style = if traces.is_empty() { Style::Lines } else { Style::Steps };
    for (channel, trace) in traces {
        let levels = [(0, trace.starts_high)].into_iter().chain(trace.transitions());
        let levels = levels.chain([(trace.samples, trace.is_high_at(trace.samples))]);
        let points = levels.map(|(sample, high)| (f64::from(sample) / trace.rate_hz, u8::from(high).into())).collect();
        series.push(Series { name: wiring.label(channel), points });
    }
    Plot { title: "Capture".into(), x_label: "seconds".into(), y_label: String::new(), style, series }.png()
}

pub fn plot_power(profile: &PowerProfile) -> Result<Vec<u8>> {
    let points = profile.trace.iter().map(|&[time, current, _]| (time, current)).collect();
    let series = vec![Series { name: "current".into(), points }];
    Plot { title: "Supply".into(), x_label: "seconds".into(), y_label: "amperes".into(), style: Style::Lines, series }
        .png()
}

pub fn vcd(capture: &Capture, wiring: &Wiring) -> String {
    let code = |channel: Channel| char::from(b'a' + channel.number());
    let nanoseconds = |sample: usize, rate_hz: f64| (sample as f64 * 1e9 / rate_hz).round() as u64;
    let mut text = String::from("$timescale 1 ns $end\n$scope module bench $end\n");
    let mut changes: Vec<(u64, String)> = Vec::new();
    if let Some(logic) = &capture.logic {
        text.extend(Channel::all().map(|pin| format!("$var wire 1 {} {} $end\n", code(pin), wiring.label(pin))));
        let mut before = None;
        for &(sample, word) in &logic.changes {
            let changed = Channel::all().filter(|pin| before.is_none_or(|before: u16| pin.is_high_in(before ^ word)));
            let lines = changed.map(|pin| format!("{}{}\n", u8::from(pin.is_high_in(word)), code(pin))).collect();
            changes.push((nanoseconds(sample as usize, logic.rate_hz), lines));
            before = Some(word);
        }
        changes.push((nanoseconds(logic.samples as usize, logic.rate_hz), String::new()));
    }
    if let Some(analog) = &capture.analog {
        text += &format!("$var real 64 A adc_{} $end\n", analog.source.unit());
        let samples = analog.values.iter().enumerate();
        changes.extend(samples.map(|(sample, value)| (nanoseconds(sample, analog.rate_hz), format!("r{value} A\n"))));
    }
    text += "$upscope $end\n$enddefinitions $end\n";
    changes.sort_by_key(|(time, _)| *time);
    for instant in changes.chunk_by(|a, b| a.0 == b.0) {
        text += &format!("#{}\n", instant[0].0);
        text.extend(instant.iter().map(|(_, lines)| lines.as_str()));
    }
    text
}
