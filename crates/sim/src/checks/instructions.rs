//! What each instruction does to the shadows of its registers. The FPU's are in [`floats`](super::floats).

use thumb::{
    Address, Condition, DataOp, Extension, Flow, Indexing, Instruction, LongProduct, Offset, Operand, Operation,
    Register, Shift, UnaryOp,
};

use super::accesses::Access;
use super::bits::{self, Bits, CARRY, EQUAL};
use super::shadow::{Shadow, Source};
use super::tag::{Place, Tag};
use super::watchers::Watched;
use super::{Checker, Core, Decision, Direction, Flags, pointers};
use crate::memory::Size;

const SP: usize = 13;
const PC: usize = 15;
const ALWAYS: u8 = 14;
/// The numbers of special registers in `mrs` and `msr`.
const MSP: u8 = 8;
const PSP: u8 = 9;
const BASEPRI: u8 = 17;
const CONTROL: u8 = 20;

/// What is left to do once the instruction has run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    Nothing,
    Call,
    /// A jump, if it is taken.
    Branch,
    Jump,
    Return,
    Push,
    /// The stack pointer moves by an amount.
    StackMoves,
    StackReplaced,
    RegisterRead,
}

impl Checker {
    #[inline(always)]
    pub(super) fn begin(&mut self, core: Core) {
        (self.run.pc, self.run.peripherals.sp) = (core.pc(), core.r()[SP]);
    }

    /// Before any instruction, which has the `condition` with this encoding, and which `runs` if that holds.
    #[inline(always)]
    pub(crate) fn before(&mut self, core: Core, watched: &Watched, condition: u8, runs: bool) {
        if std::mem::take(&mut self.has_seen_next) {
            return;
        }
        if condition < ALWAYS && self.run.flags.open >> (condition >> 1) & 1 != 0 {
            self.begin(core);
            self.follow_open_condition(core, &watched.operation, runs);
        } else if runs {
            (watched.before)(self, core.cpu, core.scene, watched);
        }
    }

    /// Whether [`Checker::after`] has anything to do.
    #[inline(always)]
    pub(crate) fn awaits_outcome(&self) -> bool {
        self.run.sequel != Sequel::Nothing
    }

    /// After an instruction that has run to its end, and has not returned from an exception.
    #[inline(always)]
    pub(crate) fn after(&mut self, core: Core, operation: &Operation) {
        let (next, old_sp) = (core.cpu.next_pc(), self.run.peripherals.sp);
        match std::mem::replace(&mut self.run.sequel, Sequel::Nothing) {
            Sequel::Branch if matches!(*operation, Operation::Branch { target, .. } if target == next) => {
                self.branched(core)
            }
            Sequel::Nothing | Sequel::Branch => {}
            Sequel::Call => self.called(core, next),
            Sequel::Jump => self.jumped(core, next, false),
            Sequel::Return => self.jumped(core, next, true),
            Sequel::Push => self.stack_grew(core, old_sp, false),
            Sequel::StackMoves if core.r()[SP] < old_sp => self.stack_grew(core, old_sp, true),
            Sequel::StackMoves => {}
            Sequel::StackReplaced => self.stack_replaced(core),
            Sequel::RegisterRead => {
                if let Operation::Transfer { rt, .. } = *operation {
                    let source = &mut self.run.registers[rt.index()].source;
                    *source = Source::new(source.address(), core.r()[rt.index()]);
                }
            }
        }
    }

