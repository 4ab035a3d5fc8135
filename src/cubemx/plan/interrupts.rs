//! Interrupts, whose keys and values a caller should not have to guess.

use super::signals::{EXTI, pin_number};
use super::{InterruptChange, Planner, refusal};
use crate::chip::{CoreKind, Peripheral, fits, pin_name};
use crate::cubemx::some_of;
use base::Result;

/// As CubeMX 6 writes an interrupt when there is no RTOS.
const USUAL_FIELDS: usize = 9;
/// The most urgent priority from which FreeRTOS may be called, as CubeMX sets it up.
const RTOS_PRIORITY: u8 = 5;

/// The core's own exceptions, which CubeMX always lists.
pub fn is_system_exception(name: &str) -> bool {
    fits("NonMaskableInt *Fault MemoryManagement SVC SVCall DebugMonitor PendSV SysTick", name)
}

/// From the table's upper case to that of ST's headers.
fn header_case(name: &str) -> String {
    let words = [("STREAM", "Stream"), ("CHANNEL", "Channel"), ("RTC_ALARM", "RTC_Alarm"), ("WAKEUP", "WakeUp")];
    let name = words.iter().fold(name.to_owned(), |name, (upper, mixed)| name.replace(upper, mixed));
    if name.starts_with("DMA") { name.replace("_CH", "_Ch") } else { name }
}

/// `EXTI9_5` and `EXTI4_15` each serve a range of lines.
fn serves_line(interrupt: &str, line: u8) -> bool {
    let numbers = interrupt.strip_prefix("EXTI").unwrap_or_default().split('_');
    let ends: Vec<u8> = numbers.filter_map(|number| number.parse::<u8>().ok()).collect();
    ends.iter().any(|end| *end <= line) && ends.iter().any(|end| *end >= line)
}

