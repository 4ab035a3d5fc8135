//! The chip's pins over virtual time: driven from inside by GPIO or a peripheral, and from outside by the bench.

mod i2c;
mod names;
mod nets;
mod observe;
mod routing;
mod serial;
mod track;

use std::collections::VecDeque;

pub(crate) use i2c::{I2cEvent, I2cFollower};
pub use names::{Pin, Signal};
pub use nets::{PinSetting, PinState};
pub use observe::{Edge, Listener};
pub(crate) use routing::Function;
pub use serial::{Parity, SerialFormat, misheard};
pub use track::{Pulses, Wave};

use self::nets::Force;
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
    /// `None` until the bench decides. Until then I2C lines and open-drain outputs have the pull-up that boards give them.
    outside_pull: Option<Pull>,
    outside_volts: Option<f64>,
    /// When the last press of its button ends, and the level while it is pressed.
    last_press: Option<(Time, bool)>,
    is_set_by_user: bool,
    /// The other pins of its net.
    joined: Vec<Pin>,
    /// What a second board does to it.
    far: Force,
    /// How often its bit in ODR has changed while it was an output.
    toggles: u64,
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
    /// The pins that lead to a second board, each with what this board last did to it, and the changes on their way.
    exports: Vec<(Pin, Force)>,
    exported: VecDeque<(Pin, Force)>,
}

impl Pins {
    pub(super) fn new(functions: &[Function]) -> Pins {
        let pads = (0..usize::from(names::PORTS) * 16).map(|_| Pad::default()).collect();
        Pins { pads, lines: functions.iter().map(Line::new).collect(), ..Pins::default() }
    }

    pub fn now(&self) -> Time {
        self.now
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
                pad.toggles += u64::from(config.mode == Mode::Output && config.output != pad.config.output);
                pad.config = config;
            }
        }
        if modes_changed {
            self.reroute();
        }
        self.sample();
    }
}