    /// An optimiser may choose between two values before it is known that either is wanted, so that only passes the
    /// doubt on.
    #[cold]
    #[inline(never)]
    fn follow_open_condition(&mut self, core: Core, operation: &Operation, runs: bool) {
        let (address, Flags { place, by, .. }) = (self.run.pc, self.run.flags);
        let instruction = Instruction { address, ..unplaced(*operation) };
        let stores = instruction.access(core.r()).is_some_and(|access| access.direction == thumb::Direction::Store);
        let decides = stores || instruction.flow() != Flow::Next;
        if decides {
            self.run.flags = Flags::KNOWN;
            // The comparison is on the guilty line. A conditional instruction may belong to the next.
            self.run.pc = if self.is_in_running_function(by) { by } else { address };
            self.report_unwritten(Some(place), Decision::Branch);
            self.run.pc = address;
        }
        if runs {
            self.follow(core, operation);
        }
        for register in (0..SP).filter(|register| !decides && instruction.written_registers() >> register & 1 != 0) {
            self.run.registers[register] = Shadow::unwritten(place);
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, core: Core, register: Register) -> Shadow {
        match register.index() {
            SP => Shadow::tagged(Tag::fixed(core.r()[SP], true)),
            index => self.run.registers[index],
        }
    }

    #[inline(always)]
    fn get_or_plain(&self, core: Core, register: Option<Register>) -> Shadow {
        match register {
            Some(register) => self.get(core, register),
            None => Shadow::PLAIN,
        }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, register: Register, shadow: Shadow) {
        match register.index() {
            SP => self.run.sequel = Sequel::StackReplaced,
            PC => {
                self.run.sequel = Sequel::Jump;
                if shadow.unwritten != 0 {
                    self.report_unwritten(shadow.place(), Decision::Address);
                }
            }
            index => self.run.registers[index].assign(shadow),
        }
    }

    /// The shadow of a register that is about to be used as part of an address.
    #[inline(always)]
    fn get_address(&mut self, core: Core, register: Register) -> Tag {
        let shadow = self.get(core, register);
        if shadow.unwritten == 0 {
            return shadow.pointer();
        }
        self.run.registers[register.index()] = Shadow::PLAIN;
        self.report_unwritten(shadow.place(), Decision::Address);
        Tag::PLAIN
    }

    #[inline(never)]
    pub(super) fn follow(&mut self, core: Core, operation: &Operation) {
        match *operation {
            Operation::Data { op, set_flags, rd, rn, operand } => self.data(core, op, set_flags, rd, rn, operand),
            Operation::Transfer {
                load: true,
                bytes,
                rt,
                address: address @ Address { base: Register::PC, .. },
                ..
            } => {
                self.load_literal(core, bytes.into(), rt, address);
            }
            Operation::Transfer { load, bytes, signed, rt, address, .. } => {
                self.transfer(core, load, (bytes.into(), signed), rt, address);
            }
            Operation::BranchExchange { link, rm } | Operation::BranchNonSecure { link, rm } => {
                self.get_address(core, rm);
                self.run.sequel = if rm == Register::LR { Sequel::Return } else { Sequel::Jump };
                if link {
                    (self.run.registers[14], self.run.sequel) = (Shadow::PLAIN, Sequel::Call);
                }
            }
            Operation::Dual { load, rt, rt2, address } => {
                let mut access = self.locate(core, address, 4, load);
                self.move_word(core, &mut access, rt);
                self.move_word(core, &mut access, rt2);
            }
            Operation::Branch { .. } | Operation::CompareBranch { .. } | Operation::IfThen(_) => {
                self.branch(core, operation)
            }
            Operation::Multiple { load, decrement, writeback, rn, list } => {
                self.multiple(core, load, (decrement, writeback), rn, list)
            }
            Operation::Float(ref operation) => self.float(core, operation),
            _ => self.follow_rarer(core, operation),
        }
    }

    #[inline(always)]
    pub(super) fn branch(&mut self, core: Core, operation: &Operation) {
        match *operation {
            Operation::Branch { link: true, .. } => {
                (self.run.registers[14], self.run.sequel) = (Shadow::PLAIN, Sequel::Call);
            }
            Operation::Branch { .. } => self.run.sequel = Sequel::Branch,
            Operation::CompareBranch { rn, .. } => {
                let shadow = self.get(core, rn);
                if (Bits { value: core.r()[rn.index()], unwritten: shadow.unwritten }).may_be_zero_or_not() {
                    self.set(rn, Shadow::PLAIN);
                    self.report_unwritten(shadow.place(), Decision::Branch);
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    pub(super) fn multiple(
        &mut self,
        core: Core,
        load: bool,
        (decrement, writeback): (bool, bool),
        rn: Register,
        list: u16,
    ) {
        let mut access = self.locate(core, block(rn, list.count_ones(), decrement, writeback), 4, load);
        access.moves_many = true;
        let mut rest = list;
        while rest != 0 {
            self.move_word(core, &mut access, Register(rest.trailing_zeros() as u8));
            rest &= rest - 1;
        }
        if load && list >> PC != 0 && rn == Register::SP {
            self.run.sequel = Sequel::Return;
        }
    }

    #[inline(always)]
    pub(super) fn multiply(&mut self, core: Core, operation: &Operation) {
        let Operation::Multiply { product, rd, rn, rm, ra } = *operation else { return };
        let (n, m, start) = (self.get(core, rn), self.get(core, rm), self.get_or_plain(core, ra));
        let is_zero = |shadow: &Shadow, it: Register| shadow.unwritten == 0 && core.r()[it.index()] == 0;
        let is_low = matches!(product, thumb::Product::Low { .. });
        let open = if is_zero(&n, rn) || is_zero(&m, rm) || !is_low { 0 } else { n.unwritten | m.unwritten };
        let term = (Tag::PLAIN, core.r()[rn.index()].wrapping_mul(core.r()[rm.index()]));
        let is_distance = n.tag == Tag::DISTANCE || m.tag == Tag::DISTANCE;
        let tag = match ra {
            _ if is_distance => Tag::DISTANCE,
            Some(ra) if is_low => pointers::sum(self.run.pc, (start.pointer(), core.r()[ra.index()]), term),
            _ => Tag::PLAIN,
        };
        let factors = n.joined(&m, bits::upwards(open), Tag::PLAIN);
        self.set(rd, start.joined(&factors, bits::upwards(open | start.unwritten), tag));
        if product == (thumb::Product::Low { set_flags: true }) {
            self.run.flags = Flags::KNOWN;
        }
    }

    #[inline(never)]
    fn follow_rarer(&mut self, core: Core, operation: &Operation) {
        match *operation {
            Operation::Multiply { .. } => self.multiply(core, operation),
            Operation::Extend { signed, from: from @ (Extension::Byte | Extension::Half), rd, rn, rm, rotation } => {
                let (m, start) = (self.get(core, rm), self.get_or_plain(core, rn));
                let width = if from == Extension::Byte { 8 } else { 16 };
                let open = extended(m.unwritten.rotate_right(rotation.into()), width, signed);
                let term = (Tag::PLAIN, extended(core.r()[rm.index()].rotate_right(rotation.into()), width, signed));
                let tag = rn
                    .map_or(Tag::PLAIN, |rn| pointers::sum(self.run.pc, (start.pointer(), core.r()[rn.index()]), term));
                self.set(rd, start.joined(&m, open | start.unwritten, tag));
            }
            Operation::Extract { signed, rd, rn, lsb, width } => {
                let n = self.get(core, rn);
                self.set(rd, n.changed(extended(n.unwritten >> lsb, width.into(), signed)));
            }
            Operation::MoveTop { rd, value } => {
                let (old, whole) = (self.get(core, rd), u32::from(value) << 16 | core.r()[rd.index()] & 0xFFFF);
                let tag = if old.tag == Tag::CONSTANT { self.literal(whole) } else { Tag::PLAIN };
                self.set(rd, old.joined(&Shadow::PLAIN, old.unwritten & 0xFFFF, tag));
            }
            Operation::LongMultiply { product, low, high, rn, rm } => {
                let result = self.get(core, rn).mixed(&self.get(core, rm));
                let accumulates = !matches!(product, LongProduct::Words { accumulate: false, .. });
                for half in [low, high] {
                    self.set(half, self.get_or_plain(core, accumulates.then_some(half)).mixed(&result));
                }
            }
            Operation::Divide { rd, rn, rm, .. } => self.set(rd, self.get(core, rn).mixed(&self.get(core, rm))),
            Operation::Insert { rd, rn, lsb, width } => {
                let (old, n, field) =
                    (self.get(core, rd), self.get_or_plain(core, rn), u32::MAX >> (32 - width) << lsb);
                let (kept, new) = (old.changed(old.unwritten & !field), n.changed(n.unwritten << lsb & field));
                self.set(rd, kept.joined(&new, kept.unwritten | new.unwritten, Tag::PLAIN));
            }
            Operation::Unary { op, rd, rm } => {
                let m = self.get(core, rm);
                let open = match op {
                    UnaryOp::Rev => m.unwritten.swap_bytes(),
                    UnaryOp::Rev16 => m.unwritten.swap_bytes().rotate_right(16),
                    UnaryOp::Revsh => (m.unwritten.swap_bytes() as i32 >> 16) as u32,
                    UnaryOp::Rbit => m.unwritten.reverse_bits(),
                    // Compilers test for zero by counting the leading zeros and keeping bit 5.
                    UnaryOp::Clz if m.unwritten != 0 && core.r()[rm.index()] & !m.unwritten == 0 => 0x3F,
                    UnaryOp::Clz => 0,
                };
                self.set(rd, m.changed(open));
            }
            Operation::Exclusive { status, bytes, rt, address } => self.exclusive(core, status, bytes, rt, address),
            Operation::Ordered { exclusive: true, status, bytes, rt, rn, .. } => {
                self.exclusive(core, status, bytes, rt, Address::at(rn, 0));
            }
            Operation::Ordered { load, bytes, rt, rn, .. } => {
                self.transfer(core, load, (bytes.into(), false), rt, Address::at(rn, 0));
            }
            Operation::TableBranch { rm, .. } => _ = self.get_address(core, rm),
            Operation::ReadSpecial { rd, special: PSP } => self.set(rd, Shadow::tagged(Tag::TASK_STACK)),
            Operation::WriteSpecial { special: MSP | PSP | CONTROL, .. } => self.run.sequel = Sequel::StackReplaced,
            Operation::WriteSpecial { special: BASEPRI, rn, .. } => {
                self.learn_kernel_ceiling(core, core.r()[rn.index()])
            }
            Operation::WriteSpecial { special: 0..=3, .. } => self.run.flags = Flags::KNOWN,
            Operation::Breakpoint(0xAB) => self.run.registers[0] = Shadow::PLAIN,
            Operation::Hint(_) | Operation::Barrier { .. } | Operation::ChangeState { .. } => {}
            operation => {
                let written = unplaced(operation).written_registers();
                for register in (0..PC).filter(|register| written >> register & 1 != 0) {
                    self.run.registers[register] = Shadow::PLAIN;
                }
            }
        }
    }

    /// In a [usual](super::usual) case the register is written, and saying so lets the compiler drop much code.
    #[inline(always)]
    pub(super) fn get_input(&self, core: Core, register: Register, is_usual: bool) -> Shadow {
        if is_usual {
            Shadow { unwritten: 0, ..self.run.registers[register.index()] }
        } else {
            self.get(core, register)
        }
    }

    /// The second operand's value and shadow, and whether its shift sets the carry to an unwritten bit.
    #[inline(always)]
    pub(super) fn operand(&self, core: Core, operand: Operand, is_usual: bool) -> (u32, Shadow, Option<bool>) {
        let (rm, shift, amount) = match operand {
            Operand::Immediate(value) => return (value, Shadow::tagged(Tag::CONSTANT), None),
            Operand::Wide(value) => return (value.into(), Shadow::tagged(Tag::CONSTANT), None),
            Operand::Rotated(value) => return (value, Shadow::tagged(Tag::CONSTANT), Some(false)),
            Operand::Register { rm, shift: Shift::Lsl, amount: 0 } => {
                return (core.r()[rm.index()], self.get_input(core, rm, is_usual), None);
            }
            Operand::Register { rm, shift, amount } => (rm, shift, u32::from(amount)),
            Operand::ShiftedByRegister { rm, shift, rs } => {
                let (m, by, amount) = (
                    self.get_input(core, rm, is_usual),
                    self.get_input(core, rs, is_usual),
                    core.r()[rs.index()] & 0xFF,
                );
                let open = if by.unwritten & 0xFF != 0 { u32::MAX } else { bits::shifted(m.unwritten, shift, amount) };
                return (
                    bits::shifted(core.r()[rm.index()], shift, amount),
                    m.joined(&by, open, Tag::PLAIN),
                    Some(false),
                );
            }
        };
        let m = self.get_input(core, rm, is_usual);
        let (tag, last_out) = match shift {
            Shift::Lsl => (m.pointer().scaled(amount), 32 - amount),
            _ if m.tag == Tag::DISTANCE => (Tag::DISTANCE, amount.max(1) - 1),
            _ => (Tag::PLAIN, amount.max(1) - 1),
        };
        let shadow = m.joined(&Shadow::PLAIN, bits::shifted(m.unwritten, shift, amount), tag);
        let shadow = if shadow.unwritten == 0 && m.unwritten != 0 { m.changed(0) } else { shadow };
        (bits::shifted(core.r()[rm.index()], shift, amount), shadow, Some(m.unwritten >> last_out & 1 != 0))
    }

    #[inline(always)]
    fn data(&mut self, core: Core, op: DataOp, set_flags: bool, rd: Register, rn: Register, operand: Operand) {
        let (b, second, carry) = self.operand(core, operand, false);
        let is_move = matches!(op, DataOp::Mov | DataOp::Mvn);
        let (a, first) = if is_move { (0, Shadow::PLAIN) } else { (core.r()[rn.index()], self.get(core, rn)) };
        let tag = match op {
            DataOp::Add | DataOp::Sub if rn == Register::PC => Tag::PLAIN,
            DataOp::Mov if second.unwritten != 0 => Tag::PLAIN,
            _ => pointers::result(self.run.pc, op, (first.pointer(), a), (second.pointer(), b)),
        };
        let mut result = first.joined(&second, 0, tag);
        if first.unwritten | second.unwritten != 0 || self.run.flags.open != 0 || carry == Some(true) {
            let same = operand == Operand::plain(rn);
            let cancels = same && matches!(op, DataOp::Sub | DataOp::Sbc | DataOp::Cmp | DataOp::Eor);
            let bits = |value, shadow: &Shadow| Bits { value, unwritten: if cancels { 0 } else { shadow.unwritten } };
            let (a, b) = (bits(a, &first), bits(b, &second));
            result = first.joined(&second, bits::result(op, a, b).unwritten, tag);
            let shifted_out =
                if let Operand::Register { rm, .. } = operand { self.get(core, rm).place() } else { None };
            let place = first.place().or(second.place()).or(shifted_out);
            self.doubt(op, set_flags, (a, b), (place, carry), &mut result);
        }
        if op == DataOp::Mov && carry.is_none() && second.piece != 0 {
            result = second;
        }
        if !op.is_comparison() {
            self.set(rd, result);
            if rd == Register::SP && rn == Register::SP && matches!(op, DataOp::Add | DataOp::Sub) {
                self.run.sequel = Sequel::StackMoves;
                let sp = if op == DataOp::Add { a.wrapping_add(b) } else { a.wrapping_sub(b) };
                self.check_stack_reaches(core, a, sp, false);
            } else if rd == Register::SP && op == DataOp::Mov && self.is_computed_from_sp(core, second.tag) {
                self.run.sequel = Sequel::StackMoves;
                self.check_stack_reaches(core, core.r()[SP], b, false);
            } else if rd == Register::PC && operand == Operand::plain(Register::LR) {
                self.run.sequel = Sequel::Return;
            }
        }
    }

    /// Some compilers make room for an array of variable length by way of another register.
    fn is_computed_from_sp(&self, core: Core, tag: Tag) -> bool {
        tag.is_indexed() && tag.is_on_stack() && tag.word() == core.r()[SP]
    }

    /// Brings in the carry, and sets the flags, of an operation near which something is unwritten.
    #[inline(never)]
    fn doubt(
        &mut self,
        op: DataOp,
        set_flags: bool,
        (a, b): (Bits, Bits),
        (place, carry_out): (Option<Place>, Option<bool>),
        result: &mut Shadow,
    ) {
        use DataOp::{Adc, Add, Cmn, Cmp, Eor, Rsb, Sbc, Sub, Teq};
        let old = self.run.flags;
        let takes_open_carry = matches!(op, Adc | Sbc) && old.open & CARRY != 0;
        if takes_open_carry && result.unwritten == 0 {
            let sum = if op == Adc { a.value.wrapping_add(b.value) } else { a.value.wrapping_add(!b.value) };
            let sum = if op == Sbc && a.value == b.value { u32::MAX } else { sum };
            *result = Shadow { unwritten: sum ^ sum.wrapping_add(1), ..Shadow::unwritten(old.place) };
        }
        if !set_flags {
            return;
        }
        let mut open = if a.unwritten | b.unwritten == 0 { 0 } else { bits::open_conditions(op, a, b) };
        // RAM that outlasts a reset is recognised by a magic number or a checksum, which must be tested unwritten.
        let is_magic = |it: Bits, other: Bits| it.unwritten != 0 && (other.value > 0xFF || other.unwritten != 0);
        let is_static = matches!(place, Some(Place::Static(_)));
        if is_static && matches!(op, Cmp | Cmn | Sub | Teq | Eor) && (is_magic(a, b) || is_magic(b, a)) {
            open &= !EQUAL;
        }
        if !matches!(op, Add | Adc | Cmn | Sub | Sbc | Cmp | Rsb) {
            open |= carry_out.map_or(old.open & CARRY, |is_open| if is_open { CARRY } else { 0 });
        }
        self.run.flags = Flags { open, place: place.unwrap_or(old.place), by: self.run.pc };
    }

    /// The first access of a load or store. Moves the base's shadow if the base moves.
    #[inline(always)]
    pub(super) fn locate(&mut self, core: Core, address: Address, bytes: u32, load: bool) -> Access {
        let (pc, (at, new_base)) = (self.run.pc, resolve(core, address));
        let base = (self.get_address(core, address.base), core.r()[address.base.index()]);
        let offset = match address.offset {
            Offset::Immediate(by) => (Tag::CONSTANT, by as u32),
            Offset::Register { rm, shift: 0 } => (self.get_address(core, rm), core.r()[rm.index()]),
            Offset::Register { rm, shift } => {
                (self.get_address(core, rm).scaled(shift.into()), core.r()[rm.index()] << shift)
            }
        };
        let moved = pointers::sum(pc, base, offset);
        if address.indexing != Indexing::Offset {
            if address.base != Register::SP {
                self.run.registers[address.base.index()].tag = moved;
            } else if new_base < base.1 {
                self.run.sequel = Sequel::Push;
                self.check_stack_reaches(core, base.1, new_base, false);
            }
        }
        let pointer = if address.indexing == Indexing::Post { base.0 } else { moved };
        let direction = if load { Direction::Read } else { Direction::Write };
        Access { address: at, bytes, direction, pointer, moves_many: false }
    }

    /// Loads or stores one of several words, and steps to the next.
    #[inline(always)]
    fn move_word(&mut self, core: Core, access: &mut Access, register: Register) {
        if access.direction == Direction::Write {
            let (shadow, value) = (self.get(core, register), core.r()[register.index()]);
            if self.usual_store(core, *access, shadow, value).is_none() {
                self.store(core, *access, self.get(core, register), value);
            }
        } else if let Some(shadow) = self.usual_load(core, *access) {
            self.set(register, shadow);
        } else {
            let shadow = self.load(core, *access);
            self.set(register, shadow);
        }
        access.address = access.address.wrapping_add(4);
    }

    #[inline(always)]
    pub(super) fn load_literal(&mut self, core: Core, bytes: u32, rt: Register, address: Address) {
        let (at, _) = resolve(core, address);
        let value = core.scene.read_open(at & !3, Size::Word).or_else(|| core.memory().read(at & !3, Size::Word));
        let value = value.filter(|_| bytes == 4);
        let tag = value.map_or(Tag::PLAIN, |value| self.literal(value));
        self.set(rt, Shadow::tagged(tag));
    }

    #[inline(never)]
    fn transfer(&mut self, core: Core, load: bool, (bytes, signed): (u32, bool), rt: Register, address: Address) {
        let stored = self.get(core, rt);
        let access = self.locate(core, address, bytes, load);
        if !load {
            return self.store(core, access, stored, core.r()[rt.index()]);
        }
        let mut shadow = self.load(core, access);
        shadow.unwritten = extended(shadow.unwritten, 8 * bytes, signed);
        self.set(rt, shadow);
        if rt == Register::PC && address.base == Register::SP {
            self.run.sequel = Sequel::Return;
        }
    }

    /// `ldrex`, or with a `status` register `strex`, which stores nothing if anything has come between.
    fn exclusive(&mut self, core: Core, status: Option<Register>, bytes: u8, rt: Register, address: Address) {
        if status.is_none() || core.cpu.holds_exclusive() {
            self.transfer(core, status.is_none(), (bytes.into(), false), rt, address);
        }
        status.into_iter().for_each(|status| self.set(status, Shadow::PLAIN));
    }
}

#[inline(always)]
fn resolve(core: Core, address: Address) -> (u32, u32) {
    address.resolve(|register| core.r()[register.index()])
}

/// An instruction for questions whose answers depend on its operation alone.
pub fn unplaced(operation: Operation) -> Instruction {
    Instruction { address: 0, length: 4, encoding: 0, condition: Condition::Always, operation }
}

/// The low `width` bits, from 1 to 32.
#[inline(always)]
fn extended(value: u32, width: u32, signed: bool) -> u32 {
    let at_top = value << (32 - width);
    if signed { (at_top as i32 >> (32 - width)) as u32 } else { at_top >> (32 - width) }
}

/// The address of a load or store of several words.
#[inline(always)]
pub fn block(base: Register, words: u32, decrement: bool, writeback: bool) -> Address {
    let bytes = 4 * words as i16;
    let (offset, indexing) = match (decrement, writeback) {
        (true, true) => (-bytes, Indexing::Pre),
        (true, false) => (-bytes, Indexing::Offset),
        (false, true) => (bytes, Indexing::Post),
        (false, false) => (0, Indexing::Offset),
    };
    Address { base, offset: Offset::Immediate(offset), indexing }
}
