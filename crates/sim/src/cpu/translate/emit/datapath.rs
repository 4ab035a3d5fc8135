//! The datapath whose words are Cranelift's values.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

use super::{Emitter, FLAG_OFFSETS, ONE_CYCLE, Place, TRUSTED, Word};
use crate::cpu::Cpu;
use crate::cpu::exception::Fault;
use crate::cpu::lines::{self, Line};
use crate::cpu::meaning::{Datapath, EXCEPTION_RETURN, FLOAT_STATUS, Flag, FloatOp, Jump, Op, Outcome};
use crate::cpu::ppb::Intent;
use crate::cpu::registers::{PC, SCRATCH, ZERO};

/// The table of lines stays as it is while translated code runs, so a lookup need not be repeated.
const UNCHANGING: MemFlagsData = TRUSTED.with_readonly().with_can_move();

pub(super) fn register_offset(register: u8) -> usize {
    offset_of!(Cpu, regs.r) + 4 * usize::from(register)
}

fn float_offset(register: u8) -> usize {
    match register {
        FLOAT_STATUS => offset_of!(Cpu, fpu.status),
        _ => offset_of!(Cpu, fpu.s) + 4 * usize::from(register % 32),
    }
}

impl Emitter<'_> {
    fn field(&mut self, offset: usize) -> Word {
        let load = || Word::Computed(self.at.ins().load(I32, TRUSTED, self.cpu, offset as i32));
        *self.progress.fields.entry(offset).or_insert_with(load)
    }

    fn set_field(&mut self, offset: usize, mut word: Word) {
        if let Some(condition) = self.current.condition {
            let old = self.field(offset);
            word = self.select(condition, word, old);
        }
        let value = self.value(word);
        self.at.ins().store(TRUSTED, value, self.cpu, offset as i32);
        self.progress.fields.insert(offset, word);
    }

    /// The host's address for an access, which escapes unless its line is open.
    fn locate(&mut self, bytes: u8, address: Word, intent: Intent) -> Value {
        let high = self.with(Op::ShiftRight, address, lines::MIXING_SHIFT);
        let mixed = self.apply(Op::Xor, address, high);
        let slot = self.with(Op::And, mixed, lines::SLOT_BITS);
        let line = self.offset_by(self.lines, slot);
        let tag = self.at.ins().load(I32, UNCHANGING, line, (offset_of!(Line, tags) + 4 * intent as usize) as i32);
        let wanted = self.with(Op::And, address, lines::tag_bits(bytes));
        let wanted = self.value(wanted);
        let is_closed = self.at.ins().icmp(IntCC::NotEqual, tag, wanted);
        let is_closed = self.widened(is_closed);
        self.escape_if(is_closed);
        let to_host = self.at.ins().load(I64, UNCHANGING, line, offset_of!(Line, to_host) as i32);
        self.offset_by(to_host, address)
    }

    fn offset_by(&mut self, pointer: Value, offset: Word) -> Value {
        let offset = self.value(offset);
        let offset = self.at.ins().uextend(I64, offset);
        self.at.ins().iadd(pointer, offset)
    }

    fn compute(&mut self, op: Op, a: Value, b: Value) -> Value {
        let at = &mut self.at;
        let truth = match op {
            Op::Add => return at.ins().iadd(a, b),
            Op::Subtract => return at.ins().isub(a, b),
            Op::Multiply => return at.ins().imul(a, b),
            Op::UnsignedHighProduct => return at.ins().umulhi(a, b),
            Op::SignedHighProduct => return at.ins().smulhi(a, b),
            Op::UnsignedQuotient => return at.ins().udiv(a, b),
            Op::SignedQuotient => {
                // In 32 bits the host would trap on the one quotient that overflows.
                let (a, b) = (at.ins().sextend(I64, a), at.ins().sextend(I64, b));
                let quotient = at.ins().sdiv(a, b);
                return at.ins().ireduce(I32, quotient);
            }
            Op::And => return at.ins().band(a, b),
            Op::Or => return at.ins().bor(a, b),
            Op::Xor => return at.ins().bxor(a, b),
            Op::ShiftLeft => return at.ins().ishl(a, b),
            Op::ShiftRight => return at.ins().ushr(a, b),
            Op::ShiftRightSigned => return at.ins().sshr(a, b),
            Op::RotateRight => return at.ins().rotr(a, b),
            Op::LeadingZeros => return at.ins().clz(a),
            Op::SwapBytes => return at.ins().bswap(a),
            Op::Equal => at.ins().icmp(IntCC::Equal, a, b),
            Op::Below => at.ins().icmp(IntCC::UnsignedLessThan, a, b),
            Op::Less => at.ins().icmp(IntCC::SignedLessThan, a, b),
        };
        at.ins().uextend(I32, truth)
    }
}

