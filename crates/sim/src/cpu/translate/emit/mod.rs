//! Lays a plan out as one Cranelift function: its blocks, the edges between them, and the ways in and out.
//!
//! Registers live in the [`Cpu`]. A block keeps the values that it has seen, and stores each one that it changes at
//! once, so that leaving costs nothing. Flags are computed and stored only on the way out of a block.

mod datapath;
mod watching;

use std::collections::BTreeMap;
use std::mem::offset_of;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, MemFlagsData, Type, Value};

use self::watching::{Shown, Watching};
use super::plan::{ALWAYS, Place, Plan, Step};
use super::{CYCLE_SHIFT, WAS_SHOWN};
use crate::cpu::Cpu;
use crate::cpu::meaning::{self, Datapath, Kind, Op};

const PC_OFFSET: i32 = offset_of!(Cpu, regs.pc) as i32;
const IT_OFFSET: i32 = offset_of!(Cpu, regs.it.0) as i32;
/// In the order of [`meaning::Flag`].
const FLAG_OFFSETS: [usize; 5] = [
    offset_of!(Cpu, regs.n),
    offset_of!(Cpu, regs.z),
    offset_of!(Cpu, regs.c),
    offset_of!(Cpu, regs.v),
    offset_of!(Cpu, regs.q),
];
const ONE_CYCLE: u64 = 1 << CYCLE_SHIFT;
/// A return tries so many of its function's callers before it searches.
const MOST_GUESSES: usize = 4;
const TRUSTED: MemFlagsData = MemFlagsData::trusted();

#[derive(Clone, Copy)]
pub enum Word {
    Known(u32),
    Computed(Value),
}

/// What is known within one block.
struct Progress {
    /// The counter at the head, and what the instructions before this one have taken from it.
    counter: Value,
    spent: u64,
    /// Words of the core, by their offset in it.
    fields: BTreeMap<usize, Word>,
    /// The flags that have been read or set, and whether each is yet to be stored.
    flags: [Option<(Word, bool)>; 5],
    has_checked_float: bool,
}

/// What is known within one instruction.
struct Current {
    place: Place,
    /// What it takes from the counter if it does not branch.
    cost: u64,
    /// Leaves it to the interpreter.
    escape: Option<Block>,
    /// Its results count only if this is set.
    condition: Option<Word>,
    target: Option<Word>,
    /// Set once the checker has seen it.
    shown: Option<Shown>,
}

struct Emitter<'a> {
    at: FuncCursor<'a>,
    cpu: Value,
    lines: Value,
    float_is_ready: Value,
    watching: Option<Watching>,
    /// Each takes the counter.
    heads: BTreeMap<Place, Block>,
    /// These take the counter and an address. The first goes on there if it can, and the second returns.
    search: Block,
    leave: Block,
    progress: Progress,
    current: Current,
}

impl Progress {
    fn new(counter: Value) -> Progress {
        Progress { counter, spent: 0, fields: BTreeMap::new(), flags: [None; 5], has_checked_float: false }
    }
}

impl Current {
    fn new(place: Place, cycles: u8) -> Current {
        Current {
            place,
            cost: u64::from(cycles) * ONE_CYCLE + 1,
            escape: None,
            condition: None,
            target: None,
            shown: None,
        }
    }
}

fn new_block(function: &mut Function, parameters: &[Type]) -> Block {
    let block = function.dfg.make_block();
    function.layout.append_block(block);
    parameters.iter().for_each(|&kind| _ = function.dfg.append_block_param(block, kind));
    block
}

