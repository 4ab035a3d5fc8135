//! Whether a peripheral's DMA requests are served.

use std::fmt;

use super::{Check, Code, Operating};
use crate::chip::{DmaChannel, DmaRoute, DmaVia, Family, Peripheral, RegionKind};
use base::{Address, Result};

/// Below this lies the chip's own memory. Above it, peripherals and external memory, which cannot be judged.
const PERIPHERAL_SPACE: u32 = 0x4000_0000;
const CHOICES_SHOWN: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    ToPeripheral,
    ToMemory,
    /// A timer's request only triggers the transfers, so their address need not be the timer's.
    Any,
}

/// A channel of either of the two classic controllers.
#[derive(Clone, Copy)]
struct Channel<'a> {
    listed: &'a DmaChannel,
    controller: &'a Peripheral,
    number: u32,
    /// The controller of the F2, F4, F7 and H7, whose channels the manual calls streams.
    is_stream: bool,
}

/// A channel's registers.
#[derive(Default)]
struct Setup {
    enabled: bool,
    to_peripheral: bool,
    remaining: u32,
    peripheral_address: u32,
    memory_address: u32,
    /// What its multiplexer selects, where it has one.
    request: Option<u32>,
}

impl Channel<'_> {
    /// `CR`, `NDTR` or `PAR`.
    fn register(self, name: &str) -> String {
        if self.is_stream { format!("S{}{name}", self.number) } else { format!("C{name}{}", self.number) }
    }

    fn serves(self, route: &DmaRoute) -> bool {
        match &route.via {
            DmaVia::Channel(name) => *name == self.listed.name,
            DmaVia::Mux(name) => self.listed.mux.as_ref().is_some_and(|(mux, _)| mux == name),
            DmaVia::Controller(name) => *name == self.listed.controller,
        }
    }
}

impl fmt::Display for Channel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.controller.name, if self.is_stream { "stream" } else { "channel" }, self.number)
    }
}

