//! Registers whose whole behaviour is a few rules about their fields, as the rows of `device/facts/` give them:
//!
//! | Rule | Meaning |
//! |---|---|
//! | `A:=5` | A's value at reset |
//! | `A=B`, `A=1` | A is read-only, and follows B or is constant |
//! | `A=keep` | A is read-only |
//! | `A+B`, `A-B` | A one written to A sets or clears B, bit for bit. A reads as zero |
//!
//! A rule about a field that the part lacks does not apply. The table leaves out some registers and bits, so whatever
//! no rule covers holds what is written.

use std::sync::Arc;

use super::{Field, Registers, Write, field};
use crate::device::{Spec, number};

#[derive(PartialEq)]
enum Rule {
    Follows { flag: Field, switch: Field },
    Changes { command: Field, flag: Field, sets: bool },
}

#[derive(Clone, PartialEq)]
pub struct Ruled {
    pub registers: Registers,
    rules: Arc<[Rule]>,
}

impl Ruled {
    /// `length` bytes of registers as they are at reset, by the rows that start with the kind of `spec`.
    pub fn new(spec: &Spec, length: u32) -> Ruled {
        Ruled::over(spec, Registers::open(length))
    }

    pub fn over(spec: &Spec, mut registers: Registers) -> Ruled {
        let (key, mut rules) = (spec.kind.to_ascii_uppercase(), Vec::new());
        let value = |text| number(text).map(|value| value as u32);
        // The most particular row comes first, and must have the last word.
        for word in spec.facts.all(&key).rev().flat_map(|row| row.words()) {
            let Some(at) = word.find(['=', '+', '-']) else { continue };
            let (left, right) = (&word[..at], &word[at + 1..]);
            if let Some(left) = left.strip_suffix(':') {
                registers.set_field(spec.field(left), value(right).unwrap_or(0));
                continue;
            }
            let (first, second) = (spec.field(left), spec.field(right));
            registers.protect(first);
            match &word[at..=at] {
                _ if first == Field::ABSENT => {}
                "=" if let Some(constant) = value(right) => registers.set_field(first, constant),
                _ if second == Field::ABSENT => {}
                "=" => rules.push(Rule::Follows { flag: first, switch: second }),
                sign => {
                    registers.protect(second);
                    rules.push(Rule::Changes { command: first, flag: second, sets: sign == "+" });
                }
            }
        }
        let mut ruled = Ruled { registers, rules: rules.into() };
        ruled.apply(0, Write { value: 0, lanes: 0 });
        ruled
    }

    pub fn write(&mut self, offset: u32, data: Write) {
        self.registers.write(offset, data);
        self.apply(offset, data);
    }

    fn apply(&mut self, offset: u32, data: Write) {
        let registers = &mut self.registers;
        for rule in self.rules.iter() {
            match *rule {
                Rule::Follows { flag, switch } => registers.set_field(flag, registers.field(switch)),
                Rule::Changes { command, flag, sets } if command.offset == offset => {
                    let (old, ones) = (registers.field(flag), field(data.value, command.shift, command.width));
                    registers.set_field(flag, if sets { old | ones } else { old & !ones });
                }
                Rule::Changes { .. } => {}
            }
        }
    }
}
