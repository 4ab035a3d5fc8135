//! The chip's pins over virtual time: driven from inside by GPIO or a peripheral, and from outside by the bench.

mod names;
mod observe;
mod routing;
mod serial;
mod track;

use std::collections::VecDeque;

pub use names::{Pin, Signal};
pub use observe::{Edge, Listener};
pub(crate) use routing::Function;
pub use serial::{Parity, SerialFormat, misheard};
pub use track::{Pulses, Wave};

use self::observe::Observed;
use self::routing::Line;
use self::track::Track;
use super::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pull {
    #[default]
    None,
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Input,
    Output,
    Alternate(u8),
    Analog,
}

/// What a GPIO port's registers say about one pin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PadConfig {
    pub mode: Mode,
    pub open_drain: bool,
    pub pull: Pull,
    pub output: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Pad {
    config: PadConfig,
    /// Indices of the peripheral lines routed here.
    lines: Vec<usize>,
    outside: Track,
    /// `None` until the bench decides. Until then an I2C line has the pull-up that every board gives it.
    outside_pull: Option<Pull>,
    serial_ends: Time,
}

#[derive(Clone, Default, PartialEq)]
pub struct Pins {
    now: Time,
    pads: Vec<Pad>,
    lines: Vec<Line>,
    rerouted: bool,
    observed: Vec<Observed>,
    next_change: Option<Time>,
    notices: VecDeque<(Listener, Edge)>,
}

impl Pins {
    pub(super) fn new(functions: &[Function]) -> Pins {
        let pads = (0..usize::from(names::PORTS) * 16).map(|_| Pad::default()).collect();
        Pins { pads, lines: functions.iter().map(Line::new).collect(), ..Pins::default() }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Drivers are wired-AND. With no driver an outside resistor decides, then the chip's; a floating pin reads low.
    pub fn level(&self, pin: Pin) -> bool {
        let Some(pad) = self.pads.get(pin.index()) else { return false };
        match (self.chip_drive(pin), pad.outside.level(self.now)) {
            (Some(chip), Some(outside)) => chip && outside,
            (Some(high), None) | (None, Some(high)) => high,
            (None, None) => match pad.outside_pull {
                None if self.carries_i2c(pad) => true,
                None | Some(Pull::None) => pad.config.pull == Pull::Up,
                Some(pull) => pull == Pull::Up,
            },
        }
    }

    /// Whether anything outside the chip drives the pin.
    pub fn is_driven_from_outside(&self, pin: Pin) -> bool {
        self.pads.get(pin.index()).is_some_and(|pad| pad.outside.level(self.now).is_some())
    }

    /// The level that the chip drives, or `None` where it leaves the pin floating.
    pub fn chip_drive(&self, pin: Pin) -> Option<bool> {
        let pad = self.pads.get(pin.index())?;
        let high = match pad.config.mode {
            Mode::Output => pad.config.output,
            // With AFIO several peripherals can share a pin, and a low one wins.
            Mode::Alternate(_) => pad.lines.iter().filter_map(|&line| self.lines[line].track.level(self.now)).min()?,
            Mode::Input | Mode::Analog => return None,
        };
        (!high || !pad.config.open_drain).then_some(high)
    }

    pub fn mode(&self, pin: Pin) -> Mode {
        self.pads.get(pin.index()).map_or(Mode::Input, |pad| pad.config.mode)
    }

    pub fn is_analog(&self, pin: Pin) -> bool {
        self.mode(pin) == Mode::Analog
    }

    /// Drives or releases a pin from outside.
    pub fn drive(&mut self, pin: Pin, level: Option<bool>) {
        if let Some(pad) = self.pads.get_mut(pin.index()) {
            pad.outside.plan(level.into(), self.now, self.now);
            self.sample();
        }
    }

    /// Fits or removes an outside resistor.
    pub fn set_pull(&mut self, pin: Pin, pull: Pull) {
        if let Some(pad) = self.pads.get_mut(pin.index()) {
            pad.outside_pull = Some(pull);
            self.sample();
        }
    }

    /// Applies a GPIO port's registers to the pins chosen by the mask `numbers`.
    pub(super) fn configure(&mut self, port: u8, numbers: u32, config_of: impl Fn(u8) -> PadConfig) {
        let mut modes_changed = false;
        let mut rest = numbers as u16;
        while rest != 0 {
            let number = rest.trailing_zeros() as u8;
            rest &= rest - 1;
            if let Some(pad) = self.pads.get_mut(Pin::new(port, number).index()) {
                let config = config_of(number);
                modes_changed |= config.mode != pad.config.mode;
                pad.config = config;
            }
        }
        if modes_changed {
            self.reroute();
        }
        self.sample();
    }
}
