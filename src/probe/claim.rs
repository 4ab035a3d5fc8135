//! A probe that has been found and leased, and can be opened again after it was unplugged.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use probe_rs::probe::{Probe, WireProtocol};

use super::dap::{self, Transport};
use super::speed::{NETWORK_KHZ, Speed};
use super::{LinkError, ProbeName, Simulator, link_error, simulated, simulator, usb};
use crate::clock::Clock;
use crate::instruments::pod::{Pod, Reach};
use crate::settings::{Interface, Settings};
use base::lease::{self, Lease};
use base::{Error, ErrorCode, Job, Result};
use sim::Board;

/// How the probe talks to the chip.
#[derive(Clone, Copy, Debug)]
pub struct Wiring {
    pub interface: Interface,
    /// With none, a USB probe gets the fastest clock that its wires prove to carry.
    pub frequency_khz: Option<u32>,
}

#[derive(Clone)]
enum Endpoint {
    Usb(Box<usb::UsbProbe>),
    Sim(String),
    Tcp(SocketAddr),
    Pod(Reach),
}

pub struct Claim {
    place: Endpoint,
    board: Option<Board>,
    /// The pod, and the settings that describe its wiring.
    pod: Option<(Arc<Pod>, Settings)>,
    holder: String,
    lease: Option<Lease>,
    pub speed: Speed,
}

impl Claim {
    /// Finds and leases the probe. `device` chooses the chip of a simulated board.
    pub fn take(
        name: &ProbeName,
        device: Option<&str>,
        holder: String,
        settings: &Settings,
        job: &Job,
    ) -> Result<Self> {
        let (place, speed) = (Endpoint::of(name)?, Speed::default());
        let mut claim = Self { place, board: None, pod: None, holder, lease: None, speed };
        claim.hold(settings, job)?;
        if let Endpoint::Sim(name) = &claim.place {
            claim.board = Some(simulated::board(name, device)?);
        }
        if let Endpoint::Pod(reach) = &claim.place {
            claim.pod = Some((Pod::at(reach, settings)?, settings.clone()));
        }
        Ok(claim)
    }

    /// The same for every name of one physical probe.
    pub fn identity_of(name: &ProbeName) -> Result<String> {
        Ok(Endpoint::of(name)?.identity())
    }

    pub fn identity(&self) -> String {
        self.place.identity()
    }

    pub fn name(&self) -> ProbeName {
        match &self.place {
            Endpoint::Usb(probe) => ProbeName::Usb(Some(probe.probe.clone())),
            Endpoint::Sim(name) => ProbeName::Sim(name.clone()),
            Endpoint::Tcp(address) => ProbeName::Tcp(address.to_string()),
            Endpoint::Pod(reach) => ProbeName::Pod(reach.name.clone()),
        }
    }

    /// The simulated board, when it is in this process.
    pub fn simulator(&self) -> Option<Arc<dyn Simulator>> {
        self.board.clone().map(simulator::shared)
    }

    pub fn has_simulator(&self) -> bool {
        self.board.is_some()
    }

    pub fn clock(&self) -> Clock {
        Clock::of(self.board())
    }

    pub(super) fn board(&self) -> Option<&Board> {
        self.board.as_ref()
    }

    pub fn pod(&self) -> Option<&Arc<Pod>> {
        self.pod.as_ref().map(|(pod, _)| pod)
    }

    pub fn usb_serial(&self) -> Option<&str> {
        if let Endpoint::Usb(probe) = &self.place { probe.serial.as_deref() } else { None }
    }

    /// A file that belongs to this probe, and that only its holder may write.
    pub fn file(&self, extension: &str) -> Result<PathBuf> {
        lease::path(&self.identity(), extension)
    }

    /// Takes the lease again after [`Claim::release`].
    pub fn hold(&mut self, settings: &Settings, job: &Job) -> Result<()> {
        if self.lease.is_none() {
            let is_private = matches!(self.place, Endpoint::Sim(_));
            self.lease = Some(Lease::take(&self.identity(), is_private, &self.holder, settings.lease_wait, job)?);
        }
        Ok(())
    }

    pub fn release(&mut self) {
        self.lease = None;
    }

