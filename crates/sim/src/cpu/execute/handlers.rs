//! The interpreter's handlers for the instructions that have a [meaning](crate::cpu::meaning), and for IT blocks.
//!
//! Each kind gets a handler of its own, in which the compiler has made every choice. It tries the open lines alone, so
//! that it needs no stack frame, and on a miss has the instruction done again with every check.

use super::{Handler, general};
use crate::cpu::code_cache;
use crate::cpu::exception::Fault;
use crate::cpu::meaning::{
    self, Action, Alu, Datapath, EXCEPTION_RETURN, Flag, FloatOp, Form, Jump, Kind, Mode, Op, Operands, Outcome,
    Stopped,
};
use crate::cpu::{Bus, Cpu, Size, Trap};
use thumb::ItState;

const ALUS: [Alu; 12] = {
    use Alu::*;
    [And, Bic, Orr, Orn, Eor, Mov, Mvn, Add, Adc, Sub, Sbc, Rsb]
};
const FORMS: [Form; 5] = [Form::Constant, Form::Register, Form::Left, Form::Right, Form::Shifted];
const MODES: [Mode; 3] = [Mode::Offset, Mode::Indexed, Mode::Writeback];
const WIDTHS: [(u8, bool); 5] = [(1, false), (2, false), (4, false), (1, true), (2, true)];
const OTHERS: [Kind; 33] = [
    Kind::FloatArithmetic { op: FloatOp::Add, accumulates: false },
    Kind::FloatArithmetic { op: FloatOp::Multiply, accumulates: false },
    Kind::FloatArithmetic { op: FloatOp::Multiply, accumulates: true },
    Kind::FloatArithmetic { op: FloatOp::MultiplyAdd, accumulates: false },
    Kind::FloatArithmetic { op: FloatOp::Divide, accumulates: false },
    Kind::FloatCompare,
    Kind::FloatFlags,
    Kind::FloatCopy,
    Kind::FloatFromCore,
    Kind::FloatToCore,
    Kind::FloatTransfer { load: false },
    Kind::FloatTransfer { load: true },
    Kind::Divide { signed: false },
    Kind::MultiplySubtract,
    Kind::Insert,
    Kind::TableBranch,
    Kind::Multiply { flags: false },
    Kind::Multiply { flags: true },
    Kind::MultiplyHalves,
    Kind::LongMultiply { signed: false },
    Kind::Extract { signed: false },
    Kind::Extract { signed: true },
    Kind::MoveTop,
    Kind::Dual { load: false, mode: Mode::Offset },
    Kind::Dual { load: true, mode: Mode::Offset },
    Kind::Multiple { load: false },
    Kind::Multiple { load: true },
    Kind::Call,
    Kind::CallRegister,
    Kind::BranchRegister,
    Kind::CompareBranch { nonzero: false },
    Kind::CompareBranch { nonzero: true },
    Kind::Nothing,
];

/// Numbers the kinds that have a handler of their own, since a const generic cannot be an enum.
const fn numbered(number: usize) -> Kind {
    match number {
        0..120 => Kind::Data { op: ALUS[number / 10], form: FORMS[number / 2 % 5], flags: number % 2 == 1 },
        120..135 => Kind::Load { bytes: WIDTHS[number % 5].0, signed: WIDTHS[number % 5].1, mode: MODES[number % 3] },
        135..144 => Kind::Store { bytes: WIDTHS[number / 3 % 3].0, mode: MODES[number % 3] },
        144..159 => Kind::Branch { condition: (number - 144) as u8 },
        _ => OTHERS[number - 159],
    }
}

