//! The chip's registers by name. Each word is read once, and one with a side effect only if it was named.

use std::collections::HashMap;

use crate::analysis::Target;
use crate::chip::{Chip, FieldRef, Peripheral, RegisterRef, SideEffect};
use base::Result;

pub struct Live<'a> {
    chip: &'a Chip,
    target: &'a mut dyn Target,
    words: HashMap<u32, u32>,
}

/// The first that exists of fields such as `SR.ORE ISR.ORE`, since versions of a peripheral differ.
pub fn field<'a>(peripheral: &'a Peripheral, paths: &str) -> Option<FieldRef<'a>> {
    paths
        .split(' ')
        .filter_map(|path| path.split_once('.'))
        .find_map(|(register, field)| peripheral.register(register)?.field(field))
}

impl<'a> Live<'a> {
    pub fn new(chip: &'a Chip, target: &'a mut dyn Target) -> Self {
        Self { chip, target, words: HashMap::new() }
    }

    pub fn has_read_anything(&self) -> bool {
        !self.words.is_empty()
    }

    pub fn word(&mut self, address: u32) -> Result<u32> {
        if let Some(word) = self.words.get(&address) {
            return Ok(*word);
        }
        let word = self.target.read_u32(address)?;
        self.words.insert(address, word);
        Ok(word)
    }

    /// What reading `register` would do, unless it has been read already.
    pub fn side_effect(&self, register: RegisterRef) -> Option<SideEffect> {
        self.target.side_effect(register.range()).filter(|_| !self.words.contains_key(&register.address()))
    }

    /// Reads a register that the user named, whatever that does.
    pub fn read_named(&mut self, register: RegisterRef) -> Result<()> {
        let mut bytes = [0; 4];
        self.target.read_named(register.address(), &mut bytes)?;
        self.words.insert(register.address(), u32::from_le_bytes(bytes));
        Ok(())
    }

    pub fn read(&mut self, field: FieldRef) -> Result<u32> {
        field.read(&mut |address| self.word(address))
    }

    /// A whole register. One that this version of the peripheral lacks counts as zero.
    pub fn register(&mut self, peripheral: &Peripheral, name: &str) -> Result<u32> {
        peripheral.register(name).map_or(Ok(0), |register| self.word(register.address()))
    }

    /// See [`field`]. One that this version of the peripheral lacks counts as zero.
    pub fn value(&mut self, peripheral: &Peripheral, paths: &str) -> Result<u32> {
        field(peripheral, paths).map_or(Ok(0), |field| self.read(field))
    }

    pub fn flag(&mut self, peripheral: &Peripheral, paths: &str) -> Result<bool> {
        Ok(self.value(peripheral, paths)? != 0)
    }

    /// The enumerated name of a field's value, or nothing.
    pub fn meaning<'p>(&mut self, peripheral: &'p Peripheral, paths: &str) -> Result<&'p str> {
        let Some(field) = field(peripheral, paths) else { return Ok("") };
        Ok(field.meaning(self.read(field)?).unwrap_or_default())
    }

    /// The number in a value's name, such as `DIV4` or `MUL6_5`.
    pub fn factor(&mut self, peripheral: &Peripheral, paths: &str) -> Result<Option<f64>> {
        Ok(self.meaning(peripheral, paths)?.get("DIV".len()..).and_then(|number| number.replace('_', ".").parse().ok()))
    }

    pub fn is_clocked(&mut self, peripheral: &Peripheral) -> Result<bool> {
        self.chip.clock_gate(peripheral.address).map_or(Ok(true), |gate| Ok(self.read(gate)? != 0))
    }
}
