//! The system control block, and the floating-point control registers beside it (ARMv7-M, section B3.2).

use super::{Write, identity};
use crate::cpu::exception::{BUS_FAULT_BITS, Exception};
use crate::cpu::fpu::MODE_BITS;
use crate::cpu::security::Banked;
use crate::cpu::{Cpu, Model};
use crate::signals::Irq;

const ICTR: u32 = 0x004;
const ACTLR: u32 = 0x008;
const CPUID: u32 = 0xD00;
const ICSR: u32 = 0xD04;
const VTOR: u32 = 0xD08;
const AIRCR: u32 = 0xD0C;
const SCR: u32 = 0xD10;
pub const CCR: u32 = 0xD14;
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
const NSACR: u32 = 0xD8C;
pub const STIR: u32 = 0xF00;
const FPCCR: u32 = 0xF34;
const FPCAR: u32 = 0xF38;
const FPDSCR: u32 = 0xF3C;
const MVFR0: u32 = 0xF40;
const MVFR2: u32 = 0xF48;

const DISDEFWBUF: u32 = 1 << 1;

const SLEEPONEXIT: u32 = 1 << 1;
const SLEEPDEEP: u32 = 1 << 2;
/// Only Secure code may change SLEEPDEEP.
const SLEEPDEEPS: u32 = 1 << 3;
const SEVONPEND: u32 = 1 << 4;

const NONBASETHRDENA: u32 = 1 << 0;
const USERSETMPEND: u32 = 1 << 1;
const UNALIGN_TRP: u32 = 1 << 3;
const DIV_0_TRP: u32 = 1 << 4;
const BFHFNMIGN: u32 = 1 << 8;
const STKALIGN: u32 = 1 << 9;
const STKOFHFNMIGN: u32 = 1 << 10;
const DC: u32 = 1 << 16;
const IC: u32 = 1 << 17;
const BP: u32 = 1 << 18;

/// The registers of which each security state has its own.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Controls {
    auxiliary: u32,
    pub vector_table: u32,
    sleep: u32,
    configuration: u32,
    /// CFSR. With TrustZone there is one BFSR, which is kept in the Secure copy.
    pub fault_status: u32,
    /// MMFAR and BFAR are one register on these cores.
    pub fault_address: u32,
}

#[derive(Clone, Default, PartialEq)]
pub struct Scb {
    pub banks: Banked<Controls>,
    /// HFSR.
    pub hard_fault_status: u32,
    /// SCR.SLEEPDEEP and SLEEPDEEPS.
    deep_sleep: u32,
    /// AIRCR.SYSRESETREQS.
    pub(super) only_secure_resets: bool,
    /// CSSELR.
    pub(super) selects_instruction_cache: bool,
}

/// The CCR's value at reset, and the bits that can change.
fn configuration(model: Model) -> (u32, u32) {
    let traps = USERSETMPEND | UNALIGN_TRP | DIV_0_TRP | BFHFNMIGN;
    match model {
        Model::M0 | Model::M0Plus => (STKALIGN | UNALIGN_TRP, 0),
        Model::M3 => (0, traps | NONBASETHRDENA | STKALIGN),
        Model::M4 | Model::M4F => (STKALIGN, traps | NONBASETHRDENA | STKALIGN),
        Model::M7Single | Model::M7Double => (STKALIGN | BP, traps | NONBASETHRDENA | DC | IC),
        Model::M33 => (STKALIGN | NONBASETHRDENA, traps | STKOFHFNMIGN),
    }
}

impl Scb {
    pub fn new(model: Model) -> Scb {
        let controls = Controls { configuration: configuration(model).0, ..Controls::default() };
        Scb { banks: Banked::new(controls), ..Scb::default() }
    }

    pub fn sleeps_deeply(&self) -> bool {
        self.deep_sleep & SLEEPDEEP != 0
    }

    /// The bits of SCR that are not banked, and that this security state can reach.
    fn deep_sleep_bits(&self, secure: bool) -> u32 {
        match secure {
            true => SLEEPDEEP | SLEEPDEEPS,
            false if self.deep_sleep & SLEEPDEEPS == 0 => SLEEPDEEP,
            false => 0,
        }
    }
}

impl Controls {
    pub fn buffers_writes(&self) -> bool {
        self.auxiliary & DISDEFWBUF == 0
    }

    pub fn sleeps_on_exit(&self) -> bool {
        self.sleep & SLEEPONEXIT != 0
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

    pub fn ignores_stack_limit_in_handlers(&self) -> bool {
        self.configuration & STKOFHFNMIGN != 0
    }

    pub fn aligns_stack(&self) -> bool {
        self.configuration & STKALIGN != 0
    }

    #[inline(always)]
    pub fn caches_data(&self) -> bool {
        self.configuration & DC != 0
    }
}

impl Cpu {
    /// Those of the running code's security state.
    #[inline(always)]
    pub(in crate::cpu) fn controls(&self) -> &Controls {
        &self.scb.banks[self.regs.secure]
    }

