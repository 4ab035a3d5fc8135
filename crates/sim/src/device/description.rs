//! Everything about one board that never changes. Copies of a machine share it.

use super::{BootMemory, Device, DmaController, Slot, dma};
use crate::options::Options;
use crate::signals::{PeripheralId, Wires};

pub struct Description {
    pub device: &'static Device,
    pub options: Options,
    /// In order of address. A [`PeripheralId`] is an index into this.
    pub slots: &'static [Slot],
    pub dma_controllers: Vec<DmaController>,
    pub flash_controller: Option<PeripheralId>,
    pub memory_controller: Option<PeripheralId>,
}

impl Description {
    pub fn new(device: &'static Device, options: Options) -> Description {
        let slots = &device.slots;
        let chip = Description {
            device,
            options,
            slots,
            dma_controllers: dma::controllers(slots),
            flash_controller: None,
            memory_controller: None,
        };
        Description {
            flash_controller: chip.id_of("FLASH"),
            memory_controller: chip.id_of("FMC").or(chip.id_of("FSMC")),
            ..chip
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = PeripheralId> + use<> {
        (0..self.slots.len()).map(PeripheralId)
    }

    pub fn id_of(&self, name: &str) -> Option<PeripheralId> {
        self.slots.iter().position(|slot| slot.name == name).map(PeripheralId)
    }

    pub fn slot(&self, id: PeripheralId) -> &'static Slot {
        &self.slots[id.0]
    }

    /// Of two that overlap, the one that starts later.
    pub fn peripheral_at(&self, address: u32) -> Option<PeripheralId> {
        let after = self.slots.partition_point(|slot| slot.base <= address);
        self.slots[..after].iter().rposition(|slot| slot.contains(address)).map(PeripheralId)
    }

    /// The memory that a reset maps at address zero.
    pub fn boot_memory(&self, wires: &Wires) -> BootMemory {
        if self.options.boot_rom || wires.flash_seemed_empty { BootMemory::Rom } else { BootMemory::Flash }
    }
}
