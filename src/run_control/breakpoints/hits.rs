//! What happens when a breakpoint or watchpoint is hit.

use super::traps::main_address;
use super::{Breakpoints, Site};
use crate::analysis::value::{Context, Datum, Limits, Value};
use crate::console::{Consoles, Source};
use crate::probe::Width;
use crate::run_control::{Debuggee, Reason, Stop, Watched};
use base::{AddressRange, Result};

impl Breakpoints {
    /// The stop that the breakpoints at `pc` call for, if any does.
    pub(in crate::run_control) fn on_breakpoint(
        &mut self,
        target: &mut Debuggee,
        consoles: &mut Consoles,
        pc: u32,
    ) -> Result<Option<Stop>> {
        if Some(pc) == main_address(target) {
            self.before_main = false;
        }
        let here = self.enabled().filter_map(|breakpoint| {
            let Site::Code(resolved) = &breakpoint.place else { return None };
            let index = resolved.locations.iter().position(|location| location.address.0 == pc)?;
            Some((breakpoint.number, resolved.inline_depths[index]))
        });
        let mut first = None;
        for (number, depth) in here.collect::<Vec<_>>() {
            *target.hidden_inline_frames = depth;
            first = first.or(self.on_hit(target, consoles, number, Reason::BreakpointHit)?.map(|stop| (stop, depth)));
        }
        *target.hidden_inline_frames = first.as_ref().map_or(0, |(_, depth)| *depth);
        Ok(first.map(|(stop, _)| stop))
    }

    pub(in crate::run_control) fn on_watchpoint(
        &mut self,
        target: &mut Debuggee,
        consoles: &mut Consoles,
        pc: u32,
    ) -> Result<Option<Stop>> {
        let matched = target.core.matched_watches()?;
        let hit = self.enabled().filter_map(|breakpoint| {
            let Site::Data { range, access, .. } = &breakpoint.place else { return None };
            let is_hit = matched.iter().any(|(block, kind)| kind == access && range.covers(*block));
            is_hit.then(|| (breakpoint.number, breakpoint.request.location.clone()))
        });
        let mut first = None;
        for (number, expression) in hit.collect::<Vec<_>>() {
            let (old_value, new_value) = self.reread_watched(target, self.index_of(number)?)?;
            let accessed_at = target.programs.frame_locations(pc, true).into_iter().next();
            let watch = Some(Watched { expression, old_value, new_value, accessed_at });
            first =
                first.or(self.on_hit(target, consoles, number, Reason::Watchpoint)?.map(|stop| Stop { watch, ..stop }));
        }
        Ok(first)
    }

    fn on_hit(
        &mut self,
        target: &mut Debuggee,
        consoles: &mut Consoles,
        number: u32,
        reason: Reason,
    ) -> Result<Option<Stop>> {
        let index = self.index_of(number)?;
        let (condition, log) = (self.all[index].condition.clone(), self.all[index].log.clone());
        let mut stop = Some(Stop { breakpoint_number: Some(number), ..Stop::new(reason) });
        match condition.map(|condition| target.in_frame(|context| condition.evaluate(context)?.is_true(context))) {
            Some(Ok(false)) => return Ok(None),
            Some(Err(error)) => {
                stop = stop.map(|stop| stop.noting(format!("The condition could not be evaluated: {error}")))
            }
            _ => {
                if let Some(log) = log {
                    let line = target.in_frame(|context| Ok(log.format(context)))?;
                    // What the firmware printed before this point comes first.
                    consoles.drain(&mut target.core)?;
                    consoles.log.append(Source::LogPoint, &format!("{}\n", line.trim_end_matches('\n')));
                    stop = None;
                }
            }
        }
        self.all[index].hits += 1;
        if self.all[index].request.temporary {
            self.all.remove(index);
        }
        Ok(stop)
    }

    /// Takes the values that the next hits will be compared with, since a halted core's memory may have been written.
    pub(in crate::run_control) fn before_run(&mut self, target: &mut Debuggee) -> Result<()> {
        (0..self.all.len()).try_for_each(|index| self.reread_watched(target, index).map(drop))
    }

    /// A watchpoint's value as it was and as it is now.
    fn reread_watched(&mut self, target: &mut Debuggee, index: usize) -> Result<(Option<Datum>, Option<Datum>)> {
        let Site::Data { range, value, .. } = &self.all[index].place else { return Ok((None, None)) };
        let now = watched_value(target, *range, value.as_ref())?;
        let Site::Data { last, .. } = &mut self.all[index].place else { return Ok((None, None)) };
        Ok((std::mem::replace(last, now.clone()), now))
    }
}

/// None where reading would have a side effect.
pub(super) fn watched_value(
    target: &mut Debuggee,
    range: AddressRange,
    value: Option<&Value>,
) -> Result<Option<Datum>> {
    if target.chip.read_side_effect(range).is_some() {
        return Ok(None);
    }
    let programs = target.programs;
    Ok(Some(match value {
        Some(value) => value.render(&mut Context::new(programs, target, None), Limits::BRIEF).value,
        None => {
            let width = [Width::Byte, Width::Half].into_iter().find(|width| width.bytes() == range.length);
            Datum::Unsigned(target.core.read_sized(range.start(), width.unwrap_or(Width::Word))?.into())
        }
    }))
}
