//! The single-precision FPU of the Cortex-M4F: its registers, its access rules, and its instructions.

mod arithmetic;
mod rounding;

use super::exception::Fault;
use super::{Bus, Cpu};
use arithmetic::SIGN;
use rounding::Fpscr;
use thumb::FloatRegister::Single;
use thumb::{Address, FloatArithmetic, FloatOperation, FloatUnary, IntegerRounding, Register};

/// The bits of the FPCCR.
pub mod context {
    pub const LSPACT: u32 = 1 << 0;
    pub const USER: u32 = 1 << 1;
    pub const THREAD: u32 = 1 << 3;
    pub const HFRDY: u32 = 1 << 4;
    pub const MMRDY: u32 = 1 << 5;
    pub const BFRDY: u32 = 1 << 6;
    pub const MONRDY: u32 = 1 << 8;
    pub const LSPEN: u32 = 1 << 30;
    pub const ASPEN: u32 = 1 << 31;
    pub const ALL: u32 = LSPACT | USER | THREAD | HFRDY | MMRDY | BFRDY | MONRDY | LSPEN | ASPEN;
}

/// AHP, DN, FZ and RMode, in the FPSCR and the FPDSCR.
pub const MODE_BITS: u32 = 0x07C0_0000;

#[derive(Clone, PartialEq)]
pub struct Fpu {
    pub s: [u32; 32],
    pub status: Fpscr,
    /// CPACR.
    pub access: u32,
    /// FPCCR.
    pub context: u32,
    /// FPCAR.
    pub context_address: u32,
    /// FPDSCR.
    pub default_modes: u32,
}

impl Default for Fpu {
    fn default() -> Fpu {
        let context = context::ASPEN | context::LSPEN;
        Fpu { s: [0; 32], status: Fpscr::default(), access: 0, context, context_address: 0, default_modes: 0 }
    }
}

impl Cpu {
    pub(super) fn check_float_access(&self, privileged: bool) -> Result<(), Fault> {
        match self.fpu.access >> 20 & 3 {
            3 => Ok(()),
            1 if privileged => Ok(()),
            _ => Err(Fault::NO_COPROCESSOR),
        }
    }

    pub(super) fn execute_float(&mut self, bus: &mut Bus, operation: FloatOperation) -> Result<(), Fault> {
        self.check_float_access(self.regs.is_privileged())?;
        if !is_implemented(operation) {
            return Err(Fault::UNDEFINED_INSTRUCTION);
        }
        if self.fpu.context & context::LSPACT != 0 {
            self.save_lazy_float_state(bus)?;
        }
        if !self.regs.float_context && self.fpu.context & context::ASPEN != 0 {
            self.fpu.status.set_bits(self.fpu.status.bits() & !MODE_BITS | self.fpu.default_modes);
            self.regs.float_context = true;
        }
        match operation {
            FloatOperation::Move { to_core, rt, word, .. } => self.move_word(to_core, rt, word),
            FloatOperation::MovePair { to_core, rt, rt2, first } => {
                self.move_word(to_core, rt, first.first_word());
                self.move_word(to_core, rt2, first.first_word() + 1);
            }
            FloatOperation::Status { to_core: true, rt: Register::PC } => self.regs.set_nzcv(self.fpu.status.bits()),
            FloatOperation::Status { to_core: true, rt } => self.regs.set(rt, self.fpu.status.bits()),
            FloatOperation::Status { rt, .. } => self.fpu.status.set_bits(self.regs.get(rt)),
            FloatOperation::Transfer { load, d, address } => {
                self.transfer_words(bus, load, address, d.first_word(), d.words())?;
            }
            FloatOperation::Multiple { load, decrement, writeback, rn, first, words } => {
                let moved = if decrement { -4 } else { 4 } * i16::from(words);
                self.transfer_words(bus, load, Address::at(rn, moved.min(0)), first.first_word(), words)?;
                if writeback {
                    self.regs.set(rn, self.regs.get(rn).wrapping_add(moved as u32));
                }
            }
            _ => self.fpu.compute(operation),
        }
        Ok(())
    }

    fn move_word(&mut self, to_core: bool, rt: Register, word: u8) {
        let s = &mut self.fpu.s[word as usize & 31];
        if to_core { self.regs.set(rt, *s) } else { *s = self.regs.get(rt) }
    }

