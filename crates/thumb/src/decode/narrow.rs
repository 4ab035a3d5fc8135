//! The 16-bit encodings.

use super::{Bits, control, immediate_shift, shift_kind, sign_extend};
use crate::{Address, DataOp, Extension, Indexing, ItState, Offset, Operand, Operation, Product, Register, UnaryOp};

pub(super) fn decode(bits: Bits, pc: u32, in_it: bool) -> Option<Operation> {
    let (r0, r3, r6, r8) = (bits.low_register(0), bits.low_register(3), bits.low_register(6), bits.low_register(8));
    let (imm5, imm8, load) = (bits.field(6, 5), bits.field(0, 8), bits.is_set(11));
    let group = bits.field(11, 5);
    Some(match group {
        0..=2 => {
            let (shift, amount) = immediate_shift(group, imm5 as u8);
            data(DataOp::Mov, !in_it, r0, r0, Operand::Register { rm: r3, shift, amount })
        }
        3 => {
            let operand = if bits.is_set(10) { Operand::Immediate(r6.0.into()) } else { Operand::plain(r6) };
            data(if bits.is_set(9) { DataOp::Sub } else { DataOp::Add }, !in_it, r0, r3, operand)
        }
        4..=7 => {
            let op = [DataOp::Mov, DataOp::Cmp, DataOp::Add, DataOp::Sub][group as usize & 3];
            data(op, !in_it, r8, r8, Operand::Immediate(imm8))
        }
        8 if bits.is_set(10) => high_registers(bits),
        8 => low_registers(bits, !in_it),
        9 => transfer(true, 4, r8, Address::at(Register::PC, imm8 as i16 * 4)),
        10 | 11 => {
            let address =
                Address { base: r3, offset: Offset::Register { rm: r6, shift: 0 }, indexing: Indexing::Offset };
            let kind = bits.field(9, 3) as usize;
            let bytes = [4, 2, 1, 1, 4, 2, 1, 2][kind];
            Operation::Transfer { load: kind >= 3, bytes, signed: kind & 3 == 3, unprivileged: false, rt: r0, address }
        }
        12 | 13 => transfer(load, 4, r0, Address::at(r3, imm5 as i16 * 4)),
        14 | 15 => transfer(load, 1, r0, Address::at(r3, imm5 as i16)),
        16 | 17 => transfer(load, 2, r0, Address::at(r3, imm5 as i16 * 2)),
        18 | 19 => transfer(load, 4, r8, Address::at(Register::SP, imm8 as i16 * 4)),
        20 => data(DataOp::Add, false, r8, Register::PC, Operand::Immediate(imm8 * 4)),
        21 => data(DataOp::Add, false, r8, Register::SP, Operand::Immediate(imm8 * 4)),
        22 | 23 => miscellaneous(bits, pc)?,
        24 | 25 if imm8 != 0 => {
            let writeback = !(load && bits.is_set(r8.0.into()));
            Operation::Multiple { load, decrement: false, writeback, rn: r8, list: imm8 as u16 }
        }
        26 | 27 => match bits.field(8, 4) {
            14 => Operation::PermanentlyUndefined(imm8 as u16),
            15 => Operation::SupervisorCall(imm8 as u8),
            _ => Operation::Branch { link: false, target: pc.wrapping_add(sign_extend(imm8 << 1, 9)) },
        },
        28 => Operation::Branch { link: false, target: pc.wrapping_add(sign_extend(bits.field(0, 11) << 1, 12)) },
        _ => return None,
    })
}

fn data(op: DataOp, set_flags: bool, rd: Register, rn: Register, operand: Operand) -> Operation {
    Operation::Data { op, set_flags: set_flags || op.is_comparison(), rd, rn, operand }
}

fn transfer(load: bool, bytes: u8, rt: Register, address: Address) -> Operation {
    Operation::Transfer { load, bytes, signed: false, unprivileged: false, rt, address }
}

fn low_registers(bits: Bits, set_flags: bool) -> Operation {
    let (rd, rm) = (bits.low_register(0), bits.low_register(3));
    let shifted = |kind| (DataOp::Mov, Operand::ShiftedByRegister { rm: rd, shift: shift_kind(kind), rs: rm });
    let plain = |op| (op, Operand::plain(rm));
    let (op, operand) = match bits.field(6, 4) {
        0 => plain(DataOp::And),
        1 => plain(DataOp::Eor),
        kind @ 2..=4 => shifted(kind - 2),
        5 => plain(DataOp::Adc),
        6 => plain(DataOp::Sbc),
        7 => shifted(3),
        8 => plain(DataOp::Tst),
        9 => return data(DataOp::Rsb, set_flags, rd, rm, Operand::Immediate(0)),
        10 => plain(DataOp::Cmp),
        11 => plain(DataOp::Cmn),
        12 => plain(DataOp::Orr),
        13 => return Operation::Multiply { product: Product::Low { set_flags }, rd, rn: rm, rm: rd, ra: None },
        14 => plain(DataOp::Bic),
        _ => plain(DataOp::Mvn),
    };
    data(op, set_flags, rd, rd, operand)
}

fn high_registers(bits: Bits) -> Operation {
    let (rd, rm) = (Register(bits.byte(7, 1) << 3 | bits.byte(0, 3)), bits.register(3));
    let op = match bits.field(8, 2) {
        0 => DataOp::Add,
        1 => DataOp::Cmp,
        2 => DataOp::Mov,
        _ if bits.field(0, 3) == 4 => return Operation::BranchNonSecure { link: bits.is_set(7), rm },
        _ => return Operation::BranchExchange { link: bits.is_set(7), rm },
    };
    data(op, false, rd, rd, Operand::plain(rm))
}

fn miscellaneous(bits: Bits, pc: u32) -> Option<Operation> {
    let (rd, rm) = (bits.low_register(0), bits.low_register(3));
    Some(match bits.field(8, 4) {
        0 => {
            let op = if bits.is_set(7) { DataOp::Sub } else { DataOp::Add };
            data(op, false, Register::SP, Register::SP, Operand::Immediate(bits.field(0, 7) * 4))
        }
        1 | 3 | 9 | 11 => {
            let target = pc.wrapping_add(bits.field(9, 1) << 6 | bits.field(3, 5) << 1);
            Operation::CompareBranch { nonzero: bits.is_set(11), rn: rd, target }
        }
        2 => {
            let from = if bits.is_set(6) { Extension::Byte } else { Extension::Half };
            Operation::Extend { signed: !bits.is_set(7), from, rd, rn: None, rm, rotation: 0 }
        }
        4 | 5 | 12 | 13 if bits.field(0, 9) != 0 => {
            let load = bits.is_set(11);
            let list = (bits.field(0, 8) | bits.field(8, 1) << if load { 15 } else { 14 }) as u16;
            Operation::Multiple { load, decrement: !load, writeback: true, rn: Register::SP, list }
        }
        6 if bits.field(5, 3) == 3 && bits.field(2, 2) == 0 => {
            Operation::ChangeState { disable: bits.is_set(4), primask: bits.is_set(1), faultmask: bits.is_set(0) }
        }
        10 => {
            let op = [Some(UnaryOp::Rev), Some(UnaryOp::Rev16), None, Some(UnaryOp::Revsh)][bits.field(6, 2) as usize]?;
            Operation::Unary { op, rd, rm }
        }
        14 => Operation::Breakpoint(bits.byte(0, 8)),
        15 if bits.field(0, 4) == 0 => control::hint(bits.byte(4, 4)),
        15 if bits.field(4, 4) != 15 => Operation::IfThen(ItState(bits.byte(0, 8))),
        _ => return None,
    })
}
