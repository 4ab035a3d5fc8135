//! Arithmetic, logic, shifts, multiplication and bit fields. Results go to register `d`.

use super::{Action, Alu, Datapath, Flag, Form, Jump, Op, Operands, Outcome};
use thumb::{Shift, UnaryOp};

#[inline(always)]
pub fn data<P: Datapath>(action: Action, path: &mut P, o: Operands, op: Alu, form: Form, flags: bool) -> Outcome {
    let is_logical = !matches!(op, Alu::Add | Alu::Adc | Alu::Sub | Alu::Sbc | Alu::Rsb);
    let (b, carry) = second_operand(path, o, form, flags && is_logical);
    let b = if matches!(op, Alu::Bic | Alu::Orn | Alu::Mvn | Alu::Sbc) { path.with(Op::Xor, b, !0) } else { b };
    let a = if matches!(op, Alu::Mov | Alu::Mvn) { b } else { path.get(o.n) };
    let carry_in = if matches!(op, Alu::Adc | Alu::Sbc) { Some(path.flag(Flag::C)) } else { None };
    let result = match op {
        Alu::And | Alu::Bic => path.apply(Op::And, a, b),
        Alu::Orr | Alu::Orn => path.apply(Op::Or, a, b),
        Alu::Eor => path.apply(Op::Xor, a, b),
        Alu::Mov | Alu::Mvn => b,
        Alu::Add | Alu::Adc | Alu::Sbc => add(path, a, b, carry_in),
        Alu::Sub => path.apply(Op::Subtract, a, b),
        Alu::Rsb => path.apply(Op::Subtract, b, a),
    };
    action.write(path, o.d, result, Jump::Plain)?;
    if flags {
        set_nz(path, result);
        match (op, carry) {
            (Alu::Add | Alu::Adc | Alu::Sbc, _) => set_sum_flags(path, a, b, carry_in, result),
            (Alu::Sub, _) => set_difference_flags(path, a, b, result),
            (Alu::Rsb, _) => set_difference_flags(path, b, a, result),
            (_, Some(carry)) => path.set_flag(Flag::C, carry),
            (_, None) => {}
        }
    }
    Ok(())
}

/// The operand, and the shifter's carry if it is wanted and there is one.
#[inline(always)]
fn second_operand<P: Datapath>(path: &mut P, o: Operands, form: Form, carries: bool) -> (P::Word, Option<P::Word>) {
    let m = if matches!(form, Form::Constant) { path.constant(o.constant) } else { path.get(o.m) };
    let (value, last_bit_out) = match form {
        Form::Constant if o.extra != 0 => (m, 31),
        Form::Constant | Form::Register => return (m, None),
        Form::Left => (path.with(Op::ShiftLeft, m, o.constant), 32 - o.constant),
        Form::Right => (path.with(Op::ShiftRight, m, o.constant), o.constant - 1),
        Form::Shifted => return shifted(path, m, o, carries),
    };
    (value, if carries { Some(bit(path, m, last_bit_out)) } else { None })
}

#[inline(always)]
fn shifted<P: Datapath>(path: &mut P, m: P::Word, o: Operands, carries: bool) -> (P::Word, Option<P::Word>) {
    if o.extra == Shift::Rrx as u8 {
        let carry = path.flag(Flag::C);
        let (top, rest) = (path.with(Op::ShiftLeft, carry, 31), path.with(Op::ShiftRight, m, 1));
        return (path.apply(Op::Or, top, rest), if carries { Some(bit(path, m, 0)) } else { None });
    }
    let by_register = path.get((o.constant >> 8) as u8);
    let sum = path.with(Op::Add, by_register, o.constant);
    let amount = path.with(Op::And, sum, 0xFF);
    let value = shift(path, o.extra, m, amount);
    if !carries {
        return (value, None);
    }
    // One place earlier, the last bit to leave lies at the edge.
    let one_less = path.with(Op::Subtract, amount, 1);
    let almost = shift(path, o.extra, m, one_less);
    let (carry, old) = (bit(path, almost, if o.extra == Shift::Lsl as u8 { 31 } else { 0 }), path.flag(Flag::C));
    (value, Some(path.select(amount, carry, old)))
}

