//! The state of the core that is being diagnosed, and the finding that is drawn from it.

use super::Cause;
use super::status::FaultRegisters;
use crate::analysis::expr::Expression;
use crate::analysis::library;
use crate::analysis::rtos::{self, Task};
use crate::analysis::unwind::{Exception, Listing, Machine, Stack};
use crate::chip::{Chip, RegionKind};
use crate::firmware::Location;
use base::{AddressRange, Result, text};
use thumb::Flow;

/// Addresses this low are a null pointer plus an offset.
pub const NULL_PAGE: u32 = 0x1000;
const EXTERNAL_MEMORY: u32 = 0x6000_0000;
const LOWEST_RAM: u32 = 0x1000_0000;
const MAX_TEXT_BYTES: u32 = 96;

pub struct Case<'a> {
    pub machine: Machine<'a>,
    pub chip: Option<&'a Chip>,
    pub status: FaultRegisters,
    /// From the frame that faulted, or else from the innermost. It is empty if that frame is lost.
    pub stack: Stack,
    pub thread_on_process_stack: bool,
    pub task: Option<Task>,
}

pub struct Finding {
    /// `None` when nothing is wrong.
    pub cause: Option<Cause>,
    /// What happened, as a clause to which " at <location>" can be added.
    pub what: String,
    /// `what` names the running task, so the summary need not.
    pub names_task: bool,
    /// Nothing is wrong, and `what` only says what the core is doing.
    pub is_whereabouts: bool,
    pub blame: Option<Location>,
    /// With no `blame`: the tests that all lead to one call, because the optimiser has merged their paths.
    pub merged_tests: Vec<Location>,
    pub address: Option<u32>,
    pub inferred: bool,
    /// What the firmware passed to `exit`.
    pub exit_code: Option<i32>,
    /// The exception, or thread mode, that it happened in. `None` means the innermost frame's.
    pub context: Option<Exception>,
    pub hints: Vec<String>,
}

impl Finding {
    pub fn new(cause: impl Into<Option<Cause>>, what: impl Into<String>) -> Self {
        let (cause, what) = (cause.into(), what.into());
        Self {
            cause,
            what,
            names_task: false,
            is_whereabouts: false,
            blame: None,
            merged_tests: Vec::new(),
            address: None,
            inferred: false,
            exit_code: None,
            context: None,
            hints: Vec::new(),
        }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    #[must_use]
    pub fn at_address(self, address: u32) -> Self {
        Self { address: Some(address), ..self }
    }

    #[must_use]
    pub fn inferred(self, inferred: bool) -> Self {
        Self { inferred: self.inferred || inferred, ..self }
    }
}

/// A function's activation, inlined or real.
#[derive(Clone)]
pub struct Activation {
    /// The index of its real frame.
    pub frame: usize,
    pub inline_depth: usize,
    pub location: Location,
}

impl Activation {
    pub fn function(&self) -> &str {
        self.location.function.as_deref().unwrap_or("")
    }
}

impl<'a> Case<'a> {
    pub fn new(mut machine: Machine<'a>, chip: Option<&'a Chip>, status: FaultRegisters, stack: Stack) -> Result<Self> {
        let thread_on_process_stack = stack.thread_uses_process_stack(&mut machine)?;
        let task = rtos::running_task(&mut machine, thread_on_process_stack)?;
        Ok(Self { machine, chip, status, stack, thread_on_process_stack, task })
    }

    /// The activations from the real frame `first` outwards, up to the entry of its handler or thread.
    pub fn places_from(&self, first: usize) -> impl Iterator<Item = Activation> {
        let exception = self.stack.frames.get(first).map(|frame| frame.exception);
        let frames = self.stack.frames.iter().enumerate().skip(first);
        frames.take_while(move |(_, frame)| Some(frame.exception) == exception).flat_map(|(index, frame)| {
            let locations = frame.locations(self.machine.programs).into_iter().enumerate();
            locations.map(move |(inline_depth, location)| Activation { frame: index, inline_depth, location })
        })
    }

    /// The first of `places` in the project's own code, or else the first of all.
    pub fn culprit(places: impl Iterator<Item = Activation>) -> Option<Activation> {
        let mut places = places.peekable();
        let first = places.peek().cloned();
        places.find(|place| !library::holds(&place.location)).or(first)
    }

    /// Blames the real frame `index`, or the project's call that led there if it is in a library.
    pub fn blame(&self, finding: Finding, index: usize) -> Finding {
        self.blame_joined(finding, index, ", ")
    }

