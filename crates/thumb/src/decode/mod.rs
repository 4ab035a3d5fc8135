//! From bits to operations, following the encoding tables of the ARMv7-M Architecture Reference Manual, chapter A5,
//! with what ARMv8-M adds.
//!
//! Of the encodings that the manual calls UNPREDICTABLE, those with an evident meaning get it, and the rest are undefined.

mod control;
mod data;
mod float;
mod memory;
mod multiply;
mod narrow;

use super::{Condition, Operation, Register, Shift};

/// The operation, and the condition if the encoding carries its own.
pub(super) fn operation(address: u32, encoding: u32, length: u32, in_it: bool) -> (Operation, Option<Condition>) {
    let (bits, pc) = (Bits(encoding), address.wrapping_add(4));
    let (operation, condition) = if length == 2 {
        (narrow::decode(bits, pc, in_it), (bits.field(12, 4) == 13).then(|| bits.byte(8, 4)))
    } else {
        (wide(bits, pc), (encoding & 0xF800_D000 == 0xF000_8000).then(|| bits.byte(22, 4)))
    };
    (operation.unwrap_or(Operation::Undefined), condition.filter(|&code| code < 14).map(Condition::from_bits))
}

fn wide(bits: Bits, pc: u32) -> Option<Operation> {
    match bits.field(24, 5) {
        0b01000 | 0b01001 if bits.is_set(22) => memory::dual_or_exclusive(bits),
        0b01000 | 0b01001 => memory::multiple(bits),
        0b01010 | 0b01011 => data::shifted_register(bits),
        0b10000..=0b10111 if bits.is_set(15) => control::decode(bits, pc),
        0b10000..=0b10111 if bits.is_set(25) => data::plain_immediate(bits),
        0b10000..=0b10111 => data::modified_immediate(bits),
        0b11000 | 0b11001 => memory::single(bits),
        0b11010 => data::register(bits),
        0b11011 if bits.is_set(23) => multiply::long(bits),
        0b11011 => multiply::short(bits),
        0b01111 | 0b11111 => None,
        _ if bits.0 & 0xFFE0_FFFF == 0xEC20_0A00 => {
            Some(Operation::LazyFloat { load: bits.is_set(20), rn: bits.optional_register(16)? })
        }
        _ if bits.field(9, 3) == 0b101 => float::decode(bits).map(Operation::Float),
        _ => Some(Operation::Coprocessor),
    }
}

/// An encoding, with fields named by their lowest bit.
#[derive(Clone, Copy)]
struct Bits(u32);

impl Bits {
    fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    fn byte(self, lowest: u32, width: u32) -> u8 {
        self.field(lowest, width) as u8
    }

    fn is_set(self, bit: u32) -> bool {
        self.0 >> bit & 1 != 0
    }

    fn register(self, lowest: u32) -> Register {
        Register(self.byte(lowest, 4))
    }

    fn low_register(self, lowest: u32) -> Register {
        Register(self.byte(lowest, 3))
    }

    /// A register field in which 15 means that there is none.
    fn optional_register(self, lowest: u32) -> Option<Register> {
        Some(self.register(lowest)).filter(|&register| register != Register::PC)
    }

    /// A destination register that may not be the PC.
    fn destination(self) -> Option<Register> {
        self.optional_register(8)
    }
}

fn sign_extend(value: u32, width: u32) -> u32 {
    ((value << (32 - width)) as i32 >> (32 - width)) as u32
}

fn shift_kind(kind: u32) -> Shift {
    [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror][kind as usize & 3]
}

/// An amount of zero stands for 32 in right shifts, and for `rrx` in a rotation.
fn immediate_shift(kind: u32, amount: u8) -> (Shift, u8) {
    match (shift_kind(kind), amount) {
        (shift @ (Shift::Lsr | Shift::Asr), 0) => (shift, 32),
        (Shift::Ror, 0) => (Shift::Rrx, 1),
        other => other,
    }
}

fn signed_offset(magnitude: u32, add: bool) -> i16 {
    if add { magnitude as i16 } else { -(magnitude as i16) }
}
