//! One function's instructions and branches, for reasoning backwards from a place in it.

use std::collections::BTreeMap;

use super::{Machine, prologue};
use crate::firmware::Function;
use base::Result;
use thumb::{Flow, Instruction};

pub struct Listing {
    pub function: Function,
    instructions: BTreeMap<u32, Instruction>,
    /// Each branch, paired with each of its targets.
    branches: Vec<(Instruction, u32)>,
}

impl Listing {
    /// Lists the function that holds `address`, ignoring inlining.
    pub fn around(machine: &mut Machine, address: u32) -> Result<Option<Self>> {
        let Some(function) = machine.programs.function_at(address) else { return Ok(None) };
        let mut instructions = BTreeMap::new();
        prologue::follow::<()>(machine, function.entry, |instruction, _| {
            if function.contains(instruction.address) {
                instructions.insert(instruction.address, *instruction);
            }
            None
        })?;
        let mut branches = Vec::new();
        for instruction in instructions.values() {
            branches.extend(prologue::branch_targets(machine, instruction)?.into_iter().map(|to| (*instruction, to)));
        }
        Ok(Some(Self { function, instructions, branches }))
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions.values()
    }

    pub fn has_loop(&self) -> bool {
        self.branches.iter().any(|(branch, to)| (self.function.entry..=branch.address).contains(to))
    }

    /// Every instruction that can run just before the one at `address`.
    pub fn ways_into(&self, address: u32) -> Vec<Instruction> {
        let falls_through = |above: &&Instruction| {
            above.end() == address && (above.is_conditional() || matches!(above.flow(), Flow::Next | Flow::Call(_)))
        };
        let above = self.instructions.range(..address).next_back().map(|(_, above)| above).filter(falls_through);
        let branches = self.branches.iter().filter(|(_, to)| *to == address).map(|(branch, _)| branch);
        above.into_iter().chain(branches).copied().collect()
    }

    /// The instructions that must have run before the one at `address`, latest first.
    pub fn history(&self, mut address: u32) -> Vec<Instruction> {
        let mut history = Vec::new();
        while address != self.function.entry && history.len() < self.instructions.len() {
            let [only] = self.ways_into(address)[..] else { break };
            address = only.address;
            history.push(only);
        }
        history
    }
}
