//! The data watchpoint and trace unit: watchpoints, the cycle counter and PC sampling (ARMv7-M, section C1.8).

use super::debug::DWTTRAP;
use super::{Intent, Write};
use crate::cpu::lines::LINE_BYTES;
use crate::cpu::{Access, Cpu, Model, State};

const CTRL: u32 = 0x000;
const CYCCNT: u32 = 0x004;
const PCSR: u32 = 0x01C;
/// Each comparator has COMP, MASK, FUNCTION and a reserved word.
const FIRST_COMPARATOR: u32 = 0x020;

const CYCCNTENA: u32 = 1 << 0;
const CTRL_WRITABLE: u32 = 0x007F_1FFF;
/// NOTRCPKT, NOEXTTRIG and NOPRFCNT: trace packets, triggers and profiling counters are not modelled.
const CTRL_ABSENT: u32 = 0x0D00_0000;

const ON_PC: u32 = 4;
const ON_READ: u32 = 5;
const ON_WRITE: u32 = 6;
const ON_ACCESS: u32 = 7;
const KIND: u32 = 15;
/// Comparator 0 only.
const CYCMATCH: u32 = 1 << 7;
/// Comparator 1 only, with the size of the value and the comparator that holds its address.
const DATAVMATCH: u32 = 1 << 8;
const DATAV_FIELDS: u32 = 0x000F_FD00;
const MATCHED: u32 = 1 << 24;

#[derive(Clone, Copy, Default, PartialEq)]
struct Comparator {
    value: u32,
    ignored_bits: u32,
    function: u32,
}

impl Comparator {
    fn covers(self, address: u32, bytes: u32) -> bool {
        (address ^ self.value) >> self.ignored_bits << self.ignored_bits & !(bytes - 1) == 0
    }
}

#[derive(Clone, PartialEq)]
pub struct Dwt {
    control: u32,
    cycle_count: u32,
    /// The time at which `cycle_count` was true.
    updated: u64,
    comparators: Vec<Comparator>,
}

impl Dwt {
    pub fn new(model: Model) -> Dwt {
        let comparators = vec![Comparator::default(); if model.is_v6m() { 2 } else { 4 }];
        Dwt { control: 0, cycle_count: 0, updated: 0, comparators }
    }

    pub fn watches_execution(&self) -> bool {
        self.comparators.iter().any(|comparator| comparator.function & KIND == ON_PC)
    }

    pub fn watches_data(&self) -> bool {
        self.comparators.iter().any(|comparator| (ON_READ..=ON_ACCESS).contains(&(comparator.function & KIND)))
    }

    /// Whether any load or store in the line of this address may match.
    pub fn watches_line(&self, address: u32) -> bool {
        self.comparators.iter().any(|it| {
            (ON_READ..=ON_ACCESS).contains(&(it.function & KIND))
                && (it.function & DATAVMATCH != 0 || it.covers(address, LINE_BYTES))
        })
    }

    fn matches_data(&self, index: usize, access: Access, intent: Intent, value: u32) -> bool {
        let (comparator, bytes) = (self.comparators[index], access.size.bytes());
        let wanted = if intent == Intent::Read { ON_READ } else { ON_WRITE };
        if ![wanted, ON_ACCESS].contains(&(comparator.function & KIND)) {
            return false;
        } else if comparator.function & DATAVMATCH == 0 {
            return comparator.covers(access.address, bytes);
        }
        let linked = (comparator.function >> 12 & 15) as usize;
        bytes == 1 << (comparator.function >> 10 & 3)
            && value == comparator.value & access.size.mask()
            && (linked == index
                || self.comparators.get(linked).is_some_and(|other| other.covers(access.address, bytes)))
    }
}

/// The comparator's number, and which of its words.
fn locate(offset: u32) -> (usize, u32) {
    ((offset.wrapping_sub(FIRST_COMPARATOR) / 16) as usize, offset / 4 % 4)
}

