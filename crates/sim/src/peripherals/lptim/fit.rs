//! Which low-power timers a chip has, and what can trigger them.

use super::{Kind, LowPowerTimer};
use crate::device::Series::*;
use crate::device::{Fit, Spec};
use crate::signals::Choices;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let triggers = match (spec.series, spec.name) {
        _ if spec.kind != "lptim" => return None,
        (F4, _) => "- RTC.ALARM_A RTC.ALARM_B - TIM1 TIM5",
        (H7, "LPTIM3" | "LPTIM4" | "LPTIM5") => "LPTIM2.OUT",
        _ => "- RTC.ALARM_A RTC.ALARM_B 6=COMP1.OUT COMP2.OUT",
    };
    let has_channels = spec.version.starts_with("v2") && spec.block != "LPTIM_BASIC";
    let kind = Kind {
        has_channels,
        has_repetitions: spec.version.starts_with("v2") || matches!(spec.series, L4 | Wl),
        triggers: Choices(triggers),
    };
    let line = spec.exti_line(spec.name, "GLOBAL").map(|line| (0, line));
    Some(Fit::new(LowPowerTimer::new(kind)).interrupts(&["GLOBAL"]).on_exti(line.as_slice()))
}
