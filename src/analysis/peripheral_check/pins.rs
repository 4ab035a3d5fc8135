//! Whether signals reach their pins.

use std::fmt;

use super::{Check, Code, Operating, clock_fix};
use crate::chip::{Family, Peripheral, PinRoute};
use base::{AddressRange, Result};

/// How many of a signal's possible pins a finding describes.
const PINS_SHOWN: usize = 4;
/// These select alternate function 0 from reset, for the debug port.
const DEBUG_PINS: [&str; 5] = ["PA13", "PA14", "PA15", "PB3", "PB4"];

/// What a signal needs of its pin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Output,
    /// The F1 connects inputs without an alternate function.
    Input,
    OpenDrain,
    Analog,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The port's clock is off.
    Unclocked,
    Input,
    Output,
    /// With its number, except on the F1.
    Alternate(Option<u32>),
    Analog,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unclocked => f.write_str("is on a port whose clock is off"),
            Self::Input => f.write_str("is an input"),
            Self::Output => f.write_str("is a plain output"),
            Self::Alternate(Some(number)) => write!(f, "selects AF{number}"),
            Self::Alternate(None) => f.write_str("is an alternate-function output"),
            Self::Analog => f.write_str("is analog"),
        }
    }
}

impl<'a> Check<'a> {
    pub(super) fn port_of(&self, pin: &str) -> Option<(&'a Peripheral, u32)> {
        let port = self.chip.built_in_registers().peripheral(&format!("GPIO{}", pin.get(1..2)?))?;
        Some((port, pin.get(2..)?.trim_end_matches("_C").parse().ok().filter(|number| *number < 16)?))
    }

    fn is_f1(&self) -> bool {
        self.chip.family() == Some(Family::F1)
    }

    /// The pin's mode, and whether it is open drain.
    pub(super) fn pin_state(&mut self, pin: &str) -> Result<(Mode, bool)> {
        let Some((port, number)) = self.port_of(pin) else { return Ok((Mode::Unclocked, false)) };
        if !self.live.is_clocked(port)? {
            return Ok((Mode::Unclocked, false));
        }
        let (half, shift) = (if number < 8 { 'L' } else { 'H' }, number % 8 * 4);
        if self.is_f1() {
            let bits = self.live.register(port, &format!("CR{half}"))? >> shift;
            let mode = match (bits & 3, bits >> 2 & 3) {
                (0, 0) => Mode::Analog,
                (0, _) => Mode::Input,
                (_, 0 | 1) => Mode::Output,
                _ => Mode::Alternate(None),
            };
            return Ok((mode, bits & 4 != 0));
        }
        let mode = match self.live.register(port, "MODER")? >> (2 * number) & 3 {
            0 => Mode::Input,
            1 => Mode::Output,
            2 => Mode::Alternate(Some(self.live.register(port, &format!("AFR{half}"))? >> shift & 0xF)),
            _ => Mode::Analog,
        };
        Ok((mode, matches!(mode, Mode::Alternate(_)) && self.live.register(port, "OTYPER")? >> number & 1 == 1))
    }

    /// On the F1, why the peripheral's remap field does not connect this pin.
    fn remap_obstacle(&mut self, peripheral: &Peripheral, pin: &str) -> Result<Option<String>> {
        let afio = self.chip.built_in_registers().peripheral("AFIO");
        let Some((afio, remap)) = afio.zip(peripheral.remap.as_ref()) else { return Ok(None) };
        let path = format!("{}.{}", remap.field.register, remap.field.field);
        let clocked = self.live.is_clocked(afio)?;
        let value = if clocked { self.live.value(afio, &path)? } else { 0 };
        let groups: Vec<_> = remap
            .groups
            .iter()
            .filter(|(_, pins)| pins.iter().any(|own| own == pin))
            .map(|(own, _)| u32::from(*own))
            .collect();
        let unclocked = if clocked { "" } else { " (AFIO's clock is off)" };
        Ok(groups
            .first()
            .filter(|_| !groups.contains(&value))
            .map(|needed| format!("needs AFIO.{path} = {needed}, which is {value}{unclocked}")))
    }

