//! Shows the core's instructions and exceptions to the [checks](crate::checks).

use super::code_cache::{self, Entry};
use super::exception::Exception;
use super::meaning::{Action, Kind};
use super::registers::LR;
use super::{Bus, Cpu};
use crate::checks::{Checker, Core};
use crate::memory::{Memory, Size};
use thumb::{Condition, Direction, Instruction, ItState, Operation};

impl Cpu {
    /// Does nothing unless the checks are on, and this is the core that they watch.
    #[inline(always)]
    pub(crate) fn tell_checker(&self, bus: &mut Bus, tell: impl FnOnce(&mut Checker, &Core)) {
        if let Some((checker, memory)) = bus.memory.checker_of_core()
            && let Some(r) = self.regs.r.first_chunk()
        {
            tell(checker, &Core { cpu: self, memory, r });
        }
    }

    /// Runs a fetched instruction, if it `runs`, between the checker's two looks at it.
    #[inline(never)]
    pub(super) fn run_checked(&mut self, bus: &mut Bus, entry: &Entry, it: ItState, runs: bool) {
        let address = self.regs.current_address();
        let operation = bus.memory.cache.code.operations[code_cache::slot(address)];
        let condition = match entry.action {
            _ if it.0 != 0 => it.0 >> 4,
            Some(Action { kind: Kind::Branch { condition }, .. }) => condition,
            _ => Condition::Always as u8,
        };
        if bus.memory.checker_of_core().is_some() {
            self.tell_checker(bus, |checker, core| checker.before(core, &operation, condition, runs));
        } else if runs {
            self.tell_of_other_core(bus, address, operation);
        }
        if runs {
            (entry.run)(self, bus, entry.operands);
        }
        if matches!(self.trap, None | Some(super::Trap::SupervisorCall)) {
            self.tell_checker(bus, |checker, core| checker.after(core, &operation));
        }
    }

    /// What the second core stores counts as written.
    fn tell_of_other_core(&self, bus: &mut Bus, address: u32, operation: Operation) {
        let instruction = Instruction { address, length: 4, encoding: 0, condition: Condition::Always, operation };
        let access = self.regs.r.first_chunk().and_then(|registers| instruction.access(registers));
        if let Some(store) = access.filter(|access| access.direction == Direction::Store)
            && let Some((checker, memory)) = bus.memory.checker()
        {
            checker.written_from_outside(memory, store.address, store.length);
        }
    }

    pub(crate) fn is_at_reset_vector(&self, memory: &Memory) -> bool {
        let vector = memory.read(self.boot.vector_table.wrapping_add(4), Size::Word);
        vector == Some(self.regs.pc | 1) && self.regs.r[LR] == u32::MAX
    }

    pub(crate) fn next_pc(&self) -> u32 {
        self.regs.pc
    }

    pub(crate) fn exception_number(&self) -> u16 {
        self.regs.ipsr
    }

    /// The priority register of the exception that is being handled.
    pub(crate) fn running_priority(&self) -> Option<u8> {
        (self.regs.ipsr != 0).then(|| self.port.nvic.configured_priority(Exception(self.regs.ipsr)))
    }

    pub(crate) fn unused_priority_bits(&self) -> u8 {
        8 - self.config.priority_bits
    }

    pub(crate) fn is_on_process_stack(&self) -> bool {
        self.regs.on_process_stack()
    }

    pub(crate) fn holds_exclusive(&self) -> bool {
        self.regs.exclusive
    }

    #[inline(always)]
    pub(crate) fn caches_data(&self) -> bool {
        self.controls().caches_data()
    }

    pub(crate) fn float_word(&self, number: u8) -> u32 {
        self.fpu.word(number)
    }
}
