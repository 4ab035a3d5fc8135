//! Handlers for arithmetic, logic, shifts and 32-bit multiplication.

use super::{Handler, Operands};
use crate::cpu::registers::{SCRATCH, ZERO, bit};
use crate::cpu::{Bus, Cpu};
use thumb::{DataOp, Instruction, Operand, Operation, Product, Register, Shift};

// Operations. Const generics cannot be enums.
const AND: u8 = 0;
const BIC: u8 = 1;
const ORR: u8 = 2;
const ORN: u8 = 3;
const EOR: u8 = 4;
const MOV: u8 = 5;
const MVN: u8 = 6;
const ADD: u8 = 7;
const ADC: u8 = 8;
const SUB: u8 = 9;
const SBC: u8 = 10;
const RSB: u8 = 11;

// Forms of the second operand.
/// `constant`; `extra` says that it sets the carry.
const CONSTANT: u8 = 0;
const REGISTER: u8 = 1;
/// Register `m` shifted by `constant`, from 1 to 31.
const LEFT: u8 = 2;
const RIGHT: u8 = 3;
/// Register `m` under shift `extra`, by the low byte of `constant` plus the register that its next byte names.
const SHIFTED: u8 = 4;

const SHIFTS: [Shift; 5] = [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror, Shift::Rrx];

pub fn specialise(instruction: &Instruction) -> Option<(Handler, Operands)> {
    match instruction.operation {
        Operation::Data { op, set_flags, rd, rn, operand } => {
            let keeps_alignment = matches!(op, DataOp::Add | DataOp::Sub)
                && rn == Register::SP
                && operand.constant().is_some_and(|bytes| bytes % 4 == 0);
            let ordinary = op.is_comparison() || rd != Register::PC && (rd != Register::SP || keeps_alignment);
            ordinary.then(|| lower(instruction.address, op, set_flags, rd.0, rn, operand))
        }
        Operation::Multiply { product: Product::Low { set_flags }, rd, rn, rm, ra } if rd != Register::SP => {
            let operands = Operands { d: rd.0, n: rn.0, m: rm.0, extra: ra.map_or(ZERO, |ra| ra.0), constant: 0 };
            Some((if set_flags { multiply::<true> } else { multiply::<false> }, operands))
        }
        _ => None,
    }
}

/// The handler for a data-processing instruction at `address` that leaves its result in register `d`.
pub fn lower(address: u32, op: DataOp, set_flags: bool, d: u8, rn: Register, operand: Operand) -> (Handler, Operands) {
    let plain = Operands { d: if op.is_comparison() { SCRATCH } else { d }, n: rn.0, ..Operands::default() };
    let shifted =
        |rm: Register, shift: Shift, constant: u32| Operands { m: rm.0, extra: shift as u8, constant, ..plain };
    let (form, operands) = match operand {
        Operand::Register { rm, amount: 0, .. } => (REGISTER, Operands { m: rm.0, ..plain }),
        Operand::Register { rm, shift: Shift::Lsl, amount } => (LEFT, shifted(rm, Shift::Lsl, amount.into())),
        Operand::Register { rm, shift: Shift::Lsr, amount: amount @ ..32 } => {
            (RIGHT, shifted(rm, Shift::Lsr, amount.into()))
        }
        Operand::Register { rm, shift, amount } => {
            (SHIFTED, shifted(rm, shift, u32::from(ZERO) << 8 | u32::from(amount)))
        }
        Operand::ShiftedByRegister { rm, shift, rs } => (SHIFTED, shifted(rm, shift, u32::from(rs.0) << 8)),
        Operand::Immediate(_) | Operand::Rotated(_) | Operand::Wide(_) => {
            let constant = operand.constant().unwrap_or(0);
            // `adr` rounds the PC down to a word.
            let constant = match (op, rn) {
                (DataOp::Add, Register::PC) => constant.wrapping_sub(address & 2),
                (DataOp::Sub, Register::PC) => constant.wrapping_add(address & 2),
                _ => constant,
            };
            (CONSTANT, Operands { extra: matches!(operand, Operand::Rotated(_)).into(), constant, ..plain })
        }
    };
    let choose = match op {
        DataOp::And | DataOp::Tst => handler::<AND>,
        DataOp::Bic => handler::<BIC>,
        DataOp::Orr => handler::<ORR>,
        DataOp::Orn => handler::<ORN>,
        DataOp::Eor | DataOp::Teq => handler::<EOR>,
        DataOp::Mov => handler::<MOV>,
        DataOp::Mvn => handler::<MVN>,
        DataOp::Add | DataOp::Cmn => handler::<ADD>,
        DataOp::Adc => handler::<ADC>,
        DataOp::Sub | DataOp::Cmp => handler::<SUB>,
        DataOp::Sbc => handler::<SBC>,
        DataOp::Rsb => handler::<RSB>,
    };
    (choose(form, set_flags), operands)
}

