//! One board, or one dump: the parts of a session, and lending them to run control, flashing and analysis.

use std::mem::swap;
use std::ops::Deref;
use std::sync::Arc;

use super::core_session::CoreSession;
use super::link::{Link, ToCore};
use super::status::{Published, Status};
use crate::analysis::Target;
use crate::analysis::dump::Dump;
use crate::chip::cortex_m::CoreRegister;
use crate::clock::Clock;
use crate::cortex_m::CoreState;
use crate::flash::{FlashState, Flasher};
use crate::probe::Width;
use crate::run_control::Control;
use crate::settings::Settings;
use base::{Error, ErrorCode, Result};

pub struct Session {
    /// Of the session whose core calls now act on. None for a core that is only borrowed.
    pub(super) id: Option<String>,
    pub settings: Arc<Settings>,
    pub(super) backend: Backend,
    pub(super) core: CoreSession,
    pub(super) flash: FlashState,
    pub(super) published: Arc<Published>,
    pub(super) notes: Vec<String>,
    /// The session is about to end, so the firmware's output is left in its buffers for the next one.
    pub(super) leaves_console: bool,
    pub(super) parked: Vec<Parked>,
    /// During work on all cores: whether it has reset the chip.
    pub(super) was_reset: Option<bool>,
}

/// What a [`Session`] holds for a core whose turn it is not.
pub(super) struct Parked {
    /// None for a core that is only borrowed.
    pub id: Option<String>,
    pub core: CoreSession,
    pub flash: FlashState,
    pub published: Arc<Published>,
    pub notes: Vec<String>,
    pub leaves_console: bool,
}

pub(super) enum Backend {
    Live(Box<Link>),
    Dump(Box<Dump>),
}

impl Backend {
    pub fn link(&mut self) -> Result<&mut Link> {
        match self {
            Self::Live(link) => Ok(link),
            Self::Dump(_) => Err(Error::new(ErrorCode::Unsupported, "this session is a dump, which can only be read")
                .hint("Connect to the board to do this.")),
        }
    }
}

/// A session's `chip` and `programs` are those of the core that calls act on.
impl Deref for Session {
    type Target = CoreSession;

    fn deref(&self) -> &CoreSession {
        &self.core
    }
}

impl Session {
    /// Run control of the core. An error for a dump, and while the link is down.
    pub(super) fn control(&mut self) -> Result<Control<'_>> {
        self.core.control(self.backend.link()?, &self.settings.policy, &self.flash)
    }

    pub(super) fn with_flasher<T>(&mut self, work: impl FnOnce(&mut Flasher) -> Result<T>) -> Result<T> {
        let _algorithms_run = self.clock().polled();
        let CoreSession { chip, guard, .. } = &self.core;
        let link = &mut ToCore { link: self.backend.link()?, core: chip };
        work(&mut Flasher { link, chip, guard, settings: &self.settings, state: &mut self.flash })
    }

    /// None for a dump.
    pub(super) fn link(&self) -> Option<&Link> {
        if let Backend::Live(link) = &self.backend { Some(link) } else { None }
    }

    pub(super) fn clock(&self) -> &Clock {
        self.published.console.clock()
    }

    pub fn target(&mut self) -> &mut dyn Target {
        self
    }

    pub fn is_dump(&self) -> bool {
        self.link().is_none()
    }

    pub fn dump(&mut self) -> Option<&mut Dump> {
        match &mut self.backend {
            Backend::Dump(dump) => Some(dump),
            Backend::Live(_) => None,
        }
    }

    pub fn is_simulated(&self) -> bool {
        match &self.backend {
            Backend::Live(link) => link.simulated,
            Backend::Dump(dump) => dump.simulated(),
        }
    }

    /// Whether the core has stopped and stays so. A halt that we will resume by ourselves does not count.
    pub fn is_halted(&self) -> bool {
        self.is_dump() || self.last_seen().is_some_and(CoreState::is_halted) && self.core.run.stop().is_some()
    }

    /// How many inlined calls start exactly here, and have not been stepped into yet.
    pub fn hidden_inline_frames(&self) -> usize {
        self.core.hidden_inline_frames
    }

    pub fn status(&self) -> Status {
        self.published.status.lock().clone()
    }

    /// One access of exactly this width, as a peripheral's register needs.
    pub fn read_sized(&mut self, address: u32, width: Width) -> Result<u32> {
        let Backend::Dump(dump) = &mut self.backend else {
            return self.control()?.target.core.read_sized(address, width);
        };
        let mut word = [0; 4];
        dump.read(address, &mut word[..width.bytes() as usize])?;
        Ok(u32::from_le_bytes(word))
    }

    fn last_seen(&self) -> Option<&CoreState> {
        self.link()?.last_seen(&self.core.chip)
    }
}

/// The cores of a dual-core chip take turns as the session's core.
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
        self.core.limit_rtt_search(other.core.consoles.reader.rtt_blocks());
    }

    /// Makes calls act on the core of the session `id`.
    pub(super) fn select(&mut self, id: &str) -> Result<()> {
        if self.id.as_deref() != Some(id) {
            let index = self.parked.iter().position(|other| other.id.as_deref() == Some(id));
            self.swap_with(index.ok_or_else(|| Error::new(ErrorCode::NoSession, "the session has ended"))?);
        }
        Ok(())
    }

    pub(super) fn on_parked<T>(&mut self, index: usize, work: impl FnOnce(&mut Self) -> T) -> T {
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

    /// Forgets this core, for which the other then stands. False if there is no other.
    pub(super) fn give_way(&mut self) -> bool {
        let Some(index) = self.parked.iter().position(|other| other.id.is_some()) else { return false };
        self.swap_with(index);
        self.parked.remove(index);
        true
    }
}

impl Target for Session {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        match &mut self.backend {
            Backend::Dump(dump) => dump.read(address, buffer),
            Backend::Live(_) => self.control()?.target.read(address, buffer),
        }
    }

    fn read_named(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        match &mut self.backend {
            Backend::Dump(dump) => dump.read(address, buffer),
            Backend::Live(_) => self.control()?.target.read_named(address, buffer),
        }
    }

    fn side_effect(&self, range: base::AddressRange) -> Option<crate::chip::SideEffect> {
        if self.is_dump() { None } else { self.chip.read_side_effect(range) }
    }

    fn chip(&self) -> Option<&crate::chip::Chip> {
        Some(&self.chip)
    }

    fn is_running(&self) -> bool {
        !self.is_dump() && !self.last_seen().is_some_and(CoreState::is_halted)
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        match &mut self.backend {
            Backend::Dump(dump) => dump.register(register),
            Backend::Live(_) => self.control()?.target.register(register),
        }
    }

    fn was_reset_by_debugger(&self) -> bool {
        match &self.backend {
            Backend::Dump(dump) => dump.was_reset_by_debugger(),
            Backend::Live(_) => self.last_seen().is_some_and(CoreState::was_reset_by_us),
        }
    }
}
