//! The functions through which the checks see instructions. The interpreter and translated code call the same ones.
//!
//! Each frequent form of instruction has a watcher of its own, in which the compiler has made the choices that the form
//! decides. It tries the [usual](super::usual) case, and otherwise calls the watcher that suits any instruction.

use std::panic::{AssertUnwindSafe, catch_unwind};

use thumb::{
    Address, DataOp, Extension, FloatOperation, FloatRegister, Indexing, Offset, Operand, Operation, Register, Shift,
};

use super::instructions::block;
use super::usual::{Term, Transfer};
use super::{Checker, Core, Direction};
use crate::cpu::{Cpu, Scene};

pub type Watcher = extern "C" fn(&mut Checker, &Cpu, &Scene, &Watched);

/// An instruction, made ready for the checks.
#[derive(Clone, Copy)]
pub struct Watched {
    /// To be called before it runs, unless its condition fails or is in doubt.
    pub before: Watcher,
    /// What [`after_stack_pointer`] goes on to.
    then: Watcher,
    pub operation: Operation,
    parts: Parts,
}

/// The result's register, the operands' and a constant, as the watcher wants them.
#[derive(Clone, Copy)]
struct Parts {
    d: Register,
    n: Register,
    m: Register,
    shift: u8,
    constant: u32,
}

const NO_PARTS: Parts = Parts { d: Register(0), n: Register(0), m: Register(0), shift: 0, constant: 0 };

/// The operations that treat tags differently. The last two stand for all that only compute, and all that only compare.
const DATA_OPS: [DataOp; 9] = {
    use DataOp::*;
    [Add, Sub, Rsb, Mov, Mvn, And, Bic, Orr, Cmp]
};

// The forms of a second operand.
const CONSTANT: usize = 0;
const REGISTER: usize = 1;
const SCALED: usize = 2;
const SHIFTED: usize = 3;

// The forms of an address.
const OFFSET: usize = 0;
const INDEXED: usize = 1;
const PRE: usize = 2;
const POST: usize = 3;

macro_rules! by_form {
    ($watcher:ident: $($row:literal)*) => {
        [$([$watcher::<$row, 0>, $watcher::<$row, 1>, $watcher::<$row, 2>, $watcher::<$row, 3>]),*]
    };
}

static DATA: [[Watcher; 4]; 9] = by_form!(data: 0 1 2 3 4 5 6 7 8);
static LOADS: [[Watcher; 4]; 3] = by_form!(load: 1 2 4);
static STORES: [[Watcher; 4]; 3] = by_form!(store: 1 2 4);
static FLOAT_TRANSFERS: [[Watcher; 4]; 2] = by_form!(float_transfer: false true);

impl Watched {
    pub fn new(operation: Operation) -> Watched {
        let (then, parts) = usual_watcher(operation).unwrap_or_else(|| (general_watcher(operation), NO_PARTS));
        let reads_sp = [parts.d, parts.n, parts.m].contains(&Register::SP);
        Watched { before: if reads_sp { after_stack_pointer } else { then }, then, operation, parts }
    }

    /// What translated code calls before the instruction, and after it. It needs fewer calls than the interpreter makes.
    #[cfg(all(feature = "translation", target_os = "linux", target_arch = "x86_64"))]
    pub fn around(&self) -> [Option<Watcher>; 2] {
        extern "C" fn after(checker: &mut Checker, cpu: &Cpu, scene: &Scene, watched: &Watched) {
            guarded(checker, |checker| checker.after(Core { cpu, scene }, &watched.operation));
        }
        extern "C" fn taken(checker: &mut Checker, cpu: &Cpu, scene: &Scene, _: &Watched) {
            guarded(checker, |checker| checker.branched(Core { cpu, scene }));
        }
        let written = super::instructions::unplaced(self.operation).written_registers();
        let may_have_sequel = written & (1 << Register::SP.0 | 1 << Register::PC.0) != 0;
        match self.operation {
            Operation::IfThen(_) | Operation::Hint(_) => [None, None],
            Operation::Branch { link: false, .. } => [None, Some(taken)],
            Operation::CompareBranch { .. } => [Some(self.before), None],
            _ => [Some(self.before), may_have_sequel.then_some(after)],
        }
    }
}

