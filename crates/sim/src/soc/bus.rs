//! The system bus: carries what the core's own memory does not answer to the peripheral at that address.

use super::Soc;
use crate::cpu::{Access, Bus, BusError, Master, Port, Size};
use crate::device::FLASH_BASE;
use crate::observations::Gap;
use crate::peripherals::flash::Flash;
use crate::peripherals::{Gate, Write};

const RESERVED: Gap = Gap::whole("reserved addresses");
const EXTERNAL_MEMORY: std::ops::Range<u32> = 0x6000_0000..0xA000_0000;
const FSMC_GATE: Gate = Gate::new(crate::peripherals::Bus::Ahb3, 0);

impl Soc {
    fn index_at(&self, address: u32) -> Option<usize> {
        let index = self.fitted.partition_point(|fitted| fitted.slot.base <= address).checked_sub(1)?;
        let slot = &self.fitted[index].slot;
        (address - slot.base < slot.length).then_some(index)
    }

    /// An address that holds nothing, but that its bus answers all the same.
    fn check_reserved(&self, address: u32) -> Result<Gap, BusError> {
        if EXTERNAL_MEMORY.contains(&address)
            && self.wires.clocks.enabled.has(FSMC_GATE)
            && self.index_of("FSMC").is_some()
        {
            return Ok(Gap::whole("FSMC"));
        }
        let is_quiet = self.wires.device.family.facts().apb.contains(&address) || address >> 20 == 0xE00;
        if is_quiet { Ok(RESERVED) } else { Err(BusError) }
    }

    pub(super) fn load(&mut self, port: &mut Port, address: u32, size: Size) -> Result<u32, BusError> {
        let Some(index) = self.index_at(address) else {
            let gap = self.check_reserved(address)?;
            self.note_unmodelled(gap, address, Some(0), port);
            return Ok(0);
        };
        let slot = &self.fitted[index].slot;
        if !self.wires.is_enabled(slot) {
            return Ok(0);
        }
        let offset = (address - slot.base) & !3;
        let word = self.call(index, port, |peripheral, cx| peripheral.read(offset, cx));
        if let Some(gap) = self.fitted[index].gap {
            self.note_unmodelled(gap, address & !3, Some(word), port);
        }
        Ok(word >> (8 * (address & 3)) & size.mask())
    }

    pub(super) fn store(&mut self, port: &mut Port, address: u32, size: Size, value: u32) -> Result<(), BusError> {
        let Some(index) = self.index_at(address) else {
            if port.memory.read(address, size).is_some() {
                return self.store_to_flash(port, address, size, value & size.mask());
            }
            let gap = self.check_reserved(address)?;
            self.note_unmodelled(gap, address, None, port);
            return Ok(());
        };
        let fitted = &self.fitted[index];
        if self.wires.is_enabled(&fitted.slot) && !fitted.is_held_in_reset {
            let (offset, shift) = ((address - fitted.slot.base) & !3, 8 * (address & 3));
            let data = Write { value: (value & size.mask()) << shift, lanes: size.mask() << shift };
            let had_swd = self.swd_pins_off().is_none();
            self.call(index, port, |peripheral, cx| peripheral.write(offset, data, cx));
            if let Some(gap) = self.fitted[index].gap {
                self.note_unmodelled(gap, address & !3, None, port);
            }
            if self.master == Master::Core {
                self.wires.recorder.note_firmware_write(self.fitted[index].slot.name);
            }
            self.check_wait_states(port);
            if let Some(how) = self.swd_pins_off().filter(|_| had_swd) {
                self.wires.recorder.note_swd_off(how, self.moment(port));
            }
            self.dma_may_have_work |= self.dma_controllers.contains(&index);
        }
        Ok(())
    }

    fn store_to_flash(&mut self, port: &mut Port, address: u32, size: Size, value: u32) -> Result<(), BusError> {
        let address = if address < FLASH_BASE { address + FLASH_BASE } else { address };
        let index = self.index_of("FLASH").ok_or(BusError)?;
        self.call(index, port, |peripheral, cx| {
            Soc::concrete::<Flash>(peripheral).ok_or(BusError)?.store(address, size, value, cx)
        })
    }

    fn access<R>(&mut self, port: &mut Port, access: Access, carry_out: impl FnOnce(&mut Soc, &mut Port) -> R) -> R {
        self.catch_up(port);
        self.master = access.master;
        let result = carry_out(self, port);
        self.master = Master::Debugger;
        self.settle(port);
        result
    }
}

impl Bus for Soc {
    fn read(&mut self, port: &mut Port, access: Access) -> Result<u32, BusError> {
        self.access(port, access, |soc, port| soc.load(port, access.address, access.size))
    }

    fn write(&mut self, port: &mut Port, access: Access, value: u32) -> Result<(), BusError> {
        self.access(port, access, |soc, port| soc.store(port, access.address, access.size, value))
    }
}
