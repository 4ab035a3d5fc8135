//! DBGMCU: the chip's identity, debugging in low-power modes, and what stops while the core is halted
//! (RM0090, section 38.16).

use super::{Behaviour, Context, Field, Registers, Write, is_set};
use crate::device::{Fit, Spec};
use crate::observations::ResetCause;
use crate::signals::DebugControl;
use crate::time::Time;

const IDCODE: u32 = 0x00;
const CR: u32 = 0x04;
const LENGTH: u32 = 0x60;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    (spec.kind == "dbgmcu").then(|| {
        let in_sleep = spec.facts.first("debug-in-sleep").map_or("DBG_SLEEP|DBGSLEEP_D1", |row| row.word(0));
        let (in_sleep, trace_pin) = (spec.field(in_sleep), spec.field("TRACE_IOEN|TRACECLKEN"));
        Fit::new(Dbgmcu { in_sleep, trace_pin, registers: Registers::open(LENGTH) })
    })
}

#[derive(Clone, PartialEq)]
pub struct Dbgmcu {
    /// The bit that keeps the bus clocked in Sleep. Where there is none, it always is.
    in_sleep: Field,
    trace_pin: Field,
    registers: Registers,
}

impl Dbgmcu {
    fn publish(&self, cx: &mut Context) {
        let control = self.registers.get(CR);
        cx.wires.debug = DebugControl {
            in_sleep: self.in_sleep == Field::ABSENT || self.registers.is_set(self.in_sleep),
            in_stop: is_set(control, 1),
            in_standby: is_set(control, 2),
            trace_pin: self.registers.is_set(self.trace_pin),
            frozen: self.registers.clone(),
        };
        cx.wires.changed = true;
    }
}

impl Behaviour for Dbgmcu {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match offset {
            IDCODE => cx.chip.options.idcode.unwrap_or(cx.chip.device.idcode),
            _ => self.registers.get(offset),
        }
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if cx.wires.clocks.is_open(cx.chip.device.rcc.debug_gate) {
            self.registers.write(offset, data);
            self.publish(cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        if cx.wires.resetting == Some(ResetCause::PowerOn) {
            self.registers = Registers::open(LENGTH);
            self.publish(cx);
        }
    }
}
