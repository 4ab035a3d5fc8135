//! Tasks, handlers and their stacks.
//!
//! Every kernel switches tasks by returning from an exception through another frame. So a thread is put aside under the
//! address of its frame, and a return through an unknown frame starts a task. That needs no knowledge of the kernel.

use std::collections::BTreeMap;
use std::ops::Range;

use super::calls::Call;
use super::shadow::{Actor, Shadow};
use super::tag::Place;
use super::{Checker, Context, Core, Flags, Problem};
use crate::memory::Size;

const FIRST_TASK: Actor = 512;
const MOST_TASKS: usize = 4096;
const LONGEST_NAME: u32 = 32;
/// The registers in an exception's frame, in order.
const STACKED: [usize; 6] = [0, 1, 2, 3, 12, 14];

pub struct Thread {
    pub actor: Actor,
    /// Never empty.
    pub calls: Vec<Call>,
    /// Where its process stack may go.
    stack: Range<u32>,
    /// The register that it last read, and how many writes to registers there had been.
    pub register_read: (u32, u64),
}

impl Thread {
    fn new(actor: Actor, first: Call) -> Thread {
        Thread { actor, calls: vec![first], stack: 0..0, register_read: (0, 0) }
    }

    #[inline(always)]
    pub fn call(&self) -> &Call {
        &self.calls[self.calls.len() - 1]
    }
}

struct Suspended {
    thread: Thread,
    pc: u32,
    flags: [Flags; 2],
    /// s0 to s15, if its frame holds them.
    floats: Vec<Shadow>,
}

pub struct Threads {
    pub running: Thread,
    /// By the address of their frames.
    suspended: BTreeMap<u32, Suspended>,
    /// The frame of the last one that was on the process stack.
    interrupted_task: u32,
    task_names: Vec<Option<String>>,
    tasks_started: usize,
    main_stack: Range<u32>,
    serial: u32,
}

impl Default for Threads {
    fn default() -> Threads {
        Threads {
            running: Thread::new(0, Call::first(None, 0, 0)),
            suspended: BTreeMap::new(),
            interrupted_task: 0,
            task_names: Vec::new(),
            tasks_started: 0,
            main_stack: 0..0,
            serial: 0,
        }
    }
}

impl Threads {
    pub fn next_serial(&mut self) -> u32 {
        self.serial = self.serial.wrapping_add(1);
        self.serial
    }

    pub fn context(&self, actor: Actor) -> Context {
        match actor {
            0 => Context::Main,
            1..FIRST_TASK => Context::Handler(actor),
            _ => Context::Task(self.task_names.get(usize::from(actor - FIRST_TASK)).cloned().flatten()),
        }
    }
}

impl Checker {
    /// Makes the code at the core's PC the bottom of a new thread.
    pub(crate) fn start_afresh(&mut self, core: Core) {
        let (pc, exception) = (core.cpu.next_pc(), core.cpu.exception_number());
        let function = self.program.function_at(pc).map(|index| index as u32);
        let first = Call::first(function, core.r()[13], self.run.threads.next_serial());
        let is_task = exception == 0 && core.cpu.is_on_process_stack();
        let actor = if is_task { self.new_task(core) } else { exception };
        self.run.threads.running = Thread::new(actor, first);
        (self.run.next_pc, self.run.flags, self.run.float_flags) = (pc, Flags::KNOWN, Flags::KNOWN);
        self.run.registers[14] = Shadow::PLAIN;
        let main_stack = &self.run.threads.main_stack;
        if exception == 0 || !(main_stack.start..=main_stack.end).contains(&core.r()[13]) {
            self.find_stack(core);
        }
    }

