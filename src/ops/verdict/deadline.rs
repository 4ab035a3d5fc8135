//! Time as the firmware counts it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::probe::Simulator;
use crate::session::SessionHandle;

/// How much longer than its span a deadline waits for a slow simulator: nine spans, within these bounds.
const LEAST_GRACE: Duration = Duration::from_secs(10);
const MOST_GRACE: Duration = Duration::from_secs(60);

/// The end of a span of the chip's time. The simulated board falls behind on a busy host, which must not change a verdict.
#[derive(Clone)]
pub struct Deadline {
    span: Duration,
    started: Instant,
    /// With its time at the start.
    board: Option<(Arc<dyn Simulator>, Duration)>,
}

impl Deadline {
    pub fn after(span: Duration, handle: &SessionHandle) -> Self {
        let board = handle.simulator().map(|board| (board.clone(), board.now()));
        Self { span, started: Instant::now(), board }
    }

    fn chip_time(&self) -> Duration {
        let simulated = |(board, start): &(Arc<dyn Simulator>, Duration)| board.now().saturating_sub(*start);
        self.board.as_ref().map_or_else(|| self.started.elapsed(), simulated)
    }

    fn is_overdue(&self) -> bool {
        self.started.elapsed() >= self.span.saturating_add(self.span.saturating_mul(9).clamp(LEAST_GRACE, MOST_GRACE))
    }

    pub fn has_passed(&self) -> bool {
        self.remaining().is_zero()
    }

    pub fn remaining(&self) -> Duration {
        if self.is_overdue() { Duration::ZERO } else { self.span.saturating_sub(self.chip_time()) }
    }

    /// Says so if the wait ended before the simulator had covered the span.
    pub fn shortfall(&self) -> Option<String> {
        let covered = self.chip_time();
        (self.is_overdue() && covered < self.span).then(|| {
            format!("The host was too slow to simulate {:?}, so the firmware ran for only {covered:.1?}.", self.span)
        })
    }
}
