//! What the frequent instructions do, written once in terms of a [`Datapath`].
//!
//! The interpreter's datapath computes with numbers, the loop skipper's with numbers that change by a fixed step on each
//! lap, and the translator's emits host code. Every instruction here can be abandoned at a failed load, store or check
//! and started again: it changes no register that it has read until nothing more can fail.

mod arithmetic;
mod control;
mod float;
mod lower;
mod transfer;

pub use control::holds;
pub use float::FloatOp;
pub use lower::lower;

use super::exception::Fault;
use super::registers::{PC, SP};
use thumb::UnaryOp;

/// In Handler mode, a branch to here or above is an exception return.
pub const EXCEPTION_RETURN: u32 = 0xF000_0000;
/// The FPSCR's number among the FPU's registers.
pub const FLOAT_STATUS: u8 = 32;

/// An operation on two words. Comparisons give 0 or 1, and shifts use the low five bits of their amount.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    UnsignedHighProduct,
    SignedHighProduct,
    /// The divisor must not be zero.
    UnsignedQuotient,
    SignedQuotient,
    /// These two ignore their second word.
    LeadingZeros,
    SwapBytes,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    RotateRight,
    Equal,
    /// Unsigned.
    Below,
    /// Signed.
    Less,
}

impl Op {
    #[inline(always)]
    pub fn of(self, a: u32, b: u32) -> u32 {
        match self {
            Op::Add => a.wrapping_add(b),
            Op::Subtract => a.wrapping_sub(b),
            Op::Multiply => a.wrapping_mul(b),
            Op::UnsignedHighProduct => ((a as u64 * b as u64) >> 32) as u32,
            Op::SignedHighProduct => ((a as i32 as i64 * b as i32 as i64) >> 32) as u32,
            Op::UnsignedQuotient => a.checked_div(b).unwrap_or(0),
            Op::SignedQuotient => (a as i32 as i64).checked_div(b as i32 as i64).unwrap_or(0) as u32,
            Op::LeadingZeros => a.leading_zeros(),
            Op::SwapBytes => a.swap_bytes(),
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::ShiftLeft => a.wrapping_shl(b),
            Op::ShiftRight => a.wrapping_shr(b),
            Op::ShiftRightSigned => (a as i32).wrapping_shr(b) as u32,
            Op::RotateRight => a.rotate_right(b),
            Op::Equal => (a == b) as u32,
            Op::Below => (a < b) as u32,
            Op::Less => ((a as i32) < b as i32) as u32,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    N,
    Z,
    C,
    V,
    Q,
}

/// What a jump makes of its target's lowest bit, and of a target at the top of memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jump {
    /// Ignores the bit.
    Plain,
    /// Takes it as the Thumb bit.
    Interworking,
    /// Takes it as the Thumb bit, and may return from an exception.
    Exchanging,
}

/// The instruction cannot go on. The datapath knows why.
pub struct Stopped;

pub type Outcome<T = ()> = Result<T, Stopped>;

pub trait Datapath {
    type Word: Copy;

    fn constant(&mut self, value: u32) -> Self::Word;
    fn apply(&mut self, op: Op, a: Self::Word, b: Self::Word) -> Self::Word;
    fn apply_float(&mut self, op: FloatOp, operands: [Self::Word; 3]) -> Self::Word;
    fn select(&mut self, condition: Self::Word, then: Self::Word, otherwise: Self::Word) -> Self::Word;
    /// Takes an index into `Registers::r`.
    fn get(&mut self, register: u8) -> Self::Word;
    fn set(&mut self, register: u8, value: Self::Word);
    /// Takes the number of a single-precision register, or [`FLOAT_STATUS`].
    fn float(&mut self, register: u8) -> Self::Word;
    fn set_float(&mut self, register: u8, value: Self::Word);
    /// 0 or 1.
    fn flag(&mut self, flag: Flag) -> Self::Word;
    fn set_flag(&mut self, flag: Flag, value: Self::Word);
    fn stack_limit(&mut self) -> Self::Word;
    /// Zero-extends.
    fn load(&mut self, bytes: u8, address: Self::Word) -> Outcome<Self::Word>;
    fn store(&mut self, bytes: u8, address: Self::Word, value: Self::Word) -> Outcome;
    /// Raises the fault unless `condition` is zero.
    fn fault_if(&mut self, condition: Self::Word, fault: Fault) -> Outcome;
    /// Unless `condition` is zero, this is a rare case, which is left to the interpreter's general handler.
    fn decline_if(&mut self, condition: Self::Word) -> Outcome;
    /// Checks that the FPU may be used, and gives it to the running code.
    fn claim_float(&mut self) -> Outcome;
    /// Takes effect when the instruction ends.
    fn jump(&mut self, jump: Jump, target: Self::Word) -> Outcome;
    fn branch_if(&mut self, condition: Self::Word, target: u32);

    #[inline(always)]
    fn with(&mut self, op: Op, a: Self::Word, b: u32) -> Self::Word {
        let b = self.constant(b);
        self.apply(op, a, b)
    }

