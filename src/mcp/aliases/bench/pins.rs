//! The pod's pins: GPIO, resistors and pulses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, drive, is_high, observe, real, seconds, whole, within_range};
use crate::instruments::pod::{Channel, Feature, GpioMode, IoVoltage, PinState};
use crate::instruments::{Instruments, rounded};
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("set_pull", Changes, "Switch resistors: LA1 to LA6 pull up, LA7 and LA8 down.", set_pull),
        Tool::new("pull_status", ReadOnly, "The resistors of LA1 to LA8.", pull_status),
        Tool::new("la_pins", ReadOnly, "Each pin's owner, mode, resistor and level.", la_pins),
        Tool::new("gpio_mode", Destructive, "Claim pins as inputs, outputs or open drains.", gpio_mode),
        Tool::new("gpio_write", Destructive, "Drive pins to a level.", gpio_write),
        Tool::new("gpio_read", ReadOnly, "The level of pins, by default all.", gpio_read),
        Tool::new(
            "gpio_wait",
            ReadOnly,
            "Poll a pin for a level. A triggered capture also sees short pulses.",
            gpio_wait,
        ),
        Tool::new("gpio_pulse", Destructive, "Start pulses that are `width` high and as long low.", gpio_pulse),
        Tool::new("gpio_release", Changes, "Free GPIO pins, by default all.", gpio_release),
        Tool::new("la_step", Destructive, "Start a stepper's pulse train; `delay` is half its period.", la_step),
    ]
}

fn channels(pod: &Instruments, names: &[String]) -> Result<Vec<Channel>> {
    let wiring = pod.wiring()?;
    names.iter().map(|name| wiring.pin(name)).collect()
}

/// The states of these pins, in their order.
fn states(pod: &Instruments, pins: &[Channel]) -> Result<Vec<PinState>> {
    let all = pod.commands.pins()?;
    Ok(pins.iter().filter_map(|pin| all.iter().find(|state| state.channel == *pin).cloned()).collect())
}

#[derive(Deserialize, JsonSchema)]
struct PullArgs {
    /// 1 to 8
    las: Vec<Channel>,
    enabled: bool,
}

#[derive(Serialize, JsonSchema)]
struct Pulls {
    channels: Vec<Pull>,
}

#[derive(Serialize, JsonSchema)]
struct Pull {
    la: Channel,
    enabled: bool,
    direction: String,
    ohms: String,
    available: bool,
}

fn pulls(pod: &Instruments, pins: &[Channel]) -> Result<Pulls> {
    // The firmware that brought the lease also brought resistors at 1.8 V.
    let status = pod.commands.status()?;
    let available = status.io_voltage().is_some_and(|voltage| voltage == IoVoltage::V3_3 || status.has(Feature::Lease));
    let pull = |state: PinState| {
        state.resistor.map(|it| Pull { la: state.channel, enabled: it.on, direction: it.dir, ohms: it.ohms, available })
    };
    Ok(Pulls { channels: states(pod, pins)?.into_iter().filter_map(pull).collect() })
}

fn set_pull(call: &Call, args: PullArgs) -> Result<Report<Pulls>> {
    if args.las.is_empty() || args.las.iter().any(|pin| pin.number() > 8) {
        return Err(Error::invalid_argument("`las` lists pins from 1 to 8"));
    }
    let names: Vec<String> = args.las.iter().map(Channel::to_string).collect();
    drive(call, |pod| pod.set_pulls(&names, args.enabled).and_then(|_| pulls(pod, &args.las)))
}

fn pull_status(call: &Call, _: NoArgs) -> Result<Report<Pulls>> {
    observe(call, |pod| pulls(pod, &Vec::from_iter(Channel::all())))
}

#[derive(Serialize, JsonSchema)]
struct Pin {
    la: Channel,
    function: String,
    gpio: Option<GpioMode>,
    /// As commanded.
    level: Option<u8>,
    pull: Option<String>,
    pull_ohms: Option<String>,
    pull_on: bool,
    in_use: bool,
}

#[derive(Serialize, JsonSchema)]
struct Level {
    la: Channel,
    level: u8,
}

