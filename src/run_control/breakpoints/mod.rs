//! Breakpoints, log points and watchpoints.

mod hits;
mod traps;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

pub use crate::cortex_m::Access;
pub use hits::Watched;

use crate::analysis::expr::{Expression, Template};
use crate::analysis::value::{Datum, Value};
use crate::firmware::Resolved;
use crate::limits;
use crate::session::session::Session;
use base::{AddressRange, Error, ErrorCode, Result};

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A function, `file:line` or `*address`; for a watchpoint, an expression.
    pub location: String,
    pub condition: Option<String>,
    /// Print this and run on, instead of stopping.
    pub log: Option<String>,
    pub temporary: bool,
    pub disabled: bool,
    pub watch: Option<Access>,
}

struct Breakpoint {
    number: u32,
    request: Request,
    condition: Option<Expression>,
    log: Option<Template>,
    place: Site,
    hits: u64,
}

enum Site {
    Code(Resolved),
    Data {
        range: AddressRange,
        access: Access,
        value: Option<Value>,
        last: Option<Datum>,
    },
    /// The build that was flashed last has no such place.
    Lost(Error),
}

/// A breakpoint as results show it.
#[derive(Serialize, JsonSchema)]
pub struct Listed {
    pub breakpoint_number: u32,
    pub location: String,
    pub enabled: bool,
    pub hits: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locations: Vec<crate::firmware::Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<AddressRange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub temporary: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Comparators {
    pub code_used: usize,
    pub code_total: usize,
    pub data_used: usize,
    pub data_total: usize,
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    all: Vec<Breakpoint>,
    last_number: u32,
    /// The instructions in RAM that a BKPT has replaced.
    patches: BTreeMap<u32, u16>,
    /// From a reset until `main`, start-up code may still copy functions to RAM, over any BKPT there.
    before_main: bool,
}

impl Breakpoints {
    pub fn any_enabled(&self) -> bool {
        self.enabled().next().is_some()
    }

    fn enabled(&self) -> impl Iterator<Item = &Breakpoint> {
        self.all.iter().filter(|breakpoint| !breakpoint.request.disabled)
    }

    fn index_of(&self, number: u32) -> Result<usize> {
        let index = self.all.iter().position(|breakpoint| breakpoint.number == number);
        index.ok_or_else(|| Error::new(ErrorCode::BreakpointNotFound, format!("there is no breakpoint {number}")))
    }
}

impl Breakpoint {
    fn addresses(&self) -> Vec<u32> {
        let Site::Code(resolved) = &self.place else { return Vec::new() };
        resolved.locations.iter().map(|location| location.address.0).collect()
    }

