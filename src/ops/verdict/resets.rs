//! Resets that nobody asked for: those by a watchdog or by the firmware, but not a wake from Standby.

use super::finding;
use crate::analysis::fault::{Cause, Diagnosis};
use crate::analysis::library;
use crate::firmware::{Location, Programs};
use crate::ops::history;
use crate::probe::simulator::{self, ResetCause, Simulator};
use crate::session::SessionHandle;
use base::{Job, Result};

/// Firmware may reset once on purpose, as after changing its option bytes.
pub const LOOP: u64 = 2;

/// Those since the debugger last started the firmware.
#[derive(Default)]
pub struct Resets {
    pub count: u64,
    /// Whether the latest reset of all is one of these.
    pub includes_latest: bool,
    /// How the last came about, such as "by the window watchdog".
    how: String,
    by_watchdog: bool,
    /// Where the core was at the last one. Only the simulator knows.
    pc: Option<u32>,
    location: Option<Location>,
    /// The moment before the last one, if a simulated watchdog made it.
    before_bite: Option<Diagnosis>,
}

impl Resets {
    pub fn of(handle: &SessionHandle) -> Self {
        handle.simulator().map_or_else(|| Self::seen_by_probe(handle), |board| Self::logged_by_simulator(&**board))
    }

    fn seen_by_probe(handle: &SessionHandle) -> Self {
        let seen = handle.resets();
        Self {
            count: seen.unasked,
            includes_latest: seen.latest_is_unasked,
            how: format!(
                "with RCC's flags {}",
                if seen.flags.is_empty() { "clear".into() } else { seen.flags.join(", ") }
            ),
            by_watchdog: seen.flags.iter().any(|flag| flag.contains("WDG")),
            ..Self::default()
        }
    }

    /// Polling can miss a reset and cannot be sure of its cause, so the simulator's own log is used where there is one.
    fn logged_by_simulator(board: &dyn Simulator) -> Self {
        let how = |resets: &simulator::Resets| match resets.cause {
            _ if resets.from_standby => None,
            ResetCause::Software => Some("by the firmware's own request"),
            ResetCause::IndependentWatchdog => Some("by the independent watchdog"),
            ResetCause::WindowWatchdog => Some("by the window watchdog"),
            _ => None,
        };
        let all = board.observations().resets;
        let Some((last, how_last)) = all.iter().find_map(|resets| Some((resets, how(resets)?))) else {
            return Self::default();
        };
        Self {
            count: all.iter().filter(|resets| how(resets).is_some()).map(|resets| resets.count).sum(),
            includes_latest: all.first() == Some(last),
            how: how_last.into(),
            by_watchdog: last.cause != ResetCause::Software,
            pc: Some(last.last.pc),
            ..Self::default()
        }
    }

    /// Leaves out the first `earlier` resets, and finds the line of the last.
    pub fn after(self, earlier: u64, programs: &Programs) -> Self {
        let places = self.pc.map(|pc| programs.frame_locations(pc, false)).unwrap_or_default();
        let location = places.iter().find(|place| !library::holds(place)).or(places.first()).cloned();
        Self { count: self.count.saturating_sub(earlier), location, ..self }
    }

    /// Looks into the moment before the last one, if a watchdog made it.
    pub fn explained(self, handle: &SessionHandle, programs: &Programs, job: &Job) -> Result<Self> {
        let is_bite = self.by_watchdog && self.count > 0;
        Ok(Self { before_bite: if is_bite { history::explain_bite(handle, programs, job)? } else { None }, ..self })
    }

    /// One reset by a watchdog is a failure, unless the firmware `has_delivered` what was awaited since.
    pub fn failure(&self, has_delivered: bool, is_after_match: bool) -> Option<Diagnosis> {
        let (cause, what) = match self.count {
            0 => return None,
            LOOP.. => (Cause::ResetLoop, format!("The chip keeps resetting: {} times so far, last", self.count)),
            _ if is_after_match => (Cause::UnexpectedReset, "The chip reset just after the log matched,".into()),
            _ if self.by_watchdog && !has_delivered => (Cause::WatchdogReset, "The chip was reset".into()),
            _ => return None,
        };
        if let Some(before) = &self.before_bite {
            let summary = format!("{what} {} {}", self.how, before.summary);
            return Some(Diagnosis { cause: Some(Cause::WatchdogReset), summary, ..before.clone() });
        }
        let (cause, hint) = match self.by_watchdog {
            true => (Cause::WatchdogReset, "Something kept the firmware from refreshing the watchdog in time."),
            false => (cause, "Set a breakpoint on NVIC_SystemReset, or whatever writes AIRCR, to see what calls it."),
        };
        let failure = finding(cause, format!("{what} {}.", self.how_and_where()), hint);
        Some(Diagnosis { location: self.location.clone(), ..failure })
    }

    pub fn warning(&self) -> Option<String> {
        match self.count {
            0 => None,
            1 => Some(format!("The chip reset once, {}.", self.how_and_where())),
            count => Some(format!("The chip reset {count} times, last {}.", self.how_and_where())),
        }
    }

    fn how_and_where(&self) -> String {
        self.how.clone() + &self.location.as_ref().map_or(String::new(), |location| format!(", at {location}"))
    }
}

/// A real board keeps nothing of the moment before a watchdog's reset, so its user is told where that can be had.
pub fn point_to_simulator(diagnosis: &mut Diagnosis) {
    if diagnosis.cause == Some(Cause::WatchdogReset) {
        let needs = "Seeing the moment before the reset, and the last refresh, needs the simulator.";
        diagnosis.hints.push(format!("{needs} {}", history::USE_THE_SIMULATOR));
    }
}
