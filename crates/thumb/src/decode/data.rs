//! The 32-bit data-processing encodings.

use super::{Bits, immediate_shift, shift_kind};
use crate::{DataOp, Extension, LaneMode, Lanes, Operand, Operation, Register, Shift, UnaryOp};

fn imm12(bits: Bits) -> u32 {
    bits.field(26, 1) << 11 | bits.field(12, 3) << 8 | bits.field(0, 8)
}

fn imm5(bits: Bits) -> u8 {
    bits.byte(12, 3) << 2 | bits.byte(6, 2)
}

pub(super) fn modified_immediate(bits: Bits) -> Option<Operation> {
    let packed = imm12(bits);
    let operand = match [1, 0x0001_0001, 0x0100_0100, 0x0101_0101].get(packed as usize >> 8) {
        Some(pattern) => Operand::Immediate((packed & 0xFF) * pattern),
        None => Operand::Rotated((0x80 | packed & 0x7F).rotate_right(packed >> 7)),
    };
    with_operand(bits, operand)
}

pub(super) fn shifted_register(bits: Bits) -> Option<Operation> {
    let (shift, amount) = immediate_shift(bits.field(4, 2), imm5(bits));
    let rm = bits.register(0);
    if bits.is_set(15) {
        None
    } else if bits.field(20, 5) == 0b01100 && !bits.is_set(4) {
        Some(Operation::Pack { top: bits.is_set(5), rd: bits.destination()?, rn: bits.register(16), rm, amount })
    } else {
        with_operand(bits, Operand::Register { rm, shift, amount })
    }
}

fn with_operand(bits: Bits, operand: Operand) -> Option<Operation> {
    let (set_flags, rd, rn) = (bits.is_set(20), bits.register(8), bits.register(16));
    let unless_comparing = |op, comparison| if rd == Register::PC && set_flags { comparison } else { op };
    let unless_moving = |op, moving| if rn == Register::PC { moving } else { op };
    let op = match bits.field(21, 4) {
        0 => unless_comparing(DataOp::And, DataOp::Tst),
        1 => DataOp::Bic,
        2 => unless_moving(DataOp::Orr, DataOp::Mov),
        3 => unless_moving(DataOp::Orn, DataOp::Mvn),
        4 => unless_comparing(DataOp::Eor, DataOp::Teq),
        8 => unless_comparing(DataOp::Add, DataOp::Cmn),
        10 => DataOp::Adc,
        11 => DataOp::Sbc,
        13 => unless_comparing(DataOp::Sub, DataOp::Cmp),
        14 => DataOp::Rsb,
        _ => return None,
    };
    (rd != Register::PC || op.is_comparison()).then_some(Operation::Data { op, set_flags, rd, rn, operand })
}

pub(super) fn plain_immediate(bits: Bits) -> Option<Operation> {
    let (rd, rn) = (bits.destination()?, bits.register(16));
    let wide = |op, value: u32| Operation::Data { op, set_flags: false, rd, rn, operand: Operand::Wide(value as u16) };
    let imm16 = bits.field(16, 4) << 12 | imm12(bits);
    let (signed, position, last) = (!bits.is_set(23), imm5(bits), bits.byte(0, 5));
    Some(match bits.field(20, 5) {
        0b00000 => wide(DataOp::Add, imm12(bits)),
        0b01010 => wide(DataOp::Sub, imm12(bits)),
        0b00100 => wide(DataOp::Mov, imm16),
        0b01100 => Operation::MoveTop { rd, value: imm16 as u16 },
        _ if bits.is_set(26) || bits.is_set(5) => return None,
        0b10000 | 0b10010 | 0b11000 | 0b11010 => {
            let halves = bits.is_set(21) && position == 0;
            if halves && last > 15 {
                return None;
            }
            let shift = if bits.is_set(21) && !halves { Shift::Asr } else { Shift::Lsl };
            Operation::Saturate { signed, halves, bits: last + u8::from(signed), rd, rn, shift, amount: position }
        }
        0b10100 | 0b11100 if position + last < 32 => {
            Operation::Extract { signed, rd, rn, lsb: position, width: last + 1 }
        }
        0b10110 => Operation::Insert {
            rd,
            rn: bits.optional_register(16),
            lsb: position,
            width: last.checked_sub(position)? + 1,
        },
        _ => return None,
    })
}

pub(super) fn register(bits: Bits) -> Option<Operation> {
    if bits.field(12, 4) != 15 {
        return None;
    }
    let (rd, rn, rm) = (bits.destination()?, bits.register(16), bits.register(0));
    let unary = |op| (rn == rm).then_some(Operation::Unary { op, rd, rm });
    match (bits.field(20, 4), bits.field(4, 4)) {
        (0..=7, 0) => {
            let operand = Operand::ShiftedByRegister { rm: rn, shift: shift_kind(bits.field(21, 2)), rs: rm };
            Some(Operation::Data { op: DataOp::Mov, set_flags: bits.is_set(20), rd, rn, operand })
        }
        (kind @ 0..=5, 8..=11) => Some(Operation::Extend {
            signed: kind & 1 == 0,
            from: [Extension::Half, Extension::TwoBytes, Extension::Byte][kind as usize / 2],
            rd,
            rn: bits.optional_register(16),
            rm,
            rotation: bits.byte(4, 2) * 8,
        }),
        (kind @ 8..=15, 0..=7) => {
            let lanes = match kind & 7 {
                0 => Lanes::Add8,
                1 => Lanes::Add16,
                2 => Lanes::Asx,
                4 => Lanes::Sub8,
                5 => Lanes::Sub16,
                6 => Lanes::Sax,
                _ => return None,
            };
            let mode = *[LaneMode::Wrap, LaneMode::Saturate, LaneMode::Halve].get(bits.field(4, 2) as usize)?;
            Some(Operation::Parallel { lanes, mode, signed: !bits.is_set(6), rd, rn, rm })
        }
        (8, 8..=11) => Some(Operation::SaturatingAdd { subtract: bits.is_set(5), double: bits.is_set(4), rd, rm, rn }),
        (9, 8) => unary(UnaryOp::Rev),
        (9, 9) => unary(UnaryOp::Rev16),
        (9, 10) => unary(UnaryOp::Rbit),
        (9, 11) => unary(UnaryOp::Revsh),
        (10, 8) => Some(Operation::Select { rd, rn, rm }),
        (11, 8) => unary(UnaryOp::Clz),
        _ => None,
    }
}
