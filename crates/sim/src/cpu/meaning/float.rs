//! The FPU's moves, loads and stores, and the ordinary cases of single-precision arithmetic.
//!
//! A result that is rounded to nearest, and is neither tiny nor huge nor a NaN, is the same on any host, and can raise
//! only the inexact flag. Once that flag is set the host's own arithmetic will do. Every other case is declined, and
//! `fpu` computes it.

use super::transfer::require_alignment;
use super::{Action, Datapath, FLOAT_STATUS, Flag, Jump, Op, Operands, Outcome};

pub const SIGN: u32 = 1 << 31;
const SMALLEST_NORMAL: u32 = 0x0080_0000;
const INFINITY: u32 = 0x7F80_0000;
const TWO_TO_THE_31: u32 = 0x4F00_0000;

const INEXACT: u32 = 1 << 4;
const FLUSH_TO_ZERO: u32 = 1 << 24;
const ROUNDING_MODE: u32 = 3 << 22;

/// The bits of `extra` in arithmetic.
pub const NEGATES_M: u8 = 1;
pub const NEGATES_D: u8 = 2;
pub const NEGATES_RESULT: u8 = 4;

/// An operation on up to three words that hold single-precision numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FloatOp {
    Add,
    Multiply,
    Divide,
    MultiplyAdd,
    SquareRoot,
    FromSigned,
    FromUnsigned,
    /// Rounds towards zero.
    ToSigned,
    /// Both of these are 0 beside a NaN.
    Less,
    NotLess,
}

impl FloatOp {
    #[inline(always)]
    pub fn of(self, [first, second, third]: [u32; 3]) -> u32 {
        let (a, b) = (f32::from_bits(first), f32::from_bits(second));
        match self {
            FloatOp::Add => (a + b).to_bits(),
            FloatOp::Multiply => (a * b).to_bits(),
            FloatOp::Divide => (a / b).to_bits(),
            FloatOp::MultiplyAdd => a.mul_add(b, f32::from_bits(third)).to_bits(),
            FloatOp::SquareRoot => a.sqrt().to_bits(),
            FloatOp::FromSigned => (first as i32 as f32).to_bits(),
            FloatOp::FromUnsigned => (first as f32).to_bits(),
            FloatOp::ToSigned => a as i32 as u32,
            FloatOp::Less => (a < b) as u32,
            FloatOp::NotLess => (a >= b) as u32,
        }
    }
}

/// Declines unless these bits of the FPSCR are as wanted.
#[inline(always)]
fn require_status<P: Datapath>(path: &mut P, bits: u32, wanted: u32) -> Outcome {
    path.claim_float()?;
    let status = path.float(FLOAT_STATUS);
    let present = path.with(Op::And, status, bits);
    let difference = path.with(Op::Xor, present, wanted);
    path.decline_if(difference)
}

#[inline(always)]
fn negated<P: Datapath>(path: &mut P, value: P::Word, negates: bool) -> P::Word {
    path.with(Op::Xor, value, if negates { SIGN } else { 0 })
}

#[inline(always)]
fn is_zero<P: Datapath>(path: &mut P, value: P::Word) -> P::Word {
    let magnitude = path.with(Op::And, value, !SIGN);
    path.with(Op::Equal, magnitude, 0)
}

/// Computes, and declines unless the result is ordinary or a zero that did not underflow.
#[inline(always)]
fn ordinary<P: Datapath>(path: &mut P, op: FloatOp, operands: [P::Word; 3]) -> Outcome<P::Word> {
    let result = path.apply_float(op, operands);
    let zero_is_exact = if matches!(op, FloatOp::Multiply | FloatOp::MultiplyAdd | FloatOp::Divide) {
        let (first, second) = (is_zero(path, operands[0]), is_zero(path, operands[1]));
        path.apply(Op::Or, first, second)
    } else {
        path.constant(1)
    };
    let (magnitude, zero) = (path.with(Op::And, result, !SIGN), is_zero(path, result));
    let above_smallest = path.with(Op::Subtract, magnitude, SMALLEST_NORMAL + 1);
    let is_normal = path.with(Op::Below, above_smallest, INFINITY - SMALLEST_NORMAL - 1);
    let is_ordinary = path.select(zero, zero_is_exact, is_normal);
    let is_unusual = path.with(Op::Equal, is_ordinary, 0);
    path.decline_if(is_unusual)?;
    Ok(result)
}

