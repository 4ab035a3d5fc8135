//! Stepping and running backwards: the place is found in a replay, and the board is then taken back to it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::moment::{self, Subject};
use super::{beginning, milliseconds, past_of};
use crate::analysis::expr::Expression;
use crate::analysis::value::Context;
use crate::analysis::{Target, rtos, unwind};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Function, Location, Programs, SourceLine};
use crate::ops::describe;
use crate::probe::history::{Deed, Doer, Hit, Past, Position, Replay, Sighting, Watch, failure};
use crate::run_control::Watched;
use crate::run_control::breakpoints::{Access, Listed};
use crate::session::{Reason, Session, SessionHandle, Status, StepMode, Stop};
use base::{Error, ErrorCode, Job, Result};

const ALL_CODE: Range<u32> = 0..u32::MAX;
/// After so many hits that did not end a search, it stops watching those that never can, such as a loop on one line.
const HITS_BEFORE_NARROWING: usize = 256;

struct Landing {
    position: Position,
    /// How many inlined calls that begin there are not shown.
    hidden: usize,
    stop: Stop,
}

impl Landing {
    fn step(position: Position, hidden: usize) -> Self {
        Self { position, hidden, stop: Stop::new(Reason::Step) }
    }
}

struct Traveller<'a> {
    past: Past,
    programs: Programs,
    job: &'a Job,
}

/// Goes back one line, one instruction, or to the call of the present function.
pub fn step_back(handle: &SessionHandle, mode: StepMode, job: &Job) -> Result<Status> {
    let hidden = handle.run(job, |session| Ok(session.is_halted().then(|| session.hidden_inline_frames())))?;
    let traveller = Traveller::on(handle, job)?;
    let hidden = hidden.ok_or_else(|| Error::new(ErrorCode::TargetRunning, "the core is running"))?;
    let mut present = traveller.past.replay();
    traveller.go(&mut present, traveller.past.end())?;
    let landing = moment::look(&mut present, |target| traveller.step(target, mode, hidden))?;
    traveller.land(handle, landing)
}

/// Goes back to the last hit of a breakpoint or a watchpoint, or to `to` if that came later.
pub fn run_back(handle: &SessionHandle, to: Option<&str>, job: &Job) -> Result<Status> {
    let programs = Traveller::on(handle, job)?.programs;
    let targets = to.map(|place| programs.resolve_breakpoint(place)).transpose()?;
    let targets = targets.map(|resolved| resolved.locations).unwrap_or_default();
    let (mut breakpoints, _) = handle.run(job, |session| session.halt().and_then(|()| session.list_breakpoints()))?;
    breakpoints.retain(|breakpoint| breakpoint.enabled && breakpoint.log.is_none());
    let traveller = Traveller::on(handle, job)?;
    let landing = traveller.run(handle, &breakpoints, &targets)?;
    traveller.land(handle, landing)
}

impl<'a> Traveller<'a> {
    fn on(handle: &SessionHandle, job: &'a Job) -> Result<Self> {
        let past = past_of(handle, "going backwards")?;
        if handle.chip().cores().len() > 1 {
            return Err(Error::new(ErrorCode::Unsupported, "a chip with two cores cannot be taken backwards")
                .hint("Ask for the history of a variable instead."));
        }
        Ok(Self { past, programs: describe::programs(handle, job)?, job })
    }

    fn goes_on(&self) -> impl Fn() -> bool {
        || !self.job.is_cancelled()
    }

    fn go(&self, replay: &mut Replay, position: Position) -> Result<()> {
        replay.go_to(position, &self.goes_on()).map_err(failure)
    }

    /// With no landing, it goes to the first instruction that is kept.
    fn land(&self, handle: &SessionHandle, landing: Option<Landing>) -> Result<Status> {
        let landing = match landing {
            Some(landing) => landing,
            None => {
                let first = self.hits_after(self.past.start(), vec![ALL_CODE])?.first().map(|hit| hit.position);
                let stop = Stop::new(Reason::Step).noting(beginning(&self.past));
                Landing { position: first.unwrap_or(self.past.end()), hidden: 0, stop }
            }
        };
        let (mut replay, board) = (self.past.replay(), handle.simulator().cloned());
        self.go(&mut replay, landing.position)?;
        let mark = format!("went back to {} ms", milliseconds(landing.position.at));
        let rewind = move || board.into_iter().zip([replay]).for_each(|(board, replay)| board.rewind(replay));
        handle
            .run(self.job, move |session: &mut Session| session.rewind(rewind, &mark, landing.hidden, landing.stop))?;
        Ok(handle.report_status())
    }