fn usual_watcher(operation: Operation) -> Option<(Watcher, Parts)> {
    let is_special = |register| [Register::SP, Register::PC].contains(&register);
    Some(match operation {
        Operation::Data { op, rd, rn, operand, .. } => {
            let (form, m, shift) = match operand {
                Operand::Register { rm, shift: Shift::Lsl, amount: 0 } => (REGISTER, rm, 0),
                Operand::Register { rm, shift: Shift::Lsl, amount } => (SCALED, rm, amount),
                Operand::ShiftedByRegister { rs: Register::SP, .. } => return None,
                Operand::Register { rm, .. } | Operand::ShiftedByRegister { rm, .. } => (SHIFTED, rm, 0),
                Operand::Immediate(_) | Operand::Rotated(_) | Operand::Wide(_) => (CONSTANT, Register(0), 0),
            };
            if !op.is_comparison() && is_special(rd) || matches!(op, DataOp::Add | DataOp::Sub) && rn == Register::PC {
                return None;
            }
            let row = DATA_OPS.iter().position(|own| *own == op).unwrap_or(if op.is_comparison() { 8 } else { 7 });
            (DATA[row][form], Parts { d: rd, n: rn, m, shift, constant: operand.constant().unwrap_or(0) })
        }
        Operation::Transfer { load, bytes, rt, address, .. } if !is_special(rt) => {
            let (form, parts) = addressing(rt, address).filter(|(form, _)| *form < PRE || rt != address.base)?;
            ((if load { &LOADS } else { &STORES })[usize::from(bytes / 2)][form], parts)
        }
        Operation::Float(FloatOperation::Transfer { load, d: FloatRegister::Single(word), address }) => {
            float_transfer_of(load, word, address)?
        }
        // GCC steps through an array of floats with these.
        Operation::Float(FloatOperation::Multiple { load, decrement, writeback, rn, first, words: 1 }) => {
            float_transfer_of(load, first.first_word(), block(rn, 1, decrement, writeback))?
        }
        Operation::Multiply { rd, rn, rm, ra: None, .. } if !is_special(rd) => {
            (product, Parts { d: rd, n: rn, m: rm, ..NO_PARTS })
        }
        Operation::Extend { from: Extension::Byte | Extension::Half, rd, rn: None, rm: n, .. }
        | Operation::Extract { rd, rn: n, .. }
            if !is_special(rd) =>
        {
            (field, Parts { d: rd, n, ..NO_PARTS })
        }
        _ => return None,
    })
}

fn float_transfer_of(load: bool, word: u8, address: Address) -> Option<(Watcher, Parts)> {
    let (form, parts) = addressing(Register(0), address).filter(|(form, _)| *form != INDEXED)?;
    Some((FLOAT_TRANSFERS[usize::from(load)][form], Parts { shift: word, ..parts }))
}

fn addressing(d: Register, Address { base: n, offset, indexing }: Address) -> Option<(usize, Parts)> {
    let parts = Parts { d, n, ..NO_PARTS };
    Some(match (offset, indexing) {
        _ if n == Register::PC || n == Register::SP && indexing != Indexing::Offset => return None,
        (Offset::Register { rm, shift }, _) => (INDEXED, Parts { m: rm, shift, ..parts }),
        (Offset::Immediate(by), Indexing::Offset) => (OFFSET, Parts { constant: by as u32, ..parts }),
        (Offset::Immediate(by), Indexing::Pre) => (PRE, Parts { constant: by as u32, ..parts }),
        (Offset::Immediate(by), Indexing::Post) => (POST, Parts { constant: by as u32, ..parts }),
    })
}

fn general_watcher(operation: Operation) -> Watcher {
    match operation {
        Operation::Transfer { load: true, address: Address { base: Register::PC, .. }, .. } => literal,
        Operation::Multiple { load: true, .. } => multiple::<true>,
        Operation::Multiple { .. } => multiple::<false>,
        Operation::Multiply { .. } => multiply,
        Operation::Branch { .. } | Operation::CompareBranch { .. } | Operation::IfThen(_) => branch,
        Operation::Float(FloatOperation::Arithmetic { d: FloatRegister::Single(_), .. }) => float_arithmetic,
        Operation::Float(FloatOperation::Compare { d: FloatRegister::Single(_), .. }) => float_comparison,
        Operation::Float(_) => float,
        _ => any,
    }
}

#[inline(always)]
fn guarded(checker: &mut Checker, watch: impl FnOnce(&mut Checker)) {
    if catch_unwind(AssertUnwindSafe(|| watch(checker))).is_err() {
        checker.has_panicked = true;
    }
}

