//! A set of exceptions.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not};

use super::Exception;

/// Bit n stands for exception number n. There is room for 240 interrupts, and then for the Secure system exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Set(u128, u128, u16);

impl Set {
    pub const CAPACITY: usize = 272;
    pub const EMPTY: Set = Set(0, 0, 0);

    /// System exceptions, of both security states, from a mask of their numbers.
    pub const fn system(bits: u16) -> Set {
        Set(bits as u128, 0, bits)
    }

    /// Empty for a number that is out of range.
    #[inline(always)]
    pub fn only(Exception(number): Exception) -> Set {
        match number {
            0..128 => Set(1 << number, 0, 0),
            128..256 => Set(0, 1 << (number - 128), 0),
            256..272 => Set(0, 0, 1 << (number - 256)),
            _ => Set::EMPTY,
        }
    }

    /// The exceptions whose bits are set in `word`, where bit 0 is number `first`.
    pub fn from_word(word: u32, first: u16) -> Set {
        let members = Set(word.into(), 0, 0).members();
        members.fold(Set::EMPTY, |set, Exception(bit)| set | Set::only(Exception(first + bit)))
    }

    /// The opposite of [`Set::from_word`].
    pub fn word(self, first: u16) -> u32 {
        self.members().filter_map(|Exception(number)| 1u32.checked_shl(number.checked_sub(first)?.into())).sum()
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 | self.1 == 0 && self.2 == 0
    }

    #[inline(always)]
    pub fn contains(self, exception: Exception) -> bool {
        !(self & Set::only(exception)).is_empty()
    }

    pub fn set(&mut self, exception: Exception, is_member: bool) {
        *self = if is_member { *self | Set::only(exception) } else { *self & !Set::only(exception) };
    }

    pub fn count(self) -> u32 {
        self.0.count_ones() + self.1.count_ones() + self.2.count_ones()
    }

    /// Lowest number first.
    pub fn members(mut self) -> impl Iterator<Item = Exception> {
        std::iter::from_fn(move || {
            let lowest = match self {
                Set(0, 0, 0) => return None,
                Set(0, 0, secure) => Exception(256 + secure.trailing_zeros() as u16),
                Set(0, high, _) => Exception(128 + high.trailing_zeros() as u16),
                Set(low, ..) => Exception(low.trailing_zeros() as u16),
            };
            self.set(lowest, false);
            Some(lowest)
        })
    }
}

impl BitAnd for Set {
    type Output = Set;

    #[inline(always)]
    fn bitand(self, other: Set) -> Set {
        Set(self.0 & other.0, self.1 & other.1, self.2 & other.2)
    }
}

impl BitOr for Set {
    type Output = Set;

    #[inline(always)]
    fn bitor(self, other: Set) -> Set {
        Set(self.0 | other.0, self.1 | other.1, self.2 | other.2)
    }
}

impl Not for Set {
    type Output = Set;

    #[inline(always)]
    fn not(self) -> Set {
        Set(!self.0, !self.1, !self.2)
    }
}

impl BitAndAssign for Set {
    fn bitand_assign(&mut self, other: Set) {
        *self = *self & other;
    }
}

impl BitOrAssign for Set {
    fn bitor_assign(&mut self, other: Set) {
        *self = *self | other;
    }
}
