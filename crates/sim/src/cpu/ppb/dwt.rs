//! The data watchpoint and trace unit: watchpoints, the cycle counter and PC sampling (ARMv7-M, section C1.8;
//! ARMv8-M, section B14.2).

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

/// ARMv8-M has MATCH in place of the kind, then ACTION and DATAVSIZE, and no MASK.
mod v8m {
    pub const ON_CYCLE: u32 = 1;
    pub const ON_PC: u32 = 2;
    pub const PC_LIMIT: u32 = 3;
    pub const ON_ACCESS: u32 = 4;
    pub const ON_WRITE: u32 = 5;
    pub const ON_READ: u32 = 6;
    pub const ADDRESS_LIMIT: u32 = 7;
    pub const VALUE_ON_ACCESS: u32 = 8;
    pub const VALUE_ON_READ: u32 = 10;
    pub const LINKED_VALUE: u32 = 11;
    pub const ACTION: u32 = 0x30;
    pub const DEBUG_EVENT: u32 = 0x10;
    pub const WRITABLE: u32 = 0xC3F;
    /// What each of the Cortex-M33's comparators can do.
    pub const IDS: [u32; 4] = [0x5800_0000, 0xD000_0000, 0x5000_0000, 0xF000_0000];
}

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

    fn kind(self) -> u32 {
        self.function & KIND
    }

    /// DATAVSIZE, in bytes.
    fn size(self) -> u32 {
        1 << (self.function >> 10 & 3)
    }
}

#[derive(Clone, PartialEq)]
pub struct Dwt {
    is_v8m: bool,
    control: u32,
    cycle_count: u32,
    /// The time at which `cycle_count` was true.
    updated: u64,
    comparators: Vec<Comparator>,
}

impl Dwt {
    pub fn new(model: Model) -> Dwt {
        let comparators = vec![Comparator::default(); if model.is_v6m() { 2 } else { 4 }];
        Dwt { is_v8m: model.is_v8m(), control: 0, cycle_count: 0, updated: 0, comparators }
    }

    pub(super) fn take_counter_of(&mut self, other: &Dwt) {
        (self.control, self.cycle_count, self.updated) = (other.control, other.cycle_count, other.updated);
    }

    pub fn watches_execution(&self) -> bool {
        let kinds = if self.is_v8m { v8m::ON_CYCLE..=v8m::ON_PC } else { ON_PC..=ON_PC };
        self.comparators.iter().any(|comparator| kinds.contains(&comparator.kind()))
    }

    pub fn watches_data(&self) -> bool {
        let kinds = if self.is_v8m { v8m::ON_ACCESS..=v8m::VALUE_ON_READ } else { ON_READ..=ON_ACCESS };
        self.comparators.iter().any(|comparator| kinds.contains(&comparator.kind()))
    }

    /// Whether the instruction at `address`, which took `elapsed` cycles, matches.
    fn matches_execution(&self, index: usize, address: u32, elapsed: u64) -> bool {
        let comparator = self.comparators[index];
        let passed_count =
            self.control & CYCCNTENA != 0 && u64::from(self.cycle_count.wrapping_sub(comparator.value)) < elapsed;
        match (self.is_v8m, comparator.kind()) {
            (false, ON_PC) if comparator.function & CYCMATCH != 0 => passed_count,
            (false, ON_PC) | (true, v8m::ON_PC) => comparator.covers(address, 2),
            (true, v8m::ON_CYCLE) => passed_count,
            (true, v8m::PC_LIMIT) => self
                .partner(index)
                .is_some_and(|lower| lower.kind() == v8m::ON_PC && (lower.value..=comparator.value).contains(&address)),
            _ => false,
        }
    }

    /// On ARMv8-M, the comparator that this one can extend to a range, or narrow to a value.
    fn partner(&self, index: usize) -> Option<Comparator> {
        (index % 2 == 1).then(|| self.comparators[index - 1])
    }

    fn matches_data_on_v8m(&self, index: usize, access: Access, intent: Intent, value: u32) -> bool {
        let (comparator, bytes) = (self.comparators[index], access.size.bytes());
        let wanted = [v8m::ON_ACCESS, if intent == Intent::Read { v8m::ON_READ } else { v8m::ON_WRITE }];
        let is_touched = |it: Comparator| it.covers(access.address, bytes.max(it.size()));
        let has_value = bytes == comparator.size() && value == comparator.value & access.size.mask();
        let partner = self.partner(index).filter(|partner| wanted.contains(&partner.kind()));
        match comparator.kind() {
            v8m::ADDRESS_LIMIT => partner
                .is_some_and(|lower| lower.value <= access.address | (bytes - 1) && access.address <= comparator.value),
            v8m::LINKED_VALUE => has_value && partner.is_some_and(is_touched),
            kind @ v8m::VALUE_ON_ACCESS..=v8m::VALUE_ON_READ => has_value && wanted.contains(&(kind - 4)),
            kind => wanted.contains(&kind) && is_touched(comparator),
        }
    }

    /// Whether any load or store in the line of this address may match.
    pub fn watches_line(&self, address: u32) -> bool {
        self.comparators.iter().any(|it| match (self.is_v8m, it.kind()) {
            (false, ON_READ..=ON_ACCESS) => it.function & DATAVMATCH != 0 || it.covers(address, LINE_BYTES),
            (true, v8m::ON_ACCESS..=v8m::ON_READ) => it.covers(address, LINE_BYTES),
            (true, v8m::ADDRESS_LIMIT..=v8m::VALUE_ON_READ) => true,
            _ => false,
        })
    }

    fn matches_data(&self, index: usize, access: Access, intent: Intent, value: u32) -> bool {
        if self.is_v8m {
            return self.matches_data_on_v8m(index, access, intent, value);
        }
        let (comparator, bytes) = (self.comparators[index], access.size.bytes());
        let wanted = if intent == Intent::Read { ON_READ } else { ON_WRITE };
        if ![wanted, ON_ACCESS].contains(&comparator.kind()) {
            return false;
        } else if comparator.function & DATAVMATCH == 0 {
            return comparator.covers(access.address, bytes);
        }
        let linked = (comparator.function >> 12 & 15) as usize;
        bytes == comparator.size()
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
        self.trigger(|dwt, index| dwt.matches_execution(index, address, elapsed));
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
                function | if dwt.is_v8m { v8m::IDS[index] } else { 0 }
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
            (_, Some(comparator), 2) if dwt.is_v8m => {
                comparator.function = comparator.function & MATCHED | value & v8m::WRITABLE;
            }
            (_, Some(comparator), 1) if !dwt.is_v8m => comparator.ignored_bits = value & if v6m { 31 } else { 15 },
            (_, Some(comparator), 2) => comparator.function = comparator.function & MATCHED | value & (KIND | extras),
            _ => {}
        }
        self.refresh_guards();
    }

    fn trigger(&mut self, matches: impl Fn(&Dwt, usize) -> bool) {
        for index in 0..self.debug.dwt.comparators.len() {
            if matches(&self.debug.dwt, index) {
                let function = &mut self.debug.dwt.comparators[index].function;
                *function |= MATCHED;
                if !self.config.model.is_v8m() || *function & v8m::ACTION == v8m::DEBUG_EVENT {
                    self.debug.arriving |= DWTTRAP;
                    self.port.attend();
                }
            }
        }
    }
}
