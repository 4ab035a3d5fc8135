//! What a core is doing, and why it stopped.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::value::Datum;
use crate::firmware::Location;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Halted,
    #[default]
    Running,
    Sleeping,
    LockedUp,
    /// A second core that the first has yet to start.
    NotStarted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    BreakpointHit,
    Watchpoint,
    WatchpointScope,
    Step,
    Fault,
    Exit,
    Request,
    Reset,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Stop {
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breakpoint_number: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Watched>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Stop {
    pub fn new(reason: Reason) -> Self {
        Self { reason, location: None, breakpoint_number: None, watch: None, exit_code: None, note: None }
    }

    #[must_use]
    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.serialize(&mut *f)?;
        self.exit_code.iter().try_for_each(|code| write!(f, " with code {code}"))?;
        self.location.iter().try_for_each(|location| write!(f, " at {location}"))?;
        self.note.iter().try_for_each(|note| write!(f, ". {}", note.trim_end_matches('.')))
    }
}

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
