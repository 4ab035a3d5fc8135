//! The encodings of coprocessors 10 and 11, the FPU (chapter A6).

use super::{Bits, signed_offset};
use crate::{Address, Condition, FloatArithmetic, FloatOperation, FloatRegister, FloatUnary, IntegerRounding};

/// Where a register number's four-bit field and its fifth bit lie.
#[derive(Clone, Copy)]
struct Field(u32, u32);

const D: Field = Field(12, 22);
const N: Field = Field(16, 7);
const M: Field = Field(0, 5);

impl Bits {
    fn is_double(self) -> bool {
        self.is_set(8)
    }

    fn float_register(self, Field(four, one): Field, double: bool) -> Option<FloatRegister> {
        if double {
            // M-profile has only sixteen double registers.
            (!self.is_set(one)).then_some(FloatRegister::Double(self.byte(four, 4)))
        } else {
            Some(FloatRegister::Single(self.byte(four, 4) << 1 | self.byte(one, 1)))
        }
    }

    fn sized(self, field: Field) -> Option<FloatRegister> {
        self.float_register(field, self.is_double())
    }

    fn single(self, field: Field) -> Option<FloatRegister> {
        self.float_register(field, false)
    }
}

pub(super) fn decode(bits: Bits) -> Option<FloatOperation> {
    match (bits.is_set(28), bits.is_set(25), bits.is_set(4)) {
        (false, false, _) => memory_or_pair(bits),
        (false, true, false) => computation(bits),
        (false, true, true) => core_move(bits),
        (true, true, false) => version5(bits),
        (true, ..) => None,
    }
}

fn arithmetic(bits: Bits, op: FloatArithmetic) -> Option<FloatOperation> {
    Some(FloatOperation::Arithmetic { op, d: bits.sized(D)?, n: bits.sized(N)?, m: bits.sized(M)? })
}

fn unary(bits: Bits, op: FloatUnary) -> Option<FloatOperation> {
    Some(FloatOperation::Unary { op, d: bits.sized(D)?, m: bits.sized(M)? })
}

fn computation(bits: Bits) -> Option<FloatOperation> {
    let second = bits.is_set(6);
    let accumulate =
        |fused, negate_addend| FloatArithmetic::Accumulate { fused, negate_addend, negate_product: second };
    let op = match (bits.field(23, 1) << 2 | bits.field(20, 2), second) {
        (0, _) => accumulate(false, false),
        (1, _) => accumulate(false, true),
        (2, false) => FloatArithmetic::Multiply,
        (2, true) => FloatArithmetic::NegatedMultiply,
        (3, false) => FloatArithmetic::Add,
        (3, true) => FloatArithmetic::Subtract,
        (4, false) => FloatArithmetic::Divide,
        (5, _) => accumulate(true, true),
        (6, _) => accumulate(true, false),
        (7, false) if bits.field(4, 4) == 0 => {
            return Some(FloatOperation::Constant {
                d: bits.sized(D)?,
                packed: bits.byte(16, 4) << 4 | bits.byte(0, 4),
            });
        }
        (7, true) => return one_operand(bits),
        _ => return None,
    };
    arithmetic(bits, op)
}

