//! Where each family keeps its clock registers, and how its PLL is set.

use super::super::{Bus, Registers, field, is_set};
use crate::device::Family;

pub const CR: u32 = 0x00;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Hsi,
    Hse,
    Pll,
    Lsi,
    Lse,
}

pub struct Layout {
    /// The plain registers: offset, reset value and writable bits.
    pub rows: &'static [(u32, u32, u32)],
    /// For each bus, the offsets of its enable and reset registers and the enable register's reset value.
    pub buses: &'static [(Bus, u32, u32, u32)],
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
    /// The register that enables interrupts, and those bits.
    pub interrupt_enables: (u32, u32),
    pub bdcr: u32,
    pub csr: u32,
    pub remove_flags_bit: u32,
    pub power_on_flags: u32,
    /// The PLL's output from the registers, given the frequency of each running oscillator.
    pub pll_hz: fn(&Registers, Oscillators) -> Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Oscillators {
    pub hsi: Option<u64>,
    pub hse: Option<u64>,
}

pub fn of(family: Family) -> &'static Layout {
    match family {
        Family::F1 => &F1,
        Family::F4 => &F4,
        Family::G0 => &G0,
        Family::G4 => &G4,
    }
}

const F_SOURCES: &[Option<Source>] = &[Some(Source::Hsi), Some(Source::Hse), Some(Source::Pll)];

const F1: Layout = Layout {
    rows: &[(CR, 0x83, 0x010D_00F9), (0x04, 0, 0x077F_FFF3), (0x08, 0, 0x1F00), (0x20, 0, 0x1_8305), (0x24, 0, 1)],
    // The F1 has no reset register for AHB; 0x28 reads as zero.
    buses: &[(Bus::Ahb1, 0x14, 0x28, 0x14), (Bus::Apb2, 0x18, 0x0C, 0), (Bus::Apb1, 0x1C, 0x10, 0)],
    hsi_bits: (0, 1),
    cfgr: 0x04,
    sources: F_SOURCES,
    switch_width: 2,
    prescalers: [4, 8, 11],
    ccipr: None,
    interrupt_enables: (0x08, 0x1F00),
    bdcr: 0x20,
    csr: 0x24,
    remove_flags_bit: 24,
    power_on_flags: 0x0C00_0000,
    pll_hz: |registers, oscillators| {
        let cfgr = registers.get(0x04);
        let input = if is_set(cfgr, 16) { oscillators.hse? >> field(cfgr, 17, 1) } else { oscillators.hsi? / 2 };
        Some(input * u64::from(field(cfgr, 18, 4) + 2).min(16))
    },
};

const F4: Layout = Layout {
    rows: &[
        (CR, 0x83, 0x050D_00F9),
        (0x04, 0x2400_3010, 0x0F43_7FFF),
        (0x08, 0, 0xFFFF_FCF3),
        (0x0C, 0, 0x3F00),
        (0x50, 0x7E67_91FF, !0),
        (0x54, 0xF1, !0),
        (0x60, 0x36FE_C9FF, !0),
        (0x64, 0x0007_5F33, !0),
        (0x70, 0, 0x1_830D),
        (0x74, 0, 1),
        (0x80, 0, !0),
        (0x84, 0x2000_3000, 0x7000_7FFF),
        (0x8C, 0, 0x0100_0000),
    ],
    buses: &[
        (Bus::Ahb1, 0x30, 0x10, 0),
        (Bus::Ahb2, 0x34, 0x14, 0),
        (Bus::Ahb3, 0x38, 0x18, 0),
        (Bus::Apb1, 0x40, 0x20, 0),
        (Bus::Apb2, 0x44, 0x24, 0),
    ],
    hsi_bits: (0, 1),
    cfgr: 0x08,
    sources: F_SOURCES,
    switch_width: 2,
    prescalers: [4, 10, 13],
    ccipr: None,
    interrupt_enables: (0x0C, 0x3F00),
    bdcr: 0x70,
    csr: 0x74,
    remove_flags_bit: 24,
    power_on_flags: 0x0E00_0000,
    pll_hz: |registers, oscillators| {
        let pll = registers.get(0x04);
        let input = if is_set(pll, 22) { oscillators.hse? } else { oscillators.hsi? };
        let divider = field(pll, 0, 6) * 2 * (field(pll, 16, 2) + 1);
        (input * u64::from(field(pll, 6, 9))).checked_div(divider.into())
    },
};

