//! How to recover a caller's registers, whichever table or analysis said so.

use gimli::{Encoding, EndianSlice, EvaluationResult, Format, LittleEndian, Location, Value};

use super::{End, Frame, Machine, Reached};
use crate::analysis::value::Slot;
use base::Result;

pub const SP: usize = 13;
pub const LR: usize = 14;
/// What a called function may change: r0 to r3, and r12.
pub const SCRATCH: [usize; 5] = [0, 1, 2, 3, 12];
const MAX_EXPRESSION_STEPS: u32 = 256;

#[derive(Clone, Debug)]
pub struct Recipe {
    pub cfa: Cfa,
    /// The rule for the link register gives the return address.
    pub core: [Rule; 16],
    /// For s16 to s31, the ones that a call preserves.
    pub fpu: [Rule; 16],
    /// The tables say that nothing called this function.
    pub is_outermost: bool,
}

#[derive(Clone, Debug)]
pub enum Cfa {
    Register { number: usize, offset: i32 },
    Expression(Vec<u8>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    #[default]
    Unchanged,
    Lost,
    /// In memory, at this offset from the CFA.
    Saved(i32),
    /// The CFA plus this.
    Offset(i32),
    InRegister(usize),
    SavedAtExpression(Vec<u8>),
    Expression(Vec<u8>),
}

impl Recipe {
    /// The CFA is `offset` above a register, and nothing is saved yet.
    pub fn above(number: usize, offset: i32) -> Self {
        let cfa = Cfa::Register { number, offset };
        Self { cfa, core: Default::default(), fpu: Default::default(), is_outermost: false }
    }

    /// At a function's first instruction.
    pub fn on_entry() -> Self {
        Self::above(SP, 0)
    }

    pub fn cfa(&self, machine: &mut Machine, frame: &Frame) -> Result<Option<u32>> {
        match &self.cfa {
            Cfa::Register { number, offset } => {
                Ok(frame.fetch(machine, *number)?.map(|at| at.value.wrapping_add_signed(*offset)))
            }
            Cfa::Expression(bytes) => evaluate(machine, frame, bytes, None),
        }
    }

    /// The state in which `frame`'s function was entered, with the return address in the link register.
    pub fn entry_state(&self, machine: &mut Machine, frame: &Frame, cfa: u32) -> Result<Result<Frame, End>> {
        let mut entry = Frame { reached: Reached::Call, cfa: None, ..frame.clone() };
        for number in (4..12).chain([LR]) {
            let unchanged = frame.registers.core[number];
            entry.registers.core[number] = self.core[number].apply(machine, frame, cfa, unchanged)?;
            entry.registers.core_is_live &= !(u16::from(self.core[number] != Rule::Unchanged) << number);
        }
        if let (Rule::Saved(offset), None) = (&self.core[LR], entry.lr()) {
            return Ok(Err(End::StackUnreadable(cfa.wrapping_add_signed(*offset))));
        }
        for (number, rule) in (16..).zip(&self.fpu).filter(|(_, rule)| **rule != Rule::Unchanged) {
            entry.registers.fpu[number] = rule.apply(machine, frame, cfa, None)?;
            entry.registers.fpu_is_live &= !(1 << number);
        }
        for number in SCRATCH {
            entry.registers.core[number] = None;
            entry.registers.core_is_live &= !(1 << number);
        }
        entry.registers.core[SP] = Some(Slot::computed(cfa));
        entry.registers.fpu[..16].fill(None);
        entry.registers.xpsr = None;
        entry.registers.fpu_is_live &= 0xFFFF_0000;
        Ok(Ok(entry))
    }
}

impl Rule {
    fn apply(&self, machine: &mut Machine, frame: &Frame, cfa: u32, unchanged: Option<Slot>) -> Result<Option<Slot>> {
        let address = match self {
            Self::Unchanged => return Ok(unchanged),
            Self::Lost => return Ok(None),
            Self::Offset(offset) => return Ok(Some(Slot::computed(cfa.wrapping_add_signed(*offset)))),
            Self::InRegister(number) => return frame.fetch(machine, *number),
            Self::Expression(bytes) => return Ok(evaluate(machine, frame, bytes, Some(cfa))?.map(Slot::computed)),
            Self::Saved(offset) => Some(cfa.wrapping_add_signed(*offset)),
            Self::SavedAtExpression(bytes) => evaluate(machine, frame, bytes, Some(cfa))?,
        };
        let Some(address) = address else { return Ok(None) };
        Ok(machine.word(address)?.map(|value| Slot::saved(value, address)))
    }
}

fn evaluate(machine: &mut Machine, frame: &Frame, bytes: &[u8], cfa: Option<u32>) -> Result<Option<u32>> {
    let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 4 };
    let mut evaluation = gimli::Expression(EndianSlice::new(bytes, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa.into());
    }
    let mut step = evaluation.evaluate();
    loop {
        step = match step {
            Ok(EvaluationResult::Complete) => break,
            Ok(EvaluationResult::RequiresRegister { register, .. }) => match frame.fetch(machine, register.0.into())? {
                Some(slot) => evaluation.resume_with_register(Value::Generic(slot.value.into())),
                None => return Ok(None),
            },
            Ok(EvaluationResult::RequiresMemory { address, size: 4, .. }) => match machine.word(address as u32)? {
                Some(value) => evaluation.resume_with_memory(Value::Generic(value.into())),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
    }
    Ok(match evaluation.as_result().first().map(|piece| &piece.location) {
        Some(Location::Address { address }) => Some(*address as u32),
        _ => None,
    })
}
