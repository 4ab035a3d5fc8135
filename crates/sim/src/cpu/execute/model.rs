//! How the cores differ: which instructions each has, and roughly how many cycles they take without wait states.

use crate::cpu::{Model, fpu};
use thumb::{Extension, FloatArithmetic, FloatOperation, FloatUnary, Instruction, LongProduct, Operation, Product};

/// The operation, or what a core that lacks it sees in its place.
pub fn as_implemented(instruction: &Instruction, model: Model) -> Operation {
    let operation = match instruction.operation {
        operation if model.is_v8m() => operation,
        Operation::BranchNonSecure { link, rm } => Operation::BranchExchange { link, rm },
        Operation::Ordered { .. }
        | Operation::SecureGateway
        | Operation::TestTarget { .. }
        | Operation::LazyFloat { .. } => Operation::Undefined,
        operation => operation,
    };
    match model {
        Model::M0 | Model::M0Plus if !is_in_v6m(instruction) => Operation::Undefined,
        Model::M3 if is_dsp(operation) => Operation::Undefined,
        Model::M3 | Model::M4 if is_for_coprocessor(instruction) => Operation::Coprocessor,
        _ if matches!(operation, Operation::Float(float) if !fpu::is_implemented(float, model)) => Operation::Undefined,
        _ => operation,
    }
}

pub fn is_for_coprocessor(instruction: &Instruction) -> bool {
    matches!(instruction.encoding >> 24 & 0xEF, 0xEC..=0xEE)
}

fn is_in_v6m(instruction: &Instruction) -> bool {
    match instruction.operation {
        Operation::CompareBranch { .. } | Operation::IfThen(_) => false,
        Operation::Branch { link: true, .. }
        | Operation::Barrier { .. }
        | Operation::ReadSpecial { .. }
        | Operation::WriteSpecial { .. } => true,
        _ => instruction.length == 2,
    }
}

fn is_dsp(operation: Operation) -> bool {
    match operation {
        Operation::Multiply { product, .. } => !matches!(product, Product::Low { .. } | Product::LowSubtracted),
        Operation::LongMultiply { product, .. } => !matches!(product, LongProduct::Words { .. }),
        Operation::Saturate { halves, .. } => halves,
        Operation::Extend { from, rn, .. } => from == Extension::TwoBytes || rn.is_some(),
        Operation::SaturatingAdd { .. }
        | Operation::Parallel { .. }
        | Operation::Select { .. }
        | Operation::Pack { .. } => true,
        _ => false,
    }
}

/// A taken branch adds its pipeline refill when it runs.
pub fn cycles(operation: Operation, model: Model) -> u8 {
    match operation {
        Operation::Transfer { load: false, .. } if !model.is_v6m() => 1,
        Operation::Transfer { .. }
        | Operation::Exclusive { .. }
        | Operation::Ordered { .. }
        | Operation::Branch { link: true, .. } => 2,
        Operation::Dual { .. } | Operation::TableBranch { .. } => 3,
        Operation::Multiple { list, .. } => 1 + list.count_ones() as u8,
        Operation::LongMultiply { .. } if model == Model::M3 => 4,
        Operation::Divide { .. } => 7,
        Operation::Float(operation) => match operation {
            FloatOperation::Arithmetic { op: FloatArithmetic::Divide, .. }
            | FloatOperation::Unary { op: FloatUnary::SquareRoot, .. } => 14,
            FloatOperation::Arithmetic { op: FloatArithmetic::Accumulate { .. }, .. } => 3,
            FloatOperation::Transfer { d, .. } => 1 + d.words(),
            FloatOperation::Multiple { words, .. } => 1 + words,
            FloatOperation::MovePair { .. } => 2,
            _ => 1,
        },
        _ => 1,
    }
}
