//! The locks that two keys open.

use super::layout::Latch;
use crate::peripherals::Write;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lock {
    #[default]
    Locked,
    HalfOpen,
    Open,
    /// After a wrong key, until reset.
    Jammed,
}

impl Lock {
    pub fn is_open(self) -> bool {
        self == Lock::Open
    }

    pub fn turn(&mut self, key: u32, keys: [u32; 2]) {
        *self = match *self {
            Lock::Locked if key == keys[0] => Lock::HalfOpen,
            Lock::HalfOpen if key == keys[1] => Lock::Open,
            Lock::Open => Lock::Open,
            _ => Lock::Jammed,
        };
    }

    pub fn close(&mut self) {
        if self.is_open() {
            *self = Lock::Locked;
        }
    }

    /// Puts the lock's bit into `value`, if the register at `offset` has it.
    pub fn show(self, latch: &Latch, offset: u32, value: u32) -> u32 {
        let mask = u32::from(offset == latch.bit.offset) << latch.bit.shift;
        if self.is_open() == latch.is_enable { value | mask } else { value & !mask }
    }

    /// Follows a store to any of the controller's registers.
    pub fn follow(&mut self, latch: &Latch, offset: u32, data: Write) {
        let closing = if latch.is_enable { data.zeros() } else { data.value };
        if offset == latch.key {
            self.turn(data.value, latch.keys);
        } else if offset == latch.bit.offset && closing >> latch.bit.shift & 1 == 1 {
            self.close();
        }
    }
}