const G0: Layout = Layout {
    rows: &[
        (CR, 0x500, 0x010D_3B00),
        (0x04, 0x4000, 0x7F00),
        (0x08, 0, 0x7F00_7F07),
        (0x0C, 0x1000, 0xFF3F_7F73),
        (0x18, 0, 0x3B),
        (0x44, 0x3F, !0),
        (0x48, 0x5_1301, !0),
        (0x4C, 0xFFFF_FFB7, !0),
        (0x50, 0x17_D801, !0),
        (0x54, 0, !0),
        (0x5C, 0, 0x0301_833D),
        (0x60, 0, 1),
    ],
    buses: &[
        (Bus::Ahb2, 0x34, 0x24, 0),
        (Bus::Ahb1, 0x38, 0x28, 0x100),
        (Bus::Apb1, 0x3C, 0x2C, 0),
        (Bus::Apb2, 0x40, 0x30, 0),
    ],
    hsi_bits: (8, 10),
    cfgr: 0x08,
    sources: &[Some(Source::Hsi), Some(Source::Hse), Some(Source::Pll), Some(Source::Lsi), Some(Source::Lse)],
    switch_width: 3,
    prescalers: [8, 12, 12],
    ccipr: Some(0x54),
    interrupt_enables: (0x18, 0x3B),
    bdcr: 0x5C,
    csr: 0x60,
    remove_flags_bit: 23,
    power_on_flags: 0x0C00_0000,
    pll_hz: |registers, oscillators| {
        let pll = registers.get(0x0C);
        Some(g_vco_hz(pll, oscillators)? / u64::from(field(pll, 29, 3) + 1))
    },
};

const G4: Layout = Layout {
    rows: &[
        (CR, 0x500, 0x010D_0300),
        (0x04, 0x4000_0000, 0x7F00_0000),
        (0x08, 5, 0x7F00_3FF3),
        (0x0C, 0x1000, 0xFF73_7FF3),
        (0x18, 0, 0x63B),
        (0x50, 0, 0x101),
        (0x68, 0x130F, !0),
        (0x6C, 0x050F_667F, !0),
        (0x78, 0xD2FE_CD3F, !0),
        (0x7C, 0x103, !0),
        (0x80, 0x0437_F801, !0),
        (0x88, 0, !0),
        (0x90, 0, 0x0301_833D),
        (0x94, 0, 1),
        (0x98, 0, 1),
        (0x9C, 0, 0x30_0003),
    ],
    buses: &[
        (Bus::Ahb1, 0x48, 0x28, 0x100),
        (Bus::Ahb2, 0x4C, 0x2C, 0),
        (Bus::Apb1, 0x58, 0x38, 0x400),
        (Bus::Apb1High, 0x5C, 0x3C, 0),
        (Bus::Apb2, 0x60, 0x40, 0),
    ],
    hsi_bits: (8, 10),
    cfgr: 0x08,
    sources: &[None, Some(Source::Hsi), Some(Source::Hse), Some(Source::Pll)],
    switch_width: 2,
    prescalers: [4, 8, 11],
    ccipr: Some(0x88),
    interrupt_enables: (0x18, 0x43B),
    bdcr: 0x90,
    csr: 0x94,
    remove_flags_bit: 23,
    power_on_flags: 0x0C00_0000,
    pll_hz: |registers, oscillators| {
        let pll = registers.get(0x0C);
        Some(g_vco_hz(pll, oscillators)? / u64::from(2 * (field(pll, 25, 2) + 1)))
    },
};

fn g_vco_hz(pll: u32, oscillators: Oscillators) -> Option<u64> {
    let input = match pll & 3 {
        2 => oscillators.hsi?,
        3 => oscillators.hse?,
        _ => return None,
    };
    Some(input * u64::from(field(pll, 8, 7)) / u64::from(field(pll, 4, 4) + 1))
}
