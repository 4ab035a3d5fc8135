//! Stepping from a frame to the one outside it.

use std::collections::HashMap;

use super::recipe::{LR, Recipe};
use super::security::Banks;
use super::{Arrival, End, ExcReturn, Exception, Frame, Machine, Reached, Stack};
use super::{debug_frame, exception, exidx, prologue, thread_end};
use crate::analysis::rtos::PROFILES;
use crate::analysis::value::Slot;
use crate::firmware::Program;
use base::Result;
use thumb::{Flow, ItState};

/// What the program counter reads as in lockup, on Armv7-M and on Armv8-M.
const LOCKUP_ADDRESSES: [u32; 2] = [0xFFFF_FFFE, 0xEFFF_FFFE];
/// Functions that nothing calls, so that the link register holds nothing on entry.
const ENTRY_POINTS: [&str; 3] = ["Reset_Handler", "Reset", "__iar_program_start"];
/// The most bytes between two steps of an epilogue. Armv6-M moves four high registers back between its pops.
const EPILOGUE_REACH: u32 = 12;

impl Stack {
    /// Unwinds from `innermost`.
    pub fn from_frame(machine: &mut Machine, innermost: Frame, max_frames: usize) -> Result<Self> {
        Self::across_states(machine, innermost, Banks::default(), max_frames)
    }

    /// The same, with what is known of the stacks of TrustZone's two states.
    pub fn across_states(machine: &mut Machine, innermost: Frame, banks: Banks, max_frames: usize) -> Result<Self> {
        let mut walker = Walker { machine, recipes: HashMap::new(), banks };
        let mut frames: Vec<Frame> = Vec::new();
        let mut frame = innermost;
        loop {
            let outer = walker.step(&mut frame)?;
            // A function that never returns need not save the link register, which then points after its own last call.
            let is_own_echo = matches!(outer, Err(End::ReturnAddressLost))
                && frame.is_caller()
                && matches!(frames.last(), Some(inner) if !inner.is_caller() && walker.is_same_function(inner, &frame));
            frames.extend((!is_own_echo).then_some(frame));
            match outer {
                Ok(outer) if frames.len() < max_frames => frame = outer,
                Ok(_) => return Ok(Self { frames, end: End::FrameLimit }),
                // Keil's and IAR's start-up code keeps no return address.
                Err(End::ReturnAddressLost)
                    if frames.iter().rev().take(2).any(|frame| walker.is_in(frame, &["main"])) =>
                {
                    return Ok(Self { frames, end: End::Outermost });
                }
                Err(end) => return Ok(Self { frames, end }),
            }
        }
    }
}

impl Frame {
    pub fn is_locked_up(&self) -> bool {
        self.reached == Reached::Stopped && LOCKUP_ADDRESSES.contains(&self.pc)
    }

    /// Whether the program counter is somewhere that no instruction can run.
    pub fn has_strayed(&self, machine: &Machine) -> bool {
        !matches!(self.reached, Reached::Call | Reached::Jump) && (self.left_thumb_state() || !machine.is_code(self.pc))
    }

    /// Turns the state on entry to a function into its caller's frame, if the link register points just after a call.
    pub(super) fn into_caller(mut self, machine: &mut Machine) -> Result<Result<Self, End>> {
        let Some(link) = self.lr() else { return Ok(Err(End::ReturnAddressLost)) };
        if link == u32::MAX || thread_end::is_planted(machine.programs, link) {
            return Ok(Err(End::Outermost));
        }
        if machine.call_before(link)?.is_none() {
            return Ok(Err(End::BadReturnAddress(link)));
        }
        self.pc = link & !1;
        self.registers.core[15] = Some(Slot::computed(self.pc));
        self.registers.core[LR] = None;
        Ok(Ok(self))
    }
}

struct Walker<'m, 'a> {
    machine: &'m mut Machine<'a>,
    /// Cached by lookup address, since recursion asks for the same ones again and again.
    recipes: HashMap<u32, Recipe>,
    banks: Banks,
}

impl Walker<'_, '_> {
    /// Fills in the CFA of `frame`, and finds the frame outside it.
    fn step(&mut self, frame: &mut Frame) -> Result<Result<Frame, End>> {
        if frame.is_locked_up() {
            return Ok(Err(End::LockedUp));
        }
        let recipe = if frame.has_strayed(self.machine) {
            match Arrival::of(self.machine, frame)? {
                Arrival::Jump(jump) => {
                    frame.cfa = frame.sp();
                    let mut jumper = Frame { pc: jump.address, reached: Reached::Jump, ..frame.clone() };
                    jumper.registers.core[15] = Some(Slot::computed(jump.address));
                    return Ok(Ok(jumper));
                }
                Arrival::Call { target, .. } if target != frame.pc => {
                    prologue::recipe(self.machine, target, frame.pc, false)?
                }
                Arrival::Call { .. } => Some(Recipe::on_entry()),
                Arrival::Vector => self.follow_handler(frame)?.or(Some(Recipe::on_entry())),
                Arrival::Unknown { .. } => match self.follow_handler(frame)? {
                    None => return Ok(Err(End::OutsideCode(frame.pc))),
                    recipe => recipe,
                },
            }
        } else {
            self.recipe(frame)?
        };
        frame.cfa = recipe.as_ref().map(|recipe| recipe.cfa(self.machine, frame)).transpose()?.flatten();
        let is_first =
            self.is_in(frame, &ENTRY_POINTS) || PROFILES.iter().any(|it| self.is_in(frame, it.thread_entries));
        if is_first || recipe.as_ref().is_some_and(|recipe| self.ends_stack(recipe, frame)) {
            return Ok(Err(End::Outermost));
        }
        let (Some(recipe), Some(cfa)) = (recipe, frame.cfa) else {
            return Ok(Err(End::NoUnwindInformation(frame.pc)));
        };
        if frame.sp().is_some_and(|sp| cfa < sp) {
            return Ok(Err(End::StackOutOfOrder));
        }
        let entry = match recipe.entry_state(self.machine, frame, cfa)? {
            Ok(entry) => entry,
            Err(end) => return Ok(Err(end)),
        };
        if frame.exception != Exception::THREAD {
            if let Some(exc_return) = entry.lr().and_then(ExcReturn::new) {
                return exception::interrupted_across(self.machine, &mut self.banks, &entry, exc_return);
            }
            if entry.lr().is_none() && self.follow_handler(frame)?.is_some() {
                return exception::interrupted_without_link(self.machine, self.banks, &entry);
            }
        }
        self.banks.leave_function(self.machine, entry)
    }

