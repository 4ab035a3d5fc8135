//! DBGMCU: the chip's identity, debugging in low-power modes, and what stops while the core is halted.

use super::wires::{DebugControl, GateBits};
use super::{Bus, Context, Gate, Peripheral, Registers, Write, field, is_set};
use crate::device::Family;
use crate::observations::ResetCause;

const IDCODE: u32 = 0x00;
const CR: u32 = 0x04;
const APB1_FREEZE: u32 = 0x08;
/// The G0's registers take writes only with this clock on.
const G0_GATE: Gate = Gate::new(Bus::Apb1, 27);

pub struct Dbgmcu {
    family: Family,
    registers: Registers,
}

impl Dbgmcu {
    pub fn new(family: Family) -> Dbgmcu {
        let rows: &[_] = match family {
            Family::F1 => &[(CR, 0, 0x0001_FFE7)],
            Family::F4 => &[(CR, 0, 0xE7), (APB1_FREEZE, 0, 0x06E0_1DFF), (0x0C, 0, 0x0007_0003)],
            Family::G0 => &[(CR, 0, 0x06), (APB1_FREEZE, 0, 0xC020_1C33), (0x0C, 0, 0x0007_8800)],
            Family::G4 => &[(CR, 0, 0xE7), (APB1_FREEZE, 0, 0xC060_1C3F), (0x0C, 0, 2), (0x10, 0, 0x0417_2800)],
        };
        Dbgmcu { family, registers: Registers::new(rows) }
    }

    fn publish(&self, cx: &mut Context) {
        let control = self.registers.get(CR);
        let (apb1, apb2) = match self.family {
            // The F1 has these bits in CR: IWDG, WWDG, TIM1, then TIM2 to TIM4.
            Family::F1 => {
                let watchdogs = field(control, 8, 1) << 12 | field(control, 9, 1) << 11;
                (watchdogs | field(control, 11, 3), field(control, 10, 1) << 11)
            }
            Family::F4 | Family::G0 => (self.registers.get(APB1_FREEZE), self.registers.get(0x0C)),
            Family::G4 => (self.registers.get(APB1_FREEZE), self.registers.get(0x10)),
        };
        let mut frozen = GateBits::default();
        frozen.set(Bus::Apb1, apb1);
        frozen.set(Bus::Apb2, apb2);
        cx.wires.debug = DebugControl {
            // The G0 has no DBG_SLEEP; its DBG_STOP keeps the same clocks on.
            in_sleep: is_set(control, u32::from(self.family == Family::G0)),
            in_stop: is_set(control, 1),
            in_standby: is_set(control, 2),
            trace_pin: is_set(control, 5),
            frozen,
        };
        cx.wires.changed = true;
    }
}

impl Peripheral for Dbgmcu {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match offset {
            IDCODE => cx.wires.options.idcode.unwrap_or(cx.wires.device.idcode),
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if self.family != Family::G0 || cx.wires.clocks.enabled.has(G0_GATE) {
            self.registers.write(offset, data);
            self.publish(cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        if cx.wires.resetting == Some(ResetCause::PowerOn) {
            *self = Dbgmcu::new(self.family);
            self.publish(cx);
        }
    }
}