    /// The low `bits` of the value, from 1 to 32.
    #[inline(always)]
    fn extend(&mut self, value: Self::Word, bits: u32, signed: bool) -> Self::Word {
        if signed {
            let at_top = self.with(Op::ShiftLeft, value, 32 - bits);
            self.with(Op::ShiftRightSigned, at_top, 32 - bits)
        } else {
            self.with(Op::And, value, u32::MAX >> (32 - bits))
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alu {
    And,
    Bic,
    Orr,
    Orn,
    Eor,
    Mov,
    Mvn,
    Add,
    Adc,
    Sub,
    Sbc,
    Rsb,
}

/// The forms of the second operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `constant`; `extra` says that it sets the carry.
    Constant,
    Register,
    /// Register `m` shifted by `constant`, from 1 to 31.
    Left,
    Right,
    /// Register `m` under shift `extra`, by the low byte of `constant` plus the register that its next byte names.
    Shifted,
}

/// Addressing modes, all based on register `n`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Plus `constant`.
    Offset,
    /// Plus register `m` shifted left by `extra`.
    Indexed,
    /// The base moves by `constant`: before the access if `extra` is set, else after.
    Writeback,
}

/// The part of an instruction for which the interpreter has a handler of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Data { op: Alu, form: Form, flags: bool },
    Multiply { flags: bool },
    MultiplySubtract,
    MultiplyHalves,
    LongMultiply { signed: bool },
    Divide { signed: bool },
    Unary(UnaryOp),
    Extract { signed: bool },
    Insert,
    MoveTop,
    Load { bytes: u8, signed: bool, mode: Mode },
    Store { bytes: u8, mode: Mode },
    Dual { load: bool, mode: Mode },
    Multiple { load: bool },
    Branch { condition: u8 },
    Call,
    CallRegister,
    BranchRegister,
    CompareBranch { nonzero: bool },
    TableBranch,
    FloatArithmetic { op: FloatOp, accumulates: bool },
    FloatToInteger,
    FloatCompare,
    FloatFlags,
    FloatCopy,
    FloatFromCore,
    FloatToCore,
    FloatTransfer { load: bool },
    Nothing,
}

/// Register numbers and constants, whose meaning is the kind's. They fit one machine register.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Operands {
    pub d: u8,
    pub n: u8,
    pub m: u8,
    pub extra: u8,
    pub constant: u32,
}

/// How to carry out an instruction, given its [`Operands`].
#[derive(Clone, Copy)]
pub struct Action {
    pub kind: Kind,
    /// It may write the PC as a register, or write the stack pointer with a value that must be aligned or checked.
    pub is_irregular: bool,
}

impl Action {
    #[inline(always)]
    pub fn perform<P: Datapath>(self, path: &mut P, o: Operands) -> Outcome {
        match self.kind {
            Kind::Data { op, form, flags } => arithmetic::data(self, path, o, op, form, flags),
            Kind::Multiply { flags } => arithmetic::multiply(self, path, o, Op::Add, flags),
            Kind::MultiplySubtract => arithmetic::multiply(self, path, o, Op::Subtract, false),
            Kind::MultiplyHalves => arithmetic::multiply_halves(self, path, o),
            Kind::LongMultiply { signed } => arithmetic::long_multiply(self, path, o, signed),
            Kind::Divide { signed } => arithmetic::divide(self, path, o, signed),
            Kind::Unary(op) => arithmetic::unary(self, path, o, op),
            Kind::Extract { signed } => arithmetic::extract(self, path, o, signed),
            Kind::Insert => arithmetic::insert(self, path, o),
            Kind::MoveTop => arithmetic::move_top(self, path, o),
            Kind::Load { bytes, signed, mode } => transfer::load(self, path, o, bytes, signed, mode),
            Kind::Store { bytes, mode } => transfer::store(self, path, o, bytes, mode),
            Kind::Dual { load, mode } => transfer::dual(self, path, o, load, mode),
            Kind::Multiple { load } => transfer::multiple(self, path, o, load),
            Kind::Branch { condition } => control::branch(path, o, condition),
            Kind::Call => control::call(path, o),
            Kind::CallRegister => control::call_register(path, o),
            Kind::BranchRegister => control::branch_register(path, o),
            Kind::CompareBranch { nonzero } => control::compare_branch(path, o, nonzero),
            Kind::TableBranch => control::table_branch(path, o),
            Kind::FloatArithmetic { op, accumulates } => float::arithmetic(path, o, op, accumulates),
            Kind::FloatToInteger => float::to_integer(path, o),
            Kind::FloatCompare => float::compare(path, o),
            Kind::FloatFlags => float::copy_flags(path),
            Kind::FloatCopy => float::copy(path, o),
            Kind::FloatFromCore => float::from_core(path, o),
            Kind::FloatToCore => float::to_core(self, path, o),
            Kind::FloatTransfer { load } => float::transfer(self, path, o, load),
            Kind::Nothing => Ok(()),
        }
    }

    /// The value as the register would hold it. The stack pointer must not pass its limit.
    #[inline(always)]
    fn admit<P: Datapath>(self, path: &mut P, register: u8, value: P::Word) -> Outcome<P::Word> {
        if !self.is_irregular || register as usize != SP {
            return Ok(value);
        }
        let (aligned, limit) = (path.with(Op::And, value, !3), path.stack_limit());
        let overflows = path.apply(Op::Below, aligned, limit);
        path.fault_if(overflows, Fault::STACK_OVERFLOW)?;
        Ok(aligned)
    }

    #[inline(always)]
    fn write<P: Datapath>(self, path: &mut P, register: u8, value: P::Word, jump: Jump) -> Outcome {
        if self.is_irregular && register as usize == PC {
            return path.jump(jump, value);
        }
        let value = self.admit(path, register, value)?;
        path.set(register, value);
        Ok(())
    }
}