macro_rules! handlers {
    ($($row:literal)*) => { [$(handlers!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    ($row:literal: $($column:literal)*) => { [$((numbered(16 * $row + $column), direct::<{ 16 * $row + $column }>)),*] };
}

static HANDLERS: [[(Kind, Handler); 16]; 12] = handlers!(0 1 2 3 4 5 6 7 8 9 10 11);

pub fn of(action: Action) -> Handler {
    let own = HANDLERS.as_flattened().iter().find(|(kind, _)| *kind == action.kind && !action.is_irregular);
    own.map_or(checked, |&(_, handler)| handler)
}

pub fn if_then(block: ItState) -> (Handler, Operands) {
    let run: Handler = |cpu, bus, o| {
        cpu.regs.it = ItState(o.n);
        cpu.finish_it_block(bus);
    };
    (run, Operands { n: block.0, ..Operands::default() })
}

fn direct<const NUMBER: usize>(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    let action = const { Action { kind: numbered(NUMBER), is_irregular: false } };
    if action.perform(&mut Interpreter::<false> { cpu, bus }, o).is_err() {
        checked(cpu, bus, o);
    }
}

#[inline(never)]
fn checked(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    if let Some(action) = bus.memory.cache.code.entries[code_cache::slot(cpu.regs.current_address())].action {
        _ = action.perform(&mut Interpreter::<true> { cpu, bus }, o);
    }
}

/// If `CHECKED`, it stops only for a fault, which it raises, or for a declined case, which it has had carried out.
struct Interpreter<'a, 'b, const CHECKED: bool> {
    cpu: &'a mut Cpu,
    bus: &'a mut Bus<'b>,
}

impl<const CHECKED: bool> Interpreter<'_, '_, CHECKED> {
    #[inline(always)]
    fn stop(&mut self, fault: Fault) -> Stopped {
        if CHECKED {
            self.cpu.raise(fault);
        }
        Stopped
    }

    #[inline(always)]
    fn flag_mut(&mut self, flag: Flag) -> &mut bool {
        let regs = &mut self.cpu.regs;
        match flag {
            Flag::N => &mut regs.n,
            Flag::Z => &mut regs.z,
            Flag::C => &mut regs.c,
            Flag::V => &mut regs.v,
            Flag::Q => &mut regs.q,
        }
    }
}

impl<const CHECKED: bool> Datapath for Interpreter<'_, '_, CHECKED> {
    type Word = u32;

    #[inline(always)]
    fn constant(&mut self, value: u32) -> u32 {
        value
    }

    #[inline(always)]
    fn apply(&mut self, op: Op, a: u32, b: u32) -> u32 {
        op.of(a, b)
    }

    #[inline(always)]
    fn apply_float(&mut self, op: FloatOp, operands: [u32; 3]) -> u32 {
        op.of(operands)
    }

    #[inline(always)]
    fn select(&mut self, condition: u32, then: u32, otherwise: u32) -> u32 {
        if condition != 0 { then } else { otherwise }
    }

    #[inline(always)]
    fn get(&mut self, register: u8) -> u32 {
        self.cpu.regs.r[register as usize]
    }

    #[inline(always)]
    fn set(&mut self, register: u8, value: u32) {
        self.cpu.regs.r[register as usize] = value;
    }

    #[inline(always)]
    fn float(&mut self, register: u8) -> u32 {
        self.cpu.fpu.word(register)
    }

    #[inline(always)]
    fn set_float(&mut self, register: u8, value: u32) {
        self.cpu.fpu.set_word(register, value);
    }

    #[inline(always)]
    fn flag(&mut self, flag: Flag) -> u32 {
        *self.flag_mut(flag) as u32
    }

    #[inline(always)]
    fn set_flag(&mut self, flag: Flag, value: u32) {
        *self.flag_mut(flag) = value != 0;
    }

    #[inline(always)]
    fn stack_limit(&mut self) -> u32 {
        // The CCR can waive the limit in the handlers of faults.
        if CHECKED && self.cpu.check_stack(0).is_ok() { 0 } else { self.cpu.regs.stack_limit }
    }

    #[inline(always)]
    fn load(&mut self, bytes: u8, address: u32) -> Outcome<u32> {
        match self.bus.memory.load_directly(address, bytes) {
            Some(value) => Ok(value),
            None if CHECKED => {
                let privileged = self.cpu.regs.is_privileged();
                self.cpu.load_as(self.bus, address, Size::of(bytes), privileged).map_err(|fault| self.stop(fault))
            }
            None => Err(Stopped),
        }
    }

    #[inline(always)]
    fn store(&mut self, bytes: u8, address: u32, value: u32) -> Outcome {
        if self.bus.memory.store_directly(address, bytes, value) {
            Ok(())
        } else if CHECKED {
            let privileged = self.cpu.regs.is_privileged();
            self.cpu.store_as(self.bus, address, Size::of(bytes), value, privileged).map_err(|fault| self.stop(fault))
        } else {
            Err(Stopped)
        }
    }

    #[inline(always)]
    fn fault_if(&mut self, condition: u32, fault: Fault) -> Outcome {
        if condition == 0 { Ok(()) } else { Err(self.stop(fault)) }
    }

    #[inline(always)]
    fn decline_if(&mut self, condition: u32) -> Outcome {
        if CHECKED && condition != 0 {
            general::interpret(self.cpu, self.bus, Operands::default());
        }
        if condition == 0 { Ok(()) } else { Err(Stopped) }
    }

    #[inline(always)]
    fn claim_float(&mut self) -> Outcome {
        if CHECKED {
            self.cpu.claim_float(self.bus).map_err(|fault| self.stop(fault))
        } else if self.cpu.float_is_ready() {
            Ok(())
        } else {
            Err(Stopped)
        }
    }

    #[inline(always)]
    fn jump(&mut self, jump: Jump, target: u32) -> Outcome {
        match jump {
            Jump::Plain => self.cpu.branch_to(target),
            Jump::Interworking => self.cpu.interwork_to(target),
            Jump::Exchanging => self.cpu.exchange_to(target),
        }
        Ok(())
    }

    #[inline(always)]
    fn branch_if(&mut self, condition: u32, target: u32) {
        if condition != 0 {
            self.cpu.branch_to(target);
            // Keeps this a branch, which the host predicts. A conditional move would make the next fetch wait.
            std::hint::black_box(());
        }
    }
}

impl Cpu {
    /// Whether the condition with this encoding holds.
    #[inline(always)]
    pub(in crate::cpu) fn holds(&mut self, bus: &mut Bus, condition: u8) -> bool {
        meaning::holds(&mut Interpreter::<false> { cpu: self, bus }, condition) != 0
    }

    /// Branches within Thumb code.
    #[inline(always)]
    pub(in crate::cpu) fn branch_to(&mut self, target: u32) {
        self.regs.pc = target & !1;
        self.port.cycles += 1;
    }

    /// Branches as `bx` and loads of the PC do: perhaps out of an exception, or out of the Thumb state.
    #[inline(always)]
    pub(in crate::cpu) fn exchange_to(&mut self, target: u32) {
        if target >= EXCEPTION_RETURN && self.is_special_return(target) {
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
