//! DBGMCU: the chip's identity, debugging in low-power modes, and what stops while the core is halted
//! (RM0090, section 38.16).

use super::{Behaviour, Context, Field, Registers, Write, is_set};
use crate::observations::ResetCause;
use crate::signals::{DebugControl, Gate, GateBits};

const IDCODE: u32 = 0x00;
const CR: u32 = 0x04;

#[derive(PartialEq)]
pub struct Layout {
    /// Each register's offset, reset value and writable bits.
    pub rows: &'static [(u32, u32, u32)],
    /// Each run of freeze bits, and the gate of the peripheral that its lowest bit stops.
    pub freezes: &'static [(Field, Gate)],
    /// The bit that keeps the bus clocked in Sleep.
    pub in_sleep: Field,
    /// The clock that must be on for writes to take effect, if there is one.
    pub write_gate: Option<Gate>,
}

#[derive(Clone, PartialEq)]
pub struct Dbgmcu {
    layout: &'static Layout,
    registers: Registers,
}

impl Dbgmcu {
    pub fn new(layout: &'static Layout) -> Dbgmcu {
        Dbgmcu { layout, registers: Registers::new(layout.rows) }
    }

    fn publish(&self, cx: &mut Context) {
        let (control, mut frozen) = (self.registers.get(CR), GateBits::default());
        for &(bits, first) in self.layout.freezes {
            frozen.set(first.bus, self.registers.field(bits) << first.bit);
        }
        cx.wires.debug = DebugControl {
            in_sleep: self.registers.is_set(self.layout.in_sleep),
            in_stop: is_set(control, 1),
            in_standby: is_set(control, 2),
            trace_pin: is_set(control, 5),
            frozen,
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

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if cx.wires.clocks.is_open(self.layout.write_gate) {
            self.registers.write(offset, data);
            self.publish(cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        if cx.wires.resetting == Some(ResetCause::PowerOn) {
            *self = Dbgmcu::new(self.layout);
            self.publish(cx);
        }
    }
}
