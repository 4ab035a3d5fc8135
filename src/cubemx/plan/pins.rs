//! Assigning, moving and removing pins.

use super::device::{SPECIAL_PINS, WELL_KNOWN};
use super::placement::{self, Placement};
use super::signals::{EXTI, KnownSignal, is_gpio, pin_number};
use super::{ChosenPin, PinAssignment, Planner, check_value, refusal};
use crate::chip::{debug_role, fits, pin_name};
use crate::cubemx::configuration::{PINS, short_name};
use crate::cubemx::{Code, Configuration, UsedPin, some_of};
use base::Result;

/// An assignment whose names have been resolved.
struct Wish<'a> {
    asked: &'a PinAssignment,
    pin: Option<String>,
    signal: KnownSignal,
    /// The pin has this signal already.
    is_met: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn assign_pins(&mut self) -> Result<()> {
        let (request, before) = (self.request, self.draft.configuration());
        let mut wishes: Vec<Wish> = Vec::new();
        for asked in &request.pin_assignments {
            self.job.check()?;
            let wish = self.resolve(asked, &before)?;
            let is_single = !is_gpio(&wish.signal.name);
            let repeats = |other: &Wish| {
                other.signal.name == wish.signal.name && (is_single || (wish.pin.is_some() && other.pin == wish.pin))
            };
            if wishes.iter().any(|other| repeats(other) && !(wish.is_met && other.is_met && wish.pin != other.pin)) {
                return Err(refusal(format!("{} is assigned twice", wish.signal.name)));
            }
            wishes.push(wish);
        }
        let is_kept = |pin: &UsedPin| wishes.iter().any(|wish| wish.is_met && wish.pin.as_ref() == Some(&pin.name));
        let (leaving, staying): (Vec<&UsedPin>, Vec<&UsedPin>) =
            before.pins.iter().partition(|pin| !is_kept(pin) && wishes.iter().any(|wish| self.displaces(wish, pin)));
        let mut placed: Vec<_> = staying.iter().map(|pin| self.placement(&pin.name, pin.signal())).collect();
        for wish in wishes.iter().filter(|wish| !wish.is_met) {
            let Some(pin) = &wish.pin else { continue };
            let placement = self.placement(pin, &wish.signal.name);
            placement.check_against(&placed)?;
            placed.push(placement);
        }
        let options: Result<Vec<_>> =
            wishes.iter().filter(|wish| wish.pin.is_none()).map(|wish| self.options(&wish.signal)).collect();
        let chosen = placement::choose(&options?, &placed)?;
        for (wish, chosen) in wishes.iter_mut().filter(|wish| wish.pin.is_none()).zip(chosen) {
            (wish.pin, wish.signal.name) = (Some(chosen.pin), chosen.signal);
        }

        // A signal that moves takes its label and its mode along.
        let inherit = |wish: &Wish| {
            let is_heir = |pin: &&&UsedPin| match is_gpio(&wish.signal.name) {
                true => wish.pin.as_ref() == Some(&pin.name) && is_gpio(pin.signal()),
                false => pin.carries(&wish.signal.name),
            };
            let old = leaving.iter().find(is_heir);
            let label = old.and_then(|old| self.draft.get(&format!("{}.GPIO_Label", old.spelling))).map(String::from);
            (label, old.and_then(|old| old.signals.iter().find(|own| own.name == wish.signal.name)?.mode.clone()))
        };
        let inherited: Vec<_> = wishes.iter().map(inherit).collect();
        for pin in leaving {
            self.warn(
                Code::PinReassigned,
                format!("{} no longer carries {}, and its settings are reset", pin.name, pin.signal()),
            );
            self.release(pin)?;
        }
        for (wish, (label, mode)) in wishes.iter().zip(inherited) {
            self.job.check()?;
            self.write(wish, label, mode.as_deref());
        }
        Ok(())
    }

    pub(super) fn remove_named_pin(&mut self, given: &str) -> Result<()> {
        self.job.check()?;
        if self.original.pin(given).is_none() {
            let names = self.original.pins.iter().map(|pin| &pin.name);
            return Err(refusal(format!("{given} is not in use, so it cannot be removed")).suggest(given, names));
        }
        self.draft.configuration().pin(given).map_or(Ok(()), |pin| self.release(pin))
    }

    /// Removes every key of a pin.
    pub(super) fn release(&mut self, pin: &UsedPin) -> Result<()> {
        if debug_role(&pin.written).is_some() {
            self.guard_debug_pin(&pin.name)?;
        }
        self.draft.because(format!("free {}", pin.name));
        self.draft.take_from(&PINS, &pin.spelling);
        self.draft.remove_under(&format!("{}.", pin.spelling));
        if !self.draft.document().entries().any(|(key, value)| value == pin.written && key.ends_with(".Signal")) {
            self.draft.remove_under(&format!("SH.{}.", pin.written));
        }
        for signal in pin.signals.iter().filter(|signal| signal.mode.is_some()) {
            self.touch(&self.owner_of(&signal.name));
        }
        Ok(())
    }

    pub(super) fn guard_debug_pin(&self, pin: &str) -> Result<()> {
        if self.request.allow_debug_pin_change {
            return Ok(());
        }
        Err(refusal(format!(
            "{pin} is a debug pin (SWD), or on the pad of one: without it, a probe can connect only under reset"
        ))
        .hint("Use another pin, or pass allow_debug_pin_change: true."))
    }

    pub(super) fn add_virtual_pin(&mut self, signal: &str, mode: &str) {
        let pin = format!("VP_{signal}");
        self.draft.add_to(&PINS, &pin);
        self.draft.set(&format!("{pin}.Mode"), mode);
        self.draft.set(&format!("{pin}.Signal"), signal);
    }

    fn resolve(&mut self, asked: &'a PinAssignment, before: &Configuration) -> Result<Wish<'a>> {
        for (what, value) in [("a label", &asked.label), ("a mode", &asked.mode)] {
            value.as_deref().filter(|value| !value.is_empty()).map_or(Ok(()), |value| check_value(what, value))?;
        }
        let pin = asked.pin.as_deref().filter(|pin| !pin.is_empty()).map(|pin| self.known_pin(pin)).transpose()?;
        let current = pin.as_deref().and_then(|pin| before.pin(pin));
        // An assignment that the file has already is accepted, even if the pin table disagrees.
        if let Some(current) = current.filter(|current| current.carries(asked.signal.trim())) {
            let named = current.signals.iter().find(|own| own.name.eq_ignore_ascii_case(asked.signal.trim()));
            let name = named.map_or(current.signal(), |own| &own.name).into();
            return Ok(Wish { asked, pin, signal: KnownSignal { name, carriers: Vec::new() }, is_met: true });
        }
        let signal = self.look_up(&asked.signal, pin.as_deref())?;
        let Some(name) = &pin else {
            let has_label = |own: &UsedPin| {
                asked.label.is_some()
                    && self.draft.get(&format!("{}.GPIO_Label", own.spelling)) == asked.label.as_deref()
            };
            let is_it = |own: &&UsedPin| match is_gpio(&signal.name) {
                true => {
                    has_label(own)
                        && (own.carries(&signal.name) || (signal.name == EXTI && own.signal().starts_with(EXTI)))
                }
                false => own.carries(&signal.name),
            };
            let pin = before.pins.iter().find(is_it).map(|own| own.name.clone());
            return Ok(Wish { asked, is_met: pin.is_some(), pin, signal });
        };
        let is_met = current.is_some_and(|current| current.carries(&signal.name));
        if !is_met {
            if self.device.is_debug_pin(name) && debug_role(&signal.name).is_none() {
                self.guard_debug_pin(name)?;
            }
            self.check_carrier(name, &signal)?;
        }
        Ok(Wish { asked, pin, signal, is_met })
    }

    fn known_pin(&mut self, given: &str) -> Result<String> {
        if let Some(pin) = self.original.pin(given) {
            return Ok(pin.name.clone());
        }
        let (name, device) = (short_name(given), &self.device);
        let is_word = name.len() <= 100 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let is_known = match (&device.pinout, pin_name(given)) {
            (Some(pinout), Some(name)) => pinout.pin(&name).is_some(),
            (None, Some(_)) => true,
            // A virtual pin, or a pad that is on no port, such as OSC_IN.
            (_, None) => (is_word && fits("?*_?* OSCIN OSCOUT REXT*", &name)) || name == "VREF+",
        };
        if !is_known {
            let names = device.pinout.iter().flat_map(|pinout| pinout.pins()).map(|pin| &pin.name);
            return Err(refusal(format!("the {} has no pin {given}", device.name)).suggest(given, names));
        }
        Ok(name)
    }

    fn check_carrier(&mut self, pin: &str, signal: &KnownSignal) -> Result<()> {
        let (name, device) = (&signal.name, self.device.name.clone());
        let Some(pinout) = &self.device.pinout else {
            self.warn(Code::UnknownDevice, format!("the pins of the {device} are not known, so they were not checked"));
            return Ok(());
        };
        // In a package that has only the analog twin, that pad has the functions of both.
        let twin = pin.strip_suffix("_C").filter(|_| !self.device.is_exact);
        if pin.starts_with("VP_") || signal.carriers.iter().any(|own| own == pin || Some(own.as_str()) == twin) {
            return Ok(());
        }
        let own = some_of(pinout.pin(pin).iter().flat_map(|pin| &pin.functions).map(|function| &function.signal));
        if pin_name(pin).is_some() && !signal.carriers.is_empty() {
            return Err(refusal(format!(
                "{pin} cannot carry {name}; the pins that can are {}",
                some_of(&signal.carriers)
            ))
            .hint("Use one of those, or leave out `pin` to have a free one chosen."));
        }
        // The built-in table has every channel of a timer, though it spells some other signals in its own way.
        let is_complete = self.device.is_exact || pin_name(pin).is_some() && fits("TIM#_CH# TIM#_CH#N", name);
        if is_complete && fits(WELL_KNOWN, &self.owner_of(name)) {
            return Err(refusal(format!("the {device} has no signal {name}")).hint(format!("{pin} can carry {own}.")));
        }
        let others = if own.is_empty() { own } else { format!(" (it has {own})") };
        self.warn(Code::UnknownSignal, format!("the pin table does not know {name} on {pin}{others}"));
        Ok(())
    }

    fn displaces(&self, wish: &Wish, pin: &UsedPin) -> bool {
        match wish.pin.as_ref().filter(|_| !wish.is_met) {
            // `release` checks whether a debug pin may be freed.
            Some(own) if *own == pin.name => {
                (is_gpio(&wish.signal.name) && is_gpio(pin.signal())) || debug_role(&pin.written).is_some()
            }
            Some(_) => !is_gpio(&wish.signal.name) && pin.signal() == wish.signal.name,
            None => false,
        }
    }

    fn placement(&self, pin: &str, signal: &str) -> Placement {
        let functions =
            self.device.pinout.as_ref().and_then(|pinout| pinout.pin(pin)).map_or(&[][..], |pin| &pin.functions);
        let function = functions.iter().find(|function| function.signal == signal && !function.remaps.is_empty());
        Placement {
            pin: pin.into(),
            pad: self.device.on_pad_of(pin).next().map_or(pin, |own| &own.pad).into(),
            signal: pin_number(pin).filter(|_| signal == EXTI).map_or(signal.into(), |line| format!("{EXTI}{line}")),
            shared_input: signal.starts_with("ADC").then(|| self.alias_of(signal, pin)).flatten(),
            remap: function.map(|function| (self.owner_of(signal), function.remaps.clone())),
        }
    }

    /// Where the signal could go, with the pins that have no second job first.
    fn options(&self, signal: &KnownSignal) -> Result<Vec<Placement>> {
        let is_debug = debug_role(&signal.name).is_some();
        let mut pins: Vec<&String> =
            signal.carriers.iter().filter(|pin| is_debug || !self.device.is_debug_pin(pin)).collect();
        if let (true, Some(pin)) = (pins.is_empty(), signal.carriers.first()) {
            return Err(refusal(format!("{} needs {pin}, whose pad the debug probe uses (SWD)", signal.name))
                .hint("Use another peripheral, or name the pin and pass allow_debug_pin_change: true."));
        }
        if pins.is_empty() {
            let known = self.device.pinout.iter().flat_map(|pinout| pinout.functions()).map(|(_, own)| &own.signal);
            return Err(refusal(format!("no pin of the {} is known to carry {}", self.device.name, signal.name))
                .hint("Name the pin.")
                .suggest(&signal.name, known));
        }
        pins.sort_by_key(|pin| {
            let is_special =
                self.device.on_pad_of(pin).any(|own| fits(SPECIAL_PINS, &own.name) || own.name.ends_with("_C"));
            (is_special, pin.as_bytes().get(1).copied(), pin_number(pin))
        });
        Ok(pins.into_iter().map(|pin| self.placement(pin, &signal.name)).collect())
    }

    /// The pin's name in keys: the file's, CubeMX's, the caller's, or a guess.
    fn spelling(&mut self, pin: &str, given: Option<&str>) -> String {
        if let Some(used) = self.original.pin(pin) {
            return used.spelling.clone();
        }
        let known = self.device.pinout.as_ref().and_then(|pinout| pinout.pin(pin));
        if let Some(own) = known.filter(|own| self.device.is_exact || own.full_name != own.name) {
            return own.full_name.clone();
        }
        let is_full = |given: &&str| {
            let tail = given.strip_prefix(pin).unwrap_or_default();
            tail.starts_with(['-', '/', ' ', '('])
                && tail.chars().all(|c| c.is_ascii_alphanumeric() || " _-/()[]".contains(c))
        };
        if let Some(full) = given.map(str::trim).filter(is_full) {
            return full.into();
        }
        if fits(SPECIAL_PINS, pin) {
            self.warn(
                Code::UnsureName,
                format!("CubeMX may have a longer name for {pin}, as in PC14-OSC32_IN; if so, pass that"),
            );
        }
        pin.into()
    }

    fn write(&mut self, wish: &Wish, old_label: Option<String>, old_mode: Option<&str>) {
        let Wish { asked, pin: Some(pin), signal: KnownSignal { name: signal, .. }, is_met } = wish else { return };
        let spelling = self.spelling(pin, asked.pin.as_deref());
        if asked.pin.as_deref().is_none_or(str::is_empty) {
            self.chosen_pins.push(ChosenPin { pin: pin.clone(), signal: signal.clone() });
        }
        self.draft.because(format!("{signal} on {pin}"));
        self.draft.add_to(&PINS, &spelling);
        if !is_met {
            let alias = self.alias_of(signal, pin);
            self.draft.set(&format!("{spelling}.Signal"), alias.as_ref().unwrap_or(signal));
            if let Some(alias) = alias {
                self.share(&alias, signal, old_mode);
            } else if let Some(mode) = old_mode {
                self.draft.set(&format!("{spelling}.Mode"), mode);
            }
            if is_gpio(signal)
                && let Some(context) = self.context_for(pin)
            {
                self.draft.set(&format!("{spelling}.PinAttribute"), &context);
            }
        }
        if let Some(label) = asked.label.clone().or(old_label) {
            self.draft.set_listed(
                &spelling,
                "GPIOParameters",
                "GPIO_Label",
                Some(label.as_str()).filter(|label| !label.is_empty()),
            );
            self.draft.insist_on(&format!("{spelling}.GPIO_Label"));
        }
        if !pin.starts_with("VP_") {
            self.draft.set(&format!("{spelling}.Locked"), if asked.locked { "true" } else { "false" });
        }
        let owner = self.owner_of(signal);
        let mode = asked.mode.clone().filter(|mode| !mode.is_empty());
        // A new label alone does not turn on a peripheral whose pins were only reserved.
        if !is_gpio(signal) && (!is_met || mode.is_some() || self.is_asked_for(&owner)) {
            self.activated.push((signal.clone(), mode));
            self.touch(&owner);
        }
    }

    fn share(&mut self, alias: &str, signal: &str, mode: Option<&str>) {
        let prefix = format!("SH.{alias}.");
        let mut entries: Vec<String> = self.draft.document().numbered(&prefix).into_iter().map(Into::into).collect();
        if !entries.iter().any(|entry| entry.split(',').next() == Some(signal)) {
            entries.push(mode.map_or(signal.into(), |mode| format!("{signal},{mode}")));
        }
        self.draft.remove_under(&prefix);
        for (number, entry) in entries.iter().enumerate() {
            self.draft.set(&format!("{prefix}{number}"), entry);
        }
        self.draft.set(&format!("{prefix}ConfNb"), &entries.len().to_string());
    }
}
