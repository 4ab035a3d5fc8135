//! PWR: regulator flags, backup-domain access, the choice between Stop and Standby, and the wake-up pins
//! (the chapter "Power control" of each reference manual).

use std::ops::Range;

use super::rules::Ruled;
use super::{Behaviour, Context, Field, Registers, Write};
use crate::device::{Fit, Row, Spec, number};
use crate::observations::{ResetCause, VoltageRange};
use crate::pins::{Edge, Pin};
use crate::signals::PowerMode;
use crate::time::Time;

const LENGTH: u32 = 0x100;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    (spec.kind == "pwr").then(|| {
        let layout = Box::leak(Box::new(Layout::new(spec)));
        Fit::new(Power { layout, ruled: layout.at_reset.clone() })
    })
}

#[derive(PartialEq)]
struct WakePin {
    enable: Field,
    on_falling: Field,
    flag: Field,
    /// Which of `pins` it listens to.
    choice: Field,
    pins: Vec<Pin>,
}

#[derive(PartialEq)]
struct Layout {
    at_reset: Ruled,
    backup_access: Field,
    second_core_boot: Field,
    /// The field that ends the isolation of the pins with a supply of their own, and the first of those.
    isolation: Option<(Field, Pin)>,
    wake_pins: Vec<WakePin>,
    standby_flag: Field,
    stop_flag: Field,
    /// The flag for a wake-up by the RTC.
    internal_wake_flag: Field,
    /// A deep sleep is Standby if this field has at least this value.
    standby_from: (Field, u32),
    /// From this value of the same field on, it is Shutdown.
    shutdown_from: u32,
    /// The RAM that outlasts Standby while the field is set.
    retention: Option<(Field, Range<u32>)>,
    /// The first whose field has its value counts, and there is always one.
    voltage_ranges: Vec<(Field, u32, VoltageRange, Vec<u32>)>,
}

impl Layout {
    fn new(spec: &Spec) -> Layout {
        let (facts, mut at_reset) = (spec.facts, Ruled::new(spec, LENGTH));
        let [standby_flag, stop_flag, internal_wake_flag] =
            [0, 1, 2].map(|n| spec.field(facts.one("sleep-flags").word(n)));
        let choices = facts.first("wake-choice").map_or(Field::ABSENT, |row| spec.field(row.word(0)));
        let wake_pins = |row: Row| {
            let [enables, falling, flags] = [0, 1, 2].map(|n| spec.field(row.word(n)));
            (0..).zip(row.words().skip(3)).map(move |(n, pins)| WakePin {
                enable: enables.part(n, 1),
                on_falling: falling.part(n, 1),
                // The oldest parts have one flag for all.
                flag: if flags.width == 1 { flags } else { flags.part(n, 1) },
                choice: choices.part(n, 2),
                pins: pins.split('/').filter_map(|pin| pin.parse().ok()).collect(),
            })
        };
        let range = |row: Row| {
            let range = match row.word(0) {
                "top" => VoltageRange::Highest,
                "plain" => VoltageRange::Range1WithoutBoost,
                _ => VoltageRange::Lower(row.number(0) as u8),
            };
            let limits = row.words().skip(3).filter_map(number).map(|mhz| (mhz * 1e6) as u32).collect();
            (spec.field(row.word(1)), row.number(2), range, limits)
        };
        [standby_flag, stop_flag, internal_wake_flag].into_iter().for_each(|flag| at_reset.registers.protect(flag));
        Layout {
            at_reset,
            backup_access: spec.field("DBP"),
            second_core_boot: spec.field("C2BOOT"),
            isolation: facts
                .first("isolated")
                .and_then(|row| Some((spec.field(row.word(0)).present()?, row.word(1).parse().ok()?))),
            wake_pins: facts.group("wake").flat_map(wake_pins).collect(),
            standby_flag,
            stop_flag,
            internal_wake_flag,
            standby_from: (spec.field(facts.one("standby").word(0)), facts.one("standby").number(1)),
            shutdown_from: facts.first("shutdown").map_or(u32::MAX, |row| row.number(0)),
            retention: facts.first("retain").map(|row| (spec.field(row.word(0)), row.number(1)..row.number(2))),
            voltage_ranges: facts.group("waits").map(range).collect(),
        }
    }

