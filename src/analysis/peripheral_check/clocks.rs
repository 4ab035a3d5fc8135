//! The clock tree, from RCC.

use schemars::JsonSchema;
use serde::Serialize;

use super::live::field;
use super::{Check, Code};
use crate::chip::{Family, KernelClock, Peripheral, fits};
use base::Result;

const LSE_HZ: f64 = 32_768.0;
const MSI_KHZ: [u32; 12] = [100, 200, 400, 800, 1_000, 2_000, 4_000, 8_000, 16_000, 24_000, 32_000, 48_000];

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Clocks {
    /// Whether the frequencies could be worked out.
    pub checked: bool,
    /// Such as `HSI` or `PLL from HSE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sysclk_hz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hclk_hz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pclk1_hz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pclk2_hz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flash_wait_states: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// How a family's PLL is built.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pll {
    /// A pre-divider and a multiplier, in CFGR.
    Multiplier,
    /// M, N and P, in PLLCFGR.
    OutputP,
    /// M, N and R, in PLLCFGR.
    OutputR,
}

impl Pll {
    fn of(family: Family) -> Option<Self> {
        match family {
            Family::F0 | Family::F1 | Family::F3 => Some(Self::Multiplier),
            Family::F2 | Family::F4 | Family::F7 => Some(Self::OutputP),
            Family::G0 | Family::G4 | Family::L4 | Family::L4Plus => Some(Self::OutputR),
            _ => None,
        }
    }
}

impl<'a> Check<'a> {
    /// RCC, on the families whose clock tree is known.
    fn clock_tree(&self) -> Option<(&'a Peripheral, Pll)> {
        self.chip.built_in_registers().peripheral("RCC").zip(self.chip.family().and_then(Pll::of))
    }

    pub(super) fn clocks(&mut self) -> Result<()> {
        let Some((rcc, pll)) = self.clock_tree() else {
            let family = self.chip.family().map(|family| family.to_string()).unwrap_or_default();
            self.report.clocks.note = Some(format!("clocks were not checked: the {family} clock tree is not built in"));
            self.skip("clocks, baud rates, timer frequencies and flash wait states".into());
            return Ok(());
        };
        for oscillator in ["HSE", "PLL"] {
            if self.live.flag(rcc, &format!("CR.{oscillator}ON"))?
                && !self.live.flag(rcc, &format!("CR.{oscillator}RDY"))?
            {
                let message = format!("the {oscillator} is switched on but not running (RCC.CR.{oscillator}RDY is 0)");
                self.find(Code::ClockNotReady, rcc, message, "Check the crystal, HSEBYP and the PLL's input.");
            }
        }
        let (source, sysclk) = match self.live.meaning(rcc, "CFGR.SWS")? {
            // Only parts such as the F446 have a fourth source, the PLL's R output.
            "" if pll == Pll::OutputP => self.pll(rcc, Pll::OutputR)?,
            name if name.starts_with("PLL") => self.pll(rcc, pll)?,
            name => (name.to_owned(), divided(self.oscillator(rcc, name)?, self.hsi_divider(rcc, name)?)),
        };
        let hclk = divided(sysclk, self.live.factor(rcc, "CFGR.HPRE")?);
        let pclk1 = divided(hclk, self.live.factor(rcc, "CFGR.PPRE1 CFGR.PPRE")?);
        let pclk2 = divided(hclk.filter(|_| field(rcc, "CFGR.PPRE2").is_some()), self.live.factor(rcc, "CFGR.PPRE2")?);
        let note = match (self.hse(), sysclk) {
            (Some((hz, origin)), _) if source.contains("HSE") => {
                Some(format!("HSE is taken as {hz} Hz, from {origin}"))
            }
            (None, None) if source.contains("HSE") => {
                Some("clocks were not checked: pass the crystal's frequency as hse_hz".into())
            }
            (_, None) => Some("clocks were not checked: RCC holds a value that the manual does not define".into()),
            _ => None,
        };
        let [sysclk_hz, hclk_hz, pclk1_hz, pclk2_hz] = [sysclk, hclk, pclk1, pclk2].map(whole);
        let (checked, source) = (sysclk_hz.is_some(), Some(source));
        self.report.clocks =
            Clocks { checked, source, sysclk_hz, hclk_hz, pclk1_hz, pclk2_hz, flash_wait_states: None, note };
        if !checked {
            self.skip("clocks, baud rates, timer frequencies and flash wait states".into());
        }
        self.ratings(rcc)?;
        self.compare_clocks(rcc);
        Ok(())
    }

    /// The crystal's frequency, which no register holds, and where it came from.
    fn hse(&self) -> Option<(u32, &'static str)> {
        let given = self.request.hse_hz.map(|hz| (hz, "hse_hz"));
        let intended = || Some((self.intent()?.hse_hz(self.chip.family()?)?, "the .ioc"));
        let simulated = self.request.simulated_hse_hz.filter(|hz| *hz > 0).map(|hz| (hz, "the simulated board"));
        given.or(simulated).or_else(intended).or_else(|| Some((self.chip.board()?.hse_hz?, "the board's description")))
    }

