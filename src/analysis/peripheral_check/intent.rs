//! What an `.ioc` file says that the chip should be doing.

use super::pins::Mode;
use super::report::megahertz;
use super::{Check, Code};
use crate::chip::{Chip, Family, Peripheral, fits, pin_name};
use crate::cubemx::ioc::Document;
use base::{Error, ErrorCode, Result};

/// CubeMX leaves a value out when it is the default.
const DEFAULT_BAUD: u32 = 115_200;
/// CubeMX rounds the frequencies that it stores.
const CLOCK_TOLERANCE: f64 = 0.001;

pub struct Intent {
    document: Document,
    /// Each pin, and a signal on it with its `SH.` alias resolved.
    signals: Vec<(String, String)>,
}

impl Intent {
    pub fn new(mut document: Document) -> Result<Self> {
        document.check_merged()?;
        // The format keeps blanks at the end of a value, which an editor may have left there.
        let padded = document.entries().filter(|(_, value)| value.ends_with([' ', '\t']));
        let trimmed: Vec<_> = padded.map(|(key, value)| (key.to_owned(), value.trim_end().to_owned())).collect();
        trimmed.iter().for_each(|(key, value)| document.set(key, value));
        if document.get("Mcu.Name").is_none() {
            return Err(Error::new(ErrorCode::InvalidFile, "it has no Mcu.Name").hint("Pass the project's .ioc file."));
        }
        let mut signals = Vec::new();
        for spelling in document.numbered("Mcu.Pin") {
            let Some((pin, signal)) = pin_name(spelling).zip(document.get(&format!("{spelling}.Signal"))) else {
                continue;
            };
            let shared = document.numbered(&format!("SH.{signal}."));
            let real =
                shared.iter().filter_map(|entry| entry.split(',').next()).chain(shared.is_empty().then_some(signal));
            signals.extend(real.map(|signal| (pin.clone(), signal.to_owned())));
        }
        Ok(Self { document, signals })
    }

    pub(super) fn enables(&self, peripheral: &str) -> bool {
        // These are listed whether or not the code turns their clock on.
        let listed = |name: &&str| {
            *name == peripheral
                || name.strip_prefix("I2S").is_some_and(|number| peripheral.strip_prefix("SPI") == Some(number))
        };
        !fits("RCC NVIC PWR *DMA* *CACHE* SYSCFG RAMCFG FLASH WWDG# IWDG#", peripheral)
            && self.document.numbered("Mcu.IP").iter().any(listed)
    }

    pub(super) fn enables_interrupt(&self, name: &str) -> bool {
        let key = format!("NVIC.{name}_IRQn");
        self.document.entries().any(|(own, value)| own.eq_ignore_ascii_case(&key) && value.starts_with("true"))
    }

    pub(super) fn pin_of(&self, signal: &str) -> Option<&str> {
        self.signals.iter().find(|(_, own)| own == signal).map(|(pin, _)| pin.as_str())
    }

    /// Pins, and their signals without the peripheral's name.
    pub(super) fn signals_of<'s>(&'s self, peripheral: &'s str) -> impl Iterator<Item = (&'s str, &'s str)> {
        self.signals
            .iter()
            .filter_map(move |(pin, signal)| Some((pin.as_str(), signal.strip_prefix(peripheral)?.strip_prefix('_')?)))
    }

    pub(super) fn text(&self, peripheral: &str, parameter: &str) -> Option<&str> {
        self.document.get(&format!("{peripheral}.{parameter}"))
    }

    pub(super) fn is_asynchronous(&self, uart: &str) -> bool {
        let mode = |line| self.document.get(&format!("{}.Mode", self.pin_of(&format!("{uart}_{line}"))?));
        ["TX", "RX"].into_iter().any(|line| mode(line) == Some("Asynchronous"))
    }

    /// A parameter that is a number, or a difference such as `1000 - 1`. A macro's value is not known.
    pub(super) fn number(&self, peripheral: &str, parameter: &str) -> Option<u32> {
        let mut terms = self.text(peripheral, parameter)?.split('-');
        let term = |text: &str| u32::try_from(base::parse_number(text.split('.').next()?)?).ok();
        terms
            .next()
            .and_then(term)
            .and_then(|first| terms.try_fold(first, |value, text| value.checked_sub(term(text)?)))
    }

    pub(super) fn baud(&self, uart: &str) -> Option<u32> {
        if self.document.get(&format!("{uart}.BaudRate")).is_some() {
            return self.number(uart, "BaudRate").filter(|baud| *baud > 0);
        }
        // An LPUART's default has changed between versions.
        (self.enables(uart) && !uart.starts_with("LP")).then_some(DEFAULT_BAUD)
    }

    pub fn device(&self) -> Option<&str> {
        self.document.get("Mcu.UserName").or(self.document.get("Mcu.Name"))
    }

    /// Whether the HSE has its pin. CubeMX stores a frequency even when it is not used.
    pub fn has_crystal(&self) -> bool {
        self.pin_of("RCC_OSC_IN").is_some()
    }

    pub fn hse_hz(&self, family: Family) -> Option<u32> {
        let default = if matches!(family, Family::F2 | Family::F4 | Family::F7) { 25_000_000 } else { 8_000_000 };
        self.number("RCC", "HSE_VALUE").filter(|hz| *hz > 0).or(self.has_crystal().then_some(default))
    }
}

