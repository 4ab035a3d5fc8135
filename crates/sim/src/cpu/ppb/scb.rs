//! The system control block, and the floating-point control registers beside it (ARMv7-M, section B3.2).

use super::Write;
use crate::cpu::exception::{Exception, Fault, Set};
use crate::cpu::fpu::{MODE_BITS, context};
use crate::cpu::registers::{bit, flag};
use crate::cpu::{Cpu, Model, Trap};
use crate::signals::Irq;

const ICTR: u32 = 0x004;
const ACTLR: u32 = 0x008;
const CPUID: u32 = 0xD00;
const ICSR: u32 = 0xD04;
const VTOR: u32 = 0xD08;
const AIRCR: u32 = 0xD0C;
const SCR: u32 = 0xD10;
const CCR: u32 = 0xD14;
const SHPR1: u32 = 0xD18;
const SHPR3: u32 = 0xD20;
pub const SHCSR: u32 = 0xD24;
const CFSR: u32 = 0xD28;
const HFSR: u32 = 0xD2C;
const MMFAR: u32 = 0xD34;
const BFAR: u32 = 0xD38;
const ID_PFR0: u32 = 0xD40;
const ID_ISAR4: u32 = 0xD70;
const CPACR: u32 = 0xD88;
const STIR: u32 = super::STIR & 0xFFF;
const FPCCR: u32 = 0xF34;
const FPCAR: u32 = 0xF38;
const FPDSCR: u32 = 0xF3C;
const MVFR0: u32 = 0xF40;
const MVFR1: u32 = 0xF44;

const DISDEFWBUF: u32 = 1 << 1;

const SLEEPONEXIT: u32 = 1 << 1;
const SLEEPDEEP: u32 = 1 << 2;
const SEVONPEND: u32 = 1 << 4;

const NONBASETHRDENA: u32 = 1 << 0;
const USERSETMPEND: u32 = 1 << 1;
const UNALIGN_TRP: u32 = 1 << 3;
const DIV_0_TRP: u32 = 1 << 4;
const BFHFNMIGN: u32 = 1 << 8;
const STKALIGN: u32 = 1 << 9;

/// Where the ICSR sets and shows each pending state. The bit below clears it, except for the NMI.
const ICSR_PENDING: [(u32, Exception); 3] = [(31, Exception::NMI), (28, Exception::PEND_SV), (26, Exception::SYS_TICK)];

const SHCSR_ACTIVE: [(u32, Exception); 7] = [
    (0, Exception::MEM_MANAGE),
    (1, Exception::BUS_FAULT),
    (3, Exception::USAGE_FAULT),
    (7, Exception::SV_CALL),
    (8, Exception::DEBUG_MONITOR),
    (10, Exception::PEND_SV),
    (11, Exception::SYS_TICK),
];
const SHCSR_PENDING: [(u32, Exception); 4] =
    [(12, Exception::USAGE_FAULT), (13, Exception::MEM_MANAGE), (14, Exception::BUS_FAULT), (15, Exception::SV_CALL)];
const SHCSR_ENABLED: [(u32, Exception); 3] =
    [(16, Exception::MEM_MANAGE), (17, Exception::BUS_FAULT), (18, Exception::USAGE_FAULT)];
const SVCALLPENDED: u32 = 1 << 15;

/// ID_PFR0 to ID_ISAR4, from the cores' technical reference manuals.
const FEATURES_M3: [u32; 13] =
    [0x30, 0x200, 0x10_0000, 0, 0x30, 0, 0, 0, 0x0114_1110, 0x0211_1000, 0x2111_2231, 0x0111_1110, 0x0131_0102];
const FEATURES_M4: [u32; 13] = [
    0x30,
    0x200,
    0x10_0000,
    0,
    0x10_0030,
    0,
    0x100_0000,
    0,
    0x0114_1110,
    0x0211_2000,
    0x2123_2231,
    0x0111_1131,
    0x0131_0132,
];

#[derive(Clone, Default, PartialEq)]
pub struct Scb {
    auxiliary: u32,
    pub vector_table: u32,
    sleep: u32,
    configuration: u32,
    /// CFSR.
    pub fault_status: u32,
    /// HFSR.
    pub hard_fault_status: u32,
    /// MMFAR and BFAR are one register on these cores.
    fault_address: u32,
}

