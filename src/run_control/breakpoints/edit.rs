//! Setting, changing and clearing breakpoints.

use super::traps::check_trappable;
use super::{Access, Breakpoint, Breakpoints, Comparators, Listed, Request, Site, StepTraps, TRIPWIRE, Watch};
use crate::analysis::expr::{Expression, Template};
use crate::limits;
use crate::run_control::Debuggee;
use base::{Error, ErrorCode, Result};

impl Breakpoints {
    /// Sets a breakpoint at all of its places, or at none.
    pub(in crate::run_control) fn set(
        &mut self,
        target: &mut Debuggee,
        step: &StepTraps,
        request: Request,
    ) -> Result<Listed> {
        target.policy.check_halt("setting a breakpoint")?;
        if self.all.len() >= limits::MAX_BREAKPOINTS {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("there are {} breakpoints", limits::MAX_BREAKPOINTS),
            )
            .hint("Clear some."));
        }
        let breakpoint = resolve(target, self.last_number + 1, request, None)?;
        if breakpoint.request.watch.is_some() {
            self.remove_tripwire();
        }
        let listed = self.install(target, step, self.all.len(), breakpoint)?;
        self.last_number += 1;
        Ok(listed)
    }

    /// Sets a breakpoint that callers never see and that never stops the core.
    ///
    /// On code it goes at its first hit. On a word, each hit drains the console, until that has found RTT.
    pub(in crate::run_control) fn set_tripwire(
        &mut self,
        target: &mut Debuggee,
        step: &StepTraps,
        address: u32,
        watch: Option<Access>,
    ) -> Result<()> {
        target.policy.check_halt("setting a breakpoint")?;
        self.remove_tripwire();
        let tripwire = resolve(
            target,
            TRIPWIRE,
            Request { location: format!("*{address:#x}"), watch, ..Request::default() },
            None,
        )?;
        self.install(target, step, 0, tripwire).map(drop)
    }

    /// Changes a breakpoint, which keeps its number and its count of hits.
    pub(in crate::run_control) fn change(
        &mut self,
        target: &mut Debuggee,
        step: &StepTraps,
        number: u32,
        change: impl FnOnce(&mut Request),
    ) -> Result<Listed> {
        let index = self.index_of(number)?;
        let mut request = self.all[index].request.clone();
        change(&mut request);
        // In the frame where the core is now, a local's name may mean another variable, or none.
        let old = &self.all[index];
        let is_same_place = (&request.location, request.watch) == (&old.request.location, old.request.watch);
        let kept = (is_same_place && old.owner().is_some()).then(|| old.place.clone());
        let changed = Breakpoint { hits: old.hits, ..resolve(target, number, request, kept)? };
        let old = self.all.remove(index);
        self.install(target, step, index, changed)
            .or_else(|error| self.install(target, step, index, old).and(Err(error)))
    }

    /// Clears one breakpoint or all of them, and returns the numbers.
    pub(in crate::run_control) fn clear(
        &mut self,
        target: &mut Debuggee,
        step: &StepTraps,
        number: Option<u32>,
    ) -> Result<Vec<u32>> {
        self.remove_tripwire();
        let doomed = match number {
            Some(number) => self.index_of(number).map(|index| index..index + 1)?,
            None => 0..self.all.len(),
        };
        let cleared = self.all.drain(doomed).map(|breakpoint| breakpoint.number).collect();
        self.arm(target, step)?;
        Ok(cleared)
    }

    pub fn list(&self, target: &Debuggee) -> (Vec<Listed>, Comparators) {
        (
            self.all.iter().filter(|breakpoint| breakpoint.number != TRIPWIRE).map(Breakpoint::listed).collect(),
            self.comparator_use(target),
        )
    }

    /// Finds every breakpoint's place in a new build. Returns a note for each that has none.
    pub fn resolve_again(&mut self, target: &mut Debuggee) -> Vec<String> {
        let mut notes = Vec::new();
        self.remove_tripwire();
        for mut old in std::mem::take(&mut self.all) {
            old.end_with_its_frame();
            if matches!(old.place, Site::Ended(_)) {
                self.all.push(old);
                continue;
            }
            let resolved = resolve(target, old.number, old.request.clone(), None);
            let fitted = resolved.and_then(|new| {
                self.all.push(Breakpoint { hits: old.hits, ..new });
                self.check_capacity(target).inspect_err(|_| drop(self.all.pop()))
            });
            if let Err(error) = fitted {
                notes.push(format!("Breakpoint {} is not set in this build: {error}", old.number));
                self.all.push(Breakpoint { place: Site::Lost(error), ..old });
            }
        }
        notes
    }

    fn install(
        &mut self,
        target: &mut Debuggee,
        step: &StepTraps,
        index: usize,
        breakpoint: Breakpoint,
    ) -> Result<Listed> {
        let listed = breakpoint.listed();
        self.all.insert(index, breakpoint);
        let armed = self
            .check_capacity(target)
            .and_then(|()| self.arm(target, step))
            .and_then(|()| target.core.check_comparators());
        tracing::info!(number = listed.breakpoint_number, place = listed.location, result = ?armed, "setting a breakpoint");
        if armed.is_err() {
            self.all.remove(index);
            let _ = self.arm(target, step);
        }
        armed.map(|()| listed)
    }
}

fn resolve(target: &mut Debuggee, number: u32, request: Request, place: Option<Site>) -> Result<Breakpoint> {
    let condition = request.condition.as_deref().map(Expression::parse).transpose()?;
    let log = request.log.as_deref().map(Template::parse).transpose()?;
    let place = match (place, request.watch) {
        (Some(place), _) => place,
        (None, Some(access)) => Site::Data(Watch::new(target, &request.location, access)?),
        (None, None) => Site::Code(target.programs.resolve_breakpoint(&request.location)?),
    };
    let breakpoint = Breakpoint { number, request, condition, log, place, hits: 0, side_effects: Vec::new() };
    for address in breakpoint.addresses() {
        breakpoint
            .condition
            .iter()
            .try_for_each(|condition| condition.check(target.programs, Some(target.chip), Some(address)))?;
        breakpoint.log.iter().try_for_each(|log| log.check(target.programs, Some(target.chip), Some(address)))?;
        check_trappable(target, address)?;
    }
    Ok(breakpoint)
}
