//! Registers that only hold what is written, and bit-field helpers.

use super::Write;

pub fn field(value: u32, shift: u32, width: u32) -> u32 {
    value >> shift & ((1u64 << width) - 1) as u32
}

pub fn is_set(value: u32, bit: u32) -> bool {
    value >> bit & 1 == 1
}

/// Some bits of one of a peripheral's registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    pub offset: u32,
    pub shift: u32,
    pub width: u32,
}

impl Field {
    /// Always reads as zero and ignores writes, for a version that lacks the field.
    pub const ABSENT: Field = Field::new(0, 0, 0);

    pub const fn new(offset: u32, shift: u32, width: u32) -> Field {
        Field { offset, shift, width }
    }

    pub const fn bit(offset: u32, shift: u32) -> Field {
        Field::new(offset, shift, 1)
    }

    pub fn present(self) -> Option<Field> {
        (self != Field::ABSENT).then_some(self)
    }

    /// The nth of its pieces of `width` bits, if it has so many.
    pub fn part(self, index: u32, width: u32) -> Field {
        if index * width < self.width {
            Field::new(self.offset, self.shift + index * width, width)
        } else {
            Field::ABSENT
        }
    }

    /// Whether a store to `offset` writes a one to any of its bits.
    pub fn is_set_by(self, offset: u32, data: Write) -> bool {
        offset == self.offset && field(data.value, self.shift, self.width) != 0
    }
}

/// A block of plain registers. Offsets that it was not given read as zero and ignore writes.
#[derive(Clone, Default, PartialEq)]
pub struct Registers {
    values: Vec<u32>,
    writable: Vec<u32>,
}

impl Registers {
    /// Each row is an offset, the reset value and the mask of writable bits.
    pub fn new(rows: &[(u32, u32, u32)]) -> Registers {
        let words = rows.iter().map(|&(offset, ..)| offset as usize / 4 + 1).max().unwrap_or(0);
        let mut registers = Registers { values: vec![0; words], writable: vec![0; words] };
        for &(offset, reset, writable) in rows {
            registers.values[offset as usize / 4] = reset;
            registers.writable[offset as usize / 4] = writable;
        }
        registers
    }

    /// `length` bytes that start as zero, and hold whatever is written.
    pub fn open(length: u32) -> Registers {
        Registers { values: vec![0; length as usize / 4], writable: vec![!0; length as usize / 4] }
    }

    /// Makes a field read-only.
    pub fn protect(&mut self, Field { offset, shift, width }: Field) {
        if let Some(writable) = self.writable.get_mut(offset as usize / 4) {
            *writable &= !(field(!0, 0, width) << shift);
        }
    }

    pub fn get(&self, offset: u32) -> u32 {
        self.values.get(offset as usize / 4).copied().unwrap_or(0)
    }

    /// A change by the hardware, which may touch any bit.
    pub fn set(&mut self, offset: u32, value: u32) {
        if let Some(register) = self.values.get_mut(offset as usize / 4) {
            *register = value;
        }
    }

    pub fn set_bit(&mut self, offset: u32, bit: u32, on: bool) {
        self.set(offset, self.get(offset) & !(1 << bit) | u32::from(on) << bit);
    }

    pub fn field(&self, Field { offset, shift, width }: Field) -> u32 {
        field(self.get(offset), shift, width)
    }

    pub fn is_set(&self, field: Field) -> bool {
        self.field(field) != 0
    }

    pub fn set_field(&mut self, Field { offset, shift, width }: Field, value: impl Into<u32>) {
        let mask = field(!0, 0, width) << shift;
        self.set(offset, self.get(offset) & !mask | value.into() << shift & mask);
    }

    /// A store by software.
    pub fn write(&mut self, offset: u32, data: Write) {
        let writable = self.writable.get(offset as usize / 4).copied().unwrap_or(0);
        let old = self.get(offset);
        self.set(offset, old & !writable | data.merge(old) & writable);
    }
}
