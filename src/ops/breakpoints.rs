//! Setting, changing, clearing and listing breakpoints, log points and watchpoints.

use crate::run_control::breakpoints::{Access, Comparators, Listed, Request};
use crate::session::SessionHandle;
use base::{Job, Result};

/// What to change in a breakpoint. An empty condition or log removes the old one.
#[derive(Default)]
pub struct Change {
    pub location: Option<String>,
    pub condition: Option<String>,
    pub log: Option<String>,
    pub temporary: Option<bool>,
    pub enabled: Option<bool>,
    pub watch: Option<Access>,
}

impl Change {
    pub fn apply(self, request: &mut Request) {
        let replace = |old: &mut Option<String>, new: Option<String>| {
            *old = new.or(old.take()).filter(|text| !text.trim().is_empty())
        };
        replace(&mut request.condition, self.condition);
        replace(&mut request.log, self.log);
        request.location = self.location.unwrap_or(request.location.clone());
        request.temporary = self.temporary.unwrap_or(request.temporary);
        request.disabled = self.enabled.map_or(request.disabled, |enabled| !enabled);
        request.watch = self.watch.or(request.watch);
    }
}

/// Sets a breakpoint at all of its places, or at none.
pub fn set(handle: &SessionHandle, request: Request, job: &Job) -> Result<Listed> {
    handle.run(job, move |session| session.set_breakpoint(request))
}

/// The breakpoint keeps its number and its count of hits.
pub fn change(handle: &SessionHandle, number: u32, change: Change, job: &Job) -> Result<Listed> {
    handle.run(job, move |session| session.change_breakpoint(number, |request| change.apply(request)))
}

/// Clears one breakpoint or all of them, and returns the numbers.
pub fn clear(handle: &SessionHandle, number: Option<u32>, job: &Job) -> Result<Vec<u32>> {
    handle.run(job, move |session| session.clear_breakpoints(number))
}

pub fn list(handle: &SessionHandle, job: &Job) -> Result<(Vec<Listed>, Comparators)> {
    handle.run(job, |session| session.list_breakpoints())
}

/// Whether a breakpoint at `address` takes a comparator. Otherwise it is a BKPT instruction in RAM.
pub fn has_comparator_for(handle: &SessionHandle, address: u32, job: &Job) -> Result<bool> {
    handle.run(job, move |session| session.has_comparator_for(address))
}
