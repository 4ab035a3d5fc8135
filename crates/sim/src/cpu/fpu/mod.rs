//! The FPU: its registers and its instructions.

mod arithmetic;
mod compute;
mod context;
mod exact;
mod rounding;

use super::exception::Fault;
use super::meaning::FLOAT_STATUS;
use super::security::Banked;
use super::{Bus, Cpu, Model};
use rounding::Fpscr;
use thumb::FloatRegister::Single;
use thumb::{FloatArithmetic, FloatOperation, FloatUnary, IntegerRounding, Register};

/// AHP, DN, FZ and RMode, in the FPSCR and the FPDSCR.
pub const MODE_BITS: u32 = 0x07C0_0000;

/// The control registers of which each security state has its own.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Controls {
    /// CPACR.
    pub access: u32,
    /// Part of the FPCCR.
    context: u32,
    /// FPCAR.
    pub context_address: u32,
    /// FPDSCR.
    pub default_modes: u32,
}

#[derive(Clone, PartialEq)]
pub struct Fpu {
    pub s: [u32; 32],
    pub status: Fpscr,
    pub banks: Banked<Controls>,
    /// The rest of the FPCCR.
    shared_context: u32,
    /// NSACR.
    pub non_secure_access: u32,
}

impl Fpu {
    /// A single-precision register, or the FPSCR.
    #[inline(always)]
    pub fn word(&self, register: u8) -> u32 {
        if register == FLOAT_STATUS { self.status.bits() } else { self.s[usize::from(register % 32)] }
    }

    #[inline(always)]
    pub fn set_word(&mut self, register: u8, value: u32) {
        if register == FLOAT_STATUS { self.status.set_bits(value) } else { self.s[usize::from(register % 32)] = value }
    }

    pub fn new(has_security: bool) -> Fpu {
        Fpu {
            s: [0; 32],
            status: Fpscr::default(),
            banks: Banked::new(Controls { context: context::BANKED_AT_RESET, ..Controls::default() }),
            shared_context: context::shared_at_reset(has_security),
            non_secure_access: 0,
        }
    }
}

impl Cpu {
    /// What every floating-point instruction does first.
    pub(super) fn claim_float(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        if !self.float_is_ready() {
            self.check_float_access(self.regs.is_privileged())?;
            self.claim_float_state(bus)?;
        }
        Ok(())
    }

    /// An operation that [`is_implemented`], and that has no [meaning](super::meaning) or has been declined.
    pub(super) fn execute_float(&mut self, bus: &mut Bus, operation: FloatOperation) -> Result<(), Fault> {
        self.claim_float(bus)?;
        match operation {
            FloatOperation::MovePair { to_core, rt, rt2, first } => {
                self.move_word(to_core, rt, first.first_word());
                self.move_word(to_core, rt2, first.first_word() + 1);
            }
            FloatOperation::Status { to_core: true, rt } => self.regs.set(rt, self.fpu.status.bits()),
            FloatOperation::Status { rt, .. } => self.fpu.status.set_bits(self.regs.get(rt)),
            FloatOperation::Arithmetic { op: FloatArithmetic::Select(condition), d, n, m } => {
                let m = if self.holds(bus, condition as u8) { n } else { m };
                self.fpu.compute(FloatOperation::Unary { op: FloatUnary::Move, d, m });
            }
            _ => self.fpu.compute(operation),
        }
        Ok(())
    }

    fn move_word(&mut self, to_core: bool, rt: Register, word: u8) {
        let s = &mut self.fpu.s[word as usize & 31];
        if to_core { self.regs.set(rt, *s) } else { *s = self.regs.get(rt) }
    }
}

/// Every FPU moves double registers, but only one computes with them. The Cortex-M4's lacks what FPv5 added.
pub fn is_implemented(operation: FloatOperation, model: Model) -> bool {
    use FloatArithmetic::{Maximum, Minimum, Select};
    use IntegerRounding::{Current, Zero};
    let is_of_version_5 = match operation {
        FloatOperation::Arithmetic { op, .. } => matches!(op, Maximum | Minimum | Select(_)),
        FloatOperation::Unary { op, .. } => matches!(op, FloatUnary::Round(_) | FloatUnary::RoundExactly),
        FloatOperation::ToInteger { rounding, .. } => !matches!(rounding, Current | Zero),
        _ => false,
    };
    let is_single = match operation {
        FloatOperation::ToInteger { d, m, .. }
        | FloatOperation::Half { d, m, .. }
        | FloatOperation::Resize { d, m } => {
            matches!((d, m), (Single(_), Single(_)))
        }
        FloatOperation::Arithmetic { d, .. }
        | FloatOperation::Unary { d, .. }
        | FloatOperation::Constant { d, .. }
        | FloatOperation::Compare { d, .. }
        | FloatOperation::FromInteger { d, .. }
        | FloatOperation::Fixed { d, .. } => matches!(d, Single(_)),
        _ => true,
    };
    (is_single || model == Model::M7Double) && !(is_of_version_5 && model == Model::M4F)
}
