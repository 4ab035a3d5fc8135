//! A share of the simulated board's one recording, which its user can pause and clear without disturbing others.

use std::collections::BTreeMap;

use crate::limits::TRACE_DEPTH;
use crate::probe::simulator::{Simulator, Trace};

#[derive(Default)]
pub struct Recording {
    /// The board's recording as it was last seen, while this one is on.
    seen: Option<Trace>,
    kept: Trace,
}

impl Recording {
    pub fn is_on(&self) -> bool {
        self.seen.is_some()
    }

    /// What has been collected stays when it is switched off.
    pub fn switch(&mut self, board: &dyn Simulator, on: bool) {
        self.catch_up(board);
        if on && board.trace().is_none() {
            board.restart_trace();
        }
        self.seen = board.trace().filter(|_| on);
    }

    pub fn clear(&mut self, board: &dyn Simulator) {
        self.catch_up(board);
        self.kept = Trace::default();
    }

    /// All that ran while it was on, as of the last [`Recording::catch_up`].
    pub fn kept(&self) -> &Trace {
        &self.kept
    }

    pub fn catch_up(&mut self, board: &dyn Simulator) {
        let (Some(seen), Some(now)) = (&mut self.seen, board.trace()) else { return };
        // Another user has restarted the board's.
        if now.total < seen.total {
            *seen = Trace::default();
        }
        add_growth(&mut self.kept.counts, &seen.counts, &now.counts);
        add_growth(&mut self.kept.jumps, &seen.jumps, &now.jumps);
        let (new, recent) = (now.total - seen.total, &mut self.kept.recent);
        recent.extend(&now.recent[now.recent.len().saturating_sub(new.try_into().unwrap_or(usize::MAX))..]);
        recent.drain(..recent.len().saturating_sub(TRACE_DEPTH));
        self.kept.total += new;
        *seen = now;
    }
}

fn add_growth<K: Ord + Copy>(sums: &mut BTreeMap<K, u64>, before: &BTreeMap<K, u64>, now: &BTreeMap<K, u64>) {
    for (key, count) in now {
        *sums.entry(*key).or_default() += count.saturating_sub(before.get(key).copied().unwrap_or(0));
    }
}
