//! What a session knows without asking the board. These work while the link is down.

use crate::firmware::Programs;
use crate::session::{Description, SessionHandle};
use base::{Job, Result};

pub fn session(handle: &SessionHandle, job: &Job) -> Result<Description> {
    handle.inspect(job, |session| session.describe())
}

/// The ELF files whose symbols the session uses.
pub fn programs(handle: &SessionHandle, job: &Job) -> Result<Programs> {
    handle.inspect(job, |session| session.programs.clone())
}
