//! How far the core may run before a step must look at it again.

use std::collections::BTreeSet;
use std::ops::Range;

use super::lines::Line;
use super::motion::Motion;
use crate::chip::cortex_m::CoreRegister;
use crate::run_control::Debuggee;
use base::Result;
use thumb::{Destination, Flow, Instruction};

/// With no spare comparator, this many single steps are tried before one is borrowed: the line may await an interrupt.
const PATIENCE: u32 = 100;
const LONGEST_LINE: u32 = 4096;
const IT_STATE: u32 = 0x0600_FC00;

/// The next motion towards leaving the line's range, with `spare` comparators free.
pub fn leave(target: &mut Debuggee, spare: usize, line: &Line, single_steps: u32) -> Result<Motion> {
    let pc = target.pc()?;
    let range =
        line.range.start.max(pc.saturating_sub(LONGEST_LINE))..line.range.end.min(pc.saturating_add(LONGEST_LINE));
    let code = Code { bytes: target.code_at(range.start, range.len())?, range, enters_calls: line.enters_calls() };
    let Some(first) = code.from(pc).next().filter(|first| !code.is_unforeseeable(first)) else {
        return Motion::single(target);
    };
    // Inside an IT block, a branch ahead may be conditional without looking so. A call has to run all the same.
    let may_branch = code.from(pc).take(4).any(|instruction| matches!(instruction.flow(), Flow::Branch(_)));
    if may_branch && !matches!(first.flow(), Flow::Call(_)) && target.core.register(CoreRegister::Xpsr)? & IT_STATE != 0
    {
        return Motion::single(target);
    }
    let spare = if target.core.comparator_reaches(pc) { spare } else { usize::MAX };
    let mut targets = code.exits(pc);
    if targets.len() > spare.max(usize::from(single_steps >= PATIENCE)) {
        let worth_borrowing = matches!(first.flow(), Flow::Call(_)) || single_steps >= PATIENCE;
        let end = code.end_of_straight_run(pc);
        if end == pc || spare == 0 && !worth_borrowing {
            return Motion::single(target);
        }
        targets = vec![end];
    }
    Ok(Motion::Run { targets, sp: Some(target.sp()?) })
}

struct Code {
    range: Range<u32>,
    bytes: Vec<u8>,
    enters_calls: bool,
}

impl Code {
    fn from(&self, address: u32) -> impl Iterator<Item = Instruction> {
        let bytes = address.checked_sub(self.range.start).and_then(|offset| self.bytes.get(offset as usize..));
        thumb::disassemble(address, bytes.unwrap_or_default())
    }

    /// Whether the core must be stopped before this instruction, and stepped over it.
    fn is_unforeseeable(&self, instruction: &Instruction) -> bool {
        const SP: u16 = 1 << 13;
        match instruction.flow() {
            Flow::Next => instruction.written_registers() & SP != 0,
            Flow::Call(_) => self.enters_calls,
            Flow::Branch(Destination::Address(_)) => false,
            Flow::Branch(_) | Flow::Return => true,
        }
    }

    /// Every address at which a run from `pc` first leaves the range or meets an unforeseeable instruction.
    fn exits(&self, pc: u32) -> Vec<u32> {
        let (mut exits, mut seen, mut starts) = (BTreeSet::new(), BTreeSet::new(), vec![pc]);
        while let Some(start) = starts.pop() {
            let mut next = Some(start);
            for instruction in self.from(start).take_while(|instruction| !self.is_unforeseeable(instruction)) {
                next = seen.insert(instruction.address).then(|| instruction.end());
                if let (Some(_), Flow::Branch(Destination::Address(target))) = (next, instruction.flow()) {
                    starts.push(target);
                    next = next.filter(|_| instruction.is_conditional());
                }
                if next.is_none() {
                    break;
                }
            }
            exits.extend(next);
        }
        exits.into_iter().collect()
    }

    fn end_of_straight_run(&self, pc: u32) -> u32 {
        let is_straight = |instruction: &Instruction| {
            !self.is_unforeseeable(instruction) && !matches!(instruction.flow(), Flow::Branch(_))
        };
        self.from(pc).take_while(is_straight).last().map_or(pc, |last| last.end())
    }
}
