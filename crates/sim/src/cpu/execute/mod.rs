//! Turns a decoded instruction into a handler and its operands.
//!
//! Frequent instructions get a handler made from their [meaning](super::meaning). The others share one that interprets
//! the [`Operation`].

mod dsp;
mod general;
mod handlers;
mod model;

use super::code_cache::{Entry, NO_KEY, Role};
use super::meaning::{self, Operands};
use super::{Bus, Cpu, Model, Trap};
use thumb::{Flow, Instruction, Operation};

pub type Handler = fn(&mut Cpu, &mut Bus, Operands);

#[derive(Clone, Copy)]
pub struct Decoded {
    pub entry: Entry,
    pub operation: Operation,
}

impl Decoded {
    pub fn new(instruction: &Instruction, model: Model, in_it: bool) -> Decoded {
        let operation = model::as_implemented(instruction, model);
        let instruction = &Instruction { operation, ..*instruction };
        let lowered = meaning::lower(instruction, model.is_v8m());
        let (run, operands) = match (lowered, operation) {
            (Some((action, operands)), _) => (handlers::of(action), operands),
            (_, Operation::IfThen(block)) if !in_it => handlers::if_then(block),
            _ => general::handler(instruction),
        };
        let role = match (operation, instruction.flow()) {
            (Operation::Breakpoint(_), _) => Role::Breakpoint,
            (_, Flow::Call(_)) => Role::Call,
            (_, Flow::Return) => Role::Return,
            _ => Role::Plain,
        };
        let (length, cycles) = (instruction.length as u8, model::cycles(operation, model));
        let action = lowered.map(|(action, _)| action);
        Decoded { entry: Entry { run, action, operands, key: NO_KEY, length, cycles, role, translation: 0 }, operation }
    }

    /// What the FPB puts in place of an instruction.
    pub fn breakpoint() -> Decoded {
        let run: Handler = |cpu, _, _| cpu.abandon(Trap::Breakpoint);
        let (operands, role) = (Operands::default(), Role::Breakpoint);
        let entry = Entry { run, action: None, operands, key: NO_KEY, length: 2, cycles: 1, role, translation: 0 };
        Decoded { entry, operation: Operation::Breakpoint(0) }
    }
}
