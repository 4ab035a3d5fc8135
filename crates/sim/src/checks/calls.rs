//! Follows calls and returns, so that a finding has its callers even when the stack is damaged.

use super::heap::Request;
use super::tag::{Kind, Tag};
use super::{Checker, Core, Problem, Role};

/// Calls that never return must not fill the host's memory.
const DEEPEST: usize = 4096;
const LONGEST_TAIL: usize = 4;
const FIRST_INTERRUPT: u16 = 16;

#[derive(Clone, Copy)]
pub struct Call {
    /// Its index in the program.
    pub function: Option<u32>,
    pub role: Role,
    /// The instruction that made the call.
    pub site: u32,
    returns_to: u32,
    /// It was entered by a jump, and returns for its caller too.
    is_tail: bool,
    pub entry_sp: u32,
    pub caller_r7: u32,
    /// The lowest address of the registers that it has pushed.
    pub saved: u32,
    /// Tells it from other calls of the same function.
    pub serial: u32,
    pub is_in_allocator: bool,
    request: Option<Request>,
    /// A bit for each argument register that was tied to an object for this call.
    tied: u8,
    pub lends_to_dma: bool,
}

impl Call {
    /// The bottom of a thread's calls.
    pub fn first(function: Option<u32>, sp: u32, serial: u32) -> Call {
        Call {
            function,
            role: Role::Plain,
            site: 0,
            returns_to: u32::MAX,
            is_tail: false,
            entry_sp: sp,
            caller_r7: 0,
            saved: sp,
            serial,
            is_in_allocator: false,
            request: None,
            tied: 0,
            lends_to_dma: false,
        }
    }
}

impl Checker {
    #[inline(always)]
    pub(super) fn is_in_running_function(&self, address: u32) -> bool {
        let code = |index: u32| &self.program.functions[index as usize].code;
        let function = self.run.threads.running.call().function;
        function.is_some_and(|index| code(index).start < address && address < code(index).end)
    }

    /// After `bl` or `blx`. Cortex-M0 code also uses `bl` for a long jump within a function.
    pub(super) fn called(&mut self, core: Core, target: u32) {
        if !self.is_in_running_function(target) {
            self.leave_while(core, |call| call.entry_sp < core.r()[13]);
            self.enter(core, target, core.r()[14] & !1, false);
        }
    }

    /// After a branch to a fixed address has been taken.
    #[inline(always)]
    pub(super) fn branched(&mut self, core: Core) {
        self.jumped(core, core.cpu.next_pc(), false);
    }

    /// After any other branch that may leave the function.
    #[inline(always)]
    pub(super) fn jumped(&mut self, core: Core, target: u32, looks_like_return: bool) {
        if looks_like_return
            || target == self.run.threads.running.call().returns_to
            || !self.is_in_running_function(target)
        {
            self.jumped_far(core, target, looks_like_return);
        }
    }

    #[inline(never)]
    fn jumped_far(&mut self, core: Core, target: u32, looks_like_return: bool) {
        self.run.pc = core.pc();
        if self.returned_to(core, target) {
            return;
        }
        let (sp, call) = (core.r()[13], *self.run.threads.running.call());
        if looks_like_return {
            self.leave_while(core, |call| call.entry_sp <= sp);
        } else if !self.is_in_running_function(target)
            && self.function_at(target).is_some_and(|index| Some(index as u32) != call.function)
        {
            let calls = &self.run.threads.running.calls;
            if calls.iter().rev().take_while(|call| call.is_tail && call.request.is_none()).count() >= LONGEST_TAIL {
                self.leave(core);
            }
            self.enter(core, target, call.returns_to, true);
        }
    }

    /// Ends the running call if `target` is where it returns to, and says whether it did.
    pub(super) fn returned_to(&mut self, core: Core, target: u32) -> bool {
        let call = self.run.threads.running.call();
        let has_returned = target == call.returns_to && core.r()[13] >= call.entry_sp;
        while has_returned && self.leave(core).is_some_and(|call| call.is_tail) {}
        has_returned
    }

    fn function_at(&mut self, address: u32) -> Option<usize> {
        self.functions.get(address, || self.program.function_at(address))
    }