/// A shift by any amount. `kind` is the number of a [`Shift`].
#[inline(always)]
fn shift<P: Datapath>(path: &mut P, kind: u8, value: P::Word, amount: P::Word) -> P::Word {
    let (near, far) = if kind == Shift::Lsl as u8 {
        (path.apply(Op::ShiftLeft, value, amount), path.constant(0))
    } else if kind == Shift::Lsr as u8 {
        (path.apply(Op::ShiftRight, value, amount), path.constant(0))
    } else if kind == Shift::Asr as u8 {
        (path.apply(Op::ShiftRightSigned, value, amount), path.with(Op::ShiftRightSigned, value, 31))
    } else {
        return path.apply(Op::RotateRight, value, amount);
    };
    let is_near = path.with(Op::Below, amount, 32);
    path.select(is_near, near, far)
}

#[inline(always)]
fn bit<P: Datapath>(path: &mut P, value: P::Word, position: u32) -> P::Word {
    let lowest = path.with(Op::ShiftRight, value, position);
    path.with(Op::And, lowest, 1)
}

#[inline(always)]
fn add<P: Datapath>(path: &mut P, a: P::Word, b: P::Word, carry: Option<P::Word>) -> P::Word {
    let sum = path.apply(Op::Add, a, b);
    if let Some(carry) = carry { path.apply(Op::Add, sum, carry) } else { sum }
}

#[inline(always)]
fn set_nz<P: Datapath>(path: &mut P, result: P::Word) {
    let (negative, zero) = (path.with(Op::Less, result, 0), path.with(Op::Equal, result, 0));
    path.set_flag(Flag::N, negative);
    path.set_flag(Flag::Z, zero);
}

#[inline(always)]
fn set_sum_flags<P: Datapath>(path: &mut P, a: P::Word, b: P::Word, carry_in: Option<P::Word>, sum: P::Word) {
    let (carry, overflow) = (fell(path, Op::Below, a, carry_in, sum), sum_overflows(path, a, b, carry_in, sum));
    path.set_flag(Flag::C, carry);
    path.set_flag(Flag::V, overflow);
}

/// A signed sum falls exactly when the addend is negative, unless it overflows.
#[inline(always)]
fn sum_overflows<P: Datapath>(path: &mut P, a: P::Word, b: P::Word, carry: Option<P::Word>, sum: P::Word) -> P::Word {
    let (fell, should_fall) = (fell(path, Op::Less, a, carry, sum), path.with(Op::Less, b, 0));
    path.apply(Op::Xor, fell, should_fall)
}

/// Whether the sum is smaller than `a` plus the carry, in the sense of `order`.
#[inline(always)]
fn fell<P: Datapath>(path: &mut P, order: Op, a: P::Word, carry: Option<P::Word>, sum: P::Word) -> P::Word {
    let smaller = path.apply(order, sum, a);
    let Some(carry) = carry else { return smaller };
    let same = path.apply(Op::Equal, sum, a);
    path.select(same, carry, smaller)
}

#[inline(always)]
fn set_difference_flags<P: Datapath>(path: &mut P, a: P::Word, b: P::Word, difference: P::Word) {
    let (borrow, less) = (path.apply(Op::Below, a, b), path.apply(Op::Less, a, b));
    let negative = path.with(Op::Less, difference, 0);
    let (carry, overflow) = (path.with(Op::Equal, borrow, 0), path.apply(Op::Xor, less, negative));
    path.set_flag(Flag::C, carry);
    path.set_flag(Flag::V, overflow);
}

/// Register `extra`, plus or minus `n` times `m`.
#[inline(always)]
pub fn multiply<P: Datapath>(action: Action, path: &mut P, o: Operands, op: Op, flags: bool) -> Outcome {
    let (n, m, start) = (path.get(o.n), path.get(o.m), path.get(o.extra));
    let product = path.apply(Op::Multiply, n, m);
    let result = path.apply(op, start, product);
    action.write(path, o.d, result, Jump::Plain)?;
    if flags {
        set_nz(path, result);
    }
    Ok(())
}

/// Register `extra` plus the product of two halves, which start at the bits that the low bytes of `constant` give.
#[inline(always)]
pub fn multiply_halves<P: Datapath>(action: Action, path: &mut P, o: Operands) -> Outcome {
    let (n, m, start) = (path.get(o.n), path.get(o.m), path.get(o.extra));
    let (n, m) = (path.with(Op::ShiftRight, n, o.constant & 0xFF), path.with(Op::ShiftRight, m, o.constant >> 8));
    let (n, m) = (path.extend(n, 16, true), path.extend(m, 16, true));
    let product = path.apply(Op::Multiply, n, m);
    let sum = path.apply(Op::Add, product, start);
    action.write(path, o.d, sum, Jump::Plain)?;
    let (overflows, before) = (sum_overflows(path, product, start, None, sum), path.flag(Flag::Q));
    let sticky = path.apply(Op::Or, before, overflows);
    path.set_flag(Flag::Q, sticky);
    Ok(())
}