impl<'a> Check<'a> {
    fn channels(&self) -> Vec<Channel<'a>> {
        let channel = |listed: &'a DmaChannel| {
            let controller = self.chip.built_in_registers().peripheral(&listed.controller)?;
            let number = listed.name.rsplit_once("_CH")?.1.parse().ok()?;
            ["dma", "bdma"].contains(&controller.kind()).then(|| Channel {
                listed,
                controller,
                number,
                is_stream: controller.kind() == "dma",
            })
        };
        self.chip.dma_channels().iter().filter_map(channel).collect()
    }

    /// Records the interrupts of running channels, including those that serve no peripheral with rules here.
    pub(super) fn note_armed_dma_channels(&mut self) -> Result<()> {
        for channel in self.channels() {
            let control = channel.register("CR");
            if self.live.is_clocked(channel.controller)?
                && self.live.flag(channel.controller, &format!("{control}.EN"))?
            {
                let enables = format!("{control}.TCIE {control}.HTIE");
                self.note_if_armed(channel.controller, &enables, &format!("CH{}", channel.number))?;
            }
        }
        Ok(())
    }

    fn mux_of(&self, channel: Channel) -> Option<(&'a Peripheral, u32)> {
        let (mux, number) = channel.listed.mux.as_ref()?;
        Some((self.chip.built_in_registers().peripheral(mux)?, *number))
    }

    fn setup(&mut self, channel: Channel) -> Result<Setup> {
        let Channel { controller, number, .. } = channel;
        if !self.live.is_clocked(controller)? {
            return Ok(Setup::default());
        }
        let control = channel.register("CR");
        let request = match self.mux_of(channel) {
            Some((mux, _)) if !self.live.is_clocked(mux)? => Some(0),
            Some((mux, number)) => Some(self.live.value(mux, &format!("C{number}CR.DMAREQ_ID"))?),
            None if channel.is_stream || controller.register("CSELR").is_some() => {
                Some(self.live.value(controller, &format!("{control}.CHSEL CSELR.C{number}S"))?)
            }
            None => None,
        };
        let memory = [channel.register("M0AR"), channel.register("MAR")]
            .into_iter()
            .find(|name| controller.register(name).is_some());
        Ok(Setup {
            enabled: self.live.flag(controller, &format!("{control}.EN"))?,
            to_peripheral: self.live.value(controller, &format!("{control}.DIR"))? == 1,
            remaining: self.live.register(controller, &channel.register("NDTR"))?,
            peripheral_address: self.live.register(controller, &channel.register("PAR"))?,
            memory_address: self.live.register(controller, &memory.unwrap_or_default())?,
            request,
        })
    }

    /// If the field `enable` asks for DMA, follows the request `signal` to its channel and its memory.
    pub(super) fn require_dma(
        &mut self,
        peripheral: &'a Peripheral,
        enable: &str,
        signal: &str,
        flow: Flow,
        status: &mut Operating,
    ) -> Result<()> {
        if !self.live.flag(peripheral, enable)? {
            return Ok(());
        }
        let request =
            if signal == peripheral.name { signal.to_owned() } else { format!("{}_{signal}", peripheral.name) };
        let routes: Vec<_> = peripheral.dma.iter().filter(|route| route.signal == signal).collect();
        let channels = self.channels();
        let route_of = |channel: Channel| routes.iter().find(|route| channel.serves(route));
        let able: Vec<_> = channels.iter().filter_map(|&channel| Some((channel, *route_of(channel)?))).collect();
        if able.is_empty() {
            self.skip(format!("the DMA of {request}, whose controller has no rules here"));
            return Ok(());
        }

        let is_data =
            |address| peripheral.registers().any(|it| it.name.contains("DR") && it.address() & !3 == address & !3);
        // Two ADCs that work together have their data among the registers that they share.
        let is_shared = |address| peripheral.kind() == "adc" && address >> 10 == peripheral.address >> 10;
        let is_aimed = |setup: &Setup| {
            flow == Flow::Any
                || ((is_data(setup.peripheral_address) || is_shared(setup.peripheral_address))
                    && setup.to_peripheral == (flow == Flow::ToPeripheral))
        };
        let mut selected = Vec::new();
        for &(channel, _) in &able {
            let setup = self.setup(channel)?;
            let selects = routes
                .iter()
                .any(|route| channel.serves(route) && (setup.request.is_none() || setup.request == route.request));
            // From reset every channel selects request 0, and on the F1 there is nothing to select.
            let deliberate = setup.request.is_some_and(|request| request != 0) || setup.peripheral_address != 0;
            if selects && deliberate {
                selected.push((channel, setup));
            }
        }
        let Some((channel, setup)) = selected.into_iter().max_by_key(|(_, setup)| (is_aimed(setup), setup.enabled))
        else {
            return self.unrouted(peripheral, &request, &able, |setup| flow != Flow::Any && is_aimed(setup));
        };
        status.dma.push(format!("{signal}={channel}"));
        if setup.peripheral_address != 0 && !is_aimed(&setup) {
            let (way, address) =
                (if setup.to_peripheral { "writes to" } else { "reads from" }, setup.peripheral_address);
            let there = self.chip.describe_address(address).unwrap_or_else(|| Address(address).to_string());
            let fix =
                format!("Point the channel at the data register of {}, and check its direction.", peripheral.name);
            self.find(Code::DmaNotRouted, peripheral, format!("{channel} serves {request}, but {way} {there}"), fix);
            return Ok(());
        }
        self.transfer(peripheral, &request, channel, &setup, flow)
    }

    /// Says why no channel takes a request.
    fn unrouted(
        &mut self,
        peripheral: &Peripheral,
        request: &str,
        able: &[(Channel<'a>, &DmaRoute)],
        is_aimed: impl Fn(&Setup) -> bool,
    ) -> Result<()> {
        let mut clocked = Vec::new();
        for (channel, _) in able {
            if self.live.is_clocked(channel.controller)? {
                clocked.push(*channel);
            }
        }
        let mut stray = None;
        for channel in self.channels() {
            let setup = self.setup(channel)?;
            stray = stray.or(is_aimed(&setup).then_some((channel, setup.request)));
        }
        let needed = match clocked.first() {
            Some(channel) => self.mux_of(*channel).map(|(mux, _)| mux),
            None => able.first().filter(|_| stray.is_none()).map(|(channel, _)| channel.controller),
        };
        if let Some(needed) = needed
            && !self.require_clock(peripheral, needed)?
        {
            return Ok(());
        }
        let mut choices: Vec<_> = able
            .iter()
            .map(|(channel, route)| match (&route.via, route.request) {
                (DmaVia::Mux(mux), Some(request)) => format!("any channel, with request {request} in {mux}"),
                (_, Some(request)) if channel.is_stream => format!("{channel} with CHSEL = {request}"),
                (_, Some(request)) => format!("{channel} with request {request}"),
                (_, None) => channel.to_string(),
            })
            .collect();
        choices.dedup();
        choices.truncate(CHOICES_SHOWN);
        let detail = stray.map(|(channel, selects)| {
            format!(
                ": {channel} points at it{}",
                selects.map(|selects| format!(" and selects {selects}")).unwrap_or_default()
            )
        });
        let message =
            format!("{request} asks for DMA, but no channel takes that request{}", detail.unwrap_or_default());
        self.find(Code::DmaNotRouted, peripheral, message, format!("Use {}.", choices.join(", or ")));
        Ok(())
    }

    fn transfer(
        &mut self,
        peripheral: &Peripheral,
        request: &str,
        channel: Channel<'a>,
        setup: &Setup,
        flow: Flow,
    ) -> Result<()> {
        let Channel { controller, number, .. } = channel;
        let has_memory = setup.enabled || setup.memory_address != 0;
        if let Some(why) = self.out_of_reach(channel, setup).filter(|_| has_memory) {
            let address = setup.memory_address;
            let name = self.programs.describe_data(address).map(|name| format!(" ({name})")).unwrap_or_default();
            let message = format!("{channel}, for {request}, points at {}{name}, {why}", Address(address));
            self.find(
                Code::DmaUnreachableMemory,
                peripheral,
                message,
                "Put the buffer in ordinary SRAM that this controller can reach.",
            );
        } else if self.live.flag(controller, &format!("ISR.TEIF{number} LISR.TEIF{number} HISR.TEIF{number}"))? {
            let message = format!("{channel}, for {request}, stopped with a transfer error");
            self.find(
                Code::DmaError,
                peripheral,
                message,
                "Check its addresses, length and alignment, clear TEIF and start it again.",
            );
        } else if !setup.enabled && (setup.remaining != 0 || (flow == Flow::ToMemory && !has_memory)) {
            // A channel that is off with a count of zero has simply finished.
            let message = format!(
                "{channel} is set up for {request}, but {}.{}.EN is 0",
                controller.name,
                channel.register("CR")
            );
            self.find(
                Code::DmaNotEnabled,
                peripheral,
                message,
                "Give it a buffer and a count, then set EN (HAL_DMA_Start).",
            );
        }
        let control = channel.register("CR");
        self.require_interrupt(controller, &format!("{control}.TCIE {control}.HTIE"), &format!("CH{number}"))
    }

    fn out_of_reach(&self, channel: Channel, setup: &Setup) -> Option<String> {
        let address = setup.memory_address;
        let Some(region) = self.chip.region_at(address) else {
            // The table lists neither the boot alias at 0 nor every alias in the code region.
            let certain = address == 0
                || (0x2000_0000..PERIPHERAL_SPACE).contains(&address) && self.chip.family() != Some(Family::H7);
            return certain.then(|| "where the chip has no RAM".to_owned());
        };
        let core_coupled = match region.name.as_str() {
            "CCMRAM" | "CCMRAM_ICODE" | "ITCM" => true,
            "DTCM" => self.chip.family() == Some(Family::H7),
            _ => false,
        };
        if core_coupled {
            Some(format!("in {}, which only the core can reach there", region.name))
        } else if region.kind != RegionKind::Ram && !setup.to_peripheral {
            Some("in flash, which it cannot write".into())
        } else if channel.controller.address >> 24 == 0x58 && address >> 24 != 0x38 {
            Some(format!("in {}, while this controller reaches only the SRAM at 0x38000000", region.name))
        } else {
            None
        }
    }
}
