//! The DWT's cycle counter.

use crate::analysis::Target;
use crate::chip::CoreKind;
use crate::chip::cortex_m::scs::{DWT_CTRL, DWT_CYCCNT};
use crate::session::{Session, SessionHandle, Width};
use base::{Job, Result};

const CYCCNTENA: u32 = 1;
const NOCYCCNT: u32 = 1 << 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cycles {
    /// The counter, which wraps at 2³².
    Counted(u32),
    /// The counter was off, and now counts on from this.
    Started(u32),
    /// The counter is off, and the policy forbids starting it.
    Off,
    Missing,
}

pub fn read_cycles(handle: &SessionHandle, job: &Job) -> Result<Cycles> {
    handle.run(job, read_or_start)
}

fn read_or_start(session: &mut Session) -> Result<Cycles> {
    let control = session.read_u32(DWT_CTRL)?;
    if control & NOCYCCNT != 0 || !has_counter(session.chip.core().kind) {
        return Ok(Cycles::Missing);
    }
    let count = session.read_u32(DWT_CYCCNT)?;
    if control & CYCCNTENA != 0 {
        return Ok(Cycles::Counted(count));
    }
    if session.settings.policy.check_target_write("starting the cycle counter").is_err() {
        return Ok(Cycles::Off);
    }
    session.write_sized(DWT_CTRL, Width::Word, control | CYCCNTENA)?;
    Ok(if session.read_u32(DWT_CTRL)? & CYCCNTENA != 0 { Cycles::Started(count) } else { Cycles::Missing })
}

/// Armv6-M has no counter, and no bit that says so.
fn has_counter(core: CoreKind) -> bool {
    !matches!(core, CoreKind::M0 | CoreKind::M0Plus)
}