/// The high word goes to register `extra`. The old pair is added if `constant` is set.
#[inline(always)]
pub fn long_multiply<P: Datapath>(action: Action, path: &mut P, o: Operands, signed: bool) -> Outcome {
    let (n, m) = (path.get(o.n), path.get(o.m));
    let mut low = path.apply(Op::Multiply, n, m);
    let mut high = path.apply(if signed { Op::SignedHighProduct } else { Op::UnsignedHighProduct }, n, m);
    if o.constant != 0 {
        let (old_low, old_high) = (path.get(o.d), path.get(o.extra));
        low = path.apply(Op::Add, low, old_low);
        let carry = path.apply(Op::Below, low, old_low);
        high = add(path, high, old_high, Some(carry));
    }
    let (low, high) = (action.admit(path, o.d, low)?, action.admit(path, o.extra, high)?);
    path.set(o.d, low);
    path.set(o.extra, high);
    Ok(())
}

/// Register `n` by `m`. What a division by zero does depends on the CCR, so that is declined.
#[inline(always)]
pub fn divide<P: Datapath>(action: Action, path: &mut P, o: Operands, signed: bool) -> Outcome {
    let (n, m) = (path.get(o.n), path.get(o.m));
    let is_by_zero = path.with(Op::Equal, m, 0);
    path.decline_if(is_by_zero)?;
    let quotient = path.apply(if signed { Op::SignedQuotient } else { Op::UnsignedQuotient }, n, m);
    action.write(path, o.d, quotient, Jump::Plain)
}

/// Of register `m`.
#[inline(always)]
pub fn unary<P: Datapath>(action: Action, path: &mut P, o: Operands, op: UnaryOp) -> Outcome {
    let m = path.get(o.m);
    let first = path.with(if op == UnaryOp::Clz { Op::LeadingZeros } else { Op::SwapBytes }, m, 0);
    let result = match op {
        UnaryOp::Clz | UnaryOp::Rev => first,
        UnaryOp::Rev16 => path.with(Op::RotateRight, first, 16),
        UnaryOp::Revsh => path.with(Op::ShiftRightSigned, first, 16),
        // Within each byte it swaps the nibbles, then the pairs of bits, then the bits.
        UnaryOp::Rbit => {
            [(4, 0x0F0F_0F0F), (2, 0x3333_3333), (1, 0x5555_5555)].iter().fold(first, |word, &(by, low)| {
                let (lower, upper) = (path.with(Op::And, word, low), path.with(Op::And, word, !low));
                let (raised, lowered) = (path.with(Op::ShiftLeft, lower, by), path.with(Op::ShiftRight, upper, by));
                path.apply(Op::Or, raised, lowered)
            })
        }
    };
    action.write(path, o.d, result, Jump::Plain)
}

/// Register `n` plus the `constant` bits of `m` that start at bit `extra`.
#[inline(always)]
pub fn extract<P: Datapath>(action: Action, path: &mut P, o: Operands, signed: bool) -> Outcome {
    let (n, m) = (path.get(o.n), path.get(o.m));
    let rotated = path.with(Op::RotateRight, m, o.extra as u32);
    let field = path.extend(rotated, o.constant, signed);
    let result = path.apply(Op::Add, n, field);
    action.write(path, o.d, result, Jump::Plain)
}

/// Register `n`, shifted left by `extra`, replaces the bits of the mask `constant`.
#[inline(always)]
pub fn insert<P: Datapath>(action: Action, path: &mut P, o: Operands) -> Outcome {
    let (old, n) = (path.get(o.d), path.get(o.n));
    let moved = path.with(Op::ShiftLeft, n, o.extra as u32);
    let (kept, field) = (path.with(Op::And, old, !o.constant), path.with(Op::And, moved, o.constant));
    let result = path.apply(Op::Or, kept, field);
    action.write(path, o.d, result, Jump::Plain)
}

#[inline(always)]
pub fn move_top<P: Datapath>(action: Action, path: &mut P, o: Operands) -> Outcome {
    let old = path.get(o.d);
    let bottom = path.with(Op::And, old, 0xFFFF);
    let result = path.with(Op::Or, bottom, o.constant);
    action.write(path, o.d, result, Jump::Plain)
}
