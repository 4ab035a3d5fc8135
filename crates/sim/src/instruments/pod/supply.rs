//! The pod's supply rails and their meters. Rail 1 feeds the board; nothing is connected to rail 2.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Pod, Refusal, Reply, Request, whole};
use crate::Activity;
use crate::time::Time;

const RAIL_MILLIVOLTS: f64 = 5000.0;
const METER_STEP_MICROAMPERES: f64 = 100.0;
const FASTEST_METER_HZ: u64 = 365;

#[derive(Default)]
pub struct Supply {
    pub holds_reset: bool,
    external_on: bool,
    /// When rail 2 will be switched, and whether on. Nothing depends on that rail, so it needs no event.
    external_switch: Option<(Time, bool)>,
    profile: Option<Profile>,
    profiles_started: u64,
}

struct Profile {
    rail: u64,
    rate_hz: u64,
    points: usize,
    started: Time,
    ends: Time,
    /// Seconds, microamperes and millivolts.
    samples: Vec<[f64; 3]>,
    is_over: bool,
}

impl Pod {
    pub(super) fn switch_rail(&self, request: &Request) -> Reply {
        let (rail, on) = (request.number("efuse", 1..=2, None)?, request.number("state", 0..=1, None)? == 1);
        let delay = request.number("delay_ms", 0..=600_000, Some(0))?;
        let after_delay = |now: Time| Some((now + Time::from_micros(1000 * delay), on));
        if rail == 1 {
            self.with_bench(|bench, pins| bench.supply_switch = after_delay(pins.now()));
        } else {
            let external_on = self.is_external_on();
            let mut supply = self.supply.lock();
            (supply.external_on, supply.external_switch) = (external_on, after_delay(self.board.now()));
        }
        Ok(json!({"efuse": rail, "enabled": u8::from(on), "delay_ms": delay}))
    }

    pub(super) fn rail_switches(&self) -> Value {
        let switch = |on: bool| json!({"enabled": u8::from(on), "fault": 0, "valid": 1});
        let external = switch(self.is_external_on());
        json!({"efuse1": switch(self.board.is_powered()), "efuse2": external, "status_supported": true})
    }

    fn is_external_on(&self) -> bool {
        let supply = self.supply.lock();
        supply.external_switch.filter(|(at, _)| *at <= self.board.now()).map_or(supply.external_on, |(_, on)| on)
    }

    pub(super) fn rail_meters(&self) -> Value {
        let meter = |(current, voltage)| json!({"ok": true, "bus_mv": whole(voltage), "current_ua": whole(current)});
        json!({"internal": meter(self.measure(1)), "external": meter(self.measure(2))})
    }

    pub(super) fn start_profile(&self, request: &Request, duration_key: &str) -> Reply {
        let (rail, rate_hz) =
            (request.number("efuse", 1..=2, Some(1))?, request.number("rate_hz", 100..=500, Some(500))?);
        let duration = Time::from_micros(1000 * request.number(duration_key, 1..=600_000, None)?);
        let points = request.number("keep_samples", 0..=4096, Some(0))? as usize;
        let mut supply = self.supply.lock();
        if supply.profile.as_ref().is_some_and(|profile| !profile.is_over) {
            return Err("busy: a power profile is running".into());
        }
        let (started, (current, voltage)) = (self.board.now(), self.measure(rail));
        let samples = vec![[0.0, current, voltage]];
        supply.profile =
            Some(Profile { rail, rate_hz, points, started, ends: started + duration, samples, is_over: false });
        supply.profiles_started += 1;
        let ticket = supply.profiles_started;
        self.in_background(move |pod| {
            while pod.sample_profile(ticket) {
                pod.board.run_for(Duration::from_micros(1_000_000 / rate_hz.min(FASTEST_METER_HZ)));
            }
        })?;
        Ok(json!({"started": true, "efuse": rail, "rate_hz": rate_hz}))
    }

    pub(super) fn profile_status(&self) -> Value {
        let supply = self.supply.lock();
        let Some(profile) = &supply.profile else { return json!({"running": false}) };
        let elapsed = whole(profile.seconds() * 1e3);
        json!({"running": !profile.is_over, "efuse": profile.rail, "elapsed_ms": elapsed, "n": profile.samples.len()})
    }

