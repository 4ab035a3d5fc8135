//! The ways to name a probe, and which of them a caller may use.

use std::fmt;

use crate::instruments::pod::Place;
use crate::settings::{BenchSettings, Settings, Toolset};
use base::{Error, ErrorCode, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeName {
    /// A serial number, `VID:PID[:serial]` or `usb#N`. With none, the only probe that is plugged in.
    Usb(Option<String>),
    /// `sim`, with any `:options` and `#label`.
    Sim(String),
    /// CMSIS-DAP at `host:port`.
    Tcp(String),
    /// A BenchPod.
    Pod(Place),
}

impl ProbeName {
    /// The probe that a caller `asked` for, else the operator's. Only the operator may introduce a network address.
    pub fn choose(asked: Option<&str>, settings: &Settings) -> Result<Self> {
        let offered = settings.probes.iter().map(|name| Self::parse(name)).collect::<Result<Vec<_>>>()?;
        let Some(asked) = asked.filter(|name| !name.trim().is_empty()) else {
            return match offered.as_slice() {
                [] => Ok(Self::Usb(None)),
                [only] => Ok(only.clone()),
                _ => Err(Error::new(
                    ErrorCode::ProbeAmbiguous,
                    format!("the server has several probes: {}", settings.probes.join(", ")),
                )),
            };
        };
        let name = Self::parse(asked)?;
        let of_bench =
            settings.bench.connection.as_deref().and_then(|bench| Self::parse(&BenchSettings::probe_of(bench)).ok());
        let named: Vec<&Self> = offered.iter().chain(&of_bench).collect();
        let is_allowed = named.contains(&&name) || name.is_free_to_choose(&named, settings);
        if !is_allowed {
            return Err(Error::new(ErrorCode::PermissionDenied, format!("{name} is not one of the server's probes"))
                .hint(format!("Ask the user to start the server with --probe {name}.")));
        }
        Ok(name)
    }

    /// With the bench on and no pod `named`, a caller may choose one by a name that gives no host. Any pod of the
    /// operator's account may also take the place of another.
    fn is_free_to_choose(&self, named: &[&Self], settings: &Settings) -> bool {
        let mut pods = named.iter().filter(|name| matches!(name, Self::Pod(_)));
        match self {
            Self::Usb(_) | Self::Sim(_) => true,
            Self::Tcp(_) | Self::Pod(Place::Lan(_) | Place::Port(_)) => false,
            _ if !settings.offers(Toolset::Bench) => false,
            Self::Pod(Place::Cloud(_)) => pods.all(|pod| matches!(pod, Self::Pod(Place::Cloud(_)))),
            Self::Pod(Place::Usb(_) | Place::Discover | Place::Saved) => pods.next().is_none(),
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let lower = text.to_ascii_lowercase();
        if lower == "sim" || lower.starts_with("sim:") || lower.starts_with("sim#") {
            return Ok(Self::Sim(lower));
        }
        match lower.split_once("://").map(|(scheme, address)| (scheme, address.trim_end_matches('/').to_owned())) {
            None => Ok(Self::Usb(Some(text.into()))),
            Some(("tcp", address)) => Ok(Self::Tcp(address)),
            Some(("benchpod", _)) => Place::parse(text).map(Self::Pod),
            Some(_) => Err(Error::invalid_argument(format!("`{text}` does not name a probe"))
                .hint("Use a serial number, VID:PID[:serial], sim, tcp://host:port or benchpod://host:port.")),
        }
    }
}

impl fmt::Display for ProbeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usb(None) => f.write_str("the USB probe"),
            Self::Usb(Some(name)) | Self::Sim(name) => f.write_str(name),
            Self::Tcp(address) => write!(f, "tcp://{address}"),
            Self::Pod(address) => write!(f, "benchpod://{address}"),
        }
    }
}
