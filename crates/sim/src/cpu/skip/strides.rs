//! A datapath whose words grow by a fixed stride on each lap of a loop.
//!
//! Sums, and products with a fixed word, have a stride again. A comparison or a mask stays right only until a word
//! crosses some boundary, which limits the laps. Anything else leaves none.

use crate::cpu::exception::Fault;
use crate::cpu::meaning::{Action, Datapath, Flag, FloatOp, Jump, Op, Operands, Outcome, Stopped};
use crate::cpu::ppb::Intent;
use crate::cpu::registers::{PC, Registers};
use crate::cpu::{CachedMemory, Cpu};

/// Of a word, by its offset in `Memory`.
#[derive(Clone, Copy, PartialEq)]
pub struct Stride {
    pub offset: u32,
    pub step: u32,
}

#[derive(Clone, Default, PartialEq)]
pub struct Strides {
    pub registers: [u32; PC],
    /// In order of offset, and without those that are zero.
    pub words: Vec<Stride>,
}

impl Strides {
    fn of_word(&self, offset: u32) -> u32 {
        self.words.iter().find(|it| it.offset == offset).map_or(0, |it| it.step)
    }

    fn set_word(&mut self, offset: u32, step: u32) {
        self.words.retain(|it| it.offset != offset);
        if step != 0 {
            self.words.insert(self.words.partition_point(|it| it.offset < offset), Stride { offset, step });
        }
    }
}

/// Follows one lap.
pub struct Tracker {
    pub strides: Strides,
    /// How many more laps would go the same way as this one.
    pub laps: u64,
    /// The offset of each word that the lap has stored to, and what it held at first.
    stored: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
pub struct Word {
    value: u32,
    stride: u32,
}

fn fixed(value: u32) -> Word {
    Word { value, stride: 0 }
}

impl Tracker {
    pub fn assuming(strides: &Strides) -> Tracker {
        Tracker { strides: strides.clone(), laps: u64::MAX, stored: Vec::new() }
    }

    /// Call it before the instruction runs. Gives the address of a load from outside the open lines.
    pub fn follow(&mut self, cpu: &Cpu, memory: &CachedMemory, action: Action, o: Operands) -> Outcome<Option<u32>> {
        let mut path = Path { tracker: self, cpu, memory, outside: None };
        action.perform(&mut path, o)?;
        Ok(path.outside)
    }

    /// By how much the lap has in fact changed each register and word.
    pub fn differences(&self, before: &Registers, after: &Registers, memory: &CachedMemory) -> Option<Strides> {
        let registers = std::array::from_fn(|index| after.r[index].wrapping_sub(before.r[index]));
        let mut strides = Strides { registers, words: Vec::new() };
        for &(offset, old) in &self.stored {
            strides.set_word(offset, memory.load(offset, 4)?.wrapping_sub(old));
        }
        Some(strides)
    }

    /// Limits the laps to those in which the word stays within these bounds.
    fn keep_within(&mut self, Word { value, stride }: Word, lowest: u32, highest: u32) {
        let room = if (stride as i32) < 0 { value - lowest } else { highest - value };
        if let Some(laps) = room.checked_div((stride as i32).unsigned_abs()) {
            self.laps = self.laps.min(laps.into());
        }
    }

    fn keep_sign(&mut self, word: Word) {
        self.keep_within(word, word.value & 1 << 31, word.value | !(1 << 31));
    }

    /// Whether the word is zero, which it must then stay, or never become.
    fn keep_zeroness(&mut self, word: Word) -> bool {
        self.keep_within(word, word.value.min(1), if word.value == 0 { 0 } else { u32::MAX });
        word.value == 0
    }

    fn keep_fixed(&mut self, word: Word) -> u32 {
        self.keep_within(word, word.value, word.value);
        word.value
    }

    /// The stride of a word's low bits, from 0 to 31 of them, which must not carry into the others.
    fn low_stride(&mut self, word: Word, bits: u32) -> u32 {
        let (mask, spare) = ((1 << bits) - 1, 32 - bits);
        let stride = if bits == 0 { 0 } else { ((word.stride << spare) as i32 >> spare) as u32 };
        self.keep_within(Word { value: word.value & mask, stride }, 0, mask);
        stride
    }

    /// The word with so many low bits cleared.
    fn high_part(&mut self, word: Word, bits: u32) -> Word {
        Word { value: word.value >> bits << bits, stride: word.stride.wrapping_sub(self.low_stride(word, bits)) }
    }

    fn stride_of(&mut self, op: Op, a: Word, b: Word) -> u32 {
        let difference = Word { value: a.value.wrapping_sub(b.value), stride: a.stride.wrapping_sub(b.stride) };
        match op {
            Op::Add => a.stride.wrapping_add(b.stride),
            Op::Subtract => difference.stride,
            Op::Equal => {
                self.keep_zeroness(difference);
                0
            }
            // The three signs decide both orders.
            Op::Below | Op::Less => {
                [a, b, difference].into_iter().for_each(|word| self.keep_sign(word));
                0
            }
            Op::Multiply | Op::And | Op::Or | Op::Xor if a.stride == 0 => self.stride_with(op, b, a.value),
            _ => {
                let b = self.keep_fixed(b);
                self.stride_with(op, a, b)
            }
        }
    }

