//! The registers as `mrs` and `msr` see them, and as the debugger does.

use super::Cpu;
use super::exception::Fault;
use super::registers::{bit, flag};
use thumb::{ItState, Register};

// The numbers by which `mrs` and `msr` name them.
const MSP: u8 = 8;
const PSP: u8 = 9;
const MSPLIM: u8 = 10;
const PSPLIM: u8 = 11;
const PRIMASK: u8 = 16;
const BASEPRI: u8 = 17;
const BASEPRI_MAX: u8 = 18;
const FAULTMASK: u8 = 19;
const CONTROL: u8 = 20;
/// Secure code adds this to reach the Non-secure state's register.
const NON_SECURE: u8 = 0x80;
const SP_NS: u8 = 0x98;

/// The four bytes of the debugger's combined register.
const COMBINED: [u8; 4] = [PRIMASK, BASEPRI, FAULTMASK, CONTROL];

impl Cpu {
    /// A register by its DCRSR selector, without halting. An unknown selector reads as zero.
    pub fn register(&self, selector: u32) -> u32 {
        match selector {
            0..=14 => self.regs.r[selector as usize],
            15 => self.regs.pc,
            16 => self.regs.xpsr(),
            33 if self.has_fpu() => self.fpu.status.bits(),
            64..=95 if self.has_fpu() => self.fpu.s[selector as usize - 64],
            _ => {
                let (secure, numbers) = self.selected_by(selector);
                numbers.iter().rev().fold(0, |word, &number| word << 8 | self.banked(secure, number))
            }
        }
    }

    pub(super) fn set_register(&mut self, selector: u32, value: u32) {
        match selector {
            0..=14 => self.regs.set(Register(selector as u8), value),
            15 => self.regs.pc = value & !1,
            16 => self.set_xpsr(value),
            33 if self.has_fpu() => self.fpu.status.set_bits(value),
            64..=95 if self.has_fpu() => self.fpu.s[selector as usize - 64] = value,
            _ => {
                let (secure, numbers) = self.selected_by(selector);
                for (lane, &number) in numbers.iter().enumerate() {
                    self.set_banked(secure, number, value >> (8 * lane));
                }
            }
        }
    }

    /// The security state and the special registers that a DCRSR selector stands for.
    fn selected_by(&self, selector: u32) -> (bool, &'static [u8]) {
        let (secure, numbers): (bool, &[u8]) = match selector {
            17 => (self.regs.secure, &[MSP]),
            18 => (self.regs.secure, &[PSP]),
            20 => (self.regs.secure, &COMBINED),
            _ if !self.is_v8m() => (false, &[]),
            0x18 | 0x1A => (selector == 0x1A, &[MSP]),
            0x19 | 0x1B => (selector == 0x1B, &[PSP]),
            0x1C | 0x1E => (selector == 0x1C, &[MSPLIM]),
            0x1D | 0x1F => (selector == 0x1D, &[PSPLIM]),
            0x22 | 0x23 => (selector == 0x22, &COMBINED),
            _ => (false, &[]),
        };
        (secure, if secure && !self.has_security { &[] } else { numbers })
    }

    /// Everything but the exception number.
    pub(super) fn set_xpsr(&mut self, value: u32) {
        self.set_apsr(value, true, true);
        self.regs.thumb = bit(value, 24);
        self.regs.it = if self.is_v6m() { ItState::OUTSIDE } else { ItState::from_xpsr(value) };
    }

    /// `mrs`.
    pub(super) fn read_special(&self, number: u8) -> u32 {
        let regs = &self.regs;
        match number {
            0..=7 => {
                let apsr = if number & 4 == 0 { regs.apsr() } else { 0 };
                apsr | if number & 1 != 0 { regs.ipsr.into() } else { 0 }
            }
            _ if !regs.is_privileged() && number & !NON_SECURE != CONTROL => 0,
            _ if number < NON_SECURE => self.banked(regs.secure, number),
            _ if !regs.secure => 0,
            SP_NS => regs.stack(false, regs.uses_process_stack(false)),
            _ => self.banked(false, number - NON_SECURE),
        }
    }

