//! `bench_power` and `bench_power_profile`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::uart::Listening;
use super::{Report, bench, duration_or, refuse_misplaced};
use crate::instruments::pod::{Carrier, Feature, PowerProfile, Rail, RailStatus};
use crate::instruments::{Heard, plot_power};
use crate::limits;
use crate::mcp::Call;
use base::Result;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Status,
    On,
    Off,
    Cycle,
    Reset,
    HoldReset,
    ReleaseReset,
}

#[derive(Deserialize, JsonSchema)]
pub struct PowerArgs {
    action: Action,
    /// Rail 1 (USB) or 2 (external)
    efuse: Option<Rail>,
    /// on, off: return now and switch this much later
    delay: Option<f64>,
    /// cycle, reset: time off or in reset
    off_time: Option<f64>,
    /// Regex to wait for on the UART
    until: Option<String>,
    timeout: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Power {
    /// False when `until` did not match.
    ok: bool,
    #[serde(flatten)]
    rail: Option<RailStatus>,
    /// The rail is shown as it is now, before the delay has passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pending: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reset_held: bool,
    #[serde(flatten)]
    heard: Option<Heard>,
}

pub(super) fn power(call: &Call, args: PowerArgs) -> Result<Report<Power>> {
    let (job, action) = (&call.job, args.action);
    refuse_misplaced(&[
        ("delay", args.delay.is_some_and(|delay| delay != 0.0), matches!(action, Action::On | Action::Off)),
        ("off_time", args.off_time.is_some(), matches!(action, Action::Cycle | Action::Reset)),
    ])?;
    let listening = Listening::if_asked(args.until.as_deref(), args.timeout)?;
    let delay = duration_or("delay", args.delay, 0.0)?;
    let off_time = duration_or("off_time", args.off_time, if action == Action::Cycle { 0.3 } else { 0.1 })?;
    if matches!(action, Action::Off | Action::Cycle | Action::Reset | Action::HoldReset) {
        call.settings.policy.check_halt("resetting the board or switching it off")?;
    }
    let bench = bench(call)?;
    if listening.is_some() && !matches!(action, Action::Cycle | Action::Reset) {
        bench.listen_afresh(job)?;
    }
    match action {
        Action::Status => {}
        Action::On | Action::Off => {
            bench.try_driving(job, |pod| pod.switch_power(args.efuse, action == Action::On, delay))?
        }
        Action::Cycle => bench.power_cycle(job, args.efuse, off_time, listening.is_some())?,
        Action::Reset => bench.reset(job, off_time, listening.is_some())?,
        Action::HoldReset | Action::ReleaseReset => {
            bench.try_driving(job, |pod| pod.hold_reset(action == Action::HoldReset))?
        }
    }
    let heard = listening.map(|listening| listening.after(delay).read(&bench, job)).transpose()?;
    let pending = matches!(action, Action::On | Action::Off) && !delay.is_zero() && heard.is_none();
    let (mut rail, mut reset_held) = (None, false);
    if bench.has_instruments() || action == Action::Status {
        let instruments = bench.observe(job)?;
        let is_blind = instruments.carrier() == Carrier::UsbConsole && action != Action::Status;
        rail = (!is_blind).then(|| instruments.rail_status(args.efuse)).transpose()?;
        reset_held = instruments.commands.status()?.has(Feature::Reset) && instruments.commands.is_reset_held()?;
    }
    let ok = heard.as_ref().is_none_or(|heard| heard.matched != Some(false));
    Ok(Report::new(&bench, Power { ok, rail, pending, reset_held, heard }))
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ProfileAction {
    #[default]
    Measure,
    Start,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
pub struct ProfileArgs {
    action: Option<ProfileAction>,
    /// Default 1; for start the longest, default 60
    duration: Option<f64>,
    efuse: Option<Rail>,
    /// 100 to 500
    rate_hz: Option<f64>,
    /// Points of trace to return
    points: Option<usize>,
    #[serde(default)]
    plot: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Profiled {
    running: bool,
    #[serde(flatten)]
    profile: Option<PowerProfile>,
}

pub(super) fn profile(call: &Call, args: ProfileArgs) -> Result<Report<Profiled>> {
    let bench = bench(call)?;
    let instruments = bench.observe(&call.job)?;
    let (commands, rail, rate_hz) =
        (instruments.commands, instruments.rail(args.efuse)?, args.rate_hz.unwrap_or(500.0));
    let points = args.points.unwrap_or(0).min(limits::MAX_LISTED_POINTS);
    let mut profile = match args.action.unwrap_or_default() {
        ProfileAction::Measure => {
            let kept = if args.plot { limits::MAX_POWER_POINTS } else { points };
            Some(commands.measure_power(rail, rate_hz, duration_or("duration", args.duration, 1.0)?, kept)?)
        }
        ProfileAction::Start => {
            commands.start_power_profile(rail, rate_hz, duration_or("duration", args.duration, 60.0)?).map(|()| None)?
        }
        ProfileAction::Stop => Some(commands.stop_power_profile()?),
    };
    if let Some(profile) = &mut profile {
        if args.plot {
            call.attach_png(plot_power(profile)?);
        }
        profile.average_down_to(points);
    }
    Ok(Report::new(&bench, Profiled { running: profile.is_none(), profile }))
}
