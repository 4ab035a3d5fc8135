//! Where each peripheral sits in a chip: its address, its clock and the signals that are wired to it.

use super::Device;
use crate::peripherals::Peripheral;
use crate::peripherals::gpio::{self, Gpio};
use crate::peripherals::stand_in::StandIn;
use crate::peripherals::timer::{Kind, Timer};
use crate::peripherals::watchdog::{self, IndependentWatchdog, WindowWatchdog};
use crate::signals::{Clock, DmaLine, Gate, Irq, PeripheralBus};

/// A DMA request: the mask of channels or streams that can take it, the selector that picks it, and whose it is.
pub type Route = (u8, u8, &'static str, DmaLine);
/// Behind a DMAMUX, every channel can take every request.
pub const ANY: u8 = 0xFF;

/// The interrupts of EXTI lines 0 to 18 on the F1, F4 and G4, followed by those of the further lines.
pub fn exti_interrupts(further: &[u16]) -> Vec<u16> {
    [&[6, 7, 8, 9, 10, 23, 23, 23, 23, 23, 40, 40, 40, 40, 40, 40, 1, 41, 42], further].concat()
}

pub struct Slot {
    pub name: &'static str,
    pub base: u32,
    pub length: u32,
    pub gate: Option<Gate>,
    pub clock: Clock,
    /// Its bit in DBGMCU's freeze registers, which are laid out like RCC's.
    pub freeze: Option<Gate>,
    /// The line that each of its interrupt outputs drives.
    pub interrupts: Vec<Irq>,
    /// For a DMA controller, the requests that reach it.
    pub dma_routes: &'static [Route],
    /// Its kind and version, as a model that has not run yet.
    pub model: Peripheral,
}

impl Slot {
    pub fn new(name: &'static str, base: u32, gate: Gate, interrupts: &[u16], model: impl Into<Peripheral>) -> Slot {
        Slot { gate: Some(gate), ..Slot::ungated(name, base, interrupts, model) }
    }

    pub fn ungated(name: &'static str, base: u32, interrupts: &[u16], model: impl Into<Peripheral>) -> Slot {
        let (interrupts, model) = (interrupts.iter().copied().map(Irq).collect(), model.into());
        Slot {
            name,
            base,
            length: 0x400,
            gate: None,
            clock: Clock::Bus,
            freeze: None,
            interrupts,
            dma_routes: &[],
            model,
        }
    }

    pub fn clocked_by(self, clock: Clock) -> Slot {
        Slot { clock, ..self }
    }

    pub fn frozen_by(self, bit: Gate) -> Slot {
        Slot { freeze: Some(bit), ..self }
    }

    pub fn spanning(self, length: u32) -> Slot {
        Slot { length, ..self }
    }

    pub fn serving(self, dma_routes: &'static [Route]) -> Slot {
        Slot { dma_routes, ..self }
    }
}

impl Device {
    /// The peripherals in order of address.
    pub(super) fn slots(&self) -> Vec<Slot> {
        let mut slots = (self.family.slots)();
        let stand_in = |&(name, base, length)| Slot::ungated(name, base, &[], StandIn::default()).spanning(length);
        slots.extend(self.family.stand_ins.iter().map(stand_in));
        slots.retain(|slot| !self.lacks.contains(&slot.name));
        slots.sort_by_key(|slot| slot.base);
        slots
    }
}

pub const fn ahb1(bit: u32) -> Gate {
    Gate::new(PeripheralBus::Ahb1, bit)
}

pub const fn ahb2(bit: u32) -> Gate {
    Gate::new(PeripheralBus::Ahb2, bit)
}

pub const fn apb1(bit: u32) -> Gate {
    Gate::new(PeripheralBus::Apb1, bit)
}

pub const fn apb2(bit: u32) -> Gate {
    Gate::new(PeripheralBus::Apb2, bit)
}

/// Every family has them in the same places.
pub fn watchdogs(version: watchdog::Version) -> [Slot; 2] {
    [
        Slot::new("WWDG", 0x4000_2C00, apb1(11), &[0], WindowWatchdog::new(version)).frozen_by(apb1(11)),
        Slot::ungated("IWDG", 0x4000_3000, &[], IndependentWatchdog::new(version))
            .clocked_by(Clock::Lsi)
            .frozen_by(apb1(12)),
    ]
}

/// `interrupts` are those for update and for capture/compare.
pub fn timer(name: &'static str, base: u32, gate: Gate, interrupts: &[u16; 2], kind: Kind) -> Slot {
    Slot::new(name, base, gate, interrupts, Timer::new(kind)).clocked_by(Clock::Timer).frozen_by(gate)
}

/// `count` ports from port A, whose address and gate are given.
pub fn gpio_ports(version: gpio::Version, count: u8, base: u32, gate: Gate) -> impl Iterator<Item = Slot> {
    const NAMES: [&str; 9] = ["GPIOA", "GPIOB", "GPIOC", "GPIOD", "GPIOE", "GPIOF", "GPIOG", "GPIOH", "GPIOI"];
    (0..count).zip(NAMES).map(move |(port, name)| {
        let index = u32::from(port);
        Slot::new(name, base + 0x400 * index, Gate::new(gate.bus, gate.bit + index), &[], Gpio::new(version, port))
    })
}
