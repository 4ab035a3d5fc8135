//! The chip that an `.ioc` file is for, and CubeMX's names for its peripherals.

use crate::chip::{Chip, Family, Peripheral, Pin, Pinout, debug_role, fits};
use crate::cubemx::ioc::Document;
use crate::cubemx::program::CubeMx;
use crate::settings::Settings;
use base::Result;

/// The built-in table lists every peripheral of these kinds, so one that it lacks does not exist.
pub(super) const WELL_KNOWN: &str = "USART# UART# LPUART# SPI# I2C# TIM# ADC# DAC# CAN# FDCAN#";
/// The pins that often have a second job, and then a longer name, such as `PC14-OSC32_IN`.
pub(super) const SPECIAL_PINS: &str = "PA0 PA1[345] PB[34] PC1[345] PD[01] PF[012] PG10 PH[013]";

pub(super) struct Device {
    pub name: String,
    pub chip: Option<Chip>,
    pub pinout: Option<Pinout>,
    /// The pinout is CubeMX's own, which knows the package and the exact spellings.
    pub is_exact: bool,
}

impl Device {
    pub fn of(document: &Document, settings: &Settings) -> Result<Self> {
        let names: Vec<&str> =
            ["Mcu.UserName", "Mcu.Name", "Mcu.CPN"].iter().filter_map(|key| document.get(key)).collect();
        let mut stm32s = names.iter().filter(|name| name.starts_with("STM32"));
        let chip = stm32s.find_map(|name| Chip::named(name).ok()).filter(|chip| chip.family().is_some());
        let installed = match (CubeMx::require(settings).ok().and_then(|cubemx| cubemx.database()), names.first()) {
            (Some(database), Some(name)) => Pinout::from_cubemx(&database, name)?,
            _ => None,
        };
        Ok(Self {
            name: names.first().map_or("chip", |name| name).into(),
            is_exact: installed.is_some(),
            pinout: installed.or_else(|| chip.as_ref()?.pinout_in(names.first()?).ok()),
            chip,
        })
    }

    pub fn is(&self, families: &[Family]) -> bool {
        self.chip.as_ref().and_then(Chip::family).is_some_and(|family| families.contains(&family))
    }

    /// The patterns are for names such as `F401RE`.
    pub fn is_part(&self, patterns: &str) -> bool {
        self.chip.as_ref().and_then(Chip::part).is_some_and(|part| fits(patterns, part))
    }

    pub fn peripherals(&self) -> &[Peripheral] {
        self.chip.as_ref().map_or(&[], |chip| chip.built_in_registers().peripherals())
    }

    pub fn peripheral(&self, name: &str) -> Option<&Peripheral> {
        self.chip.as_ref()?.built_in_registers().peripheral(name)
    }

    /// CubeMX leaves the number off the only ADC or DAC of some families.
    pub fn cubemx_name(&self, peripheral: &Peripheral) -> String {
        use Family::{F0, F1, F2, F4, F7, L0, L1, Wl};
        let bare = peripheral.name.trim_end_matches('1');
        let is_bare = match &self.pinout {
            _ if !["ADC1", "DAC1"].contains(&peripheral.name.as_str()) => false,
            Some(pinout) if self.is_exact => {
                pinout.functions().any(|(_, function)| function.signal.starts_with(&format!("{bare}_")))
            }
            _ if bare == "ADC" => self.is(&[F0, L0, L1, Wl]),
            _ => self.is(&[F1, F2, F4, F7, L0, L1, Wl]) || self.is_part("F0[79]* F30[23]?[BC]"),
        };
        if is_bare { bare.into() } else { peripheral.name.clone() }
    }

    /// The pins on the pad of `name`, itself included.
    pub fn on_pad_of<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Pin> + use<'a> {
        let pad = self.pinout.as_ref().and_then(|pinout| pinout.pin(name)).map(|pin| &pin.pad);
        self.pinout.iter().flat_map(Pinout::pins).filter(move |pin| Some(&pin.pad) == pad)
    }

    /// Whether the probe needs this pin's pad, whatever the file says of it.
    pub fn is_debug_pin(&self, name: &str) -> bool {
        let mut functions = self.on_pad_of(name).flat_map(|pin| &pin.functions).peekable();
        match functions.peek() {
            Some(_) => functions.any(|function| debug_role(&function.signal).is_some()),
            None => fits("PA1[34]", name),
        }
    }
}