    fn new_task(&mut self, core: Core) -> Actor {
        let name = self.program.task_name.and_then(|(pointer, offset)| {
            let start =
                core.cpu.peek(core.memory(), pointer, Size::Word).filter(|task| *task != 0)?.checked_add(offset)?;
            let byte =
                |index| core.cpu.peek(core.memory(), start.wrapping_add(index), Size::Byte).filter(|it| *it != 0);
            let bytes: Vec<u8> = (0..LONGEST_NAME).map_while(byte).map(|byte| byte as u8).collect();
            Some(String::from_utf8_lossy(&bytes).into_owned())
        });
        let threads = &mut self.run.threads;
        let index = threads.tasks_started % MOST_TASKS;
        threads.tasks_started += 1;
        threads.task_names.resize(threads.tasks_started.min(MOST_TASKS), None);
        threads.task_names[index] = name;
        FIRST_TASK + index as Actor
    }

    /// The core has stacked the running thread's registers, from `old_sp` down.
    pub(crate) fn suspend(&mut self, core: Core, old_sp: u32, has_floats: bool) {
        let (frame, pc) = (core.r()[13], core.cpu.next_pc());
        self.run.pc = pc;
        self.check_stack_reaches(core, old_sp, frame, true);
        self.fill(core.memory(), frame, old_sp.saturating_sub(frame), Shadow::PLAIN);
        if let Some(start) = core.memory().find(frame, 4 * STACKED.len() as u32).filter(|cell| cell.is_ram) {
            for (offset, register) in (start.offset..).step_by(4).zip(STACKED) {
                self.cells.at(offset).shadow = self.run.registers[register];
            }
        }
        let run = &mut self.run;
        let thread = std::mem::replace(&mut run.threads.running, Thread::new(0, Call::first(None, frame, 0)));
        let floats = if has_floats { run.floats[..16].to_vec() } else { Vec::new() };
        if run.threads.suspended.len() >= MOST_TASKS {
            run.threads.suspended.pop_first();
        }
        run.threads.suspended.insert(frame, Suspended { thread, pc, flags: [run.flags, run.float_flags], floats });
        if core.cpu.is_on_process_stack() {
            run.threads.interrupted_task = frame;
        }
    }

    /// The core has returned from an exception through the frame at this address.
    pub(crate) fn resume(&mut self, core: Core, frame: u32) {
        if let Some(start) = core.memory().find(frame, 4 * STACKED.len() as u32).filter(|cell| cell.is_ram) {
            for (offset, register) in (start.offset..).step_by(4).zip(STACKED) {
                self.run.registers[register] = self.cells.at(offset).shadow;
            }
        }
        let run = &mut self.run;
        let Some(resumed) = run.threads.suspended.remove(&frame).filter(|it| it.pc == core.cpu.next_pc()) else {
            (run.registers, run.floats) = ([Shadow::PLAIN; 16], [Shadow::PLAIN; 32]);
            // A task's argument is often a pointer that is worth following.
            if let Some(cell) = core.memory().find(frame, 4).filter(|cell| cell.is_ram) {
                run.registers[0] =
                    Some(self.cells.at(cell.offset).shadow).filter(|it| it.unwritten == 0).unwrap_or(Shadow::PLAIN);
            }
            return self.start_afresh(core);
        };
        (run.threads.running, run.next_pc) = (resumed.thread, resumed.pc);
        [run.flags, run.float_flags] = resumed.flags;
        run.floats[..resumed.floats.len()].copy_from_slice(&resumed.floats);
    }

    fn stack(&self, core: Core) -> Range<u32> {
        let threads = &self.run.threads;
        if core.cpu.is_on_process_stack() { threads.running.stack.clone() } else { threads.main_stack.clone() }
    }

    /// The block or variable that a stack with this top lies in. Failing that, the free RAM below it.
    fn room_below(&self, top: u32) -> Range<u32> {
        let highest = top.wrapping_sub(1);
        let variable = self.program.variable_from(highest).map(|index| self.program.variables[index].bytes.clone());
        let neighbours = || [self.run.heap.block_from(highest), variable.clone()].into_iter().flatten();
        neighbours().find(|bytes| bytes.contains(&highest)).unwrap_or_else(|| {
            let ram = self.rams.iter().copied().filter(|&start| start <= highest);
            neighbours().map(|bytes| bytes.end).chain(ram).max().unwrap_or(0)..top
        })
    }

