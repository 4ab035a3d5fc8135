//! What can be seen of a board without going through its debug port.

use super::board::Board;
use super::device::FLASH_BASE;
use super::peripherals::serial_flash::NOR_BYTES;
use crate::cpu::{Cpu, Size, Trace};
use crate::error::{Error, Result};
use crate::machine::Machine;

/// What has happened since the board was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub packets: u64,
    /// SWD transfers.
    pub transfers: u64,
    pub halts: u64,
    pub resets: u64,
    pub sectors_erased: u64,
    pub bytes_programmed: u64,
}

/// The core and its memory at one instant, as a debugger would find them after a halt.
pub struct View<'a>(pub(crate) &'a mut Machine);

impl View<'_> {
    pub fn word(&mut self, address: u32) -> Option<u32> {
        self.0.debug_access(address, Size::Word, None).ok()
    }

    /// By its selector in the DCRSR.
    pub fn register(&self, selector: u32) -> u32 {
        self.0.state.cpu.register(selector)
    }
}

impl Board {
    /// Time stands still meanwhile. This works while the firmware has the debug port switched off.
    pub fn view<R>(&self, look: impl FnOnce(&mut View) -> R) -> R {
        self.with_machine(|machine| look(&mut View(machine)))
    }

    /// The ITM's packets since the last call, whatever the rate of SWO. The first call after power-on enables the ITM
    /// and its ports, as a trace viewer does.
    pub fn take_itm(&self) -> Vec<u8> {
        let tap = |machine: &mut Machine| machine.state.cpu.tap_itm();
        self.with_machine(|machine| machine.state.cpu.is_itm_tapped().then(|| tap(machine)))
            .unwrap_or_else(|| self.change(0, tap))
    }

    pub fn counters(&self) -> Counters {
        self.0.shared.with(|paced| Counters {
            packets: paced.probe.packets,
            transfers: paced.probe.transfers,
            halts: paced.machine.state.cpu.halt_count(),
            resets: paced.machine.logs.resets,
            sectors_erased: paced.machine.logs.sectors_erased,
            bytes_programmed: paced.machine.logs.bytes_programmed,
        })
    }

    /// Puts bytes in flash as a factory would, and switches the board off and on.
    pub fn load_flash(&self, address: u32, bytes: &[u8]) -> Result<()> {
        self.with_machine(|machine| machine.load_flash(address, bytes))
    }

    /// Puts bytes in the serial flash that is mapped at `address`, whether or not it is mapped now.
    pub fn load_external_flash(&self, address: u32, bytes: &[u8]) {
        let mut bytes = bytes.iter();
        self.change_external_flash(address, bytes.len() as u32, |cells| {
            cells.iter_mut().zip(&mut bytes).for_each(|(cell, byte)| *cell = *byte);
        });
    }

    pub fn external_flash(&self, address: u32, length: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.change_external_flash(address, length, |cells| bytes.extend_from_slice(cells));
        bytes
    }

    fn change_external_flash(&self, address: u32, length: u32, change: impl FnMut(&mut [u8])) {
        let offset = address % NOR_BYTES;
        self.with_machine(|machine| {
            machine.with_soc(|soc| {
                let mut start = soc.memory.provide_unmapped(address - offset, NOR_BYTES);
                start.offset += offset;
                soc.memory.change_from(start, length.min(NOR_BYTES - offset), change);
            });
        });
    }

    /// Sets or clears the option bit TZEN, on a chip that has it. The option `trustzone` takes precedence.
    pub fn fit_trustzone(&self, is_on: bool) {
        self.with_machine(|machine| {
            let is_on = is_on || machine.options().trustzone;
            machine.with_soc(|soc| soc.with_flash(|flash, cx| flash.fit_trustzone(is_on, cx)));
        });
    }

    /// The whole of flash.
    pub fn flash(&self) -> Vec<u8> {
        self.read_memory(FLASH_BASE, self.0.device.flash().end - FLASH_BASE).unwrap_or_default()
    }

    /// Bytes that lie within one RAM or ROM.
    pub fn read_memory(&self, address: u32, length: u32) -> Option<Vec<u8>> {
        self.with_machine(|machine| machine.state.memory.bytes(address, length))
    }

    pub fn with_cpu<R>(&self, look: impl FnOnce(&Cpu) -> R) -> R {
        self.with_machine(|machine| look(&machine.state.cpu))
    }

    pub fn set_shortcuts(&self, shortcuts: crate::cpu::Shortcuts) {
        self.with_machine(|machine| machine.cache.shortcuts = shortcuts);
    }

    /// How many instructions have run as the host's code.
    pub fn translated_instructions(&self) -> u64 {
        self.with_machine(|machine| machine.cache.translated_instructions)
    }

    /// Starts recording afresh: coverage, and the last `depth` events.
    pub fn start_trace(&self, depth: usize) {
        self.with_machine(|machine| machine.trace = Some(Trace::new(depth)));
    }

    pub fn stop_trace(&self) {
        self.with_machine(|machine| machine.trace = None);
    }

    pub fn trace(&self) -> Option<Trace> {
        self.with_machine(|machine| machine.trace.clone())
    }
}

impl crate::machine::Machine {
    pub(crate) fn load_flash(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        let (flash, length) = (self.device().flash(), bytes.len());
        if !flash.contains(&address) || length > (flash.end - address) as usize {
            return Err(Error::DoesNotFitFlash { address, length, device: self.device().name });
        }
        self.with_soc(|soc| soc.memory.put(address, bytes));
        self.power_cycle();
        Ok(())
    }
}
