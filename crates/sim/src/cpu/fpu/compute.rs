//! The floating-point instructions that compute from registers to a register.

use std::cmp::Ordering;

use super::Fpu;
use super::arithmetic::Fixed;
use super::rounding::{ALTERNATIVE_HALF, Format, Fpscr, Rounding};
use thumb::{FloatArithmetic, FloatOperation, FloatRegister, FloatUnary, IntegerRounding};

#[inline(always)]
fn format(register: FloatRegister) -> Format {
    match register {
        FloatRegister::Single(_) => Format::Single,
        FloatRegister::Double(_) => Format::Double,
    }
}

impl Fpu {
    #[inline(always)]
    fn get(&self, register: FloatRegister) -> u64 {
        let word = |offset| u64::from(self.s[usize::from(register.first_word() + offset) & 31]);
        if register.words() == 2 { word(1) << 32 | word(0) } else { word(0) }
    }

    #[inline(always)]
    fn set(&mut self, register: FloatRegister, bits: u64) {
        self.s[usize::from(register.first_word()) & 31] = bits as u32;
        if register.words() == 2 {
            self.s[usize::from(register.first_word() + 1) & 31] = (bits >> 32) as u32;
        }
    }

    #[inline(always)]
    pub(super) fn compute(&mut self, operation: FloatOperation) {
        let mut status = self.status;
        let current = status.rounding();
        let mode = |rounding| match rounding {
            IntegerRounding::Current => current,
            IntegerRounding::Zero => Rounding::Zero,
            IntegerRounding::Away => Rounding::Away,
            IntegerRounding::Nearest => Rounding::Nearest,
            IntegerRounding::Up => Rounding::Up,
            IntegerRounding::Down => Rounding::Down,
        };
        let integer = |signed| Fixed { signed, width: 32, fraction: 0 };
        let (d, result) = match operation {
            FloatOperation::Arithmetic { op, d, n, m } => {
                let operands = [self.get(d), self.get(n), self.get(m)];
                // Each precision gets a copy of the code, in which the format is a constant.
                match d {
                    FloatRegister::Single(_) => (d, binary(&mut status, Format::Single, op, operands)),
                    FloatRegister::Double(_) => (d, binary(&mut status, Format::Double, op, operands)),
                }
            }
            FloatOperation::Unary { op, d, m } => {
                let (format, value) = (format(d), self.get(m));
                let result = match op {
                    FloatUnary::Move => value,
                    FloatUnary::Absolute => value & !format.sign(),
                    FloatUnary::Negate => value ^ format.sign(),
                    FloatUnary::SquareRoot => status.square_root(format, value),
                    FloatUnary::Round(rounding) => status.round_to_integral(format, value, mode(rounding), false),
                    FloatUnary::RoundExactly => status.round_to_integral(format, value, current, true),
                };
                (d, result)
            }
            FloatOperation::Constant { d, packed } => {
                let single = FloatOperation::unpack_constant(packed);
                (d, if d.words() == 2 { f64::from(f32::from_bits(single)).to_bits() } else { single.into() })
            }
            FloatOperation::Compare { signal, d, m } => {
                status.compare(format(d), self.get(d), m.map_or(0, |m| self.get(m)), signal);
                (d, self.get(d))
            }
            FloatOperation::ToInteger { signed, rounding, d, m } => {
                (d, status.float_to_fixed(format(m), self.get(m), integer(signed), mode(rounding)))
            }
            FloatOperation::FromInteger { signed, d, m } => {
                (d, status.fixed_to_float(format(d), self.get(m), integer(signed), current))
            }
            FloatOperation::Fixed { to_fixed: true, signed, width, fraction, d } => {
                (d, status.float_to_fixed(format(d), self.get(d), Fixed { signed, width, fraction }, Rounding::Zero))
            }
            FloatOperation::Fixed { signed, width, fraction, d, .. } => {
                (d, status.fixed_to_float(format(d), self.get(d), Fixed { signed, width, fraction }, Rounding::Nearest))
            }
            FloatOperation::Resize { d, m } => (d, status.convert(format(m), format(d), self.get(m))),
            FloatOperation::Half { to_half, top, d, m } => {
                let half = if status.has(ALTERNATIVE_HALF) { Format::AlternativeHalf } else { Format::Half };
                let shift = if top { 16 } else { 0 };
                if to_half {
                    (d, self.get(d) & !(0xFFFF << shift) | status.convert(format(m), half, self.get(m)) << shift)
                } else {
                    (d, status.convert(half, format(d), self.get(m) >> shift & 0xFFFF))
                }
            }
            _ => return,
        };
        self.status = status;
        self.set(d, result);
    }
}

#[inline(always)]
fn binary(status: &mut Fpscr, format: Format, op: FloatArithmetic, [d, n, m]: [u64; 3]) -> u64 {
    let negated = |value: u64, negate: bool| if negate { value ^ format.sign() } else { value };
    match op {
        FloatArithmetic::Add | FloatArithmetic::Subtract => {
            status.add(format, n, m, matches!(op, FloatArithmetic::Subtract))
        }
        FloatArithmetic::Multiply | FloatArithmetic::NegatedMultiply => {
            negated(status.multiply(format, n, m), matches!(op, FloatArithmetic::NegatedMultiply))
        }
        FloatArithmetic::Divide => status.divide(format, n, m),
        FloatArithmetic::Accumulate { fused: true, negate_addend, negate_product } => {
            status.multiply_add(format, negated(d, negate_addend), negated(n, negate_product), m)
        }
        FloatArithmetic::Accumulate { negate_addend, negate_product, .. } => {
            let product = status.multiply(format, n, m);
            status.add(format, negated(d, negate_addend), negated(product, negate_product), false)
        }
        FloatArithmetic::Maximum => status.extreme(format, n, m, Ordering::Greater),
        FloatArithmetic::Minimum => status.extreme(format, n, m, Ordering::Less),
        FloatArithmetic::Select(_) => d,
    }
}