    fn find_stack(&mut self, core: Core) {
        let room = self.room_below(core.r()[13]);
        let threads = &mut self.run.threads;
        *(if core.cpu.is_on_process_stack() { &mut threads.running.stack } else { &mut threads.main_stack }) = room;
    }

    /// The C library's heap grows towards the main stack.
    pub(super) fn follow_heap_below_main_stack(&mut self) {
        self.run.threads.main_stack = self.room_below(self.run.threads.main_stack.end);
    }

    /// After the stack pointer was given a value, and not moved by an amount.
    pub(super) fn stack_replaced(&mut self, core: Core) {
        let (sp, stack, calls) = (core.r()[13], self.stack(core), &self.run.threads.running.calls);
        let is_within_frame = calls[calls.len() - 1].entry_sp.checked_sub(sp).is_some_and(|depth| depth < 0x1_0000);
        let is_same_stack = (stack.start..=stack.end).contains(&sp)
            || is_within_frame && sp < stack.start && sp.abs_diff(stack.start) < 0x1000;
        if !is_same_stack {
            self.find_stack(core);
            let first = Call::first(self.run.threads.running.call().function, sp, self.run.threads.next_serial());
            self.run.threads.running.calls = vec![first];
        }
    }

    /// After a push, or with `makes_room` a subtraction, has moved the stack pointer down from `old_sp`.
    pub(super) fn stack_grew(&mut self, core: Core, old_sp: u32, makes_room: bool) {
        let (sp, stack) = (core.r()[13], self.stack(core));
        let lowest = sp.max(stack.start);
        if makes_room && lowest < old_sp {
            self.fill(core.memory(), lowest, old_sp - lowest, Shadow::unwritten(Place::NewStack));
        } else if let Some(call) = self.run.threads.running.calls.last_mut().filter(|call| call.saved == old_sp) {
            call.saved = sp;
        }
    }

    /// Before the stack pointer moves, since the move may fault.
    pub(super) fn check_stack_reaches(&mut self, core: Core, old_sp: u32, sp: u32, is_saving_context: bool) {
        let (stack, is_main) = (self.stack(core), !core.cpu.is_on_process_stack());
        if sp < stack.start && (stack.start..=stack.end).contains(&old_sp) {
            self.report(|_| overflow(&stack, sp, is_main, is_saving_context));
        }
    }

    /// A handler stores at `address` through the process stack pointer, as kernels do to switch tasks.
    #[cold]
    #[inline(never)]
    pub(super) fn check_saved_context(&mut self, address: u32) {
        let frame = self.run.threads.interrupted_task;
        let overflows = |it: &Suspended| address < it.thread.stack.start && it.thread.stack.contains(&frame);
        /// The registers of the core and the FPU, and a few of the kernel's own.
        const LARGEST_CONTEXT: u32 = 160;
        if frame.wrapping_sub(address) > LARGEST_CONTEXT
            || !self.run.threads.suspended.get(&frame).is_some_and(overflows)
        {
            return;
        }
        // The task is to blame, so it stands in for the handler while the finding is made.
        let exchange = |checker: &mut Checker| {
            let run = &mut checker.run;
            if let Some(task) = run.threads.suspended.get_mut(&frame) {
                std::mem::swap(&mut task.thread, &mut run.threads.running);
                std::mem::swap(&mut task.pc, &mut run.pc);
            }
        };
        exchange(self);
        self.report(|checker| overflow(&checker.run.threads.running.stack, address, false, true));
        exchange(self);
    }
}

fn overflow(stack: &Range<u32>, sp: u32, is_main: bool, is_saving_context: bool) -> Problem {
    let (limit, size) = (stack.start, stack.end - stack.start);
    Problem::StackOverflow { limit, size, excess: limit - sp, is_main, is_saving_context }
}
