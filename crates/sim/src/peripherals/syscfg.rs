//! SYSCFG (RM0090, chapter 9) and AFIO (RM0008, section 9.4): what is mapped at address zero, EXTI's ports, and AFIO's
//! remapping of pins.

use super::{Behaviour, Context, Field, Registers, Write, field};
use crate::device::BootMemory;

/// MEM_MODE.
const MEMORY_MAP: Field = Field::new(0x00, 0, 2);
const MAPR: u32 = 0x04;
const EXTICR: u32 = 0x08;
const SWJ_CFG_SHIFT: u32 = 24;
const SWJ_ALL_OFF: u32 = 0b100;

#[derive(PartialEq)]
pub struct Layout {
    /// Each register's offset, reset value and writable bits, but for EXTICR1 to EXTICR4.
    pub rows: &'static [(u32, u32, u32)],
    pub chooses_exti_ports: bool,
    /// Each switch, and the flag that follows it at once.
    pub ready_flags: &'static [(Field, Field)],
    /// For AFIO, each peripheral's position and width in MAPR. SYSCFG has MEM_MODE instead.
    pub remaps: Option<&'static [(&'static str, u32, u32)]>,
}

#[derive(Clone, PartialEq)]
pub struct Syscfg {
    layout: &'static Layout,
    registers: Registers,
}

impl Syscfg {
    pub fn new(layout: &'static Layout) -> Syscfg {
        let mut rows = layout.rows.to_vec();
        if layout.chooses_exti_ports {
            rows.extend((0..4).map(|index| (EXTICR + 4 * index, 0, 0xFFFF)));
        }
        Syscfg { layout, registers: Registers::new(&rows) }
    }

    fn choose_exti_ports(&self, cx: &mut Context) {
        for (line, port) in (0..).zip(&mut cx.wires.exti_ports) {
            *port = field(self.registers.get(EXTICR + (line & !3)), line % 4 * 4, 4) as u8;
        }
        cx.wires.changed = true;
    }

    fn remap_pins(&self, remaps: &[(&str, u32, u32)], swj_configuration: u32, cx: &mut Context) {
        let mapr = self.registers.get(MAPR);
        cx.pins.remap(|unit| {
            remaps.iter().find(|row| row.0 == unit).map_or(0, |&(_, shift, width)| field(mapr, shift, width) as u8)
        });
        // Other values have no effect, and ST's HAL writes 0b111 with every remap.
        if matches!(swj_configuration, 0b000 | 0b001 | 0b010 | SWJ_ALL_OFF) {
            cx.wires.swd_is_disabled = swj_configuration == SWJ_ALL_OFF;
        }
    }

    fn map_boot_memory(&self, cx: &mut Context) {
        let boot = match self.registers.field(MEMORY_MAP) {
            1 => BootMemory::Rom,
            3 => BootMemory::Ram,
            _ => BootMemory::Flash,
        };
        cx.chip.device.map_at_zero(boot, &mut cx.memory);
    }
}

impl Behaviour for Syscfg {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let old_map = self.registers.field(MEMORY_MAP);
        self.registers.write(offset, data);
        for &(switch, flag) in self.layout.ready_flags {
            self.registers.set_field(flag, self.registers.field(switch));
        }
        match (self.layout.remaps, offset) {
            (Some(remaps), MAPR) => self.remap_pins(remaps, field(data.value, SWJ_CFG_SHIFT, 3), cx),
            (None, _) if self.registers.field(MEMORY_MAP) != old_map => self.map_boot_memory(cx),
            (_, EXTICR..0x18) => self.choose_exti_ports(cx),
            _ => {}
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Syscfg::new(self.layout);
        self.choose_exti_ports(cx);
        match self.layout.remaps {
            Some(remaps) => self.remap_pins(remaps, 0, cx),
            None => self.registers.set_field(MEMORY_MAP, cx.chip.boot_memory(cx.wires) == BootMemory::Rom),
        }
    }
}