    pub(super) fn is_profiling(&self) -> bool {
        self.supply.lock().profile.as_ref().is_some_and(|profile| !profile.is_over)
    }

    /// `was_open_ended` says that it was meant to run until stopped.
    pub(super) fn stop_profile(&self, was_open_ended: bool) -> Result<Vec<Value>, Refusal> {
        let profile = self.supply.lock().profile.take().ok_or("no power profile running")?;
        Ok(profile.chunks(was_open_ended && profile.is_over))
    }

    /// Returns whether the profile is still being recorded.
    fn sample_profile(&self, ticket: u64) -> bool {
        let mut supply = self.supply.lock();
        let is_ours = supply.profiles_started == ticket;
        let Some(profile) = supply.profile.as_mut().filter(|_| is_ours) else { return false };
        let (now, (current, voltage)) = (self.board.now().min(profile.ends), self.measure(profile.rail));
        profile.samples.push([(now - profile.started).as_secs_f64(), current, voltage]);
        profile.is_over = now == profile.ends;
        !profile.is_over
    }

    /// Microamperes and millivolts. The currents are plausible for an F4, and no more than that.
    fn measure(&self, rail: u64) -> (f64, f64) {
        let current = match self.board.activity() {
            _ if rail != 1 => return (0.0, 0.0),
            Activity::Off => return (0.0, 0.0),
            Activity::Stopped => 100.0,
            Activity::Reset => 1000.0,
            Activity::Sleeping { hz } => 1000.0 + f64::from(hz) * 80e-6,
            Activity::Running { hz } => 1000.0 + f64::from(hz) * 250e-6,
        };
        ((current / METER_STEP_MICROAMPERES).round() * METER_STEP_MICROAMPERES, RAIL_MILLIVOLTS)
    }

    fn in_background(&self, work: impl FnOnce(Pod) + Send + 'static) -> Result<(), Refusal> {
        let pod = self.clone();
        thread::Builder::new().name("pod supply".into()).spawn(move || work(pod)).map(drop).map_err(|_| "busy".into())
    }
}

impl Profile {
    fn seconds(&self) -> f64 {
        self.samples.last().map_or(0.0, |[seconds, ..]| *seconds)
    }

    fn chunks(&self, truncated: bool) -> Vec<Value> {
        let column =
            |samples: &[[f64; 3]], index: usize| samples.iter().map(|sample| sample[index]).collect::<Vec<_>>();
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let least = |values: &[f64]| whole(values.iter().copied().fold(f64::INFINITY, f64::min));
        let most = |values: &[f64]| whole(values.iter().copied().fold(0.0, f64::max));
        let integral = |of: fn(&[f64; 3]) -> f64| {
            whole(self.samples.windows(2).map(|pair| of(&pair[0]) * (pair[1][0] - pair[0][0])).sum())
        };
        let group = self.samples.len().div_ceil(self.points.max(1));
        let trace = |index, scale: f64| -> Vec<i64> {
            self.samples
                .chunks(group)
                .take(self.points)
                .map(|group| whole(mean(&column(group, index)) * scale))
                .collect()
        };
        let (current, voltage, count) = (column(&self.samples, 1), column(&self.samples, 2), self.samples.len());
        let statistics = json!({
            "efuse": self.rail, "rate_hz": whole((count - 1) as f64 / self.seconds().max(1e-3)), "adc_rate_hz": self.rate_hz,
            "n": count, "duration_ms": whole(self.seconds() * 1e3),
            "avg_ua": whole(mean(&current)), "min_ua": least(&current), "peak_ua": most(&current),
            "avg_mv": whole(mean(&voltage)), "min_mv": least(&voltage), "max_mv": most(&voltage),
            "energy_uj": integral(|sample| sample[1] * sample[2] / 1e3), "charge_uc": integral(|sample| sample[1]),
            "fault": false, "truncated": truncated,
        });
        vec![
            json!({"t_us": trace(0, 1e6), "current_ua": trace(1, 1.0), "bus_mv": trace(2, 1.0)}),
            json!({"stats": statistics}),
        ]
    }
}
