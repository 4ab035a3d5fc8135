//! Everything about one board that never changes. Copies of a machine share it.

use super::slots::{Route, Slot};
use super::{BootMemory, Device};
use crate::options::Options;
use crate::peripherals::dma::DmaRoute;
use crate::signals::{DmaRequest, PeripheralId, Wires};

pub struct Description {
    pub device: &'static Device,
    pub options: Options,
    /// In order of address. A [`PeripheralId`] is an index into this.
    pub slots: Vec<Slot>,
    /// Each DMA controller, with the requests that reach it.
    pub dma_controllers: Vec<(PeripheralId, Vec<DmaRoute>)>,
    pub flash_controller: Option<PeripheralId>,
}

impl Description {
    pub fn new(device: &'static Device, options: Options) -> Description {
        let slots = device.slots();
        let id_of = |name| slots.iter().position(|slot| slot.name == name).map(PeripheralId);
        // A family's table may name peripherals that this chip lacks.
        let resolve = |&(channels, selector, name, line): &Route| {
            Some(DmaRoute { channels, selector, request: DmaRequest { from: id_of(name)?, line } })
        };
        let controllers = slots.iter().enumerate().filter(|(_, slot)| !slot.dma_routes.is_empty());
        let dma_controllers = controllers
            .map(|(index, slot)| (PeripheralId(index), slot.dma_routes.iter().filter_map(resolve).collect()))
            .collect();
        Description { device, options, dma_controllers, flash_controller: id_of("FLASH"), slots }
    }

    pub fn ids(&self) -> impl Iterator<Item = PeripheralId> + use<> {
        (0..self.slots.len()).map(PeripheralId)
    }

    pub fn slot(&self, id: PeripheralId) -> &Slot {
        &self.slots[id.0]
    }

    pub fn peripheral_at(&self, address: u32) -> Option<PeripheralId> {
        let index = self.slots.partition_point(|slot| slot.base <= address).checked_sub(1)?;
        (address - self.slots[index].base < self.slots[index].length).then_some(PeripheralId(index))
    }

    /// The memory that a reset maps at address zero.
    pub fn boot_memory(&self, wires: &Wires) -> BootMemory {
        if self.options.boot_rom || wires.flash_seemed_empty { BootMemory::Rom } else { BootMemory::Flash }
    }
}
