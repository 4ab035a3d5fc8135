//! The pod's pins as inputs and outputs, by their names in the wiring.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::Instruments;
use crate::instruments::pod::{Channel, Direction, GpioMode, Wiring};
use base::{Error, ErrorCode, Result};

const POLL: Duration = Duration::from_millis(5);
const LONGEST_AWAITED_TRAIN: Duration = Duration::from_secs(5);
pub(super) const STILL_PULSING: &str = "A pulse train is still running, and the pod has no command to stop it.";

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Pin {
    pub la: Channel,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// As measured: 0 or 1.
    pub level: u8,
    /// For an active-low signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<GpioMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PinLevels {
    /// False when a pin is not at the level that was written or waited for.
    pub ok: bool,
    pub pins: Vec<Pin>,
}

impl PinLevels {
    fn expecting(pins: Vec<Pin>, high: Option<bool>) -> Self {
        Self { ok: high.is_none_or(|high| pins.iter().all(|pin| pin.level == u8::from(high))), pins }
    }
}

impl Instruments<'_> {
    /// The state of the named pins, or of all if `names` is empty. It changes nothing on the pod.
    pub fn pin_table(&self, names: &[String]) -> Result<Vec<Pin>> {
        let wiring = self.wiring()?;
        let wanted = channels(&wiring, names)?;
        let states =
            self.commands.pins()?.into_iter().filter(|state| wanted.is_empty() || wanted.contains(&state.channel));
        let pins: Vec<Pin> = states
            .map(|state| Pin {
                pull: state.pull(),
                la: state.channel,
                name: wiring.name_of(state.channel),
                level: state.high.into(),
                active: wiring.signal_on(state.channel).filter(|signal| signal.active_low).map(|_| !state.high),
                owner: state.owner,
                mode: state.mode,
            })
            .collect();
        match wanted.iter().find(|channel| pins.iter().all(|pin| pin.la != **channel)) {
            Some(missing) => Err(Error::new(ErrorCode::Unsupported, format!("this pod has no {missing}"))),
            None => Ok(pins),
        }
    }

    pub fn read_pins(&self, names: &[String]) -> Result<PinLevels> {
        self.wired()?;
        Ok(PinLevels::expecting(self.pin_table(names)?, None))
    }

    /// Claims the pins and drives them, then reads them back. Without `mode`, each keeps its mode or takes the wiring's.
    pub fn write_pins(&self, names: &[String], mode: Option<GpioMode>, high: Option<bool>) -> Result<PinLevels> {
        let wiring = self.wired()?;
        let pins = self.pin_table(some(names)?)?;
        let modes =
            pins.iter().map(|pin| mode.map_or_else(|| output_mode(&wiring, pin), Ok)).collect::<Result<Vec<_>>>()?;
        if let Some(pin) = pins.iter().find(|pin| pin.owner.is_some() && pin.mode.is_none()) {
            // Another function owns this pin. Claiming it first gets the pod's refusal before any other pin changes.
            self.commands.claim_pins(&[pin.la], GpioMode::Input, None)?;
        }
        let high = high.filter(|_| mode != Some(GpioMode::Input));
        for (pin, mode) in pins.iter().zip(modes) {
            let inactive = wiring.signal_on(pin.la).filter(|signal| signal.active_low && mode != GpioMode::Input);
            self.commands.claim_pins(&[pin.la], mode, high.or(inactive.map(|_| true)))?;
        }
        let levels = PinLevels::expecting(self.pin_table(names)?, high);
        if !levels.ok {
            self.bench
                .note("A pin is not at the level written: the board drives it too, or an open drain has no pull-up.");
        }
        Ok(levels)
    }

    /// Polls, so a pulse of a few milliseconds can be missed. A triggered capture misses none.
    pub fn wait_for_pins(&self, names: &[String], high: bool, timeout: Duration) -> Result<PinLevels> {
        self.wired()?;
        let deadline = self.bench.clock.deadline(timeout);
        loop {
            let is_late = deadline.has_passed();
            let levels = PinLevels::expecting(self.pin_table(some(names)?)?, Some(high));
            if levels.ok || is_late {
                return deadline.check_covered().map(|()| levels);
            }
            deadline.pause(POLL, self.job)?;
        }
    }

    /// `direction` is a pin to hold at a level meanwhile.
    pub fn start_pulses(&self, name: &str, width: Duration, count: u16, direction: Option<(&str, bool)>) -> Result<()> {
        let wiring = self.wired()?;
        let names: Vec<String> = [name].into_iter().chain(direction.map(|(name, _)| name)).map(String::from).collect();
        for pin in self.pin_table(&names)? {
            if output_mode(&wiring, &pin)? == GpioMode::OpenDrain {
                return Err(Error::invalid_argument(format!("pulses would drive the open-drain pin {} high", pin.la))
                    .hint("Write it low and then high."));
            }
        }
        let direction = direction.map(|(name, high)| wiring.pin(name).map(|pin| (pin, high))).transpose()?;
        self.commands.pulse(wiring.pin(name)?, width, count, direction)
    }

    /// Like [`Self::start_pulses`], but waits for the end of a short train.
    pub fn pulse(&self, name: &str, width: Duration, count: u16, direction: Option<(&str, bool)>) -> Result<()> {
        self.start_pulses(name, width, count, direction)?;
        let length = width.saturating_mul(2 * u32::from(count));
        if length > LONGEST_AWAITED_TRAIN {
            self.bench.note(format!("The pulses go on for {:.0} s, and nothing can stop them.", length.as_secs_f64()));
            return Ok(());
        }
        self.bench.clock.sleep(length, self.job)?;
        let deadline = self.bench.clock.deadline(LONGEST_AWAITED_TRAIN);
        while is_pulsing(self.pin_table(&[])?.iter().map(|pin| &pin.owner)) && !deadline.has_passed() {
            deadline.pause(POLL, self.job)?;
        }
        Ok(())
    }

    pub fn set_pulls(&self, names: &[String], on: bool) -> Result<PinLevels> {
        channels(&self.wired()?, some(names)?)?.into_iter().try_for_each(|pin| self.commands.set_pull(pin, on))?;
        self.read_pins(names)
    }

    /// Releases the named pins, or all if `names` is empty.
    pub fn release_pins(&self, names: &[String]) -> Result<PinLevels> {
        self.commands.release_pins(&channels(&self.wired()?, names)?)?;
        let levels = self.read_pins(names)?;
        let ok = !is_pulsing(levels.pins.iter().map(|pin| &pin.owner));
        if !ok {
            self.bench.note(STILL_PULSING);
        }
        Ok(PinLevels { ok, ..levels })
    }
}

