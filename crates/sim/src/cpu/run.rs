//! The loops that fetch and execute instructions and let time pass.

use super::access::is_executable_by_default;
use super::code_cache::{self, Entry, NO_KEY, Role};
use super::exception::{Exception, Fault};
use super::execute::Decoded;
use super::registers::{PC, SCRATCH};
use super::{Bus, Cache, Cpu, Reset, Schedule, State, TraceEntry, TraceKind, Trap};
use crate::checks::Checker;
use crate::memory::{Memory, Size};
use thumb::{self, Instruction, ItState};

/// Keeps the cycle count far from overflow when a caller asks for "for ever".
const LONGEST_RUN: u64 = 1 << 48;
/// An IT block whose condition always holds. Cached code must not depend on one block's condition.
const ANY_IT_BLOCK: ItState = ItState(0xE8);

impl Cpu {
    /// Lets up to `budget` cycles pass, overshooting by at most one instruction or exception, and returns how many did.
    ///
    /// It returns early after [`Port::end_run`](super::Port::end_run), on a reset request, when the core halts or locks
    /// up, and when it enters or leaves deep sleep.
    pub fn run(&mut self, bus: &mut Bus, budget: u64) -> u64 {
        self.run_within(bus, budget, &mut { u64::MAX })
    }

    /// Like [`Cpu::run`], but also returns when it has used up `work`. That counts the cycles that the host has to
    /// execute, and not those of sleep or of skipped loops.
    pub fn run_within(&mut self, bus: &mut Bus, budget: u64, work: &mut u64) -> u64 {
        let start = self.port.cycles;
        let end = start + budget.min(LONGEST_RUN);
        self.port.run_ended = false;
        if self.debug.wants_step() {
            // C_STEP has outlasted a reset.
            self.obey_debugger(bus);
        }
        while self.port.cycles < end && !self.port.run_ended {
            self.deliver_timed_events();
            if self.take_pending_exception(bus) || self.port.run_ended {
                continue;
            }
            self.show_schedule(bus, Schedule::look);
            let until = self.cycles_to_timed_event().map_or(end, |cycles| end.min(self.port.cycles + cycles));
            if self.state != State::Running {
                self.idle_until(until);
            } else if *work == 0 {
                break;
            } else {
                self.tell_checker(bus, Checker::go_on);
                self.execute_until(bus, until, work);
                self.tell_checker(bus, Checker::pause);
                self.settle(bus);
            }
        }
        self.deliver_timed_events();
        self.show_schedule(bus, Schedule::look);
        // What is left in these depends on how the instructions were carried out.
        (self.port.deadline, self.regs.r[PC], self.regs.r[SCRATCH as usize]) = (0, self.regs.pc.wrapping_add(4), 0);
        self.follow_regime(bus.memory.cache);
        self.port.cycles - start
    }

    /// Cycles until the core has work to do, or `None` if only something outside it can give it any.
    pub fn idle_cycles(&self, memory: &Memory) -> Option<u64> {
        match self.state {
            State::Running if self.is_spinning(memory) => self.cycles_to_timed_event(),
            State::Running => Some(0),
            State::Halted | State::InReset => None,
            State::LockedUp => self.preempting_exception(true).map(|_| 0),
            State::Sleeping | State::DeepSleep if self.has_wake_up_event() => Some(0),
            State::Sleeping | State::DeepSleep => self.cycles_to_timed_event(),
        }
    }

    /// Whether the core is in a loop of one branch, with no exception about to take it out.
    pub(super) fn is_spinning(&self, memory: &Memory) -> bool {
        let halfword = |offset| memory.read(self.regs.pc.wrapping_add(offset), Size::Half);
        // `b.n .` or `b.w .`. Memory is asked rather than the code cache, which must not affect what the core does.
        let branches_to_itself = || match halfword(0) {
            Some(0xF7FF) => halfword(2) == Some(0xBFFE) && !self.is_v6m(),
            first => first == Some(0xE7FE),
        };
        self.state == State::Running
            && branches_to_itself()
            && !self.breaks_at(self.regs.pc)
            && self.regs.thumb
            && !self.regs.it.is_inside()
            && self.check_execute(self.regs.pc).is_ok()
            && !self.debug.dwt.watches_execution()
            && self.preempting_exception(true).is_none()
    }