    fn listed(&self) -> Listed {
        let Request { location, condition, log, temporary, disabled, watch } = self.request.clone();
        let (locations, range, note) = match &self.place {
            Site::Code(resolved) => (resolved.locations.clone(), None, resolved.note.clone()),
            Site::Data { range, .. } => (Vec::new(), Some(*range), None),
            Site::Lost(error) => (Vec::new(), None, Some(format!("Not set in this build: {error}"))),
        };
        let (breakpoint_number, hits) = (self.number, self.hits);
        Listed {
            breakpoint_number,
            location,
            enabled: !disabled,
            hits,
            locations,
            watch,
            range,
            condition,
            log,
            temporary,
            note,
        }
    }
}

impl Session {
    /// Sets a breakpoint at all of its places, or at none.
    pub fn set_breakpoint(&mut self, request: Request) -> Result<Listed> {
        self.core()?;
        self.settings.policy.check_halt("setting a breakpoint")?;
        if self.breakpoints.all.len() >= limits::MAX_BREAKPOINTS {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("there are {} breakpoints", limits::MAX_BREAKPOINTS),
            )
            .hint("Clear some."));
        }
        let breakpoint = self.resolve(self.breakpoints.last_number + 1, request)?;
        let listed = self.install(self.breakpoints.all.len(), breakpoint)?;
        self.breakpoints.last_number += 1;
        Ok(listed)
    }

    /// Changes a breakpoint, which keeps its number and its count of hits.
    pub fn change_breakpoint(&mut self, number: u32, change: impl FnOnce(&mut Request)) -> Result<Listed> {
        let index = self.breakpoints.index_of(number)?;
        let mut request = self.breakpoints.all[index].request.clone();
        change(&mut request);
        let changed = Breakpoint { hits: self.breakpoints.all[index].hits, ..self.resolve(number, request)? };
        let old = self.breakpoints.all.remove(index);
        self.install(index, changed).or_else(|error| self.install(index, old).and(Err(error)))
    }

    /// Clears one breakpoint or all of them, and returns the numbers.
    pub fn clear_breakpoints(&mut self, number: Option<u32>) -> Result<Vec<u32>> {
        let doomed = match number {
            Some(number) => self.breakpoints.index_of(number).map(|index| index..index + 1)?,
            None => 0..self.breakpoints.all.len(),
        };
        let cleared = self.breakpoints.all.drain(doomed).map(|breakpoint| breakpoint.number).collect();
        self.arm_breakpoints()?;
        Ok(cleared)
    }

    pub fn list_breakpoints(&mut self) -> Result<(Vec<Listed>, Comparators)> {
        Ok((self.breakpoints.all.iter().map(Breakpoint::listed).collect(), self.comparator_use()?))
    }

    /// Finds every breakpoint's place in a new build. Returns a note for each that has none.
    pub(crate) fn resolve_breakpoints_again(&mut self) -> Vec<String> {
        let mut notes = Vec::new();
        for old in std::mem::take(&mut self.breakpoints.all) {
            let resolved = self.resolve(old.number, old.request.clone());
            let fitted = resolved.and_then(|new| {
                self.breakpoints.all.push(Breakpoint { hits: old.hits, ..new });
                self.check_capacity().inspect_err(|_| drop(self.breakpoints.all.pop()))
            });
            if let Err(error) = fitted {
                notes.push(format!("Breakpoint {} is not set in this build: {error}", old.number));
                self.breakpoints.all.push(Breakpoint { place: Site::Lost(error), ..old });
            }
        }
        notes
    }

    fn install(&mut self, index: usize, breakpoint: Breakpoint) -> Result<Listed> {
        let listed = breakpoint.listed();
        self.breakpoints.all.insert(index, breakpoint);
        let armed =
            self.check_capacity().and_then(|()| self.arm_breakpoints()).and_then(|()| self.core()?.check_comparators());
        if armed.is_err() {
            self.breakpoints.all.remove(index);
            let _ = self.arm_breakpoints();
        }
        armed.map(|()| listed)
    }

    fn resolve(&mut self, number: u32, request: Request) -> Result<Breakpoint> {
        let condition = request.condition.as_deref().map(Expression::parse).transpose()?;
        let log = request.log.as_deref().map(Template::parse).transpose()?;
        let place = match request.watch {
            Some(access) => self.watched_place(&request.location, access)?,
            None => Site::Code(self.programs.resolve_breakpoint(&request.location)?),
        };
        let breakpoint = Breakpoint { number, request, condition, log, place, hits: 0 };
        for address in breakpoint.addresses() {
            breakpoint.condition.iter().try_for_each(|condition| condition.check(&self.programs, Some(address)))?;
            breakpoint.log.iter().try_for_each(|log| log.check(&self.programs, Some(address)))?;
            self.check_trappable(address)?;
        }
        Ok(breakpoint)
    }

    /// An object is watched whole. A bare address stands for the word there.
    fn watched_place(&mut self, text: &str, access: Access) -> Result<Site> {
        let (range, value) = match base::parse_number(text.trim().trim_start_matches('*')).map(u32::try_from) {
            Some(Ok(address)) => (AddressRange::new(address, 1 << address.trailing_zeros().min(2)), None),
            _ => {
                let expression = Expression::parse(text)?;
                let value = self.in_frame(|context| expression.evaluate(context))?;
                let range = value.address().zip(value.ty().size().filter(|size| *size > 0));
                let (address, size) = range.ok_or_else(|| {
                    Error::invalid_argument(format!("`{text}` is not an object in memory, so it cannot be watched"))
                        .hint("Watch a variable, `*pointer` or an address. A local in a register has no address.")
                })?;
                (AddressRange::new(address, size), Some(value))
            }
        };
        let last = self.watched_value(range, value.as_ref())?;
        Ok(Site::Data { range, access, value, last })
    }
}
