//! DMA requests. Older controllers are described under `Dma.`, and the GPDMA by parameters of its own.

use super::{DmaChange, Planner, refusal};
use crate::chip::{DmaChannel, DmaVia, Family, fits};
use crate::cubemx::configuration::{DMA_REQUESTS, PINS};
use crate::cubemx::ioc::Document;
use crate::cubemx::{Code, some_of};
use base::{Error, ErrorCode, Result};

/// What CubeMX writes for a request behind a multiplexer that is neither generated nor synchronised.
const MULTIPLEXER_DEFAULTS: [(&str, &str); 8] = [
    ("SignalID", "NONE"),
    ("Polarity", "HAL_DMAMUX_REQ_GEN_RISING"),
    ("RequestNumber", "1"),
    ("SyncSignalID", "NONE"),
    ("SyncPolarity", "HAL_DMAMUX_SYNC_NO_EVENT"),
    ("SyncEnable", "DISABLE"),
    ("EventEnable", "DISABLE"),
    ("SyncRequestNumber", "1"),
];

/// A request that a file has.
struct Served {
    request: String,
    /// As the table names it: `DMA1_CH5`.
    channel: String,
    /// What its keys under `Dma.` start with. A GPDMA has none.
    prefix: Option<String>,
}

/// A request that the chip has.
struct Route {
    request: String,
    peripheral: String,
    channels: Vec<DmaChannel>,
}

/// Each request with its channel, for a summary.
pub fn requests_in(document: &Document) -> Vec<String> {
    served(document).iter().map(|own| format!("{} on {}", own.request, own.channel)).collect()
}

fn served(document: &Document) -> Vec<Served> {
    let entry = |(key, value): (&str, &str)| {
        if let Some(prefix) = key.strip_suffix(".Instance").filter(|prefix| prefix.starts_with("Dma.")) {
            let request = prefix.strip_prefix("Dma.")?.rsplit_once('.')?.0.into();
            return Some(Served { request, channel: channel_name(value), prefix: Some(prefix.into()) });
        }
        let (controller, number) = key.split_once(".REQUEST_GPDMACH")?;
        let request = value.split_once("_REQUEST_")?.1.into();
        Some(Served { request, channel: format!("{controller}_CH{number}"), prefix: None })
    };
    document.entries().filter_map(entry).collect()
}

fn channel_name(any_spelling: &str) -> String {
    any_spelling.trim().to_ascii_uppercase().replace("STREAM", "CH").replace("CHANNEL", "CH")
}

fn number_of(channel: &str) -> &str {
    channel.rsplit("_CH").next().unwrap_or_default()
}