    fn enter(&mut self, core: Core, target: u32, returns_to: u32, is_tail: bool) {
        let function = self.function_at(target);
        let entered = function.map(|index| &self.program.functions[index]).filter(|it| it.code.start == target);
        let (mut role, caller) = (entered.map_or(Role::Fragment, |it| it.role), *self.run.threads.running.call());
        let mut call = Call {
            site: self.run.pc,
            returns_to,
            is_tail,
            caller_r7: core.r()[7],
            is_in_allocator: caller.is_in_allocator,
            ..Call::first(function.map(|index| index as u32), core.r()[13], self.run.threads.next_serial())
        };
        for register in (0..4).filter(|_| role != Role::Fragment) {
            let tag = self.run.registers[register].tag;
            call.tied |= u8::from(tag.kind() == Kind::LOOSE) << register;
            self.run.registers[register].tag = self.escaped(core, tag, core.r()[register]);
        }
        match role {
            Role::Main => self.run.has_reached_main = true,
            Role::Allocator(service) if !caller.is_in_allocator => {
                (call.request, call.is_in_allocator) = (self.ask_allocator(core, service), true);
            }
            Role::EntersCritical | Role::ForInterrupts => self.check_kernel_call(core, role, target),
            // The C library's routines jump into each other, and to parts with names of their own.
            Role::Plain | Role::Fragment if matches!(caller.role, Role::Copies | Role::Scans) => role = caller.role,
            _ => {}
        }
        let calls = &mut self.run.threads.running.calls;
        if calls.len() >= DEEPEST {
            calls.drain(1..DEEPEST / 2);
        }
        calls.push(Call { role, ..call });
    }

    pub(super) fn leave_while(&mut self, core: Core, is_over: impl Fn(&Call) -> bool) {
        while is_over(self.run.threads.running.call()) && self.leave(core).is_some() {}
    }

    fn leave(&mut self, core: Core) -> Option<Call> {
        let calls = &mut self.run.threads.running.calls;
        let call = if calls.len() > 1 { calls.pop()? } else { return None };
        // A compiler that knows the callee may keep a base for several variables in one of these.
        for register in 0..4 {
            let shadow = &mut self.run.registers[register];
            let was_tied = call.tied >> register & 1 != 0;
            if was_tied && shadow.tag.is_to_variable() {
                shadow.tag = Tag::fixed(core.r()[register], shadow.tag.kind() == Kind::LOCAL);
            } else if call.role != Role::Fragment {
                shadow.tag = shadow.tag.passed_on();
            }
        }
        if let Some(request) = call.request {
            self.take_block(core, request, call.site);
        }
        if call.lends_to_dma {
            self.run.peripherals.end_loans(call.serial);
        }
        Some(call)
    }

    fn check_kernel_call(&mut self, core: Core, role: Role, function: u32) {
        let exception = self.run.threads.running.actor;
        let Some(priority) = core.cpu.running_priority().filter(|_| exception >= FIRST_INTERRUPT) else { return };
        let is_nested = self.run.threads.running.calls.iter().any(|call| call.role == Role::ForInterrupts);
        let unused_bits = core.cpu.unused_priority_bits();
        match self.run.kernel_ceiling {
            _ if role == Role::EntersCritical => self.report(|_| Problem::TaskCallInHandler),
            Some(ceiling) if priority < ceiling && !is_nested => self.report(|_| Problem::UrgentKernelCall {
                function,
                priority: priority >> unused_bits,
                ceiling: ceiling >> unused_bits,
            }),
            _ => {}
        }
    }

    /// At a write to BASEPRI.
    pub(super) fn learn_kernel_ceiling(&mut self, core: Core, basepri: u32) {
        let mut innermost = self.run.threads.running.calls.iter().rev().take(2);
        if self.run.kernel_ceiling.is_none() && innermost.any(|call| call.role == Role::EntersCritical) {
            let unused_bits = core.cpu.unused_priority_bits();
            self.run.kernel_ceiling = Some(basepri as u8 >> unused_bits << unused_bits).filter(|ceiling| *ceiling != 0);
        }
    }
}
