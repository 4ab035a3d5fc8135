//! What an ELF file records of how it was built: its source files, its macros and the constants in its code.

use std::collections::BTreeSet;
use std::sync::Arc;

use thumb::{DataOp, ItState, Operation};

use super::Program;
use base::AddressRange;

impl Program {
    /// The sources and headers in the line tables, as the compiler named them.
    pub fn source_files(&self) -> BTreeSet<Arc<str>> {
        let mut files = BTreeSet::new();
        self.debug().units().for_each(|unit| files.extend(unit.files().iter().flatten().cloned()));
        files
    }

    /// Each different body that the macro `name` has at the end of some file.
    pub fn macro_bodies(&self, name: &str) -> Vec<String> {
        self.debug().macros(name).into_iter().map(|(meaning, _)| meaning.body).collect()
    }

    /// The constants that `function` loads into registers, from a literal pool or with `mov` and `movt`.
    pub fn constants_in(&self, function: &str) -> Vec<u32> {
        let Some(symbol) = self.symbol(function) else { return Vec::new() };
        let code = self.loaded_bytes(symbol.address, symbol.size as usize).unwrap_or_default();
        let (mut constants, mut moved, mut offset) = (Vec::new(), [0; 16], 0);
        while let Some(instruction) = code
            .get(offset as usize..)
            .and_then(|rest| thumb::decode(symbol.address.wrapping_add(offset), rest, ItState::OUTSIDE))
        {
            if self.is_data_in_code(instruction.address) {
                offset += 2;
                continue;
            }
            offset += instruction.length;
            constants.extend(match instruction.operation {
                Operation::Data { op: DataOp::Mov, rd, operand, .. } => {
                    operand.constant().inspect(|value| moved[rd.index()] = *value)
                }
                Operation::MoveTop { rd, value } => Some(u32::from(value) << 16 | moved[rd.index()] & 0xFFFF),
                _ => instruction
                    .literal_address()
                    .and_then(|pool| Some(u32::from_le_bytes(*self.loaded_bytes(pool, 4)?.first_chunk()?))),
            });
        }
        constants
    }

    /// Whether a literal pool or an initialised variable holds an address in `range`.
    pub fn refers_to(&self, range: AddressRange) -> bool {
        let loaded = self.sections().iter().filter(|section| section.allocated);
        let mut words = loaded.flat_map(|section| section.contents.bytes().as_chunks().0);
        words.any(|word| range.contains(u32::from_le_bytes(*word)))
    }
}
