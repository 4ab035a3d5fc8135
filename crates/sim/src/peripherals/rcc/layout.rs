//! What differs between the versions of RCC.

use crate::peripherals::{Field, Registers};
use crate::signals::PeripheralBus;

pub const CR: u32 = 0x00;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Hsi,
    Hse,
    Pll,
    Lsi,
    Lse,
}

#[derive(PartialEq)]
pub struct Layout {
    pub hsi_hz: u32,
    pub lsi_hz: u32,
    /// The plain registers: offset, reset value and writable bits.
    pub rows: &'static [(u32, u32, u32)],
    /// For each bus, the offsets of its enable and reset registers and the enable register's reset value.
    pub buses: &'static [(PeripheralBus, u32, Option<u32>, u32)],
    /// The positions of HSION and HSIRDY.
    pub hsi_bits: (u32, u32),
    pub cfgr: u32,
    /// The meaning of each value of SW.
    pub sources: &'static [Option<Source>],
    /// The width of SW, which is also the position of SWS.
    pub switch_width: u32,
    /// The positions of HPRE, PPRE1 and PPRE2.
    pub prescalers: [u32; 3],
    pub ccipr: Option<u32>,
    pub bdcr: u32,
    pub csr: u32,
    pub remove_flags_bit: u32,
    pub power_on_flags: u32,
    pub pll: Pll,
    /// Divides HSI by a power of two on its way to the system clock.
    pub hsi_divider: Field,
    /// ADCPRE, where RCC has it.
    pub adc_divider: Field,
    /// Divides HSE on its way to the RTC.
    pub rtc_divider: Factor,
    /// The switch of each further oscillator or PLL, and the flag that follows it at once.
    pub ready_flags: &'static [(Field, Field)],
    pub unmodelled: &'static [(Field, &'static str)],
}

/// The main PLL, as far as the system clock goes.
#[derive(PartialEq)]
pub struct Pll {
    pub source: Field,
    /// For each value of `source`, the oscillator and what it is divided by.
    pub inputs: &'static [Option<(Source, Factor)>],
    pub multiplier: Factor,
    pub output_divider: Factor,
}

/// A field's value, plus `plus`, times `times`, and no more than `most`.
#[derive(Clone, Copy, PartialEq)]
pub struct Factor {
    pub field: Field,
    pub plus: u32,
    pub times: u32,
    pub most: u32,
}

impl Factor {
    pub const fn new(field: Field, plus: u32) -> Factor {
        Factor { field, plus, times: 1, most: u32::MAX }
    }

    pub const fn fixed(value: u32) -> Factor {
        Factor::new(Field::ABSENT, value)
    }

    pub fn value(self, registers: &Registers) -> u64 {
        ((registers.field(self.field) + self.plus) * self.times).min(self.most).into()
    }
}
