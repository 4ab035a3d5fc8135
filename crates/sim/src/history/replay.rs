//! Making a moment of the past again, on a machine of its own.

use std::ops::Range;
use std::sync::Arc;

use super::{Checkpoint, DebugAccess, Input, Position, Sighting, Stretch, fingerprint};
use crate::cpu::{Hit, Schedule, Watch};
use crate::device::Description;
use crate::error::{Error, Result};
use crate::inspection::View;
use crate::machine::{Machine, MachineState};
use crate::time::Time;

/// A replay asks whether to go on after so much work.
const WORK_BETWEEN_QUESTIONS: u64 = 500_000;
/// Bounds the memory of the hits that come with a schedule.
const MOST_HITS: usize = 400_000;

/// What a board has done, up to the moment when this was taken. The board may run on meanwhile.
#[derive(Clone)]
pub struct Past {
    pub(super) chip: Arc<Description>,
    /// Oldest first. The last is empty, and holds the present.
    pub(super) stretches: Arc<[Arc<Stretch>]>,
    pub(super) is_cut_short: bool,
}

impl Past {
    pub fn start(&self) -> Position {
        self.stretches[0].start.position
    }

    pub fn end(&self) -> Position {
        self.present().position
    }

    /// Whether the oldest part has been dropped for room.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// When the first core was halted, or else the end.
    pub fn last_ran(&self) -> Time {
        self.present().recorder.halted_since().unwrap_or(self.end().at).max(self.start().at)
    }

    /// The earliest time from which a replay up to `to` takes about as long as interpreting so many `cycles`.
    pub fn reach_back(&self, to: Time, mut cycles: u64) -> Time {
        let earlier = self.stretches[..=self.stretch_at(Position::at(to))].iter().rev();
        let reached = earlier.take_while(|stretch| {
            let is_affordable = cycles > 0;
            cycles = cycles.saturating_sub(stretch.effort());
            is_affordable
        });
        reached.last().map_or(to, |stretch| stretch.start.position.at)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.stretches.iter().map(|stretch| stretch.bytes()).sum()
    }

    /// A replay that stands at the start.
    pub fn replay(&self) -> Replay {
        let start = &self.stretches[0].start;
        let mut machine = Machine::resuming(Arc::clone(&self.chip), start.state.clone());
        machine.logs.recorder = start.recorder.clone();
        Replay { machine, past: self.clone(), stretch: 0, inputs: start.position.inputs }
    }

    /// Calls `look` on a machine in this state, such as that of a [`Bite`](super::Bite).
    pub fn view_of<R>(&self, state: &MachineState, look: impl FnOnce(&mut View) -> R) -> R {
        look(&mut View(&mut Machine::resuming(Arc::clone(&self.chip), state.clone())))
    }

    /// What the first core ran between two times.
    pub fn schedule(&self, from: Time, to: Time, goes_on: &dyn Fn() -> bool) -> Result<Schedule> {
        Ok(self.schedule_and_hits(from..to, &Watch::default(), goes_on)?.0)
    }

    /// The same, with the hits of that time unless there were too many.
    pub fn schedule_and_hits(
        &self,
        during: Range<Time>,
        watch: &Watch,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<(Schedule, Option<Vec<Hit>>)> {
        let mut replay = self.replay();
        replay.go_to(Position::at(during.start), goes_on)?;
        replay.machine.with_soc(|soc| soc.memory.watch(watch, MOST_HITS));
        replay.machine.cache.spy.iter_mut().for_each(|spy| spy.schedule = Some(Schedule::default()));
        replay.advance_to(Position::at(during.end), goes_on)?;
        let spy = replay.machine.cache.spy.take().unwrap_or_default();
        let mut schedule = spy.schedule.unwrap_or_default();
        schedule.finish(replay.position().at);
        Ok((schedule, Some(spy.hits).filter(|hits| hits.len() < MOST_HITS)))
    }

    fn present(&self) -> &Checkpoint {
        &self.stretches[self.stretches.len() - 1].start
    }

    /// The last stretch that starts no later than `position`, or else the first.
    pub(super) fn stretch_at(&self, position: Position) -> usize {
        self.stretches.partition_point(|stretch| stretch.start.position <= position).saturating_sub(1)
    }
}

pub struct Replay {
    pub(crate) machine: Machine,
    pub(super) past: Past,
    stretch: usize,
    inputs: u64,
}

impl Replay {
    pub fn position(&self) -> Position {
        Position { at: self.machine.now(), inputs: self.inputs }
    }

