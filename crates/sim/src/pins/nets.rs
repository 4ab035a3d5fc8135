//! Nets: pins that wires join, the level that their drivers and resistors agree on, and what a user does to them.

use std::str::FromStr;

use super::{Mode, Pin, Pins, Pull, Signal, Wave};
use crate::error::Error;
use crate::time::Time;

/// Long enough for the usual debouncing.
const PRESS: Time = Time::from_micros(100_000);
const MOST_VOLTS: f64 = 3.6;
const THRESHOLD_VOLTS: f64 = 1.65;

/// What acts on a net, strongest first. Drivers are wired-AND, and a floating net reads low.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Force {
    Low,
    High,
    ResistorUp,
    ResistorDown,
    AssumedOnI2c,
    ChipUp,
    ChipDown,
    AssumedOnOpenDrain,
    #[default]
    Floating,
}

/// What the board around the chip does to a pin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PinSetting {
    Level(bool),
    Volts(f64),
    /// No driver, and this resistor.
    Resistor(Pull),
    /// A button: the opposite of the pin's resting level for 100 ms.
    Press,
}

impl FromStr for PinSetting {
    type Err = Error;

    fn from_str(text: &str) -> Result<PinSetting, Error> {
        Ok(match text.trim().to_ascii_lowercase().replace(['_', '-', ' '], "").as_str() {
            "high" | "1" => PinSetting::Level(true),
            "low" | "0" => PinSetting::Level(false),
            "open" => PinSetting::Resistor(Pull::None),
            "pullup" => PinSetting::Resistor(Pull::Up),
            "pulldown" => PinSetting::Resistor(Pull::Down),
            "press" => PinSetting::Press,
            _ => {
                let volts = text.trim().strip_suffix(['v', 'V']).and_then(|number| number.trim().parse().ok());
                let volts = volts.filter(|volts| (0.0..=MOST_VOLTS).contains(volts));
                PinSetting::Volts(volts.ok_or_else(|| Error::NotAPinSetting(text.into()))?)
            }
        })
    }
}

/// A pin as a meter and a glance at its port would find it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PinState {
    pub high: bool,
    pub is_floating: bool,
    pub mode: Mode,
    /// The peripheral's line that it carries.
    pub signal: Option<Signal>,
    /// How often firmware has changed it as an output, since the board was made.
    pub toggles: u64,
    /// The frequency of a pulse train, and the share of its period for which it is high.
    pub pulses: Option<(f64, f64)>,
}

impl Pins {
    /// The pin and those that are joined to it.
    pub fn net(&self, pin: Pin) -> impl Iterator<Item = Pin> + Clone {
        let joined = self.pads.get(pin.index()).map_or(&[][..], |pad| &pad.joined);
        std::iter::once(pin).chain(joined.iter().copied())
    }

    pub fn level(&self, pin: Pin) -> bool {
        use Force::*;
        matches!(self.force(pin), High | ResistorUp | AssumedOnI2c | ChipUp | AssumedOnOpenDrain)
    }

    /// Whether a wire leads from the pin to another pin or board, or anything outside the chip drives it.
    pub fn is_connected(&self, pin: Pin) -> bool {
        let Some(pad) = self.pads.get(pin.index()) else { return false };
        !pad.joined.is_empty() || self.is_exported(pin) || pad.outside.level(self.now).is_some()
    }

    /// The voltage that the user has put on the pin's net.
    pub fn volts(&self, pin: Pin) -> Option<f64> {
        self.net(pin).find_map(|pin| self.pads.get(pin.index())?.outside_volts)
    }

    pub fn state(&self, pin: Pin) -> PinState {
        let pad = self.pads.get(pin.index()).filter(|pad| matches!(pad.config.mode, Mode::Alternate(_)));
        let lines = pad.into_iter().flat_map(|pad| &pad.lines).map(|&line| &self.lines[line]);
        let line = lines.min_by_key(|line| line.track.level(self.now).is_none());
        let pulses = line.and_then(|line| match line.track.present_wave(self.now) {
            Wave::Pulses(it) => {
                let high = if it.active_high { it.width } else { it.period - it.width };
                Some((f64::from(it.hz) / it.period as f64, high as f64 / it.period as f64))
            }
            _ => None,
        });
        PinState {
            high: self.level(pin),
            is_floating: self.force(pin) == Force::Floating,
            mode: self.mode(pin),
            signal: line.map(|line| line.signal),
            toggles: self.pads.get(pin.index()).map_or(0, |pad| pad.toggles),
            pulses,
        }
    }

