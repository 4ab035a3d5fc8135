//! The boundary between the core and the rest of the chip.

use super::exception::{Exception, Nvic};
use super::memory::Memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Size {
    Byte = 1,
    Half = 2,
    Word = 4,
}

impl Size {
    #[inline(always)]
    pub fn bytes(self) -> u32 {
        self as u32
    }

    #[inline(always)]
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - 8 * self as u32)
    }

    pub(super) fn of(bytes: u8) -> Size {
        match bytes {
            1 => Size::Byte,
            2 => Size::Half,
            _ => Size::Word,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Master {
    Core,
    Dma,
    Debugger,
}

/// A naturally aligned transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: u32,
    pub size: Size,
    pub master: Master,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BusError;

/// Everything but [`Memory`] and the private peripheral bus. Writes to read-only memory come here too.
/// Values lie in the low bits.
pub trait Bus {
    fn read(&mut self, port: &mut Port, access: Access) -> Result<u32, BusError>;
    fn write(&mut self, port: &mut Port, access: Access, value: u32) -> Result<(), BusError>;
}

/// What the rest of the chip sees of the core.
pub struct Port {
    pub memory: Memory,
    pub(super) nvic: Nvic,
    pub(super) cycles: u64,
    /// The inner loop runs until this cycle.
    pub(super) deadline: u64,
    pub(super) run_ended: bool,
    pub(super) instruction_address: u32,
}

impl Port {
    pub(super) fn new(memory: Memory, nvic: Nvic) -> Port {
        Port { memory, nvic, cycles: 0, deadline: 0, run_ended: false, instruction_address: 0 }
    }

    /// Clock cycles since the core was made, sleep and halts included.
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// Drives a level-sensitive interrupt line. A reset lowers them all.
    pub fn set_irq(&mut self, irq: u32, level: bool) {
        if self.nvic.set_line(irq, level) {
            self.attend();
        }
    }

    pub fn pulse_irq(&mut self, irq: u32) {
        self.nvic.pend_interrupt(irq);
        self.attend();
    }

    pub fn pulse_nmi(&mut self) {
        self.nvic.pend(Exception::NMI);
        self.attend();
    }

    /// Sets the event register, which ends a `wfe`.
    pub fn send_event(&mut self) {
        self.nvic.event = true;
    }

    /// Makes `Cpu::run` return after the current instruction.
    pub fn end_run(&mut self) {
        self.run_ended = true;
        self.attend();
    }

    /// Adds wait states to the current access.
    pub fn stall(&mut self, cycles: u64) {
        self.cycles += cycles;
    }

    /// The address of the instruction that makes the current access.
    pub fn instruction_address(&self) -> u32 {
        self.instruction_address
    }

    /// Leaves the inner loop after the current instruction.
    #[inline(always)]
    pub(super) fn attend(&mut self) {
        self.deadline = 0;
    }
}
