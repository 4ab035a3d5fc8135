//! Follows pointers through arithmetic, and ties them to objects.
//!
//! Within a function an address may be a base for several variables, or lie before its array. Once it is passed to
//! another function or stored, it is a pointer of the language, and its value says which object it is for.

use super::shadow::{Loose, Motion, Tag};
use super::{Checker, Core};

/// No index is this large, and no memory with variables lies below it.
const FAR: u32 = 0x0100_0000;
/// Rounding a pointer to a boundary moves it less than this.
const LARGEST_ALIGNMENT: u32 = 64;

impl Tag {
    #[inline(always)]
    pub(super) fn is_pointer(self) -> bool {
        matches!(self, Tag::Loose(_) | Tag::Global { .. } | Tag::Local { .. } | Tag::Heap(_) | Tag::TaskStack)
    }

    /// As another function, or a later load, sees it.
    #[inline(always)]
    pub(super) fn passed_on(self) -> Tag {
        if matches!(self, Tag::Constant | Tag::Biased { .. }) { Tag::Plain } else { self }
    }

    #[inline(always)]
    pub(super) fn is_on_stack(self) -> bool {
        matches!(self, Tag::Loose(Loose { is_on_stack: true, .. }))
    }

    #[inline(always)]
    pub(super) fn fixed(anchor: u32, is_on_stack: bool) -> Tag {
        Tag::Loose(Loose { anchor, by: 0, path: 0, motion: Motion::Fixed, is_on_stack })
    }

    /// After a shift to the left.
    #[inline(always)]
    pub(super) fn scaled(self, shift: u32) -> Tag {
        match self {
            Tag::Biased { bias, by } => biased(u32::from(bias) << shift.min(16), by),
            Tag::Constant | Tag::Distance => self,
            _ => Tag::Plain,
        }
    }
}

#[inline(always)]
fn biased(bias: u32, by: u32) -> Tag {
    u16::try_from(bias).map_or(Tag::Plain, |bias| Tag::Biased { bias, by })
}

/// The tag of a sum that the instruction at `pc` makes. Each term is a tag and a value.
#[inline(always)]
pub fn sum(pc: u32, a: (Tag, u32), b: (Tag, u32)) -> Tag {
    let ((first, _), (second, amount)) = if b.0.is_pointer() || a.0 == Tag::Constant { (b, a) } else { (a, b) };
    match (first, second) {
        (Tag::Plain, Tag::Constant) => biased(amount, pc),
        (Tag::Biased { by, .. }, Tag::Constant) if by == pc => first,
        (Tag::Biased { bias, .. }, Tag::Constant) if amount < FAR => biased(u32::from(bias) + amount, pc),
        (Tag::Constant, Tag::Constant) => biased(a.1.wrapping_add(b.1), pc),
        (Tag::Distance, _) => Tag::Distance,
        (_, Tag::Distance) if !first.is_pointer() => Tag::Distance,
        (Tag::Biased { .. }, Tag::Plain) => first,
        (Tag::Plain | Tag::Biased { .. }, Tag::Biased { .. }) => second,
        _ if !first.is_pointer() || second.is_pointer() || second == Tag::Distance => Tag::Plain,
        _ if (amount as i32).unsigned_abs() >= FAR => Tag::Plain,
        (Tag::Loose(loose), _) => Tag::Loose(moved(loose, pc, second, amount)),
        _ => first,
    }
}

#[inline(always)]
fn moved(loose: Loose, pc: u32, term: Tag, amount: u32) -> Loose {
    let indexed = |bias: u16| Loose {
        anchor: loose.anchor.wrapping_add(bias.into()),
        path: loose.path.rotate_left(3) ^ (pc >> 1) as u8,
        motion: Motion::Indexed,
        by: pc,
        ..loose
    };
    match term {
        _ if loose.by == pc => Loose { motion: loose.motion.max(Motion::Walking), ..loose },
        Tag::Constant => Loose { anchor: loose.anchor.wrapping_add(amount), by: pc, ..loose },
        Tag::Biased { bias, .. } => indexed(bias),
        _ => indexed(0),
    }
}

/// The tag of `a` less `b`.
#[inline(always)]
pub fn difference(pc: u32, a: (Tag, u32), b: (Tag, u32)) -> Tag {
    match b.0 {
        Tag::Global { .. } | Tag::Local { .. } | Tag::Heap(_) if a.0 == b.0 => Tag::Plain,
        // It may also be an address that has lost its tag.
        _ if b.0.is_pointer() || a.0.is_pointer() && (b.1 as i32).unsigned_abs() >= FAR => Tag::Distance,
        Tag::Biased { .. } => sum(pc, a, (Tag::Plain, b.1.wrapping_neg())),
        _ => sum(pc, a, (b.0, b.1.wrapping_neg())),
    }
}

/// The tag of a value after a logical operation that has made it `result`.
pub fn rounded((tag, value): (Tag, u32), result: u32) -> Tag {
    match tag {
        _ if value.abs_diff(result) >= LARGEST_ALIGNMENT => Tag::Plain,
        Tag::Global { .. } | Tag::Local { .. } | Tag::Heap(_) | Tag::Distance => tag,
        _ => Tag::Plain,
    }
}

impl Checker {
    /// The tag of a number that the code itself holds.
    pub(super) fn literal(&self, value: u32) -> Tag {
        let is_own_code = |index: u32| self.program.functions[index as usize].code.contains(&self.run.pc);
        if (value as i32).unsigned_abs() < FAR {
            Tag::Constant
        } else if value >> 30 == 0
            && self.run.has_reached_main
            && self.run.threads.running.call().function.is_some_and(is_own_code)
            && self.program.leads_to_variable(value)
        {
            Tag::fixed(value, false)
        } else {
            Tag::Plain
        }
    }

    /// A pointer to the variable at `address`, if there is one.
    pub(super) fn pointer_to(&mut self, core: &Core, address: u32, is_on_stack: bool) -> Option<Tag> {
        if is_on_stack {
            let slot = self.local_at(core, address)?;
            let (start, size) = (slot.bytes.start, slot.bytes.end - slot.bytes.start);
            return Some(Tag::Local { start, size, variable: slot.variable, is_inside: address > start });
        }
        let index = self.program.variable_from(address)?;
        let variable = &self.program.variables[index];
        let is_inside = address > variable.bytes.start;
        (variable.has_bounds && address < variable.bytes.end).then_some(Tag::Global { index: index as u32, is_inside })
    }

    /// The tag of a value that leaves its function.
    #[inline(always)]
    pub(super) fn escaped(&mut self, core: &Core, tag: Tag, value: u32) -> Tag {
        let Tag::Loose(loose) = tag else { return tag.passed_on() };
        self.pointer_to(core, value, loose.is_on_stack).unwrap_or(Tag::Plain)
    }
}
