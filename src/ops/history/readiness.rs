//! How long tasks waited for the core after the kernel had made them ready.

use std::collections::HashMap;
use std::ops::Range;

use crate::analysis::rtos::ReadyMark;
use crate::probe::history::{Deed, Hit, Runner, Schedule, Time, Watch};

pub fn watch(marks: &[(u32, ReadyMark)]) -> Watch {
    let stores = marks.iter().map(|(_, mark)| mark.address..mark.address.saturating_add(4)).collect();
    Watch { stores, ..Watch::default() }
}

pub struct Readiness {
    /// By each task's handle, oldest first: when it became ready, or stopped being so.
    changes: HashMap<u32, Vec<(Time, bool)>>,
    /// A wait that includes a halt, or the time before the scheduler started, is no latency of the firmware's.
    excused: Vec<Range<Time>>,
    end: Time,
}

impl Readiness {
    pub fn new(marks: &[(u32, ReadyMark)], hits: &[Hit], schedule: &Schedule, end: Time) -> Self {
        let by_address: HashMap<_, _> = marks.iter().map(|(handle, mark)| (mark.address, (*handle, mark))).collect();
        let mut changes = HashMap::<_, Vec<_>>::new();
        for hit in hits {
            if let Deed::Store { address, value: value @ 1.., .. } = hit.deed
                && let Some((handle, mark)) = by_address.get(&address)
            {
                changes.entry(*handle).or_default().push((hit.position.at, mark.values.contains(&value)));
            }
        }
        let excused = schedule.slices.iter().filter(|(_, runner)| matches!(runner, Runner::Stopped | Runner::Main));
        Self { changes, excused: excused.map(|(time, _)| time.clone()).collect(), end }
    }

    /// The longest wait of a task that ran in these `slices`, and when it ended. The last may still be going on.
    pub fn worst_wait(&self, handle: u32, slices: &[Range<Time>]) -> Option<(Time, Time)> {
        let next_start = |times: &[Range<Time>], at: Time| {
            times.get(times.partition_point(|time| time.end < at)).map_or(self.end, |time| time.start)
        };
        let (mut worst, mut no_longer_ready) = (None, self.end);
        for &(at, is_ready) in self.changes.get(&handle)?.iter().rev() {
            let ran = next_start(slices, at);
            if !is_ready {
                no_longer_ready = at;
            } else if at < ran && ran <= no_longer_ready.min(next_start(&self.excused, at)) {
                worst = worst.max(Some((ran - at, ran)));
            }
        }
        worst
    }
}
