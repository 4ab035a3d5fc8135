//! Which RTC and backup registers a chip has, and their pins and interrupts.

use super::backup::{BackupRegisters, BackupVersion};
use super::calendar::{CalendarRtc, CalendarVersion, Wiring};
use super::counter::CounterRtc;
use crate::device::{Fit, Series, Spec};
use crate::pins::Pin;
use crate::signals::Clock;

/// The table gives these parts the RTC of the other H7s.
const H7AX: u32 = 0x480;
const L4PX: u32 = 0x471;
const PC13: Pin = Pin::new(2, 13);

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let backup = |version| Fit::new(BackupRegisters::new(version, spec.instance.size, tamper_pins(spec)));
    let on_exti = |outputs: &[(u32, &str)]| -> Vec<_> {
        outputs.iter().filter_map(|&(output, signal)| Some((output, spec.exti_line("RTC", signal)?))).collect()
    };
    let fit = match (spec.name, spec.version) {
        ("RTC", "v1") => Fit::new(CounterRtc::default()).interrupts(&["RTC"]).on_exti(&on_exti(&[(1, "ALARM")])),
        ("RTC", version) => {
            let is_early = version.starts_with("v2") && spec.die != H7AX;
            let fit = Fit::new(CalendarRtc::new(Wiring {
                version: if is_early { CalendarVersion::V2 } else { CalendarVersion::V3 },
                guards_calendar_only: matches!(version, "v3_l5" | "v3_u5"),
                has_binary_mode: matches!(spec.series, Series::H5 | Series::U5 | Series::Wl) || spec.die == L4PX,
                length: spec.instance.size,
                timestamp_pin: spec.pins().filter(|it| it.0 == "TS").map(|it| it.1).max().unwrap_or(PC13),
                tamper_pins: tamper_pins(spec),
            }));
            match &on_exti(&[(0, "ALARM"), (1, "WKUP"), (2, "TAMP")])[..] {
                [] => fit.interrupts(&["RTC|ALARM|TAMP", "RTC|WKUP|TAMP", "RTC|STAMP|TAMP"]),
                lines => fit.on_exti(lines),
            }
        }
        ("BKP", _) => return Some(backup(BackupVersion::Bkp).interrupts(&["TAMPER"])),
        ("TAMP", _) => {
            return Some(match &on_exti(&[(0, "TAMP")])[..] {
                [] => backup(BackupVersion::Tamp).interrupts(&["GLOBAL|RTC.TAMP"]),
                lines => backup(BackupVersion::Tamp).on_exti(lines),
            });
        }
        _ => return None,
    };
    Some(fit.clocked_by(Clock::Rtc))
}

/// The first three tamper inputs. Where the table names no pin, it is the usual one.
fn tamper_pins(spec: &Spec) -> [Pin; 3] {
    let listed = |number: char| {
        let is_it = |signal: &str| signal.ends_with(number) && (signal.starts_with("TAMP") || signal.starts_with("IN"));
        spec.pins().filter(|it| is_it(it.0)).map(|it| it.1).max()
    };
    [('1', PC13), ('2', Pin::new(0, 0)), ('3', Pin::new(4, 6))].map(|(number, usual)| listed(number).unwrap_or(usual))
}
