//! PWR: regulator flags, backup-domain access, the choice between Stop and Standby, and the wake-up pin.

use super::wires::PowerMode;
use super::{Context, Peripheral, Registers, Write, field, is_set};
use crate::device::Family;
use crate::observations::{ResetCause, VoltageRange};
use crate::pins::{Edge, Pin};

const CONTROL: u32 = 0x00;
const BACKUP_ACCESS: u32 = 8;
const WAKE_UP_PIN: Pin = Pin::new(0, 0);

/// Bits are given as a register's offset and a position in it.
struct Layout {
    wake_pin_enable: (u32, u32),
    wake_flag: (u32, u32),
    standby_flag: (u32, u32),
    clear_wake: (u32, u32),
    clear_standby: (u32, u32),
}

const F: Layout = Layout {
    wake_pin_enable: (0x04, 8),
    wake_flag: (0x04, 0),
    standby_flag: (0x04, 1),
    clear_wake: (CONTROL, 2),
    clear_standby: (CONTROL, 3),
};
const G: Layout = Layout {
    wake_pin_enable: (0x08, 0),
    wake_flag: (0x10, 0),
    standby_flag: (0x10, 8),
    clear_wake: (0x18, 0),
    clear_standby: (0x18, 8),
};
const G_SR2: u32 = 0x14;

pub struct Power {
    family: Family,
    layout: &'static Layout,
    registers: Registers,
}

impl Power {
    pub fn new(family: Family) -> Power {
        let mut rows = match family {
            Family::F1 => vec![(CONTROL, 0, 0x1F3), (0x04, 0, 0x100)],
            // The regulator is always ready (VOSRDY).
            Family::F4 => vec![(CONTROL, 0x8000, 0x0030_EFF3), (0x04, 0x4000, 0x300)],
            Family::G0 => vec![(CONTROL, 0x208, 0x473F), (G_SR2, 0x180, 0)],
            Family::G4 => vec![(CONTROL, 0x200, 0x470F), (G_SR2, 0x100, 0), (0x80, 0x100, 0x100)],
        };
        let is_g = matches!(family, Family::G0 | Family::G4);
        if is_g {
            rows.extend([(0x04, 0, 0xFFFF), (0x08, 0x8000, 0xFFFF), (0x0C, 0, 0x33F)]);
            rows.extend((0x20..0x58).step_by(4).map(|pulls| (pulls, 0, 0xFFFF)));
        }
        Power { family, layout: if is_g { &G } else { &F }, registers: Registers::new(&rows) }
    }

    fn bit(&self, (offset, bit): (u32, u32)) -> bool {
        is_set(self.registers.get(offset), bit)
    }

    fn set(&mut self, (offset, bit): (u32, u32), on: bool) {
        self.registers.set_bit(offset, bit, on);
    }

    fn publish(&mut self, cx: &mut Context) {
        let control = self.registers.get(CONTROL);
        cx.wires.backup_is_writable = is_set(control, BACKUP_ACCESS);
        cx.wires.deep_sleep_is_standby = match self.family {
            Family::F1 | Family::F4 => is_set(control, 1),
            Family::G0 | Family::G4 => {
                // REGLPF follows low-power run.
                self.set((G_SR2, 9), is_set(control, 14));
                field(control, 0, 3) >= 3
            }
        };
        if self.family == Family::F4 {
            // The backup regulator is ready (BRR) as soon as it is on (BRE).
            self.set((0x04, 3), self.bit((0x04, 9)));
        }
        cx.wires.voltage_range = match self.family {
            Family::G0 | Family::G4 if field(control, 9, 2) == 2 => VoltageRange::Range2,
            Family::G4 if self.bit((0x80, 8)) => VoltageRange::Range1WithoutBoost,
            _ => VoltageRange::Highest,
        };
        cx.watch(self.bit(self.layout.wake_pin_enable).then_some(WAKE_UP_PIN).as_slice());
    }
}

impl Peripheral for Power {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        match (self.family, offset) {
            (Family::F4, CONTROL) if is_set(data.value, 16) => cx.report_unmodelled("over-drive mode"),
            (Family::G0 | Family::G4, 0x08) if data.value & 0x3E != 0 => {
                cx.report_unmodelled("wake-up pins other than PA0")
            }
            _ => {}
        }
        let layout = self.layout;
        for (clear, flag) in [(layout.clear_wake, layout.wake_flag), (layout.clear_standby, layout.standby_flag)] {
            if offset == clear.0 && is_set(data.value, clear.1) {
                self.set(flag, false);
            }
        }
        self.publish(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let layout = self.layout;
        let was_in_standby = cx.wires.power_mode == PowerMode::Standby;
        let flags = [self.bit(layout.wake_flag), self.bit(layout.standby_flag) || was_in_standby];
        *self = Power::new(self.family);
        if cx.wires.resetting != Some(ResetCause::PowerOn) {
            self.set(layout.wake_flag, flags[0]);
            self.set(layout.standby_flag, flags[1]);
        }
        self.publish(cx);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        if edge.high {
            self.set(self.layout.wake_flag, true);
            if cx.wires.power_mode == PowerMode::Standby {
                cx.wires.reset_request = Some(ResetCause::StandbyExit);
            }
        }
    }
}
