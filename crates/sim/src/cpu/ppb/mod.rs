//! The private peripheral bus: which block answers at an address, and to whom.

mod debug;
mod dwt;
mod fpb;
mod identity;
mod interrupts;
mod itm;
mod mpu;
mod scb;
mod systick;

pub use debug::DebugBlocks;
pub use mpu::Mpu;
pub use scb::Scb;
pub use systick::SysTick;

use super::{Access, Cache, Cpu, Master};
use crate::memory::Memory;

pub const START: u32 = 0xE000_0000;
const ITM: u32 = 0xE000_0000;
const DWT: u32 = 0xE000_1000;
const FPB: u32 = 0xE000_2000;
const SCS: u32 = 0xE000_E000;
const TPIU: u32 = 0xE004_0000;
const ROM_TABLE: u32 = 0xE00F_F000;

const STIR: u32 = SCS + 0xF00;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
    Execute,
}

#[inline(always)]
pub fn contains(address: u32) -> bool {
    address >> 20 == START >> 20
}

/// The part that Arm leaves to the chip's maker, where ST puts DBGMCU.
pub fn belongs_to_chip(address: u32) -> bool {
    (0xE004_2000..ROM_TABLE).contains(&address)
}

/// A write to some bytes of a register, in their places. The other bits of `value` are zero.
#[derive(Clone, Copy)]
struct Write {
    offset: u32,
    value: u32,
    lanes: u32,
}

impl Cpu {
    /// Unprivileged code may reach only the ITM's stimulus ports and, if allowed, the STIR.
    pub(super) fn ppb_admits(&self, address: u32, privileged: bool) -> bool {
        privileged
            || !contains(address)
            || !self.is_v6m() && (address < ITM + itm::STIMULUS_END || address == STIR && self.scb.lets_users_pend())
    }

    /// Reserved addresses read as zero.
    pub(super) fn read_ppb(&mut self, memory: &Memory, access: Access) -> u32 {
        let (block, offset) = (access.address & !0xFFF, access.address & 0xFFC);
        let word = match block {
            _ if self.is_hidden(access) => 0,
            _ if block == ROM_TABLE || offset >= identity::FIRST_OFFSET => identity::read(&self.config, block, offset),
            SCS => self.read_scs(memory, offset, access.master),
            DWT => self.read_dwt(offset),
            FPB => self.debug.fpb.read(offset),
            ITM => self.debug.itm.read(offset, self.debug.trace_enabled()),
            TPIU => self.debug.itm.read_tpiu(offset),
            _ => 0,
        };
        word >> (8 * (access.address & 3)) & access.size.mask()
    }

    /// Also discards whatever the write makes stale in the core's cache.
    pub(super) fn write_ppb(&mut self, cache: &mut Cache, access: Access, value: u32) {
        // On ARMv6-M the breakpoints work only while halting debug is on.
        let moves_breakpoints = access.address & !0xFFF == FPB || self.is_v6m() && access.address == SCS + debug::DHCSR;
        if moves_breakpoints {
            self.forget_breakpoint_code(cache);
        }
        self.write_block(access, value);
        if moves_breakpoints {
            self.forget_breakpoint_code(cache);
        }
        self.follow_regime(cache);
    }

    fn write_block(&mut self, access: Access, value: u32) {
        let shift = 8 * (access.address & 3);
        let write = Write { offset: access.address & 0xFFC, value: value << shift, lanes: access.size.mask() << shift };
        match access.address & !0xFFF {
            _ if self.is_hidden(access) => {}
            SCS => self.write_scs(write, access.master),
            DWT => self.write_dwt(write),
            FPB => self.write_fpb(write),
            ITM if write.offset >= itm::STIMULUS_END => self.debug.itm.write(write),
            ITM if self.debug.trace_enabled() => {
                let privileged = access.master == Master::Debugger || self.regs.is_privileged();
                self.debug.itm.stimulate(write.offset / 4, access.size, value, privileged);
            }
            TPIU => self.debug.itm.write_tpiu(write),
            _ => {}
        }
    }

    /// The Cortex-M0+ has no trace blocks, and shows its debug blocks to the debugger alone.
    fn is_hidden(&self, access: Access) -> bool {
        self.is_v6m()
            && match (access.address & !0xFFF, access.address & 0xFFC) {
                (ITM | TPIU, _) => true,
                (SCS, scb::SHCSR | debug::DFSR | debug::DHCSR..=debug::DEMCR) => access.master == Master::Core,
                (SCS, _) => false,
                _ => access.master == Master::Core,
            }
    }

    fn read_scs(&mut self, memory: &Memory, offset: u32, master: Master) -> u32 {
        self.update_systick();
        match offset {
            systick::CSR..=systick::CALIB => self.systick.read(offset, master, self.config.systick_calibration),
            interrupts::FIRST..=interrupts::LAST => self.read_nvic(offset),
            mpu::TYPE..=mpu::LAST if self.config.mpu_regions > 0 => self.mpu.read(offset),
            debug::DFSR | debug::DHCSR..=debug::DEMCR => self.read_debug(memory, offset, master),
            _ => self.read_scb(offset),
        }
    }

    fn write_scs(&mut self, write: Write, master: Master) {
        self.update_systick();
        match write.offset {
            systick::CSR..=systick::CALIB => self.systick.write(write),
            interrupts::FIRST..=interrupts::LAST => self.write_nvic(write),
            mpu::TYPE..=mpu::LAST if self.config.mpu_regions > 0 => {
                self.mpu.write(write);
                self.refresh_guards();
            }
            debug::DFSR | debug::DHCSR..=debug::DEMCR => self.write_debug(write, master),
            _ => self.write_scb(write),
        }
        self.port.attend();
    }
}