impl Check<'_> {
    pub(super) fn compare_clocks(&mut self, rcc: &Peripheral) {
        let Some(intent) = self.intent() else { return };
        let clocks = &self.report.clocks;
        let mut differences = Vec::new();
        for (name, keys, real) in [
            ("SYSCLK", ["SYSCLKFreq_VALUE", "SysCLKFreq_VALUE"], clocks.sysclk_hz),
            ("HCLK", ["HCLKFreq_Value", "AHBFreq_Value"], clocks.hclk_hz),
            ("PCLK1", ["APB1Freq_Value", "APBFreq_Value"], clocks.pclk1_hz),
            ("PCLK2", ["APB2Freq_Value", "APB2Freq_Value"], clocks.pclk2_hz),
        ] {
            if let Some((real, wanted)) = real.zip(keys.iter().find_map(|key| intent.number("RCC", key)))
                && f64::from(real.abs_diff(wanted)) > f64::from(wanted) * CLOCK_TOLERANCE
            {
                differences.push(format!("{name} is {} where the .ioc has {}", megahertz(real), megahertz(wanted)));
            }
        }
        if !differences.is_empty() {
            let fix = "Generate the code again, and check that SystemClock_Config runs and succeeds.";
            self.find(Code::ClockMismatch, rcc, differences.join("; "), fix);
        }
    }

    /// Refuses another chip's file, whose pins and clocks mean nothing here.
    pub(super) fn compare_device(&self) -> Result<()> {
        let Some(name) = self.intent().and_then(Intent::device) else { return Ok(()) };
        if Chip::named(name).ok().and_then(|chip| chip.family()) != self.chip.family() {
            return Err(Error::new(
                ErrorCode::DeviceMismatch,
                format!("the .ioc is for the {name}, but the chip is an {}", self.chip.name()),
            )
            .hint("Pass this board's .ioc file."));
        }
        Ok(())
    }

    pub(super) fn compare_gpio(&mut self, only: Option<&Peripheral>) -> Result<()> {
        for (pin, signal) in self.intent().into_iter().flat_map(|intent| &intent.signals) {
            let wanted = match signal.as_str() {
                "GPIO_Output" => Mode::Output,
                "GPIO_Input" => Mode::Input,
                "GPIO_Analog" => Mode::Analog,
                other if fits("GPIO_EXTI# GPXTI#", other) => Mode::Input,
                _ => continue,
            };
            let Some((port, _)) = self.port_of(pin).filter(|(port, _)| only.is_none_or(|only| only.name == port.name))
            else {
                continue;
            };
            let (real, _) = self.pin_state(pin)?;
            if real != wanted && !(real == Mode::Unclocked && wanted == Mode::Analog) {
                let message = format!("{pin} {real}, where the .ioc has {signal}");
                self.find(
                    Code::PinMismatch,
                    port,
                    message,
                    "Generate the code again, and check that MX_GPIO_Init runs.",
                );
            }
        }
        Ok(())
    }
}
