//! SYSCFG, and AFIO on the F1: what is mapped at address zero, EXTI's ports and the F1's pin remapping.

use super::{Context, Peripheral, Registers, Write, field, is_set};
use crate::device::{BootMemory, Family};

const MEMORY_MAP: u32 = 0x00;
const MAPR: u32 = 0x04;
const EXTICR: u32 = 0x08;
const CMPCR: u32 = 0x20;
const SWJ_CFG_SHIFT: u32 = 24;
const SWJ_ALL_OFF: u32 = 0b100;

/// Each peripheral's field in the F1's AFIO_MAPR: position and width.
const REMAPS: [(&str, u32, u32); 9] = [
    ("SPI1", 0, 1),
    ("I2C1", 1, 1),
    ("USART1", 2, 1),
    ("USART2", 3, 1),
    ("USART3", 4, 2),
    ("TIM1", 6, 2),
    ("TIM2", 8, 2),
    ("TIM3", 10, 2),
    ("TIM4", 12, 1),
];

pub struct Syscfg {
    family: Family,
    registers: Registers,
}

impl Syscfg {
    pub fn new(family: Family) -> Syscfg {
        let mut rows = match family {
            // SWJ_CFG is write-only.
            Family::F1 => vec![(0x00, 0, 0xFF), (MAPR, 0, 0x001F_FFFF), (0x1C, 0, 0x7E0)],
            Family::F4 => vec![(MEMORY_MAP, 0, 3), (0x04, 0, 0x0087_0000), (CMPCR, 0, 1)],
            Family::G4 => vec![(MEMORY_MAP, 0, 0x107), (0x04, 0x7C00_0001, !0), (0x1C, 0, 0xF), (0x20, 0, !0)],
            Family::G0 => vec![(MEMORY_MAP, 0, 0x01FF_01FB), (0x18, 0, 0x00FF_000F)],
        };
        if family != Family::G0 {
            rows.extend((0..4).map(|index| (EXTICR + 4 * index, 0, 0xFFFF)));
        }
        Syscfg { family, registers: Registers::new(&rows) }
    }

    fn choose_exti_ports(&self, cx: &mut Context) {
        for (line, port) in (0..).zip(&mut cx.wires.exti_ports) {
            *port = field(self.registers.get(EXTICR + (line & !3)), line % 4 * 4, 4) as u8;
        }
        cx.wires.changed = true;
    }

    fn remap_pins(&self, swj_configuration: u32, cx: &mut Context) {
        let mapr = self.registers.get(MAPR);
        let value_for = |unit: &str| {
            REMAPS.iter().find(|row| row.0 == unit).map_or(0, |&(_, shift, width)| field(mapr, shift, width) as u8)
        };
        cx.pins.remap(value_for);
        // Other values have no effect, and ST's HAL writes 0b111 with every remap.
        if matches!(swj_configuration, 0b000 | 0b001 | 0b010 | SWJ_ALL_OFF) {
            cx.wires.swd_is_disabled = swj_configuration == SWJ_ALL_OFF;
        }
    }

    fn map_boot_memory(&self, cx: &mut Context) {
        let boot = match self.registers.get(MEMORY_MAP) & 3 {
            1 => BootMemory::Rom,
            3 => BootMemory::Ram,
            _ => BootMemory::Flash,
        };
        cx.wires.device.map_at_zero(boot, &mut cx.port.memory);
    }
}

impl Peripheral for Syscfg {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let old = self.registers.get(offset);
        self.registers.write(offset, data);
        let new = self.registers.get(offset);
        match (self.family, offset) {
            (Family::F1, MAPR) => self.remap_pins(field(data.value, SWJ_CFG_SHIFT, 3), cx),
            (Family::F1, MEMORY_MAP) => {}
            (_, MEMORY_MAP) if (old ^ new) & 3 != 0 => self.map_boot_memory(cx),
            (Family::F4, CMPCR) => self.registers.set_bit(CMPCR, 8, is_set(new, 0)),
            (_, EXTICR..0x18) => self.choose_exti_ports(cx),
            _ => {}
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Syscfg::new(self.family);
        self.choose_exti_ports(cx);
        if self.family == Family::F1 {
            self.remap_pins(0, cx);
        } else {
            self.registers.set(MEMORY_MAP, u32::from(BootMemory::chosen_by(cx.wires) == BootMemory::Rom));
        }
    }
}
