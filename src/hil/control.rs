//! Running, stopping and crashing.

use super::{Board, Failure, FailureKind, Result};
use crate::analysis::fault::Diagnosis;
use crate::firmware::Location;
use crate::ops::control::{self, Motion};
use crate::ops::{breakpoints, stack, verdict};
use crate::run_control::breakpoints::{Access, Request};
use crate::session::{self, Reason, StepMode};
use base::Job;

/// A place in the code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// Empty if there is no symbol there.
    pub function: String,
    /// The source file, if the ELF file has debug information.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The instruction's address.
    pub address: u32,
}

impl Place {
    fn of(location: Location) -> Self {
        let Location { function, file, line, address, .. } = location;
        Self { function: function.unwrap_or_default(), file, line, address: address.0 }
    }
}

/// Why the core stopped. A crash is a [`Failure`], unless [`Board::expect_fault`] was waiting for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// A breakpoint, or a `BKPT` instruction.
    Breakpoint,
    /// A watched variable was written.
    Watchpoint,
    /// A step ended.
    Step,
    /// The firmware exited through semihosting, with this code.
    Exit(i32),
    /// The test halted or loaded the board.
    Request,
}

/// Where and why the core stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stop {
    /// Why.
    pub reason: StopReason,
    /// Where.
    pub place: Place,
}

/// How far [`Board::step`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// To the next line of this function.
    Over,
    /// To the next line, or into a call.
    Into,
    /// To the caller.
    Out,
    /// One instruction.
    Instruction,
}

/// A crash, diagnosed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// What happened, in a sentence.
    pub summary: String,
    /// The fault status bits that are set, such as `PRECISERR`. A Cortex-M0 has none.
    pub flags: Vec<String>,
    /// The address of the bad access, if it is known.
    pub address: Option<u32>,
    /// The line to blame, if it is known.
    pub place: Option<Place>,
}

impl Board {
    fn start(&self, motion: Motion) -> Result {
        self.stimulate();
        Ok(control::start(self.session(), motion, &Job::default())?)
    }

    /// Resets the chip and lets it run.
    pub fn reset(&self) -> Result {
        self.start(Motion::Reset { halt: true }.of_all_cores(true))?;
        self.resume_cores(true)
    }

    /// Lets a halted core run.
    pub fn resume(&self) -> Result {
        self.resume_cores(false)
    }

    pub(super) fn resume_cores(&self, all: bool) -> Result {
        self.start(Motion::Resume.of_all_cores(all))?;
        self.crash_would_be_news.set(true);
        Ok(())
    }

    /// Stops the core.
    pub fn halt(&self) -> Result<Stop> {
        self.start(Motion::Halt)?;
        self.wait_for_stop()
    }

    /// Steps a halted core.
    pub fn step(&self, step: Step) -> Result<Stop> {
        let mode = match step {
            Step::Over => StepMode::Over,
            Step::Into => StepMode::Into,
            Step::Out => StepMode::Out,
            Step::Instruction => StepMode::Instruction,
        };
        self.start(Motion::Step(mode))?;
        self.wait_for_stop()
    }

    /// Sets a breakpoint at a function, `file:line` or `*address`.
    pub fn break_at(&self, location: &str) -> Result {
        self.set_breakpoint(Request { location: location.into(), ..Request::default() })
    }

    /// Stops the core after each write to a variable.
    pub fn watch(&self, expression: &str) -> Result {
        self.set_breakpoint(Request { location: expression.into(), watch: Some(Access::Write), ..Request::default() })
    }

    fn set_breakpoint(&self, request: Request) -> Result {
        breakpoints::set(self.session(), request, &Job::default())?;
        Ok(())
    }

    /// Clears every breakpoint and watchpoint.
    pub fn clear_breakpoints(&self) -> Result {
        breakpoints::clear(self.session(), None, &Job::default())?;
        Ok(())
    }

    /// Waits until the core stops for any reason but a crash.
    pub fn wait_for_stop(&self) -> Result<Stop> {
        let not_seen = || self.not_seen("the core to stop without crashing", self.timeout());
        let stop = self.next_stop()?.ok_or_else(not_seen)?;
        let reason = match stop.reason {
            Reason::Fault => return Err(not_seen()),
            Reason::BreakpointHit => StopReason::Breakpoint,
            Reason::Watchpoint | Reason::WatchpointScope => StopReason::Watchpoint,
            Reason::Step => StopReason::Step,
            Reason::Exit => StopReason::Exit(stop.exit_code.unwrap_or(1)),
            Reason::Request | Reason::Reset => StopReason::Request,
        };
        Ok(Stop { reason, place: stop.location.map(Place::of).unwrap_or_default() })
    }

    /// Waits until the firmware takes a fault.
    pub fn expect_fault(&self) -> Result<Fault> {
        if self.next_stop()?.is_none_or(|stop| stop.reason != Reason::Fault) {
            return Err(self.not_seen("a fault", self.timeout()));
        }
        self.crash_would_be_news.set(false);
        let Diagnosis { summary, flags, address, location, .. } = verdict::diagnose(self.session(), &Job::default())?;
        let flags = flags.into_iter().map(Into::into).collect();
        Ok(Fault { summary, flags, address: address.map(|address| address.0), place: location.map(Place::of) })
    }

    fn next_stop(&self) -> Result<Option<session::Stop>> {
        let status = self.session().wait_for_stop(&Job::default(), self.timeout())?;
        Ok(status.stop.filter(|_| status.lost.is_none()))
    }

    /// The call stack, innermost first. A running core is halted for a moment.
    pub fn stack(&self) -> Result<Vec<Place>> {
        let frames = stack::locations(self.session(), &Job::default())?;
        if frames.is_empty() {
            return Err(Failure::new(FailureKind::Firmware, "the stack cannot be unwound"));
        }
        Ok(frames.into_iter().map(Place::of).collect())
    }
}
