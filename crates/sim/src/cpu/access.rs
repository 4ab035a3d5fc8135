//! The paths from an instruction or the debugger to memory: alignment, protection, watchpoints, bit-banding, buses.

use super::exception::Fault;
use super::ppb::{self, Intent};
use super::{Access, Bus, BusError, Cache, Cpu, Master, Size};

/// How long after a buffered store its error arrives: an instruction or two.
const WRITE_BUFFER_CYCLES: u64 = 2;

/// The regions of the default memory map from which instructions may be fetched.
pub fn is_executable_by_default(address: u32) -> bool {
    matches!(address >> 29, 0 | 1 | 3 | 4)
}

/// The store behind an imprecise bus fault, of which a real core keeps no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedStore {
    pub pc: u32,
    pub address: u32,
}

impl Cpu {
    /// A read through the MEM-AP, of any address.
    pub fn debug_read(&mut self, bus: &mut Bus, address: u32, size: Size) -> Result<u32, BusError> {
        self.read_data(bus, debugger_access(address, size))
    }

    /// A write through the MEM-AP, to any address. A halt or a step that it asks for is complete on return.
    pub fn debug_write(&mut self, bus: &mut Bus, address: u32, size: Size, value: u32) -> Result<(), BusError> {
        self.write_data(bus, debugger_access(address, size), value & size.mask())?;
        if let Some((checker, memory)) = bus.memory.checker() {
            checker.written_from_outside(memory, address & !(size.bytes() - 1), size.bytes());
        }
        if ppb::contains(address) {
            self.obey_debugger(bus);
        }
        Ok(())
    }

    /// A load with every check.
    #[inline(never)]
    pub(super) fn load_as(&mut self, bus: &mut Bus, address: u32, size: Size, privileged: bool) -> Result<u32, Fault> {
        if self.must_split(address, size)? {
            return (0..size.bytes()).try_fold(0, |value, index| {
                Ok(value | self.load_as(bus, address.wrapping_add(index), Size::Byte, privileged)? << (8 * index))
            });
        }
        self.check_data(address, Intent::Read, privileged)?;
        let access = core_access(address, size);
        let result = if self.ppb_admits(address, privileged) { self.read_data(bus, access) } else { Err(BusError) };
        let Ok(value) = result else { return self.precise_bus_fault(address).map(|()| 0) };
        self.watch_data(access, Intent::Read, value);
        self.note_load(bus, access);
        Ok(value)
    }

    /// A store with every check. The write buffer may delay its bus error.
    #[inline(never)]
    pub(super) fn store_as(
        &mut self,
        bus: &mut Bus,
        address: u32,
        size: Size,
        value: u32,
        privileged: bool,
    ) -> Result<(), Fault> {
        if self.must_split(address, size)? {
            return (0..size.bytes()).try_for_each(|index| {
                self.store_as(bus, address.wrapping_add(index), Size::Byte, value >> (8 * index), privileged)
            });
        }
        match self.store_unbuffered(bus, address, size, value, privileged) {
            Err(fault) if fault.is_bus_error() && self.is_buffered(address) => {
                if self.buffered_fault_due.is_none() {
                    self.buffered_fault_due = Some(self.port.cycles + WRITE_BUFFER_CYCLES);
                    self.failed_store = Some(FailedStore { pc: self.regs.current_address(), address });
                }
                self.port.attend();
                Ok(())
            }
            result => result,
        }
    }

    /// An aligned store that waits for the bus.
    pub(super) fn store_unbuffered(
        &mut self,
        bus: &mut Bus,
        address: u32,
        size: Size,
        value: u32,
        privileged: bool,
    ) -> Result<(), Fault> {
        self.check_data(address, Intent::Write, privileged)?;
        let (access, value) = (core_access(address, size), value & size.mask());
        if !self.ppb_admits(address, privileged) || self.write_data(bus, access, value).is_err() {
            return self.precise_bus_fault(address);
        }
        self.watch_data(access, Intent::Write, value);
        if self.port.jitter.is_some() && bus.memory.find(address, 1).is_none() && !self.masks_any_interrupt() {
            self.port.stall_at_random();
        }
        Ok(())
    }

    pub(super) fn fetch_halfword(&mut self, bus: &mut Bus, address: u32) -> Result<u16, Fault> {
        self.check_execute(address)?;
        let access = core_access(address, Size::Half);
        self.route_read(bus, access).map(|halfword| halfword as u16).map_err(|BusError| Fault::INSTRUCTION_BUS_ERROR)
    }

