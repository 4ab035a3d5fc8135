//! Breakpoints, log points and watchpoints.

mod edit;
mod hits;
mod traps;
mod watch;

use schemars::JsonSchema;
use serde::Serialize;

pub use crate::cortex_m::Access;
pub(super) use traps::StepTraps;

use self::watch::{Activation, Watch};
use crate::analysis::expr::{Expression, Template};
use crate::firmware::Resolved;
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

/// The number of the one breakpoint that is ours. Callers' numbers start at 1.
const TRIPWIRE: u32 = 0;

struct Breakpoint {
    number: u32,
    request: Request,
    condition: Option<Expression>,
    log: Option<Template>,
    place: Site,
    hits: u64,
    /// What the user has been told of the side effects of its condition and log.
    side_effects: Vec<String>,
}

#[derive(Clone)]
enum Site {
    Code(Resolved),
    Data(Watch),
    /// A watchpoint on a local of this function, whose frame is gone.
    Ended(String),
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
pub struct Breakpoints {
    all: Vec<Breakpoint>,
    last_number: u32,
    /// From a reset until `main`, start-up code may still copy functions to RAM, over any BKPT there.
    before_main: bool,
}

impl Breakpoints {
    pub fn any_enabled(&self) -> bool {
        self.enabled().any(|breakpoint| breakpoint.number != TRIPWIRE)
    }

    /// False if there was none.
    pub(super) fn remove_tripwire(&mut self) -> bool {
        self.index_of(TRIPWIRE).map(|index| self.all.remove(index)).is_ok()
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

    /// For a watchpoint on a local, the call that it lasts for.
    fn owner(&self) -> Option<&Activation> {
        if let Site::Data(watch) = &self.place { watch.owner.as_ref() } else { None }
    }

    /// Turns off a watchpoint on a local. It stays listed, to say what became of it.
    fn end_with_its_frame(&mut self) {
        if let Some(owner) = self.owner() {
            (self.place, self.request.disabled) = (Site::Ended(owner.function.clone()), true);
        }
    }

    fn listed(&self) -> Listed {
        let Request { location, condition, log, temporary, disabled, watch } = self.request.clone();
        let (locations, range, note) = match &self.place {
            Site::Code(resolved) => (resolved.locations.clone(), None, resolved.note.clone()),
            Site::Data(watch) => {
                let note = self.owner().map(|owner| format!("It ends when this call of {} returns.", owner.function));
                (Vec::new(), Some(watch.range), note)
            }
            Site::Ended(function) => {
                (Vec::new(), None, Some(format!("Ended, because the frame of {function} is gone.")))
            }
            Site::Lost(error) => (Vec::new(), None, Some(format!("Not set in this build: {error}"))),
        };
        let notes: Vec<_> = note.into_iter().chain(self.side_effects.iter().cloned()).collect();
        let note = (!notes.is_empty()).then(|| notes.join(" "));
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