    /// The first few runs of these instructions from `position` on.
    fn hits_after(&self, position: Position, code: Vec<Range<u32>>) -> Result<Vec<Hit>> {
        self.past.first_hits(&Watch { code, ..Watch::default() }, position, &self.goes_on()).map_err(failure)
    }

    fn last_run_of(&self, code: Range<u32>, before: Position) -> Result<Option<Position>> {
        let mut search = self.past.search(Watch { code: vec![code], ..Watch::default() }, self.past.start()..before);
        Ok(search.older(&self.goes_on()).map_err(failure)?.map(|sighting| sighting.hit.position))
    }

    fn instruction_before(&self, position: Position) -> Result<Option<Landing>> {
        Ok(self.last_run_of(ALL_CODE, position)?.map(|position| Landing::step(position, 0)))
    }

    fn step(&self, target: &mut dyn Target, mode: StepMode, hidden: usize) -> Result<Option<Landing>> {
        let (programs, now) = (&self.programs, self.past.end());
        let Some(frame) = unwind::unwind(target, programs, 1)?.frames.into_iter().next() else { return Ok(None) };
        let scope: Vec<Function> = programs.inline_chain(frame.pc).into_iter().skip(hidden).collect();
        let mut lines =
            Lines { programs, target, call: None, scope: &[], places: HashMap::new(), calls: HashMap::new() };
        let (shown, real) = match (mode, scope.first().zip(scope.last())) {
            (StepMode::Into, _) if !programs.is_empty() => return self.line_before(&mut lines, &[ALL_CODE], None),
            (StepMode::Over | StepMode::Out, Some((shown, real))) if real.entry != frame.pc => (shown, real),
            _ => return self.instruction_before(now),
        };
        (lines.call, lines.scope) = (Some((frame.cfa, frame.exception.0)), &scope);
        if mode == StepMode::Over && programs.line_at(frame.pc).is_some() {
            return self.line_before(&mut lines, &real.ranges, Some(real.entry));
        }
        let code = [shown.entry, real.entry].map(|entry| entry..entry + 1).to_vec();
        let mut search = self.past.search(Watch { code, ..Watch::default() }, self.past.start()..now);
        let entered = loop {
            match search.older(&self.goes_on()).map_err(failure)? {
                None => return Ok(None),
                Some(Sighting { hit, .. }) if lines.is_in_call(&hit) => break hit,
                Some(_) => {}
            }
        };
        if shown.inlined {
            return Ok(Some(Landing::step(entered.position, programs.unentered_inline_frames(pc_of(&entered)))));
        }
        self.instruction_before(entered.position)
    }

