//! Turns a decoded instruction into an [`Action`] and its [`Operands`].

use super::float::{NEGATES_D, NEGATES_M, NEGATES_RESULT, SIGN};
use super::{Action, Alu, FloatOp, Form, Kind, Mode, Operands};
use crate::cpu::registers::{SCRATCH, ZERO};
use thumb::FloatRegister::Single;
use thumb::{
    Address, DataOp, Extension, FloatArithmetic, FloatOperation, FloatUnary, Hint, Indexing, Instruction,
    IntegerRounding, LongProduct, Offset, Operand, Operation, Product, Register, Shift,
};

/// `None` for the rarer instructions, which only the interpreter knows.
pub fn lower(instruction: &Instruction, has_stack_limit: bool) -> Option<(Action, Operands)> {
    let (kind, operands) = arithmetic(instruction)
        .or_else(|| transfer(instruction))
        .or_else(|| control(instruction))
        .or_else(|| float(instruction))?;
    let writes = |register: Register| instruction.written_registers() >> register.0 & 1 != 0;
    let into = |register: Register| matches!(kind, Kind::Data { .. } | Kind::Load { .. }) && operands.d == register.0;
    let loads_sp = matches!(kind, Kind::Load { .. } | Kind::Dual { .. }) && [operands.d, operands.m].contains(&13);
    let stays_aligned = instruction.stack_growth().is_some_and(|bytes| bytes % 4 == 0) && !loads_sp;
    let is_irregular = into(Register::PC) || writes(Register::SP) && (has_stack_limit || !stays_aligned);
    Some((Action { kind, is_irregular }, operands))
}

fn operands(d: Register, n: u8, m: u8, extra: u8, constant: u32) -> Operands {
    Operands { d: d.0, n, m, extra, constant }
}

fn or_zero(register: Option<Register>) -> u8 {
    register.map_or(ZERO, |register| register.0)
}

fn arithmetic(instruction: &Instruction) -> Option<(Kind, Operands)> {
    Some(match instruction.operation {
        Operation::Data { op, set_flags, rd, rn, operand } => {
            let (form, second) = second_operand(instruction.address, op, rn, operand);
            let d = if op.is_comparison() { SCRATCH } else { rd.0 };
            (Kind::Data { op: alu(op), form, flags: set_flags }, Operands { d, n: rn.0, ..second })
        }
        Operation::Multiply { product, rd, rn, rm, ra } => {
            let (kind, constant) = match product {
                Product::Low { set_flags } => (Kind::Multiply { flags: set_flags }, 0),
                Product::LowSubtracted => (Kind::MultiplySubtract, 0),
                Product::Halves { n_top, m_top } => {
                    (Kind::MultiplyHalves, u32::from(m_top) << 12 | u32::from(n_top) << 4)
                }
                _ => return None,
            };
            (kind, operands(rd, rn.0, rm.0, or_zero(ra), constant))
        }
        Operation::LongMultiply { product: LongProduct::Words { signed, accumulate }, low, high, rn, rm } => {
            (Kind::LongMultiply { signed }, operands(low, rn.0, rm.0, high.0, accumulate.into()))
        }
        Operation::Divide { signed, rd, rn, rm } => (Kind::Divide { signed }, operands(rd, rn.0, rm.0, 0, 0)),
        Operation::Unary { op, rd, rm } => (Kind::Unary(op), operands(rd, 0, rm.0, 0, 0)),
        Operation::Extend { signed, from: from @ (Extension::Byte | Extension::Half), rd, rn, rm, rotation } => {
            let bits = if from == Extension::Byte { 8 } else { 16 };
            (Kind::Extract { signed }, operands(rd, or_zero(rn), rm.0, rotation, bits))
        }
        Operation::Extract { signed, rd, rn, lsb, width } => {
            (Kind::Extract { signed }, operands(rd, ZERO, rn.0, lsb, width.into()))
        }
        Operation::Insert { rd, rn, lsb, width } => {
            (Kind::Insert, operands(rd, or_zero(rn), 0, lsb, u32::MAX >> (32 - width) << lsb))
        }
        Operation::MoveTop { rd, value } => (Kind::MoveTop, operands(rd, 0, 0, 0, u32::from(value) << 16)),
        Operation::Hint(Hint::Nop | Hint::Yield) => (Kind::Nothing, Operands::default()),
        _ => return None,
    })
}