    fn is_shutdown(&self, registers: &Registers) -> bool {
        registers.field(self.standby_from.0) >= self.shutdown_from
    }
}

#[derive(Clone, PartialEq)]
pub struct Power {
    layout: &'static Layout,
    ruled: Ruled,
}

impl Power {
    /// Each wake-up input that is on, and its pin.
    fn armed(&self) -> impl Iterator<Item = (&'static WakePin, Pin)> {
        let registers = &self.ruled.registers;
        let enabled = self.layout.wake_pins.iter().filter(|wake| registers.is_set(wake.enable));
        enabled.filter_map(|wake| Some((wake, *wake.pins.get(registers.field(wake.choice) as usize)?)))
    }

    fn publish(&mut self, cx: &mut Context) {
        let (layout, registers) = (self.layout, &self.ruled.registers);
        cx.wires.backup_is_writable = layout.backup_access == Field::ABSENT || registers.is_set(layout.backup_access);
        cx.wires.deep_sleep_is_standby = registers.field(layout.standby_from.0) >= layout.standby_from.1;
        let isolated = layout.isolation.filter(|&(valid, _)| !registers.is_set(valid)).map(|(_, first)| first);
        cx.wires.changed |= isolated != std::mem::replace(&mut cx.wires.first_isolated_pin, isolated);
        let retention = layout.retention.clone().filter(|it| registers.is_set(it.0) && !layout.is_shutdown(registers));
        cx.wires.retained_ram = retention.map_or(0..0, |(_, range)| range);
        if let Some((.., range, limits)) = layout.voltage_ranges.iter().find(|row| registers.field(row.0) == row.1) {
            (cx.wires.voltage_range, cx.wires.wait_state_limits) = (*range, limits);
        }
        cx.watch(&self.armed().map(|(_, pin)| pin).collect::<Vec<_>>());
    }
}

impl Behaviour for Power {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.ruled.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.ruled.write(offset, data);
        if self.layout.second_core_boot.is_set_by(offset, data) {
            (cx.wires.second_core_may_boot, cx.wires.changed) = (true, true);
            if cx.chip.device.cores.len() == 1 {
                cx.report_unmodelled("the radio's core");
            }
        }
        self.publish(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let layout = self.layout;
        let old = std::mem::replace(&mut self.ruled, layout.at_reset.clone()).registers;
        let registers = &mut self.ruled.registers;
        if cx.wires.resetting != Some(ResetCause::PowerOn) {
            let was_in_standby = cx.wires.power_mode == PowerMode::Standby;
            layout.wake_pins.iter().for_each(|wake| registers.set_field(wake.flag, old.field(wake.flag)));
            if was_in_standby && cx.wires.backup_wakes.contains(&true) {
                registers.set_field(layout.internal_wake_flag, true);
            }
            let is_flagged = if was_in_standby { !layout.is_shutdown(&old) } else { old.is_set(layout.standby_flag) };
            registers.set_field(layout.standby_flag, is_flagged);
            if let Some((switch, _)) = layout.retention.as_ref().filter(|_| was_in_standby && is_flagged) {
                registers.set_field(*switch, old.field(*switch));
            }
        }
        self.publish(cx);
    }

    fn rewire(&mut self, cx: &mut Context) {
        if cx.wires.power_mode == PowerMode::Stop {
            self.ruled.registers.set_field(self.layout.stop_flag, true);
        }
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        let is_woken = |(wake, pin): &(&WakePin, Pin)| {
            *pin == edge.pin && self.ruled.registers.is_set(wake.on_falling) != edge.high
        };
        let woken = self.armed().find(is_woken);
        if let Some((wake, _)) = woken {
            self.ruled.registers.set_field(wake.flag, true);
            if cx.wires.power_mode == PowerMode::Standby {
                cx.wires.reset_request = Some(ResetCause::StandbyExit);
            }
        }
    }
}
