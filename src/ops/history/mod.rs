//! Questions about a simulated board's past, and going back into it.

mod moment;
mod perfetto;
mod readiness;
mod reverse;
mod timeline;
mod watchdog;
mod writes;

use std::ops::Range;
use std::time::Duration;

pub use reverse::{run_back, step_back};
pub use timeline::{Timeline, timeline};
pub use watchdog::explain_bite;
pub use writes::{Write, Writes, writes};

use crate::probe::history::{Past, Position, Time};
use crate::session::SessionHandle;
use base::{Error, ErrorCode, Result};

/// How to get what only the simulator can give, for a caller who has a real board or a dump.
pub const USE_THE_SIMULATOR: &str =
    "Run the same image there, with no rebuild: name the probe \"sim\", as in `stm32-mcp run --probe sim FILE`.";

/// A stretch of simulated time. An end that is left out depends on the question.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub from: Option<Duration>,
    pub to: Option<Duration>,
}

impl Span {
    pub fn from_ms(from: Option<f64>, to: Option<f64>) -> Result<Self> {
        let time = |ms: f64| {
            Duration::try_from_secs_f64(ms / 1000.0)
                .map_err(|_| Error::invalid_argument(format!("{ms} ms is not a simulated time")))
        };
        let span = Self { from: from.map(time).transpose()?, to: to.map(time).transpose()? };
        match span.from.zip(span.to) {
            Some((from, to)) if from >= to => Err(Error::invalid_argument("`from_ms` must be less than `to_ms`")),
            _ => Ok(span),
        }
    }

    /// The part of the past that it covers.
    fn of(self, past: &Past) -> Result<Range<Position>> {
        let from = self.from.map_or(past.start(), |from| Position::before(from.into()).max(past.start()));
        let to = self.to.map_or(past.end(), |to| Position::at(to.into()).min(past.end()));
        if from > to {
            let (start, end) = (milliseconds(past.start().at), milliseconds(past.end().at));
            return Err(Error::invalid_argument(format!("the history covers only {start} to {end} ms"))
                .hint("Ask for a time within that. It begins at the last flash or requested reset."));
        }
        Ok(from..to)
    }
}

/// Refuses `what` unless the session is on a simulated board in this process.
fn past_of(handle: &SessionHandle, what: &str) -> Result<Past> {
    let refusal = || {
        let message = format!("{what} needs the simulator in this process, since only that records the past");
        Error::new(ErrorCode::Unsupported, message).hint(USE_THE_SIMULATOR)
    };
    handle.simulator().map(|board| board.past()).ok_or_else(refusal)
}

fn milliseconds(time: Time) -> f64 {
    crate::clock::milliseconds(time.into())
}

/// Says why there is nothing older.
fn beginning(past: &Past) -> String {
    let why = if past.is_cut_short() { "older time was dropped for room" } else { "the last flash or requested reset" };
    format!("The history begins at {} ms ({why}).", milliseconds(past.start().at))
}
