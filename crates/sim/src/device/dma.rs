//! The requests that reach each DMA controller.

use chip_data::model::DmaVia;

use super::Slot;
use crate::peripherals::Peripheral;
use crate::peripherals::dma::DmaRoute;
use crate::signals::{DmaLine, DmaRequest, PeripheralId};

pub(super) fn controllers(slots: &[Slot]) -> Vec<(PeripheralId, Vec<DmaRoute>)> {
    let controllers = slots.iter().enumerate().filter(|(_, slot)| matches!(slot.model, Peripheral::Dma(_)));
    controllers.map(|(index, slot)| (PeripheralId(index), routes(slot, slots))).collect()
}

fn routes(controller: &Slot, slots: &[Slot]) -> Vec<DmaRoute> {
    let own: Vec<_> = controller.spec.table.dma_channels.iter().filter(|it| it.controller == controller.name).collect();
    let mut routes = Vec::new();
    for (index, slot) in slots.iter().enumerate() {
        for route in &slot.spec.instance.dma {
            let channels = match &route.via {
                DmaVia::Channel(name) => own.iter().position(|it| it.name == *name).map_or(0, |at| 1 << at),
                DmaVia::Mux(_) | DmaVia::Controller(_) => 0xFF,
            };
            let line = match route.signal.as_str() {
                "TX" => DmaLine::Tx,
                signal if signal == "RX" || signal.starts_with("ADC") => DmaLine::Rx,
                _ => continue,
            };
            let request = DmaRequest { from: PeripheralId(index), line };
            routes.extend((channels != 0).then_some(DmaRoute {
                channels,
                selector: route.request.unwrap_or(0) as u8,
                request,
            }));
        }
    }
    routes
}
