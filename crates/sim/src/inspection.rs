//! What can be seen of a board without going through its debug port.

use super::board::Board;
use super::cpu::Size;
use super::device::FLASH_BASE;
use super::machine::Machine;
use base::{Error, ErrorCode, Result};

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
pub struct View<'a>(&'a mut Machine);

impl View<'_> {
    pub fn word(&mut self, address: u32) -> Option<u32> {
        self.0.debug_read(address, Size::Word).ok()
    }

    /// By its selector in the DCRSR.
    pub fn register(&self, selector: u32) -> u32 {
        self.0.cpu.register(selector)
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
        self.with_cpu(|cpu| cpu.tap_itm())
    }

    pub fn counters(&self) -> Counters {
        self.0.shared.with(|paced| Counters {
            packets: paced.probe.packets,
            transfers: paced.probe.transfers,
            halts: paced.machine.cpu.halt_count(),
            resets: paced.machine.resets,
            sectors_erased: paced.machine.soc.wires.sectors_erased,
            bytes_programmed: paced.machine.soc.wires.bytes_programmed,
        })
    }

    /// Puts bytes in flash as a factory would, and switches the board off and on.
    pub fn load_flash(&self, address: u32, bytes: &[u8]) -> Result<()> {
        let flash = self.0.device.flash();
        let fits = |&length: &u32| flash.contains(&address) && length <= flash.end - address;
        self.with_machine(|machine| {
            let length = u32::try_from(bytes.len()).ok().filter(fits);
            let cells =
                length.and_then(|length| machine.cpu.port.memory.bytes_mut(address, length)).ok_or_else(|| {
                    let message =
                        format!("{} bytes at {address:#010x} do not fit in the {}'s flash", bytes.len(), self.device());
                    Error::new(ErrorCode::InvalidImage, message)
                })?;
            cells.copy_from_slice(bytes);
            machine.power_cycle();
            Ok(())
        })
    }

    /// The whole of flash, read behind the debugger's back.
    pub fn flash(&self) -> Vec<u8> {
        let length = self.0.device.flash().end - FLASH_BASE;
        self.with_cpu(|cpu| cpu.port.memory.bytes(FLASH_BASE, length).unwrap_or_default().to_vec())
    }
}