    fn stride_with(&mut self, op: Op, a: Word, b: u32) -> u32 {
        match (op, b) {
            (Op::Multiply, _) => a.stride.wrapping_mul(b),
            (Op::ShiftLeft, _) => a.stride.wrapping_shl(b),
            (Op::Or | Op::Xor | Op::RotateRight, 0) | (Op::And, u32::MAX) => a.stride,
            (Op::Xor, u32::MAX) => a.stride.wrapping_neg(),
            (Op::And, _) if (b + 1).is_power_of_two() => self.low_stride(a, b.count_ones()),
            (Op::And, _) => {
                let high = self.high_part(a, b.trailing_zeros());
                self.keep_fixed(high);
                0
            }
            (Op::ShiftRight | Op::ShiftRightSigned, _) => {
                let high = self.high_part(a, b % 32);
                self.keep_sign(high);
                (high.stride as i32).wrapping_shr(b) as u32
            }
            _ => {
                self.keep_fixed(a);
                0
            }
        }
    }
}

/// Reads the core as it is before the instruction, and changes only the strides. Flags and the FPU's registers
/// never have one.
struct Path<'a> {
    tracker: &'a mut Tracker,
    cpu: &'a Cpu,
    memory: &'a CachedMemory<'a>,
    outside: Option<u32>,
}

impl Path<'_> {
    /// The whole word around this offset in `Memory`.
    fn word_at(&self, offset: u32) -> Outcome<Word> {
        let value = self.memory.load(offset & !3, 4).ok_or(Stopped)?;
        Ok(Word { value, stride: self.tracker.strides.of_word(offset & !3) })
    }

    fn field_at(&mut self, offset: u32, bytes: u8) -> Outcome<Word> {
        let word = self.word_at(offset)?;
        let lowest = if offset & 3 == 0 { word } else { self.with(Op::ShiftRight, word, 8 * (offset & 3)) };
        Ok(self.extend(lowest, 8 * u32::from(bytes), false))
    }
}

impl Datapath for Path<'_> {
    type Word = Word;

    fn constant(&mut self, value: u32) -> Word {
        fixed(value)
    }

    #[inline(never)]
    fn apply(&mut self, op: Op, a: Word, b: Word) -> Word {
        let stride = if a.stride | b.stride == 0 { 0 } else { self.tracker.stride_of(op, a, b) };
        Word { value: op.of(a.value, b.value), stride }
    }

    fn apply_float(&mut self, op: FloatOp, operands: [Word; 3]) -> Word {
        fixed(op.of(operands.map(|word| self.tracker.keep_fixed(word))))
    }

    fn select(&mut self, condition: Word, then: Word, otherwise: Word) -> Word {
        if self.tracker.keep_zeroness(condition) { otherwise } else { then }
    }

    fn get(&mut self, register: u8) -> Word {
        let (index, regs) = (usize::from(register), &self.cpu.regs);
        let value = if index == PC { regs.pc.wrapping_add(4) } else { regs.r[index] };
        Word { value, stride: self.tracker.strides.registers.get(index).copied().unwrap_or(0) }
    }

    fn set(&mut self, register: u8, word: Word) {
        if let Some(stride) = self.tracker.strides.registers.get_mut(usize::from(register)) {
            *stride = word.stride;
        }
    }

    fn float(&mut self, register: u8) -> Word {
        fixed(self.cpu.fpu.word(register))
    }

    fn set_float(&mut self, _: u8, word: Word) {
        self.tracker.keep_fixed(word);
    }

    fn flag(&mut self, flag: Flag) -> Word {
        let regs = &self.cpu.regs;
        fixed([regs.n, regs.z, regs.c, regs.v, regs.q][flag as usize].into())
    }

    fn set_flag(&mut self, _: Flag, word: Word) {
        self.tracker.keep_fixed(word);
    }

    fn stack_limit(&mut self) -> Word {
        fixed(self.cpu.regs.stack_limit)
    }

    fn load(&mut self, bytes: u8, address: Word) -> Outcome<Word> {
        let address = self.tracker.keep_fixed(address);
        if let Some(offset) = self.memory.cache.lines.find(address, bytes, Intent::Read) {
            return self.field_at(offset, bytes);
        }
        // The core's own counters are followed only as whole words.
        let is_whole = address.is_multiple_of(bytes.into()) && (bytes == 4 || !crate::cpu::ppb::contains(address));
        self.outside = Some(address);
        if is_whole { Ok(fixed(0)) } else { Err(Stopped) }
    }

    fn store(&mut self, bytes: u8, address: Word, value: Word) -> Outcome {
        let address = self.tracker.keep_fixed(address);
        let offset = self.memory.cache.lines.find(address, bytes, Intent::Write).ok_or(Stopped)?;
        let (word, old) = (self.word_at(offset)?, self.field_at(offset, bytes)?);
        if self.tracker.stored.iter().all(|&(known, _)| known != offset & !3) {
            self.tracker.stored.push((offset & !3, word.value));
        }
        let change = self.extend(value, 8 * u32::from(bytes), false).stride.wrapping_sub(old.stride);
        self.tracker.strides.set_word(offset & !3, word.stride.wrapping_add(change << (8 * (offset & 3))));
        Ok(())
    }

    fn fault_if(&mut self, condition: Word, _: Fault) -> Outcome {
        if self.tracker.keep_zeroness(condition) { Ok(()) } else { Err(Stopped) }
    }

    /// A declined case has only fixed words for operands, so its result has no stride either.
    fn decline_if(&mut self, condition: Word) -> Outcome {
        self.tracker.keep_zeroness(condition);
        Ok(())
    }

    fn claim_float(&mut self) -> Outcome {
        if self.cpu.float_is_ready() { Ok(()) } else { Err(Stopped) }
    }

    fn jump(&mut self, _: Jump, target: Word) -> Outcome {
        self.tracker.keep_fixed(target);
        Ok(())
    }

    fn branch_if(&mut self, condition: Word, _: u32) {
        self.tracker.keep_zeroness(condition);
    }
}
