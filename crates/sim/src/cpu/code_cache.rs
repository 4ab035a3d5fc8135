//! Decoded instructions, in a direct-mapped cache indexed by address.

use super::execute::{Decoded, Handler};
use super::meaning::{Action, Operands};
use super::translate::Translations;
use crate::checks::watchers::Watched;
use thumb::Operation;

/// Enough for 32 KiB of code without a collision.
const SLOTS: usize = 1 << 14;
/// The key of an instruction that cannot be fetched: the last halfword of memory, inside an IT block.
pub const NO_KEY: u32 = u32::MAX;

/// What the trace and IT blocks need to know of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Call,
    Return,
    /// Stops the core whatever its condition.
    Breakpoint,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub run: Handler,
    /// Absent for the rarer instructions, whose handler interprets the whole operation.
    pub action: Option<Action>,
    pub operands: Operands,
    /// The address, plus 1 if decoded for an IT block, where narrow instructions leave the flags alone.
    pub key: u32,
    pub length: u8,
    pub cycles: u8,
    pub role: Role,
    /// The number of the translation that can be entered here, or 0.
    pub translation: u16,
}

pub struct CodeCache {
    pub entries: Box<[Entry; SLOTS]>,
    /// For the entries whose handler interprets the whole operation.
    pub operations: Box<[Operation; SLOTS]>,
    /// Filled in only while the checks are on.
    pub watched: Option<Box<[Watched; SLOTS]>>,
    pub translations: Translations,
    is_empty: bool,
}

#[inline(always)]
pub fn slot(address: u32) -> usize {
    (address >> 1) as usize & (SLOTS - 1)
}

/// Builds the array on the heap, since it would not fit a small thread's stack.
pub fn table<T: Copy, const N: usize>(value: T) -> Box<[T; N]> {
    [value].repeat(N).try_into().unwrap_or_else(|_| unreachable!("the vector has one element for each slot"))
}

impl Default for CodeCache {
    fn default() -> CodeCache {
        let Decoded { entry, operation } = Decoded::breakpoint();
        CodeCache {
            entries: table(entry),
            operations: table(operation),
            watched: None,
            translations: Translations::default(),
            is_empty: true,
        }
    }
}

impl CodeCache {
    pub fn insert(&mut self, address: u32, Decoded { entry, operation }: Decoded) {
        let translation = if entry.key == address { self.translations.door(address) } else { 0 };
        self.entries[slot(address)] = Entry { translation, ..entry };
        self.operations[slot(address)] = operation;
        self.is_empty = false;
    }

    /// Makes the instruction that was just inserted ready for the checks.
    pub fn watch(&mut self, address: u32) {
        let watched = Watched::new(self.operations[slot(address)]);
        self.watched.get_or_insert_with(|| table(watched))[slot(address)] = watched;
    }

    /// Drops the instructions that overlap these bytes.
    pub fn forget(&mut self, address: u32, length: u32) {
        if self.is_empty {
            return;
        }
        let first = (address & !1).wrapping_sub(2);
        let span = length.saturating_add(3);
        self.forget_translations(first, span);
        let mut offset = 0;
        while offset < span && offset < 2 * SLOTS as u32 {
            let entry = &mut self.entries[slot(first.wrapping_add(offset))];
            if (entry.key & !1).wrapping_sub(first) < span {
                entry.key = NO_KEY;
            }
            offset += 2;
        }
    }

    pub fn clear(&mut self) {
        self.forget(2, u32::MAX);
        self.is_empty = true;
    }
}
