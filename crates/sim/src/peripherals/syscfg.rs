//! SYSCFG (RM0090, chapter 9) and AFIO (RM0008, section 9.4): what is mapped at address zero, EXTI's ports, and AFIO's
//! remapping of pins.

use super::rules::Ruled;
use super::{Behaviour, Context, Field, Write, field};
use crate::device::{BootMemory, Fit, Spec};
use crate::time::Time;

const LENGTH: u32 = 0x400;
const SWJ_ALL_OFF: u32 = 0b100;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    matches!(spec.kind, "syscfg" | "afio").then(|| {
        let remaps =
            spec.table.peripherals.iter().filter_map(|it| Some((&*it.name, spec.named(&it.remap.as_ref()?.field))));
        let layout = Box::leak(Box::new(Layout {
            at_reset: Ruled::new(spec, LENGTH),
            memory_map: spec.field("MEM_MODE"),
            exti_ports: spec.register("EXTICR1"),
            debug_pins: spec.field("SWJ_CFG"),
            remaps: remaps.collect(),
        }));
        Fit::new(Syscfg { layout, ruled: layout.at_reset.clone() })
    })
}

#[derive(PartialEq)]
struct Layout {
    at_reset: Ruled,
    memory_map: Field,
    exti_ports: Option<u32>,
    /// AFIO has these two: SWJ_CFG, and each peripheral's field.
    debug_pins: Field,
    remaps: Vec<(&'static str, Field)>,
}

#[derive(Clone, PartialEq)]
pub struct Syscfg {
    layout: &'static Layout,
    ruled: Ruled,
}

impl Syscfg {
    fn choose_exti_ports(&self, cx: &mut Context) {
        let Some(first) = self.layout.exti_ports else { return };
        let port = |line: u32| field(self.ruled.registers.get(first + (line & !3)), line % 4 * 4, 4) as u8;
        let ports = std::array::from_fn(|line| port(line as u32));
        cx.wires.changed |= ports != std::mem::replace(&mut cx.wires.exti_ports, ports);
    }

    fn remap_pins(&self, cx: &mut Context) {
        if self.layout.debug_pins != Field::ABSENT {
            let value = |&(_, field): &(&str, Field)| self.ruled.registers.field(field) as u8;
            cx.pins.remap(|unit| self.layout.remaps.iter().find(|row| row.0 == unit).map_or(0, value));
        }
    }

    fn map_boot_memory(&self, cx: &mut Context) {
        let boot = match self.ruled.registers.field(self.layout.memory_map) {
            0 => BootMemory::Flash,
            1 => BootMemory::Rom,
            2 if self.layout.memory_map.width == 2 => BootMemory::Flash,
            3 => BootMemory::Ram,
            _ => return cx.report_unmodelled("external memory at address zero"),
        };
        cx.chip.device.map_at_zero(boot, &mut cx.memory);
    }
}

impl Behaviour for Syscfg {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.ruled.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let Layout { memory_map, debug_pins, .. } = *self.layout;
        let old_map = self.ruled.registers.field(memory_map);
        self.ruled.write(offset, data);
        if self.ruled.registers.field(memory_map) != old_map {
            self.map_boot_memory(cx);
        }
        let choice = field(data.value, debug_pins.shift, debug_pins.width);
        // Other values have no effect, and ST's HAL writes 0b111 with every remap.
        if offset == debug_pins.offset && matches!(choice, 0b000 | 0b001 | 0b010 | SWJ_ALL_OFF) {
            cx.wires.swd_is_disabled = choice == SWJ_ALL_OFF;
            // The manual leaves a read undefined, but ST's examples wait to read the value back.
            self.ruled.registers.set_field(debug_pins, choice);
        }
        self.remap_pins(cx);
        self.choose_exti_ports(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.ruled = self.layout.at_reset.clone();
        self.ruled.registers.set_field(self.layout.memory_map, cx.chip.boot_memory(cx.wires) == BootMemory::Rom);
        cx.wires.swd_is_disabled = false;
        self.remap_pins(cx);
        self.choose_exti_ports(cx);
    }
}
