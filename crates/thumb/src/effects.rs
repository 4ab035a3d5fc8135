//! Where an instruction sends control, and which memory it touches.

use super::{Address, Condition, DataOp, FloatOperation, Indexing, Instruction, Offset, Operand, Operation, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Branch(Destination),
    Call(Destination),
    /// To the link register, or to an address popped from the stack.
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Address(u32),
    Register(Register),
    /// From a table, from memory or by arithmetic.
    Computed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    pub direction: Direction,
    /// The lowest address.
    pub address: u32,
    pub length: u32,
    pub base: Register,
    /// What ARMv7-M demands even when unaligned accesses are allowed: 1, 2 or 4.
    pub alignment: u32,
}

/// A memory access before register values are known.
struct Shape {
    load: bool,
    address: Address,
    length: u32,
    alignment: u32,
}

impl Instruction {
    /// What happens if its condition holds.
    pub fn flow(&self) -> Flow {
        let through = |rm| if rm == Register::LR { Flow::Return } else { Flow::Branch(Destination::Register(rm)) };
        let loaded = |popped| if popped { Flow::Return } else { Flow::Branch(Destination::Computed) };
        match self.operation {
            Operation::Branch { link: true, target } => Flow::Call(Destination::Address(target)),
            Operation::Branch { target, .. } | Operation::CompareBranch { target, .. } => {
                Flow::Branch(Destination::Address(target))
            }
            Operation::BranchExchange { link: true, rm } | Operation::BranchNonSecure { link: true, rm } => {
                Flow::Call(Destination::Register(rm))
            }
            Operation::BranchExchange { rm, .. }
            | Operation::BranchNonSecure { rm, .. }
            | Operation::Data { op: DataOp::Mov, rd: Register::PC, operand: Operand::Register { rm, .. }, .. } => {
                through(rm)
            }
            Operation::Data { op: DataOp::Add, rd: Register::PC, .. } | Operation::TableBranch { .. } => {
                Flow::Branch(Destination::Computed)
            }
            Operation::Transfer { load: true, rt: Register::PC, address, .. } => {
                loaded(address.base == Register::SP && address.indexing == Indexing::Post)
            }
            Operation::Multiple { load: true, rn, list, .. } if list & 0x8000 != 0 => loaded(rn == Register::SP),
            _ => Flow::Next,
        }
    }

    pub fn is_conditional(&self) -> bool {
        self.condition != Condition::Always || matches!(self.operation, Operation::CompareBranch { .. })
    }

    /// The memory that it reads or writes, given the registers before it runs. The PC among them is ignored.
    pub fn access(&self, registers: &[u32; 16]) -> Option<MemoryAccess> {
        let Shape { load, address, length, alignment } = self.shape()?;
        let pc = self.address.wrapping_add(4);
        let (mut first, _) = address.resolve(|r| if r == Register::PC { pc } else { registers[r.index()] });
        if let Operation::TableBranch { rn: Register::PC, .. } = self.operation {
            // This is the only instruction that uses the PC as a base without aligning it to a word.
            first = first.wrapping_add(pc & 2);
        }
        let direction = if load { Direction::Load } else { Direction::Store };
        Some(MemoryAccess { direction, address: first, length, base: address.base, alignment })
    }

    /// Where a PC-relative load finds its constant.
    pub fn literal_address(&self) -> Option<u32> {
        let Shape { load, address, .. } = self.shape()?;
        let literal = load && address.base == Register::PC && matches!(address.offset, Offset::Immediate(_));
        literal.then(|| address.resolve(|_| self.address.wrapping_add(4)).0)
    }

    /// The bytes by which it grows the stack (negative when it pops), if it moves the stack pointer by a constant.
    pub fn stack_growth(&self) -> Option<i32> {
        if let Operation::Data { op, rd: Register::SP, rn: Register::SP, operand, .. } = self.operation {
            let bytes = operand.constant()? as i32;
            return match op {
                DataOp::Sub => Some(bytes),
                DataOp::Add => Some(bytes.wrapping_neg()),
                _ => None,
            };
        }
        match self.shape()?.address {
            Address { base: Register::SP, offset: Offset::Immediate(by), indexing: Indexing::Pre | Indexing::Post } => {
                Some(-i32::from(by))
            }
            _ => None,
        }
    }

