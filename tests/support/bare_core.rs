//! A simulated core with memory and nothing else, and the seeded random numbers that exercise it.

use sim::cpu::{Access, Bus, BusError, Config, Cpu, Memory, Model, Port, Size, State};

/// Every access beyond memory is an error.
pub struct EmptyBus;

impl Bus for EmptyBus {
    fn read(&mut self, _: &mut Port, _: Access) -> Result<u32, BusError> {
        Err(BusError)
    }

    fn write(&mut self, _: &mut Port, _: Access, _: u32) -> Result<(), BusError> {
        Err(BusError)
    }
}

pub struct BareCore {
    pub cpu: Cpu,
}

impl BareCore {
    pub const RAM: u32 = 0x2000_0000;
    pub const RAM_BYTES: u32 = 0x2000;
    pub const DHCSR: u32 = 0xE000_EDF0;
    pub const DEBUG_ON: u32 = 0xA05F_0001;
    pub const HALT: u32 = BareCore::DEBUG_ON | 2;
    const DCRSR: u32 = 0xE000_EDF4;
    const DCRDR: u32 = 0xE000_EDF8;

    /// `flash` lies at address 0 and starts with the vector table.
    pub fn new(model: Model, flash: &[u8]) -> BareCore {
        let mut memory = Memory::default();
        memory.add_rom(0, flash.len() as u32, 0xFF);
        memory.add_ram(BareCore::RAM, BareCore::RAM_BYTES);
        memory.bytes_mut(0, flash.len() as u32).unwrap().copy_from_slice(flash);
        let config = Config { model, interrupts: 32, systick_calibration: 0, has_mpu: true, rom_part: 0x411 };
        BareCore { cpu: Cpu::new(config, memory) }
    }

    /// Runs for this many cycles, or until the core halts or locks up.
    pub fn run(&mut self, cycles: u64) -> State {
        let end = self.cpu.port.cycles() + cycles;
        loop {
            self.cpu.run(&mut EmptyBus, end - self.cpu.port.cycles());
            if self.cpu.port.cycles() >= end || matches!(self.cpu.state(), State::Halted | State::LockedUp) {
                return self.cpu.state();
            }
        }
    }

    /// A word, as the debugger reads it.
    pub fn read(&mut self, address: u32) -> u32 {
        self.cpu.debug_read(&mut EmptyBus, address, Size::Word).unwrap()
    }

    pub fn write(&mut self, address: u32, value: u32) {
        self.cpu.debug_write(&mut EmptyBus, address, Size::Word, value).unwrap();
    }

    /// The core must be halted.
    pub fn set_register(&mut self, selector: u32, value: u32) {
        self.write(BareCore::DCRDR, value);
        self.write(BareCore::DCRSR, 1 << 16 | selector);
    }
}

/// SplitMix64, so that a seed means the same for ever.
pub struct Dice(pub u64);

impl Dice {
    pub fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB) >> 32) as u32
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        self.word() % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }
}
