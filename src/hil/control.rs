//! Running, stopping and crashing.

use super::{Board, Failure, FailureKind, Result};
use crate::analysis::fault::Diagnosis;
use crate::firmware::Location;
use crate::run_control::breakpoints::{Access, Request};
use crate::session::{self, Reason, Session, StepMode};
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
    /// Resets the chip and lets it run.
    pub fn reset(&self) -> Result {
        self.run(|session| session.reset(true))?;
        self.resume()
    }

    /// Lets a halted core run.
    pub fn resume(&self) -> Result {
        self.run(Session::resume)?;
        self.crash_would_be_news.set(true);
        Ok(())
    }

    /// Stops the core.
    pub fn halt(&self) -> Result<Stop> {
        self.run(Session::halt)?;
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
        self.run(move |session| session.step(mode))?;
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
        self.run(|session| session.set_breakpoint(request).map(drop))
    }

    /// Clears every breakpoint and watchpoint.
    pub fn clear_breakpoints(&self) -> Result {
        self.run(|session| session.clear_breakpoints(None).map(drop))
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
        let Diagnosis { summary, flags, address, location, .. } = self.run(Session::diagnose)?;
        let flags = flags.into_iter().map(Into::into).collect();
        Ok(Fault { summary, flags, address: address.map(|address| address.0), place: location.map(Place::of) })
    }

    fn next_stop(&self) -> Result<Option<session::Stop>> {
        let status = self.session().wait_for_stop(&Job::default(), self.timeout())?;
        Ok(status.stop.filter(|_| status.lost.is_none()))
    }

    /// The call stack, innermost first. A running core is halted for a moment.
    pub fn stack(&self) -> Result<Vec<Place>> {
        let frames = self.run(Session::diagnose)?.frames;
        if frames.is_empty() {
            return Err(Failure::new(FailureKind::Firmware, "the stack cannot be unwound"));
        }
        Ok(frames.into_iter().map(|frame| Place::of(frame.location)).collect())
    }
}