    /// The core registers that it may write, bit n standing for register n. A branch writes the PC.
    pub fn written_registers(&self) -> u16 {
        use FloatOperation::{Move, MovePair, Status};
        let bit = |register: Register| 1 << register.index();
        let results = match self.operation {
            Operation::Data { op, .. } if op.is_comparison() => 0,
            Operation::Data { rd, .. }
            | Operation::MoveTop { rd, .. }
            | Operation::Multiply { rd, .. }
            | Operation::Divide { rd, .. }
            | Operation::Saturate { rd, .. }
            | Operation::SaturatingAdd { rd, .. }
            | Operation::Parallel { rd, .. }
            | Operation::Select { rd, .. }
            | Operation::Pack { rd, .. }
            | Operation::Extend { rd, .. }
            | Operation::Unary { rd, .. }
            | Operation::Extract { rd, .. }
            | Operation::Insert { rd, .. }
            | Operation::ReadSpecial { rd, .. }
            | Operation::TestTarget { rd, .. }
            | Operation::Ordered { status: Some(rd), .. }
            | Operation::Exclusive { status: Some(rd), .. } => bit(rd),
            Operation::SecureGateway => bit(Register::LR),
            Operation::Float(Status { rt: Register::PC, .. }) => 0,
            Operation::Transfer { load: true, rt, .. }
            | Operation::Exclusive { rt, .. }
            | Operation::Ordered { load: true, rt, .. }
            | Operation::Float(Move { to_core: true, rt, .. } | Status { to_core: true, rt }) => bit(rt),
            Operation::LongMultiply { low: rt, high: rt2, .. }
            | Operation::Dual { load: true, rt, rt2, .. }
            | Operation::Float(MovePair { to_core: true, rt, rt2, .. }) => bit(rt) | bit(rt2),
            Operation::Multiple { load: true, list, .. } => list,
            // MSP, PSP and CONTROL.
            Operation::WriteSpecial { special: 8 | 9 | 20, .. } => bit(Register::SP),
            _ => 0,
        };
        let moved = self.shape().map(|shape| shape.address).filter(|address| address.indexing != Indexing::Offset);
        let control = match self.flow() {
            Flow::Next => 0,
            Flow::Call(_) => bit(Register::LR) | bit(Register::PC),
            Flow::Branch(_) | Flow::Return => bit(Register::PC),
        };
        results | moved.map_or(0, |address| bit(address.base)) | control
    }

    fn shape(&self) -> Option<Shape> {
        let block = |load, decrement, writeback, base, words: u32| {
            let bytes = words as i16 * 4;
            let (offset, indexing) = match (decrement, writeback) {
                (true, true) => (-bytes, Indexing::Pre),
                (true, false) => (-bytes, Indexing::Offset),
                (false, true) => (bytes, Indexing::Post),
                (false, false) => (0, Indexing::Offset),
            };
            (load, Address { base, offset: Offset::Immediate(offset), indexing }, words * 4, 4)
        };
        let (load, address, length, alignment) = match self.operation {
            Operation::Transfer { load, bytes, address, .. } => (load, address, bytes.into(), 1),
            Operation::Dual { load, address, .. } => (load, address, 8, 4),
            Operation::Exclusive { status, bytes, address, .. } => {
                (status.is_none(), address, bytes.into(), bytes.into())
            }
            Operation::Ordered { load, bytes, rn, .. } => (load, Address::at(rn, 0), bytes.into(), bytes.into()),
            Operation::Multiple { load, decrement, writeback, rn, list } => {
                block(load, decrement, writeback, rn, list.count_ones())
            }
            Operation::TableBranch { halfwords, rn, rm } => {
                let offset = Offset::Register { rm, shift: halfwords.into() };
                (true, Address { base: rn, offset, indexing: Indexing::Offset }, 1 + u32::from(halfwords), 1)
            }
            Operation::Float(FloatOperation::Transfer { load, d, address }) => {
                (load, address, u32::from(d.words()) * 4, 4)
            }
            Operation::Float(FloatOperation::Multiple { load, decrement, writeback, rn, words, .. }) => {
                block(load, decrement, writeback, rn, words.into())
            }
            _ => return None,
        };
        Some(Shape { load, address, length, alignment })
    }
}
