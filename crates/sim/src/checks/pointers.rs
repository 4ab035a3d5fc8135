//! Follows pointers through arithmetic, and ties them to objects.
//!
//! Within a function an address may be a base for several variables, or lie before its array. Once it is passed to
//! another function or stored, it is a pointer of the language, and its value says which object it is for.

use thumb::DataOp;

use super::tag::{Kind, MOST_VARIABLES, Tag};
use super::{Checker, Core, Variable};

/// No index is this large, and no memory with variables lies below it.
const FAR: u32 = 0x0100_0000;
/// Rounding a pointer to a boundary moves it less than this.
const LARGEST_ALIGNMENT: u32 = 64;

impl Tag {
    /// As another function, or a later load, sees it.
    #[inline(always)]
    pub(super) fn passed_on(self) -> Tag {
        if matches!(self.kind(), Kind::CONSTANT | Kind::BIASED) { Tag::PLAIN } else { self }
    }

    /// After a shift to the left.
    #[inline(always)]
    pub(super) fn scaled(self, shift: u32) -> Tag {
        match self.kind() {
            Kind::BIASED => self.with_bias(self.word() << shift.min(16)),
            Kind::CONSTANT | Kind::DISTANCE => self,
            _ => Tag::PLAIN,
        }
    }

    #[inline(always)]
    fn is_to_object(self) -> bool {
        matches!(self.kind(), Kind::GLOBAL | Kind::LOCAL | Kind::HEAP)
    }
}

/// The tag of what the instruction at `pc` computes from two written values.
#[inline(always)]
pub fn result(pc: u32, op: DataOp, a: (Tag, u32), b: (Tag, u32)) -> Tag {
    match op {
        DataOp::Add => sum(pc, a, b),
        DataOp::Sub => difference(pc, a, b),
        DataOp::Rsb if a.0 == Tag::CONSTANT && b == (Tag::CONSTANT, 0) => Tag::CONSTANT,
        DataOp::Rsb => difference(pc, b, a),
        DataOp::Mov => b.0,
        DataOp::And => rounded(a, a.1 & b.1),
        DataOp::Bic => rounded(a, a.1 & !b.1),
        _ => Tag::PLAIN,
    }
}

/// The tag of a sum that the instruction at `pc` makes. Each term is a tag and a value.
#[inline(always)]
pub fn sum(pc: u32, a: (Tag, u32), b: (Tag, u32)) -> Tag {
    if b.0.is_pointer() {
        moved(pc, b.0, a)
    } else if a.0.is_pointer() {
        moved(pc, a.0, b)
    } else if a.0 == Tag::CONSTANT {
        sum_of_numbers(pc, b, a)
    } else {
        sum_of_numbers(pc, a, b)
    }
}

#[inline(always)]
fn sum_of_numbers(pc: u32, (first, value): (Tag, u32), (second, amount): (Tag, u32)) -> Tag {
    match (first.kind(), second.kind()) {
        (Kind::PLAIN, Kind::CONSTANT) => Tag::biased(amount, pc),
        (Kind::BIASED, Kind::CONSTANT) if first.was_moved_by(pc) => first,
        (Kind::BIASED, Kind::CONSTANT) if amount < FAR => Tag::biased(first.word() + amount, pc),
        (Kind::CONSTANT, Kind::CONSTANT) => Tag::biased(value.wrapping_add(amount), pc),
        (Kind::DISTANCE, _) | (_, Kind::DISTANCE) => Tag::DISTANCE,
        (Kind::BIASED, Kind::PLAIN) => first,
        (Kind::PLAIN | Kind::BIASED, Kind::BIASED) => second,
        _ => Tag::PLAIN,
    }
}

#[inline(always)]
fn moved(pc: u32, pointer: Tag, (term, amount): (Tag, u32)) -> Tag {
    match term.kind() {
        _ if term.is_pointer() || term == Tag::DISTANCE || (amount as i32).unsigned_abs() >= FAR => Tag::PLAIN,
        _ if pointer.kind() != Kind::LOOSE => pointer,
        _ if pointer.was_moved_by(pc) => pointer.stepped(),
        Kind::CONSTANT => pointer.offset(amount, pc),
        Kind::BIASED => pointer.indexed(term.word(), pc),
        _ => pointer.indexed(0, pc),
    }
}

/// The tag of `a` less `b`.
#[inline(always)]
fn difference(pc: u32, a: (Tag, u32), b: (Tag, u32)) -> Tag {
    match b.0.kind() {
        _ if b.0.is_to_object() && a.0 == b.0 => Tag::PLAIN,
        // It may also be an address that has lost its tag.
        _ if b.0.is_pointer() || a.0.is_pointer() && (b.1 as i32).unsigned_abs() >= FAR => Tag::DISTANCE,
        kind => sum(pc, a, (if kind == Kind::BIASED { Tag::PLAIN } else { b.0 }, b.1.wrapping_neg())),
    }
}

/// The tag of a value after a logical operation that has made it `result`.
#[inline(always)]
fn rounded((tag, value): (Tag, u32), result: u32) -> Tag {
    let is_kept = (tag.is_to_object() || tag == Tag::DISTANCE) && value.abs_diff(result) < LARGEST_ALIGNMENT;
    if is_kept { tag } else { Tag::PLAIN }
}

impl Checker {
    /// The tag of a number that the code itself holds.
    #[inline(always)]
    pub(super) fn literal(&mut self, value: u32) -> Tag {
        let is_own_code = |index: u32| self.program.functions[index as usize].code.contains(&self.run.pc);
        if (value as i32).unsigned_abs() < FAR {
            Tag::CONSTANT
        } else if value >> 30 == 0
            && self.run.has_reached_main
            && self.run.threads.running.call().function.is_some_and(is_own_code)
            && self.literals.get(value, || self.program.leads_to_variable(value))
        {
            Tag::fixed(value, false)
        } else {
            Tag::PLAIN
        }
    }

    /// A pointer to the variable at `address`, if there is one.
    #[inline(never)]
    pub(super) fn pointer_to(&mut self, core: Core, address: u32, is_on_stack: bool) -> Option<Tag> {
        if is_on_stack {
            let slot = self.local_at(core, address)?;
            let index = self.locals.index_of(&slot)?;
            return Some(Tag::variable(Kind::LOCAL, index, slot.bytes.start, address > slot.bytes.start));
        }
        self.globals.get(address, || {
            let index = self.program.variable_from(address).filter(|index| *index < MOST_VARIABLES)?;
            let Variable { bytes, has_bounds } = &self.program.variables[index];
            let pointer = Tag::variable(Kind::GLOBAL, index, bytes.start, address > bytes.start);
            (*has_bounds && address < bytes.end).then_some(pointer)
        })
    }

    /// The tag of a value that leaves its function.
    #[inline(always)]
    pub(super) fn escaped(&mut self, core: Core, tag: Tag, value: u32) -> Tag {
        match tag.kind() {
            Kind::LOOSE => self.pointer_to(core, value, tag.is_on_stack()).unwrap_or(Tag::PLAIN),
            _ => tag.passed_on(),
        }
    }
}
