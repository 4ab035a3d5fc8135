//! Finds mistakes that do not crash where they happen, in firmware that was built without any help.
//!
//! The [`Checker`] sees each instruction of the first core before it runs, and keeps a [`Shadow`] of every register and
//! word of RAM: which bits were never written, which object a pointer was made for, and which loads a value came from.
//! It only watches, so the firmware runs exactly as it would without it.
//!
//! A false finding is worse than a missed one. Whatever is not understood counts as written, and as pointing anywhere.

mod accesses;
mod bits;
mod bounds;
mod calls;
mod finding;
mod floats;
mod heap;
mod instructions;
mod locals;
mod memo;
mod peripherals;
mod pointers;
mod program;
mod shadow;
mod tag;
mod threads;
mod usual;
pub(crate) mod watchers;

use std::collections::BTreeMap;

pub use finding::{Block, Calls, Context, Decision, Direction, DmaMistake, Finding, Object, Origin, Problem};
pub use program::{Base, Details, Frame, Function, Local, Program, Role, Service, Variable};

use self::memo::Memo;
use self::shadow::{Cells, Shadow};
use self::tag::{Place, Tag};
use crate::Board;
use crate::cpu::{Cpu, Scene};
use crate::history::Past;
use crate::machine::Machine;
use crate::memory::Memory;

/// Later findings are mostly consequences of the first.
const MOST_FINDINGS: usize = 32;
const MOST_CALLS_SHOWN: usize = 16;

/// The core as an instruction finds it or leaves it.
#[derive(Clone, Copy)]
pub(crate) struct Core<'a> {
    pub cpu: &'a Cpu,
    pub scene: &'a Scene<'a>,
}

impl<'a> Core<'a> {
    /// The registers. The last reads as the instruction's address plus 4.
    #[inline(always)]
    fn r(self) -> &'a [u32; 16] {
        self.cpu.core_registers()
    }

    #[inline(always)]
    fn pc(self) -> u32 {
        self.r()[15].wrapping_sub(4)
    }

    #[inline(always)]
    fn memory(self) -> &'a Memory {
        self.scene.memory
    }
}

/// Which conditions depend on unwritten bits, as in [`bits`], and where those came from.
#[derive(Clone, Copy)]
struct Flags {
    open: u8,
    place: Place,
    /// The instruction that set them.
    by: u32,
}

impl Flags {
    const KNOWN: Flags = Flags { open: 0, place: Place::NewStack, by: 0 };
}

pub struct Checker {
    program: Program,
    /// The start of each RAM.
    rams: Vec<u32>,
    findings: Vec<Finding>,
    /// Each finding's instruction and its caller, so that a loop does not report on every lap.
    reported: Vec<(u32, u32)>,
    cells: Cells,
    locals: locals::Locals,
    data_registers: BTreeMap<u32, bool>,
    /// The program's answers about addresses: the function, a pointer to the variable, and whether a literal leads to one.
    functions: Memo<Option<usize>>,
    globals: Memo<Option<Tag>>,
    literals: Memo<bool>,
    /// Translated code has shown it the next instruction, and then left that to the interpreter.
    pub(crate) has_seen_next: bool,
    /// A panic cannot pass through translated code, so it is raised again when the core pauses.
    has_panicked: bool,
    run: Run,
}

/// What a reset clears.
struct Run {
    /// The last instruction that could make a finding, and the one at which the core last paused.
    pc: u32,
    next_pc: u32,
    registers: [Shadow; 16],
    floats: [Shadow; 32],
    flags: Flags,
    float_flags: Flags,
    sequel: instructions::Sequel,
    has_reached_main: bool,
    threads: threads::Threads,
    heap: heap::Heap,
    walks: bounds::Walks,
    peripherals: peripherals::Peripherals,
    /// The BASEPRI with which the kernel masks interrupts.
    kernel_ceiling: Option<u8>,
}

impl Run {
    fn new(program: &Program) -> Run {
        Run {
            pc: 0,
            next_pc: 0,
            registers: [Shadow::PLAIN; 16],
            floats: [Shadow::PLAIN; 32],
            flags: Flags::KNOWN,
            float_flags: Flags::KNOWN,
            sequel: instructions::Sequel::Nothing,
            has_reached_main: program.functions.iter().all(|function| function.role != Role::Main),
            threads: threads::Threads::default(),
            heap: heap::Heap::default(),
            walks: bounds::Walks::default(),
            peripherals: peripherals::Peripherals::default(),
            kernel_ceiling: None,
        }
    }
}

impl Checker {
    /// Where translated code finds the byte behind [`Checker::doubts_flags`].
    #[cfg(all(feature = "translation", target_os = "linux", target_arch = "x86_64"))]
    pub(crate) const DOUBTS_OFFSET: usize = std::mem::offset_of!(Checker, run.flags.open);

    /// Whether any condition depends on unwritten bits. Conditional instructions must then go to [`Checker::before`].
    #[inline(always)]
    pub(crate) fn doubts_flags(&self) -> bool {
        self.run.flags.open != 0
    }

    /// Before a stretch of instructions with no exception's entry or return among them.
    pub(crate) fn go_on(&mut self, core: Core) {
        if core.cpu.next_pc() != self.run.next_pc {
            // A debugger has been at work, as for semihosting, or to make a function return at once.
            self.returned_to(core, core.cpu.next_pc());
            self.run.registers[..4].fill(Shadow::PLAIN);
        }
        self.run.sequel = instructions::Sequel::Nothing;
    }

    /// After such a stretch.
    pub(crate) fn pause(&mut self, core: Core) {
        self.run.next_pc = core.cpu.next_pc();
        assert!(!std::mem::take(&mut self.has_panicked), "the checks panicked while they followed an instruction");
    }