/// Whether one of the pins that have these owners is putting out a pulse train.
pub(super) fn is_pulsing<'a>(owners: impl IntoIterator<Item = &'a Option<String>>) -> bool {
    owners.into_iter().flatten().any(|owner| owner.starts_with("step"))
}

fn channels(wiring: &Wiring, names: &[String]) -> Result<Vec<Channel>> {
    names.iter().map(|name| wiring.pin(name)).collect()
}

fn some(names: &[String]) -> Result<&[String]> {
    if names.is_empty() { Err(Error::invalid_argument("no pin is named").hint("Give `pins`.")) } else { Ok(names) }
}

/// How to drive a pin when the caller did not say. Fails for a pin that the board may be driving.
fn output_mode(wiring: &Wiring, pin: &Pin) -> Result<GpioMode> {
    let purpose = match (pin.mode, wiring.signal_on(pin.la).map(|signal| signal.direction)) {
        (Some(mode @ (GpioMode::Output | GpioMode::OpenDrain)), _) => return Ok(mode),
        (_, Some(Direction::OpenDrain)) => return Ok(GpioMode::OpenDrain),
        (_, Some(Direction::Input)) => "an input of the pod",
        (None, None) if pin.name.is_some() && pin.owner.is_none() => "part of a bus",
        _ => return Ok(GpioMode::Output),
    };
    Err(Error::new(
        ErrorCode::PinConflict,
        format!("the wiring has {} ({}) as {purpose}", pin.la, wiring.label(pin.la)),
    )
    .hint("To drive it all the same, write it with `mode` given."))
}
