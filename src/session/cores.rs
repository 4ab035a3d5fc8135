//! The other core of a dual-core chip. Both share one link and one worker, and take turns as the session's core.
//!
//! A reset of either core resets both, so whatever resets the chip catches both at their reset vectors. A core that
//! nobody has a session on is attached to only for as long as that takes.

use std::sync::Arc;

use super::connect::{self, Leave};
use super::core_session::CoreSession;
use super::request::ConnectRequest;
use super::session::{Parked, Session};
use super::status::Published;
use crate::chip::Chip;
use crate::console::{Console, Options};
use crate::firmware::Programs;
use crate::run_control::Reason;
use base::{Error, ErrorCode, Result};

/// What becomes of the other core after a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Run,
    StayHalted,
}

/// Runs `work` on every core of the chip, the first last: firmware there may expect the second to be running.
pub fn on_all_cores(session: &mut Session, mut work: impl FnMut(&mut Session) -> Result<()>) -> Result<()> {
    with_all_cores(session, Others::StayHalted, |session| {
        session.on_first_core(|first| first.on_others(&mut work).and_then(|()| work(first)))
    })
}

/// Runs `work`, which resets the chip, and then starts this core if it `runs`, and the other unless it stays halted.
pub fn restarting<T>(
    session: &mut Session,
    runs: bool,
    others: Others,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let is_first = session.chip.core_index() == 0;
    let value = with_all_cores(session, others, |session| {
        let value = work(session)?;
        if runs && !is_first { session.resume().map(|()| value) } else { Ok(value) }
    })?;
    if runs && is_first { session.resume().map(|()| value) } else { Ok(value) }
}

/// Runs `work` with every core attached to. `others` says what becomes of those that it leaves at a reset.
/// The outermost call decides.
pub fn with_all_cores<T>(
    session: &mut Session,
    others: Others,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    if session.chip.cores().len() < 2 || session.is_dump() || session.was_reset.is_some() {
        return work(session);
    }
    session.was_reset = Some(false);
    let result = borrow_missing_cores(session).and_then(|()| work(session));
    let releases = session.was_reset.take() == Some(true) && others == Others::Run;
    let released = session.on_others(|other| let_go(other, releases));
    session.parked.retain(|other| other.id.is_some());
    result.and_then(|value| released.map(|()| value))
}

fn borrow_missing_cores(session: &mut Session) -> Result<()> {
    for index in 0..session.chip.cores().len() {
        if attached_cores(session).all(|chip| chip.core_index() != index) {
            let (chip, programs) = (session.chip.core_at(index)?, Programs::new(session.settings.roots.clone()));
            match add_core(session, None, chip, programs, Options::default(), |_| Ok(())) {
                // A second core can be locked against debuggers, or be without power.
                Err(error) if error.code == ErrorCode::TargetUnreachable && index > 0 => {
                    let note = format!("The other core could not be held still: {error}.");
                    session.notes.extend((!session.notes.contains(&note)).then_some(note));
                }
                added => added?,
            }
        }
    }
    Ok(())
}

fn attached_cores(session: &Session) -> impl Iterator<Item = &Chip> {
    [&session.core.chip].into_iter().chain(session.parked.iter().map(|other| &other.core.chip))
}

fn let_go(session: &mut Session, releases: bool) -> Result<()> {
    let is_held = session.core.run.stop().is_some_and(|stop| matches!(stop.reason, Reason::Request | Reason::Reset));
    if session.id.is_none() {
        connect::detach_core(session, if is_held && !releases { Leave::Halted } else { Leave::Running })
    } else if releases && session.flash.check_whole_image().is_ok() {
        session.resume().and_then(|()| session.control()?.target.core.flush())
    } else {
        Ok(())
    }
}

/// Opens the session `id` on another core, and makes calls act on it.
pub(super) fn join(session: &mut Session, id: &str, request: &ConnectRequest) -> Result<()> {
    let elfs = request.load_elfs(&session.settings)?;
    let chip = request.choose_core(session.chip.core_at(0)?, &elfs)?;
    if attached_cores(session).any(|attached| attached.core_index() == chip.core_index()) {
        let message = format!("a session is already open on the {}", chip.core().name);
        return Err(Error::new(ErrorCode::DeviceBusy, message).hint("Use that session."));
    }
    if request.under_reset {
        return Err(Error::invalid_argument("under_reset would restart the other core's session")
            .hint("Leave it out, and reset all cores afterwards."));
    }
    if request.halt {
        session.settings.policy.check_halt("halting the core")?;
    }
    // The serial port and SWO are the chip's, and stay with the first session.
    let options = Options { rtt_blocking: request.console.rtt_blocking, ..Options::default() };
    let programs = elfs.of_core(&chip, &session.settings);
    add_core(session, Some(id.into()), chip, programs, options, |joined| {
        joined.leaves_console = request.leaves_console;
        if request.halt {
            joined.halt()?;
        }
        super::flashing::compare_with_elf(joined)
    })?;
    session.select(id)
}

fn add_core(
    session: &mut Session,
    id: Option<String>,
    chip: Chip,
    programs: Programs,
    options: Options,
    start: impl FnOnce(&mut Session) -> Result<()>,
) -> Result<()> {
    let link = session.backend.link()?;
    link.join(&chip)?;
    let board = link.claim.simulator().filter(|_| chip.core_index() == 0);
    let published = Arc::new(Published::new(Console::new()?.timed_by(session.clock().clone()), board));
    let core = CoreSession::new(chip, programs, &session.settings.policy, published.clone(), options, None);
    let (flash, notes) = Default::default();
    session.parked.push(Parked { id, core, flash, published, notes, leaves_console: false });
    let started = session.on_parked(session.parked.len() - 1, |added| {
        let started = added.control().and_then(|mut control| control.catch_up()).and_then(|()| start(added));
        started.inspect_err(|_| drop(connect::detach_core(added, Leave::Running)))
    });
    started.inspect_err(|_| drop(session.parked.pop()))
}