/// Defines watchers whose bodies follow the operation in every case.
macro_rules! general {
    ($(fn $name:ident $(<const $constant:ident: $kind:ty>)? ($checker:ident, $core:ident, $operation:ident) $body:block)*) => {$(
        #[inline(never)]
        extern "C" fn $name $(<const $constant: $kind>)? (checker: &mut Checker, cpu: &Cpu, scene: &Scene, watched: &Watched) {
            let ($core, $operation) = (Core { cpu, scene }, &watched.operation);
            checker.begin($core);
            guarded(checker, #[inline(always)] |$checker| $body);
        }
    )*};
}

general! {
    fn any(checker, core, operation) {
        checker.follow(core, operation);
    }

    fn literal(checker, core, operation) {
        let Operation::Transfer { bytes, rt, address, .. } = *operation else { return };
        checker.load_literal(core, bytes.into(), rt, address);
    }

    fn multiple<const LOAD: bool>(checker, core, operation) {
        let Operation::Multiple { decrement, writeback, rn, list, .. } = *operation else { return };
        checker.multiple(core, LOAD, (decrement, writeback), rn, list);
    }

    fn multiply(checker, core, operation) {
        checker.multiply(core, operation);
    }

    fn branch(checker, core, operation) {
        checker.branch(core, operation);
    }

    fn float(checker, core, operation) {
        if let Operation::Float(operation) = operation {
            checker.float(core, operation);
        }
    }

    fn float_comparison(checker, core, operation) {
        if let Operation::Float(FloatOperation::Compare { d: FloatRegister::Single(d), m, .. }) = *operation {
            checker.compare_floats(FloatRegister::Single(d), m.map(|m| FloatRegister::Single(m.first_word())));
        }
    }

    fn float_arithmetic(checker, core, operation) {
        use FloatRegister::Single;
        if let Operation::Float(FloatOperation::Arithmetic { op, d: Single(d), n: Single(n), m: Single(m) }) = *operation {
            checker.float_arithmetic(op, [Single(d), Single(n), Single(m)]);
        }
    }
}

/// Defines watchers whose bodies give `None` unless the case is the usual one.
macro_rules! usual {
    ($(fn $name:ident $(<$(const $constant:ident: $kind:ty),*>)? ($checker:ident, $core:pat, $watched:ident) $body:block)*) => {$(
        extern "C" fn $name $(<$(const $constant: $kind),*>)? (checker: &mut Checker, cpu: &Cpu, scene: &Scene, $watched: &Watched) {
            let ($core, mut outcome) = (Core { cpu, scene }, Some(()));
            guarded(checker, #[inline(always)] |$checker| outcome = $body);
            if outcome.is_none() {
                any(checker, cpu, scene, $watched);
            }
        }
    )*};
}

usual! {
    fn data<const ROW: usize, const FORM: usize>(checker, core, watched) {
        let Parts { d, n, m, shift, constant } = watched.parts;
        let operand = match (FORM, &watched.operation) {
            (CONSTANT, _) => Operand::Immediate(constant),
            (SCALED, _) => Operand::Register { rm: m, shift: Shift::Lsl, amount: shift.clamp(1, 31) },
            (SHIFTED, Operation::Data { operand, .. }) => *operand,
            _ => Operand::Register { rm: m, shift: Shift::Lsl, amount: 0 },
        };
        checker.usual_data(core, const { DATA_OPS[ROW] }, d, n, operand)
    }

    fn load<const BYTES: u32, const FORM: usize>(checker, core, watched) {
        checker.usual_transfer(core, watched.parts.transfer(Direction::Read, BYTES, FORM), watched.parts.d)
    }

    fn store<const BYTES: u32, const FORM: usize>(checker, core, watched) {
        checker.usual_transfer(core, watched.parts.transfer(Direction::Write, BYTES, FORM), watched.parts.d)
    }

    fn float_transfer<const LOAD: bool, const FORM: usize>(checker, core, watched) {
        let direction = if LOAD { Direction::Read } else { Direction::Write };
        checker.usual_float_transfer(core, watched.parts.transfer(direction, 4, FORM), watched.parts.shift)
    }

    fn product(checker, _, watched) {
        checker.usual_number(watched.parts.d, watched.parts.n, Some(watched.parts.m))
    }

    fn field(checker, _, watched) {
        checker.usual_number(watched.parts.d, watched.parts.n, None)
    }
}

extern "C" fn after_stack_pointer(checker: &mut Checker, cpu: &Cpu, scene: &Scene, watched: &Watched) {
    checker.refresh_stack_pointer(Core { cpu, scene });
    (watched.then)(checker, cpu, scene, watched);
}

impl Parts {
    #[inline(always)]
    fn transfer(self, direction: Direction, bytes: u32, form: usize) -> Transfer {
        let term = if form == INDEXED { Term::Scaled(self.m, self.shift) } else { Term::Constant(self.constant) };
        let indexing = match form {
            PRE => Indexing::Pre,
            POST => Indexing::Post,
            _ => Indexing::Offset,
        };
        Transfer { direction, bytes, base: self.n, term, indexing }
    }
}