impl Planner<'_> {
    /// Those with the least choice go first, so that no other takes their only channel.
    pub(super) fn add_dma_requests(&mut self) -> Result<()> {
        let request = self.request;
        let mut changes: Vec<_> = request.dma_requests.iter().filter(|change| change.enabled).collect();
        changes.sort_by_cached_key(|change| {
            (change.channel.is_none(), self.route(&change.request).map_or(0, |route| route.channels.len()))
        });
        changes.into_iter().try_for_each(|change| self.change_dma(change))
    }

    pub(super) fn change_dma(&mut self, change: &DmaChange) -> Result<()> {
        self.job.check()?;
        let route = self.route(&change.request);
        let name = route.as_ref().map_or(change.request.trim(), |route| &route.request).to_ascii_uppercase();
        self.draft.because(format!("DMA for {name}"));
        let (own, others): (Vec<_>, Vec<_>) =
            served(self.draft.document()).into_iter().partition(|own| own.request.eq_ignore_ascii_case(&name));
        if !change.enabled {
            if own.is_empty() {
                return Err(refusal(format!("there is no DMA request {name} to remove"))
                    .suggest(&name, others.iter().map(|own| &own.request)));
            }
            self.remove_dma(|other| other.request.eq_ignore_ascii_case(&name));
            return Ok(());
        }
        let route = route?;
        if !self.is_enabled(&route.peripheral) {
            return Err(
                refusal(format!("{name} needs {} to be enabled", route.peripheral)).hint("Enable it in the same plan.")
            );
        }
        let asked = change.channel.as_deref().map(channel_name).or(own.first().map(|own| own.channel.clone()));
        let channel = self.free_channel(&route, asked.as_deref(), &others)?;
        let is_gpdma = channel.controller.starts_with("GPDMA");
        if is_gpdma && change.circular == Some(true) {
            return Err(Error::new(ErrorCode::Unsupported, "a circular GPDMA transfer is a linked list")
                .hint("Set it up in CubeMX."));
        }
        if own.first().is_some_and(|own| own.channel == channel.name) {
            // It stays where it is.
        } else if is_gpdma {
            self.remove_dma(|other| other.request == name);
            self.write_gpdma(&route, &channel);
        } else {
            self.write_dma(&route, &channel, own.first());
        }
        let prefix =
            served(self.draft.document()).into_iter().find(|own| own.request == name).and_then(|own| own.prefix);
        if let (Some(prefix), Some(circular)) = (prefix, change.circular) {
            self.draft.set(&format!("{prefix}.Mode"), if circular { "DMA_CIRCULAR" } else { "DMA_NORMAL" });
            self.draft.insist_on(&format!("{prefix}.Mode"));
        }
        if !fits("USART# UART# LPUART# SPI# I2C# ADC# UCPD#", &route.peripheral) {
            self.warn(Code::UnsureName, format!("CubeMX may have another name for the DMA request {name}"));
        }
        self.interrupt_of(&channel.name).map_or(Ok(()), |interrupt| self.enable_interrupt(&interrupt, None, None, true))
    }

    pub(super) fn remove_dma_of(&mut self, peripheral: &str) {
        self.remove_dma(|own| {
            let is_request =
                own.request.strip_prefix(peripheral).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'));
            is_request
                || own.channel.starts_with(&format!("{peripheral}_"))
                || (peripheral == "DMA" && own.prefix.is_some())
        });
    }

    /// A request's keys hold its place in the list, so they move with it.
    pub(super) fn renumber_dma(&mut self, requests: &[String]) {
        for own in served(self.draft.document()) {
            let Some(old) = own.prefix.map(|prefix| prefix + ".") else { continue };
            let new = requests
                .iter()
                .position(|request| *request == own.request)
                .map(|at| format!("Dma.{}.{at}.", own.request));
            if new.as_ref() != Some(&old) {
                let entries = self.draft.under(&old);
                self.draft.remove_under(&old);
                if let Some(new) = new {
                    entries.iter().for_each(|(name, value)| self.draft.set(&format!("{new}{name}"), value));
                }
            }
        }
        self.draft.write_list(&DMA_REQUESTS, requests);
        if requests.is_empty() {
            self.draft.remove(DMA_REQUESTS.count);
            self.disable("DMA");
        }
    }

    fn remove_dma(&mut self, is_meant: impl Fn(&Served) -> bool) {
        let gone: Vec<_> = served(self.draft.document()).into_iter().filter(is_meant).collect();
        for own in &gone {
            if own.prefix.is_some() {
                let mut requests = DMA_REQUESTS.values(self.draft.document());
                requests.retain(|request| *request != own.request);
                self.renumber_dma(&requests);
            } else {
                let (controller, suffix) =
                    (own.channel.split('_').next().unwrap_or_default(), format!("GPDMACH{}", number_of(&own.channel)));
                for (name, _) in
                    self.draft.under(&format!("{controller}.")).iter().filter(|(name, _)| name.ends_with(&suffix))
                {
                    self.draft.set_parameter(controller, name, None);
                }
                let pin = format!("VP_{controller}_VS_{suffix}");
                self.draft.take_from(&PINS, &pin);
                self.draft.remove_under(&format!("{pin}."));
            }
            self.free_interrupt_of(&own.channel);
        }
    }

    /// Channels can share an interrupt.
    fn free_interrupt_of(&mut self, channel: &str) {
        let Some(interrupt) = self.interrupt_of(channel) else { return };
        if !served(self.draft.document())
            .iter()
            .any(|other| self.interrupt_of(&other.channel).as_ref() == Some(&interrupt))
        {
            self.disable_interrupt(&interrupt);
        }
    }

    fn interrupt_of(&self, channel: &str) -> Option<String> {
        let (controller, signal) = channel.split_once('_')?;
        let lines = &self.device.peripheral(controller)?.interrupts;
        lines.iter().find(|line| line.signal == signal).map(|line| line.interrupt.clone())
    }

    fn route(&self, given: &str) -> Result<Route> {
        let upper = given.trim().to_ascii_uppercase();
        let owner = self.owner_of(&upper);
        let peripheral = self.known_peripheral(&owner)?;
        let (Some(chip), Some(known)) = (&self.device.chip, self.device.peripheral(&peripheral)) else {
            return Err(refusal(format!("no DMA requests are known for {peripheral} of the {}", self.device.name)));
        };
        let line = upper[owner.len()..].trim_start_matches('_');
        // An ADC's one request has the name of the ADC itself.
        let name_of = |signal: &str| {
            if signal.starts_with("ADC") { peripheral.clone() } else { format!("{peripheral}_{signal}") }
        };
        let request = if line.is_empty() { peripheral.clone() } else { format!("{peripheral}_{line}") };
        let routes: Vec<_> = known.dma.iter().filter(|route| name_of(&route.signal) == request).collect();
        let serves = |channel: &&DmaChannel| {
            routes.iter().any(|route| match &route.via {
                DmaVia::Channel(name) => *name == channel.name,
                DmaVia::Mux(name) => channel.mux.as_ref().is_some_and(|(own, _)| own == name),
                DmaVia::Controller(name) => *name == channel.controller,
            })
        };
        let channels: Vec<_> = chip
            .dma_channels()
            .iter()
            .filter(serves)
            .filter(|own| fits("DMA# GPDMA#", &own.controller))
            .cloned()
            .collect();
        if channels.is_empty() {
            let mut all: Vec<_> =
                known.dma.iter().map(|route| name_of(&route.signal)).filter(|own| *own != request).collect();
            all.sort();
            all.dedup();
            let error = refusal(format!("no DMA or GPDMA channel of the {} serves {given}", self.device.name));
            return Err(if all.is_empty() { error } else { error.hint(format!("{peripheral} has {}.", some_of(all))) });
        }
        Ok(Route { request, peripheral, channels })
    }

    fn free_channel(&self, route: &Route, asked: Option<&str>, others: &[Served]) -> Result<DmaChannel> {
        let user_of = |channel: &DmaChannel| others.iter().find(|other| other.channel == channel.name);
        let wanted = |channel: &&DmaChannel| asked.is_none_or(|asked| asked == channel.name);
        route.channels.iter().filter(wanted).find(|channel| user_of(channel).is_none()).cloned().ok_or_else(|| {
            let describe = |channel: &DmaChannel| {
                let user = user_of(channel).map(|user| format!(" (taken by {})", user.request));
                self.instance_name(channel) + &user.unwrap_or_default()
            };
            let channels = some_of(route.channels.iter().map(describe));
            refusal(format!("{} cannot have {}; it can use {channels}", route.request, asked.unwrap_or("a channel")))
        })
    }

    fn has_streams(&self) -> bool {
        self.device.is(&[Family::F2, Family::F4, Family::F7, Family::H7])
    }

    fn instance_name(&self, channel: &DmaChannel) -> String {
        format!(
            "{}_{}{}",
            channel.controller,
            if self.has_streams() { "Stream" } else { "Channel" },
            number_of(&channel.name)
        )
    }

    /// Whether the request moves data out of memory, and the size of one item.
    fn transfer(&self, route: &Route) -> (bool, &'static str) {
        let channel = self
            .draft
            .configuration()
            .pins
            .into_iter()
            .flat_map(|pin| pin.signals)
            .find(|own| own.name == route.request);
        let captures = channel.and_then(|own| own.mode).is_some_and(|mode| mode.starts_with("Input_Capture"));
        let size = match route.peripheral.as_str() {
            "TIM2" | "TIM5" if !self.device.is(&[Family::F1, Family::L0, Family::L1]) => "WORD",
            other if fits("ADC# DAC# TIM#", other) => "HALFWORD",
            _ => "BYTE",
        };
        (fits("*_TX DAC* TIM*", &route.request) && !captures, size)
    }

    fn write_dma(&mut self, route: &Route, channel: &DmaChannel, old: Option<&Served>) {
        let instance = self.instance_name(channel);
        if let Some(Served { prefix: Some(prefix), channel: old_channel, .. }) = old {
            self.draft.set(&format!("{prefix}.Instance"), &instance);
            self.draft.insist_on(&format!("{prefix}.Instance"));
            return self.free_interrupt_of(old_channel);
        }
        let mut requests = DMA_REQUESTS.values(self.draft.document());
        requests.retain(|own| *own != route.request);
        requests.push(route.request.clone());
        self.renumber_dma(&requests);
        self.enable("DMA");
        let prefix = format!("Dma.{}.{}", route.request, requests.len() - 1);
        let (is_out, size) = self.transfer(route);
        let (peripheral_size, memory_size) = (format!("DMA_PDATAALIGN_{size}"), format!("DMA_MDATAALIGN_{size}"));
        let mut parameters = vec![
            ("Instance", instance.as_str()),
            ("Direction", if is_out { "DMA_MEMORY_TO_PERIPH" } else { "DMA_PERIPH_TO_MEMORY" }),
            ("PeriphInc", "DMA_PINC_DISABLE"),
            ("MemInc", "DMA_MINC_ENABLE"),
            ("PeriphDataAlignment", peripheral_size.as_str()),
            ("MemDataAlignment", memory_size.as_str()),
            ("Mode", "DMA_NORMAL"),
            ("Priority", "DMA_PRIORITY_LOW"),
        ];
        parameters.extend(self.has_streams().then_some(("FIFOMode", "DMA_FIFOMODE_DISABLE")));
        parameters.extend(MULTIPLEXER_DEFAULTS.into_iter().filter(|_| channel.mux.is_some()));
        for (name, value) in parameters {
            self.draft.set_listed(&prefix, "RequestParameters", name, Some(value));
        }
        self.draft.insist_on(&format!("{prefix}.Instance"));
    }

    fn write_gpdma(&mut self, route: &Route, channel: &DmaChannel) {
        let (controller, suffix) = (&channel.controller, format!("GPDMACH{}", number_of(&channel.name)));
        self.enable(controller);
        self.add_virtual_pin(&format!("{controller}_VS_{suffix}"), &format!("SIMPLEREQUEST_{suffix}"));
        let (is_out, size) = self.transfer(route);
        let mut parameters = vec![
            ("REQUEST".to_owned(), format!("{controller}_REQUEST_{}", route.request)),
            (format!("IPHANDLE_{suffix}-SIMPLEREQUEST"), "__NULL".into()),
        ];
        if is_out {
            parameters.push(("DIRECTION".into(), "DMA_MEMORY_TO_PERIPH".into()));
            parameters.push(("SRCINC".into(), "DMA_SINC_INCREMENTED".into()));
        } else {
            parameters.push(("DESTINC".into(), "DMA_DINC_INCREMENTED".into()));
        }
        if size != "BYTE" {
            parameters
                .extend(["SRC", "DEST"].map(|end| (format!("{end}DATAWIDTH"), format!("DMA_{end}_DATAWIDTH_{size}"))));
        }
        for (name, value) in parameters {
            self.draft.set_parameter(controller, &format!("{name}_{suffix}"), Some(&value));
        }
        self.draft.insist_on(&format!("{controller}.REQUEST_{suffix}"));
    }
}
