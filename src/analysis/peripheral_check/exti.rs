//! Whether a pin's edges become interrupts.

use super::live::field;
use super::pins::Mode;
use super::{Check, Code};
use crate::chip::Peripheral;
use base::Result;

impl<'a> Check<'a> {
    pub(super) fn external_interrupts(&mut self, exti: &'a Peripheral) -> Result<()> {
        for line in 0..16 {
            let mask = format!("IMR1.IM{line}");
            self.require_interrupt(exti, &mask, &format!("EXTI{line}"))?;
            if field(exti, &mask).is_some() {
                self.external_line(exti, line)?;
            }
        }
        Ok(())
    }

    fn external_line(&mut self, exti: &Peripheral, line: u32) -> Result<()> {
        let intended =
            self.intent().and_then(|it| it.pin_of(&format!("GPIO_EXTI{line}")).or(it.pin_of(&format!("GPXTI{line}"))));
        let mut any = |paths: [String; 2]| Ok(self.live.flag(exti, &paths[0])? || self.live.flag(exti, &paths[1])?);
        let is_unmasked: Result<bool> = any([format!("IMR1.IM{line}"), format!("EMR1.EM{line}")]);
        let has_edge = any([format!("RTSR1.RT{line}"), format!("FTSR1.FT{line}")])?;
        if !is_unmasked? {
            if let Some(pin) = intended {
                let message = format!("the .ioc has {pin} on EXTI line {line}, which is masked");
                self.find(Code::InterruptNotEnabled, exti, message, "Check that MX_GPIO_Init runs.");
            }
        } else if has_edge {
            self.source_of_line(exti, line, intended)?;
        // A line with no trigger edge is valid, since software can raise it through SWIER.
        } else if intended.is_some() || self.is_named() {
            let message = format!("EXTI line {line} is unmasked, but triggers on neither edge");
            self.find(Code::InterruptNotEnabled, exti, message, "Set its bit in RTSR or FTSR.");
        }
        Ok(())
    }

    fn source_of_line(&mut self, exti: &Peripheral, line: u32, intended: Option<&str>) -> Result<()> {
        let path = format!("EXTICR{}.EXTI{line}", line / 4 + 1);
        let mut owners =
            ["EXTI", "SYSCFG", "AFIO"].iter().filter_map(|name| self.chip.built_in_registers().peripheral(name));
        let Some(owner) = owners.find(|owner| field(owner, &path).is_some()) else { return Ok(()) };
        let is_clocked = self.live.is_clocked(owner)?;
        let port = if is_clocked { self.live.value(owner, &path)? } else { 0 };
        // Past port E, families that lack ports number the rest in their own ways.
        let Some(pin) = "ABCDE".chars().nth(port as usize).map(|port| format!("P{port}{line}")) else { return Ok(()) };
        let (mode, _) = self.pin_state(&pin)?;
        let problem = match intended {
            Some(wanted) if wanted != pin => format!("where the .ioc has {wanted}"),
            None if matches!(mode, Mode::Unclocked | Mode::Analog) => format!("which {mode}"),
            None if ["PA13", "PA14"].contains(&pin.as_str()) && mode == Mode::Alternate(Some(0)) => {
                "a debug pin".into()
            }
            _ => return Ok(()),
        };
        let clock = if is_clocked { String::new() } else { format!(" (the clock of {} is off)", owner.name) };
        let fix = format!("With the clock of {0} on, choose the pin's port in {0}.{path}.", owner.name);
        self.find(Code::PinNotRouted, exti, format!("EXTI line {line} listens to {pin}, {problem}{clock}"), fix);
        Ok(())
    }
}
