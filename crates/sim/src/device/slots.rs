//! Fits a chip with its peripherals.

use super::{Device, Family};
use crate::instruments;
use crate::peripherals::gpio::Gpio;
use crate::peripherals::stand_in::StandIn;
use crate::peripherals::timer::{Kind, Timer};
use crate::peripherals::watchdog::{IndependentWatchdog, WindowWatchdog};
use crate::peripherals::{Bus, Clock, Gate, Slot};

impl Device {
    /// The peripherals in order of address.
    pub fn slots(&self) -> Vec<Slot> {
        let facts = self.family.facts();
        let mut slots = (facts.slots)();
        slots.extend(watchdogs());
        slots.extend(instruments::peripherals(self.family));
        for &(name, base, length) in facts.stand_ins {
            if !slots.iter().any(|slot| (slot.base..slot.base + slot.length).contains(&base)) {
                slots.push(Slot::ungated(name, base, &[], StandIn::default()).spanning(length));
            }
        }
        slots.retain(|slot| !self.lacks.contains(&slot.name));
        slots.sort_by_key(|slot| slot.base);
        slots
    }
}

pub const fn ahb1(bit: u32) -> Gate {
    Gate::new(Bus::Ahb1, bit)
}

pub const fn apb1(bit: u32) -> Gate {
    Gate::new(Bus::Apb1, bit)
}

pub const fn apb2(bit: u32) -> Gate {
    Gate::new(Bus::Apb2, bit)
}

/// Every family has them in the same places.
fn watchdogs() -> [Slot; 2] {
    [
        Slot::new("WWDG", 0x4000_2C00, apb1(11), &[0], WindowWatchdog::default()).frozen_by(apb1(11)),
        Slot::ungated("IWDG", 0x4000_3000, &[], IndependentWatchdog::default())
            .clocked_by(Clock::Lsi)
            .frozen_by(apb1(12)),
    ]
}

/// `interrupts` are those for update and for capture/compare.
pub fn timer(name: &'static str, base: u32, gate: Gate, interrupts: &'static [u32; 2], kind: Kind) -> Slot {
    Slot::new(name, base, gate, interrupts, Timer::new(kind)).clocked_by(Clock::Timer).frozen_by(gate)
}

/// `count` ports from port A, whose address and gate are given.
pub fn gpio_ports(family: Family, count: u8, base: u32, gate: Gate) -> impl Iterator<Item = Slot> {
    const NAMES: [&str; 9] = ["GPIOA", "GPIOB", "GPIOC", "GPIOD", "GPIOE", "GPIOF", "GPIOG", "GPIOH", "GPIOI"];
    (0..count).zip(NAMES).map(move |(port, name)| {
        let index = u32::from(port);
        Slot::new(name, base + 0x400 * index, Gate::new(gate.bus, gate.bit + index), &[], Gpio::new(family, port))
    })
}

/// The interrupts of EXTI lines 0 to 15 on the F1, F4 and G4.
pub const EXTI_INTERRUPTS: &[u32] = &[6, 7, 8, 9, 10, 23, 23, 23, 23, 23, 40, 40, 40, 40, 40, 40];
