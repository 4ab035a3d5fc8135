//! The usual case of the most frequent instructions: all that they read is written, and there is nothing to report.
//!
//! These call nothing, which makes them several times quicker. In any other case they give `None` before they have
//! changed anything, and [`instructions`](super::instructions) follows the instruction with the same result.

use thumb::{DataOp, Indexing, Operand, Register};

use super::accesses::Access;
use super::shadow::Shadow;
use super::tag::Tag;
use super::{Checker, Core, Direction, pointers};

/// What is added to the base of an address.
#[derive(Clone, Copy)]
pub enum Term {
    Constant(u32),
    Scaled(Register, u8),
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub direction: Direction,
    pub bytes: u32,
    pub base: Register,
    pub term: Term,
    pub indexing: Indexing,
}

impl Checker {
    /// The functions here read the stack pointer's shadow like any other, so this must come first if they need it.
    #[inline(always)]
    pub(super) fn refresh_stack_pointer(&mut self, core: Core) {
        self.run.registers[13].assign(Shadow::tagged(Tag::fixed(core.r()[13], true)));
    }

    /// An operation that writes neither the stack pointer nor the PC.
    #[inline(always)]
    pub(super) fn usual_data(
        &mut self,
        core: Core,
        op: DataOp,
        rd: Register,
        rn: Register,
        operand: Operand,
    ) -> Option<()> {
        let (is_move, registers) = (matches!(op, DataOp::Mov | DataOp::Mvn), &self.run.registers);
        let in_first = if is_move { 0 } else { registers[rn.index()].unwritten };
        let in_second = match operand {
            Operand::Register { rm, .. } => registers[rm.index()].unwritten,
            Operand::ShiftedByRegister { rm, rs, .. } => {
                registers[rm.index()].unwritten | registers[rs.index()].unwritten
            }
            Operand::Immediate(_) | Operand::Rotated(_) | Operand::Wide(_) => 0,
        };
        if in_first | in_second | u32::from(self.run.flags.open) != 0 {
            return None;
        }
        if !matches!(op, DataOp::Tst | DataOp::Teq | DataOp::Cmp | DataOp::Cmn) {
            let (b, second, carry) = self.operand(core, operand, true);
            let (a, first) =
                if is_move { (0, Shadow::PLAIN) } else { (core.r()[rn.index()], self.get_input(core, rn, true)) };
            let tag = pointers::result(core.pc(), op, (first.pointer(), a), (second.pointer(), b));
            let is_copy = matches!(op, DataOp::Mov) && carry.is_none() && second.piece != 0;
            self.run.registers[rd.index()].assign(if is_copy { second } else { first.joined(&second, 0, tag) });
        }
        Some(())
    }

    /// A multiplication with no addend, or with `rm` absent a change to one register, whose result is no pointer.
    #[inline(always)]
    pub(super) fn usual_number(&mut self, rd: Register, rn: Register, rm: Option<Register>) -> Option<()> {
        let n = self.run.registers[rn.index()];
        let m = if let Some(rm) = rm { self.run.registers[rm.index()] } else { Shadow::PLAIN };
        if n.unwritten | m.unwritten != 0
            || rm.is_some() && (n.tag == Tag::DISTANCE || m.tag == Tag::DISTANCE || self.doubts_flags())
        {
            return None;
        }
        self.run.registers[rd.index()].assign(n.joined(&m, 0, Tag::PLAIN));
        Some(())
    }

    /// The access, and the base's new tag.
    #[inline(always)]
    fn locate_usually(
        &self,
        core: Core,
        Transfer { direction, bytes, base, term, indexing }: Transfer,
    ) -> Option<(Access, Tag)> {
        let (shadow, value) = (&self.run.registers[base.index()], core.r()[base.index()]);
        let (unwritten, term) = match term {
            Term::Constant(amount) => (0, (Tag::CONSTANT, amount)),
            Term::Scaled(rm, shift) => {
                let index = &self.run.registers[rm.index()];
                let tag = if shift == 0 { index.pointer() } else { index.pointer().scaled(shift.into()) };
                (index.unwritten, (tag, core.r()[rm.index()] << (shift & 3)))
            }
        };
        if shadow.unwritten | unwritten != 0 {
            return None;
        }
        // What a sum of numbers is does not matter to an access.
        let is_wanted = shadow.pointer().is_pointer() || term.0.is_pointer() || !matches!(indexing, Indexing::Offset);
        let moved = if is_wanted { pointers::sum(core.pc(), (shadow.pointer(), value), term) } else { Tag::PLAIN };
        let (address, pointer) = if matches!(indexing, Indexing::Post) {
            (value, shadow.pointer())
        } else {
            (value.wrapping_add(term.1), moved)
        };
        Some((Access { address, bytes, direction, pointer, moves_many: false }, moved))
    }

    /// A load or store that moves neither the stack pointer nor the PC. A load's two registers must differ if its base
    /// moves.
    #[inline(always)]
    pub(super) fn usual_transfer(&mut self, core: Core, transfer: Transfer, rt: Register) -> Option<()> {
        let (access, moved) = self.locate_usually(core, transfer)?;
        if matches!(transfer.direction, Direction::Read) {
            let shadow = self.usual_load(core, access)?;
            self.run.registers[rt.index()].assign(shadow);
        } else {
            self.usual_store(core, access, self.run.registers[rt.index()], core.r()[rt.index()])?;
        }
        self.move_base(transfer, moved);
        Some(())
    }

    /// The same for a single-precision register.
    #[inline(always)]
    pub(super) fn usual_float_transfer(&mut self, core: Core, transfer: Transfer, word: u8) -> Option<()> {
        let ((access, moved), index) = (self.locate_usually(core, transfer)?, usize::from(word % 32));
        if matches!(transfer.direction, Direction::Read) {
            let shadow = self.usual_load(core, access)?;
            self.run.floats[index].assign(shadow);
        } else {
            self.usual_store(core, access, self.run.floats[index], core.cpu.float_word(word % 32))?;
        }
        self.move_base(transfer, moved);
        Some(())
    }

    #[inline(always)]
    fn move_base(&mut self, transfer: Transfer, moved: Tag) {
        if !matches!(transfer.indexing, Indexing::Offset) {
            self.run.registers[transfer.base.index()].tag = moved;
        }
    }
}