    /// The start of the last line that was begun in `code`. The call in which that must lie began at `entry`.
    fn line_before(&self, lines: &mut Lines, code: &[Range<u32>], entry: Option<u32>) -> Result<Option<Landing>> {
        let (mut line, mut passed, mut before) = (None::<(SourceLine, Landing)>, BTreeSet::new(), self.past.end());
        let other_line = 'search: loop {
            let watch = Watch { code: without(code, &passed), ..Watch::default() };
            let mut search = self.past.search(watch, self.past.start()..before);
            let (known, mut hits) = (passed.len(), 0);
            while hits < HITS_BEFORE_NARROWING || passed.len() == known {
                let Some(Sighting { hit, .. }) = search.older(&self.goes_on()).map_err(failure)? else {
                    return Ok(line.map(|(_, landing)| landing));
                };
                let (pc, is_in_call) = (pc_of(&hit), lines.is_in_call(&hit));
                (before, hits) = (hit.position, hits + 1);
                match (lines.begun_at(pc), &line) {
                    (Some((source, _)), Some((wanted, _))) if source != *wanted && is_in_call => break 'search hit,
                    (Some((source, hidden)), _) if is_in_call => {
                        passed.extend((Some(pc) != entry).then_some(pc));
                        line = Some((source, Landing::step(hit.position, hidden)));
                    }
                    (Some(_), _) => {}
                    (None, _) => passed.extend((Some(pc) != entry).then_some(pc)),
                }
                if is_in_call && Some(pc) == entry {
                    return Ok(Some(line.map_or(Landing::step(hit.position, 0), |(_, landing)| landing)));
                }
            }
        };
        // The search may have passed over the line's very start, which is the first of its places after the line before.
        let Some((wanted, landing)) = line else { return Ok(None) };
        passed.retain(|pc| lines.begun_at(*pc).is_some_and(|(source, _)| source == wanted));
        let starts = self.hits_after(other_line.position, passed.iter().map(|pc| *pc..pc + 1).collect())?;
        let first = starts.iter().find(|hit| hit.position <= landing.position && lines.is_in_call(hit));
        let first = first.and_then(|hit| Some(Landing::step(hit.position, lines.begun_at(pc_of(hit))?.1)));
        Ok(Some(first.unwrap_or(landing)))
    }

    fn run(&self, handle: &SessionHandle, breakpoints: &[Listed], targets: &[Location]) -> Result<Option<Landing>> {
        let places = breakpoints.iter().flat_map(|breakpoint| &breakpoint.locations).chain(targets);
        let watched = |other: Access| {
            let wanted = breakpoints.iter().filter(|it| it.watch.is_some_and(|access| access != other));
            wanted.filter_map(|breakpoint| breakpoint.range.map(moment::addresses)).collect()
        };
        let code = places.map(|place| place.address.0..place.address.0 + 1).collect();
        let watch = Watch { code, stores: watched(Access::Read), loads: watched(Access::Write) };
        let (mut search, mut replay) =
            (self.past.search(watch, self.past.start()..self.past.end()), self.past.replay());
        while let Some(sighting) = search.older(&self.goes_on()).map_err(failure)? {
            // A watchpoint sees only the core, as it does going forwards.
            let Hit { position, deed, doer: Doer::Core { pc, .. } } = sighting.hit else { continue };
            for breakpoint in breakpoints.iter().filter(|breakpoint| is_hit(breakpoint, deed, pc)) {
                let hidden = self.hidden_at(&breakpoint.locations, pc).unwrap_or(0);
                replay.visit(&sighting, &self.goes_on()).map_err(failure)?;
                let reason = if deed == Deed::Execute { Reason::BreakpointHit } else { Reason::Watchpoint };
                let mut stop = Stop { breakpoint_number: Some(breakpoint.breakpoint_number), ..Stop::new(reason) };
                match breakpoint.condition.as_ref().map(|condition| self.holds(condition, &mut replay, hidden)) {
                    Some(Ok(false)) => continue,
                    Some(Err(error)) => stop = stop.noting(format!("The condition could not be evaluated: {error}")),
                    _ => {}
                }
                if deed == Deed::Execute {
                    return Ok(Some(Landing { position, hidden, stop }));
                }
                let Some(position) = self.last_run_of(pc..pc + 1, position)? else { return Ok(None) };
                let subject = Subject::named(handle, &breakpoint.location, self.job).ok();
                let subject = subject.filter(|subject| Some(subject.range) == breakpoint.range);
                let read = |replay: &mut Replay| {
                    subject.as_ref().map(|it| moment::look(replay, |target| it.read(target, &self.programs)))
                };
                let new_value = read(&mut replay);
                self.go(&mut replay, position)?;
                let old_value = read(&mut replay);
                // The store was to a neighbour of a bit field.
                if old_value == new_value && subject.and_then(|it| it.value?.bit_width()).is_some() {
                    continue;
                }
                let (expression, accessed_at) = (breakpoint.location.clone(), Some(self.programs.location(pc)));
                stop.watch = Some(Watched { expression, old_value, new_value, accessed_at });
                return Ok(Some(Landing { position, hidden: 0, stop }));
            }
            if let Some(hidden) = self.hidden_at(targets, pc).filter(|_| deed == Deed::Execute) {
                return Ok(Some(Landing::step(position, hidden)));
            }
        }
        Ok(None)
    }

    /// If one of `places` is at `pc`: how many inlined calls there lie inside the function that it means.
    fn hidden_at(&self, places: &[Location], pc: u32) -> Option<usize> {
        let place = places.iter().find(|place| place.address.0 == pc)?;
        let frames = self.programs.frame_locations(pc, false);
        Some(frames.iter().position(|frame| frame.function == place.function).unwrap_or(0))
    }

    fn holds(&self, condition: &str, replay: &mut Replay, hidden: usize) -> Result<bool> {
        let condition = Expression::parse(condition)?;
        moment::look(replay, |target| {
            let frame = rtos::frame_context(target, &self.programs, None, hidden)?;
            let context = &mut Context::new(&self.programs, target, Some(&frame));
            condition.evaluate(context)?.is_true(context)
        })
    }
}