fn interrupts_of(peripheral: &Peripheral) -> Vec<&str> {
    let mut names: Vec<_> = peripheral.interrupts.iter().map(|line| line.interrupt.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl Planner<'_> {
    pub(super) fn change_interrupt(&mut self, change: &InterruptChange) -> Result<()> {
        self.job.check()?;
        let name = self.known_interrupt(&change.name)?;
        self.draft.because(format!("{name} interrupt"));
        if change.enabled {
            return self.enable_interrupt(&name, change.priority, change.sub_priority, false);
        }
        if is_system_exception(&name) {
            return Err(refusal(format!("{name} cannot be disabled")));
        }
        self.disable_interrupt(&name);
        Ok(())
    }

    pub(super) fn enable_interrupt(
        &mut self,
        name: &str,
        priority: Option<u8>,
        sub_priority: Option<u8>,
        is_dma: bool,
    ) -> Result<()> {
        let key = match self.interrupt_keys(name).into_iter().next().filter(|_| self.request.context.is_none()) {
            Some(key) => key,
            None => {
                let nvic = self.nvic_for(name);
                let own = self.interrupt_keys(name).into_iter().find(|key| key.starts_with(&format!("{nvic}.")));
                own.unwrap_or(format!("{nvic}.{}_IRQn", header_case(name)))
            }
        };
        let nvic = key.split('.').next().unwrap_or_default();
        let (most, most_sub) = self.highest_priorities(nvic);
        for (what, asked, most) in [("priority", priority, most), ("sub_priority", sub_priority, most_sub)] {
            if asked.is_some_and(|asked| asked > most) {
                return Err(refusal(format!(
                    "the {what} of {name} must be 0 to {most} on this core and priority group"
                )));
            }
        }
        let mut fields: Vec<String> = match self.draft.get(&key).filter(|value| value.matches(':').count() >= 2) {
            Some(value) => value.split(':').map(Into::into).collect(),
            None => self.new_interrupt(nvic, most, is_dma),
        };
        let is_changed = priority.is_some_and(|asked| asked.to_string() != fields[1]);
        // The fourth field says that the priority is not the default.
        let asked = [
            Some("true".into()),
            priority.map(|own| own.to_string()),
            sub_priority.map(|own| own.to_string()),
            is_changed.then(|| "true".into()),
        ];
        for (field, asked) in fields.iter_mut().zip(asked) {
            *field = asked.unwrap_or(field.clone());
        }
        self.draft.set(&key, &fields.join(":"));
        self.draft.insist_on(&key);
        self.enable(nvic);
        Ok(())
    }

    pub(super) fn disable_interrupt(&mut self, name: &str) {
        self.interrupt_keys(name).iter().for_each(|key| self.draft.remove(key));
    }

    /// Call this after removing the peripheral from the file's list of peripherals.
    pub(super) fn remove_interrupts_of(&mut self, name: &str) {
        let enabled = self.draft.configuration().peripherals;
        let shared: Vec<&str> =
            enabled.iter().filter_map(|own| self.device.peripheral(own)).flat_map(interrupts_of).collect();
        let own = self.device.peripheral(name).map_or(vec![name], interrupts_of);
        let time_base = self.draft.get("NVIC.TimeBase").unwrap_or_default().trim_end_matches("_IRQn");
        let is_free = |own: &&str| !shared.contains(own) && !own.eq_ignore_ascii_case(time_base);
        let unused: Vec<String> = own.into_iter().filter(is_free).map(Into::into).collect();
        unused.iter().for_each(|interrupt| self.disable_interrupt(interrupt));
    }

    /// Takes an interrupt, a peripheral that has only one, an EXTI line or its pin.
    fn known_interrupt(&self, given: &str) -> Result<String> {
        let upper = given.trim().to_ascii_uppercase();
        let name = upper.trim_end_matches("_IRQN").trim_end_matches("_IRQHANDLER");
        let own_spelling = self
            .interrupt_keys(name)
            .first()
            .and_then(|key| Some(key.split_once('.')?.1.strip_suffix("_IRQn")?.to_owned()));
        if let Some(own) = own_spelling.clone().filter(|own| is_system_exception(own)) {
            return Ok(own);
        }
        let Some(chip) = &self.device.chip else {
            return own_spelling
                .ok_or_else(|| refusal(format!("the interrupts of the {} are not known", self.device.name)));
        };
        let all = || chip.interrupts().iter().map(|own| own.name.as_str());
        let line = match pin_name(name) {
            Some(pin) => pin_number(&pin),
            None => name.strip_prefix(EXTI).or(name.strip_prefix("EXTI")).and_then(|number| number.parse().ok()),
        };
        let candidates = match (all().find(|own| *own == name), line, self.device.peripheral(name)) {
            (Some(own), ..) => vec![own],
            (_, Some(line), _) => all().filter(|own| serves_line(own, line)).collect(),
            (.., Some(peripheral)) => interrupts_of(peripheral),
            _ => Vec::from_iter(own_spelling.as_deref()),
        };
        let interrupt = match candidates.as_slice() {
            [only] => *only,
            [] => {
                return Err(refusal(format!("the {} has no interrupt {given}", self.device.name)).suggest(name, all()));
            }
            several => {
                return Err(refusal(format!("{given} has several interrupts: {}", some_of(several))).hint("Name one."));
            }
        };
        if self.interrupt_keys(interrupt).is_empty() {
            self.check_has_source(interrupt)?;
        }
        Ok(interrupt.into())
    }

    /// CubeMX drops an interrupt that nothing raises.
    fn check_has_source(&self, interrupt: &str) -> Result<()> {
        let now = self.draft.configuration();
        if fits("EXTI# EXTI#_#", interrupt) {
            let mut lines = now.pins.iter().filter_map(|pin| pin.signal().strip_prefix(EXTI)?.parse().ok());
            if !lines.any(|line| serves_line(interrupt, line)) {
                return Err(
                    refusal(format!("no pin raises {interrupt}")).hint("Assign GPIO_EXTI to one in the same plan.")
                );
            }
            return Ok(());
        }
        let sources: Vec<_> =
            self.device.peripherals().iter().filter(|own| interrupts_of(own).contains(&interrupt)).collect();
        let is_enabled = |source: &&Peripheral| {
            !fits(super::device::WELL_KNOWN, &source.name)
                || now.peripherals.iter().any(|own| {
                    self.device.peripheral(&own.replace("I2S", "SPI")).is_some_and(|own| own.name == source.name)
                })
        };
        if !sources.is_empty() && !sources.iter().any(is_enabled) {
            return Err(refusal(format!(
                "{interrupt} needs {} to be enabled",
                some_of(sources.iter().map(|own| &own.name))
            ))
            .hint("Enable it in the same plan."));
        }
        Ok(())
    }

    fn interrupt_keys(&self, name: &str) -> Vec<String> {
        let is_it = |key: &&str| {
            let own = key.strip_prefix("NVIC").and_then(|rest| rest.split_once('.')?.1.strip_suffix("_IRQn"));
            own.is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        self.draft.document().entries().map(|(key, _)| key).filter(is_it).map(Into::into).collect()
    }

    /// Each context has its own NVIC. This gives that of the context which owns the interrupt's peripheral.
    fn nvic_for(&mut self, interrupt: &str) -> String {
        let raises = |member: &String| {
            let peripheral = member.strip_suffix(":I").and_then(|name| self.device.peripheral(name));
            peripheral.is_some_and(|own| interrupts_of(own).contains(&interrupt))
        };
        let owner = self.contexts().into_iter().find(|context| self.members(context).iter().any(raises));
        let context = owner.filter(|_| self.request.context.is_none()).or_else(|| self.context_for(interrupt));
        let members = context.map(|context| self.members(&context)).unwrap_or_default();
        members.iter().find(|own| own.starts_with("NVIC")).map_or("NVIC", |own| own.trim_end_matches(":I")).into()
    }

    fn highest_priorities(&self, nvic: &str) -> (u8, u8) {
        let group = self.draft.get(&format!("{nvic}.PriorityGroup"));
        let cores = self.device.chip.iter().flat_map(|chip| chip.cores());
        let core = cores.take(if nvic == "NVIC2" { 2 } else { 1 }).last();
        if core.is_some_and(|core| matches!(core.kind, CoreKind::M0 | CoreKind::M0Plus)) {
            return (3, 0);
        }
        let bits = group.and_then(|group| group.rsplit('_').next()?.parse::<u8>().ok()).unwrap_or(4).min(4);
        ((1 << bits) - 1, (1 << (4 - bits)) - 1)
    }

    /// As many fields as the file's other interrupts have, since the count differs between versions.
    fn new_interrupt(&self, nvic: &str, most: u8, is_dma: bool) -> Vec<String> {
        let has_rtos = self.draft.document().numbered("Mcu.IP").iter().any(|own| own.starts_with("FREERTOS"));
        let neighbours = self.draft.under(&format!("{nvic}.")).into_iter().filter(|(name, _)| name.ends_with("_IRQn"));
        let count = neighbours.map(|(_, value)| value.split(':').count()).max().unwrap_or(USUAL_FIELDS).max(3);
        let priority = if has_rtos { RTOS_PRIORITY.min(most) } else { 0 };
        // The user cannot turn off the interrupt of a DMA channel, and this field says so.
        let forced = is_dma.then_some(6 + usize::from(has_rtos));
        let field = |position: usize| match position {
            1 => priority.to_string(),
            2 => "0".into(),
            _ => (![3, 4].contains(&position) && Some(position) != forced).to_string(),
        };
        (0..count).map(field).collect()
    }
}
