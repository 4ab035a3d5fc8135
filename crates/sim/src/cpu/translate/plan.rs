//! Chooses the instructions of a translation, by following branches and calls through the code that has run before.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::checks::watchers::Watched;
use crate::cpu::code_cache::{self, Entry};
use crate::cpu::meaning::{Action, Kind};
use crate::cpu::registers::PC;
use crate::cpu::{CachedMemory, Size};
use thumb::{ItState, Operation};

/// Compiling takes more than proportionally longer beyond this.
const MOST_STEPS: usize = 400;
const MOST_CASES: u32 = 64;
pub const ALWAYS: u8 = 14;

/// An instruction, with the IT state in which it is reached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub address: u32,
    pub it: u8,
}

impl Place {
    pub fn outside_it(address: u32) -> Place {
        Place { address, it: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Step {
    /// An IT instruction does nothing: its effect is in `next`.
    pub action: Action,
    pub entry: Entry,
    pub next: Place,
    /// Whether it can go on to `next`, if its condition holds.
    pub falls_through: bool,
    /// The first address of the function in which it was found.
    pub function: u32,
    /// Its place in [`Plan::watched`].
    pub index: usize,
}

impl Step {
    /// Whether it can be made conditional by choosing between the old and the new values, without a branch.
    pub fn is_selectable(&self) -> bool {
        let computes = matches!(
            self.action.kind,
            Kind::Data { .. } | Kind::Multiply { .. } | Kind::Extract { .. } | Kind::Insert | Kind::MoveTop
        );
        // An instruction that fails its condition takes one cycle.
        computes && !self.action.is_irregular && self.entry.cycles == 1
    }
}

#[derive(Default)]
pub struct Plan {
    pub steps: BTreeMap<Place, Step>,
    /// The steps that are reached otherwise than from the one before.
    pub heads: BTreeSet<Place>,
    /// For each function, where its calls return to.
    pub returns: BTreeMap<u32, Vec<u32>>,
    /// The addresses of the steps, and of the instructions between them that are left to the interpreter.
    pub visited: BTreeSet<u32>,
    /// With the checks on, what each step shows to its watchers. The translation holds their addresses.
    pub watched: Vec<Watched>,
    waiting: VecDeque<(Place, u32)>,
}

impl Plan {
    pub fn from(start: u32, memory: &CachedMemory) -> Plan {
        let mut plan = Plan::default();
        plan.add_head(Place::outside_it(start), start);
        while let Some((place, function)) = plan.waiting.pop_front().filter(|_| plan.steps.len() < MOST_STEPS) {
            plan.follow(place, function, memory);
        }
        plan.heads.retain(|head| plan.steps.contains_key(head));
        plan
    }

    /// Where the interpreter can enter.
    pub fn doors(&self) -> impl Iterator<Item = u32> {
        self.heads.iter().filter(|head| head.it == 0).map(|head| head.address)
    }

    /// The steps from a head, up to the next head or the first that cannot fall through.
    pub fn block(&self, head: Place) -> impl Iterator<Item = (Place, &Step)> {
        let at = |place: Place| self.steps.get(&place).map(|step| (place, step));
        std::iter::successors(at(head), move |(_, step)| {
            at(step.next).filter(|_| step.falls_through && !self.heads.contains(&step.next))
        })
    }

    fn add_head(&mut self, place: Place, function: u32) {
        if self.heads.insert(place) {
            self.waiting.push_back((place, function));
        }
    }

    /// Adds steps for as long as they fall through.
    fn follow(&mut self, mut place: Place, function: u32, memory: &CachedMemory) {
        let code = &memory.cache.code;
        while !self.steps.contains_key(&place) && self.steps.len() < MOST_STEPS {
            let (slot, in_it) = (code_cache::slot(place.address), place.it != 0);
            let entry = code.entries[slot];
            if entry.key != place.address | u32::from(in_it) || entry.key == code_cache::NO_KEY {
                return;
            }
            self.visited.insert(place.address);
            let mut next =
                Place { address: place.address + u32::from(entry.length), it: ItState(place.it).advanced().0 };
            let action = match (entry.action, code.operations[slot]) {
                // Only the last instruction of an IT block may branch.
                (Some(action), _) if next.it == 0 || !branches(action, entry) => action,
                (None, Operation::IfThen(block)) if !in_it => {
                    next.it = block.0;
                    Action { kind: Kind::Nothing, is_irregular: false }
                }
                _ => return self.add_head(next, function),
            };
            let is_conditional =
                matches!(action.kind, Kind::Branch { condition: ..ALWAYS } | Kind::CompareBranch { .. });
            let falls_through = is_conditional || !branches(action, entry);
            let step = Step { action, entry, next, falls_through, function, index: self.watched.len() };
            self.watched.extend(memory.cache.checker().map(|_| Watched::new(code.operations[slot])));
            self.steps.insert(place, step);
            self.follow_branch(&step, memory);
            if in_it && !step.is_selectable() {
                return self.add_head(next, function);
            } else if !step.falls_through {
                return;
            }
            place = next;
        }
    }

    fn follow_branch(&mut self, step: &Step, memory: &CachedMemory) {
        let (operands, function) = (step.entry.operands, step.function);
        let target = Place::outside_it(operands.constant);
        match step.action.kind {
            Kind::Branch { .. } | Kind::CompareBranch { .. } => self.add_head(target, function),
            Kind::Call => {
                self.returns.entry(target.address).or_default().push(step.next.address);
                self.add_head(target, target.address);
                self.add_head(step.next, function);
            }
            Kind::CallRegister => self.add_head(step.next, function),
            Kind::TableBranch if usize::from(operands.n) == PC => {
                // The table follows the instruction, and ends where its first case starts.
                let (table, size, mut end) = (step.next.address, Size::of(1 + operands.extra), u32::MAX);
                for at in (0..MOST_CASES).map(|index| table + index * size.bytes()) {
                    let Some(halfwords) = memory.read(at, size).filter(|_| at < end) else { break };
                    end = end.min(table + 2 * halfwords);
                    self.add_head(Place::outside_it(table + 2 * halfwords), function);
                }
            }
            _ => {}
        }
    }
}

fn branches(action: Action, entry: Entry) -> bool {
    match action.kind {
        Kind::Branch { .. } | Kind::CompareBranch { .. } | Kind::TableBranch => true,
        Kind::Call | Kind::CallRegister | Kind::BranchRegister => true,
        Kind::Multiple { load } => load && entry.operands.constant >> PC & 1 != 0,
        _ => action.is_irregular && usize::from(entry.operands.d) == PC,
    }
}
