//! Clocks that do not start, and clocks too fast for the flash.

use std::fmt;

use super::{Moment, Recorder};
use crate::time::Time;

/// ST's own clock set-up is briefly short of wait states while it changes the voltage range or the AHB prescaler.
const FORGIVEN_FOR: Time = Time::from_micros(1000);

/// Why an oscillator, the PLL or an ADC is switched on but not ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockFailure {
    /// HSE is on, and the board has no crystal.
    NoCrystal,
    /// The PLL's source is not chosen or not running, or one of its dividers is zero.
    PllHasNoInput,
    /// The PLL cannot lock at this frequency. `crystal_hz` is given if the crystal feeds it.
    PllOutOfRange { hz: u64, crystal_hz: Option<u32> },
    /// This ADC was told to calibrate or to convert, and has no clock for that.
    ConverterHasNoClock(&'static str),
}

/// The setting of the core's regulator, on chips where it changes the wait states. The supply is 3.3 V.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VoltageRange {
    /// The chip's fastest setting: range 1, with its boost mode if it has one.
    #[default]
    Highest,
    Range1WithoutBoost,
    /// A slower range or scale, by its number in the manual.
    Lower(u8),
}

/// The core ran from flash with FLASH_ACR.LATENCY below what the reference manual asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooFewWaitStates {
    pub hclk_hz: u32,
    pub latency: u32,
    pub needed: u32,
    pub range: VoltageRange,
    /// The crystal, if the clock comes from it. A wrong crystal makes the whole finding wrong.
    pub crystal_hz: Option<u32>,
    /// The write that caused it.
    pub since: Moment,
}

impl TooFewWaitStates {
    /// Whether it is wrong even as a passing step: the clock was raised before any wait state was set.
    fn is_immediate(&self) -> bool {
        self.latency == 0 && !matches!(self.range, VoltageRange::Lower(_))
    }
}

#[derive(Clone, Default)]
pub struct WaitStateLog {
    /// With the run time at which it began.
    present: Option<(TooFewWaitStates, Time)>,
    past: Option<TooFewWaitStates>,
}

impl WaitStateLog {
    pub fn without_past(self) -> WaitStateLog {
        WaitStateLog { past: None, ..self }
    }

    pub fn finding(&self, run_time: Time) -> Option<TooFewWaitStates> {
        let counts =
            |(found, began): &(TooFewWaitStates, Time)| found.is_immediate() || run_time - *began >= FORGIVEN_FOR;
        self.present.filter(counts).map(|(found, _)| found).or(self.past)
    }
}

impl Recorder {
    /// Follows a change of the clock, the latency or the voltage range.
    pub fn note_wait_states(&mut self, found: Option<TooFewWaitStates>, now: Time) {
        let (log, run_time) = (&mut self.wait_states, self.run_clock.at(now));
        // One that began before the log was restarted belongs to an earlier run.
        log.past = log.finding(run_time).filter(|old| old.since.at >= self.since);
        log.present = found.map(|found| (found, run_time));
    }

    /// Follows an ADC's start, each look at its calibration, and each change of its clock.
    pub fn note_converter_clock(&mut self, name: &'static str, stalled: Option<Moment>) {
        let failure = ClockFailure::ConverterHasNoClock(name);
        // An oscillator that has failed is the deeper cause.
        self.clock_failure.take_if(|(old, _)| *old == failure);
        self.clock_failure = self.clock_failure.or(stalled.map(|moment| (failure, moment)));
    }

    /// Follows a write to RCC. `has_recovered` says whether the clock that failed before is running now.
    pub fn note_clocks(
        &mut self,
        failure: Option<ClockFailure>,
        has_recovered: impl Fn(ClockFailure) -> bool,
        moment: Moment,
    ) {
        self.clock_failure.take_if(|(old, _)| has_recovered(*old));
        if failure.is_some() && failure != self.clock_failure.map(|(old, _)| old) {
            self.clock_failure = failure.map(|failure| (failure, moment));
        }
    }
}

fn megahertz(hz: u64) -> f64 {
    (hz / 1000) as f64 / 1000.0
}

impl fmt::Display for ClockFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            ClockFailure::NoCrystal => write!(f, "HSE does not start: the simulated board has no crystal"),
            ClockFailure::PllHasNoInput => write!(f, "the PLL does not lock: its source is off, or a divider is zero"),
            ClockFailure::ConverterHasNoClock(name) => {
                write!(f, "{name} never finishes: CKMODE is 0, and RCC gives it no clock of its own")
            }
            ClockFailure::PllOutOfRange { hz, crystal_hz } => {
                write!(f, "the PLL does not lock: it is set to {} MHz", megahertz(hz))?;
                crystal_hz.map_or(Ok(()), |hz| write!(f, " from the simulated {} MHz crystal", megahertz(hz.into())))
            }
        }
    }
}

impl fmt::Display for TooFewWaitStates {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "FLASH.ACR.LATENCY is {}, but {} MHz", self.latency, megahertz(self.hclk_hz.into()))?;
        if let Some(hz) = self.crystal_hz {
            write!(f, " (from the simulated {} MHz crystal)", megahertz(hz.into()))?;
        }
        write!(f, " needs {} wait state{}", self.needed, if self.needed == 1 { "" } else { "s" })?;
        match self.range {
            VoltageRange::Highest => Ok(()),
            VoltageRange::Range1WithoutBoost => f.write_str(" in voltage range 1 without boost"),
            VoltageRange::Lower(number) => write!(f, " in voltage range {number}"),
        }
    }
}
