//! What each pin can do.

mod cubemx;
mod package;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Chip, Family};
use base::{Error, ErrorCode, Result};

/// The debug port, which the built-in table lacks. Each is alternate function 0.
const SWD: [(&str, &str); 2] = [("PA13", "SYS_SWDIO"), ("PA14", "SYS_SWCLK")];
const WB0_SWD: [(&str, &str); 2] = [("PA2", "SYS_SWDIO"), ("PA3", "SYS_SWCLK")];
const JTAG: [(&str, &str); 5] = [
    ("PA13", "SYS_JTMS-SWDIO"),
    ("PA14", "SYS_JTCK-SWCLK"),
    ("PA15", "SYS_JTDI"),
    ("PB3", "SYS_JTDO-SWO"),
    ("PB4", "SYS_NJTRST"),
];

/// The pins of a part. The built-in table has those of its largest package with that pin-count letter.
#[derive(Clone, Debug)]
pub struct Pinout {
    pins: Vec<Pin>,
}

#[derive(Clone, Debug)]
pub struct Pin {
    /// `PC14`.
    pub name: String,
    /// As CubeMX writes it, `PC14-OSC32_IN`, if its database was read.
    pub full_name: String,
    /// The same for pins that a small package bonds together, of which only one can be used.
    pub pad: String,
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Function {
    pub signal: String,
    /// Absent for analog and other direct connections, and on the F1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub af: Option<u8>,
    /// On the F1, the values of the peripheral's AFIO remap field that connect this pin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remaps: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugRole {
    Swdio,
    Swclk,
}

/// Recognises the debug signals in any spelling: `SYS_JTMS-SWDIO`, `SYS_SWDIO`, `DEBUG_JTCK-SWCLK`.
pub fn debug_role(signal: &str) -> Option<DebugRole> {
    let signal = signal.to_ascii_uppercase();
    [("SWDIO", DebugRole::Swdio), ("SWCLK", DebugRole::Swclk)]
        .into_iter()
        .find(|(word, _)| signal.contains(word))
        .map(|(_, role)| role)
}

/// The port and number that start any spelling of a pin, and the `_C` of an analog twin.
pub fn pin_name(spelling: &str) -> Option<String> {
    let spelling = spelling.trim().to_ascii_uppercase();
    let (port, rest) = spelling.strip_prefix('P')?.split_at_checked(1)?;
    let (number, tail) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let number: u8 = number.parse().ok().filter(|number| *number < 16)?;
    let twin = tail.strip_prefix("_C").is_some_and(|after| !after.starts_with(|c: char| c.is_ascii_alphanumeric()));
    port.starts_with(|c: char| c.is_ascii_uppercase())
        .then(|| format!("P{port}{number}{}", if twin { "_C" } else { "" }))
}

impl Pinout {
    pub fn pins(&self) -> &[Pin] {
        &self.pins
    }

    pub fn pin(&self, spelling: &str) -> Option<&Pin> {
        let name = pin_name(spelling)?;
        self.pins.iter().find(|pin| pin.name == name)
    }

    /// The pins that can carry a signal such as `SPI1_SCK`, in any case.
    pub fn carriers(&self, signal: &str) -> Vec<(&Pin, &Function)> {
        let role = debug_role(signal);
        let is_it = |own: &str| own.eq_ignore_ascii_case(signal) || (role.is_some() && debug_role(own) == role);
        self.functions().filter(|(_, function)| is_it(&function.signal)).collect()
    }

    pub fn functions(&self) -> impl Iterator<Item = (&Pin, &Function)> {
        self.pins.iter().flat_map(|pin| pin.functions.iter().map(move |function| (pin, function)))
    }
}

impl Chip {
    /// From the built-in table.
    pub fn pinout(&self) -> Result<Pinout> {
        let Some(family) = self.family() else {
            return Err(Error::new(ErrorCode::Unsupported, format!("the pins of the {} are not known", self.name()))
                .hint("Pin functions are built in for STM32 parts only."));
        };
        let pin = |name: &String| Pin {
            name: name.clone(),
            full_name: name.clone(),
            pad: name.clone(),
            functions: Vec::new(),
        };
        let mut pins: Vec<_> = self.0.pins.iter().map(pin).collect();
        let mut add = |name: &str, function: Function| {
            // The table's list of pins leaves out the analog twins.
            if name.ends_with("_C") && !pins.iter().any(|pin| pin.name == name) {
                pins.push(pin(&name.to_owned()));
            }
            if let Some(pin) = pins.iter_mut().find(|pin| pin.name == name && !pin.functions.contains(&function)) {
                pin.functions.push(function);
            }
        };
        for peripheral in self.built_in_registers().peripherals() {
            for route in &peripheral.pins {
                let groups = peripheral.remap.iter().flat_map(|remap| &remap.groups);
                let remaps = groups.filter(|(_, pins)| pins.contains(&route.pin)).map(|(value, _)| *value).collect();
                // CubeMX lists an SPI's audio signals under a peripheral of their own.
                let signal = match (peripheral.name.strip_prefix("SPI"), route.signal.strip_prefix("I2S_")) {
                    (Some(number), Some(line)) => format!("I2S{number}_{line}"),
                    _ => format!("{}_{}", peripheral.name, route.signal),
                };
                add(&route.pin, Function { signal, af: route.af, remaps });
            }
        }
        let debug_port: &[_] = match family {
            Family::Wb0 => &WB0_SWD,
            Family::C0 | Family::F0 | Family::G0 | Family::L0 | Family::U0 => &SWD,
            _ => &JTAG,
        };
        for &(name, signal) in debug_port {
            let name = if family == Family::N6 && name == "PB3" { "PB5" } else { name };
            let af = (!matches!(family, Family::F1 | Family::Wb0)).then_some(0);
            add(name, Function { signal: signal.to_owned(), af, remaps: Vec::new() });
        }
        Ok(Pinout { pins })
    }
}
