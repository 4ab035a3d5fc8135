//! FMC and FSMC (RM0090, chapters 36 and 37), which show the RAMs that the circuit puts on their banks.

use std::ops::Range;

use super::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::cpu::BusError;
use crate::device::{Description, Fit, Spec};
use crate::observations::{Absent, Gap};
use crate::parts::{Bank, OnBank, Parts};
use crate::signals::{Clock, Wires};
use crate::time::Time;

/// Where the default memory map puts external RAM and devices.
pub const EXTERNAL_MEMORY: Range<u32> = 0x6000_0000..0xE000_0000;

const SDCR: u32 = 0x140;
const SDCMR: u32 = 0x150;
const SDSR: u32 = 0x158;
const FMCEN: Field = Field::bit(0, 31);
// SDCMR's commands.
const START_CLOCK: u32 = 1;
const LOAD_MODE: u32 = 4;
const SELF_REFRESH: u32 = 5;
const POWER_DOWN: u32 = 6;
const LEFT_OUT: [(Field, &str); 4] = [
    (Field::new(0, 24, 2), "swapped banks"),
    (Field::bit(0x60, 2), "NAND flash"),
    (Field::bit(0x80, 2), "NAND flash"),
    (Field::bit(0xA0, 2), "PC cards"),
];

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    // The later controllers, which were moved among the other peripherals, have a switch for the whole.
    let has_switch = !EXTERNAL_MEMORY.contains(&spec.base);
    let controller = MemoryController { has_switch, ..MemoryController::default() };
    matches!(spec.name, "FMC" | "FSMC").then(|| Fit::new(controller).clocked_by(Clock::Bus))
}

/// What an access meets where no memory or peripheral is: a display that the circuit has, a gap, or a bus error.
pub fn vacancy(address: u32, chip: &Description, wires: &Wires, parts: &Parts) -> Result<Option<Gap>, BusError> {
    if !EXTERNAL_MEMORY.contains(&address) || !wires.clocks.is_open(chip.device.rcc.memory_gate) {
        return Err(BusError);
    }
    let bank = Bank::at(address);
    match bank.and_then(|bank| Some((address - bank.base(), parts.on_bank(bank)?))) {
        Some((_, OnBank::Display)) => Ok(None),
        // The RAM is there, and the firmware has not started it.
        Some((offset, OnBank::Ram { bytes })) if offset < bytes => Err(BusError),
        _ => {
            let controller = chip.slot(chip.memory_controller.ok_or(BusError)?);
            let absent = if matches!(bank, Some(Bank::Sdram(_))) { Absent::Sdram } else { Absent::ParallelDevice };
            Ok(Some(Gap::lacking(controller.name, absent)))
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct MemoryController {
    has_switch: bool,
    registers: Registers,
    /// Of each SDRAM: whether it has its clock, and whether it has then been given its mode.
    is_clocked: [bool; 2],
    is_started: [bool; 2],
}

impl MemoryController {
    fn command(&mut self, value: u32) {
        for index in (0..2).filter(|&index| is_set(value, 4 - index as u32)) {
            let command = field(value, 0, 3);
            self.is_clocked[index] |= command == START_CLOCK;
            self.is_started[index] |= command == LOAD_MODE && self.is_clocked[index];
            let mode = if matches!(command, SELF_REFRESH | POWER_DOWN) { command - LOAD_MODE } else { 0 };
            self.registers.set_field(Field::new(SDSR, 1 + 2 * index as u32, 2), mode);
        }
    }

    fn show_rams(&self, cx: &mut Context) {
        for bank in Bank::ALL {
            let is_enabled = match bank {
                Bank::Static(index) => is_set(self.registers.get(8 * index), 0),
                Bank::Sdram(index) => self.is_started[index as usize],
            };
            let is_on = is_enabled && (self.registers.is_set(FMCEN) || !self.has_switch);
            let bytes = match cx.bench.parts.on_bank(bank) {
                Some(OnBank::Ram { bytes }) if is_on => Some(bytes),
                _ => None,
            };
            cx.memory.show_external_ram(bank.base(), bytes);
        }
    }
}

impl Behaviour for MemoryController {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        cx.report_if_set(&LEFT_OUT, offset, data);
        if offset == SDCMR {
            self.command(data.value);
        }
        self.show_rams(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let mut rows = vec![(0x20, 0, !0), (SDCMR, 0, !0x1F), (SDCMR + 4, 0, !1), (SDSR, 0, 0)];
        for bank in 0..4 {
            let control = if bank == 0 { 0x30DB } else { 0x30D2 };
            rows.extend([
                (8 * bank, control, !0),
                (8 * bank + 4, 0x0FFF_FFFF, !0),
                (0x104 + 8 * bank, 0x0FFF_FFFF, !0),
            ]);
        }
        for nand in [0x60, 0x80, 0xA0] {
            rows.extend([(nand, 0x18, !0), (nand + 4, 0x40, 0x3F)]);
            rows.extend([8, 12, 16].map(|timing| (nand + timing, 0xFCFC_FCFC, !0)));
        }
        rows.extend([0, 4].into_iter().flat_map(|at| [(SDCR + at, 0x2D0, !0), (SDCR + 8 + at, 0x0FFF_FFFF, !0)]));
        *self = MemoryController { has_switch: self.has_switch, registers: Registers::new(&rows), ..Self::default() };
        self.show_rams(cx);
    }
}