    /// One instruction, or one exception entry, for a debugger's step.
    pub(super) fn single_step(&mut self, bus: &mut Bus) {
        self.deliver_timed_events();
        if !self.take_pending_exception(bus) && self.state == State::Running {
            self.port.attend();
            self.follow_regime(bus.memory.cache);
            self.tell_checker(bus, Checker::go_on);
            self.step_observed(bus);
            self.tell_checker(bus, Checker::pause);
            self.settle(bus);
        }
    }

    /// `wfi`, `wfe` and sleep on exit.
    pub(super) fn sleep(&mut self, awaits_event: bool) {
        self.awaits_event = awaits_event;
        if !self.has_wake_up_event() {
            self.state = if self.scb.sleeps_deeply() { State::DeepSleep } else { State::Sleeping };
            self.port.run_ended |= self.state == State::DeepSleep;
        } else if awaits_event {
            self.port.nvic.event = false;
        }
        self.port.attend();
    }

    /// Abandons the current instruction, which will be the return address.
    pub(super) fn abandon(&mut self, trap: Trap) {
        self.regs.pc = self.regs.current_address();
        self.defer(trap);
    }

    #[cold]
    pub(super) fn raise(&mut self, fault: Fault) {
        self.abandon(Trap::Fault(fault));
    }

    pub(super) fn defer(&mut self, trap: Trap) {
        self.trap = Some(trap);
        self.port.attend();
    }

    /// Carries out the trap that the last instruction raised, and any exception or debug event that is due at once.
    pub(super) fn settle(&mut self, bus: &mut Bus) {
        self.instructions -= u64::from(self.is_abandoned());
        match self.trap.take() {
            None => {}
            Some(Trap::Fault(fault)) => self.pass_gateway_or_pend(bus, fault),
            Some(Trap::Breakpoint) => self.hit_breakpoint(),
            Some(Trap::SupervisorCall) => self.pend_synchronous(Exception::SV_CALL),
            Some(Trap::ExceptionReturn(code)) => self.return_from_exception(bus, code),
            Some(Trap::LocalReset) => self.reset(bus, Reset::System),
        }
        if self.state == State::Running && self.port.nvic.has_pending_synchronous() {
            self.take_pending_exception(bus);
        }
        self.deliver_debug_events();
    }

    /// The cycles that SysTick has counted.
    pub(super) fn systick_time(&self) -> u64 {
        self.port.cycles - self.stopped_cycles
    }

    /// The cycles in which the core has been clocked.
    pub(super) fn core_time(&self) -> u64 {
        self.port.cycles - self.gated_cycles
    }

    fn deliver_timed_events(&mut self) {
        self.update_systick();
        if self.buffered_fault_due.take_if(|due| *due <= self.port.cycles).is_some() {
            self.pend_imprecise_fault();
        }
    }

    fn cycles_to_timed_event(&self) -> Option<u64> {
        let tick = if self.systick_runs() { self.cycles_to_systick() } else { None };
        match self.buffered_fault_due {
            Some(due) => Some(due.saturating_sub(self.port.cycles).min(tick.unwrap_or(u64::MAX))),
            None => tick,
        }
    }

    fn systick_runs(&self) -> bool {
        matches!(self.state, State::Running | State::Sleeping | State::LockedUp)
    }

    fn idle_until(&mut self, until: u64) {
        let cycles = until - self.port.cycles;
        self.port.cycles = until;
        if !self.systick_runs() {
            self.stopped_cycles += cycles;
        }
        if !(self.state == State::LockedUp || self.state == State::Sleeping && self.clocked_in_sleep) {
            self.gated_cycles += cycles;
        }
    }

    /// PRIMASK keeps an interrupt from ending a `wfe`, but not a `wfi`.
    fn has_wake_up_event(&self) -> bool {
        self.awaits_event && self.port.nvic.event || self.preempting_exception(self.awaits_event).is_some()
    }

    /// Wakes the core if there is cause, and returns whether it then entered an exception.
    fn take_pending_exception(&mut self, bus: &mut Bus) -> bool {
        if matches!(self.state, State::Sleeping | State::DeepSleep) && self.has_wake_up_event() {
            self.port.run_ended |= self.state == State::DeepSleep;
            self.port.nvic.event &= !self.awaits_event;
            self.state = State::Running;
        }
        let taken = matches!(self.state, State::Running | State::LockedUp) && self.preempting_exception(true).is_some();
        if taken {
            self.enter_exception(bus);
            self.deliver_debug_events();
        }
        taken
    }

