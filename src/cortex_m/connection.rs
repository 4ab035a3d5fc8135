//! An open probe, which reaches one core of the chip at a time.

use std::sync::Arc;

use probe_rs::architecture::arm::dp::DpAddress;
use probe_rs::architecture::arm::sequences::{ArmDebugSequence, DefaultArmSequence};
use probe_rs::architecture::arm::{ApV2Address, ArmDebugInterface, ArmError, FullyQualifiedApAddress};
use probe_rs::config::DebugSequence;
use probe_rs::{CoreType, Permissions};
use probe_rs_target::{ApAddress, CoreAccessOptions};

use super::{Core, CoreState};
use crate::chip::{Chip, Family};
use crate::probe::{Carrier, Port, link_error};
use base::{Error, ErrorCode, Result};

pub struct Connection {
    /// The access port that is open. An error means that opening one failed, which ends the connection.
    open: Result<(Route, Port)>,
    carrier: Carrier,
    /// Whether NRST must be released if a port cannot be opened.
    pub(super) holds_reset: bool,
}

impl Connection {
    pub(super) fn new(
        interface: Box<dyn ArmDebugInterface>,
        route: &Route,
        carrier: Carrier,
        holds_reset: bool,
    ) -> Self {
        let mut connection = Self { open: Err(no_port()), carrier, holds_reset };
        connection.open_port(interface, route);
        connection
    }

    /// Lends the port to a core. That costs no round trip unless the last loan was to another core.
    pub fn lend<'a>(&'a mut self, state: &'a mut CoreState) -> Result<Core<'a>> {
        if self.open.as_ref().is_ok_and(|(route, _)| !route.opens_like(&state.route))
            && let Ok((_, port)) = std::mem::replace(&mut self.open, Err(no_port()))
        {
            self.open_port(port.into_interface(), &state.route);
            if let (Ok((_, port)), Some(attributes)) = (&mut self.open, state.attributes) {
                port.require(attributes)?;
            }
        }
        let (_, port) = self.open.as_mut().map_err(|error| error.clone())?;
        Ok(Core { port, state })
    }

    /// Why the connection is unusable, once it is.
    pub fn broken(&self) -> Option<&Error> {
        self.open.as_ref().map_or_else(Some, |(_, port)| port.broken())
    }

    /// The memory operations that have gone through probe-rs's driver since the port was opened.
    #[cfg(feature = "internals")]
    pub fn driver_operations(&self) -> u64 {
        self.open.as_ref().map_or(0, |(_, port)| port.operations())
    }

    fn open_port(&mut self, mut interface: Box<dyn ArmDebugInterface>, route: &Route) {
        tracing::info!(port = ?route.ap.ap(), own_sequence = route.sequence.is_some(), "opening an access port");
        let opened = match unlock(&mut *interface, route) {
            Ok(()) => Port::open(interface, &route.ap, self.carrier.clone()),
            Err(cause) => Err((interface, unreachable(&cause))),
        };
        self.open = opened.map(|port| (route.clone(), port)).map_err(|(mut interface, error)| {
            if self.holds_reset {
                let _ = route.sequence().reset_hardware_deassert(&mut *interface, &route.ap);
            }
            super::debug_register_refused(error)
        });
    }
}

fn no_port() -> Error {
    Error::new(ErrorCode::ProbeLost, "no access port is open")
}

/// The way to one core of a chip.
#[derive(Clone)]
pub(super) struct Route {
    pub ap: FullyQualifiedApAddress,
    pub kind: CoreType,
    pub is_stm32: bool,
    /// probe-rs's sequence, for chips that need more than the architecture's way to attach and reset.
    pub sequence: Option<Arc<dyn ArmDebugSequence>>,
}

impl Route {
    pub fn guess(ap: u8) -> Self {
        Self {
            ap: FullyQualifiedApAddress::v1_with_default_dp(ap),
            kind: CoreType::Armv7m,
            is_stm32: true,
            sequence: None,
        }
    }

    pub fn to(chip: &Chip) -> Result<Self> {
        let target = chip.target()?;
        let core = target.cores.get(chip.core_index()).filter(|core| core.core_type.is_cortex_m());
        let (Some(core), DebugSequence::Arm(sequence)) = (core, &target.debug_sequence) else {
            return Err(not_cortex_m(chip));
        };
        let CoreAccessOptions::Arm(options) = &core.core_access_options else { return Err(not_cortex_m(chip)) };
        let dp = options.targetsel.map_or(DpAddress::Default, DpAddress::Multidrop);
        let ap = match options.ap {
            // probe-rs puts both cores of a WL behind the first port. The second has its own (RM0453, "Debug support").
            ApAddress::V1(_) if chip.family() == Some(Family::Wl) => {
                FullyQualifiedApAddress::v1_with_dp(dp, chip.core_index() as u8)
            }
            ApAddress::V1(index) => FullyQualifiedApAddress::v1_with_dp(dp, index),
            ApAddress::V2(base) => FullyQualifiedApAddress::v2_with_dp(dp, ApV2Address::new(base)),
        };
        // For the other STM32 families, all that probe-rs's sequence does is set bits that we set ourselves.
        let needs_sequence = matches!(chip.family(), None | Some(Family::H7 | Family::N6));
        Ok(Self {
            ap,
            kind: core.core_type,
            is_stm32: chip.family().is_some(),
            sequence: needs_sequence.then(|| sequence.clone()),
        })
    }

    pub fn opens_like(&self, other: &Self) -> bool {
        self.ap == other.ap && self.sequence.is_some() == other.sequence.is_some()
    }

    pub fn sequence(&self) -> Arc<dyn ArmDebugSequence> {
        self.sequence.clone().unwrap_or_else(DefaultArmSequence::create)
    }
}

/// The chip, with the core chosen that is behind this access port.
pub fn core_behind(chip: &Chip, port: u8) -> Result<Chip> {
    let mut cores = (0..chip.cores().len()).filter_map(|index| chip.core_at(index).ok());
    let found = cores.find(|core| Route::to(core).is_ok_and(|route| route.ap.ap_v1().ok() == Some(port)));
    found.ok_or_else(|| {
        Error::invalid_argument(format!("{} has no core behind access port {port}", chip.name())).hint("Use `core`.")
    })
}

fn not_cortex_m(chip: &Chip) -> Error {
    Error::new(ErrorCode::Unsupported, format!("{} has no Cortex-M core to attach to", chip.name()))
        .hint("Debug it with probe-rs itself. A core dump from probe-rs can be opened here with `dump`.")
}

pub(super) fn unreachable(cause: &(dyn std::error::Error + 'static)) -> Error {
    super::debug_register_refused(link_error(cause))
}

fn unlock(interface: &mut dyn ArmDebugInterface, route: &Route) -> Result<(), ArmError> {
    interface.select_debug_port(route.ap.dp())?;
    // With no permissions, no sequence erases a chip to unlock it.
    match route.sequence().debug_device_unlock(interface, &route.ap, &Permissions::default()) {
        Err(ArmError::ReAttachRequired) => interface.reinitialize(),
        other => other,
    }
}
