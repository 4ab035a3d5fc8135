//! What the firmware does to registers, and what DMA does to memory.

use std::collections::BTreeMap;
use std::ops::Range;

use super::accesses::Access;
use super::instructions::Sequel;
use super::shadow::{Actor, DMA, Shadow, Source, lanes};
use super::{Calls, Checker, Context, Decision, Direction, DmaMistake, Finding, Problem, Role};
use crate::memory::{Memory, Size};

const REGISTERS: Range<u32> = 0x4000_0000..0x6000_0000;
const CORE_REGISTERS: u32 = 0xE000_0000;
const READS_THAT_POLL: u8 = 8;
/// The most that one transfer moves: 65,535 words.
const LONGEST_TRANSFER: u32 = 0x4_0000;

#[derive(Default)]
pub struct Peripherals {
    /// The last write to each register.
    writes: BTreeMap<u32, Write>,
    write_count: u64,
    /// By instruction and register.
    reads_without_clock: BTreeMap<(u32, u32), u8>,
    /// The addresses that DMA controllers hold, latest last.
    loans: Vec<Loan>,
    /// The stack pointer at the instruction that is running.
    pub sp: u32,
}

#[derive(Clone, Copy)]
struct Write {
    number: u64,
    actor: Actor,
    pc: u32,
    value: u32,
}

/// Memory whose address the firmware has given to a DMA controller.
struct Loan {
    controller: &'static str,
    register: u32,
    bytes: Range<u32>,
    calls: Calls,
    context: Context,
    /// If it lies in a stack frame: the serial number of that call, and its function.
    frame: Option<(u32, u32)>,
    has_returned: bool,
    is_reported: bool,
}

impl Peripherals {
    pub fn end_loans(&mut self, call: u32) {
        for loan in &mut self.loans {
            loan.has_returned |= loan.frame.is_some_and(|(serial, _)| serial == call);
        }
    }
}

fn is_register(address: u32) -> bool {
    REGISTERS.contains(&address) || address >= CORE_REGISTERS
}

impl Checker {
    pub(super) fn read_register(&mut self, access: Access) -> Shadow {
        if !is_register(access.address) {
            return Shadow::PLAIN;
        }
        self.run.threads.running.register_read = (access.address, self.run.peripherals.write_count);
        self.run.sequel = Sequel::RegisterRead;
        Shadow::PLAIN.with_only(Source::new(access.address, 0))
    }

    #[inline(never)]
    pub(super) fn write_register(&mut self, access: Access, shadow: Shadow, value: u32) {
        let (address, actor) = (access.address, self.run.threads.running.actor);
        if !is_register(address) {
            return;
        }
        if shadow.unwritten != 0 {
            let details = &self.program.details;
            if !*self.data_registers.entry(address).or_insert_with(|| details.carries_data(address)) {
                self.report_unwritten(shadow.place(), Decision::Register(address));
            }
        }
        let peripherals = &mut self.run.peripherals;
        peripherals.write_count += 1;
        let write = Write { number: peripherals.write_count, actor, pc: self.run.pc, value };
        let (read, writes_before) = self.run.threads.running.register_read;
        if let Some(other) = peripherals.writes.insert(address, write)
            && (read == address && other.number > writes_before && other.actor != actor)
            && shadow.sources().iter().any(|it| it.address() == address && ![other.value, value].contains(&it.value()))
            && !*self.data_registers.entry(address).or_insert_with(|| self.program.details.carries_data(address))
        {
            let other_pc = other.pc;
            self.report(|it| Problem::LostUpdate { address, other: it.run.threads.context(other.actor), other_pc });
        }
    }

