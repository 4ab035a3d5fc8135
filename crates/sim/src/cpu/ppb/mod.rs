//! The private peripheral bus: which block answers at an address, and to whom.

mod caches;
mod debug;
mod dwt;
mod fpb;
mod handlers;
mod identity;
mod interrupts;
mod itm;
mod mpu;
mod sau;
mod scb;
mod systick;

pub use debug::DebugBlocks;
pub use mpu::{MemoryType, Mpu};
pub use sau::{Attribution, Sau};
pub use scb::Scb;
pub use systick::SysTick;

use super::{Access, CachedMemory, Cpu, Master};
use crate::memory::Memory;

pub const START: u32 = 0xE000_0000;
const ITM: u32 = 0xE000_0000;
const DWT: u32 = 0xE000_1000;
const FPB: u32 = 0xE000_2000;
const SCS: u32 = 0xE000_E000;
/// Where Secure code finds the Non-secure state's system control space.
const NON_SECURE_SCS: u32 = 0xE002_E000;
const TPIU: u32 = 0xE004_0000;
const ROM_TABLE: u32 = 0xE00F_F000;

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
            || !self.is_v6m()
                && (address < ITM + itm::STIMULUS_END
                    || address == SCS + scb::STIR && self.controls().lets_users_pend())
    }

    /// Reserved addresses read as zero.
    pub(super) fn read_ppb(&mut self, memory: &Memory, access: Access) -> u32 {
        let (block, offset) = (access.address & !0xFFF, access.address & 0xFFC);
        let word = match block {
            _ if self.is_hidden(access) => 0,
            _ if block == ROM_TABLE || identity::holds(offset) => identity::read(&self.config, block, offset),
            SCS | NON_SECURE_SCS => self.read_scs(memory, offset, access),
            DWT => self.read_dwt(offset),
            FPB => self.debug.fpb.read(offset),
            ITM => self.debug.itm.read(offset, self.debug.trace_enabled()),
            TPIU => self.debug.itm.read_tpiu(offset),
            _ => 0,
        };
        word >> (8 * (access.address & 3)) & access.size.mask()
    }

    /// Also discards whatever the write makes stale in the core's cache.
    pub(super) fn write_ppb(&mut self, memory: &mut CachedMemory, access: Access, value: u32) {
        // On ARMv6-M the breakpoints work only while halting debug is on.
        let moves_breakpoints = access.address & !0xFFF == FPB || self.is_v6m() && access.address == SCS + debug::DHCSR;
        if moves_breakpoints {
            self.forget_breakpoint_code(memory.cache);
        }
        self.write_block(memory, access, value);
        if moves_breakpoints {
            self.forget_breakpoint_code(memory.cache);
        }
        self.follow_regime(memory.cache);
    }

    fn write_block(&mut self, memory: &mut CachedMemory, access: Access, value: u32) {
        let shift = 8 * (access.address & 3);
        let write = Write { offset: access.address & 0xFFC, value: value << shift, lanes: access.size.mask() << shift };
        match access.address & !0xFFF {
            _ if self.is_hidden(access) => {}
            SCS | NON_SECURE_SCS => self.write_scs(memory, write, access),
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

    /// ARMv6-M cores have no trace blocks, and show their debug blocks to the debugger alone.
    fn is_hidden(&self, access: Access) -> bool {
        match (access.address & !0xFFF, access.address & 0xFFC) {
            (NON_SECURE_SCS, _) => !self.is_secure_access(access.master),
            _ if !self.is_v6m() => false,
            (ITM | TPIU, _) => true,
            (SCS, scb::SHCSR | debug::DFSR | debug::DHCSR..=debug::DEMCR) => access.master == Master::Core,
            (SCS, _) => false,
            _ => access.master == Master::Core,
        }
    }

    /// Whether an access reaches the Secure state's registers.
    fn is_secure_view(&self, Access { address, master, .. }: Access) -> bool {
        let chosen = if master == Master::Debugger { self.debug.chosen_bank() } else { None };
        address & !0xFFF == SCS && self.is_secure_access(master) && chosen.unwrap_or(self.regs.secure)
    }

    fn is_secure_access(&self, master: Master) -> bool {
        const HNONSEC: u32 = 1 << 30;
        if master == Master::Debugger { self.has_security && self.debug_csw & HNONSEC == 0 } else { self.regs.secure }
    }

    fn read_scs(&mut self, memory: &Memory, offset: u32, access: Access) -> u32 {
        let (secure, master) = (self.is_secure_view(access), access.master);
        self.update_systick();
        match offset {
            systick::CSR..=systick::CALIB => self.systick[secure].read(offset, master, self.config.systick_calibration),
            interrupts::FIRST..=interrupts::LAST => self.read_nvic(secure, offset),
            mpu::TYPE..=mpu::MAIR1 => self.mpu[secure].read(offset),
            sau::CTRL..=sau::SFAR if secure => self.sau.read(offset),
            caches::CLIDR..=caches::CSSELR | caches::ICIALLU..=caches::CACR if self.config.model.is_m7() => {
                self.read_cache_register(offset)
            }
            debug::DFSR | debug::DHCSR..=debug::DSCSR | debug::DAUTHSTATUS => self.read_debug(memory, offset, master),
            _ => self.read_scb(secure, offset),
        }
    }

    fn write_scs(&mut self, memory: &mut CachedMemory, write: Write, access: Access) {
        let secure = self.is_secure_view(access);
        self.update_systick();
        match write.offset {
            systick::CSR..=systick::CALIB => self.systick[secure].write(write),
            interrupts::FIRST..=interrupts::LAST => self.write_nvic(secure, write),
            mpu::TYPE..=mpu::MAIR1 => self.mpu[secure].write(write),
            sau::CTRL..=sau::SFAR if secure => self.sau.write(write),
            caches::CLIDR..=caches::CSSELR | caches::ICIALLU..=caches::CACR if self.config.model.is_m7() => {
                self.write_cache_register(memory, write);
            }
            debug::DFSR | debug::DHCSR..=debug::DSCSR => self.write_debug(write, access.master),
            _ => self.write_scb(secure, write),
        }
        // These decide which accesses must be checked, or must go through the data cache.
        if matches!(write.offset, mpu::TYPE..=sau::SFAR | scb::CCR | caches::CACR | debug::DSCSR) {
            self.refresh_guards();
        }
        self.port.attend();
    }
}
