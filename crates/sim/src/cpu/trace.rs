//! The optional record of execution: the most recent events, and how often each instruction ran.

use std::collections::{BTreeMap, VecDeque};

/// Instructions counted together, a halfword each.
const PAGE_SLOTS: u32 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceEntry {
    pub address: u32,
    pub kind: TraceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceKind {
    Plain,
    /// Failed the condition of its IT block.
    Skipped,
    /// A branch that was taken.
    Jump {
        target: u32,
    },
    Call {
        target: u32,
    },
    /// A handler that goes straight on to another has its EXC_RETURN value as the target.
    Return {
        target: u32,
    },
    Faulted,
    /// Not an instruction: the address is the handler's.
    Exception {
        number: u16,
    },
    /// Not an instruction: the address is the reset handler's.
    Reset,
}

#[derive(Clone, Debug)]
pub struct Trace {
    depth: usize,
    recent: VecDeque<TraceEntry>,
    /// Page numbers with their counts. The page in use is kept first.
    pages: Vec<(u32, Box<[u64]>)>,
    jumps: BTreeMap<(u32, u32), u64>,
    total: u64,
}

impl Trace {
    /// Records coverage, and the last `depth` events.
    pub fn new(depth: usize) -> Trace {
        Trace { depth, recent: VecDeque::new(), pages: Vec::new(), jumps: BTreeMap::new(), total: 0 }
    }

    /// The last events, oldest first.
    pub fn recent(&self) -> impl DoubleEndedIterator<Item = TraceEntry> + '_ {
        self.recent.iter().copied()
    }

    /// Each instruction that ran to its end and how often, by address.
    pub fn coverage(&self) -> Vec<(u32, u64)> {
        let counted = self.pages.iter().flat_map(|(page, counts)| (page * PAGE_SLOTS..).zip(counts.iter().copied()));
        let mut covered: Vec<_> = counted.filter(|&(_, count)| count != 0).map(|(at, count)| (at * 2, count)).collect();
        covered.sort_unstable();
        covered
    }

    /// How often each branch was taken, by its address and its target.
    pub fn jumps(&self) -> &BTreeMap<(u32, u32), u64> {
        &self.jumps
    }

    /// Instructions seen, skipped and faulting ones included.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub(super) fn record(&mut self, entry: TraceEntry) {
        self.recent.push_back(entry);
        if self.recent.len() > self.depth {
            self.recent.pop_front();
        }
        match entry.kind {
            TraceKind::Exception { .. } | TraceKind::Reset => return,
            TraceKind::Skipped | TraceKind::Faulted => {}
            _ => self.count(entry, 1),
        }
        self.total += 1;
    }

    /// Whether it can [repeat](Trace::repeat) so many instructions.
    pub(super) fn remembers(&self, instructions: usize) -> bool {
        instructions <= self.recent.len()
    }

    /// Records that the last `instructions` ran so many more times.
    pub(super) fn repeat(&mut self, instructions: usize, times: u64) {
        let lap: Vec<_> = self.recent.range(self.recent.len() - instructions..).copied().collect();
        for entry in lap.iter().filter(|entry| entry.kind != TraceKind::Skipped) {
            self.count(*entry, times);
        }
        self.total += instructions as u64 * times;
        for _ in 0..times.min(self.depth.div_ceil(instructions) as u64) {
            self.recent.extend(&lap);
        }
        self.recent.drain(..self.recent.len().saturating_sub(self.depth));
    }

    /// Says where the exception return just recorded has led.
    pub(super) fn resolve_return(&mut self, target: u32) {
        if let Some(entry) = self.recent.back_mut() {
            entry.kind = TraceKind::Return { target };
        }
    }

    /// Takes back the fault just recorded, and records this in its place.
    pub(super) fn revise_last(&mut self, kind: Option<TraceKind>, address: u32) {
        self.recent.pop_back();
        self.total -= 1;
        if let Some(kind) = kind {
            self.record(TraceEntry { address, kind });
        }
    }

    fn count(&mut self, entry: TraceEntry, times: u64) {
        if let TraceKind::Jump { target } = entry.kind {
            *self.jumps.entry((entry.address, target)).or_default() += times;
        }
        let halfword = entry.address / 2;
        let page = halfword / PAGE_SLOTS;
        let found = self.pages.iter().position(|(number, _)| *number == page).unwrap_or_else(|| {
            self.pages.push((page, vec![0; PAGE_SLOTS as usize].into()));
            self.pages.len() - 1
        });
        self.pages.swap(0, found);
        self.pages[0].1[(halfword % PAGE_SLOTS) as usize] += times;
    }
}
