//! Clocks against what the data sheets allow. Where the supply voltage matters, the best case is taken.

use super::report::megahertz;
use super::{Check, Code};
use crate::chip::{Peripheral, fits};
use base::Result;

/// Parts, and their highest HCLK, PCLK1 and PCLK2 in MHz. The first that fits applies.
const FASTEST: [(&str, [u32; 3]); 15] = [
    ("F0*", [48, 48, 48]),
    ("F100*", [24, 24, 24]),
    ("F101*", [36, 36, 36]),
    ("F102*", [48, 24, 48]),
    ("F1* F3*", [72, 36, 72]),
    ("F2*", [120, 30, 60]),
    ("F401*", [84, 42, 84]),
    ("F4[01][57]*", [168, 42, 84]),
    ("F41* F423*", [100, 50, 100]),
    ("F4*", [180, 45, 90]),
    ("F7*", [216, 54, 108]),
    ("G0*", [64, 64, 64]),
    ("G4*", [170, 170, 170]),
    ("L4[PQRS]*", [120, 120, 120]),
    ("L4*", [80, 80, 80]),
];

/// Parts, the highest HCLK in MHz for each number of wait states, and the same in voltage range 2.
const WAIT_STATES: [(&str, &[u32], &[u32]); 9] = [
    ("F0* F10[12357]* F3*", &[24, 48, 72], &[]),
    ("F401*", &[30, 60, 84], &[]),
    ("F41[012]*", &[30, 64, 90, 100], &[]),
    ("F4[12]3*", &[25, 50, 75, 100], &[]),
    ("F2* F4* F7*", &[30, 60, 90, 120, 150, 180, 210, 216], &[]),
    ("G0*", &[24, 48, 64], &[8, 16]),
    ("G4*", &[34, 68, 102, 136, 170], &[12, 24, 26]),
    ("L4[PQRS]*", &[20, 40, 60, 80, 100, 120], &[8, 16, 26]),
    ("L4*", &[16, 32, 48, 64, 80], &[6, 12, 18, 26]),
];
/// The G4 in range 1 without its boost mode.
const G4_NORMAL_MODE: &[u32] = &[30, 60, 90, 120, 150];

impl Check<'_> {
    pub(super) fn ratings(&mut self, rcc: &Peripheral) -> Result<()> {
        let part = self.chip.part().unwrap_or_default();
        let clocks = self.report.clocks.clone();
        let limits = FASTEST.iter().find(|(parts, _)| fits(parts, part)).into_iter().flat_map(|(_, limits)| limits);
        for ((bus, hz), limit) in
            [("HCLK", clocks.hclk_hz), ("PCLK1", clocks.pclk1_hz), ("PCLK2", clocks.pclk2_hz)].into_iter().zip(limits)
        {
            if let Some(hz) = hz.filter(|hz| *hz > limit * 1_000_000) {
                let message = format!("{bus} is {}, over this part's limit of {limit} MHz", megahertz(hz));
                self.find(
                    Code::ClockTooFast,
                    rcc,
                    message,
                    "Lower the PLL's output, or raise the bus prescaler in RCC.CFGR.",
                );
            }
        }

        let flash = self.chip.built_in_registers().peripheral("FLASH");
        let Some((flash, &(_, steps, low_voltage))) =
            flash.zip(WAIT_STATES.iter().find(|(parts, ..)| fits(parts, part)))
        else {
            return Ok(());
        };
        let latency = self.live.value(flash, "ACR.LATENCY")?;
        self.report.clocks.flash_wait_states = Some(latency);
        let Some(hclk) = clocks.hclk_hz else { return Ok(()) };
        let (best, steps) = (steps, self.steps_at_this_voltage(part, steps, low_voltage)?);
        if let Some(limit) = steps.last().filter(|limit| steps != best && hclk > *limit * 1_000_000) {
            let message = format!("HCLK is {}, over the {limit} MHz that this voltage range allows", megahertz(hclk));
            let fix = "Raise the regulator's range first, with HAL_PWREx_ControlVoltageScaling.";
            self.find(Code::ClockTooFast, rcc, message, fix);
        }
        let needed = steps.iter().take_while(|limit| hclk > *limit * 1_000_000).count().min(steps.len() - 1);
        if (latency as usize) < needed {
            let message = format!("FLASH.ACR.LATENCY is {latency}, but {} needs {needed} wait states", megahertz(hclk));
            self.find(
                Code::FlashWaitStates,
                flash,
                message,
                format!("Set the latency to {needed} before raising the clock."),
            );
        }
        Ok(())
    }

    fn steps_at_this_voltage(
        &mut self,
        part: &str,
        best: &'static [u32],
        low: &'static [u32],
    ) -> Result<&'static [u32]> {
        let Some(power) = self.chip.built_in_registers().peripheral("PWR").filter(|_| !low.is_empty()) else {
            return Ok(best);
        };
        Ok(if !self.live.is_clocked(power)? {
            best
        } else if self.live.meaning(power, "CR1.VOS")? == "RANGE2" {
            low
        } else if part.starts_with("G4") && self.live.flag(power, "CR5.R1MODE")? {
            G4_NORMAL_MODE
        } else {
            best
        })
    }
}
