//! The end of a span of the firmware's time, and passing that time.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Clock;
use base::{Error, ErrorCode, Job, Result};

/// How much longer than its span a deadline waits for a slow simulator: nine spans, within these bounds.
const LEAST_GRACE: Duration = Duration::from_secs(30);
const MOST_GRACE: Duration = Duration::from_secs(600);
/// Not all that matters is news to the board, so a wait looks this often anyway. A long one looks less and less often.
const QUIET_STRETCH: Duration = Duration::from_micros(20_011);
const LOOKS_PER_DOUBLING: u32 = 32;

pub struct Deadline {
    clock: Clock,
    span: Duration,
    started: Duration,
    started_on_the_wall: Instant,
    /// What the board's attendant last asked to have watched. None until it has looked.
    watched: Mutex<Option<Vec<u32>>>,
    hurry: Option<sim::Hurry>,
}

impl Clock {
    /// For as long as the result lives, a simulated board runs only in its pauses, and then as fast as it can.
    pub fn deadline(&self, span: Duration) -> Deadline {
        let hurry = self.0.as_ref().map(sim::Board::hurry);
        Deadline { hurry, ..self.unhurried_deadline(span) }
    }

    /// For a caller that passes the time with [`Clock::dwell`].
    pub fn unhurried_deadline(&self, span: Duration) -> Deadline {
        let (started, started_on_the_wall) = (self.now(), Instant::now());
        Deadline { clock: self.clone(), span, started, started_on_the_wall, watched: Mutex::default(), hurry: None }
    }
}

impl Deadline {
    pub fn elapsed(&self) -> Duration {
        self.clock.now().saturating_sub(self.started)
    }

    pub fn is_hurried(&self) -> bool {
        self.hurry.is_some()
    }

    fn is_overdue(&self) -> bool {
        let grace = self.span.saturating_mul(9).clamp(LEAST_GRACE, MOST_GRACE);
        self.started_on_the_wall.elapsed() >= self.span.saturating_add(grace)
    }

    pub fn has_passed(&self) -> bool {
        self.remaining().is_zero()
    }

    pub fn remaining(&self) -> Duration {
        if self.is_overdue() { Duration::ZERO } else { self.span.saturating_sub(self.elapsed()) }
    }

    /// Fails if the wait ended before the simulator had covered the span, which neither passes nor blames the firmware.
    pub fn check_covered(&self) -> Result<()> {
        let covered = self.elapsed();
        if covered >= self.span || !self.is_overdue() {
            return Ok(());
        }
        let (span, spent) = (self.span, self.started_on_the_wall.elapsed());
        let message =
            format!("the host simulated only {covered:.1?} of {span:?} in {spent:.0?}, so there is no verdict");
        Err(Error::new(ErrorCode::Timeout, message).hint("Wait for a shorter time, or use a host with less load."))
    }

    /// For a caller that polls: lets up to `longest` pass.
    pub fn pause(&self, longest: Duration, job: &Job) -> Result<()> {
        if self.drive_for(longest, job) { job.check() } else { job.sleep(longest.min(self.remaining())) }
    }

    /// For a caller that is woken by news: runs a simulated board up to the next. False if time passes by itself.
    pub fn drive(&self, job: &Job) -> bool {
        self.drive_for(QUIET_STRETCH.max(self.elapsed() / LOOKS_PER_DOUBLING), job)
    }

    fn drive_for(&self, longest: Duration, job: &Job) -> bool {
        let Some(board) = self.clock.0.as_ref().filter(|board| board.is_driven()) else { return false };
        let goes_on = || !job.is_cancelled() && !self.is_overdue();
        let mut watched = self.watched.lock();
        // What happened before the wait may end it, so the first pause passes no time.
        if let Some(watched) = &*watched {
            board.advance(board.now() + longest.min(self.remaining()).into(), watched, &goes_on);
        }
        *watched = Some(self.clock.attend(&goes_on));
        true
    }
}