    /// The core has reached a peripheral whose clock is off. `written` is the value of a write.
    pub(crate) fn clock_is_off(&mut self, peripheral: &'static str, address: u32, written: Option<u32>) {
        let (run, direction) = (&mut self.run, if written.is_some() { Direction::Write } else { Direction::Read });
        // ST's drivers often ask whether a peripheral is in use, or clear it, before they switch it on.
        let is_harmless = written.map_or_else(
            || {
                let reads = run.peripherals.reads_without_clock.entry((run.pc, address)).or_default();
                *reads = reads.saturating_add(1);
                *reads < READS_THAT_POLL
            },
            |value| value == 0,
        );
        let is_deinitialising = run.threads.running.calls.iter().any(|call| call.role == Role::Deinitialises);
        if run.has_reached_main && !is_harmless && !is_deinitialising {
            self.report(|_| Problem::ClockOff { peripheral, address, direction });
        }
    }

    /// The core has written a register of a DMA controller.
    pub(crate) fn set_up_dma(&mut self, memory: &Memory, controller: &'static str, register: u32, value: u32) {
        self.run.peripherals.loans.retain(|loan| loan.register != register);
        if memory.find(value, 1).is_none() {
            return;
        }
        let (calls, context) = (self.calls(), self.run.threads.context(self.run.threads.running.actor));
        let (mut end, mut frame) = (value.saturating_add(LONGEST_TRANSFER), None);
        if let Some(depth) = self.owner(self.run.peripherals.sp, value) {
            let call = &mut self.run.threads.running.calls[depth];
            let entry = |index: u32| self.program.functions[index as usize].code.start;
            (call.lends_to_dma, end) = (true, call.entry_sp);
            frame = call.function.map(|function| (call.serial, entry(function)));
        }
        let (bytes, has_returned, is_reported) = (value..end, false, false);
        let loan = Loan { controller, register, bytes, calls, context, frame, has_returned, is_reported };
        self.run.peripherals.loans.push(loan);
    }

    /// A DMA controller is about to make an access, or to fail because it cannot reach the address.
    pub(crate) fn dma_accesses(
        &mut self,
        memory: &Memory,
        controller: &'static str,
        (address, size, direction): (u32, Size, Direction),
        can_reach: bool,
    ) {
        let Some(place) = memory.find(address, size.bytes()) else { return };
        let (lane, mut is_only_cached) = (address as usize % 4, false);
        if place.is_ram && can_reach && address.is_multiple_of(size.bytes()) {
            let (cell, lanes) = (self.cells.at(place.offset), lanes(address, size.bytes()));
            if direction == Direction::Write {
                cell.write_part(lanes, Shadow::PLAIN);
                cell.writers[lane..][..size as usize].fill(DMA);
                cell.is_cached = false;
            } else if let Some(word) = memory.load(place.offset & !3, 4).filter(|_| cell.is_cached) {
                is_only_cached = (cell.cached ^ word) & lanes & !cell.shadow.unwritten != 0;
            }
        } else if place.is_ram && can_reach && direction == Direction::Write {
            self.cells.fill(place.offset, size.bytes(), Shadow::PLAIN);
        }
        let holds = |loan: &&mut Loan| loan.controller == controller && loan.bytes.contains(&address);
        let loans = self.run.peripherals.loans.iter_mut().filter(holds);
        // Channels keep old addresses, so the latest loan of a stack frame counts, and otherwise the nearest.
        let nearness = |loan: &&mut Loan| if loan.frame.is_some() { u32::MAX } else { loan.bytes.start };
        let Some(loan) = loans.max_by_key(nearness).filter(|loan| !loan.is_reported) else { return };
        let mistake = match loan.frame {
            _ if !can_reach => DmaMistake::Unreachable,
            Some((_, function)) if loan.has_returned => DmaMistake::DeadFrame(function),
            _ if is_only_cached => DmaMistake::NotCleaned,
            _ => return,
        };
        loan.is_reported = true;
        let (calls, context) = (loan.calls.clone(), loan.context.clone());
        self.add(Finding { problem: Problem::Dma { controller, address, direction, mistake }, calls, context });
    }
}
