//! A core with memory and no peripherals, for testing and measuring the core by itself.

use super::{
    Access, Boot, Bus, BusError, Cache, CachedMemory, Config, Cpu, Devices, Model, Port, Reset, Shortcuts, State, Trace,
};
use crate::memory::{Memory, PAGE_BYTES, Size};

/// Every access beyond memory is an error.
struct NoDevices;

impl Devices for NoDevices {
    fn read(&mut self, _: &mut Port, _: &mut CachedMemory, _: u32, _: Access) -> Result<u32, BusError> {
        Err(BusError)
    }

    fn write(&mut self, _: &mut Port, _: &mut CachedMemory, _: u32, _: Access, _: u32) -> Result<(), BusError> {
        Err(BusError)
    }
}

pub struct BareCore {
    pub cpu: Cpu,
    pub trace: Option<Trace>,
    memory: Memory,
    cache: Box<Cache>,
}

impl BareCore {
    pub const RAM: u32 = 0x2000_0000;
    pub const RAM_BYTES: u32 = 0x2000;
    /// Where a core with TrustZone boots. The flash is here too.
    pub const SECURE_FLASH: u32 = 0x1000_0000;
    /// A second RAM, which only a core with TrustZone has.
    pub const SECOND_RAM: u32 = 0x2800_0000;
    pub const DHCSR: u32 = 0xE000_EDF0;
    pub const DEBUG_ON: u32 = 0xA05F_0001;
    pub const HALT: u32 = BareCore::DEBUG_ON | 2;
    const DCRSR: u32 = 0xE000_EDF4;
    const DCRDR: u32 = 0xE000_EDF8;

    /// `flash` lies at address 0 and starts with the vector table.
    pub fn new(model: Model, flash: &[u8]) -> BareCore {
        BareCore::with_interrupts(model, flash, 32)
    }

    pub fn with_interrupts(model: Model, flash: &[u8], interrupts: u16) -> BareCore {
        let mut memory = Memory::default();
        memory.add_ram(BareCore::RAM, BareCore::RAM_BYTES);
        memory.add_rom(0, (flash.len() as u32).next_multiple_of(PAGE_BYTES), 0xFF);
        let config = Config {
            model,
            interrupts,
            priority_bits: if model.is_v6m() { 2 } else { 4 },
            systick_calibration: 0,
            mpu_regions: 8,
            cache_kib: if model.is_m7() { 4 } else { 0 },
            dtcm_kib: 0,
            rom_part: 0x411,
        };
        let mut core = BareCore { cpu: Cpu::new(config), trace: None, memory, cache: Box::default() };
        core.memory().put(0, flash);
        core.reset(Reset::PowerOn);
        core
    }

    pub fn set_shortcuts(&mut self, shortcuts: Shortcuts) {
        self.cache.shortcuts = shortcuts;
    }

    /// How many instructions have run as the host's code.
    pub fn translated_instructions(&self) -> u64 {
        self.cache.translated_instructions
    }

    /// A Cortex-M33 that starts in the Secure state.
    pub fn with_trustzone(flash: &[u8]) -> BareCore {
        let mut core = BareCore::new(Model::M33, flash);
        core.memory.add_ram(BareCore::SECOND_RAM, BareCore::RAM_BYTES);
        core.memory().alias(BareCore::SECURE_FLASH, 0, (flash.len() as u32).next_multiple_of(PAGE_BYTES));
        core.cpu.set_boot(Boot { vector_table: BareCore::SECURE_FLASH, trustzone: true });
        core.reset(Reset::PowerOn);
        core
    }

    pub fn memory(&mut self) -> CachedMemory<'_> {
        CachedMemory::new(&mut self.memory, &mut self.cache)
    }

    pub fn with_bus<R>(&mut self, action: impl FnOnce(&mut Cpu, &mut Bus) -> R) -> R {
        let memory = CachedMemory::new(&mut self.memory, &mut self.cache);
        action(&mut self.cpu, &mut Bus { memory, devices: &mut NoDevices, trace: self.trace.as_mut() })
    }

    pub fn reset(&mut self, kind: Reset) {
        self.with_bus(|cpu, bus| cpu.reset(bus, kind));
    }

    pub fn idle_cycles(&self) -> Option<u64> {
        self.cpu.idle_cycles(&self.memory)
    }

    /// Runs for this many cycles, or until the core halts or locks up.
    pub fn run(&mut self, cycles: u64) -> State {
        let end = self.cpu.port.cycles() + cycles;
        loop {
            self.with_bus(|cpu, bus| cpu.run(bus, end - cpu.port.cycles()));
            if self.cpu.port.cycles() >= end || matches!(self.cpu.state(), State::Halted | State::LockedUp) {
                return self.cpu.state();
            }
        }
    }

    /// Reads a word as the debugger does. Panics on a bus error.
    #[track_caller]
    pub fn read(&mut self, address: u32) -> u32 {
        self.with_bus(|cpu, bus| cpu.debug_read(bus, address, Size::Word)).expect("the address is mapped")
    }

    /// Writes a word as the debugger does. Panics on a bus error.
    #[track_caller]
    pub fn write(&mut self, address: u32, value: u32) {
        self.with_bus(|cpu, bus| cpu.debug_write(bus, address, Size::Word, value)).expect("the address is mapped");
    }

    /// The core must be halted.
    pub fn set_register(&mut self, selector: u32, value: u32) {
        self.write(BareCore::DCRDR, value);
        self.write(BareCore::DCRSR, 1 << 16 | selector);
    }
}
