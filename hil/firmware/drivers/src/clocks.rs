//! Each family's way to a fast clock. The crystal is 8 MHz, or 32 MHz on the wireless parts.

use embassy_stm32::rcc::*;
use embassy_stm32::time::mhz;

/// Sets the tree up, and returns the core's clock in MHz.
pub fn choose(rcc: &mut Config) -> u32 {
    rcc.ls = LsConfig::default_lse();
    #[cfg(not(any(wb, wl)))]
    let crystal = Hse { freq: mhz(8), mode: HseMode::Oscillator };
    #[cfg(any(wb, wl))]
    let crystal = Hse { freq: mhz(32), mode: HseMode::Oscillator, prescaler: HsePrescaler::DIV1 };
    rcc.hse = Some(crystal);
    #[cfg(any(g4, h5, h7, l0, l4, u5, wb))]
    {
        rcc.hsi48 = Some(Default::default());
    }
    tree(rcc)
}

#[cfg(c0)]
fn tree(rcc: &mut Config) -> u32 {
    // The driver raises this clock before the flash's latency, which the manual allows only up to 24 MHz.
    rcc.hsi = Some(Hsi { sys_div: HsiSysDiv::DIV2, ker_div: HsiKerDiv::DIV2 });
    rcc.apb1_pre = APBPrescaler::DIV2;
    24
}

#[cfg(any(f0, f1, f3))]
fn tree(rcc: &mut Config) -> u32 {
    rcc.pll = Some(Pll { src: PllSource::HSE, prediv: PllPreDiv::DIV2, mul: PllMul::MUL12 });
    (rcc.sys, rcc.apb1_pre) = (Sysclk::PLL1_P, APBPrescaler::DIV2);
    #[cfg(f3)]
    {
        rcc.adc = AdcClockSource::Pll(AdcPllPrescaler::DIV2);
    }
    48
}

#[cfg(any(f4, f7))]
fn tree(rcc: &mut Config) -> u32 {
    let (divp, divq) = (Some(PllPDiv::DIV2), Some(PllQDiv::DIV7));
    rcc.pll = Some(Pll { prediv: PllPreDiv::DIV8, mul: PllMul::MUL336, divp, divq, divr: None });
    (rcc.pll_src, rcc.sys) = (PllSource::HSE, Sysclk::PLL1_P);
    (rcc.apb1_pre, rcc.apb2_pre) = (APBPrescaler::DIV4, APBPrescaler::DIV2);
    168
}

#[cfg(any(g0, g4, l4, wb, wl))]
fn tree(rcc: &mut Config) -> u32 {
    let prediv = if cfg!(any(wb, wl)) { PllPreDiv::DIV4 } else { PllPreDiv::DIV1 };
    let (divq, divr) = (Some(PllQDiv::DIV4), Some(PllRDiv::DIV4));
    rcc.pll = Some(Pll { source: PllSource::HSE, prediv, mul: PllMul::MUL24, divp: None, divq, divr });
    (rcc.sys, rcc.apb1_pre) = (Sysclk::PLL1_R, APBPrescaler::DIV2);
    #[cfg(g4)]
    {
        rcc.mux.adc12sel = mux::Adcsel::SYS;
    }
    #[cfg(any(l4, wb, wl))]
    {
        rcc.mux.adcsel = mux::Adcsel::SYS;
    }
    48
}

#[cfg(any(h5, h7))]
fn tree(rcc: &mut Config) -> u32 {
    let pll =
        |mul, divp, divq, divr| Some(Pll { source: PllSource::HSE, prediv: PllPreDiv::DIV2, mul, divp, divq, divr });
    rcc.pll1 = pll(PllMul::MUL120, Some(PllDiv::DIV2), Some(PllDiv::DIV6), None);
    rcc.pll2 = pll(PllMul::MUL60, Some(PllDiv::DIV8), None, Some(PllDiv::DIV8));
    (rcc.sys, rcc.voltage_scale) = (Sysclk::PLL1_P, VoltageScale::Scale0);
    (rcc.apb1_pre, rcc.apb2_pre, rcc.apb3_pre) = (APBPrescaler::DIV4, APBPrescaler::DIV2, APBPrescaler::DIV2);
    #[cfg(h5)]
    {
        rcc.mux.adcdacsel = mux::Adcdacsel::PLL2_R;
    }
    #[cfg(h7)]
    {
        (rcc.ahb_pre, rcc.apb4_pre, rcc.mux.adcsel) = (AHBPrescaler::DIV2, APBPrescaler::DIV2, mux::Adcsel::PLL2_P);
    }
    240
}

#[cfg(l0)]
fn tree(rcc: &mut Config) -> u32 {
    rcc.pll = Some(Pll { source: PllSource::HSE, mul: PllMul::MUL12, div: PllDiv::DIV3 });
    (rcc.sys, rcc.apb1_pre, rcc.hsi) = (Sysclk::PLL1_R, APBPrescaler::DIV2, true);
    rcc.mux.clk48sel = mux::Clk48sel::HSI48;
    32
}

#[cfg(u5)]
fn tree(rcc: &mut Config) -> u32 {
    let (prediv, divr) = (PllPreDiv::DIV1, Some(PllDiv::DIV2));
    rcc.pll1 = Some(Pll { source: PllSource::HSE, prediv, mul: PllMul::MUL40, divp: None, divq: None, divr });
    (rcc.sys, rcc.apb1_pre, rcc.voltage_range) = (Sysclk::PLL1_R, APBPrescaler::DIV2, VoltageScale::RANGE1);
    160
}
