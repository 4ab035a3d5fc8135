//! An expression's tree, with its names looked up.

use super::cases::Case;
use super::too_deep;
use crate::analysis::value::Value;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Type, Variable};
use crate::limits::MAX_EXPRESSION_DEPTH;
use base::Result;

pub(super) struct Node {
    pub operation: Box<Operation>,
    pub column: usize,
    height: usize,
}

pub(super) enum Operation {
    /// A literal, an enumerator or a function.
    Known(Value),
    /// Data that only the symbol table knows. A cast says how to read it.
    Untyped(Value),
    Variable(Variable),
    /// A variable that only the future of an async function has.
    Saved(String),
    Registers(Type, Vec<CoreRegister>),
    Unary(Unary, Node),
    Binary(Binary, Node, Node),
    Member(Node, String),
    Cast(Type, Node),
    Case(Case),
    /// A function or a method, and its arguments.
    Call(Node, Vec<Node>),
    /// `len()` or `size()` of a container.
    Length(Node),
    Choice {
        condition: Node,
        then: Node,
        otherwise: Node,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unary {
    Plus,
    Minus,
    Complement,
    Not,
    Deref,
    AddressOf,
    SizeOf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binary {
    Index,
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    /// GDB's `first@count`.
    Repeat,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Node {
    /// Refuses a tree so deep that walking it could exhaust the stack.
    pub fn new(operation: Operation, column: usize) -> Result<Self> {
        let below = match &operation {
            Operation::Known(_)
            | Operation::Untyped(_)
            | Operation::Variable(_)
            | Operation::Saved(_)
            | Operation::Registers(..) => 0,
            Operation::Unary(_, operand)
            | Operation::Member(operand, _)
            | Operation::Cast(_, operand)
            | Operation::Length(operand) => operand.height,
            Operation::Case(case) => case.fields.iter().map(|field| field.height).max().unwrap_or(0),
            Operation::Call(function, arguments) => {
                arguments.iter().fold(function.height, |most, it| most.max(it.height))
            }
            Operation::Binary(_, left, right) => left.height.max(right.height),
            Operation::Choice { condition, then, otherwise } => condition.height.max(then.height).max(otherwise.height),
        };
        if below > MAX_EXPRESSION_DEPTH {
            return Err(too_deep());
        }
        Ok(Self { operation: Box::new(operation), column, height: below + 1 })
    }
}
