//! Making a moment of the past again, on a machine of its own.

use std::sync::Arc;

use super::{Checkpoint, DebugAccess, Input, Position, Sighting, Stretch, fingerprint};
use crate::cpu::{Schedule, Spy};
use crate::device::Description;
use crate::error::{Error, Result};
use crate::inspection::View;
use crate::machine::{Machine, MachineState};
use crate::time::Time;

/// A replay asks whether to go on after so much work.
const WORK_BETWEEN_QUESTIONS: u64 = 500_000;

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
        let mut replay = self.replay();
        replay.go_to(Position::at(from), goes_on)?;
        replay.machine.with_soc(|soc| soc.memory.clear_cache());
        replay.machine.cache.spy = Some(Box::new(Spy::with_schedule()));
        replay.advance_to(Position::at(to), goes_on)?;
        let mut schedule = replay.machine.cache.spy.take().and_then(|spy| spy.schedule).unwrap_or_default();
        schedule.finish(replay.position().at);
        Ok(schedule)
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
        (self.machine.state, self.machine.logs.recorder) = (checkpoint.state.clone(), checkpoint.recorder.clone());
        self.machine.with_soc(|soc| soc.memory.clear_cache());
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
