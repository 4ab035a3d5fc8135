//! EXTI: interrupts and events from the edges of pins and of some peripherals' signals (RM0090, section 12.2; RM0444,
//! "Extended interrupt and event controller"). No line above 31 fires.

use super::rules::Ruled;
use super::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::pins::{Edge, Pin};
use crate::signals::{Interrupts, NUMBERED};
use crate::time::Time;

const LENGTH: u32 = 0x100;
/// How far behind the first core's masks the second's lie.
const SECOND_CORE: u32 = 0x40;
/// The pins' lines, and the voltage detector's, which a steady supply never fires.
const ALWAYS_MODELLED: u32 = 0x1_FFFF;
/// With two cores, the 32 outputs are the first core's lines, and then the second's in the groups that share a vector.
const FIRST_CORES_LINES: usize = 20;
const SECOND_CORES_LINES: [u32; 10] = [1, 1 << 1, 1 << 2, 1 << 3, 1 << 4, 0x3E0, 0xFC00, 1 << 17, 1 << 18, 1 << 19];

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    if spec.kind != "exti" {
        return None;
    }
    let mut signals: Vec<_> =
        (0..32).map(|line| if line < 16 { format!("EXTI{line}") } else { String::new() }).collect();
    let mut modelled = ALWAYS_MODELLED;
    for row in spec.facts.all("exti") {
        signals[row.number(0) as usize] = row.words().skip(1).collect::<Vec<_>>().join(".");
        modelled |= 1 << row.number(0);
    }
    let offset = |names| spec.register(names);
    let (interrupt_mask, pending) = (offset("IMR|IMR1|C1IMR1")?, [offset("FPR1|PR|PR1")?, offset("RPR1|PR|PR1")?]);
    let mut at_reset = Ruled::new(spec, LENGTH).registers;
    for register in spec.registers().iter().filter(|it| chip_data::pattern::fits("*PR# SWIER#", &it.name)) {
        at_reset.protect(Field::new(register.offset, 0, 32));
    }
    let layout = Layout {
        interrupt_mask,
        rising: offset("RTSR|RTSR1")?,
        pending,
        second_pending: if pending[0] > interrupt_mask { pending.map(|first| first + SECOND_CORE) } else { pending },
        port_choice: offset("EXTICR1"),
        cores: spec.facts.group("core").count(),
        modelled,
        at_reset,
    };
    let layout = Box::leak(Box::new(layout));
    let fit = Fit::new(Exti { layout, registers: layout.at_reset.clone(), levels: 0 });
    if layout.cores == 1 {
        return Some(fit.interrupts(&signals));
    }
    let first = (0..FIRST_CORES_LINES).map(|line| format!("0:{}", signals[line]));
    let second = SECOND_CORES_LINES.iter().map(|lines| format!("1:{}", signals[lines.trailing_zeros() as usize]));
    Some(fit.interrupts(&first.chain(second).collect::<Vec<_>>()))
}

#[derive(PartialEq)]
struct Layout {
    /// The event mask follows it.
    interrupt_mask: u32,
    /// The falling edges and the software trigger follow it.
    rising: u32,
    /// Where falling and rising edges are flagged for each core.
    pending: [u32; 2],
    second_pending: [u32; 2],
    /// The first of four registers that choose each line's port, unless SYSCFG or AFIO does.
    port_choice: Option<u32>,
    cores: usize,
    modelled: u32,
    at_reset: Registers,
}

impl Layout {
    fn falling(&self) -> u32 {
        self.rising + 4
    }

    fn software(&self) -> u32 {
        self.rising + 8
    }

    /// In the oldest version the software trigger stays set until the flag is cleared. In the others it clears itself.
    fn is_oldest(&self) -> bool {
        self.interrupt_mask == 0
    }

    /// Each core's interrupt mask and pending registers.
    fn each_core(&self) -> impl Iterator<Item = (u32, [u32; 2])> {
        [(self.interrupt_mask, self.pending), (self.interrupt_mask + SECOND_CORE, self.second_pending)]
            .into_iter()
            .take(self.cores)
    }
}

#[derive(Clone, PartialEq)]
pub struct Exti {
    layout: &'static Layout,
    registers: Registers,
    /// The lines from peripherals, as they were last seen.
    levels: u32,
}

impl Exti {
    fn trigger(&mut self, lines: u32, rising: bool, cx: &mut Context) {
        (0..).zip(NUMBERED).filter(|it| is_set(lines, it.0)).for_each(|(_, line)| cx.pulse(line));
        for (core, (mask, pending)) in self.layout.each_core().enumerate() {
            let pending = pending[usize::from(rising)];
            // Only an unmasked line is flagged (RM0444, section 13.3.1).
            self.registers.set(pending, self.registers.get(pending) | lines & self.registers.get(mask));
            if lines & self.registers.get(mask + 4) != 0 {
                cx.send_event(core);
            }
        }
    }

    fn port_of(&self, line: u8, cx: &Context) -> u8 {
        let number = u32::from(line);
        match self.layout.port_choice {
            Some(first) => field(self.registers.get(first + (number & !3)), number % 4 * 8, 4) as u8,
            None => cx.wires.exti_ports[usize::from(line)],
        }
    }
}

impl Behaviour for Exti {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let (layout, software) = (self.layout, self.layout.software());
        if layout.each_core().any(|(_, pending)| pending.contains(&offset)) {
            for register in [offset, software] {
                self.registers.set(register, self.registers.get(register) & !data.value);
            }
        } else if offset == software {
            let old = self.registers.get(software);
            self.trigger(data.value & !old, true, cx);
            if layout.is_oldest() {
                self.registers.set(software, data.merge(old));
            }
        } else {
            self.registers.write(offset, data);
            if [layout.rising, layout.falling()].contains(&offset) && data.value & !layout.modelled != 0 {
                cx.report_unmodelled("lines from peripherals other than the RTC");
            }
            self.rewire(cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        (self.registers, self.levels) = (self.layout.at_reset.clone(), 0);
        self.rewire(cx);
    }

    fn interrupts(&self) -> Interrupts {
        let get = |offset| self.registers.get(offset);
        let mut lines =
            self.layout.each_core().map(|(mask, [falling, rising])| (get(falling) | get(rising)) & get(mask));
        let first = lines.next().unwrap_or(0);
        let Some(second) = lines.next() else { return Interrupts(first) };
        let groups = SECOND_CORES_LINES.iter().rev().fold(0, |all, group| all << 1 | u32::from(second & group != 0));
        Interrupts(field(first, 0, FIRST_CORES_LINES as u32) | groups << FIRST_CORES_LINES)
    }

    fn rewire(&mut self, cx: &mut Context) {
        let levels = cx.wires.exti_lines & self.layout.modelled;
        let changed = levels ^ std::mem::replace(&mut self.levels, levels);
        self.trigger(changed & levels & self.registers.get(self.layout.rising), true, cx);
        self.trigger(changed & !levels & self.registers.get(self.layout.falling()), false, cx);
        let armed = self.registers.get(self.layout.rising) | self.registers.get(self.layout.falling());
        let lines = (0..16).filter(|&line| is_set(armed, line.into()));
        let pins: Vec<Pin> = lines.map(|line| Pin::new(self.port_of(line, cx), line)).collect();
        cx.watch(&pins);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        let armed = self.registers.get(if edge.high { self.layout.rising } else { self.layout.falling() });
        if !cx.pins.is_analog(edge.pin) {
            self.trigger(armed & 1 << edge.pin.number, edge.high, cx);
        }
    }
}
