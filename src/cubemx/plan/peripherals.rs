//! Enabling and removing peripherals, and the lists that name them.

use super::device::WELL_KNOWN;
use super::{Planner, refusal};
use crate::chip::fits;
use crate::cubemx::configuration::{PERIPHERALS, comma_list};
use crate::cubemx::{Code, some_of};
use base::{Error, Result};

/// Names that CubeMX lists among the peripherals, though they are middleware or its own groupings.
const SOFTWARE: &str = "SYS* DEBUG DMA NVIC# CORTEX_* I2S# FREERTOS* FATFS* LWIP USB_DEVICE* USB_HOST* THREADX MBEDTLS";
const INIT_ORDER: &str = "ProjectManager.functionlistsort";

impl Planner<'_> {
    /// CubeMX's name for a peripheral. One that the chip certainly lacks is refused.
    pub(super) fn known_peripheral(&self, given: &str) -> Result<String> {
        let name = given.trim().to_ascii_uppercase();
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+-".contains(c));
        if let Some(own) = self.original.peripheral(&name) {
            return Ok(own.into());
        }
        if !is_word || name.len() > 100 {
            return Err(Error::invalid_argument(format!("`{given}` is not a peripheral's name")));
        }
        if !fits(WELL_KNOWN, &name) || self.device.chip.is_none() {
            return Ok(name);
        }
        let Some(peripheral) = self.device.peripheral(&name) else {
            let kind =
                name.trim_end_matches(|c: char| c.is_ascii_digit()).replace("USART", "ART").replace("UART", "ART");
            let others =
                some_of(self.device.peripherals().iter().map(|own| &own.name).filter(|own| own.contains(&kind)));
            let error = refusal(format!("the {} has no {name}", self.device.name));
            return Err(if others.is_empty() { error } else { error.hint(format!("It has {others}.")) });
        };
        let is_same = |own: &&String| {
            fits(WELL_KNOWN, own) && self.device.peripheral(own).is_some_and(|own| own.name == peripheral.name)
        };
        Ok(self
            .original
            .peripherals
            .iter()
            .find(is_same)
            .cloned()
            .unwrap_or_else(|| self.device.cubemx_name(peripheral)))
    }

    pub(super) fn is_asked_for(&self, peripheral: &str) -> bool {
        self.request
            .enabled_peripherals
            .iter()
            .any(|given| self.known_peripheral(given).is_ok_and(|name| name == peripheral))
    }

    pub(super) fn is_enabled(&self, peripheral: &str) -> bool {
        self.draft.document().numbered(PERIPHERALS.prefix).contains(&peripheral)
    }

    pub(super) fn enable_named_peripheral(&mut self, given: &str) -> Result<()> {
        self.job.check()?;
        let name = self.known_peripheral(given)?;
        if self.is_enabled(&name) {
            return Ok(());
        }
        if self.device.chip.is_some() && self.device.peripheral(&name).is_none() && !fits(SOFTWARE, &name) {
            self.warn(Code::UnknownPeripheral, format!("the table has no {name} for the {}", self.device.name));
        }
        self.draft.because(format!("enable {name}"));
        self.enable(&name);
        self.touch(&name);
        // Pins that were only reserved for it come into use.
        for pin in self.draft.configuration().pins.iter().filter(|pin| !pin.has_mode()) {
            let own = pin.signals.iter().filter(|signal| self.owner_of(&signal.name) == name);
            let own: Vec<_> = own.map(|signal| (signal.name.clone(), None)).collect();
            self.activated.extend(own);
        }
        Ok(())
    }

    pub(super) fn enable(&mut self, name: &str) {
        if self.is_enabled(name) {
            return;
        }
        self.draft.add_to(&PERIPHERALS, name);
        // `:I` marks the context that initialises the peripheral.
        let marked = format!("{name}:I");
        let is_owned = self.contexts().iter().any(|context| self.members(context).contains(&marked));
        if (!is_owned || self.request.context.is_some())
            && let Some(owner) = self.context_for(name)
            && !self.members(&owner).contains(&marked)
        {
            for context in self.contexts() {
                let mut members = self.members(&context);
                members.retain(|own| *own != marked && (context != owner || own != name));
                members.extend((context == owner).then(|| marked.clone()));
                if members != self.members(&context) {
                    self.draft.set(&format!("{context}.IPs"), &members.join(","));
                }
            }
        }
        if name == "DMA" {
            // CubeMX would add it last, after the peripherals whose set-up needs its clock.
            self.reorder_init(|calls| {
                if !calls.iter().any(|call| call.contains("-MX_DMA_Init-")) {
                    let after =
                        calls.iter().position(|call| call.contains("-MX_GPIO_Init-")).map_or(0, |gpio| gpio + 1);
                    calls.insert(after, "1-MX_DMA_Init-DMA-false-HAL-true".into());
                }
            });
        }
    }

    pub(super) fn disable(&mut self, name: &str) {
        self.draft.take_from(&PERIPHERALS, name);
        self.reorder_init(|calls| calls.retain(|call| call.split('-').nth(2) != Some(name)));
    }

    pub(super) fn remove_named_peripheral(&mut self, given: &str) -> Result<()> {
        let name = self.known_peripheral(given)?;
        let has_pins = self.original.pins.iter().any(|pin| self.owner_of(pin.signal()) == name);
        if self.original.peripheral(&name).is_none() && !has_pins {
            return Err(refusal(format!("{name} is not enabled, so it cannot be removed"))
                .suggest(&name, &self.original.peripherals));
        }
        if fits("RCC NVIC# SYS", &name) {
            return Err(refusal(format!("every project has {name}")).hint("Remove its pins with removed_pins."));
        }
        self.remove_peripheral(&name)
    }

    /// With its pins, parameters, DMA requests and those interrupts that nothing else shares.
    pub(super) fn remove_peripheral(&mut self, name: &str) -> Result<()> {
        self.job.check()?;
        for pin in self.draft.configuration().pins {
            let (own, others): (Vec<_>, Vec<_>) =
                pin.signals.iter().partition(|signal| self.owner_of(&signal.name) == name);
            if others.iter().any(|other| other.mode.is_some()) {
                self.draft.because(format!("remove {name}"));
                own.iter()
                    .filter_map(|own| Some((own.shared_key.as_ref()?, own)))
                    .for_each(|(key, own)| self.draft.set(key, &own.name));
            } else if !own.is_empty() {
                self.release(&pin)?;
            }
        }
        self.draft.because(format!("remove {name}"));
        self.remove_dma_of(name)?;
        self.disable(name);
        self.draft.remove_under(&format!("{name}."));
        self.remove_interrupts_of(name);
        self.touched.retain(|own| own != name);
        self.removed.push(name.into());
        Ok(())
    }

    /// Edits the calls in `main`, which are numbered from 1. Those numbered 0 are not made.
    fn reorder_init(&mut self, edit: impl FnOnce(&mut Vec<String>)) {
        let before = comma_list(self.draft.get(INIT_ORDER));
        let mut calls = before.clone();
        edit(&mut calls);
        if !before.is_empty() && calls != before {
            for (call, number) in calls.iter_mut().filter(|call| !call.starts_with("0-")).zip(1..) {
                *call = format!("{number}{}", call.trim_start_matches(|c: char| c.is_ascii_digit()));
            }
            self.draft.set(INIT_ORDER, &calls.join(","));
        }
    }

    /// The cores or security states between which the chip is divided, if it is.
    pub(super) fn contexts(&self) -> Vec<String> {
        let listed = self.draft.document().numbered("Mcu.Context").into_iter();
        listed.filter(|context| self.draft.get(&format!("{context}.IPs")).is_some()).map(Into::into).collect()
    }

    pub(super) fn members(&self, context: &str) -> Vec<String> {
        comma_list(self.draft.get(&format!("{context}.IPs")))
    }

    pub(super) fn check_context(&self) -> Result<()> {
        match (&self.request.context, self.contexts()) {
            (Some(asked), contexts) if !contexts.iter().any(|own| own.eq_ignore_ascii_case(asked)) => {
                let known = if contexts.is_empty() { "none".into() } else { some_of(contexts) };
                Err(Error::invalid_argument(format!("there is no context `{asked}`; this file has {known}")))
            }
            _ => Ok(()),
        }
    }

    /// The context that gets something new.
    pub(super) fn context_for(&mut self, what: &str) -> Option<String> {
        let contexts = self.contexts();
        if let Some(asked) = &self.request.context {
            return contexts.into_iter().find(|own| own.eq_ignore_ascii_case(asked));
        }
        if let [first, others @ ..] = contexts.as_slice()
            && !others.is_empty()
        {
            self.warn(Code::ContextAssumed, format!("{what} goes to {first}; pass `context` for {}", some_of(others)));
        }
        contexts.into_iter().next()
    }
}
