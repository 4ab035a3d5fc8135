//! Time as the firmware counts it: the wall clock's, or that of a simulated board in this process.
//!
//! Whoever waits for firmware takes a [`Deadline`]. On a simulated board that passes the time itself, and has the
//! board's session look at each piece of news before going on, so the host's speed changes nothing that is seen.

mod deadline;

use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;

pub use deadline::Deadline;

use base::{Job, Result};
use sim::Board;

static FIRST_READING: LazyLock<Instant> = LazyLock::new(Instant::now);
static ATTENDANTS: Mutex<Vec<(Board, Weak<dyn Attendant>)>> = Mutex::new(Vec::new());

/// A session, which serves the board's halts and empties its consoles.
pub trait Attendant: Send + Sync {
    /// Deals with all that has happened, and returns the words of RAM whose change calls for another look.
    /// It gives up once `goes_on` says no.
    fn attend(&self, goes_on: &dyn Fn() -> bool) -> Vec<u32>;
}

/// The default is the wall clock.
#[derive(Clone, Default)]
pub struct Clock(Option<Board>);

impl Clock {
    pub fn of(board: Option<&Board>) -> Self {
        Self(board.cloned())
    }

    /// The time since some fixed instant.
    pub fn now(&self) -> Duration {
        self.simulated().unwrap_or_else(|| FIRST_READING.elapsed())
    }

    /// The time since the simulated board was made.
    pub fn simulated(&self) -> Option<Duration> {
        self.0.as_ref().map(|board| board.now().into())
    }

    /// The date. A board in lock step was made at the start of 2000, so that its runs repeat.
    pub fn unix_time(&self) -> Duration {
        const YEAR_2000: Duration = Duration::from_secs(946_684_800);
        match &self.0 {
            Some(board) if board.options().pace == sim::Pace::LockStep => YEAR_2000 + self.now(),
            _ => UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    /// Whether time now passes only while someone waits.
    pub fn is_driven(&self) -> bool {
        self.0.as_ref().is_some_and(Board::is_driven)
    }

    /// Until the result is dropped, the firmware does not run between one wait and the next.
    #[must_use]
    pub fn hurry(&self) -> impl Sized + Send + Sync + use<> {
        self.0.as_ref().map(Board::hurry)
    }

    /// Until the result is dropped, polling the core lets it run, as flashing needs.
    #[must_use]
    pub fn polled(&self) -> impl Sized + use<> {
        self.0.as_ref().map(Board::polled)
    }

    /// Lets the firmware run for `span`.
    pub fn sleep(&self, span: Duration, job: &Job) -> Result<()> {
        let deadline = self.deadline(span);
        while !deadline.has_passed() {
            deadline.pause(span, job)?;
        }
        deadline.check_covered()
    }

    /// Like [`Clock::sleep`], but never ahead of the wall clock, for a person who is watching.
    pub fn dwell(&self, span: Duration, job: &Job) -> Result<()> {
        let started = Instant::now();
        if self.is_driven() {
            self.sleep(span, job)?;
        }
        job.sleep(span.saturating_sub(started.elapsed()))
    }

    /// Has `attendant` look after the board during every wait, for as long as it lives.
    pub fn attend_with(&self, attendant: &Arc<impl Attendant + 'static>) {
        let Some(board) = &self.0 else { return };
        let mut attendants = ATTENDANTS.lock();
        attendants.retain(|(known, attendant)| known != board && attendant.strong_count() > 0);
        attendants.push((board.clone(), Arc::downgrade(attendant) as Weak<dyn Attendant>));
    }

    fn attend(&self, goes_on: &dyn Fn() -> bool) -> Vec<u32> {
        let attendant = ATTENDANTS.lock().iter().find(|(board, _)| Some(board) == self.0.as_ref()).cloned();
        attendant.and_then(|(_, attendant)| attendant.upgrade()).map(|it| it.attend(goes_on)).unwrap_or_default()
    }
}

/// A simulated time as results give it: in milliseconds, to the microsecond.
pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
