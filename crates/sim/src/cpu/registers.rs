//! The core's registers, and their views: the xPSR, the special registers, and the debugger's selectors.

use super::Cpu;
use thumb::{ItState, Register};

pub const SP: usize = 13;
pub const LR: usize = 14;
/// Holds what an instruction reads as the PC: its own address plus 4.
pub const PC: usize = 15;
/// An extra register for results that are thrown away, so that `cmp` can share the meaning of `subs`.
pub const SCRATCH: u8 = 16;
/// An extra register that is always zero, so that a load from a fixed address can use the handler for base plus offset.
pub const ZERO: u8 = 17;

#[derive(Clone, PartialEq)]
pub struct Registers {
    /// There are 256, so that indexing with a `u8` needs no bounds check.
    pub r: [u32; 256],
    /// The address of the next instruction.
    pub pc: u32,
    pub n: bool,
    pub z: bool,
    pub c: bool,
    pub v: bool,
    pub q: bool,
    pub ge: u8,
    pub it: ItState,
    pub thumb: bool,
    /// The exception being handled, or 0 in Thread mode.
    pub ipsr: u16,
    /// The stack pointer that is not in use.
    other_sp: u32,
    on_process_stack: bool,
    /// The limit of the stack in use, on ARMv8-M.
    pub stack_limit: u32,
    pub unprivileged_thread: bool,
    /// CONTROL.FPCA.
    pub float_context: bool,
    pub primask: bool,
    pub faultmask: bool,
    pub basepri: u8,
    /// The local exclusive monitor, which on these cores remembers no address.
    pub exclusive: bool,
}

impl Default for Registers {
    fn default() -> Registers {
        let mut r = [0; 256];
        r[LR] = u32::MAX;
        Registers {
            r,
            pc: 0,
            n: false,
            z: false,
            c: false,
            v: false,
            q: false,
            ge: 0,
            it: ItState::OUTSIDE,
            thumb: true,
            ipsr: 0,
            other_sp: 0,
            on_process_stack: false,
            stack_limit: 0,
            unprivileged_thread: false,
            float_context: false,
            primask: false,
            faultmask: false,
            basepri: 0,
            exclusive: false,
        }
    }
}

impl Registers {
    #[inline(always)]
    pub fn get(&self, register: Register) -> u32 {
        self.r[register.0 as usize]
    }

    /// Writes any register but the PC.
    #[inline(always)]
    pub fn set(&mut self, register: Register, value: u32) {
        self.r[register.0 as usize] = if register.0 as usize == SP { value & !3 } else { value };
    }

    pub fn set_sp(&mut self, value: u32) {
        self.set(Register::SP, value);
    }

    /// Branches to an address whose lowest bit is the Thumb bit.
    #[inline(always)]
    pub fn jump(&mut self, target: u32) {
        self.pc = target & !1;
        self.thumb = target & 1 != 0;
    }

    /// The address of the instruction being executed.
    pub fn current_address(&self) -> u32 {
        self.r[PC].wrapping_sub(4)
    }

    pub fn is_privileged(&self) -> bool {
        self.ipsr != 0 || !self.unprivileged_thread
    }

    pub fn on_process_stack(&self) -> bool {
        self.on_process_stack
    }

    pub fn select_stack(&mut self, process: bool) {
        if process != self.on_process_stack {
            std::mem::swap(&mut self.r[SP], &mut self.other_sp);
            self.on_process_stack = process;
        }
    }

    pub fn stack(&self, process: bool) -> u32 {
        if process == self.on_process_stack { self.r[SP] } else { self.other_sp }
    }

    pub fn set_stack(&mut self, process: bool, value: u32) {
        *(if process == self.on_process_stack { &mut self.r[SP] } else { &mut self.other_sp }) = value & !3;
    }

    pub fn set_nzcv(&mut self, value: u32) {
        (self.n, self.z, self.c, self.v) = (bit(value, 31), bit(value, 30), bit(value, 29), bit(value, 28));
    }

    fn apsr(&self) -> u32 {
        let flags = flag(self.n, 31) | flag(self.z, 30) | flag(self.c, 29) | flag(self.v, 28) | flag(self.q, 27);
        flags | u32::from(self.ge) << 16
    }

    pub fn xpsr(&self) -> u32 {
        self.apsr() | self.it.xpsr_bits() | flag(self.thumb, 24) | u32::from(self.ipsr)
    }

