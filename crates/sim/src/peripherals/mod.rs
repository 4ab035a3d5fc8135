//! The peripherals, after ST's reference manuals, and the trait through which the chip runs them.
//!
//! A peripheral is not clocked. It catches up when it is touched, and names the next time at which it must run.

pub(super) mod adc;
pub(super) mod can;
pub(super) mod crc;
pub(super) mod dbgmcu;
pub(super) mod dma;
pub(super) mod exti;
pub(super) mod flash;
pub(super) mod gpio;
pub(super) mod i2c;
pub(super) mod power;
pub(super) mod rcc;
mod registers;
mod slot;
pub(super) mod spi;
pub(super) mod stand_in;
pub(super) mod syscfg;
pub(super) mod timer;
pub(super) mod usart;
pub(super) mod watchdog;
pub(super) mod wires;

use std::any::Any;

pub use registers::{Registers, field, is_set};
pub use slot::{Bus, Clock, Gate, Slot};

use self::wires::Wires;
use super::cpu::{Master, Port};
use super::instruments::Bench;
use super::observations::Gap;
use super::pins::{Edge, Listener, Pin, Pins};
use super::time::Time;

pub trait Peripheral: Any + Send {
    /// Reads the word at a word-aligned offset.
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32;

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context);

    /// Called at power-on, at a system reset and for the peripheral's reset bit in RCC.
    fn reset(&mut self, cx: &mut Context);

    /// Catches up to `cx.now`: before each access, at the deadline, and on both sides of a clock change.
    fn advance(&mut self, _cx: &mut Context) {}

    /// The next time at which something happens that cannot wait for an access.
    fn deadline(&self) -> Option<Time> {
        None
    }

    /// Bit n is the level of the slot's nth interrupt line.
    fn interrupts(&self) -> u32 {
        0
    }

    /// Bit 0 asks DMA to read, bit 1 to write.
    fn dma_requests(&self) -> u32 {
        0
    }

    /// Pin routing or another peripheral's settings have changed.
    fn rewire(&mut self, _cx: &mut Context) {}

    /// A pin named to [`Context::watch`] has changed.
    fn on_edge(&mut self, _edge: Edge, _cx: &mut Context) {}
}

/// A store, placed in its word. `value` is zero outside `lanes`.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub value: u32,
    pub lanes: u32,
}

impl Write {
    /// The register's value after the store.
    pub fn merge(self, old: u32) -> u32 {
        old & !self.lanes | self.value
    }

    /// The bits written as zero, for flags that are cleared that way.
    pub fn zeros(self) -> u32 {
        self.lanes & !self.value
    }
}

/// What a peripheral can reach.
pub struct Context<'a> {
    pub now: Time,
    /// Zero while its clock is gated, stopped or frozen by a halt.
    pub clock_hz: u32,
    pub name: &'static str,
    pub pins: &'a mut Pins,
    pub bench: &'a mut Bench,
    /// What the peripheral has been asked to do that has no model. Every access is logged until its next reset.
    pub(super) gap: &'a mut Option<Gap>,
    pub(super) master: Master,
    pub(super) wires: &'a mut Wires,
    pub(super) port: &'a mut Port,
}

impl Context<'_> {
    /// Chooses the pins whose edges reach [`Peripheral::on_edge`].
    pub fn watch(&mut self, pins: &[Pin]) {
        self.pins.watch(Listener::Peripheral(self.name), pins);
    }

    /// Reports that firmware has switched on a mode that the model lacks, and may wait for it in vain.
    pub fn report_unmodelled(&mut self, mode: &'static str) {
        *self.gap = Some(Gap { peripheral: self.name, mode: Some(mode), can_block: true });
    }

    /// Reports a mode that the model lacks, but that firmware cannot wait on.
    pub fn report_ignored(&mut self, mode: &'static str) {
        if self.gap.is_none_or(|gap| !gap.can_block) {
            *self.gap = Some(Gap { peripheral: self.name, mode: Some(mode), can_block: false });
        }
    }
}

/// Counts a peripheral's clock ticks between calls, without drift.
#[derive(Clone, Copy, Default)]
pub struct Ticker {
    at: Time,
    hz: u32,
}

impl Ticker {
    pub fn starting(cx: &Context) -> Ticker {
        Ticker { at: cx.now, hz: cx.clock_hz }
    }

    /// The ticks since the last call.
    pub fn advance(&mut self, cx: &Context) -> u64 {
        let ticks = cx.now.cycles(self.hz).saturating_sub(self.at.cycles(self.hz));
        *self = Ticker::starting(cx);
        ticks
    }

    /// When so many more ticks will have passed, unless the clock is stopped.
    pub fn after(&self, ticks: u64) -> Option<Time> {
        (self.hz > 0).then(|| Time::of_cycles(self.at.cycles(self.hz).saturating_add(ticks), self.hz))
    }
}
