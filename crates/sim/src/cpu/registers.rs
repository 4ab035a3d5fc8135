//! The core's registers.

use super::security::Banked;
use thumb::{ItState, Register};

pub const SP: usize = 13;
pub const LR: usize = 14;
/// Holds what an instruction reads as the PC: its own address plus 4.
pub const PC: usize = 15;
/// An extra register for results that are thrown away, so that `cmp` can share the meaning of `subs`.
pub const SCRATCH: u8 = 16;
/// An extra register that is always zero, so that a load from a fixed address can use the handler for base plus offset.
pub const ZERO: u8 = 17;

/// Where a stacked xPSR keeps CONTROL.SFPA.
pub const SECURE_FLOAT: u32 = 20;

/// The registers of which each security state has its own.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Bank {
    /// MSP and PSP. The one in use is in `r[SP]`, and out of date here.
    stacks: [u32; 2],
    /// MSPLIM and PSPLIM.
    limits: [u32; 2],
    /// CONTROL.SPSEL, which only Thread mode heeds.
    pub selects_process_stack: bool,
    pub unprivileged_thread: bool,
    pub primask: bool,
    pub faultmask: bool,
    pub basepri: u8,
}

impl Bank {
    pub fn limit(&self, process: bool) -> u32 {
        self.limits[usize::from(process)]
    }
}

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
    pub secure: bool,
    pub banks: Banked<Bank>,
    on_process_stack: bool,
    /// The limit of the stack pointer in use. It is zero before ARMv8-M.
    pub stack_limit: u32,
    /// CONTROL.FPCA.
    pub float_context: bool,
    /// CONTROL.SFPA.
    pub secure_float: bool,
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
            secure: false,
            banks: Banked::default(),
            on_process_stack: false,
            stack_limit: 0,
            float_context: false,
            secure_float: false,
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
        self.ipsr != 0 || !self.banks[self.secure].unprivileged_thread
    }

    pub fn on_process_stack(&self) -> bool {
        self.on_process_stack
    }

    /// Takes up the stack that this security state uses in the present mode.
    pub fn select_stack(&mut self, secure: bool) {
        self.banks[self.secure].stacks[usize::from(self.on_process_stack)] = self.r[SP];
        let (process, bank) = (self.uses_process_stack(secure), &self.banks[secure]);
        (self.r[SP], self.stack_limit) = (bank.stacks[usize::from(process)], bank.limit(process));
        (self.secure, self.on_process_stack) = (secure, process);
    }

    pub fn uses_process_stack(&self, secure: bool) -> bool {
        self.ipsr == 0 && self.banks[secure].selects_process_stack
    }

    pub fn stack(&self, secure: bool, process: bool) -> u32 {
        if self.is_in_use(secure, process) { self.r[SP] } else { self.banks[secure].stacks[usize::from(process)] }
    }

    pub fn set_stack(&mut self, secure: bool, process: bool, value: u32) {
        if self.is_in_use(secure, process) {
            self.set_sp(value);
        } else {
            self.banks[secure].stacks[usize::from(process)] = value & !3;
        }
    }

    pub fn set_limit(&mut self, secure: bool, process: bool, value: u32) {
        self.banks[secure].limits[usize::from(process)] = value & !7;
        self.stack_limit = self.banks[self.secure].limit(self.on_process_stack);
    }

    fn is_in_use(&self, secure: bool, process: bool) -> bool {
        (secure, process) == (self.secure, self.on_process_stack)
    }

    pub fn set_nzcv(&mut self, value: u32) {
        (self.n, self.z, self.c, self.v) = (bit(value, 31), bit(value, 30), bit(value, 29), bit(value, 28));
    }

    pub fn apsr(&self) -> u32 {
        let flags = flag(self.n, 31) | flag(self.z, 30) | flag(self.c, 29) | flag(self.v, 28) | flag(self.q, 27);
        flags | u32::from(self.ge) << 16
    }

    pub fn xpsr(&self) -> u32 {
        self.apsr() | self.it.xpsr_bits() | flag(self.thumb, 24) | u32::from(self.ipsr)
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
