//! Skips the laps of a loop whose outcome is known: a wait for a tick or a flag, an idle task, a counted delay.
//!
//! Now and then the core runs a few laps one instruction at a time. One lap suggests by how much each register and
//! word of memory changes per lap, which is its stride. The next lap proves it, with [`strides`], and finds how many
//! more would take the same branches. Those laps are then done by multiplication, so the state afterwards is exactly
//! that of running them. A skip never passes the next event.

mod strides;

use super::code_cache;
use super::meaning::Kind;
use super::registers::{PC, Registers, SP};
use super::{Access, Bus, Cpu, Master, Shortcuts, Size};
use strides::{Stride, Strides, Tracker};
use thumb::{Instruction, Operation};

const LONGEST_LAP: usize = 400;
/// The first lap may start from values that the loop has not made, the second suggests, and the third proves.
const MOST_LAPS: usize = 3;
/// The cycles between two looks, which grow for as long as nothing is found.
const SHORTEST_INTERVAL: u64 = 48;
const LONGEST_INTERVAL: u64 = 1 << 21;
/// A shorter skip costs the host more than it saves.
const WORTHWHILE_CYCLES: u64 = 256;

const SYSTICK_CONTROL: u32 = 0xE000_E010;
const COUNT_FLAG: u32 = 1 << 16;
const SYSTICK_VALUE: u32 = 0xE000_E018;
const CYCLE_COUNTER: u32 = 0xE000_1004;

/// When to look for a loop next.
#[derive(Default)]
pub struct Schedule {
    /// In executed cycles.
    pub countdown: u64,
    interval: u64,
}

/// Where a lap ends.
#[derive(Clone, Copy, PartialEq)]
enum Finish {
    SameInstruction,
    /// For a loop with another inside it, or one that calls a function twice.
    SameRegisters,
}

#[derive(Default)]
struct Lap {
    cycles: u64,
    instructions: usize,
    /// The addresses outside memory that it read, with their values.
    reads: Vec<(u32, u32)>,
    /// The cycle until which those reads are known. Zero if they differ from the last lap's.
    reads_hold_until: u64,
}

impl Cpu {
    /// Executes some instructions, and returns how many cycles it skipped after them.
    pub(super) fn look_for_loop(&mut self, bus: &mut Bus, until: u64) -> u64 {
        // Ends each step after one instruction, yet shows whether anything has asked for attention.
        self.port.deadline = 1;
        let (shortcuts, left) = (bus.memory.cache.shortcuts, until - self.port.cycles);
        let is_eager = shortcuts == Shortcuts::SkipEagerly;
        if shortcuts == Shortcuts::Never || self.checks_code || left < WORTHWHILE_CYCLES && !is_eager {
            bus.memory.cache.skipping.countdown = left.min(LONGEST_INTERVAL);
            return 0;
        }
        let mut skipped = self.skip_laps(bus, until, Finish::SameInstruction).unwrap_or(0);
        if skipped < WORTHWHILE_CYCLES {
            skipped += self.skip_laps(bus, until, Finish::SameRegisters).unwrap_or(0);
        }
        let schedule = &mut bus.memory.cache.skipping;
        // An odd step keeps the looks from always falling on the same instruction.
        let longer = if skipped >= WORTHWHILE_CYCLES || is_eager { 0 } else { 2 * schedule.interval + 7 };
        schedule.interval = longer.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        schedule.countdown = schedule.interval;
        skipped
    }

    fn skip_laps(&mut self, bus: &mut Bus, until: u64, finish: Finish) -> Option<u64> {
        let (mut suggested, mut last) = (Strides::default(), Lap::default());
        for _ in 0..MOST_LAPS {
            let (before, fpu) = (self.regs.clone(), self.fpu.clone());
            let mut tracker = Tracker::assuming(&suggested);
            let lap = self.run_lap(bus, until, finish, &before, &mut tracker, &last)?;
            let seen = tracker.differences(&before, &self.regs, &bus.memory)?;
            let rest_is_unchanged = self.fpu == fpu && self.regs == before.with_core_registers_of(&self.regs);
            let reads_are_known = lap.reads.is_empty() || lap.reads_hold_until != 0 && lap.cycles == last.cycles;
            if rest_is_unchanged && reads_are_known && seen == suggested && tracker.strides == suggested {
                return self.repeat(bus, until, &lap, &suggested, tracker.laps);
            }
            (suggested, last) = (seen, lap);
        }
        None
    }

    fn run_lap(
        &mut self,
        bus: &mut Bus,
        until: u64,
        finish: Finish,
        before: &Registers,
        tracker: &mut Tracker,
        last: &Lap,
    ) -> Option<Lap> {
        let (started, mut lap) = (self.port.cycles, Lap { reads_hold_until: u64::MAX, ..Lap::default() });
        while self.port.deadline != 0 && self.port.cycles < until && lap.instructions < LONGEST_LAP && tracker.laps > 0
        {
            let read = self.track_next(bus, tracker)?;
            self.step_observed(bus);
            lap.instructions += 1;
            if let Some((address, register)) = read {
                self.track_read(bus, address, register, tracker, &mut lap, last)?;
            }
            let compared = if finish == Finish::SameRegisters { 0..PC } else { SP..SP + 1 };
            if self.regs.pc == before.pc && self.regs.r[compared.clone()] == before.r[compared] {
                lap.cycles = self.port.cycles - started;
                return (self.port.deadline != 0).then_some(lap);
            }
        }
        None
    }