    /// Vector reads ignore the MPU.
    pub(super) fn fetch_vector(&mut self, bus: &mut Bus, address: u32) -> Result<u32, BusError> {
        let access = core_access(address, Size::Word);
        self.read_data(bus, access)
    }

    fn pc_of(&self, access: Access) -> u32 {
        if access.master == Master::Core { self.regs.current_address() } else { self.regs.pc }
    }

    /// Closes the open lines if what decided that they may be reached has changed.
    #[inline(always)]
    pub(super) fn follow_regime(&mut self, cache: &mut Cache) {
        let regime = if self.is_protected() { self.regime() } else { 0 };
        if std::mem::take(&mut self.protection_changed) || regime != cache.lines.regime {
            cache.lines.close_all();
            cache.lines.regime = regime;
        }
    }

    /// The state of the core that has a say in which accesses are allowed.
    fn regime(&self) -> u8 {
        1 | u8::from(self.regs.is_privileged()) << 1
            | u8::from(self.is_above_faults()) << 2
            | u8::from(self.regs.secure) << 3
    }

    /// After an access that took the checked path to the memory at `kept_at`, lets the next ones in that line go direct.
    pub(super) fn open_line(&mut self, bus: &mut Bus, access: Access, kept_at: u32, intent: Intent) {
        let Access { address, master, .. } = access;
        if master == Master::Core
            && (kept_at != address || self.line_is_plain(&bus.memory, address))
            && self.check_data(address, intent, self.regs.is_privileged()).is_ok()
            && !(self.checks_data && self.debug.dwt.watches_line(address))
            && !bus.memory.is_spied_on(address, intent)
        {
            self.follow_regime(bus.memory.cache);
            bus.memory.open_line(address, kept_at, intent);
        }
    }

    /// For an address in a bit-band alias: the access that holds its bit, and the bit's position there.
    fn bit_band(&self, access: Access) -> Option<(Access, u32)> {
        if !matches!(access.address >> 25, 0x11 | 0x21) || !self.config.model.has_bit_banding() {
            return None;
        }
        let bit = (access.address & 0x01FF_FFFF) >> 2;
        let address = access.address & 0xF000_0000 | bit >> 3 & !(access.size.bytes() - 1);
        Some((Access { address, ..access }, bit % (8 * access.size.bytes())))
    }

    #[inline(always)]
    fn read_data(&mut self, bus: &mut Bus, access: Access) -> Result<u32, BusError> {
        self.read_through_cache(bus, access).map_or_else(|| self.route_read(bus, access), Ok)
    }

    #[inline(always)]
    fn write_data(&mut self, bus: &mut Bus, access: Access, value: u32) -> Result<(), BusError> {
        self.note_store(bus, access, value);
        if self.write_through_cache(bus, access, value) { Ok(()) } else { self.route_write(bus, access, value) }
    }

    fn route_read(&mut self, bus: &mut Bus, access: Access) -> Result<u32, BusError> {
        if ppb::contains(access.address) && !ppb::belongs_to_chip(access.address) {
            Ok(self.read_ppb(&bus.memory, access))
        } else if let Some((target, position)) = self.bit_band(access) {
            Ok(self.route_read(bus, target)? >> position & 1)
        } else if let Some(value) = bus.memory.read(access.address, access.size) {
            self.open_line(bus, access, access.address, Intent::Read);
            Ok(value)
        } else {
            let pc = self.pc_of(access);
            Ok(bus.devices.read(&mut self.port, &mut bus.memory, pc, access)? & access.size.mask())
        }
    }

    fn route_write(&mut self, bus: &mut Bus, access: Access, value: u32) -> Result<(), BusError> {
        if ppb::contains(access.address) && !ppb::belongs_to_chip(access.address) {
            self.write_ppb(&mut bus.memory, access, value);
            Ok(())
        } else if let Some((target, position)) = self.bit_band(access) {
            let others = self.route_read(bus, target)? & !(1 << position);
            self.note_store(bus, target, others | (value & 1) << position);
            self.route_write(bus, target, others | (value & 1) << position)
        } else if bus.memory.write(access.address, access.size, value) {
            self.open_line(bus, access, access.address, Intent::Write);
            Ok(())
        } else {
            let pc = self.pc_of(access);
            bus.devices.write(&mut self.port, &mut bus.memory, pc, access, value)
        }
    }
}

fn core_access(address: u32, size: Size) -> Access {
    Access { address, size, master: Master::Core }
}

fn debugger_access(address: u32, size: Size) -> Access {
    Access { address: address & !(size.bytes() - 1), size, master: Master::Debugger }
}
