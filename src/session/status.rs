//! What a session publishes about its core, for anyone to read without using the probe.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::{Condvar, Mutex};
use schemars::JsonSchema;
use serde::Serialize;

use crate::firmware::Location;
use crate::run_control::breakpoints::Watched;
use base::{Error, ErrorCode};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Halted,
    #[default]
    Running,
    Sleeping,
    LockedUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    BreakpointHit,
    Watchpoint,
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

#[derive(Clone, Default)]
pub struct Status {
    pub state: State,
    /// From a stop until the next resume. A fault that we may not halt for is a stop too.
    pub stop: Option<Stop>,
    /// Why the link is down, while it is. The rest is then only what was last seen.
    pub lost: Option<Error>,
    /// A reset that we did not ask for, since the last resume.
    pub reset: Option<String>,
    /// Why names and lines may be wrong.
    pub warning: Option<String>,
}

impl Status {
    /// Whether the firmware will do nothing more by itself. A lost link may come back; an ended session does not.
    pub fn is_over(&self) -> bool {
        self.lost.as_ref().map_or(self.stop.is_some(), |lost| lost.code == ErrorCode::NoSession)
    }
}

#[derive(Default)]
pub(crate) struct Published {
    pub status: Mutex<Status>,
    pub changed: Condvar,
    /// While anyone waits for a stop, the worker polls sooner.
    pub waiters: AtomicUsize,
    /// The core has stopped by itself, and no caller has been told yet.
    pub is_stop_unseen: AtomicBool,
}
