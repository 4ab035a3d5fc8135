//! Samples whole call stacks, for a flame graph.

use std::collections::BTreeMap;

use inferno::flamegraph;

use super::profile::{check_running, summarise};
use super::{Achieved, Profile, Schedule, pace};
use crate::analysis::unwind::unwind;
use crate::firmware::Location;
use crate::session::{Session, SessionHandle};
use base::{Address, Error, ErrorCode, Job, Result};

/// Unwinding further would keep the core stopped for longer than the outer frames are worth.
const DEEPEST: usize = 64;

/// How many samples had each stack, which is its functions from the outermost, joined by semicolons.
pub struct CallStacks(BTreeMap<String, usize>);

/// Stops the core for each sample.
pub fn call_stacks(handle: &SessionHandle, schedule: Schedule, job: &Job) -> Result<(CallStacks, Profile, Achieved)> {
    let programs = handle.run(job, |session| {
        session.settings.policy.check_halt("sampling call stacks")?;
        check_running(session).map(|()| session.programs.clone())
    })?;
    let take = |halted: &mut Session| {
        let programs = halted.programs.clone();
        let stack = unwind(halted.target(), &programs, DEEPEST)?;
        Ok(stack.frames.iter().map(|frame| (frame.pc, frame.is_caller())).collect::<Vec<_>>())
    };
    let (samples, achieved) = pace::sample(handle, schedule.dithered(), job, move |session| session.paused(take))?;
    let (mut by_address, mut innermost, mut by_name) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    samples.into_iter().for_each(|(_, frames)| *by_address.entry(frames).or_insert(0) += 1);
    for (frames, count) in by_address {
        let Some((pc, _)) = frames.first() else { continue };
        *innermost.entry(*pc).or_insert(0) += count;
        let names_at = |&(pc, is_caller): &(u32, bool)| {
            programs.frame_locations(pc, is_caller).into_iter().map(move |location| name_of(location, pc))
        };
        let mut names: Vec<String> = frames.iter().flat_map(names_at).collect();
        names.reverse();
        *by_name.entry(names.join(";")).or_insert(0) += count;
    }
    Ok((CallStacks(by_name), summarise(&innermost, &programs, true), achieved))
}

/// A name such as `<[u8; 4]>::fill` must stay one frame, on one line.
fn name_of(location: Location, pc: u32) -> String {
    location.function.unwrap_or_else(|| Address(pc).to_string()).replace(';', ",").replace(char::is_control, " ")
}

impl CallStacks {
    /// The text that flame graph tools read.
    pub fn folded(&self) -> String {
        self.0.iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
    }

    /// An SVG file.
    pub fn flame_graph(&self) -> Result<Vec<u8>> {
        let (mut options, mut svg) = (flamegraph::Options::default(), Vec::new());
        options.deterministic = true;
        flamegraph::from_lines(&mut options, self.folded().lines(), &mut svg)
            .map_err(|cause| Error::new(ErrorCode::Internal, format!("cannot draw the flame graph: {cause}")))?;
        Ok(svg)
    }
}
