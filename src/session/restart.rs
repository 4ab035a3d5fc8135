//! Resetting the chip, with every core that is attached to caught at its reset vector.

use super::Session;
use base::Result;

/// Resets the chip, and leaves every core that is attached to at its reset vector.
pub(super) fn restart(session: &mut Session, why: &str) -> Result<()> {
    reset_through_first_core(session, |first| first.control()?.restart(why), |other| other.control()?.meet_reset(why))
}

/// Like [`restart`], with every trap out of the chip and resets still being caught.
pub(super) fn prepare_for_flashing(session: &mut Session) -> Result<()> {
    reset_through_first_core(session, |first| first.control()?.prepare_for_flashing(), |_| Ok(()))
}

fn reset_through_first_core(
    session: &mut Session,
    reset: impl FnOnce(&mut Session) -> Result<()>,
    meet: impl FnMut(&mut Session) -> Result<()>,
) -> Result<()> {
    session.was_reset = session.was_reset.map(|_| true);
    session.on_first_core(|first| {
        first.on_others(|other| other.control()?.expect_reset())?;
        reset(first)?;
        first.on_others(meet)
    })
}
