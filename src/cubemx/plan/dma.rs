//! Adding, moving and removing DMA requests.

use super::{DmaChange, Planner, refusal};
use crate::chip::{DmaChannel, DmaVia, Family, fits};
use crate::cubemx::configuration::{DMA_REQUESTS, List, PINS};
use crate::cubemx::dma::{GENERAL_PURPOSE, Keys, UsedChannel, channel_name, controller_and_suffix, number_of};
use crate::cubemx::{Code, some_of};
use base::Result;

/// The controllers whose channels are chosen when none is named. The others cannot reach all memory, or are for bulk.
const USUAL_CONTROLLERS: &str = "DMA# GPDMA#";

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

/// A request that the chip has.
struct Route {
    request: String,
    peripheral: String,
    channels: Vec<DmaChannel>,
}

impl Planner<'_> {
    /// Requests with the fewest possible channels go first, so that no other takes their only one.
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
            self.used_channels().into_iter().partition(|own| own.request.eq_ignore_ascii_case(&name));
        let named = change.channel.as_deref().map(channel_name);
        if !change.enabled {
            let meant: Vec<_> =
                own.iter().filter(|own| named.as_ref().is_none_or(|named| own.channel == *named)).collect();
            let channels = some_of(own.iter().map(|own| &own.channel));
            return match meant.as_slice() {
                [only] => self.remove_channel(&only.channel),
                _ if own.is_empty() => Err(refusal(format!("there is no DMA request {name} to remove"))
                    .suggest(&name, others.iter().map(|own| &own.request))),
                _ => Err(refusal(format!("{name} is on {channels}")).hint("Name one of them as `channel`.")),
            };
        }
        let route = route?;
        if !self.is_enabled(&route.peripheral) {
            return Err(
                refusal(format!("{name} needs {} to be enabled", route.peripheral)).hint("Enable it in the same plan.")
            );
        }
        let old = own.iter().find(|own| Some(&own.channel) == named.as_ref()).or(own.first());
        let channel = match old.filter(|old| named.as_ref().is_none_or(|named| *named == old.channel)) {
            // A channel that the file has already is accepted, even if the table disagrees.
            Some(old) => old.channel.clone(),
            None => {
                let new = self.free_channel(&route, named.as_deref(), &others)?;
                match old {
                    Some(old) => self.move_request(old, &new)?,
                    None if fits(GENERAL_PURPOSE, &new.controller) => self.write_gpdma(&route, &new),
                    None => self.write_dma(&route, &new),
                }
                new.name
            }
        };
        if let Some(circular) = change.circular {
            self.set_circular(&channel, circular);
        }
        if !fits("USART# UART# LPUART# SPI# I2C# ADC# UCPD#", &route.peripheral) {
            self.warn(Code::UnsureName, format!("CubeMX may have another name for the DMA request {name}"));
        }
        self.interrupt_of(&channel).map_or(Ok(()), |interrupt| self.enable_interrupt(&interrupt, None, None, true))
    }

    fn used_channels(&self) -> Vec<UsedChannel> {
        UsedChannel::all_in(self.draft.document())
    }

    fn used_channel(&self, channel: &str) -> Option<UsedChannel> {
        self.used_channels().into_iter().find(|own| own.channel == channel)
    }

    fn set_circular(&mut self, channel: &str, circular: bool) {
        if let Some(UsedChannel { keys: Keys::Listed { prefix, .. }, .. }) = self.used_channel(channel) {
            self.draft.set(&format!("{prefix}.Mode"), if circular { "DMA_CIRCULAR" } else { "DMA_NORMAL" });
            return self.draft.insist_on(&format!("{prefix}.Mode"));
        }
        let (controller, suffix) = controller_and_suffix(channel);
        let (name, key) = (format!("CIRCULARMODE_{suffix}"), format!("{controller}.CIRCULARMODE_{suffix}"));
        if circular {
            self.draft.set_parameter(controller, &name, Some("ENABLE"));
            self.draft.insist_on(&key);
        } else if self.draft.get(&key) == Some("ENABLE") {
            self.draft.set_parameter(controller, &name, None);
        }
    }

    /// A request keeps all its settings on its new channel.
    fn move_request(&mut self, old: &UsedChannel, new: &DmaChannel) -> Result<()> {
        let ((old_controller, old_suffix), (controller, suffix)) =
            (controller_and_suffix(&old.channel), controller_and_suffix(&new.name));
        match &old.keys {
            Keys::Listed { prefix, .. } if fits("DMA#", old_controller) && fits("DMA#", controller) => {
                self.draft.set(&format!("{prefix}.Instance"), &self.instance_name(new));
                self.draft.insist_on(&format!("{prefix}.Instance"));
                self.free_interrupt_of(&old.channel);
                Ok(())
            }
            Keys::Suffixed if old_controller.get(..5) == controller.get(..5) => {
                let parameters = self.parameters_of(&old.channel);
                self.remove_channel(&old.channel)?;
                self.open_gpdma_channel(&new.name);
                for (name, value) in parameters {
                    let value = value.replace(&format!("{old_controller}_"), &format!("{controller}_"));
                    self.draft.set_parameter(controller, &name.replace(&old_suffix, &suffix), Some(&value));
                }
                self.draft.insist_on(&format!("{controller}.REQUEST_{suffix}"));
                Ok(())
            }
            _ => Err(refusal(format!(
                "the settings of {} on {} do not carry over to {}",
                old.request, old.channel, new.name
            ))
            .hint("Remove the request and add it again in one plan, which resets them.")),
        }
    }

    fn parameters_of(&self, channel: &str) -> Vec<(String, String)> {
        let (controller, suffix) = controller_and_suffix(channel);
        let mut parameters = self.draft.under(&format!("{controller}."));
        parameters.retain(|(name, _)| name.ends_with(&suffix));
        parameters
    }

    /// Removes the requests of a peripheral, or all those of a DMA controller.
    pub(super) fn remove_dma_of(&mut self, peripheral: &str) -> Result<()> {
        let is_its = |request: &str| request == peripheral || self.owner_of(request) == peripheral;
        let has_node = |(key, value): (&str, &str)| {
            fits("Linkedlist.*.Requestforcodegen", key)
                && value.split_once("_REQUEST_").is_some_and(|(_, own)| is_its(own))
        };
        if self.draft.document().entries().any(has_node) {
            return Err(
                refusal(format!("a DMA linked list serves {peripheral}")).hint("Remove its nodes in CubeMX first.")
            );
        }
        let mut used = self.used_channels();
        used.retain(|own| {
            let controller = controller_and_suffix(&own.channel).0;
            is_its(&own.request) || controller == peripheral || (peripheral == "DMA" && fits("DMA#", controller))
        });
        used.iter().try_for_each(|own| self.remove_channel(&own.channel))
    }

    fn remove_channel(&mut self, channel: &str) -> Result<()> {
        let Some(used) = self.used_channel(channel) else { return Ok(()) };
        match used.keys {
            Keys::Listed { list, prefix } => {
                self.draft.remove_under(&format!("{prefix}."));
                self.renumber(list);
            }
            Keys::Suffixed => {
                let (controller, suffix) = controller_and_suffix(channel);
                for (name, _) in self.parameters_of(channel) {
                    self.draft.set_parameter(controller, &name, None);
                    self.draft.set_listed(controller, "IPParametersWithoutCheck", &name, None);
                }
                let pin = format!("VP_{controller}_VS_{suffix}");
                self.draft.take_from(&PINS, &pin);
                self.draft.remove_under(&format!("{pin}."));
            }
            Keys::Nested => {
                return Err(refusal(format!("{} is on {channel}, which a plan cannot change", used.request))
                    .hint("Remove that request in CubeMX first."));
            }
        }
        self.free_interrupt_of(channel);
        Ok(())
    }

    /// Writes `list` from the channels that are in use. A request's keys hold its place in it, so they move too.
    fn renumber(&mut self, list: &List) {
        let section = list.prefix.split('.').next().unwrap_or_default();
        let place = |used: UsedChannel| match used.keys {
            Keys::Listed { list: own, prefix } if own.prefix == list.prefix => {
                Some((prefix.rsplit('.').next()?.parse::<u32>().ok()?, used.request, prefix))
            }
            _ => None,
        };
        let mut places: Vec<_> = self.used_channels().into_iter().filter_map(place).collect();
        places.sort();
        let mut moved = Vec::new();
        for (position, (_, request, old)) in places.iter().enumerate() {
            let (old, new) = (format!("{old}."), format!("{section}.{request}.{position}."));
            if old != new {
                moved.extend(self.draft.under(&old).into_iter().map(|(name, value)| (format!("{new}{name}"), value)));
                self.draft.remove_under(&old);
            }
        }
        moved.iter().for_each(|(key, value)| self.draft.set(key, value));
        self.draft.write_list(list, &places.iter().map(|(_, request, _)| request.clone()).collect::<Vec<_>>());
        if places.is_empty() {
            self.draft.remove(list.count);
            self.disable(&section.to_ascii_uppercase());
        }
    }

    /// Channels can share an interrupt.
    fn free_interrupt_of(&mut self, channel: &str) {
        let Some(interrupt) = self.interrupt_of(channel) else { return };
        let is_its = |other: &UsedChannel| self.interrupt_of(&other.channel).as_ref() == Some(&interrupt);
        if !self.used_channels().iter().any(is_its) {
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
            .filter(|own| fits("DMA#", &own.controller) || fits(GENERAL_PURPOSE, &own.controller))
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

    fn free_channel(&self, route: &Route, asked: Option<&str>, others: &[UsedChannel]) -> Result<DmaChannel> {
        let user_of = |channel: &DmaChannel| others.iter().find(|other| other.channel == channel.name);
        let wanted = |channel: &&DmaChannel| {
            asked.map_or(fits(USUAL_CONTROLLERS, &channel.controller), |asked| asked == channel.name)
        };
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

    fn write_dma(&mut self, route: &Route, channel: &DmaChannel) {
        let instance = self.instance_name(channel);
        let is_listed =
            |used: &UsedChannel| matches!(used.keys, Keys::Listed { list, .. } if list.prefix == DMA_REQUESTS.prefix);
        let position = self.used_channels().into_iter().filter(is_listed).count();
        if position > 0 {
            self.renumber(&DMA_REQUESTS);
        }
        self.enable("DMA");
        let prefix = format!("Dma.{}.{position}", route.request);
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
        self.renumber(&DMA_REQUESTS);
    }

    fn open_gpdma_channel(&mut self, channel: &str) {
        let (controller, suffix) = controller_and_suffix(channel);
        self.enable(controller);
        self.add_virtual_pin(&format!("{controller}_VS_{suffix}"), &format!("SIMPLEREQUEST_{suffix}"));
    }

    fn write_gpdma(&mut self, route: &Route, channel: &DmaChannel) {
        let (controller, suffix) = controller_and_suffix(&channel.name);
        self.open_gpdma_channel(&channel.name);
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
