//! The recorded past of a simulated board. Searching and replaying it leaves the board alone.

pub use sim::Time;
pub use sim::cpu::{Deed, Doer, Hit, Runner, Schedule, Watch};
pub use sim::history::{Bite, Incidents, Past, Position, PowerCut, Replay, Sighting};

/// Gives the error of a replay its code.
pub fn failure(cause: sim::Error) -> base::Error {
    super::simulated::refusal(cause)
}