pub fn region(function: &mut Function, plan: &Plan) {
    const PARAMETERS: [Type; 6] = [I64, I64, I64, I32, I64, I64];
    function.signature.params.extend(PARAMETERS.map(AbiParam::new));
    function.signature.returns.push(AbiParam::new(I64));
    let entrance = new_block(function, &PARAMETERS);
    let [cpu, lines, counter, float_is_ready, checker, scene] =
        std::array::from_fn(|index| function.dfg.block_params(entrance)[index]);
    let watching = (!plan.watched.is_empty()).then(|| Watching::new(function, checker, scene));
    let [search, leave] = [(); 2].map(|()| new_block(function, &[I64, I32]));
    let heads = plan.heads.iter().map(|&head| (head, new_block(function, &[I64]))).collect();
    let (progress, current) = (Progress::new(counter), Current::new(Place::outside_it(0), 0));
    let at = FuncCursor::new(function).at_bottom(entrance);
    let mut emitter = Emitter { at, cpu, lines, float_is_ready, watching, heads, search, leave, progress, current };
    emitter.ways_in_and_out(&plan.doors().collect::<Vec<_>>());
    plan.heads.iter().for_each(|&head| emitter.block(plan, head));
}

impl Emitter<'_> {
    fn ways_in_and_out(&mut self, doors: &[u32]) {
        let pc = self.at.ins().load(I32, TRUSTED, self.cpu, PC_OFFSET);
        self.at.ins().jump(self.search, &[self.progress.counter.into(), pc.into()]);
        let [counter, address] = self.enter(self.search);
        self.search_among(doors, counter, address);
        let [counter, address] = self.enter(self.leave);
        self.at.ins().store(TRUSTED, address, self.cpu, PC_OFFSET);
        self.at.ins().return_(&[counter]);
    }

    fn enter<const N: usize>(&mut self, block: Block) -> [Value; N] {
        self.at.goto_bottom(block);
        std::array::from_fn(|index| self.at.func.dfg.block_params(block)[index])
    }

    fn search_among(&mut self, doors: &[u32], counter: Value, address: Value) {
        if doors.len() <= 2 {
            self.guess(doors, counter, address);
            self.at.ins().jump(self.leave, &[counter.into(), address.into()]);
            return;
        }
        let (lower, upper) = doors.split_at(doors.len() / 2);
        let is_lower = self.with(Op::Below, Word::Computed(address), upper[0]);
        self.aside(is_lower, |this| this.search_among(lower, counter, address));
        self.search_among(upper, counter, address);
    }

    /// Goes to whichever of these addresses is meant, if it is a head.
    fn guess(&mut self, guesses: &[u32], counter: Value, address: Value) {
        for &guess in guesses {
            if let Some(&head) = self.heads.get(&Place::outside_it(guess)) {
                let is_right = self.with(Op::Equal, Word::Computed(address), guess);
                self.branch_to(is_right, head, Some(counter));
            }
        }
    }

    /// Goes to `block` if the condition is set, and otherwise on from here.
    fn branch_to(&mut self, condition: Word, block: Block, counter: Option<Value>) {
        let (condition, rest) = (self.value(condition), new_block(self.at.func, &[]));
        self.at.ins().brif(condition, block, counter.map(Into::into).as_slice(), rest, &[]);
        self.at.goto_bottom(rest);
    }

    /// Makes a block, which `fill` must end, without moving on from the present one.
    fn detached(&mut self, fill: impl FnOnce(&mut Self)) -> Block {
        let (here, block) = (self.at.position(), new_block(self.at.func, &[]));
        self.at.goto_bottom(block);
        fill(self);
        self.at.set_position(here);
        block
    }

    fn aside(&mut self, condition: Word, fill: impl FnOnce(&mut Self)) {
        let block = self.detached(fill);
        self.branch_to(condition, block, None);
    }

    fn block(&mut self, plan: &Plan, head: Place) {
        let [counter] = self.enter(self.heads[&head]);
        (self.progress, self.current) = (Progress::new(counter), Current::new(head, 0));
        // The block runs only if all of it, and a branch, fit before the deadline.
        let cycles: u64 = plan.block(head).map(|(_, step)| u64::from(step.entry.cycles)).sum();
        let needed = self.at.ins().iconst(I64, ((cycles + 1) * ONE_CYCLE) as i64);
        let is_late = self.at.ins().icmp(IntCC::UnsignedLessThan, counter, needed);
        let is_late = self.widened(is_late);
        self.escape_if(is_late);
        if let Some(next) = plan.block(head).try_fold(head, |_, (place, step)| self.step(plan, place, step)) {
            self.go_to(next, 0);
        }
    }

    /// Returns the place that it falls through to.
    fn step(&mut self, plan: &Plan, place: Place, step: &Step) -> Option<Place> {
        self.current = Current::new(place, step.entry.cycles);
        if place.it != 0 || matches!(step.action.kind, Kind::Branch { condition: ..ALWAYS }) {
            self.escape_if_flags_are_in_doubt();
        }
        if place.it != 0 {
            let holds = meaning::holds(self, place.it >> 4);
            if step.is_selectable() {
                self.current.condition = Some(holds);
            } else {
                let fails = self.with(Op::Equal, holds, 0);
                self.aside(fails, |this| this.go_to(step.next, ONE_CYCLE + 1));
            }
        }
        if let Some(watched) = plan.watched.get(step.index) {
            self.show(watched);
        }
        // This datapath never stops: it emits the escapes in place of that.
        _ = step.action.perform(self, step.entry.operands);
        match self.current.target {
            None if matches!(step.action.kind, Kind::Branch { .. }) => {}
            target => self.show_outcome(target.unwrap_or(Word::Known(step.next.address))),
        }
        self.progress.spent += self.current.cost;
        match self.current.target {
            None => return Some(step.next),
            Some(Word::Known(address)) => self.go_to(Place::outside_it(address), ONE_CYCLE),
            Some(Word::Computed(address)) => {
                let counter = self.wind_up(ONE_CYCLE);
                let callers = plan.returns.get(&step.function).map_or(&[][..], Vec::as_slice);
                self.guess(&callers[..callers.len().min(MOST_GUESSES)], counter, address);
                self.at.ins().jump(self.search, &[counter.into(), address.into()]);
            }
        }
        None
    }

    /// Stores the flags, and gives the counter after what has been spent and `extra`.
    fn wind_up(&mut self, extra: u64) -> Value {
        for (flag, offset) in self.progress.flags.into_iter().zip(FLAG_OFFSETS) {
            if let Some((word, true)) = flag {
                let value = self.value(word);
                self.at.ins().istore8(TRUSTED, value, self.cpu, offset as i32);
            }
        }
        let spent = self.at.ins().iconst(I64, (self.progress.spent + extra) as i64);
        self.at.ins().isub(self.progress.counter, spent)
    }

    fn go_to(&mut self, place: Place, extra: u64) {
        let Some(&head) = self.heads.get(&place) else { return self.leave_at(place, extra) };
        let counter = self.wind_up(extra);
        self.at.ins().jump(head, &[counter.into()]);
    }

    fn leave_at(&mut self, place: Place, extra: u64) {
        if place.it != 0 {
            let it = self.value(Word::Known(place.it.into()));
            self.at.ins().istore8(TRUSTED, it, self.cpu, IT_OFFSET);
        }
        let (counter, address) = (self.wind_up(extra), self.value(Word::Known(place.address)));
        self.at.ins().jump(self.leave, &[counter.into(), address.into()]);
    }

    /// Leaves the current instruction to the interpreter if the condition is set.
    fn escape_if(&mut self, condition: Word) {
        if matches!(condition, Word::Known(0)) {
            return;
        }
        let mark = if self.current.shown.is_some() { WAS_SHOWN } else { 0 };
        let escape =
            self.current.escape.unwrap_or_else(|| self.detached(|this| this.leave_at(this.current.place, mark)));
        self.at.func.layout.set_cold(escape);
        self.current.escape = Some(escape);
        self.branch_to(condition, escape, None);
    }

    fn value(&mut self, word: Word) -> Value {
        match word {
            Word::Known(known) => self.at.ins().iconst(I32, i64::from(known)),
            Word::Computed(value) => value,
        }
    }

    /// The result of a comparison, as a word.
    fn widened(&mut self, truth: Value) -> Word {
        Word::Computed(self.at.ins().uextend(I32, truth))
    }
}
