//! The registers that show and change the state of the system exceptions: the ICSR, the AIRCR and the SHCSR.

use crate::cpu::exception::{Exception, Nvic, Set};
use crate::cpu::registers::{bit, flag};
use crate::cpu::{Cpu, Trap};

/// Exceptions, each with its bit in a register.
type Places = [(u32, Exception)];

/// Where the ICSR sets and shows each pending state. The bit below clears it, but for the NMI before ARMv8-M.
const ICSR_PENDING: &Places = &[(31, Exception::NMI), (28, Exception::PEND_SV), (26, Exception::SYS_TICK)];

const SHCSR_ACTIVE: &Places = &[
    (0, Exception::MEM_MANAGE),
    (1, Exception::BUS_FAULT),
    (3, Exception::USAGE_FAULT),
    (4, Exception::SECURE_FAULT),
    (7, Exception::SV_CALL),
    (8, Exception::DEBUG_MONITOR),
    (10, Exception::PEND_SV),
    (11, Exception::SYS_TICK),
];
const SHCSR_PENDING: &Places = &[
    (12, Exception::USAGE_FAULT),
    (13, Exception::MEM_MANAGE),
    (14, Exception::BUS_FAULT),
    (15, Exception::SV_CALL),
    (20, Exception::SECURE_FAULT),
];
const SHCSR_ENABLED: &Places = &[
    (16, Exception::MEM_MANAGE),
    (17, Exception::BUS_FAULT),
    (18, Exception::USAGE_FAULT),
    (19, Exception::SECURE_FAULT),
];
const SHCSR_ACTIVE_ON_V8M: &Places = &[(2, Exception::HARD_FAULT), (5, Exception::NMI)];
const SHCSR_PENDING_ON_V8M: &Places = &[(21, Exception::HARD_FAULT)];
const SVCALLPENDED: u32 = 1 << 15;

// The bits of the AIRCR.
const VECTRESET: u32 = 0;
const VECTCLRACTIVE: u32 = 1;
const SYSRESETREQ: u32 = 2;
const SYSRESETREQS: u32 = 3;
const BFHFNMINS: u32 = 13;
const PRIS: u32 = 14;

fn gather(nvic: &Nvic, secure: bool, places: &Places, test: fn(&Nvic, Exception) -> bool) -> u32 {
    let holds = |exception| nvic.seen_from(secure, exception).is_some_and(|exception| test(nvic, exception));
    places.iter().map(|&(position, exception)| flag(holds(exception), position)).sum()
}

fn scatter(nvic: &mut Nvic, secure: bool, places: &Places, value: u32, set: fn(&mut Nvic, Exception, bool)) {
    for &(position, exception) in places {
        if let Some(exception) = nvic.seen_from(secure, exception) {
            set(nvic, exception, bit(value, position));
        }
    }
}

impl Cpu {
    pub(super) fn read_icsr(&self, secure: bool) -> u32 {
        let nvic = &self.port.nvic;
        // VECTPENDING heeds BASEPRI and FAULTMASK, but not PRIMASK or the handlers that are active.
        let unmasked = |exception: &Exception| nvic.group_priority(*exception) < self.masking_priority(false);
        let next = nvic.most_urgent(false).filter(unmasked).map_or(0, Exception::number);
        let returns_to_base = !self.is_v6m() && nvic.active.count() <= 1;
        gather(nvic, secure, ICSR_PENDING, Nvic::is_pending)
            | flag(!(nvic.pending() & nvic.interrupts).is_empty(), 22)
            | u32::from(next) << 12
            | flag(returns_to_base && self.regs.ipsr != 0, 11)
            | u32::from(self.regs.ipsr)
    }

    pub(super) fn write_icsr(&mut self, secure: bool, value: u32) {
        for &(position, exception) in ICSR_PENDING {
            let clears = bit(value, position - 1) && (exception != Exception::NMI || self.is_v8m());
            if bit(value, position) || clears {
                scatter(&mut self.port.nvic, secure, &[(position, exception)], value, Nvic::set_pending);
            }
        }
    }

    pub(super) fn read_aircr(&self, secure: bool) -> u32 {
        let nvic = &self.port.nvic;
        0xFA05_0000
            | u32::from(nvic.grouping[secure]) << 8
            | flag(self.has_security && nvic.faults_are_non_secure, BFHFNMINS)
            | flag(secure && nvic.favours_secure, PRIS)
            | flag(secure && self.scb.only_secure_resets, SYSRESETREQS)
    }

    pub(super) fn write_aircr(&mut self, secure: bool, value: u32) {
        if !self.is_v6m() {
            self.port.nvic.grouping[secure] = (value >> 8 & 7) as u8;
        }
        if secure {
            self.port.nvic.faults_are_non_secure = bit(value, BFHFNMINS);
            self.port.nvic.favours_secure = bit(value, PRIS);
            self.scb.only_secure_resets = bit(value, SYSRESETREQS);
        }
        if bit(value, SYSRESETREQ) && (secure || !self.scb.only_secure_resets) {
            self.reset_requested = true;
            self.port.end_run();
        } else if bit(value, VECTRESET) && !self.is_v6m() && !self.is_v8m() {
            self.defer(Trap::LocalReset);
        } else if bit(value, VECTCLRACTIVE) {
            self.port.nvic.active = Set::EMPTY;
            self.regs.ipsr = 0;
        }
    }

    pub(super) fn read_shcsr(&self, secure: bool) -> u32 {
        let bits = |places, test| gather(&self.port.nvic, secure, places, test);
        let value = bits(SHCSR_ACTIVE, Nvic::is_active)
            | bits(SHCSR_PENDING, Nvic::is_pending)
            | bits(SHCSR_ENABLED, Nvic::is_enabled);
        if self.is_v8m() {
            value | bits(SHCSR_ACTIVE_ON_V8M, Nvic::is_active) | bits(SHCSR_PENDING_ON_V8M, Nvic::is_pending)
        } else if self.is_v6m() {
            value & SVCALLPENDED
        } else {
            value
        }
    }

    pub(super) fn write_shcsr(&mut self, secure: bool, value: u32) {
        let v6m = self.is_v6m();
        let nvic = &mut self.port.nvic;
        scatter(nvic, secure, SHCSR_PENDING, if v6m { value & SVCALLPENDED } else { value }, Nvic::set_pending);
        if !v6m {
            scatter(nvic, secure, SHCSR_ACTIVE, value, Nvic::set_active);
            scatter(nvic, secure, SHCSR_ENABLED, value, Nvic::set_enabled);
        }
    }
}
