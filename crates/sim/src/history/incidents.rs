//! What must be written down as it happens, because a reset destroys the evidence.

use std::sync::Arc;

use crate::board::Board;
use crate::machine::{Machine, MachineState};
use crate::observations::{Moment, ResetCause};
use crate::time::Time;

/// A reset by a watchdog.
#[derive(Clone)]
pub struct Bite {
    pub at: Time,
    /// The chip just before it.
    pub state: Arc<MachineState>,
    /// The last refresh that the watchdog accepted since the reset before, or else its start.
    pub refresh: Option<Moment>,
    /// The refresh that made it bite, by coming before its window or by asking for a reset.
    pub provocation: Option<Moment>,
}

/// A cut of the supply while the firmware changed flash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PowerCut {
    pub moment: Moment,
    pub address: u32,
    pub is_erase: bool,
}

#[derive(Clone, Default)]
pub struct Incidents {
    /// The latest.
    pub bite: Option<Bite>,
    pub power_cuts: Vec<PowerCut>,
    /// By the cause that each watchdog gives a reset.
    refreshes: Vec<(ResetCause, Moment)>,
    provocation: Option<Moment>,
}

impl Incidents {
    /// Notes a write that refreshes or starts a watchdog, unless it `bites` instead.
    pub(crate) fn note_refresh(&mut self, watchdog: ResetCause, moment: Moment, bites: bool) {
        if bites {
            self.provocation = Some(moment);
        } else {
            self.refreshes.retain(|(other, _)| *other != watchdog);
            self.refreshes.push((watchdog, moment));
        }
    }
}

impl Machine {
    /// Called just before each reset.
    pub(crate) fn note_coming_reset(&mut self, cause: ResetCause, was_in_standby: bool) {
        let is_bite = matches!(cause, ResetCause::IndependentWatchdog | ResetCause::WindowWatchdog) && !was_in_standby;
        let (state, at) = (is_bite.then(|| Arc::new(self.state_for_history())), self.now());
        let incidents = &mut self.logs.recorder.incidents;
        let refresh = incidents.refreshes.drain(..).find(|(watchdog, _)| *watchdog == cause).map(|(_, moment)| moment);
        let provocation = incidents.provocation.take();
        if let Some(state) = state {
            incidents.bite = Some(Bite { at, state, refresh, provocation });
        }
    }
}

impl Board {
    /// Those since the observations were restarted.
    pub fn incidents(&self) -> Incidents {
        self.with_machine(|machine| machine.logs.recorder.incidents.clone())
    }
}