impl Scb {
    pub fn new(model: Model) -> Scb {
        let configuration = match model {
            Model::M0 | Model::M0Plus => STKALIGN | UNALIGN_TRP,
            Model::M3 => 0,
            _ => STKALIGN,
        };
        Scb { configuration, ..Scb::default() }
    }

    pub fn record(&mut self, fault: Fault) {
        if let Some(address) = fault.address() {
            self.fault_address = address;
            self.fault_status &= !Fault::ADDRESS_VALID;
        }
        self.fault_status |= fault.status;
    }

    pub fn buffers_writes(&self) -> bool {
        self.auxiliary & DISDEFWBUF == 0
    }

    pub fn sleeps_on_exit(&self) -> bool {
        self.sleep & SLEEPONEXIT != 0
    }

    pub fn sleeps_deeply(&self) -> bool {
        self.sleep & SLEEPDEEP != 0
    }

    pub fn allows_nested_thread_mode(&self) -> bool {
        self.configuration & NONBASETHRDENA != 0
    }

    pub fn lets_users_pend(&self) -> bool {
        self.configuration & USERSETMPEND != 0
    }

    pub fn traps_unaligned(&self) -> bool {
        self.configuration & UNALIGN_TRP != 0
    }

    pub fn traps_division_by_zero(&self) -> bool {
        self.configuration & DIV_0_TRP != 0
    }

    pub fn ignores_bus_faults_in_handlers(&self) -> bool {
        self.configuration & BFHFNMIGN != 0
    }

    pub fn aligns_stack(&self) -> bool {
        self.configuration & STKALIGN != 0
    }
}

fn gather(places: &[(u32, Exception)], test: impl Fn(Exception) -> bool) -> u32 {
    places.iter().map(|&(position, exception)| flag(test(exception), position)).sum()
}

impl Cpu {
    pub(super) fn read_scb(&self, offset: u32) -> u32 {
        let (scb, nvic) = (&self.scb, &self.port.nvic);
        match offset {
            CPUID => match self.config.model {
                Model::M0 => 0x410C_C200,
                Model::M0Plus => 0x410C_C601,
                Model::M3 => 0x411F_C231,
                Model::M4 | Model::M4F => 0x410F_C241,
                Model::M7Single => 0x410F_C271,
                Model::M7Double => 0x411F_C271,
                Model::M33 => 0x410F_D214,
            },
            ICSR => self.read_icsr(),
            VTOR => scb.vector_table,
            AIRCR => 0xFA05_0000 | u32::from(nvic.grouping) << 8,
            SCR => scb.sleep,
            CCR => scb.configuration,
            SHPR1..=SHPR3 => self.read_priorities((offset - SHPR1) as u16 + Exception::MEM_MANAGE.0),
            SHCSR => {
                let value = gather(&SHCSR_ACTIVE, |exception| nvic.is_active(exception))
                    | gather(&SHCSR_PENDING, |exception| nvic.is_pending(exception))
                    | gather(&SHCSR_ENABLED, |exception| nvic.is_enabled(exception));
                if self.is_v6m() { value & SVCALLPENDED } else { value }
            }
            _ if self.is_v6m() => 0,
            ICTR => nvic.interrupts.count().saturating_sub(1) / 32,
            CFSR => scb.fault_status,
            HFSR => scb.hard_fault_status,
            MMFAR | BFAR => scb.fault_address,
            ID_PFR0..=ID_ISAR4 => {
                (if self.has_fpu() { FEATURES_M4 } else { FEATURES_M3 })[(offset - ID_PFR0) as usize / 4]
            }
            // The M3 gained its ACTLR only in revision 2.
            _ if !self.has_fpu() => 0,
            ACTLR => scb.auxiliary,
            CPACR => self.fpu.access,
            FPCCR => self.fpu.context,
            FPCAR => self.fpu.context_address,
            FPDSCR => self.fpu.default_modes,
            MVFR0 => 0x1011_0021,
            MVFR1 => 0x1100_0011,
            _ => 0,
        }
    }

