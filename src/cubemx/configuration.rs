//! What the keys of an `.ioc` document mean: its peripherals, and its pins with their real signals.

use std::collections::{HashMap, HashSet};

use super::ioc::Document;
use crate::chip::{debug_role, pin_name};

/// Keys numbered from 0, and the key that counts them.
pub(super) struct List {
    pub prefix: &'static str,
    pub count: &'static str,
    /// A value that may stand in it several times.
    repeatable: Option<&'static str>,
}

/// CubeMX's name for the request of every memory-to-memory DMA channel.
pub(super) const MEMORY_TO_MEMORY: &str = "MEMTOMEM";

pub(super) const PERIPHERALS: List = List { prefix: "Mcu.IP", count: "Mcu.IPNb", repeatable: None };
pub(super) const PINS: List = List { prefix: "Mcu.Pin", count: "Mcu.PinsNb", repeatable: None };
pub(super) const DMA_REQUESTS: List =
    List { prefix: "Dma.Request", count: "Dma.RequestsNb", repeatable: Some(MEMORY_TO_MEMORY) };
pub(super) const BDMA_REQUESTS: List = List { prefix: "Bdma.Request", count: "Bdma.RequestsNb", ..DMA_REQUESTS };

impl List {
    /// In order, without mistaken repeats.
    pub fn values(&self, document: &Document) -> Vec<String> {
        let mut seen = HashSet::new();
        let values = document.numbered(self.prefix).into_iter();
        values.filter(|value| seen.insert(*value) || self.repeatable == Some(value)).map(Into::into).collect()
    }

    pub fn is_sound(&self, document: &Document) -> bool {
        let entries = document.numbered_entries(self.prefix);
        entries.iter().zip(0..).all(|(entry, number)| entry.0 == number)
            && self.values(document).len() == entries.len()
            && document.get(self.count).unwrap_or("0").trim().parse() == Ok(entries.len())
    }
}

#[derive(Clone, Debug)]
pub struct Configuration {
    pub peripherals: Vec<String>,
    pub pins: Vec<UsedPin>,
}

#[derive(Clone, Debug)]
pub struct UsedPin {
    /// As in the file's keys: `PC13-ANTI_TAMP`.
    pub spelling: String,
    /// `PC13`. The spelling again for a virtual pin or a pad that is on no port.
    pub name: String,
    /// What the pin's own key holds, which may be an alias such as `S_TIM3_CH1`.
    pub written: String,
    /// Never empty. Several ADCs can share one pin.
    pub signals: Vec<Signal>,
}

#[derive(Clone, Debug)]
pub struct Signal {
    pub name: String,
    pub mode: Option<String>,
    /// The `SH.` key that holds both, if the pin has an alias.
    pub(super) shared_key: Option<String>,
}

impl Configuration {
    pub fn of(document: &Document) -> Self {
        let mut shared: HashMap<&str, Vec<Signal>> = HashMap::new();
        for (key, value) in document.entries() {
            let parts = key.strip_prefix("SH.").and_then(|rest| rest.rsplit_once('.'));
            if let Some((alias, _)) = parts.filter(|(_, number)| number.parse::<u32>().is_ok()) {
                let (name, mode) = value.split_once(',').map_or((value, None), |(name, mode)| (name, Some(mode)));
                let signal = Signal { name: name.into(), mode: mode.map(Into::into), shared_key: Some(key.into()) };
                shared.entry(alias).or_default().push(signal);
            }
        }
        let mut spellings = PINS.values(document);
        if spellings.is_empty() {
            // A file written by hand may have pins and no list of them.
            let owners = document.entries().filter_map(|(key, _)| key.strip_suffix(".Signal"));
            spellings.extend(owners.filter(|owner| pin_name(owner).is_some()).map(String::from));
        }
        let used = |spelling: String| {
            let written = document.get(&format!("{spelling}.Signal"))?;
            let own = || {
                let mode = document.get(&format!("{spelling}.Mode")).map(Into::into);
                vec![Signal { name: written.into(), mode, shared_key: None }]
            };
            let signals = shared.get(written).cloned().unwrap_or_else(own);
            Some(UsedPin { name: short_name(&spelling), written: written.into(), signals, spelling })
        };
        Self { peripherals: PERIPHERALS.values(document), pins: spellings.into_iter().filter_map(used).collect() }
    }

    pub fn pin(&self, spelling: &str) -> Option<&UsedPin> {
        let name = short_name(spelling);
        self.pins.iter().find(|pin| pin.name.eq_ignore_ascii_case(&name))
    }

    /// The file's spelling of an enabled peripheral.
    pub fn peripheral(&self, name: &str) -> Option<&str> {
        self.peripherals.iter().map(String::as_str).find(|own| own.eq_ignore_ascii_case(name))
    }
}

impl UsedPin {
    /// CubeMX records a mode that needs no pad as a virtual pin.
    pub fn is_virtual(&self) -> bool {
        self.name.starts_with("VP_")
    }

    /// The signal that is in use, or else the first.
    pub fn signal(&self) -> &str {
        let in_use = self.signals.iter().find(|signal| signal.mode.is_some());
        in_use.or(self.signals.first()).map_or(&self.written, |signal| &signal.name)
    }

    /// A peripheral's pin that has no mode is only reserved.
    pub fn has_mode(&self) -> bool {
        self.signals.iter().any(|signal| signal.mode.is_some())
    }

    pub fn carries(&self, signal: &str) -> bool {
        same_signal(&self.written, signal) || self.signals.iter().any(|own| same_signal(&own.name, signal))
    }
}

pub(super) fn short_name(spelling: &str) -> String {
    pin_name(spelling).unwrap_or_else(|| spelling.trim().to_owned())
}

pub(super) fn same_signal(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || debug_role(a).is_some_and(|role| debug_role(b) == Some(role))
}

/// The names in a value such as that of `IPParameters`.
pub(super) fn comma_list(value: Option<&str>) -> Vec<String> {
    value.unwrap_or_default().split(',').filter(|name| !name.is_empty()).map(Into::into).collect()
}
