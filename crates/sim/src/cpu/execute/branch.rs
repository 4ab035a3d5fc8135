//! Handlers for branches and IT blocks.

use super::{Handler, Operands};
use crate::cpu::registers::LR;
use crate::cpu::{Bus, Cpu, Trap};
use thumb::{Instruction, ItState, Operation};

/// In Handler mode, a branch to here or above is an exception return.
const EXCEPTION_RETURN: u32 = 0xF000_0000;

pub fn specialise(instruction: &Instruction, in_it: bool) -> Option<(Handler, Operands)> {
    let with = |n, constant| Operands { n, constant, ..Operands::default() };
    Some(match instruction.operation {
        _ if is_spin(instruction, in_it) => (spin, with(0, instruction.address)),
        Operation::Branch { link: true, target } => (call, with(0, target)),
        Operation::Branch { target, .. } => {
            macro_rules! handlers {
                ($($condition:literal)*) => { [$(branch::<$condition> as Handler),*] };
            }
            (handlers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14)[instruction.condition as usize], with(0, target))
        }
        Operation::BranchExchange { link: true, rm } => (call_register, with(rm.0, 0)),
        Operation::BranchExchange { rm, .. } => (branch_register, with(rm.0, 0)),
        Operation::CompareBranch { nonzero: true, rn, target } => (compare_branch::<true>, with(rn.0, target)),
        Operation::CompareBranch { rn, target, .. } => (compare_branch::<false>, with(rn.0, target)),
        Operation::IfThen(block) if !in_it => (if_then, with(block.0, 0)),
        _ => return None,
    })
}

fn is_spin(instruction: &Instruction, in_it: bool) -> bool {
    let to_itself = Operation::Branch { link: false, target: instruction.address };
    instruction.operation == to_itself && !instruction.is_conditional() && !in_it
}

impl Cpu {
    /// Branches within Thumb code.
    #[inline(always)]
    pub(super) fn branch_to(&mut self, target: u32) {
        self.regs.pc = target & !1;
        self.port.cycles += 1;
    }

    /// Branches as `bx` and loads of the PC do: perhaps out of an exception, or out of the Thumb state.
    #[inline(always)]
    pub(super) fn exchange_to(&mut self, target: u32) {
        if target >= EXCEPTION_RETURN && self.regs.ipsr != 0 {
            self.defer(Trap::ExceptionReturn(target));
        } else {
            self.interwork_to(target);
        }
    }

    #[inline(always)]
    fn interwork_to(&mut self, target: u32) {
        self.branch_to(target);
        if target & 1 == 0 {
            self.regs.thumb = false;
            self.port.attend();
        }
    }
}

fn branch<const CONDITION: u8>(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    if cpu.regs.holds(CONDITION) {
        cpu.branch_to(o.constant);
    }
}

/// Nothing can change before the deadline, so the time until then passes at once.
fn spin(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    cpu.branch_to(o.constant);
    if !cpu.debug.dwt.watches_execution() {
        cpu.port.cycles = cpu.port.cycles.max(cpu.port.deadline);
    }
}

fn call(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    cpu.regs.r[LR] = cpu.regs.pc | 1;
    cpu.branch_to(o.constant);
}

fn call_register(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    let target = cpu.regs.r[o.n as usize];
    cpu.regs.r[LR] = cpu.regs.pc | 1;
    cpu.interwork_to(target);
}

fn branch_register(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    cpu.exchange_to(cpu.regs.r[o.n as usize]);
}

fn compare_branch<const NONZERO: bool>(cpu: &mut Cpu, _: &mut Bus, o: Operands) {
    if (cpu.regs.r[o.n as usize] != 0) == NONZERO {
        cpu.branch_to(o.constant);
    }
}

fn if_then(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    cpu.regs.it = ItState(o.n);
    cpu.finish_it_block(bus);
}