impl Datapath for Emitter<'_> {
    type Word = Word;

    fn constant(&mut self, value: u32) -> Word {
        Word::Known(value)
    }

    #[inline(never)]
    fn apply(&mut self, op: Op, a: Word, b: Word) -> Word {
        match (op, a, b) {
            (_, Word::Known(a), Word::Known(b)) => Word::Known(op.of(a, b)),
            (Op::Add | Op::Or | Op::Xor | Op::ShiftLeft | Op::ShiftRight | Op::RotateRight, _, Word::Known(0)) => a,
            (Op::Add, Word::Known(0), _) => b,
            _ => {
                let (a, b) = (self.value(a), self.value(b));
                Word::Computed(self.compute(op, a, b))
            }
        }
    }

    #[inline(never)]
    fn apply_float(&mut self, op: FloatOp, operands: [Word; 3]) -> Word {
        let words = operands.map(|word| self.value(word));
        let at = &mut self.at;
        let [a, b, c] = words.map(|word| at.ins().bitcast(F32, MemFlagsData::new(), word));
        let result = match op {
            FloatOp::Add => at.ins().fadd(a, b),
            FloatOp::Multiply => at.ins().fmul(a, b),
            FloatOp::Divide => at.ins().fdiv(a, b),
            FloatOp::MultiplyAdd => at.ins().fma(a, b, c),
            FloatOp::SquareRoot => at.ins().sqrt(a),
            FloatOp::FromSigned => at.ins().fcvt_from_sint(F32, words[0]),
            FloatOp::FromUnsigned => at.ins().fcvt_from_uint(F32, words[0]),
            FloatOp::ToSigned => return Word::Computed(at.ins().fcvt_to_sint_sat(I32, a)),
            FloatOp::Less | FloatOp::NotLess => {
                let order = if op == FloatOp::Less { FloatCC::LessThan } else { FloatCC::GreaterThanOrEqual };
                let truth = at.ins().fcmp(order, a, b);
                return self.widened(truth);
            }
        };
        Word::Computed(at.ins().bitcast(I32, MemFlagsData::new(), result))
    }

    fn select(&mut self, condition: Word, then: Word, otherwise: Word) -> Word {
        match condition {
            Word::Known(0) => otherwise,
            Word::Known(_) => then,
            Word::Computed(condition) => {
                let (then, otherwise) = (self.value(then), self.value(otherwise));
                Word::Computed(self.at.ins().select(condition, then, otherwise))
            }
        }
    }

    fn get(&mut self, register: u8) -> Word {
        match register {
            ZERO => Word::Known(0),
            _ if usize::from(register) == PC => Word::Known(self.current.place.address + 4),
            _ => self.field(register_offset(register)),
        }
    }

    fn set(&mut self, register: u8, word: Word) {
        if register != SCRATCH {
            self.set_field(register_offset(register), word);
        }
    }

    fn float(&mut self, register: u8) -> Word {
        self.field(float_offset(register))
    }

    fn set_float(&mut self, register: u8, word: Word) {
        self.set_field(float_offset(register), word);
    }

    fn flag(&mut self, flag: Flag) -> Word {
        let offset = FLAG_OFFSETS[flag as usize] as i32;
        let load = || (Word::Computed(self.at.ins().uload8(I32, TRUSTED, self.cpu, offset)), false);
        self.progress.flags[flag as usize].get_or_insert_with(load).0
    }

    fn set_flag(&mut self, flag: Flag, mut word: Word) {
        if let Some(condition) = self.current.condition {
            let old = self.flag(flag);
            word = self.select(condition, word, old);
        }
        self.progress.flags[flag as usize] = Some((word, true));
    }

    fn stack_limit(&mut self) -> Word {
        self.field(offset_of!(Cpu, regs.stack_limit))
    }

    fn load(&mut self, bytes: u8, address: Word) -> Outcome<Word> {
        let host = self.locate(bytes, address, Intent::Read);
        Ok(Word::Computed(match bytes {
            1 => self.at.ins().uload8(I32, TRUSTED, host, 0),
            2 => self.at.ins().uload16(I32, TRUSTED, host, 0),
            _ => self.at.ins().load(I32, TRUSTED, host, 0),
        }))
    }

    fn store(&mut self, bytes: u8, address: Word, word: Word) -> Outcome {
        let (host, value) = (self.locate(bytes, address, Intent::Write), self.value(word));
        match bytes {
            1 => self.at.ins().istore8(TRUSTED, value, host, 0),
            2 => self.at.ins().istore16(TRUSTED, value, host, 0),
            _ => self.at.ins().store(TRUSTED, value, host, 0),
        };
        Ok(())
    }

    fn fault_if(&mut self, condition: Word, _: Fault) -> Outcome {
        self.decline_if(condition)
    }

    fn decline_if(&mut self, condition: Word) -> Outcome {
        self.escape_if(condition);
        Ok(())
    }

    fn claim_float(&mut self) -> Outcome {
        if !std::mem::replace(&mut self.progress.has_checked_float, true) {
            let is_not_ready = self.with(Op::Equal, Word::Computed(self.float_is_ready), 0);
            self.escape_if(is_not_ready);
        }
        Ok(())
    }

    fn jump(&mut self, jump: Jump, target: Word) -> Outcome {
        if jump != Jump::Plain {
            let thumb = self.with(Op::And, target, 1);
            let (is_even, highest) = (self.with(Op::Equal, thumb, 0), Word::Known(EXCEPTION_RETURN - 1));
            self.escape_if(is_even);
            let is_special = self.apply(Op::Below, highest, target);
            self.escape_if(is_special);
        }
        self.current.target = Some(self.with(Op::And, target, !1));
        Ok(())
    }

    fn branch_if(&mut self, condition: Word, target: u32) {
        let cost = self.current.cost + ONE_CYCLE;
        match condition {
            Word::Known(0) => {}
            Word::Known(_) => self.current.target = Some(Word::Known(target)),
            Word::Computed(_) => self.aside(condition, |this| {
                this.show_outcome(Word::Known(target));
                this.go_to(Place::outside_it(target), cost);
            }),
        }
    }
}
