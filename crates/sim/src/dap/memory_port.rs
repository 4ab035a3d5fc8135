//! The chip's MEM-AP, and what can come between it and memory: sleep, read-out protection and a stale cache.

use super::debug_port::Refusal;
use crate::cpu::{Size, State};
use crate::device::RAM_BASE;
use crate::machine::Machine;
use crate::options::{ReadProtection, SleepAnswer};
use crate::time::Time;

const CSW: u8 = 0x00;
const TAR: u8 = 0x04;
const DRW: u8 = 0x0C;
const BANKED: std::ops::Range<u8> = 0x10..0x20;
const BASE: u8 = 0xF8;
const IDR: u8 = 0xFC;

const CSW_RESET: u32 = 0x2300_0002;
const DEVICE_ENABLED: u32 = 1 << 6;
const INCREMENT: u32 = 1 << 4;
/// The least that ADIv5 promises.
const LEAST_INCREMENT_SPAN: u32 = 1024;
const ROM_TABLE_ENTRY: u32 = 0xE00F_F003;
const PRIVATE_BUS: u32 = 0xE000_0000;
const CCR: u32 = 0xE000_ED14;
const DATA_CACHE_ON: u32 = 1 << 16;
/// How long the core's writes stay hidden with the option `stale-cache`.
const CACHE_WRITE_BACK: Time = Time::from_micros(10_000_000);

pub struct MemoryPort {
    control: u32,
    address: u32,
    /// RAM as it is behind the cache, and when that was last written back.
    behind_cache: Option<(Vec<u8>, Time)>,
}

impl Default for MemoryPort {
    fn default() -> MemoryPort {
        MemoryPort { control: CSW_RESET, address: 0, behind_cache: None }
    }
}

impl MemoryPort {
    pub fn access(&mut self, register: u8, value: Option<u32>, machine: &mut Machine) -> Result<u32, Refusal> {
        match (register, value) {
            (CSW, None) => return Ok(self.control | DEVICE_ENABLED),
            (CSW, Some(value)) => {
                // There are no packed transfers and none wider than a word.
                let increment = if value & 0x30 == INCREMENT { INCREMENT } else { 0 };
                self.control = value & 0x2F00_0000 | increment | (value & 7).min(2);
            }
            (TAR, None) => return Ok(self.address),
            (TAR, Some(value)) => self.address = value,
            (DRW, _) => return self.transfer_and_advance(value, machine),
            _ if BANKED.contains(&register) => {
                return self.transfer(self.address & !0xF | u32::from(register & 0xC), Size::Word, value, machine);
            }
            (BASE, None) => return Ok(ROM_TABLE_ENTRY),
            (IDR, None) => return Ok(machine.device().family.facts().access_port_id),
            _ => {}
        }
        Ok(0)
    }

    fn transfer_and_advance(&mut self, value: Option<u32>, machine: &mut Machine) -> Result<u32, Refusal> {
        let size = [Size::Byte, Size::Half, Size::Word][(self.control & 3) as usize];
        let address = self.address & !(size.bytes() - 1);
        let lane = 8 * (address & 3);
        let read = self.transfer(address, size, value.map(|value| value >> lane & size.mask()), machine)?;
        if self.control & INCREMENT != 0 {
            let span = machine.device().family.facts().increment_span;
            let within = if machine.options().wrap_at_1k { LEAST_INCREMENT_SPAN } else { span } - 1;
            self.address = self.address & !within | self.address.wrapping_add(size.bytes()) & within;
        }
        Ok(read << lane)
    }

    fn transfer(
        &mut self,
        address: u32,
        size: Size,
        value: Option<u32>,
        machine: &mut Machine,
    ) -> Result<u32, Refusal> {
        let options = machine.options();
        if options.sleep_answer != SleepAnswer::Normal
            && machine.cpu.state() == State::Sleeping
            && !machine.soc.wires.debug.in_sleep
        {
            if options.sleep_answer == SleepAnswer::Wait {
                return Err(Refusal::Wait);
            } else if address < PRIVATE_BUS {
                return Ok(0);
            }
        }
        if options.read_protection != ReadProtection::Off && address < machine.device().flash().end {
            return Err(Refusal::Fault);
        }
        let has_cache = options.stale_cache;
        let result = match value {
            Some(value) => machine.debug_write(address, size, value).map(|()| value),
            None => machine.debug_read(address, size),
        };
        let fresh = result.map_err(|_| Refusal::Fault)?;
        Ok(if has_cache { self.past_cache(address, size, fresh, value.is_some(), machine) } else { fresh })
    }

    /// What the debugger sees when the core's writes linger in a data cache. A halt writes them back.
    fn past_cache(&mut self, address: u32, size: Size, fresh: u32, is_write: bool, machine: &Machine) -> u32 {
        if address == CCR {
            return fresh | DATA_CACHE_ON;
        }
        let is_halted = machine.cpu.state() == State::Halted;
        self.behind_cache.take_if(|(_, since)| is_halted || *since + CACHE_WRITE_BACK <= machine.now());
        let length = machine.device().ram_kib * 1024;
        let offset = address.wrapping_sub(RAM_BASE);
        if is_halted || offset >= length {
            return fresh;
        }
        let copy = || (machine.cpu.port.memory.bytes(RAM_BASE, length).unwrap_or_default().to_vec(), machine.now());
        let (ram, _) = self.behind_cache.get_or_insert_with(copy);
        let Some(cells) = ram.get_mut(offset as usize..(offset + size.bytes()) as usize) else { return fresh };
        if is_write {
            cells.copy_from_slice(&fresh.to_le_bytes()[..size.bytes() as usize]);
        }
        cells.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte))
    }
}
