//! The other core of a dual-core chip. Both share one link and one worker, and take turns as the session's core.
//!
//! A reset of either core resets both, so whatever resets the chip catches both at their reset vectors. A core that
//! nobody has a session on is attached to only for as long as that takes.

use std::mem::swap;
use std::sync::Arc;

use super::connect::{self, Leave};
use super::core_session::CoreSession;
use super::request::ConnectRequest;
use super::session::Session;
use super::status::Published;
use crate::chip::Chip;
use crate::console::{Console, Options};
use crate::firmware::Programs;
use crate::flash::FlashState;
use crate::run_control::Reason;
use base::{Error, ErrorCode, Result};

/// What a [`Session`] holds for a core whose turn it is not.
pub(super) struct Parked {
    /// None for a core that is only borrowed.
    id: Option<String>,
    core: CoreSession,
    flash: FlashState,
    published: Arc<Published>,
    notes: Vec<String>,
    leaves_console: bool,
}

/// What becomes of the other core after a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Run,
    StayHalted,
}

impl Session {
    fn swap_with(&mut self, index: usize) {
        let other = &mut self.parked[index];
        swap(&mut self.id, &mut other.id);
        swap(&mut self.core, &mut other.core);
        swap(&mut self.flash, &mut other.flash);
        swap(&mut self.published, &mut other.published);
        swap(&mut self.notes, &mut other.notes);
        swap(&mut self.leaves_console, &mut other.leaves_console);
        // Flash is the chip's, so neither core may start a partial image.
        self.flash.image_is_partial = other.flash.image_is_partial;
        self.flash.unfinished_journal.clone_from(&other.flash.unfinished_journal);
    }

    /// Makes calls act on the core of the session `id`.
    pub(super) fn select(&mut self, id: &str) -> Result<()> {
        if self.id.as_deref() != Some(id) {
            let index = self.parked.iter().position(|other| other.id.as_deref() == Some(id));
            self.swap_with(index.ok_or_else(|| Error::new(ErrorCode::NoSession, "the session has ended"))?);
        }
        Ok(())
    }

    fn on_parked<T>(&mut self, index: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.swap_with(index);
        let result = work(self);
        self.swap_with(index);
        result
    }

    /// Runs `work` on each other core that is attached to, even if it fails on one.
    pub(super) fn on_others(&mut self, mut work: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let results: Vec<_> = (0..self.parked.len()).map(|index| self.on_parked(index, &mut work)).collect();
        results.into_iter().collect()
    }

    pub(super) fn on_each(&mut self, mut work: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let own = work(self);
        own.and(self.on_others(work))
    }

