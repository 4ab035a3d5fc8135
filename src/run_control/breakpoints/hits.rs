//! What happens when a breakpoint or watchpoint is hit.

use schemars::JsonSchema;
use serde::Serialize;

use super::Site;
use crate::analysis::value::{Context, Datum, Limits, Value};
use crate::console::Source;
use crate::firmware::Location;
use crate::session::{Reason, Session, Stop, Width};
use base::{AddressRange, Result};

#[derive(Clone, Serialize, JsonSchema)]
pub struct Watched {
    pub expression: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_value: Option<Datum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_value: Option<Datum>,
    /// The instruction before the halt. Real cores may halt a few instructions after the access.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accessed_at: Option<Location>,
}

impl Session {
    /// The stop that the breakpoints at `pc` call for, if any does.
    pub(crate) fn on_breakpoint(&mut self, pc: u32) -> Result<Option<Stop>> {
        if Some(pc) == self.main_address() {
            self.breakpoints.before_main = false;
        }
        let here = self.breakpoints.enabled().filter_map(|breakpoint| {
            let Site::Code(resolved) = &breakpoint.place else { return None };
            let index = resolved.locations.iter().position(|location| location.address.0 == pc)?;
            Some((breakpoint.number, resolved.inline_depths[index]))
        });
        let mut first = None;
        for (number, depth) in here.collect::<Vec<_>>() {
            self.hidden_inline_frames = depth;
            first = first.or(self.on_hit(number, Reason::BreakpointHit)?.map(|stop| (stop, depth)));
        }
        self.hidden_inline_frames = first.as_ref().map_or(0, |(_, depth)| *depth);
        Ok(first.map(|(stop, _)| stop))
    }

    pub(crate) fn on_watchpoint(&mut self, pc: u32) -> Result<Option<Stop>> {
        let matched = self.core()?.matched_watches()?;
        let hit = self.breakpoints.enabled().filter_map(|breakpoint| {
            let Site::Data { range, access, .. } = &breakpoint.place else { return None };
            let is_hit = matched.iter().any(|(block, kind)| kind == access && range.covers(*block));
            is_hit.then(|| (breakpoint.number, breakpoint.request.location.clone()))
        });
        let mut first = None;
        for (number, expression) in hit.collect::<Vec<_>>() {
            let (old_value, new_value) = self.reread_watched(self.breakpoints.index_of(number)?)?;
            let accessed_at = self.programs.frame_locations(pc, true).into_iter().next();
            let watch = Some(Watched { expression, old_value, new_value, accessed_at });
            first = first.or(self.on_hit(number, Reason::Watchpoint)?.map(|stop| Stop { watch, ..stop }));
        }
        Ok(first)
    }

    fn on_hit(&mut self, number: u32, reason: Reason) -> Result<Option<Stop>> {
        let index = self.breakpoints.index_of(number)?;
        let (condition, log) = (self.breakpoints.all[index].condition.clone(), self.breakpoints.all[index].log.clone());
        let mut stop = Some(Stop { breakpoint_number: Some(number), ..Stop::new(reason) });
        match condition.map(|condition| self.in_frame(|context| condition.evaluate(context)?.is_true(context))) {
            Some(Ok(false)) => return Ok(None),
            Some(Err(error)) => {
                stop = stop.map(|stop| stop.noting(format!("The condition could not be evaluated: {error}")))
            }
            _ => {
                if let Some(log) = log {
                    let line = self.in_frame(|context| Ok(log.format(context)))?;
                    // What the firmware printed before this point comes first.
                    self.drain_console()?;
                    self.console.append(Source::LogPoint, &format!("{}\n", line.trim_end_matches('\n')));
                    stop = None;
                }
            }
        }
        self.breakpoints.all[index].hits += 1;
        if self.breakpoints.all[index].request.temporary {
            self.breakpoints.all.remove(index);
        }
        Ok(stop)
    }

    /// Takes the values that the next hits will be compared with, since a halted core's memory may have been written.
    pub(crate) fn breakpoints_before_run(&mut self) -> Result<()> {
        (0..self.breakpoints.all.len()).try_for_each(|index| self.reread_watched(index).map(drop))
    }

    /// A watchpoint's value as it was and as it is now.
    fn reread_watched(&mut self, index: usize) -> Result<(Option<Datum>, Option<Datum>)> {
        let Site::Data { range, value, .. } = &self.breakpoints.all[index].place else { return Ok((None, None)) };
        let now = self.watched_value(*range, value.clone().as_ref())?;
        let Site::Data { last, .. } = &mut self.breakpoints.all[index].place else { return Ok((None, None)) };
        Ok((std::mem::replace(last, now.clone()), now))
    }

    /// None where reading would have a side effect.
    pub(crate) fn watched_value(&mut self, range: AddressRange, value: Option<&Value>) -> Result<Option<Datum>> {
        if self.chip.read_side_effect(range).is_some() {
            return Ok(None);
        }
        let programs = self.programs.clone();
        Ok(Some(match value {
            Some(value) => value.render(&mut Context::new(&programs, self, None), Limits::BRIEF).value,
            None => {
                let width = [Width::Byte, Width::Half].into_iter().find(|width| width.bytes() == range.length);
                Datum::Unsigned(self.read_sized(range.start(), width.unwrap_or(Width::Word))?.into())
            }
        }))
    }
}
