//! The run state of one core. [`Run::enter`] is the only place that changes it, and it tells the observer.

use std::fmt;
use std::sync::Arc;

use super::breakpoints::StepTraps;
use super::step::Stepping;
use super::{State, Stop};
use crate::analysis::fault::Diagnosis;

/// Each [`State`] here is how the core looked when it was last seen.
#[derive(Clone)]
pub(super) enum RunState {
    /// Also while it stands at a halt that we will resume by ourselves, such as a log point.
    Running(State),
    /// In a fault's handler, on a core that the policy forbids halting.
    Faulted(State, Stop),
    Stepping(State, Box<Stepping>),
    /// Halted for a moment to be read, which nobody is told of. It then goes back to this state.
    Paused(Box<RunState>),
    Halted(State, Stop),
    /// A second core that the first has yet to start, and whether it is to halt at its reset vector then.
    NotStarted {
        halts: bool,
    },
}

/// A reset of the chip.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reset {
    /// Whether the debugger made it.
    pub requested: bool,
    /// RCC's reset flags, where we did not ask for it and they are known. Firmware may have cleared them, and flags
    /// from earlier resets stay set until it does.
    pub flags: Vec<String>,
    /// The look before this one showed a reset too: NRST is held, or the chip resets faster than we poll.
    pub repeated: bool,
    /// No instruction has run since that look, so NRST is held.
    pub is_held: bool,
    /// The chip seems to have woken from Standby.
    pub from_standby: bool,
    /// The core was running an image from RAM, and has booted flash instead.
    pub ends_ram_image: bool,
}

impl fmt::Display for Reset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the chip reset")?;
        if self.ends_ram_image {
            f.write_str(" and booted flash, so the RAM image no longer runs")?;
        }
        if self.flags.is_empty() { Ok(()) } else { write!(f, " (RCC flags: {})", self.flags.join(", ")) }
    }
}

/// What has happened, when a change of state is more than a new look at the same run or stop.
pub enum News {
    Stopped,
    Resumed,
    Reset(Reset),
}

pub trait Observer {
    fn changed(&self, state: State, stop: Option<&Stop>, news: Option<News>);
}

pub struct Run {
    state: RunState,
    observer: Arc<dyn Observer>,
    /// Of the fault that the core is halted at. It lasts until the state changes or a caller writes to the target.
    pub(super) diagnosis: Option<Diagnosis>,
    /// Read once in each sleep that lasts from one poll to the next.
    pub(super) is_in_standby: Option<bool>,
}

impl Run {
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self { state: RunState::Running(State::Running), observer, diagnosis: None, is_in_standby: None }
    }

    pub(super) fn enter(&mut self, next: RunState, news: Option<News>) {
        let before = (self.shown(), self.stop().is_some());
        (self.state, self.diagnosis) = (next, None);
        // Each motion of a step comes through here, and need not wake anyone.
        if news.is_some() || self.stop().is_some() || before != (self.shown(), false) {
            self.observer.changed(self.shown(), self.stop(), news);
        }
    }

    pub(super) fn shown(&self) -> State {
        self.state.parts().0
    }

    /// From a stop until the next resume. A fault that we may not halt for is a stop too.
    pub fn stop(&self) -> Option<&Stop> {
        self.state.parts().1
    }

    pub(super) fn stepping(&self) -> Option<&Stepping> {
        self.state.parts().2
    }

    pub fn is_stepping(&self) -> bool {
        self.stepping().is_some()
    }

    pub(super) fn is_single_stepping(&self) -> bool {
        self.stepping().is_some_and(Stepping::is_single_stepping)
    }

    pub(super) fn step_traps(&self) -> StepTraps {
        self.stepping().map(Stepping::traps).unwrap_or_default()
    }

    pub(super) fn halts_on_start(&self) -> bool {
        matches!(self.state, RunState::NotStarted { halts: true })
    }

    pub(super) fn is_paused(&self) -> bool {
        matches!(self.state, RunState::Paused(_))
    }

    pub(super) fn pause(&mut self) {
        self.enter(RunState::Paused(Box::new(self.state.clone())), None);
    }

    /// False if something has ended the pause already, as a reset does.
    pub(super) fn unpause(&mut self) -> bool {
        let RunState::Paused(before) = &self.state else { return false };
        self.enter((**before).clone(), None);
        true
    }

    /// Gives up a step or a pause. A stop stays as it was last seen.
    pub fn abandon_step(&mut self) {
        if self.stop().is_none() {
            self.enter(RunState::Running(self.shown()), None);
        }
    }

    /// Corrects the present stop, if there is one.
    pub fn amend_stop(&mut self, change: impl FnOnce(&mut Stop)) {
        let mut amended = self.state.clone();
        if let RunState::Halted(_, stop) | RunState::Faulted(_, stop) = &mut amended {
            change(stop);
            self.enter(amended, None);
        }
    }

    /// For a core that runs without our having resumed it: after attaching, or after letting go.
    pub fn found_running(&mut self) {
        self.enter(RunState::Running(State::Running), self.stop().map(|_| News::Resumed));
    }

    /// For a core that is halted and needs nothing done about it, as in a dump.
    pub fn found_halted(&mut self, stop: Stop) {
        self.enter(RunState::Halted(State::Halted, stop), None);
    }
}

impl RunState {
    fn parts(&self) -> (State, Option<&Stop>, Option<&Stepping>) {
        match self {
            Self::Running(shown) => (*shown, None, None),
            Self::Faulted(shown, stop) | Self::Halted(shown, stop) => (*shown, Some(stop), None),
            Self::Stepping(shown, step) => (*shown, None, Some(step)),
            Self::NotStarted { .. } => (State::NotStarted, None, None),
            Self::Paused(before) => before.parts(),
        }
    }
}