impl From<&PinState> for Pin {
    fn from(state: &PinState) -> Self {
        let (pull, pull_ohms) = state.resistor.clone().map(|resistor| (resistor.dir, resistor.ohms)).unzip();
        Self {
            la: state.channel,
            function: state.owner.clone().unwrap_or("none".into()),
            gpio: state.mode,
            level: state.commanded,
            pull,
            pull_ohms,
            pull_on: state.pull().is_some(),
            in_use: state.owner.is_some(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Pins {
    pins: Vec<Pin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    levels: Option<Vec<Level>>,
}

#[derive(Serialize, JsonSchema)]
struct Levels {
    levels: Vec<Level>,
}

fn levels(states: &[PinState]) -> Vec<Level> {
    states.iter().map(|state| Level { la: state.channel, level: state.high.into() }).collect()
}

fn la_pins(call: &Call, _: NoArgs) -> Result<Report<Pins>> {
    observe(call, |pod| {
        let states = pod.commands.pins()?;
        Ok(Pins { pins: states.iter().map(Pin::from).collect(), levels: Some(levels(&states)) })
    })
}

#[derive(Deserialize, JsonSchema)]
struct ModeArgs {
    la: Vec<String>,
    #[serde(default = "output")]
    mode: GpioMode,
    /// 0 or 1
    level: Option<u32>,
}

fn output() -> GpioMode {
    GpioMode::Output
}

fn gpio_mode(call: &Call, args: ModeArgs) -> Result<Report<Pins>> {
    let high = args.level.map(|level| is_high("level", level)).transpose()?;
    drive(call, |pod| {
        pod.write_pins(&args.la, Some(args.mode), high)?;
        Ok(Pins { pins: states(pod, &channels(pod, &args.la)?)?.iter().map(Pin::from).collect(), levels: None })
    })
}

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    la: Vec<String>,
    /// 0 or 1
    level: u32,
}

#[derive(Serialize, JsonSchema)]
struct Written {
    la: Vec<Channel>,
    level: u32,
}

fn gpio_write(call: &Call, WriteArgs { la, level }: WriteArgs) -> Result<Report<Written>> {
    let high = is_high("level", level)?;
    drive(call, |pod| {
        pod.write_pins(&la, None, Some(high)).and_then(|_| Ok(Written { la: channels(pod, &la)?, level }))
    })
}

#[derive(Deserialize, JsonSchema)]
struct SomePins {
    #[serde(default)]
    la: Vec<String>,
}

fn gpio_read(call: &Call, args: SomePins) -> Result<Report<Levels>> {
    observe(call, |pod| {
        let read = pod.read_pins(&args.la)?.pins;
        let order = if args.la.is_empty() { Channel::all().collect() } else { channels(pod, &args.la)? };
        let level = |la: Channel| read.iter().find(|pin| pin.la == la).map(|pin| Level { la, level: pin.level });
        Ok(Levels { levels: order.into_iter().filter_map(level).collect() })
    })
}

#[derive(Serialize, JsonSchema)]
struct Released {
    /// Empty for all.
    released: Vec<Channel>,
}

fn gpio_release(call: &Call, args: SomePins) -> Result<Report<Released>> {
    drive(call, |pod| pod.release_pins(&args.la).and_then(|_| Ok(Released { released: channels(pod, &args.la)? })))
}

#[derive(Deserialize, JsonSchema)]
struct WaitArgs {
    la: String,
    #[serde(default = "whole::<1>")]
    level: u32,
    #[serde(default = "real::<5>")]
    timeout: f64,
}

#[derive(Serialize, JsonSchema)]
struct Waited {
    la: Channel,
    level: u32,
    reached: bool,
    waited: f64,
}

fn gpio_wait(call: &Call, WaitArgs { la, level, timeout }: WaitArgs) -> Result<Report<Waited>> {
    let (high, timeout, clock) = (is_high("level", level)?, seconds("timeout", timeout)?, bench(call)?.clock().clone());
    observe(call, |pod| {
        let start = clock.now();
        let reached = pod.wait_for_pins(std::slice::from_ref(&la), high, timeout)?.ok;
        let waited = rounded(clock.now().saturating_sub(start).as_secs_f64());
        Ok(Waited { la: pod.wiring()?.pin(&la)?, level, reached, waited })
    })
}

#[derive(Deserialize, JsonSchema)]
struct PulseArgs {
    la: String,
    width: f64,
    #[serde(default = "whole::<1>")]
    count: u32,
}

#[derive(Serialize, JsonSchema)]
struct Pulsed {
    la: Channel,
    count: u32,
    width: f64,
}

fn gpio_pulse(call: &Call, PulseArgs { la, width, count }: PulseArgs) -> Result<Report<Pulsed>> {
    drive(call, |pod| {
        pod.start_pulses(&la, seconds("width", width)?, within_range("count", count, 1..=65535)?, None)?;
        Ok(Pulsed { la: pod.wiring()?.pin(&la)?, count, width })
    })
}

#[derive(Deserialize, JsonSchema)]
struct StepArgs {
    la: Channel,
    steps: u16,
    delay: f64,
    dir_la: Option<Channel>,
    /// The level of dir_la
    #[serde(default)]
    direction: u32,
}

#[derive(Serialize, JsonSchema)]
struct Stepping {
    la: Channel,
    steps: u16,
    delay: f64,
    status: &'static str,
}

fn la_step(call: &Call, StepArgs { la, steps, delay, dir_la, direction }: StepArgs) -> Result<Report<Stepping>> {
    let (dir_pin, high) = (dir_la.map(|pin| pin.to_string()), is_high("direction", direction)?);
    drive(call, |pod| {
        pod.start_pulses(&la.to_string(), seconds("delay", delay)?, steps, dir_pin.as_deref().map(|pin| (pin, high)))?;
        Ok(Stepping { la, steps, delay, status: "started" })
    })
}