    /// Keil also marks the return address of its assembler handlers as undefined, but those have a frame outside them.
    fn ends_stack(&self, recipe: &Recipe, frame: &Frame) -> bool {
        recipe.is_outermost && frame.exception == Exception::THREAD
    }

    fn is_in(&self, frame: &Frame, functions: &[&str]) -> bool {
        let symbol = self.machine.programs.symbol_at(frame.lookup_pc());
        symbol.is_some_and(|(symbol, _)| functions.contains(&symbol.name.as_str()))
    }

    fn is_same_function(&self, one: &Frame, other: &Frame) -> bool {
        let start = |frame: &Frame| Some(self.machine.programs.symbol_at(frame.lookup_pc())?.0.address);
        start(one).is_some() && start(one) == start(other)
    }

    fn recipe(&mut self, frame: &Frame) -> Result<Option<Recipe>> {
        let cached = self.recipes.get(&frame.lookup_pc()).cloned();
        if let Some(recipe) = cached
            && recipe.cfa(self.machine, frame)?.is_some()
        {
            return Ok(Some(recipe));
        }
        let recipe = self.best_recipe(frame)?;
        self.recipes.extend(recipe.clone().map(|recipe| (frame.lookup_pc(), recipe)));
        Ok(recipe)
    }

    fn best_recipe(&mut self, frame: &Frame) -> Result<Option<Recipe>> {
        let pc = frame.lookup_pc();
        let programs = self.machine.programs;
        let Some(program) = programs.program_at(pc) else { return self.follow_handler(frame) };
        let described = debug_frame::find(program, pc);
        let entry = match &described {
            Some(described) => Some(described.function_start),
            None => programs.function_at(pc).map(|function| function.entry),
        };
        let is_blank = described.as_ref().is_some_and(|described| described.is_blank);
        let mut table = match described {
            Some(described) => Some(described.recipe),
            None => exidx::find(program, pc).filter(|_| frame.is_caller() || entry.is_none()),
        };
        if let Some(recipe) = &table
            && recipe.cfa(self.machine, frame)?.is_none()
        {
            table = None;
        }
        let is_trusted = |recipe: &Recipe| !is_blank && (!recipe.is_outermost || self.ends_stack(recipe, frame));
        if table.as_ref().is_some_and(is_trusted) && (entry.is_some() || frame.is_caller()) {
            // LLVM's tables say nothing of epilogues, so there the instructions decide.
            let entry = entry.filter(|_| !frame.is_caller() && follows_a_pop(program, pc));
            if let Some((entry, described)) = entry.zip(table.as_ref())
                && let Some(followed) = prologue::recipe(self.machine, entry, pc, false)?
                && let Some(cfa) = followed.cfa(self.machine, frame)?
                && described.cfa(self.machine, frame)? != Some(cfa)
            {
                return Ok(Some(followed));
            }
            return Ok(table);
        }
        let followed = match entry {
            Some(entry) => prologue::recipe(self.machine, entry, frame.pc, frame.is_caller())?,
            None => self.follow_handler(frame)?,
        };
        Ok(followed.or(table))
    }

    /// Derives a recipe by following the code from the exception's vector, if that leads to `frame`.
    fn follow_handler(&mut self, frame: &Frame) -> Result<Option<Recipe>> {
        if frame.exception == Exception::THREAD {
            return Ok(None);
        }
        let Some(handler) = self.machine.vector(frame.exception)? else { return Ok(None) };
        prologue::recipe(self.machine, handler & !1, frame.pc, frame.is_caller())
    }
}

/// Whether one of the few instructions before `pc` may have released stack without returning. Thumb code cannot be read
/// backwards for certain, so this only says where a closer look is worth it.
fn follows_a_pop(program: &Program, pc: u32) -> bool {
    (2..=EPILOGUE_REACH).step_by(2).filter_map(|back| pc.checked_sub(back)).any(|address| {
        let bytes = program.loaded_bytes(address, (pc - address).min(4) as usize);
        let instruction = bytes.and_then(|bytes| thumb::decode(address, bytes, ItState::OUTSIDE));
        instruction
            .is_some_and(|it| matches!(it.flow(), Flow::Next) && it.stack_growth().is_some_and(|bytes| bytes < 0))
    })
}