fn handler<const OP: u8>(form: u8, set_flags: bool) -> Handler {
    let handlers: [[Handler; 2]; 5] = [
        [data::<OP, CONSTANT, false>, data::<OP, CONSTANT, true>],
        [data::<OP, REGISTER, false>, data::<OP, REGISTER, true>],
        [data::<OP, LEFT, false>, data::<OP, LEFT, true>],
        [data::<OP, RIGHT, false>, data::<OP, RIGHT, true>],
        [data::<OP, SHIFTED, false>, data::<OP, SHIFTED, true>],
    ];
    handlers[usize::from(form)][usize::from(set_flags)]
}

fn data<const OP: u8, const FORM: u8, const FLAGS: bool>(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    let regs = &mut cpu.regs;
    let a = regs.r[o.n as usize];
    let m = if const { FORM == CONSTANT } { o.constant } else { regs.r[o.m as usize] };
    let (b, carry) = match FORM {
        CONSTANT if FLAGS && o.extra != 0 => (m, bit(m, 31)),
        CONSTANT | REGISTER => (m, regs.c),
        LEFT => (m << o.constant, FLAGS && bit(m, 32 - o.constant)),
        RIGHT => (m >> o.constant, FLAGS && bit(m, o.constant - 1)),
        _ => {
            let amount = regs.r[(o.constant >> 8) as u8 as usize] as u8 | o.constant as u8;
            shift_with_carry(m, SHIFTS[o.extra as usize], amount, regs.c)
        }
    };
    let result = if const { OP < ADD } {
        if FLAGS {
            regs.c = carry;
        }
        match OP {
            AND => a & b,
            BIC => a & !b,
            ORR => a | b,
            ORN => a | !b,
            EOR => a ^ b,
            MOV => b,
            _ => !b,
        }
    } else {
        let (x, y, carry_in) = match OP {
            ADD => (a, b, false),
            ADC => (a, b, regs.c),
            SUB => (a, !b, true),
            SBC => (a, !b, regs.c),
            _ => (!a, b, true),
        };
        let sum = x as u64 + y as u64 + carry_in as u64;
        if FLAGS {
            regs.c = sum > u32::MAX as u64;
            regs.v = ((x ^ sum as u32) & (y ^ sum as u32)) >= 1 << 31;
        }
        sum as u32
    };
    if FLAGS {
        regs.set_nz(result);
    }
    regs.r[o.d as usize] = result;
}

fn multiply<const FLAGS: bool>(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    let regs = &mut cpu.regs;
    let result = regs.r[o.n as usize].wrapping_mul(regs.r[o.m as usize]).wrapping_add(regs.r[o.extra as usize]);
    if FLAGS {
        regs.set_nz(result);
    }
    regs.r[o.d as usize] = result;
}

/// The shifted value, and the last bit shifted out.
#[inline]
pub fn shift_with_carry(value: u32, shift: Shift, amount: u8, carry: bool) -> (u32, bool) {
    // Beyond 33 places nothing more changes.
    let places = if amount > 33 { 33 } else { amount as u32 };
    let right = |widened: u64| ((widened >> 1) as u32, widened & 1 != 0);
    match shift {
        _ if amount == 0 => (value, carry),
        Shift::Lsl => {
            let widened = (value as u64) << places;
            (widened as u32, widened >> 32 & 1 != 0)
        }
        Shift::Lsr => right((value as u64) << 1 >> places),
        Shift::Asr => right(((value as i32 as i64) << 1 >> places) as u64),
        Shift::Ror => {
            let rotated = value.rotate_right(amount as u32);
            (rotated, bit(rotated, 31))
        }
        Shift::Rrx => right((carry as u64) << 32 | value as u64),
    }
}