    fn control(&self) -> u32 {
        flag(self.unprivileged_thread, 0) | flag(self.on_process_stack, 1) | flag(self.float_context, 2)
    }
}

#[inline(always)]
pub fn bit(value: u32, position: u32) -> bool {
    value >> position & 1 != 0
}

#[inline(always)]
pub fn flag(set: bool, position: u32) -> u32 {
    (set as u32) << position
}

/// The numbers by which `mrs` and `msr` name the special registers.
mod special {
    pub const MSP: u8 = 8;
    pub const PSP: u8 = 9;
    pub const PRIMASK: u8 = 16;
    pub const BASEPRI: u8 = 17;
    pub const BASEPRI_MAX: u8 = 18;
    pub const FAULTMASK: u8 = 19;
    pub const CONTROL: u8 = 20;
}

impl Cpu {
    /// A register by its DCRSR selector, without halting. An unknown selector reads as zero.
    pub fn register(&self, selector: u32) -> u32 {
        let regs = &self.regs;
        match selector {
            0..=14 => regs.r[selector as usize],
            15 => regs.pc,
            16 => regs.xpsr(),
            17 | 18 => regs.stack(selector == 18),
            20 => {
                regs.control() << 24 | flag(regs.faultmask, 16) | u32::from(regs.basepri) << 8 | flag(regs.primask, 0)
            }
            33 if self.has_fpu() => self.fpu.status.bits(),
            64..=95 if self.has_fpu() => self.fpu.s[selector as usize - 64],
            _ => 0,
        }
    }

    pub(super) fn set_register(&mut self, selector: u32, value: u32) {
        match selector {
            0..=14 => self.regs.set(Register(selector as u8), value),
            15 => self.regs.pc = value & !1,
            16 => self.set_xpsr(value),
            17 | 18 => self.regs.set_stack(selector == 18, value),
            20 => {
                self.regs.primask = bit(value, 0);
                self.regs.basepri = self.implemented_basepri(value >> 8);
                self.regs.faultmask = bit(value, 16) && !self.is_v6m();
                self.set_control(value >> 24);
            }
            33 if self.has_fpu() => self.fpu.status.set_bits(value),
            64..=95 if self.has_fpu() => self.fpu.s[selector as usize - 64] = value,
            _ => {}
        }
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
            special::CONTROL => regs.control(),
            _ if !regs.is_privileged() => 0,
            special::MSP | special::PSP => regs.stack(number == special::PSP),
            special::PRIMASK => regs.primask.into(),
            special::BASEPRI | special::BASEPRI_MAX => regs.basepri.into(),
            special::FAULTMASK => regs.faultmask.into(),
            _ => 0,
        }
    }

    /// `msr`.
    pub(super) fn write_special(&mut self, number: u8, mask: u8, value: u32) {
        match number {
            0..=3 => self.set_apsr(value, mask & 2 != 0, mask & 1 != 0),
            _ if !self.regs.is_privileged() => {}
            special::MSP | special::PSP => self.regs.set_stack(number == special::PSP, value),
            special::PRIMASK => self.regs.primask = bit(value, 0),
            special::BASEPRI | special::BASEPRI_MAX => {
                let (old, new) = (self.regs.basepri, self.implemented_basepri(value));
                if number == special::BASEPRI || new != 0 && (old == 0 || new < old) {
                    self.regs.basepri = new;
                }
            }
            special::FAULTMASK if !self.is_v6m() => {
                self.regs.faultmask = bit(value, 0) && (self.regs.faultmask || !self.is_above_faults());
            }
            special::CONTROL => self.set_control(value),
            _ => {}
        }
        if self.port.nvic.has_pending() {
            self.port.attend();
        }
    }

    /// `cpsid` and `cpsie`.
    pub(super) fn change_state(&mut self, disable: bool, primask: bool, faultmask: bool) {
        if primask {
            self.write_special(special::PRIMASK, 0, disable.into());
        }
        if faultmask {
            self.write_special(special::FAULTMASK, 0, disable.into());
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

    fn set_control(&mut self, value: u32) {
        self.regs.unprivileged_thread = bit(value, 0);
        self.regs.float_context = bit(value, 2) && self.has_fpu();
        if self.regs.ipsr == 0 {
            self.regs.select_stack(bit(value, 1));
        }
    }

    fn implemented_basepri(&self, value: u32) -> u8 {
        if self.is_v6m() { 0 } else { value as u8 & self.port.nvic.priority_mask }
    }
}