    /// Goes to any position, by way of the nearest checkpoint. It stops at the ends of the past.
    pub fn go_to(&mut self, target: Position, goes_on: &dyn Fn() -> bool) -> Result<()> {
        let start = Arc::clone(&self.past.stretches[self.past.stretch_at(target)].start);
        self.go_by_way_of(&start, target, goes_on)
    }

    /// Goes to a hit. That is quickest for several if they are visited oldest first.
    pub fn visit(&mut self, sighting: &Sighting, goes_on: &dyn Fn() -> bool) -> Result<()> {
        self.go_by_way_of(&sighting.after, sighting.hit.position, goes_on)
    }

    /// Calls `look` on a copy, since reading a register can change the chip.
    pub fn view<R>(&mut self, look: impl FnOnce(&mut View) -> R) -> R {
        let before = self.machine.checkpoint();
        let seen = look(&mut View(&mut self.machine));
        self.machine.state = before;
        seen
    }

    /// Runs forward through every instruction and input up to `target`, or up to the end of the past.
    pub fn advance_to(&mut self, target: Position, goes_on: &dyn Fn() -> bool) -> Result<()> {
        loop {
            let stretch = Arc::clone(&self.past.stretches[self.stretch]);
            let next = stretch.inputs.get((self.inputs - stretch.start.position.inputs) as usize);
            let due = next.map_or(stretch.end.at, |(at, _)| *at);
            self.tell_spy(self.inputs);
            while !self.machine.run_until(due.min(target.at), &mut { WORK_BETWEEN_QUESTIONS }) {
                goes_on().then_some(()).ok_or(Error::ReplayAbandoned)?;
            }
            if (Position { at: due, inputs: self.inputs }) >= target {
                return Ok(());
            }
            if let Some((_, input)) = next {
                self.apply(input);
                continue;
            }
            self.check(&stretch)?;
            goes_on().then_some(()).ok_or(Error::ReplayAbandoned)?;
            match self.past.stretches.get(self.stretch + 1).cloned() {
                Some(later) if later.follows_gap => self.load(&later.start),
                Some(_) => self.stretch += 1,
                None => return Ok(()),
            }
        }
    }

    /// Fails unless a replay that stands at the end of its stretch has come out as the board did.
    pub(super) fn check(&self, stretch: &Stretch) -> Result<()> {
        let is_same = self.position() == stretch.end && fingerprint(&self.machine.state) == stretch.fingerprint;
        if is_same { Ok(()) } else { Err(Error::ReplayDiverged(stretch.end.at)) }
    }

    pub(super) fn load(&mut self, checkpoint: &Checkpoint) {
        (self.stretch, self.inputs) = (self.past.stretch_at(checkpoint.position), checkpoint.position.inputs);
        let (old, new) = (&self.machine.state, &checkpoint.state);
        // Translating the hot code again would take longer than replaying a stretch.
        let keeps_code = old.other_core.is_none()
            && old.cpu.has_breakpoints_of(&new.cpu)
            && self.machine.cache.finds_same_code(&old.memory, &new.memory);
        (self.machine.state, self.machine.logs.recorder) = (new.clone(), checkpoint.recorder.clone());
        if keeps_code { self.machine.cache.close_lines() } else { self.machine.cache.clear() }
    }

    /// The stretches before this position, and the one that it lies in, cut short here.
    pub(super) fn stretches_so_far(&self, fingerprint: u64) -> (Vec<Arc<Stretch>>, Stretch) {
        let mut current = Stretch { end: self.position(), fingerprint, ..(*self.past.stretches[self.stretch]).clone() };
        current.inputs.truncate((self.inputs - current.start.position.inputs) as usize);
        (self.past.stretches[..self.stretch].to_vec(), current)
    }

    fn go_by_way_of(&mut self, checkpoint: &Checkpoint, target: Position, goes_on: &dyn Fn() -> bool) -> Result<()> {
        if !(checkpoint.position..=target).contains(&self.position()) {
            self.load(checkpoint);
        }
        self.advance_to(target, goes_on)
    }

    fn tell_spy(&mut self, begun: u64) {
        if let Some(spy) = &mut self.machine.cache.spy {
            spy.inputs = (self.inputs, begun);
        }
    }

    fn apply(&mut self, input: &Input) {
        self.tell_spy(self.inputs + 1);
        match input {
            Input::Change(change) => change(&mut self.machine),
            &Input::Access(DebugAccess { core, csw, address, size, value }) => {
                // The debugger was told of a bus error, and the firmware was not.
                let access = |machine: &mut Machine| _ = machine.debug_access_with(csw, address, size, value);
                if core == 0 {
                    access(&mut self.machine);
                } else {
                    self.machine.as_second_core(access);
                    self.machine.follow_core();
                }
            }
        }
        self.inputs += 1;
    }
}
