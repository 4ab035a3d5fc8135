//! PWR: regulator flags, backup-domain access, the choice between Stop and Standby, and the wake-up pin
//! (RM0090, chapter 5; RM0440, "Power control").

use super::{Behaviour, Context, Field, Registers, Write};
use crate::observations::{ResetCause, VoltageRange};
use crate::pins::{Edge, Pin};
use crate::signals::PowerMode;

/// DBP.
const BACKUP_ACCESS: Field = Field::bit(0x00, 8);
const WAKE_UP_PIN: Pin = Pin::new(0, 0);

#[derive(PartialEq)]
pub struct Layout {
    /// Each register's offset, reset value and writable bits.
    pub rows: &'static [(u32, u32, u32)],
    /// The registers that pull pins up or down in Standby.
    pub pulls: std::ops::Range<u32>,
    pub wake_pin_enable: Field,
    pub wake_flag: Field,
    /// The flag for a wake-up by the RTC.
    pub internal_wake_flag: Field,
    pub standby_flag: Field,
    pub clear_wake: Field,
    pub clear_standby: Field,
    /// A deep sleep is Standby if this field has at least this value.
    pub standby_from: (Field, u32),
    /// Each switch, and the flag that follows it at once.
    pub ready_flags: &'static [(Field, Field)],
    /// The first of these fields that has its value gives the range. Otherwise it is the highest.
    pub voltage_ranges: &'static [(Field, u32, VoltageRange)],
    pub unmodelled: &'static [(Field, &'static str)],
}

#[derive(Clone, PartialEq)]
pub struct Power {
    layout: &'static Layout,
    registers: Registers,
}

impl Power {
    pub fn new(layout: &'static Layout) -> Power {
        let pulls = layout.pulls.clone().step_by(4).map(|offset| (offset, 0, 0xFFFF));
        Power { layout, registers: Registers::new(&layout.rows.iter().copied().chain(pulls).collect::<Vec<_>>()) }
    }

    fn publish(&mut self, cx: &mut Context) {
        let (layout, registers) = (self.layout, &mut self.registers);
        for &(switch, flag) in layout.ready_flags {
            registers.set_field(flag, registers.field(switch));
        }
        cx.wires.backup_is_writable = registers.is_set(BACKUP_ACCESS);
        cx.wires.deep_sleep_is_standby = registers.field(layout.standby_from.0) >= layout.standby_from.1;
        let range = layout.voltage_ranges.iter().find(|&&(field, value, _)| registers.field(field) == value);
        cx.wires.voltage_range = range.map_or(VoltageRange::Highest, |row| row.2);
        cx.watch(registers.is_set(layout.wake_pin_enable).then_some(WAKE_UP_PIN).as_slice());
    }
}

impl Behaviour for Power {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = self.layout;
        self.registers.write(offset, data);
        cx.report_if_set(layout.unmodelled, offset, data);
        for (clear, flag) in [(layout.clear_wake, layout.wake_flag), (layout.clear_standby, layout.standby_flag)] {
            if clear.is_set_by(offset, data) {
                self.registers.set_field(flag, false);
            }
        }
        self.publish(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let layout = self.layout;
        let old = std::mem::replace(self, Power::new(layout)).registers;
        if cx.wires.resetting != Some(ResetCause::PowerOn) {
            let was_in_standby = cx.wires.power_mode == PowerMode::Standby;
            self.registers.set_field(layout.wake_flag, old.is_set(layout.wake_flag));
            if was_in_standby && cx.wires.rtc_lines != 0 {
                self.registers.set_field(layout.internal_wake_flag, true);
            }
            self.registers.set_field(layout.standby_flag, old.is_set(layout.standby_flag) || was_in_standby);
        }
        self.publish(cx);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        if edge.high {
            self.registers.set_field(self.layout.wake_flag, true);
            if cx.wires.power_mode == PowerMode::Standby {
                cx.wires.reset_request = Some(ResetCause::StandbyExit);
            }
        }
    }
}