fn alu(op: DataOp) -> Alu {
    match op {
        DataOp::And | DataOp::Tst => Alu::And,
        DataOp::Bic => Alu::Bic,
        DataOp::Orr => Alu::Orr,
        DataOp::Orn => Alu::Orn,
        DataOp::Eor | DataOp::Teq => Alu::Eor,
        DataOp::Mov => Alu::Mov,
        DataOp::Mvn => Alu::Mvn,
        DataOp::Add | DataOp::Cmn => Alu::Add,
        DataOp::Adc => Alu::Adc,
        DataOp::Sub | DataOp::Cmp => Alu::Sub,
        DataOp::Sbc => Alu::Sbc,
        DataOp::Rsb => Alu::Rsb,
    }
}

fn second_operand(address: u32, op: DataOp, rn: Register, operand: Operand) -> (Form, Operands) {
    let shifted = |rm: Register, shift: Shift, constant: u32| operands(Register(0), 0, rm.0, shift as u8, constant);
    match operand {
        Operand::Register { rm, amount: 0, shift } => (Form::Register, shifted(rm, shift, 0)),
        Operand::Register { rm, shift: Shift::Lsl, amount } => (Form::Left, shifted(rm, Shift::Lsl, amount.into())),
        Operand::Register { rm, shift: Shift::Lsr, amount: amount @ ..32 } => {
            (Form::Right, shifted(rm, Shift::Lsr, amount.into()))
        }
        Operand::Register { rm, shift, amount } => {
            (Form::Shifted, shifted(rm, shift, u32::from(ZERO) << 8 | u32::from(amount)))
        }
        Operand::ShiftedByRegister { rm, shift, rs } => (Form::Shifted, shifted(rm, shift, u32::from(rs.0) << 8)),
        Operand::Immediate(_) | Operand::Rotated(_) | Operand::Wide(_) => {
            let constant = operand.constant().unwrap_or(0);
            // `adr` rounds the PC down to a word.
            let constant = match (op, rn) {
                (DataOp::Add, Register::PC) => constant.wrapping_sub(address & 2),
                (DataOp::Sub, Register::PC) => constant.wrapping_add(address & 2),
                _ => constant,
            };
            (Form::Constant, operands(Register(0), 0, 0, matches!(operand, Operand::Rotated(_)).into(), constant))
        }
    }
}

fn transfer(instruction: &Instruction) -> Option<(Kind, Operands)> {
    Some(match instruction.operation {
        Operation::Transfer { load, bytes, signed, unprivileged: false, rt, address } => {
            let (mode, operands) = addressing(instruction, rt, address);
            (if load { Kind::Load { bytes, signed, mode } } else { Kind::Store { bytes, mode } }, operands)
        }
        Operation::Dual { load, rt, rt2, address } => {
            let (mode, operands) = addressing(instruction, rt, address);
            (Kind::Dual { load, mode }, Operands { m: rt2.0, ..operands })
        }
        Operation::Multiple { load, decrement, writeback, rn, list } => {
            let bytes = 4 * list.count_ones() as u8;
            let moved = if decrement { bytes.wrapping_neg() } else { bytes };
            let (first, after) = (if decrement { moved } else { 0 }, if writeback { moved } else { 0 });
            (Kind::Multiple { load }, operands(Register(0), rn.0, first, after, list.into()))
        }
        _ => return None,
    })
}

fn addressing(
    instruction: &Instruction,
    rt: Register,
    Address { base, offset, indexing }: Address,
) -> (Mode, Operands) {
    match (instruction.literal_address(), offset, indexing) {
        (Some(address), ..) => (Mode::Offset, operands(rt, ZERO, 0, 0, address)),
        (_, Offset::Register { rm, shift }, _) => (Mode::Indexed, operands(rt, base.0, rm.0, shift, 0)),
        (_, Offset::Immediate(by), Indexing::Offset) => (Mode::Offset, operands(rt, base.0, 0, 0, by as u32)),
        (_, Offset::Immediate(by), _) => {
            (Mode::Writeback, operands(rt, base.0, 0, (indexing == Indexing::Pre).into(), by as u32))
        }
    }
}

fn control(instruction: &Instruction) -> Option<(Kind, Operands)> {
    let with = |n: u8, constant| Operands { n, constant, ..Operands::default() };
    Some(match instruction.operation {
        Operation::Branch { link: true, target } => (Kind::Call, with(0, target)),
        Operation::Branch { target, .. } => (Kind::Branch { condition: instruction.condition as u8 }, with(0, target)),
        Operation::BranchExchange { link: true, rm } => (Kind::CallRegister, with(rm.0, instruction.end())),
        Operation::BranchExchange { rm, .. } => (Kind::BranchRegister, with(rm.0, 0)),
        Operation::CompareBranch { nonzero, rn, target } => (Kind::CompareBranch { nonzero }, with(rn.0, target)),
        Operation::TableBranch { halfwords, rn, rm } => {
            (Kind::TableBranch, Operands { m: rm.0, extra: halfwords.into(), ..with(rn.0, 0) })
        }
        _ => return None,
    })
}

