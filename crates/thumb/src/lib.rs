//! The Thumb instruction set of ARMv6-M, ARMv7E-M and ARMv8-M: decoding, printing, and what an instruction does to
//! control flow and memory. The simulated core executes these instructions; the debugger steps over and explains them.

mod condition;
mod decode;
mod effects;
mod float;
mod operation;
mod print;
#[cfg(test)]
mod tests;

pub use condition::{Condition, ItState};
pub use effects::{Destination, Direction, Flow, MemoryAccess};
pub use float::{FloatArithmetic, FloatOperation, FloatRegister, FloatUnary, IntegerRounding};
pub use operation::{
    Address, Barrier, DataOp, Extension, Hint, Indexing, LaneMode, Lanes, LongProduct, Offset, Operand, Operation,
    Product, Register, Shift, UnaryOp,
};

/// One decoded instruction. It displays in the syntax of GNU objdump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u32,
    /// 2 or 4 bytes.
    pub length: u32,
    /// A 4-byte instruction has its first halfword in the upper half, as Arm's manuals draw it.
    pub encoding: u32,
    /// From the IT block, or from a conditional branch's own encoding.
    pub condition: Condition,
    pub operation: Operation,
}

impl Instruction {
    /// Decodes two halfwords. `second` is ignored when `first` is a whole instruction.
    pub fn new(address: u32, first: u16, second: u16, it: ItState) -> Instruction {
        let length = length(first);
        let encoding = if length == 2 { u32::from(first) } else { u32::from(first) << 16 | u32::from(second) };
        let (operation, own_condition) = decode::operation(address, encoding, length, it.is_inside());
        let condition = match operation {
            Operation::Breakpoint(_) => Condition::Always,
            _ => own_condition.unwrap_or(it.condition()),
        };
        Instruction { address, length, encoding, condition, operation }
    }

    /// The address of the instruction that follows in memory.
    pub fn end(&self) -> u32 {
        self.address.wrapping_add(self.length)
    }
}

/// The length in bytes of the instruction that starts with this halfword.
pub fn length(first_halfword: u16) -> u32 {
    if first_halfword >= 0xE800 { 4 } else { 2 }
}

/// Decodes the instruction at the start of `bytes`, or gives `None` if they end inside it.
pub fn decode(address: u32, bytes: &[u8], it: ItState) -> Option<Instruction> {
    let halfword = |at: usize| Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let first = halfword(0)?;
    let second = if length(first) == 4 { halfword(2)? } else { 0 };
    Some(Instruction::new(address, first, second, it))
}

/// Decodes consecutive instructions, following IT blocks. The first must lie outside one.
pub fn disassemble(mut address: u32, mut bytes: &[u8]) -> impl Iterator<Item = Instruction> {
    let mut it = ItState::OUTSIDE;
    std::iter::from_fn(move || {
        let instruction = decode(address, bytes, it)?;
        it = match instruction.operation {
            Operation::IfThen(block) => block,
            _ => it.advanced(),
        };
        address = instruction.end();
        bytes = bytes.get(instruction.length as usize..)?;
        Some(instruction)
    })
}
