//! Takes samples on the probe's worker at a steady rate, in short turns so that other calls and the console get theirs.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::statistics::rounded;
use crate::clock::Deadline;
use crate::limits::{MAX_SAMPLES, MAX_WAIT};
use crate::session::{Session, SessionHandle};
use base::{Error, ErrorCode, Job, Result};

const TURN: Duration = Duration::from_millis(10);
/// Shifting each sample by this fraction of a period spreads them evenly over the period.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    duration: Duration,
    period: Duration,
    /// Jitters each sample within its period, so that sampling does not alias with the firmware's timers.
    dithered: bool,
}

impl Schedule {
    pub fn new(duration: Duration, rate_hz: f64) -> Result<Self> {
        let period = Duration::try_from_secs_f64(rate_hz.recip()).ok().filter(|period| *period <= MAX_WAIT);
        let Some(period) = period.filter(|period| !period.is_zero()) else {
            return Err(Error::invalid_argument(format!("{rate_hz:?} Hz is not a rate to sample at"))
                .hint("Pass a rate_hz above 0. A probe manages a few thousand at most."));
        };
        if duration.is_zero() {
            return Err(Error::invalid_argument("duration_ms must be above 0"));
        }
        if duration.as_secs_f64() * rate_hz > MAX_SAMPLES as f64 {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("that is over the limit of {MAX_SAMPLES} samples"),
            )
            .hint("Lower rate_hz or duration_ms."));
        }
        Ok(Self { duration, period, dithered: false })
    }

    pub(super) fn dithered(self) -> Self {
        Self { dithered: true, ..self }
    }

    /// When the next sample is due, after the one taken at `last`. Periods that were missed are not made up for.
    fn after(self, last: Duration) -> Duration {
        let index = last.div_duration_f64(self.period).floor() + 1.0;
        self.period.mul_f64(index + if self.dithered { (index * GOLDEN_RATIO).fract() } else { 0.0 })
    }
}

/// How sampling went.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Achieved {
    pub samples: usize,
    pub duration_ms: u64,
    pub achieved_rate_hz: f64,
    /// The longest time between two samples.
    pub longest_gap_ms: f64,
    /// Why sampling ended before its time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_early: Option<String>,
}

/// Samples, each with its time from the first.
pub(super) type Timed<T> = Vec<(Duration, T)>;

pub(super) fn sample<T: Send + 'static>(
    handle: &SessionHandle,
    schedule: Schedule,
    job: &Job,
    take: impl Fn(&mut Session) -> Result<T> + Clone + Send + 'static,
) -> Result<(Timed<T>, Achieved)> {
    let (first, clock) = (take.clone(), handle.clock().clone());
    let (started, value) =
        handle.run(job, move |session| Ok((Arc::new(clock.deadline(schedule.duration)), first(session)?)))?;
    let mut samples = vec![(Duration::ZERO, value)];
    let mut ended_early = None;
    loop {
        if let Some(stop) = handle.status().stop {
            ended_early = Some(format!("the core is stopped: {stop}"));
            break;
        }
        let due = schedule.after(samples.last().map_or(Duration::ZERO, |(time, _)| *time));
        if due >= schedule.duration || started.has_passed() {
            break;
        }
        job.report("sampling", started.elapsed().as_millis() as u64, Some(schedule.duration.as_millis() as u64));
        while started.elapsed() < due && !started.has_passed() {
            started.pause(due.saturating_sub(started.elapsed()), job)?;
        }
        // The worker cannot pass a simulated board's time, so there a turn is one sample.
        let length = if handle.clock().is_driven() { Duration::ZERO } else { TURN };
        let (take, started) = (take.clone(), started.clone());
        match handle.run(job, move |session| turn(schedule, &started, length, || take(session))) {
            Ok(more) => samples.extend(more),
            Err(cause) if cause.code == ErrorCode::Cancelled => return Err(cause),
            // Keep the samples so far: those from just before a lost link are often the ones that matter.
            Err(cause) => {
                ended_early = Some(cause.message);
                break;
            }
        }
    }
    let span = samples.last().map_or(Duration::ZERO, |(time, _)| *time);
    let longest_gap = samples.windows(2).map(|pair| pair[1].0 - pair[0].0).max().unwrap_or_default();
    let achieved = Achieved {
        samples: samples.len(),
        duration_ms: span.as_millis() as u64,
        achieved_rate_hz: if span.is_zero() {
            0.0
        } else {
            rounded((samples.len() - 1) as f64 / span.as_secs_f64(), 4)
        },
        longest_gap_ms: rounded(longest_gap.as_secs_f64() * 1000.0, 3),
        ended_early,
    };
    Ok((samples, achieved))
}

/// One sample now, and any others that fall due before the turn is over.
fn turn<T>(
    schedule: Schedule,
    started: &Deadline,
    length: Duration,
    mut take: impl FnMut() -> Result<T>,
) -> Result<Timed<T>> {
    let end = schedule.duration.min(started.elapsed() + length);
    let mut samples = Vec::new();
    loop {
        let time = started.elapsed();
        samples.push((time, take()?));
        let due = schedule.after(time);
        // A simulated board may stand still meanwhile.
        if due.max(started.elapsed()) >= end || samples.len() > 1 && time == samples[samples.len() - 2].0 {
            return Ok(samples);
        }
        std::thread::sleep(due.saturating_sub(started.elapsed()));
    }
}
