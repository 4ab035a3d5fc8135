//! Shows the core's instructions and exceptions to the [checks](crate::checks).

use super::code_cache::{self, CodeCache, Entry};
use super::exception::Exception;
use super::lines::Lines;
use super::meaning::{Action, Kind};
use super::ppb::Intent;
use super::registers::LR;
use super::{Bus, Cpu};
use crate::checks::{Checker, Core};
use crate::memory::{Memory, Size};
use thumb::{Condition, Direction, Instruction, ItState, Operation};

/// Memory as the core sees it.
pub(crate) struct Scene<'a> {
    pub memory: &'a Memory,
    pub(super) lines: &'a Lines,
}

impl Scene<'_> {
    /// What the core would read, if the line is open.
    #[inline(always)]
    pub fn read_open(&self, address: u32, size: Size) -> Option<u32> {
        self.memory.load(self.lines.find(address, size as u8, Intent::Read)?, size as u8)
    }
}

impl Cpu {
    /// Does nothing unless the checks are on, and this is the core that they watch.
    #[inline(always)]
    pub(crate) fn tell_checker(&self, bus: &mut Bus, tell: impl FnOnce(&mut Checker, Core)) {
        if let Some((checker, scene, _)) = bus.memory.checker_in_scene() {
            tell(checker, Core { cpu: self, scene: &scene });
        }
    }

    /// Runs a fetched instruction that is outside any IT block, while the checker is sure of the flags.
    #[inline(always)]
    pub(super) fn run_watched(&mut self, bus: &mut Bus, slot: usize) {
        if let Some((checker, scene, CodeCache { watched: Some(watched), .. })) = bus.memory.checker_in_scene() {
            (watched[slot].before)(checker, self, &scene, &watched[slot]);
        }
        let Entry { run, operands, .. } = bus.memory.cache.code.entries[slot];
        run(self, bus, operands);
        self.show_outcome(bus, slot);
    }

    #[inline(always)]
    fn show_outcome(&self, bus: &mut Bus, slot: usize) {
        if let Some((checker, scene, code)) = bus.memory.checker_in_scene()
            && checker.awaits_outcome()
            && matches!(self.trap, None | Some(super::Trap::SupervisorCall))
        {
            checker.after(Core { cpu: self, scene: &scene }, &code.operations[slot]);
        }
    }

    /// Runs any fetched instruction, if it `runs`, between the checker's two looks at it.
    #[inline(never)]
    pub(super) fn run_checked(&mut self, bus: &mut Bus, entry: &Entry, it: ItState, runs: bool) {
        let address = self.regs.current_address();
        let slot = code_cache::slot(address);
        let condition = match entry.action {
            _ if it.0 != 0 => it.0 >> 4,
            Some(Action { kind: Kind::Branch { condition }, .. }) => condition,
            _ => Condition::Always as u8,
        };
        if let Some((checker, scene, CodeCache { watched: Some(watched), .. })) = bus.memory.checker_in_scene() {
            checker.before(Core { cpu: self, scene: &scene }, &watched[slot], condition, runs);
        } else if runs {
            let operation = bus.memory.cache.code.operations[slot];
            self.tell_of_other_core(bus, address, operation);
        }
        if runs {
            (entry.run)(self, bus, entry.operands);
        }
        self.show_outcome(bus, slot);
    }

    /// What the second core stores counts as written.
    fn tell_of_other_core(&self, bus: &mut Bus, address: u32, operation: Operation) {
        let instruction = Instruction { address, length: 4, encoding: 0, condition: Condition::Always, operation };
        let access = instruction.access(self.core_registers());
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

    #[inline(always)]
    pub(crate) fn core_registers(&self) -> &[u32; 16] {
        self.regs.r.first_chunk().unwrap_or(&[0; 16])
    }

    #[inline(always)]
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

    #[inline(always)]
    pub(crate) fn float_word(&self, number: u8) -> u32 {
        self.fpu.word(number)
    }
}