    /// Runs `work` on the core that the chip boots with, which alone is sure to be there after a reset.
    pub(super) fn on_first_core<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        match self.parked.iter().position(|other| other.core.chip.core_index() == 0) {
            Some(index) => self.on_parked(index, work),
            None => work(self),
        }
    }

    /// Runs `work` on every core of the chip, the first last: firmware there may expect the second to be running.
    pub fn on_all_cores(&mut self, mut work: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.with_all_cores(Others::StayHalted, |session| {
            session.on_first_core(|first| first.on_others(&mut work).and_then(|()| work(first)))
        })
    }

    /// Runs `work`, which resets the chip, and then starts this core if it `runs`, and the other unless it stays halted.
    pub fn restarting<T>(
        &mut self,
        runs: bool,
        others: Others,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let is_first = self.chip.core_index() == 0;
        let value = self.with_all_cores(others, |session| {
            let value = work(session)?;
            if runs && !is_first { session.resume().map(|()| value) } else { Ok(value) }
        })?;
        if runs && is_first { self.resume().map(|()| value) } else { Ok(value) }
    }

    /// Runs `work` with every core attached to. `others` says what becomes of those that it leaves at a reset.
    /// The outermost call decides.
    pub fn with_all_cores<T>(&mut self, others: Others, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.chip.cores().len() < 2 || self.is_dump() || self.was_reset.is_some() {
            return work(self);
        }
        self.was_reset = Some(false);
        let result = self.borrow_missing_cores().and_then(|()| work(self));
        let releases = self.was_reset.take() == Some(true) && others == Others::Run;
        let released = self.on_others(|other| other.let_go(releases));
        self.parked.retain(|other| other.id.is_some());
        result.and_then(|value| released.map(|()| value))
    }

    fn borrow_missing_cores(&mut self) -> Result<()> {
        for index in 0..self.chip.cores().len() {
            if self.attached_cores().all(|chip| chip.core_index() != index) {
                let (chip, programs) =
                    (self.chip.with_core(&index.to_string())?, Programs::new(self.settings.roots.clone()));
                match self.add_core(None, chip, programs, Options::default(), |_| Ok(())) {
                    // A second core can be locked against debuggers, or be without power.
                    Err(error) if error.code == ErrorCode::TargetUnreachable && index > 0 => {
                        let note = format!("The other core could not be held still: {error}.");
                        self.notes.extend((!self.notes.contains(&note)).then_some(note));
                    }
                    added => added?,
                }
            }
        }
        Ok(())
    }

    fn attached_cores(&self) -> impl Iterator<Item = &Chip> {
        [&self.core.chip].into_iter().chain(self.parked.iter().map(|other| &other.core.chip))
    }

    fn let_go(&mut self, releases: bool) -> Result<()> {
        let is_held = self.core.run.stop().is_some_and(|stop| matches!(stop.reason, Reason::Request | Reason::Reset));
        if self.id.is_none() {
            connect::detach_core(self, if is_held && !releases { Leave::Halted } else { Leave::Running })
        } else if releases && self.flash.check_whole_image().is_ok() {
            self.resume().and_then(|()| self.control()?.target.core.flush())
        } else {
            Ok(())
        }
    }

    /// Resets the chip, and leaves every core that is attached to at its reset vector.
    pub(super) fn restart(&mut self, why: &str) -> Result<()> {
        self.reset_through_first_core(|first| first.control()?.restart(why), |other| other.control()?.meet_reset(why))
    }

    /// Like [`Session::restart`], with every trap out of the chip and resets still being caught.
    pub(super) fn prepare_for_flashing(&mut self) -> Result<()> {
        self.reset_through_first_core(|first| first.control()?.prepare_for_flashing(), |_| Ok(()))
    }

    fn reset_through_first_core(
        &mut self,
        reset: impl FnOnce(&mut Self) -> Result<()>,
        meet: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.was_reset = self.was_reset.map(|_| true);
        self.on_first_core(|first| {
            first.on_others(|other| other.control()?.expect_reset())?;
            reset(first)?;
            first.on_others(meet)
        })
    }

    /// Opens the session `id` on another core, and makes calls act on it.
    pub(super) fn join(&mut self, id: &str, request: &ConnectRequest) -> Result<()> {
        let elfs = request.load_elfs(&self.settings)?;
        let chip = request.choose_core(self.chip.with_core("0")?, &elfs)?;
        if self.attached_cores().any(|attached| attached.core_index() == chip.core_index()) {
            let message = format!("a session is already open on the {}", chip.core().name);
            return Err(Error::new(ErrorCode::DeviceBusy, message).hint("Use that session."));
        }
        if request.under_reset {
            return Err(Error::invalid_argument("under_reset would restart the other core's session")
                .hint("Leave it out, and reset all cores afterwards."));
        }
        if request.halt {
            self.settings.policy.check_halt("halting the core")?;
        }
        // The serial port and SWO are the chip's, and stay with the first session.
        let options = Options { rtt_blocking: request.console.rtt_blocking, ..Options::default() };
        let programs = elfs.of_core(&chip, &self.settings);
        self.add_core(Some(id.into()), chip, programs, options, |joined| {
            joined.leaves_console = request.leaves_console;
            if request.halt {
                joined.halt()?;
            }
            super::flashing::compare_with_elf(joined)
        })?;
        self.select(id)
    }

    fn add_core(
        &mut self,
        id: Option<String>,
        chip: Chip,
        programs: Programs,
        options: Options,
        start: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let link = self.backend.link()?;
        link.join(&chip)?;
        let board = link.claim.simulator().filter(|_| chip.core_index() == 0);
        let published = Arc::new(Published::new(Console::new()?.timed_by(self.clock().clone()), board));
        let core = CoreSession::new(chip, programs, &self.settings.policy, published.clone(), options, None);
        let (flash, notes) = Default::default();
        self.parked.push(Parked { id, core, flash, published, notes, leaves_console: false });
        let started = self.on_parked(self.parked.len() - 1, |added| {
            let started = added.control().and_then(|mut control| control.catch_up()).and_then(|()| start(added));
            started.inspect_err(|_| drop(connect::detach_core(added, Leave::Running)))
        });
        started.inspect_err(|_| drop(self.parked.pop()))
    }

    /// Forgets this core, for which the other then stands. False if there is no other.
    pub(super) fn give_way(&mut self) -> bool {
        let Some(index) = self.parked.iter().position(|other| other.id.is_some()) else { return false };
        self.swap_with(index);
        self.parked.remove(index);
        true
    }
}
