//! Recipes from a function's own instructions, for assembler and for code built without unwind tables.
//!
//! Control flow is followed from the entry, keeping track of the stack pointer, the frame pointer and what was pushed.

use std::collections::{HashSet, VecDeque};

use super::Machine;
use super::recipe::{LR, Recipe, Rule, SP};
use crate::limits::MAX_FOLLOWED_INSTRUCTIONS;
use base::Result;
use thumb::{DataOp, Destination, Flow, Instruction, ItState, Operand, Operation, Register};

const FRAME_POINTER: Register = Register(7);
const PROCESS_STACK_POINTER: u8 = 9;

/// What a path through the function has done before an instruction runs.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// How far below the CFA the stack pointer is, and the frame pointer.
    depth: Option<i32>,
    frame_depth: Option<i32>,
    /// Where the caller's registers were pushed, relative to the CFA.
    saved: [Option<i32>; 16],
    overwritten: u16,
    used_fpu: bool,
    /// The last literal loaded, while its register still has it. Armv6-M makes large frames by adding one to sp.
    literal: Option<(Register, i32)>,
}

impl Progress {
    pub fn depth(&self) -> Option<i32> {
        self.depth
    }

    /// Whether a jump from here is a tail call.
    pub fn has_left_frame(&self) -> bool {
        self.depth == Some(0) && self.overwritten & 1 << LR == 0
    }

    pub fn recipe(&self) -> Option<Recipe> {
        let mut recipe = match (self.depth, self.frame_depth) {
            (Some(depth), _) => Recipe::above(SP, depth),
            (None, depth) => Recipe::above(FRAME_POINTER.index(), depth?),
        };
        recipe.core = std::array::from_fn(|number| match self.saved[number] {
            Some(offset) => Rule::Saved(offset),
            None if self.overwritten & 1 << number != 0 => Rule::Lost,
            None => Rule::Unchanged,
        });
        if self.used_fpu {
            recipe.fpu.fill(Rule::Lost);
        }
        Some(recipe)
    }

    /// The progress once `instruction` has run.
    #[must_use]
    pub fn after(mut self, instruction: &Instruction) -> Self {
        let written = instruction.written_registers();
        let growth = instruction.stack_growth();
        let conditional = instruction.is_conditional();
        // A conditional pop is part of a conditional return, so the path that continues did not run it.
        if conditional && growth.is_some() {
            return self;
        }
        let before = self;
        self.overwritten |= written;
        self.literal = self.literal.filter(|(register, _)| written >> register.index() & 1 == 0);
        self.used_fpu |= matches!(instruction.operation, Operation::Float(_));
        if written & 1 << FRAME_POINTER.index() != 0 {
            self.frame_depth = before.depth_of_result(instruction);
        }
        if let Some(growth) = growth {
            self.depth = before.depth.and_then(|depth| depth.checked_add(growth));
            self.track_stack_transfer(instruction, &before);
        } else if written & 1 << SP != 0
            && !matches!(instruction.operation, Operation::WriteSpecial { special: PROCESS_STACK_POINTER, .. })
        {
            self.depth = before.depth_of_result(instruction);
        }
        self
    }

    /// The depth that an instruction computes from the stack or frame pointer.
    fn depth_of_result(&self, instruction: &Instruction) -> Option<i32> {
        let depth_of = |register| match register {
            Register::SP => self.depth,
            FRAME_POINTER => self.frame_depth,
            _ => None,
        };
        let Operation::Data { op, rn, operand, .. } = instruction.operation else { return None };
        match (op, operand) {
            (DataOp::Mov, Operand::Register { rm, amount: 0, .. }) => depth_of(rm),
            (DataOp::Add, Operand::Register { rm, amount: 0, .. }) => {
                depth_of(rn)?.checked_sub(self.literal.filter(|(register, _)| *register == rm)?.1)
            }
            (DataOp::Add, _) => depth_of(rn)?.checked_sub(operand.constant()? as i32),
            (DataOp::Sub, _) => depth_of(rn)?.checked_add(operand.constant()? as i32),
            _ => None,
        }
    }

