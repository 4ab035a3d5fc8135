//! The variables that a function keeps at fixed places in its frame, those of inlined calls included.

use std::iter::successors;
use std::ops::Range;

use gimli::{Operation, constants as dw};

use super::dwarf::Die;
use super::{Function, Language, Variable};

pub struct StackSlot {
    pub name: String,
    pub base: SlotBase,
    pub offset: i32,
    pub size: u32,
    /// The code in which the variable exists.
    pub scope: Vec<Range<u32>>,
}

#[derive(Clone, Copy)]
pub enum SlotBase {
    /// The stack pointer when the function was called.
    Entry,
    Register(u16),
}

impl Function {
    pub fn stack_slots(&self) -> Vec<StackSlot> {
        let Some(die) = &self.die else { return Vec::new() };
        let frame_base = match self.frame_base(self.entry).and_then(|base| base.only_operation()) {
            Some(Operation::CallFrameCFA) => Some(SlotBase::Entry),
            Some(Operation::Register { register }) => Some(SlotBase::Register(register.0)),
            // Keil lists the distance from the stack pointer for each instruction.
            Some(Operation::RegisterOffset { register: gimli::Register(13), offset: 0, .. })
                if die.expression(dw::DW_AT_frame_base).is_none() =>
            {
                Some(SlotBase::Entry)
            }
            _ => None,
        };
        let slot = |held: Die| {
            let (base, offset) = match held.expression(dw::DW_AT_location)?.only_operation()? {
                Operation::FrameOffset { offset } => (frame_base?, offset),
                Operation::RegisterOffset { register, offset, .. } => (SlotBase::Register(register.0), offset),
                _ => return None,
            };
            let scope = successors(held.parent(), Die::parent).find(Die::states_code)?.live_ranges();
            let is_own = held.enclosing_function().as_ref() == Some(die);
            let variable = Variable::new(held);
            let size = variable.ty().size().filter(|size| *size > 0 && is_own)?;
            Some(StackSlot { name: variable.name(), base, offset: offset.try_into().ok()?, size, scope })
        };
        let is_variable = |die: &Die| matches!(die.tag(), dw::DW_TAG_variable | dw::DW_TAG_formal_parameter);
        die.descendants().filter(is_variable).filter_map(slot).collect()
    }

    pub fn is_rust(&self) -> bool {
        self.die.as_ref().is_some_and(|die| die.language() == Language::Rust)
    }

    /// Whether GCC says that it built this at `-O0`. Other compilers do not record their options.
    pub fn is_unoptimised(&self) -> bool {
        let producer = self.die.as_ref().and_then(|die| die.unit.producer()).unwrap_or_default();
        let level = producer.split(' ').rfind(|option| option.starts_with("-O"));
        // An attribute or a pragma can optimise one function, whose variables then move about.
        let is_optimised_alone =
            || self.die.as_ref().is_some_and(|die| die.descendants().any(|it| it.has_location_list()));
        producer.starts_with("GNU C")
            && producer.contains(" -m")
            && level.is_none_or(|it| it == "-O0")
            && !is_optimised_alone()
    }
}