    /// Whether the clock is ours to choose, and to lower.
    pub fn chooses_clock(&self, wiring: Wiring) -> bool {
        wiring.frequency_khz.is_none() && matches!(self.place, Endpoint::Usb(_))
    }

    /// Opens the probe. The client comes with it when the probe speaks CMSIS-DAP through our own code.
    pub fn open(&self, wiring: Wiring) -> Result<(Probe, Option<dap::SharedClient>)> {
        let (mut probe, client) = match (&self.place, &self.board, &self.pod) {
            (Endpoint::Usb(known), ..) => (usb::choose(usb::list(), Some(&known.probe))?.open()?, None),
            (_, Some(board), _) => self.open_dap(Box::new(board.clone()))?,
            (Endpoint::Tcp(address), ..) => self.open_dap(Box::new(dap::Tcp::connect(*address)?))?,
            (.., Some((pod, settings))) => self.open_dap(Box::new(dap::through_pod(pod, settings)?))?,
            _ => return Err(Error::new(ErrorCode::Unsupported, format!("{} cannot be opened", self.name()))),
        };
        let protocol = match wiring.interface {
            Interface::Swd => WireProtocol::Swd,
            Interface::Jtag => WireProtocol::Jtag,
        };
        probe.select_protocol(protocol).map_err(|_| {
            Error::new(ErrorCode::Unsupported, format!("{} cannot use {protocol}", self.name()))
                .hint("Use the other interface.")
        })?;
        let asked = (!self.chooses_clock(wiring)).then(|| wiring.frequency_khz.unwrap_or(NETWORK_KHZ));
        self.speed.set(&mut probe, asked).map_err(|cause| match wiring.frequency_khz {
            Some(khz) if LinkError::of(&cause) != LinkError::ProbeLost => {
                Error::invalid_argument(format!("{} cannot run at {khz} kHz", self.name()))
                    .hint("Leave the frequency out, and the fastest that works is found.")
            }
            _ => link_error(&cause),
        })?;
        tracing::info!(probe = %self.name(), driver = %probe.get_name(), %protocol, khz = self.speed.khz(), "opened the probe");
        Ok((probe, client))
    }

    fn open_dap(&self, transport: Box<dyn Transport>) -> Result<(Probe, Option<dap::SharedClient>)> {
        let client = dap::Client::open(transport).map_err(|cause| link_error(&cause).context(self.name()))?;
        Ok((Probe::new(dap::Driver::new(client.clone())), Some(client)))
    }
}

/// Where the holder of a probe keeps its console, so that another process can follow it.
pub fn console_path(name: &ProbeName) -> Result<PathBuf> {
    lease::path(&Claim::identity_of(name)?, "console")
}

impl Endpoint {
    fn of(name: &ProbeName) -> Result<Self> {
        Ok(match name {
            ProbeName::Usb(wanted) => Self::Usb(Box::new(usb::choose(usb::list(), wanted.as_deref())?)),
            ProbeName::Sim(name) => Self::Sim(name.clone()),
            ProbeName::Tcp(address) => Self::Tcp(resolve(address)?),
            ProbeName::Pod(place) => Self::Pod(place.find()?),
        })
    }

    fn identity(&self) -> String {
        // The name includes the start time, so that a later process with the same ID does not take over these files.
        static THIS_PROCESS: LazyLock<String> =
            LazyLock::new(|| format!("{} {:?}", std::process::id(), SystemTime::now()));
        match self {
            Self::Usb(probe) => probe.identity(),
            Self::Sim(name) => format!("{name} in {}", *THIS_PROCESS),
            Self::Tcp(address) => address.to_string(),
            Self::Pod(reach) => reach.identity.clone(),
        }
    }
}

/// One address for every spelling of a host: the lowest, which is IPv4 where there is one.
fn resolve(address: &str) -> Result<SocketAddr> {
    let unknown = |why: &dyn std::fmt::Display| {
        Error::new(ErrorCode::ProbeNotFound, format!("cannot resolve `{address}`: {why}"))
            .hint("Write it as host:port.")
    };
    address.to_socket_addrs().map_err(|cause| unknown(&cause))?.min().ok_or_else(|| unknown(&"it has no address"))
}