impl Cpu {
    pub(in crate::cpu) fn watch_data(&mut self, access: Access, intent: Intent, value: u32) {
        if self.checks_data && self.debug.trace_enabled() {
            self.trigger(|dwt, index| dwt.matches_data(index, access, intent, value));
        }
    }

    /// After the instruction at `address`, which began at the time `started`.
    pub(in crate::cpu) fn watch_execution(&mut self, address: u32, started: u64) {
        if !self.debug.trace_enabled() {
            return;
        }
        self.sync_cycle_counter();
        let elapsed = self.core_time() - started;
        self.trigger(|dwt, index| match dwt.comparators[index] {
            Comparator { function, .. } if function & KIND != ON_PC => false,
            Comparator { function, value, .. } if function & CYCMATCH != 0 => {
                dwt.control & CYCCNTENA != 0 && u64::from(dwt.cycle_count.wrapping_sub(value)) < elapsed
            }
            comparator => comparator.covers(address, 2),
        });
    }

    pub(super) fn sync_cycle_counter(&mut self) {
        let now = self.core_time();
        let elapsed = now - std::mem::replace(&mut self.debug.dwt.updated, now);
        if self.debug.trace_enabled() && self.debug.dwt.control & CYCCNTENA != 0 {
            self.debug.dwt.cycle_count = self.debug.dwt.cycle_count.wrapping_add(elapsed as u32);
        }
    }

    pub(super) fn read_dwt(&mut self, offset: u32) -> u32 {
        self.sync_cycle_counter();
        let (enabled, absent) = (self.debug.trace_enabled(), if self.is_v6m() { 0 } else { CTRL_ABSENT });
        let dwt = &mut self.debug.dwt;
        let (index, word) = locate(offset);
        match (offset, dwt.comparators.get_mut(index), word) {
            (CTRL, ..) => (dwt.comparators.len() as u32) << 28 | absent | dwt.control,
            (CYCCNT, ..) => dwt.cycle_count,
            (PCSR, ..) if !enabled => 0,
            (PCSR, ..) => match self.state {
                State::Halted | State::InReset => u32::MAX,
                State::Sleeping | State::DeepSleep | State::Running | State::LockedUp => self.regs.pc,
            },
            (_, Some(comparator), 0) => comparator.value,
            (_, Some(comparator), 1) => comparator.ignored_bits,
            (_, Some(comparator), 2) => {
                let function = comparator.function;
                comparator.function &= !MATCHED;
                function
            }
            _ => 0,
        }
    }

    /// On ARMv7-M the block has no clock, and so ignores writes, until DEMCR.TRCENA is set.
    pub(super) fn write_dwt(&mut self, Write { offset, value, .. }: Write) {
        let v6m = self.is_v6m();
        if !v6m && !self.debug.trace_enabled() {
            return;
        }
        self.sync_cycle_counter();
        let dwt = &mut self.debug.dwt;
        let (index, word) = locate(offset);
        let extras = if v6m { 0 } else { [CYCMATCH, DATAV_FIELDS].get(index).copied().unwrap_or(0) };
        match (offset, dwt.comparators.get_mut(index), word) {
            (CTRL, ..) if !v6m => dwt.control = value & CTRL_WRITABLE,
            (CYCCNT, ..) if !v6m => dwt.cycle_count = value,
            (_, Some(comparator), 0) => comparator.value = value,
            (_, Some(comparator), 1) => comparator.ignored_bits = value & if v6m { 31 } else { 15 },
            (_, Some(comparator), 2) => comparator.function = comparator.function & MATCHED | value & (KIND | extras),
            _ => {}
        }
        self.refresh_guards();
    }

    fn trigger(&mut self, matches: impl Fn(&Dwt, usize) -> bool) {
        for index in 0..self.debug.dwt.comparators.len() {
            if matches(&self.debug.dwt, index) {
                self.debug.dwt.comparators[index].function |= MATCHED;
                self.debug.arriving |= DWTTRAP;
                self.port.attend();
            }
        }
    }
}
