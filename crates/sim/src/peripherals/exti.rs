//! EXTI: interrupts and events from the edges of pins. Lines above 15 hold their settings and never fire.

use super::{Context, Peripheral, Registers, Write, field, is_set};
use crate::device::Family;
use crate::pins::{Edge, Pin};

struct Layout {
    interrupt_mask: u32,
    event_mask: u32,
    rising: u32,
    falling: u32,
    software: u32,
    /// Where falling and rising edges are flagged: one register, except on the G0.
    pending: [u32; 2],
}

const CLASSIC: Layout =
    Layout { interrupt_mask: 0x00, event_mask: 0x04, rising: 0x08, falling: 0x0C, software: 0x10, pending: [0x14; 2] };
const G0: Layout =
    Layout { interrupt_mask: 0x80, event_mask: 0x84, rising: 0, falling: 0x04, software: 0x08, pending: [0x10, 0x0C] };
/// The G0 chooses ports here, where the others do so in SYSCFG.
const G0_PORT_CHOICE: u32 = 0x60;
/// The lines that come from other peripherals, but for the voltage detector's, which a steady supply never fires.
const INTERNAL_LINES: u32 = !0 << 17;

pub struct Exti {
    family: Family,
    layout: &'static Layout,
    registers: Registers,
}

impl Exti {
    pub fn new(family: Family) -> Exti {
        let layout = if family == Family::G0 { &G0 } else { &CLASSIC };
        let (unmasked, lines) = match family {
            Family::F1 => (0, 0x7_FFFF),
            Family::F4 => (0, 0x7F_FFFF),
            Family::G0 => (0xFFF8_0000, !0),
            Family::G4 => (0x1F84_0000, !0),
        };
        let mut rows = vec![(layout.interrupt_mask, unmasked, lines), (layout.software, 0, 0)];
        rows.extend([layout.event_mask, layout.rising, layout.falling].map(|offset| (offset, 0, lines)));
        rows.extend(layout.pending.map(|offset| (offset, 0, 0)));
        match family {
            Family::G0 => rows.extend((0..4).map(|index| (G0_PORT_CHOICE + 4 * index, 0, 0x0707_0707))),
            Family::G4 => rows.extend((0..4).map(|index| (0x20 + 4 * index, 0, 0xFFF))),
            Family::F1 | Family::F4 => {}
        }
        Exti { family, layout, registers: Registers::new(&rows) }
    }

    fn trigger(&mut self, lines: u32, rising: bool, cx: &mut Context) {
        let flagged = if self.family == Family::G0 { !0 } else { self.registers.get(self.layout.interrupt_mask) };
        let pending = self.layout.pending[usize::from(rising)];
        self.registers.set(pending, self.registers.get(pending) | lines & flagged);
        if lines & self.registers.get(self.layout.event_mask) != 0 {
            cx.port.send_event();
        }
    }

    fn port_of(&self, line: u8, cx: &Context) -> u8 {
        let number = u32::from(line);
        match self.family {
            Family::G0 => field(self.registers.get(G0_PORT_CHOICE + (number & !3)), number % 4 * 8, 3) as u8,
            _ => cx.wires.exti_ports[usize::from(line)],
        }
    }
}

impl Peripheral for Exti {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let software = self.layout.software;
        if self.layout.pending.contains(&offset) {
            for register in [offset, software] {
                self.registers.set(register, self.registers.get(register) & !data.value);
            }
        } else if offset == software {
            let old = self.registers.get(software);
            self.trigger(data.value & !old, true, cx);
            if self.family != Family::G0 {
                self.registers.set(software, data.merge(old));
            }
        } else {
            self.registers.write(offset, data);
            if [self.layout.rising, self.layout.falling].contains(&offset) && data.value & INTERNAL_LINES != 0 {
                cx.report_unmodelled("lines above 15");
            }
            self.rewire(cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Exti::new(self.family);
        self.rewire(cx);
    }

    fn interrupts(&self) -> u32 {
        let [falling, rising] = self.layout.pending.map(|offset| self.registers.get(offset));
        (falling | rising) & self.registers.get(self.layout.interrupt_mask)
    }

    fn rewire(&mut self, cx: &mut Context) {
        let armed = self.registers.get(self.layout.rising) | self.registers.get(self.layout.falling);
        let lines = (0..16).filter(|&line| is_set(armed, line.into()));
        let pins: Vec<Pin> = lines.map(|line| Pin::new(self.port_of(line, cx), line)).collect();
        cx.watch(&pins);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        let armed = self.registers.get(if edge.high { self.layout.rising } else { self.layout.falling });
        if !cx.pins.is_analog(edge.pin) {
            self.trigger(armed & 1 << edge.pin.number, edge.high, cx);
        }
    }
}
