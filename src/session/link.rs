//! The way to a board: the probe's lease, the connection through it, and making that connection again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

use probe_rs::probe::Probe;

use crate::chip::{Chip, Identity, RegionKind};
use crate::cortex_m::{Attached, Attachment, Connection, Core, CoreState};
use crate::flash::Lender;
use crate::probe::{Claim, Wiring};
use crate::settings::{Savings, Settings};
use base::{Error, ErrorCode, Job, Result};

/// A core is named by its [`Chip`], which says which of the part's cores it stands for.
pub(super) struct Link {
    /// None while the link is lost or the probe is released. It is dropped before the claim, which must outlive it.
    up: Option<Up>,
    pub claim: Claim,
    pub wiring: Wiring,
    settings: Arc<Settings>,
    /// Bits of the chip's debug registers to clear on leaving, by address. They outlast a lost link.
    borrowed_bits: BTreeMap<u32, u32>,
    /// Why attaching failed after the probe was lent out, until the session has taken note.
    failure: Option<Error>,
    pub simulated: bool,
    /// What stands still while a core is halted.
    pub frozen: Vec<String>,
}

struct Up {
    connection: Connection,
    /// By the core's index in the chip.
    cores: BTreeMap<usize, CoreState>,
}

impl Link {
    pub fn new(claim: Claim, wiring: Wiring, settings: Arc<Settings>) -> Self {
        let (borrowed_bits, frozen) = Default::default();
        Self { up: None, claim, wiring, settings, borrowed_bits, failure: None, simulated: false, frozen }
    }

    /// Takes over a connection that has just been made, and returns the IDs that it found.
    pub fn adopt(&mut self, attached: Attached) -> Result<Identity> {
        let Attached { mut connection, core: mut state, chip, identity, simulated, frozen, .. } = attached;
        let mut core = connection.lend(&mut state)?;
        if self.settings.savings != Savings::None {
            core.set_cacheable(chip.ranges_of(&[RegionKind::Ram, RegionKind::Flash]));
        }
        core.pool_borrowed_bits(&mut self.borrowed_bits);
        self.up = Some(Up { connection, cores: BTreeMap::from([(chip.core_index(), state)]) });
        (self.simulated, self.frozen) = (simulated, frozen);
        Ok(identity)
    }

    /// Attaches to another core through the same connection, unless that has been done.
    pub fn join(&mut self, chip: &Chip) -> Result<()> {
        let Up { connection, cores } = self.up.as_mut().ok_or_else(down)?;
        if let Entry::Vacant(place) = cores.entry(chip.core_index()) {
            let mut core = connection.lend(place.insert(CoreState::of_other_core(chip, &self.settings)?))?;
            if let Err(error) = core.join(chip, &self.settings) {
                cores.remove(&chip.core_index());
                return Err(error);
            }
            core.pool_borrowed_bits(&mut self.borrowed_bits);
        }
        Ok(())
    }

    /// Undoes what attaching to one core did. The probe is closed with the last.
    pub fn leave(&mut self, chip: &Chip, run: bool) -> Result<()> {
        let Some(Up { connection, cores }) = self.up.as_mut().filter(|up| up.cores.len() > 1) else {
            return self.detach(run);
        };
        let Some(mut state) = cores.remove(&chip.core_index()) else { return Ok(()) };
        connection.lend(&mut state)?.detach(run)?;
        // The cores may have shared a debug bit.
        cores.values_mut().try_for_each(|state| connection.lend(state)?.set_debug_bits())
    }

    /// Attaches again. The lease must be held.
    pub fn reattach(&mut self, core: &Chip) -> Result<Identity> {
        let attachment =
            Attachment { claim: &self.claim, wiring: self.wiring, under_reset: false, settings: &self.settings };
        let attached = attachment.attach(Some(core), &|_, _| Ok(core.clone()))?;
        self.adopt(attached)
    }

    /// The true reason for a dead link, if the firmware has switched the simulated board's debug port off.
    pub fn debug_port_off(&self) -> Option<Error> {
        let how = self.claim.simulator()?.observations().debug_port_off?;
        let hint = "Connect or flash with under_reset. In CubeMX, set SYS > Debug to Serial Wire.";
        Some(Error::new(ErrorCode::TargetUnreachable, how.to_string()).hint(hint))
    }

    /// Takes the lease again, if it was given up.
    pub fn hold(&mut self, job: &Job) -> Result<()> {
        self.claim.hold(&self.settings, job)
    }

    /// Lends the port to one core, until the result is dropped.
    pub fn lend(&mut self, core: &Chip) -> Result<Core<'_>> {
        let Up { connection, cores } = self.up.as_mut().ok_or_else(down)?;
        connection.lend(cores.get_mut(&core.core_index()).ok_or_else(down)?)
    }

    /// What was last seen of a core, while the link is up.
    pub fn last_seen(&self, core: &Chip) -> Option<&CoreState> {
        self.up.as_ref()?.cores.get(&core.core_index())
    }

    pub fn is_up(&self) -> bool {
        self.up.is_some()
    }

    /// Why the link is unusable, from when it fails until it is dropped.
    pub fn broken(&self) -> Option<&Error> {
        self.failure.as_ref().or_else(|| self.up.as_ref()?.connection.broken())
    }

    /// Closes the probe without another word to the chip.
    pub fn drop_connection(&mut self) {
        // If the chip answers again at once, the clock was too fast. If not, attaching restores it.
        if self.broken().is_some_and(|error| error.code == ErrorCode::TargetUnreachable) {
            self.claim.speed.lower();
        }
        (self.up, self.failure) = (None, None);
    }

    /// Undoes what attaching did, and closes the probe. Cores that are not to `run` stay as they are.
    pub fn detach(&mut self, run: bool) -> Result<()> {
        let Some(Up { mut connection, mut cores }) = self.up.take() else { return Ok(()) };
        tracing::info!(run, "detaching");
        cores.values_mut().try_for_each(|state| connection.lend(state)?.detach(run))
    }

    /// Gives up the lease of a link that has been detached.
    pub fn release(&mut self) {
        self.borrowed_bits.clear();
        self.claim.release();
    }

    #[cfg(feature = "internals")]
    pub fn driver_operations(&self) -> u64 {
        self.up.as_ref().map_or(0, |up| up.connection.driver_operations())
    }
}

/// The link, as flashing through one core borrows it.
pub(super) struct ToCore<'a> {
    pub link: &'a mut Link,
    pub core: &'a Chip,
}

impl Lender for ToCore<'_> {
    fn core(&mut self) -> Result<Core<'_>> {
        self.link.lend(self.core)
    }

    fn with_probe(&mut self, work: &mut dyn FnMut(Probe) -> Result<()>) -> Result<()> {
        let link = &mut *self.link;
        let attached = link.up.iter().flat_map(|up| up.cores.keys());
        let attached: Vec<_> = attached.filter_map(|index| self.core.core_at(*index).ok()).collect();
        let worked = link.detach(false).and_then(|()| work(link.claim.open(link.wiring)?.0));
        let reattached = link.reattach(self.core).and_then(|_| attached.iter().try_for_each(|core| link.join(core)));
        link.failure = reattached.as_ref().err().cloned();
        worked.and(reattached.and_then(|()| self.core()?.reset_and_halt()))
    }

    fn file(&self, extension: &str) -> Result<PathBuf> {
        self.link.claim.file(extension)
    }
}

fn down() -> Error {
    Error::new(ErrorCode::ProbeLost, "the link to the board is down")
}
