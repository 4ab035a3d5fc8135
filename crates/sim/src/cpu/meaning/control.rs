//! Conditions, branches and calls. A fixed target is `constant`, and any other is in register `n`.

use super::{Datapath, Flag, Jump, Op, Operands, Outcome};
use crate::cpu::registers::{LR, PC};

/// Whether the condition with this encoding holds.
#[inline(always)]
pub fn holds<P: Datapath>(path: &mut P, condition: u8) -> P::Word {
    let even = match condition >> 1 {
        0 => path.flag(Flag::Z),
        1 => path.flag(Flag::C),
        2 => path.flag(Flag::N),
        3 => path.flag(Flag::V),
        4 => {
            let (zero, carry) = (path.flag(Flag::Z), path.flag(Flag::C));
            path.apply(Op::Below, zero, carry)
        }
        5 | 6 => {
            let (negative, overflow) = (path.flag(Flag::N), path.flag(Flag::V));
            let less = path.apply(Op::Xor, negative, overflow);
            let zero = if condition >> 1 == 6 { path.flag(Flag::Z) } else { path.constant(0) };
            let fails = path.apply(Op::Or, less, zero);
            return if condition & 1 == 0 { path.with(Op::Equal, fails, 0) } else { fails };
        }
        _ => return path.constant(1),
    };
    if condition & 1 == 0 { even } else { path.with(Op::Equal, even, 0) }
}

#[inline(always)]
pub fn branch<P: Datapath>(path: &mut P, o: Operands, condition: u8) -> Outcome {
    let taken = holds(path, condition);
    path.branch_if(taken, o.constant);
    Ok(())
}

#[inline(always)]
pub fn compare_branch<P: Datapath>(path: &mut P, o: Operands, nonzero: bool) -> Outcome {
    let value = path.get(o.n);
    let taken = if nonzero { value } else { path.with(Op::Equal, value, 0) };
    path.branch_if(taken, o.constant);
    Ok(())
}

#[inline(always)]
pub fn call<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    let (target, next) = (path.constant(o.constant), path.get(PC as u8));
    path.jump(Jump::Plain, target)?;
    let link = path.with(Op::Or, next, 1);
    path.set(LR as u8, link);
    Ok(())
}

/// `constant` is the return address.
#[inline(always)]
pub fn call_register<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    let (target, link) = (path.get(o.n), path.constant(o.constant | 1));
    path.jump(Jump::Interworking, target)?;
    path.set(LR as u8, link);
    Ok(())
}

#[inline(always)]
pub fn branch_register<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    let target = path.get(o.n);
    path.jump(Jump::Exchanging, target)
}

/// Register `m` indexes the table at `n`, whose entries are halfwords if `extra` is set.
#[inline(always)]
pub fn table_branch<P: Datapath>(path: &mut P, o: Operands) -> Outcome {
    let (table, index, pc) = (path.get(o.n), path.get(o.m), path.get(PC as u8));
    let offset = path.with(Op::ShiftLeft, index, o.extra as u32);
    let address = path.apply(Op::Add, table, offset);
    let halfwords = path.load(1 + o.extra, address)?;
    let bytes = path.with(Op::ShiftLeft, halfwords, 1);
    let target = path.apply(Op::Add, pc, bytes);
    path.jump(Jump::Plain, target)
}
