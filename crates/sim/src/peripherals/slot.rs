//! Where a peripheral sits in a chip: its address, clock and interrupt lines.

use super::Peripheral;

/// A bus, or rather one of RCC's enable registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bus {
    Ahb1,
    /// On the G0, the I/O port bus.
    Ahb2,
    Ahb3,
    Apb1,
    /// The G4's second enable register for APB1.
    Apb1High,
    Apb2,
}

/// A peripheral's bit in RCC's enable and reset registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate {
    pub bus: Bus,
    pub bit: u32,
}

impl Gate {
    pub const fn new(bus: Bus, bit: u32) -> Gate {
        Gate { bus, bit }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Bus,
    /// The bus clock, doubled where the bus is divided.
    Timer,
    /// Chosen by the two bits at this position of RCC_CCIPR.
    Selected(u32),
    Lsi,
}

pub struct Slot {
    pub name: &'static str,
    pub base: u32,
    pub length: u32,
    pub gate: Option<Gate>,
    pub clock: Clock,
    /// Its bit in DBGMCU's freeze registers, which are laid out like RCC's.
    pub freeze: Option<Gate>,
    pub interrupts: &'static [u32],
    pub peripheral: Box<dyn Peripheral>,
}

impl Slot {
    pub fn new(name: &'static str, base: u32, gate: Gate, interrupts: &'static [u32], model: impl Peripheral) -> Slot {
        Slot { gate: Some(gate), ..Slot::ungated(name, base, interrupts, model) }
    }

    pub fn ungated(name: &'static str, base: u32, interrupts: &'static [u32], model: impl Peripheral) -> Slot {
        let peripheral = Box::new(model);
        Slot { name, base, length: 0x400, gate: None, clock: Clock::Bus, freeze: None, interrupts, peripheral }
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
}
