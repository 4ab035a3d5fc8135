//! The chip's MEM-AP (ADIv5, "The Memory Access Port"), and what can keep it from memory: sleep and read-out protection.

use super::Refusal;
use crate::cpu::{Size, State};
use crate::machine::Machine;
use crate::options::{ReadProtection, SleepAnswer};

const CSW: u8 = 0x00;
const TAR: u8 = 0x04;
const DRW: u8 = 0x0C;
const BANKED: std::ops::Range<u8> = 0x10..0x20;
const BASE: u8 = 0xF8;
const IDR: u8 = 0xFC;

const CSW_RESET: u32 = 0x2300_0002;
const DEVICE_ENABLED: u32 = 1 << 6;
/// SPIDEN.
const SECURE_DEBUG_ENABLED: u32 = 1 << 23;
const PROTECTION: u32 = 0x2F00_0000;
/// HNONSEC, which only the Cortex-M33's port has.
const NON_SECURE: u32 = 1 << 30;
const INCREMENT: u32 = 1 << 4;
/// The least that ADIv5 promises.
const LEAST_INCREMENT_SPAN: u32 = 1024;
const ROM_TABLE_ENTRY: u32 = 0xE00F_F003;
const PRIVATE_BUS: u32 = 0xE000_0000;

#[derive(Clone, Copy, PartialEq)]
pub struct MemoryPort {
    control: u32,
    address: u32,
}

impl Default for MemoryPort {
    fn default() -> MemoryPort {
        MemoryPort { control: CSW_RESET, address: 0 }
    }
}

impl MemoryPort {
    /// Where an access to this register goes on the bus, if it does.
    pub fn target_of(&self, register: u8) -> Option<u32> {
        (register == DRW || BANKED.contains(&register)).then_some(self.address)
    }
}

impl Machine {
    pub(super) fn memory_port_register(&mut self, register: u8, value: Option<u32>) -> Result<u32, Refusal> {
        let (port, cpu) = (&mut self.state.debug_port.memory_port, &self.state.cpu);
        match (register, value) {
            (CSW, None) if cpu.has_trustzone() => return Ok(port.control | DEVICE_ENABLED | SECURE_DEBUG_ENABLED),
            (CSW, None) => return Ok(port.control | DEVICE_ENABLED),
            (CSW, Some(value)) => {
                // There are no packed transfers and none wider than a word.
                let increment = if value & 0x30 == INCREMENT { INCREMENT } else { 0 };
                let attributes = PROTECTION | if cpu.is_v8m() { NON_SECURE } else { 0 };
                port.control = value & attributes | increment | (value & 7).min(2);
            }
            (TAR, None) => return Ok(port.address),
            (TAR, Some(value)) => port.address = value,
            (DRW, _) => return self.transfer_and_advance(value),
            _ if BANKED.contains(&register) => {
                let address = port.address & !0xF | u32::from(register & 0xC);
                return self.transfer(address, Size::Word, value);
            }
            (BASE, None) => return Ok(ROM_TABLE_ENTRY),
            (IDR, None) => return Ok(self.device().family.access_port_id),
            _ => {}
        }
        Ok(0)
    }

    fn has_dma_clock(&self) -> bool {
        let clocks = &self.state.soc.wires.clocks;
        self.chip.dma_controllers.iter().any(|controller| clocks.is_open(self.chip.slot(controller.id).gate))
    }

    fn transfer_and_advance(&mut self, value: Option<u32>) -> Result<u32, Refusal> {
        let MemoryPort { control, address } = self.state.debug_port.memory_port;
        let size = [Size::Byte, Size::Half, Size::Word][(control & 3) as usize];
        let aligned = address & !(size.bytes() - 1);
        let lane = 8 * (aligned & 3);
        let read = self.transfer(aligned, size, value.map(|value| value >> lane & size.mask()))?;
        if control & INCREMENT != 0 {
            let span =
                if self.options().wrap_at_1k { LEAST_INCREMENT_SPAN } else { self.device().family.increment_span };
            let next = address & !(span - 1) | address.wrapping_add(size.bytes()) & (span - 1);
            self.state.debug_port.memory_port.address = next;
        }
        Ok(read << lane)
    }

    fn transfer(&mut self, address: u32, size: Size, value: Option<u32>) -> Result<u32, Refusal> {
        let options = self.options();
        if self.state.cpu.state() == State::Sleeping {
            let is_clocked = self.state.soc.wires.debug.in_sleep;
            match options.sleep_answer {
                SleepAnswer::Wait if !is_clocked => return Err(Refusal::Wait),
                SleepAnswer::Zeros if !is_clocked && address < PRIVATE_BUS => return Ok(0),
                SleepAnswer::ZerosWithoutDma if !self.has_dma_clock() && address < PRIVATE_BUS => return Ok(0),
                _ => {}
            }
        }
        let is_protected = self.state.soc.wires.option_bytes.read_protection != ReadProtection::Off;
        if is_protected && self.device().flash_map.unalias(address).is_some() {
            return Err(Refusal::Fault);
        }
        let attributes = self.state.debug_port.memory_port.control;
        self.debug_access_with(attributes, address, size, value).map_err(|_| Refusal::Fault)
    }
}
