//! Which bits of a result, and which conditions, depend on bits that nothing has written.
//!
//! Bit fields and padding put such bits beside good ones, so a bit counts only if it could change the outcome.

use thumb::{DataOp, Shift};

/// One bit for each pair of opposite conditions, in the order of their encodings.
pub const EQUAL: u8 = 1;
pub const CARRY: u8 = 1 << 1;
const NEGATIVE: u8 = 1 << 2;
const HIGHER: u8 = 1 << 4;
const AT_LEAST: u8 = 1 << 5;
const GREATER: u8 = 1 << 6;
pub const EVERY_CONDITION: u8 = 0x7F;

const SIGN: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub struct Bits {
    pub value: u32,
    pub unwritten: u32,
}

impl Bits {
    fn least(self) -> u32 {
        self.value & !self.unwritten
    }

    fn most(self) -> u32 {
        self.value | self.unwritten
    }

    fn inverted(self) -> Bits {
        Bits { value: !self.value, ..self }
    }

    /// In unsigned order, these compare as the originals do in signed order.
    fn signed(self) -> Bits {
        Bits { value: self.value ^ SIGN, ..self }
    }

    pub fn may_be_zero_or_not(self) -> bool {
        self.unwritten != 0 && self.least() == 0
    }
}

#[inline(always)]
pub fn shifted(value: u32, shift: Shift, amount: u32) -> u32 {
    match shift {
        Shift::Lsl => value.checked_shl(amount).unwrap_or(0),
        Shift::Lsr => value.checked_shr(amount).unwrap_or(0),
        Shift::Asr => (value as i32 >> amount.min(31)) as u32,
        Shift::Ror => value.rotate_right(amount),
        Shift::Rrx => value >> 1,
    }
}

/// The lowest of these bits, and all above it.
pub fn upwards(unwritten: u32) -> u32 {
    unwritten | unwritten.wrapping_neg()
}

/// The result, leaving aside any carry that comes in.
pub fn result(op: DataOp, a: Bits, b: Bits) -> Bits {
    let either = a.unwritten | b.unwritten;
    let between = |low: u32, high: u32| Bits { value: low, unwritten: either | low ^ high };
    match op {
        DataOp::And | DataOp::Tst => Bits { value: a.value & b.value, unwritten: either & a.most() & b.most() },
        DataOp::Orr => Bits { value: a.value | b.value, unwritten: either & !a.least() & !b.least() },
        DataOp::Bic => result(DataOp::And, a, b.inverted()),
        DataOp::Orn => result(DataOp::Orr, a, b.inverted()),
        DataOp::Eor | DataOp::Teq => Bits { value: a.value ^ b.value, unwritten: either },
        DataOp::Mov => b,
        DataOp::Mvn => b.inverted(),
        DataOp::Add | DataOp::Adc | DataOp::Cmn => {
            between(a.least().wrapping_add(b.least()), a.most().wrapping_add(b.most()))
        }
        DataOp::Sub | DataOp::Sbc | DataOp::Cmp => {
            between(a.least().wrapping_sub(b.most()), a.most().wrapping_sub(b.least()))
        }
        DataOp::Rsb => result(DataOp::Sub, b, a),
    }
}

/// The conditions that are open after an operation that sets the flags.
pub fn open_conditions(op: DataOp, a: Bits, b: Bits) -> u8 {
    let (outcome, set) = (result(op, a, b), |condition: u8, is_open: bool| if is_open { condition } else { 0 });
    let negative = set(NEGATIVE, outcome.unwritten & SIGN != 0);
    let is_below_open = |a: Bits, b: Bits| (a.least() < b.most()) != (a.most() < b.least());
    let compared = |a: Bits, b: Bits| {
        set(EQUAL, result(DataOp::Eor, a, b).may_be_zero_or_not())
            | set(CARRY, is_below_open(a, b))
            | set(HIGHER, is_below_open(b, a))
            | set(AT_LEAST, is_below_open(a.signed(), b.signed()))
            | set(GREATER, is_below_open(b.signed(), a.signed()))
            | negative
    };
    match op {
        DataOp::Sub | DataOp::Sbc | DataOp::Cmp => compared(a, b),
        DataOp::Rsb => compared(b, a),
        DataOp::Add | DataOp::Cmn if b.unwritten == 0 => compared(a, Bits { value: b.value.wrapping_neg(), ..b }),
        _ => set(EQUAL | GREATER, outcome.may_be_zero_or_not()) | set(NEGATIVE | AT_LEAST | GREATER, negative != 0),
    }
}