    pub fn join(&mut self, one: Pin, other: Pin) {
        let mut net: Vec<Pin> = self.net(one).chain(self.net(other)).collect();
        net.sort();
        net.dedup();
        for &pin in &net {
            if let Some(pad) = self.pads.get_mut(pin.index()) {
                pad.joined = net.iter().copied().filter(|&member| member != pin).collect();
            }
        }
        self.sample();
    }

    pub fn set(&mut self, pin: Pin, setting: PinSetting) {
        let (now, level) = (self.now, self.level(pin));
        let Some(pad) = self.pads.get_mut(pin.index()) else { return };
        pad.outside_volts = pad.outside_volts.filter(|_| setting == PinSetting::Press);
        match setting {
            PinSetting::Level(high) => pad.outside.replace(Wave::Level(high)),
            PinSetting::Volts(volts) => {
                pad.outside_volts = Some(volts);
                pad.outside.replace(Wave::Level(volts > THRESHOLD_VOLTS));
            }
            PinSetting::Resistor(pull) => {
                pad.outside_pull = Some(pull);
                pad.outside.replace(Wave::Released);
            }
            PinSetting::Press => {
                // A press during another waits its turn, so that firmware sees both.
                let earlier = pad.last_press.filter(|&(ends, _)| ends + PRESS > now);
                let (starts, pressed) = earlier.map_or((now, !level), |(ends, pressed)| (ends + PRESS, pressed));
                let resting = pad.outside.final_wave();
                pad.outside.plan(Wave::Level(pressed), starts, now);
                pad.outside.plan(resting, starts + PRESS, now);
                pad.last_press = Some((starts + PRESS, pressed));
            }
        }
        pad.last_press = pad.last_press.filter(|_| setting == PinSetting::Press);
        pad.is_set_by_user = true;
        self.sample();
    }

    /// Undoes [`Pins::join`] and [`Pins::set`].
    pub(crate) fn clear_settings(&mut self) {
        for pad in &mut self.pads {
            pad.joined.clear();
            if std::mem::take(&mut pad.is_set_by_user) {
                (pad.outside_pull, pad.outside_volts, pad.last_press) = (None, None, None);
                pad.outside.replace(Wave::Released);
            }
        }
        self.sample();
    }

    /// Chooses the pins that lead to a second board.
    pub(crate) fn export(&mut self, pins: impl Iterator<Item = Pin>) {
        self.pads.iter_mut().for_each(|pad| pad.far = Force::Floating);
        self.exported.clear();
        self.exports = pins.map(|pin| (pin, Force::Floating)).collect();
        self.sample();
    }

    pub(crate) fn has_exported(&self) -> bool {
        !self.exported.is_empty()
    }

    /// The oldest change that has not reached the other board.
    pub(crate) fn take_exported(&mut self) -> Option<(Pin, Force)> {
        self.exported.pop_front()
    }

    pub(crate) fn set_far(&mut self, pin: Pin, force: Force) {
        if let Some(pad) = self.pads.get_mut(pin.index()) {
            pad.far = force;
            self.sample();
        }
    }

    pub(super) fn is_exported(&self, pin: Pin) -> bool {
        self.exports.iter().any(|export| export.0 == pin)
    }

    fn force(&self, pin: Pin) -> Force {
        let far = self.net(pin).filter_map(|pin| Some(self.pads.get(pin.index())?.far));
        far.fold(self.near_force(pin), Force::min)
    }

    /// What this board does to the net.
    pub(super) fn near_force(&self, pin: Pin) -> Force {
        self.net(pin).map(|pin| self.force_at_pad(pin)).fold(Force::Floating, Force::min)
    }

    fn force_at_pad(&self, pin: Pin) -> Force {
        let Some(pad) = self.pads.get(pin.index()) else { return Force::Floating };
        let driven = self.chip_drive(pin).into_iter().chain(pad.outside.level(self.now)).min();
        let is_open_drain = pad.config.open_drain && matches!(pad.config.mode, Mode::Output | Mode::Alternate(_));
        match (driven, pad.outside_pull, pad.config.pull) {
            (Some(false), ..) => Force::Low,
            (Some(true), ..) => Force::High,
            (_, Some(Pull::Up), _) => Force::ResistorUp,
            (_, Some(Pull::Down), _) => Force::ResistorDown,
            (_, None, _) if self.carries_i2c(pad) => Force::AssumedOnI2c,
            (.., Pull::Up) => Force::ChipUp,
            (.., Pull::Down) => Force::ChipDown,
            (_, None, _) if is_open_drain => Force::AssumedOnOpenDrain,
            _ => Force::Floating,
        }
    }
}