    pub(super) fn read_scb(&self, secure: bool, offset: u32) -> u32 {
        let (model, own, fpu) = (self.config.model, &self.scb.banks[secure], &self.fpu.banks[secure]);
        let (sees_bus_faults, bus_faults) = (self.sees_bus_faults(secure), &self.scb.banks[self.has_security]);
        match offset {
            CPUID => identity::cpuid(&self.config),
            ICSR => self.read_icsr(secure),
            VTOR => own.vector_table,
            AIRCR => self.read_aircr(secure),
            SCR => own.sleep | self.scb.deep_sleep & self.scb.deep_sleep_bits(secure),
            CCR => own.configuration,
            SHPR1..=SHPR3 => self.read_priorities(secure, (offset - SHPR1) as u16 + Exception::MEM_MANAGE.0),
            SHCSR => self.read_shcsr(secure),
            _ if self.is_v6m() => 0,
            ICTR => self.port.nvic.interrupts.count().saturating_sub(1) / 32,
            CFSR => own.fault_status | if sees_bus_faults { bus_faults.fault_status & BUS_FAULT_BITS } else { 0 },
            HFSR if sees_bus_faults => self.scb.hard_fault_status,
            MMFAR => own.fault_address,
            BFAR if sees_bus_faults => bus_faults.fault_address,
            ID_PFR0..=ID_ISAR4 => identity::features(model, self.has_security)[(offset - ID_PFR0) as usize / 4],
            ACTLR => own.auxiliary,
            _ if !self.has_fpu() => 0,
            CPACR => fpu.access,
            NSACR if secure => self.fpu.non_secure_access,
            FPCCR => self.read_fpccr(secure),
            FPCAR => fpu.context_address,
            FPDSCR => fpu.default_modes,
            MVFR0..=MVFR2 => identity::float_features(model)[(offset - MVFR0) as usize / 4],
            _ => 0,
        }
    }

    pub(super) fn write_scb(&mut self, secure: bool, write: Write) {
        let (Write { offset, value, lanes }, model) = (write, self.config.model);
        let (sees_bus_faults, deep_sleep_bits) = (self.sees_bus_faults(secure), self.scb.deep_sleep_bits(secure));
        let (own, fpu) = (&mut self.scb.banks[secure], &mut self.fpu.banks[secure]);
        match offset {
            ICSR => self.write_icsr(secure, value),
            VTOR => {
                own.vector_table = value
                    & match model {
                        Model::M0 => 0,
                        Model::M0Plus => 0xFFFF_FF00,
                        Model::M3 => 0x3FFF_FF80,
                        _ => 0xFFFF_FF80,
                    }
            }
            AIRCR if value >> 16 == 0x05FA => self.write_aircr(secure, value),
            SCR => {
                own.sleep = value & (SLEEPONEXIT | SEVONPEND);
                self.scb.deep_sleep = self.scb.deep_sleep & !deep_sleep_bits | value & deep_sleep_bits;
                self.port.nvic.event_on_pend =
                    (self.scb.banks[false].sleep | self.scb.banks[true].sleep) & SEVONPEND != 0;
            }
            CCR => own.configuration = own.configuration & !configuration(model).1 | value & configuration(model).1,
            SHPR1..=SHPR3 => self.write_priorities(secure, (offset - SHPR1) as u16 + Exception::MEM_MANAGE.0, write),
            SHCSR => self.write_shcsr(secure, self.read_shcsr(secure) & !lanes | value),
            _ if model.is_v6m() => {}
            CFSR => {
                own.fault_status &= !value;
                if sees_bus_faults {
                    self.scb.banks[self.has_security].fault_status &= !(value & BUS_FAULT_BITS);
                }
            }
            HFSR if sees_bus_faults => self.scb.hard_fault_status &= !value,
            MMFAR => own.fault_address = value,
            BFAR if sees_bus_faults => self.scb.banks[self.has_security].fault_address = value,
            STIR => {
                let (nvic, irq) = (&mut self.port.nvic, value as u16 & 0x1FF);
                if nvic.seen_from(secure, Exception(Exception::FIRST_INTERRUPT + irq)).is_some() {
                    nvic.pend_interrupt(Irq(irq));
                }
            }
            ACTLR => {
                own.auxiliary = value
                    & match model {
                        Model::M4 | Model::M4F => 0x307,
                        Model::M7Single | Model::M7Double => 0x1FFF_FC04,
                        Model::M33 => 0x2000_1605,
                        // The M3 gained its ACTLR only in revision 2.
                        _ => 0,
                    }
            }
            _ if !model.has_fpu() => {}
            CPACR => fpu.access = value & 0x00F0_0000,
            NSACR if secure => self.fpu.non_secure_access = value & 0xC00,
            FPCCR => self.write_fpccr(secure, value),
            FPCAR => fpu.context_address = value & !7,
            FPDSCR => fpu.default_modes = value & MODE_BITS,
            _ => {}
        }
    }

    fn sees_bus_faults(&self, secure: bool) -> bool {
        secure || self.port.nvic.faults_are_non_secure
    }
}
