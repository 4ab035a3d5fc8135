//! The rails, their meters, and the reset line.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, drive, observe, real, seconds, session, tenths, within_range};
use crate::instruments::pod::{Feature, PowerProfile, Rail, RailStatus};
use crate::instruments::{Instruments, Lines, rounded};
use crate::limits;
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use base::Result;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("power_on", Destructive, "Switch the board's rail on.", |call, args| switch(call, args, true)),
        Tool::new("power_off", Destructive, "Switch the board's rail off.", |call, args| switch(call, args, false)),
        Tool::new("power_status", ReadOnly, "Each rail's switch, fuse, voltage and current.", status),
        Tool::new(
            "measure_power",
            Changes,
            "Current, voltage, energy and charge over a time, in steps of 100 uA.",
            measure,
        ),
        Tool::new("power_profile_start", Changes, "Start measuring power while other tools run.", start),
        Tool::new("power_profile_stop", Changes, "Stop measuring power, and return the profile.", stop),
        Tool::new("reset_target", Destructive, "Pulse, hold, release or read the board's reset line.", reset),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct SwitchArgs {
    /// Rail 1 (USB) or 2 (external); default the wiring's
    efuse: Option<Rail>,
    /// Return now, and have the pod switch this much later
    delay: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Switched {
    efuse: Rail,
    on: bool,
    delay: Option<f64>,
}

fn switch(call: &Call, SwitchArgs { efuse, delay }: SwitchArgs, on: bool) -> Result<Report<Switched>> {
    let after = seconds("delay", delay.unwrap_or(0.0))?;
    drive(call, |pod| {
        pod.switch_power(efuse, on, after).and_then(|()| Ok(Switched { efuse: pod.rail(efuse)?, on, delay }))
    })
}

#[derive(Serialize, JsonSchema)]
struct Supplies {
    internal: Supply,
    external: Supply,
    pod: Option<OwnSupply>,
}

#[derive(Serialize, JsonSchema)]
struct Supply {
    enabled: bool,
    fault: bool,
    state_valid: bool,
    monitor_ok: bool,
    bus_voltage: f64,
    current: f64,
}

#[derive(Serialize, JsonSchema)]
struct OwnSupply {
    monitor_ok: bool,
    bus_voltage: f64,
    current: f64,
    total_current: Option<f64>,
}

fn status(call: &Call, _: NoArgs) -> Result<Report<Supplies>> {
    let supply = |rail: &RailStatus| Supply {
        enabled: rail.on,
        fault: rail.fault,
        state_valid: rail.is_sensed,
        monitor_ok: rail.voltage.is_some(),
        bus_voltage: rail.voltage.unwrap_or_default(),
        current: rail.current.unwrap_or_default(),
    };
    observe(call, |pod| {
        let ([internal, external], own) = pod.commands.supplies()?;
        let pod = own.map(|(bus_voltage, current)| OwnSupply {
            monitor_ok: true,
            bus_voltage,
            current,
            total_current: internal.current.map(|board| rounded(board + current)),
        });
        Ok(Supplies { internal: supply(&internal), external: supply(&external), pod })
    })
}

#[derive(Deserialize, JsonSchema)]
struct MeasureArgs {
    duration: f64,
    efuse: Option<Rail>,
    /// 100 to 500
    #[serde(default = "real::<500>")]
    rate_hz: f64,
    #[serde(flatten)]
    trace: TraceArgs,
}

#[derive(Deserialize, JsonSchema)]
struct TraceArgs {
    /// Points of trace to return, up to 500
    #[serde(default)]
    points: u32,
}

impl TraceArgs {
    fn points(&self) -> Result<usize> {
        within_range("points", self.points, 0..=limits::MAX_LISTED_POINTS as u32)
    }
}

#[derive(Serialize, JsonSchema)]
struct Profile {
    efuse: Rail,
    adc_rate_hz: f64,
    n: u64,
    #[serde(flatten)]
    totals: PowerProfile,
    avg_power: f64,
    trace_step: f64,
    trace_current: Vec<f64>,
    trace_voltage: Vec<f64>,
}

impl Profile {
    fn of(pod: &Instruments, mut totals: PowerProfile, points: usize) -> Result<Self> {
        totals.average_down_to(points);
        let trace = std::mem::take(&mut totals.trace);
        let per = |total: f64, parts: f64| if parts > 0.0 { rounded(total / parts) } else { 0.0 };
        Ok(Self {
            efuse: pod.rail(totals.rail)?,
            adc_rate_hz: totals.meter_rate_hz,
            n: totals.samples,
            avg_power: per(totals.energy, totals.duration),
            trace_step: per(totals.duration, trace.len() as f64),
            trace_current: trace.iter().map(|[_, current, _]| *current).collect(),
            trace_voltage: trace.iter().map(|[.., voltage]| *voltage).collect(),
            totals,
        })
    }
}

fn measure(call: &Call, args: MeasureArgs) -> Result<Report<Profile>> {
    let (duration, points) = (seconds("duration", args.duration)?, args.trace.points()?);
    observe(call, |pod| {
        Profile::of(pod, pod.commands.measure_power(pod.rail(args.efuse)?, args.rate_hz, duration, points)?, points)
    })
}

#[derive(Deserialize, JsonSchema)]
struct StartArgs {
    efuse: Option<Rail>,
    #[serde(default = "real::<500>")]
    rate_hz: f64,
    #[serde(default = "real::<60>")]
    max_duration: f64,
}

#[derive(Serialize, JsonSchema)]
struct Started {
    running: bool,
    efuse: Rail,
    rate_hz: f64,
    max_duration: f64,
}

fn start(call: &Call, StartArgs { efuse, rate_hz, max_duration }: StartArgs) -> Result<Report<Started>> {
    observe(call, |pod| {
        let efuse = pod.rail(efuse)?;
        pod.commands.start_power_profile(efuse, rate_hz, seconds("max_duration", max_duration)?)?;
        session(call).lock().is_profiling = true;
        Ok(Started { running: true, efuse, rate_hz, max_duration })
    })
}

fn stop(call: &Call, args: TraceArgs) -> Result<Report<Profile>> {
    let points = args.points()?;
    session(call).lock().is_profiling = false;
    observe(call, |pod| Profile::of(pod, pod.commands.stop_power_profile()?, points))
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ResetAction {
    #[default]
    Pulse,
    Hold,
    Release,
    Status,
}

#[derive(Deserialize, JsonSchema)]
struct ResetArgs {
    #[serde(default)]
    action: ResetAction,
    /// Seconds, up to 1
    #[serde(default = "tenths::<1>")]
    pulse: f64,
}

#[derive(Serialize, JsonSchema)]
struct ResetLine {
    asserted: bool,
    supported: bool,
}

fn reset(call: &Call, args: ResetArgs) -> Result<Report<ResetLine>> {
    let work = |pod: &Instruments| {
        match args.action {
            ResetAction::Pulse => {
                call.settings.policy.check_halt("resetting the board")?;
                pod.pulse_reset(&call.job, seconds("pulse", args.pulse)?)?
            }
            ResetAction::Hold | ResetAction::Release => pod.hold_reset(args.action == ResetAction::Hold)?,
            ResetAction::Status => {}
        }
        let supported = pod.commands.status()?.has(Feature::Reset);
        Ok(ResetLine { asserted: supported && pod.commands.is_reset_held()?, supported })
    };
    if args.action == ResetAction::Status { observe(call, work) } else { drive(call, work) }
}
