//! What happens when a breakpoint or watchpoint is hit.

use super::traps::main_address;
use super::{Breakpoint, Breakpoints, Site, TRIPWIRE};
use crate::analysis::value::Context;
use crate::console::{Consoles, RttState, Source};
use crate::run_control::{Debuggee, Reason, Stop, Watched};
use base::Result;

/// How many different side effects are reported for one breakpoint.
const MAX_SIDE_EFFECTS: usize = 4;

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
        Ok(first.map(|(stop, _)| stop).or(self.on_return(target, consoles, pc)?))
    }

    pub(in crate::run_control) fn on_watchpoint(
        &mut self,
        target: &mut Debuggee,
        consoles: &mut Consoles,
        pc: u32,
    ) -> Result<Option<Stop>> {
        let matched = target.core.matched_watches()?;
        let numbers: Vec<_> = self.enabled().map(|breakpoint| breakpoint.number).collect();
        let mut first = None;
        for number in numbers {
            let index = self.index_of(number)?;
            let breakpoint = &mut self.all[index];
            let Site::Data(watch) = &mut breakpoint.place else { continue };
            if !matched.iter().any(|(block, kind)| *kind == watch.access && watch.range.covers(*block)) {
                continue;
            }
            if watch.has_lost_its_frame(target)? {
                first = first.or(breakpoint.leave_scope(consoles));
                continue;
            }
            let (old_value, new_value) = watch.reread(target)?;
            if watch.needs_a_change() && old_value == new_value {
                continue;
            }
            let accessed_at = target.programs.frame_locations(pc, true).into_iter().next();
            let expression = breakpoint.request.location.clone();
            let watch = Some(Watched { expression, old_value, new_value, accessed_at });
            first =
                first.or(self.on_hit(target, consoles, number, Reason::Watchpoint)?.map(|stop| Stop { watch, ..stop }));
        }
        Ok(first)
    }

    /// Ends the watchpoints on the locals of a function that has just returned to `pc`.
    fn on_return(&mut self, target: &mut Debuggee, consoles: &Consoles, pc: u32) -> Result<Option<Stop>> {
        let mut first = None;
        for breakpoint in &mut self.all {
            let Some((address, sp)) = breakpoint.owner().and_then(|owner| owner.returns_to) else { continue };
            if address == pc && sp == target.sp()? {
                first = first.or(breakpoint.leave_scope(consoles));
            }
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
        if number == TRIPWIRE {
            return self.on_tripwire(target, consoles, index).map(|()| None);
        }
        let (condition, log) = (self.all[index].condition.clone(), self.all[index].log.clone());
        let mut stop = Some(Stop { breakpoint_number: Some(number), ..Stop::new(reason) });
        let breakpoint = &mut self.all[index];
        match condition
            .map(|it| breakpoint.evaluate(target, consoles, |context| it.evaluate(context)?.is_true(context)))
        {
            Some(Ok(false)) => return Ok(None),
            Some(Err(error)) => {
                stop = stop.map(|stop| stop.noting(format!("The condition could not be evaluated: {error}")))
            }
            _ => {
                if let Some(log) = log {
                    let line = breakpoint.evaluate(target, consoles, |context| Ok(log.format(context)))?;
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

    fn on_tripwire(&mut self, target: &mut Debuggee, consoles: &mut Consoles, index: usize) -> Result<()> {
        /// A bootloader may use the same word for something else, and must not be slowed down for long.
        const MOST_HITS: u64 = 16;
        let tripwire = &mut self.all[index];
        tripwire.hits += 1;
        let is_done = match &tripwire.place {
            // Start-up code writes zero there while the rest of the control block is still unset.
            Site::Data(watch) if target.core.read_word(watch.range.start())? == 0 => false,
            Site::Data(_) => {
                consoles.drain(&mut target.core)?;
                consoles.reader.status().rtt.state == RttState::Attached
            }
            _ => true,
        };
        if is_done || tripwire.hits >= MOST_HITS {
            self.remove_tripwire();
        }
        Ok(())
    }

    /// Takes the values that the next hits will be compared with, since a halted core's memory may have been written.
    pub(in crate::run_control) fn before_run(&mut self, target: &mut Debuggee) -> Result<()> {
        let mut places = self.all.iter_mut().map(|breakpoint| &mut breakpoint.place);
        places.try_for_each(|place| if let Site::Data(watch) = place { watch.reread(target).map(drop) } else { Ok(()) })
    }
}

impl Breakpoint {
    /// Evaluates its condition or log. The first time that this reads a register with a side effect, the console says so.
    fn evaluate<T>(
        &mut self,
        target: &mut Debuggee,
        consoles: &Consoles,
        work: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Result<T> {
        target.in_frame(|context| {
            let result = work(context.for_user());
            for note in context.notes() {
                if self.side_effects.len() < MAX_SIDE_EFFECTS && !self.side_effects.contains(note) {
                    consoles.log.warn(&format!("at breakpoint {}, {}", self.number, note.trim_end_matches('.')));
                    self.side_effects.push(note.clone());
                }
            }
            result
        })
    }

    /// Ends a watchpoint whose local is gone. That is a stop, unless it was off or would only have logged.
    fn leave_scope(&mut self, consoles: &Consoles) -> Option<Stop> {
        let (number, name, function) = (self.number, &self.request.location, &self.owner()?.function);
        let note = format!("watchpoint {number} on `{name}` has ended, because the frame of {function} is gone");
        let stops = !self.request.disabled && self.log.is_none();
        self.end_with_its_frame();
        if !stops {
            consoles.log.warn(&note);
        }
        stops.then(|| Stop {
            breakpoint_number: Some(number),
            ..Stop::new(Reason::WatchpointScope).noting(format!("The {note}."))
        })
    }
}
