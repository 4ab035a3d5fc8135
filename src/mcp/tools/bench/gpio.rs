//! `bench_gpio`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Report, bench, duration, duration_or, needed, refuse_misplaced};
use crate::instruments::PinLevels;
use crate::instruments::pod::GpioMode;
use crate::mcp::Call;
use base::{Error, Result};

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Read,
    Write,
    Wait,
    Pulse,
    PullOn,
    PullOff,
    Release,
}

#[derive(Deserialize, JsonSchema)]
pub struct GpioArgs {
    action: Action,
    /// read, release: default all. Pins 1-6 can pull up, 7-8 down
    #[serde(default)]
    pins: Vec<String>,
    /// 0 or 1, as on the wire. pulse: that of dir_pin
    level: Option<u8>,
    /// write: default from the wiring
    mode: Option<GpioMode>,
    /// wait: default 5
    timeout: Option<f64>,
    /// pulse: time high, and low between
    width: Option<f64>,
    count: Option<u16>,
    /// pulse: a stepper's direction pin
    dir_pin: Option<String>,
}

pub(super) fn gpio(call: &Call, args: GpioArgs) -> Result<Report<PinLevels>> {
    if args.level > Some(1) {
        return Err(Error::invalid_argument("`level` is 0 or 1"));
    }
    let (is_write, is_pulse) = (matches!(args.action, Action::Write), matches!(args.action, Action::Pulse));
    let takes_level = is_write || is_pulse || matches!(args.action, Action::Wait);
    refuse_misplaced(&[
        ("level", args.level.is_some(), takes_level),
        ("mode", args.mode.is_some(), is_write),
        ("width", args.width.is_some(), is_pulse),
        ("count", args.count.is_some(), is_pulse),
        ("dir_pin", args.dir_pin.is_some(), is_pulse),
    ])?;
    let (bench, job, pins, high) = (bench(call)?, &call.job, &args.pins, args.level.map(|level| level == 1));
    let levels = match args.action {
        Action::Read => bench.observe(job)?.read_pins(pins)?,
        Action::Wait => {
            bench.observe(job)?.wait_for_pins(pins, high.unwrap_or(true), duration_or("timeout", args.timeout, 5.0)?)?
        }
        Action::Write if args.mode.is_none() => {
            let high = needed("level", high)?;
            bench.try_driving(job, |pod| pod.write_pins(pins, None, Some(high)))?
        }
        Action::Write => bench.try_driving(job, |pod| pod.write_pins(pins, args.mode, high))?,
        Action::PullOn => bench.try_driving(job, |pod| pod.set_pulls(pins, true))?,
        Action::PullOff => bench.try_driving(job, |pod| pod.set_pulls(pins, false))?,
        Action::Release => bench.try_driving(job, |pod| pod.release_pins(pins))?,
        Action::Pulse => {
            let [pin] = &pins[..] else { return Err(Error::invalid_argument("pulses go to one pin")) };
            let width = needed("width", duration("width", args.width)?)?;
            let direction = args.dir_pin.as_deref().map(|pin| (pin, high.unwrap_or(false)));
            bench.try_driving(job, |pod| pod.pulse(pin, width, args.count.unwrap_or(1), direction))?;
            bench.observe(job)?.read_pins(pins)?
        }
    };
    Ok(Report::new(&bench, levels))
}