    /// Follows the strides through the instruction that is about to run, unless it cannot be part of a skipped loop.
    /// If it loads from outside memory, gives the address and the register.
    fn track_next(&mut self, bus: &mut Bus, tracker: &mut Tracker) -> Option<Option<(u32, u8)>> {
        let (pc, it, code) = (self.regs.pc, self.regs.it, &bus.memory.cache.code);
        let (entry, operation) = (code.entries[code_cache::slot(pc)], code.operations[code_cache::slot(pc)]);
        if entry.key != pc | u32::from(it.is_inside()) || !self.regs.thumb {
            // It has not run before, so it is decoded now and the loop is looked for later.
            return None;
        } else if it.is_inside() && !self.holds(bus, it.0 >> 4) {
            return Some(None);
        }
        let Some(action) = entry.action else { return ignores_strides(operation, tracker).then_some(None) };
        let outside = tracker.follow(self, &bus.memory, action, entry.operands).ok()?;
        let is_plain_load = matches!(action.kind, Kind::Load { signed: false, .. }) && !action.is_irregular;
        (outside.is_none() || is_plain_load).then_some(outside.map(|address| (address, entry.operands.d)))
    }

    /// Accounts for a load from outside memory, which has just been made.
    fn track_read(
        &mut self,
        bus: &mut Bus,
        address: u32,
        register: u8,
        tracker: &mut Tracker,
        lap: &mut Lap,
        last: &Lap,
    ) -> Option<()> {
        let value = self.regs.r[usize::from(register)];
        let earlier = last.reads.get(lap.reads.len()).filter(|(other, _)| *other == address);
        lap.reads.push((address, value));
        let Some(step) = earlier.map(|(_, earlier)| value.wrapping_sub(*earlier)) else {
            lap.reads_hold_until = 0;
            return Some(());
        };
        let holds_until = match address {
            CYCLE_COUNTER if step == last.cycles as u32 => u64::MAX,
            // The counter falls by at most one a cycle, so it cannot wrap sooner than this.
            SYSTICK_VALUE if step.wrapping_neg() == last.cycles as u32 => self.port.cycles + u64::from(value),
            _ if step != 0 => return None,
            SYSTICK_CONTROL if value & COUNT_FLAG == 0 => {
                let access = Access { address: SYSTICK_VALUE, size: Size::Word, master: Master::Core };
                self.port.cycles + u64::from(self.read_ppb(&bus.memory, access))
            }
            _ => bus.devices.steady_until(&mut self.port, &mut bus.memory, address),
        };
        tracker.strides.registers[usize::from(register)] = step;
        lap.reads_hold_until = lap.reads_hold_until.min(holds_until);
        (holds_until > self.port.cycles).then_some(())
    }

    /// Does as many of `laps` as fit, and returns their cycles.
    fn repeat(&mut self, bus: &mut Bus, until: u64, lap: &Lap, strides: &Strides, laps: u64) -> Option<u64> {
        let fitting = until.min(lap.reads_hold_until).checked_sub(self.port.cycles)? / lap.cycles;
        // Whatever was read notes the time of its last read, so the last lap is left to run.
        let laps = laps.min(fitting).checked_sub(u64::from(!lap.reads.is_empty()))?;
        if let Some(trace) = &mut bus.trace {
            trace.remembers(lap.instructions).then(|| trace.repeat(lap.instructions, laps))?;
        }
        let moved = |value: u32, stride: u32| value.wrapping_add(stride.wrapping_mul(laps as u32));
        for (register, &stride) in self.regs.r.iter_mut().zip(&strides.registers) {
            *register = moved(*register, stride);
        }
        for &Stride { offset, step } in &strides.words {
            bus.memory.change_open_word(offset, |word| moved(word, step));
        }
        for &(address, _) in &lap.reads {
            bus.devices.count_reads(address, laps);
        }
        self.instructions += laps * lap.instructions as u64;
        self.port.cycles += laps * lap.cycles;
        Some(laps * lap.cycles)
    }
}

impl Registers {
    fn with_core_registers_of(&self, other: &Registers) -> Registers {
        let mut mixed = self.clone();
        mixed.r = other.r;
        mixed
    }
}

/// Whether an instruction that only the interpreter knows does the same on every lap. Its results then have no stride.
fn ignores_strides(operation: Operation, tracker: &mut Tracker) -> bool {
    let strides = &mut tracker.strides.registers;
    let is_fixed = |register: thumb::Register| strides[register.index()] == 0;
    let instruction =
        Instruction { address: 0, length: 4, encoding: 0, condition: thumb::Condition::Always, operation };
    let is_same = match operation {
        Operation::IfThen(_) | Operation::Barrier { .. } | Operation::ChangeState { .. } => true,
        Operation::ReadSpecial { .. } => is_fixed(thumb::Register::SP),
        Operation::WriteSpecial { rn, .. } => is_fixed(rn) && is_fixed(thumb::Register::SP),
        Operation::Float(_) => strides.iter().all(|&stride| stride == 0),
        _ => false,
    };
    let written = instruction.written_registers();
    (0..PC).filter(|register| written >> register & 1 != 0).for_each(|register| strides[register] = 0);
    is_same
}