    pub(super) fn write_scb(&mut self, write: Write) {
        let (Write { offset, value, .. }, v6m) = (write, self.is_v6m());
        match offset {
            ICSR => self.write_icsr(value),
            VTOR => self.scb.vector_table = value & if v6m { 0xFFFF_FF00 } else { 0x3FFF_FF80 },
            AIRCR if value >> 16 == 0x05FA => self.write_aircr(value),
            SCR => {
                self.scb.sleep = value & (SLEEPONEXIT | SLEEPDEEP | SEVONPEND);
                self.port.nvic.event_on_pend = value & SEVONPEND != 0;
            }
            SHPR1..=SHPR3 => self.write_priorities((offset - SHPR1) as u16 + Exception::MEM_MANAGE.0, write),
            SHCSR => {
                self.write_shcsr(if v6m { value & SVCALLPENDED } else { self.read_scb(SHCSR) & !write.lanes | value })
            }
            _ if v6m => {}
            CCR => {
                let implemented = NONBASETHRDENA | USERSETMPEND | UNALIGN_TRP | DIV_0_TRP | BFHFNMIGN | STKALIGN;
                self.scb.configuration = value & implemented;
            }
            CFSR => self.scb.fault_status &= !value,
            HFSR => self.scb.hard_fault_status &= !value,
            MMFAR | BFAR => self.scb.fault_address = value,
            STIR => self.port.nvic.pend_interrupt(Irq(value as u16 & 0x1FF)),
            _ if !self.has_fpu() => {}
            ACTLR => self.scb.auxiliary = value & 0x307,
            CPACR => self.fpu.access = value & 0x00F0_0000,
            FPCCR => self.fpu.context = value & context::ALL,
            FPCAR => self.fpu.context_address = value & !7,
            FPDSCR => self.fpu.default_modes = value & MODE_BITS,
            _ => {}
        }
    }

    fn read_icsr(&self) -> u32 {
        let nvic = &self.port.nvic;
        // VECTPENDING heeds BASEPRI and FAULTMASK, but not PRIMASK or the handlers that are active.
        let unmasked = |exception: &Exception| nvic.group_priority(*exception) < self.masking_priority(false);
        let next = nvic.most_urgent(false).filter(unmasked).map_or(0, |exception| exception.0);
        let returns_to_base = !self.is_v6m() && nvic.active.count() <= 1;
        gather(&ICSR_PENDING, |exception| nvic.is_pending(exception))
            | flag(!(nvic.pending() & nvic.interrupts).is_empty(), 22)
            | u32::from(next) << 12
            | flag(returns_to_base && self.regs.ipsr != 0, 11)
            | u32::from(self.regs.ipsr)
    }

    fn write_icsr(&mut self, value: u32) {
        for (position, exception) in ICSR_PENDING {
            if bit(value, position) || bit(value, position - 1) && exception != Exception::NMI {
                self.port.nvic.set_pending(exception, bit(value, position));
            }
        }
    }

    fn write_aircr(&mut self, value: u32) {
        let (local_reset, clear_active, system_reset) = (bit(value, 0), bit(value, 1), bit(value, 2));
        if !self.is_v6m() {
            self.port.nvic.grouping = (value >> 8 & 7) as u8;
        }
        if system_reset {
            self.reset_requested = true;
            self.port.end_run();
        } else if local_reset && !self.is_v6m() {
            self.defer(Trap::LocalReset);
        } else if clear_active {
            self.port.nvic.active = Set::EMPTY;
            self.regs.ipsr = 0;
        }
    }

    fn write_shcsr(&mut self, value: u32) {
        let v6m = self.is_v6m();
        let nvic = &mut self.port.nvic;
        SHCSR_PENDING.into_iter().for_each(|(at, exception)| nvic.set_pending(exception, bit(value, at)));
        if !v6m {
            SHCSR_ACTIVE.into_iter().for_each(|(at, exception)| nvic.set_active(exception, bit(value, at)));
            SHCSR_ENABLED.into_iter().for_each(|(at, exception)| nvic.set_enabled(exception, bit(value, at)));
        }
    }
}