    /// The G0 can divide HSI on its way to the system clock, and nowhere else.
    fn hsi_divider(&mut self, rcc: &Peripheral, source: &str) -> Result<Option<f64>> {
        Ok(self.live.factor(rcc, "CR.HSIDIV")?.filter(|_| source == "HSI"))
    }

    fn oscillator(&mut self, rcc: &Peripheral, name: &str) -> Result<Option<f64>> {
        Ok(match name {
            "HSI" if self.chip.family().and_then(Pll::of) == Some(Pll::Multiplier) => Some(8e6),
            "HSI" => Some(16e6),
            "HSI48" => Some(48e6),
            "HSE" => self.hse().map(|(hz, _)| hz.into()),
            "LSE" => Some(LSE_HZ),
            "LSI" => Some(32e3),
            "MSI" => {
                let range = if self.live.flag(rcc, "CR.MSIRGSEL")? { "CR.MSIRANGE" } else { "CSR.MSISRANGE" };
                MSI_KHZ.get(self.live.value(rcc, range)? as usize).map(|khz| f64::from(*khz) * 1e3)
            }
            _ => None,
        })
    }

    fn pll(&mut self, rcc: &Peripheral, pll: Pll) -> Result<(String, Option<f64>)> {
        let input = self.live.meaning(rcc, "PLLCFGR.PLLSRC CFGR.PLLSRC")?;
        let source = input.split('_').next().unwrap_or_default();
        let mut hz = self.oscillator(rcc, source)?;
        let mut scale =
            |by: Option<f64>, over: Option<f64>| hz = hz.zip(by).zip(over).map(|((hz, by), over)| hz * by / over);
        if pll == Pll::Multiplier {
            // On the F105 and F107, a second PLL can feed the main one.
            if input != "HSI_DIV2" && self.live.flag(rcc, "CFGR2.PREDIV1SRC")? {
                scale(self.live.factor(rcc, "CFGR2.PLL2MUL")?, self.live.factor(rcc, "CFGR2.PREDIV2")?);
            }
            let divider = match input {
                "HSI_DIV2" => Some(2.0),
                _ => self.live.factor(rcc, "CFGR2.PREDIV CFGR2.PREDIV1 CFGR.PLLXTPRE")?,
            };
            let highest = self.live.value(rcc, "CFGR.PLLMUL")? == 15;
            scale(self.live.factor(rcc, "CFGR.PLLMUL")?.or(highest.then_some(16.0)), divider);
        } else {
            scale(Some(self.live.value(rcc, "PLLCFGR.PLLN")?.into()), self.live.factor(rcc, "PLLCFGR.PLLM")?);
            scale(Some(1.0), self.live.factor(rcc, if pll == Pll::OutputP { "PLLCFGR.PLLP" } else { "PLLCFGR.PLLR" })?);
        }
        Ok((format!("PLL from {source}"), hz))
    }

    /// The clock that a peripheral divides to make its baud or count rate.
    pub(super) fn kernel_clock(&mut self, peripheral: &Peripheral) -> Result<Option<u32>> {
        let Some(((rcc, _), clock)) = self.clock_tree().zip(peripheral.clock.as_ref()) else { return Ok(None) };
        let name = match &clock.kernel {
            KernelClock::Fixed(name) => name.as_str(),
            KernelClock::Selected(selector) => {
                self.live.meaning(rcc, &format!("{}.{}", selector.register, selector.field))?
            }
        };
        let Clocks { sysclk_hz, hclk_hz, pclk1_hz, pclk2_hz, .. } = self.report.clocks;
        let bus = if name.starts_with("PCLK2") { pclk2_hz.or(pclk1_hz) } else { pclk1_hz };
        Ok(match name {
            "SYS" => sysclk_hz,
            "HCLK1" | "HCLK2" | "HCLK3" => hclk_hz,
            "PCLK1" | "PCLK2" => bus,
            "PCLK1_TIM" | "PCLK2_TIM" => {
                // Timers on a divided bus run at a multiple of it, up to HCLK. The F405 and F407 lack the choice.
                let can_choose = bus != hclk_hz && self.chip.part().is_some_and(|part| !fits("F4[01][57]*", part));
                let multiple = if can_choose && self.live.flag(rcc, "DCKCFGR.TIMPRE DCKCFGR1.TIMPRE")? { 4 } else { 2 };
                bus.zip(hclk_hz).map(|(bus, hclk)| bus.saturating_mul(multiple).min(hclk))
            }
            name => whole(self.oscillator(rcc, name)?),
        })
    }
}

/// `by` is `None` for a prescaler value that the table does not name, all of which mean no division.
fn divided(hz: Option<f64>, by: Option<f64>) -> Option<f64> {
    hz.map(|hz| hz / by.unwrap_or(1.0))
}

fn whole(hz: Option<f64>) -> Option<u32> {
    hz.map(|hz| hz.round() as u32).filter(|hz| *hz > 0)
}
