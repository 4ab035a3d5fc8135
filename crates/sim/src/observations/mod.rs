//! What the simulator knows about a run that a debugger cannot see: missing models, clock mistakes and resets.
//!
//! This is a log. Nothing in it affects the chip, so a caller may restart it at any time.

mod clocks;
mod unmodelled;

pub use clocks::{ClockFailure, TooFewWaitStates, VoltageRange};
pub use unmodelled::{Absent, Gap, Polling, Unmodelled};

use std::fmt;

use self::clocks::WaitStateLog;
use self::unmodelled::UnmodelledLog;
use crate::cpu::{FailedStore, Starts};
use crate::history::Incidents;
use crate::pins::Pin;
use crate::time::Time;

/// What has happened since [`Board::restart_observations`](crate::Board::restart_observations).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observations {
    /// When the log was restarted, in simulated time.
    pub since: Time,
    pub now: Time,
    /// The most recently used comes first.
    pub unmodelled: Vec<Unmodelled>,
    pub too_few_wait_states: Option<TooFewWaitStates>,
    /// The last clock that was switched on and has not started since.
    pub clock_failure: Option<(ClockFailure, Moment)>,
    /// The crystal that is fitted, or zero.
    pub crystal_hz: u32,
    /// Nobody named the crystal, so it is that of the chip's usual board.
    pub crystal_is_assumed: bool,
    /// Why the debug port does not answer now, if the firmware is the cause.
    pub debug_port_off: Option<DebugPortOff>,
    /// When the firmware last took the SWD pins away, even if a reset has given them back.
    pub swd_switched_off: Option<(DebugPortOff, Moment)>,
    /// One entry for each cause, the most recent first.
    pub resets: Vec<Resets>,
    /// Since the last reset.
    pub starts: Starts,
    /// The first core's latest, since the last reset.
    pub failed_store: Option<FailedStore>,
}

/// A simulated time, and the instruction that the core was at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub at: Time,
    pub pc: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugPortOff {
    /// The F1's AFIO_MAPR.SWJ_CFG is 0b100, as `__HAL_AFIO_REMAP_SWJ_DISABLE` leaves it.
    SwjDisabled,
    /// PA13 or PA14 has been given another function.
    PinTaken(Pin),
    /// The chip is in Stop mode with DBGMCU's DBG_STOP clear.
    Stop,
    /// The chip is in Standby mode with DBGMCU's DBG_STANDBY clear.
    Standby,
}

impl fmt::Display for DebugPortOff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            DebugPortOff::SwjDisabled => write!(f, "the firmware switched SWD off with SWJ_CFG in AFIO_MAPR"),
            DebugPortOff::PinTaken(pin) => write!(f, "the firmware switched SWD off by reconfiguring {pin}"),
            DebugPortOff::Stop => write!(f, "the chip is in Stop mode with DBG_STOP clear, so SWD is off"),
            DebugPortOff::Standby => write!(f, "the chip is in Standby mode with DBG_STANDBY clear, so SWD is off"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetCause {
    PowerOn,
    /// NRST, pulled by the probe or by an instrument.
    Pin,
    /// AIRCR.SYSRESETREQ, written by the debugger.
    Debugger,
    /// AIRCR.SYSRESETREQ, written by the firmware.
    Software,
    IndependentWatchdog,
    WindowWatchdog,
    /// The wake-up pin or the RTC.
    StandbyExit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resets {
    pub cause: ResetCause,
    /// The chip was in Standby. Firmware may use the independent watchdog to wake from it.
    pub from_standby: bool,
    pub count: u64,
    /// Where the core was just before the last one.
    pub last: Moment,
}

/// Simulated time without the stretches in which the core was halted.
#[derive(Clone, Default)]
struct RunClock {
    halted_since: Option<Time>,
    halted_for: Time,
}

impl RunClock {
    fn at(&self, now: Time) -> Time {
        self.halted_since.unwrap_or(now) - self.halted_for
    }
}

/// Gathers the [`Observations`].
#[derive(Clone, Default)]
pub struct Recorder {
    since: Time,
    run_clock: RunClock,
    unmodelled: UnmodelledLog,
    wait_states: WaitStateLog,
    clock_failure: Option<(ClockFailure, Moment)>,
    swd_switched_off: Option<(DebugPortOff, Moment)>,
    resets: Vec<Resets>,
    pub incidents: Incidents,
}

impl Recorder {
    pub fn halted_since(&self) -> Option<Time> {
        self.run_clock.halted_since
    }

    pub fn restart(&mut self, now: Time) {
        let old = std::mem::take(self);
        // Too few wait states stay a fault for as long as the settings last.
        *self = Recorder {
            since: now,
            run_clock: old.run_clock,
            wait_states: old.wait_states.without_past(),
            ..Recorder::default()
        };
    }

    pub fn note_halted(&mut self, is_halted: bool, now: Time) {
        let clock = &mut self.run_clock;
        if is_halted {
            clock.halted_since.get_or_insert(now);
        } else if let Some(since) = clock.halted_since.take() {
            clock.halted_for = clock.halted_for + (now - since);
        }
    }

    pub fn note_reset(&mut self, cause: ResetCause, from_standby: bool, last: Moment) {
        let earlier = self.resets.iter().position(|it| (it.cause, it.from_standby) == (cause, from_standby));
        let count = earlier.map_or(0, |index| self.resets.remove(index).count) + 1;
        self.resets.insert(0, Resets { cause, from_standby, count, last });
    }

    pub fn note_swd_off(&mut self, how: DebugPortOff, moment: Moment) {
        self.swd_switched_off = Some((how, moment));
    }

    pub fn report(&self, now: Time, crystal_hz: u32, debug_port_off: Option<DebugPortOff>) -> Observations {
        let run_time = self.run_clock.at(now);
        Observations {
            since: self.since,
            now,
            unmodelled: self.unmodelled.list(run_time),
            too_few_wait_states: self.wait_states.finding(run_time),
            clock_failure: self.clock_failure,
            crystal_hz,
            crystal_is_assumed: false,
            debug_port_off,
            swd_switched_off: self.swd_switched_off,
            resets: self.resets.clone(),
            starts: Starts::default(),
            failed_store: None,
        }
    }
}
