//! Turns a decoded instruction into a handler and its operands.
//!
//! Frequent instructions get a handler specialised by const generics, whose choices are made at compile time even in
//! unoptimised builds. The others share one that interprets the [`Operation`].

mod alu;
mod branch;
mod dsp;
mod general;
mod model;
mod transfer;

use super::code_cache::{Entry, NO_KEY, Role};
use super::{Bus, Cpu, Model, Trap};
use thumb::{Flow, Instruction, Operation};

pub type Handler = fn(&mut Cpu, &mut Bus, Operands);

/// Register numbers and constants, whose meaning is the handler's. They fit one machine register.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Operands {
    d: u8,
    n: u8,
    m: u8,
    extra: u8,
    constant: u32,
}

#[derive(Clone, Copy)]
pub struct Decoded {
    pub entry: Entry,
    pub operation: Operation,
}

impl Decoded {
    pub fn new(instruction: &Instruction, model: Model, in_it: bool) -> Decoded {
        let operation = model::as_implemented(instruction, model);
        let instruction = &Instruction { operation, ..*instruction };
        let (run, operands) = alu::specialise(instruction)
            .or_else(|| transfer::specialise(instruction))
            .or_else(|| branch::specialise(instruction, in_it))
            .unwrap_or_else(|| general::handler(instruction));
        let role = match (operation, instruction.flow()) {
            (Operation::Breakpoint(_), _) => Role::Breakpoint,
            (_, Flow::Call(_)) => Role::Call,
            (_, Flow::Return) => Role::Return,
            _ => Role::Plain,
        };
        let (length, cycles) = (instruction.length as u8, model::cycles(operation, model));
        Decoded { entry: Entry { run, operands, key: NO_KEY, length, cycles, role }, operation }
    }

    /// What the FPB puts in place of an instruction.
    pub fn breakpoint() -> Decoded {
        let run: Handler = |cpu, _, _| cpu.abandon(Trap::Breakpoint);
        let entry =
            Entry { run, operands: Operands::default(), key: NO_KEY, length: 2, cycles: 1, role: Role::Breakpoint };
        Decoded { entry, operation: Operation::Breakpoint(0) }
    }
}
