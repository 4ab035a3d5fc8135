//! EXTI: interrupts and events from the edges of pins (RM0090, section 12.2; RM0444, "Extended interrupt and event
//! controller"). Of the lines above 15, only the RTC's fire.

use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::pins::{Edge, Pin};
use crate::signals::Interrupts;

#[derive(PartialEq)]
pub struct Layout {
    // Offsets of registers.
    pub interrupt_mask: u32,
    pub event_mask: u32,
    pub rising: u32,
    pub falling: u32,
    pub software: u32,
    /// Where falling and rising edges are flagged. Where these are two registers, a masked line is flagged too, and
    /// the software trigger clears itself.
    pub pending: [u32; 2],
    /// The first of four registers that choose each line's port, unless SYSCFG or AFIO does.
    pub port_choice: Option<u32>,
    /// The first of four registers for the lines above 31, if there are any.
    pub upper_lines: Option<u32>,
    /// The lines that exist, and those that are unmasked at reset.
    pub lines: u32,
    pub unmasked: u32,
    /// The lines whose edges come from the RTC.
    pub rtc_lines: u32,
}

impl Layout {
    /// The version with one pending register.
    pub const fn classic(lines: u32, rtc_lines: u32) -> Layout {
        Layout {
            interrupt_mask: 0x00,
            event_mask: 0x04,
            rising: 0x08,
            falling: 0x0C,
            software: 0x10,
            pending: [0x14; 2],
            port_choice: None,
            upper_lines: None,
            lines,
            unmasked: 0,
            rtc_lines,
        }
    }

    fn flags_each_edge(&self) -> bool {
        self.pending[0] != self.pending[1]
    }
}

/// The lines that come from other peripherals, but for the voltage detector's, which a steady supply never fires.
const INTERNAL_LINES: u32 = !0 << 17;

#[derive(Clone, PartialEq)]
pub struct Exti {
    layout: &'static Layout,
    registers: Registers,
    /// The RTC's lines, as they were last seen.
    levels: u32,
}

impl Exti {
    pub fn new(layout: &'static Layout) -> Exti {
        let mut rows = vec![(layout.interrupt_mask, layout.unmasked, layout.lines), (layout.software, 0, 0)];
        rows.extend([layout.event_mask, layout.rising, layout.falling].map(|offset| (offset, 0, layout.lines)));
        rows.extend(layout.pending.map(|offset| (offset, 0, 0)));
        for (first, writable) in [(layout.port_choice, 0x0707_0707), (layout.upper_lines, 0xFFF)] {
            rows.extend(first.into_iter().flat_map(|first| [0, 4, 8, 12].map(|step| (first + step, 0, writable))));
        }
        Exti { layout, registers: Registers::new(&rows), levels: 0 }
    }

    fn trigger(&mut self, lines: u32, rising: bool, cx: &mut Context) {
        let flagged = if self.layout.flags_each_edge() { !0 } else { self.registers.get(self.layout.interrupt_mask) };
        let pending = self.layout.pending[usize::from(rising)];
        self.registers.set(pending, self.registers.get(pending) | lines & flagged);
        if lines & self.registers.get(self.layout.event_mask) != 0 {
            cx.port.send_event();
        }
    }

    fn port_of(&self, line: u8, cx: &Context) -> u8 {
        let number = u32::from(line);
        match self.layout.port_choice {
            Some(first) => field(self.registers.get(first + (number & !3)), number % 4 * 8, 3) as u8,
            None => cx.wires.exti_ports[usize::from(line)],
        }
    }
}

impl Behaviour for Exti {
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
            if !self.layout.flags_each_edge() {
                self.registers.set(software, data.merge(old));
            }
        } else {
            self.registers.write(offset, data);
            if [self.layout.rising, self.layout.falling].contains(&offset)
                && data.value & INTERNAL_LINES & !self.layout.rtc_lines != 0
            {
                cx.report_unmodelled("lines from peripherals other than the RTC");
            }
            self.rewire(cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Exti::new(self.layout);
        self.rewire(cx);
    }

    fn interrupts(&self) -> Interrupts {
        let [falling, rising] = self.layout.pending.map(|offset| self.registers.get(offset));
        Interrupts((falling | rising) & self.registers.get(self.layout.interrupt_mask))
    }

    fn rewire(&mut self, cx: &mut Context) {
        let levels = cx.wires.rtc_lines & self.layout.rtc_lines;
        let risen = levels & !std::mem::replace(&mut self.levels, levels);
        self.trigger(risen & self.registers.get(self.layout.rising), true, cx);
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