    /// As [`Case::blame`], with `joint` before the clause that names the library function.
    pub fn blame_joined(&self, mut finding: Finding, index: usize, joint: &str) -> Finding {
        let Some(culprit) = Self::culprit(self.places_from(index)) else { return finding };
        let is_inside = |place: &Activation| (place.frame, place.inline_depth) < (culprit.frame, culprit.inline_depth);
        if let Some(called) = self.places_from(index).take_while(is_inside).last().and_then(|at| at.location.function) {
            finding.what = format!("{}{joint}inside {called}, called", finding.what.trim_end_matches(','));
            finding.hints.push(format!("Check what that line passes to {called}."));
        }
        finding.context = self.stack.frames.get(index).map(|frame| frame.exception);
        Finding { blame: Some(culprit.location), ..finding }
    }

    /// For a cause that has nothing to do with the handler or task that happened to be running.
    pub fn without_place(&mut self, finding: Finding) -> Finding {
        self.task = None;
        Finding { context: Some(Exception::THREAD), ..finding }
    }

    /// The value of a C expression in `place`'s function, or among the globals: a number, a pointer, or the address of an array.
    pub fn evaluate(&mut self, place: Option<&Activation>, expression: &str) -> Option<u32> {
        let frame = place.and_then(|place| self.stack.context(place.frame, place.inline_depth));
        Expression::parse(expression).ok()?.address(&mut self.machine.context(frame.as_ref())).ok()
    }

    /// An argument of the first of `places`, which its callers may hold under the same `name`.
    ///
    /// Without debug information it is taken from `register`, if the function never changes that.
    pub fn argument(&mut self, places: &[Activation], name: &str, register: usize) -> Result<Option<u32>> {
        if let Some(value) = places.iter().find_map(|place| self.evaluate(Some(place), name)) {
            return Ok(Some(value));
        }
        let Some(place) = places.first() else { return Ok(None) };
        let Some(frame) = self.stack.frames.get(place.frame).cloned() else { return Ok(None) };
        let keeps_register = |listing: Listing| {
            let changes = |it: &thumb::Instruction| {
                it.written_registers() >> register & 1 == 1 || matches!(it.flow(), Flow::Call(_))
            };
            listing.function.name == place.function() && !listing.instructions().any(changes)
        };
        let is_intact = Listing::around(&mut self.machine, frame.lookup_pc())?.is_some_and(keeps_register);
        Ok(frame.register(register).filter(|_| is_intact))
    }

    /// The start of the C string at `address`, unless it is null, empty or not text.
    pub fn text_at(&mut self, address: Option<u32>) -> Result<Option<String>> {
        let Some(address) = address.filter(|address| *address >= NULL_PAGE) else { return Ok(None) };
        let bytes = self.machine.bytes(address, MAX_TEXT_BYTES)?.unwrap_or_default();
        let string = bytes.split(|byte| *byte == 0).next().and_then(|bytes| str::from_utf8(bytes).ok());
        Ok(string.map(text::for_terminal).filter(|string| !string.is_empty()))
    }

    pub fn region_kind(&self, address: u32) -> Option<RegionKind> {
        self.regions().find(|(_, range)| range.contains(address)).map(|(kind, _)| kind)
    }

    /// The chip's memories in order of address, and then again at their Secure addresses.
    fn regions(&self) -> impl Iterator<Item = (RegionKind, AddressRange)> {
        let plain = self.chip.map_or(&[][..], Chip::memory).iter().map(|region| (region.kind, region.range));
        plain.clone().chain(plain.filter_map(|(kind, range)| Some((kind, self.chip?.secure_view(range)?))))
    }

    /// External memory, and the memory of an unknown chip, count as RAM if they can be read.
    pub fn is_ram(&mut self, address: u32) -> Result<bool> {
        Ok(match self.region_kind(address) {
            Some(kind) => kind == RegionKind::Ram,
            None if address >= EXTERNAL_MEMORY || self.chip.is_none() => {
                address >= LOWEST_RAM && self.machine.word(address & !3)?.is_some()
            }
            None => false,
        })
    }

    /// The chip's stretches of RAM, with adjoining banks joined.
    pub fn ram(&self) -> Vec<std::ops::Range<u32>> {
        let mut stretches: Vec<std::ops::Range<u32>> = Vec::new();
        for (_, range) in self.regions().filter(|(kind, _)| *kind == RegionKind::Ram) {
            let (start, Ok(end)) = (range.start(), range.end().try_into()) else { continue };
            match stretches.last_mut().filter(|last| (last.start..=last.end).contains(&start)) {
                Some(last) => last.end = last.end.max(end),
                None => stretches.push(start..end),
            }
        }
        stretches
    }
}
