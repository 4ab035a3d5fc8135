//! The clocks and clock gates that RCC distributes.

use crate::peripherals::{Field, Registers};

pub const LSE_HZ: u32 = 32_768;

/// A peripheral's bits in RCC. With no enable bit it always answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gate {
    pub enable: Field,
    pub reset: Field,
}

/// Which clock a model asks to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// Its own, through RCC's multiplexer if it has one.
    Kernel,
    /// That of its registers.
    Bus,
    /// LSI, which a watchdog switches on for itself.
    Lsi,
    /// Chosen in RCC_BDCR. It runs whether or not the peripheral's gate is open.
    Rtc,
}

/// A clock's place in its chip's tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockId(pub usize);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    pub hz: f64,
    pub is_from_crystal: bool,
    pub runs_in_stop: bool,
}

impl Rate {
    pub fn whole_hz(self) -> u32 {
        self.hz.round() as u32
    }
}

/// RCC's outputs.
#[derive(Clone, Default, PartialEq)]
pub struct Clocks {
    pub system_hz: u32,
    pub core_hz: [u32; 2],
    pub ahb_hz: u32,
    pub lsi_hz: u32,
    /// What the first MCO puts out.
    pub output_hz: u32,
    /// The clock that flash's wait states are counted in.
    pub flash_hz: u32,
    /// The crystal's frequency, if the system clock comes from it.
    pub crystal_hz: Option<u32>,
    pub rates: Vec<Rate>,
    /// RCC's registers, for their enable and reset bits.
    pub gates: Registers,
}

impl Clocks {
    /// Whether a peripheral behind this gate answers accesses.
    #[inline]
    pub fn is_open(&self, gate: Gate) -> bool {
        gate.enable.width == 0 || self.gates.is_set(gate.enable)
    }

    pub fn holds_in_reset(&self, gate: Gate) -> bool {
        self.gates.is_set(gate.reset)
    }

    pub fn rate(&self, clock: ClockId) -> Rate {
        self.rates.get(clock.0).copied().unwrap_or_default()
    }
}
