//! From the name that a caller gave a signal to CubeMX's name for it, and the pins that can carry it.

use super::device::WELL_KNOWN;
use super::{Planner, refusal};
use crate::chip::{DebugRole, Family, debug_role, fits};
use crate::cubemx::configuration::same_signal;
use base::{Error, Result};

const PLAIN_GPIO: [&str; 4] = ["GPIO_Output", "GPIO_Input", "GPIO_Analog", "EVENTOUT"];
/// Without a number, it means the line of whichever pin it goes on.
pub(super) const EXTI: &str = "GPIO_EXTI";

pub(super) struct KnownSignal {
    pub name: String,
    /// Empty when the pin table does not have the signal.
    pub carriers: Vec<String>,
}

pub(super) fn is_gpio(signal: &str) -> bool {
    PLAIN_GPIO.contains(&signal) || signal.starts_with(EXTI)
}

pub(super) fn pin_number(pin: &str) -> Option<u8> {
    pin.get(2..)?.trim_end_matches("_C").parse().ok()
}

impl Planner<'_> {
    pub(super) fn look_up(&self, given: &str, pin: Option<&str>) -> Result<KnownSignal> {
        let given = given.trim();
        if !(1..=100).contains(&given.len()) || !given.chars().all(|c| c.is_ascii_alphanumeric() || "_-.+/".contains(c))
        {
            return Err(Error::invalid_argument(format!("`{given}` is not a signal's name")));
        }
        let upper = given.to_ascii_uppercase();
        let pins = || self.device.pinout.iter().flat_map(|pinout| pinout.pins()).map(|pin| pin.name.clone());
        if let Some(plain) = PLAIN_GPIO.iter().find(|plain| plain.eq_ignore_ascii_case(given)) {
            return Ok(KnownSignal { name: (*plain).into(), carriers: pins().collect() });
        }
        if fits("GPIO_EXTI# GPXTI#", &upper) {
            let digits = upper.trim_start_matches(|c: char| !c.is_ascii_digit());
            let own_line = pin.and_then(pin_number);
            let line = if digits.is_empty() { own_line } else { Some(digits.parse().unwrap_or(u8::MAX)) };
            if line.is_some_and(|line| line > 15 || (pin.is_some() && own_line != Some(line))) {
                return Err(refusal(format!("{} cannot carry {given}", pin.unwrap_or("a pin")))
                    .hint("A pin's EXTI line is its own number. GPIO_EXTI without a number takes that."));
            }
            let name = format!("{EXTI}{}", line.map(|line| line.to_string()).unwrap_or_default());
            return Ok(KnownSignal {
                name,
                carriers: pins().filter(|pin| line.is_none() || pin_number(pin) == line).collect(),
            });
        }
        if upper.starts_with("GPIO_") {
            return Err(refusal(format!("there is no signal {given}"))
                .hint("The plain ones are GPIO_Output, GPIO_Input, GPIO_Analog and GPIO_EXTI."));
        }

        let real = self.without_alias(&upper, pin);
        let (mut name, mut in_table) = (real.clone(), real.replace("DEBUG_", "SYS_"));
        if let Some((owner, line)) = real.split_once('_').filter(|(owner, _)| fits(WELL_KNOWN, owner)) {
            name = format!("{}_{line}", self.known_peripheral(owner)?);
            in_table = format!("{}_{line}", self.device.peripheral(owner).map_or(owner, |own| &own.name));
        }
        let Some(pinout) = &self.device.pinout else {
            return Ok(KnownSignal { name: given.into(), carriers: Vec::new() });
        };
        let found = pinout.carriers(if self.device.is_exact { &name } else { &in_table });
        let name = match (found.first(), debug_role(given)) {
            (Some((_, function)), _) if self.device.is_exact => function.signal.clone(),
            (_, Some(role)) => self.debug_signal(role),
            // The table has the line's own case, as in `ADC_IN0b`.
            (Some((_, function)), _) => match name.split_once('_').zip(function.signal.split_once('_')) {
                Some(((owner, _), (_, line))) => format!("{owner}_{line}"),
                None => name,
            },
            (None, _) if name.eq_ignore_ascii_case(given) && given != given.to_ascii_lowercase() => given.into(),
            _ => name,
        };
        let mut carriers: Vec<String> = found.iter().map(|(pin, _)| pin.name.clone()).collect();
        carriers.dedup();
        Ok(KnownSignal { name, carriers })
    }

    fn without_alias(&self, signal: &str, pin: Option<&str>) -> String {
        if let Some(channel) = signal.strip_prefix("ADCX_") {
            let own = self.device.pinout.as_ref().zip(pin).and_then(|(pinout, pin)| pinout.pin(pin));
            let mut signals = own.into_iter().flat_map(|pin| &pin.functions).map(|function| function.signal.clone());
            let is_it = |own: &String| own.starts_with("ADC") && own.ends_with(&format!("_{channel}"));
            return signals.find(is_it).unwrap_or(format!("ADC1_{channel}"));
        }
        match signal.strip_prefix("S_").filter(|real| real.starts_with("TIM")) {
            Some(real) => real.replace("_CH1_ETR", "_CH1"),
            None => signal.into(),
        }
    }

    fn debug_signal(&self, role: DebugRole) -> String {
        use Family::{C0, F0, F1, F2, F3, F4, F7, G0, G4, L0, L1, L4, L4Plus, Wb, Wb0};
        let (jtag, swd) = if role == DebugRole::Swdio { ("JTMS-", "SWDIO") } else { ("JTCK-", "SWCLK") };
        if let Some(pin) = self.original.pins.iter().find(|pin| same_signal(&pin.written, swd)) {
            return pin.written.clone();
        }
        let owner =
            if self.device.is(&[F0, F1, F2, F3, F4, F7, G0, G4, L0, L1, L4, L4Plus, Wb]) { "SYS" } else { "DEBUG" };
        format!("{owner}_{}{swd}", if self.device.is(&[C0, F0, G0, L0, Wb0]) { "" } else { jtag })
    }

    /// What a pin's key holds in place of a signal that several modes or peripherals share.
    pub(super) fn alias_of(&self, signal: &str, pin: &str) -> Option<String> {
        use Family::{F0, F1, F2, F3, F4, F7, H5, H7, L1, L4, L4Plus, L5, Wb};
        let (owner, line) = signal.split_once('_')?;
        let functions =
            self.device.pinout.as_ref().and_then(|pinout| pinout.pin(pin)).map_or(&[][..], |pin| &pin.functions);
        let count = |pattern: &str| functions.iter().filter(|function| fits(pattern, &function.signal)).count();
        if let Some(number) = signal.strip_prefix(EXTI) {
            Some(format!("GPXTI{number}"))
        } else if fits("TIM2_CH1 TIM2_ETR", signal)
            && count("TIM2_CH1 TIM2_ETR") > 1
            && self.device.is(&[F0, F1, F2, F3, F4, F7, L1])
        {
            Some("S_TIM2_CH1_ETR".into())
        } else if fits("TIM#_CH[1234] TIM#_ETR", signal) {
            Some(format!("S_{signal}"))
        } else if fits("DAC#_OUT#", signal) {
            Some(format!("COMP_{owner}{}_group", line.trim_start_matches("OUT")))
        } else if fits("ADC#_IN*", signal) {
            let is_shared =
                count(&format!("ADC#_{line}")) > 1 && self.device.is(&[F1, F2, F4, F7, H5, H7, L4, L4Plus, L5]);
            // Some parts with one ADC use the alias all the same.
            let is_aliased =
                owner == "ADC1" && (self.device.is(&[F1, F4, L4Plus, Wb]) || self.device.is_part("L4[56]*"));
            (is_shared || is_aliased).then(|| format!("ADCx_{line}"))
        } else {
            None
        }
    }

    /// The peripheral whose signal this is.
    pub(super) fn owner_of(&self, signal: &str) -> String {
        let known = self.device.peripherals().iter().map(|own| &own.name).chain(&self.original.peripherals);
        let owners = known.filter(|name| signal.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with('_')));
        owners
            .max_by_key(|name| name.len())
            .cloned()
            .unwrap_or_else(|| signal.split('_').next().unwrap_or(signal).into())
    }
}