/// From registers `n` and `m`, and for a fused multiplication `d` too.
#[inline(always)]
pub fn arithmetic<P: Datapath>(path: &mut P, o: Operands, op: FloatOp, accumulates: bool) -> Outcome {
    require_status(path, ROUNDING_MODE | FLUSH_TO_ZERO | INEXACT, INEXACT)?;
    let (n, m) = (path.float(o.n), path.float(o.m));
    let d = if accumulates || matches!(op, FloatOp::MultiplyAdd) { path.float(o.d) } else { n };
    let (m, d) = (negated(path, m, o.extra & NEGATES_M != 0), negated(path, d, o.extra & NEGATES_D != 0));
    let mut result = ordinary(path, op, [n, m, d])?;
    if accumulates {
        result = ordinary(path, FloatOp::Add, [d, result, d])?;
    }
    let result = negated(path, result, o.extra & NEGATES_RESULT != 0);
    path.set_float(o.d, result);
    Ok(())
}

/// `extra` says that the integer is signed.
#[inline(always)]
pub fn to_integer<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    require_status(path, FLUSH_TO_ZERO | INEXACT, INEXACT)?;
    let (m, largest) = (path.float(o.m), path.constant(TWO_TO_THE_31 - 1));
    let size = path.with(Op::And, m, if o.extra != 0 { !SIGN } else { !0 });
    let is_too_large = path.apply(Op::Below, largest, size);
    path.decline_if(is_too_large)?;
    let result = path.apply_float(FloatOp::ToSigned, [m; 3]);
    path.set_float(o.d, result);
    Ok(())
}

/// Register `d` against `m`, or if `extra` is set against zero.
#[inline(always)]
pub fn compare<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    require_status(path, FLUSH_TO_ZERO, 0)?;
    let (a, b) = (path.float(o.d), if o.extra != 0 { path.constant(0) } else { path.float(o.m) });
    let (less, greater) = (path.apply_float(FloatOp::Less, [a, b, b]), path.apply_float(FloatOp::Less, [b, a, a]));
    let not_less = path.apply_float(FloatOp::NotLess, [a, b, b]);
    let is_unordered = path.apply(Op::Equal, less, not_less);
    path.decline_if(is_unordered)?;
    let (if_less, if_equal, if_greater) = (path.constant(8 << 28), path.constant(6 << 28), path.constant(2 << 28));
    let otherwise = path.select(greater, if_greater, if_equal);
    let (flags, status) = (path.select(less, if_less, otherwise), path.float(FLOAT_STATUS));
    let rest = path.with(Op::And, status, !0 >> 4);
    let status = path.apply(Op::Or, rest, flags);
    path.set_float(FLOAT_STATUS, status);
    Ok(())
}

/// `vmrs APSR_nzcv, fpscr`.
#[inline(always)]
pub fn copy_flags<P: Datapath>(path: &mut P) -> Outcome {
    path.claim_float()?;
    let status = path.float(FLOAT_STATUS);
    for (flag, position) in [(Flag::N, 31), (Flag::Z, 30), (Flag::C, 29), (Flag::V, 28)] {
        let lowest = path.with(Op::ShiftRight, status, position);
        let bit = path.with(Op::And, lowest, 1);
        path.set_flag(flag, bit);
    }
    Ok(())
}

/// The bits of register `m` that the mask `constant` keeps, negated as `extra` says.
#[inline(always)]
pub fn copy<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    path.claim_float()?;
    let m = path.float(o.m);
    let kept = path.with(Op::And, m, o.constant);
    let result = negated(path, kept, o.extra & NEGATES_M != 0);
    path.set_float(o.d, result);
    Ok(())
}

/// Core register `n` plus `constant`.
#[inline(always)]
pub fn from_core<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    path.claim_float()?;
    let n = path.get(o.n);
    let result = path.with(Op::Add, n, o.constant);
    path.set_float(o.d, result);
    Ok(())
}

#[inline(always)]
pub fn to_core<P: Datapath>(action: Action, path: &mut P, o: Operands) -> Outcome {
    path.claim_float()?;
    let value = path.float(o.m);
    action.write(path, o.d, value, Jump::Plain)
}

/// `m` words from register `d` on, at `n` plus `constant`. The base then moves by `extra` words, as a signed byte.
#[inline(always)]
pub fn transfer<P: Datapath>(action: Action, path: &mut P, o: Operands, load: bool) -> Outcome {
    path.claim_float()?;
    let base = path.get(o.n);
    let moved = path.with(Op::Add, base, (4 * o.extra as i8 as i32) as u32);
    let moved = if o.extra == 0 { None } else { Some(action.admit(path, o.n, moved)?) };
    require_alignment(path, base)?;
    for word in 0..o.m {
        let (register, address) =
            ((o.d + word) % 32, path.with(Op::Add, base, o.constant.wrapping_add(4 * word as u32)));
        if load {
            let value = path.load(4, address)?;
            path.set_float(register, value);
        } else {
            let value = path.float(register);
            path.store(4, address, value)?;
        }
    }
    if let Some(moved) = moved {
        path.set(o.n, moved);
    }
    Ok(())
}
