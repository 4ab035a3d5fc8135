//! The tokens without which a core writes nothing. Only [`Guard`] can make them.

use super::guard;
use crate::chip::{Chip, RegionKind};
use crate::settings::Policy;
use base::{AddressRange, Error, ErrorCode, Result};

/// On whose behalf a write is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A caller's data, console input included. The whole policy applies.
    Request,
    /// The debugger's own work: RTT's offsets, a semihosting call's results, SWO's set-up and a flash algorithm's
    /// RAM. Observing needs these, so only the ranges that are never written are refused.
    Upkeep,
}

/// Permission to write one range of memory, once.
#[derive(Debug)]
pub struct Permit(AddressRange);

/// Permission to write the core's registers.
#[derive(Debug)]
pub struct RegisterPermit(());

#[derive(Clone)]
pub struct Guard {
    chip: Chip,
    policy: Policy,
}

impl Guard {
    pub fn new(chip: Chip, policy: Policy) -> Self {
        Self { chip, policy }
    }

    pub fn permit(&self, address: u32, length: usize, purpose: Purpose) -> Result<Permit> {
        let range = AddressRange::new(address, length.try_into().unwrap_or(u32::MAX));
        let mut regions = self.chip.memory().iter();
        match purpose {
            Purpose::Request => guard::check_write(&self.chip, &self.policy, range)?,
            // RTT stores an offset at every poll, and no RAM is among the ranges that are never written.
            Purpose::Upkeep if regions.any(|region| region.kind == RegionKind::Ram && region.range.covers(range)) => {}
            Purpose::Upkeep => guard::check_flash(&self.chip, &Policy::default(), range)?,
        }
        Ok(Permit(range))
    }

    pub fn permit_registers(&self, purpose: Purpose) -> Result<RegisterPermit> {
        if purpose == Purpose::Request {
            self.policy.check_core_register_write()?;
        }
        Ok(RegisterPermit(()))
    }
}

impl Permit {
    pub fn range(&self) -> AddressRange {
        self.0
    }

    /// The address at which `length` bytes may be written.
    pub(super) fn spend(self, length: usize) -> Result<u32> {
        if length > self.0.length as usize {
            return Err(Error::new(
                ErrorCode::Internal,
                format!("{length} bytes do not fit the permit for {}", self.0),
            ));
        }
        Ok(self.0.start())
    }
}
