//! When each of HRTIM's events next comes. Every counter that the model has is periodic, so each event is too.

use super::{CMP, CR, DT, Hrtim, MCR, PER, REP, RSTR, SET};
use crate::peripherals::{field, is_set};

const CONT: u32 = 3;
const RETRIG: u32 = 4;
const HALF: u32 = 5;
const COUNTS: u32 = 16;
const MASTER_UPDATES_ON_REPETITION: u32 = 29;
const UPDATES_ON_REPETITION: u32 = 17;
const UPDATES_ON_ROLL_OVER: u32 = 18;
const UPDATES_WITH_MASTER: u32 = 24;
/// The bit of RSTxR for the master's period, which its four compares follow.
const FIRST_MASTER_RESET: u32 = 4;

/// An event that comes in `next` ticks, which is at least one, and then once in each `period`.
#[derive(Clone, Copy, PartialEq)]
pub struct Train {
    pub period: u64,
    pub next: u64,
}

impl Train {
    /// How often it comes within so many ticks.
    pub fn count(self, ticks: u64) -> u64 {
        ticks.checked_sub(self.next).map_or(0, |rest| rest / self.period + 1)
    }

    pub fn last(self, ticks: u64) -> Option<u64> {
        Some(self.next + self.count(ticks).checked_sub(1)? * self.period)
    }
}

/// What an event does to an output. One that both sets and resets it toggles it.
#[derive(Clone, Copy)]
pub struct Action {
    pub train: Train,
    pub sets: bool,
    pub resets: bool,
}

impl Hrtim {
    /// The ticks in so many steps of a unit's counter.
    pub(super) fn span(&self, unit: usize, steps: u32) -> u64 {
        self.fine(u64::from(steps & 0xFFFF) << field(self.get(unit, CR), 0, 3))
    }

    /// The ticks in so many 32nds of a cycle.
    pub(super) fn fine(&self, parts: u64) -> u64 {
        (parts << self.resolution()) >> 5
    }

    pub(super) fn is_counting(&self, unit: usize) -> bool {
        is_set(self.get(0, MCR), COUNTS + unit as u32)
    }

    /// The start of a unit's next cycle: its own roll-over, or the one event of the master that resets it.
    pub(super) fn cycle(&self, unit: usize) -> Option<Train> {
        let (control, own) = (self.get(unit, CR), self.span(unit, self.get(unit, PER)));
        match if unit == 0 { 0 } else { self.get(unit, RSTR) } {
            _ if !self.is_counting(unit) || own == 0 => None,
            0 => is_set(control, CONT).then(|| Train { period: own, next: own - self.units[unit].ticks % own }),
            source if source.is_power_of_two() => {
                let reset = self.event(0, source.ilog2().checked_sub(FIRST_MASTER_RESET).filter(|&it| it <= 4)?)?;
                let is_cut_short = own >= reset.period && (is_set(control, CONT) || is_set(control, RETRIG));
                (is_cut_short || own <= reset.period && !is_set(control, CONT)).then_some(reset)
            }
            _ => None,
        }
    }

    /// A unit's period, which is number 0, or one of its four compares.
    pub(super) fn event(&self, unit: usize, number: u32) -> Option<Train> {
        let (Train { period, next }, top) = (self.cycle(unit)?, self.get(unit, PER) & 0xFFFF);
        let steps = match number {
            0 => top,
            1 if is_set(self.get(unit, CR), HALF) => top / 2,
            _ => self.get(unit, CMP[number as usize - 1]) & 0xFFFF,
        };
        let at = self.span(unit, steps);
        (steps <= top && at <= period).then(|| Train { period, next: (next + at - 1) % period + 1 })
    }

    pub(super) fn repetition(&self, unit: usize) -> Option<Train> {
        let (Train { period, next }, cycles) = (self.cycle(unit)?, u64::from(self.get(unit, REP) & 0xFF) + 1);
        Some(Train { period: period * cycles, next: next + period * (cycles - 1 - self.units[unit].cycles % cycles) })
    }

    /// The next transfer of a unit's preloaded registers.
    pub(super) fn update(&self, unit: usize) -> Option<Train> {
        let when = |bit, train: Option<Train>| train.filter(|_| is_set(self.get(unit, CR), bit));
        match unit {
            _ if self.holds_updates(unit) => None,
            0 => when(MASTER_UPDATES_ON_REPETITION, self.repetition(0)),
            _ => [
                when(UPDATES_ON_REPETITION, self.repetition(unit)),
                when(UPDATES_ON_ROLL_OVER, self.cycle(unit)),
                when(UPDATES_WITH_MASTER, self.update(0)),
            ]
            .into_iter()
            .flatten()
            .min_by_key(|train| train.next),
        }
    }

    /// Each bit of a unit's ISR that an event sets.
    pub(super) fn flags(&self, unit: usize) -> impl Iterator<Item = (u32, Train)> {
        let compares = (0..4).map(move |bit| (bit, self.event(unit, bit + 1)));
        let others = [(4, self.repetition(unit)), (6, self.update(unit)), (13, self.cycle(unit).filter(|_| unit > 0))];
        compares.chain(others).filter_map(|(bit, train)| Some((bit, train?)))
    }

    pub(super) fn actions(&self, unit: usize, output: usize) -> Vec<Action> {
        let [sets, resets] = [0, 4].map(|register| self.get(unit, SET + 8 * output as u32 + register));
        let action = |bit| {
            let train = match bit {
                1 => self.cycle(unit).filter(|_| self.get(unit, RSTR) != 0),
                2..7 => self.event(unit, bit - 2),
                7..12 => self.event(0, bit - 7),
                _ => self.update(unit),
            };
            Some(Action { train: train?, sets: is_set(sets, bit), resets: is_set(resets, bit) })
        };
        (1..12).chain([31]).filter(|&bit| is_set(sets | resets, bit)).filter_map(action).collect()
    }

    /// The ticks for which both outputs are off after the first one's reference has risen, and after it has fallen.
    pub(super) fn dead_times(&self, unit: usize) -> [u64; 2] {
        let setting = self.get(unit, DT);
        [0, 16].map(|shift| self.fine(u64::from(field(setting, shift, 9)) << (2 + field(setting, 10, 3))))
    }
}