    fn track_stack_transfer(&mut self, instruction: &Instruction, before: &Self) {
        let (load, registers): (_, Vec<_>) = match instruction.operation {
            Operation::Multiple { load, list, .. } => (load, (0..16).filter(|n| list & 1 << n != 0).collect()),
            Operation::Dual { load, rt, rt2, .. } => (load, vec![rt.index(), rt2.index()]),
            Operation::Transfer { load, bytes: 4, rt, .. } => (load, vec![rt.index()]),
            _ => return,
        };
        let Some(lowest) = (if load { before.depth } else { self.depth }) else { return };
        for (word, number) in (0..).zip(registers) {
            let slot = Some(i32::wrapping_sub(word * 4, lowest));
            if load && self.saved[number] == slot {
                self.saved[number] = None;
                self.overwritten &= !(1 << number);
            } else if !load && self.saved[number].is_none() && before.overwritten & 1 << number == 0 {
                self.saved[number] = slot;
            }
        }
    }
}

/// Shows `visit` each instruction that can be reached from `entry`, until it gives an answer.
pub fn follow<T>(
    machine: &mut Machine,
    entry: u32,
    mut visit: impl FnMut(&Instruction, &Progress) -> Option<T>,
) -> Result<Option<T>> {
    let programs = machine.programs;
    let mut paths = VecDeque::from([(entry, ItState::OUTSIDE, Progress { depth: Some(0), ..Progress::default() })]);
    let mut seen = HashSet::new();
    while let Some((address, it, progress)) = paths.pop_front().filter(|_| seen.len() < MAX_FOLLOWED_INSTRUCTIONS) {
        let is_data = programs.program_at(address).is_some_and(|program| program.is_data_in_code(address));
        if is_data || !seen.insert(address) {
            continue;
        }
        let Some(instruction) = machine.instruction(address, it)? else { continue };
        if let Some(answer) = visit(&instruction, &progress) {
            return Ok(Some(answer));
        }
        let mut after = progress.after(&instruction);
        if let (Operation::Transfer { rt, .. }, Some(pool)) = (instruction.operation, instruction.literal_address()) {
            after.literal = machine.constant(pool)?.map(|bytes| (rt, i32::from_le_bytes(bytes)));
        }
        let next_it = if let Operation::IfThen(block) = instruction.operation { block } else { it.advanced() };
        let next = (instruction.end(), next_it, after);
        match instruction.flow() {
            _ if matches!(instruction.operation, Operation::Undefined | Operation::PermanentlyUndefined(_)) => {}
            Flow::Next => paths.push_front(next),
            // The call may never return, so any other path to the next instruction is followed first.
            Flow::Call(_) => {
                let function_of = |address| programs.symbol_at(address).map(|(symbol, _)| symbol.address);
                if function_of(address) == function_of(instruction.end()) {
                    paths.push_back(next);
                }
            }
            Flow::Branch(_) | Flow::Return => {
                for target in branch_targets(machine, &instruction)? {
                    paths.push_front((target, ItState::OUTSIDE, after));
                }
                if instruction.is_conditional() {
                    paths.push_front((instruction.end(), next_it, progress));
                }
            }
        }
    }
    Ok(None)
}

/// Where a direct branch or a `switch` table can lead.
pub fn branch_targets(machine: &mut Machine, instruction: &Instruction) -> Result<Vec<u32>> {
    if let Flow::Branch(Destination::Address(target)) = instruction.flow() {
        return Ok(vec![target]);
    }
    let Operation::TableBranch { halfwords, rn: Register::PC, .. } = instruction.operation else { return Ok(vec![]) };
    let (table, width) = (instruction.end(), 1 + u32::from(halfwords));
    let mut targets = Vec::new();
    // A jump table has no length: it ends where the code of its nearest case begins.
    let (mut offset, mut table_bytes) = (0, u32::MAX);
    while offset < table_bytes && targets.len() < MAX_FOLLOWED_INSTRUCTIONS {
        let Some([low, high]) = machine.constant(table.wrapping_add(offset))? else { break };
        let distance = 2 * u32::from(u16::from_le_bytes([low, if halfwords { high } else { 0 }]));
        offset += width;
        if distance >= offset {
            table_bytes = table_bytes.min(distance);
            targets.push(table.wrapping_add(distance));
        }
    }
    Ok(targets)
}

/// The unwind rules at `pc` in the function that begins at `entry`. A caller's `pc` is its return address.
pub fn recipe(machine: &mut Machine, entry: u32, pc: u32, is_caller: bool) -> Result<Option<Recipe>> {
    let found = follow(machine, entry, |instruction, progress| match is_caller {
        true => (instruction.end() == pc).then(|| progress.after(instruction)),
        false => (instruction.address == pc).then_some(*progress),
    })?;
    Ok(found.and_then(|progress| progress.recipe()))
}