fn is_hit(breakpoint: &Listed, deed: Deed, pc: u32) -> bool {
    let (address, other) = match deed {
        Deed::Execute => return breakpoint.locations.iter().any(|place| place.address.0 == pc),
        Deed::Load { address } => (address, Access::Write),
        Deed::Store { address, .. } => (address, Access::Read),
    };
    // An access is aligned, so it overlaps a range only if its word does.
    let word = base::AddressRange::new(address & !3, 4);
    breakpoint.watch.is_some_and(|access| access != other) && breakpoint.range.is_some_and(|it| it.overlaps(word))
}

fn pc_of(hit: &Hit) -> u32 {
    if let Doer::Core { pc, .. } = hit.doer { pc } else { 0 }
}

fn without(code: &[Range<u32>], addresses: &BTreeSet<u32>) -> Vec<Range<u32>> {
    let pieces = code.iter().flat_map(|range| {
        let gaps = || addresses.range(range.clone()).copied();
        [range.start].into_iter().chain(gaps().map(|gap| gap + 1)).zip(gaps().chain([range.end]))
    });
    pieces.map(|(start, end)| start..end).filter(|piece| !piece.is_empty()).collect()
}

/// Tells which line an instruction begins, and whether it ran in the call that is being stepped.
struct Lines<'a> {
    programs: &'a Programs,
    /// The present, for its code.
    target: &'a mut dyn Target,
    /// The stack pointer before that call, and the exception that it runs in. None if any call will do.
    call: Option<(Option<u32>, u16)>,
    /// The function that is shown, and those that it is inlined into.
    scope: &'a [Function],
    places: HashMap<u32, Option<(SourceLine, usize)>>,
    calls: HashMap<[u32; 3], Option<u32>>,
}

impl Lines<'_> {
    /// The line, and how many inlined calls there are not shown. All of a call that is stepped over is its call's line.
    fn begun_at(&mut self, pc: u32) -> Option<(SourceLine, usize)> {
        let (programs, scope) = (self.programs, self.scope);
        let find = || {
            let chain = programs.inline_chain(pc);
            match chain.iter().position(|function| scope.contains(function)) {
                Some(depth @ 1..) => {
                    Some((chain[depth - 1].call_site.clone()?, depth.min(programs.unentered_inline_frames(pc))))
                }
                _ => programs.line_at(pc).filter(|it| it.is_stmt && it.range.start == pc).map(|it| (it.source, 0)),
            }
        };
        self.places.entry(pc).or_insert_with(find).clone()
    }

    fn is_in_call(&mut self, hit: &Hit) -> bool {
        let (Some((cfa, handled)), Doer::Core { pc, sp, frame_pointer, exception, .. }) = (self.call, hit.doer) else {
            return true;
        };
        let registers = [pc, sp, frame_pointer];
        let found = self.calls.entry(registers).or_insert_with(|| {
            let stack = unwind::unwind(&mut AtHit { present: &mut *self.target, registers }, self.programs, 1);
            stack.ok()?.frames.first()?.cfa
        });
        exception == handled && (cfa.is_none() || *found == cfa)
    }
}

/// The PC, the stack pointer and the frame pointer of a hit, which are enough to find where its frame begins.
struct AtHit<'a> {
    present: &'a mut dyn Target,
    registers: [u32; 3],
}

impl Target for AtHit<'_> {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.present.read(address, buffer)
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        let known = [CoreRegister::PC, CoreRegister::SP, CoreRegister::R(7)].iter().position(|it| *it == register);
        known.map_or_else(|| self.present.register(register), |index| Ok(self.registers[index]))
    }
}
