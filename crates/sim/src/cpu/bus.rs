//! The boundary between the core and the rest of the chip.

use super::exception::{Exception, Nvic};
use super::{CachedMemory, Trace};
use crate::memory::Size;
use crate::signals::Irq;
use crate::variation::Jitter;

/// Who makes an access.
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

/// Everything but memory and the private peripheral bus. Stores to read-only memory come here too.
/// Values lie in the low bits. `pc` is the instruction that makes the access, or for a debugger's the next one.
pub trait Devices {
    fn read(&mut self, port: &mut Port, memory: &mut CachedMemory, pc: u32, access: Access) -> Result<u32, BusError>;
    fn write(
        &mut self,
        port: &mut Port,
        memory: &mut CachedMemory,
        pc: u32,
        access: Access,
        value: u32,
    ) -> Result<(), BusError>;

    /// After two reads of `address` gave one value: the first cycle at which another might differ or have an effect.
    fn steady_until(&mut self, _port: &mut Port, _memory: &mut CachedMemory, _address: u32) -> u64 {
        0
    }

    /// Counts reads of a steady address that were skipped.
    fn count_reads(&mut self, _address: u32, _reads: u64) {}
}

/// What the chip lends a core while it runs.
pub struct Bus<'a> {
    pub memory: CachedMemory<'a>,
    pub devices: &'a mut dyn Devices,
    /// An observer. It changes nothing that the core does, and costs nothing while it is absent.
    pub trace: Option<&'a mut Trace>,
}

/// The core's inputs and its cycle count: what the rest of the chip can reach during an access.
#[derive(Clone, PartialEq)]
pub struct Port {
    pub(super) nvic: Nvic,
    pub(super) cycles: u64,
    /// The inner loop runs until this cycle.
    pub(super) deadline: u64,
    pub(super) run_ended: bool,
    pub(crate) jitter: Option<Jitter>,
}

impl Port {
    pub(super) fn new(nvic: Nvic) -> Port {
        Port { nvic, cycles: 0, deadline: 0, run_ended: false, jitter: None }
    }

    /// Clock cycles since the core was made, sleep and halts included.
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// Drives a level-sensitive interrupt line. A reset lowers them all.
    pub fn set_irq(&mut self, irq: Irq, level: bool) {
        if self.nvic.set_line(irq, level) {
            self.attend();
        }
    }

    pub fn pulse_irq(&mut self, irq: Irq) {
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

    /// Adds the wait states, if any, by which a seed varies the timing.
    pub(super) fn stall_at_random(&mut self) {
        if let Some(jitter) = &mut self.jitter {
            self.cycles += jitter.stall(self.cycles);
        }
    }

    /// Leaves the inner loop after the current instruction.
    #[inline(always)]
    pub(super) fn attend(&mut self) {
        self.deadline = 0;
    }
}