    /// Executes until the cycle `until` or until something needs attention, and now and then looks for a loop to skip.
    fn execute_until(&mut self, bus: &mut Bus, until: u64, work: &mut u64) {
        self.follow_regime(bus.memory.cache);
        loop {
            let start = self.port.cycles;
            let mut skipped = 0;
            if bus.memory.cache.skipping.countdown == 0 {
                skipped = self.look_for_loop(bus, until);
            } else {
                self.port.deadline = until.min(start + bus.memory.cache.skipping.countdown.min(*work));
                self.execute_until_deadline(bus);
                let countdown = &mut bus.memory.cache.skipping.countdown;
                *countdown = countdown.saturating_sub(self.port.cycles - start);
            }
            *work = work.saturating_sub(self.port.cycles - start - skipped);
            if self.port.deadline == 0 || self.port.cycles >= until || *work == 0 {
                return;
            }
        }
    }

    fn execute_until_deadline(&mut self, bus: &mut Bus) {
        while self.port.cycles < self.port.deadline {
            if self.is_observed(bus) || self.regs.it.is_inside() || !self.regs.thumb {
                self.step_observed(bus);
                continue;
            }
            match (self.is_protected(), bus.memory.cache.checker.is_some()) {
                (false, false) => self.run_cached::<false, false>(bus),
                (true, false) => self.run_cached::<true, false>(bus),
                (false, true) => self.run_cached::<false, true>(bus),
                (true, true) => self.run_cached::<true, true>(bus),
            }
        }
    }

    /// Whether each instruction must go through [`Cpu::step_observed`].
    #[inline(always)]
    fn is_observed(&self, bus: &Bus) -> bool {
        self.checks_code || bus.trace.is_some() || bus.memory.cache.checks_other_core()
    }

    /// The inner loop.
    #[inline(never)]
    fn run_cached<const PROTECTED: bool, const CHECKED: bool>(&mut self, bus: &mut Bus) {
        let (mut completed, mut next_sample) = (0, u64::from(bus.memory.cache.code.translations.countdown));
        while self.port.cycles < self.port.deadline {
            let pc = self.regs.pc;
            let entry = &bus.memory.cache.code.entries[code_cache::slot(pc)];
            if entry.key != pc || PROTECTED && !bus.memory.cache.lines.executes(pc, entry.length) {
                self.step(bus);
                continue;
            }
            if entry.translation != 0 {
                if self.run_translation::<CHECKED>(bus, entry.translation) {
                    self.finish_it_block(bus);
                    continue;
                }
            } else if completed >= next_sample {
                next_sample = completed + u64::from(self.sample(bus));
                continue;
            }
            if CHECKED && bus.memory.cache.checker().is_some_and(Checker::doubts_flags) {
                self.step(bus);
                continue;
            }
            let entry = &bus.memory.cache.code.entries[code_cache::slot(pc)];
            // Nothing at the top of memory is ever cached, so these cannot overflow.
            self.regs.r[PC] = pc + 4;
            // Written as a branch, which the host predicts. An addition would make each fetch wait for the last
            // entry's load, and `black_box` keeps the compiler from turning it back into one.
            if entry.length == 2 {
                self.regs.pc = pc + 2;
            } else {
                self.regs.pc = pc + 4;
                std::hint::black_box(());
            }
            self.port.cycles += entry.cycles as u64;
            completed += 1;
            if CHECKED {
                self.run_watched(bus, code_cache::slot(pc));
            } else {
                (entry.run)(self, bus, entry.operands);
            }
        }
        self.instructions += completed;
        bus.memory.cache.code.translations.countdown = next_sample.saturating_sub(completed) as u32;
    }

    /// Runs the rest of an IT block without leaving the inner loop.
    pub(super) fn finish_it_block(&mut self, bus: &mut Bus) {
        while self.regs.it.0 != 0 && !self.is_observed(bus) && self.port.cycles < self.port.deadline {
            self.step(bus);
        }
    }