fn one_operand(bits: Bits) -> Option<FloatOperation> {
    let variant = bits.is_set(7);
    let either = |clear, set| unary(bits, if variant { set } else { clear });
    let rounding = if variant { IntegerRounding::Zero } else { IntegerRounding::Current };
    Some(match bits.field(16, 4) {
        0 => either(FloatUnary::Move, FloatUnary::Absolute)?,
        1 => either(FloatUnary::Negate, FloatUnary::SquareRoot)?,
        2 => FloatOperation::Half { to_half: false, top: variant, d: bits.sized(D)?, m: bits.single(M)? },
        3 => FloatOperation::Half { to_half: true, top: variant, d: bits.single(D)?, m: bits.sized(M)? },
        4 => FloatOperation::Compare { signal: variant, d: bits.sized(D)?, m: Some(bits.sized(M)?) },
        5 if bits.field(0, 6) == 0 => FloatOperation::Compare { signal: variant, d: bits.sized(D)?, m: None },
        6 => unary(bits, FloatUnary::Round(rounding))?,
        7 if variant => FloatOperation::Resize { d: bits.float_register(D, !bits.is_double())?, m: bits.sized(M)? },
        7 => unary(bits, FloatUnary::RoundExactly)?,
        8 => FloatOperation::FromInteger { signed: variant, d: bits.sized(D)?, m: bits.single(M)? },
        12 | 13 => {
            FloatOperation::ToInteger { signed: bits.is_set(16), rounding, d: bits.single(D)?, m: bits.sized(M)? }
        }
        10 | 11 | 14 | 15 => {
            let width: u8 = if variant { 32 } else { 16 };
            let fraction = width.checked_sub(bits.byte(0, 4) << 1 | bits.byte(5, 1))?;
            FloatOperation::Fixed {
                to_fixed: bits.is_set(18),
                signed: !bits.is_set(16),
                width,
                fraction,
                d: bits.sized(D)?,
            }
        }
        _ => return None,
    })
}

fn version5(bits: Bits) -> Option<FloatOperation> {
    use IntegerRounding::{Away, Down, Nearest, Up};
    let rounding = [Away, Nearest, Up, Down][bits.field(16, 2) as usize];
    match (bits.is_set(23), bits.field(20, 2), bits.is_set(6)) {
        (false, code, false) => {
            let condition = [Condition::Eq, Condition::Vs, Condition::Ge, Condition::Gt][code as usize];
            arithmetic(bits, FloatArithmetic::Select(condition))
        }
        (true, 0, false) => arithmetic(bits, FloatArithmetic::Maximum),
        (true, 0, true) => arithmetic(bits, FloatArithmetic::Minimum),
        (true, 3, true) if bits.field(18, 2) == 2 && !bits.is_set(7) => unary(bits, FloatUnary::Round(rounding)),
        (true, 3, true) if bits.field(18, 2) == 3 => {
            Some(FloatOperation::ToInteger { signed: bits.is_set(7), rounding, d: bits.single(D)?, m: bits.sized(M)? })
        }
        _ => None,
    }
}

fn core_move(bits: Bits) -> Option<FloatOperation> {
    let to_core = bits.is_set(20);
    if bits.field(0, 7) != 0x10 {
        return None;
    }
    match (bits.is_double(), bits.byte(21, 3)) {
        (false, 7) if bits.field(16, 4) == 1 && !bits.is_set(7) => {
            Some(FloatOperation::Status { to_core, rt: bits.register(12) })
        }
        (as_lane @ false, lane @ 0) | (as_lane @ true, lane @ (0 | 1)) => {
            let word = bits.sized(N)?.first_word() + lane;
            Some(FloatOperation::Move { to_core, as_lane, rt: bits.optional_register(12)?, word })
        }
        _ => None,
    }
}

fn memory_or_pair(bits: Bits) -> Option<FloatOperation> {
    let (load, words) = (bits.is_set(20), bits.byte(0, 8));
    match (bits.is_set(24), bits.is_set(23), bits.is_set(21)) {
        (false, false, false) if bits.is_set(22) && bits.field(6, 2) == 0 && bits.is_set(4) => {
            let first = bits.sized(M).filter(|first| first.first_word() < 31)?;
            let (rt, rt2) = (bits.optional_register(12)?, bits.optional_register(16)?);
            Some(FloatOperation::MovePair { to_core: load, rt, rt2, first })
        }
        (true, add, false) => {
            let address = Address::at(bits.register(16), signed_offset(u32::from(words) * 4, add));
            Some(FloatOperation::Transfer { load, d: bits.sized(D)?, address })
        }
        (decrement @ false, true, writeback) | (decrement @ true, false, writeback) => {
            let (first, rn) = (bits.sized(D)?, bits.optional_register(16)?);
            let fits = words != 0 && words % first.words() == 0 && words <= 32 - first.first_word();
            fits.then_some(FloatOperation::Multiple { load, decrement, writeback, rn, first, words })
        }
        _ => None,
    }
}