    fn transfer_words(
        &mut self,
        bus: &mut Bus,
        load: bool,
        address: Address,
        first: u8,
        words: u8,
    ) -> Result<(), Fault> {
        let (mut at, _) = self.resolve(address, 4)?;
        for word in first..first + words {
            let index = word as usize & 31;
            if load {
                self.fpu.s[index] = self.load::<4>(bus, at)?;
            } else {
                self.store::<4>(bus, at, self.fpu.s[index])?;
            }
            at = at.wrapping_add(4);
        }
        Ok(())
    }
}

/// FPv4-SP moves double registers, but computes only with single ones.
fn is_implemented(operation: FloatOperation) -> bool {
    use FloatArithmetic::{Maximum, Minimum, Select};
    use IntegerRounding::{Current, Zero};
    match operation {
        FloatOperation::Arithmetic { op: Maximum | Minimum | Select(_), .. }
        | FloatOperation::Unary { op: FloatUnary::Round(_) | FloatUnary::RoundExactly, .. }
        | FloatOperation::Resize { .. } => false,
        FloatOperation::ToInteger { rounding, m, .. } => matches!((rounding, m), (Current | Zero, Single(_))),
        FloatOperation::Half { d, m, .. } => matches!((d, m), (Single(_), Single(_))),
        FloatOperation::Arithmetic { d, .. }
        | FloatOperation::Unary { d, .. }
        | FloatOperation::Constant { d, .. }
        | FloatOperation::Compare { d, .. }
        | FloatOperation::FromInteger { d, .. }
        | FloatOperation::Fixed { d, .. } => matches!(d, Single(_)),
        _ => true,
    }
}

impl Fpu {
    fn compute(&mut self, operation: FloatOperation) {
        let Fpu { s, status, .. } = self;
        let get = |register: thumb::FloatRegister| s[register.first_word() as usize & 31];
        let (d, result) = match operation {
            FloatOperation::Arithmetic { op, d, n, m } => (d, binary(status, op, get(d), get(n), get(m))),
            FloatOperation::Unary { op: FloatUnary::Absolute, d, m } => (d, get(m) & !SIGN),
            FloatOperation::Unary { op: FloatUnary::Negate, d, m } => (d, get(m) ^ SIGN),
            FloatOperation::Unary { op: FloatUnary::SquareRoot, d, m } => (d, status.square_root(get(m))),
            FloatOperation::Unary { d, m, .. } => (d, get(m)),
            FloatOperation::Constant { d, packed } => (d, FloatOperation::unpack_constant(packed)),
            FloatOperation::Compare { signal, d, m } => return status.compare(get(d), m.map_or(0, get), signal),
            FloatOperation::ToInteger { signed, rounding, d, m } => {
                (d, status.float_to_fixed(get(m), signed, 32, 0, rounding == IntegerRounding::Zero))
            }
            FloatOperation::FromInteger { signed, d, m } => (d, status.fixed_to_float(get(m), signed, 32, 0, false)),
            FloatOperation::Fixed { to_fixed: true, signed, width, fraction, d } => {
                (d, status.float_to_fixed(get(d), signed, width, fraction, true))
            }
            FloatOperation::Fixed { signed, width, fraction, d, .. } => {
                (d, status.fixed_to_float(get(d), signed, width, fraction, true))
            }
            FloatOperation::Half { to_half, top, d, m } => {
                let shift = if top { 16 } else { 0 };
                if to_half {
                    (d, get(d) & !(0xFFFF << shift) | status.single_to_half(get(m)) << shift)
                } else {
                    (d, status.half_to_single(get(m) >> shift & 0xFFFF))
                }
            }
            _ => return,
        };
        s[d.first_word() as usize & 31] = result;
    }
}

fn binary(status: &mut Fpscr, op: FloatArithmetic, d: u32, n: u32, m: u32) -> u32 {
    let negated = |value: u32, negate: bool| if negate { value ^ SIGN } else { value };
    match op {
        FloatArithmetic::Add => status.add(n, m, false),
        FloatArithmetic::Subtract => status.add(n, m, true),
        FloatArithmetic::Multiply => status.multiply(n, m),
        FloatArithmetic::NegatedMultiply => status.multiply(n, m) ^ SIGN,
        FloatArithmetic::Divide => status.divide(n, m),
        FloatArithmetic::Accumulate { fused: true, negate_addend, negate_product } => {
            status.multiply_add(negated(d, negate_addend), negated(n, negate_product), m)
        }
        FloatArithmetic::Accumulate { negate_addend, negate_product, .. } => {
            let product = status.multiply(n, m);
            status.add(negated(d, negate_addend), negated(product, negate_product), false)
        }
        FloatArithmetic::Maximum | FloatArithmetic::Minimum | FloatArithmetic::Select(_) => d,
    }
}
