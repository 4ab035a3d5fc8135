//! Recipes from Arm's exception tables. They hold only in a function's body, not in its prologue or epilogue.

use super::recipe::{Cfa, LR, Recipe, Rule, SP};
use crate::firmware::Program;

const COMPACT: u32 = 1 << 31;
const CANNOT_UNWIND: u32 = 1;
const FINISH: u8 = 0xB0;

pub fn find(program: &Program, pc: u32) -> Option<Recipe> {
    // ST's linker scripts call the section `.ARM`.
    let index = program.section(".ARM.exidx").or_else(|| program.section(".ARM"))?;
    let word = |address: u32| Some(u32::from_le_bytes(*program.loaded_bytes(address, 4)?.first_chunk()?));
    let follow = |address: u32| Some(address.wrapping_add_signed((word(address)? << 1) as i32 >> 1));

    let entry_at = |number: u32| index.address.wrapping_add(number * 8);
    let (mut low, mut high) = (0, index.size / 8);
    while low < high {
        let middle = low.midpoint(high);
        if follow(entry_at(middle))? & !1 <= pc { low = middle + 1 } else { high = middle }
    }
    let content = entry_at(low.checked_sub(1)?).wrapping_add(4);
    let mut table = match word(content)? {
        CANNOT_UNWIND => return None,
        inline if inline & COMPACT != 0 => content,
        _ => follow(content)?,
    };
    let (opcodes_from, more_words) = match word(table)?.to_be_bytes() {
        [0x80, ..] => (1, 0),
        [0x81 | 0x82, more, ..] => (2, more),
        [0x83..=0xFF, ..] => return None,
        // The address of a personality routine. GCC's and LLVM's are followed by the same opcodes.
        _ => {
            table = table.wrapping_add(4);
            (1, word(table)?.to_be_bytes()[0])
        }
    };
    let mut opcodes = Vec::new();
    for number in 0..=u32::from(more_words) {
        opcodes.extend(word(table.wrapping_add(number * 4))?.to_be_bytes());
    }
    interpret(opcodes.into_iter().skip(opcodes_from))
}

/// A virtual stack pointer, as a register plus an offset, and where each register was popped from.
struct Unwinding {
    base: usize,
    offset: i32,
    core: [Option<i32>; 16],
    fpu: [Option<i32>; 16],
}

impl Unwinding {
    fn advance(&mut self, bytes: i32) -> Option<()> {
        self.offset = self.offset.checked_add(bytes)?;
        Some(())
    }

    fn pop_core(&mut self, mask: u16) -> Option<()> {
        (0..16).filter(|number| mask & 1 << number != 0).try_for_each(|number| {
            self.core[number] = Some(self.offset);
            self.advance(4)
        })
    }

    fn pop_doubles(&mut self, first: u8, count: u8, padding: i32) -> Option<()> {
        for single in usize::from(first) * 2..usize::from(first + count) * 2 {
            if let Some(slot) = single.checked_sub(16).and_then(|index| self.fpu.get_mut(index)) {
                *slot = Some(self.offset);
            }
            self.advance(4)?;
        }
        self.advance(padding)
    }
}

fn interpret(mut opcodes: impl Iterator<Item = u8>) -> Option<Recipe> {
    let mut state = Unwinding { base: SP, offset: 0, core: [None; 16], fpu: [None; 16] };
    while let Some(opcode) = opcodes.next().filter(|opcode| *opcode != FINISH) {
        let run = (opcode & 7) + 1;
        match opcode {
            0x00..=0x3F => state.advance(i32::from(opcode) * 4 + 4),
            0x40..=0x7F => state.advance(-i32::from(opcode & 0x3F) * 4 - 4),
            0x80..=0x8F => match u16::from_be_bytes([opcode & 0xF, opcodes.next()?]) {
                0 => None,
                mask => state.pop_core(mask << 4),
            },
            0x90..=0x9C if state.core == [None; 16] && state.fpu == [None; 16] => {
                (state.base, state.offset) = (usize::from(opcode & 0xF), 0);
                Some(())
            }
            0xA0..=0xAF => state.pop_core(((1 << run) - 1) << 4 | u16::from(opcode & 8) << 11),
            0xB1 => state.pop_core(opcodes.next().filter(|mask| (1..16).contains(mask))?.into()),
            0xB2 => state.advance(leb128(&mut opcodes)?.checked_mul(4)?.checked_add(0x204)?),
            0xB3 | 0xC9 => {
                let range = opcodes.next()?;
                state.pop_doubles(range >> 4, (range & 0xF) + 1, if opcode == 0xB3 { 4 } else { 0 })
            }
            0xB8..=0xBF => state.pop_doubles(8, run, 4),
            0xD0..=0xD7 => state.pop_doubles(8, run, 0),
            _ => None,
        }?;
    }
    if state.core[SP].is_some() {
        return None;
    }
    state.core[LR] = state.core[15].or(state.core[LR]);
    let rule = |slot: Option<i32>| slot.map_or(Rule::Unchanged, |at| Rule::Saved(at.wrapping_sub(state.offset)));
    let cfa = Cfa::Register { number: state.base, offset: state.offset };
    Some(Recipe { cfa, core: state.core.map(rule), fpu: state.fpu.map(rule), is_outermost: false })
}

fn leb128(bytes: &mut impl Iterator<Item = u8>) -> Option<i32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = bytes.next()?;
        value |= i32::from(byte & 0x7F) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}
