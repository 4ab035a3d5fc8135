//! Checking how the firmware has set its peripherals up.

use crate::analysis::peripheral_check::{self, Report, Request};
use crate::session::SessionHandle;
use base::{Job, Result};

pub fn check(handle: &SessionHandle, request: Request, job: &Job) -> Result<Report> {
    handle.run(job, move |session| {
        let (chip, programs) = (session.chip.clone(), session.programs.clone());
        peripheral_check::check(&chip, &programs, session.target(), &request)
    })
}
