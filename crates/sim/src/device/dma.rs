//! The requests that reach each DMA controller.

use chip_data::model::DmaVia;

use super::Slot;
use crate::peripherals::Peripheral;
use crate::signals::{DmaLines, PeripheralId};

#[derive(Clone, Copy)]
pub struct DmaRoute {
    pub from: PeripheralId,
    pub lines: DmaLines,
    /// SYSCFG chooses among several channels for it. It is taken to be on the one that points at its peripheral.
    pub can_be_remapped: bool,
    /// With `None`, it reaches every channel.
    channel: Option<usize>,
    /// With `None`, the channel has no choice of request.
    selector: Option<u32>,
}

pub struct DmaController {
    pub id: PeripheralId,
    /// Its multiplexer, and the output of that which feeds its first channel.
    pub mux: Option<(PeripheralId, usize)>,
    routes: Vec<DmaRoute>,
}

impl DmaController {
    pub fn routes(&self, channel: usize, selector: u32) -> impl Iterator<Item = &DmaRoute> {
        self.routes.iter().filter(move |route| {
            route.selector.is_none_or(|it| it == selector) && route.channel.is_none_or(|it| it == channel)
        })
    }
}

pub(super) fn controllers(slots: &[Slot]) -> Vec<DmaController> {
    let controllers = slots.iter().enumerate().filter(|(_, slot)| matches!(slot.model, Peripheral::Dma(_)));
    controllers.map(|(index, _)| controller(PeripheralId(index), slots)).collect()
}

fn controller(id: PeripheralId, slots: &[Slot]) -> DmaController {
    let Slot { name, spec, .. } = slots[id.0];
    let own: Vec<_> = spec.table.dma_channels.iter().filter(|it| it.controller == name).collect();
    let mux = own.first().and_then(|channel| channel.mux.as_ref());
    let mut routes = Vec::new();
    for (index, slot) in slots.iter().enumerate().filter(|(_, slot)| slot.has_model()) {
        let listed = &slot.spec.instance.dma;
        routes.extend(listed.iter().filter_map(|route| {
            let channel = match &route.via {
                DmaVia::Channel(name) => Some(own.iter().position(|it| it.name == *name)?),
                DmaVia::Mux(via) | DmaVia::Controller(via) if via == name || mux.is_some_and(|it| it.0 == *via) => None,
                _ => return None,
            };
            let has_twin = listed.iter().filter(|other| other.signal == route.signal).count() > 1;
            Some(DmaRoute {
                from: PeripheralId(index),
                lines: lines(&route.signal)?,
                can_be_remapped: route.request.is_none() && has_twin,
                channel,
                selector: route.request,
            })
        }));
    }
    let mux = mux.and_then(|(mux, first)| {
        Some((PeripheralId(slots.iter().position(|slot| slot.name == mux)?), *first as usize))
    });
    DmaController { id, mux, routes }
}

/// What one of the table's names for a request stands for.
fn lines(signal: &str) -> Option<DmaLines> {
    let stem = signal.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let event = |number: u32| DmaLines::of_events(1 << number);
    Some(match (stem, signal[stem.len()..].parse()) {
        ("CH" | "CC" | "IC" | "OUT" | "Stream" | "FLT", Ok(number)) => event(number),
        ("RX" | "ADC" | "READ", _) => DmaLines::RX,
        ("TX" | "WRITE" | "IN", _) => DmaLines::TX,
        ("QUADSPI" | "OCTOSPI" | "FIFO" | "SDIO" | "SDMMC", _) => DmaLines::EITHER,
        ("UP" | "UE", _) => event(0),
        ("COM", _) => event(5),
        ("TRIG" | "TRG" | "TIG", _) => event(6),
        _ => return None,
    })
}
