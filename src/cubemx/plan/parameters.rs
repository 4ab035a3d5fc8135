//! Keys that the caller names, and the lists in which each must also appear.

use super::{Planner, check_value, refusal};
use crate::chip::{fits, pin_name};
use crate::cubemx::Code;
use crate::cubemx::configuration::comma_list;
use crate::cubemx::program::names_a_program;
use base::{Error, Result};

/// Keys that other parts of a request keep consistent, and the part to use.
const MANAGED: [(&str, &str); 3] = [
    ("Mcu.Pin# Mcu.PinsNb *.Signal *.GPIO_Label *.Locked SH.*", "pin_assignments and removed_pins"),
    ("Mcu.IP# Mcu.IPNb", "enabled_peripherals and removed_peripherals"),
    ("Dma.Request# Dma.RequestsNb Bdma.Request# Bdma.RequestsNb", "dma_requests"),
];
const LISTS: &str = "IPParameters GPIOParameters RequestParameters";

impl Planner<'_> {
    pub(super) fn set_parameter(&mut self, key: &str, value: &str) -> Result<()> {
        self.job.check()?;
        // Beyond the plain characters, those of keys such as `TIM3.Pulse-PWM Generation1 CH1`.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let is_allowed = |c: char| is_plain(c) || (key.contains('.') && " #/()[]+".contains(c));
        if !(1..=200).contains(&key.len()) || !key.chars().all(is_allowed) || key.trim() != key {
            return Err(
                Error::invalid_argument(format!("`{key}` is not an .ioc key")).hint("Give it without backslashes.")
            );
        }
        check_value(&format!("the value of {key}"), value)?;
        if let Some((_, instead)) = MANAGED.iter().find(|(patterns, _)| fits(patterns, key)) {
            return Err(refusal(format!("{key} cannot be set in parameter_updates")).hint(format!("Use {instead}.")));
        }
        if fits("NVIC*_IRQn", key) && !value.contains(':') {
            return Err(refusal(format!("{key} needs all its fields, not just `{value}`")).hint("Use interrupts."));
        }
        if names_a_program(key) {
            return Err(refusal(format!("{key} names code that CubeMX would run")).hint("Set it in CubeMX itself."));
        }
        self.draft.because("parameter");
        let (owner, name, list) = self.locate(key)?;
        let key = if owner.is_empty() { name.clone() } else { format!("{owner}.{name}") };
        if fits(LISTS, &name) {
            // Names are only added, so that no other setting is lost.
            let mut names = comma_list(self.draft.get(&key));
            names.extend(comma_list(Some(value)).into_iter().filter(|new| !names.contains(new)).collect::<Vec<_>>());
            self.draft.set(&key, &names.join(","));
            return Ok(());
        }
        if owner == "RCC" && self.draft.get(&key) != Some(value) {
            let message = "the stored RCC frequencies are not recomputed, and the clock tree was not checked";
            self.warn(Code::ClocksNotComputed, message);
        }
        match list {
            Some(list) => self.draft.set_listed(&owner, list, &name, Some(value)),
            None => self.draft.set(&key, value),
        }
        // Saving a copy under another name changes these.
        if !fits("ProjectManager.ProjectName ProjectManager.ProjectFileName ProjectManager.AskForMigrate", &key) {
            self.draft.insist_on(&key);
        }
        Ok(())
    }

    /// The key's owner as the file spells it, the rest of the key, and the owner's list of parameters.
    fn locate(&self, key: &str) -> Result<(String, String, Option<&'static str>)> {
        let Some((owner, name)) = key.split_once('.') else { return Ok((String::new(), key.into(), None)) };
        let now = self.draft.configuration();
        if let Some(pin) = now.pin(owner) {
            if crate::chip::debug_role(&pin.written).is_some() {
                self.guard_debug_pin(&pin.name)?;
            }
            let list = (!fits("Mode PinAttribute ContextOwner", name)).then_some("GPIOParameters");
            return Ok((pin.spelling.clone(), name.into(), list));
        }
        if pin_name(owner).is_some() {
            return Err(refusal(format!("{owner} is not in use, so {key} would be ignored"))
                .hint("Assign it in the same plan."));
        }
        if let Some((request, name)) = key.rsplit_once('.').filter(|_| owner == "Dma") {
            if self.draft.get(&format!("{request}.Instance")).is_none() {
                return Err(refusal(format!("there is no {request}"))
                    .hint("Add it with dma_requests; the plan shows its keys."));
            }
            return Ok((request.into(), name.into(), Some("RequestParameters")));
        }
        let upper = owner.to_ascii_uppercase();
        if fits("NVIC#", &upper) {
            return Ok((upper, name.into(), None));
        }
        let peripheral = if self.draft.get(key).is_some() { owner.into() } else { self.known_peripheral(owner)? };
        if let Some(own) = now.peripheral(&peripheral).or((peripheral == "RCC").then_some("RCC")) {
            return Ok((own.into(), name.into(), Some("IPParameters")));
        }
        if self.draft.get(key).is_none() && self.device.peripheral(&peripheral).is_some() {
            return Err(refusal(format!("{peripheral} is not enabled, so {key} would be ignored"))
                .hint("Enable it in the same plan."));
        }
        Ok((owner.into(), name.into(), None))
    }
}
