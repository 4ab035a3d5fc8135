//! Finds where the core spends its time by sampling its program counter.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::statistics::rounded;
use super::{Achieved, Schedule, pace};
use crate::analysis::Target;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::cortex_m::scs::DWT_PCSR;
use crate::firmware::{Location, Programs};
use crate::session::{Session, SessionHandle};
use base::{Address, Error, ErrorCode, Job, Means, Result};

const HOTTEST: usize = 10;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Profile {
    /// The core has no PC sampling register, so it was stopped for a moment at each sample.
    pub halted_to_sample: bool,
    pub functions: Vec<HotFunction>,
    pub lines: Vec<HotLine>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct HotFunction {
    pub function: String,
    pub samples: usize,
    pub percent: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct HotLine {
    #[serde(flatten)]
    pub location: Location,
    pub samples: usize,
    pub percent: f64,
}

pub fn profile(handle: &SessionHandle, schedule: Schedule, job: &Job) -> Result<(Profile, Achieved)> {
    let (programs, must_halt) = handle.run(job, |session| Ok((session.programs.clone(), must_halt(session)?)))?;
    let (samples, achieved) = pace::sample(handle, schedule.dithered(), job, move |session| {
        if must_halt { session.paused(|halted| halted.register(CoreRegister::PC)) } else { session.read_u32(DWT_PCSR) }
    })?;
    let mut counts = BTreeMap::new();
    for (_, pc) in &samples {
        *counts.entry(*pc).or_insert(0) += 1;
    }
    Ok((summarise(&counts, &programs, must_halt), achieved))
}

pub(super) fn check_running(session: &mut Session) -> Result<()> {
    if session.is_halted() {
        return Err(
            Error::new(ErrorCode::Unsupported, "a profile needs a running core").hint_by(Means::Resume, "Start it.")
        );
    }
    Ok(())
}

fn must_halt(session: &mut Session) -> Result<bool> {
    check_running(session)?;
    if session.read_word_or_none(DWT_PCSR).is_some_and(|pc| pc != 0) {
        return Ok(false);
    }
    session.settings.policy.check_halt("profiling a core that has no PC sampling register").map(|()| true)
}

pub(super) fn summarise(counts: &BTreeMap<u32, usize>, programs: &Programs, halted_to_sample: bool) -> Profile {
    let total: usize = counts.values().sum();
    let percent = |samples: usize| rounded(100.0 * samples as f64 / total as f64, 3);
    let mut functions: BTreeMap<String, usize> = BTreeMap::new();
    // Each line with its samples, and the first of its addresses that was seen.
    let mut lines = BTreeMap::new();
    for (&pc, &samples) in counts {
        if pc == u32::MAX {
            *functions.entry("(no PC: halted, in reset or in a low-power mode)".into()).or_default() += samples;
            continue;
        }
        let name = programs.function_at(pc).map_or_else(|| Address(pc).to_string(), |function| function.name);
        *functions.entry(name).or_default() += samples;
        if let Some(span) = programs.line_at(pc) {
            lines.entry((span.source.file, span.source.line)).or_insert((0, pc)).0 += samples;
        }
    }
    let functions = hottest(functions.into_iter().map(|(name, samples)| (samples, name)));
    let line = |(samples, pc)| HotLine { location: programs.location(pc), samples, percent: percent(samples) };
    Profile {
        halted_to_sample,
        functions: functions
            .map(|(samples, function)| HotFunction { function, samples, percent: percent(samples) })
            .collect(),
        lines: hottest(lines.into_values()).map(line).collect(),
    }
}

fn hottest<T>(counted: impl Iterator<Item = (usize, T)>) -> impl Iterator<Item = (usize, T)> {
    let mut counted: Vec<_> = counted.collect();
    counted.sort_by_key(|(samples, _)| Reverse(*samples));
    counted.into_iter().take(HOTTEST)
}