    /// `msr`.
    pub(super) fn write_special(&mut self, number: u8, mask: u8, value: u32) -> Result<(), Fault> {
        let secure = self.regs.secure;
        match number {
            0..=3 => self.set_apsr(value, mask & 2 != 0, mask & 1 != 0),
            _ if !self.regs.is_privileged() => {}
            FAULTMASK => self.change_state(bit(value, 0), false, true),
            _ if number < NON_SECURE => self.set_banked(secure, number, value),
            _ if !secure => {}
            SP_NS => {
                let process = self.regs.uses_process_stack(false);
                if value < self.regs.banks[false].limit(process) {
                    return Err(Fault::STACK_OVERFLOW);
                }
                self.regs.set_stack(false, process, value);
            }
            _ => self.set_banked(false, number - NON_SECURE, value),
        }
        if self.port.nvic.has_pending() {
            self.port.attend();
        }
        Ok(())
    }

    /// `cpsid` and `cpsie`.
    pub(super) fn change_state(&mut self, disable: bool, primask: bool, faultmask: bool) {
        let secure = self.regs.secure;
        if !self.regs.is_privileged() {
            return;
        }
        if primask {
            self.regs.banks[secure].primask = disable;
        }
        if faultmask && !(disable && self.is_above_faults()) {
            self.set_banked(secure, FAULTMASK, disable.into());
        }
        if self.port.nvic.has_pending() {
            self.port.attend();
        }
    }

    fn banked(&self, secure: bool, number: u8) -> u32 {
        let (regs, bank) = (&self.regs, &self.regs.banks[secure]);
        match number {
            MSP | PSP => regs.stack(secure, number == PSP),
            MSPLIM | PSPLIM => bank.limit(number == PSPLIM),
            PRIMASK => bank.primask.into(),
            BASEPRI | BASEPRI_MAX => bank.basepri.into(),
            FAULTMASK => bank.faultmask.into(),
            CONTROL => {
                flag(bank.unprivileged_thread, 0)
                    | flag(bank.selects_process_stack, 1)
                    | flag(regs.float_context, 2)
                    | flag(regs.secure_float && secure, 3)
            }
            _ => 0,
        }
    }

    fn set_banked(&mut self, secure: bool, number: u8, value: u32) {
        let (model, priority) = (self.config.model, value as u8 & self.port.nvic.priority_mask);
        let regs = &mut self.regs;
        let bank = &mut regs.banks[secure];
        match number {
            MSP | PSP => regs.set_stack(secure, number == PSP, value),
            MSPLIM | PSPLIM if model.is_v8m() => regs.set_limit(secure, number == PSPLIM, value),
            PRIMASK => bank.primask = bit(value, 0),
            CONTROL => {
                bank.unprivileged_thread = bit(value, 0) && model.has_privilege_levels();
                if regs.ipsr == 0 || model.is_v8m() {
                    bank.selects_process_stack = bit(value, 1);
                }
                regs.float_context = bit(value, 2) && model.has_fpu();
                regs.secure_float = if secure { bit(value, 3) } else { regs.secure_float };
                regs.select_stack(regs.secure);
            }
            _ if model.is_v6m() => {}
            BASEPRI => bank.basepri = priority,
            BASEPRI_MAX if priority != 0 && (bank.basepri == 0 || priority < bank.basepri) => bank.basepri = priority,
            FAULTMASK => bank.faultmask = bit(value, 0),
            _ => {}
        }
    }

    fn set_apsr(&mut self, value: u32, nzcvq: bool, ge: bool) {
        if nzcvq {
            self.regs.set_nzcv(value);
            self.regs.q = bit(value, 27) && !self.is_v6m();
        }
        if ge && self.config.model.has_dsp() {
            self.regs.ge = (value >> 16 & 15) as u8;
        }
    }
}