    /// Why the signal does not reach this pin.
    fn obstacle(&mut self, peripheral: &Peripheral, route: &PinRoute, usage: Use) -> Result<Option<String>> {
        let (mode, _) = self.pin_state(&route.pin)?;
        // A pin whose port has never been clocked still has its reset configuration.
        let analog_from_reset = !self.chip.part().is_some_and(|part| part.starts_with('F') || part.starts_with("L1"));
        let connected = match (usage, mode) {
            (Use::Analog, _) => {
                mode == Mode::Analog || (mode == Mode::Unclocked && analog_from_reset) || route.pin.ends_with("_C")
            }
            (_, Mode::Alternate(Some(number))) => route.af.is_none_or(|af| u32::from(af) == number),
            (_, Mode::Alternate(None)) => true,
            (Use::Input, Mode::Input | Mode::Unclocked) => self.is_f1(),
            _ => false,
        };
        if connected {
            return self.remap_obstacle(peripheral, &route.pin);
        }
        Ok(Some(match (mode, route.af) {
            (Mode::Alternate(_), Some(af)) => format!("{mode}, not AF{af}"),
            _ => mode.to_string(),
        }))
    }

    /// The pins that carry a signal now.
    pub(super) fn pins_of(&mut self, peripheral: &'a Peripheral, signal: &str, usage: Use) -> Result<Vec<&'a str>> {
        let mut pins = Vec::new();
        for route in peripheral.pins.iter().filter(|route| route.signal == signal) {
            if self.obstacle(peripheral, route, usage)?.is_none() {
                pins.push(route.pin.as_str());
            }
        }
        Ok(pins)
    }

    /// Makes a finding unless the signal reaches the pin that the `.ioc` names or, with no `.ioc`, any pin.
    pub(super) fn require_pin(
        &mut self,
        peripheral: &'a Peripheral,
        signal: &str,
        usage: Use,
        status: &mut Operating,
    ) -> Result<()> {
        self.expect_pin(true, peripheral, signal, usage, status)
    }

    /// Like [`Self::require_pin`], but a signal that is neither needed nor in the `.ioc` gets only a remark.
    pub(super) fn expect_pin(
        &mut self,
        is_needed: bool,
        peripheral: &'a Peripheral,
        signal: &str,
        usage: Use,
        status: &mut Operating,
    ) -> Result<()> {
        let full_name = format!("{}_{signal}", peripheral.name);
        let intended = self.intent().and_then(|intent| intent.pin_of(&full_name));
        let is_candidate = |route: &&PinRoute| route.signal == signal && intended.is_none_or(|pin| pin == route.pin);
        let routes: Vec<_> = peripheral.pins.iter().filter(is_candidate).collect();
        if !self.routed.insert(full_name.clone()) {
            return Ok(());
        }
        if routes.is_empty() {
            self.skip(format!("the pin of {full_name}, which the built-in table lacks"));
            return Ok(());
        }
        let mut obstacles = Vec::new();
        for route in routes {
            let (mode, open_drain) = self.pin_state(&route.pin)?;
            let Some(obstacle) = self.obstacle(peripheral, route, usage)? else {
                status.pins.push(format!("{signal}={}", route.pin));
                if usage == Use::OpenDrain && !open_drain {
                    let message =
                        format!("{} carries {full_name} but is push-pull, so it fights the other devices", route.pin);
                    self.find(Code::PinNotOpenDrain, peripheral, message, "Set the pin up as GPIO_MODE_AF_OD.");
                }
                return Ok(());
            };
            obstacles.push((route, mode, obstacle));
        }
        // A pin that the firmware has configured is the likeliest to be the one meant.
        obstacles.sort_by_key(|(_, mode, _)| match mode {
            Mode::Alternate(_) => 0,
            Mode::Output | Mode::Input | Mode::Analog => 1,
            Mode::Unclocked => 2,
        });
        let states: Vec<_> =
            obstacles.iter().take(PINS_SHOWN).map(|(route, _, obstacle)| format!("{} {obstacle}", route.pin)).collect();
        let reach = if intended.is_some() { "does not reach the pin that the .ioc gives it" } else { "reaches no pin" };
        let choices: Vec<_> = obstacles.iter().take(PINS_SHOWN).map(|(route, ..)| with_number(route)).collect();
        let setting = match (usage, self.is_f1()) {
            (Use::Analog, _) => "analog mode",
            (Use::Input, true) => "input mode, with the remap field to match",
            (_, true) => "alternate-function output mode, with the remap field to match",
            (_, false) => "alternate-function mode",
        };
        let fix = format!("With its port's clock on, put {} in {setting}.", choices.join(" or "));
        let message = format!("{full_name} {reach}: {}", states.join("; "));
        self.find_or_remark(is_needed || intended.is_some(), Code::PinNotRouted, peripheral, message, fix);
        Ok(())
    }

    /// The rest of the pins that the `.ioc` gives a peripheral.
    pub(super) fn intended_pins(&mut self, peripheral: &'a Peripheral, status: &mut Operating) -> Result<()> {
        let analog = ["adc", "dac", "comp", "opamp"].contains(&peripheral.kind());
        for (pin, signal) in self.intent().into_iter().flat_map(|intent| intent.signals_of(&peripheral.name)) {
            match peripheral.pins.iter().find(|route| route.pin == pin && route.signal == signal) {
                Some(route) if route.af.is_some() || (self.is_f1() && !analog) => {
                    self.require_pin(peripheral, signal, Use::Input, status)?
                }
                Some(_) if analog => self.require_pin(peripheral, signal, Use::Analog, status)?,
                // Oscillators, USB and the like take their pins over whatever GPIO says.
                Some(_) => {}
                None => self.skip(format!("the pin of {}_{signal}, which the built-in table lacks", peripheral.name)),
            }
        }
        Ok(())
    }

    /// Reports peripherals that a pin selects but that have no clock.
    pub(super) fn pins_without_a_clock(&mut self) -> Result<()> {
        let peripherals = self.chip.built_in_registers().peripherals();
        let mut selected: Vec<(&str, &Peripheral, bool)> = Vec::new();
        for peripheral in peripherals.iter().filter(|one| !["adc", "dac", "comp", "opamp"].contains(&one.kind())) {
            for route in &peripheral.pins {
                let by_number = route.af.is_some_and(|af| af != 0 || !DEBUG_PINS.contains(&route.pin.as_str()));
                if (by_number || self.is_f1()) && self.obstacle(peripheral, route, Use::Output)?.is_none() {
                    selected.push((&route.pin, peripheral, self.live.is_clocked(peripheral)?));
                }
            }
        }
        for &(pin, peripheral, _) in &selected {
            let mut rivals: Vec<_> = selected.iter().filter(|(other, ..)| *other == pin).collect();
            rivals.dedup_by_key(|(_, rival, _)| &rival.name);
            let names: Vec<_> = rivals.iter().map(|(_, rival, _)| rival.name.as_str()).collect();
            let reported = (self.report.findings.iter().chain(&self.report.remarks))
                .any(|one| one.code == Code::ClockDisabled && names.contains(&one.peripheral.as_str()));
            if !reported && rivals.iter().all(|(.., clocked)| !clocked) {
                // Where several could be meant, as on the F1, the one that has the most pins is the likeliest.
                let pins =
                    |rival: &Peripheral| selected.iter().filter(|(_, other, _)| other.name == rival.name).count();
                let likeliest =
                    rivals.iter().map(|(_, rival, _)| *rival).max_by_key(|rival| pins(rival)).unwrap_or(peripheral);
                let message = format!("{pin} is set up for {}, whose clock is off", names.join(" or "));
                // CubeMX sets up all the pins of a Nucleo or Discovery board, even for peripherals that get no code.
                let is_used = |rival: &Peripheral| {
                    let registers = AddressRange::new(rival.address, rival.size);
                    self.programs.iter().any(|program| program.refers_to(registers))
                };
                let will_misbehave = rivals.iter().any(|(_, rival, _)| is_used(rival));
                self.find_or_remark(will_misbehave, Code::ClockDisabled, likeliest, message, clock_fix(likeliest));
            }
        }
        Ok(())
    }
}

fn with_number(route: &PinRoute) -> String {
    route.af.map_or_else(|| route.pin.clone(), |af| format!("{} (AF{af})", route.pin))
}