    /// One instruction, seen by the trace and the DWT.
    pub(super) fn step_observed(&mut self, bus: &mut Bus) {
        let (address, started) = (self.regs.pc, self.core_time());
        let role = self.step(bus);
        if !self.is_observed(bus) || matches!(self.trap, Some(Trap::Breakpoint)) {
            return;
        }
        if self.checks_code {
            self.watch_execution(address, started);
        }
        if let Some(trace) = &mut bus.trace {
            let length = bus.memory.cache.code.entries[code_cache::slot(address)].length;
            let kind = match (self.trap, role) {
                (Some(Trap::Fault(_)), _) => TraceKind::Faulted,
                (Some(Trap::ExceptionReturn(target)), _) => TraceKind::Return { target },
                (_, None) => TraceKind::Skipped,
                (_, Some(Role::Call)) => TraceKind::Call { target: self.regs.pc },
                (_, Some(Role::Return)) => TraceKind::Return { target: self.regs.pc },
                _ if self.regs.pc.wrapping_sub(address) != u32::from(length) => {
                    TraceKind::Jump { target: self.regs.pc }
                }
                (_, Some(Role::Plain | Role::Breakpoint)) => TraceKind::Plain,
            };
            trace.record(TraceEntry { address, kind });
        }
    }

    /// One instruction, in any state of the core. Returns its role, if it was executed.
    pub(super) fn step(&mut self, bus: &mut Bus) -> Option<Role> {
        let (pc, it) = (self.regs.pc, self.regs.it);
        self.regs.r[PC] = pc.wrapping_add(4);
        self.instructions += 1;
        let entry = match self.fetch(bus, pc, it.0 != 0) {
            Ok(entry) => entry,
            Err(fault) => {
                self.port.cycles += 1;
                self.raise(fault);
                return None;
            }
        };
        self.regs.pc = pc.wrapping_add(entry.length as u32);
        self.regs.it = it.advanced();
        let runs = it.0 == 0 || self.holds(bus, it.0 >> 4) || matches!(entry.role, Role::Breakpoint);
        self.port.cycles += if runs { entry.cycles as u64 } else { 1 };
        if bus.memory.cache.checker.is_some() {
            self.run_checked(bus, &entry, it, runs);
        } else if runs {
            (entry.run)(self, bus, entry.operands);
        }
        // An IT instruction runs its block, and must not undo what a fault in there has restored.
        if it.0 != 0 && self.is_abandoned() {
            self.regs.it = it;
        }
        runs.then_some(entry.role)
    }

    #[inline(always)]
    fn is_abandoned(&self) -> bool {
        matches!(self.trap, Some(Trap::Fault(_) | Trap::Breakpoint))
    }

    #[inline(always)]
    fn fetch(&mut self, bus: &mut Bus, pc: u32, in_it: bool) -> Result<Entry, Fault> {
        let key = pc | in_it as u32;
        let entry = bus.memory.cache.code.entries[code_cache::slot(pc)];
        let cache = &mut *bus.memory.cache;
        let is_cached = entry.key == key && key != NO_KEY && self.regs.thumb;
        if is_cached && (!self.is_protected() || self.may_execute(cache, pc, entry.length)) {
            Ok(entry)
        } else {
            self.decode(bus, pc, in_it)
        }
    }

    /// Asks the protection about these bytes of code, unless their lines are open already.
    pub(super) fn may_execute(&self, cache: &mut Cache, address: u32, length: u8) -> bool {
        // A region's edge may cut an instruction in two.
        cache.lines.executes(address, length)
            || [address, address + u32::from(length) - 2]
                .into_iter()
                .all(|at| self.check_execute(at).map(|()| cache.lines.open_code(at)).is_ok())
    }

    #[cold]
    fn decode(&mut self, bus: &mut Bus, pc: u32, in_it: bool) -> Result<Entry, Fault> {
        let first = self.fetch_halfword(bus, pc)?;
        let mut decoded = if self.breaks_at(pc) {
            Decoded::breakpoint()
        } else if self.regs.thumb {
            let second = if thumb::length(first) == 4 { self.fetch_halfword(bus, pc.wrapping_add(2))? } else { 0 };
            let it = if in_it { ANY_IT_BLOCK } else { ItState::OUTSIDE };
            Decoded::new(&Instruction::new(pc, first, second, it), self.config.model, in_it)
        } else {
            return Err(Fault::INVALID_STATE);
        };
        let is_watched = self.note_decoding(bus, pc);
        // Cached code runs unchecked once the MPU is off.
        let is_counted = !self.breaks_at(pc) && bus.memory.cache.starts.counts(pc);
        if !(is_counted || is_watched)
            && is_executable_by_default(pc)
            && bus.memory.admit_code(pc, decoded.entry.length.into())
        {
            decoded.entry.key = pc | u32::from(in_it);
        }
        bus.memory.cache.code.insert(pc, decoded);
        if bus.memory.cache.checker.is_some() {
            bus.memory.cache.code.watch(pc);
        }
        Ok(decoded.entry)
    }
}
