//! The system bus: carries each access that memory does not answer to the peripheral at that address.

use super::{Soc, SocState};
use crate::cpu::{Access, BusError, CachedMemory, Devices, Master, Port, Size};
use crate::device::Description;
use crate::logs::Logs;
use crate::observations::Gap;
use crate::peripherals::external::{EXTERNAL_MEMORY, vacancy};
use crate::peripherals::flash::Flash;
use crate::peripherals::{Context, Peripheral, Write};
use crate::time::Time;

/// Polling is skipped in stretches too short for the log of observations to take one for a pause.
const LONGEST_STEADY_TIME: Time = Time::from_micros(10_000);

/// The chip's peripherals as a core borrows them.
pub struct Peripherals<'a> {
    pub chip: &'a Description,
    pub state: &'a mut SocState,
    pub logs: &'a mut Logs,
}

impl Peripherals<'_> {
    fn access<R>(
        &mut self,
        port: &mut Port,
        memory: &mut CachedMemory,
        pc: u32,
        master: Master,
        carry_out: impl FnOnce(&mut Soc) -> R,
    ) -> R {
        let (chip, memory) = (self.chip, memory.reborrow());
        let mut soc = Soc { chip, state: self.state, logs: self.logs, port, memory, master: None, pc };
        soc.catch_up();
        let result = soc.as_master(master, carry_out);
        soc.settle();
        result
    }
}

impl Devices for Peripherals<'_> {
    fn read(&mut self, port: &mut Port, memory: &mut CachedMemory, pc: u32, access: Access) -> Result<u32, BusError> {
        self.access(port, memory, pc, access.master, |soc| soc.load(access.address, access.size))
    }

    fn write(
        &mut self,
        port: &mut Port,
        memory: &mut CachedMemory,
        pc: u32,
        access: Access,
        value: u32,
    ) -> Result<(), BusError> {
        self.access(port, memory, pc, access.master, |soc| soc.store(access.address, access.size, value))
    }

    fn steady_until(&mut self, port: &mut Port, memory: &mut CachedMemory, address: u32) -> u64 {
        let (chip, memory) = (self.chip, memory.reborrow());
        let mut soc = Soc { chip, state: self.state, logs: self.logs, port, memory, master: None, pc: 0 };
        let until = soc.steady_until(address).min(soc.state.now() + LONGEST_STEADY_TIME);
        if until > soc.state.now() { soc.state.core_clock.cycle_at(until) } else { 0 }
    }

    fn count_reads(&mut self, address: u32, reads: u64) {
        let id =
            self.chip.peripheral_at(address).filter(|&id| self.state.wires.clocks.is_open(self.chip.slot(id).gate));
        if let Some(gap) = id.and_then(|id| self.state.fitted[id.0].gap) {
            self.logs.recorder.note_repeated_reads(gap, reads);
        }
    }
}

impl Soc<'_> {
    pub(super) fn as_master<R>(&mut self, master: Master, action: impl FnOnce(&mut Soc) -> R) -> R {
        let before = self.master.replace(master);
        let result = action(self);
        self.master = before;
        result
    }

    pub(super) fn load(&mut self, address: u32, size: Size) -> Result<u32, BusError> {
        let address = self.chip.device.unmirrored(address);
        let Some(id) = self.chip.peripheral_at(address) else {
            return self.miss(address, Some(0)).map(|()| 0);
        };
        let slot = self.chip.slot(id);
        if !self.state.wires.clocks.is_open(slot.gate) {
            self.tell_checker(|checker, _| checker.clock_is_off(slot.name, address, None));
            return Ok(0);
        }
        let word = self.call(id, |peripheral, cx| {
            cx.read_size = size;
            peripheral.read((address - slot.base) & !3, cx)
        });
        if let Some(gap) = self.state.fitted[id.0].gap {
            self.note_unmodelled(gap, address & !3, Some(word));
        }
        Ok(word >> (8 * (address & 3)) & size.mask())
    }

    fn steady_until(&mut self, address: u32) -> Time {
        let Some(id) = self.chip.peripheral_at(address) else { return Time::ZERO };
        let slot = self.chip.slot(id);
        if !self.state.wires.clocks.is_open(slot.gate) {
            return Time::NEVER;
        }
        self.call(id, |peripheral, cx| peripheral.steady_until((address - slot.base) & !3, cx))
    }

    pub(super) fn store(&mut self, address: u32, size: Size, value: u32) -> Result<(), BusError> {
        let address = self.chip.device.unmirrored(address);
        let Some(id) = self.chip.peripheral_at(address) else {
            if self.memory.read(address, size).is_some() {
                return self.store_to_flash(address, size, value & size.mask());
            }
            return self.miss(address, None);
        };
        let slot = self.chip.slot(id);
        if !self.state.wires.clocks.is_open(slot.gate) {
            self.tell_checker(|checker, _| checker.clock_is_off(slot.name, address, Some(value)));
        } else if !self.state.fitted[id.0].is_held_in_reset {
            if slot.is_dma() {
                self.tell_checker(|checker, memory| checker.set_up_dma(memory, slot.name, address, value));
            }
            let (offset, shift) = ((address - slot.base) & !3, 8 * (address & 3));
            let data = Write { value: (value & size.mask()) << shift, lanes: size.mask() << shift };
            let had_swd = self.state.swd_pins_off(self.chip).is_none();
            self.call(id, |peripheral, cx| peripheral.write(offset, data, cx));
            self.observe_store(id, address & !3, had_swd);
            self.state.dma_may_have_work |= slot.is_dma();
        }
        Ok(())
    }

    /// An address without a peripheral either reads as zero and is logged, or is a bus error.
    fn miss(&mut self, address: u32, value: Option<u32>) -> Result<(), BusError> {
        let gap = if self.chip.device.is_quiet(address) || address >> 20 == 0xE00 {
            // Nothing answers there on silicon either, so firmware that waits on one is not waiting on a missing model.
            Some(Gap { can_block: false, ..Gap::whole("reserved addresses") })
        } else {
            vacancy(address, self.chip, &self.state.wires, &self.state.bench.parts)?
        };
        gap.into_iter().for_each(|gap| self.note_unmodelled(gap, address, value));
        Ok(())
    }

    fn store_to_flash(&mut self, address: u32, size: Size, value: u32) -> Result<(), BusError> {
        if !EXTERNAL_MEMORY.contains(&address) {
            return self.with_flash(|flash, cx| flash.store(address, size, value, cx)).ok_or(BusError)?;
        }
        // An OCTOSPI can map a RAM, which the model does not have. A QUADSPI maps only for reading.
        let octospi = self.chip.slots.iter().find(|slot| slot.name.starts_with("OCTOSPI")).ok_or(BusError)?;
        self.note_unmodelled(Gap { mode: Some("mapped writes"), ..Gap::whole(octospi.name) }, address, None);
        Ok(())
    }

    pub fn with_flash<R>(&mut self, action: impl FnOnce(&mut Flash, &mut Context) -> R) -> Option<R> {
        self.call(self.chip.flash_controller?, |peripheral, cx| match peripheral {
            Peripheral::Flash(flash) => Some(action(flash, cx)),
            _ => None,
        })
    }
}
