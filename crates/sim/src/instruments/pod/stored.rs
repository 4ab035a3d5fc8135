//! What a pod keeps over a restart: its calibration and its network settings.
//!
//! The simulated converters are exact and there is no network adapter, so these are kept and reported, and change nothing.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Pod, Reply, Request, whole};
use crate::instruments::analog::{ADC_OFFSET_VOLTS, ADC_VOLTS_PER_COUNT, FULL_SCALE, Output, count_of};

const DAC_PATHS: [&str; 3] = ["3v3", "5v", "12v"];
const ADC_SOURCES: [&str; 3] = ["cal1", "cal2", "ext"];
/// A pod takes a larger correction for a mistake in the measurement.
const MOST_GAIN_PPM: f64 = 50_000.0;

#[derive(Default)]
pub struct Stored {
    has_offset: bool,
    dac_lines: BTreeMap<String, Value>,
    adc_gains: BTreeMap<String, Value>,
    usb_network_is_off: bool,
    https_only: bool,
}

impl Pod {
    pub(super) fn calibrate(&self, request: &Request) -> Reply {
        let stored = &mut self.kept.lock().stored;
        let mut reply = json!({"source": "current_in"});
        if request.has("clear") {
            let clears = |part| request.flag("clear") || request.text("clear") == Some(part);
            stored.has_offset &= !clears("offset");
            stored.dac_lines.retain(|_, _| !clears("dac"));
            stored.adc_gains.retain(|_, _| !clears("adc"));
        } else if let Some(path) = request.text("dac") {
            let line = dac_line(request)?;
            stored
                .dac_lines
                .insert(Some(path).filter(|path| DAC_PATHS.contains(path)).ok_or("invalid dac")?.into(), line);
        } else if let Some(source) = request.text("adc") {
            let source = Some(source).filter(|source| ADC_SOURCES.contains(source)).ok_or("invalid adc")?;
            stored.adc_gains.insert(source.into(), json!(0));
            reply["measured"] = json!({"v1_uv": 1_000_000, "v2_uv": 3_000_000, "r1_uv": 1_000_000, "r2_uv": 3_000_000, "residual_uv": 0});
        } else if request.has("source") {
            request.text("source").filter(|source| *source == "current_in").ok_or("invalid source")?;
            stored.has_offset = true;
            reply = json!({"source": "current_in", "count": count_of(0.0), "span": 0, "samples": 256});
        }
        let table = |names: [&str; 3], entries: &BTreeMap<String, Value>| -> Value {
            names.into_iter().map(|name| (name, json!(entries.get(name)))).collect()
        };
        for (key, value) in [
            ("calibrated", json!(stored.has_offset)),
            ("offset_uv", json!(0)),
            ("a_uv", json!(whole(ADC_OFFSET_VOLTS * 1e6))),
            ("b_nv", json!(whole(ADC_VOLTS_PER_COUNT * 1e9))),
            ("dac", table(DAC_PATHS, &stored.dac_lines)),
            ("adc_gain_ppm", table(ADC_SOURCES, &stored.adc_gains)),
            ("dmm", json!(stored.dac_lines.len() + stored.adc_gains.len() > 0)),
        ] {
            reply[key] = value;
        }
        Ok(reply)
    }

    pub(super) fn usb_network(&self, request: &Request) -> Reply {
        let is_off = &mut self.kept.lock().stored.usb_network_is_off;
        *is_off = request.text("set").map_or(*is_off, |setting| setting == "off");
        Ok(json!({"setting": if *is_off { "off" } else { "on" }}))
    }

    pub(super) fn lan_tls(&self, request: &Request) -> Reply {
        let https_only = &mut self.kept.lock().stored.https_only;
        *https_only = request.get("https_only")?.unwrap_or(*https_only);
        Ok(
            json!({"port": 8443, "https_only": *https_only, "sessions": 0, "error": "the simulated pod has no certificate"}),
        )
    }
}

/// The straight line through two measured points.
fn dac_line(request: &Request) -> Reply {
    let output: Output = request.require("dac")?;
    let point = |code, microvolts| -> Result<(f64, f64), String> {
        Ok((request.number(code, 0..=65535, None)? as f64, request.require::<f64>(microvolts)? / 1e6))
    };
    let (first, second) = (point("code1", "uv1")?, point("code2", "uv2")?);
    let slope = (second.1 - first.1) / (second.0 - first.0);
    let (start, nominal) = (first.1 - slope * first.0, (output.level(FULL_SCALE) - output.level(0.0)) / FULL_SCALE);
    let gain_ppm = Some((slope / nominal - 1.0) * 1e6).filter(|ppm| ppm.abs() <= MOST_GAIN_PPM);
    let gain_ppm = gain_ppm.ok_or("the points are too far from the built-in line")?;
    let offset = start + slope * output.code(0.0).unwrap_or_default();
    Ok(json!({
        "a_uv": whole(start * 1e6), "b_pv": whole(slope * 1e12), "offset_uv": whole(offset * 1e6), "gain_ppm": whole(gain_ppm),
    }))
}