    /// Starts again from the reset vector. RAM keeps what was written to it, unless it has lost power.
    pub(crate) fn reset(&mut self, core: Core, has_lost_power: bool) {
        self.run = Run::new(&self.program);
        self.cells.forget_run();
        for section in self.program.unwritten.iter().filter(|_| has_lost_power) {
            for address in section.clone().step_by(4) {
                let length = (section.end - address).min(4);
                if let Some(cell) = core.memory().find(address, length).filter(|cell| cell.is_ram) {
                    self.cells.fill(cell.offset, length, Shadow::unwritten(Place::Static(address)));
                }
            }
        }
        self.start_afresh(core);
    }

    /// Notes a write that the checked core did not make.
    pub(crate) fn written_from_outside(&mut self, memory: &Memory, address: u32, length: u32) {
        self.fill(memory, address, length, Shadow::PLAIN);
    }

    fn fill(&mut self, memory: &Memory, address: u32, length: u32, shadow: Shadow) {
        if let Some(cell) = memory.find(address, length).filter(|cell| cell.is_ram) {
            self.cells.fill(cell.offset, length, shadow);
        }
    }

    /// Whether a finding at the running instruction would be the first there. Asking counts as making it.
    #[cold]
    fn is_news(&mut self) -> bool {
        let place = (self.run.pc, self.run.threads.running.call().site);
        let is_news = self.reported.len() < 4 * MOST_FINDINGS
            && !self.reported.contains(&place)
            && self.program.function_at(self.run.pc).is_some();
        if is_news {
            self.reported.push(place);
        }
        is_news
    }

    #[cold]
    fn report(&mut self, problem: impl FnOnce(&Checker) -> Problem) {
        if self.is_news() {
            let context = self.run.threads.context(self.run.threads.running.actor);
            self.add(Finding { problem: problem(self), calls: self.calls(), context });
        }
    }

    fn add(&mut self, finding: Finding) {
        if self.findings.len() < MOST_FINDINGS && !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    #[cold]
    #[inline(never)]
    fn report_unwritten(&mut self, place: Option<Place>, decides: Decision) {
        let entry = |checker: &Checker, function: u32| checker.program.functions[function as usize].code.start;
        let (call, Some(place)) = (*self.run.threads.running.call(), place) else { return };
        let is_memory_safe = call.function.is_some_and(|it| self.locals.layout(&self.program, it).is_memory_safe);
        if call.is_in_allocator || is_memory_safe || place == Place::NewStack {
            return;
        }
        self.report(|checker| {
            let origin = match place {
                Place::Local(variable) => {
                    let (name, function) = checker.locals.name(variable);
                    Origin::Local { name, function }
                }
                Place::Frame(function) => Origin::Frame(entry(checker, function)),
                Place::Heap(handle) => Origin::Heap(checker.run.heap.block(handle).cloned()),
                Place::Static(address) => Origin::Static(address),
                Place::NewStack => Origin::Frame(0),
            };
            Problem::Unwritten { origin, decides }
        });
    }

    fn calls(&self) -> Calls {
        let sites = self.run.threads.running.calls.iter().skip(1).rev().map(|call| call.site);
        [self.run.pc].into_iter().chain(sites).take(MOST_CALLS_SHOWN).collect()
    }
}

impl Machine {
    /// Checks the first core from now on. It should be at its reset vector.
    pub fn start_checks(&mut self, program: Program) {
        let rams = self.device().rams().map(|(start, _)| start).collect();
        self.cache.set_checker(Some(Box::new(Checker {
            run: Run::new(&program),
            locals: locals::Locals::new(&program),
            program,
            rams,
            findings: Vec::new(),
            reported: Vec::new(),
            cells: Cells::default(),
            data_registers: BTreeMap::new(),
            functions: Memo::default(),
            globals: Memo::default(),
            literals: Memo::default(),
            has_seen_next: false,
            has_panicked: false,
        })));
        self.with_core(|cpu, bus| cpu.tell_checker(bus, |checker, core| checker.reset(core, true)));
    }

    /// In the order in which they happened. `None` unless the checks are on.
    pub fn findings(&self) -> Option<Vec<Finding>> {
        self.cache.checker().map(|checker| checker.findings.clone())
    }
}

impl Past {
    /// Runs the past again with the checks, for as long as `goes_on` allows. Gives what they found, and whether that was
    /// all of it. `None` unless the past starts at a reset.
    pub fn check(&self, program: Program, goes_on: &dyn Fn() -> bool) -> Option<(Vec<Finding>, bool)> {
        let mut replay = self.replay();
        let state = &replay.machine.state;
        state.cpu.is_at_reset_vector(&state.memory).then(|| replay.machine.start_checks(program))?;
        let is_whole = replay.advance_to(self.end(), goes_on).is_ok();
        Some((replay.machine.findings()?, is_whole))
    }
}

impl Board {
    /// Checks the first core from now on. It should be at its reset vector.
    pub fn start_checks(&self, program: Program) {
        self.with_machine(|machine| machine.start_checks(program));
    }

    pub fn stop_checks(&self) {
        self.with_machine(|machine| machine.cache.set_checker(None));
    }

    /// In the order in which they happened. `None` unless the checks are on.
    pub fn findings(&self) -> Option<Vec<Finding>> {
        self.with_machine(|machine| machine.findings())
    }

    pub fn forget_findings(&self) {
        self.with_machine(|machine| {
            if let Some(checker) = machine.cache.checker_mut() {
                checker.findings.clear();
                checker.reported.clear();
            }
        });
    }
}
