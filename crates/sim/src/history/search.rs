//! Searching the past backwards.
//!
//! A replay runs only forwards. So a stretch is replayed in a few pieces, each of which is watched until it has had a
//! fair number of hits. Pieces with more are divided in turn, and only once the search has come back to them.

use std::ops::Range;
use std::sync::Arc;

use super::{Checkpoint, Past, Position, Replay, contents};
use crate::cpu::{Hit, Watch};
use crate::error::Result;
use crate::machine::MachineState;
use crate::time::Time;

const PIECES: u64 = 8;
const HITS_PER_PIECE: usize = 2048;

/// A hit, with a checkpoint not long before it.
#[derive(Clone)]
pub struct Sighting {
    pub hit: Hit,
    pub(super) after: Arc<Checkpoint>,
}

enum Piece {
    Searched(Arc<Checkpoint>, Vec<Hit>),
    Crowded { start: Arc<Checkpoint>, end: Position, has_changed: bool },
}

pub struct Search {
    replay: Replay,
    watch: Watch,
    within: Range<Position>,
    /// How many stretches are left, and what is left of the one after them.
    stretches: usize,
    pieces: Vec<Piece>,
    effort: u64,
    spent: u64,
    is_skimming: bool,
    /// The end of the newest stretch that was passed over for lack of effort.
    pub skipped_before: Option<Time>,
    /// The newest stretch in which watched memory changed with no store, as when flash is erased.
    pub changed_otherwise: Option<Range<Time>>,
}

impl Past {
    /// Looks for hits from the end of `within` back to its start.
    pub fn search(&self, watch: Watch, within: Range<Position>) -> Search {
        Search {
            replay: self.replay(),
            watch,
            stretches: self.stretch_at(within.end) + 1,
            within,
            pieces: Vec::new(),
            effort: u64::MAX,
            spent: 0,
            is_skimming: false,
            skipped_before: None,
            changed_otherwise: None,
        }
    }

    /// The first few hits from `position` on.
    pub fn first_hits(&self, watch: &Watch, position: Position, goes_on: &dyn Fn() -> bool) -> Result<Vec<Hit>> {
        let (mut replay, mut reach) = (self.replay(), Time::from_micros(1));
        replay.go_to(position, goes_on)?;
        loop {
            let hits = replay.watch_until(watch, Position::at(position.at + reach), HITS_PER_PIECE, goes_on)?;
            if !hits.is_empty() || position.at + reach >= self.end().at {
                return Ok(hits);
            }
            reach = reach + reach;
        }
    }
}

impl Replay {
    fn watch_until(
        &mut self,
        watch: &Watch,
        end: Position,
        most: usize,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<Vec<Hit>> {
        self.machine.with_soc(|soc| soc.memory.watch(watch, most));
        self.advance_to(end, goes_on)?;
        Ok(self.machine.cache.spy.take().map(|spy| spy.hits).unwrap_or_default())
    }
}

impl Search {
    /// Once it has [spent](Search::spent) so much, it replays only stretches at whose end the stored memory differs.
    #[must_use]
    pub fn with_effort(self, effort: u64) -> Search {
        Search { effort, ..self }
    }

    /// While it skims, it passes over any time at whose end the stored memory is the same, whatever the effort.
    pub fn skim(&mut self, is_on: bool) {
        self.is_skimming = is_on;
    }

    /// Whether the next hit would take a replay of another stretch.
    pub fn is_between_stretches(&self) -> bool {
        self.pieces.iter().all(|piece| matches!(piece, Piece::Searched(_, hits) if hits.is_empty()))
    }

    /// What it has replayed, as the number of cycles that would take as long to interpret.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// The next older hit.
    pub fn older(&mut self, goes_on: &dyn Fn() -> bool) -> Result<Option<Sighting>> {
        loop {
            match self.pieces.pop() {
                Some(Piece::Searched(after, mut hits)) => {
                    let Some(hit) = hits.pop() else { continue };
                    self.pieces.push(Piece::Searched(Arc::clone(&after), hits));
                    return Ok((hit.position >= self.within.start).then_some(Sighting { hit, after }));
                }
                Some(Piece::Crowded { end, has_changed: false, .. }) if self.is_skimming => {
                    self.skipped_before.get_or_insert(end.at);
                }
                Some(Piece::Crowded { start, end, .. }) => self.divide(start, end, goes_on)?,
                None if self.stretches == 0 => return Ok(None),
                None => {
                    self.stretches -= 1;
                    self.open_stretch(goes_on)?;
                }
            }
        }
    }

    fn open_stretch(&mut self, goes_on: &dyn Fn() -> bool) -> Result<()> {
        let stretches = Arc::clone(&self.replay.past.stretches);
        let (stretch, Watch { code, stores, loads }) = (&stretches[self.stretches], &self.watch);
        let Some(next) = stretches.get(self.stretches + 1).filter(|_| stretch.end >= self.within.start) else {
            return Ok(());
        };
        let (before, after) = (&stretch.start.state, &next.start.state);
        let has_changed = self.differ(before, after);
        let may_store = stores.iter().any(|range| stretch.written.may_include(&before.memory, range));
        let end = stretch.end.min(self.within.end);
        if may_store && !has_changed && (self.is_skimming || self.spent >= self.effort) {
            self.skipped_before.get_or_insert(end.at);
        } else if may_store || !code.is_empty() || !loads.is_empty() {
            self.spent += stretch.effort();
            self.divide(Arc::clone(&stretch.start), end, goes_on)?;
            if end == stretch.end {
                self.replay.check(stretch)?;
            }
        }
        if has_changed && self.pieces.is_empty() && end == stretch.end {
            self.changed_otherwise.get_or_insert(stretch.start.position.at..end.at);
        }
        Ok(())
    }

    fn divide(&mut self, mut start: Arc<Checkpoint>, end: Position, goes_on: &dyn Fn() -> bool) -> Result<()> {
        let (first, span) = (start.position, end.at - start.position.at);
        self.replay.load(&start);
        for piece in 1..=PIECES {
            let stop =
                if piece == PIECES { end } else { Position::at(first.at + Time(span.0 / PIECES * piece)).min(end) };
            let mut hits = self.replay.watch_until(&self.watch, stop, HITS_PER_PIECE, goes_on)?;
            let reached = self.replay.position();
            if hits.len() >= HITS_PER_PIECE && start.position == first && reached >= end {
                // They came at one instant, from a debugger or a DMA controller, so dividing gets nowhere.
                self.replay.load(&start);
                hits = self.replay.watch_until(&self.watch, end, usize::MAX, goes_on)?;
                self.pieces.push(Piece::Searched(Arc::clone(&start), hits));
            } else if hits.len() >= HITS_PER_PIECE {
                let has_changed = self.differ(&start.state, &self.replay.machine.state);
                self.pieces.push(Piece::Crowded { start: Arc::clone(&start), end: reached, has_changed });
            } else if !hits.is_empty() {
                self.pieces.push(Piece::Searched(Arc::clone(&start), hits));
            }
            if reached >= end {
                break;
            }
            start = self.replay.machine.checkpoint_at(reached);
        }
        Ok(())
    }

    fn differ(&self, before: &MachineState, after: &MachineState) -> bool {
        self.watch.stores.iter().any(|range| contents(before, range) != contents(after, range))
    }
}