fn float(instruction: &Instruction) -> Option<(Kind, Operands)> {
    let Operation::Float(operation) = instruction.operation else { return None };
    let with = |d, n, m, extra, constant| Operands { d, n, m, extra, constant };
    let computing = |op| Kind::FloatArithmetic { op, accumulates: false };
    let transfer = |load, first: u8, words, base: Register, offset: i32, moved: i8| {
        let operands = match base {
            Register::PC => with(first, ZERO, words, 0, (instruction.end() & !3).wrapping_add_signed(offset)),
            _ => with(first, base.0, words, moved as u8, offset as u32),
        };
        (Kind::FloatTransfer { load }, operands)
    };
    Some(match operation {
        FloatOperation::Arithmetic { op, d: Single(d), n: Single(n), m: Single(m) } => {
            let (kind, negations) = match op {
                FloatArithmetic::Add => (computing(FloatOp::Add), 0),
                FloatArithmetic::Subtract => (computing(FloatOp::Add), NEGATES_M),
                FloatArithmetic::Multiply => (computing(FloatOp::Multiply), 0),
                FloatArithmetic::NegatedMultiply => (computing(FloatOp::Multiply), NEGATES_RESULT),
                FloatArithmetic::Divide => (computing(FloatOp::Divide), 0),
                FloatArithmetic::Accumulate { fused, negate_addend, negate_product } => {
                    let op = if fused { FloatOp::MultiplyAdd } else { FloatOp::Multiply };
                    let negations = u8::from(negate_addend) * NEGATES_D + u8::from(negate_product) * NEGATES_M;
                    (Kind::FloatArithmetic { op, accumulates: !fused }, negations)
                }
                _ => return None,
            };
            (kind, with(d, n, m, negations, 0))
        }
        FloatOperation::Unary { op, d: Single(d), m: Single(m) } => match op {
            FloatUnary::Move => (Kind::FloatCopy, with(d, 0, m, 0, !0)),
            FloatUnary::Absolute => (Kind::FloatCopy, with(d, 0, m, 0, !SIGN)),
            FloatUnary::Negate => (Kind::FloatCopy, with(d, 0, m, NEGATES_M, !0)),
            FloatUnary::SquareRoot => (computing(FloatOp::SquareRoot), with(d, m, m, 0, 0)),
            _ => return None,
        },
        FloatOperation::FromInteger { signed, d: Single(d), m: Single(m) } => {
            (computing(if signed { FloatOp::FromSigned } else { FloatOp::FromUnsigned }), with(d, m, m, 0, 0))
        }
        FloatOperation::ToInteger { signed, rounding: IntegerRounding::Zero, d: Single(d), m: Single(m) } => {
            (Kind::FloatToInteger, with(d, 0, m, signed.into(), 0))
        }
        FloatOperation::Compare { d: Single(d), m, .. } => {
            (Kind::FloatCompare, with(d, 0, m.map_or(0, |m| m.first_word()), m.is_none().into(), 0))
        }
        FloatOperation::Constant { d: Single(d), packed } => {
            (Kind::FloatFromCore, with(d, ZERO, 0, 0, FloatOperation::unpack_constant(packed)))
        }
        FloatOperation::Move { to_core: true, rt, word, .. } => (Kind::FloatToCore, with(rt.0, 0, word % 32, 0, 0)),
        FloatOperation::Move { rt, word, .. } => (Kind::FloatFromCore, with(word % 32, rt.0, 0, 0, 0)),
        FloatOperation::Status { to_core: true, rt: Register::PC } => (Kind::FloatFlags, Operands::default()),
        FloatOperation::Transfer { load, d, address: Address { base, offset: Offset::Immediate(by), .. } } => {
            transfer(load, d.first_word(), d.words(), base, by.into(), 0)
        }
        FloatOperation::Multiple { load, decrement, writeback, rn, first, words } => {
            let moved = if decrement { -(words as i8) } else { words as i8 };
            transfer(load, first.first_word(), words, rn, 4 * i32::from(moved.min(0)), moved * i8::from(writeback))
        }
        _ => return None,
    })
}
